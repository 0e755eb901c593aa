"""The findings of a check, as sentences."""

import math

from ..diagnostics.finding import Code, Finding
from ..diagnostics.records import ReportRecord
from ..diagnostics.result import Check
from ..diagnostics.variables import FITTED_MEAN
from ..diagnostics.verdict import MIN_RESIDUAL_DEGREES, Ratio
from ..families import AUTO
from . import text
from .headline import format_row_name
from .text import format_expected, format_fixed, format_list, format_number, format_ratio
from .zeros import format_faulty_parts, format_zero_pattern

_CONSTANT_SENTENCES = {
    Code.BINARY_RESPONSE: "A 0/1 response has no shape to check, as its mean fixes its distribution. "
    "Only structure checks were run.",
    Code.STRUCTURE_FIRST: "Fix the structure first: it distorts the tail checks too.",
    Code.SHAPE_DOMINATES: "Here the shape is the larger fault, and may well remain.",
    Code.MANY_ROWS: "The excess is spread over many rows; leaving out the largest does not remove it.",
    Code.NO_SINGLE_ROW: "No single row drives this; leaving out the largest does not remove it.",
    Code.OUTLIER_DISTORTS_CHECKS: "One such row distorts the other checks, so look at its value before changing the "
    "model.",
    Code.SLIGHT_ZERO_DIFFERENCE: "That gap is real, but slight.",
}
_ROW_SENTENCES = {
    Code.HIGH_OUTLIER: "One row drives this: without {} the shape is as expected.",
    Code.DOMINANT_ROW: "{} dwarfs every other row. A misfit may remain without it.",
    Code.OUTLIER_FROM_STRUCTURE: "The shape is as expected without {}, which the missed structure may explain.",
    Code.LARGEST_ROW: "The largest is {}.",
    Code.IMPROBABLE_ROWS: "All but impossible under the model, and worth checking: {}.",
    Code.LOW_OUTLIER: "{} is far smaller than the model allows.",
}
# These qualify the finding before them, and continue its paragraph.
_CONTINUATIONS = {
    Code.SHAPE_DOMINATES,
    Code.TAIL_REVERSAL,
    Code.LARGEST_ROW,
    Code.OUTLIER_DISTORTS_CHECKS,
    Code.SLIGHT_ZERO_DIFFERENCE,
    Code.EXCESS_ZEROS,
}


def format_findings(record: ReportRecord) -> list[str]:
    paragraphs: list[str] = []
    ranking, steps = record.diagnosis.remedies, record.diagnosis.steps
    is_shape_first = ranking and any(item.fault is Code.SHAPE and item.step in steps[:1] for item in ranking.remedies)
    for finding in record.diagnosis.findings:
        if is_shape_first and finding.code in (Code.STRUCTURE_FIRST, Code.SHAPE_DOMINATES):
            continue  # the measured gains overrule that advice
        sentence = format_finding(record, finding)
        paragraphs.append(f"{paragraphs.pop()} {sentence}" if finding.code in _CONTINUATIONS else sentence)
    return paragraphs


def format_finding(record: ReportRecord, finding: Finding) -> str:
    result, model, numbers, is_high = record.result, record.model, finding.numbers, finding.is_high
    allows = f"than {model.family.title} allows"
    if finding.code in _ROW_SENTENCES:
        return text.capitalize_first(_ROW_SENTENCES[finding.code].format(_format_rows(record, finding)))
    match finding:
        case Finding(Code.FAILED_REFITS):
            return f"{result.failed_refits:,} of {result.settings.replicates:,} refits failed and were left out."
        case Finding(Code.NOISY_LEVELS):
            return (
                "The test rejects, but by no more than the error in the estimates of small levels can cause. "
                "It corrects for that in one factor only. Merge the rare levels of the others."
            )
        case Finding(Code.TOO_FEW_ROWS):
            beyond = "" if record.rows.is_held_out else " beyond the number of coefficients"
            return f"A verdict needs at least {MIN_RESIDUAL_DEGREES} rows{beyond}."
        case Finding(Code.UNDETECTED_MISFIT, ratio=Ratio() as ratio):
            return (
                f"That is not proof. A misfit could still hide: rows may exceed {_format_threshold(ratio)} "
                f"{format_ratio(ratio.low)} to {format_ratio(ratio.high)} times as often as the model says."
            )
        case Finding(Code.UNDETECTED_MISFIT):
            return "That is not proof. So few exceedances are expected that a misfit of any size could hide."
        case Finding(Code.STRUCTURE_WITH_OUTLIER):
            along = {name: f"{name} along {pattern.variable}" for name, pattern in result.patterns.items()}
            flagged = format_list([along.get(name, name) for name in finding.names])
            return f"Also flagged: {flagged}. If that remains without the row, fix the structure before the family."
        case Finding(Code.LEVEL_SHIFT):
            return _format_level_shift(record, finding)
        case Finding(Code.TREND):
            measure = "the residuals average" if "low_mean" in numbers else "actual over fitted is"
            return (
                f"The mean misses a pattern along {finding.names[0]} (trend): {measure} {_format_contrast(finding)}. "
                f"{_format_trend_remedy(record)}"
            )
        case Finding(Code.SPREAD_TREND):
            return (
                f"The spread changes with {finding.names[0]} (spread_trend): the residuals' standard deviation is "
                f"{_format_contrast(finding)}. {_format_spread_remedy(record)}"
            )
        case Finding(Code.SERIAL, check=Check() as check):
            return (
                f"Neighbouring residuals have a correlation of {format_fixed(check.value)} (serial). "
                "The other p-values assume independent rows, so model that first."
            )
        case Finding(Code.RANDOM_EFFECTS, check=Check() as check):
            return (
                f"The effects of {finding.names[0]} are not normal (random_effects): their distance from it is "
                f"{_format_check(check)}. That matters most for new levels. Look in model.random_effects for outlying "
                "levels, or for a predictor of the level that the formula lacks."
            )
        case Finding(Code.SHRUNK_RESIDUALS):
            return (
                f"The random effects take {numbers['degrees_of_freedom']:,.0f} degrees of freedom, so the fit follows "
                "its own rows, and even a correct model has exceedance ratios that differ from 1. The p-values allow "
                "for that; for ratios that hold on new rows, check a validation set."
            )
        case Finding(Code.UPPER_TAIL):
            return (
                f"The upper tail is {'heavier' if is_high else 'lighter'} {allows}: "
                f"{_format_tail_evidence(record, finding)}. "
                f"The model {'understates' if is_high else 'overstates'} the chance of large values."
            )
        case Finding(Code.TAIL_REVERSAL, ratio=Ratio() as ratio):
            return _format_reversal(record, ratio, is_excess=bool(is_high))
        case Finding(Code.LARGE_RESIDUAL):
            decimals = max(1, -math.floor(math.log10(100 * numbers["tail_probability"])))
            percentile = text.format_ordinal(f"{100 * (1 - numbers['tail_probability']):.{decimals}f}")
            return (
                f"The largest residual, {format_fixed(numbers['residual'])} in {_format_rows(record, finding)}, is at "
                f"its {percentile} percentile. That is a warning, not a misfit: under a correct model the largest of "
                f"{result.row_count:,} rows is as extreme with a chance of {format_number(numbers['pvalue'], 2)}."
            )
        case Finding(Code.SPREAD, check=Check() as check):
            return (
                f"The response is {'overdispersed' if is_high else 'underdispersed'}: the residuals' standard "
                f"deviation is {_format_check(check)}."
            )
        case Finding(Code.SKEWNESS, check=Check() as check):
            return (
                f"The response is {'more' if is_high else 'less'} skewed to the right {allows}: "
                f"the residuals' skewness is {_format_check(check)}."
            )
        case Finding(Code.LOWER_TAIL, check=Check() as check):
            return (
                f"The lower tail is {'heavier' if is_high else 'lighter'} {allows}: very small values carry "
                f"{format_ratio(check.value)} times the weight that it gives them."
            )
        case Finding(Code.MISSING_ZEROS, ratio=Ratio() as zeros):
            return (
                f"The model expects {format_expected(zeros.expected)} zeros and the data have none. If zeros were "
                "left out of the sample, that distorts every check: use `positive_only`."
            )
        case Finding(Code.ZEROS, ratio=Ratio() as zeros):
            return _format_zeros(zeros, result.row_count)
        case Finding(Code.FAULTY_PARTS):
            return format_faulty_parts(record, finding)
        case Finding(Code.ZERO_TREND):
            return format_zero_pattern(finding)
        case Finding(Code.EXCESS_ZEROS):
            opening = "Overdispersion alone can do that. If it is not the cause, a" if finding.check else "A"
            return f"{opening} model of the zeros may suit: see `zero_formula`."
        case Finding(Code.CUSTOM_STATISTIC, check=Check() as check):
            return f"Your statistic {finding.names[0]} is {_format_check(check)}."
        case Finding(Code.UNDECLARED_LIMIT):
            return (
                f"{int(numbers['count']):,} rows have the largest value, {_format_money(numbers['value'])}, which "
                "looks like a limit. Unless it is declared, the model takes them as exact and understates the tail."
            )
        case Finding(Code.HEAPS):
            return _format_heaps(record, finding)
        case Finding(Code.DISPERSIONS_DISAGREE):
            cause = "very large values inflate Pearson's" if is_high else "very small values or zeros inflate ML's"
            return (
                f"The {finding.names[0]} dispersion ({format_number(numbers['likelihood'])}) and Pearson's "
                f"({format_number(numbers['pearson'])}) disagree, as {cause}. Under a correct family they agree. "
                f"The tail probabilities here use {next(iter(model.dispersions))}."
            )
    return _CONSTANT_SENTENCES[finding.code]


def _format_threshold(ratio: Ratio) -> str:
    return f"their {ratio.label}" if ratio.label.startswith("own ") else ratio.label


def _format_reversal(record: ReportRecord, ratio: Ratio, is_excess: bool) -> str:
    """An excess of rows in a tail that is called light may lie on either side of the threshold that was cited."""
    size = f"{format_ratio(ratio.ratio)} ({format_ratio(ratio.low)} to {format_ratio(ratio.high)})"
    if (excess := record.result.excess) and ratio.label == excess.ratio.label:
        threshold = text.format_amount(excess.threshold)
        return f"In amounts it is the reverse: the ratio of the loss above {threshold} is {size}."
    location = "At another threshold" if is_excess else "Nearer the centre"
    return f"{location} it is the reverse: the ratio above {_format_threshold(ratio)} is {size}."


def _format_check(check: Check) -> str:
    value, low, high = text.format_with_interval(check.value, *check.interval)
    return f"{value}, where a correct model gives {low} to {high}"


def _format_rows(record: ReportRecord, finding: Finding) -> str:
    indices = list(finding.row_indices)
    return format_list(
        [
            f"{format_row_name(record, index)} ({record.model.response} {text.format_amount(response)}, "
            f"mean {format_number(mean)})"
            for index, response, mean in zip(indices, *record.to_response_scale(indices), strict=True)
        ]
    )


def _format_level_shift(record: ReportRecord, finding: Finding) -> str:
    actual, predicted = finding.numbers["actual"], finding.numbers["predicted"]
    if record.model.family.is_nonnegative:
        size = f"{format_ratio(actual / predicted)} times the predicted means"
    else:
        size = f"{format_number(actual)} against a predicted {format_number(predicted)}"
    return (
        f"The responses average {size}, and the whole distribution lies {'higher' if finding.is_high else 'lower'} "
        "than predicted. Fix that first: it distorts the tail checks too."
    )


def _format_contrast(finding: Finding) -> str:
    (variable, low_group, high_group), (low, high) = finding.names, map(format_fixed, finding.numbers.values())
    return f"{low} where {variable} is {low_group} and {high} where it is {high_group}"


def _format_trend_remedy(record: ReportRecord) -> str:
    pattern = record.result.patterns["trend"]
    if record.model.fit_function == "from_estimator":
        if pattern.variable == FITTED_MEAN:
            return "If the residuals fall with the mean, the estimator overfits; if they rise, it underfits."
        return "Make sure that it is a feature, and that the estimator is flexible enough."
    if pattern.variable == FITTED_MEAN:
        return "Try another link, a curve or an interaction."
    if not pattern.in_model:
        return "Add it to the model."
    if pattern.categorical:
        return "Its levels do not differ here as the fit says."
    return "Try a curve or an interaction in it."


def _models_spread(record: ReportRecord, step: Finding) -> bool:
    """A new family can have another variance function, and the automatic choice tries a dispersion model."""
    changes = {name for name, value in step.options.items() if value not in (None, record.model.options.get(name))}
    return bool({"family", "dispersion_formula", "dispersion_matrix"} & (changes | step.arrays.keys()))


def _format_spread_remedy(record: ReportRecord) -> str:
    model, pattern = record.model, record.result.patterns["spread_trend"]
    for step in record.diagnosis.steps[:1]:
        if _models_spread(record, step):
            return f"The call in the next step {'may remove' if step.options.get('family') == AUTO else 'models'} that."
    if pattern.variable == FITTED_MEAN:
        return "Try a family with another variance function."
    if not model.family.has_dispersion:
        return "Try a model for each group, or a family with a dispersion."
    if model.formula is None:
        return "Predict a dispersion that depends on it."
    return "Model that with `dispersion_formula` in `fit`, or with weights."


def _format_tail_evidence(record: ReportRecord, finding: Finding) -> str:
    if finding.check:
        is_maximum = finding.names == ("largest",)
        subject = "the largest residual" if is_maximum else "its weight past the 95% point (upper_tail)"
        return f"{subject} is {_format_check(finding.check)}"
    ratio = finding.ratio
    assert ratio is not None
    return (
        f"{ratio.observed:,} of {record.result.row_count:,} rows exceed {_format_threshold(ratio)}, where "
        f"{format_expected(ratio.expected)} are expected (ratio {format_ratio(ratio.ratio)}; "
        f"{format_ratio(ratio.low)} to {format_ratio(ratio.high)})"
    )


def _format_zeros(zeros: Ratio, row_count: int) -> str:
    counts = (
        f"The data have {zeros.observed:,} zero{'s' * (zeros.observed != 1)} where the model expects "
        f"{format_expected(zeros.expected)}"
    )
    if zeros.expected > row_count / 2:  # then the ratio of zeros is near 1 whatever the error
        expected = format_expected(row_count - zeros.expected)
        return f"{counts}, so {row_count - zeros.observed:,} positive rows against {expected}."
    return f"{counts} (ratio {format_ratio(zeros.ratio)})." if zeros.expected else f"{counts}."


def _format_heaps(record: ReportRecord, finding: Finding) -> str:
    [scale] = finding.names
    heaps = record.rows.heaps[scale][: int(finding.numbers["count"])]
    values = format_list([f"{_format_money(heap.value)} ({heap.row_count:,} rows)" for heap in heaps])
    return (
        f"{f'The response {scale}'.strip()} is heaped at {values}: {text.format_percent(finding.numbers['fraction'])} "
        "of its nonzero values. Identical values come from caps, floors or flat fees, and no continuous family can fit "
        "them."
    )


def _format_money(value: float) -> str:
    return text.format_amount(round(value, 2), 12) if abs(value) >= 10 else text.format_amount(value, 6)
