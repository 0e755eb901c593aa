"""What gamma, inverse Gaussian and Tweedie share: variance = dispersion * mean**power.

They are scale families, so everything depends on log(y / mean) and on the squared coefficient of
variation alone. That keeps the bootstrap's tables small.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import special

from ..numerics import elementary, jit
from ..numerics.arrays import (
    TINY,
    FloatArray,
    FloatLike,
    SingleArray,
    allocate_aligned,
    apply_tilewise,
    as_kernel_array,
    as_narrow_tile,
    as_tile,
    ignore_float_errors,
)
from ..numerics.jit import get_row, inlined, interleave_iterations, kernel
from ..numerics.row_arithmetic import add_row
from ..numerics.streams import RandomStreams
from ..numerics.table import TOLERANCE, Axis
from .domain import POSITIVE, RELATIVE_VARIANCE
from .layer_means import StopLoss
from .mean_dispersion import MeanDispersionDistribution, compute_dispersion
from .sample import CompactSample, LogTails, PitInterval, Sample, compute_normal_score

_POSITION = Axis(-32, 24, 0.5)
_LOG_RELATIVE_VARIANCE = Axis(-24, 18, 0.75)
_NORMAL_SCORE = Axis(-40, 40, 0.125)
_SPREAD_STENCIL = (2e-3, 1e3 / 3), (-2e-3, -1e3 / 3), (4e-3, -1e3 / 24), (-4e-3, 1e3 / 24)  # steps and weights
_MIN_STOP_LOSS_POINTS = 50_000  # below this a table does not pay
LOG_POWER = Axis(-3.25, 1.5, 0.25)  # of log(power - 1)


@kernel
def _compute_deviances(log_ratio: FloatArray, scale: FloatArray, power: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        r, factor, p, deviance = (
            get_row(log_ratio, b, 0),
            get_row(scale, b, 0),
            get_row(power, b, 0),
            get_row(out, b, 0),
        )
        curved, row_count = 0, out.shape[1]
        for i in range(row_count):
            deviance[i] = r[i]
            curved += p[i] != 2
        for i in range(row_count if curved else 0):
            gap = (2 - p[i]) + 1e-100  # the limit at power 2, without a branch
            deviance[i] = jit.expm1(gap * r[i]) / gap
            interleave_iterations()
        for i in range(row_count):
            deviance[i] = (jit.expm1(r[i]) - deviance[i]) * factor[i]
            interleave_iterations()


def _compute_scale_factor[T: (float, FloatArray)](log_spread: T) -> T:
    """Roughly 1 / sd of log Y, as a polynomial."""
    root = 1 - log_spread * (1 / 128)
    for _ in range(6):
        root = root * root
    return 0.9 + 0.8 * root


_compute_scale_factor_in_kernel = inlined(_compute_scale_factor)


@inlined
def _compress_lower_tail(x: float) -> float:
    """The kinks lie on edges of the table's patches."""
    middle, far = x * 0.5 - 1.5, x * 0.25 - 3.25
    middle = far if far > middle else middle
    return middle if middle > x else x


@kernel
def _compute_positions(
    logs: FloatArray, log_mean: FloatArray, log_spread: FloatArray, skips_zeros: bool, out: FloatArray
) -> None:
    """log(y / mean), scaled so that any distribution's body is a few units wide. `log_spread` may have one column.

    With `skips_zeros`, a response of 0 gets NaN.
    """
    row_count, is_narrow = out.shape[1], log_spread.shape[1] == 1
    for b in range(len(out)):
        log, shift, s, position = (
            get_row(logs, b, 0),
            get_row(log_mean, b, 0),
            get_row(log_spread, b, 0),
            get_row(out, b, 0),
        )
        factor = _compute_scale_factor_in_kernel(s[0])
        for i in range(row_count if is_narrow else 0):
            position[i] = _compress_lower_tail((np.float64(log[i]) - shift[i]) * factor)
        for i in range(0 if is_narrow else row_count):
            position[i] = _compress_lower_tail((np.float64(log[i]) - shift[i]) * _compute_scale_factor_in_kernel(s[i]))
            interleave_iterations()
        for i in range(row_count if skips_zeros else 0):
            position[i] = np.nan if log[i] == -np.inf else position[i] + 0.0


class PowerVariance(MeanDispersionDistribution):
    power: FloatLike
    # Set for a tile of replicates, whose logarithms are at hand and whose means are in range.
    uses_log_scale = False
    # For a tile of refits to a `CompactSample`: its `log_means`, and what each refit adds to them.
    log_mean_parts: tuple[FloatArray, SingleArray] | None = None

    def __init__(self, mean: ArrayLike, dispersion: ArrayLike) -> None:
        self.initialize_parameters(
            mean=POSITIVE.validate("mean", mean), dispersion=POSITIVE.validate("dispersion", dispersion)
        )
        RELATIVE_VARIANCE.validate("variance / mean**2", self.relative_variance)

    @classmethod
    def from_moments(cls, mean: ArrayLike, variance: ArrayLike) -> Self:
        """Build the distribution with the given moments.

        Parameters
        ----------
        mean, variance : array_like
            One value for all rows, or one per row.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import tailcheck as tc
        >>> round(float(tc.Gamma.from_moments(10, 25).dispersion), 4)
        0.25
        """
        return cls(mean, compute_dispersion(mean, variance, cls.power))

    @staticmethod
    def compute_unit_tails(log_ratio: FloatArray, relative_variance: FloatArray, power: FloatLike) -> LogTails:
        """Both log tails, given Y > 0, of the distribution with mean 1."""
        raise NotImplementedError

    def draw_log_ratios(self, streams: RandomStreams, dtype: DTypeLike = float) -> NDArray[Any]:
        """Draws of log(y / mean)."""
        raise NotImplementedError

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample.from_logs(self.draw_log_ratios(streams), self.log_mean)

    def shift_log_mean(self, change: SingleArray) -> Self:
        """For a new tile with one row of log means. Their sums with `change` are computed only if they are needed."""
        attributes = vars(self).copy()
        return self.from_valid(log_mean_parts=(attributes.pop("log_mean")[0], change), **attributes)

    @cached_property
    def log_mean(self) -> FloatArray:
        if self.log_mean_parts is None:
            return elementary.log(self.mean)
        return add_row(self.log_mean_parts[1], self.log_mean_parts[0])

    def compute_log_peak(self, log_spread: FloatArray) -> FloatArray:
        """The log density at 1 of the distribution with mean 1 and variance exp(log_spread)."""
        raise NotImplementedError

    @cached_property
    @ignore_float_errors
    def relative_variance(self) -> FloatArray:
        if self.uses_log_scale:
            return elementary.exp(self.log_relative_variance)
        return self.dispersion * self.mean ** (self.power - 2)

    @cached_property
    def log_relative_variance(self) -> FloatArray:
        return self.log_dispersion + (self.power - 2) * self.log_mean

    @cached_property
    def relative_precision(self) -> FloatArray:
        return elementary.exp(-self.log_relative_variance)

    @property
    @ignore_float_errors
    def variance(self) -> FloatArray:
        return self.dispersion * self.mean**self.power

    @property
    def skewness(self) -> FloatArray:
        return np.broadcast_to(self.power * np.sqrt(self.relative_variance), self.shape)[()]

    def compute_log_ratio(self, sample: Sample) -> FloatArray:
        """log(y / mean). The quotient keeps digits that narrow distributions need, unless it overflows."""
        if self.uses_log_scale:
            return sample.log - self.log_mean
        ratio = elementary.log(sample.y / self.mean)
        is_in_range = np.abs(ratio) < 400
        if np.count_nonzero(is_in_range) == is_in_range.size:
            return ratio
        return np.where(is_in_range, ratio, sample.log - self.log_mean)

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        return self.compute_unit_tails(self.compute_log_ratio(Sample(y)), self.relative_variance, self.power)

    @property
    def log_location_scale(self) -> tuple[FloatArray, FloatArray]:
        """Those of the lognormal with the same two moments."""
        log_variance = elementary.log1p(self.relative_variance)
        return self.log_mean - log_variance / 2, np.sqrt(log_variance)

    def compute_deviance(self, sample: Sample) -> FloatArray:
        scale = 2 / (self.power - 1) * self.relative_precision
        return apply_tilewise(_compute_deviances, self.compute_log_ratio(sample), scale, self.power)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        log_spread = self.log_dispersion + (self.power - 2) * sample.log
        return self.compute_log_peak(log_spread) - 0.5 * self.compute_deviance(sample) - sample.log

    def compute_normal_scores(
        self, log_ratio: FloatArray, log_spread: FloatArray, power: FloatLike, is_truncated: bool = False
    ) -> FloatArray:
        """Normal scores of positive responses, through a table when the job is large enough."""
        return self._prepare_look_up(log_ratio, log_spread, power)(_compute_scores, is_truncated=is_truncated)

    def differentiate_normal_scores(self, sample: Sample) -> list[FloatArray]:
        """The normal scores, and their derivatives in log(y / mean) and in the log relative variance."""
        look_up = self._prepare_look_up(self.compute_log_ratio(sample), self.log_relative_variance, self.power)
        slopes = [look_up(_compute_slopes, of_log_tail=False, by_spread=by_spread) for by_spread in (False, True)]
        return [look_up(_compute_scores, is_truncated=False), *slopes]

    def differentiate_log_upper_tail(self, sample: Sample) -> list[FloatArray]:
        """The derivatives of log P(Y > y) in log(y / mean) and in the log relative variance."""
        look_up = self._prepare_look_up(self.compute_log_ratio(sample), self.log_relative_variance, self.power)
        return [look_up(_compute_slopes, of_log_tail=True, by_spread=by_spread) for by_spread in (False, True)]

    def _prepare_look_up(
        self, log_ratio: NDArray[Any], log_spread: FloatArray, power: FloatLike, log_mean: ArrayLike = 0.0,
        skips_zeros: bool = False,
    ) -> Callable[..., FloatArray]:  # fmt: skip
        """A function that evaluates any table's function, given with its constants, at `log_ratio - log_mean`."""
        fixed_power = None if np.ndim(power) else float(power)
        if fixed_power is None:
            axes: tuple[Axis, ...] = _POSITION, _LOG_RELATIVE_VARIANCE.finer(1.5), LOG_POWER
        else:  # below power 2 each number of jumps makes a mode, which sharpens as the power nears 1
            factor = 1 if fixed_power > 1.45 else 2 if fixed_power > 1.15 else 4
            axes = _POSITION.finer(factor), _LOG_RELATIVE_VARIANCE.finer(1.5 * factor if fixed_power < 2 else 1)
        shape = np.broadcast(log_ratio, log_mean, log_spread).shape
        if log_ratio.dtype != np.float32:
            log_ratio, log_mean = as_tile(log_ratio, shape), as_tile(log_mean, shape)
        tiles = log_ratio, np.asarray(log_mean), as_narrow_tile(log_spread, shape)
        positions = allocate_aligned((max(map(len, tiles)), tiles[0].shape[1]))
        _compute_positions(*tiles, skips_zeros, positions)
        variables = positions.reshape(shape), log_spread, *([elementary.log(power - 1)] if fixed_power is None else [])

        def look_up(function: Callable[..., FloatArray], **constants: bool) -> FloatArray:
            return self.tables.get(function, axes, kind=type(self), power=fixed_power, **constants)(*variables)

        return look_up

    def compute_ratio_tails(self, log_ratio: FloatArray, is_truncated: bool) -> LogTails:
        return self.compute_unit_tails(log_ratio, self.relative_variance, self.power)

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        logs: NDArray[Any]
        log_mean: NDArray[Any] | float
        if self.log_mean_parts is not None and isinstance(sample, CompactSample):
            logs, log_mean = sample.residuals, self.log_mean_parts[1]
        else:
            logs, log_mean = (
                (sample.log, self.log_mean) if self.uses_log_scale else (self.compute_log_ratio(sample), 0.0)
            )
        return PitInterval(self.look_up_scores(logs, self.log_relative_variance, log_mean))

    def look_up_scores(
        self, logs: NDArray[Any], log_spread: FloatArray, log_mean: ArrayLike, skips_zeros: bool = False
    ) -> FloatArray:
        """Normal scores at `logs - log_mean`. With `skips_zeros`, they are NaN where `logs` are -inf."""
        look_up = self._prepare_look_up(logs, log_spread, self.power, log_mean, skips_zeros)
        return as_kernel_array(look_up(_compute_scores, is_truncated=False))

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        log_ratio = self.compute_log_ratio(Sample(np.maximum(threshold, TINY)))
        scores = self.compute_normal_scores(log_ratio, self.log_relative_variance, self.power)
        probability = elementary.exp(self.tables.get(_compute_log_normal_tail, (_NORMAL_SCORE,))(scores))
        return np.where(threshold > 0, probability, 1.0) if (threshold <= 0).any() else probability

    def look_up_stop_loss(self, y: FloatArray) -> StopLoss | None:
        if self.tables.point_count < _MIN_STOP_LOSS_POINTS * (20 if np.ndim(self.power) else 1):
            return self.compute_stop_loss(y)
        log_ratio, log_spread = np.broadcast_arrays(self.compute_log_ratio(Sample(y)), self.log_relative_variance)
        logs = self._prepare_look_up(log_ratio, log_spread, self.power)(_compute_log_stop_loss)
        value = elementary.exp(logs + self.log_mean)
        return StopLoss(value, 2 * TOLERANCE * value)


def _compute_log_normal_tail(score: FloatArray) -> FloatArray:
    return np.asarray(special.log_ndtr(-score))


def _build_unit_distribution(
    position: FloatArray, log_spread: FloatArray, log_powers: tuple[FloatArray, ...],
    kind: type[PowerVariance], power: float | None,
) -> tuple[PowerVariance, FloatArray]:  # fmt: skip
    """The distribution with mean 1 at a table's variables, and the log of the response there."""
    unit = kind.from_valid(mean=1.0, dispersion=np.exp(log_spread), power=power or 1 + np.exp(log_powers[0]))
    stretched = np.minimum(np.minimum(position, 2 * position + 3), 4 * position + 13)
    return unit, stretched / _compute_scale_factor(log_spread)


def _compute_slopes(
    position: FloatArray, log_spread: FloatArray, *, kind: type[PowerVariance], power: float, of_log_tail: bool,
    by_spread: bool,
) -> FloatArray:  # fmt: skip
    unit, log_ratio = _build_unit_distribution(position, log_spread, (), kind, power)

    def evaluate(distribution: PowerVariance) -> FloatArray:
        log_cdf, log_sf = distribution.compute_ratio_tails(log_ratio, is_truncated=False)
        return log_sf if of_log_tail else compute_normal_score(log_cdf, log_sf)

    if by_spread:
        total = np.zeros(())
        for step, weight in _SPREAD_STENCIL:
            total = total + weight * evaluate(
                kind.from_valid(mean=1.0, dispersion=np.exp(log_spread + step), power=power)
            )
        return total
    value, log_density = evaluate(unit), unit.compute_log_density(Sample(np.exp(log_ratio))) + log_ratio  # of log Y
    return -np.exp(log_density - value) if of_log_tail else np.exp(log_density + value**2 / 2) * np.sqrt(2 * np.pi)


def _compute_log_stop_loss(
    position: FloatArray,
    log_spread: FloatArray,
    *log_powers: FloatArray,
    kind: type[PowerVariance],
    power: float | None,
) -> FloatArray:
    unit, log_ratio = _build_unit_distribution(position, log_spread, log_powers, kind, power)
    premium = unit.compute_stop_loss(np.exp(log_ratio))
    assert premium is not None
    return np.log(np.maximum(premium.value, 0))


def _compute_scores(
    position: FloatArray, log_spread: FloatArray, *log_powers: FloatArray,
    kind: type[PowerVariance], power: float | None, is_truncated: bool,
) -> FloatArray:  # fmt: skip
    unit, log_ratio = _build_unit_distribution(position, log_spread, log_powers, kind, power)
    return compute_normal_score(*unit.compute_ratio_tails(log_ratio, is_truncated))
