"""The tags and field names that make up the stored format."""

import inspect
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum

import tailcheck as tc
from tailcheck.distributions import Distribution
from tailcheck.families import FAMILIES
from tailcheck.storage.codec import CODECS


def _describe_fields(codec):
    if issubclass(codec.cls, Enum):
        return {str(member.value): False for member in codec.cls}
    if is_dataclass(codec.cls):
        return {f.name: f.default is f.default_factory is MISSING for f in fields(codec.cls) if f.init}
    if issubclass(codec.cls, Distribution):
        return dict.fromkeys(getattr(codec.cls, "parameter_names", ()), True)
    return {name: p.default is p.empty for name, p in inspect.signature(codec.build).parameters.items()}


def describe_schema():
    """By tag, whether each field is required. An enum's values and the family names count as optional fields."""
    assert tc.Model in [codec.cls for codec in CODECS.values()]  # the first use of a public name registers the types
    return {tag: _describe_fields(codec) for tag, codec in CODECS.items()} | {"family": dict.fromkeys(FAMILIES, False)}


def find_incompatibilities(released, current):
    problems = [f"the tag {tag!r} is gone" for tag in released if tag not in current]
    for tag in released.keys() & current.keys():
        problems += [f"{tag}.{name} is gone" for name in released[tag] if name not in current[tag]]
        new_fields = [name for name, is_required in current[tag].items() if is_required and name not in released[tag]]
        problems += [f"{tag}.{name} is new and has no default" for name in new_fields]
    return problems
