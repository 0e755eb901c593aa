"""The negative binomial's joint forms, in which a residual is the count itself. See `joint_forms`.

With the size r = 1 / dispersion, t = (y - mean) / (mean + r) and g(x) = log x - digamma(x), the location's score is
r t, and the log dispersion's is r (t - log(1 + t) + g(y + r) - g(r)).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..numerics import single
from ..numerics.arrays import FloatArray, SingleArray, allocate_aligned
from ..numerics.jit import CHUNK_SIZE, allocate_scratch, get_pointer, get_row, inlined, kernel
from ..numerics.matrix import Matrix, solve_positive
from ..numerics.single import ONE, Single, vectorize_singles
from .joint_forms import HALF, ZERO, compute_digamma_gap, evaluate_digamma_gap, evaluate_large_digamma_gap, sum_singles


@dataclass(frozen=True)
class NegativeBinomialForm:
    """The log mean and the log dispersion."""

    means: SingleArray
    sizes: SingleArray
    is_truncated: bool  # given a positive count

    def compute_scores(self, residuals: SingleArray, changes: Sequence[SingleArray]) -> SingleArray:
        out = allocate_aligned((2, *residuals.shape), np.float32)
        _fill_sizes(changes[1], self.sizes, *out)
        _compute_scores(residuals, changes[0], self.means, self.is_truncated, *out, *out)
        return out


@dataclass(frozen=True)
class ConstantNegativeBinomialForm:
    """The log mean, and one dispersion under the link log(1 + dispersion / `shift`), as in `ConstantScaleForm`."""

    means: SingleArray
    eta: float  # of the dispersion
    shift: float
    is_truncated: bool
    row_sizes: SingleArray | None = None  # at `eta`, where weights divide the dispersion

    def compute_scores(self, residuals: SingleArray, changes: Sequence[Any]) -> tuple[SingleArray, FloatArray]:
        growth = np.expm1(self.eta + changes[1])
        out, sizes = allocate_aligned((2, *residuals.shape), np.float32), 1 / (self.shift * growth)
        if self.row_sizes is None:
            constants = sizes.astype(np.float32), compute_digamma_gap(sizes).astype(np.float32)
        else:
            log_factors = np.log(growth / np.expm1(self.eta)).astype(np.float32).repeat(self.means.size, axis=1)
            constants = out[0], out[1]
            _fill_sizes(log_factors, self.row_sizes, *constants)
        _compute_scores(residuals, changes[0], self.means, self.is_truncated, *constants, *out)
        return out[0], sum_singles(out[1]) * (1 + 1 / growth)


@dataclass(frozen=True)
class PearsonForm:
    """`ConstantNegativeBinomialForm` with Pearson's equation in place of the dispersion's score.

    `corrections` weight the location's scores in that equation, so that on average it does not depend on the location.
    """

    means: SingleArray
    inverse_weights: SingleArray
    corrections: SingleArray
    eta: float
    shift: float
    degrees_per_row: float

    def compute_scores(self, residuals: SingleArray, changes: Sequence[Any]) -> tuple[SingleArray, FloatArray]:
        out = allocate_aligned((2, *residuals.shape), np.float32)
        dispersions = (self.shift * np.expm1(self.eta + changes[1])).astype(np.float32)
        _compute_pearson_terms(
            residuals, changes[0], dispersions, self.means, self.inverse_weights, self.corrections, *out
        )
        return out[0], sum_singles(out[1]) + (1 - self.degrees_per_row) * self.means.size


def compute_pearson_corrections(matrix: Matrix, means: FloatArray, dispersion: FloatArray) -> SingleArray:
    """The expected slopes of Pearson's terms in the log mean, regressed on the design."""
    factors = 1 / (1 + dispersion * means)
    slopes = matrix.transposed_times(2 - factors)
    coefficients = solve_positive(matrix.gram(means * factors)[0], slopes.T)
    return np.asarray(matrix.times(coefficients.T)[0], np.float32)


@kernel
def _compute_pearson_terms(
    counts: SingleArray, changes: SingleArray, dispersions: SingleArray, means: SingleArray,
    inverse_weights: SingleArray, corrections: SingleArray, scores: SingleArray, terms: SingleArray,
) -> None:  # fmt: skip
    """The terms are less 1, which keeps their sums small."""
    for b in range(len(counts)):
        y, delta, dispersion = get_row(counts, b, 0), get_row(changes, b, 0), get_row(dispersions, b, 0)[0]
        score, term = get_row(scores, b, 0), get_row(terms, b, 0)
        for i in range(means.size):
            mean = means[i] * single.exp(delta[i])
            residual = y[i] - mean
            ratio = residual / (mean + dispersion * inverse_weights[i] * mean * mean)
            score[i], term[i] = ratio * mean, ratio * (residual - corrections[i] * mean) - ONE
            vectorize_singles()


@kernel
def _fill_sizes(changes: SingleArray, sizes: SingleArray, moved_sizes: SingleArray, gaps: SingleArray) -> None:
    for b in range(len(gaps)):
        delta, size, gap = get_row(changes, b, 0), get_row(moved_sizes, b, 0), get_row(gaps, b, 0)
        for i in range(sizes.size):
            size[i] = sizes[i] * single.exp(-delta[i])
            gap[i] = evaluate_digamma_gap(size[i])
            vectorize_singles()


@inlined
def _compute_log_ratio(ratio: Single, excess: Single) -> Single:
    """log(ratio), where `excess` is ratio - 1 without its rounding."""
    return single.log(ratio) + ((excess - (ratio - ONE)) / ratio if excess > -HALF else ZERO)


@kernel
def _compute_scores(
    counts: SingleArray, changes: SingleArray, means: SingleArray, is_truncated: bool, sizes: SingleArray,
    size_gaps: SingleArray, by_location: SingleArray, by_dispersion: SingleArray,
) -> None:  # fmt: skip
    """`sizes` and `size_gaps` are r and r g(r). They have one column, or else may be the two outputs."""
    mean, size = allocate_scratch(CHUNK_SIZE, np.float32), allocate_scratch(CHUNK_SIZE, np.float32)
    size_gap, is_constant = allocate_scratch(CHUNK_SIZE, np.float32), sizes.shape[1] == 1
    for b in range(len(counts)):
        for i in range(CHUNK_SIZE):
            size[i], size_gap[i] = get_row(sizes, b, 0)[0], get_row(size_gaps, b, 0)[0]
            vectorize_singles()
        for start in range(0, means.size, CHUNK_SIZE):
            y, delta, count = get_row(counts, b, start), get_row(changes, b, start), min(CHUNK_SIZE, means.size - start)
            first, second = get_row(by_location, b, start), get_row(by_dispersion, b, start)
            fitted_mean = get_pointer(means, start)
            for i in range(count):
                mean[i] = fitted_mean[i] * single.exp(delta[i])
                vectorize_singles()
            for i in range(0 if is_constant else count):
                size[i], size_gap[i] = get_row(sizes, b, start)[i], get_row(size_gaps, b, start)[i]
                vectorize_singles()
            for i in range(count):
                r, inverse = size[i], ONE / (mean[i] + size[i])
                t, share = (y[i] - mean[i]) * inverse, ONE / (y[i] + r)
                gaps = r * share * evaluate_large_digamma_gap(share) - size_gap[i] if y[i] > ZERO else ZERO
                first[i], second[i] = r * t, r * (t - _compute_log_ratio((y[i] + r) * inverse, t)) + gaps
                vectorize_singles()
            for i in range(count if is_truncated else 0):  # add the odds of a zero times its scores
                r, inverse = size[i], ONE / (mean[i] + size[i])
                t = -mean[i] * inverse
                log_zero = r * _compute_log_ratio(r * inverse, t)
                odds, is_present = ONE / single.expm1(-log_zero), y[i] == y[i]
                first[i] = first[i] + odds * r * t if is_present else ZERO
                second[i] = second[i] + odds * (r * t - log_zero) if is_present else ZERO
                vectorize_singles()
