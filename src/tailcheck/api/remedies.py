"""Fit the remedies that a misfit suggests, and lead with the one that gains most."""

from contextlib import suppress
from dataclasses import fields, replace
from operator import attrgetter

import numpy as np

from ..diagnostics.finding import Code, Finding, Remedy, RemedyRanking
from ..diagnostics.findings.remedies import Proposal, order_steps, propose_remedies
from ..diagnostics.records import ModelRecord, ReportRecord
from ..errors import FitError, InputError
from ..families import CALIBRATED_PREFIX
from ..inputs.bindings import ColumnBindings
from ..inputs.calibration import calibrate_model
from ..inputs.data import Data
from ..inputs.encoders import Encoder, MatrixEncoder
from ..inputs.fitting import FitOptions, prepare_fit
from ..inputs.formula import FormulaEncoder
from ..inputs.model import BoundModel
from ..inputs.row_selection import RESPONSE
from ..numerics.arrays import ignore_float_errors

_ROLES = frozenset(field.name for field in fields(ColumnBindings))
_MIN_AIC_GAIN = 4.0
_DEFAULT_LEVEL = 0.99  # of the responses, for a threshold where the user gave no amount


@ignore_float_errors
def rank_remedies(model: BoundModel, record: ReportRecord, amounts: list[float]) -> ReportRecord:
    """`amounts` are the user's thresholds that are one number."""
    proposals = propose_remedies(record)
    needed = {*record.model.array_options, *[RESPONSE] * (record.model.fit_function == "fit_matrix")}
    if not proposals or (needed & {*_ROLES, RESPONSE}) - model.observations.arrays.keys():  # as saved by 0.1.0
        return record
    threshold = _choose_threshold(model, amounts)
    measured = (_measure_remedy(model, record.model, proposal, threshold) for proposal in proposals)
    helpful = sorted((remedy for remedy in measured if remedy), key=attrgetter("aic_change"))
    ranking = RemedyRanking(threshold, _compute_count_ratio(model, threshold), helpful) if helpful else None
    steps = order_steps(record, proposals, helpful)
    return replace(record, diagnosis=replace(record.diagnosis, steps=steps, remedies=ranking))


def _measure_remedy(model: BoundModel, record: ModelRecord, proposal: Proposal, threshold: float) -> Remedy | None:
    """None if it does not help, or if its call does not run."""
    refits = []
    for change in proposal.stand_ins or [proposal.step]:
        with suppress(InputError, FitError):
            refits.append(_refit_model(model, record, change))
    best = min(refits, key=_compute_aic, default=model)
    aic_change = _compute_aic(best) - _compute_aic(model)
    if proposal.fault is Code.UNDECLARED_LIMIT and refits:
        aic_change += 2 * _compute_censoring_term(model)
    if not aic_change < -_MIN_AIC_GAIN:
        return None
    return Remedy(proposal.fault, proposal.step, aic_change, _compute_count_ratio(best, threshold), best.family_name)


def _choose_threshold(model: BoundModel, amounts: list[float]) -> float:
    """The user's highest amount that a response exceeds, or else a round one near the responses' high quantile."""
    y = model.observations.y / (1.0 if model.observations.unit is None else model.observations.unit)
    if exceeded := [amount for amount in amounts if amount < y.max()]:
        return max(exceeded)
    quantile = min(np.quantile(y, _DEFAULT_LEVEL, method="lower"), y[y < y.max()].max(initial=y.min()))
    return rounded if (rounded := float(f"{quantile:.2g}")) < y.max() else float(quantile)


def _compute_count_ratio(model: BoundModel, threshold: float) -> float:
    """Observed over expected fitted rows above `threshold`."""
    thresholds = threshold * (1.0 if model.observations.unit is None else model.observations.unit)
    return float(np.count_nonzero(model.fit.y > thresholds) / model.fit.distribution.sf(thresholds).sum())


def _compute_aic(model: BoundModel) -> float:
    return 2 * (model.parameter_count - model.fit.loglik)


def _compute_censoring_term(model: BoundModel) -> float:
    """The change in the log-likelihood when the largest responses count as censored, and not as exact."""
    y = model.fit.y
    capped, below = model.fit.distribution.select_rows(y == y.max()), np.nextafter(y.max(), -np.inf)
    return float(np.sum(capped.logsf(below) - capped.logpdf(y.max())))


def _refit_model(model: BoundModel, record: ModelRecord, change: Finding) -> BoundModel:
    """The model that `format_fit_call` prints for `change`, but with the rounding of `model`."""
    keywords = {**record.options, **change.options}
    formula = keywords.pop("formula", None)
    given: dict[str, object] = {name: value for name, value in keywords.items() if value is not None}
    if given == record.options | {"family": CALIBRATED_PREFIX + model.family_name} and not change.arrays:
        return calibrate_model(model)
    arrays = dict(model.observations.arrays)
    encoder: Encoder
    if record.fit_function == "fit_matrix":
        encoder, rows = MatrixEncoder(), model.observations.positions
        arrays = {role: values[rows] for role, values in arrays.items()}
        matrices = {f"{name}_matrix": matrix.join_columns() for name, matrix in model.fit.rows.matrices.items()}
        x = matrices.pop("location_matrix")
        table: Data = encoder.read_table(x, arrays.pop(RESPONSE))
        given |= arrays | matrices | dict.fromkeys(change.arrays, x) | {"frequencies": None}
    else:
        encoder, table = model.schema.encoder, model.observations.data
        if formula is not None or not isinstance(encoder, FormulaEncoder):
            encoder = FormulaEncoder(str(formula or record.formula), model.schema.bindings.get_column_names())
            table = encoder.read_table(table.frame)
        given |= arrays
    bindings = ColumnBindings(**{name: value for name, value in given.items() if name in _ROLES})
    options = FitOptions(**{name: value for name, value in given.items() if name not in _ROLES})  # type: ignore[arg-type]
    refitted = prepare_fit(encoder, table, bindings, options).fit()
    if refitted.fit.y.size != model.fit.y.size:
        raise InputError("The remedy's column has missing values, so its likelihood is of other rows.")
    return refitted
