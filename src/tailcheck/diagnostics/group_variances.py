"""The sandwich variances of many group totals at once.

`ratio_intervals.iterate_influences` builds each row's influence on each quantity. Here the sum of their squares is
expanded into cross products, so neither time nor memory grows with the groups times the rows.
"""

import numpy as np
from scipy import sparse

from ..bootstrap.schemes import RefitBootstrap
from ..errors import FitError
from ..fitting.covariance import compute_influence_directions
from ..fitting.likelihood import Likelihood
from ..models.rows import Rows
from ..numerics.arrays import FloatArray, IntArray
from .ratio_intervals import iterate_term_derivatives


def compute_group_variances(
    scheme: RefitBootstrap, codes: IntArray, residuals: FloatArray, weights: FloatArray, ratios: FloatArray
) -> FloatArray:
    """What estimation adds to the variance of each group's sum of weight * (y - ratio * mean). It may be negative.

    `codes` and `residuals` have shape (checked rows, variables): the index of the row's group in `ratios`, and its
    term in that group's sum. The result is NaN if the Hessian is singular.
    """
    equations = scheme.estimating_equations
    gradients, products = np.zeros((2, ratios.size, equations.slices[equations.free[-1]].stop))
    scores = equations.row_scores
    checked_scores = {} if scheme.held_out else {name: values[scheme.checked] for name, values in scores.items()}

    def sum_by_group(tile: Rows, name: str, values: FloatArray) -> FloatArray:
        """The design of `name`, transposed, times each group's part of `values`."""
        groups = codes[tile.span]
        if name not in tile.matrices:
            return np.bincount(groups.ravel(), values.ravel(), ratios.size)[:, None]
        starts = np.arange(0, groups.size + 1, groups.shape[1])
        left = sparse.csc_array((values.ravel(), groups.ravel(), starts), (ratios.size, len(groups)))
        return tile.matrices[name].multiply_sparse(left)

    for tile, name, derivatives in iterate_term_derivatives(scheme, equations, lambda rows, _: rows.mean[None]):
        columns, changes = equations.slices[name], np.ravel(derivatives) * weights[tile.span]
        if changes.any():
            gradients[:, columns] += sum_by_group(tile, name, changes[:, None].repeat(codes.shape[1], axis=1))
        if checked_scores:
            products[:, columns] += sum_by_group(
                tile, name, residuals[tile.span] * checked_scores[name][tile.span, None]
            )
    try:
        directions = compute_influence_directions(equations, -ratios[:, None] * gradients)
    except FitError:  # a singular Hessian must not stop a check that needs no other sandwich
        return np.full(ratios.size, np.nan)
    covariance = _compute_score_covariance(equations, scores)
    return np.asarray(np.einsum("gp,gp->g", directions, 2 * products + directions @ covariance))


def _compute_score_covariance(equations: Likelihood, scores: dict[str, FloatArray]) -> FloatArray:
    """The centred sum of the outer products of the rows' scores in the coefficients."""
    rows, slices, size = equations.rows, equations.slices, equations.slices[equations.free[-1]].stop
    matrix, total = np.zeros((size, size)), np.zeros((1, size))
    for index, first in enumerate(equations.free):
        part = np.zeros_like(total[:, slices[first]])
        rows.add_transposed(first, scores[first][None], part)
        total[:, slices[first]] = part
        for second in equations.free[index:]:  # the parameters with a design come first
            values = (scores[first] * scores[second])[None]
            if second in rows.matrices:
                block = rows.matrices[first].gram(values, rows.matrices[second])[0].T
            else:
                rows.add_transposed(first, values, block := np.zeros_like(part))
            matrix[slices[second], slices[first]], matrix[slices[first], slices[second]] = block, block.T
    return np.asarray(matrix - total.T @ total / len(rows))
