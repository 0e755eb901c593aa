"""The shape of the residuals' distribution. A new statistic is a function and a line in `SHAPE_FUNCTIONS`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...numerics.arrays import FloatArray
from ..accumulator import StatisticAccumulator
from ..cell_sums import GRID, GRID_CDF, RESIDUAL_RESOLUTION
from .base import SHAPE_GROUP, Block, BlockStatistic, Output, Part, StatisticContext, Values

_TAIL_COUNT = int(np.sum(GRID > 1.6))  # grid points from the 95% quantile on
_UPPER_TAIL, _LOWER_TAIL = slice(-_TAIL_COUNT, None), slice(_TAIL_COUNT)
_NORMAL_UPPER_TAIL = float((1 - GRID_CDF[_UPPER_TAIL]).sum())
_NORMAL_LOWER_TAIL = float(GRID_CDF[_LOWER_TAIL].sum())
_ANDERSON_DARLING_WEIGHTS = np.gradient(GRID_CDF) / (GRID_CDF * (1 - GRID_CDF))


def compute_skewness(accumulator: StatisticAccumulator) -> FloatArray:
    second, third, _ = accumulator.central_moments
    return third / (second * np.sqrt(second))


def compute_excess_kurtosis(accumulator: StatisticAccumulator) -> FloatArray:
    second, _, fourth = accumulator.central_moments
    return fourth / second**2 - 3


def get_maximum(accumulator: StatisticAccumulator) -> FloatArray:
    return accumulator.largest


def compute_standard_deviation(accumulator: StatisticAccumulator) -> FloatArray:
    return np.sqrt(accumulator.central_moments[0])


def compute_upper_tail_ratio(accumulator: StatisticAccumulator) -> FloatArray:
    """The mean excess over the 95% quantile, relative to a normal distribution's. Residuals are capped at 5."""
    return (_TAIL_COUNT - accumulator.cdf[:, _UPPER_TAIL] @ np.ones(_TAIL_COUNT)) / _NORMAL_UPPER_TAIL


def compute_lower_tail_ratio(accumulator: StatisticAccumulator) -> FloatArray:
    return accumulator.cdf[:, _LOWER_TAIL] @ np.ones(_TAIL_COUNT) / _NORMAL_LOWER_TAIL


def compute_anderson_darling(accumulator: StatisticAccumulator) -> FloatArray:
    differences = accumulator.cdf - GRID_CDF
    distance: FloatArray = np.square(differences, out=differences) @ _ANDERSON_DARLING_WEIGHTS
    return accumulator.count * distance


SHAPE_FUNCTIONS: dict[Output, Callable[[StatisticAccumulator], FloatArray]] = {
    Output("skewness", SHAPE_GROUP): compute_skewness,
    Output("kurtosis", SHAPE_GROUP): compute_excess_kurtosis,
    Output("largest", SHAPE_GROUP, is_upper_tail=True): get_maximum,
    Output("upper_tail", SHAPE_GROUP, min_scale=1e-3, is_upper_tail=True): compute_upper_tail_ratio,
    Output("lower_tail", SHAPE_GROUP, min_scale=1e-3): compute_lower_tail_ratio,
    Output("normality", SHAPE_GROUP, two_sided=False): compute_anderson_darling,
    # A fit can fix the spread, as in normal models. Its replicates then differ only by the error of their refits.
    Output("spread", SHAPE_GROUP, resolution=RESIDUAL_RESOLUTION): compute_standard_deviation,
}


class ShapeStatistic(BlockStatistic):
    reserved_names = tuple(output.name for output in SHAPE_FUNCTIONS)

    def __init__(self, context: StatisticContext) -> None:
        functions = {} if context.scheme.is_binary else SHAPE_FUNCTIONS
        self.outputs = [replace(output, part=Part.AMOUNTS) for output in functions]
        self._functions = list(functions.values())

    def compute_values(self, sums: None, block: Block) -> list[Values]:
        return [Values(function(block.shape_accumulator)) for function in self._functions]
