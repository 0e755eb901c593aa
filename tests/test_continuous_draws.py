"""Normal, gamma and inverse Gaussian draws against SciPy, far into both tails."""

import numpy as np
import pytest
from scipy import special, stats

from tailcheck.numerics.continuous_draws import draw_log_gammas, draw_log_inverse_gaussians, draw_normals
from tailcheck.numerics.streams import RandomStreams

EDGES = special.ndtr(np.concatenate([[-np.inf], np.linspace(-4.25, 4.25, 35), [np.inf]]))


def create_streams(row_count=250_000):
    return RandomStreams(np.arange(8, dtype=np.uint64), row_count)


def assert_uniform(probabilities):
    counts = np.histogram(probabilities, EDGES)[0]
    assert stats.chisquare(counts, np.diff(EDGES) * probabilities.size).pvalue > 1e-4


def test_normals_equal_box_and_muller_in_double_precision():
    rng = np.random.default_rng(0)
    radius_bits, angle_bits = np.floor(2 ** rng.uniform(0, 43, 100_000)) - 1, rng.integers(0, 2**20, 100_000)
    seeds = radius_bits.astype(np.uint64) << np.uint64(20) | angle_bits.astype(np.uint64)
    radius = np.sqrt(-2 * np.log((radius_bits + 0.5) / 2**44))
    expected = radius * np.sin(np.pi / 2 * ((angle_bits + 0.5) / 2**19 - 1))
    assert np.abs(expected).max() > 7.8
    np.testing.assert_allclose(draw_normals(seeds), expected, rtol=5e-7)


def test_normals_are_independent_and_do_not_tie():
    z = create_streams().draw_normal()
    assert_uniform(special.ndtr(z))
    assert_uniform(special.ndtr((z[:, ::2] + z[:, 1::2]) / np.sqrt(2)))
    assert_uniform(special.ndtr((z[::2] - z[1::2]) / np.sqrt(2)))
    assert np.unique(z[0]).size == z[0].size


@pytest.mark.parametrize("shape", [0.1, 0.999, 1, 2, 40, 1e6, "by cell"])
def test_gammas_follow_the_incomplete_gamma_function(shape):
    streams = create_streams()
    shape = np.exp(np.random.default_rng(0).uniform(-2, 3, streams.shape)) if shape == "by cell" else shape
    logs = streams.draw_log_gamma(shape)
    assert_uniform(special.gammainc(shape, shape * np.exp(logs)))
    assert np.unique(logs[0, :20_000]).size == 20_000


@pytest.mark.parametrize("variance", [1e-12, 0.01, 1, 1e3, 1e20, 1e60])
def test_inverse_gaussians_follow_their_distribution_function(variance):
    y = np.exp(draw_log_inverse_gaussians(create_streams().draw_seeds().reshape(8, -1), variance))
    root = np.sqrt(variance * y)
    assert_uniform(special.ndtr((y - 1) / root) + np.exp(2 / variance + special.log_ndtr(-(y + 1) / root)))


def test_a_gamma_draw_depends_on_its_seed_and_shape_alone():
    seeds = create_streams(3000).draw_seeds().reshape(8, -1)
    shapes = np.random.default_rng(0).uniform(0.5, 1.5, 3000)
    whole = draw_log_gammas(seeds, shapes)
    np.testing.assert_array_equal(draw_log_gammas(seeds[5, 7::3].copy(), shapes[7::3]), whole[5, 7::3])


@pytest.mark.parametrize("zero_share", [0.3, 0.5, 0.97, 1])
def test_zero_shapes_change_no_other_draw(zero_share):
    seeds, rng = create_streams(3001).draw_seeds().reshape(8, -1), np.random.default_rng(0)
    shapes, is_zero = rng.uniform(0.2, 3, seeds.shape), rng.random(seeds.shape) < zero_share
    expected = np.where(is_zero, -np.inf, draw_log_gammas(seeds, shapes, units=2.0))
    np.testing.assert_array_equal(draw_log_gammas(seeds, shapes * ~is_zero, units=2.0), expected)
