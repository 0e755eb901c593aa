"""Importing statsmodels' zero-inflated, hurdle and truncated count models."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from statsmodels.discrete.count_model import (
    ZeroInflatedGeneralizedPoisson,
    ZeroInflatedNegativeBinomialP,
    ZeroInflatedPoisson,
)
from statsmodels.discrete.truncated_model import HurdleCountModel, TruncatedLFNegativeBinomialP, TruncatedLFPoisson

import tailcheck as tc

COUNTS = np.arange(6)


def simulate_counts(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(size=row_count)})
    frame["g"], frame["t"] = rng.choice(list("abc"), row_count), rng.uniform(0.5, 2, row_count)
    mean = frame.t * np.exp(1 + 0.4 * frame.x + 0.3 * (frame.g == "b"))
    counts = rng.poisson(mean * rng.gamma(3, 1 / 3, row_count))
    frame["y"] = counts * (rng.random(row_count) > special.expit(-0.8 + 0.7 * frame.z - 0.5 * frame.x))
    return frame


DATA, NEW = simulate_counts(1500, 0), simulate_counts(1500, 1)
X, NEW_X = sm.add_constant(DATA[["x", "z"]]), sm.add_constant(NEW[["x", "z"]])


def fit_quietly(model, **options):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(**{"disp": False, "maxiter": 500, "gtol": 1e-9} | options)


def compute_masses(distribution):
    return np.exp([distribution.logpdf(count) for count in COUNTS]).T


@pytest.mark.parametrize("inflation", ["logit", "probit"])
@pytest.mark.parametrize("kind", [ZeroInflatedPoisson, ZeroInflatedNegativeBinomialP])
def test_inflated_model_keeps_its_likelihood_link_and_exposure(kind, inflation):
    result = fit_quietly(kind(DATA.y, X, exog_infl=X[["const", "z"]], exposure=DATA.t, inflation=inflation))
    model = tc.from_model(result, dispersion="ml")
    assert model.zero_model == "inflated" and model.loglik == pytest.approx(result.llf, abs=1e-6)
    assert list(model.zero_coefficients.index) == ["const", "z"] and list(model.coefficients.index) == list(X)
    np.testing.assert_allclose(model.summary().estimate.iloc[[3, 4, 0, 1, 2]], result.params[:5], atol=1e-5)
    np.testing.assert_allclose(model.distribution.mean, result.predict(), rtol=1e-5)  # not its `fittedvalues`
    # As many rows as in the fit: here statsmodels' own predict(NEW_X) would reuse the training exog_infl.
    expected = result.predict(NEW_X, exog_infl=NEW_X[["const", "z"]], exposure=NEW.t.to_numpy())
    np.testing.assert_allclose(model.predict(NEW_X, exposure=NEW.t).mean, expected, rtol=1e-5)
    with pytest.raises(tc.InputError, match="exposure"):
        model.predict(NEW_X)


def test_zero_design_with_columns_of_its_own_must_be_given_for_new_rows():
    result = fit_quietly(ZeroInflatedPoisson.from_formula("y ~ x + g", DATA, exog_infl=X[["const", "z"]]))
    model = tc.from_model(result)
    assert model.loglik == pytest.approx(result.llf, abs=1e-6)
    with pytest.raises(tc.InputError, match="needs the rows' zero_matrix"):
        model.predict(NEW)
    expected = result.predict(NEW, exog_infl=NEW_X[["const", "z"]])
    np.testing.assert_allclose(model.predict(NEW, zero_matrix=NEW_X[["const", "z"]]).mean, expected, rtol=1e-5)
    validation = NEW, None, {"zero_matrix": NEW_X[["const", "z"]]}
    assert tc.check(model, validation=validation, replicates=19).verdict == "misfit"  # the counts are overdispersed


def test_constant_inflation_needs_no_second_matrix_and_can_be_saved(tmp_path):
    result = fit_quietly(ZeroInflatedPoisson.from_formula("y ~ x + g", DATA))
    model = tc.from_model(result)
    model.save(tmp_path / "model.tailcheck")
    expected = result.predict(NEW, exog_infl=np.ones((len(NEW), 1)))
    for copy in (model, tc.load(tmp_path / "model.tailcheck"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict(NEW).mean, expected, rtol=1e-5)
    assert tc.check(model, by="z", replicates=39).checks["zero_trend"].flagged


@pytest.mark.parametrize("zero_family", ["poisson", "negbin"])
@pytest.mark.parametrize("family", ["poisson", "negbin"])
def test_hurdle_keeps_the_link_of_its_zero_part(family, zero_family):
    result = fit_quietly(HurdleCountModel(DATA.y, X, dist=family, zerodist=zero_family))
    model = tc.from_model(result, dispersion="ml")
    assert model.zero_model == "hurdle" and model.loglik == pytest.approx(result.llf, abs=1e-6)
    assert list(model.zero_coefficients.index) == list(model.coefficients.index) == list(X)
    np.testing.assert_allclose(model.zero_coefficients, result.params[:3], atol=1e-5)
    np.testing.assert_allclose(model.coefficients, result.results_count.params[:3], atol=1e-5)
    expected = result.predict(NEW_X, which="prob", y_values=COUNTS)
    np.testing.assert_allclose(compute_masses(model.predict(NEW_X)), expected, atol=1e-6)
    assert any("not of a logit" in note for note in model.notes)
    assert tc.check(model, replicates=19).failed_refits == 0


def test_hurdle_from_a_formula_leaves_out_rows_with_missing_values():
    frame = DATA.assign(x=DATA.x.mask(DATA.index % 50 == 0))
    result = fit_quietly(HurdleCountModel.from_formula("y ~ x + g", frame))
    model = tc.from_model(result)
    assert model.loglik == pytest.approx(result.llf, abs=1e-6) and len(model.leverage) == 1470
    np.testing.assert_allclose(model.predict(NEW).mean, result.predict(NEW), rtol=1e-5)


@pytest.mark.parametrize("kind", [TruncatedLFPoisson, TruncatedLFNegativeBinomialP])
def test_truncated_model_uses_the_positive_rows_and_their_labels(kind):
    frame = DATA.set_axis([f"row {index}" for index in DATA.index])
    result = fit_quietly(kind.from_formula("y ~ x + g", frame, offset=np.log(frame.t)))
    model = tc.from_model(result, dispersion="ml")
    assert model.loglik == pytest.approx(result.llf, abs=1e-6)
    assert model.residuals().index.equals(frame.index[frame.y > 0])
    np.testing.assert_allclose(model.predict(NEW).mean, result.predict(NEW, offset=np.log(NEW.t)), rtol=1e-5)


def test_truncation_above_zero_is_a_reporting_threshold():
    result = fit_quietly(TruncatedLFPoisson(DATA.y, X, truncation=2))
    model = tc.from_model(result)
    assert model.loglik == pytest.approx(result.llf, abs=1e-6) and len(model.leverage) == (DATA.y > 2).sum()
    np.testing.assert_allclose(model.predict(NEW_X).mean, result.predict(NEW_X, which="mean-main"), rtol=1e-5)
    assert any("at most 2" in note for note in model.notes)


def test_truncated_model_with_exposure_is_refused():
    result = fit_quietly(TruncatedLFPoisson(DATA.y, X, exposure=DATA.t + 1))
    with pytest.raises(tc.InputError, match="log of its exposure twice"):
        tc.from_model(result)


@pytest.mark.parametrize("kind", [ZeroInflatedNegativeBinomialP, HurdleCountModel, TruncatedLFPoisson])
def test_fit_that_stopped_early_is_refused(kind):
    result = fit_quietly(kind(DATA.y, X * [1, 10, 1]), maxiter=1, skip_hessian=kind is not HurdleCountModel)
    with pytest.raises(tc.InputError, match="did not converge"):
        tc.from_model(result)


def test_wrong_zero_coefficients_are_refused():
    result = fit_quietly(HurdleCountModel(DATA.y, X))
    result._results.params[2] += 0.05
    with pytest.raises(tc.InputError, match="did not converge"):
        tc.from_model(result)


def test_inflation_on_its_way_to_zero_is_a_boundary_estimate():
    y = np.random.default_rng(0).binomial(10, special.expit(-1.5 + 0.3 * DATA.x))  # fewer zeros than Poisson
    result = fit_quietly(ZeroInflatedPoisson(y, X), gtol=1e-5)
    model = tc.from_model(result)
    assert model.loglik == pytest.approx(sm.Poisson(y, X).fit(disp=False).llf, abs=1e-6)
    assert any("on its boundary" in note for note in model.notes)


@pytest.mark.parametrize(
    "model",
    [
        ZeroInflatedNegativeBinomialP(DATA.y, X, p=1),
        TruncatedLFNegativeBinomialP(DATA.y, X, p=1),
        HurdleCountModel(DATA.y, X, dist="negbin", p=1),
        ZeroInflatedGeneralizedPoisson(DATA.y, X),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_variance_functions_are_refused(model):
    with pytest.raises(tc.InputError, match="cannot repeat the fitting"):
        tc.from_model(fit_quietly(model, maxiter=5))
