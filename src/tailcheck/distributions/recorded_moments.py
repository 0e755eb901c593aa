"""Expectations of a recorded value: its layer means, its mean, and a quadrature for the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial import hermite_e
from numpy.typing import ArrayLike
from scipy import special

from ..numerics.arrays import BoolArray, FloatArray, FloatLike, as_kernel_array, ignore_float_errors, select_where
from ..numerics.jit import log1mexp
from .base import Distribution
from .edge_scores import invert_scores
from .layer_means import integrate_survival
from .recording import Recording
from .sample import LogTails

_MOMENT_NODE_COUNT = 24
_MAX_COUNT_NODES = 64
_MIN_LOG_PROBABILITY = -400.0  # of the recorded range; below it, a ground-up layer mean may underflow


def iterate_quadrature(
    base: Distribution, recording: Recording, node_count: int
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Ground-up amounts between the edges, with weights that add up to the probability of not being censored."""
    start, end = compute_edge_log_tails(base, recording)
    if base.discrete:
        yield from _iterate_counts(base, recording, start)
        return
    log_total = log1mexp(np.minimum(end - start, 0))
    nodes, weights = hermite_e.hermegauss(node_count)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        log_tail = np.logaddexp(end, start + log_total + special.log_ndtr(-node))
        scores = np.maximum(-special.ndtri_exp(np.minimum(log_tail, 0)), -30.0)
        yield invert_scores(base, np.asarray(scores)), weight * np.exp(log_total)


def compute_edge_log_tails(base: Distribution, recording: Recording) -> tuple[FloatArray, FloatArray]:
    """log P(Y > lower edge) and log P(Y > upper edge)."""
    lower, upper = recording.lower_edge, recording.upper_edge
    return (
        np.zeros(()) if lower is None else base.evaluate_log_tails(lower)[1],
        np.full((), -np.inf) if upper is None else base.evaluate_log_tails(upper)[1],
    )


def _iterate_counts(
    base: Distribution, recording: Recording, start: FloatArray
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Each likely count or, where there are too many, the middle of each of some ranges that widen."""
    deviation = np.sqrt(base.variance)
    lower, upper = recording.lower_edge, recording.upper_edge
    last = np.minimum(base.upper_bound + 0.5, np.inf if upper is None else upper)
    first = np.maximum(np.floor(np.maximum(base.mean - 7 * deviation, 0)) - 0.5, -0.5 if lower is None else lower)
    first = np.minimum(first, last)
    reach = np.maximum(base.mean - first, 0) + 8 * deviation + 8 * np.fmax(base.variance / base.mean, 1)
    width = np.minimum(np.ceil(reach), last - first)
    count = int(min(np.max(width), _MAX_COUNT_NODES))
    edge, tail = first, np.ones(())
    for index in range(1, count + 1):
        step = np.minimum(index + np.round(np.maximum(width - count, 0) * (index / count) ** 2), width)
        next_tail = np.exp(base.evaluate_log_tails(first + step)[1] - start)
        yield (
            np.floor((edge + first + step) / 2 + 0.25 * (-1) ** index + 0.5).clip(0, base.upper_bound),
            (tail - next_tail),
        )
        edge, tail = first + step, next_tail


def _get_rounding_bias(base: Distribution, recording: Recording) -> FloatLike:
    """A count halfway between two multiples of an even unit is rounded up."""
    return 0.5 * (recording.unit % 2 == 0) if base.discrete and recording.unit is not None else 0.0


def compute_central_moments(
    base: Distribution, recording: Recording, mean: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The second and third central moments. Rounding adds Sheppard's term to the second."""
    second, third = np.zeros((2, *np.shape(mean)))
    center = recording.to_ground_up(mean) - _get_rounding_bias(base, recording)
    if recording.lower_edge is None and recording.upper_edge is None:
        second, third = second + base.variance, third + base.skewness * base.variance**1.5
    else:
        for amounts, weights in iterate_quadrature(base, recording, _MOMENT_NODE_COUNT):
            second, third = second + weights * (amounts - center) ** 2, third + weights * (amounts - center) ** 3
    is_unlimited, uncensored = np.ones((), bool), np.ones(())
    if recording.limit is not None:
        start, end = compute_edge_log_tails(base, recording)
        is_unlimited, uncensored = np.isinf(recording.limit), -np.expm1(end - start)
        distance = np.where(is_unlimited, 0.0, recording.limit - mean)
        second, third = second + (1 - uncensored) * distance**2, third + (1 - uncensored) * distance**3
    if recording.unit is not None:
        second = second + uncensored * (recording.unit**2 - base.discrete) / 12
    return (
        np.where(is_unlimited & np.isposinf(base.variance), np.inf, second)[()],
        np.where(is_unlimited & np.isposinf(base.skewness) & (not base.discrete), np.inf, third)[()],
    )


def compute_recorded_mean(base: Distribution, recording: Recording, shape: tuple[int, ...]) -> FloatArray:
    least: FloatLike = 0.0
    if base.support.low < 0:
        least = base.mean - 10 * np.sqrt(base.variance) - (0.0 if recording.origin is None else recording.origin)
        least = least if recording.limit is None else np.minimum(least, recording.limit)
        least = least if recording.unit is None else least - recording.unit
    return as_kernel_array(least + compute_recorded_layer_mean(base, recording, least, np.inf, is_exact=True), shape)


@ignore_float_errors
def compute_recorded_layer_mean(
    base: Distribution, recording: Recording, lower: FloatLike, upper: FloatLike, is_exact: bool
) -> FloatArray:
    """The integral of P(recorded value > y) between the bounds, which ends at each row's limit."""
    low = np.asarray(lower, dtype=float)
    high = np.maximum(upper if recording.limit is None else np.minimum(upper, recording.limit), low)
    tails = _TruncatedTails(base, np.asarray(-np.inf) if recording.lower_edge is None else recording.lower_edge)
    if (unit := recording.unit) is None:
        return tails.integrate(recording.to_ground_up(low), recording.to_ground_up(high), is_exact)

    def compute_tail(y: FloatArray) -> FloatArray:
        edge = replace(recording, upper_edge=None, limit=None).compute_edge_above(y, base.discrete)
        return np.exp(tails.evaluate_log_tails(np.where(np.isfinite(y), edge, np.inf))[1])

    # The integrand is constant between multiples of the unit. Whole steps are the midpoint rule of the unrounded
    # integrand, whose error has a leading term in the mass at both ends.
    first = np.minimum(recording.round_to_unit(low + unit * (0.5 - 1e-9)), high)
    last = np.maximum(recording.round_to_unit(high - unit * (0.5 - 1e-9)), first)
    before_first, after_last = compute_tail(np.nextafter(first, -np.inf)), compute_tail(last)
    ends = (first - low) * before_first + np.where(high > last, (high - last) * after_last, 0.0)
    last_mass = compute_tail(np.nextafter(last, -np.inf)) - after_last
    correction = unit / 24 * (np.where(np.isfinite(last), last_mass, 0.0) - (before_first - compute_tail(first)))
    shift = _get_rounding_bias(base, recording)
    steps = tails.integrate(recording.to_ground_up(first) - shift, recording.to_ground_up(last) - shift, is_exact)
    return np.asarray(ends + np.where(last > first, np.maximum(steps + correction, 0), 0.0))


@dataclass
class _TruncatedTails:
    """The upper tail of `base` given Y > `edge`, with the members that `integrate_survival` uses."""

    base: Distribution
    edge: FloatArray

    def __post_init__(self) -> None:
        self.support, self.discrete = self.base.support, self.base.discrete
        self.log_probability = self.base.evaluate_log_tails(self.edge)[1] if np.any(self.edge > -np.inf) else 0.0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def mean(self) -> FloatArray:
        return self.base.mean

    @property
    def upper_bound(self) -> FloatLike:
        return self.base.upper_bound

    def evaluate_log_tails(self, responses: ArrayLike) -> LogTails:
        above = np.minimum(self.base.evaluate_log_tails(responses)[1] - self.log_probability, 0)
        return log1mexp(above), above

    def select_rows(self, is_selected: BoolArray) -> Self:
        return self.map_parameters(lambda values: select_where(values, is_selected))

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return type(self)(self.base.map_parameters(function), function(self.edge) if self.edge.ndim else self.edge)

    def integrate(self, low: FloatArray, high: FloatArray, is_exact: bool) -> FloatArray:
        least = np.clip(self.edge + 0.5 * self.discrete, low, high)
        compute_layer = self.base.compute_exact_layer_mean if is_exact else self.base.compute_layer_mean
        result = np.asarray(compute_layer(least, high) * np.exp(-self.log_probability))
        if (is_remote := np.broadcast_to(self.log_probability < _MIN_LOG_PROBABILITY, result.shape)).any():
            bounds = (np.broadcast_to(bound, result.shape)[is_remote] for bound in (least, high))
            result[is_remote] = integrate_survival(self.select_rows(is_remote), *bounds)
        return np.asarray(result + (least - low))
