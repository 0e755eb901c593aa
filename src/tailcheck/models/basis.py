"""From the user's columns to the solver's: aliased ones dropped, dense ones orthonormal, sparse ones kept so."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from ..numerics.matrix import DesignMatrix, Matrix

_MAX_DENSE_COLUMNS = 32  # up to here BLAS beats a sparse loop
_SPARSE_SHARE = 0.08  # the share of nonzero rows below which a column is stored sparse
# Limits on the rounding error of a column's part that the earlier columns do not explain, relative to that part.
_MAX_ACCURATE_ERROR = 1e-4
_MIN_ALIASED_ERROR = 1e-3
_MIN_AMPLIFYING_ERROR = 1e-9  # such a column may hide a later one's part in rounding error


class IllConditionedError(InputError):
    """Double precision cannot tell whether the column `index` is aliased, or cannot fit it."""

    index: int


@dataclass(frozen=True, eq=False)
class Basis:
    """The solver's columns are X[:, dense] @ rotation, then X[:, sparse] * scale."""

    dense: IntArray
    rotation: FloatArray
    sparse: IntArray
    scale: FloatArray

    @property
    def kept(self) -> IntArray:
        return np.concatenate([self.dense, self.sparse])

    def transform(self, x: DesignMatrix) -> Matrix:
        sparse_part = sparse.csr_array(x[:, self.sparse]).multiply(self.scale) if self.sparse.size else None
        return Matrix(_get_dense_columns(x, self.dense), sparse_part, self.rotation)

    def to_coefficients(self, solved: FloatArray) -> FloatArray:
        """From the solver's coefficients, on the first axis, to those of the `kept` columns."""
        return np.concatenate([self.rotation @ solved[: self.dense.size], (self.scale * solved[self.dense.size :].T).T])

    def transform_penalty(self, ridge: FloatArray | None) -> FloatArray | None:
        """The matrix P with b' P b equal to the sum of ridge * coefficient**2."""
        if ridge is None:
            return None
        dense = self.rotation.T @ (ridge[self.dense, None] * self.rotation)
        return np.asarray(linalg.block_diag(dense, np.diag(ridge[self.sparse] * self.scale**2)))


def _get_dense_columns(x: DesignMatrix, columns: IntArray) -> FloatArray:
    selected = x if columns.size == x.shape[1] else x[:, columns]
    return selected if isinstance(selected, np.ndarray) else selected.toarray()


def find_sparse_columns(x: DesignMatrix) -> BoolArray:
    if x.shape[1] <= _MAX_DENSE_COLUMNS:
        return np.zeros(x.shape[1], bool)
    return np.asarray(np.asarray((x != 0).sum(axis=0)).reshape(-1) < _SPARSE_SHARE * x.shape[0])


@ignore_float_errors
def compute_basis(x: DesignMatrix, ridge: FloatArray | None = None, min_norm: float = 0.0) -> Basis:
    """Keep each column that the ones before it do not explain. A penalised column is never aliased.

    The unexplained part of a kept column is also longer than `min_norm`.
    """
    is_sparse = find_sparse_columns(x)
    dense, sparse_indices = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
    ridge = np.zeros(x.shape[1]) if ridge is None else ridge
    triangle, units = _factorize(_get_dense_columns(x, dense), ridge[dense])
    while (index := _find_aliased_column(triangle, min_norm / units, dense)) is not None:
        dense, units = np.delete(dense, index), np.delete(units, index)
        triangle = _compute_r_factor(np.delete(triangle, index, axis=1))
    rotation = _invert_triangle(triangle) / units[:, None]
    if not sparse_indices.size:
        return Basis(dense, rotation, sparse_indices, np.empty(0))

    columns = sparse.csc_array(x[:, sparse_indices])
    units = _round_to_unit(abs(columns).max(axis=0).toarray())
    columns = sparse.csc_array(columns.multiply(1 / units))
    gram = (columns.T @ columns).toarray() + np.diag(ridge[sparse_indices] / units / units)
    scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    overlap = (columns.T @ _get_dense_columns(x, dense)) @ rotation
    kept = _find_independent_columns((gram - overlap @ overlap.T) * np.outer(scale, scale))
    return Basis(dense, rotation, sparse_indices[kept], (scale / units)[kept])


def _round_to_unit(magnitudes: FloatArray) -> FloatArray:
    """Powers of two, which scale a column without rounding it."""
    return np.ldexp(0.5, np.frexp(magnitudes)[1])


def _factorize(block: FloatArray, ridge: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The R of the ridged block's QR, after dividing each column by its unit; and those units.

    Cholesky is quicker, and is accurate if the columns are far from aliased.
    """
    gram = block.T @ block + np.diag(ridge)
    triangle, has_failed = linalg.lapack.dpotrf(gram) if gram.size else (gram, 0)
    if not has_failed and np.all(np.diag(triangle) ** 2 > 1e-4 * np.diag(gram) + 1e-200) and np.all(gram < 1e200):
        return triangle, np.ones(ridge.size)
    units = _round_to_unit(np.maximum(np.maximum(block.max(axis=0), -block.min(axis=0)), np.sqrt(ridge)))
    step = max(2048, 4 * ridge.size)  # QR by pieces stays in cache
    pieces = [_compute_r_factor(block[start : start + step] / units) for start in range(0, len(block), step)]
    return _compute_r_factor(np.vstack([*pieces, np.diag(np.sqrt(ridge) / units)])), units


def _compute_r_factor(block: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(block, mode="r"))


def _invert_triangle(triangle: FloatArray) -> FloatArray:
    return linalg.solve_triangular(triangle, np.eye(len(triangle)), check_finite=False) if triangle.size else triangle


def _find_aliased_column(triangle: FloatArray, min_norms: FloatArray, columns: IntArray) -> int | None:
    """The first column whose unexplained part is rounding error."""
    norms, is_negligible = np.linalg.norm(triangle, axis=0), np.abs(np.diag(triangle)) <= min_norms
    count = int(np.argmax(np.append(is_negligible, True)))
    # What each earlier column contributes, in cancelling terms, to a unit of the unexplained part.
    terms = np.abs(_invert_triangle(triangle[:count, :count])) * norms[:count, None]
    errors = np.finfo(float).eps * terms.sum(axis=0)
    index = int(np.argmax(np.append(~(errors < _MAX_ACCURATE_ERROR), True)))
    if index == count:
        return None if count == columns.size else count
    is_masked = np.any((errors[:index] > _MIN_AMPLIFYING_ERROR) & (terms[:index, index] > 1e-3 * terms[index, index]))
    if errors[index] > _MIN_ALIASED_ERROR and not is_masked:
        return index
    error = IllConditionedError("The columns of the design are ill-conditioned.")
    error.index = int(columns[index])
    raise error


def _find_independent_columns(gram: FloatArray) -> IntArray:
    """A largest set of independent columns, by pivoted Cholesky, from their Gram matrix on a unit scale."""
    _, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-10)
    return np.sort(pivots[: rank if np.diag(gram).max() > 1e-10 else 0] - 1)


def find_null_direction(matrix: Matrix, is_included: BoolArray | None = None) -> FloatArray | None:
    """A generic combination of the columns that is 0 in all included rows, if there is any."""
    gram = matrix.gram(np.ones((1, matrix.rows)) if is_included is None else is_included[None].astype(float))[0]
    # Inverse iteration: with a tiny ridge, a solve magnifies only the null directions.
    gram.flat[:: len(gram) + 1] += 1e-12
    factor, direction = linalg.lu_factor(gram, overwrite_a=True), np.cos(np.arange(len(gram)))
    for _ in range(3):
        direction = linalg.lu_solve(factor, direction / np.linalg.norm(direction))
    norm = np.linalg.norm(direction)
    return direction[None] / norm if norm > 1e11 else None
