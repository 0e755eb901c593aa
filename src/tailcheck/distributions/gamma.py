"""The gamma distribution."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..numerics import elementary, incomplete
from ..numerics.arrays import FloatArray, FloatLike, apply_elementwise
from ..numerics.streams import RandomStreams
from .layer_means import StopLoss
from .power_variance import PowerVariance
from .sample import LogTails, Sample
from .unit_quantiles import look_up_positive_quantiles


class Gamma(PowerVariance):
    """Gamma distribution with variance ``dispersion * mean**2`` and skewness ``2 * sqrt(dispersion)``.

    Equal to ``scipy.stats.gamma(1 / dispersion, scale=mean * dispersion)``.

    Parameters
    ----------
    mean : array_like
        The mean, which is positive.
    dispersion : array_like
        One over the shape.

    Examples
    --------
    >>> round(float(Gamma(mean=2.0, dispersion=1.0).logsf(2000.0)), 9)
    -1000.0
    """

    name = "gamma"
    power = 2.0

    @cached_property
    def relative_variance(self) -> FloatArray:
        return self.dispersion

    @cached_property
    def log_relative_variance(self) -> FloatArray:
        return self.log_dispersion

    @staticmethod
    def compute_unit_tails(log_ratio: FloatArray, relative_variance: FloatArray, power: FloatLike = 2.0) -> LogTails:
        return apply_elementwise(incomplete.compute_gamma_log_tails, 2, 1 / relative_variance, log_ratio)

    def compute_log_peak(self, log_spread: FloatArray) -> FloatArray:
        return np.asarray(
            apply_elementwise(incomplete.compute_log_poisson_terms, 1, np.exp(-log_spread), 0.0)[0] - log_spread
        )

    def compute_log_density(self, sample: Sample) -> FloatArray:
        """The peak does not depend on the response, so it is computed once for each dispersion."""
        return self.compute_log_peak(self.log_dispersion) - 0.5 * self.compute_deviance(sample) - sample.log

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        sample = Sample(y)
        excess = self.dispersion * self.mean * elementary.exp(self.compute_log_density(sample) + sample.log)
        return StopLoss.from_terms((self.mean - y) * elementary.exp(self.compute_log_tails(y)[1]), excess)

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        return look_up_positive_quantiles(self, z)

    def draw_log_ratios(self, streams: RandomStreams, dtype: DTypeLike = float) -> NDArray[Any]:
        return streams.draw_log_gamma(1 / self.dispersion, dtype)
