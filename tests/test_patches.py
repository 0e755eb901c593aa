"""Refits from polynomial patches of the scores equal those of the general path."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from benchmarks.model_kinds import MODEL_KINDS, RECORDING_OPTIONS, create_kind
from tailcheck.api.model import get_bound_model
from tailcheck.fitting.estimation import build_likelihood
from tailcheck.fitting.patch_likelihood import PatchLikelihood
from tailcheck.fitting.refit import Fitter, Simulator
from tailcheck.fitting.solver import maximise
from tailcheck.numerics.arrays import ignore_float_errors
from tailcheck.numerics.patch_layout import CellTile, create_layout
from tailcheck.numerics.patches import fit_patches
from tailcheck.numerics.table import Tables

ROW_COUNT, REPLICATE_COUNT, COMPARED_COUNT = 1_500, 48, 4


def compute_outputs(series, coordinates, constants):
    """One output more than there are `constants`, which are on the last axis."""
    scale = np.exp(0.1 * constants.sum(axis=-1))
    return np.stack([np.sin(k + series + scale * coordinates) for k in range(1 + constants.shape[-1])])


def compute_node_outputs(series, coordinates, points):
    return compute_outputs(series[:, None], coordinates, points[:, None, None])


@pytest.mark.parametrize("constant_count", [0, 1, 2])
def test_patches_reproduce_their_function(constant_count):
    rng, shape = np.random.default_rng(0), (5, 603)
    series, coordinates = rng.integers(-2, 3, shape).astype(float), rng.uniform(-3, 3, shape)
    series[:, ::7] = np.nan
    tiles = [CellTile(series[:, span], coordinates[:, span]) for span in (slice(400), slice(400, None))]
    patches = fit_patches(compute_node_outputs, create_layout(tiles, 1, 10**4), np.ones(1 + constant_count), 1e6)
    constants, changes = rng.uniform(-1, 1, (5, constant_count)), rng.uniform(-1, 1, shape).astype(np.float32)
    expected = np.nan_to_num(compute_outputs(series, coordinates + changes, constants[:, None]))
    changes[4, 1] = 2.6
    out, sums = np.zeros(shape, np.float32), np.zeros((5, 1 + constant_count))
    patches.add_outputs(patches.fold_terms(patches.evaluate_terms(constants)), np.arange(5), 0, changes, out, sums)
    assert sums[:, 0].tolist() == [0, 0, 0, 0, 1]
    np.testing.assert_allclose(out[:4], expected[0, :4], atol=1e-6)
    np.testing.assert_allclose(sums[:4, 1:], expected[1:, :4].sum(axis=2).T, atol=1e-7 * shape[1])


@pytest.mark.parametrize("function", [np.abs, np.log])
@ignore_float_errors
def test_a_function_that_is_not_smooth_gets_no_patches(function):
    layout = create_layout([CellTile(np.zeros((1, 9)), np.linspace(-1, 1, 9)[None])], 1, 100)
    assert fit_patches(lambda series, x, points: function(x)[None, None], layout, np.ones(1), 1e6) is None


@ignore_float_errors
def assert_patches_give_the_maximum(model, is_applicable=True):
    fit, tables = get_bound_model(model).fit, Tables(1e7)
    fitter = Fitter(fit, [], REPLICATE_COUNT, tables)
    keys = np.arange(REPLICATE_COUNT, dtype=np.uint64)
    block = Simulator(fit.spec, fit.estimates, fit.rows, REPLICATE_COUNT).draw(keys)
    assert isinstance(fitter._shared.expansion.bind(block), PatchLikelihood) == is_applicable
    estimates, converged = fitter.fit_block(block)
    likelihood = build_likelihood(fit.spec, fit.rows, block, estimates, tables)
    likelihood = likelihood.select_replicates(np.arange(COMPARED_COUNT))
    expected, is_maximum = maximise(likelihood, likelihood.pack(fit.estimates.repeat(COMPARED_COUNT)))
    assert converged.all() and is_maximum.all()
    y = likelihood.block.join_responses()
    actual, fresh = (fit.spec.build_distribution(fit.rows, e) for e in (likelihood.base, likelihood.unpack(expected)))
    np.testing.assert_allclose(actual.cdf(y), fresh.cdf(y), atol=1e-6)


@pytest.mark.parametrize("recording", RECORDING_OPTIONS)
@pytest.mark.parametrize(
    "family", ["gamma", "lognormal", "gaussian", "inverse_gaussian", "tweedie", "weibull", "poisson"]
)
def test_recorded_responses(family, recording):
    options = {"censored_at": 10} if (family, recording) == ("gaussian", "censored") else RECORDING_OPTIONS[recording]
    assert_patches_give_the_maximum(create_kind(family, "x1 + x3", **options).fit_simulated(ROW_COUNT))


@pytest.mark.parametrize("name", ["pareto", "burr", "generalized_gamma", "negative_binomial, hurdle"])
def test_exact_responses(name):
    assert_patches_give_the_maximum(MODEL_KINDS[name].fit_simulated(4_000))


@pytest.mark.parametrize(
    "options",
    [
        {"rounding": 1, "weights": "level"},
        {"rounding": 1, "censored_at": 7.3},
        {"rounding": 1, "dispersion": 0.5},
        {"rounding": 1, "zero_formula": "x"},
        {"rounding": 1, "family": "tweedie", "power": 1.6},
        {"censored_at": 8, "zero_formula": "x"},
        {"censored_at": "limit", "offset": "offset"},
        {"deductible": "deductible", "policy_limit": "limit"},
        {"deductible": "level", "policy_limit": 6, "family": "tweedie", "power": 1.7, "exposure": "level"},
        {"censored_at": 9, "family": "inverse_gaussian", "dispersion": 0.3},
    ],
    ids=lambda options: ",".join(options),
)
def test_combined_options(options):
    assert_patches_give_the_maximum(fit_amounts(options))


def test_an_estimated_power_of_rounded_amounts():
    data = create_kind("tweedie", rounding=4).simulate_data(3_000)
    assert_patches_give_the_maximum(tc.fit("y ~ x1 + x3", data, family="tweedie", rounding=4))


@pytest.mark.parametrize("name", ["burr", "gamma, rounded"])
def test_threads_change_no_replicate(name):
    model = MODEL_KINDS[name].fit_simulated(8_000)  # two blocks
    serial, threaded = (tc.check(model, replicates=99, n_jobs=count).replicates for count in (1, 2))
    for statistic in serial:
        np.testing.assert_array_equal(threaded[statistic], serial[statistic])


def test_rounded_rows_with_distinct_weights_take_the_general_path():
    assert_patches_give_the_maximum(fit_amounts({"rounding": 1, "weights": "limit"}), is_applicable=False)


def fit_amounts(options):
    rng = np.random.default_rng(0)
    x, level, limit = rng.normal(size=ROW_COUNT), rng.integers(1, 3, ROW_COUNT), rng.uniform(6, 12, ROW_COUNT)
    y = rng.gamma(2, np.exp(1.3 + 0.3 * x) / 2)
    y = np.ceil(y) if "rounding" in options else y
    y = (
        np.minimum(y, limit if options["policy_limit"] == "limit" else options["policy_limit"])
        if "policy_limit" in options
        else y
    )
    y *= rng.random(ROW_COUNT) > 0.4 * ("zero_formula" in options)
    data = pd.DataFrame({"y": y, "x": x, "level": level, "limit": limit, "deductible": (level - 1) * limit / 20})
    return tc.fit("y ~ x", data.assign(offset=limit / 10), **{"family": "gamma"} | options)
