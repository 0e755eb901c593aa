"""The distributions against high-precision tables, closed forms and the worked examples of the theory."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import tailcheck as tc
from benchmarks.reference_tables import (
    COLUMNS,
    DISTRIBUTIONS,
    build_distribution,
    compute_poisson_binomial_error,
    compute_scaled_error,
    read_poisson_binomial_cases,
    read_reference_rows,
)


@pytest.mark.parametrize("family", DISTRIBUTIONS)
@pytest.mark.parametrize("column", COLUMNS)
def test_reference_table(family, column):
    rows = read_reference_rows(family)
    found = getattr(build_distribution(family, rows), COLUMNS[column])(rows.y)
    assert compute_scaled_error(found, rows[column]).max() < 1e-9


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_cdf_keeps_its_relative_accuracy(family):
    rows = read_reference_rows(family).query("log_cdf > -600")
    assert compute_scaled_error(np.log(build_distribution(family, rows).cdf(rows.y)), rows.log_cdf).max() < 1e-9


@pytest.mark.parametrize("case", read_poisson_binomial_cases(), ids=lambda case: case["name"])
def test_poisson_binomial_table(case):
    assert compute_poisson_binomial_error(case) < 1e-8


def test_poisson_binomial_equals_direct_convolution_at_every_count():
    q = np.random.default_rng(0).beta(0.4, 0.6, 150)
    mass = np.ones(1)
    for chance in q:
        mass = np.convolve(mass, [1 - chance, chance])
    distribution, k = tc.PoissonBinomial(q), np.arange(151)
    np.testing.assert_allclose(distribution.pmf(k), mass, rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(distribution.cdf(k), mass.cumsum(), rtol=1e-9, atol=1e-300)
    np.testing.assert_allclose(distribution.sf(k - 1), mass[::-1].cumsum()[::-1], rtol=1e-9, atol=1e-300)
    assert distribution.pmf([-1, 2.5, 151]).tolist() == [0, 0, 0]


@pytest.mark.parametrize("size", [400, 5_000], ids=["convolved", "tilted"])
def test_poisson_binomial_tails_equal_those_of_two_binomials(size):
    distribution, k = tc.PoissonBinomial(np.repeat([0.1, 0.4], size)), np.arange(size // 3, 2 * size // 3, size // 50)
    first = np.arange(size + 1)[:, None]
    masses = stats.binom.pmf(first, size, 0.1)
    np.testing.assert_allclose(distribution.cdf(k), (masses * stats.binom.cdf(k - first, size, 0.4)).sum(0), rtol=1e-9)
    np.testing.assert_allclose(distribution.sf(k), (masses * stats.binom.sf(k - first, size, 0.4)).sum(0), rtol=1e-9)


def test_worked_gamma_residuals():
    expected = [-0.63032459374102, 0.23783161172327, 0.84466743399029]
    np.testing.assert_allclose(tc.residuals([2, 4, 6], tc.Gamma(4, 0.5)), expected, atol=1e-13)


def test_worked_exceedance_count():
    q = np.array([0.2, 0.1, 0.1, 0.05, 0.05])
    found = tc.exceedances([9, 9, 0.1, 0.2, 0.3], tc.Gamma(1, 1), -np.log(q))
    assert (found.observed, found.expected, found.variance) == (2, pytest.approx(0.5), pytest.approx(0.435))
    assert found.z == pytest.approx(2.2742941307367, abs=1e-12)
    assert (found.p_greater, found.pvalue) == pytest.approx((0.077455, 0.15491), abs=1e-12)
    assert found.ratio_interval[0] < found.ratio == pytest.approx(4)


def test_worked_comparison_of_tails():
    gamma, wald = tc.Gamma.from_moments(10, 25), tc.InverseGaussian.from_moments(10, 25)
    assert (gamma.sf(30), wald.sf(30)) == pytest.approx((0.0022917912077914, 0.0047079904466073), rel=1e-12)
    assert (gamma.skewness, wald.skewness) == pytest.approx((1, 1.5))


@pytest.mark.parametrize("distribution", [tc.Gamma, tc.InverseGaussian, tc.LogNormal, tc.Gaussian, tc.NegativeBinomial])
def test_from_moments(distribution):
    found = distribution.from_moments([10, 3], 25)
    np.testing.assert_allclose([found.mean, found.variance], [[10, 3], [25, 25]])


@pytest.mark.parametrize(
    "power, twin", [(2 - 1e-9, tc.Gamma), (2, tc.Gamma), (2 + 1e-9, tc.Gamma), (3, tc.InverseGaussian)]
)
@pytest.mark.parametrize("dispersion", [1e-3, 0.4, 6])
def test_tweedie_meets_its_neighbours(power, twin, dispersion):
    distribution, other = tc.Tweedie(2, dispersion, power), twin(2, dispersion)
    y = np.append(other.ppf([1e-9, 0.01, 0.5, 0.99, 1 - 1e-9]), 2.0)
    for method in COLUMNS.values():
        assert compute_scaled_error(getattr(distribution, method)(y), getattr(other, method)(y)).max() < 1e-6


def test_a_power_per_row_equals_each_row_alone():
    powers = [1.2, 2.0, 2.7]
    together = tc.Tweedie(3, 0.7, powers)
    np.testing.assert_allclose(together.logsf(5), [tc.Tweedie(3, 0.7, p).logsf(5) for p in powers], rtol=1e-13)
    np.testing.assert_allclose(together.rvs((40_000, 3), rng=1).var(axis=0), together.variance, rtol=0.15)


def test_truncation_is_exact_when_nearly_everything_is_zero():
    with mpmath.workdps(40):
        rate = mpmath.mpf(1e-6)
        share = -mpmath.expm1(-rate)
        beyond_one = float(1 - rate * mpmath.exp(-rate) / share)
        # At power 1.5 the jumps are exponential; here with mean 1.
        below = float(
            sum(rate**n / mpmath.factorial(n) * mpmath.gammainc(n, 0, 1e-9, True) for n in (1, 2, 3))
            / mpmath.expm1(rate)
        )
    assert tc.Poisson(1e-6).positive().sf(1) == pytest.approx(beyond_one, rel=1e-10)
    assert tc.Tweedie(1e-6, 2000, 1.5).positive().cdf(1e-9) == pytest.approx(below, rel=1e-10)
    geometric = tc.NegativeBinomial(1e-6, 1).positive()
    assert geometric.logsf(3) == pytest.approx(3 * np.log(1e-6 / (1 + 1e-6)), rel=1e-12)


@pytest.mark.parametrize("mean", [-30.0, -2.0, 1.0])
def test_positive_gaussian_is_the_truncated_normal(mean):
    distribution, twin = tc.Gaussian(mean, 4).positive(), stats.truncnorm(-mean / 2, np.inf, mean, 2)
    y = twin.ppf([0.001, 0.3, 0.999])
    np.testing.assert_allclose(distribution.cdf(y), twin.cdf(y), rtol=1e-8)
    np.testing.assert_allclose(
        [distribution.mean, distribution.variance, distribution.skewness], twin.stats("mvs"), rtol=1e-5
    )


def test_negative_binomial_reaches_poisson():
    for dispersion in (0, 1e-17):
        np.testing.assert_allclose(
            tc.NegativeBinomial(3, dispersion).logsf([0, 5, 60]), stats.poisson(3).logsf([0, 5, 60]), rtol=1e-11
        )


def test_a_randomised_residual_stays_in_its_atom_however_far_out():
    distribution = tc.Poisson(2.0)
    low, high = -special.ndtri_exp(distribution.logsf([999, 1000]))
    assert all(low <= tc.residuals([1000], distribution, rng=seed)[0] <= high for seed in range(5))
    assert -60 < tc.residuals([0], tc.Tweedie(1e4, 0.2, 1.5))[0] < -44  # log P(0) is -1000


@pytest.mark.parametrize(
    "make",
    [
        lambda: tc.Gamma(0, 1), lambda: tc.Gamma(1, -1), lambda: tc.Gamma(np.nan, 1),
        lambda: tc.Gamma([1, 2], [1, 2, 3]), lambda: tc.residuals([1.5], tc.Poisson(1)),
        lambda: tc.InverseGaussian(np.inf, 1), lambda: tc.Tweedie(1, 1, 1), lambda: tc.Tweedie(0, 1, 2.5),
        lambda: tc.LogNormal(-1, 1), lambda: tc.Gaussian(0, 0), lambda: tc.Poisson(-1), lambda: tc.Poisson(1e19),
        lambda: tc.NegativeBinomial(1, -1), lambda: tc.NegativeBinomial.from_moments(3, 2), lambda: tc.Binomial(1.1),
        lambda: tc.Binomial(0.5, 2.5), lambda: tc.PoissonBinomial([0.5, 2]), lambda: tc.Gamma(1, 1).ppf(1.5),
        lambda: tc.Gamma(1, 1).cdf(np.nan), lambda: tc.Gamma("a", 1), lambda: tc.Poisson(0).positive(),
        lambda: tc.Gamma([1, 2], 1).rvs(3), lambda: tc.residuals([0.0], tc.Gamma(1, 1)),
        lambda: tc.residuals([1, 2], tc.Gamma([1, 2, 3], 1)), lambda: tc.residuals([1], tc.Gamma(1, 1), "raw"),
    ],
)  # fmt: skip
def test_outside_the_domain(make):
    with pytest.raises(tc.InputError):
        make()
