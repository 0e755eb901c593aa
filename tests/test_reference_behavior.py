import numpy as np
import pandas as pd
import pytest
from reports import get_unwrapped_text, simulate_frame
from scipy import stats

import tailcheck as tc
from benchmarks import simulated

KINDS = ["quantile", "pit", "response", "pearson", "deviance"]
CELLS = 200 * 999  # one distribution is studied as 200 rows
ERROR = 4 / np.sqrt(CELLS)  # four standard errors of a mean of unit variance


def test_bernoulli_pearson_residuals_have_variance_1_and_are_not_normal():
    reference = tc.reference_behavior(tc.Binomial(0.3))
    row = reference.table.loc["pearson", "known"]
    assert (row["mean"], row.variance) == pytest.approx((0, 1), abs=ERROR)
    assert row.skewness == pytest.approx(0.4 / np.sqrt(0.21), abs=2.5 * ERROR)
    assert not row.normal and "too few possible values" in get_unwrapped_text(reference)


def test_deviance_and_pearson_residuals_converge_as_a_poisson_mean_grows():
    tables = [tc.reference_behavior(tc.Poisson(mean)).table.xs("known", level=1) for mean in (0.5, 5, 500)]
    gaps = [abs(table["mean"].pearson - table["mean"].deviance) for table in tables]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] == pytest.approx(1 / (6 * np.sqrt(500)), rel=0.05)  # the deviance residual's mean is -skewness / 6
    assert [table.normal[["pearson", "deviance"]].tolist() for table in tables[::2]] == [[False, False], [True, True]]


def test_fitted_pearson_residuals_lose_the_variance_of_the_coefficients():
    x, eta = simulated.draw_design(np.random.default_rng(0), 40, 10)
    reference = tc.reference_behavior(
        tc.fit_matrix(x, np.random.default_rng(1).poisson(np.exp(eta + 2)), family="poisson")
    )
    assert reference.table.variance["pearson"].to_dict() == pytest.approx({"known": 1, "fitted": 30 / 40}, abs=0.03)
    assert not reference.table.normal["quantile", "fitted"] and "Variance is lost to fitting" in get_unwrapped_text(
        reference
    )


@pytest.mark.parametrize(
    "distribution", [tc.Poisson(0.05), tc.Tweedie(1, 40, 1.5), tc.NegativeBinomial(0.3, 2).positive()]
)
def test_known_quantile_residuals_are_normal_even_for_sparse_responses(distribution):
    table = tc.reference_behavior(distribution).table.xs("known", level=1)
    assert table.loc["quantile", ["mean", "variance"]].tolist() == pytest.approx([0, 1], abs=1.5 * ERROR)
    assert table.loc["quantile", ["below", "above"]].tolist() == pytest.approx([0.025, 0.025], abs=0.16 * ERROR)
    assert table.loc["pit", ["mean", "variance"]].tolist() == pytest.approx([1 / 2, 1 / 12], abs=0.3 * ERROR)
    assert table.normal["quantile"] and not table.normal["pearson"]


def test_gamma_pearson_residuals_are_as_skewed_as_the_distribution():
    reference = tc.reference_behavior(tc.Gamma(10, 0.25))
    row, z = reference.table.loc["pearson", "known"], np.linspace(-2, 4, 1000)
    distribution = stats.gamma(4, loc=-2, scale=0.5)
    assert row.skewness == pytest.approx(1, abs=5 * ERROR)
    assert (row.below, row.above) == pytest.approx((distribution.cdf(-1.96), distribution.sf(1.96)), abs=0.22 * ERROR)
    assert row.distance == pytest.approx(np.abs(distribution.cdf(z) - stats.norm.cdf(z)).max(), abs=0.5 * ERROR)
    assert "they are skewed" in get_unwrapped_text(reference)


@pytest.mark.parametrize("family", simulated.FAMILIES)
def test_every_family_has_the_whole_table(family):
    reference = tc.reference_behavior(
        tc.fit("y ~ x", simulate_frame(family, 150), **simulated.get_fit_options(family)), replicates=199
    )
    table = reference.table
    assert table.index.equals(pd.MultiIndex.from_product([KINDS, ["known", "fitted"]]))
    assert table.index.names == ["kind", "parameters"] and np.isfinite(table.astype(float)).all(axis=None)
    assert list(table) == ["mean", "variance", "skewness", "below", "above", "distance", "normal"]
    assert table.normal["quantile"].all() and max(map(len, str(reference).splitlines())) <= 80


def test_the_seed_fixes_the_table():
    first, again, other = (tc.reference_behavior(tc.Poisson(2), replicates=19, rng=seed).table for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_bands_keep_to_the_values_that_a_residual_can_take():
    band = tc.reference_behavior(tc.Binomial(0.5)).record.behaviors["pearson", "known"].band
    assert (band.low.min(), band.high.max()) == pytest.approx((-1, 1), abs=1e-6)


@pytest.mark.parametrize(("given", "message"), [("gamma", "takes a Model"), (tc.Binomial(0.0), "only one value")])
def test_what_has_no_residuals_is_rejected(given, message):
    with pytest.raises(tc.InputError, match=message):
        tc.reference_behavior(given)
