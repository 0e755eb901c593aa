"""The pickles and the JSON of tailcheck 0.1.0 open, with the results that it gave for them."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import tailcheck as tc

DIRECTORY = Path(__file__).parent / "fixtures" / "v0_1_0"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
EDGE_CASES = json.loads((DIRECTORY / "edge_cases" / "expected.json").read_text())
NEW_ROWS = pd.DataFrame(EXPECTED["new_rows"])
MODELS = EXPECTED["models"] | {f"edge_cases/{name}": values for name, values in EDGE_CASES["models"].items()}


def load_fixture(name):
    if "glum" in name and not os.environ.get("TAILCHECK_REQUIRE_GLUM"):
        pytest.importorskip("glum", reason="glum is not installed: its dependency tabmat has no build for Python 3.15")
    return tc.load(DIRECTORY / f"{name}.pkl", trusted=True)


def assert_tables_equal(result, tables):
    """Later releases may add columns."""
    for name, split in tables.items():
        expected = pd.DataFrame(split["data"], columns=split["columns"])
        frame = result.to_frame() if name == "to_frame" else getattr(result, name)
        assert json.loads(json.dumps(frame.index.tolist())) == split["index"]
        actual = frame[expected.columns].set_axis(expected.index)
        assert_frame_equal(actual, expected, check_dtype=False, check_column_type=False, rtol=1e-12, obj=name)


def assert_report_equal(report, expected):
    assert (report.verdict, report.pvalue) == (expected["verdict"], expected["pvalue"])
    assert (report.failed_refits, report.residuals.tolist()) == (expected["failed_refits"], expected["residuals"])
    assert_tables_equal(report, expected["tables"])
    assert report.headline[:20] == expected["text"][:20]


def assert_json_superset(actual, expected):
    """Sentences may be reworded."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"versions", "headline", "notes", "next"}:
            assert_json_superset(actual[key], expected[key])
        assert actual.keys() >= expected.keys()
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_json_superset(*pair)
    else:
        assert actual == (approx(expected, rel=1e-12) if isinstance(expected, float) else expected)


def test_every_pickle_has_expected_results():
    names = {name for kind in ("models", "reports", "comparisons") for name in EXPECTED[kind]}
    assert {path.stem for path in DIRECTORY.glob("*.pkl")} == names


@pytest.mark.parametrize("name", [name for name in MODELS if name != "lognormal_weights"])
def test_a_model_gives_its_stored_results(name, tmp_path):
    model, expected = load_fixture(name), MODELS[name]
    for attribute in ("family", "link", "notes", "dispersion", "power", "loglik", "deviance"):
        value = expected[attribute]
        assert getattr(model, attribute) == (approx(value, rel=1e-9) if isinstance(value, float) else value), attribute
    assert model.coefficients.to_dict() == approx(expected["coefficients"], rel=1e-13)
    assert model.residuals().tolist() == approx(expected["residuals"], abs=1e-9)
    assert tc.check(model, replicates=19).failed_refits == 0

    rows = NEW_ROWS[expected["matrix_columns"]].to_numpy() if expected["matrix_columns"] else NEW_ROWS
    model.save(tmp_path / "model.tailcheck")
    for version in (model, tc.load(tmp_path / "model.tailcheck", trusted="pipeline" in name or "patsy" in name)):
        prediction = version.predict(rows)
        assert np.broadcast_to(prediction.mean, len(rows)) == approx(expected["predicted_mean"], rel=1e-12)
        assert np.broadcast_to(prediction.variance, len(rows)) == approx(expected["predicted_variance"], rel=1e-12)
        assert prediction.sf(4) == approx(expected["predicted_sf_at_4"], rel=1e-11)


def test_a_weighted_lognormal_model_is_refitted():
    model = load_fixture("lognormal_weights")
    assert "refitted from its rows" in model.notes[-1]
    rows = model._bound.observations.data.frame
    expected = tc.fit("cost ~ age + region", rows, family="lognormal", weights="weight", dispersion="ml")
    assert model.predict(NEW_ROWS).mean == approx(expected.predict(NEW_ROWS).mean, rel=1e-7)
    assert model.predict(NEW_ROWS, weights=3).mean == approx(model.predict(NEW_ROWS, weights=1).mean, rel=1e-12)


def test_a_migrated_model_is_checked_as_a_new_fit_is():
    model = load_fixture("gamma_weights")
    rows = model._bound.observations.data.frame
    expected = tc.fit("cost ~ age + region", rows, family="gamma", weights="weight", dispersion="ml")
    reports = [tc.check(version, replicates=39, by="score") for version in (model, expected)]
    assert_frame_equal(reports[0].to_frame(), reports[1].to_frame(), rtol=1e-4)
    assert reports[0].record.model.options["dispersion"] == "ml"


def test_the_unused_names_are_not_saved_again():
    assert b"Patient 0" in (DIRECTORY / "unused_names.pkl").read_bytes()
    model = pickle.loads(pickle.dumps(load_fixture("unused_names")))
    assert sorted(model._bound.observations.data.frame) == ["age", "cost", "region"]


def test_a_formula_that_mixes_rows_opens_but_does_not_predict(tmp_path):
    model = load_fixture("edge_cases/mixed_rows")
    assert model.coefficients.to_dict() == approx(EDGE_CASES["mixed_rows_coefficients"], rel=1e-13)
    model.save(tmp_path / "model.tailcheck", include_data=True)
    loaded = tc.load(tmp_path / "model.tailcheck", trusted=True)
    assert str(tc.check(loaded, replicates=19)) == str(tc.check(model, replicates=19))
    with pytest.raises(tc.InputError, match=r"cannot read new rows.*age\.rank"):
        loaded.predict(NEW_ROWS)


def test_containers_and_distributions_open():
    content = load_fixture("edge_cases/container")
    (model, report), distributions = content["pair"], content["distributions"]
    assert (model.family, report.verdict, content["label"]) == ("gamma", content["verdict"], "unchanged")
    assert content["threshold"] == tc.Quantile(0.9)
    for distribution, expected in zip(distributions, EDGE_CASES["distribution_sf_at_2"], strict=True):
        assert distribution.sf(2) == approx(expected, rel=1e-12)


def test_the_results_of_known_distributions_open():
    content = load_fixture("edge_cases/known_results")
    successes, reference, exceedances = content["poisson_binomial"], content["reference"], content["exceedances"]
    assert successes.pmf([0, 1, 2, 3, 4]) == approx([0, 0.4, 0.5, 0.1, 0])  # of the probabilities 0, 1, 0.2 and 0.5
    assert reference.table.to_dict("split") == content["reference_table"]
    assert str(reference).startswith("Residuals when this inverse Gaussian model is right\n90 rows, 39 replicates")
    assert len(reference.plot().axes) == 5
    assert (exceedances.observed, exceedances.expected, exceedances.p_greater) == approx((3, 1.5, 0.125))


@pytest.mark.parametrize("name", EXPECTED["reports"])
def test_a_report_gives_its_stored_results(name):
    report = load_fixture(name)
    assert_report_equal(report, EXPECTED["reports"][name])
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_a_comparison_gives_its_stored_results():
    comparison, expected = load_fixture("comparison"), EXPECTED["comparisons"]["comparison"]
    assert (comparison.best, comparison.skipped) == (expected["best"], expected["skipped"])
    assert_tables_equal(comparison, expected["tables"])
    for family, report in expected["reports"].items():
        assert_report_equal(comparison.reports[family], report)
    assert str(pickle.loads(pickle.dumps(comparison))) == str(comparison)


@pytest.mark.parametrize("name", ["report", "comparison"])
def test_todays_exports_are_supersets(name):
    result = load_fixture(name)
    assert_json_superset(json.loads(result.to_json()), json.loads((DIRECTORY / f"{name}.json").read_text()))
    assert "<img" in result.to_html()


def test_the_json_of_a_report_and_of_a_comparison_opens():
    report, expected = tc.load(DIRECTORY / "report.json"), EXPECTED["reports"]["report"]
    assert (report.verdict, report.pvalue, report.notes) == (expected["verdict"], expected["pvalue"], expected["notes"])
    tables = expected["tables"]
    assert_tables_equal(report, {name: tables[name] for name in ("exceedances", "extremes")})
    assert_tables_equal(report, {"checks": tables["to_frame"]})
    assert str(report).startswith(report.headline) and "own 90% quantile" in str(report)
    with pytest.raises(AttributeError, match="save"):
        report.plot()

    comparison, expected = tc.load(DIRECTORY / "comparison.json"), EXPECTED["comparisons"]["comparison"]
    assert_tables_equal(comparison, {name: expected["tables"][name] for name in comparison.tables})
    assert comparison.reports["gamma"].pvalue == expected["reports"]["gamma"]["pvalue"]
