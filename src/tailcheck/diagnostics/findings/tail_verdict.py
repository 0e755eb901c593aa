"""The verdict from the upper tail alone: its statistics, the thresholds and the layers."""

import math

from ..records import CheckedRows
from ..result import CheckResult
from ..verdict import MAX_BODY_LEVEL, OUTLIER_PVALUE, Ratio, Verdict, decide_verdict

_MIN_HEAP_FRACTION = 0.05


def decide_tail_verdict(result: CheckResult, rows: CheckedRows) -> Verdict:
    if result.is_binary or result.verdict is Verdict.INCONCLUSIVE or math.isnan(result.tail_pvalue):
        return Verdict.INCONCLUSIVE
    tolerance, has_outlier = result.settings.tolerance, result.extremes.maximum_pvalues[0] < OUTLIER_PVALUE
    ratios = result.standard_ratios + [t.ratio for t in result.thresholds] + [t.ratio for t in result.layers]
    body_ratios = [ratio for ratio in result.standard_ratios if ratio.level and ratio.level <= MAX_BODY_LEVEL]
    verdict = decide_verdict(
        rejects=result.tail_pvalue <= result.settings.level,
        has_too_few_rows=False,
        has_too_many_failures=False,
        has_outlier=has_outlier or result.contradiction_count > 0,
        is_unmeasured=not body_ratios or body_ratios[-1].level != MAX_BODY_LEVEL,
        must_be_small=body_ratios,
        must_not_be_large=ratios,
        tolerance=tolerance,
    )
    heap_fraction = max((sum(heap.fraction for heap in heaps) for heaps in rows.heaps.values()), default=0.0)
    if verdict is not Verdict.MISFIT or heap_fraction < _MIN_HEAP_FRACTION or has_outlier:
        return verdict
    # No continuous model has a heap, and a heap moves the fit. So a rejection is expected, and says nothing of the
    # size of the error in the tail: a misfit needs evidence that the error is large.
    return Verdict.MISFIT if any(_is_large(ratio, tolerance) for ratio in ratios) else Verdict.MINOR_MISFIT


def _is_large(ratio: Ratio, tolerance: float) -> bool:
    """Significantly beyond `tolerance`, or significantly different from 1 and estimated beyond it twice over."""
    is_estimate_large = not (1 - min(tolerance, 1)) ** 2 <= ratio.ratio <= (1 + tolerance) ** 2
    is_far_quantile = (ratio.level or 0) > MAX_BODY_LEVEL  # its count is too small for the estimate to decide
    return ratio.is_outside(tolerance) or (ratio.is_outside(0) and is_estimate_large and not is_far_quantile)
