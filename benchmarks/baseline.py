"""Time the default `check` of two source trees on the simulated cells, in alternating subprocesses.

`benchmarks.speed` is the command. Run as a module, this is the subprocess that times one tree.
"""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from functools import partial
from pathlib import Path

import tailcheck as tc

from . import simulated
from .timing import measure_seconds, print_header, print_row

ROOT = Path(__file__).parents[1]

type Cell = tuple[str, int, int]  # family, row count, column count


def extract_commit(commit: str, directory: Path) -> Path:
    """Extract `src` of `commit` into `directory`, and return its path."""
    archive = subprocess.check_output(["git", "archive", "--end-of-options", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")
    return directory / "src"


def time_cell(family: str, row_count: int, column_count: int) -> float:
    """The process time of one check, in seconds."""
    x, y = simulated.draw_dataset(family, row_count, column_count, seed=row_count)
    model = tc.fit_matrix(x, y, **simulated.get_fit_options(family))
    tc.check(model, replicates=999 if row_count < 10_000 else 99, n_jobs=1)  # compiles or loads the kernels
    return measure_seconds(partial(tc.check, model, n_jobs=1), budget=0.5, clock=time.process_time)


def time_source_tree(source: Path, cells: list[Cell]) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.baseline", json.dumps(cells)]
    environment = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    result = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    if not Path(result["module_path"]).is_relative_to(source):
        raise SystemExit(f"Expected tailcheck in {source}, but Python imported {result['module_path']}.")
    return list(result["seconds"])


def compare_with_baseline(baseline_source: Path, cells: list[Cell], round_count: int) -> None:
    """Print each cell's time for the baseline and the working tree: the minimum over rounds, as noise only adds."""
    baseline_rounds: list[list[float]] = []
    current_rounds: list[list[float]] = []
    trees = [(baseline_source.resolve(), baseline_rounds), (ROOT.resolve() / "src", current_rounds)]
    for _ in range(round_count):
        for source, rounds in trees:
            rounds.append(time_source_tree(source, cells))
        trees.reverse()
    print_header("Model", "Rows × columns", "Baseline, ms", "Current, ms", "Times faster")
    ratios = []
    for index, (family, row_count, column_count) in enumerate(cells):
        baseline, current = (min(times[index] for times in rounds) for rounds in (baseline_rounds, current_rounds))
        ratios.append(baseline / current)
        milliseconds = f"{1000 * baseline:,.1f}", f"{1000 * current:,.1f}"
        print_row(family, f"{row_count:,} × {column_count}", *milliseconds, f"{ratios[-1]:.2f}")
    print(f"\nTimes faster: geometric mean {statistics.geometric_mean(ratios):.2f}, minimum {min(ratios):.2f}.")


if __name__ == "__main__":
    print(json.dumps({"module_path": tc.__file__, "seconds": [time_cell(*cell) for cell in json.loads(sys.argv[1])]}))
