"""Threads, processes and a cluster give the report that one core gives."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from threadpoolctl import threadpool_info, threadpool_limits

import tailcheck as tc
from benchmarks import simulated
from benchmarks.model_kinds import MODEL_KINDS
from tailcheck import cli
from tailcheck.bootstrap.execution import map_in_pairs, run_blocks


@pytest.fixture(scope="module")
def model():
    return tc.fit_matrix(*simulated.draw_dataset("tweedie", 3000, 4, 0), **simulated.get_fit_options("tweedie"))


@pytest.fixture(scope="module")
def sequential_report(model):
    return tc.check(model, replicates=299, n_jobs=1)


def create_cluster(workers):
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def assert_reports_equal(report, sequential_report):
    pd.testing.assert_frame_equal(
        report.replicates[sequential_report.replicates.columns], sequential_report.replicates, rtol=1e-6
    )
    pd.testing.assert_frame_equal(report.exceedances, sequential_report.exceedances)


@pytest.mark.parametrize("backend, n_jobs", [("threading", 2), ("threading", -1), ("loky", 2)])
def test_any_number_of_jobs(model, sequential_report, backend, n_jobs):
    with joblib.parallel_config(backend=backend):
        report = tc.check(model, replicates=299, n_jobs=n_jobs)
    assert_reports_equal(report, sequential_report)
    assert report.pvalue == sequential_report.pvalue


@pytest.fixture(scope="module")
def shared_client():
    with create_cluster(2) as workers, Client(workers, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("name", MODEL_KINDS)
def test_every_model_kind_gives_one_report_on_any_backend(name, shared_client):
    model = MODEL_KINDS[name].fit_simulated(3_000)
    check = partial(tc.check, model, replicates=39, layers=[(10, 15)])  # two blocks
    expected = check(n_jobs=1)
    task_count = shared_client.cluster.scheduler.n_tasks
    with joblib.parallel_config(backend="dask", client=shared_client):
        reports = [check()]
    assert shared_client.cluster.scheduler.n_tasks > task_count
    with joblib.parallel_config(backend="threading"):
        reports.append(check(n_jobs=2))
    for report in reports:
        assert_reports_equal(report, expected)
        pd.testing.assert_frame_equal(report.layers, expected.layers, rtol=1e-6)
        assert (report.pvalue, report.failed_refits) == (expected.pvalue, 0)


def test_more_replicates_add_to_the_same_draws(model, sequential_report):
    shorter_replicates = tc.check(model, replicates=45).replicates
    pd.testing.assert_frame_equal(shorter_replicates, sequential_report.replicates.iloc[:45], rtol=1e-4, atol=1e-5)


def test_a_cluster_survives_the_loss_of_a_worker(model, sequential_report, tmp_path):
    parent_id, marker = os.getpid(), tmp_path / "worker_exited"

    def get_process_id(y, distribution):
        if os.getpid() != parent_id and get_worker().name == 0 and not marker.exists():
            marker.touch()
            os._exit(1)
        return os.getpid()

    with create_cluster(2) as workers, Client(workers), joblib.parallel_config(backend="dask"):
        report = tc.check(model, replicates=299, statistics={"process": get_process_id})
    assert marker.exists() and not np.any(report.replicates.process == parent_id)
    assert_reports_equal(report, sequential_report)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_the_command_takes_a_scheduler(claims, tmp_path, worker_count):
    claims.to_csv(tmp_path / "claims.csv", index=False)
    arguments = ["check", str(tmp_path / "claims.csv"), "--formula", "cost ~ age", "--family", "gamma", "--json"]
    assert cli.main([*arguments, str(tmp_path / "local.json")]) == 0
    with create_cluster(worker_count) as workers:
        assert cli.main([*arguments, str(tmp_path / "remote.json"), "--scheduler", workers.scheduler_address]) == 0
        assert worker_count == 1 or workers.scheduler.n_tasks > 1
    local, remote = (json.loads((tmp_path / name).read_text()) for name in ("local.json", "remote.json"))
    assert (remote["pvalue"], remote["exceedances"]) == (local["pvalue"], local["exceedances"])


def test_a_large_check_that_prepares_on_two_threads():
    large = tc.fit_matrix(*simulated.draw_dataset("gamma", 60_000, 4, 0), family="gamma")
    assert_reports_equal(tc.check(large, replicates=19, n_jobs=2), tc.check(large, replicates=19, n_jobs=1))


class ThreadRecorder:
    def simulate(self, keys, curve_count):
        return threading.get_ident()


@pytest.mark.parametrize(
    "configured_jobs, n_jobs, row_count, expects_threads",
    [(1, None, 10**6, False), (2, None, 10, True), (2, 1, 10**6, False), (1, 2, 10, True), (None, None, 10, False)],
)
def test_n_jobs_defaults_to_the_joblib_configuration(configured_jobs, n_jobs, row_count, expects_threads):
    with joblib.parallel_config(n_jobs=configured_jobs):
        thread_ids = run_blocks(ThreadRecorder(), np.arange(64), row_count, 2, 0, n_jobs, False)
    assert [thread_id != threading.get_ident() for thread_id in thread_ids] == [expects_threads] * 32


def test_setup_follows_the_joblib_configuration():
    with joblib.parallel_config(n_jobs=1):
        assert set(map_in_pairs(lambda _: threading.get_ident(), range(3), 10**6, None)) == {threading.get_ident()}


@pytest.fixture
def two_blas_threads():
    # Set from a temporary thread, because threadpoolctl ignores other threads while the one that set a limit lives.
    with ThreadPoolExecutor(1) as pool:
        limiter = pool.submit(threadpool_limits, 2, user_api="blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limiter.restore_original_limits).result()


def test_overlapping_checks_restore_the_blas_thread_count(two_blas_threads):
    def get_thread_counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def run_check(started, resume):
        def wait_for_resume(y, distribution):
            started.set()
            assert resume.wait(timeout=120)
            return y.max()

        tc.check(model, replicates=19, statistics={"wait": wait_for_resume})

    model = tc.fit_matrix(*simulated.draw_dataset("gamma", 100, 2, 0), family="gamma")
    with ThreadPoolExecutor(2) as pool:
        checks = []
        for _ in range(2):
            started, resume = threading.Event(), threading.Event()
            checks.append((pool.submit(run_check, started, resume), resume))
            assert started.wait(timeout=120)
        assert get_thread_counts() == {1}
        for future, resume in checks:  # the first to start is the first to finish
            resume.set()
            future.result()
    assert get_thread_counts() == {2}


@pytest.mark.parametrize("progress", [True, False, None])
def test_a_progress_bar_without_a_terminal_appears_only_on_request(capsys, progress):
    run_blocks(ThreadRecorder(), np.arange(64), 10, 2, 0, 1, progress)
    assert ("/64" in capsys.readouterr().err) == bool(progress)
