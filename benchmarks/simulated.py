"""Simulated data sets for the benchmarks and the tests. They use NumPy's samplers, never ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Not imported from tailcheck, as this module also runs beside the baseline commit.
type FloatArray = NDArray[np.float64]
type FloatLike = float | FloatArray

FAMILIES = [
    "gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian", "poisson", "negative_binomial",
    "binomial", "bernoulli",
]  # fmt: skip
POWER = 1.6
TRIALS = 8


def draw_design(rng: np.random.Generator, row_count: int, column_count: int) -> tuple[FloatArray, FloatArray]:
    """An intercept and normal predictors, with a linear predictor of mean 1 and standard deviation 0.5."""
    x = np.column_stack([np.ones(row_count), rng.normal(size=(row_count, column_count - 1))])
    slopes = np.resize([1.0, -1.0], column_count - 1) * 0.5 / np.sqrt(max(column_count - 1, 1))
    return x, x @ np.r_[1.0, slopes]


def draw_compound_poisson(rng: np.random.Generator, mean: FloatLike, dispersion: FloatLike, power: float) -> FloatArray:
    jump_counts = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    shape, scale = jump_counts * (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)
    return np.asarray(rng.gamma(shape, scale))


def draw_weighted_lognormal(
    rng: np.random.Generator, eta: FloatArray, dispersion: FloatLike, weights: FloatLike
) -> FloatArray:
    """A weight divides the variance and leaves the mean alone."""
    log_variance = np.log1p(np.expm1(dispersion) / weights)
    return np.asarray(rng.lognormal(eta + (dispersion - log_variance) / 2, np.sqrt(log_variance)))


def get_default_dispersion(family: str) -> float:
    return {"inverse_gaussian": 0.2, "tweedie": 1.5}.get(family, 0.5)


def draw_response(
    rng: np.random.Generator, family: str, eta: FloatArray, weights: FloatLike = 1.0,
    dispersion: FloatLike | None = None,
) -> FloatArray:  # fmt: skip
    """Draws from a correct model with the family's default link."""
    mean = np.exp(eta)
    phi = (get_default_dispersion(family) if dispersion is None else dispersion) / weights
    if family in ("binomial", "bernoulli"):
        return np.asarray(rng.binomial(TRIALS if family == "binomial" else 1, 1 / (1 + np.exp(1.3 - eta))), float)
    samplers: dict[str, Callable[[], object]] = {
        "gamma": lambda: rng.gamma(1 / phi, mean * phi),
        "inverse_gaussian": lambda: rng.wald(mean, 1 / phi),
        "tweedie": lambda: draw_compound_poisson(rng, mean, phi, POWER),
        "lognormal": lambda: draw_weighted_lognormal(rng, eta, phi * weights, weights),
        "gaussian": lambda: rng.normal(eta, np.sqrt(phi)),
        "poisson": lambda: rng.poisson(mean * weights) / weights,
        "negative_binomial": lambda: rng.negative_binomial(1 / phi, 1 / (1 + phi * mean)),
    }
    return np.asarray(samplers[family](), float)


def get_fit_options(family: str) -> dict[str, Any]:
    """The keywords with which `fit` and `fit_matrix` fit that model."""
    options_by_family: dict[str, dict[str, Any]] = {
        "tweedie": {"family": "tweedie", "power": POWER},
        "binomial": {"family": "binomial", "trials": TRIALS},
        "bernoulli": {"family": "binomial"},
    }
    return options_by_family.get(family, {"family": family})


def draw_dataset(
    family: str, row_count: int, column_count: int, seed: int | np.random.Generator, **keywords: Any
) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(seed)
    x, eta = draw_design(rng, row_count, column_count)
    return x, draw_response(rng, family, eta, **keywords)
