"""Compare several families on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..bootstrap.progress import track_progress
from ..diagnostics.exceedances import Quantile
from ..distributions.base import Seed, create_generator
from ..errors import InputError
from ..inputs import options
from ..inputs.bindings import ColumnBindings
from ..inputs.candidates import fit_candidates, get_recommended_model
from ..inputs.fitting import FitOptions
from ..inputs.formula import FormulaEncoder
from ..inputs.model import BoundModel
from ..inputs.observations import Observations
from ..models.rows import Rows
from ..reporting.comparison import Comparison
from ..selection.conclusions import choose_typical_thresholds, conclude_comparison
from ..selection.cross_validation import score_held_out_rows
from ..selection.recommendation import recommend_candidate
from ..selection.records import CandidateRecord, summarize_typical_row
from ..selection.scoring import find_typical_row, summarize_scores
from .arguments import collect_arguments
from .checking import CheckOptions, Statistics, check_model
from .model import Model

_DEFAULT_REPLICATES = 999
# The ranking does not use the checks, which take most of the time of a large comparison.
_BRIEF_REPLICATES = 199
_MAX_SMALL_ROWS = 5_000
_MIN_BRIEF_LEVEL = 0.02


def compare(
    formula: str,
    data: object,
    *,
    families: Sequence[str] | None = None,
    link: str | None = None,
    power: float | None = None,
    dispersion: str | float = "auto",
    dispersion_formula: str | None = None,
    zero_formula: str | None = None,
    zero_model: str | None = None,
    weights: object = None,
    frequencies: object = None,
    trials: object = None,
    offset: object = None,
    exposure: object = None,
    censored_at: object = None,
    truncated_below: object = None,
    deductible: object = None,
    policy_limit: object = None,
    rounding: object = "auto",
    positive_only: bool = False,
    thresholds: object = None,
    layers: object = None,
    validation: object = None,
    replicates: int | None = None,
    level: float = 0.05,
    tolerance: float = 0.25,
    by: object = None,
    order: object = None,
    statistics: Statistics | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison[Model]:
    """Fit and check several families on the same rows, and rank them on rows that they did not see.

    Parameters
    ----------
    formula : str
        The response and the predictors, as in `fit`.
    data : frame or dict of columns
        The rows to fit.
    families : list of str, optional
        Names as in `fit`. After "+dispersion", as in "gamma+dispersion", the dispersion varies with the predictors.
        By default, the candidates of ``family="auto"``: seven families and some calibrated and "+dispersion" models
        for amounts, and Poisson and negative binomial for counts. After "+hurdle" or "+inflated" the zeros have a
        model with the same predictors; a response with zeros gets these by default. A family whose support excludes a
        response is skipped; no row is dropped to suit it.
    zero_formula, zero_model : str, optional
        As in `fit`. With either, every candidate has a model of the zeros.
    link, power, dispersion, dispersion_formula, weights, frequencies, trials, offset, exposure, positive_only
        As in `fit`, for every family that takes them.
    censored_at, truncated_below, deductible, policy_limit, rounding
        As in `fit`. Every family gets the same ones, so their likelihoods can be compared.
    validation : frame, optional
        Rows on which to check and score the fits. By default they are scored by 5-fold cross-validation.
    replicates : int, optional
        As in `check`, and by default 999. Among the default candidates for more than 5,000 rows, those that neither
        lead nor are recommended get 199 by default.
    thresholds, layers, level, tolerance, by, order, statistics, rng, n_jobs, progress : optional
        As in `check`.

    Returns
    -------
    Comparison
        Print it for the ranking, the findings and the call that fits its `recommended` model.

    Examples
    --------
    >>> import tailcheck as tc
    >>> families = ["gamma", "lognormal"]
    >>> tc.compare("cost ~ age", tc.demo_data(), families=families, positive_only=True, replicates=19).best
    'lognormal'
    """
    arguments = dict(locals(), family="", replicates=_DEFAULT_REPLICATES if replicates is None else replicates)
    settings = collect_arguments(options.parse_settings, arguments)
    bindings, fit_options = collect_arguments(ColumnBindings, arguments), collect_arguments(FitOptions, arguments)
    # `positive_only` is the option of `fit` here.
    check_options = replace(collect_arguments(CheckOptions, arguments), positive_only=False)

    encoder = FormulaEncoder(formula, bindings.get_column_names())
    fitted = fit_candidates(encoder, encoder.read_table(data), families, bindings, fit_options, progress)
    models, skipped = fitted.models, {name: str(error) for name, error in fitted.errors.items()}
    held_out = {} if validation is None else _read_validation(models, validation, skipped)
    models = {name: model for name, model in models.items() if name not in skipped}
    fits = {name: model.fit for name, model in models.items()}
    validation_rows = {name: (rows, observations.y) for name, (observations, rows) in held_out.items()}
    row_scores = score_held_out_rows(fits, validation_rows, create_generator(rng), progress)
    scores = summarize_scores(row_scores)
    recommendation = recommend_candidate(fits, row_scores, scores)
    models[recommendation.name] = get_recommended_model(fitted, recommendation, is_cross_validated=not held_out)
    reports, contenders = {}, set(models)
    if replicates is None and families is None and scores.row_count > _MAX_SMALL_ROWS and level >= _MIN_BRIEF_LEVEL:
        contenders = {recommendation.name, *sorted(scores.log, key=lambda name: -scores.log[name].score)[:1]}
    with track_progress(len(models), "checks", progress) as advance:
        for name in models:
            own_settings = settings if name in contenders else replace(settings, replicates=_BRIEF_REPLICATES)
            reports[name] = check_model(fitted.models[name], own_settings, check_options)
            advance(1)

    first = next(iter(models.values()))
    scored = next(iter(held_out.values()))[0] if held_out else first.observations
    notes = [
        *first.observations.notes,
        *fitted.notes,
        *(f"In the validation set: {note}" for note in scored.notes if held_out),
    ]
    parsed = options.parse_thresholds(thresholds, scored) or {}
    constants = {label: float(t[0]) for label, t in parsed.items() if not isinstance(t, Quantile) and np.ptp(t) == 0}
    row_index, typical_thresholds = find_typical_row(fits), choose_typical_thresholds(scores, constants)
    candidates = {
        name: CandidateRecord(
            reports[name],
            model.statistics.loglik,
            model.parameter_count,
            summarize_typical_row(model.fit.ground_up_distribution[row_index], typical_thresholds),
        )
        for name, model in models.items()
    }
    record = conclude_comparison(
        candidates, scores, skipped, notes, constants, bool(parsed), recommendation, families is None
    )
    return Comparison(record, {name: Model(model) for name, model in models.items()})


def _read_validation(
    models: dict[str, BoundModel], validation: object, skipped: dict[str, str]
) -> dict[str, tuple[Observations, Rows]]:
    """The validation rows as each model reads them. A family whose support excludes one is added to `skipped`."""
    held_out, errors = {}, {}
    for name, model in models.items():
        try:
            observations, rows = model.read_validation(validation)
            options.validate_support(observations, model.fit.predict(rows), ~model.fit.is_on_boundary(rows))
            held_out[name] = observations, rows
        except InputError as error:
            errors[name] = error
    if not held_out:
        raise next(iter(errors.values()))
    skipped |= {name: f"In the validation set: {error}" for name, error in errors.items()}
    return held_out
