"""Atomic file writes: a reader sees the old content or the new, never a part of either."""

import os
import shutil
import uuid
from pathlib import Path

from ..errors import InputError


def write_atomic(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write `content` to a temporary file beside `path`, sync it, and rename it to `path`. Text is UTF-8."""
    payload = content.encode() if isinstance(content, str) else content
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            target.write_bytes(payload)
        else:
            _replace_file(target.resolve(), payload)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _replace_file(target: Path, payload: bytes) -> None:
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():  # before the write, so that private content is never readable by others
                shutil.copymode(target, temporary_path)
            file.write(payload)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
