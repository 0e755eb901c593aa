"""Observed against expected totals, overall and by group."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reports import parse_strict_json
from scipy import stats

import tailcheck as tc
from benchmarks.portfolios import draw_rows

TOTAL = ("total", "all")
LIMITS = ["ratio_low", "ratio_high"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return draw_rows(rng, "gamma", 2000).assign(weight=rng.integers(1, 4, 2000), exposure=rng.uniform(0.1, 1, 2000))


@pytest.fixture(scope="module")
def model(rows):
    return tc.fit("y ~ x + inside", rows, family="gamma", weights="weight", exposure="exposure")


@pytest.fixture(scope="module")
def report(model):
    return tc.check(model, by="outside", replicates=19)


def test_totals_match_their_definition(rows, model, report):
    table = report.balance
    assert list(table) == list(report.layers) and table.index.names == ["variable", "group"]
    assert table.index[0] == TOTAL and table.index.is_unique
    losses = pd.DataFrame({"observed": rows.y, "expected": model.distribution.mean}).mul(rows.weight, axis=0)
    for name in ("inside", "outside", "weight"):
        np.testing.assert_allclose(table.loc[name][list(losses)], losses.groupby(rows[name]).sum())
    for name, values in {"the fitted mean": model.distribution.mean, "exposure": rows.exposure}.items():
        np.testing.assert_allclose(table.loc[name][list(losses)], losses.groupby(pd.qcut(values, 10)).sum())
    np.testing.assert_allclose(table.loc[TOTAL][list(losses)], losses.sum())
    np.testing.assert_array_equal(table.pvalue < 0.05, (table.ratio_low > 1) | (table.ratio_high < 1))


@pytest.mark.parametrize("is_held_out", [False, True])
def test_intervals_match_the_sandwich_of_a_linear_model(is_held_out):
    rng = np.random.default_rng(1)
    training, validation = (draw_rows(rng, "gaussian", 3000).eval("y = y + 5") for _ in range(2))
    checked = validation if is_held_out else training
    model = tc.fit("y ~ x", training, family="gaussian")
    table = tc.check(model, by="outside", validation=validation if is_held_out else None, replicates=19).balance
    design, checked_design = (np.column_stack([np.ones(3000), part.x]) for part in (training, checked))
    coefficients = np.linalg.lstsq(design, training.y)[0]
    means, is_member = checked_design @ coefficients, checked.outside == "a"
    ratio = checked.y[is_member].sum() / means[is_member].sum()
    direct = is_member * (checked.y - ratio * means)
    indirect = -ratio * (is_member @ checked_design @ np.linalg.pinv(design)) * (training.y - design @ coefficients)
    influences = np.concatenate([direct, indirect]) if is_held_out else direct + indirect
    error = stats.norm.ppf(0.975) * np.linalg.norm(influences) / means[is_member].sum()
    np.testing.assert_allclose(table.loc[("outside", "a"), LIMITS] - ratio, [-error, error], rtol=1e-3)


def test_a_layer_from_zero_has_about_the_interval_of_the_total(rows):
    model = tc.fit("y ~ x + inside", rows, family="lognormal", dispersion_formula="~ x")
    report = tc.check(model, layers=[(0, np.inf)], replicates=19)
    total, layer = report.balance.loc[TOTAL], report.layers.iloc[0]
    assert total.ratio == pytest.approx(layer.ratio)
    assert total.ratio_high - total.ratio_low == pytest.approx(layer.ratio_high - layer.ratio_low, rel=0.25)


def test_totals_that_the_fit_matches_raise_no_alarm():
    counts = draw_rows(np.random.default_rng(2), "poisson", 2000)
    counts.loc[counts.inside == "d", "y"] = 0
    model = tc.fit("y ~ x + inside", counts, family="poisson")
    table = tc.check(model, replicates=19).balance.loc[["total", "inside"]]
    np.testing.assert_allclose(table.ratio, 1, atol=1e-6)
    assert (table.pvalue.dropna() > 0.5).all() and table.loc[("inside", "d"), "expected"] == 0
    validation = draw_rows(np.random.default_rng(3), "poisson", 500)  # with claims in the level that had none
    assert tc.check(model, validation=validation, replicates=19).balance.observed.iloc[0] == validation.y.sum()


def test_a_group_without_claims_gets_the_exact_poisson_interval():
    groups = np.repeat(["a", "b"], 50)
    table = tc.check_predictions(1.0 * (groups == "a"), tc.Poisson(0.1), by={"g": groups}, replicates=19).balance
    assert list(table.loc[("g", "b"), [*LIMITS, "pvalue"]]) == pytest.approx([0, -np.log(0.025) / 5, 2 * np.exp(-5)])


def test_an_underpriced_group_is_printed_and_plotted(rows):
    shifted = rows.assign(y=rows.y * np.where(rows.outside == "c", 1.6, 1))
    report = tc.check(tc.fit("y ~ x + inside", shifted, family="gamma"), by="outside", replicates=19)
    assert report.balance.loc[("outside", "c"), "ratio_low"] > 1.25
    assert "outside: c" in str(report)
    assert report.plot("balance", Figure().add_subplot()).get_ylabel() == "outside"
    with pytest.raises(tc.InputError, match="Unknown balance variable 'age'"):
        report.plot("balance", Figure().add_subplot(), name="age")


def test_an_infinite_mean_has_no_interval():
    distribution = tc.GB2(1, 1, 1, 0.8)
    report = tc.check_predictions(distribution.rvs(200, rng=0), distribution, replicates=19)
    assert report.balance.expected.tolist() == [np.inf] and report.balance[LIMITS].isna().all(axis=None)
    assert parse_strict_json(report)["balance"][0]["expected"] is None
    with pytest.raises(tc.InputError, match="finite"):
        report.plot("balance", Figure().add_subplot())


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "zero_formula": "~ x"},
        {"family": "gamma", "positive_only": True, "censored_at": 3},
        {"family": "calibrated_gamma", "positive_only": True},
        {"family": "tweedie"},
    ],
    ids=lambda options: "-".join(options),
)
def test_other_models_add_up_the_recorded_responses(options):
    rows = draw_rows(np.random.default_rng(4), "tweedie", 600)
    rows["y"] = rows.y.clip(upper=options.get("censored_at"))
    table = tc.check(tc.fit("y ~ x + inside", rows, **options), replicates=19).balance
    assert table.observed.iloc[0] == pytest.approx(rows.y.sum())
    assert table.ratio.iloc[0] == pytest.approx(1, abs=0.1)
    assert ((table.ratio_low <= table.ratio) & (table.ratio <= table.ratio_high)).all()


def test_the_balance_is_stored_and_exported(report, tmp_path):
    report.save(tmp_path / "report.tailcheck")
    report.to_json(tmp_path / "report.json")
    copies = [pickle.loads(pickle.dumps(report)), *map(tc.load, tmp_path.iterdir())]
    for copy in copies:
        pd.testing.assert_frame_equal(copy.balance, report.balance)
    assert "inside: d" in report.to_html()


def test_a_comparison_has_each_family_s_balance(rows):
    comparison = tc.compare("y ~ x + inside", rows, families=["gamma", "lognormal"], replicates=19)
    pd.testing.assert_frame_equal(comparison.balance.loc["lognormal"], comparison.reports["lognormal"].balance)
    assert "The total of all rows" in str(comparison)
    assert len(comparison.plot("balance", Figure().add_subplot()).get_legend().get_texts()) == 2
