"""The exact Tweedie tails, and the density's normalising term with its derivatives.

That term is the log density at 1 of the distribution with mean 1 and variance exp(log_spread).
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..numerics import elementary
from ..numerics.arrays import FloatArray, FloatLike, IntArray, apply_elementwise, as_kernel_array, ignore_float_errors
from ..numerics.table import Axis, Tables
from . import tweedie_contour, tweedie_series
from .gamma import Gamma
from .power_variance import LOG_POWER
from .sample import LogTails

type PeakFunction = Callable[[FloatArray, FloatLike], FloatArray]

GAMMA_TOLERANCE = 1e-11  # a power this close to 2 gives gamma's figures to rounding error
_LOG_SPREAD = Axis(-40, 40, 0.25)


def compute_unit_tails(log_ratio: FloatArray, relative_variance: FloatArray, power: FloatLike) -> FloatArray:
    """Both log tails, given Y > 0, of the distribution with mean 1."""
    series = partial(apply_elementwise, tweedie_series.compute_positive_tails, 2)
    methods = series, tweedie_contour.compute_tails, Gamma.compute_unit_tails
    choice = _choose_methods(log_ratio, elementary.log(relative_variance), power)
    return _dispatch(methods, choice, 2, log_ratio, relative_variance, power)


def compute_log_peak(log_spread: FloatArray, power: FloatLike) -> FloatArray:
    series = partial(apply_elementwise, tweedie_series.compute_log_densities_at_mean, 1)
    methods = series, tweedie_contour.compute_log_peak, _compute_gamma_log_peak
    return np.asarray(_dispatch(methods, _choose_methods(0.0, log_spread, power), 1, log_spread, power)[0])


def _compute_gamma_log_peak(log_spread: FloatArray, power: FloatLike) -> FloatArray:
    return Gamma.from_valid().compute_log_peak(log_spread)[None]


@ignore_float_errors
def _choose_methods(log_ratio: FloatLike, log_spread: FloatArray, power: FloatLike) -> IntArray:
    """By cell: 0 for the series, 1 for the contour integral, and 2 for the gamma distribution."""
    uses_contour = (power > 2) | tweedie_contour.is_contour_suitable(log_ratio, log_spread, power)
    return np.where(np.abs(power - 2) <= GAMMA_TOLERANCE, 2, uses_contour)


def _dispatch(
    methods: Sequence[Callable[..., LogTails]], choice: IntArray, output_count: int, *arguments: FloatLike
) -> FloatArray:
    result = np.empty((output_count, *choice.shape))
    for index, method in enumerate(methods):
        is_chosen = np.asarray(choice == index)
        if (count := np.count_nonzero(is_chosen)) == choice.size:
            return np.asarray(method(*(as_kernel_array(argument, choice.shape) for argument in arguments)))
        if count:
            result[:, is_chosen] = method(*(as_kernel_array(a, choice.shape)[is_chosen] for a in arguments))
    return result


def differentiate_by_spread(log_spread: FloatArray, power: FloatLike) -> FloatArray:
    step = 0.004 * np.minimum(power - 1, np.ones(log_spread.shape))
    return _differentiate(lambda shift: compute_log_peak(log_spread + shift, power), step)


def differentiate_by_power(log_spread: FloatArray, power: FloatLike) -> FloatArray:
    step = 0.002 * np.minimum(power - 1, np.ones(log_spread.shape))
    return _differentiate(lambda shift: compute_log_peak(log_spread, power + shift), step)


def look_up(function: PeakFunction, log_spread: FloatArray, power: FloatLike, tables: Tables) -> FloatArray:
    """`function` through a table of its own."""
    return look_up_each([function], log_spread, power, tables)[0]


def look_up_each(
    functions: Sequence[PeakFunction], log_spread: FloatArray, power: FloatLike, tables: Tables,
    expand: Callable[[FloatArray], FloatArray] = np.asarray,
) -> list[FloatArray]:  # fmt: skip
    """`expand` takes an array shaped like `power` to one that broadcasts with `log_spread`."""
    if not np.ndim(power):
        return [tables.get(f, (_LOG_SPREAD,), power=float(power))(log_spread) for f in functions]
    axes, log_power = (_LOG_SPREAD, LOG_POWER.finer(2)), expand(elementary.log(power - 1))
    return [tables.get(_call_with_log_power, axes, target=f)(log_spread, log_power) for f in functions]


def _call_with_log_power(log_spread: FloatArray, log_power: FloatArray, target: PeakFunction) -> FloatArray:
    return target(log_spread, 1 + np.exp(log_power))


def _differentiate(function: Callable[[FloatArray], FloatArray], step: FloatArray) -> FloatArray:
    """`function` takes the four shifts at once, on a new first axis."""
    far_down, down, up, far_up = function(np.multiply.outer([-2, -1, 1, 2], step))
    return np.asarray((8 * (up - down) - far_up + far_down) / (12 * step))
