"""Describe a model as the plain data that a report holds."""

from collections.abc import Iterable
from functools import partial
from numbers import Real

from ..diagnostics.estimates import LazyEstimates
from ..diagnostics.finding import OptionValue
from ..diagnostics.findings.terms import format_random_intercept
from ..diagnostics.fit_geometry import is_penalized
from ..diagnostics.records import FitFunction, ModelRecord, describe_family
from ..diagnostics.statistics.random_effects import measure_non_normality
from ..diagnostics.variables import Variable, get_coded_factor_name
from ..families import DISPERSION, LOCATION, POWER
from ..inputs.data import is_text
from ..inputs.estimator import LOG_MEAN_TERM, MEAN_COLUMN, EstimatorEncoder
from ..inputs.formula import FormulaEncoder
from ..inputs.model import BoundModel
from ..inputs.rounding_unit import find_rounding_unit
from ..inputs.terms import quote_name
from ..models.zeros import ZERO
from .estimates import list_estimates


def describe_model(model: BoundModel, variables: Iterable[Variable]) -> ModelRecord:
    """`variables` are those that a next step may add to a formula."""
    schema, bindings = model.schema, model.schema.bindings.get_assigned()
    options = _get_options(model)
    has_dispersion_model = DISPERSION in model.designs
    arrays = [
        *bindings,
        *(f"{name}_matrix" for name in schema.encoders if name != LOCATION and f"{name}_formula" not in options),
    ]
    fit_function = _get_fit_function(model)
    terms = _format_terms(model, variables) if fit_function in ("fit", "from_estimator") else {}
    if isinstance(schema.encoder, EstimatorEncoder):
        options |= schema.encoder.fitted.call_options
        arrays += schema.encoder.fitted.call_variables
        terms |= {MEAN_COLUMN: LOG_MEAN_TERM} if schema.link == "log" else {}
    return ModelRecord(
        family=describe_family(model.family_name),
        formula=schema.encoder.description,
        response=schema.encoder.response_name,
        link=schema.link,
        fitted_row_count=model.fit.y.size,
        power=model.constants.get(POWER),
        is_power_estimated=model.constants.get(POWER) is not None and schema.power is None,
        dispersions={estimator: float(value) for estimator, value in model.statistics.dispersions.items()},
        coefficients=_get_coefficients(model, LOCATION),
        dispersion_formula=schema.encoders[DISPERSION].description if has_dispersion_model else None,
        dispersion_coefficients=_get_coefficients(model, DISPERSION) if has_dispersion_model else None,
        is_chosen=model.is_chosen,
        zero_model=schema.zero_model,
        zero_formula=schema.encoders[ZERO].description if schema.zero_model else None,
        zero_coefficients=_get_coefficients(model, ZERO) if schema.zero_model else None,
        shape={name: value for name, value in model.shape.items() if name != POWER},
        bindings={role: "an array" if source is True else str(source) for role, source in bindings.items()},
        fit_function=fit_function,
        options=options,
        array_options=tuple(name for name in arrays if name not in options),
        terms=terms,
        estimates=LazyEstimates(partial(list_estimates, model)),
        variance_components={term.name: model.get_variance(term) for term in model.fit.spec.groups},
        effective_df=model.statistics.effective_df,
        non_normality={k: v.item() for k, v in measure_non_normality(model.fit.spec, model.fit.estimates).items()},
    )


def _get_coefficients(model: BoundModel, name: str) -> dict[str, float]:
    return dict(zip(map(str, model.designs[name].kept_names), model.compute_coefficients(name).tolist(), strict=True))


def _get_options(model: BoundModel) -> dict[str, OptionValue | None]:
    """The keywords of the model's call that are neither defaults nor arrays."""
    schema, family, spec = model.schema, model.schema.family, model.fitted.spec
    options: dict[str, OptionValue | None] = {"family": model.family_name}
    if schema.link != family.links[0]:
        options["link"] = schema.link
    if schema.power is not None:
        options["power"] = float(schema.power)
    if DISPERSION in spec.estimated and spec.estimator != "auto":
        options["dispersion"] = spec.estimator
    elif DISPERSION in spec.predictors and DISPERSION not in spec.estimated:
        options["dispersion"] = model.constants[DISPERSION]
    for name in (DISPERSION, ZERO):
        if isinstance(encoder := schema.encoders.get(name), FormulaEncoder):
            options[f"{name}_formula"] = encoder.description
    if schema.zero_model == "inflated":
        options["zero_model"] = schema.zero_model
    for role, source in schema.bindings.get_assigned().items():
        if source is not True and isinstance(source, str | Real):
            options[role] = str(source) if isinstance(source, str) else float(source)
    if schema.bindings.rounding is None and not family.discrete and find_rounding_unit(model.fit.y) is not None:
        options["rounding"] = None
    if schema.positive_only:
        options["positive_only"] = True
    return options


def _get_fit_function(model: BoundModel) -> FitFunction | None:
    """The public function that fits the same model with the same options, if there is one."""
    schema = model.schema
    if isinstance(schema.encoder, EstimatorEncoder):
        return "from_estimator"
    has_formula = isinstance(schema.encoder, FormulaEncoder)
    if not schema.imported:
        return "fit" if has_formula else "fit_matrix"
    # Another library gives these a different meaning, and its X may lack the intercept or a pipeline's steps.
    ambiguous_role = "weights" if model.schema.family.discrete else "exposure"
    is_equivalent = ambiguous_role not in schema.bindings.get_assigned() and not is_penalized(model.fit)
    return (
        "fit" if is_equivalent and not schema.zero_model and has_formula and "~" in schema.encoder.description else None
    )


def _format_terms(model: BoundModel, variables: Iterable[Variable]) -> dict[str, str]:
    """The formula term of each variable that is a column of the fitted data, and not a date."""
    data, terms = model.observations.data, {}
    names = {get_coded_factor_name(name): name for name in data.frame if isinstance(name, str)}
    names |= {name: name for name in names.values()}
    groups = {name for encoder in model.schema.encoders.values() for name in encoder.penalized.group_columns}
    for variable in variables:
        if (name := names.get(variable.name)) and (column := data.get_column(name)).dtype.kind not in "mM":
            if column.iloc[model.observations.positions].hasnans:  # an estimator keeps rows that a formula would drop
                continue
            is_numeric_factor = variable.levels is not None and not is_text(column) and column.dtype.kind != "b"
            term = f"C({quote_name(name)})" if is_numeric_factor else quote_name(name)
            terms[variable.name] = format_random_intercept(term) if name in groups and variable.levels else term
    return terms
