"""Saved models, reports and comparisons: what they reproduce and what they contain."""

import copy
import io
import json
import pickle
import pickletools
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import tailcheck as tc
from tailcheck.diagnostics import combined_test
from tailcheck.families import FAMILIES
from tailcheck.storage.files import read_object, serialize_object

TERMS = "bs(age, df=4) + scale(years) * region + C(copies)"
PREDICT_SCRIPT = """
import json, pathlib, sys, pandas as pd, tailcheck as tc
directory = pathlib.Path(sys.argv[1])
rows = pd.read_pickle(directory / "rows.pkl")
predictions = {path.stem: tc.load(path).predict(rows) for path in directory.glob("*.tailcheck")}
print(json.dumps({name: [p.mean.tolist(), p.sf(2).tolist()] for name, p in predictions.items()}))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.tailcheck"


@pytest.fixture
def patients(claims):
    """Rows with identifying labels, an unused column of names, and one missing value."""
    table = claims.assign(name=[f"Name {index}" for index in claims.index], age=claims.age.mask(claims.index == 7))
    return table.rename(index="Label ({})".format)


def reload(value, path, **options):
    value.save(path, **options)
    return tc.load(path)


def read_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


def read_pickled_members(value):
    [content] = [argument for _, argument, _ in pickletools.genops(pickle.dumps(value)) if isinstance(argument, bytes)]
    return read_members(content)


def test_every_family_predicts_the_same_in_a_new_process(claims, tmp_path):
    expected = {}
    for name, family in FAMILIES.items():
        options = {"trials": 30} if family.weight_role == "trials" else {}
        model = tc.fit(f"{'visits' if family.discrete else 'cost'} ~ {TERMS}", claims, family=name, **options)
        model.save(tmp_path / f"{name}.tailcheck")
        prediction = model.predict(claims[:20])
        expected[name] = [prediction.mean, prediction.sf(2)]
    claims[:20].to_pickle(tmp_path / "rows.pkl")
    output = subprocess.run([sys.executable, "-c", PREDICT_SCRIPT, tmp_path], capture_output=True, check=True).stdout
    actual = json.loads(output)
    assert actual.keys() == FAMILIES.keys()
    for name in FAMILIES:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("cost ~ age + region", {"family": "gamma", "weights": "years", "frequencies": "copies"}),
        ("cost ~ age + I(2 * age)", {"family": "lognormal", "dispersion_formula": "~ region"}),
        ("visits ~ age", {"family": "negative_binomial", "exposure": "years", "positive_only": True}),
        ("visits ~ age", {"family": "negative_binomial", "zero_formula": "~ years"}),
        ("cost ~ age", {"family": "calibrated_gamma"}),
        ("cost ~ C(np.floor(age * 1.5))", {"family": "gamma"}),
        ("I(visits * (region == 'east')) ~ region", {"family": "poisson"}),
    ],
)
def test_a_loaded_model_equals_the_original(patients, path, formula, options):
    model, rows = tc.fit(formula, patients, **options), patients[:5]
    loaded = reload(model, path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal([loaded.loglik, loaded.deviance], [model.loglik, model.deviance])
    assert_frame_equal(loaded.summary(), model.summary(), rtol=1e-9)
    assert_series_equal(reload(loaded, path).coefficients, model.coefficients, check_exact=True)
    assert np.array_equal(loaded.predict(rows).interval("sf", 3), model.predict(rows).interval("sf", 3))
    assert np.array_equal(pickle.loads(pickle.dumps(loaded)).predict(rows).sf(3), model.predict(rows).sf(3))

    loaded = reload(model, path, include_data=True)
    assert loaded.notes == model.notes
    assert_series_equal(loaded.residuals(), model.residuals(), check_exact=True)
    assert tc.check(loaded, replicates=19).to_json() == tc.check(model, replicates=19).to_json()


def test_a_model_without_rows_refuses_what_needs_them(claims, path):
    loaded = reload(tc.fit("cost ~ age", claims, family="gamma"), path)
    for action in (lambda: tc.check(loaded), loaded.residuals, lambda: loaded.save(path, include_data=True)):
        with pytest.raises(tc.InputError, match="without its rows"):
            action()


def test_a_default_save_of_a_million_rows_is_small_and_has_no_row(path):
    rng, row_count = np.random.default_rng(0), 1_000_000
    table = pd.DataFrame({"x": rng.normal(size=row_count), "y": rng.gamma(2, size=row_count)})
    table = table.assign(g=rng.integers(0, 8, row_count), w=rng.uniform(1, 2, row_count))
    model = tc.fit("y ~ scale(x) + C(g)", table, family="gamma", weights=table.w.to_numpy())
    assert model.distribution.shape == model.leverage.shape == (row_count,)  # fills the caches
    model.save(path)
    content = read_members(path.read_bytes())
    assert path.stat().st_size < len(content) + 10_000 < 100_000
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(content, np.uint8), 8)
    assert not np.isin(windows.copy().view(np.uint64), table[["x", "y", "w"]].to_numpy().view(np.uint64)).any()


def test_a_default_save_has_no_row_label(patients, path):
    model = tc.fit("cost ~ age", patients, family="gamma")
    assert model.notes == ["1 row with missing values in 'age' was left out (first: row 'Label (7)')."]
    assert reload(model, path).notes == ["1 row with missing values in 'age' was left out."]
    assert b"Label" not in read_members(path.read_bytes())


def test_an_unused_column_never_leaves_the_process(patients, path, monkeypatch):
    model = tc.fit("cost ~ age + region", patients, family="gamma", weights="years")
    model.save(path, include_data=True)
    assert b"Label (3)" in (content := read_members(path.read_bytes())) and b"Name 3" not in content
    comparison = tc.compare("cost ~ age", patients, families=["gamma"], replicates=19)
    for value in (model, comparison, comparison.leader):
        assert b"Name 3" not in read_pickled_members(value)
    assert b"Name 3" not in pickle.dumps(model.predict(patients[:5]))

    jobs, run_blocks = [], combined_test.run_blocks
    monkeypatch.setattr(combined_test, "run_blocks", lambda job, *rest: jobs.append(job) or run_blocks(job, *rest))
    tc.check(model, replicates=19)
    assert b"Name 3" not in pickle.dumps(jobs[0])  # what Dask sends to its workers


def test_a_pickle_names_only_the_public_entry_point(claims):
    model = tc.fit("cost ~ age", claims, family="gamma")
    for value in (model, tc.check(model, replicates=19)):
        names = [argument for _, argument, _ in pickletools.genops(pickle.dumps(value)) if isinstance(argument, str)]
        assert [name for name in names if "tailcheck" in name] == ["tailcheck"] and "load" in names


@pytest.mark.parametrize("copy_object", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_the_unused_columns(claims, copy_object):
    model = tc.fit("cost ~ age", claims, family="gamma")
    report = tc.check(model, by="region", replicates=19)
    assert str(tc.check(copy_object(model), by="region", replicates=19)) == str(copy_object(report)) == str(report)


def test_a_loaded_report_and_comparison_export_the_same(patients, path):
    model = tc.fit("cost ~ age", patients, family="gamma")
    report = tc.check(model, replicates=39, by="region", thresholds=[900, tc.Quantile(0.9)])
    loaded = reload(report, path)
    assert (str(loaded), loaded.to_json(), loaded.to_html()) == (str(report), report.to_json(), report.to_html())
    assert_frame_equal(loaded.extremes, report.extremes, check_exact=True)
    comparison = tc.compare("cost ~ age", patients, families=["gamma", "lognormal"], replicates=19)
    loaded = reload(comparison, path)
    assert (str(loaded), loaded.to_json()) == (str(comparison), comparison.to_json())
    assert np.array_equal(*(value.recommended.predict(patients[:3]).mean for value in (loaded, comparison)))
    with pytest.raises(tc.InputError, match="without its rows"):
        loaded.recommended.residuals()
    assert_series_equal(
        pickle.loads(pickle.dumps(comparison)).recommended.residuals(), comparison.recommended.residuals()
    )


def test_the_covariance_of_many_levels_is_stored_as_a_triangle(path):
    rng = np.random.default_rng(1)
    table = {"y": rng.gamma(2, size=10_000), "x": rng.normal(size=10_000), "g": np.arange(10_000) % 1_000}
    model = tc.fit("y ~ x + C(g)", table, family="gamma")
    assert_frame_equal(reload(model, path).covariance, model.covariance, rtol=1e-9, atol=1e-15)
    assert path.stat().st_size < 4.2e6 + 99 * 1_002 * 8  # with the estimates of 99 replicates


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(["a", None, "é"]),
        pd.Series(["a", 2, 3.5], dtype=object),
        pd.Series([1, None, 3], dtype="Int32"),
        pd.Series([0.5, None, 3], dtype="double[pyarrow]"),
        pd.Series([True, False, True]),
        pd.Series(pd.Categorical(["b", "a", None], ["b", "a"], ordered=True)),
        pd.Series(pd.cut([1, 2, 3], 3)),
        pd.Series(pd.date_range("2020-03-28", periods=3)),
        pd.Series(pd.date_range("2020-03-28", periods=3, tz="Europe/Zurich")),
        pd.Series(pd.date_range("2020-03-28", periods=3).date),
        pd.Series(pd.period_range("2020-01", periods=3, freq="M")),
        pd.Series(pd.to_timedelta([1, 2, 3], "D")),
    ],
    ids=lambda values: str(values.dtype),
)
def test_columns_and_labels_keep_their_dtype(values):
    for index in (pd.Index(values, name="key"), pd.MultiIndex.from_arrays([values, [1, 2, 3]], names=["a", None])):
        frame = pd.DataFrame({"values": values, 3: 1.0}).set_axis(index)
        assert_frame_equal(read_object(io.BytesIO(serialize_object(frame)), "frame", trusted=False), frame)


@pytest.mark.parametrize(
    "distribution",
    [tc.LogNormal([1, 2], 0.5), tc.Binomial(0.3, [4, 5]), tc.Tweedie([1, 2], 1, 1.5).positive(), tc.Poisson(2)],
    ids=repr,
)
def test_distributions_are_storable(distribution):
    loaded = read_object(io.BytesIO(serialize_object(distribution)), "distribution", trusted=False)
    assert repr(loaded) == repr(distribution) and np.array_equal(loaded.sf(2), distribution.sf(2))
