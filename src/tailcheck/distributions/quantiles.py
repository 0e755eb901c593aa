"""Quantiles of any distribution, as the true inverse of its smaller tail."""

from typing import Protocol, Self

import numpy as np
from scipy import special

from ..numerics.arrays import BoolArray, FloatArray, FloatLike, IntArray, as_kernel_array, ignore_float_errors
from ..numerics.roots import find_first_integer, find_roots
from .domain import Domain
from .sample import LogTails, RowIndex, compute_normal_score

_MAX_UNREFINED_SPREAD, _MAX_REFINEMENT_COUNT = 30.0, 6  # the spread is sd * |skewness|: at most 1 for Poisson counts
_LOG_RANGE = (-744.0, 709.7)


class Invertible(Protocol):
    """The members of `Distribution` that the search uses."""

    support: Domain
    discrete: bool

    @property
    def mean(self) -> FloatArray: ...
    @property
    def variance(self) -> FloatArray: ...
    @property
    def skewness(self) -> FloatArray: ...
    @property
    def upper_bound(self) -> FloatLike: ...
    @property
    def log_zero_probability(self) -> FloatArray | None: ...
    def cdf(self, y: FloatArray) -> FloatArray: ...
    def sf(self, y: FloatArray) -> FloatArray: ...
    def compute_log_tails(self, y: FloatArray) -> LogTails: ...
    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None: ...
    def find_easy_quantiles(self, probability: FloatArray) -> FloatArray | None: ...
    def approximate_quantile(self, z: FloatArray) -> FloatArray: ...
    def approximate_relative_spread(self) -> FloatArray: ...
    def select_rows(self, is_selected: BoolArray) -> Self: ...
    def __getitem__(self, index: RowIndex) -> Self: ...


@ignore_float_errors
def compute_quantiles(distribution: Invertible, probability: FloatArray, is_upper: bool) -> FloatArray:
    """The smallest y whose lower tail is at least `probability` or, if `is_upper`, whose upper tail is at most that."""
    # One probability is usually broadcast to all rows.
    z = special.ndtri(probability if any(probability.strides) else probability.flat[:1].sum())
    z = as_kernel_array(-z if is_upper else z, probability.shape)
    if (closed := distribution.compute_closed_quantile(z)) is not None:
        return np.asarray(closed)
    easy = distribution.find_easy_quantiles(1 - probability if is_upper else probability)
    if easy is None:
        return _search_quantiles(distribution, z, probability, is_upper)
    if (is_hard := np.isnan(easy)).any():
        easy[is_hard] = _search_quantiles(distribution.select_rows(is_hard), z[is_hard], probability[is_hard], is_upper)
    return easy


def _search_quantiles(distribution: Invertible, z: FloatArray, probability: FloatArray, is_upper: bool) -> FloatArray:
    result = np.where(z > 0, distribution.upper_bound, distribution.support.low).astype(float)
    is_pending = np.isfinite(z)
    if (log_zero := distribution.log_zero_probability) is not None:
        is_zero = _is_reached(distribution, np.zeros(z.shape), probability, is_upper) & (is_pending | (log_zero == 0))
        result[is_zero] = 0
        is_pending = is_pending & ~is_zero
    if is_pending.any():
        pending = distribution.select_rows(np.asarray(is_pending))
        if distribution.discrete:
            result[is_pending] = _search_counts(pending, z[is_pending], probability[is_pending], is_upper)
        else:
            result[is_pending] = search_amounts(pending, z[is_pending])
    return result


def _is_reached(distribution: Invertible, y: FloatArray, probability: FloatArray, is_upper: bool) -> BoolArray:
    # Through the public methods, so that ppf(cdf(k)) is k to the last bit.
    return distribution.sf(y) <= probability if is_upper else distribution.cdf(y) >= probability


def _skew_scores(z: FloatArray, skewness: FloatArray) -> FloatArray:
    """Wilson and Hilferty's standardised quantile at the normal score `z`."""
    shifted = z - skewness / 6
    growth = skewness * shifted / 6
    return shifted * (1 + growth * (1 + growth / 3))


def _search_counts(distribution: Invertible, z: FloatArray, probability: FloatArray, is_upper: bool) -> FloatArray:
    mean, deviation = (
        np.broadcast_to(distribution.mean, z.shape),
        np.broadcast_to(np.sqrt(distribution.variance), z.shape),
    )
    skewness, bound = (
        np.broadcast_to(np.clip(distribution.skewness, -3, 3), z.shape),
        np.minimum(distribution.upper_bound, 1e300),
    )
    targets = mean + deviation * _skew_scores(z, skewness)
    start = np.round(np.clip(np.nan_to_num(targets), 0, bound))
    # In a wide distribution, the approximation's error at a start is nearly its error at the quantile.
    rows = np.flatnonzero((deviation * np.abs(skewness) > _MAX_UNREFINED_SPREAD) & (start < bound))
    for _ in range(_MAX_REFINEMENT_COUNT if rows.size else 0):
        scores = compute_normal_score(*distribution[rows].compute_log_tails(start[rows]))
        change = targets[rows] - mean[rows] - deviation[rows] * _skew_scores(scores, skewness[rows])
        start[rows] = np.ceil(np.clip(start[rows] + np.nan_to_num(change), start[rows] / 4, 4 * start[rows] + 1))
        if not (rows := rows[np.abs(change) > 20]).size:
            break
    return find_first_integer(lambda k, rows: _is_reached(distribution[rows], k, probability[rows], is_upper), start)


def search_amounts(distribution: Invertible, z: FloatArray) -> FloatArray:
    start = as_kernel_array(np.clip(distribution.approximate_quantile(z), 1e-300, 1e300), z.shape)
    width = distribution.approximate_relative_spread()

    def apply_factor(log_factor: FloatArray, base: FloatArray) -> FloatArray:
        root = np.exp(log_factor / 2)  # in two steps, as the whole factor may overflow
        return base * root * root

    def compute_error(log_factor: FloatArray, rows: IntArray) -> FloatArray:
        score = compute_normal_score(*distribution[rows].compute_log_tails(apply_factor(log_factor, start[rows])))
        return np.subtract(np.arcsinh(score), np.arcsinh(z[rows]))  # linearises scores that grow exponentially

    low, high = (limit - np.log(start) for limit in _LOG_RANGE)
    roots = find_roots(compute_error, np.zeros(z.size), 1 / (width * np.hypot(1, z)), (low, high), 1e-13 * width)
    return np.where(roots >= high, np.inf, apply_factor(roots, start))
