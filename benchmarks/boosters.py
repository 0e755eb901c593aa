"""Checks of cross-fitted boosters on gamma responses: python -m benchmarks.boosters [STUDY ...]"""

import argparse
from contextlib import suppress

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import tailcheck as tc

from . import timing
from .layers import format_share

ROW_COUNT, NEW_ROW_COUNT, REPLICATE_COUNT = 5_000, 50_000, 99
TUNED = {"n_estimators": 100, "learning_rate": 0.1, "num_leaves": 4, "min_child_samples": 50}
OVERFITTED = {"n_estimators": 150, "learning_rate": 0.2, "num_leaves": 31, "min_child_samples": 20}
DIVERGING = {"n_estimators": 100, "learning_rate": 0.3, "num_leaves": 31, "min_child_samples": 5}


def draw_dataset(row_count, dispersion, rng, is_lognormal=False):
    """A mean with a curve, an interaction and a factor, and one feature that is noise."""
    x = pd.DataFrame(rng.uniform(-1, 1, (row_count, 4)), columns=["a", "b", "c", "noise"])
    region = rng.integers(0, 5, row_count)
    mean = np.exp(6 + 0.5 * np.sin(2.5 * x.a) + 0.4 * x.b + 0.3 * x.b * (x.c > 0) + 0.1 * region).to_numpy()
    variance = np.log1p(dispersion)
    errors = (
        rng.lognormal(-variance / 2, np.sqrt(variance), row_count)
        if is_lognormal
        else rng.gamma(1 / dispersion, dispersion, row_count)
    )
    return x.assign(region=pd.Categorical(region)), mean * errors


def check_booster(parameters, dispersion, seed, is_lognormal=False):
    x, y = draw_dataset(ROW_COUNT, dispersion, np.random.default_rng([seed, 0]), is_lognormal)
    booster = LGBMRegressor(objective="gamma", n_jobs=1, verbose=-1, **parameters)
    model = tc.from_estimator(booster, x, y, family="gamma", rng=seed)
    return model, tc.check(model, replicates=REPLICATE_COUNT, rng=seed, n_jobs=1)


def run_tuned_study(runs):
    timing.print_header("Tuned booster", "Data sets", "`tail_verdict` is misfit, %", "`verdict` is misfit, %")
    for title, dispersion, is_lognormal, count in [
        ("gamma, φ = 0.5", 0.5, False, runs),
        ("gamma, φ = 0.1", 0.1, False, runs // 3),
        ("lognormal, same variance as φ = 0.5", 0.5, True, runs // 10),
    ]:
        reports = (check_booster(TUNED, dispersion, seed, is_lognormal)[1] for seed in range(count))
        outcomes = [[report.tail_verdict == "misfit", report.verdict == "misfit"] for report in reports]
        timing.print_row(title, count, *map(format_share, np.transpose(outcomes)))


def run_overfitted_study(runs):
    timing.print_header(
        "Overfitted booster", "Data sets", "Refused", "Median ratio in the report", "On new rows", "Within 25%, %"
    )
    for title, parameters, count in [("overfitted", OVERFITTED, runs // 4), ("diverging", DIVERGING, runs // 10)]:
        ratios = []
        for seed in range(count):
            with suppress(tc.InputError):  # means at or near 0
                model, report = check_booster(parameters, 0.5, seed)
                x, y = draw_dataset(NEW_ROW_COUNT, 0.5, np.random.default_rng([seed, 1]))
                new_ratio = np.mean(y > model.predict(x).ppf(0.99)) / 0.01
                ratios.append([report.exceedances.loc["own 99% quantile", "ratio"], new_ratio])
        reported, actual = np.transpose(ratios)
        timing.print_row(
            title, count, count - len(ratios), f"{np.median(reported):.2f}", f"{np.median(actual):.2f}",
            format_share(np.abs(reported - actual) <= 0.25 * actual),
        )  # fmt: skip


STUDIES = {"tuned": run_tuned_study, "overfitted": run_overfitted_study}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="by default, all")
    parser.add_argument("--runs", type=int, default=300, help="data sets of the first setting; the others have fewer")
    arguments = parser.parse_args()
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.runs)


if __name__ == "__main__":
    main()
