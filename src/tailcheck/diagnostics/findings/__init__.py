"""Decide what a check found: the cause of the verdict, the findings and the next steps."""

from ..finding import Diagnosis
from ..records import CheckedRows, ModelRecord
from ..result import CheckResult
from .cause import find_cause, find_contrast
from .evidence import Evidence
from .rules import collect_findings
from .steps import choose_steps


def diagnose_result(result: CheckResult, model: ModelRecord, rows: CheckedRows) -> Diagnosis:
    evidence = Evidence(result, model, rows)
    cause, findings, steps = find_cause(evidence), collect_findings(evidence), choose_steps(evidence)
    contrast = find_contrast(evidence, cause)
    return Diagnosis(
        cause,
        findings,
        steps,
        evidence.leading_check,
        evidence.tail_verdict,
        contrast,
        tail_ranges=evidence.tail_ranges,
    )
