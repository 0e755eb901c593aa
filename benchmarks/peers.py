"""The refit loop that users write today, on statsmodels, glum and scikit-learn.

Each replicate is simulated, refitted from the parent's coefficients, given a Pearson dispersion, and
reduced to the skewness of its quantile residuals. That is far less than `check` computes.
"""

from collections.abc import Callable
from typing import Any, cast

import glum
import numpy as np
import statsmodels.api as sm
from scipy import special
from sklearn.linear_model import TweedieRegressor
from tweedie import tweedie

from tailcheck.numerics.arrays import FloatArray

from .simulated import draw_compound_poisson

type Refit = Callable[[FloatArray], FloatArray]  # from a response to its fitted means


def _create_statsmodels_refit(x: FloatArray, power: float, weights: FloatArray | None) -> Refit:
    log = sm.families.links.Log()
    family_by_power: dict[float, Any] = {1: sm.families.Poisson, 2: sm.families.Gamma, 3: sm.families.InverseGaussian}
    family = family_by_power[power](log) if power in family_by_power else sm.families.Tweedie(log, var_power=power)
    start = [None]

    def refit(y: FloatArray) -> FloatArray:
        result = sm.GLM(y, x, family, var_weights=weights).fit(start_params=start[0])
        start[0] = result.params if start[0] is None else start[0]
        return cast(FloatArray, result.mu)

    return refit


def _create_warm_started_refit(estimator: Any, x: FloatArray, weights: FloatArray | None) -> Refit:
    estimator.fit_intercept = x.shape[1] > 1  # which cannot be the only column
    x = np.ascontiguousarray(x[:, int(estimator.fit_intercept) :])
    parent: list[Any] = []

    def refit(y: FloatArray) -> FloatArray:
        if parent:
            estimator.coef_, estimator.intercept_ = parent[0].copy(), parent[1]
        estimator.fit(x, y, sample_weight=weights)
        parent[:] = parent or (estimator.coef_.copy(), estimator.intercept_)
        return np.asarray(np.exp(x @ estimator.coef_ + estimator.intercept_))

    return refit


def _create_glum_refit(x: FloatArray, power: float, weights: FloatArray | None) -> Refit:
    family_names: dict[float, str] = {1: "poisson", 2: "gamma", 3: "inverse.gaussian"}
    family = family_names.get(power) or glum.TweedieDistribution(power)
    return _create_warm_started_refit(
        glum.GeneralizedLinearRegressor(family=family, link="log", alpha=0, warm_start=True), x, weights
    )


def _configure_sklearn_refit(solver: str) -> Callable[[FloatArray, float, FloatArray | None], Refit]:
    def create_refit(x: FloatArray, power: float, weights: FloatArray | None) -> Refit:
        return _create_warm_started_refit(
            TweedieRegressor(power=power, link="log", alpha=0, solver=solver, warm_start=True), x, weights
        )

    return create_refit


PEERS = {
    "statsmodels": _create_statsmodels_refit,
    "glum": _create_glum_refit,
    "scikit-learn lbfgs": _configure_sklearn_refit("lbfgs"),
    "scikit-learn newton": _configure_sklearn_refit("newton-cholesky"),
}


def _draw_response(rng: np.random.Generator, mean: FloatArray, phi: FloatArray, power: float) -> FloatArray:
    if power == 1:
        return rng.poisson(mean).astype(float)
    if power == 3:
        return rng.wald(mean, 1 / phi)
    return (
        np.maximum(rng.gamma(1 / phi, mean * phi), 1e-300)
        if power == 2
        else draw_compound_poisson(rng, mean, phi, power)
    )


def _compute_pit(
    rng: np.random.Generator, y: FloatArray, mean: FloatArray, phi: FloatArray, power: float
) -> FloatArray:
    """Through scipy.special, which is faster than scipy.stats."""
    if power == 1:
        return special.pdtr(y, mean) - rng.random(y.size) * np.exp(
            special.xlogy(y, mean) - mean - special.gammaln(y + 1)
        )
    if power == 2:
        return special.gammainc(1 / phi, y / (mean * phi))
    if power == 3:
        root = 1 / np.sqrt(phi * y)
        return special.ndtr(root * (y / mean - 1)) + np.exp(2 / (phi * mean) + special.log_ndtr(-root * (y / mean + 1)))
    return np.asarray(tweedie(mu=mean, p=power, phi=phi).cdf(y) * np.where(y == 0, rng.random(y.size), 1))


def create_refit_loop(
    peer: str, x: FloatArray, y: FloatArray, power: float, weights: FloatArray | None = None
) -> Callable[[], float]:
    """A function that runs one iteration of the loop."""
    rng, w = np.random.default_rng(0), np.ones(y.size) if weights is None else weights

    def estimate_dispersion(y: FloatArray, mean: FloatArray) -> FloatArray:
        return np.asarray(np.sum(w * (y - mean) ** 2 / mean**power) / (y.size - x.shape[1]) / w)

    def run_iteration() -> float:
        replicate = _draw_response(rng, mean, phi, power)
        refitted = refit(replicate)
        z = special.ndtri(_compute_pit(rng, replicate, refitted, estimate_dispersion(replicate, refitted), power))
        z -= z.mean()
        return float(np.mean(z * z * z) / np.mean(z * z) ** 1.5)

    refit = PEERS[peer](x, power, weights)
    mean = refit(y)
    phi = estimate_dispersion(y, mean)
    return run_iteration
