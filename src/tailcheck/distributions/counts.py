"""What Poisson, negative binomial and binomial share: masses with p(k) = p(k - 1) (a + b / k)."""

from typing import NamedTuple, Self

import numpy as np

from ..numerics import elementary
from ..numerics.arrays import (
    BoolArray,
    FloatArray,
    FloatLike,
    IntArray,
    allocate_aligned,
    apply_tilewise,
    as_kernel_array,
    as_narrow_tile,
    as_tile,
    find_columns,
    put_columns,
    select_where,
    take_columns,
)
from ..numerics.count_draws import MAX_SUBSET_SHARE, invert_by_search, is_searchable
from ..numerics.jit import (
    log1mexp,
)
from .base import Distribution
from .count_fractions import compute_tail_ratios
from .count_intervals import compute_masses, compute_normal_tails, convert_to_signed_tails, fill_wide_intervals
from .count_recursion import (
    MIN_ACCURATE_TAIL,
    compute_first_positive_masses,
    compute_upper_tails,
    convert_to_log_tails,
    sum_masses,
)
from .domain import COUNT
from .layer_means import StopLoss
from .sample import MIN_ATOM_MASS, LogTails, PitInterval, Sample, compute_normal_score, compute_tails_within_atom
from .truncated import ZeroAtomDistribution, ZeroTruncated

_MIN_RECURSION_SIZE = 32  # values
# The mean + 6 sd beyond which `look_up_scores` is quicker than the recursion. It includes the whole Poisson table.
_MAX_SUMMED_RANGE = 57
_MAX_WIDE_SHARE = 0.8  # of a tile's columns: copying more of them costs more than it saves
_NO_LEVELS = np.empty(0)


class WideCells(NamedTuple):
    """The first arguments of `fill_wide_intervals`."""

    tails: FloatArray
    masses: FloatArray
    is_relative: bool


class Counts(ZeroAtomDistribution):
    support = COUNT
    discrete = True
    max_summed_count = 350  # beyond this count, `compute_incomplete_tails` is quicker

    def get_recursion_coefficients(self) -> tuple[FloatLike, FloatArray]:
        """The a and b of p(k) = p(k - 1) (a + b / k)."""
        raise NotImplementedError

    def compute_incomplete_tails(self, y: FloatArray) -> LogTails:
        """`compute_log_tails` by an incomplete gamma or beta function, which holds everywhere."""
        raise NotImplementedError

    def look_up_scores(self, y: FloatArray) -> FloatArray:
        """The normal score of P(Y <= y) for a tile. It is meaningless where y is `upper_bound`."""
        raise NotImplementedError

    def is_fraction_quicker(self) -> bool:
        """Whether `compute_tail_ratios` would take less time than `look_up_scores`."""
        return False

    def get_odds_and_size(self) -> tuple[FloatArray, FloatLike]:
        """The odds of what is counted, and the negative binomial's size or minus the binomial's trials."""
        raise NotImplementedError

    @property
    def quadratic_coefficient(self) -> FloatLike:
        """The c of variance = mean + c mean^2."""
        raise NotImplementedError

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        large = np.count_nonzero(beyond := y > self.max_summed_count)
        if large == y.size:  # never by size: ppf(cdf(k)) must be k, whichever rows the search selects
            return self.compute_incomplete_tails(y)
        tails = self._sum_recursion(np.where(beyond, -1, y) if large else y, self.zero_probability, 0, _NO_LEVELS)[0]
        flat = tails.reshape(3, -1)
        if convert_to_log_tails(as_kernel_array(y, tails.shape[1:]).ravel(), flat):
            fallback = np.asarray(np.isnan(tails[0]))
            exact = self.select_rows(fallback).compute_incomplete_tails(select_where(y, fallback))
            tails[:2, fallback] = np.reshape(exact, (2, -1))
        return tails[:2]

    def find_easy_quantiles(self, probability: FloatArray) -> FloatArray | None:
        if probability.ndim != 1 or probability.size < _MIN_RECURSION_SIZE:
            return None
        a, b = self.get_recursion_coefficients()
        is_easy = is_searchable(self.mean, self.variance) & (a >= -1) & (np.abs(probability - 0.5) < 0.5 - 1e-9)
        # A quantile is certain if the rounding error of the sums cannot change it.
        brackets = np.where(is_easy, probability, 0.0) + np.array([[-1e-12], [1e-12]])
        low, high = invert_by_search(brackets, np.where(is_easy, self.zero_probability, 1.0), a, b)
        return np.where(is_easy & (low == high), low, np.nan)

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        # By the recursion, E[Y - mean; Y >= k] = k p(k) variance / mean.
        count = np.floor(y) + 1
        mass = elementary.exp(self.compute_log_density(Sample(np.minimum(count, self.upper_bound))))
        excess = np.where((count <= self.upper_bound) & (self.mean > 0), count * mass * self.variance / self.mean, 0.0)
        return StopLoss.from_terms((self.mean - y) * elementary.exp(self.evaluate_log_tails(y)[1]), excess)

    def replace_zero_tails(self, y: FloatArray, tails: LogTails) -> LogTails:
        """`tails` with the closed form where y = 0."""
        if not np.count_nonzero(zero := y == 0):
            return tails
        return np.where(zero, self.log_atom_mass, tails[0]), np.where(zero, log1mexp(self.log_atom_mass), tails[1])

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return self._compute_pit_interval(self, sample.y, levels)

    def compute_positive_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return self._compute_pit_interval(ZeroTruncated(self), sample.y, levels)

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        y = np.floor(threshold)
        if (is_large := y > _MAX_SUMMED_RANGE).all():
            return self._look_up_upper_tails(y)
        shape = np.broadcast_shapes(y.shape, self.zero_probability.shape)
        counts, recursion = np.where(is_large, -1, np.minimum(y, self.upper_bound)), self.get_recursion_coefficients()
        tiles = [as_tile(values, shape) for values in (counts, self.zero_probability, *recursion)]
        probability = allocate_aligned((max(map(len, tiles)), tiles[0].shape[1]))
        if compute_upper_tails(tiles[0], tiles[1], tiles[2], tiles[3], probability) or is_large.any():
            is_unreached = np.isnan(probability) | is_large
            columns = find_columns(is_unreached)
            tails = self._take_columns(columns)._look_up_upper_tails(take_columns(y, columns))
            probability[:, columns] = np.where(is_unreached[:, columns], tails, probability[:, columns])
        return probability.reshape(shape)

    def _look_up_upper_tails(self, y: FloatArray) -> FloatArray:
        is_inside = (y >= 0) & (y < self.upper_bound)
        counts = np.where(is_inside, y, 0.0)
        if self.is_fraction_quicker():
            shape = np.broadcast_shapes(counts.shape, self.shape)
            signed = compute_tail_ratios(*self._get_tiles(counts, shape)).reshape(shape)
            tails = (signed < 0) + signed * self._compute_masses(counts, shape).reshape(shape)
        else:
            tails = compute_normal_tails(self.look_up_scores(counts))
        return tails if is_inside.all() else np.where(is_inside, tails, y < 0)

    def _get_tiles(self, y: FloatArray, shape: tuple[int, ...]) -> tuple[FloatArray, FloatArray, FloatArray]:
        odds, size = self.get_odds_and_size()
        return as_tile(y, shape), as_tile(odds, shape), as_narrow_tile(size, shape)

    def _compute_masses(self, y: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        tiles = self._get_tiles(y, shape)
        compute_masses(*tiles, out := allocate_aligned((max(map(len, tiles)), tiles[0].shape[1])))
        return out

    def _take_columns(self, columns: IntArray) -> Self:
        if np.shape(self.mean)[-1:] == columns.shape:
            return self
        return self.map_parameters(lambda values: take_columns(values, columns)).with_tables(self.tables)

    def bound_variance(self) -> float:
        """A lower bound on the variance of every cell, at less cost than the variances."""
        return float(self.mean.min(initial=np.inf))

    def find_wide_cells(self) -> BoolArray:
        """Where mean + 6 sd exceeds `_MAX_SUMMED_RANGE`."""
        limit, linear = _MAX_SUMMED_RANGE, 2 * _MAX_SUMMED_RANGE + 36
        mean, leading = self.mean, np.multiply(self.quadratic_coefficient, -36.0)
        leading += 1
        if leading.ndim == 2 and leading.shape == mean.shape and len(mean) > 1:  # a root for each cell would cost more
            leading *= mean
            leading -= linear
            leading *= mean
            return np.asarray((leading < -(limit**2)) | (mean > limit))
        discriminant = linear**2 - 4 * limit**2 * leading
        return np.asarray(self.mean > 2 * limit**2 / (linear + np.sqrt(np.maximum(discriminant, 0))))

    def _sum_recursion(
        self, y: FloatArray, first: FloatArray, min_count: int, levels: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        a, b = self.get_recursion_coefficients()
        shape = y.shape if y.shape == first.shape else np.broadcast(y, first).shape
        y, first, a, b = as_tile(y, shape), as_tile(first, shape), as_tile(a, shape), as_tile(b, shape)
        out = np.empty((3, max(len(y), len(first)), y.shape[1]))
        groups = np.append(levels, np.repeat(levels[-1:], -levels.size % 4)) if levels.size else np.zeros(4)
        expected = np.empty((groups.size // 4, out.shape[1], 4))
        for group, totals in zip(groups.reshape(-1, 4), expected, strict=True):
            sum_masses(y, first, a, b, min_count, group, out, totals)
        return out.reshape(3, *shape), np.hstack(list(expected))[:, : levels.size].copy()

    def _compute_pit_interval(self, distribution: Distribution, y: FloatArray, levels: FloatArray) -> PitInterval:
        is_truncated, is_wide = distribution is not self, self.find_wide_cells()
        if not is_wide.any():
            intervals, expected = self._sum_narrow_cells(y, None, is_truncated, levels)
        else:
            is_wide = np.broadcast_to(is_wide, (len(np.atleast_2d(is_wide)), y.shape[1]))
            columns = find_columns(~is_wide, MAX_SUBSET_SHARE)
            if columns.size == y.shape[1]:
                intervals, expected = self._sum_narrow_cells(y, is_wide, is_truncated, levels)
            else:
                intervals, expected = allocate_aligned((3, *y.shape)), np.zeros((len(y), levels.size))
            if 0 < columns.size < y.shape[1]:
                narrow, expected = self._take_columns(columns)._sum_narrow_cells(
                    take_columns(y, columns), take_columns(is_wide, columns), is_truncated, levels
                )
                put_columns(intervals, columns, narrow)
            self._fill_wide_intervals(y, is_wide, is_truncated, levels, intervals, expected)
        below, mass, above = intervals
        if mass.min() >= MIN_ATOM_MASS and 1 - below.max() >= MIN_ACCURATE_TAIL:
            return PitInterval(None, below, mass, above, expected)
        score, exact = None, (mass < MIN_ATOM_MASS) | (below > 1 - MIN_ACCURATE_TAIL)
        if is_truncated:
            exact &= y > 0
        if exact.any():
            logs = distribution.select_rows(exact).compute_atom_log_tails(y[exact])
            negligible = logs[1] < np.log(MIN_ATOM_MASS)
            below[exact], mass[exact], above[exact] = np.exp(logs[0]), np.exp(logs[1]) * ~negligible, np.exp(logs[2])
            if negligible.any():
                score = np.full(y.shape, np.nan)
                score[exact] = np.where(
                    negligible, compute_normal_score(*compute_tails_within_atom(*logs, 0.5)), np.nan
                )
        return PitInterval(score, below, mass, above, expected)

    def _sum_narrow_cells(
        self, y: FloatArray, is_wide: BoolArray | None, is_truncated: bool, levels: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if is_truncated:
            first = apply_tilewise(
                compute_first_positive_masses, y, self.log_atom_mass, *self.get_recursion_coefficients()
            )
        else:
            first = self.zero_probability
        first = first if is_wide is None else np.where(is_wide, 0.0, first)
        return self._sum_recursion(y, first, int(is_truncated), levels)

    def _fill_wide_intervals(
        self, y: FloatArray, is_wide: BoolArray, is_truncated: bool, levels: FloatArray, intervals: FloatArray,
        expected: FloatArray,
    ) -> None:  # fmt: skip
        columns = find_columns(is_wide, _MAX_WIDE_SHARE)
        y, is_wide = as_kernel_array(take_columns(y, columns)), np.array(take_columns(is_wide, columns), order="C")
        removed = as_tile(take_columns(self.zero_probability, columns) if is_truncated else 0.0, y.shape)
        fill_wide_intervals(
            *self.evaluate_wide_cells(y, columns), y, removed, is_wide.view(np.uint8), int(is_truncated), columns,
            levels, intervals, expected,
        )  # fmt: skip

    def evaluate_wide_cells(self, y: FloatArray, columns: IntArray) -> WideCells:
        """`y` has the counts of the sorted `columns` of a tile."""
        selected = self._take_columns(columns)
        masses = selected._compute_masses(y, y.shape)
        if selected.is_fraction_quicker():
            return WideCells(compute_tail_ratios(*selected._get_tiles(y, y.shape)), masses, True)
        tails = convert_to_signed_tails(selected.look_up_scores(y))
        if np.isfinite(selected.upper_bound).any():
            tails *= y < selected.upper_bound
        return WideCells(tails, masses, False)
