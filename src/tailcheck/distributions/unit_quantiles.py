"""Quantiles of gamma, inverse Gaussian and Tweedie distributions in units of the mean, through tables."""

from functools import lru_cache

import numpy as np

from ..numerics import elementary
from ..numerics.arrays import FloatArray, FloatLike, IntArray, as_kernel_array, ignore_float_errors
from ..numerics.roots import find_roots
from ..numerics.table import Axis, Tables
from .power_variance import LOG_POWER, PowerVariance
from .sample import compute_normal_score

_AXES = Axis(-9, 12, 0.5), Axis(-24, 9, 0.5)  # the normal score, and the log relative variance
_MIN_TABLE_SIZE = 5_000  # points; fewer do not pay for a table, which each Tweedie power needs anew


def has_quantile_table(distribution: PowerVariance, scores: FloatArray) -> bool:
    """Whether the job is large enough for a table, and every quantile is positive and finite."""
    is_large = distribution.tables.point_count >= _MIN_TABLE_SIZE
    return is_large and bool(np.isfinite(scores).all() and distribution.mean.all())


def look_up_positive_quantiles(distribution: PowerVariance, scores: FloatArray) -> FloatArray | None:
    """The quantiles at the normal `scores` given Y > 0, or None unless `has_quantile_table`."""
    if not has_quantile_table(distribution, scores):
        return None
    return elementary.exp(compute_log_quantile_ratios(distribution, scores) + distribution.log_mean)


@ignore_float_errors
def compute_log_quantile_ratios(
    distribution: PowerVariance, scores: FloatArray, min_table_size: int = _MIN_TABLE_SIZE
) -> FloatArray:
    """log(quantile / mean) at the normal `scores`, given Y > 0, to 1e-9."""
    kind, power, log_spread = type(distribution), np.asarray(distribution.power), distribution.log_relative_variance
    if power.size > 1:
        table = distribution.tables.get(_solve_at_log_power, (*_AXES, LOG_POWER), kind=kind)
        return table(scores, log_spread, np.log(power - 1))
    if scores.size < min_table_size and "power" in kind.parameter_names:
        return _solve_log_ratios(scores, log_spread, kind, power.item())
    return _get_tables(kind.name, power.item()).get(_solve_log_ratios, _AXES, kind=kind, power=power.item())(
        scores, log_spread
    )


@lru_cache(maxsize=8)
def _get_tables(family_name: str, power: float) -> Tables:
    """Tables that all jobs share, since a value never depends on what was looked up before."""
    return Tables(1e6)


def _solve_at_log_power(
    scores: FloatArray, log_spread: FloatArray, log_power: FloatArray, kind: type[PowerVariance]
) -> FloatArray:
    return _solve_log_ratios(scores, log_spread, kind, 1 + np.exp(log_power))


def _solve_log_ratios(
    scores: FloatArray, log_spread: FloatArray, kind: type[PowerVariance], power: FloatLike
) -> FloatArray:
    shape = np.broadcast(scores, log_spread, power).shape
    targets, spreads = as_kernel_array(scores, shape).reshape(-1), np.exp(as_kernel_array(log_spread, shape)).ravel()
    powers = as_kernel_array(power, shape).reshape(-1)

    def compute_error(log_ratios: FloatArray, rows: IntArray) -> FloatArray:
        tails = kind.compute_unit_tails(log_ratios, spreads[rows], powers[rows] if np.ndim(power) else power)
        return np.subtract(np.arcsinh(compute_normal_score(*tails)), np.arcsinh(targets[rows]))

    width = np.sqrt(np.log1p(spreads))
    start, slope = width * (np.clip(targets, -5, 3) - width / 2), 1 / (width * np.hypot(1, targets))
    # The secant's last step is far longer than the error that it leaves.
    return find_roots(compute_error, start, slope, (-1e7, 700.0), 1e-10 * width, on_failure="nan").reshape(shape)
