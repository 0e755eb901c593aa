"""Refit Poisson models with the identity or sqrt link whose means come near 0, one replicate at a time.

With mean = size * eta**k, the log-likelihood is the sum of k y log(eta) less a polynomial in the coefficients that all
replicates share. So a step visits only the positive counts, and only the nonzeros of their rows. As in `link_range`,
it solves a quadratic program that keeps every linear predictor positive.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..families.poisson import PoissonFamily
from ..models.rows import Block
from ..numerics.arrays import BoolArray, FloatArray, IntArray, as_kernel_array
from ..numerics.cholesky import compute_dot
from ..numerics.jit import Pointer, get_pointer, get_row, keep_scalar, kernel, subroutine
from ..numerics.quadratic_programs import add_constraint
from ..numerics.sparse_rows import (
    SparseRows,
    create_sparse_rows,
    factorize_skyline,
    multiply_row,
    solve_lower_skyline,
    solve_upper_skyline,
)
from .fit import Fit
from .link_range import MAX_APPROACH, MIN_SHARED_DISTANCE, RIDGE, choose_min_count_distance

_MAX_ITERATIONS = 30
# Of the Newton decrement, which the next step would square, and of its part in the ridge, which shrinks only linearly.
_TOLERANCE, _RIDGE_TOLERANCE = 1e-8, 1e-11
_MAX_EXTRA_PRODUCTS = 20  # of a row in one step, beyond one for each column, at which dense products are as quick


@dataclass(frozen=True)
class SparsePoisson:
    """What the replicates of one fit share. Coefficients are those of `design`."""

    design: SparseRows
    exponent: float  # k
    eta: FloatArray  # of the parent
    start: FloatArray  # the parent's coefficients, in the solver's basis
    slope: FloatArray  # of the sum of the means, at the parent
    curvature: FloatArray  # of the sum of the means or, where that is linear, a ridge
    min_eta: float

    def refit(self, block: Block) -> tuple[FloatArray, BoolArray]:
        """The maximisers in the solver's basis, and which converged. A failure keeps the parent's coefficients."""
        y, size, design = block.join_responses(), self.start.size, self.design
        changes, converged = np.zeros((len(y), size)), np.zeros(len(y), bool)
        _refit_replicates(
            y, design.columns, design.values, design.skyline, self.exponent, self.eta, self.slope, self.curvature,
            self.min_eta, np.zeros((4, (size + 3) * size)), np.empty((3, y.shape[1])),
            np.empty((3, y.shape[1] + 1), np.intp), changes, converged,
        )  # fmt: skip
        return self.start + np.where(converged[:, None], changes, 0.0) @ design.transform.T, converged


def create_sparse_poisson(
    fit: Fit, factors: list[IntArray], limit_distances: FloatArray | None
) -> SparsePoisson | None:
    """None for any other model, and where the general steps are quicker."""
    spec, rows = fit.spec, fit.rows
    is_plain = spec.has_family_likelihood and spec.penalty is None and not rows.score_adjustments
    if not (spec.family is PoissonFamily and is_plain and spec.link_name in ("identity", "sqrt")):
        return None
    if limit_distances is None or limit_distances.min() > MIN_SHARED_DISTANCE:
        return None
    matrix, positive_share = rows.matrix, max(float(np.mean(fit.y > 0)), 0.01)
    # The root of width + positive_share * width**2 / 2 = the products allowed.
    max_width = (math.sqrt(1 + 2 * positive_share * (matrix.columns + _MAX_EXTRA_PRODUCTS)) - 1) / positive_share
    if (design := create_sparse_rows(matrix, factors, int(max_width))) is None:
        return None
    transform = design.transform
    eta, exponent = as_kernel_array(fit.eta), 1.0 if spec.link_name == "identity" else 2.0
    mean_slopes = exponent * eta ** (exponent - 1) * rows.columns.get("size", 1.0)
    slope = matrix.transposed_times(mean_slopes[None])[0] @ transform
    weights = mean_slopes / eta if exponent == 2 else RIDGE * mean_slopes / eta.mean()
    gram = transform.T @ matrix.gram(weights[None])[0] @ transform
    min_eta = choose_min_count_distance(float(fit.y.mean())) * float(eta.mean())
    return SparsePoisson(design, exponent, eta, fit.estimates.location[0], slope, gram, min_eta)


@subroutine
def _add_count_derivatives(
    columns: Pointer, values: Pointer, width: int, score: float, weight: float, gradient: Pointer, curvature: Pointer,
    size: int,
) -> None:  # fmt: skip
    for j in range(width):
        gradient[columns[j]] += score * values[j]
        row, factor = get_pointer(curvature, columns[j] * size), weight * values[j]
        for k in range(j + 1):
            row[columns[k]] += factor * values[k]
            keep_scalar()


@subroutine
def _solve_program(
    columns: IntArray, values: FloatArray, skyline: IntArray, work: FloatArray, limits: Pointer, tolerance: float,
    added_rows: Pointer, added_count: int, candidates: Pointer, changes: Pointer,
) -> int:  # fmt: skip
    """The step whose `changes` of the linear predictors are above their `limits`.

    The first `added_count` of `added_rows` are tried first. The rows that were added replace them, and their count is
    returned, or -1 on failure. `work` starts with the Cholesky factor and the gradient, and the step follows those.
    """
    (row_count, width), size, factor = values.shape, skyline.size, get_row(work, 0, 0)
    point, step = get_pointer(factor, size * size), get_pointer(factor, (size + 1) * size)
    normal, starts = get_pointer(step, size), get_pointer(skyline, 0)
    indices, entries = get_pointer(columns, 0), get_pointer(values, 0)
    solve_lower_skyline(factor, starts, point, 0, size)
    hint_count, added_count, active_count, candidate_count = added_count, 0, 0, 0
    for attempt in range(hint_count + 20 * (size + 10)):
        worst = added_rows[attempt] if attempt < hint_count else -1
        if worst < 0:
            for j in range(size):
                step[j] = point[j]
                keep_scalar()
            solve_upper_skyline(factor, starts, step, size)
        # All rows are scanned only when those that the last scan found violated hold.
        while worst < 0:
            is_full_scan, previous_count, candidate_count, worst_gap = (
                candidate_count == 0,
                candidate_count,
                0,
                tolerance,
            )
            for position in range(row_count if is_full_scan else previous_count):
                i = position if is_full_scan else candidates[position]
                changes[i] = multiply_row(indices, entries, width, i, step)
                gap = limits[i] - changes[i]
                if gap > tolerance:
                    candidates[candidate_count] = i
                    candidate_count += 1
                    if gap > worst_gap:
                        worst, worst_gap = i, gap
            if is_full_scan and worst < 0:
                return added_count
        for j in range(size):
            normal[j] = 0.0
        for k in range(worst * width, (worst + 1) * width):
            normal[indices[k]] += entries[k]
            keep_scalar()
        solve_lower_skyline(factor, starts, normal, max(int(indices[worst * width]), 0), size)
        gap = limits[worst] - compute_dot(normal, point, size)
        if gap > tolerance / 2:
            added_rows[added_count], added_count = worst, min(added_count + 1, row_count)
            active_count = add_constraint(
                normal, gap, active_count, point, get_row(work, 1, 0), get_row(work, 2, 0), size
            )
            if active_count < 0:
                break
    return -1


@kernel
def _refit_replicates(
    y: FloatArray, columns: IntArray, values: FloatArray, skyline: IntArray, exponent: float, parent_eta: FloatArray,
    slope: FloatArray, curvature: FloatArray, min_eta: float, work: FloatArray, row_work: FloatArray,
    row_lists: IntArray, out: FloatArray, converged: BoolArray,
) -> None:  # fmt: skip
    """Add the changes of the coefficients to `out`."""
    (row_count, width), size, factor = values.shape, skyline.size, get_row(work, 0, 0)
    gradient, step = get_pointer(factor, size * size), get_pointer(factor, (size + 1) * size)
    eta, limits, changes = get_row(row_work, 0, 0), get_row(row_work, 1, 0), get_row(row_work, 2, 0)
    positive_rows, added_rows = get_row(row_lists, 0, 0), get_row(row_lists, 1, 0)
    mean_gradient = get_row(work, 3, 0)
    for b in range(len(y)):
        counts, theta, positive_count, added_count = get_row(y, b, 0), get_row(out, b, 0), 0, 0
        for i in range(row_count):
            eta[i], positive_rows[positive_count] = parent_eta[i], i
            positive_count += counts[i] > 0
        for j in range(size):
            mean_gradient[j] = slope[j]
            keep_scalar()
        for _ in range(_MAX_ITERATIONS):
            for j in range(size):
                gradient[j] = -mean_gradient[j]
                for k in range(j * size + skyline[j], j * size + j + 1):
                    factor[k] = get_pointer(curvature, 0)[k]
                    keep_scalar()
            for i in range(row_count):
                limits[i] = min_eta - eta[i]
            for position in range(positive_count):
                i = positive_rows[position]
                inverse, limits[i] = 1 / eta[i], -MAX_APPROACH * eta[i]
                score = exponent * counts[i] * inverse
                _add_count_derivatives(
                    get_row(columns, i, 0), get_row(values, i, 0), width, score, score * inverse, gradient, factor, size
                )
            factorize_skyline(factor, get_pointer(skyline, 0), size)
            added_count = _solve_program(
                columns, values, skyline, work, limits, min_eta / 4, added_rows, added_count,
                get_row(row_lists, 2, 0), changes,
            )  # fmt: skip
            if added_count < 0:
                break
            for i in range(row_count):
                eta[i] += changes[i]
            decrement, ridge_decrement = compute_dot(gradient, gradient, size), 0.0  # now the step times the factor
            for j in range(size):
                theta[j] += step[j]
                if exponent > 1:
                    mean_gradient[j] += compute_dot(get_row(curvature, j, 0), step, size)
                elif decrement < _TOLERANCE:
                    ridge_decrement += step[j] * compute_dot(get_row(curvature, j, 0), step, size)
            converged[b] = decrement < _TOLERANCE and ridge_decrement < _RIDGE_TOLERANCE
            if converged[b] or decrement != decrement:
                break
            kept_count = 0
            for position in range(added_count):
                added_rows[kept_count] = i = added_rows[position]
                kept_count += changes[i] < limits[i] + min_eta
            added_count = kept_count
