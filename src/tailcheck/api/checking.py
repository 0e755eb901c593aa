"""Check a model, or predictions that are taken as known."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..diagnostics.assessment import run_check
from ..diagnostics.findings import diagnose_result
from ..diagnostics.heaps import Heap, find_heaps, find_limit_heap
from ..diagnostics.records import CheckedRows, ModelRecord, ReportRecord, describe_family
from ..diagnostics.result import CheckResult, Settings
from ..diagnostics.variables import get_factor_codes
from ..diagnostics.verdict import Verdict
from ..distributions import Distribution
from ..distributions.base import Seed, create_generator
from ..errors import InputError
from ..inputs import options
from ..inputs.data import format_count
from ..inputs.layers import get_loss_weights, parse_layers
from ..inputs.model import BoundModel
from ..inputs.observations import Observations
from ..inputs.threshold_scales import count_above_first_amount
from ..models.zeros import ZERO_LIKELIHOODS
from ..numerics.arrays import FloatArray
from ..reporting.report import Report
from .arguments import collect_arguments
from .model import Model, get_bound_model
from .model_record import describe_model
from .remedies import rank_remedies

type Statistics = Mapping[str, Callable[[FloatArray, Distribution], float]]


@dataclass(frozen=True)
class CheckOptions:
    """The keywords of `check` that are not `Settings`, as the user gave them."""

    thresholds: object
    layers: object
    by: object
    order: object
    statistics: Statistics | None
    positive_only: bool
    rng: Seed
    validation: object = None


def check(
    model: Model,
    *,
    thresholds: object = None,
    layers: object = None,
    validation: object = None,
    replicates: int = 999,
    level: float = 0.05,
    tolerance: float = 0.25,
    by: object = None,
    order: object = None,
    statistics: Statistics | None = None,
    positive_only: bool = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Check a model's skewness, tails and structure against simulated responses that are each refitted.

    Parameters
    ----------
    model : Model
        From `fit`, `fit_matrix`, `from_model` or `from_estimator`.
    thresholds : list or dict, optional
        Where to count exceedances. Each is a number, a column name, an array with a value per row, or a `Quantile`;
        a dict gives them labels. By default, each row's own 90, 95, 99 and 99.9% quantiles.
    layers : list or dict, optional
        Layers in which to compare the observed loss with the expected one. Each is ``(lower, upper)`` or a `Layer`;
        `upper` may be inf, and a dict gives them labels. A row's loss is multiplied by its weight.
    validation : frame or (X, y), optional
        Rows that the fit never saw. The checks then run on these.
    replicates : int, default 999
        The number of simulated responses. The smallest p-value is ``1 / (replicates + 1)``.
    level : float, default 0.05
        The test rejects when the p-value is at most this.
    tolerance : float, default 0.25
        A misfit is minor if the intervals of the exceedance ratios are within 1 ± `tolerance`.
    by : column names, array, frame or dict of arrays, optional
        More variables along which to test for a trend, in the model or not.
    order : column name or array, optional
        The order of the rows. It adds the check `serial`.
    statistics : dict, optional
        Your own checks: from a name to a function ``f(y, distribution)`` that returns one finite number.
    positive_only : bool, default False
        Check the positive rows alone, under the distribution given Y > 0.
    rng : int, numpy.random.Generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int, optional
        The number of threads. By default a large check uses all cores. It changes no result.
    progress : bool, optional
        Whether to show a progress bar. By default, when standard error is a terminal.

    Returns
    -------
    Report
        Print it for the verdict, the findings and the next step.

    Raises
    ------
    InputError
        If an option or the validation rows cannot be used.

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("cost ~ age + health", tc.demo_data(), family="gamma", positive_only=True)
    >>> report = tc.check(model, thresholds={"large": 5_000, "rare": tc.Quantile(0.99)}, replicates=199)
    >>> print(report.verdict)
    misfit
    >>> int(report.exceedances.loc["large", "observed"])
    11
    """
    arguments = dict(locals())
    if not isinstance(model, Model):
        raise InputError(f"check takes a tailcheck Model, not a {type(model).__name__}. Use check(from_model(fitted)).")
    settings = collect_arguments(options.parse_settings, arguments)
    bound = get_bound_model(model)
    record = check_model(bound, settings, collect_arguments(CheckOptions, arguments))
    return Report(rank_remedies(bound, record, options.list_fixed_thresholds(thresholds)))


def check_predictions(
    y: ArrayLike,
    distribution: Distribution,
    *,
    thresholds: object = None,
    layers: object = None,
    replicates: int = 999,
    level: float = 0.05,
    tolerance: float = 0.25,
    by: object = None,
    order: object = None,
    statistics: Statistics | None = None,
    positive_only: bool = False,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Check predictions from any model that never saw `y`. It simulates, and does not refit.

    Parameters
    ----------
    y : array_like
        The responses. A Series gives the report its row labels.
    distribution : Distribution
        The predicted distribution of each row, such as ``tc.Gamma(means, dispersion)``.
    thresholds, by, order : optional
        As in `check`. There is no table, so they are values and not column names.
    layers, replicates, level, tolerance, statistics, positive_only, rng, n_jobs, progress : optional
        As in `check`.

    Returns
    -------
    Report
        Print it for the verdict, the findings and the next step.

    Examples
    --------
    >>> import tailcheck as tc
    >>> y = tc.Gamma(mean=14, dispersion=0.5).rvs(1000, rng=1)
    >>> tc.check_predictions(y, tc.Gamma(mean=10, dispersion=0.5)).headline
    'Misfit (p = 0.001): the predictions are too low.'
    """
    arguments = dict(locals())
    settings = collect_arguments(options.parse_settings, arguments)
    check_options = collect_arguments(CheckOptions, arguments)
    observations, distribution = options.parse_known_rows(y, distribution)
    options.validate_support(observations, distribution, observations.y != 0 if positive_only else True)
    scheme, notes = BootstrapScheme(observations.y, distribution), []
    if certain_count := np.count_nonzero(~scheme.informative):
        notes.append(f"Left out of the checks: {format_count(certain_count)} whose distribution allows only one value.")
    result = _run_check(scheme, observations, settings, check_options)
    zero_model = next(
        (name for name, kind in ZERO_LIKELIHOODS.items() if isinstance(distribution, kind.mixture_class)), None
    )
    model = ModelRecord(
        describe_family(distribution.name), response=str(getattr(y, "name", None) or "y"), zero_model=zero_model
    )
    return Report(_create_record(result, model, scheme, observations, notes, check_options))


def check_model(model: BoundModel, settings: Settings, check_options: CheckOptions) -> ReportRecord:
    observations, held_out, notes = model.observations, None, list(model.notes)
    if check_options.validation is not None:
        observations, rows = model.read_validation(check_options.validation)
        held_out = rows, observations.y
        notes += [f"In the validation set: {note}" for note in observations.notes]
    scheme = RefitBootstrap(model.fit, get_factor_codes(model.observations.variables), held_out)
    if held_out and (certain_count := np.count_nonzero(~scheme.informative)):
        notes.append(
            f"Left out of the checks: {format_count(certain_count, 'validation row')} whose response the model takes "
            f"as certain; {scheme.contradictions[0]:,} of them proved it wrong."
        )
    result = _run_check(scheme, observations, settings, check_options)
    # Only a misfit leads to a new formula term.
    model_record = describe_model(model, result.variables if result.verdict is Verdict.MISFIT else ())
    return _create_record(result, model_record, scheme, observations, notes, check_options)


def _run_check(
    scheme: BootstrapScheme, observations: Observations, settings: Settings, check_options: CheckOptions
) -> CheckResult:
    if check_options.positive_only:
        scheme.restrict_to_positive()
    if (row_count := int(scheme.checked.sum())) < 2:
        raise InputError(f"There is nothing to check in {format_count(row_count)}. Pass more rows.")
    return run_check(
        scheme,
        options.parse_thresholds(check_options.thresholds, observations),
        parse_layers(check_options.layers, observations),
        get_loss_weights(observations),
        options.parse_variables(check_options.by, observations),
        options.parse_order(check_options.order, observations),
        options.parse_statistics(check_options.statistics),
        settings,
        create_generator(check_options.rng),
    )


def _find_undeclared_limit(scheme: BootstrapScheme, observations: Observations) -> Heap | None:
    """A rate has no one limit, and a distribution with an upper bound expects a heap there."""
    if observations.unit is not None or np.isfinite(scheme.distribution.upper_bound).any():
        return None
    return find_limit_heap(observations.y)


def _create_record(
    result: CheckResult,
    model: ModelRecord,
    scheme: BootstrapScheme,
    observations: Observations,
    notes: list[str],
    check_options: CheckOptions,
) -> ReportRecord:
    if check_options.positive_only and (zero_count := np.count_nonzero(observations.y == 0)):
        zeros = format_count(zero_count, "zero")
        notes = [*notes, f"Left out of the checks: {zeros}; the distribution is that given Y > 0."]
    if (order := check_options.order) is not None:
        model = replace(model, bindings=model.bindings | {"order": order if isinstance(order, str) else "an array"})
    result = replace(result, scale_counts=count_above_first_amount(check_options.thresholds, observations, result))
    indices = result.checked_indices
    positions, amounts = (
        observations.positions[indices],
        {} if model.family.is_discrete else observations.get_amount_scales(),
    )
    is_uncensored = observations.y < observations.columns.get("limit", np.inf)
    rows = CheckedRows(
        responses=observations.y[indices],
        labels=observations.data.labels[positions],
        positions=positions,
        units=None if observations.unit is None else observations.unit[indices],
        is_held_out=scheme.held_out,
        heaps={scale: find_heaps(values[is_uncensored]) for scale, values in amounts.items()},
        limit_heap=_find_undeclared_limit(scheme, observations),
    )
    seed = int(check_options.rng) if isinstance(check_options.rng, Integral) else None
    date = datetime.date.today().isoformat()
    return ReportRecord(result, model, rows, diagnose_result(result, model, rows), notes, seed, date)
