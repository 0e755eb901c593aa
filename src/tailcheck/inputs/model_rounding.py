"""Refit a model with its responses as rounded."""

from dataclasses import replace

import numpy as np

from ..distributions.domain import POSITIVE
from .fit_notes import describe_estimates
from .model import BoundModel
from .observations import Observations
from .recording import describe_unit
from .rounding import does_rounding_matter, find_unapplied_unit, get_rounding_unit, refit_rounded, round_observations
from .schema import InputSchema

_MAX_MISSING_ZEROS = 5.0  # expected; no zero at all then has a probability below 1%
_MISSING_ZEROS_NOTE = "No response is 0, though rounding would give some, so zeros are taken as left out of the data."


def apply_automatic_rounding(model: BoundModel) -> BoundModel:
    """Under `rounding="auto"`, refit `model` with the responses' unit if that can change a result."""
    schema, observations = model.schema, model.observations
    unit = find_unapplied_unit(schema, observations)
    if unit is None or not does_rounding_matter(schema, model.fit, observations, unit):
        return model
    model = _apply_unit(model, unit)
    # A family of positive amounts refuses zeros elsewhere, so users have often dropped them.
    lacks_zeros = schema.family.support == POSITIVE and not schema.has_positive_part and observations.y.all()
    if lacks_zeros and np.sum(model.fit.distribution.zero_probability) > _MAX_MISSING_ZEROS:
        return _condition_on_positive(model, unit)
    return model


def copy_rounding(model: BoundModel, source: BoundModel) -> BoundModel:
    """`model` with whatever `rounding="auto"` gave `source`, a model of the same responses, and not `model`."""
    if (unit := get_rounding_unit(source.observations)) is None:
        return model
    if get_rounding_unit(model.observations) is None:
        model = _apply_unit(model, unit)
    is_conditional = source.schema.positive_only and model.schema.family.support.low == 0
    return _condition_on_positive(model, unit) if is_conditional and not model.schema.has_positive_part else model


def refit_model(model: BoundModel, schema: InputSchema, observations: Observations, notes: list[str]) -> BoundModel:
    """`model` under another recording of the same rows, with `notes` added."""
    fit = refit_rounded(schema, model.fit, observations)
    outdated = describe_estimates(model.fit, observations.variables)
    kept = [note for note in model.notes if note not in outdated]
    all_notes = [*kept, *notes, *describe_estimates(fit, observations.variables)]
    return replace(model, schema=schema, fitted=fit, notes=all_notes, training=observations)


def _apply_unit(model: BoundModel, unit: float) -> BoundModel:
    schema = replace(model.schema, bindings=replace(model.schema.bindings, rounding=unit))
    return refit_model(model, schema, round_observations(schema, model.observations, unit), [describe_unit(unit)])


def _condition_on_positive(model: BoundModel, unit: float) -> BoundModel:
    schema = replace(model.schema, positive_only=True)
    return refit_model(model, schema, round_observations(schema, model.observations, unit), [_MISSING_ZEROS_NOTE])
