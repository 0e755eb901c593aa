"""Sums by group, and their transposes, for a block of replicates. `codes` gives each row's group."""

import numpy as np

from .arrays import FloatArray, IntArray, as_kernel_array
from .jit import kernel, reduction_kernel


def sum_by_group(codes: IntArray, group_count: int, values: FloatArray) -> FloatArray:
    """From `values` of shape (replicates, rows) to (replicates, groups)."""
    result = np.zeros((len(values), group_count))
    _add_by_group(codes, as_kernel_array(values), result)
    return result


def sum_columns_by_group(codes: IntArray, group_count: int, weights: FloatArray, columns: FloatArray) -> FloatArray:
    """Weighted sums of the rows of `columns`, of shape (replicates, groups, columns)."""
    result = np.zeros((len(weights), group_count, columns.shape[1]))
    _add_columns_by_group(codes, as_kernel_array(weights), as_kernel_array(columns), result)
    return result


def combine_columns_by_group(codes: IntArray, coefficients: FloatArray, columns: FloatArray) -> FloatArray:
    """Each row of `columns` times its group's `coefficients`, which are (replicates, groups, columns)."""
    result = np.empty((len(coefficients), codes.size))
    _combine_columns_by_group(codes, as_kernel_array(coefficients), as_kernel_array(columns), result)
    return result


@kernel
def _add_by_group(codes: IntArray, values: FloatArray, out: FloatArray) -> None:
    # Four distant rows at a time: in sorted data, consecutive additions to one group would stall.
    quarter = codes.size // 4
    for b in range(len(values)):
        row, total = values[b], out[b]
        for first in range(quarter):
            for part in range(4):
                i = np.uint64(first + part * quarter)
                total[np.uint64(codes[i])] += row[i]
        for last in range(4 * quarter, codes.size):
            total[codes[last]] += row[last]


@kernel
def _add_columns_by_group(codes: IntArray, weights: FloatArray, columns: FloatArray, out: FloatArray) -> None:
    for b in range(len(weights)):
        for i in range(codes.size):
            weight, group = weights[b, i], np.uint64(codes[i])
            for j in range(columns.shape[1]):
                out[b, group, j] += weight * columns[i, j]


@reduction_kernel
def _combine_columns_by_group(codes: IntArray, coefficients: FloatArray, columns: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        for i in range(codes.size):
            total, group = 0.0, np.uint64(codes[i])
            for j in range(columns.shape[1]):
                total += coefficients[b, group, j] * columns[i, j]
            out[b, i] = total
