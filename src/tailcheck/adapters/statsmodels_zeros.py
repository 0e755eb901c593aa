"""statsmodels' zero-inflated, hurdle and truncated count models: what they add to a plain count model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..families import Parameter
from ..models.links import COUNT_ZERO
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray
from .external_fit import ExternalZeros, create_unsupported_error

# By exact type. A hurdle's family is that of its truncated part.
INFLATED_MODELS = {"ZeroInflatedPoisson": "poisson", "ZeroInflatedNegativeBinomialP": "negative_binomial"}
TRUNCATED_MODELS = {"TruncatedLFPoisson": "poisson", "TruncatedLFNegativeBinomialP": "negative_binomial"}
HURDLE_MODEL = "HurdleCountModel"


@dataclass(frozen=True)
class CountParts:
    family: str
    parameters: FloatArray  # of the count part, with a negative binomial's alpha last
    names: list[str]  # of those
    zeros: ExternalZeros | None = None
    truncation: int = -1  # the model keeps the responses above this
    notes: tuple[str, ...] = ()


def split_count_model(model: Any, parameters: FloatArray) -> CountParts | None:
    """None for a model of another kind. The zero part comes first in `parameters`."""
    kind = type(model).__name__
    if kind in INFLATED_MODELS:
        _validate_variance_function(model.model_main)
        count, names = model.k_inflate, list(map(str, model.exog_names))
        zeros = ExternalZeros(
            "inflated",
            Parameter(ZERO, model.inflation),
            np.asarray(model.exog_infl, float),
            [name.removeprefix("inflate_") for name in names[:count]],
            parameters[:count],
        )
        return CountParts(INFLATED_MODELS[kind], parameters[count:], names[count:], zeros)
    if kind in TRUNCATED_MODELS:
        _validate_variance_function(model.model_main)
        if getattr(model, "exposure", None) is not None:
            raise InputError(
                f"{kind} takes the log of its exposure twice, so these coefficients are wrong. Fit it again with "
                "offset=np.log(exposure), and pass that result."
            )
        names = list(map(str, model.exog_names))
        return CountParts(TRUNCATED_MODELS[kind], parameters, names, truncation=int(model.truncation))
    return _split_hurdle(model, parameters) if kind == HURDLE_MODEL else None


def _split_hurdle(model: Any, parameters: FloatArray) -> CountParts:
    """The zero part is the P(Y = 0) of another count model with a log link, not a logit."""
    _validate_variance_function(model.model1.model_main)
    _validate_variance_function(model.model2.model_main)
    family, count = TRUNCATED_MODELS[type(model.model2).__name__], model.exog.shape[1]
    has_alpha = hasattr(model.model1.model_main, "parameterization")
    if (alpha := float(parameters[count]) if has_alpha else 0.0) < 0:
        raise InputError(
            f"The statsmodels fit did not converge: the alpha of its zero part is {alpha:.3g}, below 0. Refit it with "
            "zerodist='poisson', or use tailcheck.fit with zero_formula."
        )
    # A fit overwrites `exog_names` with the default names, after "zm_" for the zero part.
    default_names = [name.removeprefix("zm_") for name in model.exog_names[:count]]
    names = list(map(str, getattr(model.data.orig_exog, "columns", default_names)))
    parameter = Parameter(ZERO, COUNT_ZERO, link_dispersion=alpha)
    zeros = ExternalZeros("hurdle", parameter, np.asarray(model.exog, float), names, parameters[:count])
    source = f"negative binomial count whose alpha stays at {alpha:.4g}" if has_alpha else "Poisson count"
    note = (
        f"As in statsmodels, P(Y = 0) is that of a {source}, and zero_coefficients are those of its log mean, not of "
        "a logit: a positive one means fewer zeros."
    )
    return CountParts(family, parameters[count + has_alpha :], names, zeros, notes=(note,))


def _validate_variance_function(count_model: Any) -> None:
    if getattr(count_model, "parameterization", 2) != 2:
        raise create_unsupported_error("a negative binomial model whose variance is not mean + alpha * mean**2")
