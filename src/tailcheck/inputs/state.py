"""Convert the values that an encoder holds to JSON values and back. Only pickled bytes are a NumPy array."""

import copyreg
import datetime
import io
import math
import pickle
from decimal import Decimal
from types import GetSetDescriptorType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ..errors import InputError, Option
from .allowlist import ALLOWED_FUNCTIONS, is_elementwise_ufunc

type State = dict[str, Any]  # decoded JSON

_ISO_TYPES: dict[str, type[datetime.date | datetime.time]] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


def create_untrusted_error(content: str) -> InputError:
    return InputError(
        t"The stored model has {content}, which can run arbitrary code, so it was not loaded. "
        t"If you trust its source, load it with {Option('trusted', is_enabled=True)}."
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Stores the functions of a script by value, so that another process can load them."""

    def __init__(self, file: io.BytesIO, refused_length: int | None) -> None:
        super().__init__(file)
        self._refused_length = refused_length

    def reducer_override(self, value: object) -> object:
        if not isinstance(value, type) and getattr(value, "shape", ())[:1] == (self._refused_length,):
            raise InputError(
                t"A step or variable of the imported model holds a value for each of the {self._refused_length:,} "
                t"training rows, so the model can be saved only with {Option('include_data', is_enabled=True)}."
            )
        if type(value).__module__.startswith("patsy.") and hasattr(value, "__dict__"):  # patsy disables pickling
            return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
        # patsy's transforms copy these from a class, and Python 3.15 cannot look them up again.
        if isinstance(value, GetSetDescriptorType) and value.__name__ in ("__dict__", "__weakref__"):
            return type(None), ()
        return super().reducer_override(value)


def _pickle_value(value: object, refused_length: int | None) -> State:
    file = io.BytesIO()
    try:
        _Pickler(file, refused_length).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"The model uses a {type(value).__name__} that cannot be stored: {error}") from error
    return {"pickle": np.frombuffer(file.getvalue(), np.uint8)}


def serialize_value(value: object, refused_length: int | None = None) -> object:
    """Return `value` as a JSON value. A pickled object may hold no array of `refused_length` rows."""

    def serialize(*items: object) -> list[object]:
        return [serialize_value(item, refused_length) for item in items]

    match value:
        case np.datetime64() | pd.Timestamp():
            timestamp = pd.Timestamp(value)
            return {"timestamp": [timestamp.isoformat(), getattr(timestamp.tz, "key", None)]}
        case np.timedelta64() | datetime.timedelta():
            return {"timedelta": pd.Timedelta(value).isoformat()}
        case np.generic():
            return serialize_value(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case _ if value is None or type(value) in (bool, int, float, str):
            return value
        case list():
            return serialize(*value)
        case tuple():
            return {"tuple": serialize(*value)}
        case dict():
            return {"dict": [serialize(key, item) for key, item in value.items()]}
        case np.ndarray() if value.dtype.kind in "biufUO":
            return {"array": serialize_value(value.tolist(), refused_length)}
        case pd.Series():
            return {"series": serialize(value.tolist(), value.index.tolist())}
        case bytes():
            return {"bytes": value.hex()}
        case Decimal():
            return {"decimal": str(value)}
        case datetime.date() | datetime.time() if type(value) in _ISO_TYPES.values():
            return {type(value).__name__: value.isoformat()}
        case pd.Interval():
            return {"interval": serialize(value.left, value.right, value.closed)}
        case pd.Period():
            return {"period": [value.ordinal, value.freqstr]}
        case np.ufunc() if is_elementwise_ufunc(value):
            return {"ufunc": value.__name__}
    if value is np:
        return {"module": "numpy"}
    name = next((name for name, function in ALLOWED_FUNCTIONS.items() if function is value), None)
    return {"transform": name} if name else _pickle_value(value, refused_length)


def deserialize_value(stored: object, trusted: bool) -> Any:
    """Invert `serialize_value`. Unless `trusted`, pickled bytes are refused."""
    match stored:
        case None | bool() | int() | float() | str():
            return stored
        case list():
            return [deserialize_value(item, trusted) for item in stored]
        case {"pickle": content}:
            if not trusted:
                raise create_untrusted_error("a pickled object, such as a pipeline or a user-defined function")
            return pickle.loads(np.asarray(content, np.uint8).tobytes())
        case dict() if len(stored) == 1:
            [(tag, content)] = stored.items()
            return _create_tagged_value(tag, deserialize_value(content, trusted))
    raise ValueError(f"unknown stored value {stored!r}")


def _create_tagged_value(tag: str, content: Any) -> object:
    match tag:
        case "timestamp":
            return pd.Timestamp(content[0]).tz_convert(content[1]) if content[1] else pd.Timestamp(content[0])
        case "timedelta":
            return pd.Timedelta(content)
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "array":
            return np.array(content)
        case "series":
            return pd.Series(*content)
        case "bytes":
            return bytes.fromhex(content)
        case "decimal":
            return Decimal(content)
        case "interval":
            return pd.Interval(*content)
        case "period":
            return pd.Period(ordinal=content[0], freq=content[1])
        case "ufunc" if is_elementwise_ufunc(vars(np).get(content)):
            return vars(np)[content]
        case "module" if content == "numpy":
            return np
        case "transform":
            return ALLOWED_FUNCTIONS[content]
    return _ISO_TYPES[tag].fromisoformat(content)
