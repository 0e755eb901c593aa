"""A comparison as sentences, formatted tables and printed text."""

import pandas as pd

from ..diagnostics.finding import Code, Finding
from ..diagnostics.verdict import Verdict
from ..fitting.folds import FOLD_COUNT
from ..selection.names import get_candidate_title
from ..selection.recommendation import describe_recommendation
from ..selection.records import ComparisonRecord
from ..selection.scoring import ScoreDifference
from . import text
from .balance import build_balance_comparison
from .calls import format_fit_call
from .comparison_frames import build_exceedance_frame, build_implication_frame
from .findings import format_finding
from .headline import format_cause
from .layers import build_layer_comparison
from .response_unit import format_unit_notes
from .steps import format_step
from .text import Table, format_fixed, format_list, format_number


def format_headline(record: ComparisonRecord) -> str:
    recommendation = record.recommendation
    if recommendation is None or recommendation.name == record.best or not recommendation.is_scored:
        return _format_best(record)
    purpose = "" if record.best is None else " for the tail and the total"
    return f"{_format_best(record)} Recommended{purpose}: {get_candidate_title(recommendation.name)}."


def _format_best(record: ComparisonRecord) -> str:
    if record.best is None:
        tied = format_list([get_candidate_title(name) for name in record.leaders])
        return f"No best family: {f'the data cannot tell {tied} apart' if tied else 'too few rows could be scored'}."
    is_misfit = record.candidates[record.best].report.result.verdict is Verdict.MISFIT
    if len(record.scores.log) == 1:
        verb = "could be" if record.skipped or record.scores.failures else "was"
        return f"Only {get_candidate_title(record.best)} {verb} scored{', and it is a misfit' * is_misfit}."
    return f"Best family: {get_candidate_title(record.best)}{', but even it is a misfit' * is_misfit}."


def format_summary(record: ComparisonRecord) -> str:
    row_count = record.leader.model.fitted_row_count
    if record.leader.rows.is_held_out:
        return f"fitted to {row_count:,} rows, checked and scored on {record.scores.row_count:,} held-out rows"
    return f"{row_count:,} rows, scored by {min(FOLD_COUNT, row_count)}-fold cross-validation"


def format_next_call(record: ComparisonRecord) -> str | None:
    step = record.next_step
    if step.code is not Code.REFIT:
        return None
    return format_fit_call(record.candidates[step.names[0]].report.model, step.options)


def format_next_step(record: ComparisonRecord) -> str:
    if call := format_next_call(record):
        return f"Next: {call}"
    step = record.next_step
    if step.code is Code.USE_FAMILY:
        return f"Next: of these, use {get_candidate_title(step.names[0])}."
    return f"Next: {format_step(record.leader, step)}."


def format_notes(record: ComparisonRecord) -> list[str]:
    notes = []
    if (recommendation := record.recommendation) and len(record.candidates) > 1:
        title = get_candidate_title(recommendation.name)
        notes.append(f"Recommended: {title}. {describe_recommendation(recommendation)}")
    for finding in record.findings:
        if finding.code is Code.SCORING_FAILED:
            notes += [f"No out-of-sample score for {reason}" for reason in _group_reasons(record.scores.failures)]
        elif finding.code is Code.SKIPPED_FAMILIES:
            notes += [f"Skipped {reason}" for reason in _group_reasons(record.skipped)]
        else:
            notes.append(_format_finding(record, finding))
    return notes + format_unit_notes(record.leader) + record.notes


def _format_finding(record: ComparisonRecord, finding: Finding) -> str:
    if finding.code is Code.HEAPS:
        return format_finding(record.leader, finding)
    titles, numbers = [get_candidate_title(name) for name in finding.names], finding.numbers
    match finding.code:
        case Code.LEADER_MISFIT:
            return f"{text.capitalize_first(titles[0])} fails its own check: {format_cause(record.leader)}."
        case Code.INFLATED_STANDARD_ERROR:
            return f"A few outliers inflate the standard error for {format_list(titles)}. The rest show a clear gap."
        case Code.TAIL_SCORE_DISAGREES:
            margin = "clearly" if numbers["is_significant"] else "though within the noise"
            return f"The tail score prefers {titles[0]} to {titles[1]}, {margin}."
        case Code.UNBALANCED_TOTAL:
            return (
                f"On held-out rows the {titles[0]} means add up to {text.format_ratio(numbers['ratio'])} times the "
                "actual total. The scores reward the right shape, and can hide that."
            )
        case Code.UNSCORED_ROWS:
            return (
                f"Scored for no family, as the training rows could not predict them: {numbers['unscored']:,.0f} of "
                f"{numbers['total']:,.0f} held-out rows."
            )
        case Code.SELECTION_BIAS:
            return "A family chosen on these rows passes its own check more easily. Confirm the choice on new rows."
    raise ValueError(f"{finding.code} is not the code of a comparison's finding.")


def _group_reasons(reasons: dict[str, str]) -> list[str]:
    """Each "families: reason", merging reasons that differ only in the family's name."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        groups.setdefault(reason.replace(f"The {get_candidate_title(name)} ", "Each "), []).append(name)
    return [
        f"{format_list([get_candidate_title(name) for name in names])}: "
        f"{shared if len(names) > 1 else reasons[names[0]]}"
        for shared, names in groups.items()
    ]


def build_tables(record: ComparisonRecord) -> dict[str, Table]:
    """The tables, by caption."""
    names, log, tail = record.ranking, record.scores.log, record.scores.tail
    featured, fits = record.featured, []
    for name in names:
        candidate = record.candidates[name]
        result = candidate.report.result
        verdicts = (v.replace("_", " ") for v in (result.verdict, candidate.report.diagnosis.tail_verdict))
        fits.append(
            [get_candidate_title(name), format_fixed(candidate.aic, 1), text.format_pvalue(result.pvalue), *verdicts]
        )
    scores = [
        [get_candidate_title(name), *_format_score(log[name]), *_format_score(tail[name])]
        for name in names
        if name in log
    ]
    counts = {
        str(label): _format_counts(frame.droplevel("threshold"), names)
        for label, frame in build_exceedance_frame(record).groupby(level="threshold", sort=False)
    }
    labels = ["observed", *map(get_candidate_title, names)]
    count_rows = [list(row) for row in zip(labels, *counts.values(), strict=True)] if counts else []
    implications = [
        [str(label), *(text.format_amount(v, 3) if "quantile" in str(label) else format_number(v) for v in values)]
        for label, values in build_implication_frame(record).loc[featured].items()
    ]
    thresholds = "each threshold" if record.has_user_thresholds else "thresholds from training rows, on held-out rows"
    return {
        "Fit and verdict": Table(["Family", "AIC", "p", "verdict", "tail verdict"], fits),
        "Out-of-sample scores per row, higher is better": Table(
            ["Family", "log score", "behind (s.e.)", "tail score", "behind (s.e.)"], scores
        ),
        f"Expected counts above {thresholds}": Table(["Above", *counts], count_rows),
        "Loss in each layer, and observed over expected": build_layer_comparison(
            {get_candidate_title(name): record.candidates[name].report for name in names}
        ),
        "The total of all rows": build_balance_comparison(
            {get_candidate_title(name): record.candidates[name].report for name in names}
        ),
        "A typical row: an implication of each model, not evidence": Table(
            ["", *map(get_candidate_title, featured)], implications
        ),
    }


def _format_score(gap: ScoreDifference) -> list[str]:
    difference = f"{format_number(-gap.difference, 2)} ({format_number(gap.standard_error, 2)})"
    return [format_fixed(gap.score, 4), difference if gap.difference else "leader"]


def _format_counts(counts: pd.DataFrame, names: list[str]) -> list[str]:
    """A quantile is a different threshold under each family, so each then has its own observed count."""
    is_shared = counts.observed.nunique() == 1
    cells = {
        name: text.format_expected(expected) + ("" if is_shared else f" [{observed:,}]")
        for name, observed, expected, _ in counts.itertuples()
    }
    return [f"{counts.observed.iloc[0]:,}" if is_shared else "[each]", *(cells.get(name, "-") for name in names)]


def format_comparison(record: ComparisonRecord) -> str:
    next_step = format_next_step(record)
    return text.join_sections(
        f"{text.wrap_paragraph(format_headline(record))}\n{text.wrap_paragraph(format_summary(record))}",
        *(f"{caption}\n{table}" for caption, table in build_tables(record).items() if table),
        text.format_bullets(format_notes(record)),
        next_step if format_next_call(record) else text.wrap_paragraph(next_step),  # a wrapped call could not be pasted
    )
