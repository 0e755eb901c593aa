"""Write and read stored objects, and make `pickle` use the same format."""

import copy
import io
import json
import pickle
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO, Self

from ..errors import InputError
from ..version import __version__
from .codec import ObjectDecoder, ObjectEncoder
from .container import NewerFormatError, read_container, write_container
from .registry import register_types

register_types()


def serialize_object(value: object, include_data: bool = True, refused_length: int | None = None) -> bytes:
    """Return the file for `value`. A user's object in it may hold no array of `refused_length` rows."""
    return write_container(ObjectEncoder(include_data, refused_length).encode(value))


def read_object(file: BinaryIO, name: str, trusted: bool) -> object:
    with translate_read_errors(name):
        return ObjectDecoder(trusted).decode(read_container(file, name))


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Raise an InputError that names the file for whatever invalid content causes."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except NewerFormatError as error:
        raise InputError(
            f"{name} was written by a newer tailcheck: it has {error}, which version {__version__} cannot read. "
            "Upgrade tailcheck."
        ) from None
    except (EOFError, pickle.UnpicklingError, json.JSONDecodeError) as error:
        raise InputError(f"{name} is truncated or corrupt ({error}). Copy or save it again.") from error
    except ImportError as error:
        raise InputError(f"{name} needs the module {error.name!r}, which is not installed.") from error
    except Exception as error:  # invalid content can fail in any constructor
        raise InputError(f"{name} is corrupt ({type(error).__name__}: {error}). Copy or save it again.") from error


class Storable:
    """Its pickle is a call of `tailcheck.load` on the stored format. A copy omits no column."""

    def __reduce__(self) -> tuple[object, tuple[io.BytesIO]]:
        return partial(pkgutil.resolve_name("tailcheck:load"), trusted=True), (io.BytesIO(serialize_object(self)),)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate
