"""Convert objects to JSON values and arrays, and back. A node is `{tag: content}`; only registered types are built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..distributions import Distribution
from ..families import FAMILIES, Family
from ..inputs.encoders import Encoder
from ..inputs.restoration import restore_encoder
from ..inputs.state import deserialize_value, serialize_value
from .container import ARRAY_KINDS, NewerFormatError

_PACKAGE_PREFIX = "tailcheck."
_BUILT_IN_TAGS = ("tuple", "frozenset", "dict", "symmetric", "scalar", "family", "encoder", "value")


@dataclass(frozen=True)
class Codec:
    """`split` returns the fields of an instance, and `build` takes them as keywords."""

    tag: str
    cls: type
    split: Callable[[Any], Mapping[str, object]]
    build: Callable[..., object]
    remove_rows: Callable[[Any], object] | None


CODECS: dict[str, Codec] = {}
_CODECS_BY_TYPE: dict[type, Codec] = {}


def register_type[T](
    tag: str,
    cls: type[T],
    split: Callable[[T], Mapping[str, object]] | None = None,
    build: Callable[..., object] | None = None,
    remove_rows: Callable[[T], T] | None = None,
) -> None:
    """Make `cls` storable. A dataclass, an enum or a distribution needs neither `split` nor `build`.

    `remove_rows` is applied to an instance first, unless the file is to include the training data.
    """
    if tag in CODECS or tag in _BUILT_IN_TAGS or cls in _CODECS_BY_TYPE:
        raise ValueError(f"The tag {tag!r} or the type {cls.__name__} is already registered.")
    default_split: Callable[[Any], Mapping[str, object]]
    default_build: Callable[..., object]
    if issubclass(cls, Enum):
        default_split, default_build = (lambda member: {"value": member.value}), partial(_build_member, cls)
    elif issubclass(cls, Distribution) and not is_dataclass(cls):
        default_split, default_build = _split_distribution, cls.from_valid
    else:
        default_split, default_build = split_dataclass, partial(build_dataclass, cls)
    CODECS[tag] = _CODECS_BY_TYPE[cls] = Codec(tag, cls, split or default_split, build or default_build, remove_rows)


def split_dataclass(instance: Any) -> dict[str, object]:
    return {field.name: getattr(instance, field.name) for field in fields(instance) if field.init}


def build_dataclass(cls: Any, /, **values: object) -> Any:
    if unknown := values.keys() - {field.name for field in fields(cls)}:
        raise NewerFormatError(f"the field {min(unknown)!r} of {cls.__name__}")
    return cls(**values)


def _build_member(cls: type[Enum], /, value: object) -> Enum:
    if value not in cls:
        raise NewerFormatError(f"the {cls.__name__} {value!r}")
    return cls(value)


def _split_distribution(distribution: Distribution) -> dict[str, object]:
    """The parameters, and the attributes that are not caches."""
    cls = type(distribution)
    attributes = {
        name: value
        for name, value in vars(distribution).items()
        if name != "tables" and not isinstance(getattr(cls, name, None), cached_property)
    }
    return attributes | {name: getattr(distribution, name) for name in getattr(cls, "parameter_names", ())}


@dataclass(frozen=True)
class ObjectEncoder:
    include_data: bool
    refused_length: int | None = None  # a user's object that holds an array of this many rows is refused

    def encode(self, value: object) -> object:
        if value is None or type(value) in (str, bool, int):
            return value
        # pandas has a subclass of Index for each kind of label.
        if codec := _CODECS_BY_TYPE.get(type(value)) or (isinstance(value, pd.Index) and _CODECS_BY_TYPE[pd.Index]):
            value = codec.remove_rows(value) if codec.remove_rows and not self.include_data else value
            return {codec.tag: {name: self.encode(item) for name, item in codec.split(value).items()}}
        match value:
            case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
                return _encode_array(value)
            case np.floating() | np.integer() | np.bool() if value.dtype.kind != "m":
                return {"scalar": [value.dtype.name, self.encode(value.item())]}
            case list():
                return [self.encode(item) for item in value]
            case tuple() | frozenset():
                return {"tuple" if isinstance(value, tuple) else "frozenset": [self.encode(item) for item in value]}
            case Mapping():
                return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
            case type() if issubclass(value, Family):
                return {"family": value.name}
            case Encoder():
                return {"encoder": value.to_state(self.include_data)}
        if type(value).__module__.startswith(_PACKAGE_PREFIX):
            raise TypeError(f"{type(value).__qualname__} has no tag. Add it to tailcheck/storage/registry.py.")
        stored = serialize_value(value, self.refused_length)
        return {"value": stored} if isinstance(stored, dict) else stored


def _encode_array(array: np.ndarray) -> object:
    is_square = array.ndim == 2 and array.shape[0] == array.shape[1] > 1
    if is_square and np.array_equal(array, array.T, equal_nan=True):
        return {"symmetric": array[np.tri(len(array), dtype=bool)]}
    return array


def _decode_symmetric(triangle: np.ndarray) -> np.ndarray:
    is_lower = np.tri(int((2 * triangle.size) ** 0.5), dtype=bool)
    array = np.empty(is_lower.shape, triangle.dtype)
    array[is_lower] = array.T[is_lower] = triangle
    return array


@dataclass(frozen=True)
class ObjectDecoder:
    trusted: bool

    def decode(self, node: object) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(tag, content)] = node.items()
        if tag in CODECS:
            return CODECS[tag].build(**{name: self.decode(item) for name, item in content.items()})
        return self._decode_built_in(tag, content)

    def _decode_built_in(self, tag: str, content: Any) -> object:
        match tag:
            case "tuple":
                return tuple(self.decode(content))
            case "frozenset":
                return frozenset(self.decode(content))
            case "dict":
                return dict(self.decode(content))
            case "symmetric":
                return _decode_symmetric(content)
            case "scalar" if np.dtype(content[0]).kind in "biuf":
                return np.dtype(content[0]).type(self.decode(content[1]))
            case "family" if content in FAMILIES:
                return FAMILIES[content]
            case "encoder":
                return restore_encoder(content, self.trusted)
            case "value":
                return deserialize_value(content, self.trusted)
        raise NewerFormatError(f"the family {content!r}" if tag == "family" else f"the type {tag!r}")
