"""Simulations of `calibrate` and `family="auto"`: python -m benchmarks.automatic_choice {choice,size,speed}"""

import argparse
import time
from collections import Counter

import numpy as np
import pandas as pd

import tailcheck as tc

from . import timing

FORMULA = "y ~ x0 + x1 + x2"
TRUE_FAMILIES = {
    "gamma, dispersion 0.5": ("gamma", lambda mean: tc.Gamma(mean, 0.5)),
    "gamma, dispersion 1.5": ("gamma", lambda mean: tc.Gamma(mean, 1.5)),
    "lognormal, variance 0.25": ("lognormal", lambda mean: tc.LogNormal(mean, 0.25)),
    "lognormal, variance 1.5": ("lognormal", lambda mean: tc.LogNormal(mean, 1.5)),
}


def create_burr(scale):
    """A tail index of 0.4, which neither gamma nor lognormal has."""
    return tc.GB2(scale, 2, 1, 1.25)


def simulate_frame(create_distribution, row_count, seed, predictor_count=3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, predictor_count))).add_prefix("x")
    mean = np.exp(5 + frame.to_numpy() @ np.resize([0.3, -0.2, 0.1], predictor_count))
    return frame.assign(y=create_distribution(mean).rvs(rng=rng))


def count_choices(create_distribution, runs):
    models = (tc.fit(FORMULA, simulate_frame(create_distribution, 2000, seed), family="auto") for seed in range(runs))
    return Counter(model.family + "+dispersion" * (model.dispersion_coefficients is not None) for model in models)


def run_choice_study(runs):
    timing.print_header("truth, 2,000 rows", "true family chosen", "others")
    for label, (family, create_distribution) in TRUE_FAMILIES.items():
        choices = count_choices(create_distribution, runs)
        timing.print_row(label, f"{choices.pop(family, 0) / runs:.1%}", dict(choices.most_common()))


def run_size_study(runs):
    """In the first setting the model is exactly right. In the others it approximates a smooth distribution."""
    frame = simulate_frame(create_burr, 1000, 0)
    truth = tc.fit(FORMULA, frame, family="calibrated_gamma").distribution
    settings = {
        "a calibrated gamma model": ("gamma", lambda seed: frame.assign(y=truth.rvs(rng=seed))),
        "Burr": ("lognormal", lambda seed: simulate_frame(create_burr, 1000, seed)),
        "gamma": ("gamma", lambda seed: simulate_frame(lambda mean: tc.Gamma(mean, 0.5), 1000, seed)),
    }
    timing.print_header("truth, 1,000 rows", "first stage", "alarms", "tail alarms", "failed refits")
    for label, (family, simulate) in settings.items():
        totals = np.zeros(3)
        for seed in range(1, runs + 1):
            model = tc.calibrate(tc.fit(FORMULA, simulate(seed), family=family))
            report = tc.check(model, replicates=39, rng=seed, n_jobs=1)
            totals += report.pvalue <= 0.05, report.tail_pvalue <= 0.05, report.failed_refits / 39
        timing.print_row(label, family, *(f"{total / runs:.1%}" for total in totals))


def run_speed_study(runs):
    frame = simulate_frame(create_burr, 25_000, 0, predictor_count=9)
    tc.compare("y ~ .", frame[:500], replicates=19)  # compiles the kernels
    calls = {"auto": lambda: tc.fit("y ~ .", frame, family="auto"), "compare": lambda: tc.compare("y ~ .", frame)}
    timing.print_header("25,000 x 10", "seconds", "CPU seconds")
    for label, call in calls.items():
        start, cpu_start = time.perf_counter(), time.process_time()
        call()
        timing.print_row(label, f"{time.perf_counter() - start:.1f}", f"{time.process_time() - cpu_start:.1f}")


def main():
    studies = {"choice": run_choice_study, "size": run_size_study, "speed": run_speed_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(studies))
    parser.add_argument("--runs", type=int, default=100, help="data sets per setting")
    arguments = parser.parse_args()
    studies[arguments.study](arguments.runs)


if __name__ == "__main__":
    main()
