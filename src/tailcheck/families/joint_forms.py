"""Scores of several parameters as functions of their changes from a fit, in single precision, as in `local_form`.

A residual of NaN marks a zero of a hurdle model, which says nothing about the family's parameters.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, cast

import numpy as np
from scipy import special

from ..numerics import single
from ..numerics.arrays import BoolArray, FloatArray, SingleArray, allocate_aligned
from ..numerics.jit import create_interpolant, get_row, inlined, kernel, reduction_kernel
from ..numerics.matrix import Matrix
from ..numerics.row_arithmetic import subtract_row
from ..numerics.single import ONE, Single, vectorize_singles

ZERO, HALF, _NAN = np.float32(0), np.float32(0.5), np.float32(np.nan)


class JointForm(Protocol):
    """Some parameters on one tile of rows. A change with one row serves every replicate."""

    def compute_scores(self, residuals: SingleArray, changes: Sequence[Any]) -> Iterable[Any]:
        """A tile of singles for each parameter, unless the form says otherwise."""


@dataclass(frozen=True)
class ScaleForm:
    """The location and the log dispersion of a normal family (power 0), or a log-link one of power 2 or 3."""

    information: SingleArray
    power: int

    def compute_scores(self, residuals: SingleArray, changes: Sequence[SingleArray]) -> SingleArray:
        out = allocate_aligned((2, *residuals.shape), np.float32)
        _compute_scale_scores(residuals, changes[0], changes[1], self.information, self.power, out[0], out[1])
        return out


@dataclass(frozen=True)
class ConstantScaleForm:
    """`ScaleForm` at power 0 or 2, for one dispersion. Its change and its total score are columns of doubles.

    The location's scores keep the fit's dispersion, which leaves their root as it is.
    """

    information: SingleArray
    shape: float | None  # of a gamma distribution

    def compute_scores(self, residuals: SingleArray, changes: Sequence[Any]) -> tuple[SingleArray, FloatArray]:
        out, sums = allocate_aligned(residuals.shape, np.float32), np.empty((len(residuals), 2))
        _compute_location_scores(residuals, changes[0], self.information, self.shape is not None, out, sums)
        factor = np.exp(-changes[1])
        expected = 0.5 if self.shape is None else compute_digamma_gap(self.shape * factor)
        return out, sums[:, :1] * factor - sums[:, 1:] * expected


@dataclass(frozen=True)
class PositivePoissonForm:
    """The log mean of a Poisson count given that it is positive."""

    means: SingleArray

    def compute_scores(self, residuals: SingleArray, changes: Sequence[SingleArray]) -> SingleArray:
        out = allocate_aligned((1, *residuals.shape), np.float32)
        _compute_positive_poisson_scores(residuals, changes[0], self.means, out[0])
        return out


@dataclass(frozen=True)
class LogitForm:
    """The log odds of a zero in a hurdle model."""

    odds: SingleArray

    def compute_scores(self, residuals: SingleArray, changes: Sequence[SingleArray]) -> SingleArray:
        out = allocate_aligned((1, *residuals.shape), np.float32)
        _compute_logit_scores(residuals, changes[0], self.odds, out[0])
        return out


def compute_residuals(values: FloatArray, centre: FloatArray, is_zero: BoolArray | None) -> SingleArray:
    out = subtract_row(values, centre)
    if is_zero is not None:
        _mark_zeros(is_zero.ravel(), out.ravel())
    return out


@kernel
def _mark_zeros(is_zero: BoolArray, residuals: SingleArray) -> None:
    for i in range(residuals.size):
        residuals[i] = _NAN if is_zero[i] else residuals[i]


def sum_singles(values: SingleArray) -> FloatArray:
    """The total of each row as a column of doubles, several times quicker than by NumPy."""
    return _create_ones(values.shape[1]).transposed_times(cast(FloatArray, values))


@lru_cache(maxsize=8)
def _create_ones(row_count: int) -> Matrix:
    return Matrix(np.ones((row_count, 1))).to_single()


def compute_digamma_gap(shape: FloatArray) -> FloatArray:
    """shape (log shape - digamma(shape)), which is half the expected deviance of a gamma distribution."""
    return np.asarray(shape * (np.log(shape) - special.digamma(shape)))


_digamma_gap_series = create_interpolant(lambda position: compute_digamma_gap(2 / (position + 1)), 7)


@inlined
def evaluate_large_digamma_gap(inverse_shape: Single) -> Single:
    """`compute_digamma_gap` for a shape of at least 1."""
    return _digamma_gap_series(inverse_shape + inverse_shape - ONE)


@inlined
def evaluate_digamma_gap(shape: Single) -> Single:
    share, inverse = ONE / (ONE + shape), ONE / shape
    logarithm = single.log(ONE + inverse) + (inverse - ((ONE + inverse) - ONE)) * (shape * share)
    return ONE - shape * (logarithm - share * evaluate_large_digamma_gap(share))


@inlined
def _compute_terms(residual: Single, slope: Single, precision: Single, is_gamma: bool) -> tuple[Single, Single]:
    """The location's score and half the deviance. `slope` is a normal family's residual, or expm1 of a gamma one."""
    return precision * slope, precision * (slope - residual if is_gamma else HALF * residual * residual)


@reduction_kernel
def _compute_location_scores(
    residuals: SingleArray, changes: SingleArray, information: SingleArray, is_gamma: bool, out: SingleArray,
    sums: FloatArray,
) -> None:  # fmt: skip
    """`sums` gets half the deviance of each replicate, and its number of responses."""
    for b in range(len(out)):
        residual, delta, score = get_row(residuals, b, 0), get_row(changes, b, 0), get_row(out, b, 0)
        total, count = 0.0, ZERO
        for i in range(information.size if is_gamma else 0):
            score[i] = single.expm1(residual[i] - delta[i])
            vectorize_singles()
        for i in range(information.size):
            r = residual[i] - delta[i]
            value, half_deviance = _compute_terms(r, score[i] if is_gamma else r, information[i], is_gamma)
            score[i] = value if r == r else ZERO
            total += np.float64(half_deviance if r == r else ZERO)
            count += ONE if r == r else ZERO
            vectorize_singles()
        sums[b, 0], sums[b, 1] = total, count


@kernel
def _compute_scale_scores(
    residuals: SingleArray, changes: SingleArray, dispersion_changes: SingleArray, information: SingleArray,
    power: int, by_location: SingleArray, by_dispersion: SingleArray,
) -> None:  # fmt: skip
    size = information.size
    for b in range(len(residuals)):
        residual, delta = get_row(residuals, b, 0), get_row(changes, b, 0)
        log_factor = get_row(dispersion_changes, b, 0)
        first, second = get_row(by_location, b, 0), get_row(by_dispersion, b, 0)
        # `first` holds the precision at first, and `second` half the expected deviance.
        for i in range(size):
            precision = information[i] * single.exp(-log_factor[i] - (delta[i] if power == 3 else ZERO))
            first[i], second[i] = precision, HALF
            vectorize_singles()
        for i in range(size if power == 2 else 0):
            second[i] = evaluate_digamma_gap(first[i])
            vectorize_singles()
        for i in range(size if power != 3 else 0):
            r = residual[i] - delta[i]
            score, half_deviance = _compute_terms(r, single.expm1(r) if power == 2 else r, first[i], power == 2)
            first[i], second[i] = (score, half_deviance - second[i]) if r == r else (ZERO, ZERO)
            vectorize_singles()
        for i in range(size if power == 3 else 0):
            r = residual[i] - delta[i]
            score = first[i] * single.expm1(r)
            first[i], second[i] = (score, -HALF * score * single.expm1(-r) - HALF) if r == r else (ZERO, ZERO)
            vectorize_singles()


@kernel
def _compute_positive_poisson_scores(
    residuals: SingleArray, changes: SingleArray, means: SingleArray, out: SingleArray
) -> None:
    for b in range(len(out)):
        residual, delta, score = get_row(residuals, b, 0), get_row(changes, b, 0), get_row(out, b, 0)
        for i in range(means.size):
            growth = means[i] * single.expm1(delta[i])
            mean = means[i] + growth
            value = residual[i] - growth - mean / single.expm1(mean)
            score[i] = value if residual[i] == residual[i] else ZERO
            vectorize_singles()


@kernel
def _compute_logit_scores(residuals: SingleArray, changes: SingleArray, odds: SingleArray, out: SingleArray) -> None:
    for b in range(len(out)):
        residual, delta, score = get_row(residuals, b, 0), get_row(changes, b, 0), get_row(out, b, 0)
        for i in range(odds.size):
            moved = odds[i] * single.exp(delta[i])
            score[i] = (-moved if residual[i] == residual[i] else ONE) / (ONE + moved)
            vectorize_singles()
