"""The terms of the mean that may remove a trend: a smooth, a random intercept or a plain predictor."""

import re

import numpy as np

from ...families import get_family
from ...models.links import LINKS
from ...numerics.arrays import FloatArray
from ..finding import Code, Finding, OptionValue
from ..records import ModelRecord
from ..variables import FITTED_MEAN, MIN_GROUP_LEVELS, Variable
from .evidence import Evidence

_MAX_FIXED_LEVELS = 20
_MIN_SMOOTH_VALUES = 5
_MAX_SMOOTHS = 2  # for a trend along the fitted mean
_BIN_COUNT = 10
_TOKEN = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|[][(){}+~]""")


def propose_terms(evidence: Evidence) -> list[Finding]:
    """The model's call with one more term, for each term worth trying. The most promising is first."""
    model, result = evidence.model, evidence.result
    if (pattern := result.patterns.get("trend")) is None or model.fit_function != "fit" or model.formula is None:
        return []
    variables = [variable for variable in result.variables if variable.name in model.terms]
    if pattern.variable == FITTED_MEAN:
        curved = [variable for variable in variables if variable.in_model and _can_be_smooth(variable)]
        variables = sorted(curved, key=lambda variable: -_measure_trend(variable, result.residuals))[:_MAX_SMOOTHS]
    else:
        variables = [variable for variable in variables if variable.name == pattern.variable]
    options: dict[str, OptionValue | None] = (
        {"dispersion": None} if model.options.get("dispersion") == "pearson" else {}
    )
    formulas = {
        term: add_term(model.formula, term, replaced=model.terms[variable.name])
        for variable in variables
        for term in _list_terms(variable, model)
    }
    return [
        Finding(Code.REFIT, options=options | {"formula": formula}, names=(term,))
        for term, formula in formulas.items()
        if formula is not None
    ]


def _can_be_smooth(variable: Variable) -> bool:
    return variable.levels is None and np.unique(variable.values).size >= _MIN_SMOOTH_VALUES


def _measure_trend(variable: Variable, residuals: FloatArray) -> float:
    """The sum of squares between quantile bins, less its degrees of freedom."""
    codes = variable.compute_groups(_BIN_COUNT)[0]
    sizes, sums = np.bincount(codes), np.bincount(codes, np.nan_to_num(residuals - np.nanmean(residuals)))
    return float((sums**2 / np.maximum(sizes, 1)).sum() - sizes.size)


def _list_terms(variable: Variable, model: ModelRecord) -> list[str]:
    term = model.terms[variable.name]
    if variable.levels is None:
        return [f"s({term})"] * _can_be_smooth(variable) + [term] * (not variable.in_model)
    if variable.in_model:
        return []
    level_count, link = len(variable.levels), LINKS[str(model.link)]
    is_unbounded = link.compute_valid_range(get_family(model.family.name).locations) == (-np.inf, np.inf)
    can_be_random = is_unbounded and MIN_GROUP_LEVELS <= level_count < variable.values.size
    is_small = level_count <= _MAX_FIXED_LEVELS or (not can_be_random and 5 * level_count <= variable.values.size)
    return [format_random_intercept(term)] * can_be_random + [term] * is_small


def format_random_intercept(factor: str) -> str:
    """From a factor's term, such as `clinic`, `C(clinic)` or `(1 | clinic)`."""
    return factor if factor.startswith("(") else f"(1 | {factor[2:-1] if factor.startswith('C(') else factor})"


def add_term(formula: str, term: str, replaced: str) -> str | None:
    """`formula` with `term`, in place of the main effect `replaced` if it has that. None if it has `term` already."""
    depth, starts = 0, list[int]()
    for token in _TOKEN.finditer(formula):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        starts += [token.end()] * (depth == 0 and (token[0] == "~" or (token[0] == "+" and bool(starts))))
    terms = [
        formula[start : stop - 1].strip() for start, stop in zip(starts, [*starts[1:], len(formula) + 1], strict=True)
    ]
    if any(re.sub(r"\s|,\s*k\s*=\s*\d+", "", existing) == re.sub(r"\s", "", term) for existing in terms):
        return None
    terms = [term if existing == replaced else existing for existing in terms] if replaced in terms else [*terms, term]
    return f"{formula[: starts[0]]} {' + '.join(terms)}"
