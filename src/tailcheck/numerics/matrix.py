"""A tall matrix of dense columns followed by sparse ones, and its products with a block of replicates."""

import copy
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from .arrays import BoolArray, FloatArray, IntArray, as_kernel_array
from .jit import kernel
from .products import allocate_column_store, combine_columns, project_onto_columns

type DesignMatrix = FloatArray | sparse.csr_array[np.float64]

_CHUNK_CELLS = 2**17
_CHUNK_ROWS = 4096


@kernel
def _scatter(source: IntArray, target: IntArray, values: FloatArray, x: FloatArray, out: FloatArray) -> None:
    # Four replicates at a time, so that adding twice to one target does not stall.
    whole = x.shape[0] - x.shape[0] % 4
    for b in range(0, whole, 4):
        for e in range(values.size):
            i, j, value = source[e], target[e], values[e]
            out[b, j] += value * x[b, i]
            out[b + 1, j] += value * x[b + 1, i]
            out[b + 2, j] += value * x[b + 2, i]
            out[b + 3, j] += value * x[b + 3, i]
    for b in range(whole, x.shape[0]):
        for e in range(values.size):
            out[b, target[e]] += values[e] * x[b, source[e]]


@lru_cache(maxsize=16)
def _list_column_pairs(column_count: int) -> tuple[IntArray, IntArray]:
    return np.triu_indices(column_count)


def solve_positive(matrix: FloatArray, right: FloatArray) -> FloatArray:
    """Solve by Cholesky, or return NaN. A tiny ridge carries directions whose rows are on a boundary."""
    ridged = np.array(matrix, order="F")
    ridged.flat[:: len(ridged) + 1] *= 1 + 1e-14
    _, solution, has_failed = linalg.lapack.dposv(ridged, right, overwrite_a=True)
    return np.asarray(solution * np.nan if has_failed else solution)


class Matrix:
    def __init__(
        self,
        dense: FloatArray,
        sparse_part: DesignMatrix | sparse.coo_array[np.float64] | None = None,
        rotation: FloatArray | None = None,
    ) -> None:
        """The dense columns are `dense @ rotation`."""
        self.sparse_part = None if sparse_part is None or sparse_part.shape[1] == 0 else sparse.csr_array(sparse_part)
        self.rows, self.split = len(dense), int(dense.shape[1])
        self.columns = self.split + (0 if self.sparse_part is None else self.sparse_part.shape[1])
        self._store, self._first = allocate_column_store(self.split, self.rows), 0
        for start in range(0, self.rows if self.split else 0, _CHUNK_ROWS):
            part = dense[start : start + _CHUNK_ROWS].T
            if rotation is None:
                self._store[:, start : start + part.shape[1]] = part
            else:
                np.matmul(rotation.T, part, out=self._store[:, start : start + part.shape[1]])

    @property
    def dense(self) -> FloatArray:
        return self._store[:, self._first : self._first + self.rows].T

    def get_column_store(self) -> tuple[NDArray[Any], int]:
        """For kernels: the dense columns as padded rows, and the index of this matrix's first row in them."""
        return self._store, self._first

    @classmethod
    def from_group_codes(cls, codes: list[IntArray], rows: int) -> Matrix:
        """One indicator column per group, for each list of codes in turn. A negative code is in no group."""
        blocks = []
        for code in codes:
            members = np.flatnonzero(code >= 0)
            shape = (rows, int(code.max()) + 1)
            blocks.append(sparse.csr_array((np.ones(members.size), (members, code[members])), shape=shape))
        return cls(np.empty((rows, 0)), sparse.hstack(blocks) if blocks else None)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Matrix:
        sparse_part = None if self.sparse_part is None else self.sparse_part[rows]
        if not isinstance(rows, slice):
            return Matrix(self.dense[rows], sparse_part)
        start, stop, _ = rows.indices(self.rows)
        part = Matrix.__new__(Matrix)
        part._store, part.split, part.columns = self._store, self.split, self.columns
        part.sparse_part, part.rows, part._first = sparse_part, stop - start, self._first + start
        return part

    def to_single(self) -> Matrix:
        """A copy whose products are in single precision. Sums over many rows are still doubles."""
        result = copy.copy(self)
        result._store, result._first = allocate_column_store(self.split, self.rows, np.float32), 0
        result.dense[...] = self.dense
        return result

    def compute_column_maxima(self) -> FloatArray:
        """The largest magnitude in each dense column."""
        return np.maximum(self.dense.max(axis=0), -self.dense.min(axis=0)).astype(float)

    def get_dense_rows(self, indices: IntArray) -> FloatArray:
        dense = self.dense[indices]
        return dense if self.sparse_part is None else np.hstack([dense, self.sparse_part[indices].toarray()])

    def join_columns(self) -> DesignMatrix:
        return (
            self.dense
            if self.sparse_part is None
            else sparse.hstack([sparse.csr_array(self.dense), self.sparse_part], "csr")
        )

    @cached_property
    def _entries(self) -> tuple[IntArray, IntArray, FloatArray]:
        assert self.sparse_part is not None
        entries = self.sparse_part.tocoo()
        return (
            entries.row.astype(np.uint32),
            entries.col.astype(np.uint32) + np.uint32(self.split),
            as_kernel_array(entries.data),
        )

    def times(self, coefficients: FloatArray) -> FloatArray:
        """X b for each row b of `coefficients`, as (replicates, rows)."""
        result = combine_columns(self._store, self._first, self.rows, coefficients[:, : self.split])
        if self.sparse_part is not None:
            rows, columns, values = self._entries
            _scatter(columns, rows, values, as_kernel_array(coefficients), result)
        return result

    def add_transposed(self, values: FloatArray, total: FloatArray) -> FloatArray:
        """Add X' v for each row v of `values` to the leading columns of `total`."""
        values = as_kernel_array(values) if self._store.dtype == float else values
        project_onto_columns(self._store, self.split, self._first, values, total)
        self.add_sparse_transposed(values, total)
        return total

    def add_sparse_transposed(self, values: NDArray[Any], total: FloatArray) -> None:
        """The sparse columns' part of `add_transposed`."""
        if self.sparse_part is not None:
            _scatter(*self._entries, values, total)

    def transposed_times(self, values: FloatArray) -> FloatArray:
        return self.add_transposed(values, np.zeros((len(values), self.columns)))

    def multiply_sparse(self, left: sparse.csc_array[np.float64]) -> FloatArray:
        """L X, where `left` has a column per row of X."""
        product = left @ self.dense
        return product if self.sparse_part is None else np.hstack([product, (left @ self.sparse_part).toarray()])

    def gram(self, weights: FloatArray, other: Matrix | None = None) -> FloatArray:
        """X' diag(w) Z for each row w of `weights`, where Z is `other` or else X."""
        other = other or self
        result, d, e = np.zeros((len(weights), self.columns, other.columns)), self.split, other.split
        # Products of pairs of columns serve all replicates, so they are the smaller temporary if there are many.
        is_paired = other is self and len(weights) > d
        first, second = _list_column_pairs(d if is_paired else 0)
        pair_sums = np.zeros((len(weights), first.size))
        step = max(256, _CHUNK_CELLS // max(1, first.size or d * len(weights)))
        for start in range(0, self.rows, step):
            rows = slice(start, start + step)
            left, right = self.dense[rows].T, other.dense[rows]
            if is_paired:
                pair_sums += weights[:, rows] @ (left[first] * left[second]).T
            else:
                weighted = left * weights[:, None, rows]
                result[:, :d, :e] += (weighted.reshape(-1, len(right)) @ right).reshape(len(weights), d, e)
        if is_paired:
            pair_indices = np.empty((d, d), np.intp)
            pair_indices[first, second] = pair_indices[second, first] = np.arange(first.size)
            result[:, :d, :d] = pair_sums.take(pair_indices, axis=1)
        for gram, w in zip(result, weights, strict=True) if d < self.columns or e < other.columns else ():
            if self.sparse_part is not None:
                transposed = self.sparse_part.multiply(w[:, None]).tocsr().T
                gram[d:, :e] = transposed @ other.dense
                if other.sparse_part is not None:
                    gram[d:, e:] = (transposed @ other.sparse_part).toarray()
            if other is self:
                gram[:d, d:] = gram[d:, :d].T
            elif other.sparse_part is not None:
                gram[:d, e:] = (other.sparse_part.multiply(w[:, None]).T @ self.dense).T
        return result

    def solve_least_squares(self, targets: FloatArray) -> FloatArray:
        """The coefficients that best reproduce each row of `targets`."""
        return solve_positive(self.gram(np.ones((1, self.rows)))[0], self.transposed_times(targets).T).T

    def quadratic_forms(self, middle: FloatArray) -> FloatArray:
        """x' M x for each row x, without making sparse columns dense."""
        result, d = np.empty(self.rows), self.split
        side = np.ascontiguousarray(middle[d:, :d])
        for start in range(0, self.rows, _CHUNK_ROWS):
            part = self[start : start + _CHUNK_ROWS]
            product = middle[:d, :d] @ part.dense.T
            if part.sparse_part is not None:
                product += 2 * (part.sparse_part @ side).T
            result[start : start + _CHUNK_ROWS] = np.einsum("ji,ij->i", product, part.dense)
        if self.sparse_part is not None:
            starts, columns, values = self.sparse_part.indptr, self.sparse_part.indices + d, self.sparse_part.data
            counts = np.diff(starts)
            for a in range(counts.max(initial=0)):
                rows = np.flatnonzero(counts > a)
                for b in range(a + 1):
                    i, j = starts[rows] + a, starts[rows] + b
                    result[rows] += (1 + (a != b)) * values[i] * values[j] * middle[columns[i], columns[j]]
        return result
