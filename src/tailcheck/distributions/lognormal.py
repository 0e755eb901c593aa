"""The lognormal distribution."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..numerics.streams import RandomStreams
from .domain import POSITIVE
from .gaussian import NORMAL_TAIL_ERROR, TransformedNormal, standardize_values
from .layer_means import StopLoss
from .mean_dispersion import compute_dispersion
from .sample import Sample


class LogNormal(TransformedNormal):
    """Lognormal distribution with variance ``mean**2 * (exp(dispersion) - 1)``.

    Parameters
    ----------
    mean : array_like
        E[Y], which is positive.
    dispersion : array_like
        The variance of log Y.

    Examples
    --------
    >>> round(float(LogNormal(mean=1.0, dispersion=2.0).ppf(0.5)), 6)  # exp(-1)
    0.367879
    """

    name = "lognormal"

    def __init__(self, mean: ArrayLike, dispersion: ArrayLike) -> None:
        self.initialize_parameters(
            mean=POSITIVE.validate("mean", mean), dispersion=POSITIVE.validate("dispersion", dispersion)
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
        LogNormal

        Examples
        --------
        >>> round(float(LogNormal.from_moments(10, 25).dispersion), 4)
        0.2231
        """
        return cls(mean, np.log1p(compute_dispersion(mean, variance, 2.0)))

    @cached_property
    def log_median(self) -> FloatArray:
        return np.subtract(np.log(self.mean), self.dispersion / 2)

    @cached_property
    def mean(self) -> FloatArray:
        return elementary.exp(self.log_median + self.dispersion / 2)

    @property
    @ignore_float_errors
    def variance(self) -> FloatArray:
        return np.square(self.mean * np.sqrt(np.expm1(self.dispersion)))

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        relative_variance = np.broadcast_to(np.expm1(self.dispersion), self.shape)
        return np.asarray((relative_variance + 3) * np.sqrt(relative_variance))

    @property
    def log_location_scale(self) -> tuple[FloatArray, FloatArray]:
        return self.log_median, np.sqrt(self.dispersion)

    def standardize(self, sample: Sample) -> FloatArray:
        return standardize_values(sample.log, self.log_median, self.dispersion)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        return super().compute_log_density(sample) - sample.log

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray:
        return np.exp(self.log_median + np.sqrt(self.dispersion) * z)

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        z = self.standardize(Sample(y))
        biased = self.mean * special.ndtr(np.sqrt(self.dispersion) - z)
        return StopLoss.from_terms(biased, -y * special.ndtr(-z), NORMAL_TAIL_ERROR)

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample.from_logs(np.sqrt(self.dispersion) * streams.draw_normal(), self.log_median)
