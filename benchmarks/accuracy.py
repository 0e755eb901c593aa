"""The share of high-precision table rows that we, SciPy and `tweedie` get right.

    python -m benchmarks.accuracy [DIRECTORY ...]

A row is right if its log CDF, log survival function and log density are all within 1e-9 × max(1, |true log|).
A DIRECTORY holds further tables from `tests/reference/tails/make_tables.py`.
"""

import argparse
import multiprocessing
import resource
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from tweedie import tweedie

from tailcheck.numerics.arrays import FloatArray

from .reference_tables import (
    COLUMNS,
    DISTRIBUTIONS,
    TABLE_DIRECTORY,
    build_distribution,
    compute_poisson_binomial_error,
    compute_scaled_error,
    read_poisson_binomial_cases,
    read_reference_rows,
)
from .timing import print_header, print_row

TOLERANCE = 1e-9
TIMEOUT_SECONDS = 2  # per row for `tweedie`, which does not terminate on some rows
SCIPY: dict[str, Callable[[pd.DataFrame], object]] = {
    "gamma": lambda r: stats.gamma(1 / r.dispersion, scale=r["mean"] * r.dispersion),
    "inverse_gaussian": lambda r: stats.invgauss(r["mean"] * r.dispersion, scale=1 / r.dispersion),
    "lognormal": lambda r: stats.lognorm(np.sqrt(r.dispersion), scale=r["mean"] * np.exp(-r.dispersion / 2)),
    "gaussian": lambda r: stats.norm(r["mean"], np.sqrt(r.dispersion)),
    "poisson": lambda r: stats.poisson(r["mean"]),
    "binomial": lambda r: stats.binom(r.trials, r["mean"]),
    "negative_binomial": lambda r: stats.nbinom(1 / r.dispersion, 1 / (1 + r.dispersion * r["mean"])),
}


def compute_logs(distribution: Any, y: FloatArray) -> list[FloatArray]:
    return [
        distribution.logcdf(y),
        distribution.logsf(y),
        distribution.logpmf(y) if hasattr(distribution, "logpmf") else distribution.logpdf(y),
    ]


def compute_tweedie_logs(y: float, mean: float, dispersion: float, power: float) -> list[float]:
    resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
    arguments = {"x": np.array([y]), "p": power, "mu": mean, "phi": dispersion}
    # Its own `logsf` raises.
    return [tweedie.logcdf(**arguments)[0], np.log(tweedie.sf(**arguments)[0]), tweedie.logpdf(**arguments)[0]]


def compute_tweedie_rows(rows: pd.DataFrame) -> FloatArray:
    """Row by row in another process. One that fails or takes too long counts as wrong."""
    actual, pool = np.full((3, len(rows)), np.nan), multiprocessing.Pool(1)
    for k, values in enumerate(rows[["y", "mean", "dispersion", "power"]].to_numpy()):
        try:
            actual[:, k] = pool.apply_async(compute_tweedie_logs, tuple(values)).get(TIMEOUT_SECONDS)
        except multiprocessing.TimeoutError:
            pool.terminate()
            pool = multiprocessing.Pool(1)
        except Exception:
            continue
    pool.terminate()
    return actual


def compute_errors(actual: ArrayLike, rows: pd.DataFrame) -> FloatArray:
    return compute_scaled_error(actual, rows[list(COLUMNS)].to_numpy().T).max(axis=0)


def main(directories: list[Path | str]) -> None:
    print_header("Distribution", "Rows", "tailcheck, %", "Worst error", "Peer", "Peer, %")
    for family in DISTRIBUTIONS:
        rows = pd.concat([read_reference_rows(family, directory) for directory in directories])
        y = rows.y.to_numpy()
        tailcheck_errors = compute_errors(compute_logs(build_distribution(family, rows), y), rows)
        peer_errors = compute_errors(
            compute_logs(SCIPY[family](rows), y) if family in SCIPY else compute_tweedie_rows(rows), rows
        )
        percentages = [f"{100 * np.mean(error <= TOLERANCE):.1f}" for error in (tailcheck_errors, peer_errors)]
        peer = "SciPy" if family in SCIPY else "tweedie"
        print_row(family, f"{len(rows):,}", percentages[0], f"{tailcheck_errors.max():.0e}", peer, percentages[1])
    case_errors = [
        compute_poisson_binomial_error(case)
        for directory in directories
        for case in read_poisson_binomial_cases(directory)
    ]
    print(f"\nPoisson-binomial: {len(case_errors)} cases, worst error {max(case_errors):.0e}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*")
    with warnings.catch_warnings(action="ignore"):
        main([TABLE_DIRECTORY, *parser.parse_args().directories])
