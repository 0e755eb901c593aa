"""Validate the output paths before a command runs, and write its outputs afterwards."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from ..errors import InputError
from ..storage.atomic import write_atomic
from .flags import Flag, Role, get_keywords


class ExitStatus(IntEnum):
    SUCCESS = 0
    MISFIT = 1
    ERROR = 2
    INTERNAL_ERROR = 70  # EX_SOFTWARE
    INTERRUPTED = 130


@dataclass(frozen=True)
class Outcome:
    """Everything that a command outputs. Nothing is written until the command has succeeded."""

    stdout: str
    files: Mapping[str, str | bytes] = field(default_factory=dict)  # content by path
    status: ExitStatus = ExitStatus.SUCCESS


def validate_output_paths(arguments: Namespace, flags: Sequence[Flag]) -> None:
    """Require each output to be writable, and to be neither an input nor another output."""
    paths = get_keywords(arguments, flags)
    flags = [flag for flag in flags if flag.keyword in paths]
    input_paths = [Path(paths[flag.keyword]) for flag in flags if flag.role is Role.INPUT_PATH]
    output_paths: list[Path] = []
    for flag in flags:
        if flag.role is Role.OUTPUT_PATH:
            path = paths[flag.keyword]
            try:
                if problem := _find_output_problem(Path(path), input_paths, output_paths):
                    raise InputError(f"{flag.name} {path} {problem}. Choose another file name.")
            except OSError as error:
                raise InputError(f"Cannot write {path}: {error.strerror}.") from None
            output_paths.append(Path(path).resolve())


def _find_output_problem(path: Path, input_paths: Sequence[Path], output_paths: Sequence[Path]) -> str | None:
    if path.is_dir():
        return "is a directory"
    if path.exists() and not path.is_file():  # a pipe or a device
        return None
    path = path.resolve()
    if path.is_relative_to(Path(__file__).resolve().parents[1]):  # such as the demo's data
        return "would overwrite an input file or another part of the tailcheck package"
    if path.exists() and any(source.exists() and path.samefile(source) for source in input_paths):
        return "would overwrite an input file"
    if path in output_paths:
        return "is also the name of another output"
    if path.exists() and not os.access(path, os.W_OK):
        return "is read-only"
    with suppress(FileNotFoundError):
        path.stat()  # raises for a name that is too long
    TemporaryFile(dir=path.parent).close()
    return None


def write_outcome(outcome: Outcome) -> None:
    for path, content in outcome.files.items():
        try:
            write_atomic(path, content)
        except InputError as error:
            if not isinstance(error.__cause__, BrokenPipeError):  # as with --json /dev/stdout | head
                raise
    write_stdout(f"{outcome.stdout}\n")


def write_stdout(text: str) -> None:
    try:
        _write_stream(sys.stdout, text)
    except BrokenPipeError:
        pass  # the reader, such as `head`, needs no more; the exit status still reports the verdict
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def write_stderr(text: str) -> None:
    with suppress(OSError):
        _write_stream(sys.stderr, text)


def _write_stream(stream: TextIO | None, text: str) -> None:
    if stream is None:  # the descriptor was closed when the process started
        return
    try:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        stream.write(text)
        stream.flush()
    except OSError:
        with open(os.devnull, "wb") as null_device:  # otherwise the flush at exit fails again, with status 120
            os.dup2(null_device.fileno(), stream.fileno())
        raise
