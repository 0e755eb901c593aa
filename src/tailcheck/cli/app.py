"""The entry point: run a subcommand, and convert its outcome or its failure to an exit status."""

import atexit
import gc
import os
import pkgutil
import signal
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache

from ..errors import TailcheckError
from .flags import format_flag
from .outputs import ExitStatus, Outcome, validate_output_paths, write_outcome, write_stderr, write_stdout
from .parser import COMMANDS, build_parser
from .precompilation import compile_in_background, load_kernel, read_usual_kernels


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default that of this process, and return its exit status."""
    try:
        arguments = _parse_arguments(argv)
        command = COMMANDS[arguments.command]
        with _exit_on_interrupt() if argv is None else nullcontext():  # never terminate a caller's process
            validate_output_paths(arguments, command.get_flags())
            with compile_in_background(always_notify=arguments.command == "demo"):
                outcome = _import_handler(command.handler)(arguments)
        write_outcome(outcome)
        return outcome.status
    except TailcheckError as error:
        write_stderr(f"tailcheck: {' '.join(error.format_message(format_flag).splitlines())}\n")
        return ExitStatus.ERROR
    except MemoryError:
        write_stderr("tailcheck: out of memory. Use fewer rows or predictors, or --jobs 1.\n")
        return ExitStatus.ERROR
    except KeyboardInterrupt:
        return _report_interrupt()
    except Exception:  # Python's own status for an uncaught exception is that of a misfit
        write_stderr(traceback.format_exc())
        return ExitStatus.INTERNAL_ERROR


def _parse_arguments(argv: Sequence[str] | None) -> Namespace:
    try:
        return build_parser().parse_args(argv)
    finally:
        write_stdout("")  # flush --version here, where a failure can be reported


@cache
def _import_handler(name: str) -> Callable[[Namespace], Outcome]:
    """Import a handler with the garbage collector off: the libraries create many objects that live until exit."""
    atexit.register(gc.freeze)  # otherwise the final collection delays the exit
    gc.disable()
    try:
        load_kernel(*read_usual_kernels()[0][0])  # on a first run, the second process then starts before the imports
        handler: Callable[[Namespace], Outcome] = pkgutil.resolve_name(f"{__package__}.{name}")
    finally:
        gc.freeze()
        gc.enable()
    return handler


def _report_interrupt() -> int:
    with suppress(OSError):
        os.write(2, b"tailcheck: interrupted.\n")  # unbuffered, as this also runs in a signal handler
    return ExitStatus.INTERRUPTED


@contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """A KeyboardInterrupt would wait for other threads, and Numba's compiler can discard it with a traceback."""
    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os._exit(_report_interrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
