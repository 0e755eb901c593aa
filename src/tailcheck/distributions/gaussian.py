"""The Gaussian distribution."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..numerics.arrays import TINY, FloatArray, as_kernel_array, ignore_float_errors
from ..numerics.jit import log1mexp
from ..numerics.streams import RandomStreams
from .base import Distribution
from .domain import NUMBER, POSITIVE, REAL
from .layer_means import StopLoss
from .mean_dispersion import MeanDispersionDistribution
from .sample import LogTails, PitInterval, Sample
from .truncated import Moments, Truncated

NORMAL_TAIL_ERROR = 5e-13  # relative, out to where the tail underflows


def standardize_values(values: FloatArray, mean: FloatArray, variance: FloatArray) -> FloatArray:
    difference = np.asarray(values - mean)
    is_full = difference.shape == np.broadcast(difference, variance).shape
    return np.multiply(difference, 1 / np.sqrt(variance), out=difference if is_full else None)[()]


class TransformedNormal(MeanDispersionDistribution):
    """A distribution that `standardize` turns into the standard normal."""

    def standardize(self, sample: Sample) -> FloatArray:
        raise NotImplementedError

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        z = self.standardize(Sample(y))
        return special.log_ndtr(z), special.log_ndtr(-z)

    def compute_deviance(self, sample: Sample) -> FloatArray:
        return self.standardize(sample) ** 2

    def compute_deviance_signs(self, sample: Sample) -> FloatArray:
        return self.standardize(sample)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        return -0.5 * (self.compute_deviance(sample) + np.log(2 * np.pi * self.dispersion))

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return PitInterval(as_kernel_array(self.standardize(sample)))

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        return self._evaluate_tail(threshold, is_upper=True)

    def _evaluate_tail(self, y: ArrayLike, is_upper: bool) -> FloatArray:
        return special.ndtr(self._compute_tail_score(y, is_upper))

    def _evaluate_log_tail(self, y: ArrayLike, is_upper: bool) -> FloatArray:
        return special.log_ndtr(self._compute_tail_score(y, is_upper))

    @ignore_float_errors
    def _compute_tail_score(self, y: ArrayLike, is_upper: bool) -> FloatArray:
        values = self.validate_argument("y", y, NUMBER)
        z = self.standardize(Sample(values if self.support is REAL else np.maximum(values, 0)))
        return -z if is_upper else z


class Gaussian(TransformedNormal):
    """Gaussian distribution with variance ``dispersion``.

    Parameters
    ----------
    mean : array_like
        The mean.
    dispersion : array_like
        The variance.

    Examples
    --------
    >>> float(Gaussian(mean=3.0, dispersion=4.0).cdf(3.0))
    0.5
    """

    name = "gaussian"
    support = REAL

    def __init__(self, mean: ArrayLike, dispersion: ArrayLike) -> None:
        self.initialize_parameters(
            mean=REAL.validate("mean", mean), dispersion=POSITIVE.validate("dispersion", dispersion)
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
        Gaussian

        Examples
        --------
        >>> round(float(Gaussian.from_moments(10, 25).dispersion), 4)
        25.0
        """
        return cls(mean, POSITIVE.validate("variance", variance))

    @property
    def variance(self) -> FloatArray:
        return np.broadcast_to(self.dispersion, self.shape)[()]

    @property
    def skewness(self) -> FloatArray:
        return np.zeros(self.shape)[()]

    def standardize(self, sample: Sample) -> FloatArray:
        return standardize_values(sample.y, self.mean, self.dispersion)

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray:
        return np.add(self.mean, np.sqrt(self.dispersion) * z)

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        z = self.standardize(Sample(y))
        excess = np.sqrt(self.dispersion / (2 * np.pi)) * np.exp(-z * z / 2)
        return StopLoss.from_terms((self.mean - y) * special.ndtr(-z), excess, NORMAL_TAIL_ERROR)

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample(self.compute_closed_quantile(streams.draw_normal()))

    def positive(self) -> Distribution:
        return TruncatedGaussian(self)


class TruncatedGaussian(Truncated[Gaussian]):
    """The Gaussian distribution given Y > 0. It loses a half-line, not an atom."""

    @cached_property
    def log_positive_probability(self) -> FloatArray:
        return self.base.logsf(0.0)

    def compute_moments(self) -> Moments:
        scale = np.sqrt(self.base.dispersion)
        cut = -self.base.mean / scale
        # Successive moment ratios E[X^k] / E[X^(k-1)] of X = Y / scale obey r_k = k / (cut + r_(k+1)).
        # Run forwards that cancels for a far cut, so there it runs backwards.
        first = np.sqrt(2 / np.pi) / special.erfcx(cut / np.sqrt(2)) - cut
        ratios = [np.zeros(np.shape(cut))]
        for k in range(80, 0, -1):
            ratios.append(k / (np.maximum(cut, 3) + ratios[-1]))
        r1, r2, r3 = ratios[-1], ratios[-2], ratios[-3]
        hazard = first + cut
        mean = np.where(cut > 3, r1, first)
        variance = np.where(cut > 3, r1 * (r2 - r1), 1 - hazard * first)
        third = np.where(cut > 3, r1 * (r2 * r3 - 3 * r1 * r2 + 2 * r1 * r1), hazard * (first * first - variance))
        return (scale * mean)[()], (scale**2 * variance)[()], (third / variance**1.5)[()]

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        cdf, sf = super().compute_log_tails(y)
        # Close to 0 the difference of tails cancels, and the midpoint rule is exact instead.
        width = y / np.sqrt(self.base.dispersion)
        is_close = width * np.maximum(1, np.abs(self.base.standardize(Sample(y)))) < 1e-4
        midpoint_cdf = np.log(y) + self.compute_log_density(Sample(y / 2))
        return np.where(is_close, midpoint_cdf, cdf), np.where(is_close, log1mexp(midpoint_cdf), sf)

    def draw(self, streams: RandomStreams) -> Sample:
        z = -special.ndtri_exp(np.log(streams.draw_uniform()) + self.log_positive_probability)
        return Sample(np.maximum(self.base.compute_closed_quantile(z), TINY))

    def compute_deviance(self, sample: Sample) -> FloatArray:
        return self.base.compute_deviance(sample)
