"""One claim from a portfolio, and the portfolio's totals with their intervals."""

import pickle
import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, optimize, stats

import tailcheck as tc
from benchmarks.portfolios import draw_policies, fit_portfolio
from tailcheck.api import pool
from tailcheck.cli import main


@pytest.fixture(scope="module")
def policies():
    return draw_policies(np.random.default_rng(0), 5000)


@pytest.fixture(scope="module")
def models(policies):
    return fit_portfolio(policies, "gamma")


@pytest.fixture(scope="module")
def pooled(policies, models):
    return models[1].predict(policies).pool(models[0].predict(policies))


def test_figures_match_sums_and_quadrature(policies, models, pooled):
    counts, severity = models[0].predict(policies).mean, models[1]
    claims = stats.gamma(1 / severity.dispersion, scale=severity.predict(policies).mean * severity.dispersion)

    def count_above(amount):
        return counts @ claims.sf(amount)

    assert pooled.count == approx(policies.claims.sum())
    for amount in (10, 5000, 200_000):
        assert pooled.total("sf", amount)[0] == approx(count_above(amount), rel=1e-10, abs=0)
    for share in (0.999, 0.5, 0.01, 1e-12):
        root = optimize.brentq(lambda y: np.log(count_above(y) / counts.sum() / share), 1e-6, 3e5)  # noqa: B023
        assert pooled.isf(share) == approx(root, rel=1e-10)
    layer = integrate.quad(count_above, 5000, 15_000, epsrel=1e-12)[0]
    assert pooled.total("layer_mean", tc.Layer(attachment=5000, limit=10_000))[0] == approx(layer, rel=1e-9)
    assert pooled.total("mean")[0] == approx(counts @ claims.mean())
    assert pooled.variance == approx(counts @ claims.moment(2) / counts.sum() - pooled.mean**2)
    assert pooled.logpdf(700) == approx(np.log(counts @ claims.pdf(700) / counts.sum()))
    assert stats.kstest(pooled.rvs(300, rng=0), pooled.cdf).pvalue > 0.001


def test_the_interval_adds_the_errors_of_both_models():
    # With intercepts alone, the two relative variances are 1 / claims and dispersion / claims.
    policies = draw_policies(np.random.default_rng(1), 5000)
    frequency, severity = (model.predict(policies) for model in fit_portfolio(policies, "gamma", "1"))
    dispersion = float(np.max(severity.dispersion))
    for counts, variance in ((frequency, 1 + dispersion), (frequency.mean, dispersion)):
        _, low, high = severity.pool(counts).total("mean")
        assert np.log(high / low) == approx(2 * 1.96 * np.sqrt(variance / policies.claims.sum()), rel=0.12)


def test_a_sample_of_the_rows_gives_the_interval_of_all(pooled, monkeypatch):
    figures = [("layer_mean", 5000, 15_000), ("sf", 30_000), ("ppf", 0.99)]
    sampled = [pooled.total(*figure) for figure in figures]
    monkeypatch.setattr(pool, "_SAMPLE_SIZE", 5000)
    monkeypatch.setattr(pool, "_QUANTILE_SAMPLE_SIZE", 5000)
    for figure, (estimate, low, high) in zip(figures, sampled, strict=True):
        assert low < estimate < high
        assert pooled.total(*figure) == approx((estimate, low, high), abs=0.04 * (high - low))


def test_one_row_has_the_intervals_of_its_prediction(policies, models):
    prediction = models[1].predict(policies[:1], weights=1)
    for figure in [("ppf", 0.99), ("tail_mean", 0.9), ("sf", [3000, 8000])]:
        assert np.ravel(prediction.pool(7).interval(*figure)) == approx(np.ravel(prediction.interval(*figure)))


def test_a_policy_without_claims_gets_one_claim(policies, models):
    severity = models[1]
    expected = severity.predict(policies, weights=policies.claims.clip(lower=1))
    assert severity.predict(policies).sf(5000) == approx(expected.sf(5000))
    assert severity.predict(policies).pool().sf(5000) == approx(severity.predict(policies, weights=1).sf(5000).mean())
    assert expected.pool().sf(5000) == approx(expected.sf(5000).mean())  # given weights stay
    rates = tc.fit("claims ~ x", policies, family="tweedie", power=1.5, weights="years")
    with pytest.raises(tc.InputError, match="zero weights"):
        rates.predict(policies.assign(years=0))


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian"},
        {"family": "poisson"},
        {"family": "tweedie", "power": 1.5},
        {"family": "lognormal", "zero_formula": "~ x", "dispersion_formula": "~ x"},
        {"family": "calibrated_gamma", "positive_only": True},
        {"family": "pareto", "positive_only": True, "censored_at": 5000},
    ],
    ids=lambda options: options["family"],
)
def test_every_kind_of_model_pools(policies, options):
    rows = policies[:1500].assign(y=lambda frame: frame.average.fillna(0).clip(upper=options.get("censored_at")))
    model = tc.fit("claims ~ x" if options["family"] == "poisson" else "y ~ x", rows, **options)
    prediction, counts = model.predict(rows[:6]), np.arange(6)
    pooled = prediction.pool(counts)
    quantile, low, high = pooled.total("ppf", 0.98)
    assert low <= quantile <= high
    assert counts @ prediction.sf(quantile) / 15 <= 0.02 + 1e-10 < counts @ prediction.sf(quantile * 0.9999) / 15
    estimate, low, high = pooled.total("layer_mean", 1, 3000)
    assert low < estimate < high and estimate == approx(counts @ prediction.layer_mean(1, 3000))
    assert pooled.positive().sf(2) == approx(pooled.sf(2) / pooled.sf(0))


def test_a_level_without_claims_has_the_poisson_upper_limit(policies, models):
    rows = policies.assign(claims=policies.claims.where(policies.region != "d", 0))
    frequency, region = tc.fit("claims ~ region", rows, family="poisson"), rows[rows.region == "d"]
    rows = pd.concat([region, rows[rows.region == "a"][:1]])
    estimate, _, high = models[1].predict(rows).pool(frequency.predict(rows)).total("sf", 0)
    assert high - estimate == approx(-np.log(0.025), rel=0.01)


def test_stored_models_and_pickles_give_the_same_totals(policies, models, pooled, tmp_path):
    for name, model in zip(("frequency", "severity"), models, strict=True):
        model.save(tmp_path / name)
    loaded = tc.load(tmp_path / "severity").predict(policies).pool(tc.load(tmp_path / "frequency").predict(policies))
    for copy in (loaded, pickle.loads(pickle.dumps(pooled))):
        assert copy.total("sf", 5000) == approx(pooled.total("sf", 5000))


def test_bad_input_names_its_cause(policies, models, pooled):
    frequency, severity = (model.predict(policies[:3]) for model in models)
    for call, message in [
        (lambda: frequency.pool(severity), r"severity.pool\(frequency\)"),
        (lambda: severity.pool([1, 2]), "unequal lengths"),
        (lambda: severity.pool(frequency[:1]), "unequal lengths"),
        (lambda: severity.pool([1, -1, 1]), "counts"),
        (lambda: severity.pool([1, np.nan, 1]), "counts"),
        (lambda: severity.pool(0), "no claim"),
        (lambda: pooled.total("variance"), "Choose from"),
        (lambda: pooled.total("sf"), "argument"),
        (lambda: pooled.total("mean", level=95), "level"),
        (lambda: pooled.total("layer_mean", 10, 10), "lower < upper"),
    ]:
        with pytest.raises(tc.InputError, match=message):
            call()


def test_predict_prints_the_same_totals(policies, models, pooled, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    policies.to_csv("policies.csv", index=False)
    for name, model in zip(("frequency", "severity"), models, strict=True):
        model.save(name)
    command = shlex.split(
        "predict severity policies.csv --output out.csv --threshold 5000 --quantile 0.99 --layer 5000:15000"
    )
    assert main([*command, "--count-model", "frequency"]) == 0
    lines = capsys.readouterr().out.replace(",", "").splitlines()
    assert "Predicted 5000 of 5000 rows" in lines[0]
    for line, figure in zip(
        lines[-4:], [("mean",), ("sf", 5000), ("ppf", 0.99), ("layer_mean", 5000, 15_000)], strict=True
    ):
        assert [float(cell) for cell in line.split()[-3:]] == approx(pooled.total(*figure), rel=1e-3)
    assert main([*command[:5], "--counts", "claims"]) == 0
    assert f"{policies.claims.sum():,} claims" in capsys.readouterr().out
    assert (
        main([*command, "--count-model", "severity"])
        == main([*command, "--counts", "1", "--count-model", "frequency"])
        == 2
    )
