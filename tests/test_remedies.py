"""The next step is the refit that gains most, and its printed gain is that of the printed call."""

import json

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import tailcheck as tc
from benchmarks.advice import FORMULA, REMEDIES, simulate_fault


def compute_aic(model):
    return 2 * (model.parameter_count - model.loglik)


def run_next_call(report, **variables):
    return eval(report.next_step.removeprefix("Next: "), {"tc": tc, **variables})


def get_remedies(report):
    return json.loads(report.to_json())["remedies"]


@pytest.mark.parametrize("fault", REMEDIES)
def test_the_first_advice_is_the_remedy_of_the_planted_fault(fault):
    data, family = simulate_fault(np.random.default_rng(0), fault)
    report = tc.check(tc.fit(FORMULA, data, family=family), by="clinic", replicates=39)
    assert REMEDIES[fault] in report.next_step
    again = tc.check(run_next_call(report, data=data), by="clinic", replicates=39)
    assert again.next_step != report.next_step


def test_the_printed_gain_is_that_of_the_call():
    data, _ = simulate_fault(np.random.default_rng(0), "varying dispersion")
    weights = np.random.default_rng(1).uniform(0.8, 1.2, len(data))
    model = tc.fit(FORMULA, data, family="gamma", weights=weights)
    report = tc.check(model, thresholds=[3_000, 6_000, tc.Quantile(0.9)], replicates=39)
    better, remedies = run_next_call(report, data=data, weights=weights), get_remedies(report)
    assert remedies["threshold"] == 6_000
    assert remedies["ratio"] == approx(report.exceedances.ratio["6,000"])
    assert remedies["fitted"][0]["aic_change"] == approx(compute_aic(better) - compute_aic(model))
    shape = weights / better.dispersion
    expected = stats.gamma.sf(6_000, shape, scale=better.distribution.mean / shape).sum()
    assert remedies["fitted"][0]["ratio"] == approx((data.y > 6_000).sum() / expected)
    assert "a model of the dispersion" in str(report)


def test_a_matrix_model_is_refitted_with_its_arrays():
    data, _ = simulate_fault(np.random.default_rng(0), "varying dispersion", 1_000)
    X, frequencies = np.c_[np.ones(1_000), data.score], np.tile([0, 1, 2, 1], 250)
    model = tc.fit_matrix(X, data.y, family="gamma", frequencies=frequencies)
    report = tc.check(model, replicates=39)
    better = run_next_call(report, X=X, y=data.y, frequencies=frequencies)
    assert get_remedies(report)["fitted"][0]["aic_change"] == approx(compute_aic(better) - compute_aic(model))


def test_a_heavy_tail_comes_before_a_weak_curve():
    data, _ = simulate_fault(np.random.default_rng(0), "a curve", 6_000)
    data["y"] *= 2 / np.random.default_rng(1).gamma(3, size=len(data))
    report = tc.check(tc.fit(FORMULA, data, family="gamma"), replicates=39)
    first, second, *_ = get_remedies(report)["fitted"]
    assert 'family="auto"' in first["call"] and "s(age)" in second["call"]
    assert first["call"] in report.next_step


def test_auto_is_not_advised_for_the_model_that_it_chose():
    data, _ = simulate_fault(np.random.default_rng(0), "none", 600)
    model = tc.fit(FORMULA, data, family="auto")
    heavy, _ = simulate_fault(np.random.default_rng(1), "a heavy tail")
    report = tc.check(model, validation=heavy, replicates=39)
    assert report.verdict == "misfit" and "auto" not in report.next_step


def test_the_gain_of_a_limit_is_measured_on_the_censored_likelihood():
    data, _ = simulate_fault(np.random.default_rng(0), "a cap")
    model = tc.fit(FORMULA, data, family="gamma")
    report = tc.check(model, replicates=199)
    fitted = stats.gamma(1 / model.dispersion, scale=model.distribution.mean * model.dispersion)
    loglik = np.where(data.y == data.y.max(), fitted.logsf(data.y), fitted.logpdf(data.y)).sum()
    gain = run_next_call(report, data=data).loglik - loglik
    assert get_remedies(report)["fitted"][0]["aic_change"] == approx(-2 * gain)
