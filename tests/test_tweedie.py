"""The numerical methods that are particular to Tweedie, each against an independent one."""

import numpy as np
import pytest
from scipy import special, stats

import tailcheck as tc
from tailcheck.api.model import get_bound_model
from tailcheck.bootstrap.schemes import RefitBootstrap
from tailcheck.distributions.layer_means import integrate_survival
from tailcheck.distributions.sample import Sample
from tailcheck.numerics.binned_quadrature import ShiftedSums, build_quadrature
from tailcheck.numerics.streams import RandomStreams
from tailcheck.numerics.table import Tables


@pytest.mark.parametrize("bin_width", [0.5, 0.05, 1e-4], ids=["few bins", "many bins", "no bins"])
def test_binned_quadrature_equals_the_sum_over_finite_points(bin_width):
    rng = np.random.default_rng(0)
    values, shift = rng.normal(0, 3, (4, 3000)), rng.normal(size=3000)
    values[rng.random(values.shape) < 0.3] = values[0] = -np.inf
    nodes, weights = build_quadrature([values[:, :256], values[:, 256:]], -0.4, shift, bin_width)
    expected = special.expit(0.4 * values - shift).sum(axis=1)
    np.testing.assert_allclose(np.vecdot(special.expit(-nodes), weights), expected, rtol=1e-10)


@pytest.mark.parametrize("replicate_count", [3, 200], ids=["direct", "interpolated"])
def test_shifted_sums_equal_their_closed_form(replicate_count):
    rng = np.random.default_rng(0)
    nodes, weights = rng.normal(size=(1, 40)), rng.random((replicate_count, 40))
    sums = ShiftedSums(np.exp, nodes, weights, 0.2)
    for centre in (0, 0.3, -5, 4):  # the last two are outside the bins of the call before
        indices = rng.permutation(replicate_count)[:-1]
        shifts = centre + rng.uniform(-0.5, 0.5, indices.size)
        expected = np.exp(shifts) * (weights[indices] @ np.exp(nodes[0]))
        np.testing.assert_allclose(sums(shifts, indices), expected, rtol=1e-11)


@pytest.mark.parametrize("power", [1.01, 1.5, 1.99])
@pytest.mark.parametrize("rate", [0.03, 0.7, 4])
def test_draws_follow_the_poisson_mixture_of_gammas(power, rate):
    """A rate of 0.03 gives mostly zeros, and 0.7 gives chunks on both sides of one half."""
    shape, streams = (2 - power) / (power - 1), RandomStreams(np.arange(8, dtype=np.uint64), 5_001)
    distribution = tc.Tweedie(np.ones((1, 5_001)), 1 / (rate * (2 - power)), power)
    with np.errstate(all="ignore"):
        logs = distribution.draw(streams).log.ravel()
    positives, counts = logs[logs > -np.inf], np.arange(1, 25)[:, None]
    assert stats.binomtest(positives.size, logs.size, -np.expm1(-rate)).pvalue > 1e-4
    tails = special.gammainc(counts * shape, rate * shape * np.exp(positives))
    probabilities = (stats.poisson.pmf(counts, rate) * tails).sum(axis=0) / -np.expm1(-rate)
    assert stats.kstest(probabilities, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("power", [1.02, 1.05, 1.3, 1.6, 1.95, 2.5])
def test_refitted_dispersions_equal_those_of_single_fits(power):
    rng = np.random.default_rng(3)
    x = np.column_stack([np.ones(120), rng.normal(size=120)])
    options = {"family": "tweedie", "power": power, "weights": rng.lognormal(0, 0.5, 120)}
    model = tc.fit_matrix(x, tc.Tweedie(np.exp(x @ [1, 0.3]), 1.0, power).rvs(rng=rng), **options)
    scheme = RefitBootstrap(get_bound_model(model).fit, [])
    scheme.prepare(999)
    replicates = scheme.simulate_block(np.arange(100, dtype=np.uint64))
    [(_, distribution, sample)] = scheme.cells(replicates)
    for index in (0, 57):
        expected = tc.fit_matrix(x, sample.y[index], **options).distribution.dispersion
        np.testing.assert_allclose(distribution.dispersion[index], expected, rtol=1e-6)


@pytest.mark.parametrize("has_dispersion_matrix", [False, True])
@pytest.mark.parametrize("mean", [0.1, 1, 5])
@pytest.mark.parametrize("power", [1.01, 1.02])
def test_dispersion_near_power_1_is_the_global_maximum(power, mean, has_dispersion_matrix):
    """The local maxima are near 1/3, 1/2 and 2/3 of the true dispersion, which is 1."""
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(500), rng.normal(size=500)])
    means = mean * np.exp(0.5 * x[:, 1])
    jump_counts = rng.poisson(means ** (2 - power) / (2 - power))
    y = rng.gamma(jump_counts * (2 - power) / (power - 1), (power - 1) * means ** (power - 1))
    model = tc.fit_matrix(x, y, family="tweedie", power=power, dispersion_matrix=x if has_dispersion_matrix else None)
    assert np.mean(model.dispersion) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("power", [1.1, 1.25, 1.49, 1.5, 1.56, 1.7, 1.95])
@pytest.mark.parametrize("rate", [0.002, 0.3, 3.5, 9, 20, 150])
def test_tails_equal_the_poisson_mixture_on_both_sides_of_the_change_of_method(power, rate):
    shape, counts = (2 - power) / (power - 1), np.arange(1, 1500)[:, None]
    distribution = tc.Tweedie(1.0, 1 / (rate * (2 - power)), power)
    jumps = stats.gamma(counts * shape, scale=1 / (rate * shape))
    y = np.r_[0.3, 0.97, 1.0, 1.02, 1 + np.sqrt(distribution.variance) * np.array([1, 3, 8, 20])]
    y = np.r_[y, np.array([5, 12, 40]) / (rate * shape) + 1]
    weights = stats.poisson.pmf(counts, rate)
    np.testing.assert_allclose(distribution.sf(y), (weights * jumps.sf(y)).sum(axis=0), rtol=2e-10)
    expected = (weights * jumps.cdf(y)).sum(axis=0) / -np.expm1(-rate)
    np.testing.assert_allclose(distribution.positive().cdf(y), expected, rtol=1e-10)
    np.testing.assert_allclose(distribution.logpdf(y), np.log((weights * jumps.pdf(y)).sum(axis=0)), atol=1e-10)


def test_tails_do_not_depend_on_the_other_rows():
    rng = np.random.default_rng(1)
    dispersion, power, y = rng.lognormal(-1, 2, 2000), rng.choice([1.7, 2.4, 3, 9], 2000), rng.lognormal(size=2000)
    distribution = tc.Tweedie(1.0, dispersion, power)
    expected = [tc.Tweedie(1.0, dispersion[row], power[row]).logsf(y[row]) for row in range(0, 2000, 40)]
    np.testing.assert_allclose(distribution.logsf(y)[::40], expected, rtol=1e-13)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.8, 2.5, 4])
def test_a_remote_stop_loss_premium_needs_no_quadrature(power):
    distribution = tc.Tweedie(np.ones(12), np.repeat([0.01, 1, 100], 4), power)
    y = distribution.positive().isf(np.tile([0.9, 1e-3, 1e-12, 1e-40], 3))
    value, error = distribution.compute_stop_loss(y)
    assert np.all(error < 5e-9 * value)
    np.testing.assert_allclose(value, integrate_survival(distribution, y, np.full(12, np.inf)), rtol=5e-9)


@pytest.mark.parametrize("dispersion", [1e-6, 0.3, 500])
def test_draws_at_power_3_are_inverse_gaussian_quantiles(dispersion):
    keys = np.arange(2, dtype=np.uint64)
    y = tc.Tweedie(2.0, dispersion, 3).draw(RandomStreams(keys, 20_000)).y
    expected = special.ndtr(-RandomStreams(keys, 20_000).draw_normal())
    np.testing.assert_allclose(tc.InverseGaussian(2.0, dispersion).sf(y), expected, rtol=1e-7)


@pytest.mark.parametrize("rows", [slice(0, 20), slice(20, 40), slice(40, 60), slice(10, 50)])
def test_draws_do_not_depend_on_the_other_powers_in_a_tile(rows):
    keys, distribution = np.arange(3, dtype=np.uint64), tc.Tweedie(np.full(60, 2.0), 1.0, np.repeat([1.6, 2, 2.7], 20))
    tile = distribution[rows].draw(RandomStreams(keys, rows.stop - rows.start, rows.start)).y
    np.testing.assert_array_equal(tile, distribution.draw(RandomStreams(keys, 60)).y[:, rows])


@pytest.mark.parametrize("power", [1.4, 2.6])
def test_tabulated_quantiles_and_layer_means_equal_exact_ones(power):
    distribution = tc.Tweedie(np.geomspace(0.5, 4, 5000), 2.0, power)
    for exact in (distribution, distribution.positive()):
        tabulated = exact.with_tables(Tables(1e5))
        np.testing.assert_allclose(tabulated.ppf(0.6)[::100], exact[::100].ppf(0.6), rtol=1e-8)
        expected = exact[::100].layer_mean(60, 90)
        np.testing.assert_allclose(tabulated.compute_layer_mean(60.0, 90.0)[::100], expected, rtol=2e-7)


def test_the_deviance_of_a_mean_of_0_is_0_or_infinite():
    deviance = tc.Tweedie([0, 0, 4], 2.0, 1.5).compute_deviance(Sample(np.array([0.0, 1.0, 0.0])))
    np.testing.assert_allclose(deviance, [0, np.inf, 4])  # at y = 0 it is twice the Poisson rate
