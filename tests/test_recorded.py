"""Truncated, censored and rounded responses, against SciPy's distributions and a general-purpose optimiser."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import tailcheck as tc
from tailcheck.api.model import get_bound_model
from tailcheck.diagnostics.finding import Code
from tailcheck.diagnostics.residuals import LogPitInterval
from tailcheck.distributions.edge_scores import invert_scores
from tailcheck.distributions.sample import Sample
from tailcheck.numerics.table import Axis, Table, Tables
from tailcheck.numerics.table_slopes import get_slope_tables

# From the linear predictor and the log of one further parameter, whose start is 0.
SCIPY_FAMILIES = {
    "gamma": lambda eta, s: stats.gamma(np.exp(s), scale=np.exp(eta - s)),
    "lognormal": lambda eta, s: stats.lognorm(np.exp(s), scale=np.exp(eta)),
    "inverse_gaussian": lambda eta, s: stats.invgauss(np.exp(eta - s - 3), scale=np.exp(s + 3)),
    "gaussian": lambda eta, s: stats.norm(5 * eta, np.exp(s + 1)),
    "weibull": lambda eta, s: stats.weibull_min(np.exp(s), scale=np.exp(eta)),
    "log_logistic": lambda eta, s: stats.fisk(np.exp(s + 0.5), scale=np.exp(eta)),
    "poisson": lambda eta, s: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, s: stats.nbinom(np.exp(s), 1 / (1 + np.exp(eta - s))),
}
COUNT_FAMILIES = ("poisson", "negative_binomial")
SCHEMES = ("truncated", "censored", "rounded", "all")


def simulate_rows(distribution_at, scheme, row_count=400, unit=2.0, seed=0):
    """Ground-up rows with thresholds and limits that vary, and the options that declare them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    y = distribution_at(2.3 + 0.3 * x).rvs(row_count, rng).astype(float)
    data = pd.DataFrame({"x": x, "y": y, "low": -np.inf, "high": np.inf})
    options = {"rounding": None}
    if scheme in ("truncated", "all"):
        data["low"], options["truncated_below"] = rng.choice([-np.inf, 4.0, 6.0], row_count), "low"
    if scheme in ("censored", "all"):
        data["high"], options["censored_at"] = rng.choice([12.0, 20.0, np.inf], row_count), "high"
    data = data[data.y >= data.low].reset_index(drop=True)
    if scheme in ("rounded", "all"):
        data["y"], options["rounding"] = np.floor(data.y / unit + 0.5) * unit, unit
    return data.assign(y=np.minimum(data.y, data.high)), options


def compute_log_likelihood(distribution, data, unit, is_count=False):
    def compute_at_least(amount):
        return distribution.sf(np.ceil(amount) - 1 if is_count else amount)

    y, low, half = data.y.to_numpy(), data.low.to_numpy(), (unit or is_count) / 2
    start = compute_at_least(np.maximum(y - half, low))
    uncensored = start - compute_at_least(y + half) if half else distribution.pdf(y)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(y >= data.high, start, uncensored) / compute_at_least(low)).sum()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("family", SCIPY_FAMILIES)
def test_log_likelihood_agrees_with_a_general_optimiser(family, scheme):
    build = SCIPY_FAMILIES[family]
    data, options = simulate_rows(lambda eta: build(eta, 0.3), scheme)
    x = data.x.to_numpy()

    def compute_loss(theta):
        distribution = build(theta[0] + theta[1] * x, theta[2])
        return -compute_log_likelihood(distribution, data, options["rounding"], family in COUNT_FAMILIES)

    expected = optimize.minimize(
        compute_loss, [2.3, 0.3, 0.3], method="SLSQP", jac="3-point", tol=1e-12, bounds=[(1, 3), (0, 1), (-1, 1.5)]
    )
    model = tc.fit("y ~ x", data, family=family, dispersion="ml", **options)
    assert model.loglik == pytest.approx(-expected.fun, abs=1e-6)
    assert model.coefficients["x"] == pytest.approx(expected.x[1] * (5 if family == "gaussian" else 1), abs=1e-4)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_tweedie_estimates_maximise_the_likelihood_of_its_public_distribution(scheme):
    data, options = simulate_rows(lambda eta: tc.Tweedie(np.exp(eta), 3, 1.5), scheme, row_count=150)
    model = tc.fit("y ~ x", data, family="tweedie", power=1.5, dispersion="ml", **options)

    def compute_value(theta):
        distribution = tc.Tweedie(np.exp(theta[0] + theta[1] * data.x.to_numpy()), np.exp(theta[2]), 1.5)
        vars(distribution)["pdf"] = lambda y: np.exp(distribution.logpdf(y))
        return compute_log_likelihood(distribution, data, options["rounding"])

    estimates = np.append(model.coefficients, np.log(model.dispersion))
    assert model.loglik == pytest.approx(compute_value(estimates), abs=1e-6)
    for step in 1e-4 * np.eye(3):
        assert abs(compute_value(estimates + step) - compute_value(estimates - step)) < 2e-8


@pytest.fixture(scope="module")
def claims():
    return simulate_rows(lambda eta: SCIPY_FAMILIES["gamma"](eta, 0.3), "all", row_count=800)[0]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_draws_moments_and_tabulated_intervals_match_the_exact_tails(family, scheme):
    data, options = simulate_rows(lambda eta: SCIPY_FAMILIES[family](eta, 0.3), scheme)
    fit = get_bound_model(tc.fit("y ~ x", data, family=family, **options)).fit
    distribution, row_count = fit.distribution, len(data)
    draws = distribution.rvs((200, row_count), rng=1)
    assert np.all((draws >= data.low.to_numpy()) & (draws <= data.high.to_numpy()))
    for terms, expected in [
        *((draws > amount, distribution.sf(amount)) for amount in (5, 8, 11.5, 19)),
        (draws, distribution.mean),
        ((draws - distribution.mean) ** 2, distribution.variance),
        (np.clip(draws, 7, 15) - 7, distribution.layer_mean(7, 15)),
    ]:
        assert abs((terms - expected).mean()) < 4 * (terms - expected).std() / np.sqrt(draws.size)

    exact = LogPitInterval(fit.y, distribution)
    interval = distribution[None].with_tables(Tables(1e6)).compute_pit_interval(Sample(fit.y[None].copy()), np.empty(0))
    if not exact.is_atom.all():
        np.testing.assert_allclose(interval.score[0, ~exact.is_atom], exact.compute_scores()[~exact.is_atom], atol=1e-6)
    for name in ("below", "mass", "above") if exact.is_atom.any() else ():
        found, expected = getattr(interval, name)[0], np.exp(getattr(exact, name))
        np.testing.assert_allclose(found[exact.is_atom], expected[exact.is_atom], atol=1e-8)


@pytest.mark.parametrize("family", ["weibull", "generalized_gamma", "gb2", "burr", "log_logistic", "pareto"])
def test_tabulated_scores_of_heavy_tailed_families_match_differences_of_the_likelihood(family):
    data, options = simulate_rows(lambda eta: stats.burr12(2, 1.5, scale=np.exp(eta)), "all")
    fit = get_bound_model(tc.fit("y ~ x", data, family=family, **options)).fit
    spec, sample = fit.spec, Sample(fit.y[None].copy())
    etas = {name: eta + 0.05 for name, eta in spec.compute_linear_predictors(fit.rows, fit.estimates).items()}
    scores = spec.build_likelihood(fit.rows, etas, Tables(1e7)).compute_scores(sample, spec.estimated)
    for name, score in zip(spec.estimated, scores, strict=True):
        before, after = (
            spec.build_likelihood(fit.rows, etas | {name: etas[name] + step}).compute_objective(sample)
            for step in (-1e-5, 1e-5)
        )
        np.testing.assert_allclose(score, (after - before) / 2e-5, atol=1e-6, rtol=1e-6, err_msg=name)
    levels = np.resize([1e-6, 0.1, 0.5, 0.99, 1 - 1e-9], fit.y.size)
    ground_up = fit.ground_up_distribution
    np.testing.assert_allclose(invert_scores(ground_up, stats.norm.ppf(levels)), ground_up.ppf(levels), rtol=1e-7)


def test_slopes_of_a_table_are_those_of_its_function_on_and_off_its_grid():
    table = Table(lambda x, y: np.sin(x * y) + np.abs(x - 0.9) ** 3, (Axis(0, 2, 0.25), Axis(0, 1, 0.25)))
    x, y = np.random.default_rng(0).uniform(-0.5, 2.5, (2, 3, 500))
    by_x, by_y = (slope_table(x, y) for slope_table in get_slope_tables(table))
    np.testing.assert_allclose(by_x, y * np.cos(x * y) + 3 * (x - 0.9) * np.abs(x - 0.9), atol=1e-7)
    np.testing.assert_allclose(by_y, x * np.cos(x * y), atol=1e-7)


@pytest.mark.parametrize("family", ["gamma", "lognormal", "weibull"])
def test_refitted_replicates_equal_fresh_fits(claims, family):
    options, seen = {"family": family, "truncated_below": "low", "censored_at": "high", "rounding": 2}, []

    def keep_replicate(y, distribution):
        seen.append((y, distribution.sf(10)))
        return y.mean()

    tc.check(tc.fit("y ~ x", claims, **options), replicates=19, statistics={"mean": keep_replicate})
    for y, probabilities in seen[-2:]:
        fresh = get_bound_model(tc.fit("y ~ x", claims.assign(y=y), **options)).fit.distribution
        np.testing.assert_allclose(probabilities, fresh.sf(10), atol=1e-6)


@pytest.mark.parametrize("deductible", [100, 50_000, 1_000_000])
def test_deductible_far_in_the_tail(deductible):
    paid = np.array([120.0, 340, 75, 910, 1500, 260, 1500, 45])
    limits = {"truncated_below": deductible, "censored_at": deductible + 1500}
    model = tc.fit("y ~ 1", {"y": deductible + paid}, family="gamma", dispersion=1, rounding=None, **limits)
    assert model.distribution.mean[0] == pytest.approx(4750 / 6, rel=1e-9)
    assert model.loglik == pytest.approx(-46.0448425668, abs=1e-8)
    expected = stats.norm.ppf(stats.expon.cdf(paid, scale=4750 / 6))
    np.testing.assert_allclose(model.residuals()[paid < 1500], expected[paid < 1500], atol=1e-7)
    assert np.all(model.residuals()[paid == 1500] > expected[paid == 1500])
    assert tc.check(model, replicates=19).pvalue > 0


def test_amounts_paid_give_the_fit_of_the_ground_up_amounts(claims):
    deductible = claims.low.clip(lower=0)
    paid = claims.assign(y=claims.y - deductible, d=deductible, limit=claims.high - deductible)
    expected = tc.fit("y ~ x", claims, family="gamma", truncated_below="low", censored_at="high", rounding=2)
    model = tc.fit("y ~ x", paid, family="gamma", deductible="d", policy_limit="limit")
    assert any("multiples of 2" in note for note in model.notes)
    assert model.loglik == pytest.approx(expected.loglik, abs=1e-8)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict(claims[["x"]]).sf(30), expected.distribution.sf(30), rtol=1e-6)
    assert isinstance(model.distribution, tc.Gamma)


def test_thresholds_and_layers_stop_at_each_limit():
    data, options = simulate_rows(lambda eta: SCIPY_FAMILIES["gamma"](eta, 0.3), "censored")
    model = tc.fit("y ~ x", data, family="gamma", **options)
    report = tc.check(model, thresholds=[15, tc.Quantile(0.9)], layers=[(10, 25)], replicates=19)
    ground_up, limit = model.distribution, data.high.to_numpy()
    quantiles = ground_up.ppf(0.9)
    np.testing.assert_allclose(
        report.exceedances[["observed", "expected"]],
        [
            [(data.y > 15).sum(), ground_up.sf(15)[limit > 15].sum()],
            [(data.y > quantiles).sum(), 0.1 * (limit > quantiles).sum()],
        ],
        rtol=1e-6,
    )
    expected = integrate.quad(lambda y: ground_up.sf(y)[limit > y].sum(), 10, 25, points=[12, 20])[0]
    assert report.layers.iloc[0][["observed", "expected"]].tolist() == pytest.approx(
        [(data.y.clip(10, 25) - 10).sum(), expected]
    )


def test_a_response_at_its_threshold_has_a_finite_residual():
    y = np.append(5 + np.random.default_rng(0).gamma(2, 3, 99), 5.0)
    model = tc.fit("y ~ 1", {"y": y}, family="gamma", truncated_below=5)
    assert model.residuals().iloc[-1] == pytest.approx(stats.norm.ppf(0.005))
    assert tc.check(model, replicates=19).verdict != "misfit"


def test_validation_rows_and_comparisons_use_the_limits(claims):
    options = {"truncated_below": "low", "censored_at": "high"}
    training, validation = claims[:400], claims[400:]
    comparison = tc.compare(
        "y ~ x", training, families=["gamma", "lognormal"], validation=validation, replicates=19, **options
    )
    model = comparison.models["gamma"]
    distribution = SCIPY_FAMILIES["gamma"](np.log(model.predict(validation).mean), -np.log(model.dispersion))
    expected = compute_log_likelihood(distribution, validation, 2.0) / len(validation)
    assert comparison.record.scores.log["gamma"].score == pytest.approx(expected)
    with pytest.raises(tc.InputError, match="censored_at"):
        tc.check(model, validation=validation.drop(columns="high"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truncated_below": 25}, r"below truncated_below .*row 'b'"),
        ({"truncated_below": 10, "censored_at": 10}, "does not exceed truncated_below"),
        ({"deductible": 50, "censored_at": 40}, "does not exceed deductible"),
        ({"deductible": -1}, "deductible is negative"),
        ({"policy_limit": [90, 0, 90, 90]}, r"policy_limit is not positive .*row 'b'"),
        ({"censored_at": 5}, "Every response"),
        ({"rounding": 20}, r"not a multiple of rounding .*row 'a'"),
        ({"rounding": 0}, "rounding is missing or not positive"),
        ({"deductible": 5, "zero_formula": "~ 1"}, "no zeros to model"),
    ],
)
def test_contradictory_options_are_refused(options, message):
    data = pd.DataFrame({"y": [30.0, 20, 45, 80]}, index=list("abcd"))
    with pytest.raises(tc.InputError, match=message):
        tc.fit("y ~ 1", data, family="gamma", **options)


def test_a_negative_payment_is_refused():
    with pytest.raises(tc.InputError, match=r"row 1.*below its deductible"):
        tc.fit("y ~ 1", {"y": [30.0, -20, 45, 80]}, family="gamma", deductible=100)


@pytest.mark.parametrize(("options", "keyword"), [({}, "censored_at"), ({"deductible": 100}, "policy_limit")])
def test_a_heap_at_the_largest_value_leads_to_a_limit(options, keyword):
    loss = np.random.default_rng(0).gamma(1.5, 1_000, 5_000) - options.get("deductible", 0)
    limit = np.floor(np.sort(loss)[-15])
    data = pd.DataFrame({"y": np.minimum(loss[loss > 0], limit)})
    report = tc.check(tc.fit("y ~ 1", data, family="gamma", **options), replicates=19)
    assert report.record.diagnosis.steps[0].options == {keyword: limit}
    assert "15 rows have the largest value" in " ".join(str(report).split())
    refitted = eval(str(report).splitlines()[-1].removeprefix("Next: "), {"tc": tc, "data": data})
    codes = {finding.code for finding in tc.check(refitted, replicates=19).record.diagnosis.findings}
    assert not codes & {Code.HEAPS, Code.UNDECLARED_LIMIT}
