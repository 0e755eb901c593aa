"""Size of the tail and layer p-values, and coverage of their intervals: python -m benchmarks.layers [STUDY ...]"""

import argparse

import numpy as np
from scipy import optimize, special, stats

import tailcheck as tc
from tailcheck.api.model import get_bound_model

from . import simulated, timing

COLUMN_COUNT = 4
LEVELS = [(0.9, 0.99), (0.95, 1.0), (0.99, 1.0), (0.999, 1.0)]  # of the layers' bounds among the true responses


def format_share(outcomes):
    share = np.mean(outcomes)
    return f"{100 * share:.1f} ± {100 * np.sqrt(share * (1 - share) / len(outcomes)):.1f}"


def get_layers(y, levels=LEVELS):
    """Layers between quantiles of a large sample `y` that no check sees."""
    return [(np.quantile(y, low), np.quantile(y, high) if high < 1 else np.inf) for low, high in levels]


def run_size_study(runs):
    timing.print_header(
        "Correct model, 300 × 4", "tail_pvalue, default", "tail_pvalue, with layers", "90 to 99%", "Above 95%"
    )
    for family, is_weighted in [("gamma", False), ("gamma", True), ("lognormal", False)]:
        weights = np.resize([1.0, 1.0, 2.0, 5.0], 300) if is_weighted else None
        layers, pvalues = get_layers(simulated.draw_dataset(family, 10**5, COLUMN_COUNT, 10**6)[1], LEVELS[:2]), []
        for seed in range(runs):
            x, y = simulated.draw_dataset(family, 300, COLUMN_COUNT, seed, weights=weights if is_weighted else 1.0)
            model = tc.fit_matrix(x, y, weights=weights, **simulated.get_fit_options(family))
            default, report = (tc.check(model, layers=given, replicates=39, rng=seed) for given in (None, layers))
            pvalues.append([default.tail_pvalue, report.tail_pvalue, *report.layers.pvalue])
        timing.print_row(family + ", weights" * is_weighted, *map(format_share, np.transpose(pvalues) <= 0.05))


def compute_true_ratios(layers, eta, sigma):
    """For lognormal responses: their expected loss over that of the gamma model that is closest to them."""
    means, upper = np.exp(eta + sigma**2 / 2), [np.array([min(bound, 1e12) for bound in layer]) for layer in layers]
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - sigma**2 / 2, 1e-3, 1e3)
    ratios = []
    for bounds in upper:
        z, t = (np.log(bounds)[:, None] - eta) / sigma, bounds[:, None] * shape / means
        actual = means * special.ndtr(sigma - z) - bounds[:, None] * special.ndtr(-z)
        fitted = means * special.gammaincc(shape + 1, t) - bounds[:, None] * special.gammaincc(shape, t)
        ratios.append(np.diff(actual.sum(axis=1)).item() / np.diff(fitted.sum(axis=1)).item())
    return np.array(ratios)


def run_ratio_study(runs):
    timing.print_header("Fitted as gamma, 2,000 × 4", "90 to 99%", "Above 95%", "Above 99%", "Above 99.9%")
    for family, sigma in [("gamma", 0.707), ("lognormal", 0.637), ("lognormal", 1.2)]:
        rng = np.random.default_rng(10**6)
        eta = simulated.draw_design(rng, 10**6, COLUMN_COUNT)[1]
        layers = get_layers(simulated.draw_response(rng, family, eta, dispersion=sigma**2))
        truths, covered = 1.0 if family == "gamma" else compute_true_ratios(layers, eta, sigma), []
        for seed in range(runs):
            model = tc.fit_matrix(
                *simulated.draw_dataset(family, 2000, COLUMN_COUNT, seed, dispersion=sigma**2), family="gamma"
            )
            table = tc.check(model, layers=layers, replicates=3, level=0.25).layers  # no interval uses the replicates
            covered.append((table.ratio_low <= truths) & (truths <= table.ratio_high))
        timing.print_row(family + f", σ = {sigma}" * (family != "gamma"), *map(format_share, np.transpose(covered)))


def compute_percentile_interval(model, row):
    """The plain percentile interval of the 99% quantile, from the same replicates."""
    bound = get_bound_model(model)
    values = bound.fitted.spec.build_distribution(bound.read_new_rows(row, {}), bound.replicates.refitted).ppf(0.99)
    return np.quantile(values, [0.025, 0.975], axis=0, method="weibull")


def run_quantile_study(runs):
    timing.print_header("Family", "Rows × columns", "99% quantile", "P(Y > that)", "Mean", "99%, uncorrected")
    for family, row_count, column_count in [("gamma", 2000, 4), ("lognormal", 2000, 4)]:
        row, eta = (values[:1] for values in simulated.draw_design(np.random.default_rng(10**6), 1, column_count))
        mean = np.exp(eta.item())
        truth = stats.gamma(2, scale=mean / 2) if family == "gamma" else stats.lognorm(0.5**0.5, scale=mean)
        figures, covered = {("ppf", 0.99): truth.ppf(0.99), ("sf", truth.ppf(0.99)): 0.01, ("mean",): truth.mean()}, []
        for seed in range(runs):
            x, y = simulated.draw_dataset(family, row_count, column_count, seed)
            model = tc.fit_matrix(x, y, family=family)
            intervals = [model.predict(row).interval(*figure) for figure in figures]
            intervals.append(compute_percentile_interval(model, row))
            truths = [*figures.values(), truth.ppf(0.99)]
            covered.append([low[0] <= v <= high[0] for (low, high), v in zip(intervals, truths, strict=True)])
        timing.print_row(family, f"{row_count:,} × {column_count}", *map(format_share, np.transpose(covered)))


def add_flat_fee(y):
    """Replace the smallest fifth of the amounts by their median."""
    return np.where(y < np.quantile(y, 0.2), np.quantile(y, 0.1), y)


def run_heap_study(runs):
    timing.print_header("Truth", "Model", "Rows", "Misfit", "Tail alarms", "Tail misfit", "Mean ratio at 99%, 99.9%")
    settings = [("gamma", "true"), ("gamma", "gamma"), ("lognormal", "lognormal")]
    sized_settings = [(*setting, count) for setting in settings for count in (2000, 10_000)]
    for family, fitted, row_count in [*sized_settings, ("lognormal", "gamma", 2000)]:
        outcomes, ratios = [], []
        for seed in range(runs // 10):
            rng = np.random.default_rng(seed)
            x, eta = simulated.draw_design(rng, row_count, COLUMN_COUNT)
            y = add_flat_fee(simulated.draw_response(rng, family, eta))
            if fitted == "true":
                report = tc.check_predictions(y, tc.Gamma(np.exp(eta), 0.5), replicates=39, rng=seed)
            else:
                report = tc.check(tc.fit_matrix(x, y, family=fitted), replicates=39, rng=seed)
            outcomes.append([report.verdict == "misfit", report.tail_pvalue <= 0.05, report.tail_verdict == "misfit"])
            ratios.append(report.exceedances.ratio.iloc[-2:])
        mean_ratios = ", ".join(f"{ratio:.2f}" for ratio in np.mean(ratios, axis=0))
        timing.print_row(family, fitted, f"{row_count:,}", *map(format_share, np.transpose(outcomes)), mean_ratios)


STUDIES = {"size": run_size_study, "ratio": run_ratio_study, "quantile": run_quantile_study, "heap": run_heap_study}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="by default, all")
    parser.add_argument("--runs", type=int, default=1000, help="data sets per setting; the heap study uses a tenth")
    arguments = parser.parse_args()
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.runs)


if __name__ == "__main__":
    main()
