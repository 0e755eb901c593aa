"""Notes on estimates that a user should know about: those on a boundary, and those corrected for bias."""

import numpy as np

from ..diagnostics.variables import Variable
from ..families import DISPERSION, LOCATION
from ..families.base import RowScales
from ..families.generalized_f import GeneralizedFFamily
from ..fitting.covariance import find_constants_on_bounds
from ..fitting.fit import Fit
from ..fitting.zero_part import find_informative_rows
from ..models.basis import find_null_direction
from ..models.terms import PenalizedTerm
from ..models.zeros import ZERO
from ..numerics.arrays import BoolArray
from ..numerics.table import EXACT
from .data import format_count

_MAX_NAMED_LEVELS = 5


def describe_estimates(fit: Fit, variables: list[Variable]) -> list[str]:
    notes = [_describe_boundary_rows(fit, variables), _describe_edge(fit)]
    notes += _describe_zero_part(fit, variables) if fit.spec.zero_model else []
    notes += [_describe_bound(fit, name) for name in find_constants_on_bounds(fit)]
    notes += [
        _describe_zero_variance(t) for t in fit.spec.terms if not fit.estimates.coefficients[t.variance_key].any()
    ]
    notes.append(describe_missing_moment(fit))
    if fit.is_bias_corrected:
        notes.append(
            f"With {format_count(fit.rows.matrix.columns, 'coefficient')} for {format_count(fit.y.size)}, the ML "
            "dispersion is biased by more than its standard error, so it is corrected. dispersion='ml' gives it "
            "uncorrected."
        )
    return [note for note in dict.fromkeys(notes) if note]


def _describe_rows(is_selected: BoolArray, variables: list[Variable]) -> str:
    """Their number, and the levels that lie wholly among them."""
    levels = [
        f"{variable.name} = {variable.levels[int(code)]}"
        for variable in variables
        if variable.levels is not None and not is_selected.all()
        for code in np.setdiff1d(variable.values[is_selected], variable.values[~is_selected])
    ]
    named = f" ({', '.join(levels[:_MAX_NAMED_LEVELS])}{', ...' * (len(levels) > _MAX_NAMED_LEVELS)})" * bool(levels)
    return format_count(is_selected.sum()) + named


def _describe_boundary_rows(fit: Fit, variables: list[Variable]) -> str | None:
    if not fit.boundary.any():
        return None
    return (
        f"The estimate is on a boundary for {_describe_rows(fit.boundary, variables)}: their response never varies, as "
        "in a level with no claims, so the model takes it as certain. They carry no weight in any statistic."
    )


def _describe_zero_part(fit: Fit, variables: list[Variable]) -> list[str]:
    """The rows, other than those that are certain to be 0, whose coefficients are infinite or undetermined."""
    if fit.spec.zero_model == "hurdle":
        templates = {
            ZERO: "The probability of a zero is 0, on its boundary, for {}: they have no zeros.",
            LOCATION: "The positive part has no finite estimate for {}. Where they are all 0, they get the amounts of "
            "the average positive row.",
        }
    else:
        templates = {
            ZERO: "The probability of an extra zero is 0, on its boundary, for {}: they have no more zeros than the "
            "family gives."
        }
    notes, informative = [], find_informative_rows(fit, fit.rows, fit.y)
    for name, template in templates.items():
        matrix = fit.rows.matrices[name]
        if (direction := find_null_direction(matrix, informative[name])) is not None:
            is_affected = (np.abs(matrix.times(direction)[0]) > 1e-9) & ~informative[name] & ~fit.boundary
            notes += [template.format(_describe_rows(is_affected, variables))] if is_affected.any() else []
    return notes


def _describe_zero_variance(term: PenalizedTerm) -> str:
    where = "" if term.parameter == LOCATION else f" in the {term.parameter} model"
    if not term.is_group:
        return f"The smooth {term.label}{where} is estimated as a straight line."
    return (
        f"The estimated variance of (1 | {term.label}){where} is 0, on its boundary: its levels differ no more than "
        "chance explains."
    )


def _describe_edge(fit: Fit) -> str | None:
    if not (count := np.count_nonzero(fit.is_at_limit & ~fit.boundary)):
        return None
    return (
        f"The estimate is on a boundary: the {fit.spec.link_name} link puts the mean of {format_count(count)} at "
        "the end "
        f"of its range, where standard errors do not hold. The {fit.spec.family.links[0]} link has no such boundary."
    )


def describe_missing_moment(fit: Fit) -> str | None:
    if not issubclass(fit.spec.family, GeneralizedFFamily):
        return None
    values = fit.spec.evaluate_links(fit.spec.compute_linear_predictors(fit.rows, fit.estimates))
    indices = fit.spec.family(values, RowScales(), EXACT).distribution.tail_index
    if (index := indices.min()) > 2:
        return None
    count = np.count_nonzero(indices <= np.ceil(index))
    subject = "The fitted distribution" + f" of {format_count(count)}" * bool(count < indices.size)
    qualifier = "as low as " * bool(indices.max() > index)
    moment, figures = (
        ("mean", "the mean, the variance and any unlimited layer are") if index <= 1 else ("variance", "it is")
    )
    return (
        f"{subject} has no finite {moment}, so {figures} inf: its tail index is {qualifier}"
        f"{index:.3g}, and only moments of a lower order exist. Quantiles and limited layers are finite."
    )


def _describe_bound(fit: Fit, name: str) -> str:
    value = fit.spec.predictors[name].invert_link(fit.estimates.coefficients[name]).value.item()
    if (parameter := fit.spec.predictors[name].parameter).limit_names:
        limit = parameter.limit_names[int(value > np.mean(parameter.bounds))]
        return f"The estimate is at a limit of the {fit.spec.family.title} family: {limit}."
    if name == DISPERSION and value == 0:
        return "The estimated dispersion is 0, on its boundary: the counts vary no more than Poisson counts do."
    return f"The estimated {name} is on its bound of {value:.3g}: the likelihood still rises there."
