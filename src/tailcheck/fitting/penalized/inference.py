"""The covariance and the effective degrees of freedom of a fit with penalised terms."""

from dataclasses import replace

import numpy as np

from ...distributions.sample import Sample
from ...families import LOCATION
from ...numerics.arrays import FloatArray, ignore_float_errors
from ...numerics.matrix import solve_positive
from ...numerics.table import Tables
from ..fit import Fit
from ..smoother import Smoother
from .solver import LaplaceSolver

_MODE_TOLERANCE = 1e-8
_DIFFERENCE_STEP = 1e-2  # in standard errors
_MAX_DIFFERENCED_SIZE = 40  # with more coefficients, their own block leaves out the log-determinant's curvature


def _create_solver(fit: Fit) -> LaplaceSolver:
    fit = fit.first_stage
    return LaplaceSolver(fit.spec, fit.rows, fit.y, fit.estimates, Tables(100 * fit.y.size))


@ignore_float_errors
def compute_marginal_covariance(fit: Fit) -> FloatArray:
    """The inverse curvature of the marginal likelihood, in the coefficients and then the variances of `spec.terms`.

    A constant or a variance on a bound has zeros.
    """
    solver = _create_solver(fit)
    point, effects = solver.pack_points(fit.estimates), solver.pack_effects(fit.estimates)
    size, (low, high) = point.shape[1], solver.bounds
    center = solver.evaluate_reference(fit.estimates)
    assert center.curvature is not None
    curvature, is_free = center.curvature[0], np.ones(size, bool)
    is_free[-low.size :] = (point[0, -low.size :] > low) & (point[0, -low.size :] < high - 1e-9)
    indices = np.flatnonzero(is_free & ((np.arange(size) >= size - low.size) | (size <= _MAX_DIFFERENCED_SIZE)))
    steps = _DIFFERENCE_STEP / np.sqrt(np.abs(np.diag(curvature)) + 1e-300)
    steps[-low.size :] = np.minimum(steps[-low.size :], np.minimum(point[0, -low.size :] - low, 0.1) / 2)
    objective, exact = replace(solver.objective, sample=Sample(np.tile(fit.y, (2, 1)))), curvature.copy()
    for index in indices:
        points = point + np.outer([-1, 1], steps[index] * (np.arange(size) == index))
        modes = objective.find_mode(points, np.tile(effects, (2, 1)), _MODE_TOLERANCE)
        down, up = objective.evaluate(points, modes, False).gradient
        exact[index] = exact[:, index] = (down - up) / (2 * steps[index])
    free, covariance = np.ix_(is_free, is_free), np.zeros((size, size))
    covariance[free] = solve_positive(exact[free], np.eye(is_free.sum()))
    if not np.isfinite(covariance).all():  # a coefficient that the rows do not determine
        covariance[free] = solve_positive(
            solver.regularize(curvature[None], center.gradient)[0][free], np.eye(is_free.sum())
        )
    first, terms = size - len(fit.spec.terms), solver.design.terms
    slopes = np.append(np.ones(first), solver.objective.units * np.exp(point[0, first:]))
    order = [*range(first), *(first + terms.index(term) for term in fit.spec.terms)]
    return np.asarray((covariance * np.outer(slopes, slopes))[np.ix_(order, order)])


@ignore_float_errors
def compute_effective_df(whole: Fit) -> dict[str, float]:
    """By term name. Only the location has an expected information; the other parameters use the observed one."""
    if not whole.spec.terms:
        return {}
    fit, result = whole.interior[0], dict[str, float]()
    solver = _create_solver(fit)
    points, effects = solver.pack_points(fit.estimates), solver.pack_effects(fit.estimates)
    observed = solver.objective.compute_term_curvatures(points, effects)[1]
    for name in solver.design.parameters:
        if name == LOCATION:
            smoother = fit.create_smoother()
        else:
            smoother = Smoother(fit.spec, fit.rows, fit.estimates, name, np.maximum(observed[name, name][0], 0))
        result |= smoother.compute_effective_df()
    return {term.name: result[term.name] for term in fit.spec.terms}
