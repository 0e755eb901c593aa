"""Rank the candidates of a comparison, and decide its findings and its next step."""

import math
from collections.abc import Iterator, Mapping

from ..diagnostics.finding import Code, Finding
from ..diagnostics.verdict import Verdict
from ..families import AUTO
from .recommendation import Recommendation
from .records import CandidateRecord, ComparisonRecord
from .scoring import Scores, find_winner


def choose_typical_thresholds(scores: Scores, user_thresholds: Mapping[str, float]) -> list[float]:
    """The user's constant thresholds, or else the highest training threshold to three digits."""
    return list(user_thresholds.values()) or [float(f"{scores.thresholds[-1].value:.3g}")]


def conclude_comparison(
    candidates: dict[str, CandidateRecord],
    scores: Scores,
    skipped: dict[str, str],
    notes: list[str],
    user_thresholds: Mapping[str, float],
    has_user_thresholds: bool,
    recommendation: Recommendation | None = None,
    are_candidates_default: bool = False,
) -> ComparisonRecord:
    """`user_thresholds` are the constant ones, by label."""
    ranking = sorted(
        candidates, key=lambda name: (-scores.log[name].score if name in scores.log else math.inf, candidates[name].aic)
    )
    leaders = [name for name in ranking if name in scores.log and not scores.log[name].is_significant]
    recommended = ranking[0] if recommendation is None else recommendation.name
    return ComparisonRecord(
        candidates=candidates,
        scores=scores,
        skipped=skipped,
        notes=notes,
        typical_thresholds=choose_typical_thresholds(scores, user_thresholds),
        threshold_labels=list(user_thresholds),
        has_user_thresholds=has_user_thresholds,
        ranking=ranking,
        leaders=leaders,
        best=find_winner(scores.log),
        findings=list(_collect_findings(candidates, scores, skipped, ranking[0])),
        next_step=_choose_step(candidates, recommended, bool(leaders), are_candidates_default),
        recommendation=recommendation,
    )


def _collect_findings(
    candidates: dict[str, CandidateRecord], scores: Scores, skipped: dict[str, str], leader: str
) -> Iterator[Finding]:
    report = candidates[leader].report
    if report.result.verdict is Verdict.MISFIT:
        yield Finding(Code.LEADER_MISFIT, names=(leader,))
    yield from (finding for finding in report.diagnosis.findings if finding.code is Code.HEAPS)
    if names := tuple(name for name, difference in scores.log.items() if difference.has_inflated_error):
        yield Finding(Code.INFLATED_STANDARD_ERROR, names=names)
    if scores.tail and scores.tail[leader].difference:
        tail_leader = max(scores.tail, key=lambda name: scores.tail[name].score)
        numbers: dict[str, float] = {"is_significant": scores.tail[leader].is_significant}
        yield Finding(Code.TAIL_SCORE_DISAGREES, numbers, (tail_leader, leader))
    if leader in scores.unbalanced:
        yield Finding(Code.UNBALANCED_TOTAL, {"ratio": scores.unbalanced[leader]}, (leader,))
    if (count := scores.unscored_count) and scores.log:
        yield Finding(Code.UNSCORED_ROWS, {"unscored": count, "total": count + scores.row_count})
    if scores.failures:
        yield Finding(Code.SCORING_FAILED, names=tuple(scores.failures))
    if len(candidates) > 1:
        yield Finding(Code.SELECTION_BIAS)
    if skipped:
        yield Finding(Code.SKIPPED_FAMILIES, names=tuple(skipped))


def _choose_step(candidates: dict[str, CandidateRecord], name: str, is_scored: bool, is_default: bool) -> Finding:
    """The call of the recommended candidate. If the user's candidates all fall short, the call that tries more."""
    report = candidates[name].report
    if not is_scored or report.result.verdict is Verdict.INCONCLUSIVE:
        return Finding(Code.ADD_ROWS_OR_SIMPLIFY)
    if report.model.fit_function is None:  # version 0.1.0 did not record the call
        return Finding(Code.USE_FAMILY, names=(name,))
    if report.result.verdict is Verdict.MISFIT and not is_default and report.model.family.is_nonnegative:
        return Finding(Code.REFIT, names=(name,), options={"family": AUTO, "power": None})
    return Finding(Code.REFIT, names=(name,))
