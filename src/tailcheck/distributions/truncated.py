"""Distributions given Y > 0."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics import elementary
from ..numerics.arrays import TINY, FloatArray, FloatLike, IntArray, as_kernel_array, ignore_float_errors
from ..numerics.jit import log1mexp
from ..numerics.roots import find_roots
from ..numerics.streams import RandomStreams
from ..numerics.table import Tables
from .base import Distribution, as_read_only, validate_defined
from .domain import POSITIVE, Domain
from .layer_means import StopLoss
from .mean_dispersion import MeanDispersionDistribution
from .sample import LogTails, PitInterval, Sample

type Moments = tuple[FloatArray, FloatArray, FloatArray]  # mean, variance and skewness

_POSITIVE_COUNT = Domain("a positive whole number", 1, is_integer=True)


class Truncated[Base: Distribution](Distribution):
    """`base` given Y > 0."""

    base: Base

    def __init__(self, base: Base) -> None:
        support = _POSITIVE_COUNT if base.discrete else POSITIVE
        vars(self).update(base=base, name=base.name, discrete=base.discrete, support=support)

    @cached_property
    def log_positive_probability(self) -> FloatArray:
        """log P(Y > 0) before truncation."""
        raise NotImplementedError

    def compute_moments(self) -> Moments:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self.base!r}.positive()"

    def __getattr__(self, name: str) -> FloatArray:
        if name in ("dispersion", "power", "trials"):
            return np.asarray(getattr(self.base, name))[()]
        raise AttributeError(name)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def upper_bound(self) -> FloatLike:
        return self.base.upper_bound

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return type(self)(self.base.map_parameters(function))

    def broadcast_to_rows(self, row_count: int) -> Self:
        return type(self)(self.base.broadcast_to_rows(row_count))

    def with_tables(self, tables: Tables) -> Self:
        return type(self)(self.base.with_tables(tables))

    @cached_property
    @ignore_float_errors
    def moments(self) -> Moments:
        mean, variance, skewness = map(as_read_only, self.compute_moments())
        return mean, variance, skewness

    @cached_property
    def mean(self) -> FloatArray:
        return self.moments[0]

    @property
    def variance(self) -> FloatArray:
        return validate_defined(np.asarray(self.moments[1]))

    @property
    def skewness(self) -> FloatArray:
        return validate_defined(np.asarray(self.moments[2]))

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        cdf, sf = self.base.compute_log_tails(y)
        log_positive, log_removed = self.log_positive_probability, self.base.log_zero_probability
        log_removed = log1mexp(log_positive) if log_removed is None else log_removed
        low = cdf + log1mexp(np.where(np.isneginf(log_removed), log_removed, log_removed - cdf))
        low, high = np.minimum(low - log_positive, 0), np.minimum(sf - log_positive, 0)
        use_lower = (high > -0.693) & (cdf < sf)
        return np.where(use_lower, low, log1mexp(high)), np.where(use_lower, log1mexp(low), high)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        return self.base.compute_log_density(sample) - self.log_positive_probability

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        probability = self.base.compute_exceedance_probability(threshold)
        return np.minimum(probability * elementary.exp(-self.log_positive_probability), 1)

    def compute_stop_loss(self, y: FloatArray) -> StopLoss | None:
        return self._condition_stop_loss(self.base.compute_stop_loss(y))

    def look_up_stop_loss(self, y: FloatArray) -> StopLoss | None:
        return self._condition_stop_loss(self.base.look_up_stop_loss(y))

    def _condition_stop_loss(self, premium: StopLoss | None) -> StopLoss | None:
        if premium is None:
            return None
        factor = elementary.exp(-self.log_positive_probability)
        return StopLoss(premium.value * factor, (premium.error + TINY) * factor)  # the premium may have underflowed


class ZeroAtomDistribution(MeanDispersionDistribution):
    """A distribution that can have an atom at 0, with what `ZeroTruncated` needs to remove it."""

    @cached_property
    def log_atom_mass(self) -> FloatArray:
        """log P(Y = 0), which is -inf without an atom."""
        raise NotImplementedError

    @cached_property
    def log_zero_probability(self) -> FloatArray | None:
        return self.log_atom_mass

    def draw_positive(self, streams: RandomStreams) -> Sample:
        raise NotImplementedError

    def compute_positive_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        raise NotImplementedError

    def compute_positive_log_tails(self, y: FloatArray) -> LogTails | None:
        """The log tails given Y > 0, where they have a form of their own."""
        return None

    def look_up_positive_quantile(self, z: FloatArray) -> FloatArray | None:
        """The quantile at normal score `z` given Y > 0, where `tables` make that quicker than a search."""
        return None

    @ignore_float_errors
    def positive(self) -> Distribution:
        POSITIVE.validate("The mean of a distribution given Y > 0", self.mean)
        return self.truncate_at_zero()

    def truncate_at_zero(self) -> Distribution:
        return self if self.log_zero_probability is None else ZeroTruncated(self)


class ZeroTruncated(Truncated[ZeroAtomDistribution]):
    """`base` without its atom at 0. In a tile, cells with y = 0 are left out."""

    @cached_property
    def log_positive_probability(self) -> FloatArray:
        return log1mexp(self.base.log_atom_mass)

    @cached_property
    def zero_odds(self) -> FloatArray:
        return 1 / elementary.expm1(-self.base.log_atom_mass)

    def compute_moments(self) -> Moments:
        base, odds, base_variance = self.base, self.zero_odds, self.base.variance
        shift = base.mean * odds
        mean = base.mean + shift
        variance = np.maximum((1 + odds) * (base_variance - base.mean * shift), 0)
        third = base.skewness * base_variance**1.5 - 3 * base_variance * shift - shift**3
        third = (1 + odds) * third + odds * mean**3
        return mean, variance, np.where(variance > 0, third / variance**1.5, 0.0)

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        tails = self.base.compute_positive_log_tails(y)
        return super().compute_log_tails(y) if tails is None else tails

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        return self.base.look_up_positive_quantile(z)

    def draw(self, streams: RandomStreams) -> Sample:
        return self.base.draw_positive(streams)

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return self.base.compute_positive_pit_interval(sample, levels)

    def compute_objective(self, sample: Sample) -> FloatArray:
        """The log density, less terms that do not depend on the mean."""
        return -0.5 * self.base.compute_deviance(sample) - self.log_positive_probability

    @ignore_float_errors
    def compute_deviance(self, sample: Sample) -> FloatArray:
        """Against the truncated distribution whose mean is y, or the limit as the untruncated mean goes to 0."""
        shape = np.broadcast_shapes(sample.y.shape, self.shape)
        y = as_kernel_array(sample.y, shape).reshape(-1)
        base = self.base.map_parameters(lambda values: np.broadcast_to(values, shape).reshape(-1))

        def compute_error(log_factor: FloatArray, rows: IntArray) -> FloatArray:
            trial = ZeroTruncated(base[rows].with_mean(y[rows] * elementary.exp(log_factor)))
            return elementary.log(trial.mean / y[rows])

        limits = np.maximum(-300, -690 - elementary.log(y)), 0.0
        log_factor = find_roots(compute_error, np.zeros(y.size), 0.5, limits, 1e-8)
        saturated = ZeroTruncated(base.with_mean(y * elementary.exp(log_factor))).compute_objective(Sample(y))
        return np.maximum(2 * (saturated - ZeroTruncated(base).compute_objective(Sample(y))), 0).reshape(shape)


def draw_positive_poisson(rate: FloatArray, streams: RandomStreams) -> FloatArray:
    """A Poisson count given that it is positive: the first event's time, then the events after it."""
    remaining = rate + elementary.log1p(streams.draw_uniform() * elementary.expm1(-rate))
    return 1 + streams.draw_poisson(np.maximum(remaining, 0))
