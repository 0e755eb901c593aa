"""Time the default `check` against an earlier commit and against the fastest peer's refit loop, one thread each.

    python -m benchmarks.speed [--baseline [COMMIT] | --baseline-source DIR] [--no-peers] [--insurance DIR]

The --insurance directory holds beMTPL97, ausprivauto0405 and freMTPL2sev from the R package CASdatasets, as Parquet.
"""

import argparse
import statistics
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import tailcheck as tc
from tailcheck.data import DEMO_FORMULA
from tailcheck.numerics.arrays import FloatArray

from . import simulated
from .baseline import Cell, compare_with_baseline, extract_commit
from .timing import print_header, print_row, time_interleaved

POWERS = {"gamma": 2, "inverse_gaussian": 3, "tweedie": simulated.POWER, "poisson": 1}
RELEASE_COMMIT = "77df598"
SIZES = [(200, 4), (5000, 10), (100_000, 20), (1_000_000, 20)]  # the last only on request


def load_real_models(insurance_directory: Path | None) -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any]]]:
    """Name, formula, rows and the options of `fit`."""
    rand_data = tc.demo_data()
    yield "RAND, gamma", DEMO_FORMULA, rand_data[rand_data.cost > 0], {"family": "gamma"}
    yield "RAND, Tweedie", DEMO_FORMULA, rand_data, {"family": "tweedie", "power": 1.7}
    if insurance_directory is None:
        return
    belgian, australian, french = (
        pd.read_parquet(insurance_directory / f"{name}.parquet")
        for name in ("beMTPL97", "ausprivauto0405", "freMTPL2sev")
    )
    formula = "average ~ coverage + ageph + bm + power + agec + fuel"
    yield "beMTPL97, gamma", formula, belgian[belgian.nclaims > 0], {"family": "gamma", "weights": "nclaims"}
    formula = "PurePremium ~ VehValue + VehAge + VehBody + Gender + DrivAge"
    australian["PurePremium"] = australian.ClaimAmount / australian.Exposure
    yield "ausprivauto0405, Tweedie", formula, australian, {"family": "tweedie", "power": 1.57, "weights": "Exposure"}
    yield "freMTPL2sev, gamma", "ClaimAmount ~ 1", french, {"family": "gamma"}


def time_against_peers(
    name: str, model: tc.Model, x: FloatArray, y: FloatArray, power: float, weights: FloatArray | None = None
) -> float:
    from .peers import PEERS, create_refit_loop  # imported here, so that --no-peers works without the peers installed

    tc.check(model, replicates=19, n_jobs=1)  # loads the kernels
    loops = {peer: create_refit_loop(peer, x, y, power, weights) for peer in PEERS}
    fastest = min(zip(time_interleaved(*loops.values(), rounds=3, budget=0.1), loops, strict=True))[1]
    check_seconds, peer_seconds = time_interleaved(
        lambda: tc.check(model, n_jobs=1), loops[fastest], rounds=5 if y.size < 10_000 else 3
    )
    replicate_seconds = check_seconds / 999
    nanoseconds = [f"{seconds / y.size * 1e9:,.0f}" for seconds in (replicate_seconds, peer_seconds)]
    print_row(name, f"{x.shape[0]:,} × {x.shape[1]}", *nanoseconds, fastest, f"{peer_seconds / replicate_seconds:.1f}")
    return peer_seconds / replicate_seconds


def compare_with_peers(cells: list[Cell], insurance_directory: Path | None) -> None:
    print_header("Model", "Rows × columns", "check, ns", "Peer, ns", "Fastest peer", "Times faster")
    speedups = []
    for family, row_count, column_count in cells:
        x, y = simulated.draw_dataset(family, row_count, column_count, seed=row_count)
        speedups.append(
            time_against_peers(family, tc.fit_matrix(x, y, **simulated.get_fit_options(family)), x, y, POWERS[family])
        )
    for name, formula, data, options in load_real_models(insurance_directory):
        y, x = (np.asarray(side, float) for side in formulaic.model_matrix(formula, data))
        weights = data[options["weights"]].to_numpy(float) if "weights" in options else None
        time_against_peers(name, tc.fit(formula, data, **options), x, y[:, 0], options.get("power", 2), weights)
    mean = statistics.geometric_mean(speedups)
    print(f"\nOver the {len(cells)} simulated cells: geometric mean {mean:.1f}, minimum {min(speedups):.1f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument("--baseline", nargs="?", const=RELEASE_COMMIT, metavar="COMMIT", help="default: %(const)s")
    baseline.add_argument("--baseline-source", type=Path, metavar="DIR", help="the directory that holds tailcheck/")
    parser.add_argument("--rounds", type=int, default=5, help="subprocesses per version (default: %(default)s)")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--insurance", type=Path, metavar="DIR")
    parser.add_argument("--families", nargs="+", choices=POWERS, default=list(POWERS))
    parser.add_argument("--rows", nargs="+", type=int, choices=dict(SIZES), default=list(dict(SIZES[:-1])))
    arguments = parser.parse_args()
    cells = [(family, *size) for family in arguments.families for size in SIZES if size[0] in arguments.rows]
    if arguments.baseline or arguments.baseline_source or arguments.no_peers:
        with tempfile.TemporaryDirectory() as directory:
            source = arguments.baseline_source or extract_commit(arguments.baseline or RELEASE_COMMIT, Path(directory))
            compare_with_baseline(source, cells, arguments.rounds)
    if not arguments.no_peers:
        compare_with_peers(cells, arguments.insurance)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main()
