"""Add the second stage to a fitted model, or say why it cannot have one."""

from dataclasses import replace

import numpy as np

from ..bootstrap.execution import limit_blas_threads
from ..errors import InputError, Option
from ..families import validate_calibratable
from ..fitting.calibration import adapt_to_incomplete_rows
from ..fitting.single import calibrate_fit
from ..models.calibration import TAIL_INDEX, TAIL_INDEX_INTERVAL, Calibration
from .fit_notes import describe_missing_moment
from .model import BoundModel

_NOTE_PREFIX = "Calibrated: "


def calibrate_model(
    model: BoundModel, tail_fraction: float | None = None, keeps_mean: bool = False, has_finite_mean: bool = True
) -> BoundModel:
    """A second stage that `model` already has is replaced."""
    validate_calibratable(model.schema.family)
    first, title = model.fit.first_stage, model.schema.family.title
    if keeps_mean and not np.isfinite(first.ground_up_distribution.mean).all():
        raise InputError(
            t"This {title} model has infinite means, which cannot be kept. Leave out {Option('keep_mean')}."
        )
    row_count = int(np.count_nonzero(first.y))
    weights = first.rows.columns.get("weights")
    calibration = Calibration.from_row_count(row_count, weights, tail_fraction, keeps_mean, has_finite_mean)
    with limit_blas_threads():
        spec = replace(first.spec, calibration=calibration)
        fit = calibrate_fit(first, adapt_to_incomplete_rows(spec, first.rows, first.y, first.estimates))
    index, (low, high) = (
        fit.estimates.coefficients[TAIL_INDEX].item(),
        fit.estimates.coefficients[TAIL_INDEX_INTERVAL][0],
    )
    note = (
        f"{_NOTE_PREFIX}the largest {round(calibration.tail_fraction * row_count):,} standardised responses give a "
        f"tail index of {index:.2f} ({low:.2f} to {high:.2f}). The coefficients are those of the {title} fit"
        f"{', whose means are kept' * keeps_mean}."
    )
    if high >= 1:
        note += f" The mean {'is' if index >= 1 else 'may be'} infinite, so use layers with an upper limit."
    outdated = describe_missing_moment(first)
    notes = [other for other in model.notes if other != outdated and not other.startswith(_NOTE_PREFIX)]
    return replace(model, fitted=fit, notes=[*notes, note], stored_statistics=None)
