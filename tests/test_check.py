"""What `check` finds, and what it rejects."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

import tailcheck as tc
from benchmarks import simulated
from tailcheck.api.model import get_bound_model
from tailcheck.bootstrap.schemes import RefitBootstrap
from tailcheck.data import DEMO_FORMULA
from tailcheck.diagnostics.finding import Code


def create_predictors(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame({"x": rng.normal(size=rows), "group": rng.choice(list("abc"), rows)})


def fit_and_check(data, y, family="gamma", **options):
    return tc.check(tc.fit("y ~ x + group", data.assign(y=y), family=family), replicates=199, **options)


def get_flagged(report):
    return {name for name, check in report.checks.items() if check.flagged}


@pytest.mark.parametrize("family", simulated.FAMILIES)
def test_known_parameter_residuals_obey_the_theorems(family):
    rng = np.random.default_rng(5)
    mean = np.exp(eta := rng.normal(0.5, 0.5, 40_000))
    distribution = {
        "gamma": tc.Gamma(mean, 0.5),
        "inverse_gaussian": tc.InverseGaussian(mean, 0.2),
        "tweedie": tc.Tweedie(mean, 1.5, simulated.POWER),
        "lognormal": tc.LogNormal(mean * np.exp(0.25), 0.5),
        "gaussian": tc.Gaussian(eta, 0.5),
        "poisson": tc.Poisson(mean),
        "negative_binomial": tc.NegativeBinomial(mean, 0.5),
        "binomial": tc.Binomial(special.expit(eta - 1.3), simulated.TRIALS),
        "bernoulli": tc.Binomial(special.expit(eta - 1.3)),
    }[family]
    y = simulated.draw_response(rng, family, eta)
    assert stats.kstest(tc.residuals(y, distribution, rng=1), "norm").pvalue > 0.001
    pearson = tc.residuals(y, distribution, "pearson")
    for values, truth in ((pearson, 0), (pearson**2, 1)):
        assert abs(values.mean() - truth) < 4 * stats.sem(values)


def test_the_rand_costs_have_a_heavier_tail_than_gamma(rand):
    report = tc.check(tc.fit(DEMO_FORMULA, rand, family="gamma", positive_only=True), replicates=199)
    row = report.exceedances.loc["own 99% quantile"]
    assert (report.verdict, row.observed, round(row.expected, 1)) == ("misfit", 99, 44.5)
    assert row.fixed_pvalue == pytest.approx(2 * stats.binom.sf(98, 4451, 0.01), rel=1e-9)
    assert row.ratio_low > 1.25 and json.loads(report.to_json())["verdict"] == "misfit"


def test_one_extreme_outlier_rejects():
    rng, data = create_predictors(2000)
    y = simulated.draw_response(rng, "gamma", 0.5 * data.x)
    y[123] = 40 * np.exp(0.5 * data.x[123])
    report = fit_and_check(data, y)
    assert report.pvalue <= 0.01 and report.checks["largest"].flagged and report.extremes.index[0] == 123
    assert report.verdict == "misfit" and report.record.result.is_single_outlier


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
@pytest.mark.parametrize("row_count", [300, 3000], ids=["one tile", "several tiles"])
def test_refit_without_a_row_equals_a_fit_to_the_other_rows(family, row_count):
    x, y = simulated.draw_dataset(family, row_count, 3, 0)
    scheme = RefitBootstrap(get_bound_model(tc.fit_matrix(x, y, family=family)).fit, [])
    scheme.prepare(199)
    means = np.hstack([distribution.mean for _, distribution, _ in scheme.refit_without_row(0)])
    np.testing.assert_allclose(means[0], tc.fit_matrix(x[1:], y[1:], family=family).distribution.mean, rtol=1e-6)


def test_many_rows_are_not_taken_for_one_with_few_replicates(rand):
    report = tc.check(tc.fit("cost ~ age", rand, family="tweedie", power=1.7), replicates=39)
    assert report.record.result.is_single_outlier is False


def test_an_omitted_square_flags_trend():
    rng, data = create_predictors(500)
    assert "trend" in get_flagged(fit_and_check(data, simulated.draw_response(rng, "gamma", 0.25 * data.x**2)))


def test_a_dispersion_by_group_flags_spread_trend():
    rng, data = create_predictors(500)
    y = simulated.draw_response(rng, "gamma", 0.5 * data.x, weights=np.where(data.group == "a", 4.0, 1.0))
    report = fit_and_check(data, y)
    assert "spread_trend" in get_flagged(report) and report.record.result.patterns["spread_trend"].variable == "group"


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_extra_zeros_flag_zeros(family):
    rng, data = create_predictors(800)
    y = simulated.draw_response(rng, family, 2 + 0.8 * data.x, dispersion=0.5) * (rng.random(800) > 0.1)
    model = tc.fit("y ~ x", data.assign(y=y), **simulated.get_fit_options(family))
    assert "zeros" in get_flagged(tc.check(model, replicates=199))


def test_autocorrelation_flags_serial_only_in_its_own_order():
    rng, data = create_predictors(400)
    errors = signal.lfilter([0.8], [1, -0.6], rng.normal(size=400))
    data = data.assign(y=np.exp(data.x + errors), day=np.arange(400), other=rng.random(400)).sample(
        frac=1, random_state=0
    )
    report = fit_and_check(data, data.y, "lognormal", order="day")
    assert "serial" in get_flagged(report) and report.checks["serial"].value == pytest.approx(0.6, abs=0.12)
    assert abs(fit_and_check(data, data.y, "lognormal", order="other").checks["serial"].value) < 0.15


def test_by_finds_a_predictor_that_the_model_lacks():
    rng, data = create_predictors(600)
    data["smoker"] = rng.choice(["yes", "no"], 600)
    report = fit_and_check(data, simulated.draw_response(rng, "gamma", 0.4 * (data.smoker == "yes")), by="smoker")
    assert "trend" in get_flagged(report) and report.record.result.patterns["trend"].variable == "smoker"


def test_half_a_million_nearly_right_rows_are_a_minor_misfit():
    rng, data = create_predictors(500_000)
    y = np.exp(0.3 * data.x) * rng.gamma(4.5, size=500_000) ** (1 / 0.95)
    report = tc.check(tc.fit("y ~ x", data.assign(y=y), family="gamma"), replicates=39)
    assert report.verdict == "minor_misfit" and report.exceedances.ratio.iloc[:3].between(0.9, 1.1).all()


def test_six_rows_are_inconclusive():
    report = tc.check(tc.fit("y ~ 1", {"y": [3.0, 1, 4, 1.5, 9, 2.6]}, family="gamma"))
    assert report.verdict == "inconclusive" and not get_flagged(report)


@pytest.mark.parametrize("family", ["tweedie", "poisson", "negative_binomial", "binomial"])
def test_observed_statistics_need_neither_seed_nor_row_order(family):
    x, y = simulated.draw_dataset(family, 700, 4, 1)
    shuffled = np.random.default_rng(0).permutation(700)
    one, other = (
        tc.check(tc.fit_matrix(x[rows], y[rows], **simulated.get_fit_options(family)), replicates=19, rng=seed)
        for rows, seed in ((slice(None), 0), (shuffled, 1))
    )
    np.testing.assert_allclose(one.to_frame().value, other.to_frame().value, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(one.exceedances.iloc[:, :5], other.exceedances.iloc[:, :5], rtol=1e-5)


def test_statistics_at_atoms_are_the_average_over_the_randomisation():
    x, y = simulated.draw_dataset("poisson", 300, 3, 2)
    model = tc.fit_matrix(x, y, family="poisson")
    distribution, shares = stats.poisson(model.distribution.mean), (np.arange(20_000)[:, None] + 0.5) / 20_000
    pooled = stats.norm.ppf(distribution.cdf(y - 1) + shares * distribution.pmf(y)).ravel()
    checks = tc.check(model, replicates=19).checks
    for name, truth in (
        ("spread", pooled.std()),
        ("skewness", stats.skew(pooled)),
        ("kurtosis", stats.kurtosis(pooled)),
    ):
        assert checks[name].value == pytest.approx(truth, abs=2e-3)


def test_a_zero_one_response_gets_the_structure_checks_alone():
    x, y = simulated.draw_dataset("bernoulli", 300, 3, 0)
    assert set(tc.check(tc.fit_matrix(x, y, family="binomial"), replicates=19).checks) == {"trend"}


def test_nothing_is_flagged_unless_the_whole_test_rejects():
    models = (tc.fit_matrix(*simulated.draw_dataset("gamma", 100, 3, seed), family="gamma") for seed in range(30))
    reports = [report for model in models if (report := tc.check(model, replicates=99)).pvalue > 0.05]
    assert any(check.pvalue <= 0.05 for report in reports for check in report.checks.values())
    assert not any(map(get_flagged, reports))


def test_every_kind_of_threshold(claims):
    claims["limit"] = 600 + 10 * claims.age
    model = tc.fit("cost ~ age + region", claims, family="gamma")
    thresholds = {"flat": 900, "column": "limit", "array": claims.limit.to_numpy(), "own": tc.Quantile(0.9)}
    table = tc.check(model, thresholds=thresholds, replicates=19).exceedances
    distribution = stats.gamma(1 / model.dispersion, scale=model.distribution.mean * model.dispersion)
    assert list(table.index) == list(thresholds)
    for (_, row), threshold in zip(
        table.iterrows(), (900, claims.limit, claims.limit, distribution.ppf(0.9)), strict=True
    ):
        assert row.observed == (claims.cost > threshold).sum() and row.expected == pytest.approx(
            distribution.sf(threshold).sum()
        )
        assert row.ratio_low < row.ratio < row.ratio_high


@pytest.mark.parametrize("family, shift", [("poisson", 0), ("poisson", 7), ("negative_binomial", 0), ("tweedie", 0)])
def test_replicate_counts_are_those_of_the_refitted_distributions(family, shift):
    rng = np.random.default_rng(3)
    x, eta = simulated.draw_design(rng, 200, 3)
    y = simulated.draw_response(rng, family, eta + shift)
    threshold = np.quantile(y, 0.8, method="lower")
    statistics = {
        "fixed": lambda y, distribution: np.sum(y > threshold),
        "quantile": lambda y, distribution: np.sum(y > distribution.ppf(0.9)),
    }
    model = tc.fit_matrix(x, y, **simulated.get_fit_options(family))
    table = tc.check(
        model, thresholds={"a": threshold, "b": tc.Quantile(0.9)}, statistics=statistics, replicates=19
    ).replicates
    np.testing.assert_array_equal(table[["above a", "above b"]], table[["fixed", "quantile"]])


def test_held_out_rows_get_the_exact_p_value_and_one_that_allows_for_training():
    x, y = simulated.draw_dataset("gamma", 2030, 3, 4)
    model = tc.fit_matrix(x[:30], y[:30], family="gamma")
    report = tc.check(model, validation=(x[30:], y[30:]), thresholds=[tc.Quantile(0.9)], replicates=199)
    [row], counts = report.exceedances.itertuples(), stats.binom(2000, 0.1)
    assert row.observed == np.sum(y[30:] > model.predict(x[30:]).ppf(0.9))
    assert row.fixed_pvalue == pytest.approx(2 * min(counts.cdf(row.observed), counts.sf(row.observed - 1)))
    assert report.replicates.iloc[:, -1].std() > 3 * counts.std()


def test_predictions_are_simulated_and_not_refitted():
    rng = np.random.default_rng(0)
    mean = rng.lognormal(size=1000)
    y = rng.gamma(2, mean / 2)
    report = tc.check_predictions(y, tc.Gamma(mean, 0.5), thresholds=[tc.Quantile(0.9)])
    assert stats.kstest(report.replicates.spread**2 * 1000, "chi2", (999,)).pvalue > 0.001
    assert tc.check_predictions(y, tc.Gamma(0.8 * mean, 0.5), replicates=199).verdict == "misfit"


def test_positive_only_checks_the_amounts_of_a_model_of_all_rows():
    x, y = simulated.draw_dataset("poisson", 500, 3, 0)
    model = tc.fit_matrix(x, y, family="poisson")
    report = tc.check(model, positive_only=True, thresholds=[4], replicates=19)
    distribution = stats.poisson(model.distribution.mean[y > 0])
    assert len(report.residuals) == np.sum(y > 0) and "zeros" not in report.checks
    assert report.exceedances.expected.iloc[0] == pytest.approx(np.sum(distribution.sf(4) / distribution.sf(0)))


def test_extremes_of_rates_are_rates(claims):
    claims["rate"] = claims.visits / claims.years
    model = tc.fit("rate ~ age", claims, family="poisson", weights="years")
    extremes = tc.check(model, replicates=19).extremes
    np.testing.assert_allclose(extremes.response, claims.rate[extremes.index])


@pytest.mark.parametrize(
    "options, reason",
    [
        (lambda data: {"thresholds": ["cost"]}, "response itself"),
        (lambda data: {"thresholds": [1.1 * data.cost]}, "multiple or shift"),
        (lambda data: {"thresholds": [data.cost - 1]}, "multiple or shift"),
        (lambda data: {"validation": data[::-1]}, "is the training set"),
        (lambda data: {"replicates": 18}, "19"),
        (lambda data: {"replicates": 50, "level": 0.01}, "99"),
        (lambda data: {"statistics": {"mine": lambda y, distribution: y}}, "one finite number"),
        (lambda data: {"statistics": {"mine": lambda y, distribution: np.nan}}, "one finite number"),
        (lambda data: {"statistics": {"mine": lambda y, distribution: "1"}}, "one finite number"),
        (lambda data: {"statistics": {"mine": lambda y, distribution: None}}, "one finite number"),
    ],
)
def test_invalid_options_are_rejected(claims, options, reason):
    with pytest.raises(tc.InputError, match=reason):
        tc.check(tc.fit("cost ~ age", claims, family="gamma"), **options(claims))


@pytest.mark.parametrize("family", ["poisson", "tweedie", "binomial"])
@pytest.mark.parametrize("claims, new_rows, is_contradicted", [(30, 100, True), (3, 100, False), (30, 3000, False)])
def test_held_out_claims_in_a_level_that_had_none(family, claims, new_rows, is_contradicted):
    # All the claims miss the level's 100 training rows with a chance of (new_rows / (100 + new_rows)) ** claims.
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(
            {
                "y": np.r_[simulated.draw_response(rng, family, np.zeros(500)), rest],
                "g": np.arange(500 + rest.size) < 500,
            }
        )
        for rest in (np.zeros(100), 1.0 * (np.arange(new_rows) < claims))
    )
    report = tc.check(tc.fit("y ~ g", old, **simulated.get_fit_options(family)), validation=new, replicates=99)
    assert (report.record.diagnosis.cause.code is Code.IMPOSSIBLE_RESPONSES) == is_contradicted
    assert not is_contradicted or (report.verdict, report.pvalue) == ("misfit", 0.01)


def test_a_binomial_with_very_unequal_trials_loses_no_replicate():
    rng = np.random.default_rng(0)
    x, trials = rng.normal(size=400), np.ceil(rng.lognormal(4, 1.2, 400))
    y = rng.binomial(trials.astype(int), 1 / (1 + np.exp(-1 - x)))
    report = tc.check(tc.fit("y ~ x", {"y": y, "x": x}, family="binomial", trials=trials), replicates=199)
    assert report.failed_refits == 0
    assert report.replicates.spread.mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("family", ["tweedie", "poisson"])
def test_held_out_positive_rows_of_a_level_that_replicates_empty(family):
    rng, rare = np.random.default_rng(0), np.arange(600) % 300 < 3
    data = pd.DataFrame({"rare": rare, "y": simulated.draw_response(rng, family, np.full(600, -1.0), dispersion=4)})
    data.loc[rare, "y"] = [1, 0, 0] * 2  # so that a third of the replicates have no claim there
    model = tc.fit("y ~ rare", data[:300], **simulated.get_fit_options(family))
    report = tc.check(model, validation=data[300:], positive_only=True, thresholds=[1.5], replicates=199)
    assert report.failed_refits == 0 and report.checks["largest"].interval[1] < 6
