"""The inverse Gaussian distribution."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..numerics import elementary, jit
from ..numerics.arrays import FloatArray, FloatLike, apply_elementwise, ignore_float_errors
from ..numerics.continuous_draws import draw_log_inverse_gaussians
from ..numerics.jit import CHUNK_SIZE, allocating_kernel, interleave_iterations, subroutine
from ..numerics.normal_intervals import compute_mills_ratio
from ..numerics.row_arithmetic import add_row
from ..numerics.streams import RandomStreams
from .layer_means import StopLoss
from .power_variance import PowerVariance
from .sample import LogTails, Sample
from .unit_quantiles import look_up_positive_quantiles

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class InverseGaussian(PowerVariance):
    """Inverse Gaussian distribution with variance ``dispersion * mean**3``.

    Equal to ``scipy.stats.invgauss(mean * dispersion, scale=1 / dispersion)``.

    Parameters
    ----------
    mean : array_like
        The mean, which is positive.
    dispersion : array_like
        One over the shape, lambda.

    Examples
    --------
    >>> float(InverseGaussian.from_moments(mean=10, variance=25).skewness)
    1.5
    """

    name = "inverse_gaussian"
    power = 3.0

    @cached_property
    @ignore_float_errors
    def relative_variance(self) -> FloatArray:
        return self.dispersion * self.mean

    @cached_property
    def log_relative_variance(self) -> FloatArray:
        if self.log_mean_parts is None or np.shape(self.log_dispersion)[1:] != (1,):
            return self.log_dispersion + self.log_mean
        return add_row(self.log_mean_parts[1], self.log_mean_parts[0], self.log_dispersion)

    @staticmethod
    def compute_unit_tails(log_ratio: FloatArray, relative_variance: FloatArray, power: FloatLike) -> LogTails:
        return apply_elementwise(_compute_tails, 2, log_ratio, relative_variance)

    def compute_log_peak(self, log_spread: FloatArray) -> FloatArray:
        return np.asarray(-0.5 * (np.log(2 * np.pi) + log_spread))

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        # The size-biased distribution is that of mean**2 / Y.
        log_ratio = self.compute_log_ratio(Sample(y))
        biased = self.compute_ratio_tails(-log_ratio, False)[0]
        tail = self.compute_ratio_tails(log_ratio, False)[1]
        return StopLoss.from_terms(self.mean * elementary.exp(biased), -y * elementary.exp(tail))

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        return look_up_positive_quantiles(self, z)

    def draw_log_ratios(self, streams: RandomStreams, dtype: DTypeLike = float) -> NDArray[Any]:
        return draw_log_inverse_gaussians(streams.draw_seeds().reshape(streams.shape), self.relative_variance, dtype)


@subroutine
def _compute_mills_slope(t: float) -> float:
    """Minus the derivative of Mills' ratio."""
    r = 1 / (t * t)
    return (
        r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))
        if t > 40
        else 1 - t * compute_mills_ratio(t)
    )


@allocating_kernel
def _compute_tails(log_ratio: FloatArray, relative_variance: FloatArray, out: FloatArray) -> None:
    """With Mills' ratio R, the tails are pdf(z) (R(-z) + R(z + gap)) and pdf(z) (R(z) - R(z + gap)).

    So the factor exp(2 / relative_variance) of the textbook form never appears.
    """
    work = np.empty((3, CHUNK_SIZE))
    z, gap, log_factor = work[0], work[1], work[2]
    for start in range(0, log_ratio.size, CHUNK_SIZE):
        ratio, spread = log_ratio[start : start + CHUNK_SIZE], relative_variance[start:]
        lower, upper = out[0, start:], out[1, start:]
        for i in range(ratio.size):
            excess, per = jit.expm1(abs(ratio[i]) / 2), 1 / math.sqrt(spread[i])
            inverse = 1 / (1 + excess)
            z[i] = excess * (1 + inverse) * (per if ratio[i] > 0 else -per)
            gap[i] = 2 * per * (inverse if ratio[i] > 0 else 1 + excess)
            interleave_iterations()
        for i in range(ratio.size):
            near, mirror = compute_mills_ratio(z[i] if z[i] > -0.5 else -z[i]), compute_mills_ratio(z[i] + gap[i])
            log_factor[i] = jit.log(near - mirror if z[i] > -0.5 else near + mirror)
            interleave_iterations()
        for i in range(ratio.size):
            if gap[i] < 0.01 * max(z[i], 1) and z[i] > -0.5:  # the difference cancels, so integrate the derivative
                total = 0.0
                for k in range(_NODES.size):
                    total += _WEIGHTS[k] * _compute_mills_slope(z[i] + gap[i] * (_NODES[k] + 1) / 2)
                log_factor[i] = math.log(gap[i] / 2) + math.log(total)
        for i in range(ratio.size):
            tail = -math.inf if abs(z[i]) > 1e154 else log_factor[i] - 0.5 * (z[i] * z[i] + math.log(2 * math.pi))
            other = jit.compute_log_complement(tail)
            lower[i], upper[i] = (other, tail) if z[i] > -0.5 else (tail, other)
            interleave_iterations()
