"""Open a stored model, report or comparison."""

import codecs
import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from ..diagnostics.records import ReportRecord
from ..diagnostics.reference import ReferenceResult
from ..errors import InputError, Option
from ..inputs.model import BoundModel
from ..reporting.comparison import Comparison
from ..reporting.exported import ExportedReport
from ..reporting.reference import ReferenceBehavior
from ..reporting.report import Report
from ..selection.records import ComparisonRecord
from ..storage.container import ZIP_SIGNATURE
from ..storage.files import read_object, translate_read_errors
from .model import Model

_PICKLE_SIGNATURES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"ccop")  # the last is of protocols 0 and 1
_MAX_EXPORT_BYTES = 2**26
_PUBLIC_CLASSES: dict[type, Callable[[Any], object]] = {
    BoundModel: Model,
    ReportRecord: Report,
    ComparisonRecord: Comparison,
    ReferenceResult: ReferenceBehavior,
}


def load(path: str | os.PathLike[str] | BinaryIO, *, trusted: bool = False) -> Any:
    """Open a file that `save` wrote.

    Parameters
    ----------
    path : str, path-like or binary file
        The file.
    trusted : bool, default False
        By default no code from the file runs, so a formula may call only formulaic's transforms and NumPy's ufuncs.
        True also allows other code and pipelines, and opens the pickles of tailcheck 0.1.0.

    Returns
    -------
    Model, Report or Comparison
        What was saved. The JSON of `to_json` gives a read-only summary: its verdict, p-value, notes and tables.

    Raises
    ------
    InputError
        If the file is truncated, corrupt, foreign or from a newer tailcheck, or has code and is not `trusted`.

    Examples
    --------
    >>> import tempfile, tailcheck as tc
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     tc.fit("y ~ 1", {"y": [2, 4, 9]}, family="gamma").save(f"{directory}/model.tailcheck")
    ...     tc.load(f"{directory}/model.tailcheck").family
    'gamma'
    """
    if not isinstance(trusted, bool):  # the text "false" would otherwise allow code to run
        raise InputError(t"{Option('trusted')} must be True or False, not {trusted!r}.")
    if not isinstance(path, str | os.PathLike | io.BufferedIOBase | io.RawIOBase):
        raise InputError(f"load takes a path or a binary file, not a {type(path).__name__}.")
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else "The file"
    try:
        if not isinstance(path, str | os.PathLike):
            return _read_file(io.BytesIO(path.read()), name, trusted)
        with Path(path).open("rb") as file:
            return _read_file(file, name, trusted)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def _read_file(file: BinaryIO, name: str, trusted: bool) -> object:
    signature = file.read(64)
    file.seek(0)
    if not signature:
        raise InputError(f"{name} is empty. Copy or save it again.")
    if ZIP_SIGNATURE.startswith(signature[: len(ZIP_SIGNATURE)]):
        if isinstance(value := read_object(file, name, trusted), Model | Report | Comparison):
            return value
    elif signature.startswith(_PICKLE_SIGNATURES):
        return _read_pickle(file, name, trusted)
    elif _is_export(file, signature):
        with translate_read_errors(name):
            return ExportedReport.from_json(json.load(file))
    raise InputError(f"{name} is not a model, report or comparison that tailcheck saved.")


def _is_export(file: BinaryIO, signature: bytes) -> bool:
    """Whether `file` is the JSON of `to_json`, whose keys another program may have reordered."""
    if not signature.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        return False
    content = file.read(_MAX_EXPORT_BYTES)
    file.seek(0)
    return len(content) < _MAX_EXPORT_BYTES and b'"schema_version"' in content and b'"verdict"' in content


def _read_pickle(file: BinaryIO, name: str, trusted: bool) -> object:
    if not trusted:
        raise InputError(
            t"{name} is a pickle, which can run arbitrary code, so it was not loaded. If you trust its source, load it "
            t"with {Option('trusted', is_enabled=True)}. Its save method then converts it."
        )
    from ..storage.migration import read_pickle  # few programs need it

    with translate_read_errors(name):
        return read_pickle(file, name, _wrap_record)


def _wrap_record(value: object) -> object:
    return _PUBLIC_CLASSES[type(value)](value) if type(value) in _PUBLIC_CLASSES else value


# Pickles refer to this function by its public name, which does not change when modules move.
load.__module__ = "tailcheck"
