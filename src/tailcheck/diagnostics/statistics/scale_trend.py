"""A score test of the mean along the weights or the exposure.

A row's information follows its weight, so a shift of the intercept already tilts the normal scores along the weight,
and a projection that must ignore that shift misses a linear trend. The raw residuals have no such confounding, and
dividing their sum by its own standard error keeps a wrong family from passing for a trend.
"""

import numpy as np

from ...distributions import Distribution
from ...numerics.arrays import FloatArray, ignore_float_errors
from ..fit_geometry import FitGeometry
from .base import Tile


class ScaleTrend:
    @ignore_float_errors
    def __init__(self, ranks: FloatArray, geometry: FitGeometry, distribution: Distribution) -> None:
        """`ranks` has a row per variable."""
        matrix, weights = geometry.matrix, geometry.information_weights
        unexplained = ranks - matrix.times(matrix.transposed_times(ranks * weights) @ geometry.covariance)
        unexplained *= np.abs(unexplained).max(axis=1, keepdims=True) > 1e-6
        self._coefficients = np.nan_to_num(
            unexplained * np.sqrt(weights) / np.sqrt(distribution.variance), posinf=0, neginf=0
        )

    def create_sums(self, replicate_count: int) -> FloatArray:
        return np.zeros((2, replicate_count, len(self._coefficients)))

    def add_tile(self, sums: FloatArray, tile: Tile) -> None:
        residuals, coefficients = tile.sample.y - tile.distribution.mean, self._coefficients[:, tile.span].T
        sums[0] += residuals @ coefficients
        sums[1] += np.square(residuals, out=residuals) @ np.square(coefficients)

    def compute_chi_squares(self, sums: FloatArray) -> FloatArray:
        """With one degree of freedom, by replicate and variable."""
        return np.asarray(np.nan_to_num(sums[0] ** 2 / sums[1], posinf=0))
