"""Density, scores and tails of z = (log Y - location) / sigma in Prentice's generalized F family.

With delta = left + right, the log density is C - K(z), where

    K(z) = log((right * exp(left * z) + left * exp(-right * z)) / delta) / (left * right).

So `left` and `right` are the scales of the two exponential tails of z. They are Prentice's Q = left - right and
P = 2 left right, and the beta shapes are p = 1 / (delta left) and q = 1 / (delta right). Either or both may be 0.
"""

import math

import numpy as np

from ..numerics import jit
from ..numerics.arrays import FloatArray
from ..numerics.incomplete import compute_gamma_tail, compute_stirling_remainder, evaluate_beta_fraction
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    allocating_kernel,
    compute_log_complement,
    get_pointer,
    get_row,
    inlined,
    interleave_iterations,
    kernel,
    subroutine,
)
from ..numerics.simd import load_eight, select_if_less, splat_eight, store

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# Near the normal limit the closed forms cancel, and Taylor series in z replace them.
_MAX_SERIES_DELTA = 0.03
_MAX_SERIES_ARGUMENT = 0.3  # of |delta z|; the radius of convergence is at least pi
_TERM_COUNT = 14
_MAX_SADDLE_POINT_DELTA = 1e-3  # below this, the expansion of Lugannani and Rice is exact to 1e-10
_MAX_EXPONENT = 700.0
# Offsets in a chunk's scratch array of z, K, and K's derivatives in z, Q and P.
_Z, _K, _BY_Z, _BY_Q, _BY_P = range(0, 5 * CHUNK_SIZE, CHUNK_SIZE)
_WORK_SIZE = 5 * CHUNK_SIZE

_log1p_ratio = jit.create_polynomial([(-1) ** k / (k + 1) for k in range(9)])  # log1p(w) / w
_log1p_ratio_slope = jit.create_polynomial([(-1) ** k * k / (k + 1) for k in range(1, 10)])


@subroutine
def compute_stirling_error(x: float) -> float:
    """The error of Stirling's formula for log Gamma(1 / x), which is 0 at x = 0."""
    if x > 1 / 15:
        return compute_stirling_remainder(1 / x) - _HALF_LOG_2PI + 0.5 * math.log(x)
    r = x * x
    return x * (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188))))


@subroutine
def _differentiate_stirling_error(x: float) -> float:
    shift = 15 if x > 1 / 15 else 0  # the recurrence of the digamma function reaches the range of the series
    shifted = x / (1 + shift * x)
    r = shifted * shifted
    slope = 1 / 12 - r * (1 / 120 - r * (1 / 252 - r * (1 / 240 - r / 132)))
    if not shift:
        return slope
    total = r * slope + (shifted - x) / 2 - math.log1p(shift * x)
    for k in range(shift):
        total += x / (1 + k * x)
    return total / (x * x)


@subroutine
def _compute_log_peak(left: float, right: float) -> float:
    """C, the log density at z = 0."""
    delta = left + right
    errors = compute_stirling_error(delta * left) + compute_stirling_error(delta * right)
    return compute_stirling_error(left * right) - errors - _HALF_LOG_2PI


@subroutine
def _differentiate_log_peak(left: float, right: float) -> tuple[float, float]:
    """C's derivatives in Q and P."""
    delta = left + right
    share = left / delta if delta > 0 else 0.5
    by_left, by_right = _differentiate_stirling_error(delta * left), _differentiate_stirling_error(delta * right)
    by_p = _differentiate_stirling_error(left * right) / 2 - by_left * (share + 0.5) - by_right * (1.5 - share)
    return 2 * (by_right * right * (1 - share) - by_left * left * share), by_p


@inlined
def _compute_growth(z: float, left: float, right: float) -> float:
    """expm1(delta z), with z reflected if need be so that the larger scale is the left one."""
    exponent = (left + right if left >= right else -left - right) * z
    return jit.expm1(_MAX_EXPONENT if exponent > _MAX_EXPONENT else exponent)


@inlined
def _compute_logarithm(growth: float, left: float, right: float) -> float:
    return jit.log(1 + growth * (min(left, right) * (1 / (left + right))))


@inlined
def _evaluate_closed_form(
    z: float, growth: float, logarithm: float, left: float, right: float
) -> tuple[float, float, float, float]:
    """K and its derivatives in z, Q and P, from the results of the two functions above."""
    sign, larger, smaller = (1.0, left, right) if left >= right else (-1.0, right, left)
    z, delta = sign * z, left + right
    per_delta, per_larger, per_smaller = 1 / delta, 1 / larger, 1 / smaller
    overflow = delta * z - _MAX_EXPONENT if delta * z > _MAX_EXPONENT else 0.0
    e, w = growth * per_delta, growth * (smaller * per_delta)
    inverse = 1 / (1 + w)
    log_term = logarithm + (w - ((1 + w) - 1)) * inverse + overflow
    is_small = abs(w) < 0.01
    ratio = (math.inf if overflow > 0 else e * _log1p_ratio(w)) if is_small else log_term * per_smaller
    ratio_slope = e * e * _log1p_ratio_slope(w) if is_small else (w * inverse - log_term) * (per_smaller * per_smaller)
    value, by_z = (ratio - z) * per_larger, growth * inverse * per_delta
    by_smaller = (ratio_slope + (z * ((growth + 1) * inverse) - by_z) * per_delta) * per_larger
    # K is homogeneous, so Euler's identity gives `larger` times its derivative in `larger`.
    by_log_larger = z * by_z - 2 * value - smaller * by_smaller
    by_q = (by_log_larger - smaller * by_smaller) * per_delta
    return value, sign * by_z, sign * by_q, (by_log_larger * per_larger + by_smaller) * (0.5 * per_delta)


@subroutine
def _fill_series(left: float, right: float, series: FloatArray) -> None:
    """Taylor coefficients from K'' = 1 + Q K' - P K'^2 / 2. The rows are K', then dK/dQ, dK/dP and K, each over z."""
    q, half_p = left - right, left * right
    for n in range(2):
        series[0, n], series[1, n], series[2, n] = n, 0.0, 0.0
    for n in range(1, _TERM_COUNT - 1):
        square = by_q = by_p = 0.0
        for k in range(1, n):
            factor = series[0, n - k]
            square += factor * series[0, k]
            by_q += 2 * factor * series[1, k]
            by_p += 2 * factor * series[2, k]
        series[0, n + 1] = (q * series[0, n] - half_p * square) / (n + 1)
        series[1, n + 1] = (q * series[1, n] + series[0, n] - half_p * by_q) / (n + 1)
        series[2, n + 1] = (q * series[2, n] - square / 2 - half_p * by_p) / (n + 1)
    for n in range(_TERM_COUNT):
        weight = 1 / (n + 1)
        series[1, n], series[2, n], series[3, n] = weight * series[1, n], weight * series[2, n], weight * series[0, n]


@inlined
def _sum_series(z: float, series: FloatArray) -> tuple[float, float]:
    """K and K' at one point."""
    value = by_z = 0.0
    for n in range(_TERM_COUNT - 1, 0, -1):
        value, by_z = value * z + series[3, n], by_z * z + series[0, n]
    return value * z * z, by_z * z


@subroutine
def _apply_series(count: int, left: float, right: float, series: FloatArray, work: Pointer) -> None:
    """Replace K and its derivatives in `work` wherever the series holds."""
    delta = left + right
    if not delta < _MAX_SERIES_DELTA:
        return
    _fill_series(left, right, series)
    zero, max_square = splat_eight(0.0), splat_eight((_MAX_SERIES_ARGUMENT / delta) ** 2)
    for i in range(0, count, 8):
        z = load_eight(work, _Z + i)
        value = by_z = by_q = by_p = zero
        for n in range(_TERM_COUNT - 1, 0, -1):
            value, by_z = value * z + splat_eight(series[3, n]), by_z * z + splat_eight(series[0, n])
            by_q, by_p = by_q * z + splat_eight(series[1, n]), by_p * z + splat_eight(series[2, n])
        square = z * z
        store(work, _K + i, select_if_less(max_square, square, load_eight(work, _K + i), value * square))
        store(work, _BY_Z + i, select_if_less(max_square, square, load_eight(work, _BY_Z + i), by_z * z))
        store(work, _BY_Q + i, select_if_less(max_square, square, load_eight(work, _BY_Q + i), by_q * square))
        store(work, _BY_P + i, select_if_less(max_square, square, load_eight(work, _BY_P + i), by_p * square))


@subroutine
def _prepare_chunk(count: int, left: float, right: float, needs_logarithm: bool, work: Pointer) -> int:
    """Put the growth and the logarithm in the slots of K' and K. Returns how many need the closed form: none or all."""
    uses_series, outside_count = left + right < _MAX_SERIES_DELTA, 0
    for i in range(count if uses_series else 0):
        outside_count += (left + right) * abs(work[_Z + i]) > 0.99 * _MAX_SERIES_ARGUMENT
    size = count if outside_count or not uses_series else 0
    # Short loops keep their values in registers.
    for i in range(size):
        work[_BY_Z + i] = _compute_growth(work[_Z + i], left, right)
        interleave_iterations()
    for i in range(size if needs_logarithm and left * right > 0 else 0):
        work[_K + i] = _compute_logarithm(work[_BY_Z + i], left, right)
        interleave_iterations()
    return size


@subroutine
def _clear(work: Pointer) -> None:
    for i in range(_WORK_SIZE):
        work[i] = 0.0


@allocating_kernel
def compute_log_densities(z: FloatArray, scales: FloatArray, is_normalized: bool, out: FloatArray) -> None:
    """C - K, or -K alone. Each row of `z` has one row of `scales`, which holds `left` and `right`."""
    work, series = allocate_scratch(_WORK_SIZE, np.float64), np.empty((4, _TERM_COUNT))
    _clear(work)
    for b in range(len(z)):
        left, right = scales[b % len(scales), 0], scales[b % len(scales), 1]
        log_peak = _compute_log_peak(left, right) if is_normalized else 0.0
        for start in range(0, z.shape[1], CHUNK_SIZE):
            source, target, count = get_row(z, b, start), get_row(out, b, start), min(CHUNK_SIZE, z.shape[1] - start)
            for i in range(count):
                work[_Z + i] = source[i]
            for i in range(_prepare_chunk(count, left, right, True, work)):
                work[_K + i] = _evaluate_closed_form(work[_Z + i], work[_BY_Z + i], work[_K + i], left, right)[0]
            _apply_series(count, left, right, series, work)
            for i in range(count):
                target[i] = log_peak - work[_K + i]


@allocating_kernel
def compute_scores(
    log_y: FloatArray, location: FloatArray, inverse_sigma: FloatArray, scales: FloatArray, jacobian: FloatArray,
    out: FloatArray,
) -> None:  # fmt: skip
    """The scores of the location, of log sigma and of each shape coordinate, in the planes of `out`.

    `jacobian[b, k]` has the derivatives of Q, P and log sigma in coordinate k. Any argument but `log_y` may have one
    row for all replicates, and `inverse_sigma` one column for all rows.
    """
    work, factors = allocate_scratch(_WORK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    series, shape_count, row_count = np.empty((4, _TERM_COUNT)), jacobian.shape[1], log_y.shape[1]
    _clear(work)
    for b in range(len(log_y)):
        left, right = get_row(scales, b, 0)[0], get_row(scales, b, 0)[1]
        peak_by_q, peak_by_p = _differentiate_log_peak(left, right) if shape_count else (0.0, 0.0)
        for i in range(CHUNK_SIZE):
            factors[i] = get_row(inverse_sigma, b, 0)[0]
        for start in range(0, row_count, CHUNK_SIZE):
            logs, center = get_row(log_y, b, start), get_row(location, b, start)
            count = min(CHUNK_SIZE, row_count - start)
            factor = get_row(inverse_sigma, b, start) if inverse_sigma.shape[1] > 1 else factors
            for i in range(count):
                work[_Z + i] = (logs[i] - center[i]) * factor[i]
            size = _prepare_chunk(count, left, right, shape_count > 0, work)
            for i in range(0 if shape_count else size):
                work[_BY_Z + i] = _evaluate_closed_form(work[_Z + i], work[_BY_Z + i], 0.0, left, right)[1]
            for i in range(size if shape_count else 0):
                terms = _evaluate_closed_form(work[_Z + i], work[_BY_Z + i], work[_K + i], left, right)
                _, work[_BY_Z + i], work[_BY_Q + i], work[_BY_P + i] = terms
            _apply_series(count, left, right, series, work)
            by_location = get_pointer(out, b * row_count + start)
            by_log_sigma = get_pointer(by_location, log_y.size)
            for i in range(count):
                by_location[i], by_log_sigma[i] = work[_BY_Z + i] * factor[i], work[_BY_Z + i] * work[_Z + i] - 1
            for k in range(shape_count):
                slopes = get_pointer(jacobian, 3 * (b % len(jacobian) * shape_count + k))
                q_slope, p_slope, sigma_slope = slopes[0], slopes[1], slopes[2]
                target = get_pointer(by_location, (2 + k) * log_y.size)
                for i in range(count):
                    by_shape = q_slope * (peak_by_q - work[_BY_Q + i]) + p_slope * (peak_by_p - work[_BY_P + i])
                    target[i] = by_shape + sigma_slope * by_log_sigma[i]


@subroutine
def _compute_saddle_point_tail(z: float, left: float, right: float, series: FloatArray) -> float:
    """The log of the tail beyond `z`: the normal tail at the root of the deviance, and one correction."""
    value, by_z = _sum_series(z, series)
    root, q, sign = math.sqrt(2 * value), left - right, (1.0 if z > 0 else -1.0)
    if (left + right) * abs(z) < 1e-3:
        correction = sign * (z * (q * q / 12 + left * right / 4) - q / 3)
    else:
        correction = 1 / abs(by_z) - 1 / root
    if root < 30:
        mills_ratio = 0.5 * math.erfc(math.sqrt(value)) * math.exp(value + _HALF_LOG_2PI)
    else:
        r = 1 / (root * root)
        mills_ratio = (1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))))) / root
    correction *= math.exp(_compute_log_peak(left, right) + _HALF_LOG_2PI)
    return math.log(mills_ratio + correction) - value - _HALF_LOG_2PI


@allocating_kernel
def compute_log_tails(z: FloatArray, lefts: FloatArray, rights: FloatArray, out: FloatArray) -> None:
    """Both log tails of z, from the smaller one. No step exponentiates a value that may underflow."""
    series = np.empty((4, _TERM_COUNT))
    left = right = delta = p = q = log_odds = constant = -1.0
    is_gamma = False
    for i in range(z.size):
        if lefts[i] != left or rights[i] != right:
            left, right, delta = lefts[i], rights[i], lefts[i] + rights[i]
            p, q, log_odds = 1 / (delta * left), 1 / (delta * right), math.log(right / left)
            is_gamma = min(left, right) <= 1e-30 * delta
            constant = (
                compute_stirling_remainder(min(p, q)) if is_gamma else _compute_log_peak(left, right) - math.log(delta)
            )
            if delta < _MAX_SADDLE_POINT_DELTA:
                _fill_series(left, right, series)
        if not abs(z[i]) < 1e150:
            tail, is_upper = (-math.inf if z[i] == z[i] else math.nan), z[i] > 0
        elif delta < _MAX_SADDLE_POINT_DELTA and delta * abs(z[i]) < _MAX_SERIES_ARGUMENT:
            tail, is_upper = _compute_saddle_point_tail(z[i], left, right, series), z[i] > 0
        elif is_gamma:
            scale, factor, is_gamma_upper = compute_gamma_tail(min(p, q), (left - right) * z[i], constant)
            tail, is_upper = scale + math.log(factor), is_gamma_upper == (left > right)
        else:
            logit = delta * z[i] + log_odds
            odds = jit.exp(-abs(logit))
            near, far = odds / (1 + odds), 1 / (1 + odds)
            x, y = (far, near) if logit > 0 else (near, far)
            is_upper = x * (q + 1) > y * (p + 1)
            fraction = evaluate_beta_fraction(q, p, y, x) if is_upper else evaluate_beta_fraction(p, q, x, y)
            growth = _compute_growth(z[i], left, right)
            value = _evaluate_closed_form(z[i], growth, _compute_logarithm(growth, left, right), left, right)[0]
            tail = constant - value - math.log(fraction)
        tail = 0.0 if tail > 0 else tail
        out[int(is_upper), i], out[1 - int(is_upper), i] = tail, compute_log_complement(tail)


@kernel
def compute_arcsinh(x: FloatArray, out: FloatArray) -> None:
    """To an absolute 1e-15, in SIMD."""
    for b in range(len(out)):
        source, target = x[b], out[b]
        for i in range(source.size):
            magnitude = abs(source[i]) if abs(source[i]) < 1e150 else 1e150
            target[i] = math.copysign(jit.log(magnitude + math.sqrt(1 + magnitude * magnitude)), source[i])
            interleave_iterations()


@kernel
def convert_position_slopes(slopes: FloatArray, x: FloatArray) -> None:
    """From a function's `slopes` in arcsinh(x) to minus those in x. `x` gets minus those in log x."""
    for b in range(len(x)):
        for i in range(x.shape[1]):
            slopes[b, i] /= -math.sqrt(1 + x[b, i] * x[b, i])
            x[b, i] *= slopes[b, i]


@subroutine
def _compute_cumulant_term(t: float, scale: float, delta: float) -> float:
    """log E[G^(t / delta)] for a gamma variable G with mean 1 and shape 1 / (delta |scale|)."""
    x, inverse_shape = t * scale, delta * abs(scale)
    if abs(x) < 0.01:
        curvature = 0.0
        for k in range(8, -1, -1):
            curvature = 1 / ((k + 1) * (k + 2)) - x * curvature
    else:
        curvature = ((1 + x) * math.log1p(x) - x) / (x * x)
    error_change = compute_stirling_error(inverse_shape / (1 + x)) - compute_stirling_error(inverse_shape)
    return t * t * abs(scale) / delta * curvature - 0.5 * math.log1p(x) + error_change


@kernel
def compute_log_moments(t: FloatArray, left: FloatArray, right: FloatArray, out: FloatArray) -> None:
    """log E[exp(t z)] for t > 0, or inf where it does not exist."""
    for i in range(t.size):
        delta = left[i] + right[i]
        if t[i] * right[i] >= 1 - 1e-15:  # a tail index that is a whole number stays one through rounding
            out[0, i] = math.inf
        elif delta == 0:
            out[0, i] = t[i] * t[i] / 2
        else:
            out[0, i] = _compute_cumulant_term(t[i], left[i], delta) + _compute_cumulant_term(t[i], -right[i], delta)
