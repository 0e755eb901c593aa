"""The kernels behind `StatisticAccumulator`, and the grid on which it keeps a distribution function."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..numerics.arrays import FloatArray, IntArray
from ..numerics.jit import (
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    kernel,
    reduction_kernel,
    subroutine,
    unroll_iterations,
)
from ..numerics.simd import load_eight, select_if_less, splat_eight, store

type MomentArray = NDArray[np.float32]  # E[z] and E[z^2] - 1, shaped (2, replicate, row)

# Normal scores at which the distribution function is kept. The 5% and 95% points are among them.
_HALF_GRID = 36
STEP = float(special.ndtri(0.95)) / 12
GRID = STEP * np.arange(-_HALF_GRID, _HALF_GRID + 1)
GRID_CDF = special.ndtr(GRID)
BIN_COUNT = GRID.size + 2  # below, between and above the grid points, and one for excluded cells
RESIDUAL_RESOLUTION = 2e-6  # above the error of a refit
_SEGMENT_SIZE = 1024  # rows that stay in the L1 cache
SUM_COUNT = 7  # the count, four powers, and the squares of each cell's first two moments


@inlined
def find_bin(z: float, tolerance: float) -> int:
    """A `z` that exceeds a grid point by less than `tolerance` counts as below it."""
    position = z * (1 / STEP) + (_HALF_GRID + 1 - tolerance / STEP)
    position = 0.0 if position < 0 else position
    position = BIN_COUNT - 2.0 if position > BIN_COUNT - 2 else position
    return np.int32(position if position == position else BIN_COUNT - 1.0)  # type: ignore[return-value]


@subroutine
def _find_maximum(values: Pointer, size: int, maximum: float) -> float:
    """NaN is skipped. LLVM does not vectorise such a maximum."""
    lanes, maxima = allocate_scratch(8, np.float64), splat_eight(maximum)
    for i in range(0, size - 7, 8):
        maxima = select_if_less(maxima, load_eight(values, i), load_eight(values, i), maxima)
    store(lanes, 0, maxima)
    for i in range(size - size % 8, size):
        maximum = values[i] if values[i] > maximum else maximum
    for i in range(8):
        maximum = lanes[i] if lanes[i] > maximum else maximum
    return maximum


@reduction_kernel
def add_points(
    scores: FloatArray, cut_scores: FloatArray, sums: FloatArray, above: FloatArray, steps: IntArray,
    moments: MomentArray, largest: FloatArray,
) -> None:  # fmt: skip
    (replicate_count, row_count), bins = scores.shape, allocate_scratch(_SEGMENT_SIZE, np.int32)
    for b in range(replicate_count):
        counts, totals, maximum = get_row(steps, b, 0), get_row(sums, b, 0), largest[b]
        for start in range(0, row_count, _SEGMENT_SIZE):
            size, row = min(_SEGMENT_SIZE, row_count - start), get_row(scores, b, start)
            first = get_pointer(moments, b * row_count + start)
            second = get_pointer(first, scores.size)
            count = s1 = s2 = s3 = s4 = 0.0
            for i in range(size):
                present = 1.0 if row[i] == row[i] else 0.0
                z = row[i] if row[i] == row[i] else 0.0
                square = z * z
                count, s1, s2, s3, s4 = count + present, s1 + z, s2 + square, s3 + square * z, s4 + square * square
                first[i], second[i] = z, square - present
                # A row that is fitted exactly has a score of 0, and rounding error must not choose its bin.
                bins[i] = find_bin(row[i], RESIDUAL_RESOLUTION)
            for k, value in enumerate((count, s1, s2, s3, s4, s2, s4)):
                totals[k] += value
            for i in range(size):
                counts[bins[i]] += 1
                unroll_iterations()
            maximum = _find_maximum(row, size, maximum)
            for k in range(cut_scores.size):
                exceedance_count, cut = 0, cut_scores[k]
                for i in range(size):
                    exceedance_count += row[i] > cut
                get_row(above, b, 0)[k] += exceedance_count
        largest[b] = maximum


@reduction_kernel
def count_above(values: FloatArray, cuts: FloatArray, counts: FloatArray) -> None:
    for b in range(len(values)):
        row = values[b]
        for k in range(cuts.size):
            count = 0.0
            for i in range(row.size):
                count += 1.0 if row[i] > cuts[k] else 0.0
            counts[b, k] += count


@kernel
def accumulate_bins(steps: IntArray, ramps: FloatArray, sums: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        counts, ramp, cdf = get_row(steps, b, 0), get_row(ramps, b, 0), get_row(out, b, 0)
        slope, level, unit = 0.0, 0.0, get_row(sums, b, 0)[0]
        for k in range(GRID_CDF.size):
            slope, level = slope + ramp[2 * k], level + (ramp[2 * k + 1] + counts[k])
            value = (slope * GRID_CDF[k] + level) / unit
            cdf[k] = 0.0 if value < 0 else 1.0 if value > 1 else value
