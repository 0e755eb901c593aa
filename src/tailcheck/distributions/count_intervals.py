"""The probability steps of wide count distributions, from one tail and the mass in closed form.

A signed tail is P(Y > y) or, below about the mean, -P(Y <= y).
"""

import math
from functools import partial

import numpy as np
from scipy import special

from ..numerics import jit
from ..numerics.arrays import FloatArray, IntArray, apply_tilewise
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    interleave_iterations,
    keep_scalar,
    kernel,
    reduction_kernel,
    subroutine,
)
from ..numerics.normal import compute_smaller_tails
from ..numerics.simd import vectorize_once

_PAIR_SIZE, _TRIPLE_SIZE = 2 * CHUNK_SIZE, 3 * CHUNK_SIZE
_MIN_ODDS = 1e-200
_MIN_TAIL = 1e-300  # keeps the sign of a lower tail that underflows


def _compute_scaled_stirling_error(position: FloatArray) -> FloatArray:
    a = 2 / (position + 1)
    direct = a * (special.gammaln(a + 1) - (a + 0.5) * np.log(a) + a - 0.5 * math.log(2 * math.pi))
    return np.where(a < 15, direct, np.polyval([1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12], a**-2))


_stirling_series = jit.create_interpolant(_compute_scaled_stirling_error, 10)


@inlined
def _compute_stirling_error(inverse: float) -> float:
    """log(a!) less Stirling's approximation, to 1e-11, for a = 1 / `inverse` of at least 1."""
    return inverse * _stirling_series(2 * inverse - 1)


@inlined
def _round_ratio(ratio: float, excess: float) -> tuple[float, float]:
    """`ratio` or, near 1, the rounded 1 + `excess`; and what its log lacks, which a large count would multiply."""
    rounded = 1 + excess
    is_near = abs(excess) < 0.5
    return rounded if is_near else ratio, (excess - (rounded - 1)) * (1 - excess) if is_near else 0.0


@subroutine
def _compute_masses(counts: Pointer, odds: Pointer, sizes: Pointer, size: int, out: Pointer) -> None:
    """P(Y = y) to a relative 1e-10, for the parameters of `Counts.get_odds_and_size`.

    It is a rational multiple of C(a + b, a) p^a q^b, in the saddle-point form that does not cancel at large counts.
    Both a and b are raised by 1, which keeps them in the range of one polynomial.
    """
    weights, ratios = allocate_scratch(_PAIR_SIZE, np.float64), allocate_scratch(_PAIR_SIZE, np.float64)
    exponents, factors = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    inverses = allocate_scratch(_TRIPLE_SIZE, np.float64)
    for i in range(size):
        y, r, x = counts[i], sizes[i], max(odds[i], _MIN_ODDS)
        weights[i], weights[CHUNK_SIZE + i] = a, b = (r if r > 0 else -r - y) + 1, y + 1
        total, p = a + b, 1 / (1 + x)
        inverse, q = 1 / (a * b * total), x * p
        inverse_a, inverse_b, gap = b * total * inverse, a * total * inverse, b * p - a * q
        inverses[i], inverses[CHUNK_SIZE + i], inverses[_PAIR_SIZE + i] = inverse_a, inverse_b, a * b * inverse
        ratios[i], correction_a = _round_ratio(total * p * inverse_a, gap * inverse_a)
        ratios[CHUNK_SIZE + i], correction_b = _round_ratio(total * q * inverse_b, -gap * inverse_b)
        exponents[i], factors[i] = a * correction_a + b * correction_b, p * q * (total - 1)
        vectorize_once()
    for i in range(size):
        r, root = sizes[i], math.sqrt(weights[i] * weights[CHUNK_SIZE + i] * inverses[_PAIR_SIZE + i] * (0.5 / math.pi))
        factors[i] = root * (r if r > 0 else 1.0) / (factors[i] * (counts[i] + r if r > 0 else 1.0))
        errors = _compute_stirling_error(inverses[i]) + _compute_stirling_error(inverses[CHUNK_SIZE + i])
        exponents[i] += _compute_stirling_error(inverses[_PAIR_SIZE + i]) - errors
        vectorize_once()
    for start in range(0, _PAIR_SIZE, CHUNK_SIZE):
        for i in range(size):
            exponents[i] += weights[start + i] * jit.log(ratios[start + i])
            interleave_iterations()
        keep_scalar()
    for i in range(size):
        out[i] = jit.exp(max(exponents[i], -690.0)) * factors[i]
        interleave_iterations()


@kernel
def compute_masses(y: FloatArray, odds: FloatArray, sizes: FloatArray, out: FloatArray) -> None:
    """`sizes` has one column or all."""
    constants = allocate_scratch(CHUNK_SIZE, np.float64)
    for r in range(len(out)):
        for i in range(CHUNK_SIZE):
            constants[i] = get_row(sizes, r, 0)[0]
            vectorize_once()
        for start in range(0, out.shape[1], CHUNK_SIZE):
            size = min(CHUNK_SIZE, out.shape[1] - start)
            parameter = get_row(sizes, r, start) if sizes.shape[1] > 1 else constants
            _compute_masses(get_row(y, r, start), get_row(odds, r, start), parameter, size, get_row(out, r, start))


@kernel
def _fill_normal_tails(lower_offset: float, scores: FloatArray, out: FloatArray) -> None:
    smaller = allocate_scratch(CHUNK_SIZE, np.float64)
    for start in range(0, out.size, CHUNK_SIZE):
        z, tail, size = get_pointer(scores, start), get_pointer(out, start), min(CHUNK_SIZE, out.size - start)
        compute_smaller_tails(z, size, smaller)
        for i in range(size):
            tail[i] = smaller[i] if z[i] > 0 else lower_offset - smaller[i]


def compute_normal_tails(scores: FloatArray) -> FloatArray:
    """P(Z > score), to an absolute 1e-15."""
    return apply_tilewise(partial(_fill_normal_tails, 1.0), scores)


def convert_to_signed_tails(scores: FloatArray) -> FloatArray:
    """From the normal scores of P(Y <= y)."""
    return apply_tilewise(partial(_fill_normal_tails, -_MIN_TAIL), scores)


@reduction_kernel
def fill_wide_intervals(
    tails: FloatArray, masses: FloatArray, is_relative: bool, y: FloatArray, removed: FloatArray, is_wide: IntArray,
    min_count: int, columns: IntArray, levels: FloatArray, out: FloatArray, expected: FloatArray,
) -> None:  # fmt: skip
    """Write P(Y < y), P(Y = y) and P(Y > y) into the sorted `columns` of `out`, where `is_wide`.

    `tails` are signed, and multiples of the `masses` if `is_relative`. `removed` is the probability below `min_count`.
    `expected` gains an unbiased estimate of P(Y > own quantile) that needs no quantile: 1 - level, less the part of the
    response's atom that lies above a level within it.
    """
    below, mass = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    above, weight = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    plane_size = out.shape[1] * out.shape[2]
    for r in range(len(y)):
        target = get_pointer(out, r * out.shape[2])
        for start in range(0, y.shape[1], CHUNK_SIZE):
            size, count = min(CHUNK_SIZE, y.shape[1] - start), get_row(y, r, start)
            signed, steps = get_row(tails, r, start), get_row(masses, r, start)
            is_included, cut, included_count = get_row(is_wide, r, start), get_row(removed, r, start), 0.0
            for i in range(size):
                is_present, step, start_probability = (is_included[i] > 0) & (count[i] >= min_count), steps[i], cut[i]
                tail, is_lower = abs(signed[i]) * (step if is_relative else 1.0), signed[i] < 0
                lower = (tail if is_lower else 1 - tail) - step - start_probability
                scale = 1 / (1 - start_probability) if is_present else 0.0
                below[i] = lower * scale if (count[i] > min_count) & (lower > 0) else 0.0
                mass[i], above[i] = step * scale if is_present else 0.0, (1 - tail if is_lower else tail) * scale
                weight[i] = (1 - start_probability) / step if is_present else 0.0
                included_count += 1.0 if is_present else 0.0
                vectorize_once()
            for k in range(levels.size):
                total, level = 0.0, levels[k]
                for i in range(size):
                    share = 1 - (level - below[i]) * weight[i]
                    total += share if (share > 0) & (share < 1) else 0.0
                    vectorize_once()
                get_row(expected, r, 0)[k] += included_count * (1 - level) - total
                keep_scalar()
            indices = get_pointer(columns, start)
            is_contiguous = indices[size - 1] - indices[0] < size
            for k in range(3 if is_contiguous else 0):
                plane, values = (
                    get_pointer(target, k * plane_size + indices[0]),
                    below if k == 0 else mass if k == 1 else above,
                )
                for i in range(size):
                    value, previous = values[i], plane[i]
                    weight[i] = value if is_included[i] else previous
                    vectorize_once()
                for i in range(size):  # as one loop, these would be masked stores, which are slow on some processors
                    plane[i] = weight[i]
                    vectorize_once()
                keep_scalar()
            for i in range(0 if is_contiguous else size):
                if is_included[i]:
                    cell = get_pointer(target, indices[i])
                    cell[0], cell[plane_size], cell[2 * plane_size] = below[i], mass[i], above[i]
                keep_scalar()
