"""Facts that the findings share. One fault flags many checks, so these separate the cause from its effects."""

import math
from functools import cached_property
from operator import attrgetter

import numpy as np

from ..curves import has_level_shift
from ..records import CheckedRows, ModelRecord
from ..result import CheckResult, GroupSummary, Pattern
from ..statistic_set import RESERVED_NAMES
from ..statistics.base import Part
from ..statistics.zero_trend import ZERO_TREND
from ..verdict import OUTLIER_PVALUE, Ratio, Verdict
from .tail_verdict import decide_tail_verdict

_MAX_TAIL_FRACTION = 0.25  # a threshold that more rows should exceed is not in the tail
_MIN_EXPECTED_COUNT = 3  # a count with a smaller expectation is mostly noise
_MIN_GROUP_SIZE = 30
_MIN_OUTLIER_RATIO = 2  # the largest residual over the next
_DOMINANT_SCORE_RATIO, _DOMINANT_RESPONSE_RATIO = 3, 50  # of the largest over the next
_DOMINANT_PVALUE = 0.25  # the probability that the largest of all rows is as extreme
_MIN_DISTANCE = 1.25  # in half-widths of a check's interval
_MIN_RELATIVE_CHANGE = 0.1  # in a tail's weight or in the spread, to be reported
_STRONG_EFFECT = 0.5  # between a pattern's groups: the difference in means, or the relative difference in spreads


class Evidence:
    def __init__(self, result: CheckResult, model: ModelRecord, rows: CheckedRows) -> None:
        self.result, self.model, self.rows = result, model, rows
        extremes, zeros, is_held_out = result.extremes, result.zeros, rows.is_held_out
        self.is_rejected = result.verdict in (Verdict.MISFIT, Verdict.MINOR_MISFIT)
        self.tail_verdict = decide_tail_verdict(result, rows)
        self.is_tail_passing = self.tail_verdict in (Verdict.NO_MISFIT_FOUND, Verdict.MINOR_MISFIT)
        self.flagged = {name: check for name, check in result.checks.items() if check.flagged}
        # With a zero part, each part has a test of its own.
        part_pvalues = result.part_pvalues.items() if self.is_rejected else ()
        self.faulty_parts = tuple(part for part, pvalue in part_pvalues if pvalue <= result.settings.level)
        self.has_zero_fault_only = self.faulty_parts == (Part.ZEROS,)
        self.is_zero_fault_leading = (
            Part.ZEROS in self.faulty_parts and result.part_pvalues[Part.ZEROS] < result.part_pvalues[Part.AMOUNTS]
        )
        self.flagged_custom = tuple(name for name in self.flagged if name not in RESERVED_NAMES)
        self.flagged_structure = [name for name in ("trend", "spread_trend", "serial") if name in self.flagged]
        self.improbable_rows: list[int] = extremes.row_indices[extremes.maximum_pvalues < OUTLIER_PVALUE].tolist()
        # A missed curve also gives one large residual, but then the next ones are close to it.
        is_isolated = not result.patterns or extremes.scores[0] > _MIN_OUTLIER_RATIO * extremes.scores[1]
        self.is_only_outlier = bool(result.is_single_outlier and is_isolated) and len(self.improbable_rows) < 2
        self.has_high_outlier = self.is_only_outlier or self._has_dominant_row()

        ratios = {r.label: r for r in [*result.standard_ratios, *(test.ratio for test in result.thresholds)]}.values()
        max_expected = _MAX_TAIL_FRACTION * result.row_count
        tail_ratios = sorted((r for r in ratios if r.expected < max_expected), key=attrgetter("expected"))
        # Those whose interval excludes 1, the highest threshold first.
        self.significant_ratios = [r for r in tail_ratios if r.is_outside(0) and self.is_rejected]
        self.is_tail_heavier = self._compare_upper_tail(tail_ratios)
        self.opposite_ratios = self._find_opposite_ratios(tail_ratios)

        # A wrong share of zeros shifts all residuals too.
        can_shift = is_held_out and self.is_rejected and not (self.has_high_outlier or Part.ZEROS in self.faulty_parts)
        self.has_shift = can_shift and has_level_shift(result.qq_band, self.is_shift_upward)
        self.has_missing_zeros = bool(zeros and zeros.observed == 0 and zeros.expected >= _MIN_EXPECTED_COUNT)
        self.has_wrong_zeros = bool(zeros and "zeros" in self.flagged and zeros.is_outside(result.settings.tolerance))
        # Where the dispersion was estimated on these rows, `spread` only reflects the shape.
        is_estimated = model.dispersion_coefficients or (model.dispersions and "fixed" not in model.dispersions)
        self.has_wrong_spread = (is_held_out or not is_estimated) and self.is_substantial("spread")

        self.outlier_index: int | None = None  # the one row that explains the misfit of shape
        if self.has_high_outlier:
            self.outlier_index = int(extremes.row_indices[0])
        elif self.is_rejected and result.low_outlier_index is not None:
            # In a fit, one tiny value inflates the dispersion, and so makes the upper tail look light.
            explains_tail = self.is_tail_heavier is None or not (self.is_tail_heavier or is_held_out)
            if explains_tail and result.qq_band.observed[1] >= result.qq_band.low[1]:
                self.outlier_index = result.low_outlier_index

    @cached_property
    def overall_means(self) -> dict[str, float]:
        return {"actual": float(self.rows.responses.mean()), "predicted": float(self.result.means.mean())}

    @property
    def has_substantial_zero_error(self) -> bool:
        """Whether the zeros, or the positive rows if those are fewer, are off by enough to matter."""
        zeros = self.result.zeros
        smaller_count = min(zeros.expected, self.result.row_count - zeros.expected) if zeros else 0.0
        return zeros is not None and abs(zeros.observed - zeros.expected) >= _MIN_RELATIVE_CHANGE * smaller_count

    @property
    def is_shift_upward(self) -> bool:
        return self.overall_means["actual"] > self.overall_means["predicted"]

    def _has_dominant_row(self) -> bool:
        """Whether one row is so extreme that it distorts every check, even if the other rows are a misfit too."""
        result, extremes = self.result, self.result.extremes
        if not self.is_rejected or result.is_binary or len(self.improbable_rows) > 1:
            return False
        if self.improbable_rows and extremes.scores[0] > _DOMINANT_SCORE_RATIO * max(extremes.scores[1], 1):
            return True
        # A fit can absorb a huge response, which then has a moderate residual.
        responses, index = self.rows.responses, extremes.row_indices[0]
        if extremes.maximum_pvalues[0] > _DOMINANT_PVALUE or result.row_count < _MIN_GROUP_SIZE:
            return False
        return bool(responses[index] > _DOMINANT_RESPONSE_RATIO * np.abs(np.delete(responses, index)).max() > 0)

    def _compare_upper_tail(self, tail_ratios: list[Ratio]) -> bool | None:
        """The highest threshold decides: a heavy-tailed distribution has too few rows above moderate ones.

        Whether a check is flagged depends on the replicates, so a flag never overrules a ratio.
        """
        checks, level = self.result.checks, self.result.settings.level
        if not self.is_rejected:
            return None
        is_maximum_improbable = "largest" in checks and self.result.extremes.maximum_pvalues[0] <= level
        if self.significant_ratios:
            first = self.significant_ratios[0]
            if first.ratio > 1 or is_maximum_improbable:
                return True
            higher = [r for r in tail_ratios if _MIN_EXPECTED_COUNT <= r.expected < first.expected]
            is_weight_low = "upper_tail" in self.flagged and not checks["upper_tail"].is_high
            return False if is_weight_low or all(r.ratio <= 1 for r in higher) else None
        if "largest" in self.flagged and checks["largest"].is_high:
            return True
        return next((self.flagged[name].is_high for name in ("upper_tail", "largest") if name in self.flagged), None)

    def _find_opposite_ratios(self, tail_ratios: list[Ratio]) -> list[Ratio]:
        """The counts and losses that contradict `is_tail_heavier`."""
        if (is_heavier := self.is_tail_heavier) is None:
            return []
        ratios = self.significant_ratios + self._significant_losses
        if not is_heavier and self.significant_ratios:  # a large excess farther out must be shown, even if it is noisy
            min_ratio, max_expected = 1 + self.result.settings.tolerance, self.significant_ratios[0].expected
            ratios += [r for r in tail_ratios if r.expected < max_expected and r.observed > 1 and r.ratio > min_ratio]
        return [ratio for ratio in ratios if (ratio.ratio > 1) != is_heavier]

    @cached_property
    def _significant_losses(self) -> list[Ratio]:
        """The loss above the high threshold, if its interval excludes 1. A user's layer may lie in the body."""
        excess = self.result.excess
        return [excess.ratio] if excess and math.isfinite(excess.ratio.expected) and excess.ratio.is_outside(0) else []

    @property
    def tail_ranges(self) -> tuple[tuple[float, float], ...]:
        """The range of the ratios above 1, if there are any, and of those below 1. Empty if they all agree."""
        if self.outlier_index is not None or not self.opposite_ratios:
            return ()
        agreeing = [r for r in self.significant_ratios if (r.ratio > 1) == self.is_tail_heavier]
        values = [float(ratio.ratio) for ratio in (*agreeing, *self.opposite_ratios)]
        sides = [value for value in values if value > 1], [value for value in values if value <= 1]
        return tuple((min(side), max(side)) for side in sides if side)

    def is_substantial(self, name: str) -> bool:
        """Whether a check that is 1 for a correct model is flagged, and by enough to matter."""
        return name in self.flagged and abs(self.flagged[name].value - 1) > _MIN_RELATIVE_CHANGE

    def _compute_distance(self, name: str) -> float:
        """How many half-widths of its interval a check lies from the midpoint."""
        check = self.result.checks[name]
        distance = abs(check.value - sum(check.interval) / 2) / max(check.interval[1] - check.interval[0], 1e-12) * 2
        return distance**0.5 if name in ("normality", "kurtosis") else distance

    def _compute_effect_size(self, name: str) -> float:
        pattern = self.result.patterns[name]
        if name == "trend":
            low, high = find_extreme_groups(pattern, "mean")
            return (high.mean - low.mean) / max(low.spread, high.spread, 1)
        low, high = find_extreme_groups(pattern, "spread")
        return high.spread / max(low.spread, 1e-12) - 1

    @cached_property
    def leading_structure(self) -> str | None:
        """The structure check that outweighs the faults of shape, if any does."""
        # Extra variance in counts grows with their mean, so there a changing spread is the same fault.
        duplicate = "spread_trend" if self.has_wrong_spread and self.model.family.is_discrete else None
        if not (names := [name for name in self.flagged_structure if name != duplicate]):
            return None
        farthest = max(names, key=self._compute_distance)
        is_strong = any(
            self._compute_effect_size(name) >= _STRONG_EFFECT and self._compute_distance(name) > _MIN_DISTANCE
            for name in names
            if name in self.result.patterns
        )
        return farthest if is_strong or farthest == max(self.flagged, key=self._compute_distance) else None

    @property
    def leading_check(self) -> str | None:
        """The statistic that shows the cause best, or else the one with the smallest p-value."""
        if self.is_zero_fault_leading:
            return "zeros" if "zeros" in self.result.checks and not self.result.zero_pattern else ZERO_TREND
        if self.has_high_outlier:
            return "largest"
        if self.leading_structure or self.has_wrong_spread:
            return self.leading_structure or "spread"
        # `normality` has no direction, and being one-sided it would win every tie.
        pvalues = {name: check.pvalue for name, check in self.result.checks.items() if name != "normality"}
        return "skewness" if "skewness" in self.flagged else min(pvalues, key=pvalues.__getitem__, default=None)


def find_extreme_groups(pattern: Pattern, attribute: str) -> tuple[GroupSummary, GroupSummary]:
    """The groups with the lowest and the highest `attribute`, among those that are large enough."""
    second_largest = sorted(group.row_count for group in pattern.groups)[-min(2, len(pattern.groups))]
    min_size = min(_MIN_GROUP_SIZE, second_largest)
    groups = sorted((group for group in pattern.groups if group.row_count >= min_size), key=attrgetter(attribute))
    return groups[0], groups[-1]
