"""Solve a stack of positive definite systems. For small ones, a call of LAPACK costs more than its arithmetic."""

import math

import numpy as np

from .arrays import FloatArray, as_kernel_array
from .jit import Pointer, get_pointer, get_row, kernel, reduction_kernel, subroutine
from .matrix import solve_positive

_MAX_KERNEL_SIZE = 32


def solve_positive_stack(matrices: FloatArray, right_sides: FloatArray) -> FloatArray:
    """`solve_positive` for each of `matrices` and its matrix of `right_sides`."""
    if matrices.shape[1] > _MAX_KERNEL_SIZE:
        return np.array([solve_positive(*system) for system in zip(matrices, right_sides, strict=True)])
    solutions, size = np.array(right_sides.mT, order="C"), matrices.shape[1]
    _solve_in_place(as_kernel_array(matrices).reshape(len(matrices), size * size), solutions, np.empty(size * size))
    return solutions.mT


@reduction_kernel
def compute_dot(a: Pointer, b: Pointer, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += a[j] * b[j]
    return total


@subroutine
def add_multiple(total: Pointer, values: Pointer, factor: float, size: int) -> None:
    for j in range(size):
        total[j] += factor * values[j]


@subroutine
def factorize(matrix: Pointer, factor: Pointer, size: int) -> None:
    """The lower Cholesky factor, with the reciprocals of its diagonal, from the upper triangle of `matrix`."""
    for j in range(size):
        pivot_row = get_pointer(factor, j * size)
        pivot = matrix[j * size + j] * (1 + 1e-14) - compute_dot(pivot_row, pivot_row, j)
        pivot_row[j] = 1 / math.sqrt(pivot) if pivot > 0 else math.nan
        for i in range(j + 1, size):
            row = get_pointer(factor, i * size)
            row[j] = (matrix[j * size + i] - compute_dot(row, pivot_row, j)) * pivot_row[j]


@subroutine
def solve_lower(factor: Pointer, right_side: Pointer, out: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = (right_side[i] - compute_dot(get_pointer(factor, i * size), out, i)) * factor[i * size + i]


@subroutine
def solve_upper(factor: Pointer, right_side: Pointer, out: Pointer, size: int) -> None:
    for i in range(size):
        out[i] = right_side[i]
    for i in range(size - 1, -1, -1):
        out[i] *= factor[i * size + i]
        add_multiple(out, get_pointer(factor, i * size), -out[i], i)


@kernel
def _solve_in_place(matrices: FloatArray, right_sides: FloatArray, work: FloatArray) -> None:
    count, size, factor = right_sides.shape[1], right_sides.shape[2], get_pointer(work, 0)
    for b in range(len(matrices)):
        factorize(get_row(matrices, b, 0), factor, size)
        for k in range(count):
            x = get_pointer(right_sides, (b * count + k) * size)
            solve_lower(factor, x, x, size)
            solve_upper(factor, x, x, size)
