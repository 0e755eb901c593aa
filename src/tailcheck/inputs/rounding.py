"""Apply a rounding unit to a fitted model or to its validation rows, where the unit can change a result."""

from dataclasses import replace

import numpy as np

from ..bootstrap.execution import limit_blas_threads
from ..distributions.recording import Recording
from ..fitting.fit import Fit
from ..fitting.single import fit_response
from ..models.observation import choose_scheme
from ..numerics.arrays import FloatArray
from .observations import Observations
from .recording import describe_unit, round_responses
from .rounding_effect import MAX_NEGLIGIBLE_SHIFT, may_rounding_matter, measure_rounding_shift
from .rounding_unit import find_rounding_unit
from .schema import InputSchema


def get_rounding_unit(observations: Observations) -> float | None:
    """The unit of the first row, if the rows are taken as rounded."""
    recording = Recording.from_columns(observations.columns)
    return None if recording is None or recording.unit is None else float(recording.unit[0])


def find_unapplied_unit(schema: InputSchema, observations: Observations) -> float | None:
    """Under `rounding="auto"`, the unit of amounts that are still taken as exact. Counts are never rounded."""
    if not schema.bindings.is_rounding_automatic or schema.family.discrete:
        return None
    recording, y = Recording.from_columns(observations.columns) or Recording(), observations.y
    if recording.unit is not None:
        return None
    return find_rounding_unit(y if recording.limit is None else y[y < recording.limit])


def round_observations(schema: InputSchema, observations: Observations, unit: float | FloatArray) -> Observations:
    recording, is_discrete = Recording.from_columns(observations.columns) or Recording(), schema.family.discrete
    y, recording = round_responses(observations.y, recording, np.full(observations.y.shape, unit), is_discrete)
    if schema.has_positive_part:
        recording = recording.truncate_at_zero(y.shape, is_discrete)
    columns = {name: values for name, values in observations.columns.items() if name != "edge_probability"}
    return replace(observations, y=y, columns=columns | recording.to_columns())


def round_fit(schema: InputSchema, fit: Fit, observations: Observations) -> Fit:
    """The estimates of `fit` with the rounded `observations`."""
    spec = replace(fit.spec, observation=choose_scheme(observations.columns, schema.is_zero_truncated))
    return replace(fit, spec=spec, rows=replace(fit.rows, columns=observations.columns), y=observations.y)


def does_rounding_matter(schema: InputSchema, fit: Fit, observations: Observations, unit: float) -> bool:
    if not may_rounding_matter(fit, unit):
        return False
    with limit_blas_threads():
        rounded = round_fit(schema, fit, round_observations(schema, observations, unit))
        return measure_rounding_shift(fit, rounded) > MAX_NEGLIGIBLE_SHIFT


def refit_rounded(schema: InputSchema, fit: Fit, observations: Observations) -> Fit:
    rounded = round_fit(schema, fit, observations)
    with limit_blas_threads():
        start = None if fit.boundary.any() else fit.first_stage.estimates
        return fit_response(rounded.spec, rounded.rows, rounded.y, start=start)


def round_validation_rows(schema: InputSchema, observations: Observations) -> Observations:
    """The validation rows of a model that is not rounded may be coarser, or so many that their unit matters.

    No estimate depends on them, and the rule reads the responses alone, so it is the same for every family.
    """
    if (unit := find_unapplied_unit(schema, observations)) is None:
        return observations
    y, limit = observations.y, observations.columns.get("limit", np.inf)
    amounts = y[(y != 0) & (y < limit)]
    counts = np.unique(amounts, return_counts=True)[1]
    mass_sum = counts @ (counts - 1) / max(amounts.size - 1, 1)  # of each response's own interval
    width_sum = np.square(unit / amounts).sum() if y.min() >= 0 else 0.0
    if max(mass_sum, width_sum) <= MAX_NEGLIGIBLE_SHIFT * np.sqrt(y.size):
        return observations
    return replace(round_observations(schema, observations, unit), notes=[*observations.notes, describe_unit(unit)])
