"""The Poisson distribution."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..numerics import elementary, incomplete
from ..numerics.arrays import FloatArray, FloatLike, apply_elementwise, ignore_float_errors
from ..numerics.streams import RandomStreams
from .count_scores import look_up_poisson_scores
from .counts import Counts
from .domain import MEAN_COUNT
from .sample import LogTails, Sample
from .truncated import draw_positive_poisson

_LIMIT_SIZE = 1e40  # of a negative binomial that no double can tell from a Poisson distribution


class Poisson(Counts):
    """Poisson distribution, with variance ``mean``.

    Parameters
    ----------
    mean : array_like
        The mean, from 0 to 1e15.

    Examples
    --------
    >>> float(Poisson(mean=3.0).logpdf(0))
    -3.0
    """

    name = "poisson"
    parameter_names = ("mean",)
    max_summed_count = 150

    def __init__(self, mean: ArrayLike) -> None:
        self.initialize_parameters(mean=MEAN_COUNT.validate("mean", mean))

    @property
    def variance(self) -> FloatArray:
        return self.mean

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        return 1 / np.sqrt(self.mean)

    @cached_property
    def log_atom_mass(self) -> FloatArray:
        return -self.mean

    def get_recursion_coefficients(self) -> tuple[FloatLike, FloatArray]:
        return 0.0, self.mean

    @property
    def quadratic_coefficient(self) -> FloatLike:
        return 0.0

    def look_up_scores(self, y: FloatArray) -> FloatArray:
        return look_up_poisson_scores(y, self.log_mean, self.tables)

    def get_odds_and_size(self) -> tuple[FloatArray, FloatLike]:
        return self.mean * (1 / _LIMIT_SIZE), _LIMIT_SIZE

    def compute_incomplete_tails(self, y: FloatArray) -> LogTails:
        return apply_elementwise(incomplete.compute_gamma_log_tails, 2, y + 1, self._compute_log_ratio(y + 1))[::-1]

    def compute_log_density(self, sample: Sample) -> FloatArray:
        y = np.maximum(sample.y, 1)
        return np.where(
            sample.y > 0,
            apply_elementwise(incomplete.compute_log_poisson_terms, 1, y, self._compute_log_ratio(y))[0],
            -self.mean,
        )

    def compute_deviance(self, sample: Sample) -> FloatArray:
        log_ratio = self._compute_log_ratio(np.maximum(sample.y, 1))
        return 2 * np.where(sample.y > 0, sample.y * (elementary.expm1(log_ratio) - log_ratio), self.mean)

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample(streams.draw_poisson(self.mean))

    def draw_positive(self, streams: RandomStreams) -> Sample:
        return Sample(draw_positive_poisson(self.mean, streams))

    def _compute_log_ratio(self, y: FloatArray) -> FloatArray:
        ratio = self.mean / y
        return (
            elementary.log(ratio)
            if np.all(ratio > 1e-300)
            else np.where(ratio > 1e-300, elementary.log(ratio), self.log_mean - elementary.log(y))
        )
