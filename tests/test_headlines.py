"""A headline or a plot must not suggest the opposite of what the data show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reports import fit_and_check, get_cause, get_findings, get_unwrapped_text, simulate_frame
from scipy import stats

import tailcheck as tc
from tailcheck.diagnostics.finding import Code
from tailcheck.reporting import captions
from tailcheck.reporting.text import format_ratio


def compute_quantiles(distribution, row_count):
    return distribution.ppf((np.arange(row_count) + 0.5) / row_count)


def test_ratios_that_point_both_ways_are_given_as_ranges():
    y = compute_quantiles(stats.lognorm(1.5), 5000)
    report = tc.check(tc.fit("y ~ 1", {"y": y}, family="gamma"), replicates=39)
    ratios = report.exceedances
    low, high = ratios.ratio[ratios.ratio_high < 1], ratios.ratio[ratios.ratio_low > 1]
    assert "heavier than gamma allows, though the tail ratios point both ways" in report.headline
    assert f"high: {format_ratio(high.min())} to {format_ratio(high.max())}; " in report.headline
    assert f"low: {format_ratio(low.min())}" in report.headline


def test_ratios_that_agree_give_a_plain_headline():
    report = tc.check_predictions(compute_quantiles(stats.t(4), 3000), tc.Gaussian(0, 1), replicates=39)
    assert (report.exceedances.ratio > 1).all() and "ratios point" not in report.headline


@pytest.mark.parametrize("largest", [3.9, 4.15, 5.5])
def test_the_direction_of_the_tail_does_not_depend_on_the_replicates(largest):
    y = compute_quantiles(stats.norm, 2000)
    y = np.where(y > 1, 1 + 0.5 * (y - 1), y)
    y[-2:] = largest - 0.1, largest
    reports = [tc.check_predictions(y, tc.Gaussian(0, 1), replicates=count) for count in (19, 39, 99, 999)]
    is_improbable = 1 - stats.norm.cdf(largest) ** y.size <= 0.05
    assert {get_findings(report)[Code.UPPER_TAIL].is_high for report in reports} == {is_improbable}
    assert all(bool(report.record.diagnosis.tail_ranges) == is_improbable for report in reports)


def test_few_large_rows_with_a_large_loss_are_not_just_a_light_tail():
    means = np.resize([1.0, 30.0], 4000)
    probabilities = np.repeat(compute_quantiles(stats.uniform, 2000), 2)
    # The rows with a small mean stop at their 80% point; those with a large one exceed their 90% point by more.
    y = np.where(means == 1, stats.expon.isf(1 - 0.8 * probabilities), 1.15 * stats.expon.ppf(0.995 * probabilities))
    report = tc.check_predictions(y * means, tc.Gamma(means, 1), replicates=39)
    assert get_findings(report)[Code.UPPER_TAIL].is_high is False and report.record.result.excess.ratio.low > 1
    assert "In amounts it is the reverse" in get_unwrapped_text(report)


@pytest.mark.parametrize("replicates", [19, 39])
@pytest.mark.parametrize(
    "truth, options, factor",
    [
        ("tweedie", {"family": "tweedie", "power": 1.6}, 1e3),
        ("tweedie", {"family": "tweedie", "power": 1.5}, 30),
        ("tweedie", {"family": "tweedie", "power": 1.5}, 1e5),
        ("gamma", {"family": "lognormal"}, 1e3),
        ("gamma", {"family": "inverse_gaussian"}, 1e6),
    ],
)
def test_one_huge_response_is_the_cause_and_never_a_light_tail(truth, options, factor, replicates):
    data = simulate_frame(truth, 300)
    data.loc[7, "y"] = factor * data.y.max()
    report = tc.check(tc.fit("y ~ x + g", data, **options), replicates=replicates)
    assert get_cause(report).code is Code.HIGH_OUTLIER and "row 7 is far larger" in report.headline
    assert "lighter" not in str(report) and report.next_step.startswith("Next: check the value in row 7")


def test_a_finding_promises_a_dispersion_model_only_if_the_next_call_has_one():
    data = simulate_frame("gamma", 2000)
    noise = np.random.default_rng(1).gamma(shape := np.where(data.g == "a", 4, 6), 1 / shape)
    report = fit_and_check(data.assign(y=noise * np.exp(0.3 * data.x**2)), "gamma", replicates=39)
    assert Code.SPREAD_TREND in get_findings(report) and "s(x)" in report.next_step
    assert "dispersion_formula" not in report.next_step and "next step models that" not in get_unwrapped_text(report)


def test_the_tail_axis_shows_rarity_and_not_amounts():
    ax = fit_and_check(simulate_frame("gamma", 2000), "gamma", replicates=19).plot("tail", Figure().add_subplot())
    assert "hreshold" not in ax.get_xlabel()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1 in\n10", "1 in\n100", "1 in\n1,000"]


def test_the_pit_caption_allows_for_a_short_last_bar_under_a_heavy_tail():
    y = compute_quantiles(stats.pareto(1.5), 3000)
    report = tc.check(tc.fit("y ~ 1", {"y": y}, family="gamma"), replicates=19)
    assert report.exceedances.ratio.iloc[-1] > 3
    assert report.plot("pit", Figure().add_subplot()).containers[0][-1].get_height() < 1
    assert "can be short" in captions.PLOTS["pit"] and "tall" not in captions.PLOTS["pit"]


@pytest.mark.parametrize("kind", ["worm", "qq"])
def test_one_extreme_residual_does_not_flatten_a_plot(kind):
    y = compute_quantiles(stats.gamma(8), 2000)
    y[0] = 1e-3
    comparison = tc.compare("y ~ 1", pd.DataFrame({"y": y}), families=["gamma", "inverse_gaussian"], replicates=19)
    lowest = (report := comparison.reports["inverse_gaussian"]).residuals.min()
    assert lowest < -40
    for result in (comparison, report):
        ax = result.plot(kind, Figure().add_subplot())
        heights = (ax.transData + ax.transAxes.inverted()).transform([(0, lowest + 4), (0, -2), (0, 2)])[:, 1]
        assert heights[0] > 0 and heights[2] - heights[1] > 0.2 and "log scale" in ax.get_ylabel()


def test_the_excess_of_mostly_zero_responses_is_over_a_large_amount():
    positive = compute_quantiles(stats.expon, 400)
    y = np.append(np.zeros(5000), positive)
    report = tc.check_predictions(y, tc.Hurdle(5000 / 5400, tc.Gamma(1, 1)), replicates=19)
    assert report.record.result.excess.threshold == pytest.approx(np.log(20), rel=0.02)
