"""Choose one of several candidates from their held-out scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from scipy import special

from ..fitting.fit import Fit
from .cross_validation import QUANTILE_LEVELS, HeldOutScores
from .names import get_candidate_title
from .scoring import MIN_TOTAL_DIFFERENCE, Scores, compare_scores, find_leaders

_COUNT_RATIOS = (0.8, 1.25)  # of observed to expected; a count inside these is accepted whatever its p-value
_MAX_LOGLIK_DEFICIT = 50.0  # after subtracting the number of parameters
_COUNT_LEVEL = 0.025  # of each side


@dataclass(frozen=True)
class Recommendation:
    name: str
    # The other candidates, by the step of `recommend_candidate` that removed them.
    inconsistent: tuple[str, ...] = ()
    behind: tuple[str, ...] = ()
    tied: tuple[str, ...] = ()
    is_scored: bool = True  # if not, the choice is by AIC
    unlikely: tuple[str, ...] = ()  # not among `find_contenders`


def find_contenders(fits: Mapping[str, Fit]) -> list[str]:
    """All but the uncalibrated fits whose likelihood is so far below a calibrated one's that refits are pointless."""
    calibrated = [
        fit.loglik - _count_coefficients(fit) - fit.spec.calibration.count_parameters(fit.estimates.coefficients)
        for fit in fits.values()
        if fit.spec.calibration
    ]
    least = max(calibrated, default=-math.inf) - _MAX_LOGLIK_DEFICIT
    return [
        name for name, fit in fits.items() if fit.spec.calibration or fit.loglik - _count_coefficients(fit) >= least
    ]


def recommend_candidate(fits: Mapping[str, Fit], held_out: HeldOutScores, scores: Scores) -> Recommendation:
    """Remove contenders in three steps, and take the simplest that remains. `fits` are in order of preference.

    1. Those whose means miss the total, or whose family misses the count above a high threshold or quantile. If
       that is all of them, only those with an infinite mean.
    2. Those that are significantly behind in the tail score.
    3. Those that are significantly behind in the log score.

    The tail comes before the log score, which is dominated by the many small amounts.
    """
    if not scores.log:
        name = max(fits, key=lambda name: fits[name].loglik - _count_coefficients(fits[name]))
        return Recommendation(name, is_scored=False)
    likely = find_contenders(fits)
    contenders = [name for name in likely if name in scores.log] or list(scores.log)
    finite = [name for name in contenders if scores.unbalanced.get(name, 1.0) < math.inf] or contenders
    balanced = [name for name in finite if name not in scores.unbalanced]
    consistent = [
        name for name in balanced if fits[name].spec.calibration or _are_counts_consistent(name, held_out, scores)
    ] or finite
    names = find_leaders(compare_scores({name: held_out.candidates[name].tail_score for name in consistent}))
    names = find_leaders(compare_scores({name: held_out.candidates[name].log_score for name in names}))

    complexity = {name: (fits[name].spec.calibration is not None, _count_coefficients(fits[name])) for name in names}
    simplest = [name for name in names if complexity[name] == min(complexity.values())]
    totals = {name: scores.log[name].score * scores.row_count for name in simplest}
    chosen = next(name for name in simplest if totals[name] >= max(totals.values()) - MIN_TOTAL_DIFFERENCE)
    return Recommendation(
        chosen,
        inconsistent=tuple(name for name in contenders if name not in consistent),
        behind=tuple(name for name in consistent if name not in names),
        tied=tuple(name for name in names if name != chosen),
        unlikely=tuple(name for name in fits if name not in likely),
    )


def _count_coefficients(fit: Fit) -> int:
    return sum(fit.estimates.coefficients[name].size for name in fit.spec.estimated)


def _are_counts_consistent(name: str, held_out: HeldOutScores, scores: Scores) -> bool:
    """Those above the training thresholds, and above each row's own quantiles."""
    counts = [(threshold.observed, threshold.expected[name]) for threshold in scores.thresholds]
    for level, exceedances in zip(QUANTILE_LEVELS, held_out.candidates[name].quantile_exceedances, strict=True):
        counts.append((round(exceedances.sum()), (1 - level) * exceedances.size))
    return all(_is_count_consistent(observed, expected) for observed, expected in counts)


def _is_count_consistent(observed: int, expected: float) -> bool:
    if _COUNT_RATIOS[0] * expected <= observed <= _COUNT_RATIOS[1] * expected:
        return True
    at_least = special.pdtrc(observed - 1, expected) if observed else 1.0
    return bool(min(special.pdtr(observed, expected), at_least) > _COUNT_LEVEL)


def describe_recommendation(recommendation: Recommendation) -> str:
    """The reason for the choice, as sentences that follow the name of the candidate."""
    if not recommendation.is_scored:
        return "It has the lowest AIC; too few rows could be held out to score any model."
    groups = {
        "Far behind in likelihood": recommendation.unlikely,
        "Missed the held-out total or a count of large responses": recommendation.inconsistent,
        "Scored clearly worse on held-out rows": recommendation.behind,
        "Not clearly better, and no simpler": recommendation.tied,
    }
    reasons = [f"{reason}: {', '.join(map(get_candidate_title, names))}." for reason, names in groups.items() if names]
    return " ".join(reasons) or "No other model could be scored."
