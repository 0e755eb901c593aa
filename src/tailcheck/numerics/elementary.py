"""exp, expm1, log and log1p for arrays. NumPy's use SIMD only on processors with AVX-512."""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from . import jit
from .arrays import TINY, FloatArray, as_kernel_array
from .jit import inlined, interleave_iterations, kernel


def _create_array_function(
    fast_kernel: Callable[[FloatArray, FloatArray], int], fallback: np.ufunc
) -> Callable[[ArrayLike], FloatArray]:
    """`fast_kernel` writes NaN for arguments outside its range and returns their count; `fallback` computes those."""

    def evaluate(x: ArrayLike) -> FloatArray:
        if not getattr(x, "ndim", 0):  # not by size, or the last digit of a draw would depend on its tile
            return cast(FloatArray, fallback(x))
        x = as_kernel_array(x)
        out = np.empty(x.shape)
        if fast_kernel(x.ravel(), out.ravel()):
            fallback(x, out=out, where=np.isnan(out))
        return out

    return evaluate


@inlined
def _exp(x: float) -> float:
    return jit.exp(x) if abs(x) < 708 else 0.0 if x < -746 else np.nan


@inlined
def _expm1(x: float) -> float:
    return jit.expm1(x) if x < 708 else np.nan


@inlined
def _log(x: float) -> float:
    return jit.log(x) if (x >= TINY) & (x < np.inf) else -np.inf if x == 0 else np.nan


@inlined
def _log1p(x: float) -> float:
    return jit.log1p(x) if (x > -1) & (x < np.inf) else np.nan


@inlined
def _map_function(function: Callable[[float], float], x: FloatArray, out: FloatArray) -> int:
    nan_count = 0
    for i in range(x.size):
        out[i] = value = function(x[i])
        nan_count += value != value
        interleave_iterations()
    return nan_count


@kernel
def _map_exp(x: FloatArray, out: FloatArray) -> int:
    return _map_function(_exp, x, out)


@kernel
def _map_expm1(x: FloatArray, out: FloatArray) -> int:
    return _map_function(_expm1, x, out)


@kernel
def _map_log(x: FloatArray, out: FloatArray) -> int:
    return _map_function(_log, x, out)


@kernel
def _map_log1p(x: FloatArray, out: FloatArray) -> int:
    return _map_function(_log1p, x, out)


exp = _create_array_function(_map_exp, np.exp)
expm1 = _create_array_function(_map_expm1, np.expm1)
log = _create_array_function(_map_log, np.log)
log1p = _create_array_function(_map_log1p, np.log1p)
