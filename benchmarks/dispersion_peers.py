"""Log-likelihoods of dispersion models beside those of R's glmmTMB, on real data.

python -m benchmarks.dispersion_peers DIRECTORY [--rscript PATH]

DIRECTORY holds the data sets of the calibration benchmark.
"""

import argparse
import json
from pathlib import Path

import pandas as pd

import tailcheck as tc

from .r_process import fit_glmmtmb
from .timing import print_header, print_row

R_FAMILIES = {
    "gamma": 'Gamma("log")',
    "gaussian": "gaussian()",
    "negative_binomial": "glmmTMB::nbinom2()",
    "tweedie": "glmmTMB::tweedie()",
}


def iterate_cases(directory):
    """The name, family, formula and rows of each case. The dispersion has the same predictors as the mean."""
    models = json.loads((directory / "models.json").read_text())
    for name in ("us_bodily_injury", "swedish_motorcycle", "house_prices"):
        formula = models[name]["formula"]
        yield name, "gamma", formula, pd.read_parquet(directory / f"{name}.parquet")
    yield "RAND costs", "tweedie", "cost ~ age + health", tc.demo_data()
    yield "RAND visits", "negative_binomial", "visits ~ age + health", tc.demo_data()
    yield "RAND log income", "gaussian", "log_income ~ age + health", tc.demo_data()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    print_header("Data", "Family", "tailcheck", "glmmTMB", "Difference")
    for name, family, formula, data in iterate_cases(arguments.directory):
        ours = tc.fit(formula, data, family=family, dispersion="ml", dispersion_formula=formula.split("~")[1]).loglik
        theirs = fit_glmmtmb(arguments.rscript, formula, data, R_FAMILIES[family], "dispformula")
        print_row(name, family, f"{ours:.6f}", f"{theirs:.6f}", f"{ours - theirs:.0e}")


if __name__ == "__main__":
    main()
