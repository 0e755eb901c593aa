"""Test the rate of zeros along each variable. An intercept matches their total, so that says nothing."""

from dataclasses import replace

import numpy as np

from ...models.fitted import DEGENERATE_TOLERANCE
from ...numerics.arrays import BoolArray, FloatArray, IntArray, allocate_aligned, as_tile
from ...numerics.jit import get_row, kernel
from ..accumulator import StatisticAccumulator
from ..cell_sums import MomentArray
from ..fit_geometry import get_zero_geometry
from ..variables import FITTED_ZERO_PROBABILITY, create_fitted_variable
from .base import Part, StatisticContext, Tile
from .trend import TrendInputs, TrendStatistic

ZERO_TREND = "zero_trend"


class ZeroTrendStatistic(TrendStatistic):
    """The trend check, on the indicator of a zero less its probability."""

    reserved_names = (ZERO_TREND,)
    part = Part.ZEROS

    def __init__(self, context: StatisticContext) -> None:
        self.outputs = []
        if context.scheme.has_zero_part and (context.variables or not _is_validation(context)):
            super().__init__(context)

    def collect_inputs(self, context: StatisticContext) -> TrendInputs:
        scheme = context.scheme
        probabilities = np.broadcast_to(scheme.shared_distribution.zero_probability, scheme.y.shape)
        variances = probabilities * (1 - probabilities)
        # A level without zeros in the fit says nothing about how rare they are.
        self._is_used = (variances > DEGENERATE_TOLERANCE) | (scheme.fit is None)
        self._total_variance = max(float(variances.sum()), DEGENERATE_TOLERANCE)
        weights = np.maximum(4 * variances, 1e-12)
        # What the zeros' own design can fit is projected out, whichever formula a variable is in.
        variables = [replace(variable, in_model=False) for variable in context.variables]
        if not _is_validation(context):  # where overfitting alone gives a slope along the fitted probability
            variables.insert(0, create_fitted_variable(FITTED_ZERO_PROBABILITY, probabilities))
        geometry = None if scheme.fit is None or scheme.held_out else get_zero_geometry(scheme.fit, weights)
        return TrendInputs(variables, weights, geometry)

    def get_residuals(self, tile: Tile) -> MomentArray:
        is_zero = np.ascontiguousarray(tile.sample.is_zero).view(np.uint8)
        probabilities = as_tile(tile.distribution.zero_probability, is_zero.shape)
        residuals = allocate_aligned(is_zero.shape, np.float32)
        _compute_residuals(is_zero, probabilities, self._is_used[tile.span], residuals)
        return residuals[None]

    def compute_total_variances(self, accumulator: StatisticAccumulator) -> FloatArray:
        return np.full((1, 1), self._total_variance)


@kernel
def _compute_residuals(is_zero: IntArray, probabilities: FloatArray, is_used: BoolArray, out: MomentArray) -> None:
    for b in range(len(out)):
        flags, probability, residual = get_row(is_zero, b, 0), get_row(probabilities, b, 0), get_row(out, b, 0)
        for i in range(is_used.size):
            residual[i] = ((1.0 if flags[i] else 0.0) - probability[i]) * (1.0 if is_used[i] else 0.0)


def _is_validation(context: StatisticContext) -> bool:
    return context.scheme.fit is not None and context.scheme.held_out
