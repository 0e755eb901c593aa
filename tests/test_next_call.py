"""The call that ends a `spread_trend` report repeats the model and adds a dispersion formula."""

import html
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from reports import get_findings, get_steps, parse_strict_json, simulate_frame

import tailcheck as tc
from tailcheck.diagnostics.finding import Code
from tailcheck.diagnostics.findings.dispersion_model import extend_formula
from tailcheck.diagnostics.variables import Variable


@pytest.fixture
def data():
    """Gamma responses whose dispersion is 8 times smaller in the level "a"."""
    data = simulate_frame("gamma", 1500)
    shape = np.where(data.g == "a", 16.0, 2.0)
    return data.assign(y=np.random.default_rng(1).gamma(shape, np.exp(data.eta) / shape), w=1 + data.z / 100)


def parse_call(report, **variables):
    """The function, arguments and keywords of the last printed line."""
    recorder = SimpleNamespace(
        fit=lambda *arguments, **keywords: ("fit", arguments, keywords),
        fit_matrix=lambda *arguments, **keywords: ("fit_matrix", arguments, keywords),
    )
    return eval(str(report).splitlines()[-1].removeprefix("Next: "), {"tc": recorder, "data": "DATA", **variables})


def test_the_last_line_is_the_call(data):
    report = tc.check(tc.fit("y ~ x + g", data, family="gamma", weights="w"), replicates=99)
    expected = 'tc.fit("y ~ x + g", data, family="gamma", weights="w", dispersion_formula="~ g")'
    assert str(report).splitlines()[-1] == parse_strict_json(report)["next"] == f"Next: {expected}"
    assert html.unescape(re.search("Next: <code[^>]*>(.*?)</code>", report._repr_html_())[1]) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "link": "inverse", "positive_only": True},
        {"family": "tweedie", "power": 2.1, "exposure": "w", "offset": 0.5},
        {"family": "lognormal", "weights": np.linspace(1, 1.1, 1500)},
    ],
)
def test_the_call_repeats_every_option(data, options):
    report = tc.check(tc.fit("y ~ bs(x, df=4) + g", data, **options), replicates=99)
    call = parse_call(report, weights=options.get("weights"))
    assert call == ("fit", ("y ~ bs(x, df=4) + g", "DATA"), options | {"dispersion_formula": "~ g"})


def test_a_dispersion_option_gives_way_to_the_formula(data):
    report = tc.check(tc.fit("y ~ x + g", data, family="gamma", dispersion="pearson"), replicates=99)
    assert report.record.model.options == {"family": "gamma", "dispersion": "pearson"}
    assert parse_call(report)[2] == {"family": "gamma", "dispersion_formula": "~ g"}


@pytest.mark.parametrize("name", ["risk class", "class", 'the "zone"', "back\\slash"])
def test_the_formula_encodes_the_column_whatever_its_name(data, name):
    data = data.rename(columns={"g": name})
    report = tc.check(tc.fit(f"y ~ x + `{name}`", data, family="gamma"), replicates=99)
    _, (formula, _), keywords = parse_call(report)
    assert formula == f"y ~ x + `{name}`" and keywords["dispersion_formula"] == f"~ `{name}`"
    assert len(tc.fit(f"y {keywords['dispersion_formula']}", data, family="gamma").coefficients) == 3


def test_a_numeric_factor_stays_a_factor(data):
    data["g"] = data.g.map({"a": 2, "b": 1, "c": 3})
    formula = parse_call(tc.check(tc.fit("y ~ x + C(g)", data, family="gamma"), replicates=99))[2]["dispersion_formula"]
    assert formula == "~ C(g)" and model_matrix(formula, data).shape == (1500, 3)


def test_along_the_fitted_mean_the_formula_has_the_predictors():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "unused"])
    data["y"] = rng.normal(data.a + data.b, np.exp(0.3 * (data.a + data.b)))
    report = tc.check(tc.fit("y ~ a + b", data, family="gaussian"), by="unused", replicates=99)
    assert get_findings(report)[Code.SPREAD_TREND].names[0] == "the fitted mean"
    assert parse_call(report)[2]["dispersion_formula"] == "~ a + b"


def test_a_matrix_model_gets_a_dispersion_matrix(data):
    x = np.column_stack([np.ones(1500), data.x, data.g == "a"])
    report = tc.check(tc.fit_matrix(x, data.y, family="gamma"), replicates=99)
    assert parse_call(report, X="X", y="y") == ("fit_matrix", ("X", "y"), {"family": "gamma", "dispersion_matrix": "X"})


def test_there_is_no_call_where_none_would_run(data):
    by_array = tc.check(tc.fit("y ~ x", data, family="lognormal"), by={"outside": data.g}, replicates=99)
    predictions = tc.check_predictions(data.y, tc.Gamma(np.exp(data.eta), 0.35), by=data.g, replicates=99)
    for report in (by_array, predictions):
        assert Code.SPREAD_TREND in get_findings(report) and Code.REFIT not in get_steps(report)


def test_an_overdispersed_poisson_model_gets_a_call_that_fits_better():
    data = simulate_frame("negative_binomial", 1500)
    model = tc.fit("y ~ x + g", data, family="poisson")
    refitted = eval(tc.check(model, replicates=99).next_step.removeprefix("Next: "), {"tc": tc, "data": data})
    assert refitted.family == "negative_binomial" and refitted.loglik > model.loglik


@pytest.mark.parametrize(
    ("formula", "terms", "expected"),
    [
        (None, ["x", "g"], "~ x + g"),
        ("~ x", ["x", "g"], "~ x + g"),
        ("~ x * g", ["g"], None),
        ("~ C(g)", ["g"], None),
        ("~ C(x)", ["x"], None),
        ("~x", ["x"], "~x + I(x ** 2)"),
        ("~ x + I(x**2)", ["x"], None),
        ("~ `a b`", ["`a b`", "g"], "~ `a b` + g"),
    ],
)
def test_extending_a_formula_repeats_no_term(formula, terms, expected):
    variables = [Variable(term, np.arange(3), list("abc") if term == "g" else None) for term in terms]
    assert extend_formula(formula, list(zip(variables, terms, strict=True))) == expected


def test_a_dispersion_model_and_shape_parameters_are_shown(data):
    record = tc.check(tc.fit("y ~ x", data, family="gamma"), replicates=19).record
    fields = {"dispersion_formula": "~ g", "dispersion_coefficients": {"g[T.b]": 2.07944}, "shape": {"q": 0.25}}
    report = tc.Report(replace(record, model=replace(record.model, estimates=None, **fields)))
    assert "q 0.25, dispersion ~ g, 19 refits" in str(report) and "2.079" in report.to_html()
    assert fields.items() <= parse_strict_json(report)["model"].items()
