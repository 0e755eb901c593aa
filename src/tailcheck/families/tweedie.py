"""The Tweedie family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..distributions import Tweedie
from ..distributions.domain import NON_NEGATIVE
from ..distributions.sample import Sample
from ..distributions.tweedie_peak import differentiate_by_power, differentiate_by_spread, look_up, look_up_each
from ..distributions.tweedie_tiles import (
    BUFFER_SIZE,
    as_operands,
    compute_half_deviance,
    load_chunk,
    load_parameters,
    scatter_cells,
    select_positive_cells,
    take_cells,
)
from ..numerics import elementary, jit
from ..numerics.arrays import TINY, FloatArray, FloatLike, IntArray
from ..numerics.binned_quadrature import ShiftedSums, build_quadrature
from ..numerics.jit import CHUNK_SIZE, allocate_scratch, get_row, interleave_iterations, kernel
from ..numerics.roots import find_roots
from .base import DISPERSION, Parameter, StartContext
from .power_variance import PowerVarianceFamily

POWER = "power"
_MAX_MULTIMODAL_POWER = 1.1


@dataclass(frozen=True)
class SeriesQuadrature:
    """The positive responses of a block, as weights at log spreads for a log dispersion of 0."""

    slope_sums: ShiftedSums
    indices: IntArray  # of the selected replicates

    def select_replicates(self, indices: IntArray) -> SeriesQuadrature:
        return SeriesQuadrature(self.slope_sums, self.indices[indices])

    def sum_slopes(self, log_dispersion: FloatArray) -> FloatArray:
        """The series' part of each replicate's score in its `log_dispersion`, which is that at a precision of 1."""
        return self.slope_sums(log_dispersion, self.indices)


class TweedieFamily(PowerVarianceFamily):
    name = "tweedie"
    title = "Tweedie"
    distribution_class = Tweedie
    # On rounded amounts the likelihood grows without bound as the power nears 1.
    parameters = (Parameter(DISPERSION), Parameter(POWER, "identity", 1.5, (1.05, 5.0), max_step=0.5))
    support = NON_NEGATIVE
    has_zero_atom = True
    cell_bytes = 32
    heavier = ("lognormal", "inverse_gaussian")
    lighter = ("gamma",)

    @classmethod
    def adapt_parameters(cls, y: FloatArray) -> tuple[Parameter, ...]:
        dispersion, power = cls.parameters
        return dispersion, replace(power, bounds=(1.05, 1.95)) if (y == 0).any() else power

    @classmethod
    def choose_response_unit(cls, y: FloatArray) -> float:
        return float(y.mean())

    @classmethod
    def propose_starts(cls, context: StartContext) -> list[dict[str, float]]:
        if POWER not in context.bounds or context.bounds[POWER][1] < 2:
            return [{}]
        return [{POWER: 1.5}, {POWER: 2.5}] if context.may_be_multimodal else [{POWER: 2.0}]

    @classmethod
    def propose_dispersion_changes(cls, values: Mapping[str, float]) -> FloatArray:
        """Near power 1 the responses cluster at multiples of the dispersion, so each fraction of it is a maximum."""
        power = values[POWER]
        return np.arange(-3, 1.5, max(power - 1, 0.02)) if power < _MAX_MULTIMODAL_POWER else np.empty(0)

    @classmethod
    def propose_other_maximum(cls, values: Mapping[str, float], is_truncated: bool) -> dict[str, float] | None:
        """Without its zeros, the likelihood can have a maximum both near power 1.5 and near 1.9."""
        return {POWER: 1.87 if values[POWER] < 1.72 else 1.53} if is_truncated and POWER in values else None

    @property
    def power(self) -> FloatLike:
        return self.values[POWER].value

    @cached_property
    def log_unit_dispersion(self) -> FloatArray:
        """The parameter is the dispersion of responses in `response_unit`s, which does not move with the power."""
        log_dispersion, unit = self.values[DISPERSION].log, self.scales.response_unit
        return log_dispersion if unit == 1 else log_dispersion + (2 - self.power) * np.log(unit)

    def get_reported_values(self) -> dict[str, FloatArray]:
        values = super().get_reported_values()
        return values | {DISPERSION: values[DISPERSION] * self.scales.response_unit ** (2 - self.power)}

    def compute_shape_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        distribution, power = self.distribution, self.power
        assert isinstance(distribution, Tweedie)
        shape, operands = distribution.prepare_operands(sample)
        # Only positive responses have a series, and it depends on dispersion * y^(p - 2) alone.
        cells, _, log_spread = select_positive_cells(operands, at_response=True)
        functions = [differentiate_by_spread, differentiate_by_power][: 1 + (POWER in names)]
        slopes = look_up_each(functions, log_spread, power, self.tables, partial(take_cells, shape=shape, cells=cells))
        peak_slopes = [scatter_cells(cells, values, 0.0, operands[0].shape) for values in slopes]
        if POWER not in names:
            score = distribution.compute_deviance(sample)
            score *= 0.5
            return [np.add(score, peak_slopes[0].reshape(shape), out=score)]
        _add_deviance_scores(*operands, *as_operands(shape, self._log_unit), *peak_slopes)
        return [score.reshape(shape) for score in peak_slopes[-len(names) :]]

    def compute_zero_scores(self, names: Sequence[str]) -> list[FloatArray]:
        distribution = self.distribution
        assert isinstance(distribution, Tweedie)
        rate = np.minimum(-distribution.log_atom_mass, 1e100)
        if POWER not in names:
            return [rate]
        by_power = rate * (distribution.log_mean - (self._log_unit + 1 / np.maximum(2 - self.power, 1e-100)))
        return [rate, by_power][-len(names) :]

    @property
    def _log_unit(self) -> FloatArray:
        """Minus the derivative of a row's log dispersion in the power."""
        return np.log(self.scales.response_unit * (1.0 if self.scales.exposure is None else self.scales.exposure))

    def build_series_quadrature(self, samples: Sequence[Sample]) -> SeriesQuadrature:
        """For a fixed power. The instance covers all rows, and `samples` are their tiles."""
        power, row_count = float(self.power), sum(sample.shape[1] for sample in samples)
        shift = np.zeros(row_count) if self.precision is None else -elementary.log(self.precision)
        # The series' slope is analytic within pi * (power - 1) of the real line. These bins give it to 2e-9.
        bin_width = 0.75 * min(power - 1, 1.0)
        nodes, weights = build_quadrature([sample.log for sample in samples], power - 2, shift, bin_width)
        compute_slopes = partial(look_up, differentiate_by_spread, power=power, tables=self.tables)
        return SeriesQuadrature(ShiftedSums(compute_slopes, nodes, weights, bin_width / 2), np.arange(len(weights)))

    def solve_dispersion(self, deviance: FloatArray, samples: Sequence[Sample], adjustment: float) -> FloatArray:
        power, start = float(self.power), self.log_unit_dispersion[:, 0]
        quadrature = self.build_series_quadrature(samples)
        has_positives, target = quadrature.slope_sums.weights.any(axis=1), np.log(deviance / 2)

        def compute_error(change: FloatArray, indices: IntArray) -> FloatArray:
            slope_sum = quadrature.select_replicates(indices).sum_slopes(start[indices] + change)
            # The score is 0 where these two sides meet. Their ratio is nearly linear in the log dispersion.
            return np.asarray(np.log(np.maximum(-slope_sum - adjustment, TINY)) + change - target[indices])

        if not has_positives.any():
            return np.full(len(start), np.nan)
        limits = -700 - start, 700 - start
        # The slope can reach the shape of a jump. A smaller estimate could step over to another maximum.
        slope, tolerance = (1 / (power - 1), 1e-7) if power < _MAX_MULTIMODAL_POWER else (1.1, 1e-6)
        change = find_roots(compute_error, np.zeros(len(start)), slope, limits, tolerance, on_failure="nan")
        return np.where(has_positives, change, np.nan)


@kernel
def _add_deviance_scores(
    log_y: FloatArray, log_mean: FloatArray, log_dispersion: FloatArray, power: FloatArray, log_unit: FloatArray,
    by_spread: FloatArray, by_power: FloatArray,
) -> None:  # fmt: skip
    """Turn the derivatives of the series, which are 0 where y is 0, into the scores of dispersion and power."""
    (replicate_count, row_count), buffers = log_y.shape, allocate_scratch(BUFFER_SIZE, np.float64)
    units, slope = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    half_deviance = allocate_scratch(CHUNK_SIZE, np.float64)
    for b in range(replicate_count):
        for start in range(0, row_count, CHUNK_SIZE):
            eta, scale, p = load_parameters(log_mean, log_dispersion, power, b, start, buffers)
            size, logs = min(CHUNK_SIZE, row_count - start), get_row(log_y, b, start)
            for i in range(size):
                slope[i] = jit.exp((2 - p[i]) * eta[i] - scale[i])
                interleave_iterations()
            for i in range(size):
                r, gap, precision = logs[i] - eta[i], (2 - p[i]) + 1e-100, slope[i]
                x, growth = -708.0 if gap * r < -708.0 else gap * r, jit.expm1(gap * r)
                # The derivative in 2 - p of the deviance's term (exp((2 - p) r) - 1) / (2 - p).
                exact, series = (x * growth + (x - growth)) / (gap * gap), r * r * (0.5 + x * (1 / 3 + x * 0.125))
                half_deviance[i] = compute_half_deviance(r, precision, p[i])
                slope[i] = (exact if abs(x) > 1e-3 else series) * precision
                interleave_iterations()
            unit = load_chunk(log_unit, b, start, units)
            dispersion_score, power_score = get_row(by_spread, b, start), get_row(by_power, b, start)
            for i in range(size):
                series_term = dispersion_score[i] * (logs[i] - unit[i]) if logs[i] > -np.inf else 0.0
                deviance_term = half_deviance[i] * (eta[i] - unit[i]) + (half_deviance[i] - slope[i]) / (p[i] - 1)
                slope[i] = series_term + deviance_term
            for i in range(size):
                dispersion_score[i], power_score[i] = dispersion_score[i] + half_deviance[i], power_score[i] + slope[i]
