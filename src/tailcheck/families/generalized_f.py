"""The heavy-tailed families, which are the generalized F distribution with some shapes fixed.

The formula predicts the mode of log Y, and the dispersion is its scale. The solver's shapes are those of
`convert_coordinates`, in which each limit of a family is a bound.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..distributions import GB2, GeneralizedGamma, Weibull
from ..distributions import generalized_f_kernels as kernels
from ..distributions.generalized_f import GeneralizedF, TailScales, convert_burr_coordinate, convert_coordinates
from ..distributions.sample import Sample
from ..numerics import elementary
from ..numerics.arrays import FloatArray, FloatLike, allocate_aligned, as_kernel_array, as_tile, ignore_float_errors
from .base import DISPERSION, LOCATION, Family, Parameter, StartContext

type Slopes = tuple[FloatLike, FloatLike, FloatLike]  # of Q, P and log sigma in one shape coordinate

ASYMMETRY = "asymmetry"
TAIL_WEIGHT = "tail_weight"

_PARETO_LIMIT = "a Pareto distribution above a sharp lower end"
_LAPLACE_LIMIT = "the double Pareto (log-Laplace) distribution"
_DISPERSION = Parameter(DISPERSION, bounds=(1e-100, 1e100), max_step=1.5)
# At the large bounds the corner of the density of log Y is rounded over 1/400 of its scale.
_ASYMMETRY = Parameter(
    ASYMMETRY, "identity", 0.0, (-3.7, 3.7), 1.0, limit_names=(_PARETO_LIMIT, "a power law below a sharp upper end")
)


def _create_tail_weight(lower_limit: str, upper_limit: str) -> Parameter:
    return Parameter(TAIL_WEIGHT, "identity", 0.3, (0.0, 3.0), 1.0, limit_names=(lower_limit, upper_limit))


class GeneralizedFFamily(Family):
    distribution_class: ClassVar[type[GeneralizedF]]
    parameters: ClassVar[tuple[Parameter, ...]] = (_DISPERSION,)
    is_burr: ClassVar[bool] = False
    shift_link = "log"
    cell_bytes = 28
    unimodal_rows_per_coefficient = 30

    @cached_property
    def tail_scales(self) -> TailScales:
        raise NotImplementedError

    def differentiate_shapes(self) -> dict[str, Slopes]:
        return {}

    @cached_property
    def sigma(self) -> FloatArray:
        return self.values[DISPERSION].value

    @cached_property
    def distribution(self) -> GeneralizedF:
        left, right = self.tail_scales
        return self.distribution_class.from_valid(
            location=self.values[LOCATION].eta, sigma=self.sigma, left=left, right=right, tables=self.tables,
            is_burr=self.is_burr,
        )  # fmt: skip

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        shape_names = [name for name in names if name not in (LOCATION, DISPERSION)]
        slopes, (left, right) = self.differentiate_shapes() if shape_names else {}, self.tail_scales
        scales, jacobian = np.empty((np.size(left), 2)), np.empty((np.size(left), len(shape_names), 3))
        scales[:, 0], scales[:, 1] = np.ravel(left), np.ravel(right)
        for index, name in enumerate(shape_names):
            for column, slope in enumerate(slopes[name]):
                jacobian[:, index, column] = np.ravel(slope)
        scores = allocate_aligned((2 + len(shape_names), *sample.shape))
        location, inverse_sigma = (
            as_tile(self.values[LOCATION].eta, sample.shape),
            as_kernel_array(np.atleast_2d(1 / self.sigma)),
        )
        kernels.compute_scores(as_kernel_array(sample.log), location, inverse_sigma, scales, jacobian, scores)
        return [scores[[LOCATION, DISPERSION, *shape_names].index(name)] for name in names]

    def differentiate_normal_scores(
        self, sample: Sample, names: Sequence[str]
    ) -> tuple[FloatArray, list[FloatArray]] | None:
        """The normal scores, and their derivatives in each of `names`. None if the job is too small for a table."""
        if (values := self.distribution.differentiate_normal_scores(sample)) is None:
            return None
        scores, by_location, by_log_sigma, *by_shapes = values
        slopes = {LOCATION: by_location, DISPERSION: by_log_sigma}
        for slope, (name, shape_slopes) in zip(by_shapes, self.differentiate_shapes().items(), strict=False):
            q_slope, p_slope, sigma_slope = shape_slopes
            slope += by_log_sigma * (sigma_slope - self.distribution.differentiate_log_stretch(q_slope, p_slope))
            slopes[name] = slope
        return scores, [slopes[name] for name in names]

    def compute_information(self) -> FloatArray:
        left, right = self.tail_scales
        return 1 / ((1 + left * right) * np.square(self.sigma))

    def compute_objective(self, sample: Sample) -> FloatArray:
        return -0.5 * self.distribution.compute_deviance(sample)

    def get_reported_values(self) -> dict[str, FloatArray]:
        dispersion = {DISPERSION: self.values[DISPERSION].value} if self.has_dispersion else {}
        return dispersion | self.get_reported_shapes()

    def get_reported_shapes(self) -> dict[str, FloatArray]:
        return {}

    @classmethod
    def propose_starts(cls, context: StartContext) -> list[dict[str, float]]:
        return [{DISPERSION: max(float(elementary.log(context.y).std(axis=1).max()), 1e-12)}]


class WeibullFamily(GeneralizedFFamily):
    """The dispersion is 1 / shape."""

    name = "weibull"
    title = "Weibull"
    distribution_class = Weibull
    heavier = ("generalized_gamma", "burr", "lognormal")
    lighter = ("generalized_gamma",)

    @cached_property
    def tail_scales(self) -> TailScales:
        return np.ones(()), np.zeros(())


class GeneralizedGammaFamily(GeneralizedFFamily):
    name = "generalized_gamma"
    title = "generalized gamma"
    distribution_class = GeneralizedGamma
    parameters = (_DISPERSION, _ASYMMETRY)
    heavier = lighter = ("gb2",)

    @cached_property
    def tail_scales(self) -> TailScales:
        q = np.sinh(self.values[ASYMMETRY].value)
        return np.maximum(q, 0), np.maximum(q, 0) - q

    def differentiate_shapes(self) -> dict[str, Slopes]:
        return {ASYMMETRY: (np.cosh(self.values[ASYMMETRY].value), 0.0, 0.0)}

    def get_reported_shapes(self) -> dict[str, FloatArray]:
        return {"Q": np.sinh(self.values[ASYMMETRY].value)}


class GB2Family(GeneralizedFFamily):
    """The dispersion is Prentice's sigma, sqrt(1 / p + 1 / q) / a, which stays finite as p or q grows."""

    name = "gb2"
    title = "GB2"
    distribution_class = GB2
    parameters = (
        _DISPERSION,
        replace(_ASYMMETRY, limit_names=(_LAPLACE_LIMIT, _LAPLACE_LIMIT)),
        _create_tail_weight("the generalized gamma distribution", _LAPLACE_LIMIT),
    )
    positive_names = frozenset({DISPERSION, "p", "q"})
    lighter = ("generalized_gamma",)

    @cached_property
    def tail_scales(self) -> TailScales:
        return convert_coordinates(self.values[ASYMMETRY].value, self.values[TAIL_WEIGHT].value)

    def differentiate_shapes(self) -> dict[str, Slopes]:
        return {
            ASYMMETRY: (np.cosh(self.values[ASYMMETRY].value), 0.0, 0.0),
            TAIL_WEIGHT: (0.0, np.exp(2 * self.values[TAIL_WEIGHT].value), 0.0),
        }

    @ignore_float_errors
    def get_reported_shapes(self) -> dict[str, FloatArray]:
        left, right = self.tail_scales
        return {"p": 1 / ((left + right) * left), "q": 1 / ((left + right) * right)}


class BurrFamily(GeneralizedFFamily):
    """GB2 with p = 1. The dispersion is 1 / a."""

    name = "burr"
    title = "Burr"
    distribution_class = GB2
    parameters: ClassVar[tuple[Parameter, ...]] = (
        _DISPERSION,
        _create_tail_weight("the Weibull distribution", _PARETO_LIMIT),
    )
    positive_names = frozenset({DISPERSION, "q"})
    is_burr = True
    heavier = lighter = ("gb2", "generalized_gamma")

    @property
    def tail_weight(self) -> FloatArray:
        return self.values[TAIL_WEIGHT].value

    @cached_property
    def tail_scales(self) -> TailScales:
        return convert_burr_coordinate(self.tail_weight)

    @cached_property
    def sigma(self) -> FloatArray:
        return np.exp(self.tail_weight) * (self.values[DISPERSION].value if self.has_dispersion else 1.0)

    def differentiate_shapes(self) -> dict[str, Slopes]:
        left, right = self.tail_scales
        return {TAIL_WEIGHT: (-3 * left - right, 4 * left * left, 1.0)}

    @ignore_float_errors
    def get_reported_shapes(self) -> dict[str, FloatArray]:
        return {"q": 1 / np.expm1(2 * self.tail_weight)}


class LogLogisticFamily(BurrFamily):
    """Burr with q = 1."""

    name = "log_logistic"
    title = "log-logistic"
    parameters = (_DISPERSION,)
    heavier = lighter = ("gb2", "burr")

    @property
    def tail_weight(self) -> FloatArray:
        return np.asarray(np.log(2) / 2)

    def get_reported_shapes(self) -> dict[str, FloatArray]:
        return {}


class ParetoFamily(BurrFamily):
    """Burr with a = 1: the Lomax distribution."""

    name = "pareto"
    title = "Pareto"
    parameters = (_create_tail_weight("the exponential distribution", "a tail index of 1/400"),)
    dispersion_remedy = " It fixes the scale of log Y at a = 1; family 'burr' is the same with that scale free."
    heavier = lighter = ("burr", "gb2")
