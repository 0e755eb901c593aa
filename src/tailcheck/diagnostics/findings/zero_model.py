"""The findings and the refits that concern a model of the zeros."""

from collections.abc import Iterator

import numpy as np

from ..finding import Code, Finding, OptionValue
from ..statistics.base import Part
from ..variables import FITTED_ZERO_PROBABILITY, Variable
from ..verdict import Verdict
from .dispersion_model import extend_formula
from .evidence import Evidence, find_extreme_groups

_MIN_EXCESS_SCORE = 3.0  # of the zeros that overdispersion does not explain, in standard deviations


def find_faulty_parts(evidence: Evidence) -> Iterator[Finding]:
    if evidence.faulty_parts and evidence.result.verdict is Verdict.MISFIT:
        yield Finding(Code.FAULTY_PARTS, evidence.result.part_pvalues, evidence.faulty_parts)


def find_zero_pattern(evidence: Evidence) -> Iterator[Finding]:
    if (pattern := evidence.result.zero_pattern) and Part.ZEROS in evidence.faulty_parts:
        low, high = find_extreme_groups(pattern, "mean")
        numbers = {"low_mean": low.mean, "high_mean": high.mean}
        yield Finding(Code.ZERO_TREND, numbers, (pattern.variable, low.name, high.name))


def find_zero_cause(evidence: Evidence) -> Finding:
    """For a misfit of the zero part: its overall rate if that is far off, or else the variable that it misses."""
    pattern, check = evidence.result.zero_pattern, evidence.result.checks.get("zeros")
    if check and (evidence.has_wrong_zeros or pattern is None):
        return Finding(Code.ZEROS, is_high=check.is_high)
    return Finding(Code.ZERO_TREND, names=(pattern.variable,)) if pattern else Finding(Code.COMBINED_REJECTION)


def choose_zero_step(evidence: Evidence) -> Finding:
    """For a misfit of the zero part: the model's call with a better one, if there is such a call."""
    model, pattern = evidence.model, evidence.result.zero_pattern
    if pattern is None:
        # An inflated model cannot have fewer zeros than its family, and a hurdle can.
        can_refit = model.fit_function and not evidence.rows.is_held_out and _takes_hurdle(evidence)
        if model.zero_model == "inflated" and can_refit:
            return Finding(Code.REFIT, options={"zero_model": None})
        return Finding(Code.FIX_ZERO_PART)
    if model.fit_function in ("fit", "from_estimator") and model.zero_formula:
        names = {variable.name for variable in evidence.result.variables}
        if pattern.variable != FITTED_ZERO_PROBABILITY:
            names = {pattern.variable}
        terms = [_create_term(evidence, variable) for variable in evidence.result.variables if variable.name in names]
        if formula := extend_formula(model.zero_formula, [term for term in terms if term]):
            return Finding(Code.REFIT, options={"zero_formula": formula})
    return Finding(Code.FIX_ZERO_PART, names=(pattern.variable,))


def propose_zero_model(evidence: Evidence) -> Finding | None:
    """For a plain model with the wrong number of zeros: its call with a model of them, or None if none would help."""
    model, zeros = evidence.model, evidence.result.zeros
    if not (zeros and zeros.observed and "zeros" in evidence.flagged) or evidence.result.part_pvalues:
        return None
    if model.fit_function is None or not evidence.has_substantial_zero_error:
        return None
    options: dict[str, OptionValue | None] = {}
    if not model.family.is_discrete:
        options = {"family": "gamma", "power": None, "dispersion": None}
    elif not model.family.has_dispersion and evidence.has_wrong_spread and not _has_unexplained_zeros(evidence):
        return None
    elif not _takes_hurdle(evidence):
        if zeros.ratio < 1:
            return None
        options = {"zero_model": "inflated", "dispersion": None}
    return create_zero_step(evidence, options)


def create_zero_step(evidence: Evidence, options: dict[str, OptionValue | None]) -> Finding:
    """The call with `options`, whose zeros get the predictors of the mean."""
    if evidence.model.fit_function == "fit_matrix":
        return Finding(Code.REFIT, options=options, arrays={"zero_matrix": "X"})
    variables = (variable for variable in evidence.result.variables if variable.in_model or variable.is_scale)
    terms = [term[1] for variable in variables if (term := _create_term(evidence, variable))]
    return Finding(Code.REFIT, options=options | {"zero_formula": f"~ {' + '.join(terms) or 1}"})


def _takes_hurdle(evidence: Evidence) -> bool:
    return not (evidence.model.family.has_dispersion and "weights" in evidence.model.bindings)


def _create_term(evidence: Evidence, variable: Variable) -> tuple[Variable, str] | None:
    if (term := evidence.model.terms.get(variable.name)) is None:
        return None
    return variable, f"np.log({term})" if variable.is_scale else term


def _has_unexplained_zeros(evidence: Evidence) -> bool:
    """Whether the zeros are also wrong for the negative binomial with the same means and the data's variance."""
    y, means = evidence.rows.responses, evidence.result.means
    dispersion = float(np.sum((y - means) ** 2 - y) / np.sum(means**2))
    if dispersion <= 0 or evidence.model.family.name != "poisson":
        return True
    probabilities = np.exp(-np.log1p(dispersion * means) / dispersion)
    excess = np.count_nonzero(y == 0) - probabilities.sum()
    return bool(excess > _MIN_EXCESS_SCORE * np.sqrt(probabilities @ (1 - probabilities)))
