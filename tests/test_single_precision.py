"""Refits whose first steps are in single precision equal fresh fits in double precision."""

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance
from test_fit import assert_refits_equal_fresh_fits

import tailcheck as tc
from benchmarks import simulated
from tailcheck.api.model import get_bound_model
from tailcheck.fitting.estimation import build_likelihood, estimate_parameters
from tailcheck.fitting.joint_likelihood import create_joint_expansion
from tailcheck.fitting.likelihood import Likelihood
from tailcheck.fitting.local_likelihood import create_expansion
from tailcheck.fitting.refit import Simulator
from tailcheck.numerics.table import EXACT

FAMILIES = ["gamma", "inverse_gaussian", "tweedie", "poisson"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["weights", "rare levels", "sparse levels", "leverage", "huge unit", "tiny unit"])
def test_awkward_designs(family, case):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 900, 3)
    options, unit = simulated.get_fit_options(family), 1.0
    if family != "poisson":  # a bias correction stops at a fraction of a standard error, which is coarser
        options["dispersion"] = "ml"
    if case == "weights" and family == "poisson":
        options["exposure"] = np.exp(rng.normal(0, 2, 900))
        eta = eta + np.log(options["exposure"])
    elif case == "weights":
        options["weights"] = np.exp(rng.normal(0, 2, 900))
    elif case.endswith("levels"):
        codes = np.minimum(np.arange(900) // 6, 10 if case == "rare levels" else 50)
        x = np.column_stack([x, codes[:, None] == np.arange(codes.max())])
    elif case == "leverage":
        x[0, 1] = 300
        eta = 1 + 0.3 * x[:, 2]
    elif family == "poisson":
        eta = eta + (20 if case == "huge unit" else -3)
    else:
        unit = 1e45 if case == "huge unit" else 1e-45
    y = unit * simulated.draw_response(rng, family, eta, options.get("weights", 1.0))
    assert_refits_equal_fresh_fits(x, y, replicates=19, **options)


@pytest.mark.parametrize("family, power", [("gamma", 2), ("inverse_gaussian", 3), ("tweedie", 1.5)])
@pytest.mark.parametrize("anchor_distance", [1e-3, 0.2], ids=["extrapolated", "recomputed"])
def test_anchored_deviances_equal_those_of_scikit_learn(family, power, anchor_distance):
    x, y = simulated.draw_dataset(family, 1_001, 3, 1)
    options = {"family": family, "dispersion": "ml", "power": power if family == "tweedie" else None}
    fit = get_bound_model(tc.fit_matrix(x, y, **options)).fit
    block = Simulator(fit.spec, fit.estimates, fit.rows, 5).draw(np.arange(5, dtype=np.uint64))
    maximisers = estimate_parameters(fit.spec, fit.rows, block, fit.estimates.repeat(5), EXACT)[0].location
    expansion = create_expansion(fit.spec, fit.rows, fit.estimates, fit.information_weights, block.tiles)
    likelihood, indices = expansion.bind(block), np.array([0, 3, 4])  # the others have no anchor
    for _ in range(3):
        anchors = maximisers[indices] + anchor_distance / fit.rows.matrix.compute_column_maxima()
        likelihood.select_replicates(indices).compute_gradient(anchors, None, False)
    is_extrapolated = np.isfinite(likelihood.anchors.extrapolate_deviances(maximisers, expansion.max_changes))
    assert np.flatnonzero(is_extrapolated).tolist() == (indices.tolist() if anchor_distance < 0.1 else [])
    pairs = zip(block.join_responses(), np.exp(fit.rows.matrix.times(maximisers)), strict=True)
    expected = np.array([y.size * mean_tweedie_deviance(*pair, power=power) for pair in pairs])
    np.testing.assert_allclose(
        likelihood.sum_deviance(maximisers) * fit.distribution.dispersion.flat[0], expected, rtol=1e-7
    )


@pytest.mark.parametrize("family", FAMILIES[:3])
@pytest.mark.parametrize("dispersion", [1e-8, 4e-3, 5.0])
def test_narrow_and_wide_distributions(family, dispersion):
    x, y = simulated.draw_dataset(family, 400, 3, 0, dispersion=dispersion)
    assert_refits_equal_fresh_fits(x, y, replicates=19, **simulated.get_fit_options(family))


@pytest.mark.parametrize("case", ["plain", "weights", "huge unit", "narrow", "wide"])
@pytest.mark.parametrize("parts", ["dispersion", "zero"])
@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian", "lognormal"])
def test_several_predictors(family, parts, case):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 600, 3)
    options = {f"{part}_matrix": x[:, :2] for part in parts.split()} | {"family": family, "dispersion": "ml"}
    if case == "weights":
        options["weights"] = np.exp(rng.normal(size=600))
    dispersion = {"narrow": 2e-3, "wide": 5.0}.get(case, 0.5)
    y = simulated.draw_response(rng, family, eta, options.get("weights", 1.0), dispersion)
    y *= (1e45 if case == "huge unit" else 1.0) * (rng.random(600) > 0.4 * ("zero" in parts))
    assert_refits_equal_fresh_fits(x, y, replicates=19, **options)


@pytest.mark.parametrize(
    "family, part, shift",
    [
        *(
            (family, part, 0)
            for family in ("gamma", "inverse_gaussian", "lognormal")
            for part in ("dispersion", "zero")
        ),
        ("gaussian", "dispersion", 500),
        *(("poisson", "zero", shift) for shift in (-2, 0, 3)),
        *(("negative_binomial", part, shift) for part in ("dispersion", "zero", None) for shift in (-1, 1, 8)),
    ],
)
def test_joint_gradient_equals_that_in_double_precision(family, part, shift):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 2_000, 3)
    y = simulated.draw_response(rng, family, eta + shift) * (rng.random(2_000) > 0.4 * (part == "zero"))
    fit = get_bound_model(tc.fit_matrix(x, y, family=family, **({f"{part}_matrix": x} if part else {}))).fit
    likelihood = build_likelihood(fit.spec, fit.rows, fit.block, fit.estimates, EXACT)
    joint = create_joint_expansion(likelihood, fit.block.tiles).bind(fit.block)
    theta = likelihood.pack(fit.estimates)
    curvature = likelihood.compute_derivatives(theta)[1][0]
    theta = theta + rng.normal(size=theta.shape) / np.sqrt(np.diag(curvature))
    if (
        "dispersion" in fit.spec.constants and family != "negative_binomial"
    ):  # at another value, the location's scores may differ by a factor
        theta[:, -1] = fit.estimates.coefficients["dispersion"].item()
    error = joint.compute_gradient(theta, None, False) - likelihood.compute_gradient(theta)
    assert np.abs(error / np.sqrt(np.diag(curvature))).max() < 1e-5  # in standard errors


@pytest.mark.parametrize("parts", ["", "dispersion", "zero", "dispersion zero"])
@pytest.mark.parametrize("shift, dispersion", [(0, 0.5), (0, 0.05), (5, 3.0)])
def test_negative_binomial_with_an_estimated_dispersion(parts, shift, dispersion):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 1_000, 3)
    y = simulated.draw_response(rng, "negative_binomial", eta + shift, dispersion=dispersion)
    options = {f"{part}_matrix": x[:, :2] for part in parts.split()}
    assert_refits_equal_fresh_fits(x, y, replicates=19, family="negative_binomial", dispersion="ml", **options)


@pytest.mark.parametrize(
    "family, part",
    [("gamma", "zero"), ("poisson", "zero"), ("negative_binomial", "zero"), ("gaussian", "dispersion")],
)
@pytest.mark.parametrize("case", ["exposure", "sparse levels"])
def test_several_predictors_with_exposure_or_a_large_factor(family, part, case):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 3_000, 3)
    options = {"family": family, f"{part}_matrix": x, "dispersion": "ml"}
    if case == "exposure":
        options["exposure"] = rng.uniform(0.2, 2, 3_000)
    else:
        x = np.column_stack([x, (np.arange(3_000) % 40)[:, None] == np.arange(39)])
    y = simulated.draw_response(rng, family, eta) * (rng.random(3_000) > 0.3 * (part == "zero"))
    assert_refits_equal_fresh_fits(x, y, replicates=19, **options)


@pytest.mark.parametrize("trials, shift", [(1, 0), (1, -4), (1, 5), (20, 0), (10**6, -9), (10**6, 2)])
@pytest.mark.parametrize("has_sparse_levels", [False, True])
def test_logistic_regression(trials, shift, has_sparse_levels):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 2_000, 3)
    if has_sparse_levels:
        x, shift = np.column_stack([x, (np.arange(2_000) % 40)[:, None] == np.arange(39)]), shift * (trials > 1)
    y = rng.binomial(trials, 1 / (1 + np.exp(1.3 - eta - shift)))
    assert_refits_equal_fresh_fits(x, y, replicates=19, family="binomial", trials=trials)


@pytest.mark.parametrize("power, dispersion", [(1.2, 1.0), (1.5, 0.05), (1.5, 1.5), (1.9, 3.0)])
@pytest.mark.parametrize("case", ["plain", "weights", "huge unit", "hurdle"])
def test_positive_tweedie_amounts(power, dispersion, case):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 1_000, 3)
    options = {"family": "tweedie", "power": power, "dispersion": "ml"}
    options |= {"zero_matrix": x[:, :2]} if case == "hurdle" else {"positive_only": True}
    if case == "weights":
        options["weights"] = np.exp(rng.normal(0, 0.5, 1_000))
    y = simulated.draw_compound_poisson(rng, np.exp(eta), dispersion / options.get("weights", 1.0), power)
    y *= 1e45 if case == "huge unit" else rng.random(1_000) > 0.3
    if case != "hurdle":
        options |= {"weights": options["weights"][y > 0]} if case == "weights" else {}
        x, y = x[y > 0], y[y > 0]
    assert_refits_equal_fresh_fits(x, y, replicates=19, **options)


@pytest.mark.parametrize("shift, dispersion", [(0, 0.5), (3, 0.05), (5, 3.0)])
@pytest.mark.parametrize("estimator", ["ml", "pearson"])
def test_negative_binomial_with_weights(shift, dispersion, estimator):
    rng = np.random.default_rng(0)
    x, eta = simulated.draw_design(rng, 1_000, 3)
    options = {"weights": np.exp(rng.normal(0, 0.7, 1_000))}
    y = simulated.draw_response(rng, "negative_binomial", eta + shift, options["weights"], dispersion)
    assert_refits_equal_fresh_fits(x, y, replicates=19, family="negative_binomial", dispersion=estimator, **options)


def test_positive_amounts_of_one_jump_take_few_newton_steps(monkeypatch):
    """Many replicates then have their supremum at an infinite dispersion."""
    x, y = simulated.draw_dataset("tweedie", 2_000, 3, 0, dispersion=15)
    model = tc.fit_matrix(x, y, positive_only=True, **simulated.get_fit_options("tweedie"))
    batch_sizes, compute_derivatives = [], Likelihood.compute_derivatives

    def count_call(likelihood, theta, *arguments):
        batch_sizes.append(len(theta))
        return compute_derivatives(likelihood, theta, *arguments)

    monkeypatch.setattr(Likelihood, "compute_derivatives", count_call)
    tc.check(model, replicates=39, n_jobs=1)
    assert len(batch_sizes) < 120
