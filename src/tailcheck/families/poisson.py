"""The Poisson family."""

from functools import cached_property

from ..distributions import Poisson
from ..distributions.domain import COUNT
from ..distributions.sample import Sample
from ..numerics.arrays import FloatArray
from .exponential import ExponentialFamily


class PoissonFamily(ExponentialFamily):
    name = "poisson"
    title = "Poisson"
    parameters = ()
    support = COUNT
    discrete = has_zero_atom = True
    weight_role = "exposure"
    dispersion_remedy = " For counts, use family 'negative_binomial'."
    heavier = ("negative_binomial",)

    @cached_property
    def distribution(self) -> Poisson:
        return Poisson.from_valid(**self.mean_arguments, tables=self.tables)

    def get_variance_power(self) -> float:
        return 1.0

    def compute_location_score(self, sample: Sample) -> FloatArray:
        return self.compute_power_variance_score(sample, 1.0)
