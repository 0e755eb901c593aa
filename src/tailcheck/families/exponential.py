"""What the exponential dispersion families share: the location is the mean, and the score is linear in y."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..distributions.sample import Sample
from ..numerics import elementary, jit
from ..numerics.arrays import FloatArray, FloatLike, allocate_aligned, as_kernel_array, as_tile
from ..numerics.jit import get_row, interleave_iterations, kernel
from .base import DISPERSION, LOCATION, Family, RowScales, WeightRole


class ExponentialFamily(Family):
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "inverse", "inverse_squared", "sqrt")
    weight_role: ClassVar[WeightRole] = "precision"
    takes_pearson = True

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        scores = [self.compute_location_score(sample)] if names[0] == LOCATION else []
        return scores + (self.compute_shape_scores(sample, others) if (others := names[len(scores) :]) else [])

    def compute_location_score(self, sample: Sample) -> FloatArray:
        return (sample.y - self.distribution.mean) * (self.mean_slope / self.distribution.variance)

    def compute_shape_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        """The scores of parameters other than the location."""
        return [(self.distribution.compute_deviance(sample) - 1) / 2]

    def compute_zero_scores(self, names: Sequence[str]) -> list[FloatArray]:
        """`compute_shape_scores` of a response of 0."""
        return self.compute_shape_scores(Sample(np.zeros(self.distribution.shape[-1])), names)

    def compute_information(self) -> FloatArray:
        return np.multiply(self.mean_slope, self.mean_slope / self.distribution.variance)

    def compute_objective(self, sample: Sample) -> FloatArray:
        return -0.5 * self.distribution.compute_deviance(sample)

    @classmethod
    def is_location_orthogonal(cls, scales: RowScales) -> bool:
        return True

    @property
    def has_log_mean(self) -> bool:
        """Whether the linear predictor is the log of the mean."""
        return self.values[LOCATION].is_log and self.scales.size is None

    @property
    def mean_arguments(self) -> dict[str, FloatArray]:
        location, size = self.values[LOCATION], self.scales.size
        if self.has_log_mean:
            return {"log_mean": location.log}
        return {"mean": location.value if size is None else location.value * size}

    @cached_property
    def mean_slope(self) -> FloatLike:
        location, size = self.values[LOCATION], self.scales.size
        if location.is_log:
            return self.distribution.mean
        return location.slope if size is None else location.slope * size

    @property
    def log_unit_dispersion(self) -> FloatArray:
        """The log dispersion at a precision of 1."""
        return self.values[DISPERSION].log

    @property
    def exposure_power(self) -> FloatLike:
        """The precision of a total is its exposure to this power."""
        return 0.0

    @cached_property
    def precision(self) -> FloatArray | None:
        """What divides each row's dispersion."""
        weights, exposure = self.scales.weights, self.scales.exposure
        if exposure is None or not np.any(self.exposure_power):
            return weights
        return exposure**self.exposure_power * (1.0 if weights is None else weights)

    @property
    def dispersion_arguments(self) -> dict[str, FloatArray]:
        log_dispersion = self.log_unit_dispersion
        if self.precision is None:
            return {"log_dispersion": log_dispersion}
        return {"log_dispersion": log_dispersion - elementary.log(self.precision)}

    def compute_power_variance_score(self, sample: Sample, power: FloatLike) -> FloatArray:
        """The location's score in one pass, where the bootstrap spends most of its time."""
        location = self.values[LOCATION]
        if not (self.has_log_mean or location.exponent) or np.ndim(location.eta) < 2:
            return ExponentialFamily.compute_location_score(self, sample)
        result, row_count = allocate_aligned(sample.y.shape), sample.y.shape[1]
        log_dispersion = self.log_unit_dispersion if self.has_dispersion else np.zeros(())
        precision = self.precision if self.has_dispersion else None
        if np.shape(log_dispersion)[1:] == (row_count,):  # the kernel takes one dispersion per replicate
            precision, log_dispersion = elementary.exp(-self.dispersion_arguments["log_dispersion"]), np.zeros(())
        weights = np.ones((1, row_count)) if precision is None else as_kernel_array(precision).reshape(-1, row_count)
        y, eta, powers = as_kernel_array(sample.y), as_kernel_array(location.eta), as_kernel_array(power).reshape(-1)
        dispersion = np.exp(log_dispersion).reshape(-1)
        if self.has_log_mean:
            _compute_log_link_scores(y, eta, weights, dispersion, powers, result)
        else:
            mean = as_tile(self.distribution.mean, y.shape)
            _compute_power_link_scores(y, eta, mean, weights, dispersion * location.exponent, powers, result)
        return result


@kernel
def _compute_log_link_scores(
    y: FloatArray, eta: FloatArray, precision: FloatArray, dispersion: FloatArray, power: FloatArray, out: FloatArray
) -> None:
    """`eta`, `precision`, `dispersion` and `power` may each have one row that serves every replicate."""
    for b in range(y.shape[0]):
        response, predictor, weight, score = y[b], eta[b % len(eta)], precision[b % len(precision)], out[b]
        factor, p = 1 / dispersion[b % len(dispersion)], power[b % len(power)]
        if p == 2:
            for i in range(score.size):
                score[i] = (response[i] * jit.exp(-predictor[i]) - 1) * (factor * weight[i])
                interleave_iterations()
        elif p == 1:
            for i in range(score.size):
                score[i] = (response[i] - jit.exp(predictor[i])) * (factor * weight[i])
                interleave_iterations()
        elif p == 3:
            for i in range(score.size):
                inverse = jit.exp(-predictor[i])
                score[i] = (response[i] * inverse - 1) * inverse * (factor * weight[i])
                interleave_iterations()
        else:
            for i in range(score.size):
                residual = response[i] * jit.exp((1 - p) * predictor[i]) - jit.exp((2 - p) * predictor[i])
                score[i] = residual * (factor * weight[i])
                interleave_iterations()


@kernel
def _compute_power_link_scores(
    y: FloatArray, eta: FloatArray, mean: FloatArray, precision: FloatArray, divisor: FloatArray, power: FloatArray,
    out: FloatArray,
) -> None:  # fmt: skip
    """The slope of the mean is mean / (exponent * eta). `divisor` is the dispersion times that exponent."""
    for b in range(len(out)):
        response, predictor, m, weight = (
            get_row(y, b, 0),
            get_row(eta, b, 0),
            get_row(mean, b, 0),
            get_row(precision, b, 0),
        )
        factor, p, score = 1 / divisor[b % len(divisor)], power[b % len(power)], get_row(out, b, 0)
        is_whole = (p == 1) | (p == 2) | (p == 3)
        for i in range(out.shape[1]):
            denominator = predictor[i] * (m[i] if is_whole & (p > 1) else 1.0) * (m[i] if p == 3 else 1.0)
            score[i] = (response[i] - m[i]) / denominator * (factor * weight[i])
        for i in range(0 if is_whole else out.shape[1]):
            score[i] *= jit.exp((1 - p) * jit.log(m[i]))
            interleave_iterations()
