"""The binomial family."""

from functools import cached_property

import numpy as np

from ..distributions import Binomial
from ..distributions.domain import COUNT, Domain
from ..distributions.sample import Sample
from ..numerics.arrays import FloatArray, apply_tilewise
from ..numerics.jit import get_row, kernel
from .base import LOCATION
from .exponential import ExponentialFamily


class BinomialFamily(ExponentialFamily):
    name = title = "binomial"
    parameters = ()
    links = ("logit", "probit", "cloglog", "log", "identity", "inverse", "inverse_squared", "sqrt")
    locations = Domain("between 0 and 1", 0, 1, includes_low=False)
    support = COUNT
    discrete = has_zero_atom = True
    weight_role = "trials"
    takes_exposure = False

    @cached_property
    def distribution(self) -> Binomial:
        location, trials = self.values[LOCATION], np.float64(1) if self.scales.size is None else self.scales.size
        return Binomial.from_valid(
            probability=location.value, trials=trials, failure=location.complement, tables=self.tables
        )

    def compute_location_score(self, sample: Sample) -> FloatArray:
        location, distribution = self.values[LOCATION], self.distribution
        return apply_tilewise(
            _compute_scores,
            sample.y,
            distribution.trials,
            distribution.probability,
            distribution.failure,
            location.slope,
        )


@kernel
def _compute_scores(
    y: FloatArray, trials: FloatArray, success: FloatArray, failure: FloatArray, slope: FloatArray, out: FloatArray
) -> None:
    for b in range(len(out)):
        count, size, p, q = get_row(y, b, 0), get_row(trials, b, 0), get_row(success, b, 0), get_row(failure, b, 0)
        factor, score = get_row(slope, b, 0), get_row(out, b, 0)
        for i in range(out.shape[1]):
            score[i] = (count[i] * q[i] - (size[i] - count[i]) * p[i]) * (factor[i] / (p[i] * q[i]))
