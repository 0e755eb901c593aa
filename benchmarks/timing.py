"""Timing and table printing for the benchmarks."""

import statistics
import time
from collections.abc import Callable


def measure_seconds(
    run: Callable[[], object], budget: float = 0.3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median time of as many runs as fit in about `budget` seconds, and at least one."""
    times: list[float] = []
    while sum(times) <= budget:
        start = clock()
        run()
        times.append(clock() - start)
    return statistics.median(times)


def time_interleaved(*runs: Callable[[], object], rounds: int = 5, budget: float = 0.2) -> list[float]:
    """The median time of each of `runs`, interleaved so that background load affects all equally."""
    times = [[measure_seconds(run, budget) for run in runs] for _ in range(rounds)]
    return [statistics.median(run_times) for run_times in zip(*times, strict=True)]


def print_header(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
