"""The last line of a report: what to do next."""

from ..diagnostics.finding import Code, Finding
from ..diagnostics.records import ReportRecord
from ..families import get_family
from .calls import format_fit_call
from .headline import format_row_name
from .text import format_list

_CONSTANT_STEPS = {
    Code.ADD_VARIABLES: "name columns to look along, with `by`",
    Code.ADD_ROWS: "use more rows",
    Code.ADD_ROWS_OR_SIMPLIFY: "use more rows, or a simpler model",
    Code.INSPECT_BOUNDARY_LEVELS: "find out why the levels on a boundary behave differently in the new rows",
    Code.INSPECT_LEVELS: "look for a predictor that explains the extreme levels in `random_effects`",
    Code.USE_POSITIVE_ONLY: "if zeros could not enter the sample, use `positive_only`",
    Code.CORRECT_LEVEL: "correct the level of the predictions",
    Code.MODEL_DEPENDENCE: "model the dependence between neighbouring rows",
    Code.NO_REMEDY: "look for a missing predictor or wrong values, as no refit that was tried helps",
    Code.CHECK_AGAIN: "check again",
    Code.COMPARE_POSITIVE_ROWS: "use `compare` with `positive_only` to weigh other families on the positive amounts",
    Code.USE_OTHER_LIBRARY: "try a family from another library, and judge it with `check_predictions`",
}


def format_next_call(record: ReportRecord) -> str | None:
    """The first step, if it is a call to paste."""
    steps = record.diagnosis.steps
    if steps and steps[0].code is Code.REFIT:
        return format_fit_call(record.model, steps[0].options, steps[0].arrays)
    return None


def format_next_step(record: ReportRecord) -> str | None:
    if call := format_next_call(record):
        return f"Next: {call}"
    return f"Next: {_join_steps(record, record.diagnosis.steps)}." if record.diagnosis.steps else None


def format_later_steps(record: ReportRecord) -> list[str]:
    """A call has its line to itself, so the steps after it are a note."""
    later = record.diagnosis.steps[1:]
    if format_next_call(record) is None or all(step.code is Code.CHECK_AGAIN for step in later):
        return []
    return [f"If a misfit remains after the next step, {_join_steps(record, later)}."]


def _join_steps(record: ReportRecord, steps: list[Finding]) -> str:
    parts = [format_step(record, step) for step in steps]
    if steps[0].code is Code.INSPECT_ROW:
        return "; if it is right, ".join(parts)
    if steps[-1].code is Code.CHECK_AGAIN:
        parts = [" and ".join(parts[:-1]), parts[-1]]
    return "; then ".join(parts)


def format_step(record: ReportRecord, step: Finding) -> str:
    match step.code:
        case Code.NO_ACTION:
            tail = "" if record.result.is_binary else ", or the tail beyond the 99% quantile,"
            return f"nothing, unless errors of this size{tail} matter to you"
        case Code.INSPECT_ROW:
            return f"check the value in {format_row_name(record, step.row_indices[0])}"
        case Code.INSPECT_REPLICATES:
            return f"look at the replicates of {format_list(step.names)}"
        case Code.FIX_STRUCTURE if record.model.fit_function == "from_estimator":
            return f"tune the estimator to fix the structure along {format_list(step.names)}"
        case Code.FIX_STRUCTURE:
            return f"fix the structure along {format_list(step.names)}"
        case Code.FIX_ZERO_PART:
            return f"correct the probability of a zero{f' along {step.names[0]}' if step.names else ''}"
        case Code.CHANGE_DISPERSION:
            return f"try a {'larger' if step.is_high else 'smaller'} dispersion"
        case Code.CHANGE_PREDICTED_TAIL:
            return f"predict with a distribution whose upper tail is {'heavier' if step.is_high else 'lighter'}"
        case Code.REFIT:  # after another step, where only the choice of a family can be
            return f'fit again with `family="{step.options["family"]}"`'
        case Code.COMPARE_FAMILIES:
            alternatives = format_list([get_family(name).title for name in step.names])
            return f"use `compare` to weigh {record.model.family.title} against {alternatives}"
    return _CONSTANT_STEPS[step.code]
