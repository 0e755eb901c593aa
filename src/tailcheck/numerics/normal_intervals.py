"""Probabilities of intervals of the standard normal distribution, in SIMD and without underflow in the tails."""

import math

import numpy as np
from scipy import special

from . import jit
from .arrays import FloatArray, allocate_aligned, apply_tilewise, as_tile
from .jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    interleave_iterations,
    kernel,
    subroutine,
)
from .normal import compute_normal_quantiles

MAX_SCORE = 1e100  # stands for infinity, whose square would give inf - inf
_TAILS_SIZE = 3 * CHUNK_SIZE


def _compute_scaled_mills_ratio(position: FloatArray) -> FloatArray:
    shifted = 7 / (position + 1)
    return np.asarray(shifted * np.sqrt(np.pi / 2) * special.erfcx((shifted - 4) / np.sqrt(2)))


_mills_series = jit.create_interpolant(_compute_scaled_mills_ratio, 23)


@inlined
def compute_mills_ratio(t: float) -> float:
    """Mills' ratio of the normal distribution, for t from -0.5 up."""
    inverse = 1 / (t + 4)
    return inverse * _mills_series(7 * inverse - 1)


@inlined
def _clip_score(z: float) -> float:
    z = -MAX_SCORE if z < -MAX_SCORE else z
    return MAX_SCORE if z > MAX_SCORE else z


@inlined
def _compute_density(z: float, reference: float) -> float:
    """The density at `z`, times exp(reference**2 / 2)."""
    exponent = 0.5 * (reference - z) * (reference + z)
    # Exactly 0 far out, since products with subnormal numbers are slow.
    return 0.0 if exponent < -300 else jit.exp(exponent) * (1 / math.sqrt(2 * math.pi))


@inlined
def _join_tails(low: float, high: float, low_tail: float, high_tail: float) -> float:
    """The probability between two scores, from the smaller tail at each."""
    return low_tail - high_tail if low > 0 else high_tail - low_tail if high <= 0 else 1 - low_tail - high_tail


@subroutine
def _fill_tails(scores: Pointer, reference: Pointer, size: int, densities: Pointer, tails: Pointer) -> None:
    """The densities and the smaller tails, both times exp(reference**2 / 2)."""
    for i in range(size):
        densities[i] = _compute_density(_clip_score(scores[i]), reference[i])
        interleave_iterations()
    for i in range(size):
        tails[i] = densities[i] * compute_mills_ratio(abs(scores[i]))
        interleave_iterations()


@kernel
def _fill_edge_weights(low: FloatArray, high: FloatArray, low_weights: FloatArray, high_weights: FloatArray) -> None:
    reference, tails = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(_TAILS_SIZE, np.float64)
    for b in range(len(low_weights)):
        for first in range(0, low.shape[1], CHUNK_SIZE):
            x, y, size = get_row(low, b, first), get_row(high, b, first), min(CHUNK_SIZE, low.shape[1] - first)
            f, g = get_row(low_weights, b, first), get_row(high_weights, b, first)
            for i in range(size):
                reference[i] = _clip_score(x[i] if x[i] > 0 else y[i] if y[i] < 0 else 0.0)
            for k in range(2):
                _fill_tails(y if k else x, reference, size, g if k else f, get_pointer(tails, k * CHUNK_SIZE))
            for i in range(size):
                inverse = 1 / _join_tails(x[i], y[i], tails[i], tails[CHUNK_SIZE + i])
                f[i], g[i] = f[i] * inverse, g[i] * inverse


def compute_edge_weights(low: FloatArray, high: FloatArray) -> FloatArray:
    """The density at `low` and at `high` over the probability between them, on the first axis."""
    shape = np.broadcast_shapes(low.shape, high.shape)
    out = allocate_aligned((2, *shape))
    _fill_edge_weights(as_tile(low, shape), as_tile(high, shape), *out)
    return out


@kernel
def _subtract_products(a: FloatArray, x: FloatArray, b: FloatArray, y: FloatArray, out: FloatArray) -> None:
    for r in range(len(out)):
        first, second, target = get_row(a, r, 0), get_row(b, r, 0), get_row(out, r, 0)
        first_factor, second_factor = get_row(x, r, 0), get_row(y, r, 0)
        for i in range(out.shape[1]):
            target[i] = first[i] * first_factor[i] - second[i] * second_factor[i]


def differentiate_log_interval(weights: FloatArray, low_slope: FloatArray, high_slope: FloatArray) -> FloatArray:
    """The slope of an interval's log probability, from its `compute_edge_weights` and the slopes of its ends."""
    return apply_tilewise(_subtract_products, weights[1], high_slope, weights[0], low_slope)


@kernel
def _fill_hazards(scores: FloatArray, out: FloatArray) -> None:
    reference, densities = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    for b in range(len(out)):
        for first in range(0, out.shape[1], CHUNK_SIZE):
            z, hazard = get_row(scores, b, first), get_row(out, b, first)
            size = min(CHUNK_SIZE, out.shape[1] - first)
            for i in range(size):
                reference[i] = _clip_score(z[i]) if z[i] > 0 else 0.0
            _fill_tails(z, reference, size, densities, hazard)
            for i in range(size):
                hazard[i] = densities[i] / (hazard[i] if z[i] > 0 else 1 - hazard[i])


def compute_normal_hazard(scores: FloatArray) -> FloatArray:
    """The density over the upper tail."""
    return apply_tilewise(_fill_hazards, scores)


@kernel
def _fill_conditional_intervals(
    start: FloatArray, low: FloatArray, high: FloatArray, is_truncated: bool, is_point: bool, out: FloatArray
) -> None:
    reference, densities = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    tails, (_, replicate_count, row_count) = allocate_scratch(_TAILS_SIZE, np.float64), out.shape
    low_tail, high_tail = get_pointer(tails, CHUNK_SIZE), get_pointer(tails, (2 - is_point) * CHUNK_SIZE)
    for b in range(replicate_count):
        for first in range(0, row_count, CHUNK_SIZE):
            s, x, y = get_row(start, b, first), get_row(low, b, first), get_row(high, b, first)
            size, below = min(CHUNK_SIZE, row_count - first), get_pointer(out, b * row_count + first)
            mass, above = get_pointer(below, out.size // 3), get_pointer(below, out.size // 3 * 2)
            for i in range(size):
                reference[i], tails[i] = s[i] if s[i] > 0 else 0.0, 0.0
            for k in range(1 - is_truncated, 3 - is_point):
                scores = s if k == 0 else x if k == 1 else y
                _fill_tails(scores, reference, size, densities, get_pointer(tails, k * CHUNK_SIZE))
            for i in range(size):
                densities[i] = 1 / (tails[i] if s[i] > 0 else 1 - tails[i])
                below[i] = max(_join_tails(s[i], x[i], tails[i], low_tail[i]), 0.0) * densities[i]
            for i in range(size):
                mass[i] = max(_join_tails(x[i], y[i], low_tail[i], high_tail[i]), 0.0) * densities[i]
            for i in range(size):
                above[i] = (high_tail[i] if y[i] > 0 else 1 - high_tail[i]) * densities[i]


def compute_conditional_intervals(start: FloatArray | None, low: FloatArray, high: FloatArray) -> FloatArray:
    """P(Z <= low), P(low < Z <= high) and P(Z > high) for a tile, given Z > `start` unless that is None."""
    starts = np.asarray(-MAX_SCORE) if start is None else start
    shape = np.broadcast_shapes(starts.shape, low.shape, high.shape)
    out, tiles = allocate_aligned((3, *shape)), (as_tile(starts, shape), as_tile(low, shape), as_tile(high, shape))
    _fill_conditional_intervals(*tiles, start is not None, low is high, out)
    return out


@kernel
def _fill_quantiles(lower_tail: FloatArray, upper_tail: FloatArray, out: FloatArray) -> None:
    compute_normal_quantiles(get_pointer(lower_tail, 0), get_pointer(upper_tail, 0), out.size, get_pointer(out, 0))


def convert_tails_to_scores(lower_tail: FloatArray, upper_tail: FloatArray) -> FloatArray:
    """Normal quantiles from both tails, which are contiguous and of one shape. Tails are clamped to 1e-20."""
    out = allocate_aligned(lower_tail.shape)
    _fill_quantiles(lower_tail.reshape(-1), upper_tail.reshape(-1), out.reshape(-1))
    return out
