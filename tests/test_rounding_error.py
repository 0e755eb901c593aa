"""The rounding error of a refit is no evidence against a model."""

import numpy as np
import pytest

import tailcheck as tc
from tailcheck.diagnostics.accumulator import StatisticAccumulator
from tailcheck.diagnostics.statistics.shape import compute_excess_kurtosis, compute_skewness
from tailcheck.distributions.sample import PitInterval


@pytest.mark.parametrize(
    "family, options",
    [
        ("lognormal", {"zero_formula": "x"}),
        ("lognormal", {"truncated_below": 1e-4}),
        ("gaussian", {"dispersion_formula": "x"}),
    ],
)
@pytest.mark.parametrize("row_count", [150, 1_500])
def test_a_spread_that_the_fit_fixes_ties_with_all_replicates(family, options, row_count):
    """The score equation of a normal variance fixes the mean square of the residuals."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count)
    y = rng.normal(1 + 0.3 * x, 0.5)
    y = y if family == "gaussian" else np.exp(y) * (rng.random(row_count) > 0.4 * ("zero_formula" in options))
    report = tc.check(tc.fit("y ~ x", {"y": y, "x": x}, family=family, **options), replicates=99)
    assert report.checks["spread"].pvalue == 1


def test_rows_that_are_fitted_exactly_add_no_rounding_error_to_the_statistics():
    """A level with one row has a residual of 0. A change of unit or an inactive limit alters only its rounding."""
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=130), np.minimum(np.arange(130), 25)
    y = np.exp(1 + 0.3 * x + 0.5 * rng.normal(size=130))
    expected, *others = (
        tc.check(
            tc.fit(
                "y ~ x + C(g)", {"y": unit * y, "x": x, "g": levels}, family="lognormal", dispersion="ml", **options
            ),
            replicates=39,
        )
        for unit, options in [(1, {}), (7, {}), (1, {"censored_at": 1e4})]
    )
    for report in others:
        assert report.checks["normality"].value == pytest.approx(expected.checks["normality"].value)
        np.testing.assert_allclose(report.replicates["normality"], expected.replicates["normality"], rtol=1e-6)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_bins_of_the_fitted_mean_split_no_rows_with_equal_means(family):
    """With one factor, each level's fitted mean is its average response."""
    rng = np.random.default_rng(0)
    levels = rng.integers(40, size=1_301)
    y = rng.integers(2, size=levels.size)
    report = tc.check(tc.fit("y ~ C(g)", {"y": y, "g": levels}, family=family), replicates=19)
    totals = np.bincount(levels, y)
    _, codes = np.unique(totals / np.bincount(levels), return_inverse=True)
    assert np.isin(
        report.balance.loc["the fitted mean", "observed"].cumsum(), np.bincount(codes, totals).cumsum()
    ).all()


def test_a_fitted_mean_of_0_keeps_its_label():
    data = {"y": [0, 0, 0] * 10 + [0, 1, 0] * 10 + [2, 1, 4] * 10, "g": np.arange(90) // 30}
    report = tc.check(tc.fit("y ~ C(g)", data, family="poisson"), replicates=19)
    assert report.balance.loc["the fitted mean"].index.tolist() == ["0", "0.333", "2.33"]


def test_equal_scores_have_no_skewness_or_excess_kurtosis():
    accumulator = StatisticAccumulator(50, np.empty(0))
    accumulator.add_tile(PitInterval(np.linspace(-3, 3, 50)[:, None].repeat(3, axis=1)))
    np.testing.assert_allclose([compute_skewness(accumulator), compute_excess_kurtosis(accumulator)], 0, atol=1e-12)
