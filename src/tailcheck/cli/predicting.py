"""The `fit` and `predict` commands."""

import io
import re
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from .. import api
from ..api.model import get_bound_model, serialize_model
from ..distributions import Distribution
from ..errors import InputError
from ..families import validate_family_option
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data, format_count
from ..inputs.encoders import MatrixEncoder
from ..inputs.layers import parse_layer_bounds
from ..inputs.schema import InputSchema
from ..inputs.severity import is_severity_model
from ..inputs.terms import ANY_COLUMN
from ..numerics.arrays import BoolArray, FloatArray
from ..reporting import text
from .flags import FIT_FLAGS, FORMULA, NEW_ROW_FLAGS, Keywords, get_keywords
from .loading import ColumnSelection, read_columns, select_columns
from .outputs import Outcome
from .reports import format_csv, validate_copied_columns, validate_csv_name
from .totals import PooledFigure, format_totals
from .values import parse_layer_flag, parse_threshold

type Figure = Callable[[Distribution, Data], FloatArray]

_PROBLEM = "not_predicted"


def run_fit(arguments: Namespace) -> Outcome:
    validate_family_option(arguments.family)  # fail before a large file is read
    data = read_columns(arguments.file, select_columns(vars(arguments), (FORMULA, *FIT_FLAGS)), arguments).frame
    model = api.fit(arguments.formula, data, family=arguments.family, **get_keywords(arguments, FIT_FLAGS))
    content = serialize_model(model, bool(arguments.include_data))
    closing = f"Saved to {arguments.save}, {'with' if arguments.include_data else 'without'} its rows."
    try:
        api.load(io.BytesIO(content))
    except InputError:
        closing += " Its formula calls more than formulaic's transforms and NumPy's ufuncs, so predict needs --trusted."
    stdout = text.join_sections(
        text.wrap_paragraph(repr(model).removeprefix("<").removesuffix(">")),
        text.format_frame(model.summary()),
        text.format_bullets(model.notes),
        text.wrap_paragraph(closing),
    )
    return Outcome(stdout, {arguments.save: content})


def run_predict(arguments: Namespace) -> Outcome:
    validate_csv_name("--output", arguments.output)
    if arguments.counts is not None and arguments.count_model:
        raise InputError("Give either --counts or --count-model, not both.")
    figures, pooled_figures, threshold_columns = _parse_figures(arguments)
    kept_names = [name for name in dict.fromkeys(arguments.keep or ()) if name != arguments.id]
    validate_copied_columns(arguments, [_PROBLEM, *figures], kept_names)
    model = _load_model(arguments.model, arguments)
    count_model = _load_model(arguments.count_model, arguments) if arguments.count_model else None
    schema, given = get_bound_model(model).schema, get_keywords(arguments, NEW_ROW_FLAGS)
    inputs = [(schema, _get_sources(schema) | given)]
    if count_model is not None:
        count_schema = get_bound_model(count_model).schema
        if not count_schema.family.discrete:
            raise InputError(f"--count-model needs a model of counts, such as poisson, not {count_model.family}.")
        inputs.append((count_schema, _get_sources(count_schema)))
    other_columns = [*threshold_columns, *[arguments.counts] * isinstance(arguments.counts, str)]
    selection = sum((_select_inputs(*pair) for pair in inputs), ColumnSelection(other_columns))
    read_rows = partial(read_columns, arguments.file, arguments=arguments, keeps_blank_values=True)
    file_rows = read_rows(selection if selection.names else ColumnSelection([ANY_COLUMN]))
    rows = file_rows.frame

    problems = _find_problems(inputs, rows, other_columns)
    is_predictable = problems.isna().to_numpy()
    counts = [f"{format_count(count)} with {problem}" for problem, count in problems.value_counts().items()]
    if not is_predictable.any():
        raise InputError(f"No row of {arguments.file} can be predicted: it has {text.format_list(counts)}.")
    usable = rows[is_predictable]
    distribution, data = model.predict(usable, **given), Data.from_frame(usable)
    values = {name: np.broadcast_to(compute(distribution, data), len(usable)) for name, compute in figures.items()}
    table = pd.DataFrame(values, usable.index).reindex(rows.index).assign(**{_PROBLEM: problems})
    if kept_names:  # read apart, as text: a predictor that is also kept must stay numeric for the model
        table = read_rows(ColumnSelection(kept_names, kept_names)).frame.join(table)

    summary = f"Predicted {len(usable):,} of {format_count(len(rows))}, in {arguments.output}."
    if counts:
        summary += f" Not predicted, and marked in the column {_PROBLEM}: {text.format_list(counts)}."
    claim_counts: Distribution | FloatArray | None = None
    if count_model is not None:
        claim_counts = count_model.predict(usable)
    elif arguments.counts is not None:
        claim_counts = data.to_floats(*data.resolve_values(arguments.counts, "counts"))
    elif schema.positive_only:
        summary += (
            " The model was fitted to positive responses, so every figure is given Y > 0, and the totals take no row "
            "to be zero. Weight them with --counts or --count-model, or fit with --zero-formula."
        )
    stdout = text.join_sections(text.wrap_paragraph(summary), format_totals(distribution, claim_counts, pooled_figures))
    return Outcome(stdout, {arguments.output: format_csv(table, file_rows.ids)})


def _load_model(path: str, arguments: Namespace) -> api.Model:
    model = api.load(path, trusted=bool(arguments.trusted))
    if not isinstance(model, api.Model):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model. Save one with tailcheck fit.")
    return model


def _get_sources(schema: InputSchema) -> Keywords:
    return {flag.keyword: getattr(schema.bindings, flag.keyword) for flag in NEW_ROW_FLAGS}


def _parse_figures(arguments: Namespace) -> tuple[dict[str, Figure], dict[str, PooledFigure], list[str]]:
    """Return the output columns by name, the printed totals by label, and the input columns that hold thresholds."""
    figures: dict[str, Figure] = {"mean": lambda distribution, _: distribution.mean}
    pooled: dict[str, PooledFigure] = {"total": ("mean", ())}
    thresholds = {given: parse_threshold(given) for given in arguments.thresholds or ()}
    for given, threshold in thresholds.items():
        if isinstance(threshold, api.Quantile):
            raise InputError(f"--threshold {given} is a quantile. Write it as --quantile {threshold.level:g}.")
        figures[f"probability_above_{given}"] = partial(_compute_exceedance_probability, threshold)
        if not isinstance(threshold, str):
            pooled[f"number above {threshold:,.10g}"] = "sf", (threshold,)
    for level in arguments.quantiles or ():
        if not 0 < level < 1:
            raise InputError(f"--quantile must lie between 0 and 1, such as 0.99, not {level:g}.")
        figures[f"quantile_{level}"] = partial(_call_method, "ppf", (level,))
        pooled[f"pooled {100 * level:.10g}% quantile"] = "ppf", (level,)
    for given in arguments.layers or ():
        name = re.sub(r"\s*:\s*", "_to_", given.strip())
        figures[f"layer_mean_{name}"] = partial(_call_method, "layer_mean", bounds := parse_layer_flag(given))
        pooled[f"loss in layer {next(iter(parse_layer_bounds(bounds)))}"] = "layer_mean", bounds
    return figures, pooled, [threshold for threshold in thresholds.values() if isinstance(threshold, str)]


def _call_method(name: str, parameters: tuple[float, ...], distribution: Distribution, _: Data) -> FloatArray:
    return np.asarray(getattr(distribution, name)(*parameters))


def _compute_exceedance_probability(threshold: float | str, distribution: Distribution, data: Data) -> FloatArray:
    return distribution.sf(data.to_floats(*data.resolve_values(threshold, "the threshold")))


def _select_inputs(schema: InputSchema, sources: Keywords) -> ColumnSelection:
    selection = ColumnSelection(ColumnBindings(**sources).get_column_names())
    for encoder in schema.encoders.values():
        names = [str(name) for name in encoder.source_columns if name not in schema.encoder.derived_columns]
        if not names and (
            isinstance(encoder, MatrixEncoder) or (encoder is schema.encoder and encoder.derived_columns)
        ):
            raise InputError("The model was fitted to a matrix without column names, so it predicts in Python only.")
        selection += ColumnSelection(names, encoder.label_columns)
    return selection


def _find_problems(
    inputs: list[tuple[InputSchema, Keywords]], rows: pd.DataFrame, other_columns: list[str]
) -> pd.Series[str]:
    """The first reason why each row cannot be predicted, or a missing value if there is none.

    `inputs` has each model's schema, with the source of each of its per-row options.
    """
    data, conditions = Data.from_frame(rows), dict[str, BoolArray]()
    for schema, sources in inputs:
        frame = schema.encoder.read_table(rows).frame if schema.encoder.derived_columns else rows
        for encoder in schema.encoders.values():
            missing = encoder.find_missing(encoder.read_table(frame))
            conditions |= {f"a missing value in {name}": is_missing for name, is_missing in missing.items()}
        allows_zero = {"offset": True, "other": True, "weights": is_severity_model(schema)}
        for role, source in [*sources.items(), *(("other", name) for name in other_columns)]:
            if source is not None and source is not True:
                column, name = data.resolve_values(source, role)
                values = data.to_floats(column, name)
                conditions[f"a missing value in {name}"] = np.isnan(values)
                if not allows_zero.get(role):
                    conditions[f"zero {role}"] = conditions.get(f"zero {role}", False) | (values == 0)
    problems = pd.Series(None, rows.index, "str")
    for problem, is_affected in reversed(conditions.items()):
        problems[is_affected] = problem
    return problems
