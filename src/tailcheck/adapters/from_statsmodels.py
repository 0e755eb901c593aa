"""statsmodels: GLM, OLS, WLS and the discrete Poisson, negative binomial, logit and probit models.

The count models may be zero-inflated, hurdle or truncated ones.
"""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.transforms import TRANSFORMS

from ..errors import InputError
from ..families import FAMILIES
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data, LogColumn
from ..inputs.encoders import Encoder, MatrixEncoder
from ..inputs.fitting import create_quasi_likelihood_error
from ..inputs.imported_formula import ImportedFormulaEncoder, LibraryDesign
from ..numerics.arrays import BoolArray, FloatArray
from .external_fit import ExternalFit, create_unsupported_error, get_caller_namespace, get_power_family, get_power_link
from .statsmodels_zeros import HURDLE_MODEL, INFLATED_MODELS, TRUNCATED_MODELS, split_count_model

# From a model, its design, its responses and the names of its columns.
type DataOpener = Callable[[Any, FloatArray, FloatArray, list[str]], tuple[Encoder, Data]]

_FAMILIES = {
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
    "Gaussian": "gaussian",
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
    "Binomial": "binomial",
}
# Several links subclass Logit without being it, so a link goes by the first of these among its classes.
_LINKS = {"Log": "log", "Logit": "logit", "Probit": "probit", "CLogLog": "cloglog", "Power": "power"}
_OTHER_LINKS = ("CDFLink", "LogLog")
# By exact type: GEE and GLMGam subclass GLM.
_MODELS = {
    "OLS": ("gaussian", "identity"),
    "WLS": ("gaussian", "identity"),
    "Poisson": ("poisson", "log"),
    "NegativeBinomial": ("negative_binomial", "log"),
    "NegativeBinomialP": ("negative_binomial", "log"),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
}


def _build_patsy_design(design_info: object, frame: pd.DataFrame) -> FloatArray:
    from patsy import build_design_matrices

    return np.asarray(build_design_matrices([design_info], frame, NA_action="raise")[0], float)


def _build_formulaic_design(spec: ModelSpec, variables: dict[str, object], frame: pd.DataFrame) -> FloatArray:
    return np.asarray(spec.get_model_matrix(frame, context=variables, na_action="ignore"), float)


def _get_formula_namespace(spec: Any) -> dict[str, object]:
    """Return the user's variables and functions. patsy keeps those of the predictors, and formulaic keeps none."""
    namespace = {name: v for name, v in get_caller_namespace().items() if name not in TRANSFORMS or callable(v)}
    if isinstance(spec, ModelSpec):
        return namespace
    namespace = {name: value for name, value in namespace.items() if name not in TRANSFORMS}
    for factor, info in spec.factor_infos.items():
        captured = info.state["eval_env"].namespace
        names = (node.id for node in ast.walk(ast.parse(factor.code)) if isinstance(node, ast.Name))
        namespace |= {name: captured[name] for name in names if name in captured}
    for name, value in list(namespace.items()):
        if name in TRANSFORMS and str(getattr(value, "__module__", "")).startswith("patsy"):
            del namespace[name]
            if name == "scale":  # in patsy it divides by n, and in formulaic by n - 1
                namespace[name] = TRANSFORMS["standardize"]
    return namespace


def create_formula_encoder[T: ImportedFormulaEncoder](
    formula: str, spec: object, frame: pd.DataFrame, encoder_class: type[T]
) -> tuple[T, LibraryDesign]:
    """Return the encoder, which has yet to adopt the fit, and the design of formulaic's or patsy's `spec`."""
    encoder = encoder_class(formula, _get_formula_namespace(spec))
    encoder.read_table(frame)
    if isinstance(spec, ModelSpec):
        return encoder, partial(_build_formulaic_design, spec, encoder.user_variables)
    return encoder, partial(_build_patsy_design, spec)


def validate_no_data_given(x: object, y: object, bindings: ColumnBindings) -> None:
    if x is not None or y is not None or bindings.get_assigned():
        raise InputError("A statsmodels result keeps its own data, weights and offset. Call from_model(result) alone.")


def describe_fit(
    result: Any, x: object, y: object, given_bindings: ColumnBindings, open_data: DataOpener | None = None,
    weights: FloatArray | None = None,
) -> ExternalFit:  # fmt: skip
    """An additive model passes its own `open_data` and `weights`."""
    model = _get_supported_model(result)
    validate_no_data_given(x, y, given_bindings)
    kind, coefficients = type(model).__name__.removesuffix("Gam"), np.array(result.params, float)
    if weights is None:
        weights = model.weights if kind == "WLS" else getattr(model, "var_weights", None)
    names, parts = list(map(str, model.exog_names)), split_count_model(model, coefficients)
    if kind == "GLM":
        (family, power), link = _convert_family(model.family), _convert_link(model.family.link)
    elif parts:
        family, power, link, coefficients, names = parts.family, None, "log", parts.parameters, parts.names
    else:
        (family, link), power = _MODELS[kind], None
    if kind == "GLM" and not FAMILIES[family].dispersion_is_scale and abs(result.scale - 1) > 1e-12:
        raise create_quasi_likelihood_error(FAMILIES[family] if family != "negative_binomial" else FAMILIES["poisson"])
    fixed_alpha = estimated_alpha = None
    if family == "negative_binomial" and kind == "GLM":
        fixed_alpha = float(model.family.alpha)
    elif family == "negative_binomial":
        estimated_alpha, coefficients = max(float(coefficients[-1]), 0.0), coefficients[:-1]

    # A truncated model holds only the rows that it keeps, and its `data` hold all.
    is_truncated = kind in TRUNCATED_MODELS
    source = model.data if is_truncated else model
    response, trials = np.array(source.endog, float), getattr(model, "n_trials", 1)
    exposure = getattr(model, "exposure", None)
    bindings = ColumnBindings(
        weights=_omit_if_all_ones(weights),
        frequencies=_omit_if_all_ones(getattr(model, "freq_weights", None)),
        trials=_omit_if_all_ones(trials),
        offset=getattr(model, "offset", None),
        exposure=None if exposure is None else np.exp(exposure),  # it is stored as its log
    )
    encoder, data = (open_data or _open_data)(model, source.exog, response * trials, names[: coefficients.size])
    assert data.is_dropped is not None
    is_fitted = ~data.is_dropped
    if parts and is_truncated:
        is_fitted[is_fitted.copy()] = response > parts.truncation
    if parts and parts.truncation > 0:
        reason = f"{data.drop_reason} or " * bool(data.is_dropped.any()) + f"a response of at most {parts.truncation}"
        data = replace(data, is_dropped=~is_fitted, drop_reason=reason)
    notes = list(parts.notes) if parts else []
    if family == "binomial" and bindings.weights is None and bindings.trials is None and np.any(response % 1):
        bindings = replace(
            bindings, weights=bindings.frequencies, frequencies=None
        )  # a proportion is no single outcome
        notes += ["The freq_weights of these proportions are taken as their trials."] * (bindings.weights is not None)
    if "log(" in str(model.endog_names):
        notes.append(
            f"Thresholds are on the scale of {model.endog_names}. For the scale of y itself, fit family 'lognormal'."
        )
    bindings = _bind_to_columns(bindings, data, is_fitted)
    if parts and parts.truncation > 0:
        bindings = replace(bindings, truncated_below=parts.truncation + 1)
    converged = getattr(result, "converged", None)  # a hurdle model has one for each part
    return ExternalFit(
        "statsmodels", encoder, data, bindings, family, link, coefficients,
        tolerance=1e-4,  # its own rules vary with the model and method, and are all tighter
        keeps_data=True,
        converged=converged is None or bool(np.all(converged)),
        power=power,
        fixed_dispersion=fixed_alpha,
        notes=notes,
        zeros=parts.zeros if parts else None,
        positive_only=parts is not None and parts.truncation == 0,
        estimated_dispersion=estimated_alpha,
    )  # fmt: skip


def _get_supported_model(result: Any) -> Any:
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise InputError(f"This {type(result).__name__} is not a fitted result. Pass what its .fit() returns.")
    model, kind = result.model, type(result.model).__name__
    if kind not in ("GLM", "GLMGam", *_MODELS, *INFLATED_MODELS, *TRUNCATED_MODELS, HURDLE_MODEL):
        raise create_unsupported_error(f"a {kind} model")
    if getattr(result, "regularized", False) or any(mark in type(result).__name__ for mark in ("Regularized", "L1")):
        raise create_unsupported_error("a regularized statsmodels fit, which keeps no record of its penalty")
    if getattr(result, "constraints", None) is not None:
        raise create_unsupported_error("a constrained fit")
    if getattr(model, "loglike_method", "nb2") != "nb2" or getattr(model, "parameterization", 2) != 2:
        raise create_unsupported_error("a negative binomial model whose variance is not mean + alpha * mean**2")
    if model.endog is None or model.exog is None:
        raise InputError("This result has no data left after remove_data(). Fit it again, and pass that result.")
    return model


def _convert_family(family: Any) -> tuple[str, float | None]:
    name = type(family).__name__
    if name == "Tweedie":
        return (
            ("tweedie", float(family.var_power)) if family.var_power > 1 else get_power_family(float(family.var_power))
        )
    if name not in _FAMILIES:
        raise create_unsupported_error(f"the family {name}")
    return _FAMILIES[name], None


def _convert_link(link: Any) -> str:
    name = next((c.__name__ for c in type(link).__mro__ if c.__name__ in (*_LINKS, *_OTHER_LINKS)), None)
    if name not in _LINKS:
        raise create_unsupported_error(f"a model with the link {type(link).__name__}")
    return get_power_link(float(link.power)) if name == "Power" else _LINKS[name]


def _omit_if_all_ones(values: Any) -> FloatArray | None:
    return None if values is None or np.all(np.asarray(values) == 1) else np.array(values, float)


def _expand_rows(values: Any, dropped: BoolArray) -> FloatArray:
    """Return the values of the fitted rows at their indices in the user's data, with zeros in the dropped rows."""
    expanded = np.zeros((dropped.size, *np.shape(values)[1:]))
    expanded[~dropped] = values
    return expanded


def _open_data(model: Any, exog: FloatArray, y: FloatArray, names: list[str]) -> tuple[Encoder, Data]:
    """Return all the user's rows, with those that statsmodels dropped marked so."""
    source = model.data
    missing = np.array(getattr(source, "missing_row_idx", None) or [], int)
    dropped = np.isin(np.arange(y.size + missing.size), missing)
    x, y = _expand_rows(exog, dropped), _expand_rows(y, dropped)
    if (spec := getattr(source, "model_spec", None)) is None:
        is_frame = isinstance(source.orig_exog, pd.DataFrame)
        encoder = MatrixEncoder(names)
        data = encoder.read_table(pd.DataFrame(x, columns=source.orig_exog.columns, copy=False) if is_frame else x, y)
        encoder.response_name = str(model.endog_names)
        if source.row_labels is not None:  # the labels of dropped rows are lost, so each takes the previous one
            data = replace(data, labels=source.row_labels[np.maximum(np.cumsum(~dropped) - 1, 0)])
        return encoder, replace(data, is_dropped=dropped)
    table = Data.from_frame(source.frame)
    is_reordered = (
        isinstance(source.frame, pd.DataFrame)
        and len(table) == dropped.size
        and not table.labels[~dropped].equals(source.row_labels)
    )
    if len(table) != dropped.size or is_reordered:  # statsmodels holds the user's frame, not a copy
        raise InputError("The model's data frame has changed since the fit. Fit it again, and pass that result.")
    formula_encoder, build_design = create_formula_encoder(
        str(model.formula), spec, table.frame, ImportedFormulaEncoder
    )
    table = replace(table, matrix=x, y=y, is_dropped=dropped)
    formula_encoder.adopt_fit(table, names, build_design)
    return formula_encoder, table


def _bind_to_columns(bindings: ColumnBindings, data: Data, is_fitted: BoolArray) -> ColumnBindings:
    """Refer to an array by the column that holds the same values, so that new rows can supply theirs."""
    named = {}
    columns = {
        name: data.to_floats(column, name)[is_fitted]
        for name, column in data.frame.items()
        if isinstance(name, str) and column.dtype.kind in "iuf"
    }
    for role, source in bindings.get_assigned().items():
        values = np.asarray(source, float)
        matches: list[Any] = [name for name, column in columns.items() if np.allclose(column, values, 1e-13, 0)]
        if role == "offset" and not matches and np.abs(values).max() < 700:
            matches = [
                LogColumn(name) for name, column in columns.items() if np.allclose(column, np.exp(values), 1e-13, 0)
            ]
        named[role] = matches[0] if len(matches) == 1 else _expand_rows(values, ~is_fitted)
    return ColumnBindings(**named)
