"""Validate the options of a model of the zeros, and the responses that it needs."""

from dataclasses import replace

import numpy as np

from ..errors import InputError, Option
from ..families import Family, Parameter
from ..models.zeros import ZERO_LIKELIHOODS, ZeroModel
from ..numerics.arrays import FloatArray
from .bindings import ColumnBindings
from .data import format_count

_FORMULA, _MODEL = Option("zero_formula"), Option("zero_model")


def parse_zero_model(given: object, has_design: bool) -> ZeroModel | None:
    """The form of the model of the zeros, or None without one."""
    form = next((name for name in ZERO_LIKELIHOODS if name == str(given).lower()), None)
    if given is not None and form is None:
        raise InputError(t"{_MODEL} must be 'hurdle' or 'inflated', not {given!r}.")
    if given is not None and not has_design:
        raise InputError(t"{_MODEL} needs the predictors of the zeros. Add {_FORMULA}, such as '~ age' or '~ 1'.")
    return form or ("hurdle" if has_design else None)


def validate_zero_model(
    zero_model: ZeroModel, family: type[Family], has_zero_atom: bool, bindings: ColumnBindings, positive_only: bool,
    is_pearson: bool,
) -> None:  # fmt: skip
    if positive_only:
        raise InputError(
            t"{Option('positive_only')} leaves out the zeros that {_FORMULA} would model. Use one of them."
        )
    if bindings.truncated_below is not None or bindings.deductible is not None:
        role = "deductible" if bindings.truncated_below is None else "truncated_below"
        raise InputError(
            t"With {Option(role)} the small responses are not in the data, so {_FORMULA} has no zeros to model. "
            t"Use one of them."
        )
    if family.support.low < 0:
        raise InputError(
            t"{_FORMULA} needs a family of amounts or counts, and the {family.title} family has negative values. "
            t"Use 'gamma' or 'lognormal'."
        )
    if zero_model == "inflated" and not has_zero_atom:
        raise InputError(
            t"This {family.title} family has no zeros of its own to inflate. Leave out {_MODEL} for the two-part model."
        )
    if zero_model == "inflated" and is_pearson:
        raise InputError(
            t"A zero-inflated model has no Pearson estimate. Set {Option('dispersion')} to 'auto' or 'ml'."
        )
    if zero_model == "hurdle" and has_zero_atom and family.weight_role == "precision" and bindings.weights is not None:
        raise InputError(
            t"A {family.title} hurdle model takes no {Option('weights')}: without its zeros, the family's mean would "
            t"depend on the weight. Use {Option('exposure')}, or set {_MODEL} to 'inflated'."
        )


def validate_positive_responses(y: FloatArray, coefficient_count: int, name: str) -> None:
    """`coefficient_count` counts those of the family's parameters."""
    amounts = y[y > 0]
    if amounts.size <= coefficient_count:
        raise InputError(
            f"{name!r} is positive in {format_count(amounts.size)}, for "
            f"{format_count(coefficient_count, 'coefficient')} of the positive part. It needs more positive rows than "
            "coefficients: use fewer predictors."
        )
    if np.ptp(amounts) == 0:
        raise InputError(
            f"{name!r} is {amounts[0]:g} wherever it is not 0, so there is nothing to model but the zeros. "
            "Fit whether it is positive, with family 'binomial'."
        )


def add_zero_start(parameter: Parameter, y: FloatArray) -> Parameter:
    """`parameter` with the share of zeros as its starting value."""
    return replace(parameter, start=(np.count_nonzero(y == 0) + 0.5) / (y.size + 1))
