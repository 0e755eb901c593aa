"""Fay and Feuer's gamma interval for the expectation of a sum of few, skewed losses, and the test that inverts it.

The upper limit allows for one more loss of size `next_loss`. For equal losses both are the exact Poisson ones.
"""

import numpy as np
from scipy import special

from ..numerics.arrays import FloatArray, FloatLike, ignore_float_errors


def _get_gamma_moments(total: FloatLike, variance: FloatLike, next_loss: FloatLike) -> tuple[FloatArray, FloatArray]:
    """The mean and the shape of the gamma distribution behind the lower and the upper limit."""
    means = np.array([total, total + next_loss])
    return means, means**2 / np.array([variance, variance + next_loss**2])


@ignore_float_errors
def compute_total_limits(total: FloatLike, variance: FloatLike, next_loss: FloatLike, confidence: float) -> FloatArray:
    """The lower and the upper limit, on the first axis."""
    means, shapes = _get_gamma_moments(total, variance, next_loss)
    limits = means * special.gammaincinv(shapes.T, [(1 - confidence) / 2, (1 + confidence) / 2]).T / shapes
    return np.where((means > 0) & np.isfinite(shapes), limits, means)


@ignore_float_errors
def compute_total_pvalues(
    total: FloatArray, variance: FloatArray, next_loss: FloatArray, expected: FloatArray
) -> FloatArray:
    """Two-sided p-values for the hypothesis that each total has the expectation `expected`."""
    means, shapes = _get_gamma_moments(total, variance, next_loss)
    scaled = expected * shapes / means
    tails = np.fmin(special.gammainc(shapes[0], scaled[0]), special.gammaincc(shapes[1], scaled[1]))
    return np.asarray(np.fmin(2 * tails, 1))
