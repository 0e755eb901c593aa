"""Imports from scikit-learn, against what scikit-learn itself computes."""

import pickle

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import GammaRegressor, Lasso, PoissonRegressor, TweedieRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer, StandardScaler, TargetEncoder

import tailcheck as tc
from benchmarks import simulated

TIGHT = {"solver": "newton-cholesky", "tol": 1e-10}


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "family, estimator",
    [
        ("gamma", GammaRegressor()),
        ("poisson", PoissonRegressor()),
        ("gaussian", TweedieRegressor()),
        ("tweedie", TweedieRegressor(power=1.6)),
        ("inverse_gaussian", TweedieRegressor(power=3)),
    ],
)
def test_same_means(family, estimator, intercept, alpha):
    weights = np.random.default_rng(2).uniform(0.5, 3, 300)
    x, y = simulated.draw_dataset(family, 300, 4, seed=1, weights=weights)
    x = x[:, int(intercept) :]
    fitted = clone(estimator).set_params(alpha=alpha, fit_intercept=intercept).fit(x, y, weights)
    model = tc.from_model(fitted, x, y, weights=weights)
    assert model.family == family
    assert model.distribution.mean == approx(
        fitted.predict(x) * (weights if family == "poisson" else 1), abs=5e-3, rel=5e-3
    )


def test_every_replicate_is_refitted_under_the_penalty():
    x, y = simulated.draw_dataset("gamma", 120, 3, seed=1)
    x = x[:, 1:]

    def gap(y, distribution):
        return np.abs(GammaRegressor(**TIGHT).fit(x, y).predict(x) / distribution.mean - 1).max()

    report = tc.check(tc.from_model(GammaRegressor().fit(x, y), x, y), statistics={"gap": gap}, replicates=19)
    assert report.replicates["gap"].max() < 1e-6
    assert any("penalty" in note for note in report.notes)


def create_pipeline(encoder):
    columns = make_column_transformer((SplineTransformer(n_knots=3), ["age"]), (encoder, ["region"]))
    return make_pipeline(columns, GammaRegressor(alpha=0.01, **TIGHT))


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="infrequent_if_exist"),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
    ],
)
def test_new_rows_go_through_the_pipeline(claims, encoder):
    old, new = claims[:200], claims[200:]
    fitted = create_pipeline(encoder).fit(old, old.cost)
    model = pickle.loads(pickle.dumps(tc.from_model(fitted, old, old.cost)))
    assert model.predict(new[["region", "age"]]).mean == approx(fitted.predict(new), rel=1e-6)
    for validation in (new, (new, new.cost)):
        report = tc.check(model, validation=validation, thresholds=[900], by="years", replicates=19)
        assert report.exceedances.observed.tolist() == [(new.cost > 900).sum()]
    with pytest.raises(tc.InputError, match="'north'"):
        model.predict(new.assign(region="north"))
    with pytest.raises(tc.InputError, match="'age'"):
        model.predict(new[["region"]])


def test_levels_that_the_user_left_out_of_an_encoder(claims):
    fitted = create_pipeline(OneHotEncoder(categories=[["east"]], handle_unknown="ignore")).fit(claims, claims.cost)
    assert tc.from_model(fitted, claims, claims.cost).predict(claims).mean == approx(fitted.predict(claims), rel=1e-6)


@pytest.mark.parametrize("convert", [lambda x: x, np.asarray, pl.from_pandas])
@pytest.mark.parametrize(
    "build",
    [
        lambda last: make_pipeline(SimpleImputer(), last),
        lambda last: make_pipeline(SimpleImputer(), "passthrough", make_pipeline(StandardScaler(), last)),
    ],
)
def test_shapes_of_pipeline(claims, build, convert):
    x = convert(claims[["age", "years"]].mask(claims.copies == 3))
    fitted = build(GammaRegressor(**TIGHT)).fit(x, claims.cost)
    assert tc.from_model(fitted, x, claims.cost).distribution.mean == approx(fitted.predict(x), rel=1e-6)


def test_a_step_written_for_polars(claims):
    x = pl.from_pandas(claims)
    step = FunctionTransformer(lambda frame: frame.select(pl.col("age").log()))
    fitted = make_pipeline(step, GammaRegressor(**TIGHT)).fit(x, x["cost"])
    assert tc.from_model(fitted, x, x["cost"]).predict(x).mean == approx(fitted.predict(x))


def test_columns_are_matched_by_name(claims):
    x = claims[["age", "years"]]
    fitted = make_pipeline(GammaRegressor(**TIGHT)).fit(x, claims.cost)
    model = tc.from_model(fitted, claims[["years", "age"]], claims.cost)
    assert model.predict(claims).mean == approx(fitted.predict(x), rel=1e-6)
    assert list(model.coefficients.index) == ["Intercept", "age", "years"]


@pytest.mark.parametrize("size", [200, 50_000])
def test_lost_weights_and_other_data_are_caught(size):
    x, y = simulated.draw_dataset("gamma", size, 5, seed=3)
    x, weights = x[:, 1:], np.random.default_rng(4).uniform(0.5, 1.5, size)
    fitted = GammaRegressor(alpha=0).fit(x, y, weights)
    for data, given in (((x, y), None), ((x[::2], y[::2]), weights[::2]), ((x, y[::-1]), weights)):
        with pytest.raises(tc.InputError, match="weights.*other data"):
            tc.from_model(fitted, *data, weights=given)


@pytest.mark.filterwarnings("ignore")
def test_a_solver_that_never_moved_is_refused():
    x, y = simulated.draw_dataset("inverse_gaussian", 2000, 3, seed=5)
    fitted = TweedieRegressor(power=3, alpha=0).fit(x[:, 1:], y * 1e4)
    with pytest.raises(tc.InputError, match="did not converge"):
        tc.from_model(fitted, x[:, 1:], y * 1e4)


def test_a_small_gap_is_noted_and_closed():
    x, y = simulated.draw_dataset("gamma", 500, 4, seed=6)
    x = x[:, 1:]
    model = tc.from_model(GammaRegressor(alpha=0, tol=1e-2).fit(x, y), x, y)
    assert model.distribution.mean == approx(GammaRegressor(alpha=0, **TIGHT).fit(x, y).predict(x), rel=1e-6)
    assert "stopped short" in model.notes[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        Lasso(),
        HistGradientBoostingRegressor(max_iter=2),
        GridSearchCV(GammaRegressor(), {"alpha": [0.1, 1]}, cv=2),
        make_pipeline(SelectKBest(f_regression, k=1), GammaRegressor()),
        make_pipeline(TargetEncoder(target_type="continuous"), GammaRegressor()),
    ],
)
def test_what_cannot_be_refitted_is_sent_to_check_predictions(claims, estimator):
    x = claims[["age", "copies"]]
    with pytest.raises(tc.InputError, match="check_predictions"):
        tc.from_model(estimator.fit(x, claims.cost), x, claims.cost)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("estimator", [GammaRegressor(), TweedieRegressor(power=1.6)])
def test_a_fit_in_single_precision(rand, estimator, alpha):
    rows = rand[rand.cost > 0]
    x = rows[["age", "female", "child", "log_coinsurance", "chronic_disease_index", "log_income"]]
    x = StandardScaler().fit_transform(x).astype(np.float32)
    fitted = clone(estimator).set_params(alpha=alpha).fit(x, rows.cost)
    assert tc.from_model(fitted, x, rows.cost).distribution.mean == approx(fitted.predict(x), rel=0.01)


def test_an_l1_penalty_is_not_taken_for_a_ridge(claims):
    x = claims[["age", "years"]]
    fitted = GammaRegressor(alpha=1e-4, l1_ratio=1, solver="newton-cd").fit(x, claims.cost)
    with pytest.raises(tc.InputError, match="lasso.*check_predictions"):
        tc.from_model(fitted, x, claims.cost)


class GroupMeanEncoder(TransformerMixin, BaseEstimator):
    def __init__(self, column=None):
        self.column = column

    def fit(self, x, y):
        self.means_ = (y if self.column is None else x[self.column]).groupby(x.region).mean()
        return self

    def transform(self, x):
        return np.log(x.region.map(self.means_).to_frame())


@pytest.mark.parametrize("column", [None, "cost"])
def test_a_custom_target_encoder_is_refused(claims, column):
    fitted = make_pipeline(GroupMeanEncoder(column), GammaRegressor(**TIGHT)).fit(claims, claims.cost)
    with pytest.raises(tc.InputError, match="GroupMeanEncoder.*seen the response"):
        tc.from_model(fitted, claims, claims.cost)


def test_a_custom_step_that_ignores_the_response_is_imported(claims):
    fitted = make_pipeline(GroupMeanEncoder("years"), GammaRegressor(**TIGHT)).fit(claims, claims.cost)
    assert tc.from_model(fitted, claims, claims.cost).predict(claims[:3]).mean == approx(fitted.predict(claims[:3]))


def test_a_step_that_mixes_rows_is_refused(claims):
    x = claims[["age", "years"]]
    fitted = make_pipeline(FunctionTransformer(lambda frame: frame - frame.mean()), GammaRegressor()).fit(
        x, claims.cost
    )
    with pytest.raises(tc.InputError, match="other rows"):
        tc.from_model(fitted, x, claims.cost)


@pytest.mark.parametrize("convert", [lambda x: x, np.asarray, pl.from_pandas])
def test_a_step_does_not_overflow_on_narrow_integers(claims, convert):
    x = claims[["age"]].astype(int)
    fitted = make_pipeline(FunctionTransformer(np.square), GammaRegressor(**TIGHT)).fit(convert(x), claims.cost)
    model = tc.from_model(fitted, convert(x), claims.cost)
    assert model.predict(convert(x.astype("int8"))).mean == approx(fitted.predict(convert(x)))
