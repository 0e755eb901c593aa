"""Fits and refits of the heavy-tailed families, inside them and at their limits."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import tailcheck as tc
from benchmarks.heavy_tails import FAMILY_NAMES, SETTINGS, draw_dataset
from tailcheck.api.model import get_bound_model
from tailcheck.distributions.sample import Sample
from tailcheck.families import FAMILIES, LOCATION, Parameter
from tailcheck.fitting.refit import Fitter, Simulator
from tailcheck.models.spec import ModelSpec, Predictor
from tailcheck.numerics.cholesky import solve_positive_stack
from tailcheck.numerics.table import EXACT

FORMULA = "cost ~ age + female"


@pytest.fixture(scope="module")
def costs():
    return tc.demo_data().query("cost > 0")


def fit_without_predictors(distribution, family, row_count=2000):
    """The responses are quantiles, so the estimate does not depend on a seed."""
    return tc.fit("y ~ 1", {"y": distribution.ppf((np.arange(row_count) + 0.5) / row_count)}, family=family)


# From benchmarks/heavy_tails.R: flexsurv for four families, and gamlss for Burr and Pareto.
R_LOGLIKS = {
    "weibull": -26498.192454,
    "generalized_gamma": -25908.921609,
    "gb2": -25890.565855,
    "burr": -25894.23688,
    "log_logistic": -25907.117868,
    "pareto": -26005.523466,
}


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_loglik_reaches_that_of_r(costs, family):
    model = tc.fit(FORMULA, costs, family=family)
    assert -1e-5 < model.loglik - R_LOGLIKS[family] < 0.05
    assert model.distribution.logpdf(costs.cost).sum() == pytest.approx(model.loglik, rel=1e-12)
    assert len(model.summary()) == model.parameter_count == 3 + (family != "pareto") + len(model.shape)
    assert np.isfinite(model.summary().standard_error).all()


@pytest.mark.parametrize(
    ("family", "truth", "expected"),
    [
        ("weibull", tc.Weibull(50, 2), {"dispersion": 0.5}),
        ("generalized_gamma", tc.GeneralizedGamma(3, 0.7, -0.4), {"dispersion": 0.7, "Q": -0.4}),
        ("gb2", tc.GB2(50, 2, 0.5, 1.5), {"dispersion": np.sqrt(2 + 2 / 3) / 2, "p": 0.5, "q": 1.5}),
        ("burr", tc.GB2(50, 4, 1, 0.6), {"dispersion": 0.25, "q": 0.6}),
        ("log_logistic", tc.GB2(50, 4, 1, 1), {"dispersion": 0.25}),
        ("pareto", tc.GB2(50, 1, 1, 2.5), {"q": 2.5}),
    ],
)
def test_reported_parameters_are_those_of_the_truth(family, truth, expected):
    model = fit_without_predictors(truth, family, 20_000)
    assert model.summary().estimate.iloc[1:].to_dict() == pytest.approx(expected, rel=0.01)
    assert model.distribution.ppf(0.9)[0] == pytest.approx(truth.ppf(0.9), rel=0.01)
    assert not model.notes


@pytest.mark.parametrize(
    ("family", "truth", "limit_family", "note"),
    [
        ("gb2", stats.beta(3, 4), "generalized_gamma", "the generalized gamma distribution"),
        ("burr", stats.beta(1, 3), "weibull", "the Weibull distribution"),
    ],
)
def test_a_fit_at_a_limit_is_the_limiting_family(family, truth, limit_family, note):
    model, limit = (fit_without_predictors(truth, name) for name in (family, limit_family))
    assert model.loglik == pytest.approx(limit.loglik, abs=1e-7)
    np.testing.assert_allclose(model.distribution.isf(1e-9), limit.distribution.isf(1e-9), rtol=1e-5)
    assert model.shape["q"] == np.inf and note in model.notes[0]
    assert repr(model.distribution).startswith("GeneralizedGamma(")


@pytest.mark.parametrize(
    ("family", "truth", "note"),
    [
        ("pareto", stats.gamma(3), "the exponential distribution"),
        ("gb2", SimpleNamespace(ppf=lambda u: np.exp(stats.dgamma.ppf(u, 0.8) / 4)), "log-Laplace"),
        ("generalized_gamma", stats.pareto(3), "a sharp lower end"),
        ("burr", stats.pareto(3), "a sharp lower end"),
        ("gb2", stats.fisk(1.5), "no finite variance"),
        ("pareto", stats.lomax(0.7), "no finite mean"),
    ],
)
def test_notes_name_limits_and_missing_moments(family, truth, note):
    model = fit_without_predictors(truth, family)
    assert note in " ".join(model.notes)
    assert np.isinf(model.distribution.mean).all() == ("mean" in note)
    assert tc.check(model, replicates=19).failed_refits == 0


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_exposure_and_the_unit_multiply_the_scale(costs, family):
    rows = costs.iloc[:500].assign(years=np.linspace(0.2, 3, 500))
    plain = tc.fit(FORMULA, rows, family=family)
    scaled = tc.fit(FORMULA, rows.assign(cost=1e9 * rows.cost * rows.years), family=family, exposure="years")
    np.testing.assert_allclose(scaled.predict(rows).isf(0.01), 1e9 * rows.years * plain.predict(rows).isf(0.01), 1e-5)
    with pytest.raises(tc.InputError, match="keeps a row's mean"):
        tc.fit(FORMULA, rows, family=family, weights="years")


@pytest.mark.parametrize("family", FAMILY_NAMES[:-1])
def test_a_saturated_dispersion_formula_scales_log_y(family):
    y = tc.GB2(1, 3, 1, 2).rvs(400, rng=0)
    data = {"y": np.concatenate([y, y**2]), "group": np.repeat(["a", "b"], 400)}
    model = tc.fit("y ~ group", data, family=family, dispersion_formula="~ group", dispersion="ml")
    single = tc.fit("y ~ 1", {"y": y}, family=family, dispersion="ml")
    np.testing.assert_allclose(np.exp(model.dispersion_coefficients), [single.dispersion, 2], rtol=1e-5)
    assert model.shape == pytest.approx(single.shape, rel=1e-4)
    assert tc.check(model, replicates=19).failed_refits == 0


def test_pareto_refuses_a_dispersion_and_names_burr(costs):
    for options in ({"dispersion_formula": "~ age"}, {"dispersion": 2}):
        with pytest.raises(tc.InputError, match="'burr'"):
            tc.fit(FORMULA, costs, family="pareto", **options)


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: f"{setting[0]}, {setting[1]}")
def test_batched_refits_equal_fresh_fits(setting):
    family, _, build_truth = setting
    x, y = draw_dataset(build_truth, 1000, 3, 0)
    fit = get_bound_model(tc.fit_matrix(x, y, family=family)).fit
    block = Simulator(fit.spec, fit.estimates, fit.rows, 8).draw(np.arange(100, 108, dtype=np.uint64))
    estimates, converged = Fitter(fit, [], 8, EXACT).fit_block(block)
    responses = block.join_responses()
    logliks = fit.spec.build_distribution(fit.rows, estimates).compute_log_density(Sample(responses)).sum(axis=1)
    expected = [tc.fit_matrix(x, response, family=family).loglik for response in responses]
    assert converged.all()
    np.testing.assert_allclose(logliks, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("asymmetry", [0.0, 1e-4, -0.029, 0.031, 1.0, -3.6])
@pytest.mark.parametrize("tail_weight", [0.0, 1e-6, 0.3, 2.9])
def test_gb2_scores_equal_numerical_derivatives_at_the_limits(asymmetry, tail_weight):
    family = FAMILIES["gb2"]
    spec = ModelSpec(family, {p.name: Predictor(p) for p in (Parameter(LOCATION), *family.parameters)}, 1)
    point = dict(zip(spec.predictors, [0.0, -1.0, asymmetry, tail_weight], strict=True))

    def build_family(name=LOCATION, step=0.0):
        etas = {key: np.full((1, 1), value + step * (key == name)) for key, value in point.items()}
        return spec.build_family(None, spec.evaluate_links(etas))

    with np.errstate(all="ignore"):
        sample = Sample(build_family().distribution.ppf(np.linspace(0.001, 0.999, 41)[None]))
        for name, score in zip(point, build_family().compute_scores(sample, list(point)), strict=True):
            values = [build_family(name, k * 1e-5).distribution.compute_log_density(sample) for k in range(4)]
            forward_difference = np.tensordot([-11, 18, -9, 2], values, 1) / 6e-5
            np.testing.assert_allclose(score, forward_difference, rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("size", [1, 5, 40])
def test_a_stack_of_systems_is_solved_or_marked_as_indefinite(size):
    rng = np.random.default_rng(0)
    roots, right_sides = rng.normal(size=(3, size, 2 * size)), rng.normal(size=(3, size, 2))
    matrices = roots @ roots.mT
    matrices[1, -1, -1] *= -1
    solutions = solve_positive_stack(matrices, right_sides)
    np.testing.assert_allclose(solutions[::2], np.linalg.solve(matrices[::2], right_sides[::2]), rtol=1e-8)
    assert np.isnan(solutions[1]).all()


def test_a_model_without_a_mean_is_checked_and_refuses_what_needs_one(tmp_path):
    x = np.linspace(-2, 2, 400)
    y = tc.GB2(np.exp(x), 1, 1, 0.6).rvs(rng=0)
    model = tc.fit("y ~ x", {"y": y, "x": x}, family="pareto")
    report = tc.check(model, replicates=19)
    report.to_html(tmp_path / "report.html")
    assert np.isfinite(report.replicates["trend"]).all()
    for kind in ("response", "pearson"):
        with pytest.raises(tc.InputError, match="need a finite"):
            model.residuals(kind)
    with pytest.raises(tc.InputError, match="finite means"):
        report.plot("fitted")
    assert np.array_equal(np.sign(model.residuals("deviance")), np.sign(np.log(y) - model.distribution.location))


def test_a_lognormal_deviance_residual_changes_sign_at_the_median():
    np.testing.assert_allclose(tc.residuals(np.exp([-1.5, 0.5]), tc.LogNormal(np.exp(2), 4), "deviance"), [-0.75, 0.25])
