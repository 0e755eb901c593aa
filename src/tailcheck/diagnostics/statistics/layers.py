"""The loss in each layer, against its expectation."""

import numpy as np

from ...numerics.arrays import FloatArray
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
from .thresholds import compute_anscombe_difference, find_counted_cells

_MAX_LOSS_COUNT = 1e30  # stands for the infinite expected loss of a refit with a heavy tail


class LayerStatistic(Statistic[FloatArray]):
    """The sums are (layer, observed or expected, replicate). In units of a typical loss they behave as counts."""

    def __init__(self, context: StatisticContext) -> None:
        self._layers, self._positive_only = list(context.layers.values()), context.scheme.positive_only
        losses = context.layer_losses.values()
        self._units = np.array([[item.severity or item.observed.max() or 1.0] for item in losses])
        self.outputs = [
            Output(
                f"layer {label}",
                SHAPE_GROUP if np.isfinite(item.expected.sum()) and not context.scheme.is_binary else UNTESTED_GROUP,
                min_scale=MIN_COUNT_SCALE,
                is_upper_tail=True,
                section=Section.LAYERS,
            )
            for label, item in context.layer_losses.items()
        ]

    def create_sums(self, replicate_count: int) -> FloatArray:
        return np.zeros((len(self._layers), 2, replicate_count))

    def add_tile(self, sums: FloatArray, tile: Tile) -> None:
        y, is_counted = tile.sample.y, find_counted_cells(tile, self._positive_only)
        for index, whole in enumerate(self._layers):
            layer = whole[tile.span]
            expected = np.broadcast_to(layer.look_up_expected_losses(tile.distribution), y.shape)
            sums[index, 0] += layer.compute_losses(y).sum(axis=1, where=is_counted)
            sums[index, 1] += expected.sum(axis=1, where=is_counted)

    def compute_values(self, sums: FloatArray, block: Block) -> list[Values]:
        observed, expected = (np.minimum(sums[:, k] / self._units, _MAX_LOSS_COUNT) for k in (0, 1))
        return list(map(Values, compute_anscombe_difference(observed, expected), sums[:, 0], strict=True))
