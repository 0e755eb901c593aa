"""Distributions that are parametrised by a mean and a dispersion."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..numerics import elementary
from ..numerics.arrays import FloatArray
from .base import Distribution, get_common_shape
from .domain import POSITIVE


class MeanDispersionDistribution(Distribution):
    """Each parameter is given either as it is or as its logarithm. The other form is computed on first use."""

    parameter_names: ClassVar[tuple[str, ...]] = ("mean", "dispersion")

    @cached_property
    def mean(self) -> FloatArray:
        return elementary.exp(self.log_mean)

    @cached_property
    def log_mean(self) -> FloatArray:
        return elementary.log(self.mean)

    @cached_property
    def dispersion(self) -> FloatArray:
        return elementary.exp(self.log_dispersion)

    @cached_property
    def log_dispersion(self) -> FloatArray:
        return elementary.log(self.dispersion)

    def with_mean(self, mean: FloatArray) -> Self:
        return self.from_valid(**self.parameters | {"mean": mean})


def compute_dispersion(mean: ArrayLike, variance: ArrayLike, power: ArrayLike) -> FloatArray:
    """variance / mean**power, from values that are yet to be validated."""
    mean, variance, power = POSITIVE.validate("mean", mean), POSITIVE.validate("variance", variance), np.asarray(power)
    get_common_shape({"mean": mean, "variance": variance, "power": power})
    return np.asarray(variance / mean**power)
