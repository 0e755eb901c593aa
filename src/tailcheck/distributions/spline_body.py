"""The body of a calibrated distribution: a monotone spline from the normal score to the standardised log response."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy import special

from ..numerics import elementary, jit
from ..numerics.arrays import FloatArray, FloatLike, apply_elementwise, select_where
from ..numerics.jit import kernel

LOG_NORMAL_CONSTANT = -0.5 * math.log(2 * math.pi)

_NODE_COUNT = 8
_NODES, _WEIGHTS = (np.array(legendre.leggauss(_NODE_COUNT)) + np.array([[1], [0]])) / 2  # on [0, 1]
_INTERPOLATION_POINTS = chebyshev.chebpts1(14)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_INTERPOLATION_POINTS, _INTERPOLATION_POINTS.size - 1))


@dataclass(frozen=True, eq=False)
class SplineBody:
    """Z = Q(T) for a standard normal T up to `last_score`, with one Q for each replicate.

    Between the two scores Q is a quadratic B-spline on equal segments. Below them Z has an exponential tail, which is
    a power law in the response. The density is continuous. `replicate` arguments index `control_points`.
    """

    first_score: float
    last_score: float
    control_points: FloatArray  # (replicates, segments + 2), increasing

    @cached_property
    def step(self) -> float:
        return (self.last_score - self.first_score) / int(self.control_points.shape[1] - 2)

    @cached_property
    def knots(self) -> FloatArray:
        """Q at the ends of the segments."""
        return (self.control_points[:, 1:] + self.control_points[:, :-1]) / 2

    @cached_property
    def increments(self) -> FloatArray:
        """The derivative of Q at the knots, per segment width."""
        return np.diff(self.control_points)

    @cached_property
    def log_lower_probability(self) -> float:
        return float(special.log_ndtr(self.first_score))

    def get_threshold(self, replicate: FloatArray) -> FloatArray:
        """The upper end of the body."""
        return np.asarray(self.knots[replicate.astype(np.intp), -1])

    def compute_quantile(self, score: FloatArray, replicate: FloatArray) -> FloatArray:
        """Q, which is constant above `last_score`."""
        z = self._apply_kernel(_evaluate_spline, 1, (score - self.first_score) / self.step, replicate)[0, ...]
        if (is_low := np.broadcast_to(score < self.first_score, z.shape)).any():
            start, scale = self._get_lower_tail(np.asarray(select_where(replicate, is_low)))
            z[is_low] = start + scale * (special.log_ndtr(select_where(score, is_low)) - self.log_lower_probability)
        return z

    def compute_score(self, z: FloatArray, replicate: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The inverse of Q, which is constant above the threshold, and the derivative of Q there."""
        result = self._apply_kernel(_invert_spline, 2, z, replicate)
        score, slope = np.asarray(self.first_score + self.step * result[0]), np.asarray(result[1] / self.step)
        if (is_low := np.asarray(result[0] == 0)).any():
            start, scale = self._get_lower_tail(np.asarray(select_where(replicate, is_low)))
            low = special.ndtri_exp(self.log_lower_probability + (select_where(z, is_low) - start) / scale)
            score[is_low], slope[is_low] = low, scale * _compute_reverse_hazard(low)
        return score, slope

    def integrate_exponential(self, exponent: FloatArray, lowest_score: FloatLike, replicate: FloatArray) -> FloatArray:
        """E[exp(exponent * (Z - threshold))] over the part of the body above `lowest_score`."""
        position, grid = (lowest_score - self.first_score) / self.step, np.array([self.first_score, self.step])
        total = apply_elementwise(
            lambda *flat: _integrate_spline(self.knots, self.increments, grid, *flat), 1, exponent, position, replicate
        )[0, ...]
        if (is_low := np.broadcast_to(np.less(position, 0), total.shape)).any():
            power, index = select_where(exponent, is_low), np.asarray(select_where(replicate, is_low))
            start, scale = self._get_lower_tail(index)
            log_fraction = special.log_ndtr(select_where(lowest_score, is_low)) - self.log_lower_probability
            whole = np.exp(self.log_lower_probability + power * (start - self.get_threshold(index))) / (
                1 + power * scale
            )
            total[is_low] -= whole * np.expm1(log_fraction * (1 + power * scale))
        return total

    def interpolate_exponential(self, exponent: FloatArray, replicate: FloatArray) -> FloatArray:
        """`integrate_exponential` over the whole body, for a tile, by interpolation in the log of the exponent."""
        logs = elementary.log(exponent)
        low, high = logs.min(axis=1, keepdims=True), logs.max(axis=1, keepdims=True)
        center, radius = (high + low) / 2, (high - low) / 2 + 1e-6
        values = self.integrate_exponential(np.exp(center + radius * _INTERPOLATION_POINTS), -np.inf, replicate)
        series = _TO_CHEBYSHEV @ np.log(values).T
        return elementary.exp(chebyshev.chebval((logs - center) / radius, series[..., None], tensor=False))

    def _get_lower_tail(self, replicate: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Where the exponential tail starts, and its scale."""
        index = replicate.astype(np.intp)
        return self.knots[index, 0], self.increments[index, 0] / (self.step * _compute_reverse_hazard(self.first_score))

    def _apply_kernel(self, function: SplineKernel, output_count: int, *arguments: FloatArray) -> FloatArray:
        return apply_elementwise(lambda *flat: function(self.knots, self.increments, *flat), output_count, *arguments)


type SplineKernel = Callable[[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray], None]


def _compute_reverse_hazard(score: FloatLike) -> FloatArray:
    """The normal density over the normal lower tail."""
    return np.asarray(math.sqrt(2 / math.pi) / special.erfcx(-score / math.sqrt(2)))


# In the kernels, a position counts segments from the first knot.


@kernel
def _evaluate_spline(
    knots: FloatArray, increments: FloatArray, positions: FloatArray, replicates: FloatArray, out: FloatArray
) -> None:
    segment_count = knots.shape[1] - 1
    for i in range(positions.size):
        b, position = int(replicates[i]), min(positions[i], segment_count) if positions[i] > 0 else 0.0
        k = min(int(position), segment_count - 1)
        u = position - k
        out[0, i] = knots[b, k] + u * (increments[b, k] + u * (increments[b, k + 1] - increments[b, k]) / 2)


@kernel
def _invert_spline(
    knots: FloatArray, increments: FloatArray, z: FloatArray, replicates: FloatArray, out: FloatArray
) -> None:
    segment_count = knots.shape[1] - 1
    for i in range(z.size):
        b, k, width = int(replicates[i]), 0, segment_count
        while width > 1:  # a binary search without branches
            half = width >> 1
            k += half * (knots[b, k + half] <= z[i])
            width -= half
        rise, first = max(min(z[i], knots[b, k + 1]) - knots[b, k], 0.0), increments[b, k]
        slope = math.sqrt(first * first + 2 * (increments[b, k + 1] - first) * rise)
        out[0, i], out[1, i] = k + 2 * rise / (first + slope), slope


@kernel
def _integrate_spline(
    knots: FloatArray, increments: FloatArray, grid: FloatArray, exponents: FloatArray, positions: FloatArray,
    replicates: FloatArray, out: FloatArray,
) -> None:  # fmt: skip
    segment_count, first_score, step = knots.shape[1] - 1, grid[0], grid[1]
    sums = jit.allocate_scratch(_NODE_COUNT, np.float64)
    for i in range(exponents.size):
        b, position = int(replicates[i]), min(positions[i], segment_count) if positions[i] > 0 else 0.0
        exponent = exponents[i]
        for j in range(_NODE_COUNT):
            sums[j] = 0.0
        for k in range(int(position), segment_count):
            start, base, first = max(position - k, 0.0), knots[b, k] - knots[b, segment_count], increments[b, k]
            curvature = (increments[b, k + 1] - first) / 2
            for j in range(_NODE_COUNT):
                u = start + (1 - start) * _NODES[j]
                score = first_score + step * (k + u)
                sums[j] += (1 - start) * jit.exp(exponent * (base + u * (first + u * curvature)) - score * score / 2)
        total = 0.0
        for j in range(_NODE_COUNT):
            total += sums[j] * _WEIGHTS[j]
        out[0, i] = total * step / math.sqrt(2 * math.pi)
