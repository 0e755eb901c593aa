"""Random intercepts and smooths. Expected values come from glmmTMB, mgcv, closed forms and quadrature."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference.penalized.make_cases import read_rows
from scipy import integrate, special, stats

import tailcheck as tc
from tailcheck.api.model import get_bound_model
from tailcheck.bootstrap.schemes import RefitBootstrap
from tailcheck.distributions.sample import Sample
from tailcheck.fitting.penalized.normal import NormalSolver, is_quadratic
from tailcheck.fitting.penalized.solver import LaplaceSolver
from tailcheck.fitting.single import fit_response
from tailcheck.numerics.table import EXACT

CASES = json.loads((Path(__file__).parent / "reference/penalized/cases.json").read_text())
FORMULA = "y ~ x + s(z) + (1 | g)"


@pytest.fixture(scope="module")
def rows():
    rng, count = np.random.default_rng(0), 500
    rows = pd.DataFrame({"g": rng.integers(25, size=count), "h": rng.choice(list("abcdefg"), count)})
    rows = rows.assign(x=rng.normal(size=count), z=rng.random(count), w=rng.integers(1, 4, count))
    means = np.exp(1 + 0.3 * rows.x + 0.5 * np.sin(6 * rows.z) + rng.normal(0, 0.5, 25)[rows.g])
    rows = rows.assign(y=rng.gamma(4, means / 4), n=rng.poisson(means), is_kept=rng.random(count) < 0.7)
    return rows.assign(y0=rows.y * rows.is_kept, n0=rows.n * rows.is_kept, capped=np.minimum(rows.y, 8))


@pytest.fixture(scope="module")
def model(rows):
    return tc.fit(FORMULA, rows, family="gamma")


def get_case_id(case):
    return f"{case['source']} {' '.join(map(str, case['options'].values()))}"


def fit_case(case):
    return tc.fit(case["formula"], read_rows(case["source"], case["formula"]), rounding=None, **case["options"])


# Estimates


@pytest.mark.parametrize("case", CASES["groups"], ids=get_case_id)
def test_random_intercepts_agree_with_glmmtmb(case):
    model = fit_case(case)
    assert model.loglik == pytest.approx(case["loglik"], abs=1e-3)
    assert model.variance_components == pytest.approx(case["variances"], rel=1e-3)
    summary = model.summary()[: len(case["coefficients"])]
    np.testing.assert_allclose(summary.estimate, case["coefficients"], atol=1e-4)
    np.testing.assert_allclose(summary.standard_error, case["standard_errors"], rtol=5e-3)


@pytest.mark.parametrize("case", CASES["smooths"], ids=get_case_id)
def test_smooths_agree_with_mgcv(case):
    model = fit_case(case)
    means = model.distribution.mean[case["positions"]]
    errors = ((means if model.link == "identity" else np.log(means)) - case["eta"]) / case["standard_errors"]
    assert np.sqrt(np.mean(errors**2)) < 0.1
    np.testing.assert_allclose(list(model.effective_df.values()), case["effective_df"], atol=0.2)


@pytest.mark.parametrize(
    "shape, deviation, intercept, dispersion, variance",
    [
        (1, 0, 6.89386, 0.96080, 0),
        (25, 0, 6.90710, 0.038043, 0),
        (1, 0.5, 6.91383, 0.99189, 0.20181),
        (25, 0.5, 6.90789, 0.039608, 0.24061),
    ],
)
def test_a_gamma_variance_component_does_not_depend_on_the_dispersion(
    shape, deviation, intercept, dispersion, variance
):
    """https://github.com/lme4/lme4/issues/643. The expected values maximise the likelihood by quadrature."""
    effects = deviation * stats.norm.ppf((np.arange(40) + 0.5) / 40)
    errors = stats.gamma.ppf((np.arange(25) + 0.5) / 25, shape) / shape
    data = {"y": 1000 * np.outer(np.exp(effects), errors).ravel(), "g": np.repeat(np.arange(40), 25)}
    model = tc.fit("y ~ 1 + (1 | g)", data, family="gamma")
    assert model.coefficients.item() == pytest.approx(intercept, abs=1e-4)
    assert (model.dispersion, model.variance_components["g"]) == pytest.approx((dispersion, variance), rel=0.005)
    assert any("variance of (1 | g) is 0" in note for note in model.notes) == (variance == 0)
    assert np.isnan(model.summary().standard_error["variance of g"]) == (variance == 0)


def test_a_gaussian_fit_has_the_likelihood_effects_and_hat_values_of_the_dense_formulas(rows):
    model = tc.fit(
        "y ~ x + (1 | g) + (1 | g:h)", rows.assign(y=np.log(rows.y) + rows.g * rows.h.map(ord) % 3), family="gaussian"
    )
    y, x = get_bound_model(model).fit.y, np.column_stack([np.ones(len(rows)), rows.x])
    indicators = [pd.get_dummies(codes).to_numpy(float) for codes in (rows.g, rows.groupby(["g", "h"]).ngroup())]
    parts = [variance * z @ z.T for variance, z in zip(model.variance_components.values(), indicators, strict=True)]
    covariance, residuals = sum(parts) + model.dispersion * np.eye(y.size), y - x @ model.coefficients
    assert model.loglik == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(residuals), abs=1e-4)
    precision = np.linalg.inv(covariance)
    expected = model.variance_components["g:h"] * indicators[1].T @ precision @ residuals
    np.testing.assert_allclose(model.random_effects["g:h"], expected, atol=1e-5)
    projection = precision - precision @ x @ np.linalg.solve(x.T @ precision @ x, x.T @ precision)
    np.testing.assert_allclose(model.leverage, 1 - model.dispersion * np.diag(projection), atol=1e-8)
    assert 2 + sum(model.effective_df.values()) == pytest.approx(model.leverage.sum())


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ s(x) + s(z) + (1 | g) + (1 | h)", {"family": "gamma", "dispersion_formula": "~ s(z) + (1 | g)"}),
        ("y0 ~ s(z)", {"family": "weibull", "zero_formula": "~ (1 | h)"}),
        ("n0 ~ (1 | g)", {"family": "poisson", "zero_formula": "~ s(z)", "zero_model": "inflated"}),
        ("capped ~ (1 | g)", {"family": "lognormal", "censored_at": 8}),
    ],
)
def test_the_gradient_of_the_laplace_approximation_matches_differences(rows, formula, options):
    fit = get_bound_model(tc.fit(formula, rows, **options)).fit
    solver = LaplaceSolver(fit.spec, fit.rows, fit.y, fit.estimates, EXACT)
    center = solver.pack_points(fit.estimates) + 0.2
    steps = 1e-3 * np.eye(center.size)
    points = np.vstack([center, center + steps, center - steps])
    objective = replace(solver.objective, sample=Sample(np.tile(fit.y, (len(points), 1))))
    with np.errstate(all="ignore"):
        modes = objective.find_mode(points, np.zeros((len(points), solver.design.sizes.sum())), 1e-12)
        evaluation = objective.evaluate(points, modes, with_curvature=False)
    up, down = np.split(evaluation.value[1:], 2)
    np.testing.assert_allclose(evaluation.gradient[0], (up - down) / 2e-3, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ x + (1 | g)", {"family": "gaussian", "weights": "w", "offset": "z"}),
        ("y ~ x + (1 | g)", {"family": "gaussian", "exposure": "w"}),
        ("y ~ x + s(z) + (1 | g) + (1 | h)", {"family": "lognormal"}),
    ],
)
def test_cross_products_give_the_laplace_objective_of_a_normal_model(rows, formula, options):
    fit = get_bound_model(tc.fit(formula, rows, **options)).fit
    assert is_quadratic(fit.spec, fit.rows)
    solver = NormalSolver(fit.spec, fit.rows, fit.y, fit.estimates, EXACT)
    start, y = fit.estimates.repeat(2), np.vstack([fit.y, fit.y[::-1]])
    points, effects = solver.pack_points(start), solver.pack_effects(start)
    objectives = solver.create_objective(y, points, effects), replace(solver.objective, sample=Sample(y))
    points = points + np.random.default_rng(0).uniform(0, 0.1, points.shape)
    actual, expected = (o.evaluate(points, o.find_mode(points, effects, 1e-14), True) for o in objectives)
    for name in ("correction", "gradient", "effects", "scores", "curvature"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-5, atol=1e-4, err_msg=name)
    before, after = (objectives[0].evaluate(points + step, effects, False).value for step in (-1e-5, 1e-5))
    np.testing.assert_allclose((after - before) / 2e-5, actual.gradient.sum(axis=1), rtol=1e-6)


def test_replicates_redraw_the_effects_keep_the_curve_and_use_the_estimator_of_the_data(model):
    fit = get_bound_model(model).fit
    scheme, (group, smooth) = RefitBootstrap(fit, []), fit.spec.terms
    scheme.prepare(40)
    with np.errstate(all="ignore"):
        replicates = scheme.simulate_block(np.arange(40, dtype=np.uint64))
    drawn = replicates.generating.coefficients
    assert stats.kstest(drawn[group.key].ravel() / np.sqrt(model.variance_components["g"]), "norm").pvalue > 0.001
    assert (drawn[smooth.key] == fit.estimates.coefficients[smooth.key]).all()
    for index, y in enumerate(replicates.block.join_responses()[:4]):
        expected, actual = fit_response(fit.spec, fit.rows, y).estimates, replicates.estimates[np.array([index])]
        np.testing.assert_allclose(
            *(fit.spec.compute_linear_predictor("location", fit.rows, e) for e in (actual, expected)), atol=2e-3
        )
        np.testing.assert_allclose(*(e.coefficients[group.variance_key] for e in (actual, expected)), rtol=0.005)


def test_a_fit_does_not_depend_on_the_row_order_or_on_units(rows, model):
    shuffled = rows.sample(frac=1, random_state=0)
    other = tc.fit(FORMULA, shuffled.assign(y=1e6 * shuffled.y, z=2e9 + 1e4 * shuffled.z), family="gamma")
    assert other.variance_components == pytest.approx(model.variance_components, rel=1e-4)
    pd.testing.assert_series_equal(other.residuals().sort_index(), model.residuals(), atol=1e-4)


# Predictions


def integrate_new_level(model, compute_conditional):
    """The expectation over a normal effect with the model's variance, by adaptive quadrature."""
    deviation = np.sqrt(model.variance_components["g"])
    points = np.linspace(-12, 12, 25)
    return integrate.quad(
        lambda z: stats.norm.pdf(z) * compute_conditional(deviation * z), -12, 12, points=points, epsabs=0, limit=500
    )[0]


@pytest.mark.parametrize("shape", [0.5, 400])
def test_a_new_level_has_its_effect_integrated_out(shape):
    rng, codes = np.random.default_rng(1), np.arange(300) % 30
    model = tc.fit(
        "y ~ (1 | g)", {"y": rng.gamma(shape, np.exp(rng.normal(size=30)[codes])), "g": codes}, family="gamma"
    )
    mean, dispersion, prediction = np.exp(model.coefficients.item()), model.dispersion, model.predict({"g": [99, 3]})
    for probability in (0.9, 0.01, 1e-9):
        y = prediction.isf(probability)[0]
        expected = integrate_new_level(
            model, lambda u, y=y: special.gammaincc(1 / dispersion, y / (dispersion * mean * np.exp(u)))
        )
        assert expected == pytest.approx(probability, rel=1e-6)
    variance = model.variance_components["g"]
    assert prediction.mean[0] == pytest.approx(mean * np.exp(variance / 2), rel=1e-9)
    second_moment = mean**2 * (1 + dispersion) * np.exp(2 * variance)
    assert prediction.variance[0] == pytest.approx(second_moment - prediction.mean[0] ** 2, rel=1e-9)
    known = tc.Gamma(mean * np.exp(model.random_effects["g"][3]), dispersion)
    assert prediction.layer_mean(mean, 3 * mean)[1] == pytest.approx(known.layer_mean(mean, 3 * mean), rel=1e-9)


def test_a_new_level_of_a_gaussian_model_is_normal_with_both_variances(rows):
    model = tc.fit("y ~ (1 | g)", rows, family="gaussian")
    expected = stats.norm(model.coefficients.item(), np.sqrt(model.dispersion + model.variance_components["g"]))
    prediction, levels = model.predict({"g": ["new"]}), np.array([1e-6, 0.3, 0.999])
    np.testing.assert_allclose(prediction.ppf(levels), expected.ppf(levels), rtol=1e-8)
    assert stats.kstest(prediction.rvs((2000, 1), rng=0).ravel(), expected.cdf).pvalue > 0.001


def test_a_new_level_of_a_count_model_given_a_positive_response(rows):
    model = tc.fit("n ~ (1 | g)", rows, family="poisson")
    prediction, mean = model.predict({"g": [-1]}), np.exp(model.coefficients.item())
    above = [integrate_new_level(model, lambda u, k=k: special.pdtrc(k, mean * np.exp(u))) for k in (0, 20)]
    assert prediction.sf([0, 20]) == pytest.approx(above, rel=1e-7)
    assert prediction.positive().sf(20).item() == pytest.approx(above[1] / above[0], rel=1e-7)


def test_a_new_level_averages_the_probability_of_a_zero(rows):
    data = rows.assign(y0=rows.y * (np.random.default_rng(2).random(len(rows)) < (rows.g + 3) / 30))
    model = tc.fit("y0 ~ (1 | g)", data, family="gamma", zero_formula="~ (1 | g)")
    effect = stats.norm(model.zero_coefficients.item(), np.sqrt(model.variance_components["zero: g"]))
    assert model.predict({"g": [-1]}).cdf(0).item() == pytest.approx(effect.expect(special.expit), rel=1e-6)


def test_a_smooth_is_linear_beyond_its_range(model):
    for values in ([1, 2, 3], [-2, -1, 0]):
        log_means = np.log(model.predict({"x": [0] * 3, "z": values, "g": [0] * 3}).mean)
        assert np.diff(log_means, 2).item() == pytest.approx(0, abs=1e-9)


def test_a_level_is_recognised_in_another_dtype(rows, model):
    np.testing.assert_allclose(model.predict(rows[:5].astype({"g": str})).mean, model.distribution.mean[:5])


def test_the_interval_of_a_level_has_the_width_of_its_prediction_error(rows):
    model = tc.fit("y ~ (1 | g)", rows, family="gaussian")
    low, high = model.predict(rows[:20]).interval("mean")
    expected = 2 * 1.96 * np.sqrt(model.dispersion * model.leverage[:20])
    assert np.mean((high - low) / expected) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("include_data", [False, True, None])
def test_a_stored_model_predicts_as_before(rows, model, include_data, tmp_path):
    if include_data is None:
        loaded = pickle.loads(pickle.dumps(model))
    else:
        model.save(tmp_path / "model.tailcheck", include_data=include_data)
        loaded = tc.load(tmp_path / "model.tailcheck")
    new_rows = rows[:2].assign(g=[3, 99])
    np.testing.assert_array_equal(loaded.predict(new_rows).sf(9), model.predict(new_rows).sf(9))
    np.testing.assert_allclose(*(m.predict(new_rows).interval("sf", 9) for m in (loaded, model)))
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_series_equal(loaded.random_effects["g"], model.random_effects["g"])
    assert loaded.effective_df == model.effective_df


# Checks


@pytest.mark.parametrize(
    "response, options",
    [
        ("y", {"family": "generalized_gamma"}),
        ("y", {"family": "calibrated_gamma"}),
        ("n", {"family": "negative_binomial"}),
        ("n", {"family": "poisson", "positive_only": True}),
        ("y0", {"family": "gamma", "zero_formula": "~ (1 | h)"}),
        ("n0", {"family": "poisson", "zero_formula": "~ 1", "zero_model": "inflated"}),
        ("capped", {"family": "gamma", "censored_at": 8}),
    ],
)
def test_a_correct_model_passes_on_its_rows_and_on_new_levels(rows, response, options):
    is_held_out = (rows.g >= 22) | (rows.index < 40)
    model = tc.fit(FORMULA.replace("y", response), rows[~is_held_out], **options)
    for validation in (None, rows[is_held_out]):
        report = tc.check(model, validation=validation, replicates=99, level=0.01, layers=[(2, 6)])
        assert (report.verdict, report.record.result.failed_refits) == ("no_misfit_found", 0)
        assert ("random_effects" in report.checks) == (validation is None)


def test_effects_that_are_not_normal_are_named(rows):
    model = tc.fit(
        "y ~ x + s(z) + (1 | h) + (1 | g)", rows.assign(y=rows.y * np.where(rows.g < 2, 200, 1)), family="gamma"
    )
    report = tc.check(model, replicates=199)
    assert report.verdict == "misfit"
    assert "the effects of g are not normal" in report.headline
    assert "extreme levels" in report.next_step
    assert json.loads(report.to_json())["model"]["variance_components"] == model.variance_components


@pytest.mark.parametrize(
    "formula, by, expected",
    [
        ("y ~ x + s(z)", "g", "y ~ x + s(z) + (1 | g)"),
        ("y ~ x + s(z)", "clinic", "y ~ x + s(z) + (1 | clinic)"),
        ("y ~ z + x + (1 | g)", None, "y ~ s(z) + x + (1 | g)"),
    ],
)
def test_a_trend_leads_to_the_missing_term(rows, formula, by, expected):
    model = tc.fit(formula, rows.assign(clinic="c" + rows.g.astype(str)), family="gamma")
    assert str(tc.check(model, by=by, replicates=99)).endswith(f'Next: tc.fit("{expected}", data, family="gamma")')


# Notation and limits


@pytest.mark.parametrize(
    "formula, groups, coefficients",
    [
        ("y ~ (1|g)", ["g"], ["Intercept"]),
        ("y ~ (1 | g) + x - 1 + (1 | g)", ["g"], ["x"]),
        ("y ~ 0 + x + (1 | h/g)", ["h", "h:g"], ["x"]),
        ("y ~ . + (1 | `my group`) - g - h", ["my group"], ["Intercept", "x"]),
        ("y ~ I((x > 1) | (x < -1)) + (1 | C(g))", ["g"], ["Intercept", "I((x > 1) | (x < -1))"]),
    ],
)
def test_the_notation_of_groups(rows, formula, groups, coefficients):
    model = tc.fit(formula, rows[["y", "x", "g", "h"]].assign(**{"my group": rows.h}), family="gamma")
    assert (list(model.random_effects), list(model.coefficients.index)) == (groups, coefficients)


def test_a_row_without_a_group_is_dropped_with_a_note(rows):
    model = tc.fit("y ~ (1 | h)", rows.assign(h=rows.h.mask(rows.index < 3)), family="gamma")
    assert len(model.residuals()) == len(rows) - 3
    assert "'h'" in model.notes[0]


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ (1 + x | g)", {}, "random slope"),
        ("y ~ x:(1 | g)", {}, "term of its own"),
        ("y ~ (1 | np.log(g))", {}, "Cannot read the group"),
        ("y ~ (1 | clinic)", {}, "no column 'clinic'"),
        ("y ~ (1 | y)", {}, "both the response"),
        ("y ~ (1 | x)", {}, "a level for each of the 500 rows"),
        ("y ~ (1 | one)", {}, "at least 2 levels"),
        ("y ~ (1 | g)", {"link": "inverse"}, "Use the log link"),
        ("y ~ (1 | g)", {"dispersion": "pearson"}, "cannot be 'pearson'"),
        ("y ~ s(z):h", {}, "term of its own"),
        ("y ~ s(x, z)", {}, "one predictor"),
        ("y ~ s(x, k=1000)", {}, "3 to 50"),
        ("y ~ s(h)", {}, "numeric predictor"),
        ("y ~ s(is_kept)", {}, "at least 3 distinct values"),
    ],
)
def test_a_term_that_defines_no_model_is_refused(rows, formula, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.fit(formula, rows.assign(one="a"), family="gamma", **options)


def test_two_large_crossed_groups_are_refused():
    codes = np.arange(9000)
    with pytest.raises(tc.InputError, match="limit is 2,000"):
        tc.fit("y ~ (1 | a) + (1 | b)", {"y": codes + 0.5, "a": codes // 3, "b": codes % 2500}, family="gamma")


def test_held_out_intervals_allow_for_rows_that_share_a_new_level():
    rng, codes = np.random.default_rng(3), np.arange(4000) % 60
    data = pd.DataFrame({"y": rng.gamma(20, np.exp(rng.normal(size=60)[codes])), "g": codes})
    model, validation = tc.fit("y ~ (1 | g)", data[codes < 40], family="gamma"), data[codes >= 40]
    options = {"thresholds": [20], "layers": [(10, 30)], "replicates": 19}
    clustered = tc.check(model, validation=validation, **options)
    independent = tc.check_predictions(validation.y, model.predict(validation), **options)
    for table in ("exceedances", "layers", "balance"):
        widths = [
            (frame.ratio_high - frame.ratio_low).iloc[0]
            for frame in (getattr(r, table) for r in (clustered, independent))
        ]
        assert widths[0] > 5 * widths[1]  # 67 rows per level are nearly copies of one another


def test_a_calibrated_model_is_checked_when_a_fold_holds_a_whole_level(rows):
    model = tc.fit(
        "y ~ (1 | g)", rows.assign(g=rows.g.mask(rows.index < 30, 100 + rows.index)), family="calibrated_gamma"
    )
    assert np.isfinite(tc.check(model, replicates=19).exceedances.expected).all()
