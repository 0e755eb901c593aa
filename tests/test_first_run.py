"""The notice that kernels are compiling, and the second process that shares the work."""

import io
import os
import pkgutil
import subprocess
import sys
from itertools import chain

import pytest

from benchmarks.usual_kernels import list_usual_kernels
from tailcheck.cli import precompilation
from tailcheck.numerics import cache_misses
from tailcheck.numerics.numba_compiler import format_types


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def reset_notice():
    cache_misses.show_compile_notice.cache_clear()
    yield
    cache_misses.show_compile_notice.cache_clear()


@pytest.mark.parametrize("stream, line_count", [(Terminal(), 1), (io.StringIO(), 0)], ids=["terminal", "pipe"])
def test_a_terminal_is_told_once(stream, line_count, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    for name in ("first", "second"):
        cache_misses.report_cache_miss(name)
    assert stream.getvalue().count("compiling") == line_count


def test_one_worker_starts_for_usual_kernels_and_is_stopped(monkeypatch, capsys):
    workers, start_process = [], subprocess.Popen
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: workers.append(start_process(*a, **k)) or workers[-1])
    with precompilation.compile_in_background(always_notify=True):
        cache_misses.report_cache_miss("a kernel that the demo does not use")
        assert not workers
        for name, _ in 2 * precompilation.read_usual_kernels()[0]:
            cache_misses.report_cache_miss(name)
    [worker] = workers
    assert worker.returncode is not None and not cache_misses.listeners
    assert "compiling" in capsys.readouterr().err


def test_the_usual_kernels_are_those_that_run():
    groups = precompilation.read_usual_kernels()
    listed = [sorted(map(" ".join, group)) for group in groups]
    assert listed == list(map(sorted, list_usual_kernels())), "Run: python -m benchmarks.usual_kernels"
    for name, types in chain(*groups):
        precompilation.load_kernel(name, types)
        assert types in map(format_types, pkgutil.resolve_name(name).signatures)
