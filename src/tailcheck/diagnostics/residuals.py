"""The five kinds of residual."""

import numpy as np

from ..distributions import Distribution
from ..distributions.sample import Sample, compute_normal_score, compute_tails_within_atom
from ..errors import InputError
from ..numerics.arrays import FloatArray, FloatLike, ignore_float_errors

KINDS = ("quantile", "pit", "response", "pearson", "deviance")
_MOMENTS = {"response": "mean", "pearson": "variance"}


class LogPitInterval:
    """The exact log probabilities below, at and above each response."""

    @ignore_float_errors
    def __init__(self, y: FloatArray, distribution: Distribution) -> None:
        self.is_atom = distribution.is_atom(y)
        self.below, self.mass, self.above = np.full((3, *y.shape), -np.inf)
        if not self.is_atom.all():
            is_point = ~self.is_atom
            self.below[is_point], self.above[is_point] = distribution.select_rows(is_point).compute_log_tails(
                y[is_point]
            )
        if self.is_atom.any():
            logs = distribution.select_rows(self.is_atom).compute_atom_log_tails(y[self.is_atom])
            self.below[self.is_atom], self.mass[self.is_atom], self.above[self.is_atom] = logs

    @ignore_float_errors
    def evaluate_log_tails(self, fraction: FloatLike) -> tuple[FloatArray, FloatArray]:
        return (
            compute_tails_within_atom(self.below, self.mass, self.above, fraction)
            if self.is_atom.any()
            else (self.below, self.above)
        )

    def compute_scores(self, fraction: FloatLike = 0.5) -> FloatArray:
        return compute_normal_score(*self.evaluate_log_tails(fraction))

    def draw_fractions(self, rng: np.random.Generator) -> FloatArray:
        return np.maximum(rng.random(self.is_atom.shape), 2.0**-54)


def compute_moment_residuals(sample: Sample, distribution: Distribution, kind: str) -> FloatArray:
    difference: FloatArray = sample.y - distribution.mean
    if kind == "response":
        return difference
    if kind == "pearson":
        return np.where(difference == 0, 0.0, difference / np.sqrt(distribution.variance))
    sign = distribution.compute_deviance_signs(sample)
    return np.where(sign == 0, 0.0, np.copysign(np.sqrt(np.maximum(distribution.compute_deviance(sample), 0)), sign))


@ignore_float_errors
def compute_residuals(
    y: FloatArray, distribution: Distribution, kind: str, rng: np.random.Generator, require_moments: bool = True
) -> FloatArray:
    if kind not in KINDS:
        raise InputError(f"Unknown kind of residual {kind!r}. Choose from: {', '.join(KINDS)}.")
    if require_moments and (moment := _MOMENTS.get(kind)) and np.isinf(getattr(distribution, moment)).any():
        raise InputError(
            f"Residuals of kind {kind!r} need a finite {moment}, which this distribution lacks. Use kind 'quantile'."
        )
    if kind not in ("quantile", "pit"):
        return compute_moment_residuals(Sample(y), distribution, kind)
    pit_interval = LogPitInterval(y, distribution)
    below, above = pit_interval.evaluate_log_tails(pit_interval.draw_fractions(rng))
    return compute_normal_score(below, above) if kind == "quantile" else np.minimum(np.exp(below), 1)
