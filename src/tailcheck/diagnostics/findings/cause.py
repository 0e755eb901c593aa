"""The one finding that explains the verdict."""

from ..finding import Code, Finding
from ..statistics.random_effects import RANDOM_EFFECTS
from ..verdict import Verdict
from .evidence import Evidence
from .random_effects import find_non_normal_effects
from .zero_model import find_zero_cause


def find_cause(evidence: Evidence) -> Finding:
    result = evidence.result
    if result.verdict is Verdict.INCONCLUSIVE:
        if not result.checks:
            return Finding(Code.NO_CHECKS)
        if result.has_noisy_levels:
            return Finding(Code.NOISY_LEVELS)
        return Finding(Code.TOO_FEW_ROWS if result.has_too_few_rows else Code.FAILED_REFITS)
    if result.verdict is not Verdict.MISFIT:
        return Finding(Code.MINOR_MISFIT if result.verdict is Verdict.MINOR_MISFIT else Code.NO_MISFIT)
    if result.contradiction_count:
        return Finding(Code.IMPOSSIBLE_RESPONSES)
    if evidence.is_zero_fault_leading:
        return find_zero_cause(evidence)
    if evidence.outlier_index is not None:
        code = Code.HIGH_OUTLIER if evidence.has_high_outlier else Code.LOW_OUTLIER
        return Finding(code, row_indices=(evidence.outlier_index,))
    if evidence.has_missing_zeros and "zeros" in evidence.flagged:
        return Finding(Code.MISSING_ZEROS)
    if evidence.has_shift:
        return Finding(Code.LEVEL_SHIFT, is_high=evidence.is_shift_upward)
    if not evidence.leading_structure and (cause := find_shape_cause(evidence)):
        return cause
    if evidence.flagged_structure:
        name = evidence.leading_structure or evidence.flagged_structure[0]
        return Finding(Code(name), names=(result.patterns[name].variable,) if name in result.patterns else ())
    if RANDOM_EFFECTS in evidence.flagged:
        return find_non_normal_effects(evidence)
    if evidence.flagged_custom:
        return Finding(Code.CUSTOM_STATISTIC, names=evidence.flagged_custom)
    return Finding(Code.SHAPE if {"normality", "kurtosis"} & set(evidence.flagged) else Code.COMBINED_REJECTION)


def find_contrast(evidence: Evidence, cause: Finding) -> Finding | None:
    """Whether the model is wrong about small responses and right about large ones, or the reverse."""
    result, qq = evidence.result, evidence.result.qq_band
    if result.verdict is not Verdict.MISFIT:
        return Finding(Code.TAIL_FAILS) if evidence.tail_verdict is Verdict.MISFIT else None
    if evidence.is_tail_passing:
        return None if cause.code in (Code.HIGH_OUTLIER, Code.IMPOSSIBLE_RESPONSES) else Finding(Code.TAIL_PASSES)
    is_lower_half_covered = ((qq.observed >= qq.low) & (qq.observed <= qq.high))[qq.x <= 0].all()
    is_body_passing = is_lower_half_covered and not {"lower_tail", "zeros"} & set(evidence.flagged)
    return Finding(Code.BODY_PASSES) if cause.code is Code.UPPER_TAIL and is_body_passing else None


def find_shape_cause(evidence: Evidence) -> Finding | None:
    flagged = evidence.flagged
    zeros = Finding(Code.ZEROS, is_high=flagged["zeros"].is_high) if "zeros" in flagged else None
    if evidence.has_wrong_spread and (evidence.model.family.is_discrete or "skewness" not in flagged):
        zero_check = flagged["zeros"] if evidence.has_wrong_zeros else None
        return Finding(Code.SPREAD, is_high=flagged["spread"].is_high, check=zero_check)
    if evidence.has_wrong_zeros:
        return zeros
    has_wrong_lower_tail = evidence.is_substantial("lower_tail")
    is_tail_heavier = None if evidence.is_tail_passing else evidence.is_tail_heavier
    if is_tail_heavier and has_wrong_lower_tail and flagged["lower_tail"].is_high:
        return Finding(Code.BOTH_TAILS, is_high=True)
    if is_tail_heavier is not None:
        return Finding(Code.UPPER_TAIL, is_high=is_tail_heavier)
    if zeros:
        return zeros
    if has_wrong_lower_tail:
        return Finding(Code.LOWER_TAIL, is_high=flagged["lower_tail"].is_high)
    return Finding(Code.SKEWNESS, is_high=flagged["skewness"].is_high) if "skewness" in flagged else None
