"""Losses in layers, the default line on the excess loss, the mean excess plot and the tail verdict."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reports import fit_and_check, parse_strict_json, simulate_frame
from scipy import stats

import tailcheck as tc
from benchmarks import simulated
from benchmarks.layers import add_flat_fee, compute_true_ratios
from tailcheck.cli.values import parse_layer_flag
from tailcheck.diagnostics.finding import Code

COLUMNS = ["observed", "expected", "ratio", "ratio_low", "ratio_high", "pvalue"]


@pytest.fixture(scope="module")
def exponential_y():
    return np.random.default_rng(0).exponential(size=1000)


def test_losses_match_their_definition(exponential_y):
    y, layers = exponential_y, [(1, 3), tc.Layer(attachment=2)]
    report = tc.check_predictions(y, tc.Gamma(1, 1), layers=layers, replicates=399)
    table = report.layers
    assert list(table) == COLUMNS and list(table.index) == ["1 to 3", "above 2"]
    np.testing.assert_allclose(table.observed, [(y.clip(1, 3) - 1).sum(), (y.clip(2) - 2).sum()])
    np.testing.assert_allclose(table.expected, 1000 * np.array([np.exp(-1) - np.exp(-3), np.exp(-2)]))
    assert report.replicates["layer above 2"].mean() == pytest.approx(table.expected.iloc[1], rel=0.03)
    assert parse_strict_json(report)["layers"][0] == {"layer": "1 to 3", **table.iloc[0]}
    assert "1 to 3" in str(report) and "<h2>Layers</h2>" in report.to_html()


def test_equal_losses_give_the_exact_poisson_interval(exponential_y):
    table = tc.check_predictions(exponential_y, tc.Gamma(1, 1), layers=(5, 5.000001), replicates=19).layers
    count = np.count_nonzero(exponential_y > 5)
    expected = stats.gamma.ppf([0.025, 0.975], [count, count + 1]) / (1000 * np.exp(-5))
    np.testing.assert_allclose(table[["ratio_low", "ratio_high"]].iloc[0], expected, rtol=0.01)


def test_layer_without_losses_has_an_upper_limit(exponential_y):
    model = tc.fit("y ~ 1", {"y": exponential_y}, family="gamma")
    table = tc.check(model, layers=[(12, 13), (1e6, np.inf)], replicates=39).layers
    assert list(table.observed) == list(table.ratio_low) == [0, 0] and table.pvalue.min() > 0.05
    assert table.ratio_high.iloc[0] * table.expected.iloc[0] == pytest.approx(-np.log(0.025))  # 3.69 full losses
    assert table.ratio_high.iloc[1] == np.inf


def test_infinite_expected_loss_is_said_and_not_tested():
    distribution = tc.GB2(1, 1, 1, 0.8)
    y = distribution.rvs(500, rng=0)
    report, default = (tc.check_predictions(y, distribution, layers=v, replicates=39) for v in ((5, np.inf), None))
    assert report.layers.expected.item() == np.inf and np.isnan(report.layers.pvalue.item())
    assert report.pvalue == default.pvalue and "infinite mean" in str(report)
    assert any("expects an infinite loss" in note for note in default.notes) and default.to_html()


def test_weighted_losses_are_totals():
    weights = np.resize([1.0, 4.0], 400)
    data = simulate_frame("gamma", 400, weights=weights).assign(w=weights)
    report = tc.check(tc.fit("y ~ g", data, family="gamma", weights="w"), layers=(0, np.inf), replicates=19)
    # The fitted means of a one-way layout add up to the weighted total, in any sample.
    np.testing.assert_allclose(report.layers.iloc[0, :5], [data.y @ weights] * 2 + [1] * 3, rtol=1e-3)
    assert any("multiplied by its weight" in note for note in report.notes)


def test_layer_of_a_rate_applies_to_the_rate():
    weights = np.resize([1.0, 4.0], 400)
    data = simulate_frame("poisson", 400, weights=weights).assign(w=weights)
    model = tc.fit("y ~ x", data, family="poisson", weights="w")
    table = tc.check(model, layers=(4, 6), replicates=19).layers
    assert table.observed.item() == pytest.approx((data.y.clip(4, 6) - 4) @ weights)
    assert table.expected.item() == pytest.approx(model.distribution.layer_mean(4 * weights, 6 * weights).sum())


@pytest.mark.parametrize("options", [{}, {"positive_only": True}, {"validation": simulate_frame("tweedie", 300, 1)}])
def test_replicates_use_the_rows_that_the_data_use(options):
    table = fit_and_check(simulate_frame("tweedie", 400), "tweedie", layers=[(0, 3), (5, 20)], **options).layers
    assert table.pvalue.min() > 0.01 and np.all((table.ratio_low < table.ratio) & (table.ratio < table.ratio_high))


def test_interval_covers_the_ratio_of_a_wrong_family():
    layers, covered = [(8.0, np.inf)], []
    truth = compute_true_ratios(layers, simulated.draw_design(np.random.default_rng(100), 10**5, 2)[1], 0.5**0.5)
    for seed in range(40):
        model = tc.fit_matrix(*simulated.draw_dataset("lognormal", 1000, 2, seed), family="gamma")
        row = tc.check(model, layers=layers, replicates=3, level=0.25).layers.iloc[0]
        covered.append(row.ratio_low < truth.item() < row.ratio_high < 1.5 * row.ratio_low)
    assert sum(covered) >= stats.binom.ppf(0.001, 40, 0.95)


def test_large_ratio_keeps_its_lower_limit_when_one_response_moves_the_fit():
    model = tc.fit("cost ~ age + health", tc.demo_data(), family="gamma", positive_only=True, rounding=None)
    row = tc.check(model, layers=(5_000, 50_000), replicates=19).layers.iloc[0]
    assert 1 < row.ratio_low < row.ratio


def test_comparison_has_layers_and_tail_verdicts():
    data, families = simulate_frame("lognormal", 3000), ["gamma", "lognormal"]
    comparison = tc.compare("y ~ x + g", data, families=families, layers={"top": (20, np.inf)}, replicates=99)
    gamma = comparison.reports["gamma"]
    assert gamma.layers.loc["top", "ratio_low"] > 1 and gamma.layers.loc["top", "pvalue"] <= 0.02
    assert comparison.table.loc["gamma", ["tail_pvalue", "tail_verdict"]].tolist() == [gamma.tail_pvalue, "misfit"]
    assert "Loss in each layer" in str(comparison) and "Loss in each layer" in comparison.to_html()


@pytest.mark.parametrize("layers", [[(5, 5)], [5, 10], "5:10", [(1, 2, 3)], [(np.nan, 2)], [(1, 2)] * 51])
def test_bad_layers_are_refused(exponential_y, layers):
    with pytest.raises(tc.InputError, match=r"layer|lower"):
        tc.check_predictions(exponential_y, tc.Gamma(1, 1), layers=layers)


def test_layer_flag():
    assert [parse_layer_flag(text) for text in ("5:1e3", "5:", "5:inf")] == [(5, 1000), (5, np.inf), (5, np.inf)]
    for text in ("5", "10:5", "5,000:9,000", ":5", "nan:5"):
        with pytest.raises(tc.InputError, match="--layer"):
            parse_layer_flag(text)


def test_default_line_is_for_amounts_alone(exponential_y):
    report = tc.check_predictions(exponential_y, tc.Gamma(1, 1), replicates=19)
    content, threshold = parse_strict_json(report)["excess_loss"], np.sort(exponential_y)[949]
    expected = [threshold, (exponential_y - threshold).clip(0).sum(), 1000 * np.exp(-threshold)]
    np.testing.assert_allclose([content[key] for key in ("threshold", "observed", "expected")], expected)
    assert sum(line.startswith("- Loss above") and line.endswith(".") for line in str(report).splitlines()) == 1
    assert report.layers.empty and list(report.layers) == COLUMNS
    counts = fit_and_check(simulate_frame("poisson", 300), "poisson", replicates=19)
    assert "Loss above" not in str(counts)
    with pytest.raises(tc.InputError, match="needs amounts"):
        counts.plot("mean_excess")


@pytest.mark.parametrize("row_count", [200, 5000])
def test_mean_excess_curves_match_their_definition(row_count):
    means = np.random.default_rng(0).lognormal(size=row_count)
    y = np.random.default_rng(1).exponential(means)
    report = tc.check_predictions(y, tc.Gamma(means, 1), replicates=19)
    observed, expected = report.plot("mean_excess", Figure().add_subplot()).lines
    thresholds = observed.get_xdata()
    np.testing.assert_allclose(observed.get_ydata(), [y[y > u].mean() - u for u in thresholds])
    probabilities = np.exp(-thresholds[:, None] / means)
    np.testing.assert_allclose(expected.get_ydata(), probabilities @ means / probabilities.sum(axis=1), rtol=0.02)


def test_default_line_starts_below_a_limit(exponential_y):
    model = tc.fit("y ~ 1", {"y": exponential_y.clip(max=2)}, family="gamma", censored_at=2)
    content = parse_strict_json(tc.check(model, replicates=19))["excess_loss"]
    assert content["expected"] == pytest.approx(model.distribution.layer_mean(content["threshold"], 2).sum())


def test_heap_does_not_move_the_tail_pvalue_of_true_predictions():
    y = np.random.default_rng(0).gamma(2, 0.5, 5000)
    plain, heaped = (
        tc.check_predictions(v, tc.Gamma(1, 0.5), layers=(3, 9), replicates=99) for v in (y, add_flat_fee(y))
    )
    assert heaped.verdict == "misfit" and heaped.tail_pvalue == plain.tail_pvalue
    assert heaped.tail_verdict == "no_misfit_found" and "the upper tail shows no misfit" in heaped.headline
    assert parse_strict_json(heaped)["tail_verdict"] == "no_misfit_found"


@pytest.mark.parametrize("truth, low, high", [("gamma", 0, 3), ("lognormal", 10, 10)])
def test_heap_condemns_a_fitted_tail_only_if_it_is_wrong(truth, low, high):
    frames = (simulate_frame(truth, 3000, seed) for seed in range(10))
    reports = [fit_and_check(data.assign(y=add_flat_fee(data.y)), "gamma", replicates=39) for data in frames]
    assert all(report.verdict == "misfit" for report in reports)
    assert low <= sum(report.tail_verdict == "misfit" for report in reports) <= high


def test_headline_says_that_only_the_large_values_are_wrong():
    y = stats.gamma.ppf(np.arange(0.5, 2000) / 2000, 2, scale=0.5)
    report = tc.check_predictions(np.where(y > 2, 2 * y - 2, y), tc.Gamma(1, 0.5), replicates=99)
    assert report.tail_verdict == "misfit" and report.record.diagnosis.contrast.code is Code.BODY_PASSES
    assert report.headline.endswith("the small values show no misfit.")


def test_binary_response_has_no_tail_verdict():
    assert fit_and_check(simulate_frame("bernoulli", 200), "bernoulli", replicates=19).tail_verdict == "inconclusive"


def test_calibrated_layers_are_out_of_fold_and_survive_saving(tmp_path):
    model = tc.calibrate(tc.fit("y ~ x", simulate_frame("lognormal", 800), family="gamma"))
    report = tc.check(model, layers=(8, 30), replicates=19)
    assert (
        "Loss in layer, out of fold" in str(report)
        and report.layers.ratio_low.item() < 1 < report.layers.ratio_high.item()
    )
    report.save(tmp_path / "report")
    assert tc.load(tmp_path / "report").to_json() == report.to_json()
    model.save(tmp_path / "model")
    intervals = [
        m.predict(pd.DataFrame({"x": [1]})).interval("ppf", 0.99) for m in (model, tc.load(tmp_path / "model"))
    ]
    np.testing.assert_array_equal(*intervals)
