"""Rewrite the list of kernels that a first run compiles in a second process: python -m benchmarks.usual_kernels"""

import contextlib
import io
import multiprocessing
from pathlib import Path
from unittest import mock

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

import tailcheck as tc
from tailcheck import cli
from tailcheck.numerics.numba_compiler import format_types

from . import simulated

SLOW_FAMILIES = ("tweedie", "negative_binomial")  # to compile


def list_kernels(family: str | None) -> list[str]:
    """Those of the demo, or else of a check of `family`, in a process that has run no kernel yet."""
    lines, compile_kernel = [], Dispatcher.compile

    def record_and_compile(kernel, types):
        if not global_compiler_lock.is_locked():  # else another kernel calls it, and compiles it along
            lines.append(f"{kernel.py_func.__module__}.{kernel.py_func.__name__} {format_types(types)}")
        return compile_kernel(kernel, types)

    with mock.patch.object(Dispatcher, "compile", record_and_compile), contextlib.redirect_stdout(io.StringIO()):
        if family is None:
            cli.main(["demo", "--jobs", "1"])
        else:
            tc.check(tc.fit_matrix(*simulated.draw_dataset(family, 1000, 4, 0), family=family), n_jobs=1)
    return list(dict.fromkeys(lines))


def list_usual_kernels() -> list[list[str]]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        demo, *others = pool.map(list_kernels, [None, *SLOW_FAMILIES], chunksize=1)
    return [demo, *([line for line in lines if line not in demo] for lines in others)]


if __name__ == "__main__":
    text = "\n\n".join("\n".join(lines) for lines in list_usual_kernels())
    Path(cli.__file__).with_name("usual_kernels.txt").write_text(text + "\n")
