"""The refits that could remove a misfit, and the next steps once their gains are known."""

from collections.abc import Iterator
from typing import NamedTuple

from ...families import CALIBRATED_PREFIX, get_family
from ..finding import Code, Finding, OptionValue, Remedy
from ..records import ReportRecord
from ..statistics.base import Part
from ..verdict import Verdict
from .cause import find_shape_cause
from .dispersion_model import propose_dispersion_model
from .evidence import Evidence
from .steps import create_auto_step
from .terms import propose_terms
from .zero_model import choose_zero_step, create_zero_step, propose_zero_model

# These concern the data, so no refit comes before them.
_DATA_STEPS = (Code.INSPECT_ROW, Code.INSPECT_BOUNDARY_LEVELS, Code.USE_POSITIVE_ONLY, Code.CORRECT_LEVEL)
_STRUCTURE_FAULTS = (Code.TREND, Code.SPREAD_TREND, Code.SERIAL, Code.RANDOM_EFFECTS)
_FAMILY_STEPS = (Code.COMPARE_FAMILIES, Code.USE_OTHER_LIBRARY, Code.CHANGE_DISPERSION)


class Proposal(NamedTuple):
    fault: Code
    step: Finding
    stand_ins: tuple[Finding, ...] = ()  # the best of these measures a `step` that is too slow to try


def propose_remedies(record: ReportRecord) -> list[Proposal]:
    """A refit for each flagged fault, unless the model already has it."""
    steps = record.diagnosis.steps
    if record.result.verdict is not Verdict.MISFIT or record.model.fit_function not in ("fit", "fit_matrix"):
        return []
    if steps and steps[0].code in _DATA_STEPS:
        return []
    if record.rows.limit_heap:  # it distorts every other refit
        return [Proposal(Code.UNDECLARED_LIMIT, steps[0])]
    evidence = Evidence(record.result, record.model, record.rows)
    proposals = [*_propose_structure(evidence), *_propose_shape(evidence)]
    return [item for k, item in enumerate(proposals) if all(item.step != other.step for other in proposals[:k])]


def _propose_structure(evidence: Evidence) -> Iterator[Proposal]:
    yield from (Proposal(Code.TREND, step) for step in propose_terms(evidence))
    if "spread_trend" in evidence.result.patterns and (step := propose_dispersion_model(evidence)):
        yield Proposal(Code.SPREAD_TREND, step)
    step = choose_zero_step(evidence) if Part.ZEROS in evidence.faulty_parts else propose_zero_model(evidence)
    if step and step.code is Code.REFIT:
        yield Proposal(Code.ZEROS, step)


def _propose_shape(evidence: Evidence) -> Iterator[Proposal]:
    model, zeros = evidence.model, evidence.result.zeros
    if model.family.is_calibrated or evidence.result.is_binary or evidence.has_zero_fault_only:
        return
    if not (find_shape_cause(evidence) or {"normality", "kurtosis"} & evidence.flagged.keys()):
        return
    if model.family.is_discrete:
        if model.family.name == "poisson" and "weights" not in model.bindings:
            yield Proposal(
                Code.SPREAD, Finding(Code.REFIT, options={"family": "negative_binomial", "dispersion": None})
            )
        return
    if evidence.rows.responses.min() < 0:
        return

    def change_family(name: str) -> Finding:
        options: dict[str, OptionValue | None] = {"family": name, "power": None, "dispersion": None}
        needs_zero_part = zeros and zeros.observed and not model.zero_model
        return create_zero_step(evidence, options) if needs_zero_part else Finding(Code.REFIT, options=options)

    base = model.family.name if get_family(model.family.name).is_calibratable() else "gamma"
    calibrated = change_family(CALIBRATED_PREFIX + base)
    if model.is_chosen:
        yield Proposal(Code.SHAPE, calibrated)
    else:
        other = change_family("gamma" if model.family.name == "lognormal" else "lognormal")
        yield Proposal(Code.SHAPE, create_auto_step(), (calibrated, other))


def order_steps(record: ReportRecord, proposals: list[Proposal], helpful: list[Remedy]) -> list[Finding]:
    """The first of the `helpful` calls, then the steps that no call covers."""
    steps, cause = record.diagnosis.steps, record.diagnosis.cause.code
    if record.rows.limit_heap:
        return steps
    if cause in _STRUCTURE_FAULTS and all(proposal.fault is not cause for proposal in proposals):
        return steps  # the other gains may be effects of a cause that no call removes
    if not helpful:
        # A call that stand-ins measured may still help.
        rejected = [proposal.step for proposal in proposals if not proposal.stand_ins]
        remaining = [step for step in steps if step not in rejected]
        return remaining if any(step.code is not Code.CHECK_AGAIN for step in remaining) else [Finding(Code.NO_REMEDY)]
    has_term = any(remedy.fault is Code.TREND for remedy in helpful)
    covered = (Code.REFIT, Code.CHECK_AGAIN, *_FAMILY_STEPS, *[Code.FIX_STRUCTURE] * has_term)
    return [helpful[0].step, *(step for step in steps if step.code not in covered), Finding(Code.CHECK_AGAIN)]
