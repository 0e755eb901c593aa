"""The gamma and inverse Gaussian families, and what they share with Tweedie."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from ..distributions import Gamma, InverseGaussian
from ..distributions.power_variance import PowerVariance
from ..distributions.sample import Sample
from ..numerics.arrays import TINY, FloatArray, FloatLike, IntArray
from ..numerics.roots import find_roots
from ..numerics.table import Axis, Tables
from .base import LOCATION
from .exponential import ExponentialFamily

_LOG_DISPERSION = (Axis(-40, 40, 0.5),)


class PowerVarianceFamily(ExponentialFamily):
    distribution_class: ClassVar[type[PowerVariance]]
    dispersion_is_scale = True

    @property
    def power(self) -> FloatLike:
        return self.distribution_class.power

    @property
    def exposure_power(self) -> FloatLike:
        return self.power - 1

    @cached_property
    def distribution(self) -> PowerVariance:
        return self.distribution_class.from_valid(
            **self.mean_arguments,
            **self.dispersion_arguments,
            power=self.power,
            tables=self.tables,
            uses_log_scale=True,
        )

    def compute_location_score(self, sample: Sample) -> FloatArray:
        return self.compute_power_variance_score(sample, self.power)

    def get_variance_power(self) -> float | None:
        return None if np.ndim(self.power) or not self.has_log_mean else float(self.power)

    def is_concave(self, link: str) -> bool:
        return super().is_concave(link) and bool(self.power <= 2)

    def compute_information(self) -> FloatArray:
        return self.distribution.relative_precision if self.values[LOCATION].is_log else super().compute_information()

    def compute_conditional_adjustments(self, leverage: FloatArray, names: Sequence[str]) -> list[FloatArray]:
        # A level's fitted mean is an average, which has the same family with the dispersion times the leverage.
        weights = (1.0 if self.scales.weights is None else self.scales.weights) / np.maximum(leverage, 1e-8)
        average = type(self)(self.values, replace(self.scales, weights=weights), self.tables)
        return [-leverage * score for score in average.compute_scores(Sample(self.distribution.mean), names)]


class InverseGaussianFamily(PowerVarianceFamily):
    name = "inverse_gaussian"
    title = "inverse Gaussian"
    distribution_class = InverseGaussian
    heavier = ("lognormal", "tweedie")
    lighter = ("gamma", "lognormal", "tweedie")


class GammaFamily(PowerVarianceFamily):
    name = title = "gamma"
    distribution_class = Gamma
    shift_link = "log"
    heavier = ("lognormal", "inverse_gaussian", "tweedie")
    lighter = ("tweedie",)

    def compute_shape_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        score = self.distribution.compute_deviance(sample)
        score -= self.tables.get(_compute_expected_deviance, _LOG_DISPERSION)(self.distribution.log_dispersion)
        return [np.multiply(score, 0.5, out=score)]

    def solve_dispersion(self, deviance: FloatArray, samples: Sequence[Sample], adjustment: float) -> FloatArray:
        row_count = sum(sample.shape[1] for sample in samples)
        table = self.tables.get(
            _solve_log_ratio,
            _LOG_DISPERSION,
            precision=None if self.precision is None else self.precision.tobytes(),
            absorbed=2 * adjustment / row_count,
            tables=None if self.precision is None else self.tables,
        )
        change = np.log(deviance / row_count)
        return np.add(change, table(change + self.log_unit_dispersion[:, 0]))


def _compute_expected_deviance(log_dispersion: FloatArray) -> FloatArray:
    """The expected scaled deviance, 2a(log a - digamma(a)) at shape a, which lies between 1 and 2."""
    dispersion, shape = np.exp(log_dispersion), np.exp(-log_dispersion)
    series = 1 + dispersion * (1 / 6 - dispersion**2 * (1 / 60 - dispersion**2 / 126))
    return np.asarray(np.where(shape > 50, series, -2 * shape * (log_dispersion + special.digamma(shape))))


def _average_expected_deviance(log_dispersion: FloatArray, precision: bytes) -> FloatArray:
    log_precision = np.log(np.frombuffer(precision))
    return np.array([_compute_expected_deviance(value - log_precision).mean() for value in log_dispersion])


def _solve_log_ratio(target: FloatArray, precision: bytes | None, absorbed: float, tables: Tables | None) -> FloatArray:
    """The log of the dispersion over the mean unscaled deviance, whose log is `target`.

    The fitted means absorb `absorbed` of each row's expected scaled deviance.
    """

    def compute_error(log_dispersion: FloatArray, indices: IntArray) -> FloatArray:
        if precision is None or tables is None:
            expected = _compute_expected_deviance(log_dispersion)
        else:
            expected = tables.get(_average_expected_deviance, _LOG_DISPERSION, precision=precision)(log_dispersion)
        return np.subtract(log_dispersion + np.log(np.maximum(expected - absorbed, TINY)), target[indices])

    return find_roots(compute_error, target, 1.1, (target - 1, target + 50), 1e-10, on_failure="nan") - target
