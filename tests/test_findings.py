"""Each simulated fault must be reported as the cause, and none of its side effects."""

import re

import numpy as np
import pandas as pd
import pytest
from reports import (
    fit_and_check,
    get_cause,
    get_findings,
    get_steps,
    get_unwrapped_text,
    parse_strict_json,
    simulate_frame,
)
from scipy import stats

import tailcheck as tc
from benchmarks import simulated
from tailcheck.data import DEMO_FORMULA
from tailcheck.diagnostics.finding import Code
from tailcheck.diagnostics.heaps import find_heaps
from tailcheck.reporting import text


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_rand_costs_read_in_the_designed_order(rand):
    model = tc.fit(DEMO_FORMULA, rand, family="gamma", positive_only=True)
    printed = get_unwrapped_text(tc.check(model, thresholds=[5000], replicates=199))
    parts = [
        "the upper tail is heavier than gamma allows, though the tail ratios point both ways",
        "gamma, log link, 4,451 rows, dispersion 1.67 (ML; Pearson 13.4), 199 refits",
        "Above observed expected",
        "Check value a correct model gives",
        "11 of 4,451 rows exceed 5,000, where 0.74 are expected",
        "The excess is spread over many rows",
        "The ML dispersion (1.67) and Pearson's (13.4) disagree",
        'data, family="auto", positive_only=True)',
    ]
    offsets = [printed.index(part) for part in parts]
    assert printed.startswith("Misfit (p = ") and offsets == sorted(offsets)


def test_a_light_tail_is_called_light(rng):
    data = simulate_frame("gamma", 1500)
    report = fit_and_check(data.assign(y=np.exp(data.eta) * rng.weibull(2.5, 1500)), "gamma")
    assert (get_cause(report).code, get_cause(report).is_high) == (Code.UPPER_TAIL, False)
    assert (
        get_findings(report)[Code.UPPER_TAIL].is_high is False and get_findings(report)[Code.SKEWNESS].is_high is False
    )
    assert "the upper tail is lighter" in report.headline and "overstates" in get_unwrapped_text(report)


def test_few_moderate_exceedances_do_not_make_a_heavy_tail_light():
    y = stats.t(3).ppf(np.arange(1, 801) / 801)
    report = fit_and_check(pd.DataFrame({"y": y}), "gaussian", "y ~ 1")
    assert report.exceedances.ratio_high.iloc[0] < 1
    assert get_cause(report).code is Code.BOTH_TAILS and get_findings(report)[Code.UPPER_TAIL].is_high
    assert list(get_steps(report)) == [Code.USE_OTHER_LIBRARY]  # no heavier family has negative responses


@pytest.mark.parametrize("rows", [200, 2000])
@pytest.mark.parametrize(("factor", "side"), [(1000, "larger"), (1e-12, "smaller")])
def test_one_outlier_is_the_cause_and_the_tail_is_not(factor, side, rows):
    data = simulate_frame("gamma", rows).rename(index="policy {}".format)
    data.loc["policy 7", "y"] *= factor
    report = fit_and_check(data, "gamma")
    assert f"row policy 7 is far {side}" in report.headline and "policy 7" in report.next_step
    assert get_cause(report).row_indices == (7,) and Code.UPPER_TAIL not in get_findings(report)


@pytest.mark.parametrize("replicates", [39, 199])
def test_several_outliers_are_not_reported_as_one(replicates):
    y = stats.norm.ppf(np.arange(1, 1001) / 1001)
    y[[3, 5]] = 9, 8
    report = tc.check_predictions(y, tc.Gaussian(0, 1), replicates=replicates)
    assert "row 3 (y 9, mean 0) and row 5 (y 8, mean 0)" in get_unwrapped_text(report)
    assert get_findings(report)[Code.IMPROBABLE_ROWS].row_indices == (3, 5)
    assert not {Code.HIGH_OUTLIER, Code.MANY_ROWS} & set(get_findings(report))


def test_an_omitted_square_comes_before_the_tail_that_it_inflates():
    data = simulate_frame("gamma", 1500)
    report = fit_and_check(data.assign(y=data.y * np.exp(0.3 * data.x**2)), "gamma")
    assert (get_cause(report).code, get_cause(report).names) == (Code.TREND, ("x",))
    codes = list(get_findings(report))
    assert codes.index(Code.STRUCTURE_FIRST) < codes.index(Code.UPPER_TAIL)
    assert get_steps(report)[Code.REFIT].names == ("s(x)",)


def test_an_outlier_from_a_missed_curve_does_not_hide_the_curve():
    for seed in range(10):
        report = fit_and_check(simulate_frame("gamma", 200, seed).eval("y = y * exp(0.5 * x * x)"), "gamma")
        assert report.checks["trend"].flagged and {Code.TREND, Code.STRUCTURE_WITH_OUTLIER} & set(get_findings(report))


def test_a_column_outside_the_model_is_to_be_added():
    data = simulate_frame("gamma", 1000)
    report = fit_and_check(data.assign(y=data.y * np.exp(0.15 * data.z)), "gamma", by="z")
    assert get_cause(report).names == ("z",) and "Add it to the model." in get_unwrapped_text(report)


def test_a_changing_spread_names_its_group(rng):
    data = simulate_frame("gamma", 1000)
    data["y"] = simulated.draw_response(rng, "gamma", data.eta, weights=np.where(data.g == "a", 4, 1))
    report = fit_and_check(data, "gamma")
    assert (get_cause(report).code, get_cause(report).names) == (Code.SPREAD_TREND, ("g",))
    assert re.search(r"standard deviation is 0\.\d\d where g is a and 1\.\d\d", get_unwrapped_text(report))


def test_correlated_rows_are_not_sent_to_another_family(rng):
    data = simulate_frame("gaussian", 500)
    data["y"] = data.eta + np.convolve(rng.normal(size=502), [1, 1, 1], "valid")
    report = fit_and_check(data, "gaussian", order="t")
    assert get_cause(report).code is Code.SERIAL
    assert Code.MODEL_DEPENDENCE in get_steps(report) and Code.COMPARE_FAMILIES not in get_steps(report)


def test_overdispersion_leads_and_points_to_the_negative_binomial():
    report = fit_and_check(simulate_frame("negative_binomial", 1500), "poisson")
    assert get_cause(report).code is Code.SPREAD and get_findings(report)[Code.SPREAD].is_high
    assert get_steps(report)[Code.REFIT].options["family"] == "negative_binomial"


def test_extra_zeros_are_counted(rng):
    data = simulate_frame("poisson", 1000)
    data["y"] *= rng.random(1000) > 0.2
    model = tc.fit("y ~ x + g", data, family="poisson")
    expected = stats.poisson(model.distribution.mean).pmf(0).sum()
    zeros = get_findings(tc.check(model, replicates=199))[Code.ZEROS].ratio
    assert (zeros.observed, zeros.expected) == pytest.approx(((data.y == 0).sum(), expected))


def test_missing_zeros_point_to_positive_only():
    report = fit_and_check(simulate_frame("poisson", 1000).query("y > 0"), "poisson")
    assert get_cause(report).code is Code.MISSING_ZEROS and list(get_steps(report)) == [Code.USE_POSITIVE_ONLY]


@pytest.mark.parametrize(("factor", "side"), [(1.4, "low"), (0.7, "high")])
def test_a_shift_of_level_is_not_called_a_tail(factor, side):
    data = simulate_frame("gamma", 1000)
    report = tc.check_predictions(data.y * factor, tc.Gamma(np.exp(data.eta), 0.5), replicates=199)
    assert get_cause(report).code is Code.LEVEL_SHIFT and f"the predictions are too {side}" in report.headline
    assert f"average {factor * data.y.mean() / np.exp(data.eta).mean():.2f} times" in get_unwrapped_text(report)


def test_a_wrong_skewness_is_not_called_a_shift():
    data = simulate_frame("lognormal", 5000)
    distribution = tc.Gamma(np.exp(data.eta + 0.25), np.expm1(0.5))  # the right mean and variance
    report = tc.check_predictions(data.y, distribution, replicates=199)
    assert (get_cause(report).code, get_cause(report).is_high) == (Code.UPPER_TAIL, True)
    assert list(get_steps(report)) == [Code.CHANGE_PREDICTED_TAIL]


def test_a_flagged_statistic_of_the_user_is_reported():
    data = simulate_frame("gamma", 300).assign(y=lambda d: d.y.round(1) + 0.1)
    model = tc.fit("y ~ x + g", data, family="gamma", rounding=None)
    report = tc.check(model, replicates=199, statistics={"distinct": lambda y, distribution: np.unique(y).size})
    assert (
        f"Your statistic distinct is {data.y.nunique()}.00, where a correct model gives 300.00"
        in get_unwrapped_text(report)
    )


def test_the_five_residuals_of_the_text_give_a_warning():
    report = tc.check_predictions([-1.28, -0.52, 0.13, 0.84, 2.33], tc.Gaussian(0, 1))
    assert report.verdict == "inconclusive"
    assert "99.0th percentile. That is a warning, not a misfit" in get_unwrapped_text(report)
    assert f"a chance of {1 - stats.norm.cdf(2.33) ** 5:.3f}" in get_unwrapped_text(report)


def test_a_usual_largest_row_gives_no_warning_and_no_proof():
    report = tc.check_predictions(stats.norm.ppf(np.arange(1, 501) / 501), tc.Gaussian(0, 1))
    assert report.extremes.chance_of_largest.iloc[0] == pytest.approx(1 - (500 / 501) ** 500)
    assert Code.LARGE_RESIDUAL not in get_findings(report)


def test_a_pass_says_what_could_still_hide():
    report = fit_and_check(simulate_frame("gamma", 500), "gamma", level=0.005, replicates=999)
    row = report.exceedances.loc["own 99% quantile"]
    assert f"99% quantile {row.ratio_low:.2f} to {row.ratio_high:.2f} times as often" in get_unwrapped_text(report)


def test_a_binary_response_is_told_of_its_structure_alone(rng):
    data = simulate_frame("bernoulli", 2000)
    report = fit_and_check(data.assign(y=1 * (rng.random(2000) < 1 / (1 + np.exp(1 - data.x**2)))), "bernoulli")
    assert list(get_findings(report)) == [Code.BINARY_RESPONSE, Code.TREND]
    assert "low_actual_over_fitted" in get_findings(report)[Code.TREND].numbers and "tail" not in get_unwrapped_text(
        report
    )


def test_heaps_are_named_with_their_size():
    data = simulate_frame("gamma", 1000).assign(y=lambda d: 500 * d.y)
    data.loc[:79, "y"], data.loc[80:99, "y"] = 1426.3793, 200
    assert "heaped at 1,426.38 (80 rows) and 200 (20 rows): 10% of" in get_unwrapped_text(fit_and_check(data, "gamma"))


def test_a_heap_in_the_totals_behind_a_rate_is_found(rng):
    data = simulate_frame("gamma", 1000).assign(years=rng.uniform(0.2, 1, 1000))
    data.loc[:99, "y"] = 2 / data.years
    report = tc.check(tc.fit("y ~ x", data, family="gamma", weights="years"), replicates=19)
    assert "times its weight is heaped at 2 (100 rows)" in get_unwrapped_text(report)


@pytest.mark.parametrize("rows", [50, 2000, 200_000])
@pytest.mark.parametrize(("shape", "scale"), [(0.5, 10), (1, 3), (2, 50), (50, 0.2)])
def test_plain_rounding_is_no_heap(rng, rows, shape, scale):
    assert find_heaps(np.ceil(rng.gamma(shape, scale, rows))) == []


@pytest.mark.parametrize("rows", [6, 20, 400])
@pytest.mark.parametrize("family", simulated.FAMILIES)
def test_every_family_prints_in_80_columns_and_gives_strict_json(family, rows):
    data = simulate_frame(family, rows, seed=3).set_index(["g", "t"], drop=False)
    thresholds = {"a long label " * 9: 1e12, "none": -1, "q": tc.Quantile(0.9)}
    report = fit_and_check(data, family, "y ~ 1", replicates=39, thresholds=thresholds, by="x")
    assert max(map(len, str(report).splitlines())) <= 80
    assert not re.search(r"\bnan\b|\binf\b|np\.", str(report))
    content = parse_strict_json(report)
    assert (content["verdict"], content["pvalue"], content["schema_version"]) == (report.verdict, report.pvalue, 1)


def test_a_table_too_wide_for_the_terminal_continues_below():
    cells = [f"{k},000,000,000" for k in range(9)]
    printed = str(text.Table(["label", *"abcdefghi"], [["row", *cells]]))
    assert max(map(len, printed.splitlines())) <= 80 and all(cell in printed for cell in cells)


@pytest.mark.parametrize("cell_width", range(6, 14))
def test_a_table_does_not_break_a_label_within_a_word(cell_width):
    printed = str(text.Table(["model", *"abcdefg"], [["lognormal+dispersion", *["9" * cell_width] * 7]]))
    assert max(map(len, printed.splitlines())) <= 80
    assert printed.count("lognormal+dispersion") == printed.count("model")


def test_a_count_models_spreads_are_those_of_its_randomised_residuals():
    data, rng = simulate_frame("poisson", 30_000), np.random.default_rng(1)
    data["y"] = rng.poisson(np.exp(data.eta - 2) * np.where(data.g == "a", rng.gamma(1, 1, len(data)), 1))
    report = fit_and_check(data, "poisson", "y ~ g", replicates=39)
    spreads = sorted(group.spread for group in report.record.result.patterns["spread_trend"].groups)
    np.testing.assert_allclose(spreads, sorted(report.residuals.groupby(data.g).std()), atol=0.02)


@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_a_validation_set_that_holds_the_training_rows_is_noted(family):
    data = simulate_frame(family, 600)
    assert "300 rows repeat the training" in " ".join(fit_and_check(data[:300], family, validation=data).notes)
    for formula in ("y ~ x", "y ~ g"):
        assert "repeat" not in " ".join(fit_and_check(data[:300], family, formula, validation=data[300:]).notes)


def test_a_threshold_out_of_reach_shows_no_ratio():
    assert "none expected" in str(fit_and_check(simulate_frame("gamma", 100), "gamma", thresholds=[1e9], replicates=19))


@pytest.mark.parametrize("sentinel", [9999, 999_999, 1e9])
def test_a_sentinel_among_counts_is_named_and_no_other_row(sentinel):
    data = simulate_frame("poisson", 2000)
    data.loc[7, "y"] = sentinel
    report = fit_and_check(data, "poisson")
    assert (get_cause(report).code, get_cause(report).row_indices) == (Code.HIGH_OUTLIER, (7,))
    assert Code.LOW_OUTLIER not in get_findings(report)
