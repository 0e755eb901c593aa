"""Tweedie with 1 < p < 2: a Poisson number of gamma jumps, summed over that number.

The terms are smooth and unimodal in that number. Where the peak is wide, every h-th term gives the sum to
rounding error (the trapezoid rule), so the work does not grow with the Poisson rate.
"""

import math

import numpy as np

from ..numerics import jit
from ..numerics.arrays import FloatArray
from ..numerics.incomplete import (
    MAX_SERIES_X,
    compute_gamma_tail,
    compute_stirling_remainder,
    is_complement_accurate,
    sum_lower_gamma_series,
)
from ..numerics.jit import (
    Pointer,
    allocate_scratch,
    compute_log_complement,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    kernel,
    subroutine,
)

_MEMO_SIZE = 256
_MEMO_VALUE_COUNT = 4 * _MEMO_SIZE
_MAX_SERIES_RATE = 40.0
_DENSITY, _LOWER, _UPPER = 0, 1, 2
type _TermKind = int | np.int64  # np.int64(_DENSITY) keeps Numba from compiling a second version for the literal


@inlined
def _clear_memo(memo: Pointer) -> Pointer:
    for n in range(_MEMO_SIZE):
        memo[4 * n] = 0.0
        keep_scalar()
    return memo


@subroutine
def _get_term_constants(n: float, shape: float, memo: Pointer) -> tuple[float, float, float]:
    """log n, and Stirling's remainders of n and of the shape of n jumps. Entry 0 of `memo` serves any large n."""
    entry = get_pointer(memo, 4 * int(n) if n < _MEMO_SIZE else 0)
    if not (n < _MEMO_SIZE and entry[0] == shape):
        entry[0], entry[1] = shape, math.log(n)
        entry[2], entry[3] = compute_stirling_remainder(n), compute_stirling_remainder(n * shape)
    return entry[1], entry[2], entry[3]


@subroutine
def _compute_log_term(
    n: float, rate: float, log_rate: float, shape: float, log_ratio: float, kind: _TermKind, memo: Pointer
) -> float:
    """The log of the Poisson mass at n times the density or a tail of n jumps."""
    log_n, count_remainder, jumps_remainder = _get_term_constants(n, shape, memo)
    log_rate_ratio = math.log1p((rate - n) / n) if n >= _MEMO_SIZE and 0.5 < rate / n < 2 else log_rate - log_n
    log_weight = n * log_rate_ratio - (rate - n) - count_remainder
    if kind == _DENSITY:
        return log_weight + log_n - n * shape * (math.expm1(log_rate_ratio) - log_rate_ratio) - jumps_remainder
    scale, factor, upper = compute_gamma_tail(n * shape, log_ratio + log_rate_ratio, jumps_remainder)
    if upper == (kind == _UPPER):
        return log_weight + scale + math.log(factor)
    return log_weight + math.log1p(-min(math.exp(scale) * factor, 1.0))


@subroutine
def _sum_log_terms(
    rate: float, log_rate: float, power: float, log_ratio: float, kind: _TermKind, memo: Pointer
) -> float:
    shape = (2 - power) / (power - 1)
    mode = max(math.exp(log_rate + (2 - power) * log_ratio), 1.0)
    if mode == math.inf:
        return -math.inf
    stride = max(np.floor(math.sqrt(mode * (power - 1)) / 1.5), 1.0) if mode > 50 else 1.0
    start = np.floor(mode + 0.5)
    peak, term_sum = -math.inf, 0.0
    for direction in (stride, -stride):
        n, previous_term = (start if direction > 0 else start - stride), -math.inf
        for _ in range(1_000_000):
            if n < 1:
                break
            term = _compute_log_term(n, rate, log_rate, shape, log_ratio, kind, memo)
            if term < -1e14 and mode > 1e6:
                return term  # the other terms are below its rounding error
            if term > peak:
                peak, term_sum = term, term_sum * math.exp(peak - term) + 1
            elif term > peak - 31:
                term_sum += math.exp(term - peak)
            elif not term > previous_term or previous_term == -math.inf:
                break
            n, previous_term = n + direction, term
    return peak + math.log(term_sum * stride)


@inlined
def _sum_lower_tail_series(
    rate: float, log_rate: float, shape: float, log_ratio: float, x: float, memo: Pointer
) -> float:
    """P(0 < Y <= y) where the terms are few and short: in SIMD, and not in logs. x is y over the jumps' scale."""
    shapes, sums = allocate_scratch(_MEMO_SIZE, np.float64), allocate_scratch(_MEMO_SIZE, np.float64)
    prefactors, count, peak = allocate_scratch(_MEMO_SIZE, np.float64), 0, -math.inf
    for n in range(1, _MEMO_SIZE - 8):
        log_n, count_remainder, jumps_remainder = _get_term_constants(float(n), shape, memo)
        a, log_weight = n * shape, n * (log_rate - log_n) - (rate - n) - count_remainder
        log_prefactor = log_weight + a * (log_ratio + log_rate - log_n) + (a - x) - jumps_remainder
        log_magnitude = log_prefactor if a > x else log_weight
        if log_magnitude < peak - 38:
            break
        shapes[count], sums[count], prefactors[count] = a, x, log_prefactor
        count, peak = n, max(peak, log_magnitude)
    for k in range(count, count + 8):
        shapes[k] = sums[k] = prefactors[k] = 0.0
        keep_scalar()
    sum_lower_gamma_series(shapes, sums, count)
    for k in range(count + -count % 8):
        sums[k] *= jit.exp(prefactors[k])
    term_sum = 0.0
    for k in range(count):
        term_sum += sums[k]
        keep_scalar()
    return term_sum


@kernel
def compute_positive_tails(
    log_ratio: FloatArray, relative_variance: FloatArray, power: FloatArray, out: FloatArray
) -> None:
    """Both log tails given Y > 0."""
    memo = _clear_memo(allocate_scratch(_MEMO_VALUE_COUNT, np.float64))
    for i in range(log_ratio.size):
        rate, shape = 1 / (relative_variance[i] * (2 - power[i])), (2 - power[i]) / (power[i] - 1)
        log_rate, positive_probability, x = math.log(rate), -jit.expm1(-rate), rate * shape * jit.exp(log_ratio[i])
        if 1e-8 < rate < _MAX_SERIES_RATE and x < MAX_SERIES_X and shape < 100:
            lower = _sum_lower_tail_series(rate, log_rate, shape, log_ratio[i], x, memo) / positive_probability
            if lower > 1e-200 and is_complement_accurate(1 - lower, x + rate):
                out[0, i], out[1, i] = math.log(lower), math.log1p(-lower)
                continue
        log_positive_probability = compute_log_complement(-rate)
        upper = log_ratio[i] + log_positive_probability > 0
        tail = min(
            _sum_log_terms(rate, log_rate, power[i], log_ratio[i], _LOWER + upper, memo) - log_positive_probability, 0.0
        )
        get_row(out, int(upper), 0)[i], get_row(out, 1 - int(upper), 0)[i] = tail, compute_log_complement(tail)


@kernel
def compute_log_densities_at_mean(log_variance: FloatArray, power: FloatArray, out: FloatArray) -> None:
    """The log density at 1 of the distribution with mean 1 and variance exp(log_variance)."""
    memo = _clear_memo(allocate_scratch(_MEMO_VALUE_COUNT, np.float64))
    for i in range(log_variance.size):
        p = power[i]
        log_rate = -log_variance[i] - math.log(2 - p)
        if log_variance[i] < -30:  # the saddle-point form is exact to rounding
            out[0, i] = -0.5 * (math.log(2 * math.pi) + log_variance[i])
        else:
            term_sum = _sum_log_terms(math.exp(log_rate), log_rate, p, 0.0, np.int64(_DENSITY), memo)
            out[0, i] = term_sum + math.log((2 - p) / (p - 1))
