"""Properties that every distribution must have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import tailcheck as tc
from tailcheck.distributions.sample import Sample
from tailcheck.numerics.streams import RandomStreams
from tailcheck.numerics.table import Axis, Table, Tables


def magnitudes(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


means, spreads = magnitudes(1e-4, 1e7), magnitudes(1e-7, 1e3)
powers = st.one_of(st.floats(1.01, 2), st.floats(2, 6))
plain_distributions = st.one_of(
    st.builds(tc.Gamma, means, spreads),
    st.builds(lambda m, s: tc.InverseGaussian(m, s / m), means, spreads),
    st.builds(lambda m, s, p: tc.Tweedie(m, s * m ** (2 - p), p), means, spreads, powers),
    st.builds(tc.LogNormal, means, magnitudes(1e-7, 50)),
    st.builds(tc.Gaussian, means, spreads),
    st.builds(tc.Weibull, means, magnitudes(0.1, 100)),
    st.builds(tc.GeneralizedGamma, st.floats(-5, 15), magnitudes(0.01, 3), st.floats(-30, 30)),
    st.builds(tc.GB2, means, magnitudes(0.3, 100), magnitudes(0.05, 1e8), magnitudes(0.05, 1e8)),
    st.builds(tc.Poisson, means),
    st.builds(tc.NegativeBinomial, means, spreads),
    st.builds(tc.Binomial, st.floats(1e-9, 1 - 1e-9), st.integers(1, 10**7)),
)
distributions = st.one_of(plain_distributions, plain_distributions.map(lambda distribution: distribution.positive()))

EVERYDAY = [
    tc.Gamma(3, 0.5), tc.Gamma(3, 4), tc.Gamma(3, 1e-6), tc.InverseGaussian(3, 0.2), tc.LogNormal(3, 0.3),
    tc.Tweedie(3, 2, 1.5), tc.Tweedie(3, 0.5, 1.05), tc.Tweedie(3, 0.002, 1.9), tc.Tweedie(3, 0.4, 2.01),
    tc.Tweedie(3, 0.9, 2.5), tc.Tweedie(3, 0.01, 4), tc.Poisson(0.2), tc.Poisson(140), tc.Poisson(3e6),
    tc.NegativeBinomial(4, 0.8), tc.NegativeBinomial(900, 0.01), tc.Gaussian(-1, 4),
    tc.Binomial(0.3), tc.Binomial(0.9, 12), tc.Binomial(0.4, 5000),
    tc.Poisson(0.7).positive(), tc.NegativeBinomial(0.5, 3).positive(), tc.Binomial(0.1, 9).positive(),
    tc.Tweedie(1e-6, 2000, 1.5).positive(), tc.Tweedie(3, 2, 1.3).positive(), tc.Gaussian(-1, 1).positive(),
    tc.Weibull(3, 0.8), tc.GeneralizedGamma(1, 0.3, -0.3), tc.GeneralizedGamma(1, 0.3, 1e-9), tc.GB2(3, 2, 0.5, 6),
    tc.GB2(3, 400, 0.01, 0.03),
]  # fmt: skip


@given(distributions)
def test_tails_are_monotone_and_sum_to_one(distribution):
    around = min(distribution.mean, 1e300) + min(np.sqrt(distribution.variance), 1e300) * np.linspace(-9, 9, 37)
    y = np.sort(np.r_[-np.inf, -1, 0, 5e-324, 10.0 ** np.arange(-300, 301, 20), around, 1.7e308, np.inf])
    cdf, sf = distribution.cdf(y), distribution.sf(y)
    np.testing.assert_allclose(cdf + sf, 1, atol=1e-10)
    assert np.all(np.diff(cdf) >= -1e-10) and (cdf[0], cdf[-1]) == (0, 1)
    assert not np.isnan(distribution.logpdf(y)).any()


@given(distributions, magnitudes(1e-200, 0.5))
def test_quantiles_invert_both_tails(distribution, chance):
    low, high = distribution.ppf(chance), distribution.isf(chance)
    if high == np.inf:  # the quantile of a power tail can overflow
        assert distribution.sf(1.6e308) > chance
        return
    down, up = (
        (lambda y: y - 1, lambda y: y)
        if distribution.discrete
        else (lambda y: y - 1e-11 * abs(y), lambda y: y + 1e-11 * abs(y) + 1e-320)
    )
    assert distribution.cdf(up(low)) >= chance * (1 - 1e-9) and distribution.sf(up(high)) <= chance * (1 + 1e-9)
    assert abs(low) < 1e-300 or distribution.cdf(down(low)) <= chance * (1 + 1e-9)
    assert abs(high) < 1e-300 or distribution.sf(down(high)) >= chance * (1 - 1e-9)


@pytest.mark.parametrize("distribution", [distribution for distribution in EVERYDAY if distribution.discrete], ids=repr)
def test_a_quantile_at_an_atom_is_the_atom(distribution):
    k = np.unique(distribution.ppf([0.05, 0.3, 0.6]))
    assert distribution.ppf(distribution.cdf(k)).tolist() == distribution.isf(distribution.sf(k)).tolist() == k.tolist()


@pytest.mark.parametrize("distribution", EVERYDAY, ids=repr)
def test_draws_have_the_stated_distribution(distribution):
    count = 200_000
    y = distribution.rvs(count, rng=3)
    z, pearson = tc.residuals(y, distribution, rng=4), tc.residuals(y, distribution, "pearson")
    assert stats.kstest(z, "norm").pvalue > 1e-4
    for tail in (z < -3.2, z > 3.2):
        assert stats.binomtest(int(tail.sum()), count, stats.norm.sf(3.2)).pvalue > 1e-4
    for power, moment in enumerate([0, 1, distribution.skewness], 1):
        assert abs(np.mean(pearson**power) - moment) <= 4.5 * np.std(pearson**power) / np.sqrt(count) + 1e-12


def test_draws_of_a_tiny_shape_keep_their_logs():
    distribution = tc.Gamma(1.0, 1000.0)
    sample = distribution.draw(RandomStreams(np.arange(1, dtype=np.uint64), 50_000))
    assert sample.y.min() > 0 and sample.log.min() < -5000
    assert stats.kstest(sample.log[0], stats.loggamma(1e-3, loc=np.log(1000)).cdf).pvalue > 1e-3


@pytest.mark.parametrize("distribution", EVERYDAY, ids=repr)
def test_the_density_adds_up_to_the_cdf(distribution):
    low, high = distribution.ppf([0.4, 0.95])
    low = max(low, distribution.mean / 100) if distribution.mean > 0 and not distribution.discrete else low
    if distribution.discrete:
        total = np.exp(distribution.logpdf(np.arange(low + 1, high + 1))).sum()
    else:
        total = integrate.quad(lambda y: np.exp(distribution.logpdf(y)), low, high, epsabs=1e-11, limit=200)[0]
    assert total == pytest.approx(distribution.cdf(high) - distribution.cdf(low), abs=1e-9)


def test_draws_do_not_depend_on_how_cells_are_cut():
    keys, distribution = np.arange(5, dtype=np.uint64), tc.Tweedie(2.0, 1.0, 1.7)
    whole = distribution.draw(RandomStreams(keys, 1000)).y
    np.testing.assert_array_equal(distribution.draw(RandomStreams(keys[3:], 300, first_row=700)).y, whole[3:, 700:])


@pytest.mark.parametrize(
    "family, power", [(tc.Gamma, 2), (tc.InverseGaussian, 3), (tc.Tweedie, 1.1), (tc.Tweedie, 1.6), (tc.Tweedie, 2.5)]
)
def test_tabulated_scores_equal_exact_ones(family, power):
    rng = np.random.default_rng(5)
    mean, dispersion = rng.lognormal(size=3000), rng.lognormal(-1, 2, 3000)
    distribution = family(mean, dispersion, power) if family is tc.Tweedie else family(mean, dispersion)
    y = distribution.positive().rvs(rng=rng) * rng.choice([1, 5], 3000)
    found = distribution[None].with_tables(Tables(1e9)).compute_pit_interval(Sample(y[None]), np.empty(0)).score[0]
    assert np.max(np.abs(found - tc.residuals(y, distribution)) / np.maximum(1, np.abs(found))) < 5e-9


def test_a_table_leaves_a_kink_to_the_exact_function():
    x = np.linspace(-3, 3, 1001)
    np.testing.assert_allclose(Table(lambda x: np.abs(x - 0.2), [Axis(-2, 2, 0.5)])(x), np.abs(x - 0.2), atol=1e-12)


@pytest.mark.parametrize("mean", [10, 24, 25, 26, 100, 400])
def test_count_draws_on_both_sides_of_the_change_of_method(mean):
    chances = np.array([0.001, 0.1, 0.3, 0.45, 0.5, 0.55, 0.9])
    binomial = tc.Binomial(chances, np.floor(mean / np.minimum(chances, 1 - chances)))
    for distribution in (binomial, binomial.positive(), tc.Poisson([mean]), tc.NegativeBinomial([mean], 1e-3)):
        draws = np.sort(distribution.rvs((20_000, *distribution.shape), rng=mean), axis=0)
        for column, cdf in zip(draws.T, distribution.cdf(draws).T, strict=True):
            share = np.searchsorted(column, column, side="right") / column.size
            assert np.abs(share - cdf).max() < 2.6 / np.sqrt(column.size)  # exceeded 3 times in a million


@pytest.mark.parametrize("kind", ["binomial", "poisson", "negative binomial"])
def test_replicates_place_very_unequal_counts_as_scipy_does(kind):
    rng, levels = np.random.default_rng(0), np.array([0.9, 0.95, 0.99, 0.999])
    sizes, chances = np.ceil(10 ** rng.uniform(0, 2.1, (1, 400))), rng.uniform(0.01, 0.99, (1, 400))
    distribution, peer = {
        "binomial": (tc.Binomial(chances, sizes), stats.binom(sizes.astype(int), chances)),
        "poisson": (tc.Poisson(4 * sizes * chances), stats.poisson(4 * sizes * chances)),
        "negative binomial": (tc.NegativeBinomial(sizes, 0.1), stats.nbinom(10, 1 / (1 + 0.1 * sizes))),
    }[kind]
    y = 1.0 * peer.rvs(sizes.shape, random_state=rng)
    placed = distribution.compute_pit_interval(Sample(y), levels)
    np.testing.assert_allclose([placed.below, placed.mass], [peer.cdf(y - 1), peer.pmf(y)], atol=1e-12)
    # A wide distribution has an unbiased estimate of P(Y > own quantile): the share of the quantile's atom is observed.
    quantiles = peer.ppf(levels[:, None])
    estimates = 1 - levels[:, None] - (y == quantiles) * (peer.cdf(y) - levels[:, None]) / peer.pmf(y)
    terms = np.where(distribution.find_wide_cells(), estimates, peer.sf(quantiles))
    np.testing.assert_allclose(placed.expected[0], terms.sum(axis=1), rtol=1e-8)


def test_the_one_value_of_a_distribution_is_possible():
    assert np.isfinite(tc.residuals([1, 1], tc.Binomial([0.185, 1e-5]).positive())).all()


@pytest.mark.parametrize(
    "distribution",
    [
        tc.Gamma([1, 2], 0.5), tc.LogNormal([1, 2], 0.5)[::-1], tc.Binomial([0.1, 0.2], 3),
        tc.Poisson([1, 2]).positive(),
        tc.fit("y ~ x", {"y": [1, 3, 2, 7], "x": [1, 2, 3, 4]}, family="gamma").predict({"x": [1, 2]}),
    ],
    ids=repr,
)  # fmt: skip
def test_a_distribution_is_immutable(distribution):
    variance = distribution.variance.copy()
    with pytest.raises(AttributeError, match="immutable"):
        distribution.mean = 5
    with pytest.raises(ValueError, match="read-only"):
        distribution.mean[0] = 5
    np.testing.assert_array_equal(distribution.variance, variance)


@pytest.mark.parametrize("size", [33, 40, 100])
def test_count_quantiles_invert_the_tails_of_a_vector(size):
    rng = np.random.default_rng(size)
    for means in rng.uniform(0.1, 80, (8, size)):
        for distribution in (tc.Poisson(means), tc.NegativeBinomial(means, 0.5), tc.Binomial(means / 81, 40)):
            counts = distribution.rvs(rng=rng)
            np.testing.assert_array_equal(distribution.ppf(distribution.cdf(counts)), counts)
            np.testing.assert_array_equal(distribution.isf(distribution.sf(counts)), counts)
