"""How often `check` alarms on correct models (size) and on wrong ones (power), and how its intervals cover.

python -m benchmarks.verdicts [size] [power] [coverage] [--runs N]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, special, stats

import tailcheck as tc

from . import simulated
from .timing import print_header, print_row

REPLICATES = 199
SHAPES = [(60, 6), (300, 4)]


def check_correct_model(rng, family, rows, columns, variant):
    """The report on a correct model of one simulated data set."""
    held_out = {"a sixth in training": 5 * rows, "half in training": rows}.get(variant, 0)
    x, eta = simulated.draw_design(rng, rows + held_out, columns)
    if family == "sparse poisson":
        family, eta = "poisson", eta - 2
    fit_options, check_options, weights = simulated.get_fit_options(family), {}, 1.0
    if variant == "weights":
        fit_options["weights"] = weights = np.exp(rng.normal(0, 0.8, rows))
    if "positive_only" in variant:
        eta -= 0.5
        (fit_options if variant.startswith("fit") else check_options)["positive_only"] = True
    if variant == "estimated power":
        fit_options |= {"family": "tweedie", "power": None}
    y = simulated.draw_response(rng, family, eta, weights)
    if held_out:
        check_options["validation"] = x[rows:], y[rows:]
    model = tc.fit_matrix(x[:rows], y[:rows], **fit_options)
    return tc.check(model, replicates=REPLICATES, rng=rng, n_jobs=1, **check_options)


SIZE_SETTINGS = {
    "plain": simulated.FAMILIES,
    "weights": ["gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian", "poisson"],
    "estimated power": ["tweedie", "gamma"],
    "fit(positive_only)": ["tweedie", "poisson", "negative_binomial"],
    "check(positive_only)": ["tweedie", "poisson", "negative_binomial"],
    "a sixth in training": ["gamma", "tweedie", "poisson", "sparse poisson", "bernoulli"],
    "half in training": ["gamma", "tweedie", "poisson", "sparse poisson", "bernoulli"],
}


def run_size_trial(seed, *setting):
    """Whether the test rejects, and whether the QQ band holds the whole curve."""
    report = check_correct_model(np.random.default_rng(seed), *setting)
    return report.pvalue <= 0.05, report.record.result.qq_band.is_covered


def _inflate_rows(rng, y, fraction, factor):
    return y * np.where(rng.random(y.size) < fraction, factor, 1)


def _draw_gamma(rng, mean, dispersion=0.5):
    return rng.gamma(1 / dispersion, mean * dispersion)


# Name: the family that is fitted, and the true response given the mean and the first predictor.
MISFITS = {
    "lognormal, σ = 0.637": ("gamma", lambda rng, mean, x: mean * rng.lognormal(0, 0.637, x.size)),
    "inverse Gaussian, mean 1, shape 2": ("gamma", lambda rng, mean, x: mean * rng.wald(1, 2, x.size)),
    "gamma of shape 2, 3% of rows × 5": (
        "gamma",
        lambda rng, mean, x: _inflate_rows(rng, _draw_gamma(rng, mean), 0.03, 5),
    ),
    "Weibull, shape 2.5": ("gamma", lambda rng, mean, x: mean * rng.weibull(2.5, x.size)),
    "an omitted square": ("gamma", lambda rng, mean, x: _draw_gamma(rng, mean * np.exp(0.2 * x * x))),
    "dispersion 0.3 or 0.7 by group": ("gamma", lambda rng, mean, x: _draw_gamma(rng, mean, np.where(x > 0, 0.3, 0.7))),
    "gamma of shape 4": ("inverse_gaussian", lambda rng, mean, x: _draw_gamma(rng, mean, 0.25)),
    "gamma of shape 3": ("lognormal", lambda rng, mean, x: _draw_gamma(rng, mean, 1 / 3)),
    "Student's t, 5 degrees": ("gaussian", lambda rng, mean, x: np.log(mean) + rng.standard_t(5, x.size)),
    "a Poisson count times a lognormal": (
        "tweedie",
        lambda rng, mean, x: rng.poisson(mean**0.4) * mean**0.6 * rng.lognormal(0, 0.8, x.size),
    ),
    "negative binomial, dispersion 0.15": ("poisson", lambda rng, mean, x: rng.poisson(_draw_gamma(rng, mean, 0.15))),
    "10% extra zeros": ("poisson", lambda rng, mean, x: _inflate_rows(rng, rng.poisson(mean), 0.1, 0)),
    "Poisson, 3% of rates × 5": (
        "negative_binomial",
        lambda rng, mean, x: rng.poisson(_inflate_rows(rng, mean, 0.03, 5)),
    ),
    "beta-binomial, correlation 0.06": (
        "binomial",
        lambda rng, mean, x: rng.binomial(8, rng.beta(15.7 * mean / (mean + 4), 15.7 * 4 / (mean + 4))),
    ),
    "an omitted square, 0/1": (
        "bernoulli",
        lambda rng, mean, x: rng.binomial(1, special.expit(np.log(mean) - 1.5 + 0.6 * x * x)),
    ),
}


def run_power_trial(seed, name):
    rng, (family, truth) = np.random.default_rng(seed), MISFITS[name]
    x, eta = simulated.draw_design(rng, 200, 4)
    model = tc.fit_matrix(x, truth(rng, np.exp(eta), x[:, 1]), **simulated.get_fit_options(family))
    return tc.check(model, replicates=REPLICATES, rng=rng, n_jobs=1).verdict in ("misfit", "minor_misfit")


def compute_limiting_ratios(sigma, levels):
    """What the tail ratios of a gamma fit to lognormal errors converge to."""
    shape = optimize.brentq(lambda a: np.log(a) - special.digamma(a) - sigma**2 / 2, 0.01, 1000)
    thresholds = stats.gamma.ppf(levels, shape, scale=np.exp(sigma**2 / 2) / shape)
    return stats.lognorm.sf(thresholds, sigma) / (1 - np.array(levels))


COVERED_LEVELS = (0.9, 0.95, 0.99, 0.999)


def run_coverage_trial(seed, rows, sigma):
    rng = np.random.default_rng(seed)
    x, eta = simulated.draw_design(rng, rows, 4)
    model = tc.fit_matrix(x, rng.lognormal(eta, sigma), family="gamma")
    table = tc.check(model, thresholds=[tc.Quantile(q) for q in COVERED_LEVELS], replicates=19, rng=rng).exceedances
    truth = compute_limiting_ratios(sigma, COVERED_LEVELS)
    return ((table.ratio_low <= truth) & (truth <= table.ratio_high)).to_numpy()


def repeat_trial(run, runs, *setting, n_jobs=-1):
    """`run` on `runs` data sets whose seeds depend on the setting alone."""
    key = list(repr(setting).encode())
    return np.array(Parallel(n_jobs)(delayed(run)([seed, *key], *setting) for seed in range(runs)))


def format_percent(outcomes):
    fraction = outcomes.mean()
    return f"{100 * fraction:.1f} ± {100 * np.sqrt(fraction * (1 - fraction) / outcomes.size):.1f}"


def measure_size(runs):
    shapes = [f"{rows} × {columns}" for rows, columns in SHAPES]
    print_header("Setting", "Family", *(f"{what}, {shape}" for what in ("Alarms", "Band holds") for shape in shapes))
    for variant, families in SIZE_SETTINGS.items():
        for family in families:
            results = [repeat_trial(run_size_trial, runs, family, *shape, variant) for shape in SHAPES]
            print_row(variant, family, *(format_percent(outcomes[:, k]) for k in (0, 1) for outcomes in results))


def measure_power(runs):
    print_header("Fitted", "Truth", "Found, %")
    results = {name: repeat_trial(run_power_trial, runs, name) for name in MISFITS}
    for name, outcomes in results.items():
        print_row(MISFITS[name][0], name, format_percent(outcomes))
    print_row("gamma", "**mean of the first four**", format_percent(np.array(list(results.values())[:4])))


def measure_coverage(runs):
    print_header("Rows", "σ", *(f"Above {100 * level:g}%" for level in COVERED_LEVELS))
    for rows in (1000, 10_000):
        for sigma in (0.637, 1.2):
            print_row(f"{rows:,}", sigma, *map(format_percent, repeat_trial(run_coverage_trial, runs, rows, sigma).T))


if __name__ == "__main__":
    studies = {"size": measure_size, "power": measure_power, "coverage": measure_coverage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](arguments.runs)
