"""Imports from statsmodels, against what statsmodels itself computes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.formula import options as formula_options
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import tailcheck as tc
from benchmarks import simulated

pytestmark = pytest.mark.filterwarnings("ignore:::statsmodels")
GAMMA = families.Gamma(links.Log())
POSITIVE_LINKS = [links.Log(), links.Identity(), links.InversePower(), links.InverseSquared(), links.Sqrt()]


@pytest.fixture
def rows():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(0, 1, 400),
            "g": rng.choice(list("abc"), 400),
            "w": rng.uniform(0.5, 3, 400),
            "t": rng.uniform(0.5, 2, 400),
            "f": rng.integers(1, 4, 400),
            "m": rng.integers(2, 9, 400),
        },
        index=rng.permutation(400) + 1000,
    )
    eta = (1.5 + 0.4 * frame.x + 0.2 * (frame.g == "b")).to_numpy()
    k = rng.binomial(frame.m, 0.3 + 0.3 * frame.x)
    return frame.assign(
        y=simulated.draw_response(rng, "gamma", eta, dispersion=0.2),
        z=simulated.draw_response(rng, "tweedie", eta),
        n=simulated.draw_response(rng, "negative_binomial", eta),
        k=k,
        b=(k > 2).astype(int),
    )


def has_same_means(model, result, rel=1e-4):
    return model.distribution.mean == approx(np.asarray(result), rel=rel)


@pytest.mark.parametrize("link", POSITIVE_LINKS, ids=lambda link: type(link).__name__)
@pytest.mark.parametrize(
    "response, family",
    [
        ("y", families.Gamma),
        ("y", families.InverseGaussian),
        ("y", families.Gaussian),
        ("z", lambda link, **options: families.Tweedie(link, var_power=1.6, **options)),
        ("y", lambda link, **options: families.Tweedie(link, var_power=2.5, **options)),
    ],
)
def test_means_and_variances_under_weights(rows, response, family, link):
    family = family(link, check_link=False)
    start = [family.link(rows[response].mean()), 0, 0, 0]
    result = smf.glm(f"{response} ~ x + g", rows, family=family, var_weights=rows.w).fit(start_params=start)
    model = tc.from_model(result, dispersion="pearson")
    assert has_same_means(model, result.mu)
    assert model.distribution.variance == approx(result.scale * family.variance(result.mu) / rows.w.values, rel=1e-4)
    assert model.power == getattr(family, "var_power", None)
    assert model.residuals().index.equals(rows.index)


@pytest.mark.parametrize("link", POSITIVE_LINKS, ids=lambda link: type(link).__name__)
def test_count_families(rows, link):
    for family in (families.Poisson(link, check_link=False), families.NegativeBinomial(link, 0.7, check_link=False)):
        result = smf.glm("n ~ x + g", rows, family=family).fit()
        model = tc.from_model(result)
        assert has_same_means(model, result.mu)
        assert model.distribution.variance == approx(family.variance(result.mu), rel=1e-4)
        assert model.loglik == approx(result.llf)


def test_a_fixed_alpha_stays_fixed_in_the_refits(rows):
    result = smf.glm("n ~ x", rows, family=families.NegativeBinomial(alpha=0.7)).fit()
    alpha = {
        "alpha": lambda y, distribution: float(
            np.mean((distribution.variance - distribution.mean) / distribution.mean**2)
        )
    }
    assert tc.check(tc.from_model(result), replicates=19, statistics=alpha).replicates["alpha"].values == approx(0.7)


@pytest.mark.parametrize("link", [links.Logit(), links.Probit(), links.CLogLog(), links.Log(), links.Identity()])
def test_every_form_of_a_binomial_response(rows, link):
    family = families.Binomial(link, check_link=False)
    for result in (
        smf.glm("k + I(m - k) ~ x", rows, family=family).fit(),
        smf.glm("I(k / m) ~ x", rows, family=family, var_weights=rows.m).fit(),
        smf.glm("I(k / m) ~ x", rows, family=family, freq_weights=rows.m).fit(),
        sm.GLM(np.c_[rows.k, rows.m - rows.k], sm.add_constant(rows.x.values), family).fit(),
    ):
        model = tc.from_model(result)
        assert has_same_means(model, result.mu * rows.m)
        assert model.residuals("response").values == approx((rows.k - result.mu * rows.m).values, abs=1e-4)


def test_new_rows_bring_their_own_two_column_trials(rows):
    old, new = rows[:300], rows[300:]
    for formula, extra in (("k + I(m - k) ~ x", {}), ("k + misses ~ x", {"misses": lambda d: d.m - d.k})):
        result = smf.glm(formula, old.assign(**extra), family=families.Binomial()).fit()
        model = tc.from_model(result)
        assert model.predict(new.assign(**extra)).mean == approx((result.predict(new) * new.m).values)
        report = tc.check(model, validation=new.assign(**extra), thresholds=[3], replicates=19)
        assert report.exceedances.observed.tolist() == [(new.k > 3).sum()]


@pytest.mark.parametrize("outcome", [lambda b: np.where(b, "yes", "no"), lambda b: b == 1])
def test_the_first_level_of_a_text_response_is_the_success(rows, outcome):
    rows = rows.assign(claimed=outcome(rows.b))
    result = smf.glm("claimed ~ x", rows[:300], family=families.Binomial()).fit()
    model = tc.from_model(result)
    assert has_same_means(model, result.mu)
    report = tc.check(model, validation=rows[300:], thresholds=[0.5], replicates=19)
    assert report.exceedances.observed.tolist() == [(rows.b[300:] == 0).sum()]


@pytest.mark.parametrize("response, family", [("n", families.Poisson()), ("y", GAMMA)])
def test_offset_and_exposure(rows, response, family):
    old, new = rows[:300], rows[300:]
    result = smf.glm(f"{response} ~ x", old, family=family, exposure=old.t, offset=0.1 * old.w).fit()
    model = tc.from_model(result, dispersion="pearson")
    assert has_same_means(model, result.mu)
    assert model.distribution.variance == approx(result.scale * family.variance(result.mu), rel=1e-4)
    expected = result.predict(new, exposure=new.t, offset=0.1 * new.w)
    assert model.predict(new, offset=0.1 * new.w).mean == approx(expected.values, rel=1e-5)
    with pytest.raises(tc.InputError, match="offset"):
        model.predict(new)


def test_new_rows_supply_a_logged_offset_and_categories_of_their_own(rows):
    old, new = rows[:300].astype({"g": pd.CategoricalDtype(list("cba"))}), rows[300:]
    result = smf.glm("n ~ x + g", old, family=families.Poisson(), offset=np.log(old.t)).fit()
    model, expected = tc.from_model(result), result.predict(new, offset=np.log(new.t)).values
    assert model.predict(new.astype({"g": "category"})).mean == approx(expected)
    assert model.predict(new, offset=0).mean == approx(expected / new.t.values)
    with pytest.raises(tc.InputError, match="column 't'"):
        model.predict(new[["x", "g"]])


def test_a_weighted_rate_is_its_count(rows):
    result = smf.glm("I(n / t) ~ x", rows, family=families.Poisson(), var_weights=rows.t).fit()
    model = tc.from_model(result)
    assert has_same_means(model, result.mu * rows.t)
    assert model.loglik == approx(smf.glm("n ~ x", rows, family=families.Poisson(), exposure=rows.t).fit().llf)


def test_frequencies_are_repeated_rows(rows):
    result = smf.glm("y ~ x", rows, family=GAMMA, freq_weights=rows.f, var_weights=rows.w).fit()
    repeated = rows.loc[rows.index.repeat(rows.f)]
    assert tc.from_model(result, dispersion="pearson").dispersion == approx(result.scale, rel=1e-5)
    models = tc.from_model(result), tc.fit("y ~ x", repeated, family="gamma", weights="w")
    imported, native = (tc.check(model, replicates=39) for model in models)
    assert imported.replicates.values == approx(native.replicates.values, abs=1e-4)


@pytest.mark.parametrize("index", [lambda i: i, lambda i: i.map("p{}".format), lambda i: i % 7])
@pytest.mark.parametrize("by_formula", [True, False])
def test_dropped_rows_shift_no_label(rows, index, by_formula):
    rows = rows.set_axis(index(rows.index))
    rows.iloc[[3, 50], 0] = np.nan
    if by_formula:
        result = smf.glm("y ~ x", rows, family=GAMMA, var_weights=rows.w.values).fit()
    else:
        result = sm.GLM(rows.y, sm.add_constant(rows[["x"]]), GAMMA, var_weights=rows.w.values, missing="drop").fit()
    model, kept = tc.from_model(result), rows.dropna()
    assert model.residuals("response").index.equals(kept.index)
    assert model.residuals("response").values == approx(kept.y.values - result.mu, abs=1e-4)
    report = tc.check(model, thresholds=[rows.m.values * 2.0], by=[rows.t.values], replicates=19)
    assert report.exceedances.observed.tolist() == [(kept.y > 2 * kept.m).sum()]
    assert any("2 rows" in note for note in report.notes)


def test_a_subset(rows):
    result = smf.glm("y ~ x", rows, subset=rows.g != "a", family=GAMMA).fit()
    model = tc.from_model(result)
    assert has_same_means(model, result.mu) and model.residuals().index.equals(rows.index[rows.g != "a"])


def test_least_squares(rows):
    for result in (smf.ols("y ~ x + g", rows).fit(), smf.wls("y ~ x + g", rows, weights=rows.w).fit()):
        model = tc.from_model(result, dispersion="pearson")
        assert has_same_means(model, result.fittedvalues)
        assert model.distribution.variance == approx(result.scale / result.model.weights * np.ones(400))
        assert tc.from_model(result).loglik == approx(result.llf)
    assert "lognormal" in tc.from_model(smf.ols("np.log(y) ~ x", rows).fit()).notes[0]


def test_discrete_models(rows):
    for model in (
        smf.poisson("n ~ x + g", rows, exposure=rows.t),
        smf.negativebinomial("n ~ x + g", rows, offset=np.log(rows.t)),
        sm.NegativeBinomialP(rows.n, sm.add_constant(rows.x)),
        smf.logit("b ~ x + g", rows),
        smf.probit("b ~ x + g", rows),
        sm.Logit(rows.b.values, sm.add_constant(rows.x.values), offset=rows.t.values),
    ):
        result = model.fit(disp=0)
        imported = tc.from_model(result)
        assert has_same_means(imported, result.predict(), rel=1e-3)
        assert imported.loglik == approx(result.llf)


def halve(values):
    return values / 2


def test_patsy_keeps_the_users_own_names(rows):
    cut = 0.5  # noqa: F841 (the formula reads it)
    result = smf.glm("y ~ halve(x) + I(x > cut)", rows[:300], family=GAMMA).fit()
    model = tc.from_model(result)
    assert model.predict(rows[300:]).mean == approx(result.predict(rows[300:]).values, rel=1e-4)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.residuals().equals(model.residuals())
    assert copy.predict(rows[300:]).mean == approx(model.predict(rows[300:]).mean, rel=1e-12)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize(
    "terms",
    ["x * g", "bs(w, df=4, lower_bound=0, upper_bound=4)", "C(g, Treatment('b')) + C(f)", "center(x) + np.log(t)"]
    + ["Q('a b') - 1", "C(m > 4) + I(x**2)", "I(g == 'a')", "C(f) + f:x"],
)
def test_new_rows_go_through_the_users_formula(rows, terms, engine, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", engine)
    rows = rows.assign(**{"a b": rows.t})
    old, new = rows[:300], rows[300:]
    result = smf.glm(f"y ~ {terms}", old, family=GAMMA).fit()
    model = tc.from_model(result)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert copy.predict(new).mean == approx(result.predict(new).values, rel=1e-4)
    report = tc.check(model, validation=new, thresholds=[9], replicates=19)
    assert report.exceedances.observed.tolist() == [(new.y > 9).sum()]


def test_an_unseen_level_is_named(rows):
    model = tc.from_model(smf.glm("y ~ g", rows, family=GAMMA).fit())
    with pytest.raises(tc.InputError, match="'g'.*'north'"):
        model.predict(rows.assign(g="north"))


def test_an_import_survives_pickling_and_later_edits(rows):
    old, new = rows[:300].copy(), rows[300:]
    result = smf.glm("y ~ center(x) + np.log(t) + g", old, family=GAMMA, var_weights=old.w).fit()
    expected, model = result.predict(new).values, tc.from_model(result)
    old["x"] = 0.0
    assert pickle.loads(pickle.dumps(model)).predict(new).mean == approx(expected, rel=1e-4)


@pytest.mark.parametrize("edit", [lambda d: d.sort_values("y", inplace=True), lambda d: d.drop(1005, inplace=True)])
def test_a_frame_that_changed_after_the_fit_is_refused(rows, edit):
    result = smf.glm("y ~ x", rows, family=GAMMA).fit()
    edit(rows)
    with pytest.raises(tc.InputError, match="changed since the fit"):
        tc.from_model(result)


def test_aliased_columns(rows):
    result = smf.glm("y ~ x + I(2 * x)", rows, family=GAMMA).fit()
    model = tc.from_model(result, dispersion="pearson")
    assert has_same_means(model, result.mu) and model.dispersion == approx(result.scale, rel=1e-5)


def test_a_level_with_no_claims(rows):
    rows = rows.assign(n=rows.n.where(rows.g != "c", 0))
    result = smf.glm("n ~ x + g", rows, family=families.Poisson()).fit()
    assert tc.from_model(result).distribution.mean == approx(result.mu, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("family", [GAMMA, families.Gamma(), families.InverseGaussian(links.Log())])
def test_the_proof_does_not_depend_on_the_unit(rows, family, unit):
    result = smf.glm("y ~ x + g", rows.assign(y=rows.y * unit), family=family).fit()
    assert has_same_means(tc.from_model(result), result.mu, rel=1e-3)


def test_a_fit_that_stopped_early_is_refused(rows):
    with pytest.raises(tc.InputError, match="did not converge"):
        tc.from_model(smf.glm("z ~ x + g", rows, family=families.Tweedie(var_power=1.5)).fit(maxiter=1))


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.gee("y ~ x", "g", d, family=GAMMA).fit(),
        lambda d: smf.mixedlm("y ~ x", d, groups="g", re_formula="~ x").fit(),
        lambda d: smf.rlm("y ~ x", d).fit(),
        lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1),
        lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1, refit=True),
        lambda d: smf.ols("y ~ x", d).fit_regularized(alpha=0.1, L1_wt=0),
        lambda d: smf.glm("y ~ x", d, family=GAMMA).fit_regularized(alpha=0.01),
        lambda d: smf.glm("y ~ x", d, family=GAMMA).fit_regularized(alpha=0.01, refit=True),
        lambda d: smf.glm("y ~ x + t", d, family=GAMMA).fit_constrained("x = t"),
        lambda d: smf.poisson("n ~ x + t", d).fit_constrained("x = t"),
        lambda d: smf.logit("b ~ x", d).fit_regularized(alpha=1, disp=0),
        lambda d: smf.negativebinomial("n ~ x", d, loglike_method="nb1").fit(disp=0),
        lambda d: smf.glm("b ~ x", d, family=families.Binomial(links.Cauchy())).fit(),
        lambda d: smf.glm("b ~ x", d, family=families.Binomial(links.LogLog())).fit(),
        lambda d: smf.glm("b ~ x", d, family=families.Binomial(links.LogC())).fit(),
    ],
)
def test_what_cannot_be_refitted_is_sent_to_check_predictions(rows, fit):
    with pytest.raises(tc.InputError, match="check_predictions"):
        tc.from_model(fit(rows))


@pytest.mark.parametrize(
    "fit, message",
    [
        (lambda d: smf.glm("n ~ x", d, family=families.Poisson()).fit(scale="X2"), "quasi.*negative_binomial"),
        (lambda d: smf.glm("n ~ x", d, family=families.Tweedie()).fit(), "quasi.*negative_binomial"),
        (lambda d: smf.glm("y ~ x", d, family=families.Poisson()).fit(), "whole counts.*tweedie"),
        (lambda d: smf.glm("b ~ x", d, family=families.Binomial()).fit(scale="X2"), "quasi.*binomial"),
        (lambda d: smf.glm("y ~ x", d, family=GAMMA), r"\.fit\(\)"),
    ],
)
def test_other_refusals_name_the_remedy(rows, fit, message):
    with pytest.raises(tc.InputError, match=message):
        tc.from_model(fit(rows))


def test_a_result_without_its_data(rows):
    result = smf.glm("y ~ x", rows, family=GAMMA).fit()
    result.remove_data()
    with pytest.raises(tc.InputError, match="remove_data"):
        tc.from_model(result)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("response", ["I(y > 6)", "C(y > 6)", "I(1 * (y > 6))", "I(g == 'a')"])
def test_new_rows_get_the_response_coding_of_the_fit(rows, response, engine, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", engine)
    old, new = (smf.glm(f"{response} ~ x", part, family=families.Binomial()) for part in (rows[:300], rows[300:]))
    report = tc.check(tc.from_model(old.fit()), validation=rows[300:], thresholds=[0.5], replicates=19)
    assert report.exceedances.observed.tolist() == [new.endog.sum()]


def test_an_unseen_response_level_is_not_a_failure(rows):
    model = tc.from_model(
        smf.glm("c ~ x", rows.assign(c=np.where(rows.b, "yes", "no")), family=families.Binomial()).fit()
    )
    with pytest.raises(tc.InputError, match="'No'"):
        tc.check(model, validation=rows.assign(c="No"))


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_a_local_variable_is_not_taken_from_the_main_script(rows, engine, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", engine)
    monkeypatch.setattr("__main__.cut", 0.9, raising=False)
    cut = 0.5  # noqa: F841 (the formula reads it)
    result = smf.glm("y ~ I(x > cut)", rows, family=GAMMA).fit()
    assert pickle.loads(pickle.dumps(tc.from_model(result))).predict(rows).mean == approx(result.mu)


def test_a_variable_that_changed_after_the_fit_is_refused(rows, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", "formulaic")
    cut = 0.5
    result = smf.glm("y ~ I(x > cut)", rows, family=GAMMA).fit()
    cut += 0.2
    with pytest.raises(tc.InputError, match="does not reproduce"):
        tc.from_model(result)


def test_a_function_that_mixes_rows_is_refused(rows):
    def demean(values):
        return values - values.mean()

    with pytest.raises(tc.InputError, match=r"demean\(x\).*other rows"):
        tc.from_model(smf.glm("y ~ demean(x)", rows, family=GAMMA).fit())


def test_rows_that_a_transform_made_missing_stay_dropped(rows):
    with np.errstate(invalid="ignore"):
        result = smf.ols("np.log(y - 2) ~ np.log(x - 0.1) + center(t)", rows).fit()
    is_fitted = (rows.y > 2) & (rows.x > 0.1)
    assert tc.from_model(result).predict(rows[is_fitted]).mean == approx(result.fittedvalues.to_numpy())
