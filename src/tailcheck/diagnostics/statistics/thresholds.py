"""The number of rows above each threshold, against its expectation."""

import numpy as np

from ...numerics.arrays import BoolArray, FloatArray
from ..exceedances import Quantile
from .base import (
    MIN_COUNT_SCALE,
    SHAPE_GROUP,
    UNTESTED_GROUP,
    Block,
    Output,
    Section,
    Statistic,
    StatisticContext,
    Tile,
    Values,
)


def compute_anscombe_difference(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """A count's excess over its expectation, in approximate standard deviations."""
    difference: FloatArray = np.sqrt(observed + 0.375) - np.sqrt(np.maximum(expected, 0) + 0.375)
    return 2 * difference


def find_counted_cells(tile: Tile, positive_only: bool) -> BoolArray | bool:
    """The cells that enter both the observed and the expected total."""
    is_counted = tile.sample.y > 0 if positive_only else True
    return is_counted if tile.is_excluded is None else is_counted & ~tile.is_excluded


class ThresholdStatistic(Statistic[FloatArray]):
    """The sums are (threshold, observed or expected, replicate). The accumulator counts at quantile thresholds."""

    def __init__(self, context: StatisticContext) -> None:
        self._thresholds = list(context.thresholds.values())
        self._positive_only = context.scheme.positive_only
        self.quantile_levels = [threshold.level for threshold in self._thresholds if isinstance(threshold, Quantile)]
        group = UNTESTED_GROUP if context.scheme.is_binary else SHAPE_GROUP
        # A calibrated model matches the counts above its own quantiles by construction.
        quantile_group = group if context.scheme.out_of_fold_distribution is None else UNTESTED_GROUP
        self.outputs = [
            Output(
                f"above {label}",
                quantile_group if isinstance(threshold, Quantile) else group,
                min_scale=MIN_COUNT_SCALE,
                is_upper_tail=True,
                section=Section.EXCEEDANCES,
            )
            for label, threshold in context.thresholds.items()
        ]

    def create_sums(self, replicate_count: int) -> FloatArray:
        return np.zeros((len(self._thresholds), 2, replicate_count))

    def add_tile(self, sums: FloatArray, tile: Tile) -> None:
        for index, threshold in enumerate(self._thresholds):
            if not isinstance(threshold, Quantile):
                y, is_counted = tile.sample.y, find_counted_cells(tile, self._positive_only)
                probabilities = tile.distribution.compute_exceedance_probability(threshold[None, tile.span])
                is_exceeded, probabilities = y > threshold[tile.span], np.broadcast_to(probabilities, y.shape)
                if is_counted is not True:
                    is_exceeded, probabilities = is_exceeded & is_counted, np.where(is_counted, probabilities, 0.0)
                sums[index, 0] += is_exceeded.view(np.uint8).sum(axis=1, dtype=np.uint32)  # quicker than booleans
                sums[index, 1] += np.einsum("br->b", probabilities)

    def compute_values(self, sums: FloatArray, block: Block) -> list[Values]:
        for index, threshold in enumerate(self._thresholds):
            if isinstance(threshold, Quantile):
                sums[index] = block.accumulator.get_exceedance_counts(threshold.level)
        return list(map(Values, compute_anscombe_difference(sums[:, 0], sums[:, 1]), sums[:, 0], strict=True))
