"""Halve the wait of a first run: a second process compiles the usual kernels into the cache, last first.

The command compiles them first to last, as it needs them, until it finds the rest in the cache.
"""

import gc
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources

from ..numerics import cache_misses


def read_usual_kernels() -> list[list[tuple[str, str]]]:
    """Names and argument types in the order of first use: those of the demo, then what each slow family adds."""
    text = resources.files(__package__).joinpath("usual_kernels.txt").read_text(encoding="utf-8")
    return [[line.partition(" ")[::2] for line in group.splitlines()] for group in text.split("\n\n")]


@contextmanager
def compile_in_background(always_notify: bool) -> Iterator[None]:
    """Start a second process when the first kernel of a group is missing, and stop it on exit."""
    workers: dict[int, subprocess.Popen[bytes]] = {}

    def handle_cache_miss(kernel_name: str) -> None:
        if always_notify:
            cache_misses.show_compile_notice()
        for index, group in enumerate(read_usual_kernels()):
            if group[0][0] == kernel_name and index not in workers and (os.process_cpu_count() or 1) > 1:
                program = f"from {__name__} import compile_usual_kernels; compile_usual_kernels({index})"
                # -P: the working directory holds the user's files, which must not be imported.
                command, quiet = [sys.executable, "-P", "-c", program], subprocess.DEVNULL
                with suppress(OSError):  # the command then compiles everything itself
                    workers[index] = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    cache_misses.listeners.append(handle_cache_miss)
    try:
        yield
    finally:
        cache_misses.listeners.remove(handle_cache_miss)
        for worker in workers.values():
            worker.kill()
            worker.wait()


def load_kernel(name: str, types: str) -> None:
    """From the cache, or else by compiling it."""
    from ..numerics.numba_compiler import compile_for_types

    compile_for_types(pkgutil.resolve_name(name), types)


def compile_usual_kernels(group_index: int) -> None:
    gc.disable()
    for name, types in reversed(read_usual_kernels()[group_index]):
        load_kernel(name, types)
