"""Every family's derivatives against numerical ones, and its closed forms against the general path."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import tailcheck as tc
from benchmarks import simulated
from tailcheck.api.model import get_bound_model
from tailcheck.bootstrap.schemes import RefitBootstrap
from tailcheck.distributions.sample import Sample
from tailcheck.families import FAMILIES, LOCATION, Parameter
from tailcheck.fitting.estimation import estimate_parameters
from tailcheck.fitting.likelihood import Likelihood
from tailcheck.fitting.solver import maximise
from tailcheck.models.links import LINKS
from tailcheck.models.observation import ObservationScheme, ZeroTruncation
from tailcheck.models.rows import Rows
from tailcheck.models.spec import ModelSpec, Predictor
from tailcheck.numerics.table import EXACT, Axis, Tables

CASES = [
    pytest.param(family, link, scheme, scaled, id=f"{name}-{link}-{type(scheme).__name__}{'-scaled' * scaled}")
    for name, family in FAMILIES.items()
    for link in family.links
    for scheme in [ObservationScheme(), ZeroTruncation()][: 1 + family.has_zero_atom]
    for scaled in (False, True)
]


@pytest.mark.parametrize("family, link, scheme, scaled", CASES)
def test_score_and_information_equal_numerical_derivatives(family, link, scheme, scaled):
    parameters = [Parameter(LOCATION, link), *family.adapt_parameters(np.array([1.0, 3.0]))]
    spec = ModelSpec(family, {p.name: Predictor(p) for p in parameters}, 1, scheme, response_unit=1.0 + 6 * scaled)
    columns = {"size": 6.0} if family.weight_role == "trials" else {}
    if scaled and family.weight_role == "precision":
        columns |= {"weights": 0.7, "exposure": 1.3}
    values = {LOCATION: 0.6} | {p.name: p.start for p in parameters[1:]}
    # Away from the start, which may be a special point of the family.
    etas = {name: spec.predictors[name].apply_link(np.full((1, 1), value)) + 0.05 for name, value in values.items()}

    def evaluate(y, name=LOCATION, step=0.0):
        rows = Rows({}, {role: np.full(y.size, value) for role, value in columns.items()})
        point = etas | {name: etas[name] + step}
        return spec.build_likelihood(rows, point | {LOCATION: np.tile(point[LOCATION], y.size)})

    def differentiate(function, name):
        return (
            8 * (function(name, 1e-4) - function(name, -1e-4)) - function(name, 2e-4) + function(name, -2e-4)
        ) / 12e-4

    with np.errstate(all="ignore"):
        distribution = evaluate(np.ones(1)).distribution.map_parameters(lambda array: array.reshape(-1))
        if distribution.discrete:
            y = np.arange(float(not scheme.is_exact), min(float(np.max(distribution.upper_bound)), 80) + 1)
            masses = np.exp(distribution.logpdf(y))
        else:  # the trapezoid rule in log y, or in y itself on the real line
            low, high = distribution.positive().ppf(1e-13).item(), distribution.isf(1e-15).item()
            is_real = distribution.support.low < 0
            y = np.linspace(-high, high + 1, 1500) if is_real else np.geomspace(low, high, 1500)
            masses = np.exp(distribution.logpdf(y)) * (y[1] - y[0] if is_real else y * np.log(y[1] / y[0]))
            if distribution.log_zero_probability is not None:
                y, masses = np.append(0, y), np.append(distribution.zero_probability, masses)
        sample, cells = Sample(y[None].copy()), evaluate(y)
        for name, score in zip(values, cells.compute_scores(sample, list(values)), strict=True):
            expected = differentiate(lambda *shift: evaluate(y, *shift).distribution.compute_log_density(sample), name)
            np.testing.assert_allclose(score, expected, rtol=1e-6, atol=1e-6, err_msg=name)
        slopes = differentiate(lambda *shift: evaluate(y, *shift).compute_scores(sample, [LOCATION])[0], LOCATION)
        assert masses.sum() == pytest.approx(1, abs=1e-8)
        np.testing.assert_allclose(cells.compute_information(), -slopes[0] @ masses, rtol=1e-6)


@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian"])
@pytest.mark.parametrize("adjustment", [0.0, 0.1])
def test_closed_form_dispersion_equals_the_general_path(family, adjustment):
    weights = None if family == "lognormal" else np.linspace(0.2, 3, 150)
    model = tc.fit_matrix(
        *simulated.draw_dataset(family, 150, 3, 0), **simulated.get_fit_options(family), weights=weights
    )
    fit = get_bound_model(model).fit
    fit = replace(fit, rows=replace(fit.rows, score_adjustments={"dispersion": np.full(150, adjustment)}))
    closed, converged = estimate_parameters(fit.spec, fit.rows, fit.block, fit.estimates, Tables(1e6))
    likelihood = Likelihood(fit.spec, fit.rows, fit.block, fit.estimates, EXACT, fit.spec.estimated)
    with np.errstate(all="ignore"):
        general, also_converged = maximise(likelihood, likelihood.pack(fit.estimates) + 0.1)
    assert converged[0] and also_converged[0]
    np.testing.assert_allclose(likelihood.pack(closed), general, atol=1e-6)


def test_a_table_is_not_shared_between_sets_of_weights():
    x, y = simulated.draw_dataset("gamma", 60, 2, 0)
    weights = np.r_[0.001, np.ones(59) * 2]
    scheme = RefitBootstrap(get_bound_model(tc.fit_matrix(x, y, family="gamma", weights=weights)).fit, [])
    scheme.prepare(999)
    scheme.simulate_block(np.arange(8, dtype=np.uint64))
    [(_, distribution, _)] = scheme.refit_without_row(0)
    expected = tc.fit_matrix(x[1:], y[1:], family="gamma", weights=weights[1:]).distribution.dispersion
    np.testing.assert_allclose(distribution.dispersion[0], expected, rtol=1e-8)


def test_a_table_refuses_a_function_that_can_hold_values_outside_its_key():
    shift = 1.0
    for function in (lambda x: x + shift, tc.Gamma(1, 1).cdf, special.ndtr):
        with pytest.raises(TypeError, match="module-level"):
            Tables(1e9).get(function, (Axis(0, 1, 0.5),))


def test_a_singular_hessian_is_an_error(monkeypatch):
    model = tc.fit_matrix(*simulated.draw_dataset("poisson", 60, 2, 0), family="poisson")
    monkeypatch.setattr(Likelihood, "compute_derivatives", lambda self, theta, *_: (theta, np.zeros((1, 2, 2))))
    with pytest.raises(tc.FitError, match="singular"):
        tc.check(model, replicates=19)


def test_probit_and_inverse_squared_links_keep_their_digits():
    eta = np.linspace(-24, 24, 1_001)
    probit = LINKS["probit"](eta)
    np.testing.assert_allclose([probit.value, probit.complement], special.ndtr([eta, -eta]), rtol=1e-12)
    eta = np.append(np.logspace(-300, 300, 1_001), [0, -1, np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(LINKS["inverse_squared"](eta).value, 1 / np.sqrt(eta), rtol=1e-15)
