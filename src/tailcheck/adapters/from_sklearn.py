"""scikit-learn: the gamma, Poisson and Tweedie regressors, alone or at the end of a pipeline."""

import numpy as np

from ..errors import InputError, Option
from ..inputs.bindings import ColumnBindings
from ..inputs.encoders import MatrixEncoder
from .external_fit import (
    ExternalFit,
    compute_stopping_tolerance,
    create_unsupported_error,
    get_power_family,
    validate_data_given,
)
from .pipelines import create_preprocessing, flatten_steps, get_input_columns, get_output_names, validate_fitted

_POWERS = {"GammaRegressor": 2.0, "PoissonRegressor": 1.0, "TweedieRegressor": None}


def describe_fit(fitted: object, x: object, y: object, bindings: ColumnBindings) -> ExternalFit:
    *steps, estimator = flatten_steps(fitted)
    kind = type(estimator).__name__
    if kind not in _POWERS:
        raise create_unsupported_error(f"a {kind}")
    validate_data_given("scikit-learn", x, y)
    if bindings.offset is not None or bindings.exposure is not None:
        raise InputError(
            t"scikit-learn fits no {Option('offset')} or {Option('exposure')}. For a rate, pass the rate as y and the "
            t"exposure as {Option('weights')}."
        )
    validate_fitted(estimator)
    if estimator.alpha and getattr(estimator, "l1_ratio", 0):
        raise create_unsupported_error("a lasso or elastic net")
    power = _POWERS[kind] or float(estimator.power)
    link = getattr(estimator, "link", "log")
    link = link if link != "auto" else "log" if power > 0 else "identity"
    intercept = bool(estimator.fit_intercept)
    transforms = [create_preprocessing(steps, x, y)] if steps else []
    encoder = MatrixEncoder(get_output_names(steps), intercept, transforms, *get_input_columns(fitted))
    family, tweedie_power = get_power_family(power)
    return ExternalFit(
        "scikit-learn", encoder, encoder.read_table(x, y), bindings, family, link,
        coefficients=np.r_[[estimator.intercept_] * intercept, estimator.coef_].astype(float),
        tolerance=compute_stopping_tolerance(estimator.tol, estimator.coef_),
        converged=estimator.n_iter_ < estimator.max_iter,
        power=tweedie_power,
        alpha=float(estimator.alpha),
        penalty_weights=np.r_[[0.0] * intercept, np.ones(estimator.coef_.size)],
    )  # fmt: skip
