"""Random intercepts and smooths: false alarms, interval coverage, and power beside DHARMa.

python -m benchmarks.penalized [STUDY ...] [--runs N] [--jobs N] [--rscript PATH]
"""

import argparse
import resource
import time
from functools import partial

import numpy as np
import pandas as pd

import tailcheck as tc

from .r_process import run_r
from .timing import print_header, print_row
from .verdicts import format_percent, repeat_trial

REPLICATES = 39
DISPERSION = 0.5
EFFECT_DEVIATION = 0.5
GROUP_FORMULA = "y ~ x + (1 | g)"
# The family, the numbers of groups and of rows in each, and whether the check is on a validation set.
SIZE_SETTINGS = [
    *((family, *shape, False) for family in ("gamma", "poisson") for shape in ((30, 10), (200, 3))),
    ("gamma", 0, 300, False),  # without groups, the mean is a curve
]
VALIDATION_SETTINGS = [("gamma", 30, 10, True), ("gamma", 0, 300, True)]
POWER_PROGRAM = """
for (rows in split(data, data$run)) {
  fit <- glmmTMB::glmmTMB(y ~ x + (1 | g), rows, family = Gamma("log"))
  residuals <- DHARMa::simulateResiduals(fit)
  tests <- list(DHARMa::testUniformity, DHARMa::testDispersion, DHARMa::testOutliers)
  cat(sapply(tests, function(test) test(residuals, plot = FALSE)$p.value), "\\n")
}
"""


def simulate_means(rng, group_count, group_size):
    """Rows of `x` and `g` with their true `mean`."""
    x = rng.normal(size=max(group_count, 1) * group_size)
    if not group_count:
        return pd.DataFrame({"x": x, "mean": np.exp(1 + 0.6 * np.sin(2 * x))})
    codes, effects = np.repeat(np.arange(group_count), group_size), rng.normal(0, EFFECT_DEVIATION, group_count)
    return pd.DataFrame({"x": x, "g": codes, "mean": np.exp(1 + 0.3 * x + effects[codes])})


def add_responses(rng, rows, family):
    """The lognormal has the mean and the variance of the gamma."""
    means, log_variance = rows["mean"].to_numpy(), np.log1p(DISPERSION)
    if family == "lognormal":
        return rows.assign(y=means * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), len(rows)))
    return rows.assign(y=rng.poisson(means) if family == "poisson" else rng.gamma(1 / DISPERSION, means * DISPERSION))


def run_size_trial(seed, family, group_count, group_size, is_held_out):
    """In a validation set with groups, half of the rows have new levels."""
    rng = np.random.default_rng(seed)
    copies = 1 + is_held_out
    rows = add_responses(rng, simulate_means(rng, group_count * (2 + is_held_out) // 2, group_size * copies), family)
    is_held = (np.arange(len(rows)) % 2 == 1) & is_held_out
    is_new = rows.g >= group_count if group_count else np.zeros(len(rows), bool)
    model = tc.fit(GROUP_FORMULA if group_count else "y ~ s(x)", rows[~is_held & ~is_new], family=family)
    validation = rows[is_held & (rows.g >= group_count // 2 if group_count else True)] if is_held_out else None
    report = tc.check(model, validation=validation, replicates=REPLICATES, rng=rng, n_jobs=1)
    return report.pvalue <= 0.05, report.tail_pvalue <= 0.05, report.record.result.failed_refits


def measure_size(settings, arguments):
    print_header("Family", "Term", "Checked on", "Alarms, %", "Tail alarms, %", "Failed refits")
    for family, group_count, group_size, is_held_out in settings:
        setting = family, group_count, group_size, is_held_out
        outcomes = repeat_trial(run_size_trial, arguments.runs, *setting, n_jobs=arguments.jobs)
        term = f"{group_count} groups of {group_size}" if group_count else f"a smooth, {group_size} rows"
        alarms = format_percent(outcomes[:, 0]), format_percent(outcomes[:, 1])
        print_row(family, term, "validation" if is_held_out else "fitted rows", *alarms, outcomes[:, 2].sum())


def run_coverage_trial(seed, group_count, group_size):
    """Whether the interval of the mean covers it, for the first row and for a new level."""
    rng = np.random.default_rng(seed)
    rows = add_responses(rng, simulate_means(rng, group_count, group_size), "gamma")
    model = tc.fit(GROUP_FORMULA if group_count else "y ~ s(x)", rows, family="gamma")
    truths = [rows["mean"][0], np.exp(1 + EFFECT_DEVIATION**2 / 2) if group_count else np.e]
    low, high = model.predict({"x": [rows.x[0], 0.0], "g": [0, -1]}).interval("mean")
    return (low <= truths) & (truths <= high)


def measure_coverage(arguments):
    print_header("Term", "Covers a fitted row, %", "Covers x = 0 in a new level, %")
    for group_count, group_size in ((30, 10), (0, 300)):
        outcomes = repeat_trial(run_coverage_trial, arguments.runs, group_count, group_size, n_jobs=arguments.jobs)
        print_row(
            f"{group_count} groups of {group_size}" if group_count else "a smooth", *map(format_percent, outcomes.T)
        )


def measure_power(arguments):
    print_header(
        "Lognormal data, gamma fit", "tailcheck", "DHARMa: uniformity", "dispersion", "outliers", "any of them"
    )
    rng = np.random.default_rng(0)
    frames = [add_responses(rng, simulate_means(rng, 30, 10), "lognormal").assign(run=k) for k in range(arguments.runs)]
    models = (tc.fit(GROUP_FORMULA, frame, family="gamma") for frame in frames)
    ours = np.array([tc.check(model, replicates=99, rng=rng).pvalue for model in models]) <= 0.05
    theirs = np.loadtxt(run_r(arguments.rscript, POWER_PROGRAM, pd.concat(frames))) <= 0.05
    print_row("30 groups of 10", *map(format_percent, (ours, *theirs.T, theirs.any(axis=1))))


def simulate_large_model(row_count, group_count, column_count):
    rng = np.random.default_rng(0)
    rows = add_responses(rng, simulate_means(rng, group_count, row_count // group_count), "gamma")
    others = {f"x{index}": rng.normal(size=row_count) for index in range(1, column_count)}
    return " + ".join([GROUP_FORMULA, *others]), rows.assign(**others).sample(frac=1, random_state=0)


def measure_scale(arguments):
    print_header("Fit and 999 refits", "Elapsed s", "CPU s", "Peak GB")
    formula, rows = simulate_large_model(300_000, 5_000, 10)
    elapsed, cpu = time.perf_counter(), time.process_time()
    tc.check(tc.fit(formula, rows, family="gamma"), n_jobs=arguments.jobs)
    elapsed, cpu = time.perf_counter() - elapsed, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print_row("300,000 rows, 5,000 groups", f"{elapsed:.0f}", f"{cpu:.0f}", f"{peak:.2f}")


def main():
    studies = {
        "size": partial(measure_size, SIZE_SETTINGS),
        "validation": partial(measure_size, VALIDATION_SETTINGS),
        "coverage": measure_coverage,
        "power": measure_power,
        "scale": measure_scale,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", choices=list(studies))
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        studies[name](arguments)


if __name__ == "__main__":
    main()
