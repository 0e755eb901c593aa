"""Fits and refits whose optimum lies on a limit of the link's range."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import tailcheck as tc
from tailcheck.fitting.refit import Fitter
from tailcheck.numerics.quadratic_programs import solve_quadratic_programs

CASES = [
    ("poisson", "identity"), ("poisson", "sqrt"), ("negative_binomial", "identity"), ("negative_binomial", "sqrt"),
    ("binomial", "identity"), ("binomial", "log"),
]  # fmt: skip


def create_sparse_counts(family, row_count, level_count):
    """A convex mean, so that a linear fit reaches 0, and rare levels that are all zeros."""
    rng = np.random.default_rng(row_count + level_count)
    levels = np.minimum(rng.geometric(min(4 / level_count, 1), row_count), level_count)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "g": levels.astype(str)})
    mean = 0.3 * np.exp(0.8 * data.x + rng.normal(0, 0.7, level_count + 1)[levels])
    dispersion = 0.7 if family == "negative_binomial" else 1e-9
    counts = (
        rng.binomial(1, mean / (0.3 + mean))
        if family == "binomial"
        else rng.poisson(mean * rng.gamma(1 / dispersion, dispersion, row_count))
    )
    return data.assign(y=counts), pd.get_dummies(data, dtype=float).to_numpy()


def assert_optimal(x, y, mean, family, link, dispersion=0.0):
    """The Karush-Kuhn-Tucker conditions: multipliers of the rows at a limit, none negative, cancel the gradient."""
    is_low, is_high = mean < 1e-8, (mean > 1 - 1e-8) & (family == "binomial")
    mean = np.clip(mean, 1e-13, 1 - 1e-13 if family == "binomial" else np.inf)
    slope = {"identity": 1.0, "sqrt": 2 * np.sqrt(mean), "log": mean}[link]
    variance = mean * (1 - mean) if family == "binomial" else mean * (1 + dispersion * mean)
    gradient = x.T @ ((y - mean) * slope / variance)
    normals = np.vstack([x[is_low], -x[is_high], np.zeros(x.shape[1])])
    assert optimize.nnls(normals.T, -gradient)[1] < 1e-4


@pytest.mark.parametrize("size, constraint_count", [(1, 3), (4, 0), (4, 60), (40, 150)])
def test_quadratic_programs_satisfy_the_optimality_conditions(size, constraint_count):
    rng = np.random.default_rng(size)
    roots, gradients = rng.normal(size=(6, size, size + 2)), 5 * rng.normal(size=(6, size))
    normals = np.repeat(rng.normal(size=(constraint_count, size)), 2, axis=0)  # each twice, so that some are dependent
    limits = -rng.uniform(size=(6, len(normals))) * (rng.uniform(size=len(normals)) < 0.9)
    curvatures = roots @ roots.mT
    curvatures[5] *= -1
    steps = solve_quadratic_programs(curvatures, gradients, normals, limits, 1e-11)
    assert np.isnan(steps[5]).all()
    for curvature, gradient, limit, step in zip(curvatures[:5], gradients, limits, steps, strict=False):
        slack = normals @ step - limit
        assert slack.min(initial=0) > -1e-10
        active = np.vstack([normals[slack < 1e-9], np.zeros(size)])
        assert optimize.nnls(active.T, curvature @ step - gradient)[1] < 1e-8


@pytest.mark.parametrize("family, link", CASES)
@pytest.mark.parametrize("row_count, level_count", [(300, 1), (300, 25), (600, 70), (4000, 1)])
def test_fits_and_refits_of_sparse_counts_are_optimal(family, link, row_count, level_count, monkeypatch):
    data, x = create_sparse_counts(family, row_count, level_count)
    model = tc.fit("y ~ x + g" if level_count > 1 else "y ~ x", data, family=family, link=link)
    dispersion = model.dispersion if family == "negative_binomial" else 0.0
    assert_optimal(x, data.y.to_numpy(), model.predict(data).mean, family, link, dispersion)

    blocks, fit_block = [], Fitter.fit_block

    def record_block(fitter, block):
        blocks.append((fitter.fit, block, fit_block(fitter, block)))
        return blocks[-1][2]

    monkeypatch.setattr(Fitter, "fit_block", record_block)
    assert tc.check(model, replicates=39).failed_refits == 0
    for fit, block, (estimates, converged) in blocks:
        assert converged.all()
        with np.errstate(all="ignore"):
            refits = fit.spec.build_distribution(fit.rows, estimates)
        dispersions = refits.dispersion if family == "negative_binomial" else np.zeros(len(block))
        design = fit.rows.matrix.get_dense_rows(np.arange(len(fit.rows)))
        for y, mean, dispersion in zip(block.join_responses(), refits.mean, dispersions, strict=True):
            assert_optimal(design, y, mean, family, link, dispersion)
    assert blocks


@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_one_factor_gives_the_means_of_its_levels(link):
    data = create_sparse_counts("poisson", 300, 25)[0]
    means = data.groupby("g").y.transform("mean")
    model = tc.fit("y ~ g", data, family="poisson", link=link)
    assert (means == 0).any()
    np.testing.assert_allclose(model.predict(data).mean, means, rtol=1e-7, atol=0)
    assert model.loglik == pytest.approx(stats.poisson(means).logpmf(data.y).sum(), abs=1e-7)


def test_rows_at_the_limit_do_not_inflate_a_tweedie_dispersion():
    data = create_sparse_counts("poisson", 120, 25)[0]
    data["y"] = np.random.default_rng(0).gamma(data.y)
    corrected, uncorrected = (
        tc.fit("y ~ x + g", data, family="tweedie", power=1.5, link="identity", **options)
        for options in ({}, {"dispersion": "ml"})
    )
    assert 1 <= corrected.dispersion / uncorrected.dispersion < 1.5
