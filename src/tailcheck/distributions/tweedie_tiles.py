"""Tweedie kernels for a tile of replicates. Each derives what it needs from the log parameters, in one pass.

An operand has one row or a row per replicate, and one column or a column per row of the data.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..numerics import jit
from ..numerics.arrays import FloatArray, FloatLike, IntArray, allocate_aligned, as_kernel_array
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    interleave_iterations,
    kernel,
    reduction_kernel,
    subroutine,
)
from .sample import MIN_ATOM_MASS

type Operands = tuple[FloatArray, FloatArray, FloatArray, FloatArray]  # log y, log mean, log dispersion, power

BUFFER_SIZE = 3 * CHUNK_SIZE  # for `load_parameters`


def as_operands(shape: tuple[int, ...], *values: ArrayLike) -> list[FloatArray]:
    """Operands for a result of `shape`. Any shape but (replicates, rows) is one long row."""
    arrays = [np.asarray(value) for value in values]
    if len(shape) == 2:
        return [as_kernel_array(np.atleast_2d(array)) for array in arrays]
    return [as_kernel_array(array, None if array.size == 1 else shape).reshape(1, -1) for array in arrays]


@subroutine
def load_chunk(operand: FloatArray, replicate: int, start: int, buffer: Pointer) -> Pointer:
    """A replicate's values from column `start` on. A single column is repeated in `buffer` when `start` is 0."""
    if operand.shape[1] > 1:
        return get_row(operand, replicate, start)
    value = get_row(operand, replicate, 0)[0]
    for i in range(0 if start else CHUNK_SIZE):
        buffer[i] = value
    return buffer


@subroutine
def load_parameters(
    log_mean: FloatArray, log_dispersion: FloatArray, power: FloatArray, replicate: int, start: int, buffers: Pointer
) -> tuple[Pointer, Pointer, Pointer]:
    return (
        load_chunk(log_mean, replicate, start, buffers),
        load_chunk(log_dispersion, replicate, start, get_pointer(buffers, CHUNK_SIZE)),
        load_chunk(power, replicate, start, get_pointer(buffers, 2 * CHUNK_SIZE)),
    )


@inlined
def compute_half_deviance(log_ratio: float, relative_precision: float, power: float) -> float:
    gap = (2 - power) + 1e-100  # the limit at power 2, without a branch
    return (gap * jit.expm1(log_ratio) - jit.expm1(gap * log_ratio)) / (gap * (power - 1)) * relative_precision


@kernel
def fill_deviances(
    log_y: FloatArray, log_mean: FloatArray, log_dispersion: FloatArray, power: FloatArray, out: FloatArray
) -> None:
    (replicate_count, row_count), buffers = out.shape, allocate_scratch(BUFFER_SIZE, np.float64)
    for b in range(replicate_count):
        for start in range(0, row_count, CHUNK_SIZE):
            eta, scale, p = load_parameters(log_mean, log_dispersion, power, b, start, buffers)
            size, logs, deviance = min(CHUNK_SIZE, row_count - start), get_row(log_y, b, start), get_row(out, b, start)
            for i in range(size):
                deviance[i] = 2 * jit.exp((2 - p[i]) * eta[i] - scale[i])
                interleave_iterations()
            for i in range(size):
                deviance[i] = compute_half_deviance(logs[i] - eta[i], deviance[i], p[i])
                interleave_iterations()


def select_positive_cells(operands: Operands, at_response: bool = False) -> tuple[IntArray, FloatArray, FloatArray]:
    """The flat index, log(y / mean) and log relative variance of each cell with y > 0.

    With `at_response`, y takes the place of the mean.
    """
    cells, points = np.empty(operands[0].size, np.uint32), np.empty((2, operands[0].size))
    log_y, log_mean, log_dispersion, power = operands
    count = _gather_positive_cells(log_y, log_y if at_response else log_mean, log_dispersion, power, cells, points)
    return cells[:count], points[0, :count], points[1, :count]


def take_cells(values: FloatLike, shape: tuple[int, ...], cells: IntArray) -> FloatArray:
    """The broadcast `values` at the increasing flat indices `cells`. A scalar stays a scalar."""
    if not np.ndim(values):
        return np.asarray(values)[()]
    if np.size(values) == 1:
        return np.full(cells.size, np.ravel(values)[0])
    if len(shape) == 2 and np.shape(values) == (shape[0], 1):
        ends = cells.searchsorted(np.arange(shape[0] + 1, dtype=cells.dtype) * shape[1])
        return np.repeat(values, ends[1:] - ends[:-1])
    return as_kernel_array(values, shape).take(cells)


def scatter_cells(cells: IntArray, values: FloatArray, fill: float, shape: tuple[int, ...]) -> FloatArray:
    """A tile with `values` at the flat indices `cells`, and `fill` elsewhere."""
    if cells.size == math.prod(shape):
        return values.reshape(shape)
    out = allocate_aligned(shape)
    _scatter_values(cells, values, fill, out.reshape(-1))
    return out


@kernel
def _gather_positive_cells(
    log_y: FloatArray, log_mean: FloatArray, log_dispersion: FloatArray, power: FloatArray, cells: IntArray,
    points: FloatArray,
) -> int:  # fmt: skip
    (replicate_count, row_count), buffers, count = log_y.shape, allocate_scratch(BUFFER_SIZE, np.float64), 0
    indices, log_ratios, log_spreads = get_pointer(cells, 0), get_row(points, 0, 0), get_row(points, 1, 0)
    for b in range(replicate_count):
        for start in range(0, row_count, CHUNK_SIZE):
            eta, scale, p = load_parameters(log_mean, log_dispersion, power, b, start, buffers)
            logs, first = get_row(log_y, b, start), b * row_count + start
            for i in range(min(CHUNK_SIZE, row_count - start)):
                log, log_ratio, log_spread = logs[i], logs[i] - eta[i], scale[i] + (p[i] - 2) * eta[i]
                indices[count], log_ratios[count], log_spreads[count] = first + i, log_ratio, log_spread
                count += log > -np.inf
    return count


@kernel
def _scatter_values(cells: IntArray, values: FloatArray, fill: float, out: FloatArray) -> None:
    for i in range(out.size):
        out[i] = fill
    for k in range(cells.size):
        out[np.uint64(cells[k])] = values[k]


@reduction_kernel
def fill_zero_intervals(
    log_y: FloatArray, log_mean: FloatArray, log_dispersion: FloatArray, power: FloatArray, rate_factor: FloatArray,
    levels: FloatArray, out: FloatArray, expected: FloatArray, zero_counts: FloatArray,
) -> int:  # fmt: skip
    """Count the zeros that are too improbable to be atoms. `rate_factor` is -1 / (2 - power), or -inf from power 2.

    `out` gets each cell's mass, P(Y > 0) and log relative variance. `expected` and `zero_counts` are as in
    `PitInterval`.
    """
    (replicate_count, row_count), negligible_count = log_y.shape, 0
    buffers, factors = allocate_scratch(BUFFER_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    for b in range(replicate_count):
        zero_count, expected_zero_count = 0, 0.0
        for start in range(0, row_count, CHUNK_SIZE):
            eta, scale, p = load_parameters(log_mean, log_dispersion, power, b, start, buffers)
            size, logs = min(CHUNK_SIZE, row_count - start), get_row(log_y, b, start)
            factor, mass = load_chunk(rate_factor, b, start, factors), get_pointer(out, b * row_count + start)
            positive, log_spread = get_pointer(mass, log_y.size), get_pointer(mass, 2 * log_y.size)
            for i in range(size):
                log_spread[i] = spread = scale[i] + (p[i] - 2) * eta[i]
                mass[i] = jit.exp(-spread) * factor[i]
                interleave_iterations()
            for i in range(size):
                mass[i], positive[i] = jit.exp(mass[i]), -jit.expm1(mass[i])
                interleave_iterations()
            for i in range(size):
                is_zero, probability = logs[i] == -np.inf, mass[i]
                zero_count, expected_zero_count = zero_count + is_zero, expected_zero_count + probability
                negligible_count += is_zero & (probability < MIN_ATOM_MASS)
                mass[i] = probability * is_zero
            for k in range(levels.size):
                total, limit = 0.0, 1 - levels[k]
                for i in range(size):
                    total += positive[i] if positive[i] < limit else limit
                get_row(expected, b, k)[0] += total
        get_row(zero_counts, 0, b)[0], get_row(zero_counts, 1, b)[0] = zero_count, expected_zero_count
    return negligible_count
