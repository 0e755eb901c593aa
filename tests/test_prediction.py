"""A prediction is the family's distribution, and its intervals agree with exact ones where those exist."""

import copy
import pickle
import tracemalloc
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from reports import simulate_frame
from scipy import special, stats

import tailcheck as tc
from tailcheck.api.model import Model, get_bound_model
from tailcheck.bootstrap.intervals import compute_corrected_percentiles
from tailcheck.distributions import Distribution

NEW_ROWS = pd.DataFrame({"x": [-1.0, 0.0, 2.0], "g": list("abc")})
FIGURES = [
    ("sf", 8), ("cdf", 2), ("logsf", 8), ("logcdf", 2), ("logpdf", 9), ("ppf", 0.99), ("isf", 0.001), ("mean",),
    ("variance",), ("skewness",), ("limited_mean", 5), ("layer_mean", 5, 20), ("tail_mean", 0.9),
]  # fmt: skip


@pytest.fixture(scope="module")
def model():
    return tc.fit("y ~ x + g", simulate_frame("gamma", 500), family="gamma")


def test_prediction_has_the_members_of_its_distribution(model):
    prediction = model.predict(NEW_ROWS)
    expected = tc.Gamma(prediction.mean, model.dispersion)
    assert all(isinstance(prediction, kind) for kind in (tc.Prediction, tc.Gamma, Distribution))
    assert prediction.dispersion == pytest.approx(model.dispersion)
    assert repr(prediction) == repr(expected)
    assert {"interval", "dispersion", "sf"} <= set(dir(prediction))
    np.testing.assert_allclose(prediction.rvs(rng=1), expected.rvs(rng=1))
    assert tc.check_predictions([1, 2, 3], prediction).pvalue == tc.check_predictions([1, 2, 3], expected).pvalue
    with pytest.raises(FrozenInstanceError):
        prediction.mean = 1


@pytest.mark.parametrize("figure", FIGURES, ids=lambda figure: figure[0])
def test_interval_surrounds_the_figure_and_widens_with_level(model, figure):
    prediction, (method, *arguments) = model.predict(NEW_ROWS), figure
    estimate = getattr(prediction, method)(*arguments) if arguments else getattr(prediction, method)
    (low, high), (far_low, far_high) = (prediction.interval(*figure, level=level) for level in (0.95, 0.9999))
    assert np.all(np.diff([far_low, low, estimate, high, far_high], axis=0) > 0)


def test_interval_depends_on_its_row_alone(model):
    prediction = model.predict(NEW_ROWS)
    whole = np.array(prediction.interval("sf", [5, 6, 7]))
    np.testing.assert_allclose(prediction[1].interval("sf", 6), whole[:, 1])
    np.testing.assert_allclose(prediction[::-1][:2].interval("sf", [7, 6]), whole[:, [2, 1]])
    np.testing.assert_allclose(model.predict(NEW_ROWS[2:]).interval("sf", 7), whole[:, 2:])
    np.testing.assert_allclose(np.diagonal(prediction.interval("sf", [[5], [6], [7]]), axis1=1, axis2=2), whole)
    layer = tc.Layer(attachment=5, limit=15)
    np.testing.assert_array_equal(prediction.interval("layer_mean", layer), prediction.interval("layer_mean", 5, 20))


def test_normal_quantile_interval_matches_the_noncentral_t():
    y = np.random.default_rng(0).normal(10, 2, 200)
    prediction = tc.fit("y ~ 1", {"y": y}, family="gaussian").predict(pd.DataFrame(index=[0]))
    factors = stats.nct.ppf([0.025, 0.975], y.size - 1, special.ndtri(0.99) * np.sqrt(y.size))
    expected = y.mean() + factors * y.std(ddof=1) / np.sqrt(y.size)
    # With 399 replicates, a limit has a standard error of 5% of the interval's width.
    np.testing.assert_allclose(np.ravel(prediction.interval("ppf", 0.99)), expected, atol=0.15 * np.ptp(expected))


@pytest.mark.parametrize("level", [0.9, 0.9999])
def test_percentiles_remove_a_bias_on_the_log_scale(level):
    values = np.exp(0.3 + special.ndtri(np.arange(1, 400) / 400))[:, None]
    expected = np.exp(-0.3 + special.ndtri([(1 - level) / 2, (1 + level) / 2]))
    np.testing.assert_allclose(compute_corrected_percentiles(values, np.ones(1), level)[:, 0], expected, rtol=0.05)


def test_intervals_survive_without_the_rows(model):
    expected = model.predict(NEW_ROWS).interval("ppf", 0.99)
    refitted = tc.fit("y ~ x + g", simulate_frame("gamma", 500), family="gamma")
    without_rows = Model(get_bound_model(refitted).drop_rows())
    np.testing.assert_array_equal(without_rows.predict(NEW_ROWS).interval("ppf", 0.99), expected)
    np.testing.assert_array_equal(copy.deepcopy(model.predict(NEW_ROWS)).interval("ppf", 0.99), expected)
    pickled = pickle.dumps(model.predict(NEW_ROWS)[1:])
    assert get_bound_model(model).fit.y[:4].tobytes() not in pickled
    np.testing.assert_allclose(pickle.loads(pickled).interval("ppf", 0.99), np.array(expected)[:, 1:])


def test_positive_interval_is_that_of_the_conditional_figure():
    prediction = tc.fit("y ~ x + g", simulate_frame("poisson", 300), family="poisson").predict(NEW_ROWS)
    rates = np.array(prediction.interval("mean"))
    np.testing.assert_allclose(prediction.positive().interval("mean"), rates / -np.expm1(-rates), rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_level_without_claims_gets_the_exact_limit(family):
    data = simulate_frame(family, 300)
    data.loc[data.g != "b", "y"] = 0
    prediction = tc.fit("y ~ g", data, family=family).predict(NEW_ROWS)
    low, high = prediction.interval("sf", 0)
    row_counts = data.g.value_counts()[["a", "c"]]
    np.testing.assert_allclose(high[[0, 2]], 1 - 0.025 ** (1 / row_counts), rtol=1e-4)  # Clopper and Pearson
    assert low[0] == low[2] == 0 < low[1] < prediction.sf(0)[1] < high[1]


def test_separated_binary_rows_are_not_certain():
    data = pd.DataFrame({"y": [0, 1] * 10 + [1] * 10, "g": ["a"] * 20 + ["b"] * 10})
    low, high = tc.fit("y ~ g", data, family="binomial").predict({"g": ["b"]}).interval("mean")
    np.testing.assert_allclose([low[0], high[0]], [0.025**0.1, 1], rtol=1e-4)
    data = pd.DataFrame({"x": [*range(-8, 0), 0, 0, 0, 0, *range(1, 9)], "y": [0] * 10 + [1] * 10})
    low, high = tc.fit("y ~ x", data, family="binomial").predict({"x": [3.5]}).interval("mean")
    assert (low[0], high[0]) == (0, 1)


@pytest.mark.parametrize(
    "create_model",
    [
        lambda data: tc.fit("y ~ x + g", data, family="gamma", link="inverse"),
        lambda data: tc.fit("y ~ x + g", data, family="gamma", dispersion_formula="~ x"),
        lambda data: tc.fit("y ~ x + g", data, family="generalized_gamma"),
        lambda data: tc.calibrate(tc.fit("y ~ x + g", data, family="gamma")),
    ],
    ids=["inverse link", "dispersion formula", "generalized gamma", "calibrated"],
)
def test_other_models_have_intervals(create_model):
    prediction = create_model(simulate_frame("gamma", 600)).predict(NEW_ROWS)
    low, high = prediction.interval("isf", 0.001)
    assert np.all((low < prediction.isf(0.001)) & (prediction.isf(0.001) < high) & (high > 1.1 * low))


def test_memory_does_not_grow_with_rows_times_replicates(model):
    prediction = model.predict({"x": np.linspace(-2, 2, 30_000), "g": ["a"] * 30_000})
    prediction[:1].interval("mean")
    tracemalloc.start()
    prediction.interval("mean")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30_000 * 399 * 8 / 10


@pytest.mark.parametrize(
    "arguments, keywords, message",
    [
        (("rvs",), {}, "Choose from: sf"),
        (("ppf", 0.99, 0.9), {}, "as level="),
        (("ppf", 99), {}, "u must"),
        (("sf", [1, 2]), {}, "unequal lengths"),
        (("layer_mean", 5, 5), {}, "Layer"),
        (("mean",), {"level": 95}, "such as 0.95"),
    ],
)
def test_bad_arguments_are_named(model, arguments, keywords, message):
    with pytest.raises(tc.InputError, match=message):
        model.predict(NEW_ROWS).interval(*arguments, **keywords)
