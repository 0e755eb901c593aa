"""A finite mixture of distributions of one kind, such as the nodes of a quadrature over a random effect."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..numerics.arrays import BoolArray, FloatArray, FloatLike, as_kernel_array, ignore_float_errors
from ..numerics.jit import log1mexp
from ..numerics.streams import RandomStreams
from ..numerics.table import Tables
from .base import Distribution, as_read_only
from .sample import MIN_ATOM_MASS, LogTails, PitInterval, Sample


class Mixture(Distribution):
    """The `components` share their support and their atoms. The weights of each row add up to 1."""

    components: tuple[Distribution, ...]
    log_weights: tuple[FloatLike, ...]

    @classmethod
    def from_components(cls, components: Sequence[Distribution], log_weights: Iterable[FloatLike]) -> Self:
        first = components[0]
        return cls.from_valid(
            components=tuple(components),
            log_weights=tuple(log_weights),
            name=first.name,
            discrete=first.discrete,
            is_recorded=first.is_recorded,
            support=first.support,
            tables=first.tables,
        )

    def __repr__(self) -> str:
        return f"<{self.name} distribution mixed over a random effect, with shape {self.shape}>"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.components[0].shape

    @property
    def upper_bound(self) -> FloatLike:
        return self.components[0].upper_bound

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        log_weights = [function(np.asarray(values)) if np.ndim(values) else values for values in self.log_weights]
        return self.from_components([component.map_parameters(function) for component in self.components], log_weights)

    def broadcast_to_rows(self, row_count: int) -> Self:
        return self.from_components([part.broadcast_to_rows(row_count) for part in self.components], self.log_weights)

    def with_tables(self, tables: Tables) -> Self:
        return self.from_components([component.with_tables(tables) for component in self.components], self.log_weights)

    @ignore_float_errors
    def _average(self, compute: Callable[[Distribution], FloatArray]) -> FloatArray:
        pairs = zip(self.components, self.log_weights, strict=True)
        return np.asarray(sum(np.exp(log_weight) * compute(component) for component, log_weight in pairs))

    @ignore_float_errors
    def _average_logs(self, compute: Callable[[Distribution], ArrayLike | None]) -> FloatArray:
        pairs = zip(self.components, self.log_weights, strict=True)
        return np.asarray(reduce(np.logaddexp, (np.asarray(compute(part)) + log_weight for part, log_weight in pairs)))

    @cached_property
    def mean(self) -> FloatArray:
        return as_read_only(self._average(lambda component: component.mean))

    @cached_property
    def variance(self) -> FloatArray:
        variance = self._average(lambda component: component.variance + (component.mean - self.mean) ** 2)
        return as_read_only(np.where(np.isinf(self.mean), np.inf, variance))

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        def compute_third_moment(component: Distribution) -> FloatArray:
            shift, variance = component.mean - self.mean, component.variance
            return np.asarray(component.skewness * variance**1.5 + 3 * variance * shift + shift**3)

        skewness = np.where(self.variance > 0, self._average(compute_third_moment) / self.variance**1.5, 0.0)
        return np.where(np.isinf(self.variance), np.inf, skewness)[()]

    def _average_log_tails(self, compute: Callable[[Distribution], LogTails]) -> LogTails:
        """The larger tail is the complement of the smaller, which keeps its relative accuracy."""
        below, above = np.minimum(self._average_logs(compute), 0)
        return np.where(below < above, (below, log1mexp(below)), (log1mexp(above), above))

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        return self._average_log_tails(lambda component: component.compute_log_tails(y))

    def evaluate_log_tails(self, responses: ArrayLike) -> LogTails:
        return self._average_log_tails(lambda component: component.evaluate_log_tails(responses))

    def compute_atom_log_tails(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        below, mass, above = self._average_logs(lambda component: component.compute_atom_log_tails(y))
        return below, mass, above

    def compute_log_density(self, sample: Sample) -> FloatArray:
        return self._average_logs(lambda component: component.compute_log_density(sample))

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        """The general search knows only atoms at 0 and positive responses. Bisection covers the other supports."""
        if self.discrete or not (self.is_recorded or self.support.low < 0):
            return None
        tail = special.ndtr(-np.abs(z))
        quantiles = [np.where(z > 0, component.isf(tail), component.ppf(tail)) for component in self.components]
        low, high = reduce(np.minimum, quantiles), reduce(np.maximum, quantiles)

        def is_reached(y: FloatArray) -> BoolArray:
            below, above = self.evaluate_log_tails(y)
            return np.where(z > 0, above <= special.log_ndtr(-z), below >= special.log_ndtr(z))

        high = np.where(is_reached(low), low, high)
        while ((low < (middle := np.where(low < high, low / 2 + high / 2, low))) & (middle < high)).any():
            low, high = np.where(is_reached(middle), (low, middle), (middle, high))
        return np.asarray(high)

    def approximate_quantile(self, z: FloatArray) -> FloatArray:
        return self.components[len(self.components) // 2].approximate_quantile(z)

    @cached_property
    def log_zero_probability(self) -> FloatArray | None:
        if self.components[0].log_zero_probability is None:
            return None
        return np.minimum(self._average_logs(lambda component: component.log_zero_probability), 0)

    def is_atom(self, y: FloatArray) -> BoolArray:
        return self.components[0].is_atom(y)

    def positive(self) -> Distribution:
        self.components[len(self.components) // 2].positive()  # raises if the condition is impossible
        return self.truncate_at_zero()

    @ignore_float_errors
    def truncate_at_zero(self) -> Distribution:
        truncated = [component.truncate_at_zero() for component in self.components]
        if truncated[0] is self.components[0]:
            return self
        pairs = zip(self.components, self.log_weights, strict=True)
        logs = [np.maximum(part.evaluate_log_tails(0.0)[1], -1e300) + log_weight for part, log_weight in pairs]
        total = reduce(np.logaddexp, logs)
        return self.from_components(truncated, [values - total for values in logs])

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        return np.minimum(self._average(lambda component: component.compute_exceedance_probability(threshold)), 1)

    def compute_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return self._average(lambda component: component.compute_layer_mean(lower, upper))

    def compute_exact_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return self._average(lambda component: component.compute_exact_layer_mean(lower, upper))

    def draw(self, streams: RandomStreams) -> Sample:
        remaining, y = streams.draw_uniform(), np.empty(streams.shape)
        for component, log_weight in zip(self.components, self.log_weights, strict=True):
            np.copyto(y, component.draw(streams).y, where=remaining > 0)
            remaining -= np.exp(log_weight)
        return Sample(y)

    @ignore_float_errors
    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        below, mass, above = self._average(
            lambda part: _to_probabilities(part.compute_pit_interval(sample, levels[:0]))
        )
        is_atom, lower, upper = mass >= MIN_ATOM_MASS, below + mass / 2, above + mass / 2
        tails = np.maximum(np.minimum(lower, upper), 1e-300)
        score = as_kernel_array(np.where(is_atom, np.nan, np.copysign(special.ndtri(tails), lower - upper)))
        return PitInterval(score, below, mass * is_atom, above) if is_atom.any() else PitInterval(score)


def _to_probabilities(interval: PitInterval) -> FloatArray:
    """The probabilities below, at and above each response, on the first axis."""
    result: FloatLike = 0.0
    if (score := interval.score) is not None:
        tail = special.ndtr(-np.abs(score))
        result = np.array(
            [np.where(score < 0, tail, 1 - tail), np.zeros(score.shape), np.where(score < 0, 1 - tail, tail)]
        )
    if interval.mass is None:
        return np.asarray(result)
    below = np.zeros(interval.mass.shape) if interval.below is None else interval.below
    return np.where(interval.mass > 0, np.array([below, interval.mass, interval.above]), result)
