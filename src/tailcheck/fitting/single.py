"""Fit one response: the block of one, with the checks and corrections that a user's fit needs."""

from dataclasses import replace

import numpy as np

from ..errors import FitError, InputError, Option
from ..families import DISPERSION, LOCATION
from ..models.basis import find_null_direction
from ..models.calibration import Calibration
from ..models.rows import Block, Rows
from ..models.spec import Estimates, Estimator, ModelSpec
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.table import Tables
from .bias import correct_bias, may_need_correction
from .calibration import estimate_calibration
from .estimation import build_likelihood, estimate_parameters
from .fit import Fit, change_bases, compute_subset_basis
from .initialization import fit_from_default_start
from .penalized.estimation import estimate_penalized
from .shared_steps import SharedCurvature
from .zero_part import find_saturated_rows, impute_unobserved_amounts

_MAX_LOG_DISPERSION_RATIO = 30.0  # a row this far below the median has a dispersion on its way to 0


@ignore_float_errors
def fit_response(
    spec: ModelSpec, rows: Rows, y: FloatArray, hint: FloatArray | None = None, start: Estimates | None = None
) -> Fit:
    """`hint` is a linear predictor, without the offset, that may be close. `start` is surely close."""
    if spec.calibration is not None:
        return calibrate_fit(fit_response(replace(spec, calibration=None), rows, y, hint, start), spec.calibration)
    rows = replace(rows, score_adjustments={})
    block, tables, shared, converged = Block.from_responses(rows, y[None]), Tables(30 * y.size), None, np.zeros(1, bool)
    if not spec.terms and len(rows) >= 4 * (sample_size := max(20_000, 100 * rows.matrix.columns)):
        start, shared = _fit_subsample(spec, rows, y, sample_size, start) or (start, None)
    # The solver cannot leave a probability of 0 or 1, where the gradient vanishes.
    if start is not None and spec.zero_model and find_saturated_rows(spec, rows, start).any():
        start = None
    if spec.terms:
        estimates, converged = estimate_penalized(spec, rows, y, tables, start)
    elif start is not None:
        estimates, converged = estimate_parameters(spec, rows, block, start, tables, shared)
    if not (converged[0] or spec.terms):
        estimates, converged = fit_from_default_start(spec, rows, block, tables, hint)
    if spec.zero_model == "hurdle":
        estimates = impute_unobserved_amounts(rows, y, estimates)
    fit = Fit.from_estimates(spec, rows, y, estimates)
    if DISPERSION in spec.estimated and not spec.family.discrete:
        _validate_spread(fit)
    if not converged[0] and spec.zero_model == "inflated" and spec.groups:
        raise FitError(
            f"The zero-inflated {spec.family.title} fit did not converge. The Laplace approximation has no maximum "
            "where a level's zeros can be explained in two ways. Give only one formula the random intercept, or use "
            "zero_model='hurdle'."
        )
    if not converged[0]:
        link = "" if spec.link_name == spec.family.links[0] else f"the {spec.family.links[0]} link, "
        raise FitError(
            f"The {spec.family.title} fit did not converge. Its likelihood may have no maximum with all parameters in "
            f"range: try {link}fewer predictors or another family."
        )
    if fit.boundary.all():
        raise InputError("The predictors separate the responses completely, so nothing is left to chance. Use fewer.")
    if spec.estimator == "auto" and may_need_correction(fit):
        correction = correct_bias(fit, tables)
        return correction.fit if correction and correction.size > 1 else fit
    return fit


def calibrate_fit(first_stage: Fit, calibration: Calibration) -> Fit:
    spec, tables = replace(first_stage.spec, calibration=calibration), Tables(first_stage.y.size)
    estimates, is_finite = estimate_calibration(
        spec, first_stage.rows, first_stage.block, first_stage.estimates, tables
    )
    if not is_finite[0]:
        raise FitError(
            f"Calibration failed: the responses are too extreme under the {spec.family.title} fit. Try another family."
        )
    return replace(first_stage, spec=spec, estimates=estimates)


def refit_without(fit: Fit, is_held_out: BoolArray) -> tuple[Fit, Rows, BoolArray]:
    """The fit without some rows, those rows in its terms, and which of them it can estimate."""
    training, testing = fit.rows[~is_held_out], fit.rows[is_held_out]
    is_estimable, hint = np.ones(len(testing), bool), training.matrix.times(fit.estimates.location)[0]
    bases = {}
    for name, matrix in training.matrices.items():
        if (direction := find_null_direction(matrix)) is not None:
            is_estimable &= np.abs(testing.matrices[name].times(direction)[0]) < 1e-9
            bases[name] = compute_subset_basis(training, name)
    training, testing = change_bases(training, bases), change_bases(testing, bases)
    for term in fit.spec.groups:  # a level without training rows is new
        codes = testing.terms[term.key]
        is_new = np.bincount(training.terms[term.key], minlength=term.size)[codes] == 0
        testing = replace(testing, terms={**testing.terms, term.key: codes + term.size * is_new})
    spec = replace(fit.spec, residual_degrees=len(training) - training.matrix.columns)
    if spec.residual_degrees < 1:
        raise InputError("There are too few rows to hold some out.")
    start = None if bases or fit.boundary.any() else fit.first_stage.estimates
    return fit_response(spec, training, fit.y[~is_held_out], hint, start), testing, is_estimable


@ignore_float_errors
def refit_dispersion(fit: Fit, estimator: Estimator) -> Fit | None:
    """The fit under another estimator of a constant dispersion, with the other constants held."""
    others = {name: fit.estimates.coefficients[name] for name in fit.spec.constants if name != DISPERSION}
    values = {name: fit.spec.predictors[name].invert_link(eta).value.item() for name, eta in others.items()}
    spec, rows = replace(fit.spec.fix_parameters(values), estimator=estimator), replace(fit.rows, score_adjustments={})
    estimates, converged = estimate_parameters(spec, rows, fit.block, fit.estimates, Tables(5 * fit.y.size))
    return replace(fit, spec=spec, estimates=estimates, rows=rows) if converged[0] else None


def _fit_subsample(
    spec: ModelSpec, rows: Rows, y: FloatArray, size: int, start: Estimates | None
) -> tuple[Estimates, SharedCurvature] | None:
    """A start and a curvature from `size` of the rows, so that all of them need only a few gradients."""
    indices, share = np.sort(np.random.default_rng(0).choice(y.size, size, replace=False)), size / y.size
    location = replace(spec.predictors[LOCATION], penalty=None if spec.penalty is None else spec.penalty * share)
    spec = replace(
        spec,
        predictors={**spec.predictors, LOCATION: location},
        residual_degrees=size - rows.matrix.columns,
        estimator="ml" if spec.estimator == "auto" else spec.estimator,
    )
    try:
        fit = fit_response(spec, rows[indices], y[indices], start=start)
    except FitError, InputError:  # such as a level that the sample missed
        return None
    likelihood = build_likelihood(spec, fit.rows, fit.block, fit.estimates, Tables(5 * size))
    curvature = likelihood.compute_derivatives(likelihood.pack(fit.estimates))[1][0] / share
    inverse = solve_positive(curvature, np.eye(len(curvature)))
    if fit.boundary.any() or not np.isfinite(inverse).all():
        return None
    return fit.estimates, SharedCurvature(inverse, 0.05, None)  # to a millionth of a standard error


def _validate_spread(fit: Fit) -> None:
    """Refuse a fit that reproduces the responses, all of them or those that have a dispersion to themselves."""
    spec, rounding = fit.spec, 1e-13 * max(fit.y.max(), -fit.y.min())

    def find_reproduced(tile: Rows) -> BoolArray:
        y, location = fit.y[tile.span], spec.link(fit.compute_eta(tile)).value * tile.columns.get("size", 1.0)
        is_zero_part = (y == 0) & (spec.zero_model is not None)
        return np.asarray((np.abs(y - location) <= 1e-9 * np.abs(y) + rounding) | is_zero_part)

    if all(find_reproduced(tile).all() for tile in fit.rows.split_into_tiles(1)):
        raise InputError(
            "The predictors reproduce the response exactly, so there is no spread to estimate. "
            "Is the response, or a copy of it, among them?"
        )
    if DISPERSION not in fit.rows.matrices:
        return
    log_dispersion = spec.compute_linear_predictor(DISPERSION, fit.rows, fit.estimates)[0]
    is_collapsed = (log_dispersion < np.median(log_dispersion) - _MAX_LOG_DISPERSION_RATIO) & ~fit.boundary
    if is_collapsed.any():
        raise InputError(
            t"{Option('dispersion_formula')} gives {is_collapsed.sum():,} of the rows a dispersion that would be "
            t"0: the "
            t"model reproduces them exactly, as in a level with one row or one value. Merge the rare levels, or "
            t"leave the term out."
        )
