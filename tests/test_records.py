"""Results are plain data, statistics plug in through one interface, and files are written atomically."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from reports import fit_and_check, simulate_frame

import tailcheck as tc
from tailcheck.diagnostics import statistic_set
from tailcheck.diagnostics.estimates import LazyEstimates
from tailcheck.diagnostics.statistics import STATISTICS
from tailcheck.diagnostics.statistics.base import Output, Statistic, Values
from tailcheck.storage.atomic import write_atomic


def assert_plain_data(value):
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        assert value.__dataclass_params__.frozen
        children = list(vars(value).values())
    elif isinstance(value, LazyEstimates):
        children = value.materialize()
    elif isinstance(value, dict):
        children = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        children = value
    else:
        assert isinstance(value, str | int | float | np.ndarray | pd.Index | None), type(value)
        assert not isinstance(value, np.ndarray) or value.dtype.kind in "fiub"
        return
    for child in children:
        assert_plain_data(child)


@pytest.mark.parametrize(("truth", "family"), [("lognormal", "gamma"), ("negative_binomial", "poisson")])
def test_records_are_frozen_plain_data(truth, family):
    data = simulate_frame(truth, 600)
    options = {"statistics": {"maximum": lambda y, distribution: y.max()}, "order": "t", "thresholds": [9]}
    assert_plain_data(fit_and_check(data, family, replicates=39, **options).record)
    assert_plain_data(fit_and_check(data[:300], family, replicates=39, validation=data[300:]).record)
    assert_plain_data(tc.compare("y ~ x", data, families=[truth, family], replicates=19).record)


class SquaredResponse(Statistic):
    def __init__(self, context):
        self.outputs = [Output("squares", two_sided=False)]

    def create_sums(self, replicate_count):
        return np.zeros(replicate_count)

    def add_tile(self, sums, tile):
        sums += (tile.sample.y**2).sum(axis=1)

    def compute_values(self, sums, block):
        return [Values(sums)]


def test_a_new_statistic_is_one_class_and_one_registry_line(monkeypatch):
    monkeypatch.setattr(statistic_set, "STATISTICS", [SquaredResponse, *STATISTICS])
    data = simulate_frame("gamma", 5000)
    report = fit_and_check(data, "gamma", replicates=39, statistics={"custom": lambda y, distribution: y @ y})
    assert report.checks["squares"].value == pytest.approx(data.y @ data.y)
    np.testing.assert_allclose(report.replicates["squares"], report.replicates["custom"])


@pytest.mark.parametrize(("content", "expected"), [("é\r\n", b"\xc3\xa9\r\n"), (b"\x00\xff", b"\x00\xff")])
def test_write_atomic_replaces_the_content_and_keeps_the_mode(tmp_path, content, expected):
    path = tmp_path / "output"
    path.touch(mode=0o600)
    write_atomic(path, content)
    assert (path.read_bytes(), path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (expected, 0o600, [path])
