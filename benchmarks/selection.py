"""How often `compare` names the true family, a wrong one, or none: python -m benchmarks.selection"""

import argparse

import numpy as np
import pandas as pd

import tailcheck as tc

from . import simulated, timing

POSITIVE = ["gamma", "inverse_gaussian", "lognormal"]
COUNTS = ["poisson", "negative_binomial"]
SIMILAR_FAMILIES = ["gamma", "lognormal"]
# The true family, those compared, the rows, and the dispersion (None for the usual one of `simulated`).
SETTINGS = [
    *((family, POSITIVE, rows, None) for rows in (1500, 200, 30) for family in POSITIVE),
    *((family, SIMILAR_FAMILIES, 60, 0.05**2) for family in SIMILAR_FAMILIES),  # a coefficient of variation of 5%
    *((family, COUNTS, 500, None) for family in COUNTS),
]


def simulate_best_families(truth, families, rows, dispersion, runs):
    """`best` for each of `runs` data sets with three normal predictors."""
    results = []
    for seed in range(runs):
        x, y = simulated.draw_dataset(truth, rows, 4, seed, dispersion=dispersion)
        data = pd.DataFrame(x[:, 1:], columns=["a", "b", "c"]).assign(y=y)
        # The replicates serve each family's verdict, and play no part in `best`.
        results.append(tc.compare("y ~ a + b + c", data, families=families, replicates=19, rng=seed).best)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="data sets per setting")
    runs = parser.parse_args().runs
    timing.print_header("true family", "compared", "rows", "dispersion", "right", "None", "wrong")
    for truth, families, rows, dispersion in SETTINGS:
        results = simulate_best_families(truth, families, rows, dispersion, runs)
        right, undecided = results.count(truth), results.count(None)
        fractions = np.array([right, undecided, runs - right - undecided]) / runs
        cells = (f"{fraction:.3f} ({np.sqrt(fraction * (1 - fraction) / runs):.3f})" for fraction in fractions)
        timing.print_row(truth, ", ".join(families), rows, f"{dispersion:g}" if dispersion else "usual", *cells)
    print(f"\nShares of {runs} data sets, with their standard errors.")


if __name__ == "__main__":
    main()
