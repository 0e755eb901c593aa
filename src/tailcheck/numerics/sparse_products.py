"""Products of a segment of a sparse matrix with four replicates, for kernels that keep the segment in cache.

A matrix is a list of entries: row, column and value, by increasing row, and a last one whose row is infinite.
"""

import numpy as np
from scipy import sparse

from .arrays import FloatArray
from .jit import Pointer, get_pointer, subroutine
from .products import FourRows


def list_entries(matrix: sparse.csr_array[np.float64] | None, first_column: int = 0) -> FloatArray:
    """`first_column` is added to the columns."""
    entries = np.full((1 if matrix is None else matrix.nnz + 1, 3), np.inf)
    if matrix is not None:
        entries[:-1, 0] = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        entries[:-1, 1], entries[:-1, 2] = matrix.indices + first_column, matrix.data
    return entries


@subroutine
def add_sparse_combination(entry: Pointer, start: int, size: int, weights: FourRows, out: FourRows) -> Pointer:
    """out[b][row - start] += value * weights[b][column]. Returns the first entry of the next segment."""
    (w0, w1, w2, w3), (r0, r1, r2, r3), end = weights, out, float(start + size)
    while entry[0] < end:
        i, j, value = int(entry[0]) - start, int(entry[1]), np.float32(entry[2])
        r0[i], r1[i] = r0[i] + value * w0[j], r1[i] + value * w1[j]
        r2[i], r3[i] = r2[i] + value * w2[j], r3[i] + value * w3[j]
        entry = get_pointer(entry, 3)
    return entry


@subroutine
def add_sparse_projection(entry: Pointer, start: int, size: int, values: FourRows, out: FourRows) -> Pointer:
    """out[b][column] += value * values[b][row - start]. Returns the first entry of the next segment.

    Rows of `out` may repeat, as in `get_four_rows`. The sum of the first of them is kept.
    """
    (r0, r1, r2, r3), (s0, s1, s2, s3), end = values, out, float(start + size)
    while entry[0] < end:
        i, j, value = int(entry[0]) - start, int(entry[1]), entry[2]
        sums = s0[j] + value * r0[i], s1[j] + value * r1[i], s2[j] + value * r2[i], s3[j] + value * r3[i]
        s3[j], s2[j], s1[j], s0[j] = sums[3], sums[2], sums[1], sums[0]
        entry = get_pointer(entry, 3)
    return entry
