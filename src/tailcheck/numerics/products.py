"""Products of a block of replicates with a few long columns, in double or single precision.

BLAS spends most of its time repacking operands this thin; these loops read them in place. They keep
at most twelve accumulators, which is what sixteen registers allow.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arrays import FloatArray, allocate_aligned
from .jit import Pointer, allocate_scratch, get_pointer, get_row, inlined, keep_scalar, kernel, prefetch, subroutine
from .simd import Vector, count_lanes, load, splat, store, sum_lanes

ROW_PADDING = 16  # rows
_MIN_KERNEL_ROWS = 32  # two registers of any width
_SEGMENT_VECTORS = 128  # of a replicate's values, so that those of four stay in the L1 cache

type FourRows = tuple[Pointer, Pointer, Pointer, Pointer]
type _Sums = tuple[Vector, Vector, Vector]


@inlined
def get_four_rows(tile: NDArray[Any], first: int, column: int) -> FourRows:
    """The rows from `first` on. The tile's last row is repeated if there are too few."""
    last = len(tile) - 1
    return (
        get_row(tile, first, column),
        get_row(tile, min(first + 1, last), column),
        get_row(tile, min(first + 2, last), column),
        get_row(tile, min(first + 3, last), column),
    )


@subroutine
def combine_for_four(
    columns: Pointer, stride: int, column_count: int, weights: FourRows, zero: float, size: int, out: FourRows
) -> None:
    """out[b][i] = sum of weights[b][j] * columns[j * stride + i]. `size` must fill two registers."""
    (w0, w1, w2, w3), width = weights, count_lanes(columns)
    for start in range(0, size, 2 * width):
        i = min(start, size - 2 * width)  # the last step overlaps the one before
        column = get_pointer(columns, i)
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(zero)
        for j in range(column_count):
            x, y, column = load(column, 0), load(column, width), get_pointer(column, stride)
            prefetch(column, 12 * width)  # the processor does not follow so many streams
            v0, v1, v2, v3 = splat(w0[j]), splat(w1[j]), splat(w2[j]), splat(w3[j])
            s0, s1, s2, s3 = s0 + v0 * x, s1 + v1 * x, s2 + v2 * x, s3 + v3 * x
            t0, t1, t2, t3 = t0 + v0 * y, t1 + v1 * y, t2 + v2 * y, t3 + v3 * y
        _store_pair(get_pointer(out[0], i), s0, t0)
        _store_pair(get_pointer(out[1], i), s1, t1)
        _store_pair(get_pointer(out[2], i), s2, t2)
        _store_pair(get_pointer(out[3], i), s3, t3)


@kernel
def _combine_columns(
    columns: NDArray[Any], first_row: int, weights: NDArray[Any], zero: float, out: NDArray[Any]
) -> None:
    row_count, width = out.shape[1], count_lanes(out)
    for segment in range(0, row_count, _SEGMENT_VECTORS * width):
        start = min(segment, row_count - 2 * width)
        source, size = get_pointer(columns, first_row + start), min(_SEGMENT_VECTORS * width, row_count - start)
        for b in range(0, len(out), 4):
            rows, targets = get_four_rows(weights, b, 0), get_four_rows(out, b, start)
            combine_for_four(source, columns.shape[1], weights.shape[1], rows, zero, size, targets)


@inlined
def _store_pair(target: Pointer, first: Vector, second: Vector) -> None:
    store(target, 0, first)
    store(target, count_lanes(target), second)


@inlined
def _accumulate_products(sums: _Sums, value: Vector, x0: Vector, x1: Vector, x2: Vector) -> _Sums:
    return sums[0] + value * x0, sums[1] + value * x1, sums[2] + value * x2


@inlined
def _store_totals(totals: Pointer, sums: _Sums) -> None:
    totals[0], totals[1], totals[2] = sum_lanes(sums[0]), sum_lanes(sums[1]), sum_lanes(sums[2])


@subroutine
def project_four(
    columns: Pointer, stride: int, column_count: int, values: FourRows, zero: float, size: int, out: FloatArray,
    first: int,
) -> None:  # fmt: skip
    """out[first + b, j] += sum of values[b][i] * columns[j * stride + i]. `size` must be of whole registers."""
    (r0, r1, r2, r3), zeros, totals = values, splat(zero), allocate_scratch(12, np.float64)
    last_column = column_count - 1
    for j in range(0, column_count, 3):
        c0 = get_pointer(columns, j * stride)
        c1 = get_pointer(columns, min(j + 1, last_column) * stride)
        c2 = get_pointer(columns, min(j + 2, last_column) * stride)
        s0 = s1 = s2 = s3 = (zeros, zeros, zeros)
        for i in range(0, size, count_lanes(r0)):
            x0, x1, x2 = load(c0, i), load(c1, i), load(c2, i)
            s0 = _accumulate_products(s0, load(r0, i), x0, x1, x2)
            s1 = _accumulate_products(s1, load(r1, i), x0, x1, x2)
            s2 = _accumulate_products(s2, load(r2, i), x0, x1, x2)
            s3 = _accumulate_products(s3, load(r3, i), x0, x1, x2)
        _store_totals(totals, s0)
        _store_totals(get_pointer(totals, 3), s1)
        _store_totals(get_pointer(totals, 6), s2)
        _store_totals(get_pointer(totals, 9), s3)
        for k in range(12):
            if first + k // 3 < len(out) and j + k % 3 <= last_column:
                get_row(out, first + k // 3, j)[k % 3] += totals[k]


@kernel
def _project_onto_columns(
    columns: NDArray[Any], column_count: int, first_row: int, values: NDArray[Any], zero: float, out: FloatArray
) -> None:
    (replicate_count, row_count), width = values.shape, count_lanes(values)
    vectorized_row_count = row_count - row_count % width
    for start in range(0, vectorized_row_count, _SEGMENT_VECTORS * width):
        source = get_pointer(columns, first_row + start)
        size = min(_SEGMENT_VECTORS * width, vectorized_row_count - start)
        for b in range(0, replicate_count, 4):
            project_four(source, columns.shape[1], column_count, get_four_rows(values, b, start), zero, size, out, b)
    for b in range(replicate_count):
        for i in range(vectorized_row_count, row_count):
            for j in range(column_count):
                get_row(out, b, j)[0] += get_row(values, b, i)[0] * get_row(columns, j, first_row)[i]
                keep_scalar()


def allocate_column_store(column_count: int, row_count: int, dtype: DTypeLike = float) -> FloatArray:
    """Storage for `column_count` columns, each stored as one aligned row with padding that may be read past its end."""
    return allocate_aligned((column_count, (row_count // ROW_PADDING + 5) * ROW_PADDING), dtype, zeroed=True)


def combine_columns(columns: NDArray[Any], first_row: int, row_count: int, weights: NDArray[Any]) -> NDArray[Any]:
    """Weighted sums of the stored columns at `row_count` rows from `first_row` on, one for each row of `weights`."""
    weights = np.array(weights, columns.dtype, order="C")
    if len(weights) == 1 or row_count < _MIN_KERNEL_ROWS:  # BLAS needs no repacking for one
        return np.asarray(weights @ columns[:, first_row : first_row + row_count])
    out = allocate_aligned((len(weights), row_count), columns.dtype)
    _combine_columns(columns, first_row, weights, columns.dtype.type(0), out)
    return out


def project_onto_columns(
    columns: NDArray[Any], column_count: int, first_row: int, values: NDArray[Any], out: FloatArray
) -> None:
    """Add each row of `values` times the first `column_count` stored columns to the leading columns of `out`."""
    if len(values) == 1 and columns.dtype == float:
        out[:, :column_count] += values @ columns[:column_count, first_row : first_row + values.shape[1]].T
    else:
        _project_onto_columns(columns, column_count, first_row, values, values.dtype.type(0), out)
