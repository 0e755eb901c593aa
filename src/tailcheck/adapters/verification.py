"""Verify that an external fit is the model that its adapter describes, then continue from the exact optimum."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ..distributions.sample import Sample
from ..errors import InputError
from ..families import DISPERSION, LOCATION, get_family
from ..inputs.column_subset import ColumnSubsetEncoder
from ..inputs.fitting import FitOptions, PreparedFit, prepare_fit
from ..inputs.model import BoundModel
from ..inputs.model_rounding import apply_automatic_rounding, refit_model
from ..inputs.rounding import get_rounding_unit
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, ignore_float_errors
from .external_fit import ExternalFit

_TOLERANCE_FACTOR = 1.5  # for rounding; any more would let lost weights pass in large samples
_NEGLIGIBLE = 1e-4  # of the scaled deviance: a hundredth of a standard error
_MAX_TYPICAL_ERROR = 0.05  # root mean square of the relative gap in the means
_MIN_NOTED_ERROR = 1e-3


@ignore_float_errors
def verify_score_equations(external_fit: ExternalFit, dispersion: str | float, rounding: object) -> BoundModel:
    if external_fit.fixed_dispersion is not None and dispersion in ("auto", "ml", "pearson"):
        dispersion = external_fit.fixed_dispersion
    elif dispersion == "pearson" and not get_family(external_fit.family).has_dispersion:
        dispersion = "ml"
    external_fit = replace(external_fit, bindings=replace(external_fit.bindings, rounding=rounding))
    prepared = _prepare_refit(external_fit, dispersion)
    model = _verify_exact_fit(external_fit, prepared.remove_rounding())
    if get_rounding_unit(prepared.observations) is not None:
        return refit_model(model, prepared.schema, prepared.observations, [])
    return apply_automatic_rounding(replace(model, schema=prepared.schema))


def _verify_exact_fit(external_fit: ExternalFit, prepared: PreparedFit) -> BoundModel:
    x, zeros = prepared.matrices[LOCATION], external_fit.zeros
    if x.shape[1] != external_fit.coefficients.size:
        raise InputError(
            f"These data give {x.shape[1]} columns, but the model has {external_fit.coefficients.size}. "
            "Pass the X it was fitted to."
        )
    weights = _get_objective_weights(external_fit, prepared)
    centre = x.T @ weights / weights.sum()
    squares = x.multiply(x).T @ weights if sparse.issparse(x) else np.einsum("ij,ij,i->j", x, x, weights)
    variance = np.maximum(squares / weights.sum() - centre**2, 0)
    notes, ridge = list(external_fit.notes), None
    if external_fit.alpha > 0 and external_fit.penalty_weights is not None:
        ridge = (
            external_fit.alpha
            * weights.sum()
            * external_fit.penalty_weights
            * (variance if external_fit.penalises_standardised else 1)
        )
        notes.append(
            external_fit.penalty_note
            or f"A ridge penalty is in force ({external_fit.library}'s alpha = {external_fit.alpha:g}), and every "
            "replicate is "
            "refitted under it. It shrinks the coefficients, which can itself show as a trend; alpha=0 removes it."
        )
    if external_fit.bindings.exposure is not None and not prepared.schema.family.discrete:
        notes.append(
            "The exposure is only the offset that the model was fitted with; it does not change a row's dispersion."
        )
    imported_eta = x @ external_fit.coefficients
    zero_etas = {ZERO: (prepared.matrices[ZERO] @ zeros.coefficients)[None]} if zeros else {}
    if zeros:
        start = {LOCATION: imported_eta, DISPERSION: np.array(external_fit.estimated_dispersion or 0.0), **zero_etas}
        prepared = replace(prepared, zero_parameter=zeros.parameter, start=start)
    model = prepared.fit(ridge, imported_eta, tuple(notes))

    fit, spec, shrinkage = model.fit, model.fit.spec, 0.0 if ridge is None else ridge * external_fit.coefficients
    eta, (low, high) = imported_eta + fit.rows.columns.get("offset", 0.0), spec.valid_range
    if not np.all((eta > low) & (eta < high)):
        raise InputError(
            f"The {external_fit.library} fit gives some rows a mean that the {spec.family.title} family cannot "
            "have, so it did not converge to a valid model. Refit with the log link, or with tailcheck.fit, which "
            "keeps means in range."
        )
    etas = spec.compute_linear_predictors(fit.rows, fit.estimates)
    cells, sample = (
        spec.build_likelihood(fit.rows, etas | {LOCATION: eta[None]} | zero_etas),
        Sample(fit.y[None].copy()),
    )
    imported, exact = cells.distribution, spec.build_likelihood(fit.rows, etas).distribution
    scale = model.constants[DISPERSION] if spec.family.dispersion_is_scale else 1.0
    gradient = (x.T @ cells.compute_scores(sample, [LOCATION])[0][0] * scale - shrinkage) / weights.sum()
    is_solved = _measure_gradient(gradient, centre, variance) <= _TOLERANCE_FACTOR * external_fit.tolerance
    if zeros:
        zero_gradient = prepared.matrices[ZERO].T @ cells.compute_scores(sample, [LOCATION, ZERO])[1][0] / weights.sum()
        zero_size = _measure_gradient(zero_gradient, zeros.matrix.mean(axis=0), zeros.matrix.var(axis=0))
        is_solved &= zero_size <= _TOLERANCE_FACTOR * external_fit.tolerance
    excess_deviance = (imported.compute_deviance(sample) - exact.compute_deviance(sample)).sum()
    if ridge is not None:
        penalty = ridge[np.sort(model.designs[LOCATION].basis.kept)] @ model.get_coefficients(LOCATION).to_numpy() ** 2
        excess_deviance += (np.dot(shrinkage, external_fit.coefficients) - penalty) / scale
    size = np.abs(exact.mean[0])
    size = size if spec.family.locations.low == 0 else np.maximum(size, np.sqrt(exact.variance[0]))
    errors = (np.abs(imported.mean[0] - exact.mean[0]) / size)[~fit.boundary]
    typical = np.sqrt(np.average(errors**2, weights=size[~fit.boundary]))
    if (typical > _MAX_TYPICAL_ERROR and excess_deviance > 0.1) or not (is_solved or excess_deviance < _NEGLIGIBLE):
        raise InputError(_describe_refusal(external_fit, is_solved, errors.max()))
    if errors.max() > _MIN_NOTED_ERROR:
        model.notes.append(
            f"{external_fit.library} stopped short of the optimum: its means differ by {typical:.2%} as a rule, and by "
            f"up to {errors.max():.2%}. The check goes on from the exact optimum."
        )
    return model


def _prepare_refit(external_fit: ExternalFit, dispersion: str | float) -> PreparedFit:
    options = FitOptions(
        external_fit.family, external_fit.link, external_fit.power, dispersion, external_fit.positive_only
    )
    data, zero_encoder = external_fit.data, None
    if zeros := external_fit.zeros:
        assert data.is_dropped is not None and isinstance(data.matrix, np.ndarray)
        options = replace(options, zero_model=zeros.zero_model)
        zero_encoder = ColumnSubsetEncoder.from_designs(zeros.names, zeros.matrix, data.matrix[~data.is_dropped])
        if zero_encoder is None:
            matrix = np.zeros((len(data), len(zeros.names)))
            matrix[~data.is_dropped] = zeros.matrix
            options = replace(options, zero_matrix=pd.DataFrame(matrix, data.labels, zeros.names))
    return prepare_fit(external_fit.encoder, data, external_fit.bindings, options, True, zero_encoder)


def _measure_gradient(gradient: FloatArray, centre: FloatArray, variance: FloatArray) -> float:
    """The gradient's largest entry, on the columns as given or standardised: solvers stop on either."""
    varies = variance > 1e-12
    level = gradient[0] if not varies[0] and np.isclose(centre[0], 1) else 0.0
    standardised = (gradient - centre * level * varies) / np.maximum(np.sqrt(variance), 1)
    return float(min(np.abs(gradient).max(), np.abs(standardised).max()))


def _get_objective_weights(external_fit: ExternalFit, prepared: PreparedFit) -> FloatArray:
    positions, data = prepared.observations.positions, external_fit.data
    if external_fit.bindings.weights is None:
        return np.ones(positions.size)
    return data.to_floats(*data.resolve_values(external_fit.bindings.weights, "weights"))[positions]


def _describe_refusal(external_fit: ExternalFit, is_solved: bool, gap: float) -> str:
    finding = f"its means are up to {gap:.1%} from the optimum" if gap < 100 else "its means are far from the optimum"
    remedy = "Refit it with more iterations, a tighter tolerance or rescaled data, or use tailcheck.fit."
    if is_solved or external_fit.keeps_data or not external_fit.converged:
        other = (
            ""
            if external_fit.keeps_data
            else " If it did converge, pass the weights, offset and data that it was fitted with."
        )
        return f"The {external_fit.library} fit did not converge: {finding}. {remedy}{other}"
    return (
        f"The {external_fit.library} coefficients do not solve the score equations on these data: {finding}. "
        "Likely causes: "
        "weights or an offset that the fit used were not passed (or the reverse), or X and y are other data than it "
        "was fitted to, or it did not converge."
    )
