"""The columns on which a trend check projects the residuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...numerics.arrays import FloatArray, as_kernel_array
from ...numerics.jit import get_row, kernel
from ...numerics.products import allocate_column_store, project_onto_columns
from ..fit_geometry import FitGeometry

_CHUNK_ROWS = 2048
_UNIT = 8191.3  # the stored value of 1. Not an integer, so that simple fractions are not rounding ties
_MAX_STORED = 32767.0


@kernel
def _quantize(columns: FloatArray, first_column: int, first_row: int, store: NDArray[Any]) -> None:
    for j in range(len(columns)):
        source, target = get_row(columns, j, 0), get_row(store, first_column + j, first_row)
        for i in range(columns.shape[1]):
            value = source[i] * _UNIT if source[i] == source[i] else 0.0
            value = value if value < _MAX_STORED else _MAX_STORED
            target[i] = np.int32(np.rint(value if value > -_MAX_STORED else -_MAX_STORED))


class Projections:
    """One check's columns, and the index of the variable of each.

    Any fixed columns make a valid test, so they are rounded to 16 bits: they are a large check's largest store.
    """

    def __init__(self, max_columns: int, row_count: int) -> None:
        self._store = allocate_column_store(max_columns, row_count, np.int16)  # pages that stay unused cost no memory
        self._row_count = row_count
        self.variable_indices: list[int] = []

    @property
    def basis(self) -> FloatArray:
        return self._store[: len(self.variable_indices), : self._row_count]

    def append_columns(self, variable_index: int, columns: FloatArray) -> None:
        assert len(self.variable_indices) + len(columns) <= len(self._store)
        _quantize(as_kernel_array(columns), len(self.variable_indices), 0, self._store)
        self.variable_indices += [variable_index] * len(columns)

    def add_tile(self, sums: FloatArray, span: slice, values: NDArray[np.float32], exact: bool) -> None:
        if exact:
            for start in range(0, values.shape[1], _CHUNK_ROWS):
                part, first = values[:, start : start + _CHUNK_ROWS], span.start + start
                sums += part.astype(float) @ self.basis[:, first : first + part.shape[1]].astype(float).T
        else:
            project_onto_columns(self._store, len(self.variable_indices), span.start, values, sums)

    def _iterate_chunks(self) -> Iterator[tuple[slice, FloatArray]]:
        for start in range(0, self._row_count if self.variable_indices else 0, _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            yield rows, self.basis[:, rows] * (1 / _UNIT)

    def _compute_gram(self, weights: FloatArray) -> FloatArray:
        gram, roots = np.zeros((len(self.variable_indices),) * 2), np.sqrt(weights)
        for rows, chunk in self._iterate_chunks():
            chunk *= roots[rows]
            gram += chunk @ chunk.T  # BLAS computes only one triangle of a matrix times itself
        return gram

    def orthogonalize(self, fit: FitGeometry, weights: FloatArray) -> None:
        """Orthogonalise the columns to a change of the coefficients, and to a shift of all residuals."""
        matrix, root_weights = fit.matrix, np.sqrt(fit.information_weights / weights)
        cross_products = np.zeros((len(self.variable_indices), matrix.columns))
        for rows, chunk in self._iterate_chunks():
            matrix[rows].add_transposed(chunk * (root_weights[rows] * weights[rows]), cross_products)
        constant = (
            1 - root_weights * matrix.times(matrix.transposed_times((root_weights * weights)[None]) @ fit.covariance)[0]
        )
        size, shifts = constant**2 @ weights, np.zeros(len(self.variable_indices))
        for rows, chunk in self._iterate_chunks() if size > 1e-9 * weights.sum() else ():
            shifts += chunk @ (constant[rows] * weights[rows]) / size
        slopes = cross_products @ fit.covariance
        for rows, chunk in self._iterate_chunks():
            chunk -= matrix[rows].times(slopes) * root_weights[rows] + shifts[:, None] * constant[rows]
            _quantize(chunk, 0, rows.start, self._store)

    def compute_whitening(self, weights: FloatArray, variable_count: int) -> None:
        """Find the matrix that makes each variable's projections independent, with unit variance."""
        self._store = self._store[: len(self.variable_indices)]
        gram, owners = self._compute_gram(weights) / weights.sum(), np.array(self.variable_indices, np.intp)
        # One small matrix for each variable, padded with zeros. A variable's columns are consecutive.
        ranks = np.arange(owners.size) - owners.searchsorted(owners)
        size = ranks.max(initial=0) + 1
        rows, columns = (owners[:, None] == owners).nonzero()
        blocks = np.zeros((variable_count, size, size))
        blocks[owners[rows], ranks[rows], ranks[columns]] = gram[rows, columns]
        values, vectors = np.linalg.eigh(blocks)
        kept_owners, kept_ranks = (values > 1e-6).nonzero()
        self.membership = 1.0 * (kept_owners[:, None] == np.arange(variable_count))
        scales = _UNIT * np.sqrt(values[kept_owners, kept_ranks])
        self.whitening = vectors[kept_owners, ranks[:, None], kept_ranks] * (owners[:, None] == kept_owners) / scales
