"""Models around outside estimators, against what the estimators' own libraries compute."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from lightgbm import LGBMRegressor, early_stopping
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import GammaRegressor, Lasso, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import tailcheck as tc
from tailcheck import cli

NUMBERS = ["age", "score"]
FEATURES = [*NUMBERS, "region"]
FOLDS = KFold(3, shuffle=True, random_state=1)


@pytest.fixture(autouse=True, scope="module")
def _limit_threads():
    with threadpool_limits(1):
        yield


def draw_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.uniform(-1, 1, row_count),
            "score": rng.integers(0, 5, row_count),
            "region": pd.Categorical(rng.choice(["west", "east", "north"], row_count), ["west", "east", "north"]),
            "years": rng.uniform(0.2, 3, row_count),
            "clinic": rng.integers(0, 30, row_count),
        },
        index=rng.permutation(row_count) + 1000,
    )
    mean = np.exp(0.5 * rows.age + 0.3 * (rows.region == "east"))
    return rows.assign(mean=100 * mean, cost=rng.gamma(2, 50 * mean), visits=rng.poisson(3 * mean * rows.years))


@pytest.fixture(scope="module")
def rows():
    return draw_rows(600, 0)


@pytest.fixture(scope="module")
def new_rows():
    return draw_rows(200, 1)


def create_lightgbm(objective="gamma", **parameters):
    return LGBMRegressor(
        **{"n_estimators": 15, "num_leaves": 4} | parameters, objective=objective, n_jobs=1, verbose=-1
    )


def create_xgboost(objective="reg:gamma", **parameters):
    return XGBRegressor(**{"n_estimators": 15, "max_depth": 2} | parameters, objective=objective, n_jobs=1)


def create_glum():
    glum = pytest.importorskip("glum")
    return glum.GeneralizedLinearRegressorCV(family="gamma", l1_ratio=1, alphas=[0.1, 0.01], cv=2)


def create_target_encoding():
    encoder = TargetEncoder(target_type="continuous", cv=KFold(2))
    return make_pipeline(make_column_transformer((encoder, ["region"]), (StandardScaler(), ["age"])), GammaRegressor())


def create_glm(regressor=GammaRegressor):
    return regressor(alpha=0, solver="newton-cholesky", tol=1e-10)


def assert_proportional(actual, expected):
    ratios = np.asarray(actual) / np.asarray(expected, float)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)


class WeightedMean:
    """Has no get_params."""

    def fit(self, X, y, sample_weight=None):
        self.mean = np.average(y, weights=sample_weight)

    def predict(self, X):
        return np.full(len(X), self.mean)


class TrueMean:
    def fit(self, X, y):
        pass

    def predict(self, X):
        return X["mean"]


ESTIMATORS = {
    "lightgbm": (create_lightgbm, FEATURES),
    "xgboost": (create_xgboost, FEATURES),
    "histogram": (lambda: HistGradientBoostingRegressor(loss="gamma", max_iter=5, max_depth=2), FEATURES),
    "boosting": (lambda: GradientBoostingRegressor(n_estimators=5, random_state=0), NUMBERS),
    "lasso": (Lasso, NUMBERS),
    "glum": (create_glum, FEATURES),
    "target_encoding": (create_target_encoding, FEATURES),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_means_are_those_of_cross_val_predict_and_of_the_full_fit(name, rows, new_rows, tmp_path):
    create_estimator, columns = ESTIMATORS[name]
    estimator, X = create_estimator(), rows[columns]
    before = pickle.dumps(estimator)
    model = tc.from_estimator(estimator, X, rows.cost, family="gamma", folds=FOLDS)
    assert pickle.dumps(estimator) == before

    out_of_fold = cross_val_predict(estimator, X, rows.cost, cv=FOLDS)
    level = np.mean(rows.cost / out_of_fold)  # solves the gamma score equation of an intercept
    expected = level * clone(estimator).fit(X, rows.cost).predict(new_rows[columns])
    np.testing.assert_allclose(model.distribution.mean, level * out_of_fold, rtol=1e-5)
    np.testing.assert_allclose(model.predict(new_rows).mean, expected, rtol=1e-5)
    assert model.residuals().index.equals(rows.index)

    model.save(tmp_path / "model")
    np.testing.assert_allclose(tc.load(tmp_path / "model", trusted=True).predict(new_rows).mean, expected, rtol=1e-5)
    with pytest.raises(tc.InputError, match="trusted"):
        tc.load(tmp_path / "model")


def test_an_overfitted_estimator_does_not_shrink_the_dispersion(rows):
    estimator = KNeighborsRegressor(1)  # its in-sample residuals are all 0
    assert tc.from_estimator(estimator, rows[["age"]], rows.cost, family="gamma").dispersion > 0.5


def test_the_report_says_what_is_checked_and_its_next_call_runs(rows):
    X = rows[[*FEATURES, "clinic"]].assign(cost=rows["mean"] * np.random.default_rng(2).lognormal(0, 1.2, len(rows)))
    estimator = create_lightgbm()
    model = tc.from_estimator(estimator, X, "cost", family="gamma", folds=3, groups="clinic")
    report = tc.check(model, replicates=99, by="clinic")
    assert report.tail_verdict == "misfit"
    for text in (" ".join(str(report).split()), report.to_json(), report.to_html()):
        assert "distribution around the out-of-fold means" in text

    call = report.next_step.removeprefix("Next: ")
    assert call == 'tc.from_estimator(estimator, X, "cost", family="auto", folds=3, groups="clinic")'
    assert tc.check(eval(call), replicates=99).tail_verdict != "misfit"


def test_a_spread_that_changes_with_the_mean_leads_to_a_dispersion_formula(rows):
    dispersion = np.exp(-1.5 + 3 * np.log(rows["mean"] / 100))
    estimator, X, y = TrueMean(), rows[["mean"]], tc.Gamma(rows["mean"], dispersion).rvs(rng=0)
    report = tc.check(tc.from_estimator(estimator, X, y, family="gamma"), replicates=99)
    model = eval(report.next_step.removeprefix("Next: "))
    assert model.dispersion_coefficients["np.log(estimator_mean)"] == pytest.approx(3, abs=0.6)
    assert "ignores its data" in " ".join(model.notes)


def test_a_feature_that_the_estimator_ignores_shows_as_a_trend(rows):
    report = tc.check(tc.from_estimator(WeightedMean(), rows[FEATURES], rows.cost, family="gamma"), replicates=99)
    assert "along age" in report.headline


@pytest.mark.parametrize("role", ["exposure", "offset"])
def test_lightgbm_matches_its_own_fit_with_an_init_score(role, rows, new_rows):
    values, new_values = (frame.years if role == "exposure" else np.log(frame.years) for frame in (rows, new_rows))
    model = tc.from_estimator(
        create_lightgbm("poisson"), rows[FEATURES], rows.visits, family="poisson", **{role: values}
    )
    init_score = np.log(rows.years * rows.visits.sum() / rows.years.sum())
    booster = create_lightgbm("poisson").fit(rows[FEATURES], rows.visits, init_score=init_score)
    expected = booster.predict(new_rows[FEATURES]) * new_rows.years
    assert_proportional(model.predict(new_rows, **{role: new_values}).mean, expected)
    assert abs(model.coefficients["Intercept"]) < 0.02


def test_xgboost_matches_its_own_fit_with_a_base_margin(rows, new_rows):
    # The weighted quantile sketch would give other bins, unless every value has its own.
    estimator, X = create_xgboost("count:poisson", max_bin=4096), rows[[*FEATURES, "years"]]
    model = tc.from_estimator(estimator, X, rows.visits, family="poisson", exposure="years")
    rate = rows.visits.sum() / rows.years.sum()
    booster = clone(estimator).fit(rows[FEATURES], rows.visits, base_margin=np.log(rate * rows.years))
    expected = booster.predict(new_rows[FEATURES], base_margin=np.log(rate * new_rows.years))
    assert_proportional(model.predict(new_rows).mean, expected)


@pytest.mark.parametrize("role", ["weights", "frequencies", "exposure", "offset"])
def test_a_glm_estimator_has_the_slopes_of_fit(role, rows, new_rows):
    column = "score" if role == "frequencies" else "years"  # a score of 0 leaves the row out
    model = tc.from_estimator(create_glm(), rows[["age", column]], rows.cost, family="gamma", **{role: column})
    expected = tc.fit("cost ~ age", rows, family="gamma", **{role: column})
    assert_proportional(model.predict(new_rows).mean, expected.predict(new_rows).mean)
    assert model.residuals().index.equals(expected.residuals().index)
    assert set(expected.notes) <= set(model.notes)


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize("wrapper", ["pipeline", "search", "transformed_target"])
def test_weights_reach_a_nested_estimator(wrapper, is_routing_enabled, rows):
    estimator = make_pipeline(StandardScaler(), make_pipeline(create_glm()))
    if wrapper == "search":
        estimator = GridSearchCV(estimator, {"standardscaler__with_mean": [True]}, cv=2)
    elif wrapper == "transformed_target":
        estimator = TransformedTargetRegressor(estimator)
    with sklearn.config_context(enable_metadata_routing=is_routing_enabled):
        model = tc.from_estimator(estimator, rows[NUMBERS], rows.cost, family="gamma", folds=2, weights=rows.years)
    expected = tc.fit("cost ~ age + score", rows, family="gamma", weights="years").distribution.mean
    assert_proportional(model.predict(rows, weights=1).mean, expected)


def test_an_estimator_without_sample_weight_gets_a_note(rows):
    model = tc.from_estimator(KNeighborsRegressor(50), rows[NUMBERS], rows.cost, family="gamma", weights=rows.years)
    assert "takes no sample_weight" in " ".join(model.notes)


def test_binomial_counts_are_fitted_as_proportions(rows):
    trials = rows.score + 1
    successes = np.random.default_rng(0).binomial(trials, 0.3)
    model = tc.from_estimator(WeightedMean(), rows[NUMBERS], successes, family="binomial", trials=trials)
    assert model.predict(rows[:1], trials=1).mean == pytest.approx(successes.sum() / trials.sum(), rel=1e-2)


def test_a_gaussian_offset_is_additive(rows):
    model = tc.from_estimator(LinearRegression(), rows[["age"]], -rows.cost, family="gaussian", offset=rows.years)
    expected = tc.fit("I(-cost) ~ age", rows, family="gaussian", offset="years").distribution.mean
    shift = model.coefficients["Intercept"]
    np.testing.assert_allclose(model.predict(rows, offset=rows.years).mean, expected + shift)


def test_the_level_of_a_log_scale_regressor_is_corrected(rows):
    estimator = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    model = tc.from_estimator(estimator, rows[NUMBERS], rows.cost, family="gamma", folds=FOLDS)
    ratio = cross_val_predict(estimator, rows[NUMBERS], rows.cost, cv=FOLDS).sum() / rows.cost.sum()
    assert ratio < 0.85 and f"add up to {ratio:.3f} of the actual total" in " ".join(model.notes)
    assert model.predict(rows).mean.sum() == pytest.approx(rows.cost.sum(), rel=0.03)


@pytest.mark.parametrize("family", ["lognormal", "weibull", "calibrated_gamma"])
def test_other_families_keep_the_relativities_of_the_estimator(family, rows):
    model = tc.from_estimator(TrueMean(), rows[["mean"]], rows.cost, family=family)
    assert_proportional(model.predict(rows).mean, rows["mean"])


def test_a_lognormal_dispersion_model_does_not_distort_the_means():
    rows = draw_rows(20_000, 3)
    variance = np.where(rows.region == "north", 1.5, 0.3)
    y = rows["mean"] * np.random.default_rng(0).lognormal(-variance / 2, np.sqrt(variance))
    model = tc.from_estimator(
        TrueMean(), rows[["mean", "region"]], y, family="lognormal", dispersion_formula="~ region"
    )
    # Without the location's terms the ratio between the regions would be exp(0.6).
    np.testing.assert_allclose(model.predict(rows).mean, rows["mean"], rtol=0.07)


@pytest.mark.parametrize("options", [{"positive_only": True}, {"zero_formula": "~ score"}])
def test_a_positive_part_trains_the_estimator_on_positive_rows(options, rows):
    y = rows.cost.where(np.random.default_rng(0).random(len(rows)) < 0.4 + 0.1 * rows.score, 0)
    model = tc.from_estimator(create_glm(), rows[NUMBERS], y, family="gamma", **options)
    expected = tc.fit("cost ~ age + score", rows.assign(cost=y), family="gamma", **options)
    assert_proportional(model.predict(rows).mean, expected.predict(rows).mean)
    assert len(model.residuals()) == len(expected.residuals())


def test_auto_models_zeros_that_tweedie_cannot(rows):
    y = rows.cost.where(np.random.default_rng(0).random(len(rows)) < 0.5, 0) ** 0.3
    model = tc.from_estimator(create_glm(PoissonRegressor), rows[NUMBERS], y, family="auto")
    assert model.zero_model == "hurdle"
    assert model.predict(rows).mean.sum() == pytest.approx(y.sum(), rel=0.03)


def test_auto_does_not_take_an_underfitted_mean_for_a_fault_of_the_zeros(rows):
    X = rows[[*FEATURES, "years"]]
    model = tc.from_estimator(create_lightgbm("poisson"), X, rows.visits, family="auto", exposure="years")
    assert model.zero_model is None and list(model.coefficients.index) == ["Intercept"]


def test_groups_stay_in_one_fold(rows):
    # The nearest neighbour along `clinic` has the row's own response, unless its whole clinic is held out.
    X, y = rows[["clinic"]], np.exp(np.sin(rows.clinic))
    for folds in (3, GroupKFold(3)):
        model = tc.from_estimator(KNeighborsRegressor(1), X, y, family="gamma", folds=folds, groups=rows.clinic)
        assert (model.distribution.mean / np.exp(model.coefficients["Intercept"]) / y - 1).abs().min() > 1e-3


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), ShuffleSplit(4, test_size=0.3, random_state=0)])
def test_each_tested_row_gets_the_mean_of_its_first_split(splitter, rows):
    expected = np.full(len(rows), np.nan)
    for train, test in reversed(list(splitter.split(rows))):
        expected[test] = rows.cost.iloc[train].mean()
    is_tested = ~np.isnan(expected)
    for folds in (splitter, splitter.split(rows)):
        model = tc.from_estimator(WeightedMean(), rows[NUMBERS], rows.cost, family="gamma", folds=folds)
        assert model.residuals().index.equals(rows.index[is_tested])
        assert_proportional(model.distribution.mean, expected[is_tested])
        assert f"No test fold has {np.sum(~is_tested)} rows" in " ".join(model.notes)


def test_results_depend_on_rng_and_not_on_the_row_order(rows):
    def compute_residuals(estimator, frame, **options):
        model = tc.from_estimator(estimator, frame[NUMBERS], rows.cost.round(-1) + 1, family="gamma", **options)
        return model.residuals().sort_index()

    forest, folds = RandomForestRegressor(3, min_samples_leaf=20), KFold(2, shuffle=True)
    first, second, other = (compute_residuals(forest, rows, folds=folds, rng=seed) for seed in (0, 0, 1))
    assert first.equals(second) and not first.equals(other)
    assert forest.random_state is None and folds.random_state is None
    np.testing.assert_allclose(compute_residuals(create_glm(), rows[::-1]), compute_residuals(create_glm(), rows))


@pytest.mark.parametrize("create_booster", [create_lightgbm, create_xgboost])
def test_new_rows_are_read_by_name_and_by_label(create_booster, rows, new_rows):
    X = rows[FEATURES].assign(age=rows.age.mask(rows.score == 0), region=rows.region.astype(str))
    model = tc.from_estimator(create_booster(), X, rows.cost, family="gamma", folds=2)
    assert len(model.residuals()) == len(rows) and tc.check(model, replicates=19).pvalue > 0
    expected, is_east = model.predict(new_rows).mean, (new_rows.region == "east").to_numpy()
    recoded = new_rows[FEATURES[::-1]].astype({"region": "str", "score": "Float32"})
    for frame in (recoded[is_east], pl.from_pandas(recoded[is_east])):
        np.testing.assert_array_equal(model.predict(frame).mean, expected[is_east])
    with pytest.raises(tc.InputError, match="level 'south'"):
        model.predict(new_rows.assign(region="south"))
    with pytest.raises(tc.InputError, match="no column 'score'"):
        model.predict(new_rows.drop(columns="score"))


def test_a_pipeline_handles_unseen_levels_and_needs_only_its_own_columns(rows, new_rows):
    X = rows.assign(tags=[["new"]] * len(rows))
    model = tc.from_estimator(create_target_encoding(), X, rows.cost, family="gamma", folds=2)
    unseen = new_rows.assign(region=["south", "east"] * 100)
    expected = create_target_encoding().fit(rows, rows.cost).predict(unseen)
    assert_proportional(model.predict(unseen[["age", "region"]]).mean, expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array, pl.from_pandas])
def test_arrays_and_other_frames_give_the_same_model(convert, rows, new_rows):
    def fit_model(X):
        return tc.from_estimator(make_pipeline(create_glm()), X, rows.cost, family="gamma", folds=FOLDS)

    model, expected = fit_model(convert(rows[NUMBERS])), fit_model(rows[NUMBERS])
    validation = convert(new_rows[NUMBERS]), new_rows.cost
    np.testing.assert_allclose(model.predict(validation[0]).mean, expected.predict(new_rows).mean)
    assert tc.check(model, validation=validation, replicates=19).exceedances.observed.equals(
        tc.check(expected, validation=new_rows, replicates=19).exceedances.observed
    )


def test_a_fitted_booster_keeps_its_early_stopping_and_its_categorical_features(rows, new_rows):
    X, new_X = rows[["age", "clinic"]].to_numpy(), new_rows[["age", "clinic"]].to_numpy()
    lightgbm = create_lightgbm(n_estimators=500, min_data_per_group=5).fit(
        X, rows.cost, eval_X=new_X, eval_y=new_rows.cost, callbacks=[early_stopping(3, verbose=False)],
        categorical_feature=[1],
    )  # fmt: skip
    xgboost = create_xgboost(n_estimators=500, early_stopping_rounds=3)
    xgboost.fit(X, rows.cost, eval_set=[(new_X, new_rows.cost)], verbose=False)
    for booster in (lightgbm, xgboost):
        model = tc.from_estimator(booster, X, rows.cost, family="gamma", folds=2)
        assert_proportional(model.predict(new_X).mean, booster.predict(new_X))
        assert "stopped early" in " ".join(model.notes)


def test_stored_models_check_as_the_original_does(rows, new_rows, tmp_path):
    options = {"family": "lognormal", "folds": 2, "dispersion_formula": "~ np.log(estimator_mean)"}
    model = tc.from_estimator(create_lightgbm(), rows[[*FEATURES, "cost"]], "cost", **options)
    model.save(tmp_path / "model", include_data=True)
    for stored in (tc.load(tmp_path / "model", trusted=True), pickle.loads(pickle.dumps(model))):
        for validation in (None, new_rows):
            actual, expected = (str(tc.check(m, validation=validation, replicates=19)) for m in (stored, model))
            assert actual == expected
        with pytest.raises(tc.InputError, match="validation set is the training set"):
            tc.check(stored, validation=rows)
    tc.check(model, replicates=19).save(tmp_path / "report")
    assert "out-of-fold" in " ".join(tc.load(tmp_path / "report").notes)

    model.save(tmp_path / "model")
    interval = tc.load(tmp_path / "model", trusted=True).predict(new_rows[:3]).interval("ppf", 0.99)
    np.testing.assert_allclose(interval, model.predict(new_rows[:3]).interval("ppf", 0.99))
    new_rows[FEATURES].to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model", "new.csv", "output.csv")]
    assert cli.main(["predict", *paths[:2], "--output", paths[2], "--trusted"]) == 0
    np.testing.assert_allclose(pd.read_csv(paths[2])["mean"], model.predict(new_rows).mean)


def test_an_estimator_that_holds_its_rows_is_saved_only_with_include_data(rows, tmp_path):
    y = rows.cost.where(rows.score > 0, 0)
    model = tc.from_estimator(KNeighborsRegressor(50), rows[NUMBERS], y, family="gamma", positive_only=True)
    with pytest.raises(tc.InputError, match="include_data"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", include_data=True)
    assert tc.load(tmp_path / "model", trusted=True).residuals().equals(model.residuals())


def test_a_non_positive_mean_is_refused_in_training_and_in_new_rows(rows):
    with pytest.raises(tc.InputError, match=r"Lasso predicts a mean that the gamma family cannot have in \d+ of 600"):
        tc.from_estimator(Lasso(), rows[["age"]], rows.cost * np.exp(4 * rows.age), family="gamma")
    model = tc.from_estimator(Lasso(), rows[["age"]], rows.cost, family="gamma")
    with pytest.raises(tc.InputError, match="cannot have in 1 of 2 rows"):
        model.predict({"age": [0, -50]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: {"estimator": Lasso}, "instance"),
        (lambda rows: {"estimator": StandardScaler()}, "predict"),
        (lambda rows: {"estimator": LogisticRegression()}, "classifier"),
        (lambda rows: {"estimator": FrozenEstimator(Lasso().fit(rows[NUMBERS], rows.cost))}, "out of fold"),
        (lambda rows: {"estimator": create_xgboost(early_stopping_rounds=3)}, "could not be fitted.*early stopping"),
        (lambda rows: {"X": rows[["age", "cost"]]}, "'cost' is the response"),
        (lambda rows: {"X": rows[["cost"]], "y": "cost"}, "no feature columns"),
        (lambda rows: {"X": rows[NUMBERS].assign(estimator_mean=1)}, "Rename it"),
        (lambda rows: {"y": rows.cost[:10]}, "Unequal lengths"),
        (lambda rows: {"y": -rows.cost}, "'cost' is negative"),
        (
            lambda rows: {"estimator": TrueMean(), "X": rows[["mean"]].replace(rows["mean"].loc[1007], 1e-6)},
            "means near 0, such as 1e-06 .* row 1007",
        ),
        (lambda rows: {"folds": 1}, "at least 2"),
        (lambda rows: {"folds": 31, "groups": rows.clinic}, "30 groups"),
        (lambda rows: {"folds": 2.5}, "folds must be a number"),
        (lambda rows: {"folds": []}, "no test rows"),
        (lambda rows: {"folds": [([0, 1], [600])]}, "row indices from 0 to 599"),
        (lambda rows: {"folds": [([0, 1], [1, 2])]}, "row in both"),
        (lambda rows: {"folds": GroupKFold()}, "without groups="),
        (lambda rows: {"folds": [(np.arange(300), np.arange(300, 600))], "groups": rows.clinic}, "group in both"),
        (lambda rows: {"groups": rows.clinic.where(rows.score > 0)}, "needs a group"),
        (lambda rows: {"fit_params": {"lasso__sample_weight": rows.years}}, "weights="),
        (lambda rows: {"family": "lognormal", "dispersion_formula": 3}, "must be text"),
        (lambda rows: {"censored_at": 500}, "ground-up"),
        (lambda rows: {"family": "weibull", "weights": rows.years}, "takes no weights"),
        (lambda rows: {"offset": 1, "link": "inverse"}, "inverse link"),
        (lambda rows: {"offset": -1000 * rows.years}, "overflows"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message, rows):
    arguments = {"estimator": Lasso(), "X": rows[NUMBERS], "y": rows.cost, "family": "gamma"} | change(rows)
    with pytest.raises(tc.InputError, match=message):
        tc.from_estimator(**arguments)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_from_model_points_to_from_estimator(name, rows):
    create_estimator, columns = ESTIMATORS[name]
    fitted = create_estimator().fit(rows[columns], rows.cost)
    with pytest.raises(tc.InputError, match="from_estimator"):
        tc.from_model(fitted, rows[columns], rows.cost)
