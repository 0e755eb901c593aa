"""The candidates of a comparison that model the zeros."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..families import get_family
from ..models.zeros import ZERO_LIKELIHOODS
from ..selection.names import split_candidate_name, split_zero_suffix
from .fitting import FitOptions
from .model import BoundModel
from .zeros import parse_zero_model

_MIN_EXCESS_SCORE = 2.0  # of a family's excess zeros, in standard deviations


def is_zero_model_requested(options: FitOptions) -> bool:
    return any(value is not None for value in (options.zero_formula, options.zero_matrix, options.zero_model))


def add_zero_suffixes(names: Sequence[str], options: FitOptions, has_zeros: bool) -> list[str]:
    """The default candidates, given those for a response without zeros. The plain ones come first."""
    is_requested = is_zero_model_requested(options)
    if not is_requested and (not has_zeros or options.positive_only):
        return list(names)
    families = {name: get_family(split_candidate_name(name)[0]) for name in names}
    forms = [parse_zero_model(options.zero_model, True)] if options.zero_model else list(ZERO_LIKELIHOODS)
    result = [] if is_requested else [name for name, family in families.items() if family.has_zero_atom]
    for form in forms:
        for name, family in families.items():
            # Tweedie stands for one process behind zeros and amounts, so it gets a second only if the user asks.
            is_usual = family.discrete and family.weight_role != "trials" if family.has_zero_atom else form == "hurdle"
            if is_usual or (is_requested and family.has_zero_atom and (family.discrete or form == options.zero_model)):
                result.append(f"{name}+{form}")
    return result


def is_inflation_plausible(name: str, models: Mapping[str, BoundModel]) -> bool:
    """Whether the fits of the same family so far show that its zeros need a model. True for any other candidate.

    Without extra zeros the inflated model is the plain one, on a boundary where its fits are slow.
    """
    plain_name, zero_model = split_zero_suffix(name)
    if zero_model != "inflated" or (plain := models.get(plain_name)) is None:
        return True
    hurdle = models.get(f"{plain_name}+hurdle")
    if hurdle and hurdle.fit.loglik - hurdle.parameter_count > plain.fit.loglik - plain.parameter_count:
        return True
    probabilities = np.broadcast_to(plain.fit.distribution.zero_probability, plain.fit.y.shape)
    excess = np.count_nonzero(plain.fit.y == 0) - probabilities.sum()
    return bool(excess > _MIN_EXCESS_SCORE * np.sqrt(probabilities @ (1 - probabilities)))
