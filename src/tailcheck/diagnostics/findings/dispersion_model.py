"""The refit that models a changing spread."""

import re

import numpy as np
from formulaic import Formula

from ..finding import Code, Finding, OptionValue
from ..variables import FITTED_MEAN, Variable
from .evidence import Evidence

_RANDOM_INTERCEPT = re.compile(r"\(\s*1\s*\|+((?:`[^`]*`|\([^()]*\)|[^()`])*)\)")


def propose_dispersion_model(evidence: Evidence) -> Finding | None:
    """The model's call with a dispersion that follows the `spread_trend` variable, or None if no call would run."""
    model, pattern = evidence.model, evidence.result.patterns["spread_trend"]
    if model.fit_function is None:
        return None
    options: dict[str, OptionValue | None] = {}
    if not model.family.has_dispersion:
        # The negative binomial only adds variance, and its weights are not those of a Poisson rate.
        is_overdispersed = evidence.result.checks["spread"].is_high
        if model.family.name != "poisson" or "weights" in model.bindings or not is_overdispersed:
            return None
        options["family"] = "negative_binomial"
        if pattern.variable == FITTED_MEAN:  # its variance already grows faster with the mean
            return Finding(Code.REFIT, options=options | {"dispersion": None})
    options["dispersion"] = None  # the formula replaces a fixed value or an estimator
    if model.fit_function == "fit_matrix":
        is_new = pattern.in_model and model.dispersion_coefficients is None
        return Finding(Code.REFIT, options=options, arrays={"dispersion_matrix": "X"}) if is_new else None
    variables = [
        variable
        for variable in evidence.result.variables
        if variable.name in model.terms
        and (variable.in_model if pattern.variable == FITTED_MEAN else variable.name == pattern.variable)
    ]
    formula = extend_formula(
        model.dispersion_formula, [(variable, model.terms[variable.name]) for variable in variables]
    )
    return Finding(Code.REFIT, options=options | {"dispersion_formula": formula}) if formula else None


def extend_formula(formula: str | None, terms: list[tuple[Variable, str]]) -> str | None:
    """`formula` with the terms that it lacks, or else the squares of the numeric ones. None if it has those too."""
    existing = _parse_terms(formula) if formula else set()

    def has_term(term: str) -> bool:
        return bool(existing and existing & _parse_terms(term))

    unused = [(variable, term) for variable, term in terms if not has_term(f"C({term})")]
    additions = [term for _, term in unused if not has_term(term)]
    if not additions:
        numeric = (term for variable, term in unused if variable.levels is None and np.unique(variable.values).size > 2)
        additions = [square for term in numeric if not has_term(square := f"I({term} ** 2)")]
    if not additions:
        return None
    return " + ".join([formula.rstrip(), *additions]) if formula else f"~ {' + '.join(additions)}"


def _parse_terms(formula: str) -> set[str]:
    """The terms in formulaic's normal form, without the intercept."""
    groups = {f"(1 | {group.strip()})" for group in _RANDOM_INTERCEPT.findall(formula)}
    return {str(term) for term in Formula(_RANDOM_INTERCEPT.sub("1", formula))} - {"1"} | groups
