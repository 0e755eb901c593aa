"""Wall times of the first run, and of the calls around a check: python -m benchmarks.interfaces [start] [calls]"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tailcheck as tc
from tailcheck.readers import ReadRequest, read_table

from .scaling import simulate_portfolio
from .timing import measure_seconds, print_header, print_row

FORMULA = "y ~ a + b + c + zone"
ROW_COUNTS = (1000, 500_000)
MAX_INTERVAL_ROWS, MAX_COMPARED_ROWS = 5000, 20_000
# The family that is fitted, and the one that simulates its data.
FIRST_USES = {name: name for name in ("inverse_gaussian", "tweedie", "lognormal", "gaussian", "poisson")}
FIRST_USES |= {"negative_binomial": "negative_binomial", "binomial": "bernoulli"}
FIRST_USES |= dict.fromkeys(("weibull", "generalized_gamma", "gb2"), "lognormal")


def make_python_call(*arguments: object, **environment: str) -> Callable[[], object]:
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, env=os.environ | environment, capture_output=True, check=True)


def benchmark_start(directory: Path) -> None:
    make_command = partial(make_python_call, "-m", "tailcheck", NUMBA_CACHE_DIR=str(directory / "cache"))
    print_header("What", "Seconds")
    print_row("`tailcheck demo`, first run", f"{measure_seconds(make_command('demo')):.1f}")
    print_row("`tailcheck demo`", f"{measure_seconds(make_command('demo'), budget=6):.1f}")
    print_row("`tailcheck --help`", f"{measure_seconds(make_command('--help')):.2f}")
    for program in ("import tailcheck", "from tailcheck import check"):
        print_row(f"`{program}`", f"{measure_seconds(make_python_call('-c', program), budget=3):.2f}")
    print_header("Family", "Seconds that its first `tailcheck check` adds, after the demo")
    for family, source in FIRST_USES.items():
        simulate_portfolio(source, 1000, 10).to_csv(path := directory / "rows.csv", index=False)
        cache = shutil.copytree(directory / "cache", directory / family)
        run = make_command("check", path, "--formula", FORMULA, "--family", family, NUMBA_CACHE_DIR=str(cache))
        print_row(family, f"{measure_seconds(run) - measure_seconds(run):.1f}")


def list_calls(directory: Path, row_count: int) -> dict[str, Callable[[], object]]:
    frame, data_path = simulate_portfolio("gamma", row_count, 10), directory / "rows.csv"
    frame.to_csv(data_path, index=False)
    model, model_path = tc.fit(FORMULA, frame, family="gamma"), directory / "model.tailcheck"
    model.save(model_path)
    prediction, report = model.predict(frame), tc.check(model, replicates=19)
    command = partial(make_python_call, "-m", "tailcheck")
    return {
        "read a CSV file of 5 columns": partial(read_table, data_path, ReadRequest([*"abcy", "zone"], ["zone"])),
        "`fit` and `save`, which refits for later intervals": lambda: tc.fit(FORMULA, frame, family="gamma").save(
            model_path
        ),
        "`load`": partial(tc.load, model_path),
        "`predict(...).ppf(0.99)`": lambda: model.predict(frame).ppf(0.99),
        f"its `.interval`, on at most {MAX_INTERVAL_ROWS:,} rows": lambda: prediction[:MAX_INTERVAL_ROWS].interval(
            "ppf", 0.99
        ),
        "the page with its plots": report.to_html,
        '`family="auto"`': partial(tc.fit, FORMULA, frame, family="auto"),
        f"`compare`, on at most {MAX_COMPARED_ROWS:,} rows": partial(tc.compare, FORMULA, frame[:MAX_COMPARED_ROWS]),
        "`tailcheck check`": command("check", data_path, "--formula", "y ~ a + b + c + C(zone)", "--family", "gamma"),
        "`tailcheck predict --quantile 0.99`": command(
            "predict", model_path, data_path, "--quantile", 0.99, "--output", directory / "predicted.csv"
        ),
    }


def benchmark_calls(directory: Path) -> None:
    columns = []
    for row_count in ROW_COUNTS:
        calls = list_calls(directory, row_count)
        for run in calls.values() if row_count == ROW_COUNTS[0] else ():
            run()  # loads the kernels
        columns.append([f"{measure_seconds(run):.2g}" for run in calls.values()])
    print_header("Seconds", *(f"{row_count:,} rows" for row_count in ROW_COUNTS))
    for row in zip(calls, *columns, strict=True):
        print_row(*row)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["start", "calls"])
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as directory:
            {"start": benchmark_start, "calls": benchmark_calls}[part](Path(directory))
