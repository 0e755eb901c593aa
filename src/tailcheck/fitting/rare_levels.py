"""Separate steps for the levels of a factor that hold little information.

A replicate's curvature in such a level can be far from the shared one, and is 0 if the level has no claims.
Each level's one-dimensional step replaces the shared one, so these replicates need no Hessian.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from ..families.local_form import LevelTotals
from ..models.rows import Rows
from ..models.spec import LinearPredictors, ModelSpec
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.matrix import DesignMatrix, Matrix
from ..numerics.sparse_products import list_entries

_MAX_RARE_INFORMATION = 150.0
_MAX_RARE_SHARE = 0.12
_MIN_SHARED_INFORMATION = 50.0  # unless some level has less information than this, the shared steps suffice


class _RareRows:
    """The rows of a tile that lie in a rare level, and the levels' indicator columns there."""

    def __init__(self, tile: Rows, indicators: sparse.csr_array[np.float64]) -> None:
        indicators = indicators[tile.span]
        self.entries = list_entries(indicators)
        indices = np.flatnonzero(np.diff(indicators.indptr))
        self.indices = indices if indices.size < len(tile) / 2 else None
        self.rows = tile if self.indices is None else tile[indices]
        self.indicators = Matrix(
            np.empty((len(self.rows), 0)), indicators if self.indices is None else indicators[indices]
        )

    def select(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.indices is None or values.shape[1] == 1 else values.take(self.indices, axis=1)


@dataclass(frozen=True)
class RareLevels:
    rows_by_tile: dict[int, _RareRows]  # by the first row of each tile
    directions: DesignMatrix  # a row per level: the coefficients that raise its predictor by 1 and no other
    information: FloatArray
    has_log_link: bool
    indicators: sparse.csr_array[np.float64]  # a column per level
    factor_indices: IntArray  # the factor of each level

    def create_sums(self, spec: ModelSpec, replicate_count: int) -> LevelSums:
        return LevelSums(self, spec, *np.zeros((2, replicate_count, self.information.size)))


@dataclass(frozen=True)
class LevelSums:
    levels: RareLevels
    spec: ModelSpec
    score: FloatArray
    information: FloatArray

    def __call__(self, tile: Rows, etas: LinearPredictors, scores: list[FloatArray]) -> None:
        rare = self.levels.rows_by_tile[tile.span.start]
        if len(rare.rows):
            score = rare.select(scores[0])
            cells = self.spec.build_likelihood(rare.rows, {name: rare.select(eta) for name, eta in etas.items()})
            rare.indicators.add_transposed(score, self.score)
            rare.indicators.add_transposed(np.broadcast_to(cells.compute_information(), score.shape), self.information)

    def get_tile_totals(self, first_row: int) -> LevelTotals:
        return LevelTotals(self.levels.rows_by_tile[first_row].entries, self.score, self.information)

    def correct_steps(self, step: FloatArray, distance: FloatArray) -> BoolArray:
        """Change `step` and its `distance` from the optimum in place. Returns where a level's change is large."""
        level_step = np.where(self.information > 1e-14, self.score / self.information, 0.0)
        if self.levels.has_log_link:  # exact for a power variance, and takes an empty level to its boundary at once
            level_step = np.log1p(np.maximum(level_step, -1 + 1e-15))
        change = level_step - self.score / self.levels.information
        step[:, : self.levels.directions.shape[1]] += change @ self.levels.directions
        distance += np.maximum(np.vecdot(change, self.score), 0)
        return np.asarray(np.abs(change).max(axis=1) > 0.05)


def find_rare_levels(
    rows: Rows, tiles: list[Rows], factors: list[IntArray], weights: FloatArray, has_log_link: bool
) -> RareLevels | None:
    """The rare levels among `factors` that the design can move on their own."""
    relative = weights if has_log_link else weights / weights.mean()  # else the scale of eta is arbitrary
    rare_codes, min_information = [], np.inf
    for codes in factors:
        information = np.bincount(codes, relative)
        is_rare = (information > 0) & (information < min(_MAX_RARE_INFORMATION, _MAX_RARE_SHARE * information.sum()))
        if is_rare.any():
            rare_codes.append(np.where(is_rare, np.cumsum(is_rare) - 1, -1)[codes])
            min_information = min(min_information, information[is_rare].min())
    if min_information > _MIN_SHARED_INFORMATION:
        return None
    indicators = Matrix.from_group_codes(rare_codes, len(rows)).sparse_part
    assert indicators is not None
    factor_indices = np.repeat(np.arange(len(rare_codes)), [codes.max() + 1 for codes in rare_codes])
    overlap = indicators.T @ rows.matrix.dense
    if rows.matrix.sparse_part is not None:
        overlap = np.hstack([overlap, (indicators.T @ rows.matrix.sparse_part).toarray()])
    gram = rows.matrix.gram(np.ones((1, len(rows))))[0]
    solved = linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), overlap.T).T
    movable = np.flatnonzero((solved * overlap).sum(axis=1) > (1 - 1e-9) * indicators.sum(axis=0))
    if not movable.size:
        return None
    solved, indicators = solved[movable], indicators[:, movable]
    is_dense = rows.matrix.sparse_part is None
    directions = solved if is_dense else sparse.csr_array(np.where(np.abs(solved) > 1e-9, solved, 0))
    rows_by_tile = {tile.span.start: _RareRows(tile, indicators) for tile in tiles}
    return RareLevels(rows_by_tile, directions, weights @ indicators, has_log_link, indicators, factor_indices[movable])
