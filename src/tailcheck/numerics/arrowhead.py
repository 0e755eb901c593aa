"""Stacks of symmetric matrices [[D, C], [C', E]], where D is diagonal, the border C is sparse and E is dense.

D is eliminated by a Schur complement, so time and memory are linear in its size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from .arrays import FloatArray, IntArray, as_kernel_array
from .jit import kernel

_MAX_STACKED_SIZE = 48  # up to here NumPy's loop over a stack beats a LAPACK call per matrix


@dataclass(frozen=True, eq=False)
class BorderPattern:
    """The row and the column of each stored entry of C. All matrices of a stack share it."""

    rows: IntArray
    columns: IntArray

    @cached_property
    def by_row(self) -> tuple[IntArray, IntArray]:
        """The entries in the order of their rows, and the index in that order at which each row starts."""
        return np.argsort(self.rows, kind="stable"), np.append(0, np.cumsum(np.bincount(self.rows)))


@dataclass(frozen=True, eq=False)
class Arrowhead:
    """The first axis of each array is the stack."""

    pattern: BorderPattern
    diagonal: FloatArray
    border: FloatArray
    corner: FloatArray

    def get_diagonal(self) -> FloatArray:
        return np.hstack([self.diagonal, np.einsum("bii->bi", self.corner)])

    def scale(self, factors: FloatArray) -> Arrowhead:
        """A stack with a multiple of this one matrix for each of `factors`."""
        column = factors[:, None]
        return Arrowhead(self.pattern, column * self.diagonal, column * self.border, column[:, None] * self.corner)

    def factorize(self, ridge: FloatArray) -> ArrowheadFactor:
        """Factorise the matrices with `ridge` added to their diagonals."""
        size, schur = self.diagonal.shape[1], self.corner.copy()
        diagonal = self.diagonal + ridge[:, :size]
        np.einsum("bii->bi", schur)[...] += ridge[:, size:]
        multipliers = as_kernel_array(self.border / diagonal[:, self.pattern.rows])
        if multipliers.size:
            _subtract_products(*self.pattern.by_row, self.pattern.columns, multipliers, self.border, schur)
        inverse, log_determinant = _invert_positive(schur)
        return ArrowheadFactor(self.pattern, diagonal, multipliers, inverse, log_determinant + np.log(diagonal).sum(1))


@dataclass(frozen=True, eq=False)
class ArrowheadFactor:
    pattern: BorderPattern
    diagonal: FloatArray
    multipliers: FloatArray  # the entries of inverse(D) C
    schur_inverse: FloatArray
    log_determinant: FloatArray  # NaN unless the matrix is positive definite

    def solve(self, right_sides: FloatArray) -> FloatArray:
        """`right_sides` and the result have the shape (stack, vectors, size)."""
        size, pattern = self.diagonal.shape[1], self.pattern
        head, tail = right_sides[:, :, :size], np.array(right_sides[:, :, size:], order="C")
        if self.multipliers.size:
            _subtract_sparse(pattern.rows, pattern.columns, self.multipliers, as_kernel_array(head), tail)
        head, tail = np.divide(head, self.diagonal[:, None], order="C"), tail @ self.schur_inverse
        if self.multipliers.size:
            _subtract_sparse(pattern.columns, pattern.rows, self.multipliers, tail, head)
        return np.concatenate([head, tail], axis=2)

    def compute_selected_inverse(self) -> Arrowhead:
        """The entries of the inverse at which the matrix has stored entries."""
        diagonal, border = 1 / self.diagonal, np.empty(self.multipliers.shape)
        if border.size:
            order, starts = self.pattern.by_row
            _invert_border(order, starts, self.pattern.columns, self.multipliers, self.schur_inverse, diagonal, border)
        return Arrowhead(self.pattern, diagonal, border, self.schur_inverse)


def _invert_positive(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The inverses and log determinants, with NaN for a matrix that is not positive definite."""
    if not matrices.size:
        return matrices, np.zeros(len(matrices))
    if matrices.shape[1] <= _MAX_STACKED_SIZE:
        try:
            roots = np.einsum("bii->bi", np.linalg.cholesky(matrices))
            return as_kernel_array(np.linalg.inv(matrices)), 2 * np.log(roots).sum(axis=1)
        except np.linalg.LinAlgError:
            pass  # the loop finds which matrices failed
    inverses, log_determinants = np.full(matrices.shape, np.nan), np.full(len(matrices), np.nan)
    for index, matrix in enumerate(matrices):
        factor, has_failed = linalg.lapack.dpotrf(matrix)
        if not has_failed:
            triangle = linalg.lapack.dpotri(factor)[0]
            inverses[index], log_determinants[index] = (
                triangle + np.triu(triangle, 1).T,
                2 * np.log(np.diag(factor)).sum(),
            )
    return inverses, log_determinants


@kernel
def _subtract_products(
    order: IntArray, starts: IntArray, columns: IntArray, multipliers: FloatArray, border: FloatArray, schur: FloatArray
) -> None:
    for b in range(len(schur)):
        for row in range(starts.size - 1):
            entries = order[starts[row] : starts[row + 1]]
            for first in entries:
                multiplier, target = multipliers[b, first], schur[b, columns[first]]
                for second in entries:
                    target[columns[second]] -= multiplier * border[b, second]


@kernel
def _subtract_sparse(source: IntArray, target: IntArray, values: FloatArray, x: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        for vector in range(out.shape[1]):
            for entry in range(source.size):
                out[b, vector, target[entry]] -= values[b, entry] * x[b, vector, source[entry]]


@kernel
def _invert_border(
    order: IntArray, starts: IntArray, columns: IntArray, multipliers: FloatArray, schur_inverse: FloatArray,
    diagonal: FloatArray, border: FloatArray,
) -> None:  # fmt: skip
    for b in range(len(border)):
        for row in range(starts.size - 1):
            entries = order[starts[row] : starts[row + 1]]
            for first in entries:
                total, source = 0.0, schur_inverse[b, columns[first]]
                for second in entries:
                    total += multipliers[b, second] * source[columns[second]]
                border[b, first] = -total
                diagonal[b, row] += total * multipliers[b, first]
