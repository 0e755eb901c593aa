"""`Hurdle` and `ZeroInflated`, against SciPy's distributions and closed forms."""

import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import tailcheck as tc
from tailcheck.diagnostics.residuals import LogPitInterval
from tailcheck.distributions.sample import Sample

GAMMA, NEGATIVE_BINOMIAL = stats.gamma(2, scale=5), stats.nbinom(2, 0.4)
COUNTS = np.arange(400)
COUNT_MASSES = {
    tc.Hurdle: np.where(COUNTS == 0, 0.3, 0.7 * NEGATIVE_BINOMIAL.pmf(COUNTS) / NEGATIVE_BINOMIAL.sf(0)),
    tc.ZeroInflated: 0.3 * (COUNTS == 0) + 0.7 * NEGATIVE_BINOMIAL.pmf(COUNTS),
}
MIXTURES = [
    tc.Hurdle(0.3, tc.Gamma(10, 0.5)),
    tc.Hurdle(0.93, tc.GB2(10, 2, 1.5, 3)),
    tc.Hurdle(0.3, tc.Tweedie(2, 1, 1.5)),
    tc.Hurdle(0.3, tc.Poisson(2)),
    tc.ZeroInflated(0.3, tc.Tweedie(2, 1, 1.5)),
    tc.ZeroInflated(0.3, tc.NegativeBinomial(3, 0.5)),
    tc.ZeroInflated(0.3, tc.Binomial(0.4, 6)),
]


def test_two_part_amounts_match_scipy():
    cost, y = tc.Hurdle(0.3, tc.Gamma(10, 0.5)), np.array([1e-3, 4, 30, 3000])
    np.testing.assert_allclose(cost.logsf(y), np.log(0.7) + np.log1p(y / 5) - y / 5, rtol=1e-12)
    np.testing.assert_allclose(cost.cdf(y), 0.3 + 0.7 * GAMMA.cdf(y), rtol=1e-12)
    np.testing.assert_allclose(cost.logpdf([-1, 0, *y]), [-np.inf, np.log(0.3), *(np.log(0.7) + GAMMA.logpdf(y))])
    np.testing.assert_allclose(cost.ppf([0, 0.2, 0.31, 0.99]), [0, 0, *GAMMA.ppf(np.array([0.01, 0.69]) / 0.7)])
    assert cost.ppf(cost.cdf(0)) == 0 and cost.isf(1e-200) == pytest.approx(GAMMA.isf(1e-200 / 0.7))
    first, second, third = (0.7 * GAMMA.moment(order) for order in (1, 2, 3))
    assert (cost.mean, cost.variance) == pytest.approx((first, second - first**2))
    assert cost.skewness == pytest.approx((third - 3 * first * second + 2 * first**3) / (second - first**2) ** 1.5)
    assert cost.layer_mean(-2, 20) == pytest.approx(2 + 0.7 * integrate.quad(GAMMA.sf, 0, 20)[0])
    assert cost.limited_mean(20) == pytest.approx(0.7 * integrate.quad(GAMMA.sf, 0, 20)[0])
    assert cost.tail_mean(0.1) == pytest.approx(7 / 0.9) and cost.positive().sf(4) == pytest.approx(GAMMA.sf(4))


@pytest.mark.parametrize("kind", COUNT_MASSES)
def test_counts_match_scipy(kind):
    counts, masses = kind(0.3, tc.NegativeBinomial(3, 0.5)), COUNT_MASSES[kind]
    np.testing.assert_allclose(counts.logpdf(COUNTS), np.log(masses), rtol=1e-11)
    np.testing.assert_allclose(counts.sf(COUNTS[:200]), np.cumsum(masses[::-1])[::-1][1:201], rtol=1e-9)
    np.testing.assert_array_equal(counts.ppf(counts.cdf(COUNTS[:30])), COUNTS[:30])
    expected = stats.rv_discrete(values=(COUNTS, masses)).stats(moments="mvs")
    assert (counts.mean, counts.variance, counts.skewness) == pytest.approx(expected)
    assert counts.layer_mean(0.5, 6) == pytest.approx(masses @ (np.clip(COUNTS, 0.5, 6) - 0.5))
    np.testing.assert_allclose(np.exp(counts.positive().logpdf(COUNTS[1:9])), masses[1:9] / masses[1:].sum())


def test_extreme_probabilities_keep_their_digits_and_remove_infinite_moments():
    assert tc.Hurdle(1e-300, tc.Gamma(1, 1)).logcdf(0) == pytest.approx(np.log(1e-300))
    assert tc.ZeroInflated(0, tc.Poisson(2000)).logpdf(0) == -2000
    certain = tc.Hurdle([0, 0.5, 1], tc.GB2(1, 1, 1, 0.5))
    assert certain.mean.tolist() == certain.variance.tolist() == [np.inf, np.inf, 0]
    assert certain.ppf(0.999)[2] == certain.layer_mean(1, np.inf)[2] == 0


@pytest.mark.parametrize("mixture", MIXTURES, ids=repr)
def test_draws_have_uniform_residuals_and_the_right_share_of_zeros(mixture):
    y = mixture.rvs(20_000, rng=0)
    assert stats.binomtest(int((y == 0).sum()), y.size, float(mixture.cdf(0))).pvalue > 1e-3
    assert stats.kstest(tc.residuals(y, mixture, "pit"), "uniform").pvalue > 1e-3
    result = tc.exceedances(y, mixture, tc.Quantile(0.9))
    assert result.observed == np.sum(y > mixture.ppf(0.9)) and result.pvalue > 1e-3


@pytest.mark.parametrize("mixture", MIXTURES, ids=repr)
def test_intervals_of_a_tile_match_the_exact_tails(mixture):
    y, levels = mixture.rvs(20_000, rng=1).astype(float), np.array([0.9, 0.99])
    rows = mixture.broadcast_to_rows(y.size)
    interval, exact = rows[None].compute_pit_interval(Sample(y[None]), levels), LogPitInterval(y, rows)
    np.testing.assert_allclose(interval.mass[0], np.exp(exact.mass), atol=1e-10)
    np.testing.assert_allclose(interval.above[0, exact.is_atom], np.exp(exact.above[exact.is_atom]), atol=1e-10)
    if not mixture.discrete:
        np.testing.assert_allclose(interval.score[0, y > 0], exact.compute_scores()[y > 0], atol=1e-9)
    # For counts it is an unbiased estimate from the responses at the quantile.
    error = 4 * np.sqrt(y.size * np.exp(mixture.logpdf(mixture.ppf(levels)))) if mixture.discrete else 1e-6
    assert np.all(np.abs(interval.expected[0] - y.size * mixture.sf(mixture.ppf(levels))) < error)


def test_parameters_broadcast_and_survive_indexing_and_pickle():
    mixture = pickle.loads(pickle.dumps(tc.Hurdle([0.1, 0.5], tc.Gamma(4, 1))))
    assert mixture.mean == pytest.approx([3.6, 2]) and mixture[1].mean == 2 and mixture.positive().mean.shape == (2,)
    assert repr(mixture).startswith("Hurdle(zero_probability=[0.1 0.5], distribution=Gamma(")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1.2, tc.Poisson(1)), "zero_probability must be between 0 and 1"),
        ((0.5, tc.Gaussian(0, 1)), "negative values"),
        ((0.5, stats.poisson(1)), "must be a distribution"),
        (([0.1, 0.2], tc.Poisson([1, 2, 3])), "unequal lengths"),
    ],
)
def test_bad_parameters_are_refused(arguments, message):
    with pytest.raises(tc.InputError, match=message):
        tc.Hurdle(*arguments)


def test_predictions_are_checked_part_by_part():
    z = np.random.default_rng(0).normal(size=2000)
    truth = tc.Hurdle(special.expit(z), tc.Gamma(10, 0.5))
    y = truth.rvs(rng=1)
    assert tc.check_predictions(y, truth, by={"z": z}, replicates=99).verdict == "no_misfit_found"
    report = tc.check_predictions(y, tc.Hurdle(0.5, tc.Gamma(10, 0.5)), by={"z": z}, replicates=99)
    assert "the share of zeros misses a pattern along z" in report.headline
    report = tc.check_predictions(y, tc.Hurdle(special.expit(z - 1), tc.Gamma(10, 0.5)), replicates=99)
    assert "there are more zeros" in report.headline


def test_positive_negative_binomial_draws_have_their_tails_at_every_mean():
    """A tiny mean and a large one take another sampler than the rest, in the same tile."""
    means = np.array([1e-4, 0.02, 3.0, 80.0])
    draws, peer = (
        tc.NegativeBinomial(means, 2.0).positive().rvs((100_000, 4), rng=0),
        stats.nbinom(0.5, 1 / (1 + 2 * means)),
    )
    assert draws.min() == 1
    for level in (0.5, 0.1, 1e-2, 1e-3):
        threshold = np.maximum(peer.isf(level * peer.sf(0)), 1)
        counts, probability = (draws > threshold).sum(axis=0), peer.sf(threshold) / peer.sf(0)
        low, high = stats.binom.interval(1 - 1e-4, len(draws), probability)
        assert np.all((low <= counts) & (counts <= high))
