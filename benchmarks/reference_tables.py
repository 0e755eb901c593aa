"""Read the high-precision tables in tests/reference/tails, or any directory that make_tables.py wrote."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import tailcheck as tc
from tailcheck.numerics.arrays import FloatArray

TABLE_DIRECTORY = Path(__file__).parents[1] / "tests" / "reference" / "tails"
DISTRIBUTIONS = {
    "gamma": (tc.Gamma, ["mean", "dispersion"]),
    "inverse_gaussian": (tc.InverseGaussian, ["mean", "dispersion"]),
    "lognormal": (tc.LogNormal, ["mean", "dispersion"]),
    "gaussian": (tc.Gaussian, ["mean", "dispersion"]),
    "poisson": (tc.Poisson, ["mean"]),
    "binomial": (tc.Binomial, ["mean", "trials"]),
    "negative_binomial": (tc.NegativeBinomial, ["mean", "dispersion"]),
    "tweedie": (tc.Tweedie, ["mean", "dispersion", "power"]),
    "tweedie_stable": (tc.Tweedie, ["mean", "dispersion", "power"]),
}
COLUMNS = {"log_cdf": "logcdf", "log_sf": "logsf", "log_density": "logpdf"}


def read_reference_rows(family: str, directory: Path | str = TABLE_DIRECTORY) -> pd.DataFrame:
    table = pd.read_csv(Path(directory) / "distributions.csv", engine="pyarrow")  # which reads doubles exactly
    return table[table.family == family]


def build_distribution(family: str, rows: pd.DataFrame) -> Any:
    distribution, columns = DISTRIBUTIONS[family]
    return distribution(*(rows[column].to_numpy() for column in columns))


def compute_scaled_error(actual: ArrayLike, expected: ArrayLike) -> FloatArray:
    """|actual - expected| / max(1, |expected|), which is 0 where both are the same infinity."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    with np.errstate(invalid="ignore"):
        error = np.abs(actual - expected) / np.maximum(1, np.abs(expected))
    return np.where(actual == expected, 0, np.nan_to_num(error, nan=np.inf))


def read_poisson_binomial_cases(directory: Path | str = TABLE_DIRECTORY) -> list[dict[str, Any]]:
    return list(json.loads((Path(directory) / "poisson_binomial.json").read_text()))


def compute_poisson_binomial_error(case: dict[str, Any]) -> float:
    """The worst scaled error over both tails of a Poisson-binomial case."""
    distribution = tc.PoissonBinomial(build_probabilities(case))
    k = np.array([tail["k"] for tail in case["tails"]])
    expected = [[-np.inf if t[key] is None else t[key] for t in case["tails"]] for key in ("log_ge", "log_le")]
    return compute_scaled_error([distribution.logsf(k - 1), distribution.logcdf(k)], expected).max()


def build_probabilities(case: dict[str, Any]) -> FloatArray:
    formula, n = case.get("formula"), case["n"]
    if formula is None:
        return np.array(case["q"])
    if formula["kind"] == "blocks":
        return np.concatenate([np.full(count, q) for q, count in formula["blocks"]])
    if formula["kind"] == "linear":
        return np.array(formula["start"] + (formula["stop"] - formula["start"]) * np.arange(n) / (n - 1))
    return np.cumprod([formula["first"]] + [formula["ratio"]] * (n - 1), dtype=np.float64)
