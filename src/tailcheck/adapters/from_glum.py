"""glum: GeneralizedLinearRegressor, with arrays, frames or a formula."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from scipy import sparse

from ..errors import InputError
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data, format_first_line
from ..inputs.encoders import Encoder, MatrixEncoder
from ..inputs.imported_formula import ImportedFormulaEncoder, find_variables
from ..inputs.terms import convert_terms
from ..inputs.transforms import IndicatorTransform, PipelineTransform, Transform
from ..numerics.arrays import FloatArray
from .external_fit import (
    ExternalFit,
    compute_stopping_tolerance,
    create_unsupported_error,
    get_caller_namespace,
    get_power_family,
    get_power_link,
    validate_data_given,
)
from .pipelines import create_preprocessing, flatten_steps, get_input_columns, validate_fitted

_FAMILIES = {
    "NormalDistribution": "gaussian",
    "PoissonDistribution": "poisson",
    "GammaDistribution": "gamma",
    "InverseGaussianDistribution": "inverse_gaussian",
    "BinomialDistribution": "binomial",
    "NegativeBinomialDistribution": "negative_binomial",
}
_LINKS = {"LogLink": "log", "IdentityLink": "identity", "LogitLink": "logit", "CloglogLink": "cloglog"}
_CONSTRAINTS = ("lower_bounds", "upper_bounds", "A_ineq", "monotonic_constraints")


def _restore_decimal(value: Any) -> float:
    """glum keeps these in single precision, where 1.2 reads back as 1.2000000477."""
    return float(str(np.float32(value)))


def _convert_tabmat(matrix: Any) -> sparse.csc_array:
    """Convert a tabmat matrix, without making its categoricals dense."""
    if hasattr(matrix, "matrices"):
        order = np.argsort(np.concatenate(matrix.indices))
        return sparse.csc_array(sparse.hstack([_convert_tabmat(part) for part in matrix.matrices], "csc")[:, order])
    return sparse.csc_array(matrix.tocsr() if hasattr(matrix, "categories") else matrix.unpack())


@dataclass
class FormulaDesign:
    """The design as glum builds it."""

    spec: Any
    variables: dict[str, object]
    intercept: bool

    def transform(self, frame: pd.DataFrame) -> sparse.csr_array:
        x = _convert_tabmat(self.spec.get_model_matrix(frame, context=self.variables))
        return sparse.hstack([sparse.csc_array(np.ones((len(frame), int(self.intercept)))), x], "csr")


def _create_indicator_transform(estimator: Any, inputs: list[object]) -> IndicatorTransform:
    """Find the design columns of each input by the names that glum gave them."""
    index_by_name = {str(name): j for j, name in enumerate(estimator.feature_names_)}
    levels = {str(name): list(values) for name, values in getattr(estimator, "categorical_levels_", {}).items()}
    column_names = {str(name): [str(name)] for name in inputs} | {
        name: [
            estimator.categorical_format.format(name=name, category=c) for c in [*values, estimator.cat_missing_name]
        ]
        for name, values in levels.items()
    }
    indices = {name: [index_by_name.get(column, -1) for column in columns] for name, columns in column_names.items()}
    return IndicatorTransform(len(index_by_name), indices, levels)


def get_formula_namespace() -> dict[str, object]:
    return {name: value for name, value in get_caller_namespace().items() if name not in TRANSFORMS}


def find_spec_variables(spec: Any) -> dict[str, object]:
    return find_variables(convert_terms(spec.formula, ()), list(spec.required_variables), get_formula_namespace())


def _open_formula(estimator: Any, x: object, y: object) -> tuple[Encoder, Data]:
    intercept, keeps_missing_levels = bool(estimator.fit_intercept), estimator.cat_missing_method != "fail"
    encoder = ImportedFormulaEncoder(_get_formula_text(estimator), get_formula_namespace(), keeps_missing_levels)
    table = encoder.read_table(x, y)
    design = FormulaDesign(estimator.X_model_spec_, encoder.user_variables, intercept)
    try:
        matrix = design.transform(table.frame)
    except Exception as error:  # a formula is the user's code
        raise InputError(f"The model's own formula cannot encode these rows: {format_first_line(error)}") from error
    if matrix.shape[0] != len(table):
        raise InputError("The formula is undefined or missing in some of these rows. Pass the rows that were fitted.")
    table = replace(table, matrix=matrix)
    encoder.adopt_fit(table, ["Intercept"] * intercept + list(estimator.feature_names_), design.transform)
    return encoder, table


def _open_matrix(fitted: object, x: object, y: object) -> tuple[Encoder, Data, list[int] | None]:
    """Also return the number of design columns of each of the estimator's inputs, if it has no formula."""
    *steps, estimator = flatten_steps(fitted)
    names, widths = list(estimator.feature_names_), None
    transforms: list[Transform] = [create_preprocessing(steps, x, y)] if steps else []
    inputs, unread = get_input_columns(fitted) if steps else (None, [])
    if (spec := getattr(estimator, "X_model_spec_", None)) is not None:
        transforms.append(PipelineTransform([FormulaDesign(spec, find_spec_variables(spec), False)], {}))
    else:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # nothing else lists every column
            columns = list(getattr(estimator, "feature_dtypes_", ()))
            indicators = _create_indicator_transform(estimator, columns)
        widths = [sum(index >= 0 for index in indicators.column_indices[str(name)]) for name in columns]
        if columns:
            transforms.append(indicators)
        if not steps:
            inputs, unread = columns or None, [name for name, width in zip(columns, widths, strict=True) if not width]
    encoder = MatrixEncoder(names, bool(estimator.fit_intercept), transforms, inputs, unread)
    return encoder, encoder.read_table(_convert_tabmat(x) if type(x).__module__.startswith("tabmat") else x, y), widths


def describe_fit(fitted: object, x: object, y: object, bindings: ColumnBindings) -> ExternalFit:
    *steps, estimator = flatten_steps(fitted)
    validate_fitted(estimator)
    if type(estimator).__name__ != "GeneralizedLinearRegressor":
        raise create_unsupported_error(f"a {type(estimator).__name__}, which chooses its penalty on the data")
    alpha = _get_final_alpha(estimator)
    if alpha != 0 and estimator.l1_ratio:
        raise create_unsupported_error("a lasso or elastic net")
    if any(getattr(estimator, name, None) is not None for name in _CONSTRAINTS):
        raise create_unsupported_error("a constrained fit")
    validate_data_given("glum", x, y, y_in_x=hasattr(estimator, "y_model_spec_"))

    if hasattr(estimator, "X_model_spec_") and not steps:
        (encoder, data), widths = _open_formula(estimator, x, y), None
    else:
        encoder, data, widths = _open_matrix(fitted, x, y)
    intercept = bool(estimator.fit_intercept)
    family, power, dispersion = _convert_family(estimator.family_instance)
    penalised = None
    if alpha != 0:
        penalised = np.r_[[0.0] * intercept, _get_penalty_weights(estimator.P2, estimator.coef_.size, widths)]
    external_fit = ExternalFit(
        "glum", encoder, data, bindings, family, _convert_link(estimator.link_instance),
        coefficients=np.r_[[estimator.intercept_] * intercept, estimator.coef_].astype(float),
        tolerance=compute_stopping_tolerance(estimator.gradient_tol or 1e-4, estimator.coef_),
        converged=estimator.n_iter_ < estimator.max_iter,
        power=power,
        fixed_dispersion=dispersion,
        penalty_weights=penalised,
        penalises_standardised=bool(estimator.scale_predictors),
    )  # fmt: skip
    return replace(external_fit, alpha=_infer_alpha(estimator, external_fit) if alpha is None else alpha)


def _get_final_alpha(estimator: Any) -> float | None:
    """Return the alpha of `coef_`, or None if glum computed it from the data."""
    if not estimator.alpha_search:
        return float(estimator.alpha or 0)
    given = (estimator.alphas, estimator.alpha, estimator.min_alpha)
    return next((float(np.ravel(alphas)[-1]) for alphas in given if alphas is not None), None)


def _infer_alpha(estimator: Any, fit: ExternalFit) -> float:
    """Return the alpha that best solves the score equations. No public attribute of glum holds it."""
    data, row_count = fit.data, len(fit.data)
    values = {
        role: data.to_floats(*data.resolve_values(given, role)) for role, given in fit.bindings.get_assigned().items()
    }
    weights = values.get("weights", np.ones(row_count)) * values.get("frequencies", 1.0)
    weights = weights / weights.sum()
    x = sparse.csr_array(fit.encoder.encode(data, np.arange(row_count)))
    eta = x @ fit.coefficients + values.get("offset", 0.0) + np.log(values.get("exposure", 1.0))
    mean, slope = estimator.link_instance.inverse(eta), estimator.link_instance.inverse_derivative(eta)
    scores = weights * (fit.encoder.read_response(data) - mean) * slope / estimator.family_instance.unit_variance(mean)
    means = x.T @ weights
    gradient = x.T @ scores - (means * scores.sum() if estimator.fit_intercept else 0)
    assert fit.penalty_weights is not None
    penalty_gradient = fit.penalty_weights * fit.coefficients
    if fit.penalises_standardised:
        penalty_gradient *= x.multiply(x).T @ weights - means**2
    return max(float(gradient @ penalty_gradient / (penalty_gradient @ penalty_gradient)), 0.0)


def _get_formula_text(estimator: Any) -> str:
    if isinstance(estimator.formula, str):
        return estimator.formula
    sides = (getattr(estimator, name, None) for name in ("y_model_spec_", "X_model_spec_"))
    return " ~ ".join(str(side.formula) for side in sides if side is not None)


def _get_penalty_weights(p2: Any, column_count: int, widths: list[int] | None) -> FloatArray:
    if p2 is None or isinstance(p2, str):
        return np.ones(column_count)
    values = np.asarray(p2.toarray() if sparse.issparse(p2) else p2, float)
    if values.ndim == 2:
        if np.count_nonzero(values - np.diag(np.diag(values))):
            raise create_unsupported_error("a penalty matrix P2 that is not diagonal")
        values = np.diag(values)
    return values if values.size == column_count or widths is None else np.repeat(values, widths)


def _convert_family(family: Any) -> tuple[str, float | None, float | None]:
    name = type(family).__name__
    if name == "TweedieDistribution":
        return *get_power_family(_restore_decimal(family.power)), None
    if name not in _FAMILIES:
        raise create_unsupported_error(f"the family {name}")
    return _FAMILIES[name], None, _restore_decimal(family.theta) if hasattr(family, "theta") else None


def _convert_link(link: Any) -> str:
    name = type(link).__name__
    if name == "TweedieLink":
        return "log" if link.power == 1 else get_power_link(1 - _restore_decimal(link.power))
    if name not in _LINKS:
        raise create_unsupported_error(f"a model with the link {name}")
    return _LINKS[name]
