"""Imports from glum, against what glum itself computes."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formulaic import Formula
from pytest import approx
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import tailcheck as tc
from benchmarks import simulated
from tailcheck.adapters.from_glum import describe_fit
from tailcheck.inputs.bindings import ColumnBindings
from tailcheck.inputs.restoration import restore_encoder

if not os.environ.get("TAILCHECK_REQUIRE_GLUM"):
    pytest.importorskip("glum", reason="glum is not installed: its dependency tabmat has no build for Python 3.15")

import tabmat
from glum import GeneralizedLinearRegressor as Regressor
from glum import GeneralizedLinearRegressorCV, NegativeBinomialDistribution, TweedieDistribution, TweedieLink

TIGHT = {"gradient_tol": 1e-9}


@pytest.fixture
def rows(claims):
    return claims.assign(region=claims.region.astype("category"))


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(
    "family, glum_family, link",
    [
        ("gamma", "gamma", "auto"),
        ("gamma", "gamma", TweedieLink(0)),
        ("gamma", TweedieDistribution(2), "auto"),
        ("inverse_gaussian", "inverse.gaussian", "auto"),
        ("tweedie", TweedieDistribution(1.2), "auto"),
        ("gaussian", "normal", "auto"),
        ("gaussian", "normal", "log"),
        ("poisson", "poisson", "auto"),
        ("negative_binomial", NegativeBinomialDistribution(0.3), "auto"),
        ("bernoulli", "binomial", "auto"),
        ("bernoulli", "binomial", "cloglog"),
    ],
)
def test_same_means(family, glum_family, link, alpha):
    x, y = simulated.draw_dataset(family, 300, 3, seed=1)
    x, rng = x[:, 1:] * [1, 30] + [0, 100], np.random.default_rng(2)
    weights, offset = rng.integers(1, 4, 300), rng.normal(0, 0.1, 300)
    fitted = Regressor(family=glum_family, link=link, alpha=alpha, **TIGHT).fit(x, y, weights, offset)
    model = tc.from_model(fitted, x, y, frequencies=weights, offset=offset)
    assert model.distribution.mean == approx(fitted.predict(x, offset=offset), rel=1e-5)
    assert any("penalty" in note for note in model.notes) == (alpha > 0)
    model = tc.from_model(fitted, x, y, weights=weights, offset=offset)
    counts = weights if model.distribution.discrete else 1
    assert model.distribution.mean == approx(fitted.predict(x, offset=offset) * counts, rel=1e-5)


def test_shape_parameters_stay_as_typed(rows):
    x = rows[["age"]]
    assert tc.from_model(Regressor(family=TweedieDistribution(1.2)).fit(x, rows.cost), x, rows.cost).power == 1.2
    fitted = Regressor(family=NegativeBinomialDistribution(0.3)).fit(x, rows.visits)
    assert tc.from_model(fitted, x, rows.visits).dispersion == 0.3


@pytest.mark.parametrize(
    "options",
    [
        {"drop_first": True},
        {"alpha": 0.1},
        {"alpha": 0.1, "drop_first": True, "P2": np.array([0, 3.0])},
        {"alpha": 0.1, "P2": np.diag([0, 1.0, 2, 3])},
        {"alpha": 0.1, "scale_predictors": True},
        {"alpha": 0.1, "fit_intercept": False},
        {"alpha": [1, 0.1], "alpha_search": True},
        {"alpha": 0.1, "solver": "irls-cd"},
    ],
)
@pytest.mark.parametrize("formula", [None, "cost ~ age + region"])
def test_categoricals_and_penalties(rows, options, formula):
    if formula and len(options.get("P2", ())) == 2:
        options = options | {"P2": np.array([0, 3.0, 1])}
    old, new = rows[:200], rows[200:]
    columns = list(rows) if formula else ["age", "region"]
    y = None if formula else old.cost
    fitted = Regressor(family="gamma", formula=formula, **options, **TIGHT).fit(old[columns], y, old.years)
    model = pickle.loads(pickle.dumps(tc.from_model(fitted, old[columns], y, weights=old.years)))
    assert model.distribution.mean == approx(fitted.predict(old[columns]), rel=1e-5)
    assert model.predict(new, weights=1).mean == approx(fitted.predict(new[columns]), rel=1e-5)
    with pytest.raises(tc.InputError, match="'region'.*'north'"):
        model.predict(new.assign(region="north"), weights=1)


@pytest.mark.parametrize(
    "formula",
    ["cost ~ bs(age, 4, lower_bound=0, upper_bound=99) + C(copies)", "np.sqrt(cost) ~ age * region", "age + region"],
)
def test_validation_goes_through_the_formula(claims, formula):
    old, new = claims[:200], claims[200:]
    y = None if "~" in formula else old.cost
    fitted = Regressor(family="gamma", formula=formula, drop_first=True, **TIGHT).fit(old, y, old.years)
    model = tc.from_model(fitted, old, y, weights="years")
    assert model.predict(new).mean == approx(fitted.predict(new), rel=1e-5)
    threshold = 30 if "sqrt" in formula else 900
    report = tc.check(model, validation=new, thresholds=[threshold], replicates=19)
    assert report.exceedances.observed.tolist() == [(new.cost > 900).sum()]


@pytest.mark.parametrize("method", ["convert", "zero"])
@pytest.mark.parametrize("formula", [None, "age + region"])
def test_missing_categories(rows, method, formula):
    x = rows[["age", "region"]].assign(region=rows.region.mask(rows.index % 9 == 0))
    fitted = Regressor(family="gamma", formula=formula, alpha=0.01, cat_missing_method=method, **TIGHT)
    model = tc.from_model(fitted.fit(x, rows.cost), x, rows.cost)
    assert model.distribution.mean == approx(fitted.predict(x), rel=1e-5)
    assert pickle.loads(pickle.dumps(model)).predict(x[:12]).mean == approx(fitted.predict(x)[:12], rel=1e-5)


@pytest.mark.filterwarnings("ignore:Columns")
@pytest.mark.parametrize(
    "convert",
    [
        lambda d: sparse.csc_matrix(d[["age", "years"]].values),
        lambda d: d[["age", "years"]].values.astype(np.float32),
        lambda d: pd.DataFrame(d[["age", "years"]].values),
        lambda d: tabmat.from_df(d[["age", "region"]], drop_first=True),
        lambda d: pl.from_pandas(d[["age", "years"]]),
        lambda d: d[["age", "years"]].assign(note="ignored", old=d.age > 50),
        lambda d: d[["age"]].assign(copies=d.copies.astype("category")),
    ],
)
def test_forms_of_x(rows, convert):
    fitted = Regressor(family="gamma", drop_first=True).fit(convert(rows), rows.cost)
    model = tc.from_model(fitted, convert(rows), rows.cost)
    assert model.distribution.mean == approx(fitted.predict(convert(rows)), rel=1e-3)


def test_a_parsed_formula(claims):
    fitted = Regressor(family="gamma", formula=Formula("cost ~ np.log(age)"), **TIGHT).fit(claims)
    assert tc.from_model(fitted, claims).predict(claims).mean == approx(fitted.predict(claims))


def test_a_formula_may_use_the_names_of_the_main_script(claims, monkeypatch):
    fitted = Regressor(family="gamma", formula="cost ~ root(age) + scale(years)", **TIGHT)
    fitted.fit(claims, context={"root": np.sqrt})
    for name, value in (("root", np.sqrt), ("scale", 2.0)):
        monkeypatch.setattr(f"__main__.{name}", value, raising=False)
    assert tc.from_model(fitted, claims).predict(claims).mean == approx(
        fitted.predict(claims, context={"root": np.sqrt})
    )


def add_decades(frame):
    return frame.assign(decades=frame.age / 10)


def test_pipelines(rows):
    for x, pipeline in (
        (rows[["age", "years"]], make_pipeline(StandardScaler(), Regressor(family="gamma", alpha=0.1, **TIGHT))),
        (
            rows[["age", "region"]],
            make_pipeline(
                FunctionTransformer(add_decades), Regressor(family="gamma", formula="decades + region", alpha=0.1)
            ),
        ),
    ):
        model = tc.from_model(pipeline.fit(x[:200], rows.cost[:200]), x[:200], rows.cost[:200])
        assert model.predict(x[200:]).mean == approx(pipeline.predict(x[200:]), rel=1e-3)


@pytest.mark.parametrize("lost", ["weights", "offset"])
@pytest.mark.parametrize("size", [200, 50_000])
def test_a_lost_weight_or_offset_is_caught(lost, size):
    x, y = simulated.draw_dataset("gamma", size, 5, seed=3)
    values = np.random.default_rng(4).uniform(0.5, 1.5, size)
    fitted = Regressor(family="gamma").fit(x[:, 1:], y, **{"sample_weight" if lost == "weights" else lost: values})
    with pytest.raises(tc.InputError, match="weights or an offset"):
        tc.from_model(fitted, x[:, 1:], y)


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(family="gamma", alpha=0.1, l1_ratio=1),
        Regressor(family="gamma", alpha=0.1, lower_bounds=np.zeros(2)),
        Regressor(family="gamma", alpha=0.1, P2=np.array([[1, 0.5], [0.5, 1]])),
        GeneralizedLinearRegressorCV(family="gamma", alphas=[0.1, 0.01], cv=2),
    ],
)
def test_what_cannot_be_refitted_is_sent_to_check_predictions(rows, estimator):
    x = rows[["age", "years"]]
    with pytest.raises(tc.InputError, match="check_predictions"):
        tc.from_model(estimator.fit(x, rows.cost), x, rows.cost)


def test_the_data_must_be_passed(rows):
    with pytest.raises(tc.InputError, match="not fitted"):
        tc.from_model(Regressor(), rows[["age"]], rows.cost)
    with pytest.raises(tc.InputError, match=r"from_model\(fitted, X, y\)"):
        tc.from_model(Regressor().fit(pd.DataFrame(rows.age), rows.cost))


@pytest.mark.parametrize("options", [{}, {"min_alpha": 0.01}, {"scale_predictors": True}, {"fit_intercept": False}])
def test_a_computed_alpha_path_ends_at_the_imported_penalty(rows, options):
    x = rows[["age", "years"]]
    fitted = Regressor(family="gamma", alpha_search=True, n_alphas=5, **options, **TIGHT).fit(x, rows.cost, rows.years)
    model = tc.from_model(fitted, x, rows.cost, weights=rows.years)
    assert model.distribution.mean == approx(fitted.predict(x), rel=1e-6)


def test_a_local_variable_is_not_taken_from_the_main_script(claims, monkeypatch):
    monkeypatch.setattr("__main__.cut", 60, raising=False)
    cut = 40
    fitted = Regressor(family="gamma", formula="cost ~ np.minimum(age, cut)", **TIGHT).fit(claims, context={"cut": cut})
    assert tc.from_model(fitted, claims).predict(claims).mean == approx(fitted.predict(claims, context={"cut": cut}))


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("formula", [None, "cost ~ region * age + bs(years, 4) + C(copies):region"])
def test_an_import_is_restored_untrusted(rows, formula, drop_first):
    x, y = (rows, None) if formula else (rows[["age", "region"]], rows.cost)
    fitted = Regressor(family="gamma", formula=formula, alpha=0.1, drop_first=drop_first).fit(x, y)
    imported = describe_fit(fitted, x, y, ColumnBindings())
    encoder = restore_encoder(json.loads(json.dumps(imported.encoder.to_state())), trusted=False)
    design = encoder.encode(encoder.read_table(rows[:5]), np.arange(5))
    assert np.exp(design @ imported.coefficients) == approx(fitted.predict(x)[:5], rel=1e-12)
