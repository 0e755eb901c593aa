"""The estimating equations of a fit, and the covariance of its estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ..errors import FitError
from ..families import DISPERSION
from ..models.basis import find_null_direction
from ..models.observation import has_recording
from ..models.rows import Rows
from ..models.spec import LinearPredictors
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.table import Tables
from .fit import Fit
from .likelihood import Likelihood
from .link_range import LinkRange
from .penalized.inference import compute_marginal_covariance
from .zero_part import HOLDING_DAMPING, find_informative_rows


@dataclass(frozen=True, eq=False)
class Covariance:
    """Of the solver's coefficients of all estimated parameters, in order, and then the penalised terms' variances.

    A constant or a variance on a bound has zeros.
    """

    matrix: FloatArray
    unidentified: FloatArray  # a generic direction that the rows do not determine, or zeros


def find_constants_on_bounds(fit: Fit) -> list[str]:
    etas = {name: fit.estimates.coefficients[name].item() for name in fit.spec.constants}
    bounds = {name: fit.spec.predictors[name].bounds for name in etas}
    return [name for name, eta in etas.items() if not bounds[name][0] < eta < bounds[name][1] - 1e-9]


class EstimatingEquations(Likelihood):
    """A fit's equations at its estimates, which are `base`."""

    @cached_property
    def _derivatives(self) -> tuple[dict[str, FloatArray], FloatArray]:
        scores = {name: np.empty(len(self.rows)) for name in self.free}

        def visit(tile: Rows, _: LinearPredictors, tile_scores: list[FloatArray]) -> None:
            for values, score in zip(scores.values(), tile_scores, strict=True):
                values[tile.span] = score[0]

        return scores, self.compute_derivatives(self.pack(self.base), visit)[1][0]

    @property
    def row_scores(self) -> dict[str, FloatArray]:
        """Each row's score in the linear predictor of each free parameter."""
        return self._derivatives[0]

    @property
    def curvature(self) -> FloatArray:
        return self._derivatives[1]


def build_estimating_equations(fit: Fit, tables: Tables) -> EstimatingEquations:
    """The equations of everything that was estimated and did not end on a bound."""
    on_bounds = find_constants_on_bounds(fit)
    free = tuple(name for name in fit.spec.estimated if name not in on_bounds)
    is_pearson = DISPERSION in free and fit.spec.estimator == "pearson"
    equations = EstimatingEquations(
        fit.spec, fit.rows, fit.block, fit.estimates, tables, free, is_pearson, damping=HOLDING_DAMPING
    )
    if fit.spec.is_edge_reachable and not fit.spec.terms and fit.spec.zero_model is None:  # may be linear in some rows
        return LinkRange.create(equations, equations.pack(fit.estimates)).attach(equations)
    return equations


def compute_influence_directions(equations: EstimatingEquations, sensitivities: FloatArray) -> FloatArray:
    """A row's first-order effect on each quantity is its score times the quantity's row of the result."""
    try:
        return np.linalg.solve(equations.curvature.T, sensitivities.T).T
    except np.linalg.LinAlgError:
        raise FitError("The Hessian of the fit is singular, so its estimation error cannot be computed.") from None


def compute_influence(equations: EstimatingEquations, sensitivities: FloatArray) -> FloatArray:
    """Each row's first-order effect on each quantity whose gradient is a row of `sensitivities`."""
    directions = compute_influence_directions(equations, sensitivities)
    result = np.zeros((len(directions), len(equations.rows)))
    for tile in equations.block.tiles:
        for name, columns in equations.slices.items():
            change = directions[:, columns]
            change = tile.matrices[name].times(change) if name in tile.matrices else change
            result[:, tile.span] += change * equations.row_scores[name][tile.span]
    return result


@ignore_float_errors
def compute_covariance(whole: Fit) -> Covariance:
    """The inverse information: expected for a location that is orthogonal to the rest, and observed otherwise."""
    (fit, bases), spec = whole.interior, whole.spec
    equations, p = build_estimating_equations(fit, Tables(10 * fit.y.size)), len(fit.information)
    if spec.terms:
        equations, matrix = replace(equations, free=spec.estimated), compute_marginal_covariance(fit)
    elif spec.calibration is not None:  # the family is only a working model, so its information is not a variance
        influence = compute_influence(equations, np.eye(equations.slices[equations.free[-1]].stop))
        matrix = influence @ influence.T
    elif not equations.free[1:] and not has_recording(fit.rows.columns):
        matrix = fit.covariance
    elif equations.uses_pearson_equation:  # not a score, so its variance is not its curvature
        influence = compute_influence(equations, np.eye(equations.slices[equations.free[-1]].stop)[p:])
        influence -= influence.mean(axis=1, keepdims=True)
        matrix = linalg.block_diag(fit.covariance, influence @ influence.T)
        if (zero := equations.slices.get(ZERO)) is not None:  # a hurdle's zero part is a likelihood of its own
            curvature = equations.compute_derivatives(equations.pack(fit.estimates))[1][0, zero, zero]
            matrix[zero], matrix[:, zero] = 0, 0
            matrix[zero, zero] = solve_positive(curvature, np.eye(len(curvature)))
    else:
        curvature = equations.curvature
        if spec.is_location_orthogonal(fit.rows):
            curvature = linalg.block_diag(fit.information, curvature[p:, p:])
        matrix = solve_positive((curvature + curvature.T) / 2, np.eye(len(curvature)))

    def embed(reduced: FloatArray) -> FloatArray:
        """From the free coefficients of the interior fit, on the first axis, to all those of the whole fit."""
        parts = []
        for name in spec.estimated:
            part = np.zeros((whole.estimates.coefficients[name].shape[1], reduced.shape[1]))
            if name in bases:
                part[bases[name].kept] = bases[name].to_coefficients(reduced[equations.slices[name]])
            elif name in equations.free:
                part[:] = reduced[equations.slices[name]]
            parts.append(part)
        return np.vstack([*parts, reduced[len(reduced) - len(spec.terms) :]])

    informative = dict.fromkeys(bases, ~whole.boundary)
    if spec.zero_model:
        informative = find_informative_rows(whole.first_stage, whole.rows, whole.y)
    directions = {name: find_null_direction(whole.rows.matrices[name], rows) for name, rows in informative.items()}
    unidentified = [
        0 * whole.estimates.coefficients[name] if (direction := directions.get(name)) is None else direction
        for name in spec.estimated
    ]
    return Covariance(embed(embed(matrix).T), np.append(np.hstack(unidentified), np.zeros(len(spec.terms))))
