"""Compute every statistic on the data, or on a block of replicates, in one pass over the tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..bootstrap.schemes import Cells, Replicates
from ..distributions import Distribution
from ..distributions.recorded import Recorded
from ..distributions.sample import PitInterval, Sample
from ..distributions.truncated import Truncated
from ..distributions.zero_cells import compute_positive_pit_interval
from ..distributions.zero_mixture import ZeroMixture
from ..models.fitted import DEGENERATE_TOLERANCE, find_degenerate_cells
from ..numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from ..numerics.streams import RandomStreams
from .accumulator import StatisticAccumulator
from .bands import Curves
from .poisson_table import ReducedCells, is_tabulated, reduce_poisson_cells
from .randomized_scores import draw_quantile_residuals
from .statistics import STATISTICS
from .statistics.base import SHAPE_GROUP, Block, Output, Section, Statistic, StatisticContext, Tile
from .statistics.trend import TrendStatistic
from .statistics.zero_trend import ZeroTrendStatistic

RESERVED_NAMES = tuple(name for statistic in STATISTICS for name in statistic.reserved_names)


@dataclass(frozen=True)
class Measurements:
    """The values of a block, shaped (output, replicate)."""

    tested: FloatArray
    reported: FloatArray
    is_usable: BoolArray
    curves: tuple[FloatArray, FloatArray] | None = None  # order statistics and tail ratios, by replicate


@dataclass(frozen=True)
class ObservedMeasurements:
    tested: FloatArray  # by output
    tail_ratios: FloatArray
    moments: FloatArray  # E[z] and E[z^2] - 1 of each row
    trend_scores: FloatArray  # (trend check, variable)
    zero_trend_scores: FloatArray | None  # by variable


class _Reduction:
    """The sums of some statistics over one block."""

    def __init__(
        self, statistics: Sequence[Statistic[Any]], replicate_count: int, levels: FloatArray, has_zero_part: bool
    ) -> None:
        self.accumulator = StatisticAccumulator(replicate_count, levels)
        self.shape_accumulator = (
            StatisticAccumulator(replicate_count, np.empty(0)) if has_zero_part else self.accumulator
        )
        self.sums = {statistic: statistic.create_sums(replicate_count) for statistic in statistics}

    def add_tile(self, tile: Tile) -> None:
        for statistic, sums in self.sums.items():
            statistic.add_tile(sums, tile)

    def compute_values(self, replicates: Replicates | None) -> tuple[FloatArray, FloatArray, BoolArray]:
        is_usable = np.ones(1, bool) if replicates is None else replicates.converged.copy()
        block = Block(self.accumulator, replicates, is_usable, self.shape_accumulator)
        tested, reported = np.empty((2, sum(len(statistic.outputs) for statistic in self.sums), is_usable.size))
        index = 0
        for statistic, sums in self.sums.items():
            start = index
            for values in statistic.compute_values(sums, block):
                tested[index] = values.tested
                reported[index] = values.tested if values.reported is None else values.reported
                index += 1
            is_usable &= np.isfinite(tested[start:index]).all(axis=0)
        return tested, reported, is_usable


class StatisticSet:
    """The registered statistics that apply to one check."""

    def __init__(self, context: StatisticContext) -> None:
        self.scheme = scheme = context.scheme
        statistics = [create_statistic(context) for create_statistic in STATISTICS]
        # The scores by variable choose the default plot, even where no trend check applies.
        self.trend = next(statistic for statistic in statistics if type(statistic) is TrendStatistic)
        self.zero_trend = next(statistic for statistic in statistics if isinstance(statistic, ZeroTrendStatistic))
        self._statistics = [statistic for statistic in statistics if statistic.outputs or statistic is self.trend]
        self.outputs = [output for statistic in self._statistics for output in statistic.outputs]
        self.is_thread_safe = all(statistic.is_thread_safe for statistic in self._statistics)
        self.curves = Curves(int(scheme.checked.sum()))
        self._levels = np.unique([level for s in self._statistics for level in s.quantile_levels]).astype(float)
        # A refit can be degenerate only where a level can be all zeros.
        untruncated = getattr(scheme.distribution, "base", scheme.distribution)
        self._can_degenerate = scheme.fit is not None and untruncated.log_zero_probability is not None

    @ignore_float_errors
    def measure_observed(self) -> ObservedMeasurements:
        reduction = _Reduction(self._statistics, 1, self._levels, self.scheme.has_zero_part)
        moments = np.empty((2, self.scheme.y.size))
        for tile in self._reduce_tiles(reduction, self.scheme.observed(), is_observed=True):
            moments[:, tile.span] = tile.moments[:, 0]
        accumulator = reduction.accumulator
        trend_scores = self.trend.compute_scores(reduction.sums[self.trend], reduction.shape_accumulator)[:, 0]
        zero_scores = None
        if self.zero_trend.outputs:
            zero_scores = self.zero_trend.compute_scores(reduction.sums[self.zero_trend], accumulator)[0, 0]
        tested = reduction.compute_values(None)[0][:, 0]
        return ObservedMeasurements(
            tested, self.curves.compute_tail_ratios(accumulator, 1)[0], moments, trend_scores, zero_scores
        )

    @ignore_float_errors
    def simulate(self, keys: IntArray, curve_count: int) -> Measurements:
        replicates, curve_keys = self.scheme.simulate_block(keys), keys[:curve_count]
        reduction = _Reduction(self._statistics, keys.size, self._levels, self.scheme.has_zero_part)
        residuals = np.empty((curve_keys.size, self.scheme.y.size), np.float32)
        for tile in self._reduce_tiles(reduction, self.scheme.cells(replicates), False, curve_count > 0):
            if curve_count:
                assert tile.pit_interval is not None
                streams = RandomStreams(curve_keys, tile.sample.shape[1], tile.span.start, purpose=2)
                residuals[:, tile.span] = draw_quantile_residuals(tile.pit_interval, streams)
        accumulator, curves = reduction.accumulator, None
        if curve_count:
            order_statistics = self.curves.compute_order_statistics(residuals, accumulator.count[:curve_count])
            curves = order_statistics, self.curves.compute_tail_ratios(accumulator, curve_count)
        return Measurements(*reduction.compute_values(replicates), curves)

    @ignore_float_errors
    def measure_shape(self, cells: Cells) -> dict[Output, float]:
        """The checks of the shape group for one other set of rows, such as the data without an outlier."""
        statistics = [s for s in self._statistics if s.outputs and all(map(_is_shape_check, s.outputs))]
        reduction = _Reduction(statistics, 1, np.empty(0), self.scheme.has_zero_part)
        for _ in self._reduce_tiles(reduction, cells, is_observed=True):
            pass
        reduction.sums = {s: sums for s, sums in reduction.sums.items() if s.is_comparable(sums)}
        outputs = [output for statistic in reduction.sums for output in statistic.outputs]
        return dict(zip(outputs, reduction.compute_values(None)[0][:, 0], strict=True))

    def _reduce_tiles(
        self, reduction: _Reduction, cells: Cells, is_observed: bool, with_curves: bool = True
    ) -> Iterator[Tile]:
        """Add each tile to `reduction`, and yield it."""
        reduce_cells = partial(self._reduce_cells, reduction, is_observed, with_curves)
        for span, distribution, sample in cells:
            if is_tabulated(distribution):
                reduced = reduce_poisson_cells(reduction.accumulator, distribution, sample, with_curves, reduce_cells)
            else:
                reduced = reduce_cells(distribution, sample, None)
            tile = Tile(span=span, sample=sample, is_observed=is_observed, **reduced._asdict())
            reduction.add_tile(tile)
            yield tile

    def _reduce_cells(
        self, reduction: _Reduction, is_observed: bool, with_curves: bool, distribution: Distribution, sample: Sample,
        is_padding: BoolArray | None,
    ) -> ReducedCells:  # fmt: skip
        """Add cells to the accumulators of `reduction`, except for those where `is_padding`."""
        levels = reduction.accumulator.levels
        pit_interval, positive = self._compute_pit_intervals(distribution, sample, levels, with_curves)
        is_excluded = None if is_observed else self._find_excluded_cells(distribution, pit_interval)
        if is_padding is not None:
            is_excluded = is_padding if is_excluded is None else is_excluded | is_padding
        for interval in filter(None, (pit_interval, positive)) if is_excluded is not None else ():
            if interval.mass is not None:
                interval.mass[is_excluded] = 0
            if interval.score is not None:
                interval.score[is_excluded] = np.nan
        moments = reduction.shape_accumulator.add_tile(positive or pit_interval)
        if positive and with_curves:
            reduction.accumulator.add_tile(pit_interval)
        elif positive:
            reduction.accumulator.add_exceedances(pit_interval)
        return ReducedCells(distribution, pit_interval, moments, is_excluded, pit_interval.zero_counts)

    def _compute_pit_intervals(
        self, distribution: Distribution, sample: Sample, levels: FloatArray, with_curves: bool
    ) -> tuple[PitInterval, PitInterval | None]:
        """The intervals of the checked responses and, with a zero part, those given Y > 0."""
        if isinstance(distribution, ZeroMixture):
            positive = compute_positive_pit_interval(distribution.truncate_at_zero(), sample, np.empty(0))
            return distribution.extend_pit_interval(positive, sample, levels, is_tail_only=not with_curves), positive
        if self.scheme.positive_only:
            return compute_positive_pit_interval(distribution, sample, levels), None
        return distribution.compute_pit_interval(sample, levels), None

    def _find_excluded_cells(self, distribution: Distribution, pit_interval: PitInterval) -> BoolArray | None:
        """Cells of a level that is all zeros in their replicate. They carry no weight, as in the data."""
        held_out = self.scheme.held_out
        if not self._can_degenerate or (isinstance(distribution, Truncated) and not held_out):
            return None
        base = distribution.base if isinstance(distribution, Truncated | Recorded) else distribution
        is_degenerate = find_degenerate_cells(base)
        if not is_degenerate.any():
            return None
        if held_out or pit_interval.mass is None:
            return is_degenerate
        return is_degenerate & (pit_interval.mass > 1 - 2 * DEGENERATE_TOLERANCE)


def _is_shape_check(output: Output) -> bool:
    return output.group == SHAPE_GROUP and output.section is Section.CHECKS
