"""The values that a parameter or a response may take, as data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class Domain:
    description: str
    low: float = -np.inf
    high: float = np.inf
    includes_low: bool = True
    is_integer: bool = False
    is_finite: bool = True

    def contains(self, values: FloatArray) -> BoolArray:
        is_inside = (values >= self.low if self.includes_low else values > self.low) & (values <= self.high)
        if self.is_finite:
            is_inside &= abs(values) < np.inf
        return is_inside & np.equal(values, np.floor(values)) if self.is_integer else is_inside

    def validate(self, name: str, values: ArrayLike) -> FloatArray:
        """`values` as floats, or an error that names the first one outside the domain."""
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be {self.description}, but it is not numeric ({error}).") from None
        if not self._contains_all(array):
            first = int(np.argmin(self.contains(array)))
            where = f" at position {first}" if array.ndim else ""
            raise InputError(f"{name} must be {self.description}, but it is {array.flat[first]:g}{where}.")
        return array

    def _contains_all(self, array: FloatArray) -> bool:
        if self.is_integer or not array.size:
            return bool(self.contains(array).all())
        low, high = array.item(array.argmin()), array.item(array.argmax())  # both find a NaN
        is_finite = not self.is_finite or -np.inf < low <= high < np.inf
        return (low >= self.low if self.includes_low else low > self.low) and high <= self.high and is_finite


NUMBER = Domain("a number", is_finite=False)
REAL = Domain("a finite number")
POSITIVE = Domain("positive and finite", 0, includes_low=False)
NON_NEGATIVE = Domain("finite and not negative", 0)
PROBABILITY = Domain("between 0 and 1", 0, 1)
COUNT = Domain("a whole number from 0 to 1e15", 0, 1e15, is_integer=True)
# Beyond 2^53, doubles no longer hold every whole number.
MEAN_COUNT = Domain("between 0 and 1e15", 0, 1e15)
RELATIVE_VARIANCE = Domain("between 1e-18 and 1e100", 1e-18, 1e100)
SHAPE = Domain("between 1e-6 and 1e12", 1e-6, 1e12)
