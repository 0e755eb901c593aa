"""Limited means, layer means and tail means against quadrature, summation and closed forms."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate

import tailcheck as tc
from tailcheck.distributions import Distribution
from tailcheck.distributions.layer import parse_layer
from tailcheck.numerics.table import Tables

AMOUNTS = [
    tc.Gamma(100, 0.7), tc.Gamma(100, 30), tc.Gamma(100, 1e-6), tc.InverseGaussian(100, 0.05),
    tc.LogNormal(100, 4), tc.LogNormal(100, 1e-4), tc.Gaussian(-3, 4), tc.Gaussian(-30, 4).positive(),
    tc.Tweedie(100, 20, 1.6), tc.Tweedie(100, 20, 1.1), tc.Tweedie(100, 900, 1.5).positive(), tc.Tweedie(100, 0.1, 2.5),
    tc.Weibull(100, 0.4), tc.GeneralizedGamma(4, 1, 1e-4), tc.GeneralizedGamma(7, 0.02, -30), tc.GB2(100, 1.5, 1.4, 1),
    tc.GB2(100, 40, 0.05, 0.08), tc.GB2(100, 1, 1, 0.8),
]  # fmt: skip
COUNTS = [
    tc.Poisson(0.3), tc.Poisson(4000), tc.Poisson(1e-3).positive(), tc.NegativeBinomial(40, 3),
    tc.NegativeBinomial(3000, 0.5).positive(), tc.Binomial(0.3, 25), tc.Binomial(0.999, 400).positive(),
]  # fmt: skip
TAIL_PROBABILITIES = [1 - 1e-3, 0.5, 1e-2, 1e-7, 1e-40]


class Lomax(Distribution):
    """A user's distribution, which gives its tails and no stop-loss premium."""

    parameter_names = ("index",)

    @cached_property
    def mean(self):
        return np.where(self.index > 1, 1 / (self.index - 1), np.inf)

    def compute_log_tails(self, y):
        log_sf = -self.index * np.log1p(y)
        return np.log(-np.expm1(log_sf)), log_sf


def integrate_sf(distribution, lower, upper):
    """QUADPACK between quantiles, so that no piece hides the mass."""
    knots = distribution.isf(distribution.sf(lower) * np.append([1 - 1e-6, 0.99], 0.1 ** np.arange(1, 30, 3)))
    edges = [lower, *np.unique(knots[(knots > lower) & (knots < upper)]), upper]
    total = 0.0
    for start, end in pairwise(edges if np.isfinite(upper) else edges[:-1]):
        function, limits = distribution.sf, (start, end)
        if start > 0 and end > 2 * start:
            function, limits = (lambda t: np.exp(t + distribution.logsf(np.exp(t)))), np.log(limits)
        total += integrate.quad(function, *limits, epsabs=1e-11 * total, epsrel=1e-10, limit=200)[0]
    return total


@pytest.mark.parametrize("distribution", AMOUNTS, ids=repr)
def test_layer_means_of_amounts_match_quadrature(distribution):
    lower = np.unique(distribution.isf(TAIL_PROBABILITIES))
    for upper in (lower + 1e-7 * np.abs(lower) + 1e-9, lower + 0.3 * np.abs(lower) + 1, lower + np.inf):
        upper = np.where(np.isinf(distribution.mean), np.minimum(upper, 1e3 * lower), upper)
        expected = [integrate_sf(distribution, *bounds) for bounds in zip(lower, upper, strict=True)]
        np.testing.assert_allclose(distribution.layer_mean(lower, upper), expected, rtol=1e-8)


@pytest.mark.parametrize("distribution", [*COUNTS, tc.PoissonBinomial([1, 0.2, 0.1, 0.7, 0.05])], ids=repr)
def test_money_terms_of_counts_match_sums(distribution):
    counts = np.arange(300_000.0 if distribution.variance > 1e6 else 30_000.0)
    is_row_wise = isinstance(distribution, Distribution)
    masses = np.exp(distribution.logpdf(counts) if is_row_wise else distribution.logpmf(counts))
    survival = np.append(np.cumsum(masses[::-1])[::-1][1:], 0)
    for lower in {-1.5, 0, *(counts[np.argmax(survival < tail)] - 0.75 for tail in TAIL_PROBABILITIES)}:
        for width in (1e-6, 1, 7.5, 400, np.inf):
            expected = masses @ np.clip(counts - lower, 0, (lower + width) - lower)
            assert distribution.layer_mean(lower, lower + width) == pytest.approx(expected, rel=1e-8, abs=0)
        assert distribution.limited_mean(lower) == pytest.approx(masses @ np.minimum(counts, lower), rel=1e-8)
    for level in (0, 0.1, 0.9, 0.9999):
        masses_above_level = np.clip(1 - level - survival, 0, masses)
        assert distribution.tail_mean(level) == pytest.approx(masses_above_level @ counts / (1 - level), rel=1e-8)


@pytest.mark.parametrize("index", [0.4, 1.02, 3.0, 200.0])
def test_a_distribution_with_only_tails_has_layer_means(index):
    lower, upper = np.array([0, 0, 0.5, 20, 20, 0]), np.array([1e-3, 1e9, 0.6, 1e4, np.inf, np.inf])
    expected = ((1 + lower) ** (1 - index) - (1 + upper) ** (1 - index)) / (index - 1)
    np.testing.assert_allclose(Lomax.from_valid(index=np.float64(index)).layer_mean(lower, upper), expected, rtol=1e-8)


def test_narrow_layer_of_a_wide_count_distribution_matches_the_geometric_sum():
    log_ratio = -np.log1p(1e-9)  # P(Y > k) = ratio ** (k + 1)
    expected = np.exp(log_ratio * (1e9 + 1)) * np.expm1(log_ratio * 1e5) / np.expm1(log_ratio)
    assert tc.NegativeBinomial(1e9, 1).layer_mean(1e9, 1e9 + 1e5) == pytest.approx(expected, rel=1e-8)


def test_limited_mean_and_tail_mean_have_their_closed_forms():
    exponential, limits = tc.Gamma(2, 1), np.array([1e-9, 1, 50, np.inf])
    np.testing.assert_allclose(exponential.limited_mean(limits), -2 * np.expm1(-limits / 2), rtol=1e-10)
    assert exponential.limited_mean([-3, 0]).tolist() == [-3, 0]
    np.testing.assert_allclose(exponential.tail_mean([0, 0.99, 1]), [2, 2 + 2 * np.log(100), np.inf])
    normal = tc.Gaussian(1, 4)
    np.testing.assert_allclose(normal.limited_mean([-np.inf, 1, np.inf]), [-np.inf, 1 - np.sqrt(2 / np.pi), 1])
    np.testing.assert_allclose(normal.tail_mean([0, 0.5]), [1, 1 + 2 * np.sqrt(2 / np.pi)])
    # A level inside the atom at 0 leaves all the mean above it.
    assert tc.Tweedie(4, 40, 1.5).tail_mean(0.5) == pytest.approx(8)
    assert tc.Poisson([0, 2]).layer_mean(0, np.inf).tolist() == [0, 2]
    assert tc.Tweedie([0, 2], 1, 1.5).layer_mean(1, 2)[0] == 0


@pytest.mark.parametrize("distribution", AMOUNTS, ids=repr)
def test_tile_layer_means_match_the_exact_ones(distribution):
    lower = distribution.isf(np.geomspace(0.9, 1e-6, 40)).reshape(4, 10)
    tile = distribution.with_tables(Tables(1e7))
    for upper in (lower + 1e-3, lower + 200, np.inf):
        np.testing.assert_allclose(tile.compute_layer_mean(lower, upper), distribution.layer_mean(lower, upper), 2e-7)
    assert not tile.compute_layer_mean(lower, lower - 1).any()


def test_layer_is_attachment_and_width():
    layer, distribution = tc.Layer(attachment=10, limit=10), tc.Gamma([5, 50], 2)
    assert parse_layer(layer) == parse_layer([10, 20]) == (10, 20)
    assert parse_layer(tc.Layer(attachment=3)) == (3, np.inf)
    np.testing.assert_array_equal(distribution.layer_mean(layer), distribution.layer_mean(10, 20))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.layer_mean(10, 10), r"Layer\(attachment=10, limit=10\)"),
        (lambda d: d.layer_mean(10), "lower and upper"),
        (lambda d: d.layer_mean(tc.Layer(attachment=1), 5), "lower and upper"),
        (lambda d: d.layer_mean(np.nan, 5), "lower must be"),
        (lambda d: d.layer_mean([1, 2, 3], 5), "unequal lengths"),
        (lambda d: d.tail_mean(99), "level must be"),
        (lambda d: tc.Layer(attachment=1, limit=0), "limit must be positive"),
        (lambda d: parse_layer(5), "A layer is a pair"),
    ],
)
def test_invalid_layers_are_refused(call, message):
    with pytest.raises(tc.InputError, match=message):
        call(tc.Gamma([5, 50], 2))
