"""Exact log probabilities of intervals of a ground-up distribution, however narrow or remote."""

import numpy as np

from ..numerics.arrays import FloatArray, as_kernel_array, select_where
from ..numerics.jit import log1mexp
from .base import Distribution
from .sample import LogTails, Sample

_MIN_LOG_RATIO = 1e-5  # two tails that are closer than this cancel, and the midpoint rule is exact instead


def compute_log_interval_probability(
    distribution: Distribution, low: FloatArray, high: FloatArray, low_tails: LogTails | None = None,
    high_tails: LogTails | None = None,
) -> FloatArray:  # fmt: skip
    """log P(low < Y <= high), from the smaller tails."""
    low_cdf, low_sf = distribution.evaluate_log_tails(low) if low_tails is None else low_tails
    high_cdf, high_sf = distribution.evaluate_log_tails(high) if high_tails is None else high_tails
    is_upper = low_sf < high_cdf
    larger, smaller = np.where(is_upper, low_sf, high_cdf), np.where(is_upper, high_sf, low_cdf)
    log_ratio = np.minimum(np.where(larger > -np.inf, smaller - larger, 0.0), 0)
    result = np.asarray(larger + log1mexp(log_ratio))
    is_narrow = np.asarray((log_ratio > -_MIN_LOG_RATIO) & (high > low) & (high - low < 1e-2 * np.abs(low)))
    if not distribution.discrete and is_narrow.any():
        start, end = select_where(low, is_narrow), select_where(high, is_narrow)
        midpoints = Sample(as_kernel_array((start + end) / 2, (int(np.count_nonzero(is_narrow)),)))
        result[is_narrow] = distribution.select_rows(is_narrow).compute_log_density(midpoints) + np.log(end - start)
    return result


def compute_log_tails_above(
    distribution: Distribution, start: FloatArray, start_tails: LogTails, y: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Both log tails at `y`, given Y > `start`."""
    y = np.maximum(y, start)
    tails = distribution.evaluate_log_tails(y)
    below = compute_log_interval_probability(distribution, start, y, start_tails, tails) - start_tails[1]
    below, above = np.where(y > start, np.minimum(below, 0), -np.inf), np.minimum(tails[1] - start_tails[1], 0)
    is_lower = below < above
    return np.where(is_lower, below, log1mexp(above)), np.where(is_lower, log1mexp(below), above)
