"""Weibull, generalized gamma and GB2 against mpmath, SciPy and their special cases."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import tailcheck as tc
from tailcheck.distributions.generalized_f import convert_burr_coordinate, convert_coordinates
from tailcheck.distributions.sample import Sample, compute_normal_score
from tailcheck.numerics.streams import RandomStreams
from tailcheck.numerics.table import Tables

TAIL_PROBABILITIES = np.array([0.5, 0.3, 1e-2, 1e-5, 1e-12, 1e-60, 1e-300])
CASES = [
    (tc.Weibull, 3, 0.7), (tc.Weibull, 1e5, 40),
    *((tc.GeneralizedGamma, 1, 0.3, q) for q in (1e-12, -1e-7, 9e-4, -1.1e-3, 0.02, -0.04, 0.5, -2)),
    (tc.GeneralizedGamma, 7, 0.02, -30), (tc.GeneralizedGamma, 0, 1e-3, 120), (tc.GeneralizedGamma, 0, 1e-6, 0.3),
    (tc.GB2, 200, 1.5, 1.4, 1), (tc.GB2, 1, 3, 0.3, 40), (tc.GB2, 5, 900, 0.002, 0.005), (tc.GB2, 1, 2e5, 1e-5, 3),
    (tc.GB2, 1e8, 1.1, 2, 1e9), (tc.GB2, 1, 0.05, 3000, 2000), (tc.GB2, 1, 2e-3, 1.5e6, 2e6),
    (tc.GB2, 1, 1e-3, 3e6, 4e6),
]  # fmt: skip


def build_exact_density(kind, *arguments):
    """The textbook log density of log Y, in mpmath."""
    arguments = [mp.mpf(value) for value in arguments]
    if kind is tc.GB2:
        scale, a, p, q = arguments
        constant, center = mp.log(a) + mp.loggamma(p + q) - mp.loggamma(p) - mp.loggamma(q), mp.log(scale)
        return lambda t: constant + p * a * (t - center) - (p + q) * mp.log1p(mp.exp(a * (t - center)))
    location, sigma, q = (
        arguments if kind is tc.GeneralizedGamma else (mp.log(arguments[0]), 1 / arguments[1], mp.mpf(1))
    )
    shape = 1 / q**2
    constant = mp.log(abs(q) / sigma) + shape * mp.log(shape) - mp.loggamma(shape)
    return lambda t: constant + shape * (q * (t - location) / sigma - mp.exp(q * (t - location) / sigma))


def compute_exact_log_tail(kind, arguments, y, is_upper):
    """By mpmath's incomplete gamma and beta functions, or by quadrature at shapes too large for their series."""
    t, values = mp.log(y), [mp.mpf(value) for value in arguments]
    if kind is tc.Weibull:
        hazard = (y / values[0]) ** values[1]
        return -hazard if is_upper else mp.log(-mp.expm1(-hazard))
    if kind is tc.GeneralizedGamma and abs(q := values[2]) > 0.1:
        x = mp.exp(q * (t - values[0]) / values[1]) / q**2
        return mp.log(mp.gammainc(1 / q**2, *((x, mp.inf) if is_upper == (q > 0) else (0, x)), regularized=True))
    if kind is tc.GB2 and min(values[2:]) < 1:
        odds, (p, q) = (y / values[0]) ** values[1], values[2:]
        odds, p, q = (1 / odds, q, p) if is_upper else (odds, p, q)
        if odds < 1e10:
            return mp.log(mp.betainc(p, q, 0, odds / (1 + odds), regularized=True))
        return mp.log1p(-mp.betainc(q, p, 0, 1 / (1 + odds), regularized=True))
    log_density = build_exact_density(kind, *arguments)
    step = (1 if is_upper else -1) / (abs(mp.diff(log_density, t)) + mp.sqrt(abs(mp.diff(log_density, t, 2))))
    peak = log_density(t)
    nodes, weights = np.polynomial.legendre.leggauss(24)
    total = sum(
        weight * (end - start) / 2 * mp.exp(log_density(t + step * (start + (end - start) * (node + 1) / 2)) - peak)
        for start, end in [(0, 2), (2, 8), (8, 30), (30, 100)]
        for node, weight in zip(nodes, weights, strict=True)
    )
    return peak + mp.log(total * abs(step))


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_log_tails_and_density_match_mpmath(case):
    kind, *arguments = case
    distribution = kind(*arguments)
    with mp.workdps(60):
        log_density = build_exact_density(*case)
        for is_upper, quantile_function in enumerate([distribution.ppf, distribution.isf]):
            for probability, y in zip(TAIL_PROBABILITIES, quantile_function(TAIL_PROBABILITIES), strict=True):
                if not 1e-300 < y < 1e300:
                    continue
                expected = compute_exact_log_tail(kind, arguments, mp.mpf(y), bool(is_upper))
                tail, other = (distribution.logcdf(y), distribution.logsf(y))[:: -1 if is_upper else 1]
                assert tail == pytest.approx(float(expected), rel=1e-9)
                assert np.log(-other) == pytest.approx(float(mp.log(-mp.log1p(-mp.exp(expected)))), rel=1e-9, abs=1e-9)
                assert np.log(probability) == pytest.approx(float(expected), rel=1e-9)
                assert distribution.logpdf(y) == pytest.approx(float(log_density(mp.log(y)) - mp.log(y)), 1e-9, 1e-9)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1:]}")
def test_moments_match_mpmath(case):
    def compute_moment(order):
        if kind is tc.GB2:
            scale, a, p, q = values
            return scale**order * mp.beta(p + order / a, q - order / a) / mp.beta(p, q) if order < a * q else mp.inf
        location, sigma, q = values if kind is tc.GeneralizedGamma else (mp.log(values[0]), 1 / values[1], 1)
        shift, shape = order * sigma / q, mp.mpf(1) / q**2
        return mp.exp(order * location) * mp.rf(shape, shift) / shape**shift if shape + shift > 0 else mp.inf

    kind, *arguments = case
    with mp.workdps(90):
        values = [mp.mpf(value) for value in arguments]
        first, second, third = map(compute_moment, (1, 2, 3))
        variance = second - first**2 if second < mp.inf else mp.inf
        skewness = (third - 3 * first * variance - first**3) / variance**1.5 if third < mp.inf else mp.inf
    distribution = kind(*arguments)
    found = distribution.mean, distribution.variance, distribution.skewness
    np.testing.assert_allclose(found, np.array([first, variance, skewness], float), rtol=1e-8)


def test_generalized_gamma_keeps_its_tail_where_the_gamma_argument_underflows():
    distribution = tc.GeneralizedGamma(7, 0.02, -30)
    expected = [0.589222234119, 0.364794178217, 5.37565297229e-4]
    np.testing.assert_allclose(distribution.sf([1500, 2000, 100_000]), expected, rtol=1e-11)
    assert distribution.isf(0.01) == pytest.approx(17308.472202325, rel=1e-12)
    assert (distribution.mean, distribution.variance) == (pytest.approx(2730.2262496112, rel=1e-12), np.inf)
    assert distribution.layer_mean(5_000, 50_000) == pytest.approx(466.1224885219, rel=1e-11)
    draws = distribution.rvs(100_000, rng=0)
    assert np.isfinite(draws).all() and stats.binomtest(int((draws > 17308.47).sum()), draws.size, 0.01).pvalue > 1e-3


@pytest.mark.parametrize(
    ("distribution", "peer"),
    [
        (tc.Weibull([2, 3], [0.5, 4]), stats.weibull_min([0.5, 4], scale=[2, 3])),
        (tc.GeneralizedGamma(1, [0.5, 2], 0), stats.lognorm([0.5, 2], scale=np.e)),
        (tc.GeneralizedGamma(0, [0.5, 2], [0.5, 2]), stats.gamma([4, 0.25], scale=[0.25, 4])),
        (tc.GB2(2, 3, 1, [0.5, 4]), stats.burr12(3, [0.5, 4], scale=2)),
        (tc.GB2(2, 1, [0.5, 3], 7), stats.betaprime([0.5, 3], 7, scale=2)),
    ],
    ids=["weibull", "lognormal", "gamma", "burr", "beta prime"],
)
def test_special_cases_with_a_shape_per_row_match_scipy(distribution, peer):
    y, levels = np.array([[0.3], [2.0], [4.5]]), np.array([[0.1], [0.5], [0.99]])
    for method, argument in [("logpdf", y), ("cdf", y), ("logsf", y), ("ppf", levels), ("isf", 0.2)]:
        np.testing.assert_allclose(getattr(distribution, method)(argument), getattr(peer, method)(argument), rtol=1e-9)
    np.testing.assert_allclose(distribution.mean, peer.mean(), rtol=1e-11)
    assert stats.kstest(peer.cdf(distribution.rvs((20_000, 2), rng=1)).ravel(), "uniform").pvalue > 1e-3


def test_moments_at_the_tail_index_are_infinite():
    distribution = tc.GB2(1, 1, 1, [1, 2, 3])
    assert np.isinf([distribution.mean, distribution.variance, distribution.skewness]).tolist() == [
        [True, False, False], [True, True, False], [True, True, True],
    ]  # fmt: skip
    np.testing.assert_allclose(distribution.tail_mean(0.5), [np.inf, 2 * 2**0.5 - 1, 1.5 * 2 ** (1 / 3) - 1])
    assert distribution.limited_mean(9)[0] == pytest.approx(np.log(10), rel=1e-9)


def test_parameters_are_given_back_and_validated():
    assert repr(tc.GB2(200, 1.5, 1.4, 1)) == "GB2(scale=200, a=1.5, p=1.4, q=1)"
    assert repr(tc.Weibull(3, 0.7)) == "Weibull(scale=3, shape=0.7)"
    assert tc.GeneralizedGamma(0, 1, [-2, 3]).shape_parameter.tolist() == [-2, 3]
    with pytest.raises(tc.InputError, match="shape must be"):
        tc.Weibull(1, 0)
    with pytest.raises(tc.InputError, match=r"unequal lengths.*p \(2,\), q \(3,\)"):
        tc.GB2(1, 1, [1, 2], [1, 2, 3])


@pytest.mark.parametrize("family", ["weibull", "generalized_gamma", "burr", "gb2"])
def test_tabulated_scores_and_layers_of_a_tile_equal_exact_ones(family):
    rng = np.random.default_rng(0)
    asymmetry, tail_weight = rng.normal(size=(6, 1)), np.array([[0], [0.01], [0.3], [0.6], [1.5], [3]])
    kind, (left, right) = {
        "weibull": (tc.Weibull, (np.ones(()), np.zeros(()))),
        "generalized_gamma": (tc.GeneralizedGamma, convert_coordinates(asymmetry, 0 * tail_weight)),
        "burr": (tc.GB2, convert_burr_coordinate(tail_weight)),
        "gb2": (tc.GB2, convert_coordinates(asymmetry, tail_weight)),
    }[family]
    sigma = rng.uniform(0.3, 2, (6, 1)) / (1 + left + right)
    exact = kind.from_valid(location=rng.normal(size=(6, 1000)), sigma=sigma, left=left, right=right)
    tile = kind.from_valid(**exact.parameters, is_burr=family == "burr", tables=Tables(1e6))
    y = exact.rvs(rng=rng)
    scores = tile.compute_pit_interval(Sample(y), np.empty(0)).score
    np.testing.assert_allclose(scores, compute_normal_score(*exact.evaluate_log_tails(y)), rtol=5e-9, atol=5e-9)
    np.testing.assert_allclose(tile.compute_exceedance_probability(np.array(2.0)), exact.sf(2), atol=2e-9)
    np.testing.assert_allclose(tile.compute_layer_mean(2.0, 30.0), exact.layer_mean(2, 30), rtol=2e-7, atol=1e-12)


@pytest.mark.parametrize("q", [0.0025, 1.0, 30.0, np.inf])
def test_burr_replicates_are_the_exact_quantiles_of_their_uniforms(q):
    left, right = convert_burr_coordinate(np.log1p(np.array(1 / q)) / 2)
    tile = tc.GB2.from_valid(location=np.ones((1, 5_000)), sigma=0.01, left=left, right=right, is_burr=True)
    keys = np.arange(4, dtype=np.uint64)
    draws, uniforms = tile.draw(RandomStreams(keys, 5_000)), RandomStreams(keys, 5_000).draw_uniform()
    np.testing.assert_allclose(tile.logsf(draws.y), np.log(uniforms), rtol=1e-9)
