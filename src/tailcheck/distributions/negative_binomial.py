"""The negative binomial distribution."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..numerics import elementary, incomplete
from ..numerics.arrays import (
    BoolArray,
    FloatArray,
    FloatLike,
    IntArray,
    apply_elementwise,
    as_tile,
    find_columns,
    ignore_float_errors,
    put_columns,
    take_columns,
)
from ..numerics.continuous_draws import draw_log_gammas
from ..numerics.count_draws import MAX_SUBSET_SHARE, invert_by_search, invert_poisson, is_searchable, search_where
from ..numerics.streams import RandomStreams
from .count_scores import look_up_negative_binomial_scores
from .counts import Counts
from .domain import MEAN_COUNT, POSITIVE, Domain
from .mean_dispersion import compute_dispersion
from .sample import LogTails, Sample

_DISPERSION = Domain("between 0 and 1e12", 0, 1e12)
_MIN_DISPERSION = 1e-40  # a dispersion that no double can tell from 0
# The mean^2 / variance from which a table is quicker than the fraction, with one dispersion and with one for each row.
_MAX_SHARED_SHAPE, _MAX_UNSHARED_SHAPE = 8, 1e4
_MAX_SEARCHED_ZERO_PROBABILITY = 0.99  # beyond it, too few bits of a uniform are left for the positive counts


class NegativeBinomial(Counts):
    """Negative binomial distribution with variance ``mean + dispersion * mean**2``.

    Equal to ``scipy.stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))``.

    Parameters
    ----------
    mean : array_like
        The mean, from 0 to 1e15.
    dispersion : array_like
        From 0, which is the Poisson distribution, to 1e12.

    Examples
    --------
    >>> float(NegativeBinomial(mean=1.0, dispersion=1.0).sf(0))  # geometric
    0.5
    """

    name = "negative_binomial"

    def __init__(self, mean: ArrayLike, dispersion: ArrayLike) -> None:
        self.initialize_parameters(
            mean=MEAN_COUNT.validate("mean", mean), dispersion=_DISPERSION.validate("dispersion", dispersion)
        )

    @classmethod
    def from_moments(cls, mean: ArrayLike, variance: ArrayLike) -> Self:
        """Build the distribution with the given moments.

        Parameters
        ----------
        mean, variance : array_like
            One value for all rows, or one per row.

        Returns
        -------
        NegativeBinomial

        Examples
        --------
        >>> round(float(NegativeBinomial.from_moments(10, 25).dispersion), 4)
        0.15
        """
        ratio = Domain("at least 1", 1).validate("variance / mean", compute_dispersion(mean, variance, 1.0))
        return cls(mean, (ratio - 1) / POSITIVE.validate("mean", mean))

    @cached_property
    def effective_dispersion(self) -> FloatArray:
        return np.maximum(self.dispersion, _MIN_DISPERSION)

    @cached_property
    def _size(self) -> FloatArray:
        return 1 / self.effective_dispersion

    @cached_property
    def _odds(self) -> FloatArray:
        return self.effective_dispersion * self.mean

    @property
    def variance(self) -> FloatArray:
        return self.mean * (1 + self._odds)

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        return (1 + 2 * self._odds) / np.sqrt(self.variance)

    @cached_property
    def log_atom_mass(self) -> FloatArray:
        return elementary.log1p(self._odds) * -self._size

    @cached_property
    def _probabilities(self) -> tuple[FloatArray, FloatArray]:
        success = 1 / (1 + self._odds)
        return success, self._odds * success

    def get_recursion_coefficients(self) -> tuple[FloatLike, FloatArray]:
        failure = self._probabilities[1]
        return failure, failure * (self._size - 1)

    @property
    def quadratic_coefficient(self) -> FloatLike:
        return self.dispersion

    def look_up_scores(self, y: FloatArray) -> FloatArray:
        return look_up_negative_binomial_scores(y, self.log_mean, self.effective_dispersion, self.tables)

    def is_fraction_quicker(self) -> bool:
        dispersion = np.atleast_2d(self.effective_dispersion)[0]
        shapes = 1 / (dispersion + 1 / (1 + np.atleast_2d(self.mean)[0]))
        return bool(shapes.mean() < (_MAX_SHARED_SHAPE if dispersion.size == 1 else _MAX_UNSHARED_SHAPE))

    def get_odds_and_size(self) -> tuple[FloatArray, FloatLike]:
        return self._odds, self._size

    def compute_incomplete_tails(self, y: FloatArray) -> LogTails:
        return self.replace_zero_tails(
            y,
            apply_elementwise(incomplete.compute_beta_log_tails, 2, self._size, y + 1, *self._probabilities),
        )

    def compute_log_density(self, sample: Sample) -> FloatArray:
        y = np.maximum(sample.y, 1)
        term = apply_elementwise(incomplete.compute_log_binomial_terms, 1, self._size, y, *self._probabilities)[0]
        return np.where(sample.y > 0, term - elementary.log1p(y * self.effective_dispersion), self.log_atom_mass)

    def compute_deviance(self, sample: Sample) -> FloatArray:
        y, phi = sample.y, self.effective_dispersion
        current = np.where(y > 0, y * elementary.log(y / self.mean), 0.0)
        growth = np.where(
            y > self.mean / 2,
            elementary.log1p(phi * (y - self.mean) * self._probabilities[0]),
            elementary.log1p(phi * y) - elementary.log1p(self._odds),
        )
        return 2 * (current - (y + 1 / phi) * growth)

    @cached_property
    def _is_too_wide_to_search(self) -> BoolArray:
        return ~is_searchable(self.mean, self.variance)

    def draw(self, streams: RandomStreams) -> Sample:
        uniforms, seeds = streams.draw_uniform(), streams.draw_seeds().reshape(streams.shape)
        is_wide = as_tile(self._is_too_wide_to_search, streams.shape) > 0
        if is_wide.all():
            return Sample(invert_poisson(uniforms, self.mean * _draw_mixing_factor(self.effective_dispersion, seeds)))
        recursion = self.zero_probability, *self.get_recursion_coefficients()
        counts = search_where(uniforms, ~is_wide, lambda *values: values, *recursion)
        if (columns := find_columns(is_wide, MAX_SUBSET_SHARE)).size:
            mean, dispersion, seeds, uniforms, is_wide = (
                take_columns(values, columns)
                for values in (self.mean, self.effective_dispersion, seeds, uniforms, is_wide)
            )
            mixed = invert_poisson(uniforms, (mean * is_wide) * _draw_mixing_factor(dispersion, seeds))
            if columns.size < streams.shape[1]:
                put_columns(counts, columns, mixed + counts.take(columns, axis=1))
            else:
                counts += mixed
        return Sample(counts)

    def draw_positive(self, streams: RandomStreams) -> Sample:
        uniforms, zero = streams.draw_uniform(), self.zero_probability
        randomness = uniforms, streams.draw_seeds().reshape(streams.shape), streams.draw_uniform()
        is_mixed = self._is_too_wide_to_search | (zero > _MAX_SEARCHED_ZERO_PROBABILITY)
        is_mixed = as_tile(is_mixed, streams.shape) > 0
        if is_mixed.all():
            return Sample(self._draw_mixed_positive(*randomness))
        first, targets = np.maximum(zero, is_mixed), zero + (1 - zero) * uniforms
        counts = np.maximum(invert_by_search(targets, first, *self.get_recursion_coefficients()), 1)
        if (columns := np.flatnonzero(is_mixed.any(axis=0))).size:
            mixed = self._take_columns(columns)._draw_mixed_positive(
                uniforms[:, columns], randomness[1].take(columns, axis=1), randomness[2].take(columns, axis=1)
            )
            counts[:, columns] = np.where(is_mixed[:, columns], mixed, counts[:, columns])
        return Sample(counts)

    def _draw_mixed_positive(self, uniforms: FloatArray, seeds: IntArray, later_uniforms: FloatArray) -> FloatArray:
        """In a mixed Poisson process: the time of the first event, the rate given that time, the later events."""
        dispersion = self.effective_dispersion
        elapsed = elementary.expm1(-dispersion * elementary.log1p(uniforms * elementary.expm1(self.log_atom_mass)))
        rate = (1 + dispersion) / (1 + elapsed) * _draw_mixing_factor(dispersion / (1 + dispersion), seeds)
        return 1 + invert_poisson(later_uniforms, rate * np.maximum(self.mean - elapsed / dispersion, 0))


def _draw_mixing_factor(variance: FloatArray, seeds: IntArray) -> FloatArray:
    """Gamma draws with mean 1."""
    # The sampler's test loses its digits at smaller variances, which no count can show anyway.
    shape = 1 / np.maximum(variance, 1e-13)
    return elementary.exp(draw_log_gammas(seeds, shape) * np.sqrt(variance * shape))
