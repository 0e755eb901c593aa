"""Strict JSON, and output to a string or a file."""

import json
import math
import os
from collections.abc import Mapping
from importlib import metadata

import numpy as np

from ..storage.atomic import write_atomic
from ..version import __version__

SCHEMA_VERSION = 1
type OutputPath = str | os.PathLike[str] | None


def get_versions() -> dict[str, str]:
    return {"tailcheck": __version__} | {name: metadata.version(name) for name in ("numpy", "scipy", "pandas", "numba")}


def _to_json_value(value: object) -> object:
    """Plain JSON values, with null for what is not finite."""
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_json_value(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, bool | int) else str(value)


def format_json(content: Mapping[str, object]) -> str:
    document = {"schema_version": SCHEMA_VERSION, **content, "versions": get_versions()}
    return json.dumps(_to_json_value(document), indent=2, allow_nan=False) + "\n"


def write_output(text: str, path: OutputPath) -> str | None:
    """Return `text`, or write it atomically to `path`."""
    if path is None:
        return text
    write_atomic(path, text)
    return None
