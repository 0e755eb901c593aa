"""The tables behind the intervals of many rows give the limits of the exact figures."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from tailcheck.api import prediction_state
from tailcheck.bootstrap import intervals
from tailcheck.numerics.table import EXACT

ROW_COUNT = 300
MODELS = {
    "gamma": ("cost", {"family": "gamma"}),
    "gamma with a dispersion model": ("cost", {"family": "gamma", "dispersion_formula": "~ x"}),
    "inverse Gaussian": ("cost", {"family": "inverse_gaussian"}),
    "two-part gamma": ("loss", {"family": "gamma", "zero_formula": "~ x"}),
    "calibrated": ("cost", {"family": "calibrated_gamma", "dispersion_formula": "~ x"}),
    "weighted calibrated": ("cost", {"family": "calibrated_gamma", "weights": "weight"}),
    "two-part calibrated": ("loss", {"family": "calibrated_gamma", "zero_formula": "~ x"}),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, ROW_COUNT)
    cost = rng.lognormal(x, np.exp(0.4 * x))
    return pd.DataFrame({"x": x, "weight": 2 + x, "cost": cost, "loss": cost * (rng.random(ROW_COUNT) < 0.6 + 0.3 * x)})


@pytest.mark.parametrize("name", MODELS)
def test_limits_equal_those_of_the_exact_figure(name, table, monkeypatch):
    response, options = MODELS[name]
    prediction = tc.fit(f"{response} ~ x", table, **options).predict(table[:60])
    figures = [("mean",), ("ppf", np.linspace(1e-6, 0.999, 60)), ("isf", 1e-12), ("ppf", 0), ("isf", 0)]
    actual = [prediction.interval(*figure) for figure in figures]
    monkeypatch.setattr(
        prediction_state, "get_replicate_figure", lambda *arguments: prediction_state.get_figure(*arguments[:3])
    )
    monkeypatch.setattr(intervals, "Tables", lambda point_count: EXACT)
    expected = [prediction.interval(*figure) for figure in figures]
    np.testing.assert_allclose(actual, expected, rtol=1e-8)
