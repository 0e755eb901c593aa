"""Size, power and cost of checks of truncated, censored and rounded responses.

python -m benchmarks.recorded size [--count 1000] [SETTING ...]
python -m benchmarks.recorded power
python -m benchmarks.recorded speed [FAMILY ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import tailcheck as tc

from .model_kinds import RECORDING_OPTIONS, TRUTHS, create_kind, time_check
from .timing import print_header, print_row

REPLICATES = 19  # the test is exact at level 0.05 with any multiple of 20, less one
ROW_COUNT = 500
COST_ROW_COUNT = 2_000


def simulate_claims(rng, is_truncated, is_censored, is_rounded):
    """Gamma losses with deductibles of 0, 250 or 500, limits that censor about 8%, and a unit of 100."""
    x = rng.normal(size=2 * ROW_COUNT)
    deductible = rng.choice([0.0, 250.0, 500.0], x.size) * is_truncated
    limit = rng.choice([2_000.0, 4_000.0], x.size) if is_censored else np.full(x.size, np.inf)
    loss = rng.gamma(1.5, 1_200 * np.exp(0.3 * x) / 1.5)
    paid = np.minimum(loss - deductible, limit)
    data = pd.DataFrame({"x": x, "y": np.round(paid, -2) if is_rounded else paid, "d": deductible, "limit": limit})
    options = {"deductible": "d"} if is_truncated else {}
    options |= {"policy_limit": "limit"} if is_censored else {}
    options |= {"rounding": 100} if is_rounded else {}
    return tc.fit("y ~ x", data[loss >= deductible].head(ROW_COUNT), family="gamma", **options)


def simulate_rounded(rng, row_count, mean, shape, decimals):
    """The unit is left to `rounding="auto"`."""
    y = np.round(rng.gamma(shape, mean / shape, row_count), decimals)
    return tc.fit("y ~ 1", {"y": y}, family="gamma", positive_only=True)


SETTINGS = {
    "truncated": partial(simulate_claims, is_truncated=True, is_censored=False, is_rounded=False),
    "censored": partial(simulate_claims, is_truncated=False, is_censored=True, is_rounded=False),
    "rounded": partial(simulate_claims, is_truncated=False, is_censored=False, is_rounded=True),
    "all": partial(simulate_claims, is_truncated=True, is_censored=True, is_rounded=True),
    "auto_whole": partial(simulate_rounded, row_count=5_000, mean=6, shape=3, decimals=0),
    "auto_tenths": partial(simulate_rounded, row_count=5_000, mean=4, shape=0.8, decimals=1),
    "auto_hundreds": partial(simulate_rounded, row_count=20_000, mean=1_500, shape=1.2, decimals=-2),
}


def simulate_wrong_family(rng):
    x = rng.normal(size=2_000)
    y = rng.lognormal(7 + 0.3 * x, 0.8)
    return tc.fit("y ~ x", {"x": x, "y": y}, family="gamma", censored_at=np.quantile(y, 0.95))


def print_rejection_rate(name, simulate_model, count):
    rejection_count = 0
    for index in range(count):
        model = simulate_model(np.random.default_rng([13, index]))
        rejection_count += tc.check(model, replicates=REPLICATES, rng=index, n_jobs=1).pvalue <= 0.05
        if (index + 1) % 100 == 0 or index + 1 == count:
            print(f"{name}: {rejection_count} of {index + 1} rejected", flush=True)


def measure_cost(kind):
    return time_check(kind.fit_simulated(COST_ROW_COUNT))


def print_costs(families):
    """Processor time of a default check, as a multiple of the plain gamma check's."""
    print_header("Family", "Exact", *map(str.capitalize, RECORDING_OPTIONS))
    gamma_seconds = min(measure_cost(create_kind("gamma")) for _ in range(3))
    for family in families:
        kinds = [create_kind(family, **options) for options in ({}, *RECORDING_OPTIONS.values())]
        print_row(f"`{family}`", *(f"{measure_cost(kind) / gamma_seconds:.1f}" for kind in kinds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("size", "power", "speed"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--count", type=int)
    arguments = parser.parse_args()
    if arguments.study == "size":
        for name in arguments.names or SETTINGS:
            print_rejection_rate(name, SETTINGS[name], arguments.count or 1_000)
    elif arguments.study == "power":
        print_rejection_rate("lognormal as gamma", simulate_wrong_family, arguments.count or 100)
    else:
        print_costs(arguments.names or TRUTHS)


if __name__ == "__main__":
    main()
