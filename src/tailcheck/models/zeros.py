"""A model of the zeros. It wraps the likelihood of any family, under any observation scheme."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from ..distributions import Distribution
from ..distributions.sample import Sample
from ..distributions.zero_cells import fill_cells, split_zeros
from ..distributions.zero_mixture import Hurdle, ZeroInflated, ZeroMixture
from ..families import LOCATION
from ..families.base import RowLikelihood
from ..numerics import jit
from ..numerics.arrays import BoolArray, FloatArray, allocate_aligned, apply_tilewise, as_kernel_array, as_tile
from ..numerics.jit import interleave_iterations, kernel
from .links import Link, Logit

type ZeroModel = Literal["hurdle", "inflated"]
type _PartScores = tuple[list[FloatArray], FloatArray | None]  # of the family's parameters, and of ZERO if it is free

ZERO = "zero"  # the parameter: P(Y = 0) in a hurdle model, and the probability of an extra zero in an inflated one


def get_title_prefix(zero_model: str | None, is_discrete: bool) -> str:
    """What goes before a family's title."""
    return {"hurdle": "hurdle " if is_discrete else "two-part ", "inflated": "zero-inflated "}.get(zero_model or "", "")


def get_zero_mixture(distribution: Distribution) -> ZeroMixture:
    """Narrow the type of the distribution of a model of the zeros."""
    assert isinstance(distribution, ZeroMixture)
    return distribution


@dataclass(frozen=True)
class _ZeroLikelihood:
    inner: RowLikelihood
    probability: Link
    mixture_class: ClassVar[type[ZeroMixture]]

    @cached_property
    def distribution(self) -> ZeroMixture:
        return self.mixture_class.from_weights(
            self.probability.value, self.probability.complement, self.inner.distribution
        )

    def compute_objective(self, sample: Sample) -> FloatArray:
        raise NotImplementedError

    def compute_information(self) -> FloatArray:
        raise NotImplementedError

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        raise NotImplementedError

    def compute_part_scores(self, sample: Sample, names: Sequence[str], has_zero: bool) -> _PartScores:
        raise NotImplementedError

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        inner_names = [name for name in names if name != ZERO]
        scores, zero_score = self.compute_part_scores(sample, inner_names or [LOCATION], ZERO in names)
        del scores[len(inner_names) :]  # a family needs at least one name
        if zero_score is not None:
            scores.insert(names.index(ZERO), zero_score)
        return scores


class HurdleLikelihood(_ZeroLikelihood):
    """`inner` is the likelihood given Y > 0. The zeros say nothing about its parameters."""

    mixture_class = Hurdle

    def _split(self, sample: Sample) -> tuple[BoolArray, Sample]:
        return split_zeros(sample, self.inner.distribution.discrete)

    def compute_objective(self, sample: Sample) -> FloatArray:
        is_zero, positives = self._split(sample)
        return fill_cells(self.inner.compute_objective(positives), is_zero, 0.0)

    def compute_part_scores(self, sample: Sample, names: Sequence[str], has_zero: bool) -> _PartScores:
        is_zero, positives = self._split(sample)
        scores = [fill_cells(score, is_zero, 0.0) for score in self.inner.compute_scores(positives, names)]
        return scores, self._compute_zero_score(sample) if has_zero else None

    def _compute_zero_score(self, sample: Sample) -> FloatArray:
        link = self.probability
        if isinstance(link, Logit):
            return apply_tilewise(_compute_logit_scores, sample.y, link.eta)
        return link.slope / np.where(sample.y == 0, link.value, -link.complement)

    def compute_information(self) -> FloatArray:
        return self.probability.complement * self.inner.compute_information()

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        """A zero counts 1, which cancels its degree of freedom."""
        is_zero, positives = self._split(sample)
        return fill_cells(self.inner.compute_pearson_terms(positives), is_zero, 1.0)


class InflatedLikelihood(_ZeroLikelihood):
    """`inner` has zeros of its own, so a zero counts for it with the probability of being one of those."""

    mixture_class = ZeroInflated

    def compute_objective(self, sample: Sample) -> FloatArray:
        return self.distribution.compute_log_density(sample)

    def compute_part_scores(self, sample: Sample, names: Sequence[str], has_zero: bool) -> _PartScores:
        link, log_zero, shape = self.probability, self.inner.distribution.log_zero_probability, sample.y.shape
        assert log_zero is not None
        log_odds = link.eta if isinstance(link, Logit) else np.log(link.value / link.complement)
        weights, zero_score = allocate_aligned((2, *shape))
        _compute_inflated_scores(
            as_kernel_array(sample.y), as_tile(log_odds, shape), as_tile(log_zero, shape), weights, zero_score
        )
        if not isinstance(link, Logit):
            zero_score *= link.slope / (link.value * link.complement)
        scores = [weights * score for score in self.inner.compute_scores(sample, names)]
        return scores, zero_score if has_zero else None

    def compute_information(self) -> FloatArray:
        [zero_score] = self.inner.compute_scores(Sample(np.zeros(self.distribution.shape)), [LOCATION])
        mixture = self.distribution
        inner_share = mixture.component_weight * mixture.component.zero_probability / mixture.zero_probability
        lost = mixture.zero_weight * inner_share * np.square(zero_score)
        return np.maximum(self.probability.complement * self.inner.compute_information() - lost, 0)


@kernel
def _compute_logit_scores(y: FloatArray, log_odds: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        response, eta, score = y[b % len(y)], log_odds[b % len(log_odds)], out[b]
        for i in range(score.size):
            odds = jit.exp(eta[i])
            score[i] = (1.0 if response[i] == 0 else -odds) / (1 + odds)
            interleave_iterations()


@kernel
def _compute_inflated_scores(
    y: FloatArray, log_odds: FloatArray, log_zero: FloatArray, weights: FloatArray, scores: FloatArray
) -> None:
    """Fill in the probability that each response is the family's, and the score of the log odds of an extra zero."""
    for b in range(len(y)):
        response, eta, log_mass = y[b], log_odds[b % len(log_odds)], log_zero[b % len(log_zero)]
        weight, score = weights[b], scores[b]
        for i in range(response.size):
            odds, mass = jit.exp(eta[i]), jit.exp(max(log_mass[i], -700.0))
            inverse = 1 / ((odds + mass) * (1 + odds))
            weight[i] = mass * (1 + odds) * inverse if response[i] == 0 else 1.0
            score[i] = odds * inverse * (1 - mass if response[i] == 0 else -(odds + mass))
            interleave_iterations()


ZERO_LIKELIHOODS: dict[ZeroModel, type[_ZeroLikelihood]] = {"hurdle": HurdleLikelihood, "inflated": InflatedLikelihood}
