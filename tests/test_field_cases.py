"""Faults that users of other tools have reported, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from sklearn.linear_model import GammaRegressor

import tailcheck as tc

LOG_GAMMA = sm.families.Gamma(sm.families.links.Log())


def test_far_residuals_are_finite():
    assert tc.residuals([9.5], tc.Gaussian(0, 1)) == approx([9.5])
    assert tc.residuals([3000, 60000], tc.Gamma(100, 0.5)) == approx([10.2598890323, 48.7463455249], abs=1e-9)
    assert all(17.0439360705 <= tc.residuals([60], tc.Poisson(2), rng=seed)[0] <= 17.2426585178 for seed in range(20))


def test_inverse_gaussian_tails_do_not_overflow():
    assert tc.InverseGaussian(1, 5e-4).cdf(1.02) == approx(0.8151003093653, rel=1e-12)
    assert tc.InverseGaussian(1, 1e-9).logsf([7000, 9000]) == approx(
        [-3499000071452.439, -4499000055579.800], rel=1e-13
    )
    assert tc.InverseGaussian(1, 1e-9).sf(7000) == 0


@pytest.mark.parametrize("c", [1e-6, 1, 1e6])
def test_tweedie_residuals_do_not_depend_on_the_unit(c):
    pit = tc.residuals(np.array([0, 0, 0.3, 4]) * c, tc.Tweedie(2 * c, 2 * c**0.5, 1.5), kind="pit")
    assert pit[0] != pit[1] and np.all((pit[:2] > 0) & (pit[:2] < 0.2431167344))
    assert pit[2:] == approx([0.3137483314, 0.8310285323], abs=1e-9)


def test_weights_are_not_frequencies():
    d = pd.DataFrame({"y": [120, 80, 310, 95, 150, 60], "w": [1, 4, 1, 9, 2, 3]})
    imported = tc.from_model(sm.GLM.from_formula("y ~ 1", d, family=LOG_GAMMA, var_weights=d.w).fit())
    for model in (tc.fit("y ~ 1", d, family="gamma", weights="w"), imported):
        assert (model.dispersion, model.loglik) == approx((0.5088795860, -32.6323188999))
        variance = (0.5088795860 * 104.25**2 / d.w).to_numpy()
        assert model.distribution.variance == approx(variance)
        assert model.distribution.rvs((50_000, 6), rng=0).var(axis=0) == approx(variance, rel=0.05)
    for model in (
        tc.fit("y ~ 1", d, family="gamma", frequencies="w"),
        tc.fit("y ~ 1", d.loc[d.index.repeat(d.w)], family="gamma"),
    ):
        assert (model.distribution.mean[0], model.dispersion, model.loglik) == approx(
            (104.25, 0.1554302258, -101.6218287270)
        )


def test_exposure_reaches_the_refits_and_the_predictions():
    d = pd.DataFrame(
        {"n": [0, 1, 7, 30, 2, 0, 12, 55], "g": list("aaaabbbb"), "t": [0.5, 1, 10, 38.5, 1, 0.5, 8.5, 40]}
    )
    model = tc.fit("n ~ g", d, family="poisson", exposure="t")
    for distribution in (model.distribution, model.predict(d)):
        assert distribution.mean == approx(np.repeat([0.76, 1.38], 4) * d.t.to_numpy())
    assert (model.deviance, model.loglik) == approx((2.5272474112, -13.1890367006))
    assert tc.check(model).pvalue == tc.check(tc.fit("n ~ g", d, family="poisson", offset=np.log(d.t))).pvalue
    with pytest.raises(tc.InputError, match="'t'"):
        model.predict(d[["g"]])


def test_missing_values_shift_no_row():
    d = pd.DataFrame(
        {"y": [2, 4, np.nan, 6, 10, 20, 30], "g": ["a", "a", "a", "a", None, "b", "b"]},
        index=[70, 10, 50, 20, 60, 30, 40],
    )
    model = tc.fit("y ~ g", d, family="gamma", weights=np.array([1, 1, 5, 2, 7, 1, 3]))
    assert model.residuals("response").to_dict() == approx({70: -2.5, 10: -0.5, 20: 1.5, 30: -7.5, 40: 2.5})
    assert any("2 rows with missing values" in note for note in tc.check(model, replicates=19).notes)


def test_an_aliased_column_is_named_and_costs_no_degree_of_freedom():
    d = pd.DataFrame({"y": [3, 5, 4, 8, 12, 7, 15, 9, 11], "day": np.repeat(["mon", "sat", "sun"], 3)})
    d["weekend"] = (d.day != "mon") * 1
    model = tc.fit("y ~ day + weekend", d, family="gamma")
    assert model.distribution.mean == approx(np.repeat([4, 9, 35 / 3], 3))
    assert (model.deviance, model.dispersion) == approx((0.4259823597, 0.0469638537))
    assert tc.fit("y ~ day + weekend", d, family="gamma", dispersion="pearson").dispersion == approx(0.0724970606)
    assert "'weekend'" in model.notes[0]


@pytest.mark.parametrize(
    "link, y, expected",
    [
        ("inverse", [1, 1.5, 1, 2, 3, 2, 60, 9], [0.4478769964, -0.0607397606, 9.6128075523]),
        ("log", [900, 0.01, 0.2, 0.05, 3, 0.002, 0.4, 5000], [5.4167710463, 0.2449974395, 100.2342712683]),
    ],
)
def test_hard_fits_reach_their_optimum(link, y, expected):
    model = tc.fit("y ~ x", {"x": range(8), "y": y}, family="gamma", link=link)
    assert [*model.coefficients, model.deviance] == approx(expected, rel=1e-8)


@pytest.mark.filterwarnings("ignore")
def test_an_imported_negative_mean_is_refused():
    result = sm.GLM([1, 1.5, 1, 2, 3, 2, 60, 9], sm.add_constant(np.arange(8.0)), sm.families.Gamma()).fit()
    with pytest.raises(tc.InputError, match="converge"):
        tc.from_model(result)


@pytest.mark.filterwarnings("ignore")
def test_responses_that_the_family_cannot_produce():
    d = pd.DataFrame({"cost": [12, 30, 0, 45, 8], "k": [0, 1, 3, 2, 5]})
    for family in ("gamma", "inverse_gaussian", "lognormal"):
        with pytest.raises(tc.InputError, match="'cost'.*row 2.*tweedie.*positive_only"):
            tc.fit("cost ~ 1", d, family=family)
    with pytest.raises(tc.InputError, match="'cost'.*row 2.*tweedie"):
        tc.from_model(sm.GLM.from_formula("cost ~ 1", d, family=LOG_GAMMA).fit())
    with pytest.raises(tc.InputError, match="'k'.*row 2.*trials"):
        tc.fit("k ~ 1", d, family="binomial")


def test_an_unseen_level_is_never_the_baseline():
    model = tc.fit("y ~ region", {"y": [2, 4, 9, 11], "region": ["east", "east", "west", "west"]}, family="gamma")
    new = pd.DataFrame({"region": ["west", "north"], "y": [1, 2]})
    for use in (model.predict, lambda rows: tc.check(model, validation=rows)):
        with pytest.raises(tc.InputError, match="'region'.*'north'"):
            use(new)


def test_results_move_with_neither_seed_nor_row_order():
    rng = np.random.default_rng(329)
    d = pd.DataFrame({"x": rng.normal(size=150)})
    d["y"] = rng.poisson(np.exp(-0.5 + 0.5 * d.x))
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    models = [tc.fit("y ~ x", rows, family="poisson") for rows in (d, d.sample(frac=1, random_state=1))]
    reports = [tc.check(model, rng=seed) for model in models for seed in range(10)]
    assert np.ptp([report.to_frame().value for report in reports], axis=0).max() < 1e-9
    assert np.std([report.pvalue for report in reports]) < 0.025
    assert tc.check(models[0]).to_json() == reports[0].to_json()
    assert np.array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_tiny_misfit_at_large_n_is_minor():
    y = stats.gengamma.ppf((np.arange(300_000) + 0.5) / 300_000, 4.5, 0.94)
    model = tc.fit("y ~ 1", {"y": y}, family="gamma")
    report = tc.check(model, replicates=199)
    assert (model.dispersion, report.checks["skewness"].value) == (
        approx(0.2492940, abs=1e-7),
        approx(0.0286, abs=1e-4),
    )
    assert report.exceedances.observed.tolist()[2:] == [3169, 343]
    assert report.verdict == "minor_misfit"
    assert str(report).index("3,169") < str(report).index("skewness")


@pytest.mark.parametrize("method, expected", [("ml", (2.2281792729, 0.0052716492)), ("pearson", (6.59, 0.0258248707))])
def test_the_dispersion_estimator_changes_the_tail(method, expected):
    d = pd.DataFrame({"y": [1, 2, 2, 3, 3, 4, 5, 6, 8, 166]})
    result = sm.GLM.from_formula("y ~ 1", d, family=LOG_GAMMA).fit()
    for model in (tc.fit("y ~ 1", d, family="gamma", dispersion=method), tc.from_model(result, dispersion=method)):
        assert (model.dispersion, model.distribution.sf(166)[0]) == approx(expected)


def test_a_default_penalty_is_kept_and_named():
    x, y = np.array([[0.0], [0], [0], [1], [1], [1]]), np.array([1.0, 2, 3, 10, 20, 30])
    model = tc.from_model(GammaRegressor().fit(x, y), x, y)
    assert model.distribution.mean[[0, 3]] == approx([7.885, 11.452], abs=2e-3)
    assert "penalty" in str(tc.check(model, replicates=19))


@pytest.mark.parametrize(
    "term, expected",
    [
        ("I(age - age.mean())", [45.2164677259, 65.7654198835]),
        ("I(age - np.mean(age))", [45.2164677259, 65.7654198835]),
        ("I(age > np.median(age))", [48, 48]),
    ],
)
def test_a_statistic_is_not_recomputed_on_new_rows(term, expected):
    d = pd.DataFrame({"age": [20, 30, 40, 50, 60, 70], "y": [10, 16, 19, 33, 41, 70]})
    imported = tc.from_model(sm.GLM.from_formula(f"y ~ {term}", d, family=LOG_GAMMA).fit(tol=1e-12))
    for model in (tc.fit(f"y ~ {term}", d, family="gamma"), imported):
        assert model.predict(d.tail(2)).mean == approx(expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "int64"])
def test_a_power_of_an_integer_column_does_not_overflow(dtype):
    d = pd.DataFrame({"age": [18, 25, 33, 41, 52, 60, 71, 85], "y": [9, 6, 5, 4, 6, 7, 12, 25]})
    model = tc.from_model(sm.GLM.from_formula("y ~ age + I(age**2)", d, family=LOG_GAMMA).fit(tol=1e-12))
    assert model.predict(d.astype({"age": dtype})).mean[[0, -1]] == approx([8.1129105079, 27.3912662301])


def test_a_step_function_is_undefined_outside_its_bounds():
    d = {"x": [1, 2, 3, 6, 7, 8, 9], "y": [2, 3, 4, 10, 20, 30, 40]}
    formula = "y ~ bs(x, knots=[5], degree=0, lower_bound=0, upper_bound=10, extrapolation='na')"
    model = tc.fit(formula, d, family="gamma")
    assert model.predict({"x": [2, 8]}).mean == approx([3, 25])
    with pytest.raises(tc.InputError, match=r"bs\(x.*row 2"):
        model.predict({"x": [2, 8, 12]})
    with pytest.raises(tc.InputError, match=r"bs\(x.*row 7"):
        tc.fit(formula, {"x": [*d["x"], 12], "y": [*d["y"], 500]}, family="gamma")
