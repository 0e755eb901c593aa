"""Sums of the masses p(k) = p(k - 1) (a + b / k) of narrow count distributions, in SIMD."""

import math

import numpy as np

from ..numerics import jit
from ..numerics.arrays import (
    FloatArray,
)
from ..numerics.count_draws import RECIPROCALS
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    kernel,
    subroutine,
)
from ..numerics.simd import WIDTH, Vector, any_less, load, select_if_less, splat, store, sum_lanes, vectorize_once

_MIN_INITIAL_MASS = 1e-270
MIN_ACCURATE_TAIL = 1e-6  # an upper tail this small keeps too few digits as 1 - cdf
_MAX_TERM_COUNT = RECIPROCALS.size - 4
_PLANE = CHUNK_SIZE + 8
_WORK_SIZE = 4 * _PLANE


@subroutine
def _copy_padded(values: Pointer, out: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = values[i]
        vectorize_once()
    for i in range(size, size + WIDTH):
        out[i] = 0
        keep_scalar()


@kernel
def sum_masses(
    y: FloatArray, first: FloatArray, a: FloatArray, b: FloatArray, min_count: int, levels: FloatArray,
    out: FloatArray, expected: FloatArray,
) -> None:  # fmt: skip
    """Sum the masses from `first`, at the count `min_count`, several cells at a time.

    `out` gets P(Y < y), P(Y = y) and P(Y > y), or a mass of 0 where there is no first mass to start from.
    `expected` gets each replicate's total of P(Y > own quantile) at the four rising `levels`.
    """
    work, zero, one, tiny = allocate_scratch(_WORK_SIZE, np.float64), splat(0.0), splat(1.0), splat(1e-280)
    q0, q1, q2, q3 = splat(levels[0]), splat(levels[1]), splat(levels[2]), splat(levels[3])
    replicate_count, width = out.shape[1], out.shape[2]
    for r in range(replicate_count):
        t0 = t1 = t2 = t3 = zero
        for start in range(0, width, CHUNK_SIZE):
            size = min(CHUNK_SIZE, width - start)
            _copy_padded(get_row(y, r, start), work, size)
            _copy_padded(get_row(first, r, start), get_pointer(work, _PLANE), size)
            _copy_padded(get_row(a, r, start), get_pointer(work, 2 * _PLANE), size)
            _copy_padded(get_row(b, r, start), get_pointer(work, 3 * _PLANE), size)
            for i in range(0, size, WIDTH):
                mass, fixed, slope = load(work, _PLANE + i), load(work, 2 * _PLANE + i), load(work, 3 * _PLANE + i)
                mass = select_if_less(splat(_MIN_INITIAL_MASS), mass, mass, zero)
                present, remaining = select_if_less(zero, mass, one, zero), load(work, i) - splat(float(min_count))
                reached = below = at = c0 = c1 = c2 = c3 = zero
                k = min_count
                # To y and the two lower quantiles.
                while k < _MAX_TERM_COUNT and any_less(
                    tiny, select_if_less(remaining, zero, select_if_less(reached, q1, mass, zero), mass)
                ):
                    for _ in range(2):
                        after = reached + mass
                        c0, c1 = select_if_less(reached, q0, after, c0), select_if_less(reached, q1, after, c1)
                        c2, c3 = select_if_less(reached, q2, after, c2), select_if_less(reached, q3, after, c3)
                        below = select_if_less(remaining, zero, below, reached)
                        at = select_if_less(remaining, zero, at, mass)
                        mass, reached, remaining, k = _advance(mass, fixed, slope, k), after, remaining - one, k + 1
                # Cells whose masses ran out before y have none there.
                store(work, i, select_if_less(remaining, zero, below, reached))
                store(work, _PLANE + i, select_if_less(remaining, zero, at, zero))
                while k < _MAX_TERM_COUNT and any_less(tiny, select_if_less(reached, q3, mass, zero)):
                    for _ in range(4):
                        after = reached + mass
                        c2, c3 = select_if_less(reached, q2, after, c2), select_if_less(reached, q3, after, c3)
                        mass, reached, k = _advance(mass, fixed, slope, k), after, k + 1
                t0, t1, t2, t3 = t0 + (present - c0), t1 + (present - c1), t2 + (present - c2), t3 + (present - c3)
            lower, plane_size = get_pointer(out, r * width + start), replicate_count * width
            current, upper = get_pointer(lower, plane_size), get_pointer(lower, 2 * plane_size)
            for i in range(size):
                rest = 1 - work[i] - work[_PLANE + i]
                lower[i], current[i], upper[i] = work[i], work[_PLANE + i], 0.0 if rest < 0 else rest
                vectorize_once()
        totals = get_row(expected, r, 0)
        totals[0], totals[1], totals[2], totals[3] = sum_lanes(t0), sum_lanes(t1), sum_lanes(t2), sum_lanes(t3)


@inlined
def _advance(mass: Vector, a: Vector, b: Vector, count: int) -> Vector:
    """The mass at `count` + 1. Past a binomial's last count the ratio is negative, and would blow up rounding error."""
    ratio, zero = a + b * splat(RECIPROCALS[np.uint64(count)]), splat(0.0)
    return mass * select_if_less(zero, ratio, ratio, zero)


@kernel
def compute_upper_tails(y: FloatArray, first: FloatArray, a: FloatArray, b: FloatArray, out: FloatArray) -> int:
    """P(Y > y) by Horner's rule, for a small y that is at most a binomial's trials.

    Cells without a `first` mass to start from get NaN, and are counted.
    """
    totals, missing_count = allocate_scratch(CHUNK_SIZE, np.float64), 0
    for r in range(len(out)):
        for start in range(0, out.shape[1], CHUNK_SIZE):
            size, counts, max_count = min(CHUNK_SIZE, out.shape[1] - start), get_row(y, r, start), np.int32(0)
            masses, intercepts, slopes = get_row(first, r, start), get_row(a, r, start), get_row(b, r, start)
            for i in range(size):
                totals[i], max_count = 1.0, max(max_count, np.int32(max(counts[i], 0.0)))
                vectorize_once()
            for k in range(max_count, 0, -1):
                count, reciprocal = float(k), 1 / k
                for i in range(size):
                    ratio = intercepts[i] + slopes[i] * reciprocal
                    totals[i] = 1 + (ratio if count <= counts[i] else 0.0) * totals[i]
            tails = get_row(out, r, start)
            for i in range(size):
                tail = max(1 - masses[i] * totals[i], 0.0) if masses[i] > _MIN_INITIAL_MASS else math.nan
                tails[i] = tail = 1.0 if counts[i] < 0 else tail
                missing_count += tail != tail
                vectorize_once()
    return missing_count


@kernel
def convert_to_log_tails(y: FloatArray, sums: FloatArray) -> int:
    """Turn the first two planes of `sum_masses` into both log tails. Inaccurate cells get NaN, and are counted."""
    below, mass, above, fallback = sums[0], sums[1], sums[2], 0
    for i in range(y.size):
        lower, is_inaccurate = below[i] + mass[i], (above[i] < MIN_ACCURATE_TAIL * (1 + y[i])) | (mass[i] < 1e-280)
        upper = 1 - lower
        below[i] = math.nan if is_inaccurate else jit.log(lower)
        mass[i] = jit.log(upper) + ((1 - upper) - lower) / upper
        fallback += is_inaccurate
        vectorize_once()
    return fallback


@kernel
def compute_first_positive_masses(
    y: FloatArray, log_zero: FloatArray, a: FloatArray, b: FloatArray, out: FloatArray
) -> None:
    """P(Y = 1 | Y > 0), or 0 where y is 0."""
    for r in range(len(out)):
        count, log_mass, mass = get_row(y, r, 0), get_row(log_zero, r, 0), get_row(out, r, 0)
        fixed, slope = get_row(a, r, 0), get_row(b, r, 0)
        for i in range(out.shape[1]):
            mass[i] = (fixed[i] + slope[i]) / jit.expm1(-log_mass[i]) * (1.0 if count[i] > 0 else 0.0)
            jit.interleave_iterations()
