"""Calibrated models: their distribution, what they recover, and their checks."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import tailcheck as tc
from benchmarks.automatic_choice import FORMULA, create_burr, simulate_frame
from tailcheck.fitting.generalized_pareto import Excesses, fit_generalized_pareto
from tailcheck.fitting.residual_quantiles import Residuals

TYPICAL_ROW = {"x0": [0.0], "x1": [0.0], "x2": [0.0]}
TYPICAL_TRUTH = create_burr(np.exp(5))
LEVELS = np.array([0.5, 0.9, 0.99])


@pytest.fixture(scope="module")
def claims():
    frame = simulate_frame(create_burr, 4000, 0)
    return frame.assign(w=np.resize([1, 1, 2, 7], len(frame)), years=np.resize([0.5, 1, 2], len(frame)))


@pytest.fixture(scope="module")
def model(claims):
    return tc.calibrate(tc.fit(FORMULA, claims, family="gamma", dispersion_formula="~ x0"))


def integrate_over_logs(function, low, high):
    edges = np.linspace(np.log(low), np.log(high), 4001)
    nodes, weights = np.polynomial.legendre.leggauss(6)
    y = np.exp(edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2)
    return (function(y) * y * weights * np.diff(edges)[:, None] / 2).sum()


def test_quantiles_invert_both_tails(model):
    rows, probabilities = model.distribution[:3], np.array([[1e-100], [1e-6], [0.003], [0.04], [0.3], [0.5]])
    assert rows.cdf(rows.ppf(probabilities)) == pytest.approx(probabilities * np.ones(3), rel=1e-9, abs=0)
    assert rows.sf(rows.isf(probabilities)) == pytest.approx(probabilities * np.ones(3), rel=1e-9, abs=0)
    assert (rows.ppf(0).tolist(), rows.ppf(1).tolist()) == ([0] * 3, [np.inf] * 3)


def test_the_tail_is_generalized_pareto(model):
    row = model.distribution[0]
    start = float(row.isf(0.02))
    scale = float(row.sf(start) / np.exp(row.logpdf(start)))
    excesses = start * np.array([0.1, 10, 1e30])
    expected = np.log(0.02) + stats.genpareto(model.tail_index, scale=scale).logsf(excesses)
    assert row.logsf(start + excesses) == pytest.approx(expected, rel=1e-9)


def test_the_density_is_the_derivative_of_the_distribution_function(model):
    row = model.distribution[0]
    y = row.ppf([1e-5, 0.01, 0.3, 0.8, 0.99, 0.9999])
    assert np.exp(row.logpdf(y)) == pytest.approx(
        (row.cdf(y * 1.000001) - row.cdf(y * 0.999999)) / (2e-6 * y), rel=1e-5
    )


@pytest.mark.parametrize(("lower", "upper"), [(0.01, 0.5), (1, 300), (100, 5000), (1e4, 1e5), (1e9, 2e9)])
def test_layer_means_match_quadrature(model, lower, upper):
    row = model.distribution[0]
    assert row.layer_mean(lower, upper) == pytest.approx(integrate_over_logs(row.sf, lower, upper), rel=1e-7)


def test_moments_match_quadrature():
    y = tc.Gamma(1, 0.3).rvs(3000, rng=0)
    row = tc.fit("y ~ 1", {"y": y}, family="calibrated_gamma").distribution[0]
    first, second, third = (
        integrate_over_logs(lambda y, k=k: k * y ** (k - 1) * row.sf(y), 1e-9, 1e5) for k in (1, 2, 3)
    )
    skewness = (third - 3 * first * second + 2 * first**3) / (second - first**2) ** 1.5
    assert (row.mean, row.variance, row.skewness) == pytest.approx((first, second - first**2, skewness), rel=1e-6)


def test_draws_follow_the_distribution(model):
    row = model.distribution[0]
    assert stats.kstest(row.rvs(50_000, rng=0), row.cdf).pvalue > 0.001


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "lognormal", "weibull", "gb2"])
def test_calibration_recovers_the_true_quantiles_over_any_family(claims, family):
    calibrated = tc.calibrate(tc.fit(FORMULA, claims, family=family))
    low, high = calibrated.tail_index_interval
    assert calibrated.family == f"calibrated_{family}" and low < calibrated.tail_index < high
    assert calibrated.predict(TYPICAL_ROW).ppf(LEVELS) == pytest.approx(TYPICAL_TRUTH.ppf(LEVELS), rel=0.15)


def test_the_interval_of_the_tail_index_has_its_coverage():
    fits = (tc.fit(FORMULA, simulate_frame(create_burr, 4000, seed), family="lognormal") for seed in range(40))
    low, high = np.transpose([tc.calibrate(model).tail_index_interval for model in fits])
    assert stats.binomtest(int(np.sum((low < 0.4) & (high > 0.4))), 40, 0.95).pvalue > 0.01
    assert np.mean(high - low) < 1.2 * 2 * 1.96 * 1.4 / np.sqrt(200)  # (1 + index) / sqrt(excesses) is its error


def test_an_infinite_mean_is_reported_when_the_data_prove_it():
    calibrated = tc.calibrate(
        tc.fit("y ~ 1", {"y": stats.pareto(1 / 1.5).rvs(20_000, random_state=0)}, family="lognormal")
    )
    assert calibrated.tail_index == pytest.approx(1.5, abs=0.25) and np.isinf(calibrated.distribution.mean).all()
    assert "The mean is infinite" in calibrated.notes[-1]


def test_the_tail_fit_matches_scipy_and_a_censored_truncated_likelihood():
    values = stats.genpareto(0.4, scale=3).rvs((1, 500), random_state=0)
    index, _, scale = stats.genpareto.fit(values[0], floc=0)
    complete = Excesses(values, np.zeros(values.shape), np.ones(values.shape))
    assert np.ravel(fit_generalized_pareto(complete, 0.0)) == pytest.approx([index, scale], rel=1e-3)

    entries = np.where(values > 1, np.resize([0.0, 1.0], values.shape), 0.0)
    incomplete = Excesses(np.minimum(values, 20), entries, 1.0 * (values < 20))

    def compute_loss(point):
        tail = stats.genpareto(point[0], scale=point[1])
        loglik = np.where(values < 20, tail.logpdf(values), tail.logsf(20)) - tail.logsf(entries)
        return point[0] / (1 - point[0]) - loglik.sum()

    expected = optimize.minimize(compute_loss, [0.3, 3], method="Nelder-Mead", options={"xatol": 1e-7}).x
    assert np.ravel(fit_generalized_pareto(incomplete, 1.0)) == pytest.approx(expected, rel=1e-4)


def test_the_product_limit_estimate_matches_scipy():
    values, limits = np.random.default_rng(0).normal(size=(2, 1, 400)) + np.array([0, 1])[:, None, None]
    observed, is_censored = np.minimum(values, limits), values > limits
    points, scores = Residuals(observed, np.full(values.shape, -np.inf), is_censored, np.exp).estimate_product_limit()
    expected = stats.ecdf(stats.CensoredData.right_censored(observed[0], is_censored[0])).sf
    is_compared = np.isin(points, observed[is_censored]) & (points < 1)
    assert stats.norm.sf(scores[is_compared]) == pytest.approx(expected.evaluate(points[is_compared]), rel=1e-9)


@pytest.mark.parametrize("scheme", ["censored", "truncated", "paid", "rounded"])
def test_incomplete_rows_give_the_ground_up_quantiles(scheme):
    frame = simulate_frame(create_burr, 12_000, 1).assign(limit=np.resize([400, 800, np.inf], 12_000))
    frame["threshold"] = np.resize([0, 0, 100, 200], len(frame))
    reported = frame[frame.y > frame.threshold]
    rows, options = {
        "censored": (frame.assign(y=np.minimum(frame.y, frame.limit)), {"censored_at": "limit"}),
        "truncated": (reported, {"truncated_below": "threshold"}),
        "paid": (
            reported.assign(y=np.minimum(reported.y - reported.threshold, reported.limit)),
            {"deductible": "threshold", "policy_limit": "limit"},
        ),
        "rounded": (frame.assign(y=50 * np.round(frame.y / 50)), {"rounding": 50}),
    }[scheme]
    calibrated = tc.calibrate(tc.fit(FORMULA, rows, family="lognormal", **options))
    assert calibrated.predict(TYPICAL_ROW).ppf(LEVELS) == pytest.approx(TYPICAL_TRUTH.ppf(LEVELS), rel=0.1)
    report = tc.check(tc.fit(FORMULA, rows[:1500], family="calibrated_lognormal", **options), replicates=19)
    assert report.failed_refits == 0 and report.exceedances.ratio.iloc[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
def test_a_weight_narrows_a_row_and_keeps_its_mean(claims, family):
    calibrated = tc.calibrate(tc.fit(FORMULA, claims, family=family, weights="w"))
    light, heavy = (calibrated.predict(claims[:5], weights=weight) for weight in (1, 30))
    assert heavy.mean == pytest.approx(light.mean, rel=1e-12) and (heavy.ppf(0.99) < light.ppf(0.99)).all()
    assert calibrated.loglik == pytest.approx(calibrated.distribution.logpdf(claims.y).sum(), rel=1e-9)


def test_keep_mean_keeps_the_mean_of_new_rows(claims):
    tariff, rows = tc.fit(FORMULA, claims, family="gamma", exposure="years"), claims[:50].assign(x0=np.linspace(-9, 9))
    assert tc.calibrate(tariff, keep_mean=True).predict(rows).mean == pytest.approx(
        tariff.predict(rows).mean, rel=1e-12
    )


def test_an_offset_multiplies_every_quantile(claims):
    calibrated = tc.fit(FORMULA, claims, family="calibrated_gamma", offset="x2")
    single, double = (calibrated.predict(claims[:3], offset=offset).ppf(LEVELS) for offset in (0.0, np.log(2)))
    assert double == pytest.approx(2 * single, rel=1e-12)


def test_the_result_depends_on_neither_unit_nor_order_nor_other_rows(claims, model):
    other = tc.fit(
        FORMULA, claims[::-1].assign(y=lambda f: f.y * 1e6), family="calibrated_gamma", dispersion_formula="~ x0"
    )
    assert other.predict(claims[:1]).ppf(0.999) == pytest.approx(1e6 * model.distribution.ppf(0.999)[:1], rel=1e-5)


@pytest.mark.parametrize("heap", [np.median, np.max, np.min])
def test_a_heap_of_tied_amounts_gets_a_finite_density(heap):
    y = tc.LogNormal(100, 1).rvs(1000, rng=0)
    y[:300] = amount = heap(y)
    calibrated = tc.fit("y ~ 1", {"y": y}, family="calibrated_gamma")
    assert np.isfinite(calibrated.loglik)
    assert calibrated.distribution[0].ppf((y < amount).mean() + 0.15) == pytest.approx(amount, rel=0.05)


def test_a_check_counts_exceedances_out_of_fold(claims, model):
    report = tc.check(model, replicates=19)
    in_sample = [(claims.y > model.distribution.ppf(level)).sum() for level in (0.9, 0.95, 0.99, 0.999)]
    assert report.exceedances.observed.tolist() != in_sample and "Above, out of fold" in str(report)
    assert report.exceedances.ratio[:2].tolist() == pytest.approx([1, 1], abs=0.1) and report.failed_refits == 0


def test_a_check_finds_a_missed_predictor_and_a_changed_tail(claims):
    incomplete = tc.fit("y ~ x1", claims, family="calibrated_gamma")
    assert tc.check(incomplete, by="x0", replicates=39).checks["trend"].flagged
    changed = simulate_frame(lambda scale: tc.GB2(scale, 2, 1, 0.7), 2000, 5)
    assert tc.check(incomplete, validation=changed, replicates=39).tail_verdict == "misfit"


def test_an_interval_is_as_wide_as_the_sampling_error():
    def fit_sample(seed):
        return tc.fit("y ~ 1", {"y": TYPICAL_TRUTH.rvs(1000, rng=seed)}, family="calibrated_lognormal")

    deviation = np.std([np.log(fit_sample(seed).distribution[0].ppf(0.99)) for seed in range(60)])
    low, high = fit_sample(0).predict(TYPICAL_ROW).interval("ppf", 0.99)
    assert np.log(high / low) == pytest.approx(2 * 1.96 * deviation, rel=0.4)


def test_a_saved_model_is_small_and_predicts_the_same(claims, model, tmp_path):
    model.save(path := tmp_path / "model.tailcheck")
    for restored in (tc.load(path), pickle.loads(pickle.dumps(model))):
        assert (
            restored.predict(claims).layer_mean(500, 5000).tolist()
            == model.predict(claims).layer_mean(500, 5000).tolist()
        )
        assert (restored.family, restored.tail_index_interval) == (model.family, model.tail_index_interval)
    assert path.stat().st_size < 100_000


@pytest.mark.parametrize(
    ("row_count", "family", "options", "message"),
    [
        (500, "gaussian", {}, "positive amounts, so not for the Gaussian family"),
        (99, "gamma", {}, "at least 100 rows"),
        (500, "gamma", {"tail_fraction": 0.01}, "fewer than 10 of the 500 rows"),
        (500, "gamma", {"tail_fraction": 0.9}, "at most 0.5"),
        (500, "gamma", {"tail_fraction": [0.1, 0.2]}, "one number"),
    ],
)
def test_unusable_input_is_refused(claims, row_count, family, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.calibrate(tc.fit(FORMULA, claims[:row_count], family=family), **options)


def test_reference_behavior_leaves_out_the_deviance(claims):
    behavior = tc.reference_behavior(tc.fit(FORMULA, claims[:400], family="calibrated_gamma"), replicates=39)
    assert set(behavior.table.index.get_level_values("kind")) == {"quantile", "pit", "response", "pearson"}
    assert behavior.table.variance["quantile", "known"] == pytest.approx(1, abs=4 * np.sqrt(2 / (400 * 39)))
    assert "deviance" not in str(behavior) and len(behavior.plot().axes) == 4
