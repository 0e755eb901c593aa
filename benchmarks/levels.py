"""How often `check` alarms on correct models that have few rows per level, and on correct dispersion models.

python -m benchmarks.levels [levels] [dispersion] [--runs N] [--jobs N]
"""

import argparse

import numpy as np
from scipy import sparse

import tailcheck as tc

from . import simulated
from .timing import print_header, print_row
from .verdicts import format_percent, repeat_trial

REPLICATES = 39
LEVEL_FAMILIES = [family for family in simulated.FAMILIES if family != "bernoulli"]
DISPERSION_FAMILIES = ["gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian", "negative_binomial"]
LAYOUTS = ["300 levels of 3 rows", "80 rare levels"]


def run_level_trial(seed, family, layout):
    """The rare levels have 1 to 4 rows each, beside 300 rows in three common levels and a numeric predictor."""
    rng = np.random.default_rng(seed)
    if layout == LAYOUTS[0]:
        codes = np.repeat(np.arange(300), 3)
        numeric = np.empty((codes.size, 0))
    else:
        codes = np.r_[rng.integers(0, 3, 300), 3 + np.repeat(np.arange(80), rng.integers(1, 5, 80))]
        numeric = rng.normal(size=(codes.size, 1))
    eta = 1 + rng.normal(0, 0.3, codes.max() + 1)[codes] + 0.3 * numeric.sum(axis=1)
    x = sparse.hstack([numeric, sparse.csr_array((np.ones(codes.size), (np.arange(codes.size), codes)))])
    model = tc.fit_matrix(x, simulated.draw_response(rng, family, eta), **simulated.get_fit_options(family))
    return tc.check(model, replicates=REPLICATES, rng=rng, n_jobs=1).verdict != "no_misfit_found"


def run_dispersion_trial(seed, family):
    """Whether the correct model alarms, and whether the same data without the formula flag `spread_trend`."""
    rng = np.random.default_rng(seed)
    x, eta = simulated.draw_design(rng, 300, 4)
    dispersion = simulated.get_default_dispersion(family) / np.exp(-0.6 * x[:, 1])
    y = simulated.draw_response(rng, family, eta + 1, dispersion=dispersion)
    correct, constant = (
        tc.check(
            tc.fit_matrix(x, y, **simulated.get_fit_options(family), dispersion_matrix=z),
            replicates=REPLICATES,
            rng=rng,
            n_jobs=1,
        )
        for z in (x[:, :2], None)
    )
    return correct.pvalue <= 0.05, constant.checks["spread_trend"].flagged


def measure_levels(runs, n_jobs):
    print_header("Family", *LAYOUTS)
    for family in LEVEL_FAMILIES:
        outcomes = [repeat_trial(run_level_trial, runs, family, layout, n_jobs=n_jobs) for layout in LAYOUTS]
        print_row(family, *map(format_percent, outcomes))


def measure_dispersion(runs, n_jobs):
    print_header("Family", "Alarms with the formula", "`spread_trend` flagged without it")
    for family in DISPERSION_FAMILIES:
        print_row(family, *map(format_percent, repeat_trial(run_dispersion_trial, runs, family, n_jobs=n_jobs).T))


if __name__ == "__main__":
    studies = {"levels": measure_levels, "dispersion": measure_dispersion}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](arguments.runs, arguments.jobs)
