"""Size, cost and real-data fits of the heavy-tailed families.

python -m benchmarks.heavy_tails size [--data-sets 1000]
python -m benchmarks.heavy_tails cost
python -m benchmarks.heavy_tails layers
python -m benchmarks.heavy_tails fits DIRECTORY [--rscript Rscript]

DIRECTORY has Parquet files with a column `amount`, and `models.json` with the formula of each.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from formulaic import model_matrix

import tailcheck as tc
from tailcheck.distributions import Distribution
from tailcheck.numerics.arrays import FloatArray

from .r_process import run_r
from .timing import measure_seconds, print_header, print_row

FAMILY_NAMES = ("weibull", "generalized_gamma", "gb2", "burr", "log_logistic", "pareto")
# The family, a description of the true distribution, and that distribution at a scale.
SETTINGS: list[tuple[str, str, Callable[[FloatArray], Distribution]]] = [
    ("weibull", "shape 0.8", lambda scale: tc.Weibull(scale, 0.8)),
    ("generalized_gamma", "Q = -0.5", lambda scale: tc.GeneralizedGamma(np.log(scale), 1, -0.5)),
    ("generalized_gamma", "lognormal", lambda scale: tc.LogNormal(scale, 1)),
    ("gb2", "a = 1.5, p = 1.4, q = 1", lambda scale: tc.GB2(scale, 1.5, 1.4, 1)),
    ("gb2", "limit: gamma", lambda scale: tc.Gamma(scale, 0.7)),
    ("gb2", "limit: lognormal", lambda scale: tc.LogNormal(scale, 1)),
    ("gb2", "near log-Laplace: a = 20, p = q = 0.1", lambda scale: tc.GB2(scale, 20, 0.1, 0.1)),
    ("burr", "a = 1.5, q = 1.5", lambda scale: tc.GB2(scale, 1.5, 1, 1.5)),
    ("burr", "limit: Weibull", lambda scale: tc.Weibull(scale, 1.2)),
    ("log_logistic", "a = 2", lambda scale: tc.GB2(scale, 2, 1, 1)),
    ("pareto", "q = 2.5", lambda scale: tc.GB2(scale, 1, 1, 2.5)),
    ("pareto", "limit: exponential", lambda scale: tc.Gamma(scale, 1)),
]

measure_process_seconds = partial(measure_seconds, clock=time.process_time)


def draw_dataset(
    build_truth: Callable[[FloatArray], Distribution], row_count: int, column_count: int, seed: int
) -> tuple[FloatArray, FloatArray]:
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(row_count), rng.normal(size=(row_count, column_count - 1))])
    return x, build_truth(np.exp(5 + 0.3 * x[:, 1:].sum(axis=1))).rvs(rng=rng)


def measure_size(dataset_count: int, indices: list[int], replicate_count: int = 39) -> None:
    print_header("Family", "Truth", "p <= 0.05", "Failed fits", "Failed refits")
    for family, description, build_truth in (SETTINGS[index] for index in indices):
        reports = []
        for seed in range(dataset_count):
            try:
                model = tc.fit_matrix(*draw_dataset(build_truth, 300, 3, seed), family=family)
                report = tc.check(model, replicates=replicate_count, rng=seed, n_jobs=1)
            except tc.FitError:
                continue
            reports.append((report.pvalue <= 0.05, report.failed_refits / replicate_count))
        alarm_rate, failure_rate = np.mean(reports, axis=0)
        print_row(f"`{family}`", description, f"{alarm_rate:.1%}", dataset_count - len(reports), f"{failure_rate:.2%}")


def measure_cost(indices: list[int]) -> None:
    sizes = [(300, 3), (5_000, 8), (50_000, 10)]

    def time_check(family: str, build_truth: Callable[[FloatArray], Distribution], rows: int, columns: int) -> float:
        model = tc.fit_matrix(*draw_dataset(build_truth, rows, columns, 0), family=family)
        tc.check(model, replicates=19, n_jobs=1)  # loads the kernels
        replicate_count = 999 if rows < 10_000 else 199
        seconds = measure_process_seconds(lambda: tc.check(model, replicates=replicate_count, n_jobs=1))
        return 1e9 * seconds / (rows * replicate_count)

    print_header("Family", "Truth", *(f"{rows:,} × {columns}" for rows, columns in sizes))
    time_gamma = partial(time_check, "gamma", lambda scale: tc.Gamma(scale, 0.7))
    gamma_costs = [min(time_gamma(*size), time_gamma(*size)) for size in sizes]
    print_row("`gamma`", "ns per row and replicate", *(f"{cost:.0f}" for cost in gamma_costs))
    for family, description, build_truth in (SETTINGS[index] for index in indices):
        ratios = [time_check(family, build_truth, *size) / cost for size, cost in zip(sizes, gamma_costs, strict=True)]
        print_row(f"`{family}`", description, *(f"{ratio:.1f}×" for ratio in ratios))


def measure_layers(row_count: int = 160_000) -> None:
    mean = np.exp(np.random.default_rng(0).normal(7, 0.4, row_count))
    distributions = {
        "gamma": tc.Gamma(mean, 1.5), "lognormal": tc.LogNormal(mean, 1.5), "Tweedie": tc.Tweedie(mean, 40, 1.6),
        "negative binomial": tc.NegativeBinomial(mean, 1.5),
        "generalized gamma": tc.GeneralizedGamma(np.log(mean), 1, -0.3),
        "GB2": tc.GB2(mean, 1.5, 1.4, 1), "GB2 without a mean": tc.GB2(mean, 1.5, 1.4, 0.6),
    }  # fmt: skip
    calls = [("limited_mean", 5_000), ("layer_mean", 5_000, 50_000), ("layer_mean", 5_000, 5_001), ("tail_mean", 0.99)]
    print_header("Milliseconds", *(f"`{name}({', '.join(map(str, values))})`" for name, *values in calls))
    for name, distribution in distributions.items():
        runs = [partial(getattr(distribution, str(method)), *values) for method, *values in calls]
        distribution[:100].layer_mean(5_000, 5_001)  # loads the kernels
        print_row(name, *(f"{1e3 * measure_process_seconds(run):.0f}" for run in runs))


def fit_in_r(rscript: str, formula: str, frame: pd.DataFrame) -> dict[str, float]:
    response, design = model_matrix(formula, frame)
    rows = pd.DataFrame(np.column_stack([response, design.iloc[:, 1:]]))
    lines = run_r(rscript, Path(__file__).with_suffix(".R").read_text(), rows)
    return {name: float(value) for name, value in map(str.split, lines)}


def measure_fits(directory: Path, rscript: str | None) -> None:
    """With `rscript`, each log-likelihood less that of R. Without, the failed refits of each family's two checks."""
    print_header("Data", *(f"`{family}`" for family in FAMILY_NAMES))
    for name, entry in json.loads((directory / "models.json").read_text()).items():
        formula = entry["formula"]
        frame, cells = pd.read_parquet(directory / f"{name}.parquet"), []
        r_logliks = fit_in_r(rscript, formula, frame) if rscript else {}
        for family in FAMILY_NAMES:
            models = [tc.fit(formula, frame, family=family, dispersion="ml", rounding=None if rscript else "auto")]
            if rscript:
                cells.append(f"{models[0].loglik - r_logliks[family]:+.3f}" if family in r_logliks else "R fails")
                continue
            if family != "pareto":
                models.append(tc.fit(formula, frame, family=family, dispersion_formula="~" + formula.split("~")[1]))
            cells.append(", ".join(str(tc.check(model, replicates=99, n_jobs=1).failed_refits) for model in models))
        print_row(name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["size", "cost", "layers", "fits"])
    parser.add_argument("directory", nargs="?", type=Path, default=Path())
    parser.add_argument("--data-sets", type=int, default=1000)
    parser.add_argument("--settings", type=int, nargs="+", default=range(len(SETTINGS)), help="indices in SETTINGS")
    parser.add_argument("--rscript", help="the path of Rscript, with gamlss and flexsurv installed")
    arguments = parser.parse_args()
    studies: dict[str, Callable[[], None]] = {
        "size": partial(measure_size, arguments.data_sets, arguments.settings),
        "cost": partial(measure_cost, arguments.settings),
        "layers": measure_layers,
        "fits": partial(measure_fits, arguments.directory, arguments.rscript),
    }
    studies[arguments.study]()


if __name__ == "__main__":
    main()
