"""Migrate reports, comparisons and distributions. Their numbers are kept, and the findings are derived again."""

import numpy as np

from ... import distributions
from ...diagnostics.bands import Band
from ...diagnostics.findings import diagnose_result
from ...diagnostics.heaps import Heap
from ...diagnostics.records import CheckedRows, ModelRecord, ReportRecord, describe_family
from ...diagnostics.reference import Behavior, ReferenceResult
from ...diagnostics.result import Check, CheckResult, Extremes, GroupSummary, Pattern, Settings, ThresholdTest
from ...diagnostics.verdict import Ratio
from ...distributions import Distribution
from ...errors import InputError
from ...families import get_family_title
from ...selection.conclusions import choose_typical_thresholds, conclude_comparison
from ...selection.records import CandidateRecord, ComparisonRecord, summarize_typical_row
from ...selection.scoring import ScoreDifference, ScoredThreshold, Scores
from .models import migrate_variable
from .unpickling import LegacyObject, get_family_name

_DISTRIBUTIONS: dict[str, type[Distribution]] = {
    "Binomial": distributions.Binomial,
    "Gamma": distributions.Gamma,
    "Gaussian": distributions.Gaussian,
    "InverseGaussian": distributions.InverseGaussian,
    "LogNormal": distributions.LogNormal,
    "NegativeBinomial": distributions.NegativeBinomial,
    "Poisson": distributions.Poisson,
    "Tweedie": distributions.Tweedie,
}


def migrate_distribution(old: LegacyObject) -> Distribution:
    if "law" in vars(old):
        return migrate_distribution(old.law).positive()
    if (cls := _DISTRIBUTIONS.get(old.class_name)) is None:
        raise InputError(f"A pickled {old.class_name} has no migration. Create it again from its parameters.")
    return cls.from_valid(**{name: getattr(old, name) for name in cls.parameter_names})


def migrate_poisson_binomial(old: LegacyObject) -> distributions.PoissonBinomial:
    return distributions.PoissonBinomial(np.append(old._q, np.ones(old._certain)))


def migrate_check(old: LegacyObject) -> Check:
    return Check(old.value, old.interval, old.pvalue, old.flagged)


def _migrate_ratio(old: LegacyObject) -> Ratio:
    return Ratio(old.label, old.observed, old.expected, old.low, old.high, old.level)


def _migrate_band(old: LegacyObject) -> Band:
    return Band(old.x, old.observed, old.centre, old.low, old.high)


def migrate_reference_behavior(old: LegacyObject) -> ReferenceResult:
    study = old.study
    behaviors = {
        key: Behavior(**(vars(behavior) | {"band": _migrate_band(behavior.band)}))
        for key, behavior in study.behaviors.items()
    }
    title = get_family_title(get_family_name(study.family))
    return ReferenceResult(
        behaviors, title, study.rows, study.coefficients, study.replicates, study.few_values, study.zeros
    )


def _migrate_pattern(old: LegacyObject) -> Pattern:
    groups = [GroupSummary(g.name, g.rows, g.mean, g.spread, g.actual_over_fitted) for g in old.groups]
    return Pattern(old.variable, old.categorical, old.in_model, groups)


def _migrate_result(old: LegacyObject) -> CheckResult:
    settings, extremes = old.settings, old.extremes
    return CheckResult(
        verdict=old.verdict,
        pvalue=old.pvalue,
        settings=Settings(settings.replicates, settings.level, settings.tolerance, settings.n_jobs, settings.progress),
        checks={name: migrate_check(check) for name, check in old.checks.items()},
        replicates=old.replicates,
        failed_refits=old.failed_refits,
        thresholds=list(
            map(ThresholdTest, map(_migrate_ratio, old.ratios), old.pvalues, old.fixed_pvalues, strict=True)
        ),
        standard_ratios=[_migrate_ratio(ratio) for ratio in old.yardsticks],
        zeros=None if old.zeros is None else _migrate_ratio(old.zeros),
        checked_indices=old.rows,
        residuals=old.residuals,
        means=old.means,
        variables=[migrate_variable(variable) for variable in old.variables],
        top_variable=old.standout,
        extremes=Extremes(extremes.rows, extremes.scores, extremes.tail, extremes.chance),
        low_outlier_index=old.lowest,
        is_single_outlier=old.one_row_drives,
        patterns={name: _migrate_pattern(pattern) for name, pattern in old.patterns.items()},
        qq_band=_migrate_band(old.qq),
        tail_band=_migrate_band(old.tail),
        is_binary=old.binary,
        has_too_few_rows=old.too_few_rows,
        contradiction_count=old.refuting_rows,
    )


def migrate_report(old: LegacyObject) -> ReportRecord:
    subject, result = old.subject, _migrate_result(old.assessment)
    model = ModelRecord(
        family=describe_family(get_family_name(subject.family)),
        formula=subject.formula,
        response=subject.response,
        link=subject.link,
        fitted_row_count=subject.fitted_rows,
        power=subject.power,
        is_power_estimated=subject.power_estimated,
        dispersions=subject.dispersions,
        coefficients=None if subject.coefficients is None else subject.coefficients.to_dict(),
        bindings=subject.roles,
    )
    heaps = {scale: [Heap(h.value, h.rows, h.share) for h in items] for scale, items in subject.heaps.items()}
    rows = CheckedRows(old.responses, old.labels, old.positions, old.units, subject.held_out, heaps)
    return ReportRecord(result, model, rows, diagnose_result(result, model, rows), subject.notes, subject.seed)


def _migrate_scores(old: LegacyObject) -> Scores:
    log, tail = (
        {name: ScoreDifference(g.score, g.difference, g.standard_error, g.clearly_behind) for name, g in gaps}
        for gaps in (old.log.items(), old.tail.items())
    )
    thresholds = [ScoredThreshold(cut.value, cut.varies, cut.observed, cut.expected) for cut in old.cuts]
    return Scores(log, tail, old.rows, old.unscored, thresholds, old.unbalanced, old.failures)


def migrate_comparison(old: LegacyObject) -> ComparisonRecord:
    scores = _migrate_scores(old.scores)
    thresholds = choose_typical_thresholds(scores, old.fixed_thresholds)
    candidates = {
        name: CandidateRecord(
            migrate_report(candidate.report),
            candidate.loglik,
            candidate.parameters,
            summarize_typical_row(migrate_distribution(candidate.typical), thresholds),
        )
        for name, candidate in old.candidates.items()
    }
    return conclude_comparison(
        candidates, scores, old.skipped, old.data_notes, old.fixed_thresholds, old.own_thresholds
    )
