"""Incomplete gamma and beta functions in logs, accurate arbitrarily far into the tails.

Each computes the smaller tail: a saddle-point prefactor, which does not cancel at large shapes,
times a series or a continued fraction (DLMF 8.9, 8.12 and 8.17).
"""

import math

import numpy as np

from . import jit
from .arrays import FloatArray
from .jit import (
    CHUNK_SIZE,
    allocate_scratch,
    compute_log_complement,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    kernel,
    subroutine,
)
from .simd import any_less, evaluate_lane_polynomial, load_eight, splat_eight, store

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_MAX_TERMS = 2_000_000
MAX_SERIES_X = 70.0  # below this, the series of the lower gamma tail is short


def _compute_temme_coefficients(order_count: int = 7, term_count: int = 16) -> FloatArray:
    """Taylor coefficients in eta of Temme's c_k(eta), by the recurrence of DLMF 8.12.8."""
    size = term_count + 2 * order_count + 2
    ratio = [0.0, 1.0]  # x/a - 1 as a series in eta
    for m in range(2, size + 2):
        cross = sum(j * ratio[j] * ratio[m + 1 - j] for j in range(2, m))
        ratio.append((ratio[m - 1] - cross) / (m + 1))
    reciprocal = [1.0]  # eta / (x/a - 1)
    for m in range(1, size + 1):
        reciprocal.append(-sum(ratio[j + 1] * reciprocal[m - j] for j in range(1, m + 1)))
    rows = [reciprocal[1:]]
    for _ in range(order_count - 1):
        previous = rows[-1]
        rows.append([(n + 2) * previous[n + 2] - previous[1] * rows[0][n] for n in range(len(previous) - 2)])
    return np.array([row[:term_count] for row in rows])


_TEMME_COEFFICIENTS = _compute_temme_coefficients()


@subroutine
def compute_stirling_remainder(a: float) -> float:
    """log Gamma(a + 1) - (a log a - a)."""
    if a < 15:
        return math.lgamma(a + 1) - a * math.log(a) + a
    r = 1 / (a * a)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / a
    return _HALF_LOG_2PI + 0.5 * math.log(a) + series


@subroutine
def compute_log_poisson_term(a: float, log_ratio: float) -> float:
    """log(x^a exp(-x) / Gamma(a + 1)) at x = a exp(log_ratio)."""
    return -a * (math.expm1(log_ratio) - log_ratio) - compute_stirling_remainder(a)


@subroutine
def _compute_central_gamma_tail(a: float, half_deviance: float, upper: bool) -> float:
    eta = math.sqrt(2 * half_deviance / a) * (1.0 if upper else -1.0)
    series_sum, fourth = 0.0, (eta * eta) * (eta * eta)
    for k in range(2 if a > 1e4 else 4 if a > 300 else _TEMME_COEFFICIENTS.shape[0] - 1, -1, -1):
        low, high = load_eight(_TEMME_COEFFICIENTS, 16 * k), load_eight(_TEMME_COEFFICIENTS, 16 * k + 8)
        term = evaluate_lane_polynomial(low + splat_eight(fourth * fourth) * high, eta)
        series_sum = series_sum * (1 / a) + term
    correction = series_sum * math.exp(-half_deviance) / math.sqrt(2 * math.pi * a)
    return 0.5 * math.erfc(math.sqrt(half_deviance)) + (correction if upper else -correction)


@subroutine
def _evaluate_upper_gamma_fraction(a: float, gap: float) -> float:
    """Legendre's fraction for the upper tail over the Poisson term, at x = a + gap."""
    denominator = gap + 1
    value = ratio = denominator
    inverse = 0.0
    for n in range(1, _MAX_TERMS):
        numerator = n * (a - n)
        denominator += 2
        inverse = 1 / (denominator + numerator * inverse)
        ratio = denominator + numerator / ratio
        value *= ratio * inverse
        if not abs(ratio * inverse - 1) > 1e-15:
            break
    return a / value


@subroutine
def _evaluate_lower_gamma_fraction(a: float, gap: float) -> float:
    """The lower tail over the Poisson term at x = a + gap, far below a large a."""
    x = a + gap
    value = 0.0
    for n in range(24, 0, -1):  # only used 20 standard deviations out, where 24 levels suffice
        value = n * x / (n - gap + value)
    return a / (value - gap)


@subroutine
def _compute_small_shape_gamma_tail(a: float, x: float, log_x: float) -> float:
    """The upper tail when a is so small that the lower one is nearly 1."""
    log_gamma = a * (-0.5772156649015329 + a * (0.8224670334241132 - a * 0.4006856343865314))
    leading_term = a * log_x - log_gamma
    term, series_sum = 1.0, 0.0
    for n in range(1, 40):
        term *= -x / n
        series_sum += term / (a + n)
    return -math.expm1(leading_term) - a * math.exp(leading_term) * series_sum


@subroutine
def compute_gamma_tail(a: float, log_ratio: float, remainder: float) -> tuple[float, float, bool]:
    """One tail of Gamma(a) at x = a exp(log_ratio), as exp(scale) * factor, and whether it is the upper.

    `remainder` is `stirling_remainder(a)`, which callers can often reuse.
    """
    if log_ratio > 709:
        return -math.exp(math.log(a) + log_ratio), 1.0, True
    excess = math.expm1(log_ratio)
    half_deviance = a * (excess - log_ratio)
    gap = a * excess
    if a > 60 and abs(excess) < 0.3:
        if half_deviance < 200:
            return 0.0, _compute_central_gamma_tail(a, max(half_deviance, 0.0), gap > 0), gap > 0
        if gap < 0:
            return -half_deviance - remainder, _evaluate_lower_gamma_fraction(a, gap), False
    x = a + gap
    # The series is faster than the fraction, so it runs a little past the mean.
    if gap > 1 + min(3 * a, 3.0):
        return -half_deviance - remainder, (_evaluate_upper_gamma_fraction(a, gap) if gap < 1e300 else 1.0), True
    if a < 1e-4 and a * log_ratio > -0.5:
        return 0.0, _compute_small_shape_gamma_tail(a, x, math.log(a) + log_ratio), True
    term = series_sum = 1.0
    for n in range(1, _MAX_TERMS):
        term *= x / (a + n)
        series_sum += term
        if not term > 1e-16 * series_sum:
            break
    return -half_deviance - remainder, series_sum, False


@subroutine
def sum_lower_gamma_series(shape: FloatArray, x: FloatArray, count: int) -> None:
    """Replace `x` by the lower gamma tail over its Poisson term, up to `count` rounded up to a multiple of eight."""
    one = splat_eight(1.0)
    for i in range(0, count, 8):
        a, point = load_eight(shape, i), load_eight(x, i)
        term = series_sum = one
        while any_less(series_sum * splat_eight(1e-16), term):
            odd = term * (point / ((a + one) * (a + one + one)))  # two terms for one division
            a, term = a + one + one, odd * point
            series_sum = series_sum + (odd * a + term)
        store(x, i, series_sum)


@inlined
def is_complement_accurate(upper_tail: float, x: float) -> bool:
    """Whether an upper tail computed as 1 minus the series at `x` is accurate to 1e-10."""
    return upper_tail > 2e-5 * (1 + x)


@kernel
def compute_gamma_log_tails(shape: FloatArray, log_ratio: FloatArray, out: FloatArray) -> None:
    """Both log tails of Gamma(shape) at shape * exp(log_ratio): x < MAX_SERIES_X in SIMD, then the others."""
    shapes, x = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    sums, remainder = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    previous, last_remainder = -1.0, 0.0
    for start in range(0, shape.size, CHUNK_SIZE):
        size, a, ratio = min(CHUNK_SIZE, shape.size - start), get_pointer(shape, start), get_pointer(log_ratio, start)
        lower, upper = get_row(out, 0, start), get_row(out, 1, start)
        for i in range(size, size + -size % 8):
            shapes[i] = sums[i] = 0
            keep_scalar()
        for i in range(size):
            if a[i] != previous:
                previous, last_remainder = a[i], compute_stirling_remainder(a[i])
            shapes[i], remainder[i] = previous, last_remainder
        for i in range(size):
            excess = jit.expm1(ratio[i])
            x[i], lower[i] = a[i] + a[i] * excess, -a[i] * (excess - ratio[i]) - remainder[i]
            sums[i] = x[i] if x[i] < MAX_SERIES_X else 0.0
        sum_lower_gamma_series(shapes, sums, size)
        for i in range(size):
            lower[i] = log_cdf = lower[i] + jit.log(sums[i])
            sums[i] = 1.0 if (x[i] < MAX_SERIES_X) & is_complement_accurate(-jit.expm1(log_cdf), x[i]) else 0.0
        for i in range(size):  # as part of the loop above, it would keep both scalar
            upper[i] = compute_log_complement(lower[i])
        for i in range(size):
            if not sums[i]:
                scale, factor, is_upper = compute_gamma_tail(a[i], ratio[i], remainder[i])
                tail = min(scale + math.log(factor), 0.0)
                other = compute_log_complement(tail)
                lower[i], upper[i] = (other, tail) if is_upper else (tail, other)


@kernel
def compute_log_poisson_terms(a: FloatArray, log_ratio: FloatArray, out: FloatArray) -> None:
    for i in range(a.size):
        out[0, i] = compute_log_poisson_term(a[i], log_ratio[i])


@subroutine
def _compute_half_deviance(a: float, x: float, gap: float) -> float:
    """a log(a / x) + x - a, where gap = x - a is known more exactly than x."""
    if abs(gap) < 0.5 * a:
        return gap - a * math.log1p(gap / a)
    return gap - a * (math.log(x) - math.log(a))


@subroutine
def compute_log_binomial_term(a: float, b: float, x: float, y: float) -> float:
    """log(C(a + b, a) x^a y^b) for real a, b > 0, where x + y = 1."""
    gap = b * x - a * y
    half_deviance = _compute_half_deviance(a, (a + b) * x, gap) + _compute_half_deviance(b, (a + b) * y, -gap)
    return (
        compute_stirling_remainder(a + b)
        - compute_stirling_remainder(a)
        - compute_stirling_remainder(b)
        - half_deviance
    )


@subroutine
def evaluate_beta_fraction(a: float, b: float, x: float, y: float) -> float:
    """x^a y^b / (B(a, b) I_x(a, b)) below the mean, by the contracted fraction, which does not cancel as x nears 1."""
    leading_term = a * y - b * x + 1
    value = ratio = a / (a + 1) * leading_term
    inverse = 0.0
    for m in range(1, _MAX_TERMS):
        x_ratio = x / (a + 2 * m - 1)
        partial_term = m * (b - m) * x_ratio
        numerator = (a + (m - 1)) * x_ratio * (a + b + (m - 1)) * partial_term  # keeps the digits of a tiny a
        denominator = m + partial_term + (a + m) / (a + 2 * m + 1) * (leading_term + m * (1 + y))
        inverse = 1 / (denominator + numerator * inverse)
        ratio = denominator + numerator / ratio
        value *= ratio * inverse
        if not abs(ratio * inverse - 1) > 1e-15:
            break
    return value


@subroutine
def _compute_log_beta_tail(a: float, b: float, x: float, y: float) -> float:
    log_fraction = math.log(evaluate_beta_fraction(a, b, x, y))
    return compute_log_binomial_term(a, b, x, y) + math.log(a / (a + b) * b) - log_fraction


@kernel
def compute_beta_log_tails(a: FloatArray, b: FloatArray, x: FloatArray, y: FloatArray, out: FloatArray) -> None:
    """log I_x(a, b) and the log of its complement, where y = 1 - x."""
    for i in range(a.size):
        upper = x[i] * (b[i] + 1) > y[i] * (a[i] + 1)
        first, second, tail_x, tail_y = (b[i], a[i], y[i], x[i]) if upper else (a[i], b[i], x[i], y[i])
        tail = min(_compute_log_beta_tail(first, second, tail_x, tail_y), 0.0) if tail_x > 0 else -math.inf
        out[int(upper), i], out[1 - int(upper), i] = tail, compute_log_complement(tail)


@kernel
def compute_log_binomial_terms(a: FloatArray, b: FloatArray, x: FloatArray, y: FloatArray, out: FloatArray) -> None:
    for i in range(a.size):
        out[0, i] = compute_log_binomial_term(a[i], b[i], x[i], y[i])
