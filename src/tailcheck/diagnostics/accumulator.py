"""Reduce tiles of PIT intervals to the sums that the statistics share.

An atom enters through expectations over its randomisation: the moments of a truncated normal, and a
probability step spread evenly. So no statistic depends on a seed.
"""

from functools import cached_property

import numpy as np
from scipy import special

from ..distributions.sample import PitInterval
from ..numerics.arrays import FloatArray, allocate_aligned
from .atom_sums import add_atoms
from .cell_sums import BIN_COUNT, GRID, SUM_COUNT, MomentArray, accumulate_bins, add_points, count_above


class StatisticAccumulator:
    """Sums over the rows of each replicate, accumulated tile by tile."""

    def __init__(self, replicate_count: int, levels: FloatArray) -> None:
        self.levels, self._cut_scores = levels, special.ndtri(levels)
        self.sums = np.zeros((replicate_count, SUM_COUNT))
        self.largest = np.full(replicate_count, -np.inf)
        self.above = np.zeros((replicate_count, levels.size))  # cells above their own quantile, by level
        self.expected_above = np.zeros((replicate_count, levels.size))
        self._steps = np.zeros((replicate_count, BIN_COUNT), np.int32)
        self._ramps: FloatArray | None = None

    def add_tile(self, pit_interval: PitInterval) -> MomentArray:
        """Add a tile to the sums. Returns each cell's E[z] and E[z^2] - 1, which are 0 where it is excluded."""
        score, mass, previous_count = pit_interval.score, pit_interval.mass, self.count.copy()
        moments = allocate_aligned((2, *np.shape(mass if score is None else score)), np.float32)  # type: ignore[arg-type]
        if score is None:
            moments.fill(0)
        else:
            add_points(score, self._cut_scores, self.sums, self.above, self._steps, moments, self.largest)
        if mass is not None:
            assert pit_interval.above is not None
            atoms = np.empty((0, 0)) if pit_interval.below is None else pit_interval.below, mass, pit_interval.above
            add_atoms(*atoms, self.levels, self.sums, self.above, self.get_ramps(), moments, self.largest)
        expected = pit_interval.expected
        self.expected_above += (
            (self.count - previous_count)[:, None] * (1 - self.levels) if expected is None else expected
        )
        return moments

    def get_ramps(self) -> FloatArray:
        """The changes of the atoms' slope and level in the distribution function, in pairs by (replicate, bin)."""
        if self._ramps is None:
            self._ramps = np.zeros((len(self.sums), 2 * BIN_COUNT))
        return self._ramps

    def add_exceedances(self, pit_interval: PitInterval) -> None:
        """The part of `add_tile` that `get_exceedance_counts` needs, for intervals that have their `expected`."""
        score, below, mass = pit_interval.score, pit_interval.below, pit_interval.mass
        assert pit_interval.expected is not None
        self.expected_above += pit_interval.expected
        if score is not None:
            count_above(score, self._cut_scores, self.above)
        if below is not None and mass is not None:
            count_above(below * (mass > 0), np.nextafter(self.levels, 0), self.above)

    def get_exceedance_counts(self, level: float) -> tuple[FloatArray, FloatArray]:
        """The observed and the expected number of cells above their own quantile at `level`."""
        index = self.levels.searchsorted(level)
        return self.above[:, index], self.expected_above[:, index]

    @property
    def count(self) -> FloatArray:
        return self.sums[:, 0]

    @cached_property
    def mean(self) -> FloatArray:
        return self.sums[:, 1] / self.count

    @cached_property
    def central_moments(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        m, (_, _, m2, m3, m4) = self.mean, self.sums.T[:5] / self.count
        second = np.maximum(m2 - m * m, 1e-12 * m2 + 1e-100)
        third, fourth = m3 - m * (3 * m2 - 2 * m * m), m4 - m * (4 * m3 - m * (6 * m2 - 3 * m * m))
        # The higher moments of equal scores would be rounding error, so they are those of a normal distribution.
        if (is_constant := second < 1e-7 * m2).any():
            third[is_constant], fourth[is_constant] = 0, 3 * second[is_constant] ** 2
        return second, third, fourth

    @cached_property
    def cell_variances(self) -> FloatArray:
        """The variance over cells of E[z] and of E[z^2], shaped (2, replicates)."""
        return np.maximum(self.sums.T[5:] / self.count - (self.sums.T[1:3] / self.count) ** 2, 1e-12)

    @cached_property
    def cdf(self) -> FloatArray:
        """The fraction of cells at or below each point of `GRID`."""
        out = np.empty((len(self.sums), GRID.size))
        ramps = np.zeros((1, 2 * BIN_COUNT)) if self._ramps is None else self._ramps
        accumulate_bins(self._steps, ramps, self.sums, out)
        return out
