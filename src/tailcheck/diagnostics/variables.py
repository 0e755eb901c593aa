"""The variables along which a check looks for structure in the residuals."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..numerics.arrays import BoolArray, FloatArray, IntArray

FITTED_MEAN = "the fitted mean"
FITTED_ZERO_PROBABILITY = "the fitted probability of a zero"
MIN_GROUP_LEVELS = 5  # with fewer, a variance is estimated too poorly for a random intercept to beat fixed effects


@dataclass(frozen=True)
class Variable:
    name: str
    values: NDArray[Any]  # floats, or a factor's integer codes
    levels: list[str] | None = None
    in_model: bool = True
    is_scale: bool = False  # the weights or the exposure
    is_offset: bool = False

    def __getitem__(self, rows: BoolArray | IntArray | slice) -> Variable:
        return replace(self, values=self.values[rows])

    def compute_groups(self, bin_count: int = 5) -> tuple[IntArray, list[str]]:
        """Codes and names of the levels, or of `bin_count` quantile bins of a numeric variable."""
        if self.levels is not None:
            return self.values, self.levels
        ordered = np.sort(self.values)
        ends = distinct = _drop_repeats(ordered)
        if distinct.size > bin_count:
            ends = _drop_repeats(ordered[(np.arange(1, bin_count + 1) / bin_count * (ordered.size - 1)).astype(int)])
        starts = distinct[:1].tolist() + distinct[distinct.searchsorted(ends[:-1], side="right")].tolist()
        names = [
            _format_edge(end) if start == end else f"{_format_edge(start)} to {_format_edge(end)}"
            for start, end in zip(starts, ends.tolist(), strict=True)
        ]
        return np.searchsorted(ends, self.values), names


def create_fitted_variable(name: str, values: FloatArray, origin: float | None = None) -> Variable:
    """Fitted values, rounded so that rows with equal predictors tie whatever the order of the arithmetic.

    Their differences from `origin`, by default the median, keep single precision.
    """
    origin = float(np.median(values)) if origin is None else origin
    mantissa, exponent = np.frexp((values - origin) * (np.abs(values - origin) > 1e-9 * abs(origin)))
    return Variable(name, origin + np.ldexp(mantissa.astype(np.float32).astype(float), exponent))


def _drop_repeats(ordered: NDArray[Any]) -> NDArray[Any]:
    is_first = np.ones(ordered.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered[is_first]


def _format_edge(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.3g}"


def get_coded_factor_name(column: str) -> str:
    """The name of the variable that takes the numbers in `column` as labels."""
    return f"C({column})"


def get_factor_codes(variables: list[Variable]) -> list[IntArray]:
    """The codes of each factor, and of each numeric variable with two values."""
    codes = []
    for variable in variables:
        values = variable.values
        if variable.levels is not None:
            codes.append(values)
        elif len(set(values[:3].tolist())) < 3 and np.all(
            (is_top := values == values.max()) | (values == values.min())
        ):
            codes.append(is_top.astype(int))
    return codes
