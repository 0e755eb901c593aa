"""Tweedie tails and densities as inverse Laplace transforms, with the index alpha = (p - 2) / (p - 1).

Along the steepest-descent path, at angle t, the integrand is real: exp(-half_deviance - c (zeta(t)^(p - 1) - 1)),
with Zolotarev's function zeta. The trapezoid rule runs in u, where tan(t / 2) = scale * sinh(u), which resolves the
pole beside the saddle and both ends of the path. The scale is a power of 2, so that points share their nodes.

Above power 2 this is the only method. Below it, `is_contour_suitable` says where one saddle is enough.
"""

import math
from functools import partial

import numpy as np
from scipy import special

from ..numerics import elementary, jit
from ..numerics.arrays import BoolArray, FloatArray, FloatLike, apply_elementwise
from ..numerics.jit import allocating_kernel, compute_log_complement, subroutine

_ORDERS = np.arange(1, 9)
_SINC = special.zeta(2 * _ORDERS) / (_ORDERS * np.pi ** (2 * _ORDERS))  # -log(sin t / t) in powers of t^2
_LOG_2PI = math.log(2 * math.pi)
_BLOCK_SIZE = 16  # nodes
_SLOT_COUNT = 509  # blocks in the cache
# The rows of a block. The key holds its power, scale and number. Two more rows are scratch space.
_KEY, _LOG_GROWTH, _RADIUS, _ARG_SLOPE, _VERSINE, _WEIGHT, _ROW_COUNT = range(7)


def is_contour_suitable(log_ratio: FloatLike, log_variance: FloatArray, power: FloatLike) -> BoolArray:
    """Below power 2: whether the path gives 1e-13 at exp(`log_ratio`) times the mean, and is quicker than the series.

    Below power 1.5 there are other saddles, which fade as the likeliest number of jumps grows. Just above 1.5 the
    integrand decays slowly.
    """
    excess, log_scaled = np.clip(power, 1.1, 1.5) - 1, log_ratio - log_variance
    min_count = np.where(power < 1.1, np.inf, 16.5 * excess / np.sin(np.pi * excess) ** 2)
    # Far above the mean and the jumps' scale, the series is slow however few its terms.
    is_remote = (log_ratio > 0) & (log_scaled > 1.5)
    min_count = np.where(power > 1.55, np.where(is_remote, 0.05, 4.0), min_count)
    return np.asarray(log_scaled + (1 - power) * log_ratio > elementary.log(min_count * np.abs(2 - power)))


def compute_tails(log_ratio: FloatLike, relative_variance: FloatArray, power: FloatLike) -> FloatArray:
    """Both log tails, given Y > 0, of the distribution with mean 1."""
    return apply_elementwise(partial(_fill_integrals, True), 2, log_ratio, elementary.log(relative_variance), power)


def compute_log_peak(log_variance: FloatArray, power: FloatLike) -> FloatArray:
    return apply_elementwise(partial(_fill_integrals, False), 1, 0.0, log_variance, power)


@subroutine
def _fill_block(p: float, scale: float, step: float, number: int, block: FloatArray) -> None:
    """The path at the nodes of block `number`. The growth is |zeta^(p - 1) - 1|, and the radius is a logarithm."""
    alpha = (p - 2) / (p - 1)
    zeta_series, radius_series = block[_ROW_COUNT], block[_ROW_COUNT + 1]
    # The odd powers of alpha and of 1 - alpha. The latter are kept less 1, which does not cancel near power 2.
    odd_power, excess, factor = alpha, -alpha, alpha * (alpha - 2)
    for k in range(_SINC.size):
        radius_series[k] = _SINC[k] * (1 - odd_power * alpha)
        odd_power, excess = odd_power * alpha * alpha, excess + factor * (1 + excess)
        zeta_series[k] = -_SINC[k] * (excess + odd_power)
    for j in range(_BLOCK_SIZE):
        growth = jit.expm1((number * _BLOCK_SIZE + j + 0.5) * step)
        decay = growth / (1 + growth)
        tangent = scale * (growth + decay) / 2
        t, cosecant, cotangent = 2 * math.atan(tangent), (1 / tangent + tangent) / 2, (1 / tangent - tangent) / 2
        log_growth, radius, slope = math.inf, 0.0, 0.0  # beyond the end of the path
        if t * max(1 - alpha, 1.0) < 0.3:
            square, log_zeta = t * t, 0.0
            for k in range(_SINC.size - 1, -1, -1):
                log_zeta, radius = log_zeta * square + zeta_series[k], radius * square + radius_series[k]
                slope = slope * square + (2 * k + 2) * radius_series[k]
            log_growth = math.log(abs(math.expm1((p - 1) * log_zeta * square)))
            radius, slope = radius * square, slope * t
        elif -alpha * t < math.pi:
            half_sine, half_cosine = math.sin(alpha * t / 2), math.cos(alpha * t / 2)
            sine, versine = 2 * half_sine * half_cosine, 2 * half_sine * half_sine
            radius, slope = math.log(sine * cosecant / alpha), alpha * (1 - versine) / sine - cotangent
            sinc_excess = (alpha - cotangent * sine - versine) * (p - 1)
            log_growth = (p - 2) * radius + math.log(abs(sinc_excess - math.expm1((2 - p) * radius)))
        block[_LOG_GROWTH, j], block[_RADIUS, j] = log_growth, radius * (p - 1)
        block[_VERSINE, j] = tangent / cosecant
        block[_ARG_SLOPE, j] = (slope * (p - 1) - tangent) / cosecant
        block[_WEIGHT, j] = scale * (2 + growth - decay) / (2 * tangent * cosecant)


@subroutine
def _integrate_path(log_c: float, p: float, log_saddle: float, cache: FloatArray) -> float:
    """The log of the path integral with a pole at 1, which is a tail. As the saddle tends to 0 it gives the density."""
    width = min(0.5 / math.sqrt(max(math.exp(log_c) * abs(p - 2), p - 1)), abs(log_saddle) / 2)
    level = jit.reinterpret_as_bits(width) >> np.uint64(52)
    scale, first_slot = jit.reinterpret_as_float(level << np.uint64(52)), jit.reinterpret_as_bits(p) + 7 * level
    # Near p = 2 the integrand decays like exp(-tan(t / 2)), which needs the finest of these steps.
    step = min(0.15, 0.3 / (p - 1)) if p >= 1.5 else 0.12
    # The decay or the pole bounds the radius. Factoring out that bound prevents overflow.
    log_offset, integral = max(min(-log_c, -log_saddle), 0.0), 0.0
    for number in range(100_000):
        block = cache[(first_slot + np.uint64(number)) % np.uint64(_SLOT_COUNT)]
        if block[_KEY, 0] != p or block[_KEY, 1] != scale or block[_KEY, 2] != number:
            block[_KEY, 0], block[_KEY, 1], block[_KEY, 2] = p, scale, number
            _fill_block(p, scale, step, number, block)
        decay, terms = block[_ROW_COUNT], block[_ROW_COUNT + 1]
        for j in range(decay.size):
            decay[j] = jit.exp(log_c + block[_LOG_GROWTH, j])
        for j in range(decay.size):  # the derivative of arg(w - 1), scaled by whichever of |w| and 1 / |w| is below 1
            radius, slope = block[_RADIUS, j], block[_ARG_SLOPE, j]
            log_w = log_saddle + radius
            modulus, gap = jit.exp(-abs(log_w)), -jit.expm1(-abs(log_w))
            log_factor = radius + max(log_saddle, 0.0) if log_w < 0 else -min(log_saddle, 0.0)
            height = jit.exp(log_factor - decay[j] - log_offset)
            numerator = slope + gap if log_w < 0 else modulus * slope - gap
            terms[j] = block[_WEIGHT, j] * height * numerator / (gap * gap + 2 * modulus * block[_VERSINE, j])
        for j in range(_BLOCK_SIZE):
            integral += terms[j]
        if not decay[_BLOCK_SIZE - 1] < 36 + max(min(block[_RADIUS, _BLOCK_SIZE - 1], -log_saddle), 0.0):
            break
    return math.log(abs(integral) * step / math.pi) + log_offset


@allocating_kernel
def _fill_integrals(
    is_tail: bool, log_ratio: FloatArray, log_variance: FloatArray, power: FloatArray, out: FloatArray
) -> None:
    """Both log tails given Y > 0, or else the log density at the mean."""
    cache = np.empty((_SLOT_COUNT, _ROW_COUNT + 2, _BLOCK_SIZE))
    for slot in range(_SLOT_COUNT):
        cache[slot, _KEY, 0] = 0
    for i in range(log_ratio.size):
        # At the mean itself the pole sits on the saddle.
        p, shift = power[i], log_ratio[i] if abs(log_ratio[i]) > 1e-20 else 1e-20
        log_scale, log_gap = -log_variance[i] - math.log(p - 1), math.log(abs(p - 2))
        half_deviance = (math.expm1(shift) + math.expm1((2 - p) * shift) / (p - 2)) * math.exp(log_scale)
        log_c, log_saddle = (2 - p) * shift + log_scale - log_gap, (1 - p) * shift if is_tail else -1e300
        # Far out the integral is below the half deviance's rounding error, and a narrow density is normal.
        is_integrated = half_deviance < 1e15 if is_tail else log_variance[i] > -35
        log_integral = _integrate_path(log_c, p, log_saddle, cache) if is_integrated else 0.0
        if not is_tail:
            out[0, i] = log_scale + log_integral if is_integrated else -0.5 * (_LOG_2PI + log_variance[i])
            continue
        tail = -half_deviance if half_deviance == half_deviance else -math.inf
        tail += log_integral + min(log_saddle, 0.0) if is_integrated else 0.0
        if p < 2:  # remove the atom
            log_atom = -math.exp(-log_variance[i] - log_gap)
            if shift < 0 and log_atom - tail < -0.1:
                tail += compute_log_complement(log_atom - tail)
            tail -= compute_log_complement(log_atom)
        tail = min(tail, 0.0)
        out[int(shift > 0), i], out[1 - int(shift > 0), i] = tail, compute_log_complement(tail)
