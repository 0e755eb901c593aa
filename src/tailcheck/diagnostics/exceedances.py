"""Counts above thresholds, against their exact distribution."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import special

from ..distributions import Distribution, PoissonBinomial
from ..errors import InputError
from ..numerics.arrays import TINY, BoolArray, FloatArray, ignore_float_errors

STANDARD_LEVELS = (0.9, 0.95, 0.99, 0.999)


@dataclass(frozen=True)
class Quantile:
    """A threshold that is each row's own fitted quantile.

    Parameters
    ----------
    level : float
        The probability below the threshold, between 0 and 1.

    Examples
    --------
    >>> import tailcheck as tc
    >>> tc.exceedances([0.5, 1.0, 3.0], tc.Gaussian(0, 1), tc.Quantile(0.99)).observed
    1
    """

    level: float

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"A quantile's level must lie between 0 and 1, such as 0.99, not {self.level!r}.")

    def __str__(self) -> str:
        return f"own {100 * self.level:.10g}% quantile"


type Threshold = Quantile | FloatArray


@dataclass(frozen=True)
class Exceedances:
    """The rows above a threshold, against the number that a known distribution expects.

    Attributes
    ----------
    observed, expected, variance, z
        The count, its mean and variance under the distribution, and its standard score.
    ratio, ratio_interval
        `observed` over `expected`, and its 95% interval.
    p_greater, p_less, pvalue
        The exact one-sided p-values, and twice the smaller of them, at most 1.
    """

    observed: int
    expected: float
    variance: float
    z: float
    ratio: float
    ratio_interval: tuple[float, float]
    p_greater: float
    p_less: float
    pvalue: float


@dataclass(frozen=True)
class ExceedanceEvents:
    """Which rows exceed a threshold, and the probability of that for each."""

    is_exceeded: BoolArray
    probabilities: FloatArray
    values: FloatArray | None  # the threshold itself, where it was computed

    def __getitem__(self, rows: BoolArray) -> ExceedanceEvents:
        return ExceedanceEvents(self.is_exceeded[rows], self.probabilities[rows], None)

    def count_events(self) -> tuple[int, float]:
        """The observed and the expected count."""
        return int(self.is_exceeded.sum()), float(self.probabilities.sum())

    def ratio_interval(self, confidence: float, design_effect: float = 1.0) -> tuple[float, float]:
        """Clopper and Pearson's interval, which is conservative for unequal probabilities.

        Correlated rows count as `design_effect` times fewer.
        """
        count, rows = np.count_nonzero(self.is_exceeded) / design_effect, self.is_exceeded.size / design_effect
        expected = max(float(self.probabilities.sum()) / design_effect, TINY)
        low = special.betaincinv(count, rows - count + 1, (1 - confidence) / 2) if count else 0.0
        high = special.betaincinv(count + 1, rows - count, (1 + confidence) / 2) if count < rows else 1.0
        return float(low) * rows / expected, float(high) * rows / expected

    def compute_exact_pvalues(self) -> tuple[float, float, float]:
        """For too many events, for too few, and for either."""
        count = np.count_nonzero(self.is_exceeded)
        (less, _), (_, greater) = np.exp(self._distribution.compute_log_tails([count, count - 1])).tolist()
        return greater, less, min(1.0, 2 * min(less, greater))

    @property
    def _distribution(self) -> PoissonBinomial:
        return PoissonBinomial(self.probabilities)

    def run_exact_test(self, confidence: float = 0.95) -> Exceedances:
        distribution, count = self._distribution, int(self.is_exceeded.sum())
        difference = count - distribution.mean
        z = (
            difference / np.sqrt(distribution.variance)
            if distribution.variance
            else np.copysign(np.inf, difference)
            if difference
            else 0.0
        )
        ratio = count / distribution.mean if distribution.mean else np.inf if count else 1.0
        moments, interval = (distribution.mean, distribution.variance), self.ratio_interval(confidence)
        return Exceedances(count, *moments, float(z), ratio, interval, *self.compute_exact_pvalues())


@ignore_float_errors
def find_exceedances(
    threshold: Threshold, y: FloatArray, distribution: Distribution, scores: FloatArray
) -> ExceedanceEvents:
    """`scores` are the normal scores of `y`, so that a continuous distribution needs no quantile search."""
    if isinstance(threshold, Quantile) and not (distribution.discrete or distribution.is_recorded):
        chance, is_exceeded = np.broadcast_to(1 - threshold.level, y.shape), scores > special.ndtri(threshold.level)
        if distribution.log_zero_probability is None:
            return ExceedanceEvents(is_exceeded, chance, None)
        return ExceedanceEvents(
            is_exceeded & (y > 0), np.minimum(chance, -np.expm1(distribution.log_zero_probability)), None
        )
    values = np.broadcast_to(
        distribution.ppf(threshold.level) if isinstance(threshold, Quantile) else threshold, y.shape
    )
    return ExceedanceEvents(y > values, distribution.sf(values), values)


def validate_threshold_independence(y: FloatArray, threshold: FloatArray, label: str) -> None:
    """Reject a threshold that is the response, or a multiple or shift of it."""
    if not np.isfinite(threshold).all() or y.size < 2:
        return
    is_derived = np.array_equal(y, threshold)
    if not is_derived and np.ptp(y) > 0 and np.ptp(threshold) > 0:
        a, b = y / np.abs(y).max(), threshold / np.abs(threshold).max()
        is_linear = np.corrcoef(a, b)[0, 1] ** 2 > 1 - 1e-10
        # Any two points lie on a line, so a few rows must match a multiple or a shift alone.
        is_multiple_or_shift = np.allclose(a, b, rtol=1e-9, atol=0) or np.ptp(threshold - y) <= 1e-9 * np.ptp(y)
        is_derived = bool(is_multiple_or_shift or (is_linear and y.size > 5))
    if is_derived:
        raise InputError(
            f"The threshold {label} is the response itself, or a multiple or shift of it. Whether a row exceeds "
            "it is then no matter of chance. Choose thresholds before seeing the responses, or use a Quantile."
        )
