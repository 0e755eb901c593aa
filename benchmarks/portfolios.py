"""Coverage and time of the balance and of pooled totals: python -m benchmarks.portfolios [STUDY ...]"""

import argparse
import time
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from scipy import integrate, optimize, stats

import tailcheck as tc
from tailcheck.diagnostics import assessment

from . import simulated, timing
from .layers import format_share

LAYER = 5000, 15_000
FIGURES = [("layer_mean", *LAYER), ("sf", LAYER[0]), ("ppf", 0.99)]
LEVEL_SHARES = {"a": 0.5, "b": 0.3, "c": 0.17, "d": 0.03}


def draw_rows(rng, family, row_count, dispersion=None):
    """The factor `inside` has an effect, and `outside` has none."""
    inside, outside = rng.choice(list(LEVEL_SHARES), (2, row_count), p=list(LEVEL_SHARES.values()))
    x = rng.normal(size=row_count)
    y = simulated.draw_response(rng, family, 0.4 * x + 0.3 * (inside == "b"), dispersion=dispersion)
    return pd.DataFrame({"y": y, "x": x, "inside": inside, "outside": outside})


def run_balance_study(runs):
    timing.print_header(
        "Truth", "Model", "Rows", "Total", "Deciles", "Factor in the model", "Other factor", "Any group"
    )
    settings = [(family, family, None, count, False) for family in ("gamma", "lognormal") for count in (200, 3000)]
    settings += [("poisson", "poisson", None, 3000, False), ("tweedie", "tweedie", 20, 3000, False)]
    settings += [("lognormal", "gamma", 1.5, 3000, False), ("gamma", "gamma", None, 1000, True)]
    for family, fitted, dispersion, row_count, is_held_out in settings:
        shares = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            rows, validation = (draw_rows(rng, family, row_count, dispersion) for _ in range(2))
            model = tc.fit("y ~ x + inside", rows, **simulated.get_fit_options(fitted))
            options = {"validation": validation} if is_held_out else {}
            # No interval uses the replicates.
            table = tc.check(model, by="outside", replicates=3, level=0.25, **options).balance
            covered = ((table.ratio_low <= 1) & (table.ratio_high >= 1)).groupby("variable").mean()
            has_alarm = table.pvalue.iloc[1:].min() * (len(table) - 1) <= 0.05
            shares.append([*covered[["total", "the fitted mean", "inside", "outside"]], has_alarm])
        cells = (f"{100 * share:.1f}" for share in np.mean(shares, axis=0))
        timing.print_row(family, fitted, f"{row_count:,}" + ", held out" * is_held_out, *cells)


def run_cost_study(runs):
    timing.print_header("Family", "Factors", "Rows", "Default check, CPU ms", "Balance, CPU ms", "Added")
    for family, factor_count in [("gamma", 2), ("poisson", 2), ("tweedie", 2), ("gamma", 10)]:
        for row_count in (200, 5000, 100_000):
            rows = draw_rows(np.random.default_rng(0), family, row_count)
            for index in range(factor_count - 2):
                rows[f"factor_{index}"] = np.random.default_rng(index).permutation(rows.outside)
            model = tc.fit("y ~ .", rows, **simulated.get_fit_options(family))
            with mock.patch.object(assessment, "compute_balance", wraps=assessment.compute_balance) as spy:
                tc.check(model, replicates=19)
            whole, part = (
                timing.measure_seconds(run, 1, time.process_time)
                for run in (lambda: tc.check(model, n_jobs=1), lambda: assessment.compute_balance(*spy.call_args.args))  # noqa: B023
            )
            added = f"{part / (whole - part):.1%}"
            timing.print_row(
                family, factor_count, f"{row_count:,}", f"{1000 * whole:,.0f}", f"{1000 * part:.1f}", added
            )


def get_true_models(policies, family):
    """Each policy's expected number of claims, and SciPy's distribution of one claim."""
    x, is_urban = policies.x.to_numpy(), (policies.region == "b").to_numpy()
    counts, means = policies.years.to_numpy() * np.exp(-1.2 + 0.3 * x + 0.4 * is_urban), np.exp(7 + 0.3 * x)
    return counts, stats.gamma(0.8, scale=means / 0.8) if family == "gamma" else stats.lognorm(1.1, scale=means)


def draw_policies(rng, row_count, family="gamma"):
    """A lognormal policy's `average` is its first claim, as the average of several would not be lognormal."""
    region = rng.choice(list(LEVEL_SHARES), row_count, p=list(LEVEL_SHARES.values()))
    policies = pd.DataFrame(
        {"x": rng.normal(size=row_count), "region": region, "years": rng.uniform(0.2, 1, row_count)}
    )
    counts, claims = get_true_models(policies, family)
    policies["claims"] = rng.poisson(counts)
    sizes = policies.claims.clip(lower=1).to_numpy()
    averages = (
        rng.gamma(0.8 * sizes, claims.mean() / (0.8 * sizes)) if family == "gamma" else claims.rvs(random_state=rng)
    )
    return policies.assign(average=np.where(policies.claims > 0, averages, np.nan))


def fit_portfolio(policies, family, predictors="x + region"):
    """The frequency model and the severity model."""
    weights = "claims" if family == "gamma" else None
    return (
        tc.fit(f"claims ~ {predictors}", policies, family="poisson", exposure="years"),
        tc.fit(f"average ~ {predictors}", policies[policies.claims > 0], family=family, weights=weights),
    )


def compute_figures(counts, survival):
    """By direct sums, quadrature and root finding, in the order of `FIGURES`."""

    def count_above(amount):
        return counts @ survival(amount)

    quantile = optimize.brentq(lambda amount: count_above(amount) / counts.sum() - 0.01, 1, 1e6, rtol=1e-14)
    return integrate.quad(count_above, *LAYER, epsrel=1e-9)[0], count_above(LAYER[0]), quantile


def run_coverage_study(figure_index, runs):
    timing.print_header("Severity", "Policies", "Figure", "Coverage")
    for family in ("lognormal", "gamma"):
        covered = []
        for seed in range(runs):
            policies = draw_policies(np.random.default_rng(seed), 2000, family)
            frequency, severity = (model.predict(policies) for model in fit_portfolio(policies, family))
            counts, claims = get_true_models(policies, family)
            _, low, high = severity.pool(frequency).total(*FIGURES[figure_index])
            covered.append(low <= compute_figures(counts, claims.sf)[figure_index] <= high)
        timing.print_row(family, "2,000", FIGURES[figure_index][0], format_share(covered))


def measure_once(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def run_pool_study(runs):
    timing.print_header("Severity", "Figure", "Relative error", "Estimate, CPU s", "With its interval, CPU s")
    for family in ("gamma", "lognormal", "gb2", "calibrated_lognormal"):
        for row_count in (3000, 160_000):  # the first pass loads the kernels
            policies = draw_policies(np.random.default_rng(0), row_count, "gamma" if family == "gamma" else "lognormal")
            frequency, severity = (model.predict(policies) for model in fit_portfolio(policies, family))
            pooled, claims = severity.pool(frequency), severity
            if family == "gamma":
                dispersion = np.max(severity.dispersion)
                claims = stats.gamma(1 / dispersion, scale=severity.mean * dispersion)
            for (method, *args), expected in zip(FIGURES, compute_figures(frequency.mean, claims.sf), strict=True):
                seconds = measure_once(getattr(pooled, method), *args)[1]
                (estimate, _, _), total_seconds = measure_once(pooled.total, method, *args)
                if row_count > 3000:
                    error = f"{abs(estimate / expected - 1):.0e}"
                    timing.print_row(family, method, error, f"{seconds:.2f}", f"{total_seconds:.1f}")


STUDIES = {
    "balance": run_balance_study,
    "cost": run_cost_study,
    "layer": partial(run_coverage_study, 0),
    "quantile": partial(run_coverage_study, 2),
    "pool": run_pool_study,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="by default, all")
    parser.add_argument("--runs", type=int, default=500, help="data sets per setting")
    arguments = parser.parse_args()
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.runs)


if __name__ == "__main__":
    main()
