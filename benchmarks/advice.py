"""How often the first advice is the remedy of the one fault that was planted.

python -m benchmarks.advice [--runs N] [--jobs N]
"""

import argparse

import numpy as np
import pandas as pd

import tailcheck as tc

from .timing import print_header, print_row
from .verdicts import format_percent, repeat_trial

ROW_COUNT = 3_000
FORMULA = "y ~ age + score + region"
# The text that the first step must contain.
REMEDIES = {
    "a curve": "s(age)",
    "a group effect": "(1 | clinic)",
    "varying dispersion": "dispersion_formula",
    "a heavy tail": 'family="auto"',
    "a cap": "censored_at",
    "extra zeros": "zero_formula",
}


def simulate_fault(rng, fault, row_count=ROW_COUNT):
    """A frame, and the family that is right for it but for `fault`."""
    age, score = rng.uniform(20, 80, row_count), rng.normal(size=row_count)
    region, clinic = rng.integers(0, 4, row_count), rng.integers(0, 60, row_count)
    eta = 0.01 * (age - 50) + 0.2 * score + 0.1 * region
    eta += {"a curve": 0.3 * np.sin(age / 8), "a group effect": rng.normal(0, 0.25, 60)[clinic]}.get(fault, 0)
    dispersion = 0.5 * np.exp(0.4 * score * (fault == "varying dispersion"))
    y = rng.gamma(1 / dispersion, 1_000 * np.exp(eta) * dispersion)
    if fault == "a heavy tail":
        y *= 4 / rng.gamma(5, size=row_count)
    elif fault == "a cap":
        y = np.minimum(y, np.round(np.quantile(y, 0.97), -2))
    elif fault == "extra zeros":
        y = rng.poisson(2 * np.exp(eta)) * (rng.random(row_count) > 0.15)
    columns = {"y": y, "age": age, "score": score, "region": region.astype(str), "clinic": clinic.astype(str)}
    return pd.DataFrame(columns), "poisson" if fault == "extra zeros" else "gamma"


def run_advice_trial(seed, fault):
    rng = np.random.default_rng(seed)
    data, family = simulate_fault(rng, fault)
    report = tc.check(tc.fit(FORMULA, data, family=family), by="clinic", replicates=199, rng=rng, n_jobs=1)
    return REMEDIES[fault] in (report.next_step or "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    print_header("Planted fault", "First advice", "Right, %")
    for fault, remedy in REMEDIES.items():
        outcomes = repeat_trial(run_advice_trial, arguments.runs, fault, n_jobs=arguments.jobs)
        print_row(fault, f"`{remedy}`".replace("|", r"\|"), format_percent(outcomes))
