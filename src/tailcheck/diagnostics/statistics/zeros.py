"""The number of zeros, less its expectation."""

import numpy as np

from ...bootstrap.schemes import BootstrapScheme
from ...numerics.arrays import FloatArray
from ..fit_geometry import has_hurdle_intercept
from .base import MIN_COUNT_SCALE, SHAPE_GROUP, Block, Output, Part, Statistic, StatisticContext, Tile, Values


def _matches_zero_count(scheme: BootstrapScheme) -> bool:
    return scheme.fit is not None and not scheme.held_out and has_hurdle_intercept(scheme.fit)


class ZeroStatistic(Statistic[FloatArray]):
    """The sums are the observed and the expected counts."""

    reserved_names = ("zeros",)

    def __init__(self, context: StatisticContext) -> None:
        scheme = context.scheme
        self._distribution = scheme.distribution
        has_zeros = scheme.distribution.log_zero_probability is not None and not scheme.positive_only
        applies = has_zeros and not scheme.is_binary and not _matches_zero_count(scheme)
        self.outputs = [Output("zeros", SHAPE_GROUP, min_scale=MIN_COUNT_SCALE, part=Part.ZEROS)] if applies else []

    def create_sums(self, replicate_count: int) -> FloatArray:
        return np.zeros((2, replicate_count))

    def add_tile(self, sums: FloatArray, tile: Tile) -> None:
        if tile.zero_counts is not None and tile.is_excluded is None:
            sums += tile.zero_counts
            return
        probabilities, zeros = tile.distribution.zero_probability, tile.sample.is_zero
        if tile.is_excluded is None:
            sums[0] += zeros.view(np.uint8).sum(axis=1, dtype=np.uint32)  # several times quicker than a sum of booleans
        else:
            sums[0] += np.where(tile.is_excluded, probabilities, zeros).sum(axis=1)
        sums[1] += np.einsum("br->b", np.broadcast_to(probabilities, zeros.shape))

    def compute_values(self, sums: FloatArray, block: Block) -> list[Values]:
        return [Values(sums[0] - sums[1])]

    def is_comparable(self, sums: FloatArray) -> bool:
        # An extreme count can raise every mean so far that the replicates have too few zeros to compare with.
        return not sums[1, 0] > 2 * np.sum(self._distribution.zero_probability)
