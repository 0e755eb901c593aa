"""The opening of the page, for a reader who is not a statistician: the verdict, its cost and the next step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from ..diagnostics.finding import Code, Finding
from ..diagnostics.records import ReportRecord
from ..diagnostics.variables import FITTED_MEAN
from ..diagnostics.verdict import Ratio, Verdict
from ..families import AUTO, get_family_title
from ..selection.names import get_candidate_title
from ..selection.records import ComparisonRecord
from .balance import find_worst_group, get_group_ratio
from .headline import format_cause, format_row_name
from .steps import format_step
from .text import capitalize_first, format_amount, format_expected, format_list, format_percent, format_ratio

_MIN_RATIO_GAIN = 0.1
_NEGLIGIBLE_GAP = 0.005  # relative to the expected amount
_VERDICTS = {
    Verdict.MISFIT: "Misfit: the model does not agree with the data.",
    Verdict.MINOR_MISFIT: "Minor misfit: the model is close to the data, though not exact.",
    Verdict.NO_MISFIT_FOUND: "No misfit found: the model agrees with the data.",
    Verdict.INCONCLUSIVE: "Inconclusive: these data cannot show whether the model is right.",
}
# By cause: the sentence where the data have more than the model, and where they have less.
_DIRECTED_CAUSES = {
    Code.UPPER_TAIL: "Very large values are {} common than it predicts.",
    Code.BOTH_TAILS: "Very large and very small values are both {} common than it predicts.",
    Code.LOWER_TAIL: "Very small values are {} common than it predicts.",
    Code.SKEWNESS: "The data lean {} towards large values than it predicts.",
    Code.SPREAD: "The values scatter {} widely than it predicts.",
    Code.ZEROS: "Zeros are {} common than it predicts.",
}
_CAUSES_BY_VARIABLE = {
    Code.TREND: "Its predictions are too high for some rows and too low for others, depending on {}.",
    Code.SPREAD_TREND: "How widely the values scatter depends on {}, in a way that it misses.",
    Code.ZERO_TREND: "How often the value is zero depends on {}, in a way that it misses.",
    Code.RANDOM_EFFECTS: "Some levels of {} differ from the rest in a way that it does not allow for.",
}
_CONSTANT_CAUSES = {
    Code.NO_MISFIT: "That is not proof: a small error, or one among the rarest values, could go unseen.",
    Code.FAILED_REFITS: "The model is too unstable to test: too many of its trial fits failed.",
    Code.MISSING_ZEROS: "It expects zeros, and the data have none.",
    Code.SERIAL: "It takes the rows as independent, but neighbouring rows move together.",
    Code.SHAPE: "The mix of small and large values is not the one that it predicts.",
    Code.COMBINED_REJECTION: "No single fault stands out, but together the checks are beyond chance.",
}
_CONSTANT_STEPS = {
    Code.NO_ACTION: "No change is needed, unless errors of this size or the rarest values matter to you.",
    Code.USE_POSITIVE_ONLY: "Find out whether zeros were left out of the data. If so, refit with `positive_only`.",
    Code.COMPARE_POSITIVE_ROWS: "Try other distributions for the amounts that are not zero.",
    Code.COMPARE_FAMILIES: "Try other distributions, and compare them with this one.",
    Code.USE_OTHER_LIBRARY: "Try a distribution that tailcheck does not fit, and check its predictions.",
}
_REFIT_CHANGES = {
    "censored_at": "allow for the limit on the amounts",
    "formula": "change how it uses its predictors",
    **dict.fromkeys(("dispersion_formula", "dispersion_matrix"), "allow for which rows scatter more"),
    **dict.fromkeys(("zero_formula", "zero_matrix"), "allow for which rows are more often zero"),
}


@dataclass(frozen=True)
class Cost:
    """One sentence in three parts. `gap` is emphasised, and is empty unless it exceeds sampling error."""

    statement: str
    gap: str = ""
    qualifier: str = ""


@dataclass(frozen=True)
class Opening:
    verdict: Verdict
    conclusion: str
    explanation: str
    cost_title: str
    costs: list[Cost]
    action: str


def build_report_opening(record: ReportRecord) -> Opening:
    verdict, costs = record.result.verdict, list(_describe_costs(record))
    action = _advise(record)
    if verdict is Verdict.NO_MISFIT_FOUND and any(cost.gap for cost in costs):
        action = "The model passes as a whole, but look into the gaps in bold before relying on those amounts."
    return Opening(verdict, _VERDICTS[verdict], _explain(record), _get_cost_title(record), costs, action)


def get_featured_name(record: ComparisonRecord) -> str:
    """The candidate that a comparison's page is about."""
    return record.ranking[0] if record.recommendation is None else record.recommendation.name


def build_comparison_opening(record: ComparisonRecord) -> Opening:
    name = get_featured_name(record)
    report, title = record.candidates[name].report, get_candidate_title(name)
    verdict = report.result.verdict
    if len(record.candidates) == 1:
        conclusion = f"Only one model was fitted: {title}."
    elif record.best is None:
        conclusion = f"No model is clearly ahead in these data. The suggested one is {title}."
    else:
        conclusion = f"Of {len(record.candidates)} models, {title} is the best choice."
    own_check = {
        Verdict.MISFIT: "Even this model does not fully agree with the data.",
        Verdict.MINOR_MISFIT: "It is close to the data, though not exact.",
        Verdict.NO_MISFIT_FOUND: "It agrees with the data.",
        Verdict.INCONCLUSIVE: "These data cannot show whether it is right.",
    }[verdict]
    keys = dict.fromkeys([name, next(iter(record.candidates))])  # the first given is the usual baseline
    by_model = (_describe_costs(record.candidates[key].report, get_candidate_title(key), False) for key in keys)
    costs = [cost for quantity in zip_longest(*by_model) for cost in quantity if cost]
    step = record.next_step
    if step.code is Code.REFIT and step.options.get("family") == AUTO:
        action = "Search more models than were compared here, and check the one that is chosen."
    elif step.code in (Code.REFIT, Code.USE_FAMILY):
        action = f"Fit the {get_candidate_title(step.names[0])} model, and confirm it on new data."
    else:
        action = _describe_step(record.leader, step)
    return Opening(verdict, conclusion, f"{own_check} {_explain(report)}", _get_cost_title(report), costs, action)


def _explain(record: ReportRecord) -> str:
    cause, diagnosis = record.diagnosis.cause, record.diagnosis
    if cause.code in _DIRECTED_CAUSES:
        sentences = [_DIRECTED_CAUSES[cause.code].format("more" if cause.is_high else "less")]
    elif cause.code in _CAUSES_BY_VARIABLE:
        sentences = [_CAUSES_BY_VARIABLE[cause.code].format(_name_variable(cause.names[0]))]
    elif cause.code in (Code.HIGH_OUTLIER, Code.LOW_OUTLIER):
        direction = "larger" if cause.code is Code.HIGH_OUTLIER else "smaller"
        row_name = format_row_name(record, cause.row_indices[0])
        sentences = [f"One value, in {row_name}, is far {direction} than it allows, and distorts everything else."]
    elif cause.code is Code.MINOR_MISFIT and not record.result.is_binary:
        tolerance = format_percent(record.result.settings.tolerance)
        sentences = [f"Up to the rarest 1 in 100, its counts of large values are right to within {tolerance}."]
    else:
        sentences = [_CONSTANT_CAUSES.get(cause.code) or f"{capitalize_first(format_cause(record))}."]
    contrast = diagnosis.contrast and diagnosis.contrast.code
    if contrast is Code.TAIL_PASSES:
        fault = "finds only a minor error" if diagnosis.tail_verdict is Verdict.MINOR_MISFIT else "passes"
        is_priced_wrong = any(ratio.is_outside(0) for _, ratio in _list_losses(record))
        outcome = "but see the cost below" if is_priced_wrong else "so the model may still serve for those"
        sentences.append(f"A test of the large values alone {fault}, {outcome}.")
    elif contrast is Code.TAIL_FAILS:
        sentences.append("But a test of the large values alone does find an error that may matter.")
    elif tail := next((item for item in diagnosis.findings if item.code is Code.UPPER_TAIL), None):
        sentences += _explain_tail(record, tail)
    return " ".join(sentences)


def _explain_tail(record: ReportRecord, tail: Finding) -> Iterator[str]:
    if record.diagnosis.cause.code not in (Code.UPPER_TAIL, Code.BOTH_TAILS):
        yield f"Very large values are also {'more' if tail.is_high else 'less'} common than it predicts."
    if (ratio := tail.ratio) is not None:
        threshold = ratio.label
        if ratio.level is not None:
            threshold = f"a level that it rates as 1 in {format_amount(1 / (1 - ratio.level), 3)}"
        expected = f"{ratio.expected:,.0f}" if ratio.expected >= 10 else format_expected(ratio.expected)
        yield f"It expects {expected} rows above {threshold}, and the data have {ratio.observed:,.0f}."
    if record.diagnosis.tail_ranges:
        yield "At other levels its error goes the other way, so no single adjustment corrects it."


def _name_variable(name: str) -> str:
    return "the size of the prediction" if name == FITTED_MEAN else name


def _get_cost_title(record: ReportRecord) -> str:
    family = record.model.family
    return "What it costs" if family.is_nonnegative and not family.is_discrete else "How far off it is"


def _format_multiplier(record: ReportRecord) -> str:
    weights = record.model.bindings.get("weights")
    return "" if weights is None else " × weight" if weights == "an array" else f" × “{weights}”"


def _list_losses(record: ReportRecord) -> list[tuple[str, Ratio]]:
    """The user's layers or else the loss above a high threshold, each with its description."""
    layers, excess = record.result.layers, record.result.excess
    if layers or excess is None:
        return [(f"In the layer {test.ratio.label} the actual loss", test.ratio) for test in layers]
    part = f"the part of “{record.model.response}” above {format_amount(excess.threshold)}"
    return [(f"Over all rows {part}{_format_multiplier(record)}", excess.ratio)]


def _describe_costs(record: ReportRecord, subject: str = "the model", has_groups: bool = True) -> Iterator[Cost]:
    """The losses, then the total and the worst group."""
    result, total = record.result, f"“{record.model.response}”{_format_multiplier(record)}"
    yield from (_describe_gap(quantity, ratio, subject) for quantity, ratio in _list_losses(record))
    if (balance := result.balance) is None or not balance.groups:
        return
    yield _describe_gap(f"Over all rows the total of {total}", get_group_ratio(balance, 0), subject)
    if has_groups and (worst := find_worst_group(balance)) and worst[1] <= result.settings.level:
        group = f"Where {_name_variable(balance.variables[worst[0]])} is {balance.groups[worst[0]]} the total"
        yield _describe_gap(group, get_group_ratio(balance, worst[0]), subject)


def _describe_gap(quantity: str, ratio: Ratio, subject: str) -> Cost:
    """The interval of the gap is that of `ratio`, times the expected amount."""
    opening = f"{quantity} is {format_amount(ratio.observed)}, and {subject} expects"
    if not math.isfinite(ratio.expected):
        return Cost(opening, "an infinite amount", ".")
    opening, gap = f"{opening} {format_amount(ratio.expected)}:", ratio.observed - ratio.expected
    if abs(gap) <= _NEGLIGIBLE_GAP * abs(ratio.expected):
        return Cost(f"{opening} they agree.")
    size = f"{_round_amount(abs(gap))} too {'little' if gap > 0 else 'much'}"
    if math.isnan(ratio.low) or math.isnan(ratio.high):
        return Cost(f"{opening} {size}.")
    if not ratio.is_outside(0):
        return Cost(f"{opening} {size}, a gap that chance could explain.")
    low, high = sorted(abs((limit - 1) * ratio.expected) for limit in (ratio.low, ratio.high))
    interval = f"{_round_amount(low)} to {_round_amount(high)}" if high < math.inf else f"{_round_amount(low)} or more"
    return Cost(opening, size, f" (allowing for chance, {interval}).")


def _round_amount(value: float) -> str:
    return format_amount(float(f"{value:.3g}"), 3)


def _advise(record: ReportRecord) -> str:
    if not (steps := record.diagnosis.steps):
        return "No change is needed." if record.result.verdict is Verdict.NO_MISFIT_FOUND else "See the findings below."
    action, ranking = _describe_step(record, steps[0]), record.diagnosis.remedies
    remedy = ranking and next((item for item in ranking.remedies if item.step == steps[0]), None)
    if ranking is None or remedy is None:
        return action
    # A remedy is ranked by its likelihood, so it need not improve the count at this one threshold.
    if abs(remedy.ratio - 1) > abs(ranking.ratio - 1) - _MIN_RATIO_GAIN:
        return action
    return (
        f"{action} In a trial, the actual count above {format_amount(ranking.threshold)} went from "
        f"{format_ratio(ranking.ratio)} to {format_ratio(remedy.ratio)} times the expected one, where 1 is right."
    )


def _describe_step(record: ReportRecord, step: Finding) -> str:
    match step.code:
        case Code.REFIT:
            return f"Refit the model, and {format_list(_list_changes(step)) or 'change its options'}."
        case Code.INSPECT_ROW:
            return f"Verify the value in {format_row_name(record, step.row_indices[0])} before changing the model."
        case Code.FIX_STRUCTURE:
            return f"Improve how the model allows for {format_list([_name_variable(name) for name in step.names])}."
    return _CONSTANT_STEPS.get(step.code) or f"{capitalize_first(format_step(record, step))}."


def _list_changes(step: Finding) -> list[str]:
    options = {name: value for name, value in step.options.items() if value is not None} | step.arrays
    changes = [change for name, change in _REFIT_CHANGES.items() if name in options]
    if "formula" in options and step.names:
        changes[changes.index(_REFIT_CHANGES["formula"])] = f"give it {_describe_term(step.names[0])}"
    if family := options.get("family"):
        choice = "let the data choose its" if family == AUTO else f"use the {get_family_title(str(family))}"
        changes.insert(0, f"{choice} distribution")
    return changes


def _describe_term(term: str) -> str:
    if term.startswith("s("):
        return f"a curve in {term[2:-1]}"
    if term.startswith("(1 | "):
        return f"an effect for each {term[5:-1]}"
    return f"the predictor {term}"
