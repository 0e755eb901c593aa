"""What Weibull, generalized gamma and GB2 share: they are Prentice's generalized F distribution.

It is held as log Y = location + sigma z, with the tail scales `left` and `right` of z. In that form every limit of
the family is an ordinary point.
"""

from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import (
    TINY,
    FloatArray,
    FloatLike,
    IntArray,
    apply_elementwise,
    apply_tilewise,
    as_kernel_array,
    ignore_float_errors,
)
from ..numerics.roots import find_roots
from ..numerics.streams import RandomStreams
from ..numerics.table import TOLERANCE, Axis, Table, Tables
from ..numerics.table_slopes import get_slope_tables
from . import generalized_f_kernels as kernels
from .base import Distribution, as_read_only
from .layer_means import StopLoss
from .sample import LogTails, PitInterval, Sample, compute_normal_score

type TailScales = tuple[FloatArray, FloatArray]  # left, then right

_POSITION = Axis(-8, 8, 0.25)
_SCORE = Axis(-9, 12, 0.25)
_ASYMMETRY = Axis(-4, 4, 0.25)
_TAIL_WEIGHT = Axis(0, 3.25, 0.125)
_MIN_ROWS_FOR_TWO_SHAPES = 800  # fewer rows scatter the replicates' shapes over more patches than pay
_MIN_POINTS_FOR_TWO_SHAPES = 800_000  # unless the job has this many
_LOG_TAIL_ERROR = 2e-12
_MAX_SAMPLER_SHAPE = 1e12  # beyond this the gamma sampler loses digits, and its log is normal
_MAX_NARROW_SCALE = 3e-3  # below this, differences of log moments cancel
_CUMULANT_ORDERS = range(2, 10)


def convert_coordinates(asymmetry: FloatArray, tail_weight: FloatArray) -> TailScales:
    """The tail scales at Q = sinh(asymmetry) and 2P = expm1(2 tail_weight).

    The likelihood is smooth in these coordinates, and its ridges towards large scales tend to straight lines.
    """
    q, p = np.sinh(asymmetry), np.expm1(2 * tail_weight) / 2
    larger = (np.sqrt(q * q + 2 * p) + np.abs(q)) / 2
    smaller = p / np.maximum(2 * larger, 1e-300)
    return np.where(q >= 0, larger, smaller), np.where(q >= 0, smaller, larger)


def convert_burr_coordinate(tail_weight: FloatArray) -> TailScales:
    """The tail scales at p = 1 and 1 / q = expm1(2 tail_weight), where their sum is exp(tail_weight)."""
    return np.exp(-tail_weight), 2 * np.sinh(tail_weight)


class GeneralizedF(Distribution):
    parameter_names = ("location", "sigma", "left", "right")
    argument_names: ClassVar[tuple[str, ...]]  # of the constructor
    location: FloatArray
    sigma: FloatArray
    left: FloatArray
    right: FloatArray
    has_two_shapes: ClassVar[bool] = False
    is_burr = False  # set for a tile of replicates with p = 1, which has a closed quantile and one shape less

    def get_arguments(self) -> tuple[FloatArray, ...]:
        """The constructor's arguments."""
        raise NotImplementedError

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2, precision=6):
            values = (f"{value:.12g}" if np.ndim(value) == 0 else str(value) for value in self.get_arguments())
            arguments = ", ".join(map("=".join, zip(self.argument_names, values, strict=True)))
        return f"{type(self).__name__}({arguments})"

    @property
    @ignore_float_errors
    def tail_index(self) -> FloatArray:
        """The power at which P(Y > y) decays, or inf. Only moments of a lower order exist."""
        return as_read_only(np.broadcast_to(1 / (self.sigma * self.right), self.shape))

    @cached_property
    @ignore_float_errors
    def mean(self) -> FloatArray:
        return as_read_only(elementary.exp(self.location + self._compute_log_moment(1)))

    @property
    @ignore_float_errors
    def variance(self) -> FloatArray:
        second = self._compute_log_moment_differences()[0]
        return np.where(second < np.inf, np.square(self.mean * np.sqrt(np.expm1(second))), np.inf)[()]

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        second, third = self._compute_log_moment_differences()
        spread = np.expm1(second)
        skewness = np.expm1(third) * ((1 + spread) / np.sqrt(spread)) ** 3 + (spread + 3) * np.sqrt(spread)
        return np.broadcast_to(np.where(np.isnan(skewness), np.inf, skewness), self.shape)[()]

    def _compute_log_moment(self, order: int) -> FloatArray:
        """log E[exp(order sigma z)]."""
        return np.asarray(
            apply_elementwise(kernels.compute_log_moments, 1, order * self.sigma, self.left, self.right)[0]
        )

    def _compute_log_moment_differences(self) -> tuple[FloatArray, FloatArray]:
        """The second and third differences of the log moments in their order."""
        first, second, third = map(self._compute_log_moment, (1, 2, 3))
        differences = second - 2 * first, third - 3 * second + 3 * first
        if not (is_narrow := self.sigma * np.maximum(self.left, self.right) < _MAX_NARROW_SCALE).any():
            return differences
        terms = [(n, self._compute_cumulant_ratio(n) * self.sigma**n) for n in _CUMULANT_ORDERS]
        return (
            np.where(is_narrow, sum(term * (2**n - 2) for n, term in terms), differences[0]),
            np.where(is_narrow, sum(term * (3**n - 3 * 2**n + 3) for n, term in terms), differences[1]),
        )

    def _compute_cumulant_ratio(self, order: int) -> FloatArray:
        """A cumulant of z over the factorial of its `order`."""

        def compute_term(scale: FloatArray, share: FloatArray) -> FloatArray:
            shape = np.minimum(1 / (self.delta * np.abs(scale)), 1e20)
            return np.asarray(special.zeta(order, shape) * shape ** (order - 1) * share * scale ** (order - 2))

        return (compute_term(-self.left, self._left_share) + compute_term(self.right, 1 - self._left_share)) / order

    @cached_property
    def delta(self) -> FloatArray:
        return self.left + self.right

    @cached_property
    @ignore_float_errors
    def _left_share(self) -> FloatArray:
        return np.where(self.delta > 0, self.left / self.delta, 1.0)

    @property
    def log_location_scale(self) -> tuple[FloatArray, FloatArray]:
        return self.location, self.sigma

    def standardize(self, sample: Sample) -> FloatArray:
        z = np.asarray(sample.log - self.location)
        return np.multiply(z, 1 / self.sigma, out=z if z.shape == self.shape else None)

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        return _compute_standard_tails(self.standardize(Sample(y)), self.left, self.right)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        result = self._compute_standard_log_density(sample, is_normalized=True)
        result -= sample.log
        result -= elementary.log(self.sigma)
        return result

    def compute_deviance(self, sample: Sample) -> FloatArray:
        return np.maximum(-2 * self._compute_standard_log_density(sample, is_normalized=False), 0)

    def compute_deviance_signs(self, sample: Sample) -> FloatArray:
        return self.standardize(sample)

    def _compute_standard_log_density(self, sample: Sample, is_normalized: bool) -> FloatArray:
        scales = np.stack(np.broadcast_arrays(self.left, self.right), axis=-1)
        z = self.standardize(sample)
        z = as_kernel_array(z, np.broadcast_shapes(z.shape, scales.shape[:-1]))
        if scales.size == 2:
            tile = z.reshape(1, -1)
        elif z.ndim == 2 and scales.shape == (len(z), 1, 2):
            tile = z
        else:
            tile, scales = z.reshape(-1, 1), as_kernel_array(scales, (*z.shape, 2))
        result = np.empty(tile.shape)
        kernels.compute_log_densities(tile, scales.reshape(-1, 2), is_normalized, result)
        return result.reshape(z.shape)

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray:
        # Rows that differ only in location and sigma share one root.
        scores = z.reshape(-1)[:1].reshape(()) if z.size and z.min() == z.max() else z
        standard = _solve_standard_quantiles(*np.broadcast_arrays(scores, self.left, self.right))
        return np.exp(self.location + self.sigma * np.broadcast_to(standard, np.broadcast(z, standard).shape))

    def look_up_quantiles(self, z: FloatArray) -> FloatArray:
        """`compute_closed_quantile`, through a table if all cells have the same shapes."""
        if np.size(self.left) > 1 or np.size(self.right) > 1:
            return self.compute_closed_quantile(z)
        shapes = {"left": np.asarray(self.left).item(), "right": np.asarray(self.right).item()}
        position = Tables(1e6).get(_solve_positions, (_SCORE,), **shapes)(z)
        growth = elementary.expm1(np.abs(position))
        sinh = np.copysign(growth + growth / (1 + growth), position) / 2
        return elementary.exp(self.location + sinh * (self.sigma / _compute_stretch(self.delta)))

    def _draw_burr(self, streams: RandomStreams) -> Sample:
        """By inversion: delta z = log(q expm1(E / q)), for an exponential variable E."""
        inverse_q = np.maximum(self.delta * self.right, 1e-100)
        exponent = elementary.log(streams.draw_uniform()) * inverse_q
        logs = elementary.log(elementary.expm1(exponent) * (-1 / inverse_q))
        logs -= exponent
        return Sample.from_logs(np.multiply(logs, self.sigma / self.delta, out=logs), self.location)

    def draw(self, streams: RandomStreams) -> Sample:
        if self.is_burr:
            return self._draw_burr(streams)

        def draw_log_gamma(scale: FloatArray, share: FloatArray) -> FloatArray:
            shape = 1 / np.maximum(self.delta * scale, 1 / _MAX_SAMPLER_SHAPE)
            return np.asarray(streams.draw_log_gamma(shape) * (np.sqrt(shape * share) * self.sigma))

        sign, share = np.where(self.left >= self.right, 1.0, -1.0), self._left_share
        logs = draw_log_gamma(np.maximum(self.left, self.right), np.maximum(share, 1 - share))
        if np.any(smaller := np.minimum(self.left, self.right)):
            logs -= draw_log_gamma(smaller, smaller / np.maximum(self.delta, 1e-300))
        return Sample.from_logs(np.multiply(logs, sign, out=logs), self.location)

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return PitInterval(as_kernel_array(self._look_up_scores(self.standardize(sample))))

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        if (threshold <= 0).any():
            return super().compute_exceedance_probability(threshold)
        return special.ndtr(-self._look_up_scores(self.standardize(Sample(threshold))))

    def _look_up_scores(self, z: FloatArray) -> FloatArray:
        """The normal scores of `z`."""
        table, shapes = self._score_table
        is_small = z.shape[-1] < _MIN_ROWS_FOR_TWO_SHAPES and self.tables.point_count < _MIN_POINTS_FOR_TWO_SHAPES
        if len(shapes) == 2 and is_small:
            return compute_normal_score(*_compute_standard_tails(z, self.left, self.right))
        return table(_compute_position(z, self.delta), *shapes)

    @cached_property
    def _score_table(self) -> tuple[Callable[..., FloatArray], tuple[FloatArray, ...]]:
        """The normal score as a function of the position and of each shape that varies, and those shapes."""
        left, right, get_table = self.left, self.right, self.tables.get
        if np.ndim(left) == np.ndim(right) == 0:
            return get_table(_compute_fixed_scores, (_POSITION,), left=float(left), right=float(right)), ()
        if self.is_burr:
            return get_table(_compute_burr_scores, (_POSITION, _TAIL_WEIGHT.finer(4))), (np.log(self.delta),)
        asymmetry = np.arcsinh(left - right)
        if self.has_two_shapes:
            tail_weight = np.log1p(4 * left * right) / 2
            return get_table(_compute_scores, (_POSITION, _ASYMMETRY, _TAIL_WEIGHT)), (asymmetry, tail_weight)
        return get_table(_compute_scores, (_POSITION, _ASYMMETRY)), (asymmetry,)

    def differentiate_normal_scores(self, sample: Sample) -> list[FloatArray] | None:
        """The normal scores and their derivatives, or None if the job is too small for a table.

        The derivatives are in the location, in log sigma, and in each shape at a fixed z times the stretch.
        """
        table, shapes = self._score_table
        if not isinstance(table, Table):
            return None
        stretch = _compute_stretch(self.delta)
        stretched = self.standardize(sample) * stretch
        position = apply_tilewise(kernels.compute_arcsinh, stretched)
        slopes = [slope_table(position, *shapes) for slope_table in get_slope_tables(table)]
        kernels.convert_position_slopes(slopes[0], stretched)
        return [table(position, *shapes), slopes[0] * (stretch / self.sigma), stretched, *slopes[1:]]

    def differentiate_log_stretch(self, q_slope: FloatLike, p_slope: FloatLike) -> FloatArray:
        """From the slopes of Q and P, since delta**2 = Q**2 + 2 P."""
        return np.asarray(((self.left - self.right) * q_slope + p_slope) / (1 + np.square(self.delta)))

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        def compute_survival(distribution: GeneralizedF, z: FloatArray) -> FloatArray:
            return elementary.exp(_compute_standard_tails(z, distribution.left, distribution.right)[1])

        return self._build_stop_loss(y, compute_survival, _LOG_TAIL_ERROR)

    def look_up_stop_loss(self, y: FloatArray) -> StopLoss:
        def compute_survival(distribution: GeneralizedF, z: FloatArray) -> FloatArray:
            return special.ndtr(-distribution._look_up_scores(z))

        if np.shape(self.sigma)[-1:] not in ((), (1,)):  # each cell has its own size-biased shapes
            return self.compute_stop_loss(y)
        return self._build_stop_loss(y, compute_survival, TOLERANCE)

    def _build_stop_loss(
        self, y: FloatArray, compute_survival: Callable[[GeneralizedF, FloatArray], FloatArray], log_error: float
    ) -> StopLoss:
        """Through the size-biased distribution, which is in the family. Without a mean the result is NaN."""
        sigma = np.where(self.sigma * self.right < 1, self.sigma, 0.0)
        rise, fall = 1 + sigma * self.left, 1 - sigma * self.right
        factor, z = np.sqrt(rise * fall), self.standardize(Sample(y))
        shift = np.where(self.delta > 0, np.log1p(sigma * self.delta / fall) / self.delta, sigma)
        biased = self.from_valid(left=self.left * factor / rise, right=self.right * factor / fall, tables=self.tables)
        above = np.where(sigma > 0, self.mean, np.nan) * compute_survival(biased, factor * (z - shift))
        survival = compute_survival(self, z)
        # The error of a tail is about proportional to its log.
        return StopLoss.from_terms(above, -y * survival, log_error * (1 - elementary.log(survival + TINY)))


def _compute_standard_tails(z: FloatArray, left: FloatArray | float, right: FloatArray | float) -> FloatArray:
    return apply_elementwise(kernels.compute_log_tails, 2, z, left, right)


def _compute_position(z: FloatArray, delta: FloatArray) -> FloatArray:
    """A table's variable for z. It is finest at the mode, where large scales give the density a sharp corner."""
    return apply_tilewise(kernels.compute_arcsinh, z * _compute_stretch(delta))


def _compute_stretch(delta: FloatArray | float) -> FloatArray:
    return np.sqrt(1 + np.square(delta)) / 3


def _compute_fixed_scores(position: FloatArray, left: FloatArray | float, right: FloatArray | float) -> FloatArray:
    z = np.sinh(position) / _compute_stretch(left + right)
    return compute_normal_score(*_compute_standard_tails(z, left, right))


def _compute_burr_scores(position: FloatArray, tail_weight: FloatArray) -> FloatArray:
    return _compute_fixed_scores(position, *convert_burr_coordinate(tail_weight))


def _compute_scores(position: FloatArray, asymmetry: FloatArray, tail_weight: FloatArray | float = 0.0) -> FloatArray:
    return _compute_fixed_scores(position, *convert_coordinates(asymmetry, np.asarray(tail_weight)))


def _solve_standard_quantiles(scores: FloatArray, left: FloatArray, right: FloatArray) -> FloatArray:
    """The z at each normal score."""
    result, is_finite = np.array(scores), np.isfinite(scores)
    lefts, rights = left[is_finite], right[is_finite]
    result[is_finite] = np.sinh(_solve_positions(scores[is_finite], lefts, rights)) / _compute_stretch(lefts + rights)
    return result


def _solve_positions(scores: FloatArray, left: FloatLike, right: FloatLike) -> FloatArray:
    """The table's variable at each finite normal score. The two are nearly proportional."""
    targets, lefts, rights = np.broadcast_arrays(np.arcsinh(scores), left, right)

    def compute_error(position: FloatArray, indices: IntArray) -> FloatArray:
        actual = _compute_fixed_scores(position, lefts[indices], rights[indices])
        return np.asarray(np.arcsinh(actual) - targets[indices])

    return find_roots(compute_error, targets / 2, 2.0, (-300, 300), 1e-14)
