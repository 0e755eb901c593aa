"""The numerical routines against NumPy, SciPy and closed forms."""

import numpy as np
import pytest
from scipy import sparse, special

import tailcheck as tc
from tailcheck.distributions.count_intervals import compute_normal_tails
from tailcheck.numerics import elementary, single
from tailcheck.numerics.jit import kernel
from tailcheck.numerics.matrix import Matrix
from tailcheck.numerics.normal import compute_normal_quantiles
from tailcheck.numerics.order_statistics import select_order_statistics, sort_with_order
from tailcheck.numerics.roots import find_roots
from tailcheck.numerics.table import TOLERANCE, Axis, Table


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_elementary_functions_hold_over_all_doubles(name):
    rng = np.random.default_rng(0)
    magnitudes = np.concatenate([10 ** rng.uniform(-323, 308, 20_000), rng.uniform(0, 760, 20_000), rng.random(20_000)])
    x = np.concatenate([magnitudes, -magnitudes, [0, 1, -1, np.inf, -np.inf, np.nan, 708, -708]])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(getattr(elementary, name)(x), getattr(np, name)(x), rtol=1e-15, atol=0)


@pytest.mark.parametrize("name", ["exp", "expm1", "log"])
def test_single_precision_functions(name):
    rng, function = np.random.default_rng(0), getattr(single, name)
    x = 10 ** rng.uniform(-37, 38 if name == "log" else np.log10(87), 50_000)
    x = np.concatenate([x, rng.uniform(0.3, 3, 50_000)]).astype(np.float32)
    x = x if name == "log" else np.concatenate([x, -x])

    def evaluate(values, out):
        for i in range(values.size):
            out[i] = function(values[i])

    out = np.empty_like(x)
    kernel(evaluate)(x, out)
    np.testing.assert_allclose(out, getattr(np, name)(x.astype(float)), rtol=3e-7, atol=0)


@pytest.mark.parametrize("size", [1, 7, 8, 1001])
def test_normal_scores_in_both_tails(size):
    rng = np.random.default_rng(size)
    tail, sign = 0.5 * np.exp(-45 * rng.random(size) ** 3), rng.choice([-1, 1], size)
    lower_tail, upper_tail, out = np.where(sign < 0, tail, 1 - tail), np.where(sign < 0, 1 - tail, tail), np.empty(size)
    kernel(lambda lower, upper, out: compute_normal_quantiles(lower, upper, out.size, out))(lower_tail, upper_tail, out)
    np.testing.assert_allclose(out, -sign * special.ndtri(tail), rtol=0, atol=1e-10)


def test_normal_tails_keep_their_digits():
    scores = np.linspace(-12, 12, 5_001)
    np.testing.assert_allclose(compute_normal_tails(scores), special.ndtr(-scores), rtol=1e-10, atol=1e-23)
    np.testing.assert_equal(compute_normal_tails(np.array([np.nan, np.inf, -np.inf])), [np.nan, 0, 1])


@pytest.mark.parametrize("rows, columns, replicates", [(3, 1, 1), (17, 2, 5), (531, 7, 4), (1100, 13, 6)])
def test_products_of_any_shape(rows, columns, replicates):
    rng = np.random.default_rng(rows)
    dense, sparse_part = rng.normal(size=(rows, columns)), sparse.random_array((rows, 4), density=0.3, rng=rng)
    matrix, expected_matrix = Matrix(dense, sparse_part), np.hstack([dense, sparse_part.toarray()])
    coefficients, values = rng.normal(size=(replicates, columns + 4)), rng.normal(size=(replicates, rows))
    np.testing.assert_allclose(matrix.times(coefficients), coefficients @ expected_matrix.T, atol=1e-12)
    np.testing.assert_allclose(
        matrix[1:].transposed_times(values[:, 1:]), values[:, 1:] @ expected_matrix[1:], atol=1e-11
    )
    rounded = matrix.to_single()[1:]
    np.testing.assert_allclose(rounded.times(coefficients), coefficients @ expected_matrix[1:].T, atol=1e-5)
    np.testing.assert_allclose(
        rounded.transposed_times(values[:, 1:].astype(np.float32)), values[:, 1:] @ expected_matrix[1:], atol=1e-4
    )


@pytest.mark.parametrize("variables", [1, 2, 3])
@pytest.mark.parametrize("last_shape", [(6, 1), (6, 700), (6, 14)], ids=["by replicate", "by cell", "in runs"])
def test_a_table_equals_its_function_on_and_off_the_grid(variables, last_shape):
    def compute_exact(*points):
        return np.sin(sum((k + 1) * x for k, x in enumerate(points)) / 3) + np.abs(points[0] - 0.1) ** 0.5

    rng = np.random.default_rng(variables)
    points = [rng.uniform(-3, 3, shape) for shape in [(6, 700)] * (variables - 1) + [last_shape]]
    points[-1] = points[-1].repeat(50, axis=1) if last_shape == (6, 14) else points[-1]
    table = Table(compute_exact, [Axis(-2.5, 2.5, 0.25)] * variables)
    for _ in ("first call", "cached"):
        np.testing.assert_allclose(table(*points), compute_exact(*points), rtol=0, atol=10 * TOLERANCE)


def test_roots_are_accurate_or_clamped_to_the_limits():
    cubes = np.array([-27.0, 0.001, 8.0, 1e6])
    roots = find_roots(lambda x, indices: x**3 - cubes[indices], np.ones(4), 1.0, (-10, 10), 1e-13)
    np.testing.assert_allclose(roots, [-3, 0.1, 2, 10], rtol=1e-10)


@pytest.mark.parametrize(
    "failing_function",
    [lambda x: x * np.nan, lambda x: np.where(x < 0, -1.0, np.where(x < 0.4, np.nan, 1.0)), lambda x: -np.ones_like(x)],
    ids=["NaN at the start", "NaN inside the bracket", "no root"],
)
def test_a_failed_root_raises_or_is_nan(failing_function):
    def compute_residual(x, indices):
        return np.where(indices == 0, x - 2, failing_function(x))

    arguments = compute_residual, np.full(2, 0.5), 1.0, (-np.inf, np.inf), 1e-12
    with pytest.raises(tc.FitError, match="1 of 2 equations"):
        find_roots(*arguments)
    np.testing.assert_allclose(find_roots(*arguments, on_failure="nan"), [2, np.nan])


def test_poisson_binomial_is_immutable():
    probabilities = np.array([0.5, 0.25])
    distribution = tc.PoissonBinomial(probabilities)
    probabilities[0] = 0.9
    with pytest.raises(AttributeError):
        distribution.mean = 2.0
    assert (distribution.mean, distribution.pmf(2)) == pytest.approx((0.75, 0.125))


@pytest.mark.parametrize("size", [50, 30_000])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_partial_sorts_equal_whole_ones(size, scale):
    rng = np.random.default_rng(size)
    values = scale * rng.normal(size=(3, size))
    values[1], values[2] = values[1].round(1), scale + values[2] * 1e-12
    for row in values:
        ordered, order = sort_with_order(row)
        np.testing.assert_array_equal([ordered, row[order]], [np.sort(row)] * 2)
        np.testing.assert_array_equal(np.sort(order), np.arange(size))
    values = values.astype(np.float32)
    values[0, :3] = np.nan, np.inf, -np.inf
    indices = np.sort(np.column_stack([rng.integers(0, size, (3, 40)), [[0, size - 2, size - 1]] * 3]))
    expected = np.take_along_axis(np.sort(values), indices, axis=1)
    np.testing.assert_array_equal(select_order_statistics(values, indices), expected)
