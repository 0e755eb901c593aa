"""The lag-1 autocorrelation of the residuals in a given order."""

import numpy as np
from numpy.typing import NDArray

from .base import Block, Output, Statistic, StatisticContext, Tile, Values


class SerialStatistic(Statistic[NDArray[np.float32]]):
    """Neighbours can lie in different tiles, so the sums are E[z] of every cell."""

    reserved_names = ("serial",)

    def __init__(self, context: StatisticContext) -> None:
        self.outputs = [] if context.order is None else [Output("serial")]
        self._row_indices = np.argsort([] if context.order is None else context.order, kind="stable")

    def create_sums(self, replicate_count: int) -> NDArray[np.float32]:
        return np.empty((replicate_count, self._row_indices.size), np.float32)

    def add_tile(self, sums: NDArray[np.float32], tile: Tile) -> None:
        sums[:, tile.span] = tile.moments[0]

    def compute_values(self, sums: NDArray[np.float32], block: Block) -> list[Values]:
        z = sums.take(self._row_indices, axis=1).astype(float)
        z -= z.mean(axis=1, keepdims=True)
        return [Values(np.einsum("ij,ij->i", z[:, 1:], z[:, :-1]) / np.maximum(np.einsum("ij,ij->i", z, z), 1e-100))]
