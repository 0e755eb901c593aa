"""The fast paths for tiles of counts, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import tailcheck as tc
from tailcheck.diagnostics.accumulator import StatisticAccumulator
from tailcheck.diagnostics.cell_sums import GRID_CDF
from tailcheck.diagnostics.poisson_table import ReducedCells, reduce_poisson_cells
from tailcheck.distributions.binomial_sums import MAX_SUMMED_TRIALS
from tailcheck.distributions.count_fractions import compute_tail_ratios
from tailcheck.distributions.sample import Sample
from tailcheck.numerics.count_draws import invert_binomial, invert_poisson
from tailcheck.numerics.streams import RandomStreams
from tailcheck.numerics.table import TOLERANCE, Tables


def reduce_through_table(y, means, levels):
    accumulator = StatisticAccumulator(len(y), levels)

    def reduce_exactly(distribution, sample, is_padding):
        interval = distribution.compute_pit_interval(sample, levels)
        interval.mass[is_padding] = 0
        return ReducedCells(distribution, interval, accumulator.add_tile(interval), is_padding)

    with np.errstate(all="ignore"):
        return accumulator, reduce_poisson_cells(accumulator, tc.Poisson(means), Sample(y), True, reduce_exactly)


@pytest.mark.parametrize("levels", [[], [0.9, 0.95, 0.99, 0.999], [1e-9, 0.2, 0.5, 0.9, 0.9999, 1 - 1e-8]], ids=len)
def test_poisson_table_matches_scipy(levels):
    rng, levels = np.random.default_rng(0), np.array(levels, float)
    means = np.exp(
        np.minimum(rng.normal(0, 4, (3, 700)), rng.uniform(2.6, 3.264, (3, 700)))
    )  # some are outside the table
    peer = stats.poisson(means)
    y = 1.0 * peer.rvs(random_state=rng)
    y[0, :5] = stats.poisson(means[0, :5]).isf(1e-7)
    accumulator, reduced = reduce_through_table(y, means, levels)

    below, mass, interval = peer.cdf(y - 1), peer.pmf(y), reduced.pit_interval
    np.testing.assert_allclose([interval.below, interval.mass, interval.above], [below, mass, peer.sf(y)], atol=3e-8)
    np.testing.assert_allclose(reduced.zero_counts, np.sum([y == 0, np.exp(-means)], axis=2), rtol=1e-10)
    expected_cdf = np.clip((GRID_CDF - below[..., None]) / mass[..., None], 0, 1).mean(axis=1)
    np.testing.assert_allclose(accumulator.cdf, expected_cdf, atol=3e-9)
    for level in levels:
        observed, expected = accumulator.get_exceedance_counts(level)
        np.testing.assert_array_equal(observed, (y > peer.ppf(level)).sum(axis=1))
        np.testing.assert_allclose(expected, peer.sf(peer.ppf(level)).sum(axis=1), rtol=0, atol=TOLERANCE * y.shape[1])

    ends = np.maximum(stats.norm.isf([peer.sf(y - 1), peer.sf(y)]), -12)
    densities, moments = stats.norm.pdf(ends) / mass, [0, np.ones(y.shape)]
    for power in range(4):  # the recursion for the moments of a truncated normal distribution
        moments.append(power * moments[-2] - np.diff(ends**power * densities, axis=0)[0])
    np.testing.assert_allclose(accumulator.sums[:, :5].T, np.sum(moments[1:], axis=2), rtol=1e-8, atol=1e-6)
    np.testing.assert_allclose(accumulator.sums[:, 5:].T, np.sum(np.square(moments[2:4]), axis=2), rtol=1e-8)
    np.testing.assert_allclose(accumulator.largest, moments[2].max(axis=1), rtol=1e-8)
    np.testing.assert_allclose(reduced.moments, [moments[2], moments[3] - 1], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mean", [0.01, 3, 24.9, 25.1, 31, 200, 3000, 1e5])
@pytest.mark.parametrize("probability", [0, 0.03, 0.25, 0.5])
def test_inversion_is_exact_on_both_sides_of_every_step(mean, probability):
    trials = np.ceil(mean / probability) if probability else None
    peer = stats.binom(int(trials), probability) if probability else stats.poisson(mean)
    counts = np.arange(peer.ppf(1e-14), peer.isf(1e-11))
    shift = 1e-3 * np.minimum(peer.pmf(counts), peer.pmf(counts + 1))
    uniforms = np.array([peer.cdf(counts) - shift, peer.cdf(counts) + shift])
    if probability:
        quantiles = invert_binomial(uniforms, trials, probability, 1 - probability)
    else:
        quantiles = invert_poisson(uniforms, np.float64(mean))
    is_resolved = shift > 2e-14 * uniforms[0]
    np.testing.assert_array_equal(quantiles[:, is_resolved], np.array([counts, counts + 1])[:, is_resolved])


def create_unequal_counts(family, row_count):
    """A distribution with narrow and wide rows, and its SciPy equivalent."""
    rng = np.random.default_rng(1)
    means = 10 ** rng.uniform(-1, 3.5, (1, row_count))
    if family == "poisson":
        return tc.Poisson(means), stats.poisson(means)
    if family == "binomial":
        probabilities, trials = rng.uniform(0.001, 0.999, means.shape), rng.choice([5, 90, 2000], means.shape)
        return tc.Binomial(probabilities, trials), stats.binom(trials, probabilities)
    dispersions = rng.choice([1e-4, 0.5, 6], means.shape)
    return tc.NegativeBinomial(means, dispersions), stats.nbinom(1 / dispersions, 1 / (1 + dispersions * means))


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
def test_draws_of_unequal_rows_do_not_depend_on_the_tile(family):
    distribution, keys = create_unequal_counts(family, 100)[0], np.arange(40, dtype=np.uint64)
    whole = distribution.draw(RandomStreams(keys, 100)).y
    for start, stop in [(0, 1), (1, 2), (2, 7), (7, 100)]:
        part = distribution[:, start:stop].draw(RandomStreams(keys[3:], stop - start, start)).y
        np.testing.assert_array_equal(part, whole[3:, start:stop])
    assert (
        stats.kstest(tc.residuals(whole.ravel(), distribution[0, np.arange(4000) % 100], rng=0), "norm").pvalue > 1e-3
    )


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
@pytest.mark.parametrize("is_truncated", [False, True])
def test_tabulated_intervals_match_scipy(family, is_truncated):
    distribution, peer = create_unequal_counts(family, 300)
    y = 1.0 * peer.rvs((8, 300), random_state=0)
    distribution, removed = distribution.with_tables(Tables(1e6)), peer.pmf(0) * is_truncated
    distribution = distribution.truncate_at_zero() if is_truncated else distribution
    with np.errstate(all="ignore"):
        interval = distribution.compute_pit_interval(Sample(y), np.empty(0))
        exceedance_probability = distribution.compute_exceedance_probability(y[:2] + 1)
    expected = np.array([peer.cdf(y - 1) - removed, peer.pmf(y), peer.sf(y)]) / (1 - removed)
    actual, is_checked = np.array([interval.below, interval.mass, interval.above]), y >= is_truncated
    np.testing.assert_allclose(actual[:, is_checked], expected[:, is_checked], atol=3e-9)
    assert not interval.mass[~is_checked].any()
    np.testing.assert_allclose(exceedance_probability, peer.sf(y[:2] + 1) / (1 - removed), atol=3e-9)


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
def test_quantiles_of_many_rows_match_scipy(family):
    distribution, peer = create_unequal_counts(family, 300)
    distribution = distribution[0]
    for level in (1e-11, 0.03, 0.6, 0.999):
        quantiles = distribution.ppf(level)
        np.testing.assert_array_equal(quantiles, peer.ppf(level)[0])
        np.testing.assert_array_equal(distribution.isf(level), peer.isf(level)[0])


@pytest.mark.parametrize("threshold", [-1, 0, 40, 90, 1e4, 1e18, np.inf])
def test_exceedance_probabilities_of_extreme_rows(threshold):
    means = np.array([[0, 1e-12, 0.5, 30, 60, 89.9, 90]])
    pairs = [
        (tc.Poisson(means), stats.poisson(means)),
        (tc.Binomial(means / 90, 90), stats.binom(90, means / 90)),
        (tc.NegativeBinomial(means, 2), stats.nbinom(0.5, 1 / (1 + 2 * means))),
        (tc.NegativeBinomial(means, 0), stats.poisson(means)),
    ]
    for distribution, peer in pairs:
        with np.errstate(all="ignore"):
            actual = distribution.with_tables(Tables(1e6)).compute_exceedance_probability(
                np.full((1, 7), threshold, float)
            )
        np.testing.assert_allclose(actual, peer.sf(threshold), atol=3e-9, err_msg=repr(distribution))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "binomial"])
def test_masses_of_huge_counts_keep_their_digits(family):
    rng = np.random.default_rng(0)
    sizes, shares = np.round(10 ** rng.uniform(2.5, 9, (1, 300))), 10 ** rng.uniform(-9, -0.2, (1, 300))
    distribution = {
        "poisson": tc.Poisson(sizes),
        "negative_binomial": tc.NegativeBinomial(np.sqrt(100 * sizes), 10 * shares),
        "binomial": tc.Binomial(1 - shares, sizes),
    }[family]
    y = distribution.ppf(rng.uniform(0.01, 0.99, sizes.shape))
    interval = distribution.compute_pit_interval(Sample(y), np.empty(0))
    np.testing.assert_allclose(interval.mass, np.exp(distribution.logpdf(y)), rtol=1e-9)
    np.testing.assert_allclose(
        [interval.below, interval.above], [distribution.cdf(y - 1), distribution.sf(y)], atol=1e-9
    )


@pytest.mark.parametrize("max_trials", [70, 500, MAX_SUMMED_TRIALS, MAX_SUMMED_TRIALS + 1])
@pytest.mark.parametrize("row_count", [1, 3, 601])
def test_binomial_intervals_with_unequal_trials_match_scipy(max_trials, row_count):
    rng = np.random.default_rng(row_count)
    trials = np.append(max_trials, rng.integers(0, max_trials, row_count - 1))
    probabilities = special.expit(rng.normal(0, 1, (20, row_count)) * rng.choice([0.1, 2, 12], row_count))
    peer = stats.binom(trials, probabilities)
    y = np.clip(np.round(peer.mean() + 2 * peer.std() * rng.normal(size=probabilities.shape)), 0, trials)
    with np.errstate(all="ignore"):
        interval = tc.Binomial(probabilities, trials).compute_pit_interval(Sample(y), np.empty(0))
    expected = peer.cdf(y - 1), peer.pmf(y), peer.sf(y)
    np.testing.assert_allclose([interval.below, interval.mass, interval.above], expected, rtol=0, atol=2e-10)


@pytest.mark.parametrize("row_count", [1, 3, 403])
def test_tail_ratios_of_unequal_sizes_match_scipy(row_count):
    rng = np.random.default_rng(row_count)
    sizes, means = 10 ** rng.uniform(-3, 5, (2, 5, row_count))
    probabilities = sizes / (sizes + means)
    peer = stats.nbinom(sizes, probabilities)
    y = peer.ppf(special.ndtr(rng.normal(0, 1.7, sizes.shape)))
    ratios = compute_tail_ratios(y, (1 - probabilities) / probabilities, sizes)
    np.testing.assert_allclose(ratios * peer.pmf(y), np.where(ratios < 0, -peer.cdf(y), peer.sf(y)), rtol=1e-9)
