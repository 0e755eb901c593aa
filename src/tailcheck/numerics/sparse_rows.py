"""A design with few nonzeros per row, and Cholesky's method for its Gram matrices, which are zero outside a skyline.

The solver's columns are orthonormal, and so dense. With a factor, the indicators of its levels are far cheaper.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from .arrays import FloatArray, IntArray
from .jit import Pointer, get_pointer, inlined, keep_scalar, subroutine
from .matrix import Matrix, solve_positive

_MAX_ERROR = 1e-12  # of an indicator as a combination of the solver's columns


@dataclass(frozen=True)
class SparseRows:
    """Row i has `values[i]` in the ascending `columns[i]`. Short rows are padded with leading zeros."""

    columns: IntArray
    values: FloatArray
    skyline: IntArray  # the first nonzero column in each row of a Gram matrix
    transform: FloatArray  # this design is the matrix's times `transform`


def create_sparse_rows(matrix: Matrix, factors: list[IntArray], max_width: int) -> SparseRows | None:
    """The column space of `matrix`, spanned by indicators of the `factors`' levels and then by a few dense columns.

    None if a row would have more than `max_width` nonzeros, or if rounding error would make the two spaces differ.
    """
    indicators, directions, gram = _find_level_directions(matrix, factors)
    if matrix.columns - len(directions) > max_width:
        return None
    directions = np.vstack([directions, linalg.null_space(directions @ gram).T])
    dense = matrix.times(directions[indicators.shape[1] :]).T if indicators.shape[1] < matrix.columns else None
    design = indicators if dense is None else sparse.hstack([indicators, sparse.csr_array(dense)], "csr")
    probe, counts = np.cos(np.arange(matrix.columns)), np.diff(design.indptr)
    error = np.abs(matrix.times(probe[None] @ directions)[0] - design @ probe).max()
    if counts.max() > max_width or not error < _MAX_ERROR:
        return None
    design.sort_indices()
    is_entry = np.arange(counts.max()) >= counts.max() - counts[:, None]
    columns, values = np.full(is_entry.shape, matrix.columns - 1, np.uint32), np.zeros(is_entry.shape)
    columns[is_entry], values[is_entry] = design.indices, design.data
    first_columns, skyline = columns.min(axis=1, keepdims=True), np.arange(matrix.columns)
    columns = np.where(is_entry, columns, first_columns)
    np.minimum.at(skyline, columns, first_columns)
    return SparseRows(columns, values, skyline, directions.T)


def _find_level_directions(
    matrix: Matrix, factors: list[IntArray]
) -> tuple[sparse.csr_array[np.float64], FloatArray, FloatArray]:
    """Independent indicators in the column space, the coefficients that give each, and the Gram matrix."""
    gram = matrix.gram(np.ones((1, matrix.rows)))[0]
    indicators = Matrix.from_group_codes(sorted(factors, key=np.max, reverse=True), matrix.rows).sparse_part
    if indicators is None:
        return sparse.csr_array((matrix.rows, 0)), np.empty((0, matrix.columns)), gram
    overlap, sizes = matrix.multiply_sparse(indicators.T), indicators.sum(axis=0)
    directions = solve_positive(gram, overlap.T).T
    # The complement of a dummy variable would fill most rows.
    levels = np.flatnonzero((np.vecdot(directions, overlap) > (1 - 1e-9) * sizes) & (sizes <= matrix.rows / 2))
    if levels.size:
        _, pivots, rank, _ = linalg.lapack.dpstrf(directions[levels] @ overlap[levels].T, tol=1e-6)
        levels = levels[np.sort(pivots[:rank] - 1)]
    return indicators[:, levels], directions[levels], gram


@inlined
def multiply_row(columns: Pointer, values: Pointer, width: int, row: int, coefficients: Pointer) -> float:
    total = 0.0
    for k in range(row * width, (row + 1) * width):
        total += values[k] * coefficients[columns[k]]
        keep_scalar()
    return total


@inlined
def _compute_dot(a: Pointer, b: Pointer, start: int, stop: int) -> float:
    total = 0.0
    for j in range(start, stop):
        total += a[j] * b[j]
        keep_scalar()
    return total


@subroutine
def factorize_skyline(matrix: Pointer, skyline: Pointer, size: int) -> None:
    """Replace the lower triangle of `matrix` by its Cholesky factor, with the reciprocals of the diagonal."""
    for i in range(size):
        row = get_pointer(matrix, i * size)
        for j in range(skyline[i], i):
            pivot_row = get_pointer(matrix, j * size)
            row[j] = (row[j] - _compute_dot(row, pivot_row, max(skyline[i], skyline[j]), j)) * pivot_row[j]
        pivot = row[i] - _compute_dot(row, row, skyline[i], i)
        row[i] = 1 / math.sqrt(pivot) if pivot > 0 else math.nan


@subroutine
def solve_lower_skyline(factor: Pointer, skyline: Pointer, x: Pointer, start: int, size: int) -> None:
    """In place, for an `x` that is 0 before `start`."""
    for i in range(start, size):
        row = get_pointer(factor, i * size)
        x[i] = (x[i] - _compute_dot(row, x, max(skyline[i], start), i)) * row[i]


@subroutine
def solve_upper_skyline(factor: Pointer, skyline: Pointer, x: Pointer, size: int) -> None:
    """In place."""
    for i in range(size - 1, -1, -1):
        row = get_pointer(factor, i * size)
        x[i] = value = x[i] * row[i]
        for j in range(skyline[i], i):
            x[j] -= value * row[j]
            keep_scalar()
