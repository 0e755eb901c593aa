"""What every other path costs per row and replicate, as a multiple of the plain gamma check. One thread.

python -m benchmarks.paths [ROWS ...] [--only WORD]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import GammaRegressor
from threadpoolctl import threadpool_limits

import tailcheck as tc
from tailcheck.numerics.arrays import FloatArray

from . import simulated
from .timing import print_header, print_row, time_interleaved

COLUMN_COUNT = 8

type Check = Callable[..., object]  # takes replicates and n_jobs
type Case = Callable[[np.random.Generator, int], Check]
type Options = dict[str, Any] | Callable[[FloatArray], dict[str, Any]] | None


def create_case(
    family: str, fit_options: Options = None, check_options: Options = None, shift: float = 0.0, **response_options: Any
) -> Case:
    """`fit_options` and `check_options` are dicts, or functions from the design matrix to dicts."""

    def prepare_check(rng: np.random.Generator, row_count: int) -> Check:
        x, eta = simulated.draw_design(rng, row_count, COLUMN_COUNT)
        options = simulated.get_fit_options(family) | (fit_options(x) if callable(fit_options) else fit_options or {})
        if options.get("link", "log") != "log" and family != "binomial":
            eta = 1 + (eta - 1) / 3  # keeps the means in range under any link
        y = simulated.draw_response(rng, family, eta + shift, options.get("weights", 1.0), **response_options)
        model, extra_options = (
            tc.fit_matrix(x, y, **options),
            check_options(x) if callable(check_options) else check_options or {},
        )
        return lambda **run: tc.check(model, **extra_options, **run)

    return prepare_check


def create_weight_options(x: FloatArray) -> dict[str, Any]:
    return {"weights": np.exp(0.7 * x[::-1, 1])}


def prepare_validation(rng: np.random.Generator, row_count: int) -> Check:
    x, y = simulated.draw_dataset("gamma", row_count, COLUMN_COUNT, rng)
    model = tc.fit_matrix(x[::2], y[::2], family="gamma")
    return lambda **run: tc.check(model, validation=(x[1::2], y[1::2]), **run)


def prepare_ridge_import(rng: np.random.Generator, row_count: int) -> Check:
    x, y = simulated.draw_dataset("gamma", row_count, COLUMN_COUNT, rng)
    model = tc.from_model(GammaRegressor(alpha=0.1).fit(x[:, 1:], y), x[:, 1:], y)
    return lambda **run: tc.check(model, **run)


def prepare_predictions(rng: np.random.Generator, row_count: int) -> Check:
    distribution = tc.Tweedie(np.exp(rng.normal(1, 0.5, row_count)), 1.5, 1.6)
    y = distribution.rvs(rng=rng)
    return lambda **run: tc.check_predictions(y, distribution, **run)


def create_factor_case(family: str, shift: float) -> Case:
    def prepare_check(rng: np.random.Generator, row_count: int) -> Check:
        frame = pd.DataFrame(
            {"x": rng.normal(size=row_count), "g": np.minimum(rng.geometric(0.15, row_count), 25).astype(str)}
        )
        frame["y"] = simulated.draw_response(rng, family, shift + 0.3 * frame.x.to_numpy())
        model = tc.fit("y ~ x + g", frame, **simulated.get_fit_options(family))
        return lambda **run: tc.check(model, **run)

    return prepare_check


def create_trials_case(max_trials: int, is_varying: bool = False) -> Case:
    def prepare_check(rng: np.random.Generator, row_count: int) -> Check:
        x, eta = simulated.draw_design(rng, row_count, COLUMN_COUNT)
        trials = rng.integers(1, max_trials, row_count) if is_varying else max_trials
        model = tc.fit_matrix(x, rng.binomial(trials, 1 / (1 + np.exp(1.3 - eta))), family="binomial", trials=trials)
        return lambda **run: tc.check(model, **run)

    return prepare_check


def create_sparse_case(link: str, level_count: int) -> Case:
    """Poisson means of about 0.3 that follow `link`, and reach 0 at one end of a predictor."""

    def prepare_check(rng: np.random.Generator, row_count: int) -> Check:
        levels = np.minimum(rng.geometric(0.15, row_count), level_count)
        frame = pd.DataFrame({"x": rng.uniform(size=row_count), "g": levels.astype(str)})
        eta = 0.5 * frame.x.to_numpy() + 0.05 * ((levels - 1) % 4)
        frame["y"] = rng.poisson(eta if link == "identity" else 3 * eta**2)
        model = tc.fit("y ~ x + g" if level_count > 1 else "y ~ x", frame, family="poisson", link=link)
        return lambda **run: tc.check(model, **run)

    return prepare_check


def prepare_reference_behavior(rng: np.random.Generator, row_count: int) -> Check:
    model = tc.fit_matrix(*simulated.draw_dataset("gamma", row_count, COLUMN_COUNT, rng), family="gamma")
    return lambda replicates, n_jobs: tc.reference_behavior(model, replicates=replicates)


POSITIVE = {"positive_only": True}
PATHS = {family: create_case(family) for family in simulated.FAMILIES[1:]}
PATHS |= {f"gamma, {link} link": create_case("gamma", {"link": link}) for link in ("identity", "inverse", "sqrt")}
PATHS |= {f"binomial, {link} link": create_case("binomial", {"link": link}) for link in ("probit", "cloglog")}
PATHS |= {
    f"{family}, weights": create_case(family, create_weight_options)
    for family in ("gamma", "inverse_gaussian", "tweedie")
}
PATHS |= {
    "inverse_gaussian, inverse_squared link": create_case("inverse_gaussian", {"link": "inverse_squared"}),
    "gaussian, log link": create_case("gaussian", {"link": "log"}, shift=4),
    "poisson, identity link": create_case("poisson", {"link": "identity"}),
    "poisson, means near 0.05": create_case("poisson", shift=-4),
    "poisson, means near 60": create_case("poisson", shift=3),
    "poisson, means near 3,000": create_case("poisson", shift=7),
    "negative_binomial, means near 60": create_case("negative_binomial", shift=3),
    "negative_binomial, means near 3,000": create_case("negative_binomial", shift=7),
    "binomial, 100 trials": create_trials_case(100),
    "binomial, 5,000 trials": create_trials_case(5000),
    "binomial, 1 to 500 trials": create_trials_case(500, is_varying=True),
    "poisson, sparse, identity link": create_sparse_case("identity", 1),
    "poisson, sparse, sqrt link": create_sparse_case("sqrt", 1),
    "poisson, sparse, identity link, 25 levels": create_sparse_case("identity", 25),
    "poisson, sparse, sqrt link, 25 levels": create_sparse_case("sqrt", 25),
    "tweedie, 95% zeros": create_case("tweedie", dispersion=70),
    "tweedie, no zeros": create_case("tweedie", dispersion=0.05),
    "gamma, Pearson dispersion": create_case("gamma", {"dispersion": "pearson"}),
    "negative_binomial, Pearson dispersion": create_case("negative_binomial", {"dispersion": "pearson"}),
    "tweedie, estimated power": create_case("tweedie", {"power": None}),
    "tweedie, power 2.5": create_case("inverse_gaussian", {"family": "tweedie", "power": 2.5}),
    "tweedie, estimated power above 2": create_case("inverse_gaussian", {"family": "tweedie"}),
    "tweedie, estimated power near 2": create_case("gamma", {"family": "tweedie"}),
}
for name in ("tweedie", "poisson", "negative_binomial"):
    PATHS[f"{name}, fit(positive_only)"] = create_case(name, POSITIVE)
    PATHS[f"{name}, check(positive_only)"] = create_case(name, None, POSITIVE)
    PATHS[f"{name}, two fixed thresholds"] = create_case(name, None, {"thresholds": [5, 10]})
PATHS |= {
    "gamma, two fixed thresholds": create_case("gamma", None, {"thresholds": [5, 10]}),
    "gamma, by= and order=": create_case("gamma", None, lambda x: {"by": {"z": x[::-1, 1]}, "order": x[::-1, 2]}),
    "gamma, a factor with rare levels": create_factor_case("gamma", 1.0),
    "poisson, a factor with rare levels": create_factor_case("poisson", -1.5),
    "gamma, validation=": prepare_validation,
    "gamma, ridge import": prepare_ridge_import,
    "tweedie, check_predictions": prepare_predictions,
    "gamma, reference_behavior": prepare_reference_behavior,
}


def measure_relative_cost(prepare_check: Case, row_count: int) -> str:
    runs = [prepare(np.random.default_rng(row_count), row_count) for prepare in (prepare_check, create_case("gamma"))]
    for run in runs:
        run(replicates=19, n_jobs=1)  # loads the kernels
    case_seconds, gamma_seconds = time_interleaved(
        *(lambda run=run: run(replicates=999, n_jobs=1) for run in runs), rounds=1, budget=0.1
    )
    return f"{case_seconds / gamma_seconds:.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[300, 20_000])
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    print_header("Path", *(f"{row_count:,} rows" for row_count in arguments.rows))
    with threadpool_limits(1):
        for name, prepare_check in PATHS.items():
            if arguments.only in name:
                print_row(name, *(measure_relative_cost(prepare_check, row_count) for row_count in arguments.rows))
