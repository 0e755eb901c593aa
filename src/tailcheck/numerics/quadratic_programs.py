"""A stack of small convex quadratic programs, by the dual active-set method of Goldfarb and Idnani (1983).

With the curvature's Cholesky factor L, each becomes a projection of L^-1 g onto the constraints' normals L^-1 a.
"""

import math

import numpy as np

from .arrays import FloatArray, IntArray, as_kernel_array
from .cholesky import add_multiple, compute_dot, factorize, solve_lower, solve_upper
from .jit import Pointer, get_pointer, get_row, kernel, subroutine


def solve_quadratic_programs(
    curvature: FloatArray, gradient: FloatArray, normals: FloatArray, limits: FloatArray, tolerance: float
) -> FloatArray:
    """The d that maximises g'd - d'Hd / 2 with `normals @ d >= limits - tolerance`, for each row g of `gradient`.

    All programs share the `normals`. The result is NaN where H is not positive definite or no d is feasible.
    """
    count, size = gradient.shape
    steps, work = np.array(gradient, order="C"), np.empty((3, (size + 3) * size))
    matrices, normals, limits = map(as_kernel_array, (curvature.reshape(count, size * size), normals, limits))
    _solve_programs(matrices, normals, limits, tolerance, steps, work, np.empty(len(normals), np.intp))
    return np.where(np.isnan(steps[:, :1]), np.nan, steps)


@subroutine
def _remove_constraint(index: int, count: int, basis: Pointer, triangle: Pointer, weights: Pointer, size: int) -> None:
    """Update the QR decomposition of the `count` active normals by Givens rotations. R is stored by column."""
    for j in range(index, count - 1):
        weights[j] = weights[j + 1]
        for i in range(j + 2):
            triangle[j * size + i] = triangle[(j + 1) * size + i]
    for j in range(index, count - 1):
        x, y = triangle[j * size + j], triangle[j * size + j + 1]
        scale = 1 / math.sqrt(x * x + y * y)
        _rotate(get_pointer(triangle, j * size + j), 1, size, count - 1 - j, x * scale, y * scale)
        _rotate(get_pointer(basis, j * size), size, 1, size, x * scale, y * scale)


@subroutine
def _rotate(values: Pointer, gap: int, stride: int, count: int, cosine: float, sine: float) -> None:
    for k in range(count):
        x, y = values[k * stride], values[k * stride + gap]
        values[k * stride], values[k * stride + gap] = cosine * x + sine * y, cosine * y - sine * x


@subroutine
def add_constraint(
    normal: Pointer, gap: float, count: int, point: Pointer, basis: Pointer, triangle: Pointer, size: int
) -> int:
    """Move `point` until it closes the `gap` to a constraint. Returns the new active count, or -1 if infeasible."""
    multipliers, rates = get_pointer(triangle, (size + 1) * size), get_pointer(triangle, (size + 2) * size)
    multiplier, min_length = 0.0, 1e-22 * compute_dot(normal, normal, size)
    while True:
        direction, column = get_pointer(basis, count * size), get_pointer(triangle, count * size)
        for j in range(size):
            direction[j], column[j] = normal[j], 0.0
        for j in range(2 * count):  # Gram and Schmidt's method, twice for orthogonality
            vector = get_pointer(basis, j % count * size)
            overlap = compute_dot(vector, direction, size)
            column[j % count] += overlap
            add_multiple(direction, vector, -overlap, size)
        length = compute_dot(direction, direction, size)
        length = length if length > min_length and count < size else 0.0
        step, blocking = gap / length, -1
        for j in range(count):
            rates[j] = column[j]
        for j in range(count - 1, -1, -1):
            rates[j] /= triangle[j * size + j]
            add_multiple(rates, get_pointer(triangle, j * size), -rates[j], j)
            if rates[j] > 0 and multipliers[j] < step * rates[j]:
                step, blocking = multipliers[j] / rates[j], j
        if not step < math.inf:
            return -1
        add_multiple(point, direction, step if length else 0.0, size)
        add_multiple(multipliers, rates, -step, count)
        multiplier, gap = multiplier + step, gap - step * length
        if blocking < 0:
            column[count], multipliers[count] = math.sqrt(length), multiplier
            for j in range(size):
                direction[j] /= column[count]
            return count + 1
        _remove_constraint(blocking, count, basis, triangle, multipliers, size)
        count -= 1


@kernel
def _solve_programs(
    curvatures: FloatArray, normals: FloatArray, limits: FloatArray, tolerance: float, steps: FloatArray,
    work: FloatArray, candidates: IntArray,
) -> None:  # fmt: skip
    """`steps` holds the gradients on entry."""
    size, factor, basis, triangle = steps.shape[1], get_row(work, 0, 0), get_row(work, 1, 0), get_row(work, 2, 0)
    point, normal = get_pointer(factor, size * size), get_pointer(factor, (size + 1) * size)
    for b in range(len(steps)):
        step, limit = get_row(steps, b, 0), get_row(limits, b, 0)
        factorize(get_row(curvatures, b, 0), factor, size)
        solve_lower(factor, step, point, size)
        active_count, candidate_count, is_solved = 0, 0, False
        for _ in range(20 * (size + 10)):
            solve_upper(factor, point, step, size)
            # All constraints are scanned only when those that the last scan found violated hold.
            is_full_scan, previous_count, worst, worst_gap = candidate_count == 0, candidate_count, -1, 0.0
            candidate_count = 0
            for position in range(len(normals) if is_full_scan else previous_count):
                k = position if is_full_scan else candidates[position]
                gap = limit[k] - compute_dot(get_row(normals, k, 0), step, size)
                if gap > tolerance:
                    candidates[candidate_count] = k
                    candidate_count += 1
                    if gap > worst_gap:
                        worst, worst_gap = k, gap
            if worst >= 0:
                solve_lower(factor, get_row(normals, worst, 0), normal, size)
                active_count = add_constraint(normal, worst_gap, active_count, point, basis, triangle, size)
            is_solved = is_full_scan and worst < 0
            if is_solved or active_count < 0:
                break
        if not is_solved:
            step[0] = math.nan
