"""The sparse refits of Poisson models near a mean of 0 give the results of the general solver."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from tailcheck.fitting import refit
from tailcheck.fitting.estimation import estimate_parameters
from tailcheck.fitting.sparse_poisson import SparsePoisson
from tailcheck.numerics.matrix import Matrix
from tailcheck.numerics.sparse_rows import create_sparse_rows
from tailcheck.numerics.table import EXACT


def create_counts(link, level_count, row_count=400):
    rng = np.random.default_rng(level_count)
    levels = np.minimum(rng.geometric(4 / level_count, row_count), level_count)
    data = pd.DataFrame({"x": rng.uniform(size=row_count), "g": levels.astype(str)})
    data["h"], data["year"] = rng.choice(list("abcde"), row_count), rng.integers(2000, 2025, row_count)
    data["duration"], data["base"] = rng.uniform(0.2, 3, row_count), rng.uniform(0, 0.1, row_count)
    eta = 0.5 * data.x + 0.05 * (levels % 4)
    return data.assign(y=rng.poisson(eta if link == "identity" else 3 * eta**2))


@pytest.mark.parametrize("link", ["identity", "sqrt"])
@pytest.mark.parametrize(
    "formula, level_count, options",
    [
        ("y ~ x", 5, {}),
        ("y ~ x + g + h", 25, {}),
        ("y ~ x + year + g", 25, {"exposure": "duration"}),
        ("y ~ x + g", 70, {"offset": "base"}),
    ],
)
def test_sparse_refits_equal_those_of_the_general_solver(link, formula, level_count, options, monkeypatch):
    model = tc.fit(formula, create_counts(link, level_count), family="poisson", link=link, **options)
    fits, blocks, create_sparse_poisson, refit_block = [], [], refit.create_sparse_poisson, SparsePoisson.refit

    def record_fit(fit, *arguments):
        fits.append(fit)
        return create_sparse_poisson(fit, *arguments)

    def record_block(solver, block):
        coefficients, converged = refit_block(solver, block)
        blocks.append((block, coefficients.copy(), converged.copy()))
        return coefficients, converged

    monkeypatch.setattr(refit, "create_sparse_poisson", record_fit)
    monkeypatch.setattr(SparsePoisson, "refit", record_block)
    tc.check(model, replicates=39, n_jobs=1)
    fit, (block, coefficients, converged) = fits[0], blocks[0]
    expected, is_solved = estimate_parameters(fit.spec, fit.rows, block, fit.estimates.repeat(len(block)), EXACT)
    assert converged.all() and is_solved.all()
    assert np.abs(fit.rows.matrix.times(coefficients - expected.location)).max() < 1e-6


def test_sparse_rows_span_the_columns_with_one_nonzero_per_variable():
    rng = np.random.default_rng(0)
    codes, unrelated_codes = rng.integers(0, 12, 200), rng.integers(0, 3, 200)
    matrix = Matrix(np.linalg.qr(np.column_stack([rng.normal(size=200), np.eye(12)[codes]])).Q)
    design = create_sparse_rows(matrix, [codes, unrelated_codes], max_width=2)
    rebuilt = np.zeros((200, 13))
    np.add.at(rebuilt, (np.arange(200)[:, None], design.columns), design.values)
    np.testing.assert_allclose(rebuilt, matrix.dense @ design.transform, atol=1e-12)
    assert np.linalg.matrix_rank(rebuilt) == 13
    assert create_sparse_rows(matrix, [unrelated_codes], max_width=2) is None
