"""Run blocks of replicates sequentially, on threads, or on a joblib backend such as a Dask cluster.

The blocks are fixed before they are dispatched, so the backend changes no result.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import batched
from typing import Any, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from ..numerics.arrays import IntArray
from .progress import track_progress

_MIN_CELLS_FOR_THREADS = 1_500_000
_MIN_ROWS_FOR_PAIRS = 50_000
_CELLS_PER_TASK = 2**20  # small enough for frequent progress updates and a prompt Ctrl-C
_CELLS_PER_REMOTE_TASK = 2**23
_MAX_CURVE_BLOCK_CELLS = 2**24  # curves keep a residual for each cell, which can double a block's memory
_MAX_CELLS_IN_MEMORY = 2**26  # over all threads, unless n_jobs is set

type _Task = Sequence[tuple[IntArray, int]]  # the arguments of `BlockJob.simulate` for consecutive blocks


class BlockJob[Result](Protocol):
    """The work of `run_blocks`. It must be thread-safe, and picklable for a backend outside this process."""

    def simulate(self, keys: IntArray, curve_count: int, /) -> Result:
        """The result for the block of replicates with the random stream keys `keys`, and curves for the first few."""


@cache
def _get_blas_controller() -> ThreadpoolController:
    # Freeing one large array makes glibc keep the tiles' many smaller ones instead of unmapping them.
    np.empty(30 * 2**20, np.uint8)
    return ThreadpoolController().select(user_api="blas")


_blas_limit_lock = threading.Lock()  # held by the context that set the limit


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: its products are small, and with our threads it would oversubscribe the cores.

    The limit is process-wide, and threadpoolctl lets only the thread that set it restore it. So one context owns
    the limit, and contexts that overlap it do nothing. Once it exits, the next task of another check takes over.
    """
    if not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        _blas_limit_lock.release()


def _resolve_joblib_config(n_jobs: int | None) -> tuple[Any, int | None]:
    """The backend of an enclosing `joblib.parallel_config` (None for threads), and `n_jobs` or else the config's."""
    if "joblib" not in sys.modules:  # nothing is configured, and small checks need not wait for the import
        return None, n_jobs
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    if n_jobs is None:
        _, n_jobs = get_active_backend()  # with `prefer`, joblib replaces the configured value by 1
    return None if getattr(backend, "uses_threads", False) else backend, n_jobs


def map_in_pairs[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], row_count: int, n_jobs: int | None
) -> Iterator[Result]:
    """`map` for the setup before the replicates. With many rows it uses two threads; more would cost memory."""
    if row_count < _MIN_ROWS_FOR_PAIRS or _resolve_joblib_config(n_jobs)[1] == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(2) as pool:
        for pair in batched(items, 2, strict=False):
            yield from pool.map(function, pair)


def run_blocks[Result](
    job: BlockJob[Result],
    keys: IntArray,
    row_count: int,
    block_size: int,
    curve_count: int,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Result]:
    """`job.simulate` for each block of `block_size` keys, in order, with curves for the first `curve_count` keys.

    With `progress=None`, a progress bar appears after half a second if standard error is a terminal.
    """
    blocks, start = [], 0
    while start < keys.size:
        is_halved = start < curve_count and row_count * block_size > _MAX_CURVE_BLOCK_CELLS
        size = -(-block_size // 2) if is_halved else block_size
        blocks.append((keys[start : start + size], max(curve_count - start, 0)))
        start += size
    backend, n_jobs = _resolve_joblib_config(n_jobs)
    block_cells = row_count * block_size
    blocks_per_task = (_CELLS_PER_TASK if backend is None else _CELLS_PER_REMOTE_TASK) // block_cells
    tasks = list(batched(blocks, max(1, min(blocks_per_task, len(blocks) // 16)), strict=False))
    task_results: Iterable[list[Result]]
    if backend is None and (n_jobs == 1 or (n_jobs is None and row_count * keys.size < _MIN_CELLS_FOR_THREADS)):
        task_results = (_run_task(job, task) for task in tasks)
    else:
        task_results = _run_in_parallel(job, tasks, backend, n_jobs, max(2, _MAX_CELLS_IN_MEMORY // block_cells))

    results = []
    with track_progress(keys.size, "replicates", progress) as advance:
        for task, task_result in zip(tasks, task_results, strict=True):
            results.extend(task_result)
            advance(sum(block_keys.size for block_keys, _ in task))
    return results


def _run_task[Result](job: BlockJob[Result], task: _Task) -> list[Result]:
    with limit_blas_threads():  # for worker processes, and in case the owner of the limit has exited
        return [job.simulate(*block) for block in task]


def _run_in_parallel[Result](
    job: BlockJob[Result], tasks: Sequence[_Task], backend: Any, n_jobs: int | None, max_default_jobs: int
) -> Iterator[list[Result]]:
    from joblib import Parallel, cpu_count, delayed

    n_jobs = n_jobs or min(cpu_count(), max_default_jobs)
    # With a single worker thread, joblib runs the tasks in this process.
    if hasattr(backend, "client") and backend.effective_n_jobs(n_jobs) > 1:
        # Every worker receives the job once, so that it survives the loss of any one worker.
        [job] = backend.client.scatter([job], broadcast=True, hash=False)
    parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator", batch_size=1)
    results: Iterator[list[Result]] = parallel(delayed(_run_task)(job, task) for task in tasks)
    return results
