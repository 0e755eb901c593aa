"""The distribution of a sum of unequal Bernoulli variables.

Exponential tilting moves the mean to the count that is asked for. The tilted distribution is so concentrated
that a few dozen values of its characteristic function give the masses near that count to rounding error. Small
problems are convolved directly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from ..errors import InputError
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.jit import get_row, kernel, log1mexp
from ..numerics.roots import find_roots
from .base import Distribution
from .binomial import Binomial
from .domain import COUNT, NUMBER, PROBABILITY
from .layer import Layer
from .sample import LogTails

_MAX_CONVOLUTION_TERMS, _MIN_CONVOLVED_TAIL = 2_500_000, 1e-280


@kernel
def _convolve_trials(probabilities: FloatArray, masses: FloatArray) -> None:
    """The masses after trial t are in row t % 2 of `masses`. The last column also holds all larger counts."""
    last, masses[0, 0] = masses.shape[1] - 1, 1.0
    for t in range(probabilities.size):
        q, before, after = probabilities[t], get_row(masses, t & 1, 0), get_row(masses, ~t & 1, 0)
        after[0], after[last] = (1 - q) * before[0], before[last] + q * before[last - 1]
        for k in range(1, last):
            after[k] = (1 - q) * before[k] + q * before[k - 1]


@kernel
def _multiply_characteristic_functions(
    minor_probabilities: FloatArray,
    real_step: FloatArray,
    imaginary_step: FloatArray,
    real: FloatArray,
    imaginary: FloatArray,
) -> None:
    for q in minor_probabilities:
        for j in range(real.size):
            a, b = q * real_step[j], q * imaginary_step[j]
            x, y = real[j], imaginary[j]
            real[j], imaginary[j] = x + (x * a - y * b), y + (x * b + y * a)


@dataclass(frozen=True, init=False, eq=False)
class PoissonBinomial:
    """The distribution of the number of successes among independent trials with unequal probabilities.

    Parameters
    ----------
    q : array_like
        The success probability of each trial, in one dimension.

    Attributes
    ----------
    mean, variance : float
        The moments of the number of successes.

    Examples
    --------
    >>> import tailcheck as tc
    >>> round(float(tc.PoissonBinomial([0.2, 0.1, 0.1, 0.05, 0.05]).sf(1)), 6)
    0.077455
    """

    mean: float
    variance: float
    _certain_count: int
    _q: FloatArray  # a copy of the probabilities strictly between 0 and 1

    def __init__(self, q: ArrayLike) -> None:
        probabilities = np.atleast_1d(PROBABILITY.validate("q", q))
        if probabilities.ndim != 1:
            raise InputError(f"q must be one list of probabilities, but it has shape {probabilities.shape}.")
        vars(self).update(
            mean=float(probabilities.sum()),
            variance=float((probabilities * (1 - probabilities)).sum()),
            _certain_count=int(np.count_nonzero(probabilities == 1)),
            _q=probabilities[(probabilities > 0) & (probabilities < 1)],
        )

    def __repr__(self) -> str:
        return f"PoissonBinomial(mean={self.mean:g}, variance={self.variance:g})"

    def logpmf(self, k: ArrayLike) -> FloatArray:
        """log P(N = k)."""
        counts = NUMBER.validate("k", k) - self._certain_count
        in_support = (counts >= 0) & (counts <= self._q.size) & (counts == np.floor(counts))
        result = np.full(counts.shape, -np.inf)
        result[in_support] = (
            self._binomial.logpdf(counts[in_support])
            if self._binomial
            else self._compute_log_probabilities(counts[in_support])[0]
        )
        return result[()]

    def logcdf(self, k: ArrayLike) -> FloatArray:
        """log P(N <= k)."""
        log_cdf: FloatArray = self.compute_log_tails(k)[0]
        return log_cdf

    def logsf(self, k: ArrayLike) -> FloatArray:
        """log P(N > k)."""
        log_sf: FloatArray = self.compute_log_tails(k)[1]
        return log_sf

    def pmf(self, k: ArrayLike) -> FloatArray:
        """P(N = k)."""
        return np.exp(self.logpmf(k))

    def cdf(self, k: ArrayLike) -> FloatArray:
        """P(N <= k)."""
        return np.exp(self.logcdf(k))

    def sf(self, k: ArrayLike) -> FloatArray:
        """P(N > k), strictly."""
        return np.exp(self.logsf(k))

    def limited_mean(self, limit: ArrayLike) -> FloatArray:
        """E[min(N, limit)]."""
        return self._as_distribution().limited_mean(limit)

    def layer_mean(self, lower: ArrayLike | Layer, upper: ArrayLike | None = None) -> FloatArray:
        """E[min(N, upper) - min(N, lower)]."""
        return self._as_distribution().layer_mean(lower, upper)

    def tail_mean(self, level: ArrayLike) -> FloatArray:
        """The mean of the quantiles above `level`."""
        return self._as_distribution().tail_mean(level)

    def _as_distribution(self) -> Distribution:
        return _SuccessCount.from_valid(source=self, shape=(), max_count=float(self._certain_count + self._q.size))

    def compute_log_tails(self, k: ArrayLike) -> FloatArray:
        """log P(N <= k) and log P(N > k), stacked on the first axis."""
        counts = np.floor(NUMBER.validate("k", k)) - self._certain_count
        result = np.where([counts >= self._q.size, counts < self._q.size], 0.0, -np.inf)
        in_support = (counts >= 0) & (counts < self._q.size)
        if (tails := self._sum_log_tails(counts[in_support])) is not None:
            result[:, in_support] = tails
            return result
        if binomial := self._binomial:
            result[:, in_support] = binomial.compute_incomplete_tails(counts[in_support])
            return result
        upper = counts[in_support] + 0.5 > self.mean - self._certain_count
        logs = self._compute_log_probabilities(counts[in_support] + upper)
        tail = np.minimum(np.where(upper, logs[2], logs[1]), 0)
        result[:, in_support] = np.where([upper, ~upper], log1mexp(tail), tail)
        return result

    def _sum_log_tails(self, counts: FloatArray) -> FloatArray | None:
        """Both tails by direct convolution. None if that is too much work, or if a tail underflows."""
        if (size := int(counts.max(initial=0)) + 2) * self._q.size > _MAX_CONVOLUTION_TERMS:
            return None
        masses, indices = np.zeros((2, size)), counts.astype(np.intp)
        _convolve_trials(self._q, masses)
        masses = masses[self._q.size % 2]
        tails = np.array([masses.cumsum()[indices], masses[::-1].cumsum()[size - 2 - indices]])
        if not tails.min(initial=1) > _MIN_CONVOLVED_TAIL:
            return None
        return np.where(tails < 0.5, np.log(tails), np.log1p(-np.minimum(tails[::-1], 0.6)))

    @property
    def _binomial(self) -> Binomial | None:
        """The equivalent binomial distribution, if all probabilities in (0, 1) are equal."""
        if self._q.size and self._q.min() != self._q.max():
            return None
        return Binomial(self._q[0] if self._q.size else 0.5, self._q.size)

    @ignore_float_errors
    def _compute_log_probabilities(self, counts: FloatArray) -> FloatArray:
        """The logs of P(N = k), P(N <= k) and P(N >= k). Only the tail away from the mean is valid."""
        unique_counts, inverse = np.unique(counts, return_inverse=True)
        result, log_odds = np.empty((3, unique_counts.size)), np.log(self._q / (1 - self._q))
        start_index = 0
        while start_index < unique_counts.size:
            first, masses, tilt, log_scale = self._compute_tilted_masses(log_odds, unique_counts[start_index])
            index = (unique_counts[start_index:] - first).astype(int)
            is_accurate = masses[np.minimum(index, masses.size - 1)] > 1e-3 * masses.max()
            # One tilt serves the neighbouring counts too, as far as their tilted masses are accurate.
            index = index[: max(1, int(np.argmin(np.append(is_accurate & (index < masses.size), False))))]
            logs = (
                np.log(np.maximum(masses, 0))
                + log_scale
                - tilt * (first + np.arange(masses.size) - unique_counts[start_index])
            )
            sums = logs, np.logaddexp.accumulate(logs), np.logaddexp.accumulate(logs[::-1])[::-1]
            result[:, start_index : start_index + index.size] = [values[index] for values in sums]
            # A tail is only accurate on the side that the tilt points to.
            accurate_count = (
                index.size if tilt >= 0 else max(1, int(np.sum(first + index <= self.mean - self._certain_count)))
            )
            start_index += accurate_count
        return result[:, inverse]

    def _compute_tilted_masses(self, log_odds: FloatArray, count: float) -> tuple[int, FloatArray, float, float]:
        """The first count of a window, the tilted masses there, the tilt, and the log factor that undoes it."""
        n, mean = log_odds.size, self._q.sum()
        target_mean = min(max(count, 0.3), n - 0.3)

        def compute_residual(tilt: FloatArray, _: IntArray) -> FloatArray:
            tilted_mean = (1 / (1 + np.exp(-log_odds - tilt[0]))).sum()
            return np.array([special.logit(tilted_mean / n) - special.logit(target_mean / n)])

        start = special.logit(target_mean / n) - special.logit(min(mean / n, 1 - 1e-16))
        limits = (0.0, 2000.0) if count > mean else (-2000.0, 0.0)
        tilt = float(find_roots(compute_residual, np.array([start]), 1.0, limits, 0.05 / np.sqrt(target_mean + 1))[0])
        shifted = log_odds + tilt
        is_likely, odds = shifted > 0, np.exp(-np.abs(shifted))
        minor_probabilities = odds / (1 + odds)
        # Likely trials count as a certain success minus a rare failure, which keeps every factor near 1.
        likely_count = int(np.count_nonzero(is_likely))
        log_base = np.where(is_likely, np.log(self._q), np.log1p(-self._q)).sum()
        log_scale = log_base + np.log1p(odds).sum() + tilt * (likely_count - count)
        variance = float((minor_probabilities * (1 - minor_probabilities)).sum())
        size = fft.next_fast_len(int(20 * np.sqrt(variance)) + 64, real=True)
        angles = 2 * np.pi * np.arange(size // 2 + 1) / size
        angles = angles[variance * (1 - np.cos(angles)) < 42]  # the rest are below exp(-42)
        first = round(count) - size // 2
        spectrum = np.exp(-2j * np.pi * ((likely_count - first) * np.arange(angles.size) % size) / size)
        for trials, sign in ((minor_probabilities[~is_likely], -1.0), (minor_probabilities[is_likely], 1.0)):
            real, imaginary = np.ones(angles.size), np.zeros(angles.size)
            _multiply_characteristic_functions(
                trials, -2 * np.sin(angles / 2) ** 2, sign * np.sin(angles), real, imaginary
            )
            spectrum *= real + 1j * imaginary
        masses = fft.irfft(spectrum, size)
        return max(first, 0), masses[max(-first, 0) : n + 1 - first], tilt, log_scale


class _SuccessCount(Distribution):
    """A `PoissonBinomial` as a distribution of one row, for the general quantiles and layer means."""

    support = COUNT
    discrete = True
    source: PoissonBinomial
    max_count: float

    @cached_property
    def mean(self) -> FloatArray:
        return np.asarray(self.source.mean)

    @property
    def variance(self) -> FloatArray:
        return np.asarray(self.source.variance)

    @property
    def skewness(self) -> FloatArray:
        return np.zeros(())  # it only starts the search for a quantile

    @property
    def upper_bound(self) -> float:
        return self.max_count

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        return self.source.compute_log_tails(y)

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return self
