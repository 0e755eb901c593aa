"""Numba decorators, and branch-free exp and log that LLVM can turn into SIMD.

The C library's versions are scalar calls, which would keep a whole loop scalar.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.polynomial import Polynomial, chebyshev
from numpy.typing import ArrayLike

from . import numba_extensions
from .arrays import FloatArray, apply_elementwise
from .numba_compiler import compile_function

CHUNK_SIZE = 256  # elements per pass, so that the scratch arrays stay in the L1 cache


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(F, compile_function(function, cache=True, nogil=True, fastmath={"contract"}))


def allocating_kernel[F: Callable[..., object]](function: F) -> F:
    """Like `kernel`, but it may create arrays."""
    return cast(F, compile_function(function, cache=True, allocates=True, nogil=True, fastmath={"contract"}))


def reduction_kernel[F: Callable[..., object]](function: F) -> F:
    """Like `kernel`, but additions may be reordered, so that sums can use SIMD."""
    return cast(F, compile_function(function, cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"}))


def subroutine[F: Callable[..., object]](function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, compile_function(function, cache=False, no_cpython_wrapper=True, fastmath={"contract"}))


def inlined[F: Callable[..., object]](function: F) -> F:
    """Compile a function that only kernels call, and always inline it."""
    compiled = compile_function(function, cache=False, no_cpython_wrapper=True, fastmath={"contract"}, forceinline=True)
    return cast(F, compiled)


reinterpret_as_bits: Callable[[float], np.uint64] = numba_extensions.create_bitcast("float64", "uint64")
reinterpret_as_float: Callable[[np.uint64], float] = numba_extensions.create_bitcast("uint64", "float64")
# As a loop's last statement: interleave four SIMD iterations to hide latency. It changes no element's arithmetic.
interleave_iterations: Callable[[], None] = numba_extensions.create_loop_hint({"interleave.count": 4})
# As the last statement of a hot loop that cannot use SIMD.
unroll_iterations: Callable[[], None] = numba_extensions.create_loop_hint({"unroll.count": 8})
# As a loop's last statement, where it is short or rare: neither vectorise nor unroll it, which takes time to compile.
keep_scalar: Callable[[], None] = numba_extensions.create_loop_hint(
    {"vectorize.width": 1, "interleave.count": 1, "unroll.count": 1}
)

# Pointers index like arrays, but have no size, negative indices or reference count. So they compile far quicker than
# slices. A pointer does not keep its array alive: take it from an argument.
type Pointer = Any
# get_pointer(array or pointer, flat index).
get_pointer: Callable[[Any, int], Pointer] = numba_extensions.emit_pointer
# get_row(tile, replicate, first column). A tile with one row serves every replicate.
get_row: Callable[[Any, int, int], Pointer] = numba_extensions.emit_row_pointer
# prefetch(pointer, index): start to load that element's cache line. The index may be out of bounds.
prefetch: Callable[[Pointer, int], None] = numba_extensions.emit_prefetch
# allocate_scratch(constant size, dtype): uninitialised memory on the stack.
allocate_scratch: Callable[[int, type], Pointer] = numba_extensions.emit_stack_allocation


def create_polynomial(coefficients: Iterable[float]) -> Callable[[float], float]:
    """An unrolled polynomial for kernels; `coefficients` start with the constant term."""
    return cast(Callable[[float], float], numba_extensions.create_polynomial([float(value) for value in coefficients]))


def create_interpolant(function: Callable[[FloatArray], FloatArray], degree: int) -> Callable[[float], float]:
    """The polynomial that interpolates `function` at the Chebyshev points of [-1, 1]."""
    series: FloatArray = chebyshev.chebinterpolate(function, degree)  # type: ignore[arg-type]  # stubs expect scalars
    return create_polynomial(chebyshev.cheb2poly(series))


def economize_series(taylor: list[float], radius: float, term_count: int) -> Callable[[float], float]:
    """Chebyshev economisation of the series `taylor` to `term_count` terms on ±`radius`."""
    series = Polynomial(taylor).convert([-radius, radius], chebyshev.Chebyshev)
    return create_polynomial(series.truncate(term_count).convert(kind=Polynomial).coef)


_expm1_series = economize_series([1 / math.factorial(k + 1) for k in range(16)], 0.347, 11)
_atanh_series = create_polynomial([2 / (2 * k + 1) for k in range(10)])
_LOG_2 = math.log(2)
_LOG_2_HIGH = round(_LOG_2 * 2**32) / 2**32  # short, so that its integer multiples are exact
_LOG_2_LOW = (_LOG_2 - _LOG_2_HIGH) + 2.3190468138462996e-17  # plus the rounding error of _LOG_2
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023  # adding it leaves a biased exponent in the low bits
_MANTISSA_BITS = np.uint64(52)
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.uint64)
_EXPONENT_OFFSET = np.float64(1).view(np.uint64) - _SQRT_HALF_BITS
_MANTISSA_MASK = np.uint64(2**52 - 1)
_TWO_TO_52_BITS = np.float64(2**52).view(np.uint64)


@inlined
def _split_exp(x: float) -> tuple[float, float]:
    """exp(x) as a power of two and a relative excess over it, with x clamped to ±708."""
    x = -708.0 if x < -708.0 else x
    x = 708.0 if x > 708.0 else x
    shifted = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    binary_exponent = shifted - _ROUNDING_OFFSET
    remainder = (x - binary_exponent * _LOG_2_HIGH) - binary_exponent * _LOG_2_LOW
    return reinterpret_as_float(reinterpret_as_bits(shifted) << _MANTISSA_BITS), remainder * _expm1_series(remainder)


@inlined
def exp(x: float) -> float:
    """exp(x) to 2 ulp, with x clamped to ±708."""
    scale, excess = _split_exp(x)
    return scale * excess + scale


@inlined
def expm1(x: float) -> float:
    scale, excess = _split_exp(x)
    return math.inf if x > 708.0 else scale * excess + (scale - 1)


@inlined
def log(x: float) -> float:
    """log(x) to 2 ulp, for a positive normal double."""
    bits = reinterpret_as_bits(x) + _EXPONENT_OFFSET
    exponent = reinterpret_as_float((bits >> _MANTISSA_BITS) | _TWO_TO_52_BITS) - (2.0**52 + 1023)
    mantissa = reinterpret_as_float((bits & _MANTISSA_MASK) + _SQRT_HALF_BITS)
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * _LOG_2 + ratio * _atanh_series(ratio * ratio)


@inlined
def log1p(x: float) -> float:
    """log(1 + x), for a finite x above -1."""
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@inlined
def compute_log_complement(log_p: float) -> float:
    """log(1 - p) from log p, accurate at both ends."""
    is_near_one, p = log_p > -0.693, (0.0 if log_p < -708.0 else exp(log_p))
    remainder = -expm1(log_p) if is_near_one else 1 - p
    exponent_shift = 128.0 if remainder < 1e-290 else 0.0  # out of the subnormals
    rounding = 0.0 if is_near_one else ((1 - remainder) - p) / remainder
    return (
        -math.inf
        if remainder <= 0
        else log(remainder * (2.0**128 if exponent_shift else 1.0)) - exponent_shift * _LOG_2 + rounding
    )


@kernel
def _compute_complements(log_p: FloatArray, out: FloatArray) -> None:
    for i in range(log_p.size):
        out[0, i] = compute_log_complement(log_p[i])
        interleave_iterations()


def log1mexp(log_p: ArrayLike) -> FloatArray:
    """`compute_log_complement` for arrays."""
    return cast(FloatArray, apply_elementwise(_compute_complements, 1, log_p)[0])
