"""Run a check: the bootstrap test, the exceedance ratios and the verdict."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..bootstrap.execution import limit_blas_threads, map_in_pairs
from ..bootstrap.schemes import BootstrapScheme
from ..numerics.arrays import FloatArray, ignore_float_errors
from .balance import compute_balance
from .combined_test import CombinedTest
from .exceedances import STANDARD_LEVELS, ExceedanceEvents, Quantile, Threshold, find_exceedances
from .excess import summarize_excess
from .fit_geometry import count_coefficients
from .layers import LayerLosses, RowLayer, compute_layer_ratios
from .patterns import CONFIDENCE, compute_ratio, find_patterns
from .ratio_intervals import compute_ratio_intervals
from .residuals import LogPitInterval
from .result import Check, CheckResult, Extremes, LayerTest, Settings, ThresholdTest
from .statistic_set import StatisticSet
from .statistics.base import CustomStatistics, Part, Section, StatisticContext
from .statistics.random_effects import RANDOM_EFFECTS
from .variables import FITTED_MEAN, Variable
from .verdict import (
    MAX_BODY_LEVEL,
    MAX_FAILED_FRACTION,
    MIN_RESIDUAL_DEGREES,
    OUTLIER_PVALUE,
    Ratio,
    Verdict,
    decide_verdict,
)

_EXTREME_COUNT = 10
_OUTLIER_SENSITIVE_CHECKS = ("largest", "upper_tail", "skewness", "kurtosis")


class _ObservedThreshold(NamedTuple):
    label: str
    threshold: Threshold  # for the informative rows
    events: ExceedanceEvents  # for the checked rows


@ignore_float_errors
@limit_blas_threads()
def run_check(
    scheme: BootstrapScheme,
    thresholds: dict[str, Threshold] | None,
    layers: dict[str, RowLayer],
    loss_weights: FloatArray,
    variables: list[Variable],
    order: FloatArray | None,
    custom: CustomStatistics,
    settings: Settings,
    rng: np.random.Generator,
) -> CheckResult:
    """The arrays among the arguments have a value for each row that `scheme` was given."""
    informative, checked, is_binary = scheme.informative, scheme.checked, scheme.is_binary
    y, distribution = scheme.y[checked], scheme.checked_distribution
    means = np.broadcast_to(distribution.mean, y.shape)
    pit_interval = LogPitInterval(y, distribution)
    scores, fractions = pit_interval.compute_scores(), pit_interval.draw_fractions(rng)
    residuals = pit_interval.compute_scores(fractions) if pit_interval.is_atom.any() else scores

    # Exceedances are counted out of fold where the fit would match them by construction.
    predicted, predicted_scores = scheme.out_of_fold_distribution or distribution, scores
    if predicted is not distribution:
        predicted_scores = LogPitInterval(y, predicted).compute_scores()

    def observe_threshold(label: str, threshold: Threshold) -> _ObservedThreshold:
        if isinstance(threshold, Quantile):
            return _ObservedThreshold(label, threshold, find_exceedances(threshold, y, predicted, predicted_scores))
        values = threshold[informative]
        return _ObservedThreshold(label, values, find_exceedances(values[checked], y, predicted, predicted_scores))

    standard = [observe_threshold(str(q), q) for q in map(Quantile, () if is_binary else STANDARD_LEVELS)]
    standard = [item for item in standard if item.events.probabilities.sum() >= 1 - 1e-9]
    requested = standard if thresholds is None else [observe_threshold(*item) for item in thresholds.items()]
    all_variables = variables
    variables = variables if informative.all() else [variable[informative] for variable in variables]
    layers = {label: layer[informative] for label, layer in layers.items()}
    checked_layers = {label: layer[checked] for label, layer in layers.items()}
    layer_losses = {label: LayerLosses.from_rows(layer, y, predicted) for label, layer in checked_layers.items()}
    context = StatisticContext(
        scheme,
        {item.label: item.threshold for item in requested},
        variables,
        None if order is None else order[informative],
        custom,
        settings.n_jobs,
        layers,
        layer_losses,
    )
    scheme.prepare(settings.replicates)
    scheme.condition_on_level_totals()
    tasks: list[Callable[[], Any]] = [
        partial(_compute_ratios, scheme, requested if thresholds is None else requested + standard),
        partial(StatisticSet, context),
    ]
    ratios, statistic_set = map_in_pairs(ignore_float_errors(call), tasks, y.size, settings.n_jobs)
    layer_ratios = compute_layer_ratios(scheme, checked_layers, layer_losses, CONFIDENCE)
    test = CombinedTest(statistic_set, settings, rng)
    standard_ratios = ratios[len(ratios) - len(standard) :]

    # No replicate has a response of probability 0, so the bootstrap cannot detect one.
    is_contradicted = bool(scheme.contradictions[1] < OUTLIER_PVALUE)
    pvalue = 1 / (settings.replicates + 1) if is_contradicted else test.compute_pvalue()
    rejects = is_contradicted or pvalue <= settings.level
    checks = test.compute_checks(rejects)

    zeros = None
    if "zeros" in checks:
        zeros = compute_ratio(
            "zeros", ExceedanceEvents(y == 0, np.broadcast_to(distribution.zero_probability, y.shape), None)
        )
    if is_binary:
        body_events = [ExceedanceEvents(y > 0, means, None)]
        body_ratios = [compute_ratio("ones", body_events[0])]
    else:
        body = [k for k, ratio in enumerate(standard_ratios) if ratio.level <= MAX_BODY_LEVEL]
        body_events, body_ratios = [standard[k].events for k in body], [standard_ratios[k] for k in body]
    is_body_measured = is_binary or len(body_ratios) == 3 or (distribution.discrete and bool(body_ratios))
    patterns, zero_pattern, group_ratios = find_patterns(statistic_set, test.observed, checks, body_events)
    body_ratios += group_ratios

    extremes, low_outlier_index = _find_extremes(pit_interval, scores)
    residual_degrees = y.size - (0 if scheme.held_out else count_coefficients(scheme.fit))
    has_too_few_rows = residual_degrees < MIN_RESIDUAL_DEGREES or not checks
    has_outlier = extremes.maximum_pvalues[0] < OUTLIER_PVALUE or low_outlier_index is not None or is_contradicted
    verdict = decide_verdict(
        rejects=rejects,
        has_too_few_rows=has_too_few_rows,
        has_too_many_failures=test.failed_count > MAX_FAILED_FRACTION * settings.replicates,
        has_outlier=has_outlier,
        is_unmeasured=_has_unmeasured_misfit(checks, custom, settings.tolerance) or not is_body_measured,
        must_be_small=body_ratios,
        must_not_be_large=ratios + layer_ratios + ([zeros] if zeros else []),
        tolerance=settings.tolerance,
    )
    has_noisy_levels = verdict is Verdict.MISFIT and not has_outlier and test.is_explained_by_bias(scheme.max_bias)
    verdict = Verdict.INCONCLUSIVE if has_noisy_levels else verdict
    if verdict is Verdict.INCONCLUSIVE:
        checks, patterns, zero_pattern = test.compute_checks(rejects=False), {}, None

    is_single_outlier = None
    if any(name in checks and checks[name].flagged and checks[name].is_high for name in _OUTLIER_SENSITIVE_CHECKS):
        cells = scheme.refit_without_row(int(np.flatnonzero(checked)[extremes.row_indices[0]]))
        # With few replicates, the smallest p-value that they can give must still count as a misfit.
        min_pvalue = max(settings.level / 5, 1.5 / (settings.replicates - test.failed_count + 1))
        is_single_outlier = (
            checks["largest"].flagged and test.compute_group_pvalue(statistic_set.measure_shape(cells)) > min_pvalue
        )

    scored = zip(statistic_set.trend.variables, test.observed.trend_scores.max(axis=0), strict=True)
    variable_scores = {variable.name: score for variable, score in scored if variable.name != FITTED_MEAN}
    tested = zip(requested, ratios[: len(requested)], test.get_pvalues(Section.EXCEEDANCES), strict=True)
    layer_tests = [
        LayerTest(ratio, pvalue if np.isfinite(ratio.expected) else np.nan)
        for ratio, pvalue in zip(layer_ratios, test.get_pvalues(Section.LAYERS), strict=True)
    ]
    flagged_names = {pattern.variable for pattern in (*patterns.values(), zero_pattern) if pattern}
    balance = compute_balance(scheme, predicted, loss_weights, all_variables, flagged_names, CONFIDENCE)
    is_amount = not distribution.discrete and y.min() >= 0
    return CheckResult(
        verdict=verdict,
        pvalue=pvalue,
        settings=settings,
        checks=checks,
        replicates=test.get_replicates(),
        failed_refits=test.failed_count,
        thresholds=[
            _test_threshold(item, ratio, pvalue, predicted is not distribution) for item, ratio, pvalue in tested
        ],
        standard_ratios=standard_ratios,
        zeros=zeros,
        checked_indices=np.flatnonzero(informative)[checked],
        residuals=residuals,
        means=means,
        shared_means=scheme.shared_means,
        variables=variables if checked.all() else [variable[checked] for variable in variables],
        top_variable=max(variable_scores, key=variable_scores.__getitem__, default=None),
        extremes=extremes,
        low_outlier_index=low_outlier_index,
        is_single_outlier=is_single_outlier,
        patterns=patterns,
        qq_band=statistic_set.curves.compute_qq_band(residuals, test.qq_curves, settings.level),
        tail_band=statistic_set.curves.compute_tail_band(test.observed.tail_ratios, test.tail_curves, settings.level),
        is_binary=is_binary,
        has_too_few_rows=has_too_few_rows,
        has_noisy_levels=has_noisy_levels,
        contradiction_count=scheme.contradictions[0] * is_contradicted,
        tail_pvalue=test.compute_pvalue(lambda output: output.is_upper_tail),
        layers=layer_tests,
        excess=summarize_excess(y, predicted, loss_weights[informative][checked], CONFIDENCE) if is_amount else None,
        balance=balance,
        part_pvalues={part.value: _compute_part_pvalue(test, part) for part in Part if scheme.has_zero_part},
        zero_pattern=zero_pattern,
    )


def _compute_part_pvalue(test: CombinedTest, part: Part) -> float:
    return test.compute_pvalue(lambda output: output.part is part)


def _test_threshold(item: _ObservedThreshold, ratio: Ratio, pvalue: float, is_out_of_fold: bool) -> ThresholdTest:
    """The replicates count in sample, which for a calibrated model says nothing about its own quantiles."""
    fixed_pvalue = item.events.compute_exact_pvalues()[2]
    is_fixed = is_out_of_fold and isinstance(item.threshold, Quantile)
    return ThresholdTest(ratio, fixed_pvalue if is_fixed else pvalue, fixed_pvalue)


def _has_unmeasured_misfit(checks: dict[str, Check], custom_names: Iterable[str], tolerance: float) -> bool:
    """Whether a check is flagged whose effect size no exceedance ratio shows."""
    serial = checks.get("serial")
    is_correlated = serial is not None and serial.flagged and abs(serial.value) > tolerance / 5
    return is_correlated or any(checks[name].flagged for name in {*custom_names, RANDOM_EFFECTS} & checks.keys())


def _compute_ratios(scheme: BootstrapScheme, items: list[_ObservedThreshold]) -> list[Ratio]:
    thresholds, events = [item.threshold for item in items], [item.events for item in items]
    intervals = compute_ratio_intervals(scheme, thresholds, events, CONFIDENCE)
    return [
        Ratio(item.label, *item.events.count_events(), *interval, getattr(item.threshold, "level", None))
        for item, interval in zip(items, intervals, strict=True)
    ]


def _find_extremes(pit_interval: LogPitInterval, scores: FloatArray) -> tuple[Extremes, int | None]:
    """The rows with the largest scores, and the index of the smallest if it is an outlier."""
    count = min(_EXTREME_COUNT, scores.size)
    indices = np.argpartition(-scores, count - 1)[:count]
    indices = indices[np.lexsort((indices, -scores[indices]))]
    tails = np.minimum(np.exp(np.logaddexp(pit_interval.above[indices], pit_interval.mass[indices])), 1)
    extremes = Extremes(indices, scores[indices], tails, -np.expm1(scores.size * np.log1p(-tails)))
    lowest = int(np.argmin(scores))
    return extremes, lowest if special.ndtr(scores[lowest]) * scores.size < OUTLIER_PVALUE else None
