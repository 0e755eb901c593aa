"""Summarise the held-out scores of several candidates."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..fitting.fit import Fit
from ..numerics.arrays import FloatArray, ignore_float_errors
from .cross_validation import HeldOutScores

_CONFIDENCE = 0.95  # one-sided, that a candidate is behind the leader
MIN_TOTAL_DIFFERENCE = 2.0  # in log score; two nearly equal distributions can differ significantly by less
_ROUNDING_ERROR = 1e-9  # per row, between two fits of the same distribution


@dataclass(frozen=True)
class ScoreDifference:
    """A candidate's mean score per row, and its difference from the leader's."""

    score: float
    difference: float
    standard_error: float
    is_significant: bool

    @property
    def has_inflated_error(self) -> bool:
        """Whether the difference is significant only once a few outliers are capped."""
        return self.is_significant and -self.difference < float(special.ndtri(_CONFIDENCE)) * self.standard_error


@dataclass(frozen=True)
class ScoredThreshold:
    """A threshold from the training rows, and the count above it among the held-out rows."""

    value: float  # the median over the folds
    varies_by_fold: bool
    observed: int
    expected: dict[str, float]


@dataclass(frozen=True)
class Scores:
    log: dict[str, ScoreDifference]
    tail: dict[str, ScoreDifference]
    row_count: int
    unscored_count: int  # rows that the training rows could not predict
    thresholds: list[ScoredThreshold]
    unbalanced: dict[str, float]  # predicted over actual total, for each candidate where that differs from 1
    failures: dict[str, str]


@ignore_float_errors
def summarize_scores(held_out: HeldOutScores) -> Scores:
    return Scores(
        log=compare_scores({name: rows.log_score for name, rows in held_out.candidates.items()}),
        tail=compare_scores({name: rows.tail_score for name, rows in held_out.candidates.items()}),
        row_count=held_out.y.size,
        unscored_count=held_out.unscored_count,
        thresholds=_count_exceedances(held_out),
        unbalanced=_find_unbalanced(held_out),
        failures=held_out.failures,
    )


def _count_exceedances(held_out: HeldOutScores) -> list[ScoredThreshold]:
    """One entry for each distinct threshold: with counts or few rows, several levels share one."""
    thresholds = held_out.thresholds
    values, levels = np.unique(np.quantile(thresholds, 0.5, axis=0, method="lower"), return_index=True)
    return [
        ScoredThreshold(
            float(value),
            bool(np.ptp(thresholds[:, level])),
            int(held_out.is_exceeded[level].sum()),
            {name: float(rows.exceedance_probabilities[level].sum()) for name, rows in held_out.candidates.items()},
        )
        for value, level in zip(values, levels, strict=True)
    ]


def _find_unbalanced(held_out: HeldOutScores) -> dict[str, float]:
    """A family can have the best shape and still miss the total, as a lognormal fit can."""
    amounts, ratios = held_out.weights * held_out.y, {}
    for name, rows in held_out.candidates.items():
        errors = amounts - held_out.weights * rows.mean
        # A few huge means would widen their own margin, so no error counts beyond the largest amount.
        margin = max(2 * np.linalg.norm(np.maximum(errors, -amounts.max())), 0.02 * amounts.sum())
        if amounts.min() >= 0 < amounts.sum() and abs(errors.sum()) > margin:
            ratios[name] = float(1 - errors.sum() / amounts.sum())
    return ratios


@ignore_float_errors
def compare_scores(scores: Mapping[str, FloatArray]) -> dict[str, ScoreDifference]:
    means, result = {name: float(values.mean()) for name, values in scores.items()}, {}
    for name, values in scores.items():
        leader = max(means, key=means.__getitem__)
        differences = values - scores[leader]
        if np.abs(differences).mean() < _ROUNDING_ERROR:
            result[name] = ScoreDifference(means[leader], 0.0, 0.0, False)
        else:
            error, is_significant = _compute_standard_error(differences), _is_significantly_negative(differences)
            result[name] = ScoreDifference(means[name], float(differences.mean()), error, is_significant)
    return result


def _compute_standard_error(values: FloatArray) -> float:
    return float(values.std(ddof=1) / np.sqrt(values.size))


def _is_significantly_negative(differences: FloatArray) -> bool:
    critical_value = special.stdtrit(differences.size - 1, _CONFIDENCE)
    # One outlier inflates the standard error as much as the mean, so the capped differences are tested too.
    cap = np.quantile(np.abs(differences), 0.99)
    capped = np.clip(differences, -cap, cap)
    is_significant = -differences.mean() > critical_value * _compute_standard_error(differences)
    is_capped_significant = -capped.mean() > 2 * critical_value * _compute_standard_error(capped)
    return bool((is_significant or is_capped_significant) and -differences.sum() > MIN_TOTAL_DIFFERENCE)


@ignore_float_errors
def find_typical_row(fits: Mapping[str, Fit]) -> int:
    """The row that lies nearest the median mean and spread under all the candidates together."""
    boundary = next(iter(fits.values())).boundary
    distance = np.where(boundary, np.inf, 0.0)
    for fit in fits.values():
        for moment in (fit.ground_up_distribution.mean, np.sqrt(fit.ground_up_distribution.variance)):
            values = np.broadcast_to(moment, boundary.shape)
            # Relative and bounded, so that a barely finite moment does not outweigh the others.
            median = np.median(values[~boundary])
            distance += np.nan_to_num(np.abs(values - median) / (np.abs(values) + abs(median)))
    return int(np.argmin(distance))


def find_leaders(differences: Mapping[str, ScoreDifference]) -> list[str]:
    """The candidates that are not significantly behind."""
    return [name for name, difference in differences.items() if not difference.is_significant]


def find_winner(differences: Mapping[str, ScoreDifference]) -> str | None:
    leaders = find_leaders(differences)
    return leaders[0] if len(leaders) == 1 else None
