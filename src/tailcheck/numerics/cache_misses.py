"""What happens when a kernel has to be compiled: the user is told, and listeners are called."""

import sys
from collections.abc import Callable
from functools import cache

listeners: list[Callable[[str], None]] = []  # called with the kernel's qualified name


@cache
def show_compile_notice() -> None:
    """Once per process."""
    if sys.stderr is not None:
        print("tailcheck: compiling for this processor. Later runs reuse the result.", file=sys.stderr, flush=True)


def report_cache_miss(kernel_name: str) -> None:
    if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        show_compile_notice()
    for listener in listeners:
        listener(kernel_name)
