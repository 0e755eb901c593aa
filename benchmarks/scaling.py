"""Time and peak memory as rows, replicates, levels and cores grow, and one fit beside glum's and statsmodels'.

    python -m benchmarks.scaling [checks] [fits] [kinds]

Each check runs in a separate process, to isolate its peak memory, which includes the data and the fit.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import tailcheck as tc

from . import simulated
from .model_kinds import MODEL_KINDS, time_check
from .timing import print_header, print_row, time_interleaved

# Family, rows, levels of a factor (0 for 20 numeric columns), replicates, cores.
CHECKS = [
    ("gamma", 10_000, 0, 999, 1),
    ("gamma", 10_000, 0, 9999, 1),
    ("gamma", 100_000, 0, 999, 1),
    ("gamma", 1_000_000, 0, 999, 1),
    ("gamma", 1_000_000, 0, 999, 2),
    *((family, 300_000, level_count, 199, 1) for family in ("gamma", "poisson") for level_count in (10, 1000)),
]
KIND_ROW_COUNTS = (2_000, 20_000, 200_000)  # for a check of each model kind, with 99 replicates


def simulate_portfolio(family: str, row_count: int, level_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(row_count + level_count)
    x, eta = simulated.draw_design(rng, row_count, 4)
    codes = rng.integers(0, level_count, row_count)
    y = simulated.draw_response(rng, family, eta + rng.normal(0, 0.2, level_count)[codes] - 3 * (family == "poisson"))
    return pd.DataFrame(x[:, 1:], columns=["a", "b", "c"]).assign(zone=pd.Categorical(codes), y=y)


def measure_check(
    family: str, row_count: int, level_count: int, replicates: int, core_count: int
) -> tuple[float, float]:
    tc.check(
        tc.fit_matrix(*simulated.draw_dataset(family, 500, 3, 0), family=family), replicates=99
    )  # loads the kernels
    if level_count:
        model = tc.fit("y ~ a + b + c + zone", simulate_portfolio(family, row_count, level_count), family=family)
    else:
        model = tc.fit_matrix(*simulated.draw_dataset(family, row_count, 20, row_count), family=family)
    start = time.perf_counter()
    tc.check(model, replicates=replicates, n_jobs=core_count)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def benchmark_checks() -> None:
    print_header("Family", "Rows", "Design", "Replicates", "Cores", "Seconds", "Peak, GB")
    for family, row_count, level_count, replicates, core_count in CHECKS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, peak = pool.apply(measure_check, (family, row_count, level_count, replicates, core_count))
        design = f"3 columns, {level_count:,} levels" if level_count else "20 columns"
        print_row(family, f"{row_count:,}", design, f"{replicates:,}", core_count, f"{seconds:.2f}", f"{peak:.2f}")


def create_fitters(
    family: str, frame: pd.DataFrame, formula: str = "y ~ a + b + c + zone"
) -> tuple[Callable[[], object], ...]:
    import glum
    import statsmodels.api as sm

    log = sm.families.links.Log()
    statsmodels_family = {
        "gamma": sm.families.Gamma(log),
        "poisson": sm.families.Poisson(),
        "tweedie": sm.families.Tweedie(log, var_power=simulated.POWER),
    }[family]
    name = f"tweedie({simulated.POWER})" if family == "tweedie" else family
    return (
        lambda: tc.fit(formula, frame, **simulated.get_fit_options(family)),
        lambda: glum.GeneralizedLinearRegressor(family=name, formula=formula, drop_first=True).fit(frame),
        lambda: sm.GLM.from_formula(formula, frame, family=statsmodels_family).fit(),
    )


def benchmark_fits() -> None:
    print_header("Family", "Rows", "`fit`, ms", "glum, ms", "statsmodels, ms")
    for family in ("gamma", "poisson", "tweedie"):
        for row_count in (1000, 1_000_000):
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                times = time_interleaved(
                    *create_fitters(family, simulate_portfolio(family, row_count, 10)),
                    rounds=5 if row_count < 10_000 else 3,
                )
            print_row(family, f"{row_count:,}", *(f"{1000 * seconds:,.0f}" for seconds in times))


def benchmark_kinds() -> None:
    """The number of groups grows with the rows."""
    print_header("Model", *(f"{row_count:,} rows, s" for row_count in KIND_ROW_COUNTS), "Largest ratio")
    for name, kind in MODEL_KINDS.items():
        with threadpool_limits(1):
            seconds = np.array([time_check(kind.fit_simulated(row_count), 99) for row_count in KIND_ROW_COUNTS])
        print_row(name, *(f"{value:.2f}" for value in seconds), f"{max(seconds[1:] / seconds[:-1]):.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["checks", "fits", "kinds"])
    for part in parser.parse_args().parts:
        {"checks": benchmark_checks, "fits": benchmark_fits, "kinds": benchmark_kinds}[part]()
