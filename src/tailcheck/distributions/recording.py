"""How each row's response is recorded: truncated, shifted by a deductible, censored and rounded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, FloatLike

_MAX_DENOMINATOR = 10**12


@dataclass(frozen=True, eq=False)
class Recording:
    """A value per row, or None where a step does not apply to any row.

    Edges are ground-up amounts, and an interval includes its upper edge. For counts they lie halfway between integers.
    """

    lower_edge: FloatArray | None = None  # a row is recorded only if its response exceeds this; -inf for none
    upper_edge: FloatArray | None = None  # a response above this is recorded as `limit`; inf for none
    limit: FloatArray | None = None  # on the recorded scale
    origin: FloatArray | None = None  # the ground-up amount that is recorded as 0
    # The unit is a fraction, so that its multiples equal the decimal numbers in the data.
    unit_numerator: FloatArray | None = None
    unit_denominator: FloatArray | None = None
    # The lower tail of an unrounded response that equals `lower_edge`. Its true value, 0, has no normal score.
    edge_probability: FloatArray | None = None

    @classmethod
    def from_columns(cls, columns: Mapping[str, FloatArray]) -> Self | None:
        present = {name: columns[name] for name in RECORDING_COLUMNS if name in columns}
        return cls(**present) if present else None

    def to_columns(self) -> dict[str, FloatArray]:
        return {name: values for name in RECORDING_COLUMNS if (values := getattr(self, name)) is not None}

    def map_columns(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return type(self)(**{name: function(values) for name, values in self.to_columns().items()})

    @cached_property
    def unit(self) -> FloatArray | None:
        if self.unit_numerator is None or self.unit_denominator is None:
            return None
        return self.unit_numerator / self.unit_denominator

    def truncate_at_zero(self, shape: tuple[int, ...], is_discrete: bool) -> Self:
        """Keep only responses that are recorded as positive."""
        edge = self.compute_edge_above(np.zeros(shape), is_discrete)
        if self.lower_edge is None:
            return replace(self, lower_edge=edge)
        probability = None if self.edge_probability is None else self.edge_probability * (self.lower_edge > edge)
        return replace(self, lower_edge=np.maximum(self.lower_edge, edge), edge_probability=probability)

    def apply_rounding(self, unit: FloatArray, is_discrete: bool) -> Self:
        """A response that is rounded up to the limit cannot be told from a censored one, so it counts as censored."""
        distinct, codes = np.unique(unit, return_inverse=True)
        numerators, denominators = np.array([_convert_to_fraction(value) for value in distinct.tolist()]).T
        rounded = replace(
            self, unit_numerator=numerators[codes], unit_denominator=denominators[codes], edge_probability=None
        )
        if self.limit is None:
            return rounded
        return replace(rounded, upper_edge=rounded.compute_edge_above(np.nextafter(self.limit, -np.inf), is_discrete))

    def to_ground_up(self, y: FloatArray) -> FloatArray:
        return y if self.origin is None else y + self.origin

    def round_to_unit(self, y: FloatArray) -> FloatArray:
        return y if self.unit is None else self._multiply_unit(np.floor(y / self.unit + (0.5 + 1e-12)))

    def record(self, responses: FloatArray) -> FloatArray:
        """The recorded values of ground-up responses."""
        y = self.round_to_unit(responses if self.origin is None else responses - self.origin)
        if self.limit is None or self.upper_edge is None:
            return y
        return np.minimum(y, self.limit) if self.unit is None else np.where(responses > self.upper_edge, self.limit, y)

    def find_censored(self, y: FloatArray) -> BoolArray:
        return np.zeros(y.shape, bool) if self.limit is None else np.greater_equal(y, self.limit)

    def compute_edge_above(self, threshold: FloatArray, is_discrete: bool) -> FloatArray:
        """The ground-up amount above which a response is recorded as more than `threshold`."""
        if self.unit is None:
            edge = self.to_ground_up(np.floor(threshold) + 0.5 if is_discrete else threshold)
        else:
            multiple = np.round(threshold / self.unit)
            multiple = multiple - (self._multiply_unit(multiple) > threshold)
            edge = self._to_edge((multiple + 0.5) * self.unit, is_discrete)
        if self.upper_edge is None:
            return edge
        return np.where(self.find_censored(threshold), np.inf, np.minimum(edge, self.upper_edge))

    def compute_edges(self, y: FloatArray, is_discrete: bool) -> tuple[FloatArray, FloatArray]:
        """The ground-up interval that each recorded value stands for. The edges of an exact amount are equal."""
        if self.unit is None and not is_discrete:
            low = high = self.to_ground_up(y)
        else:
            half_unit: FloatLike = 0.5 if self.unit is None else self.unit / 2
            low, high = self._to_edge(y - half_unit, is_discrete), self._to_edge(y + half_unit, is_discrete)
        if self.upper_edge is not None:
            is_censored = self.find_censored(y)
            low = np.where(is_censored, self.upper_edge, np.minimum(low, self.upper_edge))
            high = np.where(is_censored, np.inf, np.minimum(high, self.upper_edge))
        if self.lower_edge is not None:
            is_exact, low = low is high, np.maximum(low, self.lower_edge)
            high = low if is_exact else np.maximum(high, self.lower_edge)
        return low, high

    def _to_edge(self, y: FloatArray, is_discrete: bool) -> FloatArray:
        return self.to_ground_up(np.ceil(y) - 0.5 if is_discrete else y)

    def _multiply_unit(self, multiple: FloatArray) -> FloatArray:
        assert self.unit_numerator is not None and self.unit_denominator is not None
        return multiple * self.unit_numerator / self.unit_denominator


RECORDING_COLUMNS = tuple(field.name for field in fields(Recording))


def _convert_to_fraction(unit: float) -> tuple[float, float]:
    fraction = Fraction(unit).limit_denominator(min(_MAX_DENOMINATOR, max(round(1e4 / unit), 1000)))
    is_close = abs(fraction - unit) <= 1e-12 * unit
    return (float(fraction.numerator), float(fraction.denominator)) if is_close else (unit, 1.0)
