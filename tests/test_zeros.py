"""Two-part, hurdle and zero-inflated models: fits, boundaries, checks and comparisons."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from reports import get_cause, get_findings, get_unwrapped_text
from scipy import optimize, special, stats

import tailcheck as tc
from benchmarks.model_kinds import create_kind
from tailcheck import cli
from tailcheck.bootstrap.schemes import RefitBootstrap
from tailcheck.diagnostics.finding import Code
from tailcheck.diagnostics.statistic_set import StatisticSet
from tailcheck.diagnostics.statistics.base import StatisticContext
from tailcheck.fitting.refit import Fitter, Simulator
from tailcheck.fitting.single import fit_response
from tailcheck.numerics.table import EXACT

# From the mean parameter and the log of the dispersion.
SCIPY_FAMILIES = {
    "gamma": lambda mean, s: stats.gamma(np.exp(-s), scale=mean * np.exp(s)),
    "lognormal": lambda mean, s: stats.lognorm(np.exp(s / 2), scale=mean),
    "weibull": lambda mean, s: stats.weibull_min(np.exp(-s), scale=mean),
    "poisson": lambda mean, s: stats.poisson(mean),
    "negative_binomial": lambda mean, s: stats.nbinom(np.exp(-s), 1 / (1 + mean * np.exp(s))),
}
MODELS = [(family, "hurdle") for family in SCIPY_FAMILIES] + [
    ("poisson", "inflated"),
    ("negative_binomial", "inflated"),
]


def simulate_frame(family, zero_model="hurdle", row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(size=row_count)})
    data["g"], data["t"] = rng.choice(list("abc"), row_count), rng.uniform(0.5, 2, row_count)
    component = SCIPY_FAMILIES[family](np.exp(1.2 + 0.4 * data.x.to_numpy()), -0.7)
    least = component.cdf(0) if zero_model == "hurdle" else 0
    is_positive = rng.random(row_count) > special.expit(-0.5 + 0.9 * data.z)
    return data.assign(y=component.ppf(rng.uniform(least, 1, row_count)) * is_positive)


def maximise_likelihood(data, compute_log_likelihood):
    """The maximum over the coefficients of x in the mean, of z in the zeros, and a log dispersion."""

    def compute_loss(theta):
        mean, probability = np.exp(theta[0] + theta[1] * data.x), special.expit(theta[2] + theta[3] * data.z)
        return -np.sum(compute_log_likelihood(mean.to_numpy(), probability.to_numpy(), theta[4]))

    result = optimize.minimize(compute_loss, [1, 0.3, -0.3, 0.5, -0.5], jac="3-point", options={"gtol": 1e-6})
    return -result.fun, result.x


def run_next_call(report, data):
    return eval(str(report).splitlines()[-1].removeprefix("Next: "), {"tc": tc, "np": np, "data": data})


@pytest.mark.parametrize(("family", "zero_model"), MODELS)
def test_likelihood_matches_a_general_optimiser_on_scipy(family, zero_model):
    data = simulate_frame(family, zero_model)
    y = data.y.to_numpy()

    def compute_log_likelihood(mean, probability, log_dispersion):
        component = SCIPY_FAMILIES[family](mean, log_dispersion)
        density = component.pmf(y) if hasattr(component, "pmf") else component.pdf(np.where(y > 0, y, 1))
        if zero_model == "inflated":
            return np.log(probability * (y == 0) + (1 - probability) * density)
        return np.log(np.where(y == 0, probability, (1 - probability) * density / component.sf(0)))

    loglik, theta = maximise_likelihood(data, compute_log_likelihood)
    model = tc.fit("y ~ x", data, family=family, zero_formula="~ z", zero_model=zero_model)
    assert model.loglik == pytest.approx(loglik, abs=1e-6) and model.parameter_count == 4 + (family != "poisson")
    np.testing.assert_allclose([*model.coefficients, *model.zero_coefficients], theta[:4], atol=1e-5)
    assert model.distribution.logpdf(y).sum() == pytest.approx(loglik, abs=1e-6)


@pytest.mark.parametrize(("unit", "limit"), [(None, 8.0), (1.0, np.inf), (1.0, 8.0)])
def test_likelihood_of_rounded_and_censored_amounts_matches_scipy(unit, limit):
    data = simulate_frame("gamma")
    y = data["y"] = np.minimum(data.y.to_numpy() if unit is None else np.round(data.y.to_numpy()), limit)

    def compute_log_likelihood(mean, probability, log_dispersion):
        amounts, half = SCIPY_FAMILIES["gamma"](mean, log_dispersion), (unit or 0) / 2
        density = amounts.pdf(np.maximum(y, 1e-9)) if unit is None else amounts.sf(y - half) - amounts.sf(y + half)
        density = np.where(y >= limit, amounts.sf(y - half), density) / amounts.sf(half)
        return np.log(np.where(y == 0, probability, (1 - probability) * density))

    model = tc.fit("y ~ x", data, family="gamma", zero_formula="~ z", rounding=unit, censored_at=limit)
    assert model.loglik == pytest.approx(maximise_likelihood(data, compute_log_likelihood)[0], abs=1e-6)
    assert model.predict(data).cdf(0).sum() == pytest.approx(np.sum(y == 0))
    for positive_only in (False, True):
        report = tc.check(model, replicates=39, positive_only=positive_only)
        assert report.verdict == "no_misfit_found" and report.failed_refits == 0


def test_likelihood_of_censored_inflated_counts_matches_scipy():
    data = simulate_frame("poisson", "inflated")
    y = data["y"] = np.minimum(data.y.to_numpy(), 6)

    def compute_log_likelihood(mean, probability, _):
        mass = np.where(y == 6, stats.poisson.sf(5, mean), stats.poisson.pmf(y, mean))
        return np.log(probability * (y == 0) + (1 - probability) * mass)

    model = tc.fit("y ~ x", data, family="poisson", zero_formula="~ z", zero_model="inflated", censored_at=6)
    assert model.loglik == pytest.approx(maximise_likelihood(data, compute_log_likelihood)[0], abs=1e-6)
    assert tc.check(model, replicates=39).verdict == "no_misfit_found"


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gamma", {"weights": "t", "dispersion_formula": "~ z"}),
        ("gamma", {"exposure": "t", "dispersion": "pearson"}),
        ("lognormal", {"offset": "t", "weights": "t"}),
        ("generalized_gamma", {}),
        ("tweedie", {"power": 1.6}),
    ],
)
def test_two_part_model_is_a_logit_and_a_fit_to_the_positive_rows(family, options):
    data = simulate_frame("gamma")
    model = tc.fit("y ~ x + g", data, family=family, zero_formula="~ z", **options)
    amounts = tc.fit("y ~ x + g", data, family=family, positive_only=True, **options)
    logit = sm.Logit(1.0 * (data.y == 0), sm.add_constant(data.z)).fit(disp=False)
    assert model.loglik == pytest.approx(amounts.loglik + logit.llf, abs=1e-6)
    np.testing.assert_allclose(model.summary().standard_error[["zero: Intercept", "zero: z"]], logit.bse, rtol=1e-5)
    np.testing.assert_allclose(model.predict(data).sf(5), (1 - logit.predict()) * amounts.predict(data).sf(5), 1e-5)
    np.testing.assert_allclose(model.leverage[data.y > 0], amounts.leverage, atol=1e-6)


def test_bias_correction_counts_the_positive_rows():
    data = simulate_frame("lognormal").assign(level=np.arange(600) % 100)
    model = tc.fit("y ~ C(level)", data, family="lognormal", zero_formula="~ 1")
    positive = data[data.y > 0]
    squares = (np.log(positive.y) - np.log(positive.y).groupby(positive.level).transform("mean")) ** 2
    assert model.dispersion == pytest.approx(squares.sum() / (len(positive) - positive.level.nunique()), rel=1e-4)


@pytest.mark.parametrize(("family", "zero_model"), [MODELS[0], *MODELS[4:6]])
def test_batched_refits_equal_single_fits(family, zero_model):
    data = simulate_frame(family, zero_model)
    fit = tc.fit("y ~ x", data, family=family, zero_formula="~ z", zero_model=zero_model)._bound.fit
    block = Simulator(fit.spec, fit.estimates, fit.rows, 4).draw(np.arange(10, 14, dtype=np.uint64))
    estimates, converged = Fitter(fit, [], 4, EXACT).fit_block(block)
    assert converged.all()
    for index, y in enumerate(block.join_responses()):
        for name, expected in fit_response(fit.spec, fit.rows, y).estimates.coefficients.items():
            np.testing.assert_allclose(estimates.coefficients[name][index], expected[0], atol=1e-4)


@pytest.mark.parametrize(("family", "zero_model"), [MODELS[0], *MODELS[4:6]])
def test_levels_with_only_zeros_or_none_are_boundary_estimates(family, zero_model):
    data = simulate_frame(family, zero_model)
    data.loc[:7, ["g", "y"]] = "only zeros", 0
    data.loc[8:15, "g"], data.loc[8:15, "y"] = "no zeros", np.arange(2, 10)
    data.loc[16:18, ["g", "x", "z"]] = "rare", 0, 0
    data.loc[16:18, "y"] = [0, 3, 5]  # on either boundary in many replicates
    model = tc.fit("y ~ x + g", data, family=family, zero_formula="~ z + g", zero_model=zero_model)
    assert "(g = only zeros): their response never varies" in model.notes[0] and "g = no zeros" in model.notes[1]
    prediction, errors = model.predict(data.iloc[[0, 8]]), model.summary().standard_error
    assert prediction.mean[0] == 0 and prediction.zero_weight[1] < 1e-8
    assert list(errors.index[np.isinf(errors)]) == ["g[T.only zeros]", "zero: g[T.no zeros]", "zero: g[T.only zeros]"]
    assert tc.check(model, replicates=39).failed_refits == 0


def test_zero_rows_can_hold_an_identity_link_at_the_end_of_its_range():
    data = simulate_frame("gamma")
    data.loc[0, ["x", "y"]] = -8, 0  # where the line through the positive rows is negative
    model = tc.fit("y ~ x", data, family="gamma", link="identity", zero_formula="~ z")
    assert 0 < model.distribution.positive().mean[0] < 1e-6 and "end of its range" in model.notes[0]
    assert tc.check(model, replicates=19).failed_refits == 0


def test_level_without_amounts_gets_those_of_the_average_row():
    data = simulate_frame("lognormal")
    data.loc[:7, ["g", "y"]] = "only zeros", 0
    model = tc.fit("y ~ g", data, family="lognormal", zero_formula="~ 1")
    assert model.predict(data[:1]).positive().ppf(0.5) == pytest.approx(stats.gmean(data.y[data.y > 0]))
    assert "no finite estimate for 8 rows (g = only zeros)" in model.notes[0]


def test_inflation_of_zero_is_the_plain_model():
    data = simulate_frame("poisson")
    data["y"] = np.random.default_rng(0).binomial(5, special.expit(-0.5 + 0.3 * data.x))  # fewer zeros than Poisson
    model = tc.fit("y ~ x", data, family="poisson", zero_formula="~ 1", zero_model="inflated")
    assert model.loglik == pytest.approx(tc.fit("y ~ x", data, family="poisson").loglik, abs=1e-6)
    assert "extra zero is 0, on its boundary" in model.notes[0]
    report = tc.check(model, replicates=39)
    assert report.failed_refits == 0 and report.checks["zeros"].flagged and not report.checks["zeros"].is_high


@pytest.mark.parametrize("family", ["gamma", "poisson"])
def test_replicates_count_the_same_exceedances_with_and_without_curves(family):
    model = tc.fit("y ~ x", simulate_frame(family), family=family, zero_formula="~ z")
    scheme = RefitBootstrap(model._bound.fit, [])
    scheme.prepare(8)
    statistic_set = StatisticSet(StatisticContext(scheme, {"90%": tc.Quantile(0.9), "99%": tc.Quantile(0.99)}))
    first, second = (statistic_set.simulate(np.arange(8, dtype=np.uint64), flag) for flag in (True, False))
    np.testing.assert_array_equal(first.tested, second.tested)


@pytest.mark.parametrize(
    ("response", "family", "zero_model", "expected"),
    [
        ("cost", "gamma", "hurdle", -29760.3495058),
        ("visits", "poisson", "hurdle", -15517.2494140),
        ("visits", "negative_binomial", "hurdle", -12306.5227108),
        ("visits", "poisson", "inflated", -15517.7795936),
        ("visits", "negative_binomial", "inflated", -12315.5997818),
    ],
)
def test_likelihood_on_the_rand_data_matches_glmmtmb(response, family, zero_model, expected):
    """The values are those of `python -m benchmarks.zeros peers`."""
    options = {"family": family, "zero_formula": "~ age + health", "zero_model": zero_model}
    assert tc.fit(f"{response} ~ age + health", tc.demo_data(), **options).loglik == pytest.approx(expected, abs=1e-6)


def test_report_names_the_part_at_fault_and_its_call_corrects_it():
    data = simulate_frame("gamma", row_count=1500)
    report = tc.check(tc.fit("y ~ x + z", data, family="gamma", zero_formula="~ x"))
    assert get_cause(report).code is Code.ZERO_TREND and get_findings(report)[Code.FAULTY_PARTS].names == ("zeros",)
    corrected = tc.check(run_next_call(report, data), replicates=99)
    assert corrected.verdict == "no_misfit_found" and "zeros" not in corrected.checks

    data = simulate_frame("lognormal", row_count=1500)
    for zero_formula, parts in [("~ z", ("amounts",)), ("~ 1", ("zeros", "amounts"))]:
        report = tc.check(tc.fit("y ~ x + z", data, family="gamma", zero_formula=zero_formula), replicates=99)
        assert get_findings(report)[Code.FAULTY_PARTS].names == parts


def test_excess_zeros_lead_to_a_zero_formula_but_overdispersion_does_not():
    data = simulate_frame("poisson", "inflated", 1500)
    report = tc.check(tc.fit("y ~ x", data, family="poisson"), replicates=39)
    assert str(report).endswith('Next: tc.fit("y ~ x", data, family="poisson", zero_formula="~ x")')
    data["y"] = tc.NegativeBinomial(np.exp(1 + 0.4 * data.x), 1).rvs(rng=0)
    assert 'zero_formula="' not in str(tc.check(tc.fit("y ~ x", data, family="poisson"), replicates=39))


def test_validation_rows_test_the_share_of_zeros():
    model = tc.fit("y ~ x", simulate_frame("gamma", row_count=1500), family="gamma", zero_formula="~ z")
    new = simulate_frame("gamma", row_count=1500, seed=1)
    assert tc.check(model, validation=new, replicates=99).verdict == "no_misfit_found"
    report = tc.check(model, validation=new.assign(y=new.y * (new.g != "a")), replicates=99)
    assert get_cause(report).code is Code.ZEROS and get_findings(report)[Code.FAULTY_PARTS].names == ("zeros",)


def test_calibration_uses_the_positive_rows():
    data = simulate_frame("lognormal", row_count=1000)
    model = tc.calibrate(tc.fit("y ~ x", data, family="gamma", zero_formula="~ z"))
    amounts = tc.calibrate(tc.fit("y ~ x", data, family="gamma", positive_only=True))
    np.testing.assert_allclose(model.predict(data).positive().ppf(0.999), amounts.predict(data).ppf(0.999), 1e-5)
    assert model.predict(data).cdf(0).sum() == pytest.approx(np.sum(data.y == 0))
    for positive_only in (False, True):
        assert tc.check(model, replicates=19, positive_only=positive_only, layers=[(5, 20)]).failed_refits == 0


def test_compare_and_auto_choose_between_tweedie_and_two_parts():
    data = simulate_frame("gamma", row_count=800)
    model = tc.fit("y ~ x + z", data, family="auto")
    assert model.zero_model == "hurdle" and list(model.zero_coefficients.index) == ["Intercept", "x", "z"]
    data["y"] = tc.Tweedie(np.exp(1 + 0.4 * data.x), 2, 1.5).rvs(rng=0)
    comparison = tc.compare("y ~ x + z", data, families=["tweedie", "gamma+hurdle"], replicates=19)
    assert comparison.recommended.family == "tweedie" and "two-part gamma" in get_unwrapped_text(comparison)


def test_auto_weighs_hurdle_and_inflated_counts():
    data = simulate_frame("poisson", "inflated", 1000)
    comparison = tc.compare("y ~ x", data, zero_formula="~ z", replicates=19)
    assert len(comparison.models) == 4 and comparison.recommended is comparison.models["poisson+inflated"]
    x = sm.add_constant(data[["x", "z"]])
    model = tc.fit_matrix(x, data.y, family="auto")
    assert model.zero_model and model.predict(x).cdf(0).mean() == pytest.approx(np.mean(data.y == 0), abs=0.01)


def test_matrix_model_is_saved_and_reported(tmp_path):
    data = simulate_frame("gamma")
    x, z = sm.add_constant(data.x), sm.add_constant(data.z)
    model = tc.fit_matrix(x, data.y, family="gamma", zero_matrix=z)
    model.save(tmp_path / "model.tailcheck")
    for copy in (tc.load(tmp_path / "model.tailcheck"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict(x, zero_matrix=z).mean, model.distribution.mean)
    with pytest.raises(tc.InputError, match="needs the rows' zero_matrix"):
        model.predict(x)
    low, high = model.predict(x[:5], zero_matrix=z[:5]).interval("cdf", 0)
    expected = sm.Logit(1.0 * (data.y == 0), z).fit(disp=False).get_prediction(z[:5]).conf_int()
    np.testing.assert_allclose(np.column_stack([low, high]), expected, atol=0.02)
    report = pickle.loads(pickle.dumps(tc.check(model, replicates=19)))
    assert json.loads(report.to_json())["model"]["zero_coefficients"] == model.zero_coefficients.to_dict()
    assert "zero_trend" in report.to_html() and "quantile" in str(tc.reference_behavior(model, replicates=39))


def test_command_line_takes_both_flags(tmp_path, capsys):
    simulate_frame("poisson", "inflated").to_csv(tmp_path / "visits.csv", index=False)
    arguments = ["check", str(tmp_path / "visits.csv"), "--formula", "y ~ x", "--family", "poisson"]
    assert cli.main([*arguments, "--zero-formula", "~ z", "--zero-model", "inflated", "--replicates", "19"]) == 0
    assert "zero-inflated Poisson" in capsys.readouterr().out
    assert cli.main([*arguments, "--zero-model", "inflated"]) == 2
    assert "--zero-formula" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zero_formula": None}, "model them with zero_formula"),
        ({"zero_formula": None, "zero_model": "hurdle"}, "needs the predictors of the zeros"),
        ({"zero_formula": "~ y"}, "response"),
        ({"zero_model": "mixture"}, "must be 'hurdle' or 'inflated'"),
        ({"zero_model": "inflated"}, "no zeros of its own"),
        ({"positive_only": True}, "leaves out the zeros"),
        ({"family": "gaussian"}, "negative values"),
        ({"truncated_below": 0.01}, "no zeros to model"),
        ({"family": "tweedie", "weights": "t"}, "would depend on the weight"),
        ({"family": "tweedie", "zero_model": "inflated", "dispersion": "pearson"}, "no Pearson estimate"),
        ({"formula": "I(1.5 * (y > 0)) ~ x"}, "nothing to model but the zeros"),
        ({"formula": "I(y * (y == y.max())) ~ x"}, "positive in 1 row"),
    ],
)
def test_combinations_that_define_no_model_are_refused(options, message):
    defaults = {"formula": "y ~ x", "data": simulate_frame("gamma"), "family": "gamma", "zero_formula": "~ z"}
    with pytest.raises(tc.InputError, match=message):
        tc.fit(**defaults | options)


def test_inflated_refits_converge_when_the_counts_have_no_extra_zeros():
    """Most refits take the logit to minus infinity, and some separate one zero at the edge of the predictors."""
    kind = create_kind("poisson", zero_formula="~ x1 + x2", zero_model="inflated")
    assert tc.check(kind.fit_simulated(5_000), replicates=39).failed_refits == 0
