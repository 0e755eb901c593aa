"""One correct model of each kind beyond the plain GLM, for the benchmarks and the tests."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import tailcheck as tc
from tailcheck.distributions import Distribution

from .timing import measure_seconds

PREDICTORS = [f"x{index}" for index in range(1, 8)]
TERMS = " + ".join(PREDICTORS)
ROWS_PER_GROUP = 50
ROUNDING_UNIT = 2.0
TRUNCATION_POINT, CENSORING_POINT = 3.0, 20.0  # about the lowest 25% and the highest 5% of the responses


@dataclass(frozen=True)
class ModelKind:
    family: str
    build_truth: Callable[[pd.DataFrame], Distribution]  # from the predictors and the column `scale`
    options: dict[str, Any] = field(default_factory=dict)
    terms: str = TERMS
    is_calibrated: bool = False

    def simulate_data(self, row_count: int) -> pd.DataFrame:
        """The predictors, a factor `group` and the response `y`."""
        rng, size = np.random.default_rng(row_count), row_count * (3 if "truncated_below" in self.options else 1)
        data = pd.DataFrame(rng.normal(size=(size, len(PREDICTORS))), columns=PREDICTORS)
        data["group"] = rng.permutation(size) % max(row_count // ROWS_PER_GROUP, 10)
        eta = 2 + 0.3 * data.x1 - 0.1 * data.x3
        if "| group" in self.terms:
            eta += rng.normal(0, 0.5, size)[data.group]
        if "s(x2)" in self.terms:
            eta += 0.4 * np.sin(2 * data.x2)
        y = self.build_truth(data.assign(scale=np.exp(eta))).rvs(rng=rng).astype(float)
        if unit := self.options.get("rounding"):
            y = unit * np.floor(y / unit + 0.5)
        return data.assign(y=y)[y >= self.options.get("truncated_below", -np.inf)].head(row_count)

    def fit_data(self, data: pd.DataFrame) -> tc.Model:
        model = tc.fit(f"y ~ {self.terms}", data, family=self.family, **self.options)
        return tc.calibrate(model) if self.is_calibrated else model

    def fit_simulated(self, row_count: int) -> tc.Model:
        return self.fit_data(self.simulate_data(row_count))


def time_check(model: tc.Model, replicate_count: int = 999) -> float:
    """The processor seconds of a check on one thread."""
    tc.check(model, replicates=19, n_jobs=1)  # loads the kernels
    return measure_seconds(lambda: tc.check(model, replicates=replicate_count, n_jobs=1), clock=time.process_time)


def _vary_dispersion(data: pd.DataFrame) -> pd.Series:
    return 0.5 * np.exp(0.3 * data.x2)


TRUTHS: dict[str, Callable[[pd.DataFrame], Distribution]] = {
    "gamma": lambda data: tc.Gamma(data.scale, 0.6),
    "lognormal": lambda data: tc.LogNormal(data.scale, 0.6),
    "gaussian": lambda data: tc.Gaussian(3 * np.log(data.scale), 16),
    "inverse_gaussian": lambda data: tc.InverseGaussian(data.scale, 0.08),
    "tweedie": lambda data: tc.Tweedie(data.scale, 2, 1.5),
    "poisson": lambda data: tc.Poisson(data.scale / 2),
    "negative_binomial": lambda data: tc.NegativeBinomial(data.scale / 2, 0.5),
    "weibull": lambda data: tc.Weibull(data.scale, 1.3),
    "generalized_gamma": lambda data: tc.GeneralizedGamma(np.log(data.scale), 0.8, -0.5),
    "gb2": lambda data: tc.GB2(data.scale, 1.5, 1.4, 1.6),
    "burr": lambda data: tc.GB2(data.scale, 2, 1, 1.5),
    "log_logistic": lambda data: tc.GB2(data.scale, 2.5, 1, 1),
    "pareto": lambda data: tc.GB2(2 * data.scale, 1, 1, 2.5),
}
RECORDING_OPTIONS = {
    "censored": {"censored_at": CENSORING_POINT},
    "truncated": {"truncated_below": TRUNCATION_POINT},
    "rounded": {"rounding": ROUNDING_UNIT},
}


def create_kind(family: str, terms: str = TERMS, **options: Any) -> ModelKind:
    return ModelKind(family, TRUTHS[family], options | ({"power": 1.5} if family == "tweedie" else {}), terms)


def _create_dispersion_kind(family: str, build_truth: Callable[[pd.Series, pd.Series], Distribution]) -> ModelKind:
    return ModelKind(
        family, lambda data: build_truth(data.scale, _vary_dispersion(data)), {"dispersion_formula": TERMS}
    )


def _create_zero_kind(family: str, zero_model: str) -> ModelKind:
    def build_truth(data: pd.DataFrame) -> Distribution:
        mixture_class = tc.Hurdle if zero_model == "hurdle" else tc.ZeroInflated
        return mixture_class(special.expit(-0.5 + 0.7 * data.x2), TRUTHS[family](data))

    return ModelKind(family, build_truth, {"zero_formula": TERMS, "zero_model": zero_model})


MODEL_KINDS = {
    "gamma, dispersion": _create_dispersion_kind("gamma", tc.Gamma),
    "lognormal, dispersion": _create_dispersion_kind("lognormal", tc.LogNormal),
    "negative_binomial, dispersion": _create_dispersion_kind("negative_binomial", tc.NegativeBinomial),
    **{name: create_kind(name) for name in ("weibull", "generalized_gamma", "gb2", "burr", "log_logistic", "pareto")},
    **{f"{name}, hurdle": _create_zero_kind(name, "hurdle") for name in ("gamma", "lognormal")},
    **{
        f"{family}, {zero_model}": _create_zero_kind(family, zero_model)
        for zero_model in ("hurdle", "inflated")
        for family in ("poisson", "negative_binomial")
    },
    **{f"{name}, groups": create_kind(name, f"{TERMS} + (1 | group)") for name in ("gamma", "poisson", "gaussian")},
    "gamma, smooth": create_kind("gamma", TERMS.replace("x2", "s(x2)")),
    **{f"gamma, {name}": create_kind("gamma", **options) for name, options in RECORDING_OPTIONS.items()},
    "gamma, calibrated": ModelKind("gamma", TRUTHS["lognormal"], is_calibrated=True),
}
