"""Models of the zeros: false alarms, calibration on the RAND costs, and agreement with R's glmmTMB.

python -m benchmarks.zeros [size] [rand] [peers] [--runs N] [--jobs N] [--data DIRECTORY] [--rscript PATH]

DIRECTORY holds CASdatasets' `ausprivauto0405.parquet`. Without it, `peers` uses the RAND data alone.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import tailcheck as tc

from .calibration import FOLD_COUNT, LEVELS, is_count_calibrated
from .r_process import fit_glmmtmb
from .timing import print_header, print_row
from .verdicts import format_percent, repeat_trial

REPLICATES = 39
DISTRIBUTIONS = {
    "gamma": partial(tc.Gamma, dispersion=0.8),
    "lognormal": partial(tc.LogNormal, dispersion=0.8),
    "poisson": tc.Poisson,
    "negative_binomial": partial(tc.NegativeBinomial, dispersion=0.5),
}
MODELS = [
    ("gamma", "hurdle"),
    ("lognormal", "hurdle"),
    ("poisson", "hurdle"),
    ("negative_binomial", "hurdle"),
    ("poisson", "inflated"),
    ("negative_binomial", "inflated"),
]
MIXTURES = {"hurdle": tc.Hurdle, "inflated": tc.ZeroInflated}
RAND_PREDICTORS = (
    "age + female + child + log_coinsurance + deductible_plan + physical_limitation + chronic_disease_index + health"
    " + log_income + C(site)"
)
R_FAMILIES = {
    ("gamma", "hurdle"): 'glmmTMB::ziGamma("log")',
    ("poisson", "hurdle"): "glmmTMB::truncated_poisson()",
    ("negative_binomial", "hurdle"): "glmmTMB::truncated_nbinom2()",
    ("poisson", "inflated"): "poisson()",
    ("negative_binomial", "inflated"): "glmmTMB::nbinom2()",
}


def simulate_data(rng, family, zero_model, row_count, column_count):
    """The design and the responses. The probability of the zero part is about 0.4."""
    x = np.column_stack([np.ones(row_count), rng.normal(size=(row_count, column_count - 1))])
    component = DISTRIBUTIONS[family](np.exp(1 + 0.4 * x[:, 1]))
    mixture = MIXTURES[zero_model](special.expit(-0.5 + 0.7 * x[:, 2]), component)
    return x, mixture.rvs(rng=rng)


def run_trial(seed, family, zero_model, zero_column_count):
    """Whether the check alarms, and whether it flags `zero_trend`. The true zero part has three columns."""
    rng = np.random.default_rng(seed)
    x, y = simulate_data(rng, family, zero_model, 500, 4)
    model = tc.fit_matrix(x, y, family=family, zero_matrix=x[:, :zero_column_count], zero_model=zero_model)
    report = tc.check(model, replicates=REPLICATES, rng=rng, n_jobs=1)
    return report.verdict != "no_misfit_found", report.checks["zero_trend"].flagged


def measure_size(arguments):
    print_header("Family", "Zero model", "Alarms", "`zero_trend` flagged without a predictor")
    for model in MODELS:
        correct = repeat_trial(run_trial, arguments.runs, *model, 3, n_jobs=arguments.jobs)
        wrong = repeat_trial(run_trial, arguments.runs // 20, *model, 2, n_jobs=arguments.jobs)
        print_row(*model, format_percent(correct[:, 0]), format_percent(wrong[:, 1]))


def measure_rand(arguments):
    """Counts out of fold above each row's own quantiles and above the training quantiles, and the zeros."""
    people = tc.demo_data()
    folds = np.random.default_rng(0).permutation(len(people)) % FOLD_COUNT
    labels = [f"own {level:.1%}" for level in LEVELS] + [f"fixed {level:.1%}" for level in LEVELS] + ["zeros"]
    print_header("Model", *labels, "Pinball", "Chosen")
    for title, options in {
        "Tweedie": {"family": "tweedie"},
        "two-part gamma": {"family": "gamma", "zero_formula": f"~ {RAND_PREDICTORS}"},
        "auto": {"family": "auto"},
    }.items():
        observed, expected, pinball, choices = np.zeros(len(labels)), np.zeros(len(labels)), 0.0, Counter()
        for fold in range(FOLD_COUNT):
            training, testing = people[folds != fold], people[folds == fold]
            model = tc.fit(f"cost ~ {RAND_PREDICTORS}", training, **options)
            choices[model.family + "+dispersion" * (model.dispersion_coefficients is not None)] += 1
            prediction, y = model.predict(testing), testing.cost.to_numpy()
            thresholds = [*map(prediction.ppf, LEVELS), *np.quantile(training.cost, LEVELS)]
            observed += [*(np.sum(y > threshold) for threshold in thresholds), np.sum(y == 0)]
            expected += [*(prediction.sf(threshold).sum() for threshold in thresholds), prediction.cdf(0).sum()]
            for level, quantile in zip(LEVELS[:2], thresholds, strict=False):
                pinball += np.sum((level - (y <= quantile)) * (y - quantile)) / (1 - level) / len(people)
        cells = [
            f"{count:.0f} / {mean:.1f}{'' if is_count_calibrated(count, mean) else ' ✗'}"
            for count, mean in zip(observed, expected, strict=True)
        ]
        print_row(title, *cells, f"{pinball:,.0f}", ", ".join(f"{name} {count}" for name, count in choices.items()))


def iterate_peer_cases(directory):
    """The name, formula, rows and models of each case. The zeros have the same predictors as the mean."""
    yield "RAND costs", "cost ~ age + health", tc.demo_data(), MODELS[:1]
    yield "RAND visits", "visits ~ age + health", tc.demo_data(), MODELS[2:]
    if directory:
        policies = pd.read_parquet(directory / "ausprivauto0405.parquet")
        yield "Australian motor amounts", "ClaimAmount ~ VehValue + Gender + np.log(Exposure)", policies, MODELS[:1]
        yield "Australian motor counts", "ClaimNb ~ VehValue + Gender + np.log(Exposure)", policies, MODELS[2:3]


def measure_peers(arguments):
    print_header("Data", "Family", "Zero model", "tailcheck", "glmmTMB", "Difference")
    for name, formula, data, models in iterate_peer_cases(arguments.data):
        for family, zero_model in models:
            options = {"dispersion": "ml", "zero_formula": formula.split("~")[1], "zero_model": zero_model}
            ours = tc.fit(formula, data, family=family, rounding=None, **options).loglik
            theirs = fit_glmmtmb(arguments.rscript, formula, data, R_FAMILIES[family, zero_model], "ziformula")
            print_row(name, family, zero_model, f"{ours:.7f}", f"{theirs:.7f}", f"{ours - theirs:.0e}")


if __name__ == "__main__":
    studies = {"size": measure_size, "rand": measure_rand, "peers": measure_peers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    parsed = parser.parse_args()
    for study in parsed.studies or studies:
        studies[study](parsed)
