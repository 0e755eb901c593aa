"""A library-neutral description of an imported fit, and helpers that the adapters share."""

import inspect
import sys
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, Option
from ..families import Parameter
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data
from ..inputs.encoders import Encoder
from ..models.zeros import ZeroModel
from ..numerics.arrays import FloatArray

_POWER_FAMILIES = {0.0: "gaussian", 1.0: "poisson", 2.0: "gamma", 3.0: "inverse_gaussian"}
_POWER_LINKS = {1.0: "identity", 0.5: "sqrt", -1.0: "inverse", -2.0: "inverse_squared"}


@dataclass(frozen=True)
class ExternalZeros:
    """The zero part of an imported fit."""

    zero_model: ZeroModel
    parameter: Parameter
    matrix: FloatArray  # of the fitted rows
    names: list[str]
    coefficients: FloatArray


@dataclass
class ExternalFit:
    """What `verify_score_equations` needs to prove that it understands a fit."""

    library: str
    encoder: Encoder
    data: Data
    bindings: ColumnBindings
    family: str
    link: str
    coefficients: FloatArray
    tolerance: float  # on the gradient of half the mean deviance, as the library stops
    keeps_data: bool = False
    converged: bool = True
    power: float | None = None
    fixed_dispersion: float | None = None
    # The objective is half the mean deviance plus alpha / 2 times the sum of penalty_weights * coefficient**2.
    alpha: float = 0.0
    penalty_weights: FloatArray | None = None
    penalises_standardised: bool = False
    penalty_note: str | None = None  # in place of the note on a plain ridge
    notes: list[str] = field(default_factory=list)
    zeros: ExternalZeros | None = None
    positive_only: bool = False
    estimated_dispersion: float | None = None  # to start from, where the likelihood may have several maxima


def create_unsupported_error(description: str) -> InputError:
    return InputError(
        f"tailcheck cannot repeat the fitting of {description}, so it cannot allow for it. For an estimator with "
        "fit(X, y) and predict(X), use from_estimator(estimator, X, y, family=...), which cross-fits it. Otherwise "
        "predict rows that the model never saw, and pass them to check_predictions(y, distribution)."
    )


def get_caller_namespace() -> dict[str, object]:
    """Return the names visible where tailcheck was called. Some libraries do not keep those that a formula uses."""
    frame = inspect.currentframe()
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] == "tailcheck":
        frame = frame.f_back
    visible = {} if frame is None else frame.f_globals | dict(frame.f_locals)
    return {"np": np, "pd": pd} | vars(sys.modules["__main__"]) | visible


def compute_stopping_tolerance(requested: float, coefficients: NDArray[np.floating]) -> float:
    """In single precision a solver also stops once rounding hides its progress, at a gradient near sqrt(eps)."""
    return max(requested, 5 * float(np.sqrt(np.finfo(coefficients.dtype).eps)))


def get_power_family(power: float) -> tuple[str, float | None]:
    if power in _POWER_FAMILIES:
        return _POWER_FAMILIES[power], None
    if power < 1:
        raise InputError(
            f"A Tweedie power of {power:g} has no distribution on positive values. Refit with a power above 1."
        )
    return "tweedie", power


def get_power_link(exponent: float) -> str:
    if exponent not in _POWER_LINKS:
        raise create_unsupported_error(f"a model with the link mean**{exponent:g}")
    return _POWER_LINKS[exponent]


def validate_data_given(library: str, x: object, y: object, y_in_x: bool = False) -> None:
    if x is None or (y is None and not y_in_x):
        raise InputError(
            t"A {library} model does not keep its data. Pass the rows it was fitted to: from_model(fitted, X, y), "
            t"with {Option('weights')} and {Option('offset')} if the fit had them."
        )
