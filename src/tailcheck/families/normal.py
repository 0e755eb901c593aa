"""The Gaussian and lognormal families."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..distributions import Gaussian, LogNormal
from ..distributions.domain import REAL
from ..distributions.sample import Sample
from ..numerics import elementary
from ..numerics.arrays import FloatArray
from .base import DISPERSION, LOCATION, Family, RowScales
from .exponential import ExponentialFamily

_MAX_EXPONENT = 300.0


class GaussianFamily(ExponentialFamily):
    name = "gaussian"
    title = "Gaussian"
    links = ("identity", "log", "inverse", "inverse_squared", "sqrt")
    support = locations = REAL
    dispersion_is_scale = True
    shift_link = "identity"
    heavier = ("gamma", "lognormal")

    @property
    def exposure_power(self) -> float:
        return -1.0

    @cached_property
    def distribution(self) -> Gaussian:
        return Gaussian.from_valid(**self.mean_arguments, **self.dispersion_arguments)

    def compute_location_score(self, sample: Sample) -> FloatArray:
        residual = sample.y - self.distribution.mean
        return np.multiply(residual, self.mean_slope / self.distribution.dispersion, out=residual)

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        return self.distribution.compute_deviance(sample)


class LogNormalFamily(Family):
    """The linear predictor is the mean of log Y at a weight of 1. A weight divides Var Y and leaves E[Y] as it is."""

    name = title = "lognormal"
    dispersion_is_scale = True
    weight_role = "precision"
    shift_link = "log"
    takes_pearson = True
    heavier = ("inverse_gaussian", "tweedie")
    lighter = ("gamma", "tweedie")

    @cached_property
    def distribution(self) -> LogNormal:
        eta, dispersion = self.values[LOCATION].eta, self.values[DISPERSION].value
        if self.scales.weights is None:
            return LogNormal.from_valid(log_median=eta, dispersion=dispersion)
        bounded = np.minimum(dispersion, _MAX_EXPONENT)
        row_dispersion = elementary.log1p(elementary.expm1(bounded) / self.scales.weights) + (dispersion - bounded)
        return LogNormal.from_valid(log_median=eta + (dispersion - row_dispersion) / 2, dispersion=row_dispersion)

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        residual, row_dispersion = sample.log - self.distribution.log_median, self.distribution.dispersion
        by_location = residual / row_dispersion
        if DISPERSION not in names:
            return [by_location]
        by_dispersion = np.multiply(residual, by_location, out=residual)
        by_dispersion -= 1
        by_dispersion *= 0.5
        if self.scales.weights is not None:
            dispersion = self.values[DISPERSION].value
            slope = 1 / (self.scales.weights * elementary.exp(-dispersion) - elementary.expm1(-dispersion))
            by_dispersion = dispersion * (by_dispersion * slope / row_dispersion + by_location * (1 - slope) / 2)
        return [by_location, by_dispersion] if LOCATION in names else [by_dispersion]

    def compute_information(self) -> FloatArray:
        return 1 / self.distribution.dispersion

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        return self.distribution.compute_deviance(sample)

    def compute_objective(self, sample: Sample) -> FloatArray:
        return -0.5 * self.distribution.compute_deviance(sample)

    @classmethod
    def is_location_orthogonal(cls, scales: RowScales) -> bool:
        return scales.weights is None


def is_linear_normal(family: type[Family], link_name: str, has_weights: bool) -> bool:
    """Whether Y or log Y is normal with a linear mean, and with a variance proportional to the dispersion."""
    return link_name == "identity" if family is GaussianFamily else family is LogNormalFamily and not has_weights
