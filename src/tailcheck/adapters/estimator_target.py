"""What an outside estimator is fitted to: the response per unit of exposure and offset, with matching weights.

Under a Poisson, gamma or Tweedie loss this has the same objective as a fit with an offset. It needs no `init_score`
or `base_margin`, which disable a booster's initial mean and which its `predict` omits.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from ..errors import InputError, Option
from ..families import Family
from ..families.exponential import ExponentialFamily
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data
from ..inputs.fitting import FitOptions
from ..inputs.row_selection import RESPONSE, describe_source, is_whole, select_rows
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors

_VARIANCE_POWERS = {"gaussian": 0.0, "inverse_gaussian": 3.0}


@dataclass(frozen=True)
class Target:
    """Each array has a value per row of the table."""

    values: FloatArray
    weights: FloatArray | None
    is_used: BoolArray  # by the model
    is_trained: BoolArray  # by the estimator too
    is_positive_only: bool


@ignore_float_errors
def compute_target(
    table: Data, y: FloatArray, response_name: str, bindings: ColumnBindings, options: FitOptions,
    family: type[Family] | None,
) -> Target:  # fmt: skip
    """`family` is None if it is still to be chosen."""
    values, names = {RESPONSE: y}, {RESPONSE: repr(response_name)}
    for role, source in bindings.drop_recording().get_assigned().items():
        column, names[role] = table.resolve_values(source, role)
        values[role] = table.to_floats(column, describe_source(role, names[role]))
    missing = {names[role]: np.isnan(column) for role, column in values.items()}
    is_used = np.zeros(len(table), bool)
    is_used[select_rows(table, values, names, missing, options.positive_only)[0]] = True
    is_hurdle = options.zero_formula is not None and str(options.zero_model).lower() != "inflated"
    is_positive_only = bool(options.positive_only) or is_hurdle
    is_trained = is_used & (y > 0) if is_positive_only else is_used

    target, factors = y, [values[role] for role in ("weights", "frequencies", "trials") if role in values]
    if "trials" in values and (y[is_used].max() > 1 or is_whole(y[is_used]).all()):
        target = y / values["trials"]
    if "exposure" in values:
        target = target / values["exposure"]
        # In the other families an exposure only multiplies the response.
        factors += [values["exposure"]] * (family is None or issubclass(family, ExponentialFamily))
    if "offset" in values:
        link = str(options.link or (family.links[0] if family else "logit" if "trials" in values else "log")).lower()
        if link == "log":
            power = _choose_variance_power(y[is_trained], family, options.power)
            target = target * np.exp(-values["offset"])
            factors += [np.exp((2 - power) * values["offset"])] * (power != 2)
        elif link == "identity" and family is not None and family.support.low < 0:
            target = target - values["offset"]
        else:
            raise InputError(t"An estimator cannot take an {Option('offset')} under the {link} link. Use the log link.")
    weights = np.prod(factors, axis=0) if factors else None
    if (is_invalid := is_trained & ~np.isfinite(target * (1 if weights is None else weights))).any():
        raise InputError(
            t"The response over exp({Option('offset')}) overflows {table.describe_rows(is_invalid)}. An offset is on "
            t"the log scale; for a multiplier, use {Option('exposure')}."
        )
    return Target(target, weights, is_used, is_trained, is_positive_only)


def _choose_variance_power(y: FloatArray, family: type[Family] | None, power: object) -> float:
    """The p of Var Y ~ mean**p. An error in it costs efficiency, and does not bias the means."""
    has_zeros = bool(np.any(y == 0))
    if family.discrete if family else has_zeros and is_whole(y).all():
        return 1.0
    if isinstance(power, Real):  # the fit refuses any other
        return float(power)
    return _VARIANCE_POWERS.get(family.name if family else "", 1.5 if has_zeros else 2.0)
