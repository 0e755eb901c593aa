"""A comparison as frames."""

import numpy as np
import pandas as pd

from ..selection.records import TYPICAL_LEVELS, ComparisonRecord
from ..selection.scoring import ScoreDifference, ScoredThreshold
from .balance import build_balance_frame
from .text import format_amount

_UNSCORED = ScoreDifference(np.nan, np.nan, np.nan, False)


def build_ranking_frame(record: ComparisonRecord) -> pd.DataFrame:
    rows: dict[str, dict[str, object]] = {}
    for name in record.ranking:
        candidate = record.candidates[name]
        result = candidate.report.result
        rows[name] = {
            "loglik": candidate.loglik,
            "aic": candidate.aic,
            "pvalue": result.pvalue,
            "verdict": result.verdict,
        }
        for score, differences in (("log_score", record.scores.log), ("tail_score", record.scores.tail)):
            gap = differences.get(name, _UNSCORED)
            rows[name] |= {score: gap.score, f"{score}_diff": gap.difference, f"{score}_se": gap.standard_error}
        rows[name] |= {"tail_pvalue": result.tail_pvalue, "tail_verdict": candidate.report.diagnosis.tail_verdict}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("family")


def build_exceedance_frame(record: ComparisonRecord) -> pd.DataFrame:
    rows = []
    for name in record.ranking:
        if record.has_user_thresholds:
            ratios = (test.ratio for test in record.candidates[name].report.result.thresholds)
            rows += [(name, ratio.label, ratio.observed, ratio.expected) for ratio in ratios]
        elif name in record.scores.log:
            rows += [(name, _format_threshold(t), t.observed, t.expected[name]) for t in record.scores.thresholds]
    frame = pd.DataFrame(rows, columns=["family", "threshold", "observed", "expected"])
    return frame.assign(ratio=frame.observed / frame.expected).set_index(["family", "threshold"])


def build_family_balance_frame(record: ComparisonRecord) -> pd.DataFrame:
    frames = {name: build_balance_frame(record.candidates[name].report) for name in record.ranking}
    return pd.concat(frames, names=["family"])


def _format_threshold(threshold: ScoredThreshold) -> str:
    value = threshold.value
    return f"about {format_amount(value, 3)}" if threshold.varies_by_fold else format_amount(value, 6)


def build_implication_frame(record: ComparisonRecord) -> pd.DataFrame:
    labels = record.threshold_labels or map(format_amount, record.typical_thresholds)
    columns = ["mean", "variance", "skewness", *(f"{100 * level:g}% quantile" for level in TYPICAL_LEVELS)]
    columns += [f"P(Y > {label})" for label in labels]
    typical_rows = (record.candidates[name].typical_row for name in record.ranking)
    rows = [[r.mean, r.variance, r.skewness, *r.quantiles, *r.exceedance_probabilities] for r in typical_rows]
    return pd.DataFrame(rows, pd.Index(record.ranking, name="family"), columns)
