"""The expected loss in a layer, which is the integral of P(Y > y) between its bounds.

It is a difference of stop-loss premiums where a distribution has them and they do not cancel, and else a quadrature.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from ..numerics import elementary
from ..numerics.arrays import BoolArray, FloatArray, FloatLike, IntArray, as_kernel_array, ignore_float_errors
from .domain import Domain
from .sample import LogTails

TAIL_ERROR = 2e-11  # the relative error of a tail probability, at worst

_NODE_COUNT = 16
_CHUNK_ROWS = 2048
_PANEL_TOLERANCE = 1e-9
_MAX_PANELS = 100_000
_MAX_AMOUNT = 1e300
# Lobatto's nodes include both ends, so no step of a monotone integrand can lie outside them.
_NODES = np.concatenate([[-1], legendre.Legendre.basis(_NODE_COUNT - 1).deriv().roots().real, [1]])
_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, _NODE_COUNT - 1))
_FRACTIONS = (_NODES + 1) / 2
_NARROW_FRACTIONS = (np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1]) + 1) / 2
_NARROW_WEIGHTS = np.array([[9, 49, 64, 49, 9], [30, 0, 120, 0, 30]]) / 180  # Lobatto's, then Simpson's


class Tolerance(NamedTuple):
    relative: float
    of_size: float  # an absolute error, as a share of the layer's lower bound or, if smaller, its width


EXACT_TOLERANCE = Tolerance(5e-9, 0.0)
TILE_TOLERANCE = Tolerance(2e-7, 1e-13)  # a tile's layer means are summed, so remote cells need no digits


class StopLoss(NamedTuple):
    """E[max(Y - y, 0)], and a bound on its absolute error. NaN stands for no closed form."""

    value: FloatArray
    error: FloatArray

    @classmethod
    def from_terms(cls, first: FloatArray, second: FloatArray, relative_error: FloatLike = TAIL_ERROR) -> StopLoss:
        return cls(first + second, relative_error * (np.abs(first) + np.abs(second)))


class Integrable(Protocol):
    """The members of `Distribution` that the integration uses."""

    support: Domain
    discrete: bool

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def mean(self) -> FloatArray: ...
    @property
    def upper_bound(self) -> FloatLike: ...
    def evaluate_log_tails(self, responses: ArrayLike) -> LogTails: ...
    def select_rows(self, is_selected: BoolArray) -> Self: ...
    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self: ...


@ignore_float_errors
def compute_layer_means[D: Integrable](
    distribution: D, lower: FloatLike, upper: FloatLike, compute_stop_loss: Callable[[FloatArray], StopLoss | None],
    tolerance: Tolerance, fall_back: Callable[[D, FloatArray, FloatArray], FloatArray],
) -> FloatArray:  # fmt: skip
    """Layer means, by `fall_back` where the premiums miss the `tolerance`. They are 0 where `lower >= upper`."""
    shape, least = np.broadcast_shapes(np.shape(lower), np.shape(upper), distribution.shape), distribution.support.low
    below_support = np.maximum(np.minimum(upper, least) - lower, 0) if np.any(lower < least) else 0.0
    low = np.asarray(np.maximum(lower, least))
    high = np.asarray(np.maximum(np.minimum(upper, distribution.upper_bound), low))

    def evaluate(y: FloatArray) -> StopLoss:
        """The ends of the support need no formula."""
        is_least, is_infinite = y == least, y == np.inf
        at_ends = np.where(is_least, distribution.mean - least, 0.0) if is_least.any() else np.zeros(())
        if (is_end := is_least | is_infinite).all():
            return StopLoss(at_ends, TAIL_ERROR * at_ends)
        value, error = compute_stop_loss(np.where(is_end, max(least, 0) + 1, y)) or np.full(2, np.nan)
        if is_end.any():
            value, error = np.where(is_end, at_ends, value), np.where(is_end, TAIL_ERROR * at_ends, error)
        return StopLoss(value, error)

    start, end = evaluate(low), evaluate(high)
    result = as_kernel_array(start.value - end.value, shape)
    negligible = tolerance.of_size * np.fmin(np.abs(low), high - low)
    is_pending = np.asarray(~(start.error + end.error <= tolerance.relative * result + negligible))
    if is_pending.any():
        is_empty, is_divergent = low >= high, np.isposinf(distribution.mean) & (high == np.inf)
        result = np.where(is_empty, 0.0, np.where(is_divergent, np.inf, result))
        is_pending = np.asarray(is_pending & ~is_empty & ~is_divergent)
        bounds = (np.broadcast_to(bound, shape)[is_pending] for bound in (low, high))
        result[is_pending] = fall_back(distribution.select_rows(is_pending), *bounds)
    return np.asarray(result + below_support)


@ignore_float_errors
def integrate_survival(distribution: Integrable, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """The integral of P(Y > y) from `lower` to `upper`, which are flat, by adaptive quadrature."""
    result = np.empty(lower.size)
    for start in range(0, lower.size, _CHUNK_ROWS):
        rows = np.arange(start, min(start + _CHUNK_ROWS, lower.size))
        chunk, low, high = _take_rows(distribution, rows), lower[rows], upper[rows]
        result[rows] = _sum_counts(chunk, low, high) if chunk.discrete else _integrate_amounts(chunk, low, high)
    return result


def _take_rows[D: Integrable](distribution: D, rows: IntArray) -> D:
    return distribution.map_parameters(lambda values: values[rows] if values.size > 1 else values)


def _evaluate_log_survival(distribution: Integrable, y: FloatArray) -> FloatArray:
    return np.asarray(distribution.evaluate_log_tails(y)[1])


def _sum_counts(distribution: Integrable, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """The fractional ends of the layer, and the sum over the whole numbers between them."""
    first = np.minimum(np.ceil(lower), upper)
    last = np.maximum(np.floor(upper), first)
    at_lower, at_last = np.exp(_evaluate_log_survival(distribution, np.stack([lower, last])))
    ends = (first - lower) * at_lower + np.where(upper > last, (upper - last) * at_last, 0.0)
    return np.asarray(ends + _integrate_panels(distribution, first, last))


def _integrate_amounts(distribution: Integrable, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Five nodes settle a narrow layer if Simpson's rule on three of them agrees. Other layers take panels."""
    result, width = np.full(lower.size, np.nan), upper - lower
    if (rows := np.flatnonzero(width < 0.1 * np.abs(lower))).size:
        y = lower[rows] + _NARROW_FRACTIONS[:, None] * width[rows]
        heights = elementary.exp(_evaluate_log_survival(_take_rows(distribution, rows), y))
        lobatto, simpson = _NARROW_WEIGHTS @ heights
        # Both rules are symmetric, so they would agree on a steep fall that is symmetric about the center.
        is_accepted = (np.abs(lobatto - simpson) <= _PANEL_TOLERANCE * lobatto) & (heights[-1] >= 0.9 * heights[0])
        result[rows] = np.where(is_accepted, lobatto * width[rows], np.nan)
    if (rows := np.flatnonzero(np.isnan(result))).size:
        result[rows] = _integrate_panels(_take_rows(distribution, rows), lower[rows], upper[rows])
    return result


def _integrate_panels(distribution: Integrable, lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Advance from `lower` by panels of adaptive width, until `upper` or until the remainder is negligible.

    A panel's nodes are `start + unit * expm1(step * fraction)`, so power tails are smooth and wide panels are cheap.
    """
    mean = np.broadcast_to(distribution.mean, lower.shape)
    span = np.fmin(upper - lower, np.where(mean > 0, mean, np.nan))
    units = np.where(lower == 0, 1.0 if distribution.discrete else 1e-6 * np.fmin(span, 1.0), np.abs(lower))
    totals, rows = np.zeros(lower.size), np.flatnonzero(lower < upper)
    start, step = lower[rows], np.ones(rows.size)
    for _ in range(_MAX_PANELS):
        if not rows.size:
            return totals
        unit, limit = units[rows] + (start - lower[rows]), np.minimum(upper[rows], _MAX_AMOUNT)
        end = np.maximum(start + unit * np.expm1(step), np.nextafter(start, np.inf))
        end = np.minimum(np.maximum(np.floor(end), start + _NODE_COUNT - 1) if distribution.discrete else end, limit)
        step = np.log1p((end - start) / unit)
        value, error, logs = _integrate_panel(_take_rows(distribution, rows), start, end, unit, step)
        allowed = _PANEL_TOLERANCE * (totals[rows] + value) + 1e-305
        is_accepted = ~(error > allowed) | (end - start < 1e-14 * np.abs(start))
        totals[rows] += np.where(is_accepted, value, 0.0)
        # The remainder if the integrand kept its last rate of decay, which is exact for a power tail.
        decay = (logs[-2] - logs[-1]) / (step * (1 - _FRACTIONS[-2])) - 1
        height = np.exp(logs[-1] + np.log(unit) + step)
        remainder = np.where(logs[-1] == -np.inf, 0.0, height / np.maximum(decay, 0))
        is_negligible = np.maximum(remainder, height) <= 1e-12 * totals[rows]
        is_finished = is_accepted & ((end >= limit) | is_negligible | np.isnan(value))
        totals[rows] += np.where(is_finished & (end >= limit) & (upper[rows] == np.inf), remainder, 0.0)
        factor = np.clip(0.9 * (allowed / error) ** 0.1, 0.1, 4.0)
        factor = np.where(is_accepted, np.maximum(factor, 1), np.fmin(factor, 6 / np.abs(logs[0] - logs[-1])))
        start, step = np.where(is_accepted, end, start), step * np.maximum(factor, 1e-3)
        rows, start, step = rows[~is_finished], start[~is_finished], np.minimum(step[~is_finished], 100)
    totals[rows] = np.nan
    return totals


def _integrate_panel(
    distribution: Integrable, start: FloatArray, end: FloatArray, unit: FloatArray, step: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The integral over one panel of each row, its error, and log P(Y > y) at the nodes."""
    exponents = _FRACTIONS[:, None] * step
    y = start + unit * elementary.expm1(exponents)
    if distribution.discrete:
        is_short, offsets = end - start < _NODE_COUNT, np.arange(_NODE_COUNT)[:, None]
        y = np.where(is_short, start + offsets, y)
    logs = _evaluate_log_survival(distribution, y)
    if distribution.discrete:
        terms = elementary.exp(logs)
        if is_short.all():
            return (terms * (offsets < end - start)).sum(axis=0), np.zeros(start.size), logs
        # A long sum is the integral of the linear interpolant, plus half the difference of the end terms.
        logs = np.log(terms + (y % 1) * (elementary.exp(_evaluate_log_survival(distribution, y + 1)) - terms))
    coefficients = _TO_COEFFICIENTS @ elementary.exp(logs + exponents + np.log(unit * step))
    value, error = coefficients[0], np.abs(coefficients[-2:]).sum(axis=0)
    if distribution.discrete:
        long_sum = value + (np.exp(logs[0]) - np.exp(logs[-1])) / 2
        value = np.where(is_short, (terms * (offsets < end - start)).sum(axis=0), long_sum)
        error = np.where(is_short, 0.0, error)
    return value, error, logs
