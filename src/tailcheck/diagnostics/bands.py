"""Simultaneous bands for the QQ curve and for the tail ratio."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.order_statistics import select_order_statistics
from .accumulator import StatisticAccumulator
from .cell_sums import GRID, GRID_CDF

_MAX_RANKS = 500


@dataclass(frozen=True, eq=False)
class Band:
    """At each `x`: the data's value, and the centre and limits of what a correct model gives."""

    x: FloatArray
    observed: FloatArray
    centre: FloatArray
    low: FloatArray
    high: FloatArray

    @property
    def is_covered(self) -> bool:
        return bool(np.all((self.observed >= self.low) & (self.observed <= self.high)))


def count_band_replicates(level: float) -> int:
    """How many replicates keep their curves. The coverage is right with any number that can reach `level`."""
    return round(12.5 / level)


def select_ranks(row_count: int, count: int) -> IntArray:
    """About `count` ranks from 1 to `row_count`: every one in the tails, and sparser towards the middle."""
    if row_count <= count:
        return np.arange(1, row_count + 1)
    logits = np.linspace(-1, 1, 4 * count // 3) * np.log(row_count)
    return np.unique(np.clip(np.round((row_count + 1) * special.expit(logits)), 1, row_count).astype(int))


class Curves:
    """What each replicate keeps for the two bands, when the data have `row_count` rows."""

    def __init__(self, row_count: int) -> None:
        self.row_count, self.ranks = row_count, select_ranks(row_count, _MAX_RANKS)
        self.plotting_positions = self.ranks / (row_count + 1)
        (indices,) = ((GRID >= 0) & (row_count * (1 - GRID_CDF) >= min(0.5, row_count / 4))).nonzero()
        self._upper_tail = slice(indices[0], indices[-1] + 1)
        self.tail_probabilities = 1 - GRID_CDF[self._upper_tail]

    def compute_order_statistics(self, residuals: NDArray[Any], counts: FloatArray) -> FloatArray:
        """Overwrites `residuals`. Cells that are excluded are NaN, and sort last."""
        if np.all(counts == self.row_count):
            return select_order_statistics(residuals, self.ranks[None] - 1)
        ranks = np.clip(np.round(self.plotting_positions * (counts[:, None] + 1)), 1, np.maximum(counts[:, None], 1))
        return select_order_statistics(residuals, ranks.astype(int) - 1)

    def compute_tail_ratios(self, accumulator: StatisticAccumulator, count: int) -> FloatArray:
        """Of the first `count` replicates."""
        ratios: FloatArray = (1 - accumulator.cdf[:count, self._upper_tail]) / self.tail_probabilities
        return ratios

    def compute_qq_band(self, residuals: FloatArray, replicates: FloatArray, level: float) -> Band:
        observed = np.sort(residuals)[self.ranks - 1]
        return Band(
            special.ndtri(self.plotting_positions),
            observed,
            *compute_simultaneous_limits(replicates.astype(float), level),
        )

    def compute_tail_band(self, ratios: FloatArray, replicates: FloatArray, level: float) -> Band:
        # On the square root of the counts, which stabilises their variance.
        offset = 0.375 / (self.row_count * self.tail_probabilities)
        limits = compute_simultaneous_limits(np.sqrt(replicates + offset), level)
        _, low, high = (np.maximum(np.maximum(limit, 0) ** 2 - offset, 0) for limit in limits)
        return Band(self.tail_probabilities, ratios, replicates.mean(axis=0), low, high)


@ignore_float_errors
def compute_simultaneous_limits(curves: FloatArray, level: float) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The centre and limits that hold a whole new curve with probability 1 - level.

    Each curve is compared with the mean and spread of the others, as a new one would be.
    """
    count, centre = len(curves), curves.mean(axis=0)
    squares = np.square(deviations := curves - centre, out=deviations)
    sum_of_squares, inflation = np.ones(count) @ squares, count / max(count - 1, 1)
    # A curve's standardised deviation grows with its share of the sum of squares, so only its largest share matters.
    shares = np.multiply(squares, 1 / (sum_of_squares + 1e-100), out=squares).max(axis=1)
    ratios = shares * max(count - 2, 1) / np.maximum(1 - shares * inflation, 1e-3)
    max_deviations = np.sort(np.sqrt(ratios) * inflation)
    half_width = max_deviations[min(int(np.ceil((1 - level) * (count + 1) - 1e-9)), count) - 1] * np.sqrt(
        sum_of_squares / max(count - 1, 1)
    )
    return centre, centre - half_width, centre + half_width
