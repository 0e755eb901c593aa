"""Import statsmodels' MixedLM and GLMGam."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, CyclicCubicSplines, GLMGam
from statsmodels.gam.smooth_basis import PolynomialSmoother

import tailcheck as tc

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
GAMMA = sm.families.Gamma(sm.families.links.Log())


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(0), 240
    clinic, ward = rng.integers(12, size=count), rng.integers(4, size=count)
    rows = pd.DataFrame({"x": rng.normal(size=count), "age": rng.uniform(20, 80, count), "ward": ward})
    rows = rows.assign(clinic=[f"c{code}" for code in clinic], sex=rng.choice(["f", "m"], count))
    effects = rng.normal(0, 1, 12)[clinic] + rng.normal(0, 0.7, (12, 4))[clinic, ward] + rng.normal(0, 1, 4)[ward]
    return rows.assign(
        y=rows.x + effects + rng.normal(size=count),
        cost=rng.gamma(3, np.exp(np.sin(rows.age / 10) + 0.2 * rows.x)),
        years=rng.integers(1, 4, count),
    )


MIXED_MODELS = {
    "formula": (lambda d: smf.mixedlm("y ~ x + sex", d, groups="clinic"), ["clinic"]),
    "group values": (lambda d: smf.mixedlm("y ~ x", d, groups=d.clinic), ["clinic"]),
    "arrays": (lambda d: sm.MixedLM(d.y.to_numpy(), sm.add_constant(d.x.to_numpy()), d.clinic.to_numpy()), ["group"]),
    "nested": (
        lambda d: smf.mixedlm("y ~ x", d, groups="clinic", re_formula="1", vc_formula={"w": "0 + C(ward)"}),
        ["clinic", "clinic:ward"],
    ),
    "crossed": (
        lambda d: smf.mixedlm("y ~ x", d, groups=np.ones(len(d)), vc_formula={"a": "0 + clinic", "b": "0 + C(ward)"}),
        ["clinic", "ward"],
    ),
}


@pytest.mark.parametrize("create, groups", MIXED_MODELS.values(), ids=MIXED_MODELS)
def test_a_mixed_model_keeps_its_maximum_likelihood_estimates(rows, create, groups):
    result = create(rows).fit(reml=False)
    model = tc.from_model(result)
    assert model.loglik == pytest.approx(result.llf, abs=1e-3)
    expected = dict(zip(groups, [*np.ravel(result.cov_re), *result.vcomp], strict=True))
    assert model.variance_components == pytest.approx(expected, rel=0.01)
    np.testing.assert_allclose(model.distribution.mean, result.fittedvalues, atol=5e-3)
    assert not model.notes


def test_a_reml_fit_is_refitted_with_a_note_and_predicts_after_loading(rows, tmp_path):
    model = tc.from_model(smf.mixedlm("y ~ x + sex", rows, groups="clinic").fit())
    assert "REML" in model.notes[0]
    model.save(tmp_path / "model.tailcheck")
    new_rows = rows[:2].assign(clinic=["c1", "unseen"])
    expected = tc.fit("y ~ x + sex + (1 | clinic)", rows, family="gaussian").predict(new_rows).ppf(0.9)
    np.testing.assert_allclose(tc.load(tmp_path / "model.tailcheck").predict(new_rows).ppf(0.9), expected, rtol=1e-5)
    assert "random_effects" in tc.check(model, replicates=19).checks


@pytest.mark.parametrize("options", [{"re_formula": "~ x"}, {"vc_formula": {"slope": "0 + x"}}])
def test_a_random_slope_is_refused(rows, options):
    with pytest.raises(tc.InputError, match="random slope"):
        tc.from_model(smf.mixedlm("y ~ x", rows, groups="clinic", **options).fit())


def create_gam(rows, smoother=None, alpha=200.0, **options):
    smoother = smoother or BSplines(rows[["age"]], df=[9], degree=[3])
    return GLMGam.from_formula("cost ~ x + sex", rows, smoother=smoother, alpha=alpha, family=GAMMA, **options)


ADDITIVE_FITS = {
    "penalised": lambda d: create_gam(d).fit(),
    "unpenalised": lambda d: create_gam(d, alpha=0).fit(),
    "two smooths": lambda d: create_gam(d, BSplines(d[["age", "y"]], df=[8, 5], degree=[3, 2]), [100.0, 3.0]).fit(),
    "cyclic": lambda d: create_gam(d, CyclicCubicSplines(d[["age"]], df=[6], constraints="center")).fit(),
    "polynomial": lambda d: create_gam(d, PolynomialSmoother(d[["y"]], degrees=[3]), 0.01).fit(),
    "fit weights": lambda d: create_gam(d).fit(weights=d.years.to_numpy(float)),
    "offset": lambda d: create_gam(d, offset=np.log(d.years)).fit(),
    "arrays": lambda d: GLMGam(
        d.cost, sm.add_constant(d[["x"]]), BSplines(d[["age"]], df=[9], degree=[3]), 200.0, GAMMA
    ).fit(),
}


@pytest.mark.parametrize("fit", ADDITIVE_FITS.values(), ids=ADDITIVE_FITS)
def test_an_additive_model_keeps_its_means_and_predicts_after_loading(rows, fit, tmp_path):
    result = fit(rows)
    model = tc.from_model(result)
    np.testing.assert_allclose(model.distribution.mean, result.fittedvalues, rtol=1e-3)
    model.save(tmp_path / "model.tailcheck")
    np.testing.assert_allclose(
        tc.load(tmp_path / "model.tailcheck").predict(rows[:9]).mean, model.distribution.mean[:9]
    )


def test_an_additive_model_is_checked_along_its_smooth_and_does_not_extrapolate(rows):
    model = tc.from_model(create_gam(rows, alpha=1e9).fit())
    assert "along age" in tc.check(model, replicates=99).headline
    with pytest.raises(tc.InputError, match="outside that range"):
        model.predict(rows[:1].assign(age=200))


def test_weights_that_the_default_additive_fit_ignores_are_refused(rows):
    with pytest.raises(tc.InputError, match="ignores var_weights"):
        tc.from_model(create_gam(rows, var_weights=rows.years).fit())
