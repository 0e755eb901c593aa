"""Whether the random intercepts look like draws from a normal distribution."""

import numpy as np
from scipy import special

from ...models.spec import Estimates, ModelSpec
from ...numerics.arrays import FloatArray
from ..variables import MIN_GROUP_LEVELS
from .base import Block, BlockStatistic, Output, StatisticContext, Values

RANDOM_EFFECTS = "random_effects"


def compute_shapiro_francia(scores: FloatArray) -> FloatArray:
    """For each row of `scores`: its length, times one minus its squared correlation with normal order statistics."""
    count = scores.shape[1]
    expected = special.ndtri((np.arange(count) + 0.625) / (count + 0.25))
    ordered = np.sort(scores, axis=1) - scores.mean(axis=1, keepdims=True)
    squares = np.vecdot(ordered, ordered)
    unexplained = squares - (ordered @ expected) ** 2 / (expected @ expected)
    return np.asarray(count * unexplained / (squares + 1e-12))  # effects that are all equal give 0


def measure_non_normality(spec: ModelSpec, estimates: Estimates) -> dict[str, FloatArray]:
    """By grouping factor and replicate. Each effect is divided by its sampling standard deviation first."""
    terms = [term for term in spec.groups if term.size >= MIN_GROUP_LEVELS]
    return {term.name: compute_shapiro_francia(estimates.coefficients[term.score_key]) for term in terms}


class RandomEffectStatistic(BlockStatistic):
    """The largest value over the grouping factors. It reads the estimates, so held-out rows do not have it."""

    reserved_names = (RANDOM_EFFECTS,)

    def __init__(self, context: StatisticContext) -> None:
        self._fit = fit = None if context.scheme.held_out else context.scheme.fit
        is_applicable = fit is not None and measure_non_normality(fit.spec, fit.estimates)
        self.outputs = [Output(RANDOM_EFFECTS, two_sided=False)] if is_applicable else []

    def compute_values(self, sums: None, block: Block) -> list[Values]:
        assert self._fit is not None
        estimates = (block.replicates and block.replicates.estimates) or self._fit.estimates
        return [Values(np.vstack(list(measure_non_normality(self._fit.spec, estimates).values())).max(axis=0))]
