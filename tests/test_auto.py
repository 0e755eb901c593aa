"""The choice of a model by `family="auto"`, and a comparison's recommendation."""

import numpy as np
import pytest

import tailcheck as tc
from benchmarks.automatic_choice import FORMULA, simulate_frame


def run_call(next_step, data):
    return eval(next_step.removeprefix("Next: "), {"tc": tc, "data": data})


@pytest.fixture(scope="module")
def claims():
    """A gamma body with a tenth of large Pareto losses, which no family has."""
    frame, rng = simulate_frame(lambda mean: tc.Gamma(mean, 0.3), 3000, 0), np.random.default_rng(1)
    return frame.assign(y=frame.y * np.where(rng.random(3000) < 0.1, 8 * (1 + rng.pareto(3, 3000)), 1))


@pytest.fixture(scope="module")
def chosen(claims):
    return tc.fit(FORMULA, claims, family="auto")


@pytest.mark.parametrize(("family", "distribution"), [("gamma", tc.Gamma), ("lognormal", tc.LogNormal)])
def test_the_true_family_is_chosen_uncalibrated(family, distribution):
    model = tc.fit(FORMULA, simulate_frame(lambda mean: distribution(mean, 0.5), 2000, 0), family="auto")
    assert (model.family, model.dispersion_coefficients) == (family, None)


def test_a_shape_that_no_family_has_is_calibrated(chosen):
    assert chosen.family.startswith("calibrated_") and "cross-validation" in chosen.notes[-1]


def test_the_choice_does_not_depend_on_row_order(claims, chosen):
    shuffled = tc.fit(FORMULA, claims.sample(frac=1, random_state=0), family="auto")
    assert shuffled.notes == chosen.notes and shuffled.loglik == pytest.approx(chosen.loglik, rel=1e-8)


def test_a_varying_dispersion_is_found_and_predicted_from_the_matrix_alone(tmp_path):
    x = np.column_stack([np.ones(2000), np.random.default_rng(0).normal(size=(2000, 2))])
    model = tc.fit_matrix(x, tc.Gamma(np.exp(x[:, 1]), np.exp(0.5 * x[:, 2] - 1)).rvs(rng=0), family="auto")
    assert model.family == "gamma" and model.dispersion_coefficients.tolist() == pytest.approx([-1, 0, 0.5], abs=0.1)
    model.save(path := tmp_path / "model.tailcheck")
    assert tc.load(path).predict(x[:3]).dispersion == pytest.approx(model.dispersion[:3].to_numpy())


@pytest.mark.parametrize(("dispersion", "family"), [(0, "poisson"), (0.5, "negative_binomial")])
def test_counts_get_a_count_family(dispersion, family):
    frame = simulate_frame(lambda mean: tc.NegativeBinomial(mean / 50, dispersion), 1000, 0)
    assert tc.fit(FORMULA, frame, family="auto").family == family


def test_whole_minutes_without_zeros_are_amounts():
    frame = simulate_frame(lambda mean: tc.Gamma(mean / 5, 1.5), 500, 0)
    model = tc.fit(FORMULA, frame.assign(y=np.ceil(frame.y)), family="auto")
    assert not model.distribution.discrete and any("taken as amounts" in note for note in model.notes)


def test_a_misfit_report_ends_in_the_call(claims, chosen):
    report = tc.check(tc.fit(FORMULA, claims, family="gamma"), replicates=39)
    assert run_call(report.next_step, claims).loglik == chosen.loglik


def test_a_comparison_recommends_the_same_model_and_ends_in_its_call(claims, chosen, tmp_path):
    comparison = tc.compare(FORMULA, claims, replicates=19)
    assert set(comparison.models) == set(comparison.table.index) >= {"gb2", "gamma+dispersion", "calibrated_gamma"}
    assert (comparison.recommended.loglik, comparison.recommended.notes) == (chosen.loglik, chosen.notes)
    *lines, call = str(comparison).splitlines()
    assert max(map(len, lines)) <= 80 and run_call(call, claims).loglik == pytest.approx(chosen.loglik)
    comparison.save(path := tmp_path / "comparison.tailcheck")
    assert tc.load(path).recommended.predict(claims[:2]).mean.tolist() == chosen.predict(claims[:2]).mean.tolist()


def test_named_families_that_all_fail_lead_to_the_automatic_choice(claims):
    comparison = tc.compare(FORMULA, claims, families=["gamma", "lognormal+dispersion"], replicates=39)
    assert comparison.recommended is comparison.models["lognormal+dispersion"]
    assert comparison.next_step.startswith(f'Next: tc.fit("{FORMULA}", data, family="auto"')


def test_families_without_weights_are_skipped_with_that_reason(claims):
    comparison = tc.compare(FORMULA, claims[:300], weights=np.resize([1, 2], 300), power=2.5, replicates=19)
    assert set(comparison.skipped) == {"weibull", "generalized_gamma", "gb2"}
    assert all("takes no weights" in reason for reason in comparison.skipped.values())
    assert "calibrated_gamma" in comparison.models


def test_multiples_of_a_larger_unit_are_amounts():
    y = np.ceil(np.random.default_rng(0).gamma(2, 50, 300) / 10) * 10
    assert "poisson" not in tc.compare("y ~ 1", {"y": y}, replicates=19).models
