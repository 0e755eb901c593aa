"""Measure how far rounding moves a fit's estimates and its check's statistics, in standard errors."""

import numpy as np

from ..diagnostics.accumulator import StatisticAccumulator
from ..diagnostics.statistics import shape
from ..distributions.sample import Sample
from ..fitting.covariance import build_estimating_equations
from ..fitting.fit import Fit
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.table import Tables

MAX_NEGLIGIBLE_SHIFT = 0.1
_TAIL_LEVEL = 0.9

# The standard errors of a correct model's statistics, times the root of the row count.
_STATISTIC_ERRORS = {
    shape.compute_skewness: np.sqrt(6),
    shape.compute_excess_kurtosis: np.sqrt(24),
    shape.compute_standard_deviation: np.sqrt(0.5),
    shape.compute_upper_tail_ratio: 5.2,
    shape.compute_lower_tail_ratio: 5.2,
}


@ignore_float_errors
def may_rounding_matter(fit: Fit, unit: float) -> bool:
    """A quick bound, from the width of each row's interval against its spread and against its distance from 0."""
    distribution, y = fit.ground_up_distribution, fit.y
    widths = np.broadcast_to(unit / np.sqrt(distribution.variance), y.shape)
    widths = np.where((y != 0) & np.isfinite(widths), widths, 0.0)
    if distribution.support.low == 0:
        widths = np.maximum(widths, np.where(y > 0, unit / y, 0.0))
    root = np.sqrt(y.size)
    return bool(widths.sum() > MAX_NEGLIGIBLE_SHIFT * root or widths @ widths > 0.1 * MAX_NEGLIGIBLE_SHIFT * root)


@ignore_float_errors
def measure_rounding_shift(exact: Fit, rounded: Fit) -> float:
    """The largest shift. `rounded` has the estimates of `exact`, and rows that are rounded."""
    exact, rounded, tables = exact.interior[0], rounded.interior[0], Tables(10 * exact.y.size)
    shift = _measure_statistic_shift(exact, rounded, tables)
    if shift > MAX_NEGLIGIBLE_SHIFT:
        return shift
    return max(shift, _measure_estimate_shift(exact, rounded, tables))


def _measure_estimate_shift(exact: Fit, rounded: Fit, tables: Tables) -> float:
    """The length of the Newton step to the rounded likelihood's maximum, which bounds the shift of any estimate."""
    before, after = (build_estimating_equations(fit, tables) for fit in (exact, rounded))
    gradient, curvature = (values[0] for values in before.compute_derivatives(before.pack(exact.estimates)))
    change = after.compute_gradient(after.pack(rounded.estimates))[0] - gradient
    return float(np.sqrt(np.nan_to_num(change @ solve_positive((curvature + curvature.T) / 2, change))))


def _measure_statistic_shift(exact: Fit, rounded: Fit, tables: Tables) -> float:
    threshold = np.quantile(exact.y, [_TAIL_LEVEL], method="lower")
    statistics = _compute_statistics(rounded, threshold, tables) - _compute_statistics(exact, threshold, tables)
    errors = np.array([*_STATISTIC_ERRORS.values(), np.sqrt(_TAIL_LEVEL * (1 - _TAIL_LEVEL))])
    return float(np.nan_to_num(np.abs(statistics) / errors).max() * np.sqrt(exact.y.size))


def _compute_statistics(fit: Fit, threshold: FloatArray, tables: Tables) -> FloatArray:
    """Those of `_STATISTIC_ERRORS`, and the expected share of rows above `threshold`."""
    accumulator, expected = StatisticAccumulator(1, np.empty(0)), 0.0
    for tile in fit.rows.split_into_tiles(1):
        distribution, y = fit.spec.build_distribution(tile, fit.estimates, tables), fit.y[None, tile.span].copy()
        accumulator.add_tile(distribution.compute_pit_interval(Sample(y), accumulator.levels))
        expected += float(distribution.compute_exceedance_probability(np.broadcast_to(threshold, y.shape)).sum())
    return np.array([*(function(accumulator)[0] for function in _STATISTIC_ERRORS), expected / fit.y.size])
