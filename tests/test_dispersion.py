"""Models of the dispersion, its bias correction, weights, and standard errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, special, stats
from test_fit import assert_refits_equal_fresh_fits

import tailcheck as tc
from benchmarks import simulated

FAMILIES = ["gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian", "negative_binomial"]


def compute_tweedie_log_density(y, mean, phi, power=simulated.POWER):
    """The Poisson mixture of gamma densities."""
    rate, scale = mean ** (2 - power) / (phi * (2 - power)), phi * (power - 1) * mean ** (power - 1)
    jumps = np.arange(1, 80)[:, None]
    terms = stats.poisson.logpmf(jumps, rate) + stats.gamma.logpdf(
        y + (y == 0), jumps * (2 - power) / (power - 1), scale=scale
    )
    return np.where(y == 0, -rate, special.logsumexp(terms, axis=0))


LOG_DENSITIES = {
    "gamma": lambda y, eta, phi: stats.gamma.logpdf(y, 1 / phi, scale=np.exp(eta) * phi),
    "inverse_gaussian": lambda y, eta, phi: stats.invgauss.logpdf(y, np.exp(eta) * phi, scale=1 / phi),
    "tweedie": lambda y, eta, phi: compute_tweedie_log_density(y, np.exp(eta), phi),
    "lognormal": lambda y, eta, phi: stats.lognorm.logpdf(y, np.sqrt(phi), scale=np.exp(eta)),
    "gaussian": lambda y, eta, phi: stats.norm.logpdf(y, eta, np.sqrt(phi)),
    "negative_binomial": lambda y, eta, phi: stats.nbinom.logpmf(y, 1 / phi, 1 / (1 + phi * np.exp(eta))),
}


def draw_frame(family, row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": rng.normal(size=row_count), "z": rng.normal(size=row_count), "g": rng.choice(list("abc"), row_count)}
    )
    precision = np.exp(-0.5 * frame.z - 0.6 * (frame.g == "b")).to_numpy()
    return frame.assign(y=simulated.draw_response(rng, family, 1.5 + 0.4 * frame.x.to_numpy(), weights=precision))


def get_designs(frame):
    ones = np.ones(len(frame))
    return np.column_stack([ones, frame.x]), np.column_stack([ones, frame.z, frame.g == "b", frame.g == "c"])


def compute_hessian(function, point, step=1e-3):
    shifts = step * np.eye(point.size)
    corners = [
        [
            function(point + a + b) - function(point + a - b) - function(point - a + b) + function(point - a - b)
            for a in shifts
        ]
        for b in shifts
    ]
    return np.array(corners) / (4 * step**2)


@pytest.mark.parametrize("family", FAMILIES)
def test_dispersion_model_maximises_scipys_likelihood(family):
    frame = draw_frame(family)
    x, z = get_designs(frame)

    def compute_loss(theta):
        return -LOG_DENSITIES[family](frame.y.to_numpy(), x @ theta[:2], np.exp(z @ theta[2:])).sum()

    best = optimize.minimize(compute_loss, [1.5, 0.4, -0.5, 0.5, 0.5, 0], method="BFGS", jac="3-point")
    model = tc.fit("y ~ x", frame, **simulated.get_fit_options(family), dispersion_formula="~ z + g")
    assert model.loglik == pytest.approx(-best.fun, abs=1e-6) and model.parameter_count == 6
    np.testing.assert_allclose([*model.coefficients, *model.dispersion_coefficients], best.x, atol=1e-4)
    np.testing.assert_allclose(model.dispersion, np.exp(z @ best.x[2:]), rtol=1e-3)
    np.testing.assert_allclose(model.predict(frame[:5]).variance, model.distribution.variance[:5])
    # Given the means, the dispersion's covariance is the inverse of its own block of the Hessian.
    expected = np.linalg.inv(compute_hessian(compute_loss, best.x)[2:, 2:])
    np.testing.assert_allclose(model.covariance.iloc[2:, 2:], expected, rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize(
    "family, options",
    [*((family, {}) for family in FAMILIES), ("tweedie", {"power": None}), ("tweedie", {"positive_only": True})],
)
def test_refits_estimate_both_predictors(family, options):
    frame = draw_frame(family, 600).query("y > 0" if options.get("positive_only") else "x == x")
    x, z = get_designs(frame)
    assert_refits_equal_fresh_fits(x, frame.y, **simulated.get_fit_options(family) | options, dispersion_matrix=z)


def test_the_formula_removes_the_spread_trend():
    frame = draw_frame("gamma", 600)
    plain, modelled = (tc.fit("y ~ x", frame, family="gamma", dispersion_formula=f) for f in (None, "~ z + g"))
    assert tc.check(plain, by="z", replicates=99).checks["spread_trend"].flagged
    assert (
        tc.check(modelled, validation=draw_frame("gamma", 600, 1), replicates=99).checks["spread_trend"].pvalue > 0.01
    )


def test_a_sparse_dispersion_design_equals_separate_fits():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.arange(45), 40)
    y, indicators = (
        rng.gamma(1 + levels % 3, size=levels.size),
        sparse.csr_array(1.0 * (levels[:, None] == np.arange(45))),
    )
    model = tc.fit_matrix(indicators, y, family="gamma", dispersion="ml", dispersion_matrix=indicators)
    expected = [1 / stats.gamma.fit(y[levels == level], floc=0)[0] for level in range(45)]
    np.testing.assert_allclose(np.exp(model.dispersion_coefficients), expected, rtol=1e-6)
    assert tc.check(model, replicates=19).failed_refits == 0


@pytest.mark.parametrize("family", ["tweedie", "negative_binomial"])
def test_a_level_with_no_claims_may_be_in_both_formulas(family):
    frame = draw_frame(family)
    empty = frame[:8].assign(g="none", y=0.0)
    options = simulated.get_fit_options(family) | {"dispersion_formula": "~ g"}
    model, rest = (tc.fit("y ~ x + g", rows, **options) for rows in (pd.concat([frame, empty]), frame))
    assert model.loglik == pytest.approx(rest.loglik, abs=1e-6)
    errors = model.summary().standard_error
    assert np.isinf(errors["g[T.none]"])
    np.testing.assert_allclose(errors[rest.summary().index], rest.summary().standard_error, rtol=1e-3)
    assert tc.check(model, replicates=19).failed_refits == 0


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"family": "poisson"}, "no dispersion"),
        ({"dispersion": "pearson"}, "maximum likelihood"),
        ({"dispersion": 0.5}, "maximum likelihood"),
        ({"dispersion_formula": "~ y"}, "response"),
        ({"dispersion_formula": "~ nothing"}, "no column"),
        ({"dispersion_formula": "~ first", "formula": "y ~ first"}, "would be 0"),
    ],
)
def test_dispersion_formula_refusals(options, reason):
    frame = draw_frame("gamma").assign(first=np.arange(300) == 0)
    with pytest.raises(tc.InputError, match=reason):
        tc.fit(**{"formula": "y ~ x", "data": frame, "family": "gamma", "dispersion_formula": "~ z"} | options)


def test_new_rows_need_their_dispersion_matrix():
    frame = draw_frame("gamma")
    x, z = get_designs(frame)
    model = tc.fit_matrix(x[:200], frame.y[:200], family="gamma", dispersion_matrix=z[:200])
    expected = np.exp(z[200:] @ model.dispersion_coefficients)
    np.testing.assert_allclose(model.predict(x[200:], dispersion_matrix=z[200:]).dispersion, expected)
    report = tc.check(model, validation=(x[200:], frame.y[200:], {"dispersion_matrix": z[200:]}), replicates=19)
    assert len(report.residuals) == 100
    with pytest.raises(tc.InputError, match="needs the rows' dispersion_matrix"):
        model.predict(x)


# Bias correction


def draw_small_levels(family, seed=0):
    levels = np.repeat(np.arange(300), 3)
    y = simulated.draw_response(np.random.default_rng(seed), family, np.full(900, 2.0), dispersion=1.0)
    return pd.DataFrame({"y": y, "g": levels.astype(str)})


@pytest.mark.parametrize("family", FAMILIES)
def test_few_rows_per_level_leave_the_default_dispersion_unbiased(family):
    frame = draw_small_levels(family)
    default, exact = (tc.fit("y ~ g", frame, **simulated.get_fit_options(family), dispersion=d) for d in ("auto", "ml"))
    assert default.dispersion == pytest.approx(1, abs=0.2) and "corrected" in default.notes[-1]
    assert exact.dispersion < 0.8 * default.dispersion and exact.loglik > default.loglik
    assert default.predict(frame[:1]).dispersion == pytest.approx(default.dispersion)


def test_the_corrected_gamma_dispersion_maximises_the_conditional_likelihood():
    frame = draw_small_levels("gamma")
    shares = frame.y.to_numpy().reshape(300, 3).T
    loss = lambda shape: -stats.dirichlet.logpdf(shares / shares.sum(axis=0), [shape] * 3).sum()  # noqa: E731
    expected = 1 / optimize.minimize_scalar(loss, bounds=(0.1, 10)).x
    assert tc.fit("y ~ g", frame, family="gamma").dispersion == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("dispersion", ["auto", "ml", "pearson"])
def test_replicates_are_drawn_from_the_corrected_dispersion(dispersion):
    model = tc.fit("y ~ g", draw_small_levels("gamma"), family="gamma", dispersion=dispersion)
    report = tc.check(model, replicates=39, statistics={"phi": lambda y, distribution: distribution.dispersion})
    assert report.replicates.phi.mean() == pytest.approx(model.dispersion, rel=0.05)


# Weights


def test_a_weight_divides_the_lognormal_variance_and_keeps_the_mean():
    frame = draw_frame("lognormal")
    frame["w"] = np.exp(frame.z)
    model = tc.fit("y ~ x", frame, family="lognormal", weights="w")
    weights = np.array([1, 2, 3, 1e-9])
    prediction = model.predict({"x": np.zeros(4), "w": weights})
    np.testing.assert_allclose(prediction.mean, np.exp(model.coefficients["Intercept"] + model.dispersion / 2))
    np.testing.assert_allclose(prediction.variance * weights, prediction.variance[0])

    def compute_loss(theta):  # in terms of the log mean and the log squared coefficient of variation
        variance = np.log1p(np.exp(theta[2]) / frame.w)
        return -stats.lognorm.logpdf(
            frame.y, np.sqrt(variance), scale=np.exp(theta[0] + theta[1] * frame.x - variance / 2)
        ).sum()

    assert model.loglik == pytest.approx(-optimize.minimize(compute_loss, [1, 0, 0]).fun, abs=1e-6)
    for estimator in ("ml", "pearson"):
        assert_refits_equal_fresh_fits(
            get_designs(frame)[0], frame.y, family="lognormal", weights=frame.w, dispersion=estimator
        )


@pytest.mark.parametrize("factor", [1e-12, 1e9])
def test_the_unit_of_lognormal_weights_changes_nothing(factor):
    frame = draw_frame("lognormal")
    plain, scaled = (tc.fit("y ~ x", frame, family="lognormal", weights=c * np.exp(frame.z)) for c in (1, factor))
    np.testing.assert_allclose(scaled.distribution.mean, plain.distribution.mean, rtol=1e-6)


@pytest.mark.parametrize("role", ["weights", "exposure", "offset"])
def test_the_structure_checks_look_along_known_scales(role):
    rng, years = np.random.default_rng(0), np.linspace(0.2, 1.5, 1000)
    y = simulated.draw_response(rng, "gamma", -np.log(years), weights=1.0 if role == "offset" else years)
    frame = pd.DataFrame({"y": y, "x": rng.normal(size=1000), "years": years})
    report = tc.check(tc.fit("y ~ x", frame, family="gamma", **{role: "years"}), replicates=99)
    assert report.checks["trend"].flagged and "pattern along years" in " ".join(report.notes)


# Standard errors


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "gaussian", "poisson", "bernoulli"])
def test_standard_errors_equal_those_of_statsmodels(family):
    frame, log = draw_frame(family if family != "poisson" else "negative_binomial"), sm.families.links.Log()
    peer = {
        "gamma": sm.families.Gamma(log), "inverse_gaussian": sm.families.InverseGaussian(log),
        "gaussian": sm.families.Gaussian(), "poisson": sm.families.Poisson(), "bernoulli": sm.families.Binomial(),
    }[family]  # fmt: skip
    expected = sm.GLM.from_formula("y ~ x + g", frame, family=peer).fit(tol=1e-13)
    estimator = "ml" if family in ("poisson", "bernoulli") else "pearson"
    model = tc.fit("y ~ x + g", frame, **simulated.get_fit_options(family), dispersion=estimator)
    names, summary = expected.params.index, model.summary(0.9)
    np.testing.assert_allclose(model.covariance.loc[names, names], expected.cov_params(), rtol=1e-5, atol=1e-10)
    np.testing.assert_allclose(summary.loc[names, ["low", "high"]], expected.conf_int(0.1), rtol=1e-5)
    np.testing.assert_allclose(summary.pvalue[names], expected.pvalues, rtol=1e-3)
    assert len(summary) == model.parameter_count


def test_standard_errors_of_the_constants():
    frame = draw_frame("tweedie", 400)
    frame["y"] *= 50
    model = tc.fit("y ~ 1", frame, family="tweedie")

    def compute_loss(theta):
        return -compute_tweedie_log_density(frame.y.to_numpy(), frame.y.mean(), *theta).sum()

    expected = np.linalg.inv(compute_hessian(compute_loss, np.array([model.dispersion, model.power])))
    names = ["dispersion", "power"]
    np.testing.assert_allclose(model.covariance.loc[names, names], expected, rtol=1e-2)
    on_bound = tc.fit("y ~ 1", {"y": [2, 3, 4] * 20}, family="negative_binomial").summary().standard_error
    assert np.isnan(on_bound["dispersion"]) and on_bound["Intercept"] == pytest.approx(180**-0.5)


def test_a_wrong_family_is_no_trend_along_the_weights():
    rng, weights = np.random.default_rng(0), np.resize([1.0, 1, 2, 3, 5], 4000)
    variances = np.log1p(1.5 / weights)
    models = (
        tc.fit("y ~ 1", {"y": rng.lognormal(-variances / 2, np.sqrt(variances))}, family="gamma", weights=weights)
        for _ in range(10)
    )
    assert sum(tc.check(model, replicates=39).checks["trend"].flagged for model in models) <= 3


@pytest.mark.parametrize("family", ["poisson", "tweedie", "binomial"])
def test_replicates_keep_the_totals_of_small_levels(family):
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    frame = pd.DataFrame({"y": simulated.draw_response(rng, family, np.full(180, -2.0)), "g": levels.astype(str)})
    model, totals = tc.fit("y ~ g", frame, **simulated.get_fit_options(family)), np.bincount(levels, frame.y)
    emptied = {"emptied": lambda y, distribution: np.mean(np.bincount(levels, y)[totals > 0] == 0)}
    unconditional = np.exp(np.bincount(levels, model.distribution.logpdf(0)))[totals > 0].mean()
    assert unconditional > 0.1 and tc.check(model, replicates=39, statistics=emptied).replicates.emptied.mean() < 0.01


def check_crossed_factors(family, draw, seed, **options):
    """Two factors of 100 levels with 5 rows each, and no effect of either."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(np.arange(100), 5).astype(str)
    data = pd.DataFrame({"a": levels, "b": rng.permutation(levels), "y": draw(rng)})
    return tc.check(tc.fit("y ~ a + b", data, family=family), replicates=19, rng=rng, **options)


def test_the_mean_is_not_tested_along_fitted_means_that_are_noise():
    reports = [check_crossed_factors("gamma", lambda rng: rng.exponential(size=500), seed) for seed in range(3)]
    assert all("trend" not in report.checks and "spread_trend" in report.checks for report in reports)


def test_a_rejection_that_noisy_levels_can_cause_is_inconclusive():
    def draw_correct(rng):
        return rng.wald(3, 5, 500)

    reports = [check_crossed_factors("inverse_gaussian", draw_correct, seed, level=0.45) for seed in range(2)]
    rejected = [report for report in reports if report.pvalue <= 0.45]
    assert {report.verdict for report in rejected} == {"inconclusive"}
    assert "levels with too few rows" in str(rejected[0])
    effect = np.tile([1, 4], 250)
    omitted = check_crossed_factors("inverse_gaussian", lambda rng: effect * draw_correct(rng), 0, by=effect)
    assert omitted.verdict == "misfit"


@pytest.mark.parametrize("events", [[1], [7], [1, 3]])
def test_dispersion_is_not_corrected_without_more_events_than_coefficients(events):
    x = np.column_stack([np.ones(200), np.random.default_rng(0).normal(size=200)])
    y = np.append(events, np.zeros(200 - len(events)))
    model, expected = (tc.fit_matrix(x, y, family="negative_binomial", dispersion=name) for name in ("auto", "ml"))
    assert model.dispersion == expected.dispersion
    # Only a replicate without an event fails.
    failures = stats.binom(199, np.prod(model.predict(x).cdf(0)))
    assert tc.check(model, replicates=199).failed_refits < failures.ppf(0.9999)
