"""What to do after a check."""

from dataclasses import replace

from ...families import AUTO, FAMILIES, get_family
from ..finding import Code, Finding
from ..statistics.base import Part
from ..variables import FITTED_MEAN
from ..verdict import Verdict
from .cause import find_cause, find_shape_cause
from .dispersion_model import propose_dispersion_model
from .evidence import Evidence
from .zero_model import choose_zero_step, propose_zero_model


def choose_steps(evidence: Evidence) -> list[Finding]:
    result, model = evidence.result, evidence.model
    if (heap := evidence.rows.limit_heap) and model.fit_function:  # it distorts every check, and the estimates
        option = "policy_limit" if "deductible" in model.bindings else "censored_at"
        return [Finding(Code.REFIT, options={option: heap.value})]
    if result.verdict is Verdict.INCONCLUSIVE:
        if not result.checks:
            return [Finding(Code.ADD_VARIABLES)]
        is_model_irrelevant = evidence.rows.is_held_out and result.has_too_few_rows
        return [Finding(Code.ADD_ROWS if is_model_irrelevant else Code.ADD_ROWS_OR_SIMPLIFY)]
    if result.verdict is not Verdict.MISFIT:
        return [Finding(Code.NO_ACTION)] if result.verdict is Verdict.MINOR_MISFIT else []
    if result.contradiction_count:
        return [Finding(Code.INSPECT_BOUNDARY_LEVELS)]
    if evidence.has_zero_fault_only:
        return [choose_zero_step(evidence), Finding(Code.CHECK_AGAIN)]
    steps = _choose_amount_steps(evidence)
    if Part.ZEROS not in evidence.faulty_parts:
        return steps
    zero_step = choose_zero_step(evidence)
    if not steps or steps[0].code not in (Code.REFIT, Code.INSPECT_ROW):
        return [zero_step, *steps]
    if steps[0].code is zero_step.code:  # one call makes both changes
        return [replace(steps[0], options=steps[0].options | zero_step.options), *steps[1:]]
    return steps


def _choose_amount_steps(evidence: Evidence) -> list[Finding]:
    """The steps for all but a model's zero part."""
    result = evidence.result
    if evidence.outlier_index is not None:
        return [Finding(Code.INSPECT_ROW, row_indices=(evidence.outlier_index,)), _choose_family_step(evidence)]
    if evidence.has_missing_zeros and "zeros" in evidence.flagged:
        return [Finding(Code.USE_POSITIVE_ONLY)]
    if find_cause(evidence).code is Code.RANDOM_EFFECTS:  # no family changes the distribution of the effects
        return [Finding(Code.INSPECT_LEVELS)]
    if evidence.has_shift:
        return [Finding(Code.CORRECT_LEVEL), Finding(Code.CHECK_AGAIN)]
    # Wrong zeros change the spread of the residuals too, so only a missed mean or dependence comes before them.
    if evidence.leading_structure in (None, "spread_trend") and (refit := propose_zero_model(evidence)):
        return [refit, Finding(Code.CHECK_AGAIN)]

    steps = _choose_structure_steps(evidence)
    has_shape_cause = find_shape_cause(evidence) is not None
    # A spread that changes with the mean can also be the wrong variance function, which another family corrects.
    is_along_mean = "spread_trend" in result.patterns and result.patterns["spread_trend"].variable == FITTED_MEAN
    if result.is_binary or (evidence.leading_structure and not is_along_mean) or (steps and not has_shape_cause):
        return [*steps, Finding(Code.CHECK_AGAIN)] if steps else []
    if evidence.flagged_custom and not has_shape_cause:
        return [Finding(Code.INSPECT_REPLICATES, names=evidence.flagged_custom)]
    if steps and "family" in steps[0].options:
        return [*steps, Finding(Code.CHECK_AGAIN)]
    family_step = _choose_family_step(evidence)
    if family_step.code is Code.REFIT and not evidence.leading_structure:  # that call also tries a dispersion model
        return [family_step, *(step for step in steps if step.code is not Code.REFIT)]
    return [*steps, family_step]


def _choose_structure_steps(evidence: Evidence) -> list[Finding]:
    patterns, steps = dict(evidence.result.patterns), []
    # A missed curve or serial dependence also changes the spread, so a stronger one is corrected first.
    is_spread_first = evidence.leading_structure in (None, "spread_trend")
    if "spread_trend" in patterns and is_spread_first and (refit := propose_dispersion_model(evidence)):
        steps.append(refit)
        del patterns["spread_trend"]
    if variables := dict.fromkeys(pattern.variable for pattern in patterns.values()):
        steps.append(Finding(Code.FIX_STRUCTURE, names=tuple(sorted(variables, key=lambda name: name == FITTED_MEAN))))
    if "serial" in evidence.flagged:
        steps.append(Finding(Code.MODEL_DEPENDENCE))
    return steps


def create_auto_step() -> Finding:
    return Finding(Code.REFIT, options={"family": AUTO, "power": None, "dispersion": None})


def _choose_family_step(evidence: Evidence) -> Finding:
    model, zeros, flagged = evidence.model, evidence.result.zeros, evidence.flagged
    if evidence.has_wrong_spread and model.family.has_dispersion and "skewness" not in flagged:
        return Finding(Code.CHANGE_DISPERSION, is_high=flagged["spread"].is_high)
    if (is_heavier := evidence.is_tail_heavier) is None:
        is_heavier = "skewness" not in flagged or flagged["skewness"].is_high
    if model.formula is None:
        return Finding(Code.CHANGE_PREDICTED_TAIL, is_high=is_heavier)
    if zeros and zeros.observed and not model.family.is_discrete and not model.zero_model:
        return create_auto_step() if model.fit_function else Finding(Code.COMPARE_POSITIVE_ROWS)
    family = get_family(model.family.name)
    alternatives = family.heavier if is_heavier else family.lighter
    y = evidence.rows.responses[evidence.rows.responses > 0] if model.zero_model else evidence.rows.responses
    names = tuple(name for name in alternatives if FAMILIES[name].support.contains(y).all())
    # For amounts the choice includes calibrated models, so it can help where no other family would.
    can_choose = bool(names) if family.discrete else y.min() > 0 and not model.family.is_calibrated
    if can_choose and model.fit_function is not None and not model.is_chosen:
        return create_auto_step()
    return Finding(Code.COMPARE_FAMILIES, names=names) if names else Finding(Code.USE_OTHER_LIBRARY)
