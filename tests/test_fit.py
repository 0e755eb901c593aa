"""Fits against R's, and refitted replicates against independent fits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reference.fits.load_case import load
from scipy import optimize, sparse, stats

import tailcheck as tc
from benchmarks import simulated
from tailcheck.api.model import get_bound_model
from tailcheck.fitting.likelihood import Likelihood

CASES = sorted((Path(__file__).parent / "reference" / "fits").glob("*.json"))
# R takes these responses as exact, but their unit moves the estimates by 1.2 and 0.5 standard errors.
COARSELY_ROUNDED_CASES = ("inverse_gaussian_log_ozone", "tweedie_rain")


def close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-300)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_agrees_with_r(path):
    case, data = load(path)
    options = {key: case[key] for key in ("family", "link", "power", "weights", "offset", "trials")}
    if path.stem in COARSELY_ROUNDED_CASES:
        assert any("rounding=None" in note for note in tc.fit(case["formula"], data, **options).notes)
        options["rounding"] = None
    model, rows = tc.fit(case["formula"], data, **options), case["rows"]
    at, y = rows["position"], np.array(rows["y"])
    distribution = model.distribution[at]
    close(distribution.mean, rows["mu"])
    close([model.dispersion, model.loglik, model.deviance], [case["dispersion_ml"], case["loglik"], case["deviance"]])
    close(model.leverage.iloc[at], rows["hat"])
    close([distribution.cdf(y), distribution.sf(y)], [rows["cdf"], rows["sf"]])
    for kind in ("pearson", "deviance") if rows["pearson"] else ():
        scale = 1 if distribution.discrete else np.sqrt(model.dispersion)
        np.testing.assert_allclose(model.residuals(kind).iloc[at] * scale, rows[kind], rtol=1e-6, atol=1e-7 * scale)
        close(
            model.residuals(kind, standardized=True).iloc[at],
            model.residuals(kind).iloc[at] / np.sqrt(1 - np.array(rows["hat"])),
        )
    pit = model.residuals("pit").iloc[at]
    assert np.all((pit > np.array(rows["cdf_left"]) - 1e-6) & (pit < np.array(rows["cdf"]) + 1e-6))
    if not distribution.discrete:
        close(tc.fit(case["formula"], data, **options, dispersion="pearson").dispersion, case["dispersion_pearson"])
    if case["power_ml"]:
        assert tc.fit(case["formula"], data, **options | {"power": None}).power == pytest.approx(
            case["power_ml"], abs=1e-4
        )


def assert_refits_equal_fresh_fits(x, y, replicates=24, tolerance=1e-6, **options):
    seen = []

    def keep(y, distribution):
        seen.append((y, distribution))
        return 0.0

    report = tc.check(tc.fit_matrix(x, y, **options), replicates=replicates, statistics={"keep": keep})
    assert report.failed_refits == 0 and len(seen) == replicates + 1
    for drawn, distribution in seen[1:]:
        fresh = tc.fit_matrix(x, drawn, **options).distribution
        np.testing.assert_allclose(
            distribution.mean, fresh.mean, rtol=tolerance, atol=1e-8 + tolerance * (options["family"] == "gaussian")
        )
        np.testing.assert_allclose(distribution.cdf(drawn), fresh.cdf(drawn), atol=tolerance)
    return report, seen


@pytest.mark.parametrize("family", simulated.FAMILIES)
@pytest.mark.parametrize("rows, dispersion", [(80, 1.5), (3000, None)])
def test_refits_equal_fresh_fits(family, rows, dispersion):
    assert_refits_equal_fresh_fits(
        *simulated.draw_dataset(family, rows, 4, 1, dispersion=dispersion), **simulated.get_fit_options(family)
    )


@pytest.mark.parametrize(
    "family, options",
    [
        ("gamma", {"dispersion": "pearson"}), ("gamma", {"dispersion": 0.5}), ("gamma", {"link": "inverse"}),
        ("gamma", {"link": "identity"}), ("gamma", {"link": "sqrt"}), ("inverse_gaussian", {"link": "inverse_squared"}),
        ("gamma", {"family": "tweedie", "power": None}), ("gamma", {"family": "tweedie", "power": 2.4}),
        ("gamma", {"family": "gaussian", "link": "log"}), ("tweedie", {"power": None}),
        ("tweedie", {"power": None, "dispersion": "pearson"}),
        ("tweedie", {"power": None, "exposure": np.linspace(0.5, 2, 200)}),
        ("tweedie", {"weights": np.linspace(0.1, 5, 200)}),
        ("poisson", {"link": "identity"}), ("poisson", {"link": "sqrt", "exposure": np.linspace(0.9, 1.1, 200)}),
        ("poisson", {"family": "negative_binomial"}), ("negative_binomial", {"dispersion": "pearson"}),
        ("binomial", {"link": "probit"}), ("binomial", {"link": "cloglog"}),
    ],
    ids=lambda v: v if isinstance(v, str) else ",".join(k if np.ndim(v[k]) else f"{k}={v[k]}" for k in v),
)  # fmt: skip
def test_refits_repeat_every_kind_of_estimation(family, options):
    assert_refits_equal_fresh_fits(
        *simulated.draw_dataset(family, 200, 3, 2), **simulated.get_fit_options(family) | options
    )


@pytest.mark.parametrize(
    "family, options", [("poisson", {}), ("negative_binomial", {}), ("tweedie", {}), ("tweedie", {"power": None})]
)
def test_truncated_refits(family, options):
    x, y = simulated.draw_dataset(family, 600, 3, 3)
    _, seen = assert_refits_equal_fresh_fits(
        x[y > 0], y[y > 0], **simulated.get_fit_options(family) | options, positive_only=True
    )
    assert min(drawn.min() for drawn, _ in seen) > 0


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "lognormal"])
def test_the_bootstrap_statistics_are_those_of_the_exact_residuals(family):
    x, y = simulated.draw_dataset(family, 2000, 3, 4)
    weights = np.random.default_rng(0).uniform(0.2, 4, 2000)
    exact = {
        "skew": lambda y, distribution: stats.skew(tc.residuals(y, distribution)),
        "max": lambda y, distribution: tc.residuals(y, distribution).max(),
    }
    table = tc.check(tc.fit_matrix(x, y, family=family, weights=weights), replicates=19, statistics=exact).replicates
    np.testing.assert_allclose(table[["skewness", "largest"]], table[["skew", "max"]], atol=2e-8)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie"])
def test_a_truncated_fit_recovers_what_the_plain_fit_misses(family):
    rng = np.random.default_rng(6)
    x, eta = simulated.draw_design(rng, 60_000, 2)
    y = simulated.draw_response(rng, family, eta - 1.5)
    truncated = tc.fit_matrix(x, y, **simulated.get_fit_options(family), positive_only=True)
    np.testing.assert_allclose(truncated.coefficients, [-0.5, 0.5], atol=0.07)
    assert truncated.dispersion == pytest.approx(
        {"poisson": 1, "negative_binomial": 0.5, "tweedie": 1.5}[family], rel=0.2
    )
    assert tc.fit_matrix(x[y > 0], y[y > 0], **simulated.get_fit_options(family)).coefficients.iloc[0] > -0.3


def test_a_truncated_fit_maximises_scipys_truncated_likelihood():
    x, y = simulated.draw_dataset("negative_binomial", 400, 2, 7)
    x, y = x[y > 0], y[y > 0]

    def loss(theta):
        distribution = stats.nbinom(1 / theta[2], 1 / (1 + theta[2] * np.exp(x @ theta[:2])))
        return -(distribution.logpmf(y) - distribution.logsf(0)).sum()

    best = optimize.minimize(loss, [1, 0.5, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    model = tc.fit_matrix(x, y, family="negative_binomial", positive_only=True)
    close([*model.coefficients, model.dispersion, model.loglik], [*best.x, -best.fun], 1e-5)


def test_the_power_of_inverse_gaussian_data_is_near_three():
    assert tc.fit_matrix(
        *simulated.draw_dataset("inverse_gaussian", 5000, 3, 8), family="tweedie"
    ).power == pytest.approx(3, abs=0.15)


def test_tiny_weights_do_not_bias_the_refitted_dispersion():
    x, y = simulated.draw_dataset("gamma", 400, 2, 9)
    model = tc.fit_matrix(x, y, family="gamma", weights=np.resize([1, 5e-4], 400))
    report = tc.check(model, replicates=199, statistics={"phi": lambda y, distribution: distribution.dispersion[0]})
    assert report.failed_refits == 0
    assert report.replicates.phi.mean() == pytest.approx(model.dispersion, rel=0.02)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "tweedie"])
def test_an_exposure_is_the_rate_with_weights(family, claims):
    total = tc.fit("cost ~ age", claims, **simulated.get_fit_options(family), exposure="years")
    rate = tc.fit("I(cost / years) ~ age", claims, **simulated.get_fit_options(family), weights="years")
    close([*total.coefficients, total.dispersion], [*rate.coefficients, rate.dispersion])
    np.testing.assert_allclose(total.residuals(), rate.residuals(), atol=1e-7)


def test_rates_and_proportions_become_counts(claims):
    data = claims.assign(
        rate=claims.visits / claims.years, n=claims.visits + 3, share=claims.visits / (claims.visits + 3)
    )
    counts, rates = (
        tc.fit("visits ~ age", data, family="poisson", exposure="years"),
        tc.fit("rate ~ age", data, family="poisson", weights="years"),
    )
    close(rates.distribution.mean, counts.distribution.mean)
    assert tc.check(rates, thresholds=[2], replicates=19).exceedances.observed.iloc[0] == (data.rate > 2).sum()
    expected = tc.fit("visits ~ age", data, family="binomial", trials="n").loglik
    close(
        [tc.fit("share ~ age", data, family="binomial", **{role: "n"}).loglik for role in ("weights", "trials")],
        expected,
    )


@pytest.mark.parametrize("family", ["poisson", "tweedie", "negative_binomial", "bernoulli"])
def test_a_level_with_no_claims_is_a_boundary_not_a_failure(family):
    rng = np.random.default_rng(10)
    data = pd.DataFrame({"x": rng.normal(size=400), "g": np.repeat(["a", "b", "c", "d"], [10, 6, 184, 200])})
    data["y"] = simulated.draw_response(rng, family, 0.3 * data.x.to_numpy() - 1)
    data.loc[:15, "y"] = [0] * 15 + [1]
    model, rest = (tc.fit("y ~ x + g", rows, **simulated.get_fit_options(family)) for rows in (data, data[10:]))
    assert np.all(model.distribution.mean[:10] == 0) and "g = a" in model.notes[0]
    close(model.distribution.mean[10:], rest.distribution.mean)
    report, other = (tc.check(m, replicates=99) for m in (model, rest))
    assert report.failed_refits == 0
    for name, check in other.checks.items():
        assert report.checks[name].value == pytest.approx(check.value, abs=1e-4)
    assert_refits_equal_fresh_fits(
        np.column_stack([data.x, pd.get_dummies(data.g)]), data.y, **simulated.get_fit_options(family)
    )


def test_underdispersed_counts_have_a_dispersion_of_zero():
    model = tc.fit("y ~ 1", {"y": [2, 3, 4] * 20}, family="negative_binomial")
    assert model.dispersion == 0 and "boundary" in model.notes[0]
    assert model.loglik == pytest.approx(stats.poisson(3).logpmf([2, 3, 4] * 20).sum())


def test_many_levels_stay_sparse_and_agree_with_statsmodels():
    rng = np.random.default_rng(12)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.integers(0, 60, 3000).astype(str)})
    data["y"] = simulated.draw_response(rng, "gamma", 0.3 * data.x.to_numpy())
    data["copy"] = 1.0 * (data.g == "7")
    model = tc.fit("y ~ x + g + copy", data, family="gamma")
    theirs = sm.GLM.from_formula("y ~ x + g", data, family=sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-13)
    assert get_bound_model(model).fit.rows.matrix.sparse_part is not None and "redundant" in model.notes[0]
    close(model.distribution.mean, theirs.mu)
    close(model.leverage, theirs.get_hat_matrix_diag(observed=False))
    assert_refits_equal_fresh_fits(sparse.csr_array(theirs.model.exog), data.y, family="gamma")


@pytest.mark.parametrize("unit", [1e-9, 1e12])
@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "tweedie", "gaussian"])
def test_units_change_no_residual(family, unit):
    x, y = simulated.draw_dataset(family, 200, 3, 13)
    to_python_scalar, scaled = (
        tc.fit_matrix(x, y, family=family),
        tc.fit_matrix(x * [1, 1e6, 1] + [0, 1e9, 0], y * unit, family=family),
    )
    np.testing.assert_allclose(scaled.residuals(), to_python_scalar.residuals(), atol=1e-6)


@pytest.mark.parametrize("family", ["gamma", "poisson", "tweedie", "negative_binomial"])
@pytest.mark.parametrize("rare_rows", [0, 3])
def test_a_large_fit_started_from_a_sample_reaches_the_optimum(family, rare_rows):
    x, y = simulated.draw_dataset(family, 90_000, 4, 0)
    if rare_rows:
        x = np.column_stack([x, np.arange(len(x)) < rare_rows])
    model = tc.fit_matrix(x, y, **simulated.get_fit_options(family))
    log = sm.families.links.Log()
    power = {"gamma": 2, "poisson": 1, "tweedie": simulated.POWER}.get(family)
    theirs = sm.families.Tweedie(log, power) if power else sm.families.NegativeBinomial(log, model.dispersion)
    np.testing.assert_allclose(model.distribution.mean, sm.GLM(y, x, theirs).fit(tol=1e-12).mu, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_the_response_does_not_change_the_work_of_a_tweedie_check(unit, monkeypatch):
    calls, compute_gradient = [], Likelihood.compute_gradient
    monkeypatch.setattr(Likelihood, "compute_gradient", lambda *a: calls.append(0) or compute_gradient(*a))
    x, y = simulated.draw_dataset("tweedie", 300, 3, 0)
    plain = tc.check(tc.fit_matrix(x, y, family="tweedie"), replicates=39)
    plain_count = len(calls)
    scaled = tc.check(tc.fit_matrix(x, y * unit, family="tweedie"), replicates=39)
    np.testing.assert_allclose(scaled.replicates, plain.replicates, atol=1e-5)
    assert len(calls) - plain_count <= 1.2 * plain_count


@pytest.mark.parametrize("unit", [1e-160, 1e160, 1e300])
@pytest.mark.parametrize("column_count", [0, 40])
def test_the_unit_of_a_predictor_changes_only_its_coefficient(unit, column_count):
    x, y = simulated.draw_dataset("gamma", 2000, 3, 0)
    x = np.column_stack([x, np.arange(2000)[:, None] % 50 == np.arange(column_count)])
    units = np.ones(x.shape[1])
    units[[1, -1]] = unit
    plain, scaled = (tc.fit_matrix(design, y, family="gamma") for design in (x, x * units))
    columns = ["estimate", "standard_error"]
    np.testing.assert_allclose(
        scaled.summary()[columns][:-1] * units[:, None], plain.summary()[columns][:-1], rtol=1e-6
    )
    np.testing.assert_allclose(*(tc.check(model, replicates=19).replicates.skewness for model in (plain, scaled)))


QUARTERS = {"year": 2022 + np.arange(12) / 4, "y": [60, 95, 118, 125, 116, 104, 92, 83, 85, 101, 140, 230]}


def test_a_full_rank_cubic_keeps_its_terms():
    model = tc.fit("y ~ year + I(year**2) + I(year**3)", QUARTERS, family="gamma", dispersion="ml")
    assert (model.deviance, model.distribution.mean[-1]) == pytest.approx((0.0047144274, 237.1214466008), rel=1e-4)
    assert model.notes == []


def test_powers_beyond_double_precision_are_refused():
    with pytest.raises(tc.InputError, match=r"ill-conditioned.*poly"):
        tc.fit("y ~ year + I(year**2) + I(year**3) + I(year**4)", QUARTERS, family="gamma")


def test_an_exact_alias_is_dropped_from_many_rows():
    x, y = simulated.draw_dataset("poisson", 300_000, 3, 0)
    indicators = np.arange(len(y))[:, None] % 3 == np.arange(3)
    design = np.column_stack([x, indicators, 0.1 * x[:, 1] + 1e3 * x[:, 2] + 2022])
    assert "'x5', 'x6'" in tc.fit_matrix(design, y, family="poisson").notes[0]


def test_a_log_binomial_estimate_on_the_boundary_is_noted():
    model = tc.fit("k ~ x", {"x": [0, 1, 2, 3], "k": [2, 5, 8, 10]}, family="binomial", trials=10, link="log")
    np.testing.assert_allclose(
        [*model.coefficients, model.loglik], [-1.1524689311, 0.3841563104, -4.5151705943], rtol=1e-6
    )
    assert "boundary" in model.notes[0]
    with pytest.raises(tc.InputError, match="use the logit link"):
        model.predict({"x": [4]})
