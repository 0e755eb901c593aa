"""The scores of Tweedie amounts given that they are positive, for a fixed power below 2. See `joint_forms`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..numerics import single
from ..numerics.arrays import FloatArray, SingleArray, allocate_aligned
from ..numerics.jit import get_row, kernel
from ..numerics.single import ONE, Single, vectorize_singles
from .joint_forms import ZERO, sum_singles

_MAX_RATE = np.float32(50)  # of the jumps: the odds of a zero are then negligible, and their products not subnormal


@dataclass(frozen=True)
class PositiveTweedieForm:
    """The log mean and one log dispersion, whose change and total score are columns of doubles.

    The dispersion's score lacks the slope of the series, which `SeriesQuadrature` sums without a pass over the rows.
    """

    information: SingleArray
    power: float

    def compute_scores(self, residuals: SingleArray, changes: Sequence[Any]) -> tuple[SingleArray, FloatArray]:
        out, factors = allocate_aligned((2, *residuals.shape), np.float32), np.exp(-changes[1]).astype(np.float32)
        _compute_scores(residuals, changes[0], factors, self.information, np.float32(2 - self.power), *out)
        return out[0], sum_singles(out[1])


@kernel
def _compute_scores(
    log_ratios: SingleArray, changes: SingleArray, factors: SingleArray, information: SingleArray, gap: Single,
    by_location: SingleArray, by_dispersion: SingleArray,
) -> None:  # fmt: skip
    """`gap` is 2 - power. Each score gains the odds of a zero times the score of a zero."""
    inverse_gap, inverse_rest = ONE / gap, ONE / (ONE - gap)
    for b in range(len(log_ratios)):
        log_ratio, delta, factor = get_row(log_ratios, b, 0), get_row(changes, b, 0), get_row(factors, b, 0)[0]
        first, second = get_row(by_location, b, 0), get_row(by_dispersion, b, 0)
        for i in range(information.size):
            first[i] = precision = information[i] * factor * single.exp(gap * delta[i])
            second[i] = precision * inverse_gap / single.expm1(min(precision * inverse_gap, _MAX_RATE))
            vectorize_singles()
        for i in range(information.size):
            r, precision, zero_term = log_ratio[i] - delta[i], first[i], second[i]
            excess = single.expm1(r)
            half_deviance = precision * inverse_rest * (excess - single.expm1(gap * r) * inverse_gap)
            first[i] = precision * excess - gap * zero_term if r == r else ZERO
            second[i] = half_deviance + zero_term if r == r else ZERO
            vectorize_singles()
