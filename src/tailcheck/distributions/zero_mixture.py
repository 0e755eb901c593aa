"""Distributions with a probability of zero of their own: the hurdle and the zero-inflated one."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics import elementary
from ..numerics.arrays import BoolArray, FloatArray, FloatLike, ignore_float_errors, select_where
from ..numerics.jit import log1mexp
from ..numerics.streams import RandomStreams
from ..numerics.table import Tables
from .base import Distribution, as_read_only, get_common_shape
from .domain import COUNT, NON_NEGATIVE, PROBABILITY
from .sample import LogTails, PitInterval, Sample
from .zero_cells import SplitSample, add_zero_atom, compute_positive_pit_interval, fill_cells, split_zeros


class ZeroMixture(Distribution):
    """0 with probability `zero_weight`, and a draw from `component` with probability `component_weight`.

    The two weights add up to 1. Both are kept, so that either can be tiny without rounding.
    """

    zero_weight: FloatArray
    component_weight: FloatArray
    component: Distribution

    @classmethod
    def from_weights(cls, zero_weight: FloatArray, component_weight: FloatArray, component: Distribution) -> Self:
        """The mixture of values that are known to be valid."""
        return cls.from_valid(
            zero_weight=zero_weight,
            component_weight=component_weight,
            component=component,
            name=component.name,
            discrete=component.discrete,
            is_recorded=component.is_recorded,
            support=COUNT if component.discrete else NON_NEGATIVE,
            tables=component.tables,
        )

    def _initialize(self, zero_probability: ArrayLike, component: Distribution) -> None:
        weight = np.array(PROBABILITY.validate("zero_probability", zero_probability))
        shape = get_common_shape({"zero_probability": weight, "distribution": np.broadcast_to(0.0, component.shape)})
        weights = (as_read_only(np.broadcast_to(values, shape)) for values in (weight, 1 - weight))
        vars(self).update(vars(self.from_weights(next(weights), next(weights), component)))

    def with_component(self, component: Distribution) -> Self:
        return self.from_weights(self.zero_weight, self.component_weight, component)

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2, precision=6):
            return f"{type(self).__name__}(zero_probability={self.zero_weight}, distribution={self.component!r})"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(np.shape(self.zero_weight), self.component.shape)

    @property
    def upper_bound(self) -> FloatLike:
        return self.component.upper_bound

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        zero, other = (
            as_read_only(function(w)) if np.ndim(w) else w for w in (self.zero_weight, self.component_weight)
        )
        return self.from_weights(zero, other, self.component.map_parameters(function))

    def broadcast_to_rows(self, row_count: int) -> Self:
        return self.with_component(self.component.broadcast_to_rows(row_count))

    def with_tables(self, tables: Tables) -> Self:
        return self.with_component(self.component.with_tables(tables))

    # The two parts: whether the response is 0, and its distribution if it is not

    @cached_property
    def zero_probability(self) -> FloatArray:
        if self.component.log_zero_probability is None:
            return self.zero_weight
        return np.minimum(self.zero_weight + self.component_weight * self.component.zero_probability, 1)

    @cached_property
    def positive_probability(self) -> FloatArray:
        log_zero = self.component.log_zero_probability
        return self.component_weight if log_zero is None else self.component_weight * -elementary.expm1(log_zero)

    @cached_property
    @ignore_float_errors
    def log_zero_probability(self) -> FloatArray:
        log_zero = self.component.log_zero_probability
        direct = elementary.log(self.zero_weight)
        if log_zero is not None:
            direct = np.logaddexp(direct, self._log_component_weight + log_zero)
        return np.where(self.positive_probability < 0.5, elementary.log1p(-self.positive_probability), direct)

    @cached_property
    @ignore_float_errors
    def _log_component_weight(self) -> FloatArray:
        return np.where(
            self.zero_weight < 0.5, elementary.log1p(-self.zero_weight), elementary.log(self.component_weight)
        )

    def positive(self) -> Distribution:
        component = self.component.positive()
        if component.shape == self.shape:
            return component
        component = component.map_parameters(lambda values: np.broadcast_to(values, self.shape))
        return component.broadcast_to_rows(self.shape[0]) if len(self.shape) == 1 else component

    def truncate_at_zero(self) -> Distribution:
        return self.component.truncate_at_zero()

    # Moments

    @ignore_float_errors
    def _scale_by_component_weight(self, values: FloatArray) -> FloatArray:
        """A weight of 0 removes an infinite value too."""
        return np.where(self.component_weight > 0, self.component_weight * values, 0.0)[()]

    @cached_property
    def mean(self) -> FloatArray:
        return as_read_only(self._scale_by_component_weight(self.component.mean))

    @property
    @ignore_float_errors
    def variance(self) -> FloatArray:
        between = np.where(self.zero_weight > 0, self.zero_weight * np.square(self.component.mean), 0.0)
        return self._scale_by_component_weight(self.component.variance + between)

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        p, q, component = self.zero_weight, self.component_weight, self.component
        spread = np.square(np.sqrt(component.variance) / component.mean)
        third = np.where(spread > 0, component.skewness * spread**1.5, 0.0) + p * (3 * spread + p - q)
        skewness = third / np.sqrt(q) / (spread + p) ** 1.5
        return np.where(np.isnan(skewness), np.inf, skewness)[()]  # a moment does not exist, or Y is constant

    # Tails and densities

    @ignore_float_errors
    def compute_log_tails(self, y: FloatArray) -> LogTails:
        cdf, sf = self.component.evaluate_log_tails(y)
        cdf = np.logaddexp(elementary.log(self.zero_weight), self._log_component_weight + cdf)
        sf = self._log_component_weight + sf
        return np.where(sf < cdf, log1mexp(sf), cdf), np.where(sf < cdf, sf, log1mexp(cdf))

    @ignore_float_errors
    def compute_log_density(self, sample: Sample) -> FloatArray:
        is_zero, positives = split_zeros(sample, self.discrete)
        log_positive = self._log_component_weight + self.component.compute_log_density(positives)
        return np.where(is_zero, self.log_zero_probability, log_positive)

    @ignore_float_errors
    def compute_deviance(self, sample: Sample) -> FloatArray:
        is_zero, positives = split_zeros(sample, self.discrete)
        deviance = self.component.compute_deviance(positives) - 2 * self._log_component_weight
        return np.where(is_zero, -2 * self.log_zero_probability, deviance)

    def is_atom(self, y: FloatArray) -> BoolArray:
        return np.equal(y, 0) | self.component.is_atom(y)

    @ignore_float_errors
    def compute_atom_log_tails(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        logs, log_zero = np.full((3, *y.shape), -np.inf), self.log_zero_probability
        logs[1], logs[2] = log_zero, log1mexp(log_zero)
        if (is_positive := y > 0).any():
            below, mass, above = self.component.select_rows(is_positive).compute_atom_log_tails(y[is_positive])
            log_weight = select_where(self._log_component_weight, is_positive)
            below = np.logaddexp(np.log(select_where(self.zero_weight, is_positive)), log_weight + below)
            logs[:, is_positive] = below, log_weight + mass, log_weight + above
        return logs[0], logs[1], logs[2]

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        positive = compute_positive_pit_interval(self.truncate_at_zero(), sample, np.empty(0))
        return self.extend_pit_interval(positive, sample, levels)

    def extend_pit_interval(
        self, positive: PitInterval, sample: Sample, levels: FloatArray, is_tail_only: bool = False
    ) -> PitInterval:
        """`compute_pit_interval` from the intervals of the positive responses given Y > 0."""
        return add_zero_atom(positive, sample, self.zero_probability, self.positive_probability, levels, is_tail_only)

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        probability = self.component_weight * self.component.compute_exceedance_probability(np.maximum(threshold, 0))
        return np.where(threshold < 0, 1.0, probability) if (threshold < 0).any() else probability

    def compute_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return self._mix_layer_means(self.component.compute_layer_mean, lower, upper)

    def compute_exact_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return self._mix_layer_means(self.component.compute_exact_layer_mean, lower, upper)

    def _mix_layer_means(
        self, compute_mean: Callable[[FloatLike, FloatLike], FloatArray], lower: FloatLike, upper: FloatLike
    ) -> FloatArray:
        below_zero = np.maximum(np.minimum(upper, 0) - np.minimum(lower, 0), 0)
        above_zero = compute_mean(np.maximum(lower, 0), np.maximum(upper, 0))
        return np.asarray(below_zero + self._scale_by_component_weight(above_zero))

    # Quantiles and draws

    def ppf(self, u: ArrayLike) -> FloatArray:
        if self.discrete:
            return super().ppf(u)
        lower = self.validate_argument("u", u, PROBABILITY)
        return self._compute_quantiles(lower, 1 - lower, np.asarray(self.cdf(0) < lower))

    def isf(self, q: ArrayLike) -> FloatArray:
        if self.discrete:
            return super().isf(q)
        upper = self.validate_argument("q", q, PROBABILITY)
        return self._compute_quantiles(1 - upper, upper, np.asarray(self.sf(0) > upper))

    @ignore_float_errors
    def _compute_quantiles(self, lower: FloatArray, upper: FloatArray, is_positive: BoolArray) -> FloatArray:
        """The component's quantiles, from whichever of its tails is smaller."""
        below = np.where(lower < 0.5, lower - self.zero_weight, self.component_weight - upper) / self.component_weight
        above, result = upper / self.component_weight, np.zeros(is_positive.shape)
        if (is_upper := np.asarray(is_positive & (above < below))).any():
            result[is_upper] = self._select_component(is_upper).isf(above[is_upper])
        if (is_lower := np.asarray(is_positive & ~is_upper)).any():
            result[is_lower] = self._select_component(is_lower).ppf(np.maximum(below[is_lower], 0))
        return result[()]

    def _select_component(self, is_selected: BoolArray) -> Distribution:
        return self.component.select_rows(is_selected).with_tables(self.component.tables)

    def draw(self, streams: RandomStreams) -> Sample:
        is_zero = streams.draw_uniform() < self.zero_weight
        sample = self.component.draw(streams)
        if self.component.log_zero_probability is None:
            return SplitSample(sample, is_zero)
        return Sample(fill_cells(sample.y, is_zero, 0.0))


def _validate_component(distribution: object) -> Distribution:
    if not isinstance(distribution, Distribution):
        raise InputError(
            "distribution must be a distribution such as tc.Gamma(mean, dispersion), not "
            f"{type(distribution).__name__}."
        )
    if distribution.support.low < 0:
        raise InputError(
            f"A {distribution.name} distribution has negative values, so zero is not its least one. "
            "Use a distribution of amounts or counts, or pass distribution.positive()."
        )
    return distribution


class Hurdle(ZeroMixture):
    """0 with probability `zero_probability`, and otherwise `distribution` given Y > 0: the two-part model.

    Parameters
    ----------
    zero_probability : array_like
        P(Y = 0), from 0 to 1.
    distribution : Distribution
        Of amounts or counts. Any zeros of its own are removed by truncation.

    Examples
    --------
    >>> import tailcheck as tc
    >>> cost = tc.Hurdle(0.25, tc.Gamma(mean=800, dispersion=1))
    >>> print(f"{cost.cdf(0):.2f} {cost.mean:.0f} {cost.positive().mean:.0f}")
    0.25 600 800
    """

    def __init__(self, zero_probability: ArrayLike, distribution: Distribution) -> None:
        self._initialize(zero_probability, _validate_component(distribution).positive())


class ZeroInflated(ZeroMixture):
    """An extra 0 with probability `zero_probability`, and otherwise `distribution`, which keeps its own zeros.

    Parameters
    ----------
    zero_probability : array_like
        The probability of an extra zero, from 0 to 1. The attribute of this name is that of any zero.
    distribution : Distribution
        Of counts or amounts.

    Examples
    --------
    >>> import tailcheck as tc
    >>> visits = tc.ZeroInflated(0.5, tc.NegativeBinomial(mean=1, dispersion=1))
    >>> print(f"{visits.cdf(0):.2f} {visits.mean:.2f}")
    0.75 0.50
    """

    def __init__(self, zero_probability: ArrayLike, distribution: Distribution) -> None:
        self._initialize(zero_probability, _validate_component(distribution))
