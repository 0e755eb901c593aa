"""The Tweedie distribution, for any power above 1."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics import elementary
from ..numerics.arrays import (
    TINY,
    BoolArray,
    FloatArray,
    FloatLike,
    allocate_aligned,
    as_kernel_array,
    ignore_float_errors,
    select_where,
)
from ..numerics.continuous_draws import draw_log_gammas
from ..numerics.jit import log1mexp
from ..numerics.streams import RandomStreams
from . import tweedie_tiles
from .domain import NON_NEGATIVE, POSITIVE, RELATIVE_VARIANCE, Domain
from .edge_scores import invert_scores
from .layer_means import StopLoss
from .mean_dispersion import compute_dispersion
from .power_variance import PowerVariance
from .sample import MIN_ATOM_MASS, LogTails, PitInterval, Sample, compute_normal_score
from .truncated import ZeroAtomDistribution, draw_positive_poisson
from .tweedie_peak import GAMMA_TOLERANCE, compute_log_peak, compute_unit_tails, look_up
from .unit_quantiles import compute_log_quantile_ratios, has_quantile_table, look_up_positive_quantiles

_DIFFERENCE_ERROR = 2e-10  # relative, of a numerical derivative of the log tail
_STENCIL = np.array([[0, 1, -1, 2, -2], [0, 2 / 3, -2 / 3, -1 / 12, 1 / 12]])  # multiples of the step, and weights
_MAX_DENSE_ZERO_SHARE = 0.25  # of a tile: with more zeros, gathering the other cells pays
POWERS = Domain("above 1 (at least 1.000001) and at most 50", 1.000001, 50)


class Tweedie(PowerVariance, ZeroAtomDistribution):
    """Tweedie distribution with variance ``dispersion * mean**power``.

    Below power 2 it has an atom at 0. At 2 it is the gamma distribution, and at 3 the inverse Gaussian.

    Parameters
    ----------
    mean : array_like
        The mean. It may be 0 if the power is below 2.
    dispersion : array_like
        A positive number.
    power : array_like
        Above 1 and at most 50.

    Examples
    --------
    >>> float(Tweedie(mean=4.0, dispersion=2.0, power=1.5).logpdf(0))  # minus the Poisson rate
    -2.0
    """

    name = "tweedie"
    parameter_names = ("mean", "dispersion", "power")
    support = NON_NEGATIVE

    def __init__(self, mean: ArrayLike, dispersion: ArrayLike, power: ArrayLike) -> None:
        mean, dispersion = NON_NEGATIVE.validate("mean", mean), POSITIVE.validate("dispersion", dispersion)
        self.initialize_parameters(mean=mean, dispersion=dispersion, power=POWERS.validate("power", power))
        if np.any((self.mean == 0) & (self.power >= 2)):
            raise InputError(
                "mean must be positive when the power is 2 or more, as the distribution then has no zeros."
            )
        RELATIVE_VARIANCE.validate("variance / mean**2", np.where(self.mean > 0, self.relative_variance, 1.0))

    @classmethod
    def from_moments(cls, mean: ArrayLike, variance: ArrayLike, power: ArrayLike) -> Self:  # type: ignore[override]
        """Build the distribution with the given moments.

        Parameters
        ----------
        mean, variance, power : array_like
            One value for all rows, or one per row.

        Returns
        -------
        Tweedie

        Examples
        --------
        >>> round(float(Tweedie.from_moments(4, 16, power=1.5).dispersion), 4)
        2.0
        """
        return cls(mean, compute_dispersion(mean, variance, POWERS.validate("power", power)), power)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        parameters = (self.log_mean, self.log_dispersion) if self.uses_log_scale else (self.mean, self.dispersion)
        return np.broadcast(*parameters, self.power).shape

    @cached_property
    @ignore_float_errors
    def log_atom_mass(self) -> FloatArray:
        return as_kernel_array(-1 / np.maximum(2 - self.power, 0) / self.relative_variance, self.shape)[()]

    @property
    def has_zero_atom(self) -> bool:
        return bool(np.count_nonzero(self.power < 2))

    @cached_property
    def log_zero_probability(self) -> FloatArray | None:
        return self.log_atom_mass if self.has_zero_atom else None

    @staticmethod
    def compute_unit_tails(log_ratio: FloatArray, relative_variance: FloatArray, power: FloatLike) -> LogTails:
        return compute_unit_tails(log_ratio, relative_variance, power)

    @ignore_float_errors
    def find_certain_zeros(self, tolerance: float) -> BoolArray:
        """Cells in which -log P(Y = 0) is below `tolerance`."""
        gap = np.maximum(2 - self.power, 0)
        return np.asarray(self.log_mean < (self.log_dispersion + np.log(tolerance * gap)) / gap)

    def compute_positive_log_tails(self, y: FloatArray) -> LogTails:
        return super().compute_log_tails(y)

    def compute_ratio_tails(self, log_ratio: FloatArray, is_truncated: bool) -> LogTails:
        tails = super().compute_ratio_tails(log_ratio, is_truncated)
        return tails if is_truncated or self.log_zero_probability is None else self._add_atom(*tails)

    def _add_atom(self, cdf: FloatArray, sf: FloatArray) -> tuple[FloatArray, FloatArray]:
        share = log1mexp(self.log_atom_mass)
        cdf, sf = np.logaddexp(self.log_atom_mass, share + cdf), share + sf
        is_upper = sf < cdf
        complement = log1mexp(np.where(is_upper, sf, cdf))
        return np.where(is_upper, complement, cdf), np.where(is_upper, sf, complement)

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        inside = np.asarray((y > 0) & (self.mean > 0))
        if inside.all():
            tails = self.compute_positive_log_tails(y)
        else:
            tails = np.stack([np.full(inside.shape, -np.inf), np.zeros(inside.shape)])
            amounts = select_where(y, inside) * np.ones(inside.sum())
            tails[:, inside] = self.select_rows(inside).compute_positive_log_tails(amounts)
        return tails if self.log_zero_probability is None else self._add_atom(*tails)

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        # In an exponential family, E[Y - mean; Y > y] is the variance times the derivative of P(Y > y) in the mean.
        # The half deviance accounts for (y - mean) P(Y > y) of that, which would cancel far out, so it is left out.
        spread, power, ratio = self.relative_variance, self.power, y / self.mean
        step, gap = 0.004 * np.minimum(np.sqrt(spread), 1.0) / np.maximum(power - 1, 1), (2 - power) + 1e-100
        shape = np.broadcast_shapes(np.shape(y), self.shape)
        multiples, weights = _STENCIL.reshape(2, -1, *(1,) * len(shape))
        shift = multiples * step
        log_tails = self.with_mean(self.mean * elementary.exp(shift)).evaluate_log_tails(y)[1]
        deviance_change = ratio * np.expm1((1 - power) * shift) / (power - 1) + np.expm1(gap * shift) / gap
        log_tail, slope = log_tails[0], (weights * (log_tails * spread + deviance_change)).sum(axis=0) / step
        # Rounding errors: of each log tail, of each shifted mean, and of the deviance's terms.
        rounding_error = (2 * (1 - log_tail) * spread + np.minimum(np.abs(1 - ratio), 1)) / step + 2 * (1 + ratio)
        scale, error = self.mean * elementary.exp(log_tail), _DIFFERENCE_ERROR * np.abs(slope) + 1e-15 * rounding_error
        return StopLoss(np.where(scale > 0, scale * slope, 0.0), np.where(scale > 0, scale * error, 0.0))

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        return invert_scores(self, z) if has_quantile_table(self, z) else None

    def look_up_positive_quantile(self, z: FloatArray) -> FloatArray | None:
        return look_up_positive_quantiles(self, z)

    def compute_log_peak(self, log_spread: FloatArray) -> FloatArray:
        return look_up(compute_log_peak, log_spread, self.power, self.tables)

    @ignore_float_errors
    def compute_deviance(self, sample: Sample) -> FloatArray:
        shape, operands = self.prepare_operands(sample)
        deviance = allocate_aligned(shape if len(shape) == 2 else (1, math.prod(shape)))
        tweedie_tiles.fill_deviances(*operands, deviance)
        deviance = deviance.reshape(shape)
        if self.uses_log_scale:
            return deviance
        # A mean of 0, or a ratio beyond the doubles, leaves infinity less infinity.
        deviance = np.where(np.isnan(deviance), np.where(sample.y > 0, np.inf, 0), deviance)
        return np.where((self.mean == 0) & (sample.y == 0), 0.0, deviance)

    def prepare_operands(self, sample: Sample) -> tuple[tuple[int, ...], tweedie_tiles.Operands]:
        """The broadcast shape, and the log response, log mean, log dispersion and power for `tweedie_tiles`."""
        values: tuple[FloatLike, ...]
        if self.uses_log_scale:
            values = sample.log, self.log_mean, self.log_dispersion, self.power
        else:  # in units of the mean, which keeps the digits of the ratio
            log_ratio = np.where(sample.y > 0, self.compute_log_ratio(sample), -np.inf)
            values = log_ratio, 0.0, self.log_relative_variance, self.power
        shape = np.broadcast(*values).shape
        log_y, log_mean, log_dispersion, power = tweedie_tiles.as_operands(
            shape, as_kernel_array(values[0], shape), *values[1:]
        )
        return shape, (log_y, log_mean, log_dispersion, power)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        positive = sample.y > 0
        log_y = np.where(positive, sample.log, 0.0)
        peak = self.compute_log_peak(self.log_dispersion + (self.power - 2) * log_y)
        return np.where(positive, peak - log_y, 0.0) - 0.5 * self.compute_deviance(sample)

    def compute_atom_log_tails(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        mass = np.broadcast_to(self.log_atom_mass, y.shape)
        return np.full(y.shape, -np.inf), mass, log1mexp(mass)

    def draw(self, streams: RandomStreams) -> Sample:
        return self._draw(streams, lambda rate, source: source.draw_poisson(rate))

    def draw_positive(self, streams: RandomStreams) -> Sample:
        return self._draw(streams, draw_positive_poisson)

    @ignore_float_errors
    def _draw(self, streams: RandomStreams, count: Callable[[FloatArray, RandomStreams], FloatArray]) -> Sample:
        """A sum of gamma jumps up to power 2, and an inversion above it."""
        is_compound, is_stable = self.power < 2 - GAMMA_TOLERANCE, self.power > 2 + GAMMA_TOLERANCE
        if np.all(is_stable):
            return Sample.from_logs(compute_log_quantile_ratios(self, streams.draw_normal(), 0), self.log_mean)
        inverted = None
        if np.any(is_stable):  # from a copy of the streams, so that no draw depends on the other powers in its tile
            log_spread, power = np.where(is_stable, self.log_relative_variance, 0.0), np.where(is_stable, self.power, 3)
            stable = Tweedie.from_valid(log_relative_variance=log_spread, power=power, tables=self.tables)
            inverted = compute_log_quantile_ratios(stable, copy(streams).draw_normal())
        seeds, rate = streams.draw_seeds(), np.where(is_compound, 1 / (self.relative_variance * (2 - self.power)), 1.0)
        jumps, shape = count(rate, streams), (2 - self.power) / (self.power - 1)
        if not np.all(is_compound):  # a gamma distribution is one jump
            jumps, shape = np.where(is_compound, jumps, 1.0), np.where(is_compound, shape, 1 / self.relative_variance)
        # The jumps add up to a gamma draw, which is 0 without a jump.
        units, shapes = shape * np.maximum(rate, 1), np.multiply(jumps, shape, out=jumps)
        logs = draw_log_gammas(seeds.reshape(streams.shape), shapes, units=units)
        if inverted is not None:
            np.copyto(logs, inverted, where=is_stable)
        return Sample.from_logs(logs, self.log_mean - elementary.log(rate.clip(TINY, 1)))

    def _compute_positive_scores(self, operands: tweedie_tiles.Operands, is_truncated: bool) -> FloatArray:
        """Normal scores where y > 0, and NaN elsewhere."""
        cells, log_ratio, log_spread = tweedie_tiles.select_positive_cells(operands)
        power = tweedie_tiles.take_cells(self.power, operands[0].shape, cells)
        scores = self.compute_normal_scores(log_ratio, log_spread, power, is_truncated)
        return tweedie_tiles.scatter_cells(cells, scores, np.nan, operands[0].shape)

    @property
    def _has_score_table(self) -> bool:
        """Whether the scores come from a table in two variables, which passes NaN through."""
        return self.uses_log_scale and not np.ndim(self.power) and self.tables.is_tabulated(2)

    def compute_positive_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        shape, operands = self.prepare_operands(sample)
        return PitInterval(self._compute_positive_scores(operands, True).reshape(shape))

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        if not self.has_zero_atom:
            return super().compute_pit_interval(sample, levels)
        operands = self.prepare_operands(sample)[1]
        log_y, log_mean, _, power = operands
        mass, above, log_spread = cells = allocate_aligned((3, *log_y.shape))
        expected, zero_counts = np.zeros((len(log_y), levels.size)), np.empty((2, len(log_y)))
        rate_factor = np.divide(-1, 2 - power, out=np.full(power.shape, -np.inf), where=power < 2)
        has_negligible = tweedie_tiles.fill_zero_intervals(*operands, rate_factor, levels, cells, expected, zero_counts)
        if zero_counts[0].sum() > _MAX_DENSE_ZERO_SHARE * log_y.size or not self._has_score_table:
            score = self._compute_positive_scores(operands, False)
        else:
            score = self.look_up_scores(log_y, log_spread, log_mean, skips_zeros=True)
        if has_negligible:
            is_negligible = (sample.y == 0) & (mass < MIN_ATOM_MASS)
            log_half_mass = select_where(self.log_atom_mass, is_negligible) - np.log(2)
            score[is_negligible], mass[is_negligible] = compute_normal_score(log_half_mass, np.zeros(1)), 0
        return PitInterval(score, None, mass, above, expected, zero_counts)

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        probability = super().compute_exceedance_probability(threshold)
        if not self.has_zero_atom or not (threshold == 0).any():
            return probability
        return np.where(threshold == 0, -np.expm1(self.log_atom_mass), probability)
