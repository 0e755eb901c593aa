"""Build a model around the out-of-fold means of any estimator with `fit` and `predict`."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ..diagnostics.finding import OptionValue
from ..distributions.base import Seed, create_generator
from ..errors import InputError, Option
from ..families import AUTO, LOCATION, get_family, normalize_family_name
from ..families.exponential import ExponentialFamily
from ..inputs.bindings import RECORDING_ROLES, ColumnBindings
from ..inputs.candidates import fit_best_model
from ..inputs.data import Data, format_count
from ..inputs.estimator import MEAN_COLUMN, EstimatorEncoder, FittedEstimator, add_means, predict_means
from ..inputs.estimator_features import FeatureLayout, read_feature_table
from ..inputs.fitting import FitOptions, prepare_fit
from ..inputs.formula import FormulaEncoder
from ..inputs.model import BoundModel
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from .estimator_clones import EstimatorTemplate
from .estimator_target import Target, compute_target
from .pipelines import get_input_columns
from .splits import Split, create_splits, read_groups

_DEFAULT_FOLD_COUNT = 5
_MAX_TOTAL_RATIO = 3.0  # of the model's means to the responses


@dataclass(frozen=True)
class CrossFitOptions:
    """The keywords of `from_estimator` that `fit` lacks, as the user gave them."""

    y: object
    folds: object
    groups: object
    fit_params: object
    rng: Seed


@dataclass(frozen=True)
class _Trainer:
    template: EstimatorTemplate
    layout: FeatureLayout
    table: Data
    target: Target

    def fit_rows(self, row_indices: IntArray) -> Any:
        target = self.target
        if not (indices := row_indices[target.is_trained[row_indices]]).size:
            raise InputError("A split of folds has no training row that the estimator can use. Use fewer folds.")
        weights = None if target.weights is None else target.weights[indices]
        return self.template.fit_clone(
            self.layout.select_features(self.table, indices), target.values[indices], weights
        )

    def predict_rows(self, estimator: Any, row_indices: IntArray) -> FloatArray:
        means = predict_means(estimator, self.layout.select_features(self.table, row_indices))
        if (is_undefined := ~np.isfinite(means)).any():
            where = self.table.describe_rows(is_undefined, row_indices)
            raise InputError(f"The {self.template.name} predicts NaN or inf {where}. Every row needs a finite mean.")
        return means


def cross_fit_model(
    estimator: object, x: object, bindings: ColumnBindings, options: FitOptions, cross_fit: CrossFitOptions
) -> BoundModel:
    _validate_exact_responses(bindings)
    family = None if normalize_family_name(options.family) == AUTO else get_family(options.family)
    seed = int(create_generator(cross_fit.rng).integers(2**31))
    template = EstimatorTemplate.create(estimator, cross_fit.fit_params, seed)
    table = read_feature_table(x, cross_fit.y)
    response = _read_response(table, cross_fit.y)
    response_name, y = str(response.name or "y"), response.to_numpy()
    if family is not None:
        _validate_options(replace(table, y=response), bindings, options)
    target = compute_target(table, y, response_name, bindings, options, family)
    groups = None if cross_fit.groups is None else read_groups(table, cross_fit.groups)
    splits = create_splits(cross_fit.folds, table, y, groups, target.is_used, seed)

    sources = [cross_fit.y, cross_fit.groups, *bindings.get_assigned().values()]
    reserved, used_indices = [source for source in sources if isinstance(source, str)], np.flatnonzero(target.is_used)
    backend = "polars" if nw.dependencies.is_polars_dataframe(x) else "pandas"
    layout = FeatureLayout.fit(table, _list_features(table, reserved), used_indices, template.has_pipeline, backend)
    trainer = _Trainer(template, layout, table, target)
    full_fit = trainer.fit_rows(used_indices)
    unread = get_input_columns(getattr(full_fit, "best_estimator_", full_fit))[1] if layout.names else []
    _validate_no_response_feature(table, [name for name in layout.read_names if name not in unread], y)

    # The model leaves out the rows that are not in use for their own reason, so those must not count as missing.
    means, in_sample_means = np.where(target.is_used, np.nan, 0.0), np.zeros(len(table))
    in_sample_means[used_indices] = trainer.predict_rows(full_fit, used_indices)
    for train, test in splits:
        means[test] = trainer.predict_rows(trainer.fit_rows(train), test)
    layout.mark_unread(unread)

    fitted = FittedEstimator(
        full_fit, template.name, layout, int(target.is_trained.sum()), target.is_positive_only,
        *_describe_call(cross_fit), in_sample_means,
    )  # fmt: skip
    table = add_means(table, means, response)
    encoder = EstimatorEncoder(fitted, response, table, reserved)
    if family is None:
        model = fit_best_model(encoder, table, bindings, options)
    else:
        model = prepare_fit(encoder, table, bindings, options).fit()
    notes = [*_describe_means(model, fitted, splits), *_list_caveats(template, target, means, in_sample_means)]
    return replace(model, notes=[*notes, *template.notes, *model.notes])


def _validate_exact_responses(bindings: ColumnBindings) -> None:
    if roles := bindings.get_assigned().keys() & set(RECORDING_ROLES) - {"rounding"}:
        raise InputError(
            t"from_estimator cannot take {Option(min(roles))}: the estimator would learn the mean of the recorded "
            t"responses, not the ground-up mean. Use fit."
        )


def _read_response(table: Data, y: object) -> pd.Series:
    """In the order of the table's rows, and with the name of the column or Series, if there is one."""
    name = y if isinstance(y, str) else getattr(y, "name", None)
    name = name if isinstance(name, str) and name else None
    values = table.to_floats(table.resolve_values(y, "y")[0], repr(name or "y"))
    return pd.Series(values, table.labels, name=name)


def _validate_options(table: Data, bindings: ColumnBindings, options: FitOptions) -> None:
    """Read the rows for an intercept-only model, so that bad input fails before the estimator's slow fits."""
    encoder = FormulaEncoder("~ 1", has_response=False)
    encoder.read_table(table.frame)
    encoder.response_name = str(getattr(table.y, "name", None) or "y")
    dispersion, zero = (None if text is None else "~ 1" for text in (options.dispersion_formula, options.zero_formula))
    prepare_fit(encoder, table, bindings, replace(options, dispersion_formula=dispersion, zero_formula=zero))


def _list_features(table: Data, reserved: list[str]) -> list[Any]:
    if MEAN_COLUMN in table.frame:
        raise InputError(f"X has a column {MEAN_COLUMN!r}, which is the name of the estimator's means. Rename it.")
    names = [name for name in table.frame.columns if name not in reserved]
    if table.matrix is None and not names:
        raise InputError(f"X has no feature columns: {reserved} are named by y or by an option.")
    return names


def _validate_no_response_feature(table: Data, names: list[Any], y: FloatArray) -> None:
    for name in names:
        column = table.get_column(name)
        if column.dtype.kind in "iuf" and np.array_equal(table.to_floats(column, repr(name)), y, equal_nan=True):
            raise InputError(f"The feature {name!r} is the response. Drop it from X, or pass y={name!r}.")


def _describe_call(cross_fit: CrossFitOptions) -> tuple[dict[str, OptionValue], list[str]]:
    """The keywords that differ from their defaults: those with literal values, and the names of the others."""
    literals, variables = dict[str, OptionValue](), []
    for name, value in vars(cross_fit).items():
        if isinstance(value, str):
            literals[name] = value
        elif isinstance(value, Integral):
            if value != {"folds": _DEFAULT_FOLD_COUNT, "rng": 0}.get(name):
                literals[name] = int(value)
        elif value is not None and name != "y":
            variables.append(name)
    return literals, variables


@ignore_float_errors
def _describe_level(model: BoundModel, fitted: FittedEstimator) -> list[str]:
    """Compare the totals of the responses, of the estimator's means and of the model's."""
    fit, family = model.fit.first_stage, model.schema.family
    if family.support.low < 0:
        return []
    indices = np.flatnonzero(fit.y) if fitted.is_positive_mean else np.arange(fit.y.size)
    distribution, columns = fit.ground_up_distribution, fit.rows.columns
    distribution = distribution.truncate_at_zero() if fitted.is_positive_mean else distribution
    means = fit.spec.link(columns["offset"]).value * columns.get("size", 1.0)
    weights = np.broadcast_to(1.0 if family.discrete else columns.get("weights", 1.0), fit.y.shape)[indices]
    actual, *totals = (weights @ values[indices] for values in (fit.y, means, distribution.mean))
    estimator_ratio, model_ratio = np.divide(totals, actual)
    if model_ratio > _MAX_TOTAL_RATIO and issubclass(family, ExponentialFamily):
        index, observations = np.argmax(fit.y / means), model.observations
        raise InputError(
            f"The {fitted.name} predicts means near 0, such as {means[index]:.3g} for the response {fit.y[index]:.6g} "
            f"in {observations.data.describe_row(observations.positions[index])}. They dominate the {family.title} "
            f"likelihood, whose means would add up to {model_ratio:.3g} times the actual total. Regularise the "
            "estimator more."
        )
    note = (
        f"The estimator's out-of-fold means add up to {estimator_ratio:.3f} of the actual total. The {family.title} "
        "fit estimates their overall level again"
    )
    return [f"{note}, after which they add up to {model_ratio:.3f} of it." if model_ratio < np.inf else f"{note}."]


def _describe_means(model: BoundModel, fitted: FittedEstimator, splits: list[Split]) -> list[str]:
    subject = f"the {fitted.name}" + ", fitted to the positive rows" * fitted.is_positive_mean
    notes = [
        f"The check is of the distribution around the out-of-fold means of {subject} "
        f"({format_count(len(splits), 'fold')}), so their error counts as spread. Replicates keep those means and "
        "estimate the other parameters again. `predict` and `validation=` use the estimator's fit to all rows.",
        *_describe_level(model, fitted),
    ]
    if terms := [name for name in model.designs[LOCATION].kept_names if name != "Intercept"]:
        notes.append(
            f"The location of this model is not the mean that the estimator predicts, so it also has "
            f"{format_count(len(terms), 'coefficient')} for {model.schema.encoder.description.partition(' + ')[2]}."
        )
    return notes


def _list_caveats(
    template: EstimatorTemplate, target: Target, means: FloatArray, in_sample_means: FloatArray
) -> list[str]:
    notes, is_tested = [], target.is_used & ~np.isnan(means)
    if untested_count := np.count_nonzero(np.isnan(means)):
        notes.append(
            f"No test fold has {format_count(untested_count)}, so {MEAN_COLUMN!r} is missing there. They only train "
            "the estimator."
        )
    if target.weights is not None and np.ptp(target.weights[target.is_trained]) > 0 and not template.weight_keyword:
        notes.append(
            f"The fit method of the {template.name} takes no sample_weight, so it gave all rows the same weight. The "
            "distribution around its means does allow for weights and exposure."
        )
    if np.array_equal(means[is_tested], in_sample_means[is_tested]):
        notes.append(
            "The out-of-fold means equal those of the fit to all rows, so the estimator's fit method ignores its "
            "data. If it was trained on these rows earlier, the check is in sample and understates the spread."
        )
    return notes
