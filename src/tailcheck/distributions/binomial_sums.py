"""Binomial tails as polynomials in the odds, whose coefficients are a part of one row of Pascal's triangle."""

import math
from functools import cache

import numpy as np

from ..numerics import jit
from ..numerics.arrays import FloatArray, allocate_aligned
from ..numerics.jit import (
    CHUNK_SIZE,
    allocate_scratch,
    get_pointer,
    get_row,
    interleave_iterations,
    keep_scalar,
    kernel,
)
from ..numerics.simd import evaluate_four_cubics, load_eight, load_four, reduce_to_four, splat_eight, store

MAX_SUMMED_TRIALS = 1024  # the triangle then takes 5 MB
_TERMS_PER_ROOT = 3.45  # times the square root of the trials: 6.9 standard deviations, which leave out less than 1e-11
_PADDING = 128  # zeros after each row of the triangle, for the terms beyond the last count
_SCALE = 2.0**-500  # of the coefficients, so that neither they nor the powers that they multiply leave the range
_LOG_SCALE = math.log(_SCALE)
_MAX_ODDS, _CUBIC_SIZE = 1e30, 4 * CHUNK_SIZE


@cache
def _build_triangle() -> FloatArray:
    """The scaled binomial coefficients. Row n starts at n (n + 1) / 2 + n `_PADDING`."""
    row_count = MAX_SUMMED_TRIALS + 1
    triangle, start = np.zeros(row_count * (row_count + 1) // 2 + row_count * _PADDING), 0
    triangle[0] = _SCALE
    for n in range(1, row_count):
        previous, start = triangle[start : start + n + 1], start + n + _PADDING
        triangle[start : start + n + 1] = previous
        triangle[start + 1 : start + n + 1] += previous[:-1]
    return triangle


def sum_binomial_tails(y: FloatArray, odds: FloatArray, trials: FloatArray) -> FloatArray:
    """The tail ratios of `compute_tail_ratios`, and the masses, on the first axis.

    `trials` is one row of at most `MAX_SUMMED_TRIALS`.
    """
    out = allocate_aligned((2, *y.shape))
    _sum_tails(y, odds, trials, _build_triangle(), out[0], out[1])
    return out


@kernel
def _sum_tails(
    y: FloatArray, odds: FloatArray, trials: FloatArray, triangle: FloatArray, ratios: FloatArray, masses: FloatArray
) -> None:
    x, fourth = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    starts, term_counts = allocate_scratch(CHUNK_SIZE, np.int32), allocate_scratch(CHUNK_SIZE, np.int32)
    cubics, values = allocate_scratch(_CUBIC_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    signs, coefficients = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    for i in range(_CUBIC_SIZE):
        cubics[i] = x[i >> 2] = 0.0
    for start in range(0, y.shape[1], CHUNK_SIZE):
        size, n = min(CHUNK_SIZE, y.shape[1] - start), get_pointer(trials, start)
        for i in range(size):
            term_counts[i] = np.int32(_TERMS_PER_ROOT * math.sqrt(n[i]) + 1) & -8
        for r in range(len(y)):
            counts, cell_odds = get_row(y, r, start), get_row(odds, r, start)
            ratio, mass = get_row(ratios, r, start), get_row(masses, r, start)
            for i in range(size):
                count = min(counts[i] if counts[i] > 0 else 0.0, n[i])
                values[i] = bounded = min(max(cell_odds[i], 1 / _MAX_ODDS), _MAX_ODDS)
                # The lower tail is the upper one of the failures. Either way the terms fall from the first.
                is_lower = count + 1 < (n[i] - count) * bounded
                x[i] = base = 1 / bounded if is_lower else bounded
                fourth[i], signs[i] = (base * base) * (base * base), -1.0 if is_lower else 1.0
                starts[i] = np.int32(n[i] * (0.5 * n[i] + (0.5 + _PADDING)) + (n[i] - count if is_lower else count))
            for i in range(size):
                mass[i] = counts[i] * jit.log(values[i]) - n[i] * jit.log(1 + values[i]) - _LOG_SCALE
                interleave_iterations()
            for i in range(size):
                terms, eighth = get_pointer(triangle, starts[i] + 1), splat_eight(fourth[i] * fourth[i])
                index = int(np.intp(term_counts[i]))
                total = load_eight(terms, index)
                while index > 0:
                    index -= 8
                    total = total * eighth + load_eight(terms, index)
                    keep_scalar()
                store(cubics, 4 * i, reduce_to_four(total, fourth[i]))
                coefficients[i] = triangle[np.uint32(starts[i])]
            for i in range(0, size, 4):
                a, b = load_four(cubics, 4 * i), load_four(cubics, 4 * i + 4)
                c, d = load_four(cubics, 4 * i + 8), load_four(cubics, 4 * i + 12)
                store(values, i, evaluate_four_cubics(a, b, c, d, load_four(x, i)))
            for i in range(size):
                beyond = values[i] * x[i] / coefficients[i]
                ratio[i] = -1 - beyond if signs[i] < 0 else beyond
                mass[i] = jit.exp(mass[i]) * coefficients[i]
                interleave_iterations()
