"""exp, expm1, log and log1p in single precision for kernels, which fits twice as many values in a register.

Numba widens a float32 that meets a Python number, so constants must be `np.float32`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import numba_extensions
from .jit import create_polynomial, economize_series, inlined
from .simd import VECTOR_BYTES

type Single = Any  # a float32 inside a kernel

ONE = np.float32(1)
PADDING = VECTOR_BYTES  # four registers of singles

# As a loop's last statement: fill registers with singles. LLVM would size the vectors by the loop's widest type.
vectorize_singles: Callable[[], None] = numba_extensions.create_loop_hint(
    {"vectorize.width": VECTOR_BYTES // 4, "interleave.count": 2}
)
# The same for a count that is a multiple of `PADDING`, which hides more latency.
vectorize_padded: Callable[[], None] = numba_extensions.create_loop_hint(
    {"vectorize.width": VECTOR_BYTES // 4, "interleave.count": 4}
)
_reinterpret_as_bits = numba_extensions.create_bitcast("float32", "int32")
_reinterpret_as_single = numba_extensions.create_bitcast("int32", "float32")

_MIN_EXPONENT_BITS, _MAX_EXPONENT_BITS = np.float32(-87).view(np.uint32), np.float32(87).view(np.int32)
MAX_SMALL_EXPONENT = np.float32(0.347)
_INVERSE_LOG_2, _LOG_2 = np.float32(1 / math.log(2)), np.float32(math.log(2))
_ROUNDING_OFFSET = np.float32(1.5 * 2**23 + 127)  # adding it leaves a biased exponent in the low bits
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_exp_remainder_series = economize_series([1 / math.factorial(k + 2) for k in range(12)], 0.347, 6)
_atanh_series = create_polynomial([2 / (2 * k + 1) for k in range(5)])


@inlined
def expm1_small(x: Single) -> Single:
    """For x within ±`MAX_SMALL_EXPONENT`."""
    return x * x * _exp_remainder_series(x) + x


@inlined
def _split_exp(x: Single) -> tuple[Single, Single]:
    """exp(x) as a power of two and a relative excess over it. x is clamped to ±87, also if it is NaN."""
    # The bits of floats with one sign are ordered by magnitude. LLVM would spend twice as much on comparing floats.
    bits = min(np.uint32(_reinterpret_as_bits(x)), _MIN_EXPONENT_BITS)
    x = _reinterpret_as_single(min(np.int32(bits), _MAX_EXPONENT_BITS))
    shifted = x * _INVERSE_LOG_2 + _ROUNDING_OFFSET
    binary_exponent = shifted - _ROUNDING_OFFSET
    remainder = x - binary_exponent * _LOG_2  # the constant's own error is a thirtieth of that of x
    scale = _reinterpret_as_single(_reinterpret_as_bits(shifted) << 23)
    return scale, expm1_small(remainder)


@inlined
def exp(x: Single) -> Single:
    scale, excess = _split_exp(x)
    return scale * excess + scale


@inlined
def expm1(x: Single) -> Single:
    scale, excess = _split_exp(x)
    return scale * excess + (scale - ONE)


@inlined
def _log_with_excess(x: Single, excess: Single) -> Single:
    """`excess` is x - 1, and may have digits that `x` lacks."""
    bits = np.int32(_reinterpret_as_bits(x) - _SQRT_HALF_BITS)
    exponent, mantissa = np.int32(bits >> 23), _reinterpret_as_single((bits & 0x7FFFFF) + _SQRT_HALF_BITS)
    ratio = (mantissa - ONE if exponent else excess) / (mantissa + ONE)
    return np.float32(exponent) * _LOG_2 + ratio * _atanh_series(ratio * ratio)


@inlined
def log(x: Single) -> Single:
    """For a positive normal number."""
    return _log_with_excess(x, x - ONE)


@inlined
def log1p(x: Single) -> Single:
    """For x above -1."""
    return _log_with_excess(ONE + x, x)
