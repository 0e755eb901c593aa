"""Roots of many increasing functions at once."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..errors import FitError
from .arrays import BoolArray, FloatArray, IntArray, as_kernel_array, ignore_float_errors

_MAX_ITERATIONS = 400


@ignore_float_errors
def find_roots(
    function: Callable[[FloatArray, IntArray], FloatArray],
    start: FloatArray,
    slope: ArrayLike,
    limits: tuple[ArrayLike, ArrayLike],
    tolerance: ArrayLike,
    *,
    on_failure: Literal["raise", "nan"] = "raise",
) -> FloatArray:
    """Solve `function(x, indices) = 0` by secant steps that stay within the current bracket.

    `indices` selects the equations that have not converged, and `slope` is an initial estimate of the derivative.
    A root beyond `limits` is returned as that limit. An equation fails if `function` is NaN at an iterate or the
    iterations run out: that raises `FitError`, or with `on_failure="nan"` makes its root NaN.
    """
    minimum, maximum, slopes, tolerances = (as_kernel_array(v, start.shape) for v in (*limits, slope, tolerance))
    x = np.clip(start, minimum, maximum)
    roots, indices = x.copy(), np.arange(x.size)
    low, high = np.full(x.size, -np.inf), np.full(x.size, np.inf)
    max_step = np.ones(x.size)
    value = function(x, indices)
    for iteration in range(_MAX_ITERATIONS):
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        step = np.where((slopes > 0) & np.isfinite(value * slopes), -value / slopes, -np.sign(value) * np.inf)
        proposal = x + np.clip(step, -max_step, max_step)
        is_bracketed = (proposal >= low) & (proposal <= high)
        # After 12 iterations every other step bisects, which bounds the iteration count.
        must_bisect = iteration > 12 and iteration % 2 == 1
        proposal = np.where((~is_bracketed | must_bisect) & np.isfinite(high - low), (low + high) / 2, proposal)
        proposal = np.clip(np.where(value == 0, x, proposal), minimum[indices], maximum[indices])
        proposal[np.isnan(value)] = np.nan
        roots[indices] = proposal
        is_active = np.abs(proposal - x) > tolerances[indices] + 4e-16 * np.abs(x)
        if not is_active.any():
            break
        indices, low, high = indices[is_active], low[is_active], high[is_active]
        previous_x, previous_value, x = x[is_active], value[is_active], proposal[is_active]
        max_step = np.maximum(max_step[is_active], 3 * np.abs(x - previous_x))
        value = function(x, indices)
        slopes = (value - previous_value) / (x - previous_x)
    else:
        roots[indices] = np.nan
    if on_failure == "raise" and (failure_count := np.count_nonzero(np.isnan(roots))):
        raise FitError(
            f"Root finding failed for {failure_count} of {roots.size} equations: the function was NaN, "
            f"or did not converge in {_MAX_ITERATIONS} iterations."
        )
    return roots


def find_first_integer(predicate: Callable[[FloatArray, IntArray], BoolArray], start: FloatArray) -> FloatArray:
    """The smallest integer k >= 0 at which the monotone `predicate(k, indices)` holds, searching from `start`."""
    low, high = np.full(start.size, -1.0), np.full(start.size, np.inf)
    indices, k, stride = np.arange(start.size), start, 1.0
    while indices.size:
        holds = predicate(k, indices)
        high[indices[holds]], low[indices[~holds]] = k[holds], k[~holds]
        a, b = low[indices], high[indices]
        middle = np.floor(a / 2 + b / 2)
        step = np.maximum(stride, 1e-15 * k)
        k = np.where(holds, np.maximum(middle, k - step), np.minimum(middle, k + step))
        is_active = (k > a) & (k < b)
        indices, k, stride = indices[is_active], k[is_active], min(2 * stride, 1e300)
    return high
