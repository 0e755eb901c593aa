"""The rules that give the findings: structure first, then the tail, the shape and properties of the data."""

from collections.abc import Iterator

from ..finding import Code, Finding
from ..verdict import MAX_BODY_LEVEL, Verdict
from .evidence import Evidence, find_extreme_groups
from .random_effects import find_random_effect_findings
from .zero_model import find_faulty_parts, find_zero_pattern

_WARNING_PVALUE = 0.1  # the probability that the largest of all rows is as extreme
_MANY_ROWS = 5
_SLIGHT_DIFFERENCE = 0.05
_MAX_HEAPS = 3


def collect_findings(evidence: Evidence) -> list[Finding]:
    structure = [_find_level_shift, _find_patterns, _find_serial, _find_precedence]
    if evidence.has_zero_fault_only:
        rules = [_find_missing_zeros, _find_zeros, _find_serial]
    elif evidence.outlier_index is None:
        rules = [_find_missing_zeros, *structure, _find_upper_tail, _find_outliers, _find_shape, _find_zeros]
    else:  # an outlier explains the shape, and where it was fitted it distorts the structure checks too
        structure = structure if evidence.rows.is_held_out else [_find_structure_with_outlier]
        rules = [_find_outliers, *structure, _find_missing_zeros]
    rules = [
        _find_scope,
        _find_undeclared_limit,
        find_faulty_parts,
        find_zero_pattern,
        *rules,
        find_random_effect_findings,
        _find_custom,
        _find_heaps,
        _find_dispersion_disagreement,
    ]
    return [finding for rule in rules for finding in rule(evidence)]


def _find_scope(evidence: Evidence) -> Iterator[Finding]:
    result = evidence.result
    if result.is_binary:
        yield Finding(Code.BINARY_RESPONSE)
    if result.failed_refits:
        yield Finding(Code.FAILED_REFITS)
    if result.verdict is Verdict.INCONCLUSIVE and result.has_too_few_rows and result.checks:
        yield Finding(Code.TOO_FEW_ROWS)
    if result.has_noisy_levels:
        yield Finding(Code.NOISY_LEVELS)
    if result.verdict is Verdict.NO_MISFIT_FOUND and not result.is_binary:
        ratios = [ratio for ratio in result.standard_ratios if ratio.level and ratio.level <= MAX_BODY_LEVEL]
        yield Finding(Code.UNDETECTED_MISFIT, ratio=ratios[-1] if ratios else None)


def _find_structure_with_outlier(evidence: Evidence) -> Iterator[Finding]:
    if evidence.flagged_structure:
        yield Finding(Code.STRUCTURE_WITH_OUTLIER, names=tuple(evidence.flagged_structure))


def _find_level_shift(evidence: Evidence) -> Iterator[Finding]:
    if evidence.has_shift:
        yield Finding(Code.LEVEL_SHIFT, evidence.overall_means, is_high=evidence.is_shift_upward)


def _find_patterns(evidence: Evidence) -> Iterator[Finding]:
    """`names` are the variable and its two extreme groups; `numbers` are their values of one measure."""
    # Where residuals are randomised, a ratio of totals is more informative than their mean.
    has_atoms = evidence.model.family.is_discrete or (evidence.result.zeros and not evidence.result.part_pvalues)
    measures = {"trend": "actual_over_fitted" if has_atoms else "mean", "spread_trend": "spread"}
    for name, pattern in evidence.result.patterns.items():
        measure = measures[name]
        low, high = find_extreme_groups(pattern, measure)
        numbers = {f"low_{measure}": getattr(low, measure), f"high_{measure}": getattr(high, measure)}
        yield Finding(Code(name), numbers, (pattern.variable, low.name, high.name))


def _find_serial(evidence: Evidence) -> Iterator[Finding]:
    if "serial" in evidence.flagged:
        yield Finding(Code.SERIAL, check=evidence.flagged["serial"])


def _find_precedence(evidence: Evidence) -> Iterator[Finding]:
    result = evidence.result
    if result.patterns and not (result.is_binary or evidence.has_shift or evidence.has_missing_zeros):
        yield Finding(Code.STRUCTURE_FIRST)
        if evidence.is_tail_heavier is not None and not evidence.leading_structure:
            yield Finding(Code.SHAPE_DOMINATES)


def _find_upper_tail(evidence: Evidence) -> Iterator[Finding]:
    if (is_heavier := evidence.is_tail_heavier) is None:
        return
    flagged = evidence.flagged
    if agreeing := [r for r in evidence.significant_ratios if (r.ratio > 1) == is_heavier]:
        ratio = next((r for r in agreeing if max(r.expected, r.observed) >= 10), agreeing[0])
        yield Finding(Code.UPPER_TAIL, is_high=is_heavier, ratio=ratio)
    else:
        name = "upper_tail" if "upper_tail" in flagged and flagged["upper_tail"].is_high == is_heavier else "largest"
        yield Finding(Code.UPPER_TAIL, names=(name,), is_high=is_heavier, check=evidence.result.checks[name])
    if opposite := evidence.opposite_ratios:
        yield Finding(Code.TAIL_REVERSAL, is_high=not is_heavier, ratio=max(opposite, key=lambda r: abs(r.ratio - 1)))


def _find_outliers(evidence: Evidence) -> Iterator[Finding]:
    result, extremes, improbable = evidence.result, evidence.result.extremes, evidence.improbable_rows
    largest = (int(extremes.row_indices[0]),)
    has_many = len(improbable) >= _MANY_ROWS or any(
        r.observed - r.expected >= _MANY_ROWS for r in evidence.significant_ratios
    )
    if evidence.has_high_outlier:
        yield Finding(Code.HIGH_OUTLIER if evidence.is_only_outlier else Code.DOMINANT_ROW, row_indices=largest)
    elif result.is_single_outlier and len(improbable) < 2:
        yield Finding(Code.OUTLIER_FROM_STRUCTURE, row_indices=largest)
    elif result.is_single_outlier is not None and evidence.is_tail_heavier and (has_many or not improbable):
        yield Finding(Code.MANY_ROWS if has_many else Code.NO_SINGLE_ROW)
        if improbable:
            yield Finding(Code.LARGEST_ROW, row_indices=largest)
    elif improbable:
        yield Finding(Code.IMPROBABLE_ROWS, row_indices=tuple(improbable[: _MANY_ROWS - 1]))
    elif not evidence.is_rejected and not result.is_binary and extremes.maximum_pvalues[0] < _WARNING_PVALUE:
        numbers = {
            "residual": float(extremes.scores[0]),
            "tail_probability": float(extremes.tail_probabilities[0]),
            "pvalue": float(extremes.maximum_pvalues[0]),
        }
        yield Finding(Code.LARGE_RESIDUAL, numbers, row_indices=largest)
    # A high outlier in the fit inflates the means of the other rows.
    if result.low_outlier_index is not None and (evidence.rows.is_held_out or not evidence.has_high_outlier):
        yield Finding(Code.LOW_OUTLIER, row_indices=(result.low_outlier_index,))
    if evidence.outlier_index is not None:
        yield Finding(Code.OUTLIER_DISTORTS_CHECKS)


def _find_shape(evidence: Evidence) -> Iterator[Finding]:
    applies = {
        "spread": evidence.has_wrong_spread,
        "skewness": True,
        "lower_tail": evidence.is_substantial("lower_tail") and not (evidence.has_shift or evidence.has_wrong_zeros),
    }
    for name in applies:
        if applies[name] and (check := evidence.flagged.get(name)):
            yield Finding(Code(name), is_high=check.is_high, check=check)


def _find_missing_zeros(evidence: Evidence) -> Iterator[Finding]:
    if evidence.has_missing_zeros:
        yield Finding(Code.MISSING_ZEROS, ratio=evidence.result.zeros)


def _find_zeros(evidence: Evidence) -> Iterator[Finding]:
    zeros, row_count = evidence.result.zeros, evidence.result.row_count
    if not zeros or "zeros" not in evidence.flagged or evidence.has_missing_zeros:
        return
    yield Finding(Code.ZEROS, is_high=evidence.flagged["zeros"].is_high, ratio=zeros)
    if abs(zeros.observed - zeros.expected) < _SLIGHT_DIFFERENCE * min(zeros.expected, row_count - zeros.expected):
        yield Finding(Code.SLIGHT_ZERO_DIFFERENCE)
    if evidence.has_wrong_zeros and zeros.ratio > 1 and not evidence.result.part_pvalues:
        yield Finding(Code.EXCESS_ZEROS, check=evidence.flagged["spread"] if evidence.has_wrong_spread else None)


def _find_custom(evidence: Evidence) -> Iterator[Finding]:
    for name in evidence.flagged_custom:
        yield Finding(Code.CUSTOM_STATISTIC, names=(name,), check=evidence.flagged[name])


def _find_undeclared_limit(evidence: Evidence) -> Iterator[Finding]:
    if heap := evidence.rows.limit_heap:
        yield Finding(Code.UNDECLARED_LIMIT, {"value": heap.value, "count": heap.row_count})


def _find_heaps(evidence: Evidence) -> Iterator[Finding]:
    if scales := {scale: heaps for scale, heaps in evidence.rows.heaps.items() if heaps}:
        # The response's own scale, "", is preferred unless a total or a rate shows a clearly larger heap.
        scale = max(scales, key=lambda scale: scales[scale][0].row_count * (1 if scale else 1.25))
        heaps = scales[scale][:_MAX_HEAPS]
        yield Finding(Code.HEAPS, {"count": len(heaps), "fraction": sum(heap.fraction for heap in heaps)}, (scale,))


def _find_dispersion_disagreement(evidence: Evidence) -> Iterator[Finding]:
    dispersions = evidence.model.dispersions
    if len(dispersions) > 1 and "Pearson" in dispersions:
        estimator = next(name for name in dispersions if name != "Pearson")
        numbers = {"likelihood": dispersions[estimator], "pearson": dispersions["Pearson"]}
        yield Finding(
            Code.DISPERSIONS_DISAGREE, numbers, (estimator,), is_high=numbers["pearson"] > numbers["likelihood"]
        )
