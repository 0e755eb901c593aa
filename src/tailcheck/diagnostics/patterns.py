"""What a flagged structure check saw: the residuals and the exceedance ratios by group of its variable."""

import numpy as np

from ..distributions import Binomial, Distribution
from ..numerics.arrays import FloatArray, IntArray
from .exceedances import ExceedanceEvents
from .result import Check, GroupSummary, Pattern
from .statistic_set import ObservedMeasurements, StatisticSet
from .statistics.trend import TREND_CHECKS
from .statistics.zero_trend import ZERO_TREND
from .variables import Variable
from .verdict import Ratio

CONFIDENCE = 0.95


def find_patterns(
    statistic_set: StatisticSet, observed: ObservedMeasurements, checks: dict[str, Check],
    body_events: list[ExceedanceEvents],
) -> tuple[dict[str, Pattern], Pattern | None, list[Ratio]]:  # fmt: skip
    """The pattern of each flagged trend check, that of the zeros, and the ratios of `body_events` in their groups."""
    scheme, patterns, zero_pattern, ratios = statistic_set.scheme, {}, None, []
    if not any(checks[name].flagged for name in (*TREND_CHECKS, ZERO_TREND) if name in checks):
        return {}, None, []
    y, distribution = scheme.y[scheme.checked], scheme.checked_distribution
    for name, trend_scores in zip(TREND_CHECKS, observed.trend_scores, strict=True):
        if name in checks and checks[name].flagged:
            variable = statistic_set.trend.variables[int(np.argmax(trend_scores))][scheme.checked]
            moments = observed.moments[:, scheme.checked]
            if scheme.has_zero_part:
                amounts = distribution.select_rows(y > 0).positive()
                patterns[name] = _summarize_pattern(variable[y > 0], y[y > 0], amounts, moments[:, y > 0])
            else:
                patterns[name] = _summarize_pattern(variable, y, distribution, moments)
            ratios += _compute_group_ratios(variable.compute_groups()[0], body_events)
    if observed.zero_trend_scores is not None and checks[ZERO_TREND].flagged:
        variable = statistic_set.zero_trend.variables[int(np.argmax(observed.zero_trend_scores))]
        zero_pattern, zero_events = _summarize_zero_pattern(variable, y, distribution)
        ratios += _compute_group_ratios(variable.compute_groups()[0], [*body_events, zero_events])
    return patterns, zero_pattern, ratios


def compute_ratio(label: str, events: ExceedanceEvents) -> Ratio:
    return Ratio(label, *events.count_events(), *events.ratio_interval(CONFIDENCE))


def _compute_group_ratios(codes: IntArray, body_events: list[ExceedanceEvents]) -> list[Ratio]:
    """Ratios within each group. Groups with under 2% of the rows are pooled."""
    sizes = np.bincount(codes)
    pooled = np.where(sizes >= 0.02 * codes.size, np.arange(sizes.size), -1)[codes]
    ratios = [compute_ratio("group", events[pooled == code]) for code in np.unique(pooled) for events in body_events]
    if (pooled < 0).any():  # the ratios of small levels can vary while their total is near 1
        for events in body_events:
            observed, expected = np.bincount(codes, events.is_exceeded), np.bincount(codes, events.probabilities)
            excess_variance = ((observed - expected) ** 2 - observed).sum() / max((expected**2).sum(), 1e-300)
            deviation = float(np.sqrt(max(excess_variance, 0)))
            ratios.append(Ratio("levels", 0, 0.0, 1 - 2 * deviation, 1 + 2 * deviation))
    return ratios


def _summarize_pattern(variable: Variable, y: FloatArray, distribution: Distribution, moments: FloatArray) -> Pattern:
    codes, names = variable.compute_groups(int(np.clip(y.size // 4000, 5, 20)))
    weights = 1.0 if distribution.discrete else 1 / getattr(distribution, "dispersion", 1.0)
    terms = None, moments[0], moments[1] + 1, y * weights, np.broadcast_to(distribution.mean * weights, y.shape)
    sizes, first, second, actual, fitted = (np.bincount(codes, values, len(names)) for values in terms)
    means, ratios = first / sizes, actual / fitted
    spreads = np.sqrt(np.maximum(second / sizes - means**2, 0))
    groups = [
        GroupSummary(names[k], int(sizes[k]), float(means[k]), float(spreads[k]), float(ratios[k]))
        for k in np.flatnonzero(sizes)
    ]
    return Pattern(variable.name, variable.levels is not None, variable.in_model, groups)


def _summarize_zero_pattern(
    variable: Variable, y: FloatArray, distribution: Distribution
) -> tuple[Pattern, ExceedanceEvents]:
    """The residual is the indicator of a zero less its probability. The events are the rarer of zeros and the rest."""
    probabilities = np.broadcast_to(distribution.zero_probability, y.shape)
    residuals, indicator = (y == 0) - probabilities, Binomial(probabilities, 1)
    pattern = _summarize_pattern(variable, 1.0 * (y == 0), indicator, np.array([residuals, residuals**2 - 1]))
    if probabilities.mean() < 0.5:
        return pattern, ExceedanceEvents(y == 0, probabilities, None)
    return pattern, ExceedanceEvents(y > 0, 1 - probabilities, None)
