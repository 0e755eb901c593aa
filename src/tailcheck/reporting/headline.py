"""The first line of a report: the verdict and its cause."""

from ..diagnostics.finding import Code
from ..diagnostics.records import ReportRecord
from ..diagnostics.verdict import Verdict
from .text import capitalize_first, format_label, format_list, format_percent, format_pvalue, format_ratio
from .zeros import format_model_title


def format_headline(record: ReportRecord) -> str:
    verdict = capitalize_first(record.result.verdict.replace("_", " "))
    return f"{verdict} (p = {format_pvalue(record.result.pvalue)}): {format_cause(record)}{_format_contrast(record)}."


def _format_contrast(record: ReportRecord) -> str:
    diagnosis, pvalue = record.diagnosis, f"(tail p = {format_pvalue(record.result.tail_pvalue)})"
    match diagnosis.contrast and diagnosis.contrast.code:
        case Code.TAIL_PASSES if diagnosis.tail_verdict is Verdict.MINOR_MISFIT:
            return f"; in the upper tail the misfit is minor {pvalue}"
        case Code.TAIL_PASSES:
            return f"; the upper tail shows no misfit {pvalue}"
        case Code.TAIL_FAILS:
            return f"; but the upper tail alone is a misfit {pvalue}"
        case Code.BODY_PASSES:
            return "; the small values show no misfit"
    return ""


def format_row_name(record: ReportRecord, index: int) -> str:
    """A named index holds IDs, which must not be read as row numbers."""
    labels = record.rows.labels
    return f"{'row' if labels.name is None else f'the row with {labels.name}'} {format_label(labels[index])}"


def _format_tail_ranges(record: ReportRecord) -> str:
    ranges = [" to ".join(dict.fromkeys(map(format_ratio, limits))) for limits in record.diagnosis.tail_ranges]
    if len(ranges) == 2:
        return f", though the tail ratios point both ways (high: {ranges[0]}; low: {ranges[1]})"
    return f", though the tail ratios point the other way ({ranges[0]})" if ranges else ""


def format_cause(record: ReportRecord) -> str:
    result, cause, family = record.result, record.diagnosis.cause, format_model_title(record.model)
    allows, more = f"than {family} allows", "more" if cause.is_high else "less"
    match cause.code:
        case Code.NO_CHECKS:
            return "a 0/1 response without predictors leaves nothing to check"
        case Code.TOO_FEW_ROWS:
            return f"{result.row_count:,} rows are too few to judge"
        case Code.NOISY_LEVELS:
            return "several factors have levels with too few rows to judge"
        case Code.FAILED_REFITS:
            return "too many refits failed"
        case Code.NO_MISFIT if result.is_binary:
            return "no check found a missed pattern"
        case Code.NO_MISFIT:
            return f"the data look like draws from this {family} model"
        case Code.MINOR_MISFIT:
            subject = "the rate of ones is" if result.is_binary else "exceedances up to the 99% quantile are"
            tolerance = format_percent(result.settings.tolerance)
            return f"the misfit is real, but {subject} within {tolerance} of what is expected"
        case Code.IMPOSSIBLE_RESPONSES:
            return f"{result.contradiction_count:,} held-out rows have a response that the model takes as impossible"
        case Code.HIGH_OUTLIER | Code.LOW_OUTLIER:
            direction = "larger" if cause.code is Code.HIGH_OUTLIER else "smaller"
            return f"{format_row_name(record, cause.row_indices[0])} is far {direction} {allows}"
        case Code.MISSING_ZEROS:
            return f"{family} expects zeros, and the data have none"
        case Code.LEVEL_SHIFT:
            return f"the predictions are too {'low' if cause.is_high else 'high'}"
        case Code.TREND:
            return f"the mean misses a pattern along {cause.names[0]}"
        case Code.SPREAD_TREND:
            return f"the spread changes with {cause.names[0]}"
        case Code.ZERO_TREND:
            return f"the share of zeros misses a pattern along {cause.names[0]}"
        case Code.SERIAL:
            return "neighbouring rows are correlated"
        case Code.RANDOM_EFFECTS:
            return f"the effects of {cause.names[0]} are not normal"
        case Code.SPREAD:
            zeros = f", with {'more' if cause.check.is_high else 'fewer'} zeros" if cause.check else ""
            return f"the response varies {more} {allows}{zeros}"
        case Code.ZEROS:
            return f"there are {'more' if cause.is_high else 'fewer'} zeros {allows}"
        case Code.BOTH_TAILS:
            return f"both tails are heavier {allows}{_format_tail_ranges(record)}"
        case Code.UPPER_TAIL | Code.LOWER_TAIL:
            ranges = _format_tail_ranges(record) * (cause.code is Code.UPPER_TAIL)
            return f"the {cause.code.replace('_', ' ')} is {'heavier' if cause.is_high else 'lighter'} {allows}{ranges}"
        case Code.SKEWNESS:
            return f"the response is {more} skewed {allows}"
        case Code.CUSTOM_STATISTIC:
            return f"a correct model would not give this {format_list(cause.names)}"
        case Code.SHAPE:
            return f"the response does not have the shape that {family} gives it"
        case Code.COMBINED_REJECTION:
            return "the checks together reject the model"
    raise ValueError(f"{cause.code} is not the code of a cause.")
