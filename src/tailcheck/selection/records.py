"""All that a comparison holds, as frozen plain data."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..diagnostics.finding import Finding
from ..diagnostics.records import ReportRecord
from ..distributions import Distribution
from .recommendation import Recommendation
from .scoring import Scores

TYPICAL_LEVELS = (0.99, 0.999)
_FEATURED_COUNT = 4


@dataclass(frozen=True)
class TypicalRow:
    """One family's distribution of a row near the median of every fit."""

    mean: float
    variance: float
    skewness: float
    quantiles: list[float]  # at `TYPICAL_LEVELS`
    exceedance_probabilities: list[float]  # at the comparison's `typical_thresholds`


def summarize_typical_row(distribution: Distribution, thresholds: Iterable[float]) -> TypicalRow:
    return TypicalRow(
        float(distribution.mean),
        float(distribution.variance),
        float(distribution.skewness),
        [float(distribution.ppf(level)) for level in TYPICAL_LEVELS],
        [float(distribution.sf(threshold)) for threshold in thresholds],
    )


@dataclass(frozen=True, eq=False)
class CandidateRecord:
    report: ReportRecord
    loglik: float
    parameter_count: int
    typical_row: TypicalRow

    @property
    def aic(self) -> float:
        return 2 * (self.parameter_count - self.loglik)


@dataclass(frozen=True, eq=False)
class ComparisonRecord:
    candidates: dict[str, CandidateRecord]  # by name, in the order given
    scores: Scores
    skipped: dict[str, str]  # the reason, by family
    notes: list[str]  # what was done to the data
    typical_thresholds: list[float]
    threshold_labels: list[str]  # of `typical_thresholds`, if those are the user's
    has_user_thresholds: bool
    ranking: list[str]  # best first
    leaders: list[str]  # those of `ranking` that are not clearly behind
    best: str | None
    findings: list[Finding]
    next_step: Finding
    recommendation: Recommendation | None = None  # None in a comparison of version 0.1.0

    @property
    def featured(self) -> list[str]:
        """The few candidates that plots and wide tables show: the recommended one, the first given, and the best."""
        recommended = [] if self.recommendation is None else [self.recommendation.name]
        names = list(dict.fromkeys([*recommended, next(iter(self.candidates)), *self.ranking]))[:_FEATURED_COUNT]
        return [name for name in self.ranking if name in names]

    @property
    def leader(self) -> ReportRecord:
        return self.candidates[self.ranking[0]].report
