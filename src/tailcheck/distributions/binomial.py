"""The binomial distribution."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..numerics import elementary, incomplete
from ..numerics.arrays import (
    FloatArray,
    FloatLike,
    IntArray,
    apply_elementwise,
    as_tile,
    ignore_float_errors,
    take_columns,
)
from ..numerics.streams import RandomStreams
from .base import as_read_only
from .binomial_sums import MAX_SUMMED_TRIALS, sum_binomial_tails
from .count_scores import look_up_binomial_scores
from .counts import Counts, WideCells
from .domain import COUNT, PROBABILITY
from .sample import LogTails, Sample


class Binomial(Counts):
    """The number of successes in ``trials`` trials.

    Parameters
    ----------
    probability : array_like
        The probability of success.
    trials : array_like
        The number of trials, 1 by default.

    Examples
    --------
    >>> float(Binomial(probability=0.5, trials=4).variance)
    1.0
    """

    name = "binomial"
    parameter_names = ("probability", "trials", "failure")
    probability: FloatArray
    trials: FloatArray
    failure: FloatArray  # 1 - probability, with all its digits

    def __init__(self, probability: ArrayLike, trials: ArrayLike = 1) -> None:
        self.initialize_parameters(
            probability=PROBABILITY.validate("probability", probability), trials=COUNT.validate("trials", trials)
        )
        vars(self)["failure"] = as_read_only(1 - self.probability)

    def __repr__(self) -> str:
        return super().__repr__().split(", failure=")[0] + ")"

    @property
    def upper_bound(self) -> FloatArray:
        return self.trials

    @cached_property
    def mean(self) -> FloatArray:
        return as_read_only(self.trials * self.probability)

    @property
    def variance(self) -> FloatArray:
        return self.mean * self.failure

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        return (self.failure - self.probability) / np.sqrt(self.variance)

    @cached_property
    @ignore_float_errors
    def log_atom_mass(self) -> FloatArray:
        log_mass = elementary.log1p(self.odds) * -self.trials
        if self._min_failure > 0:
            return log_mass
        return np.where((self.failure == 0) & (log_mass < 0), -np.inf, log_mass)

    @cached_property
    def _min_failure(self) -> float:
        return float(self.failure.min(initial=1))

    def bound_variance(self) -> float:
        return super().bound_variance() * self._min_failure

    def with_mean(self, mean: FloatArray) -> Self:
        return self.from_valid(probability=mean / self.trials, trials=self.trials, failure=1 - mean / self.trials)

    def get_recursion_coefficients(self) -> tuple[FloatLike, FloatArray]:
        return -self.odds, self.odds * (self.trials + 1)

    def get_odds_and_size(self) -> tuple[FloatArray, FloatLike]:
        return self.odds, -self.trials

    @property
    def quadratic_coefficient(self) -> FloatLike:
        return -1 / np.maximum(self.trials, 1)

    @cached_property
    def odds(self) -> FloatArray:
        return self.probability / (self.failure if self._min_failure > 1e-260 else self.failure + 1e-280)

    @cached_property
    def logit(self) -> FloatArray:
        return elementary.log(self.odds)

    def look_up_scores(self, y: FloatArray) -> FloatArray:
        return look_up_binomial_scores(y, self.logit, self.trials, self.tables)

    def evaluate_wide_cells(self, y: FloatArray, columns: IntArray) -> WideCells:
        trials = as_tile(take_columns(self.trials, columns), y.shape)
        if len(trials) > 1 or trials.max() > MAX_SUMMED_TRIALS:
            return super().evaluate_wide_cells(y, columns)
        ratios, masses = sum_binomial_tails(y, as_tile(take_columns(self.odds, columns), y.shape), trials)
        return WideCells(ratios, masses, True)

    def compute_incomplete_tails(self, y: FloatArray) -> LogTails:
        tails = apply_elementwise(
            incomplete.compute_beta_log_tails, 2, self.trials - y, y + 1, self.failure, self.probability
        )
        return self.replace_zero_tails(y, tails)

    def compute_log_density(self, sample: Sample) -> FloatArray:
        y, rest = sample.y, self.trials - sample.y
        inner = apply_elementwise(
            incomplete.compute_log_binomial_terms,
            1,
            np.maximum(y, 1),
            np.maximum(rest, 1),
            self.probability,
            self.failure,
        )[0]
        return np.where(
            y == 0,
            self.log_atom_mass,
            np.where(rest == 0, y * _compute_log_probability(self.probability, self.failure), inner),
        )

    def compute_deviance(self, sample: Sample) -> FloatArray:
        def part(count: FloatArray, probability: FloatArray, other: FloatArray) -> FloatArray:
            return np.where(
                count > 0,
                count * (elementary.log(count / self.trials) - _compute_log_probability(probability, other)),
                0.0,
            )

        failures = self.trials - sample.y
        return 2 * (part(sample.y, self.probability, self.failure) + part(failures, self.failure, self.probability))

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample(streams.draw_binomial(self.trials, self.probability, self.failure))

    def draw_positive(self, streams: RandomStreams) -> Sample:
        log_waiting = elementary.log1p(streams.draw_uniform() * elementary.expm1(self.log_atom_mass))
        waited = log_waiting / _compute_log_probability(self.failure, self.probability)
        left = self.trials - np.clip(np.ceil(waited), 1, self.trials)
        return Sample(1 + streams.draw_binomial(left, self.probability, self.failure))


def _compute_log_probability(probability: FloatArray, complement: FloatArray) -> FloatArray:
    """log(chance), with the digits that only `complement` holds when the chance is near 1."""
    return elementary.log(probability) + ((1 - probability) - complement)
