"""Verify that a row is encoded alike whichever rows come with it, as `predict` and `validation=` assume."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..numerics.arrays import FloatArray, IntArray

type DesignMatrix = FloatArray | sparse.csr_array

_SUBSET_SIZE = 32
# Relative to the largest magnitude in a column. Other libraries may compute in single precision.
TOLERANCE = 1e-6


def to_csr(x: Any) -> sparse.csr_array:
    """Return a copy of a sparse matrix of any format and dtype."""
    return sparse.csr_array(x, dtype=np.float64, copy=True)


def to_dense(x: DesignMatrix) -> FloatArray:
    return x if isinstance(x, np.ndarray) else x.toarray()


def _compute_column_scales(x: DesignMatrix) -> FloatArray:
    if isinstance(x, np.ndarray):
        return np.asarray(np.abs(x).max(axis=0, initial=0, where=np.isfinite(x)))
    return np.asarray(abs(x).max(axis=0).toarray()).ravel()


@np.errstate(invalid="ignore")
def are_close(actual: DesignMatrix, expected: DesignMatrix, scales: FloatArray | None = None) -> bool:
    """Return whether two matrices agree to `TOLERANCE` times `scales`, by default those of `expected`'s columns."""
    if actual.shape != expected.shape:
        return False
    if isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray) and np.array_equal(actual, expected):
        return True
    limits = TOLERANCE * (_compute_column_scales(expected) if scales is None else scales)
    if isinstance(actual, np.ndarray) or isinstance(expected, np.ndarray):
        return bool(np.isclose(to_dense(actual), to_dense(expected), rtol=0, atol=limits, equal_nan=True).all())
    return bool(np.all(_compute_column_scales(actual - expected) <= limits))


def _choose_subsets(expected: DesignMatrix, scales: FloatArray) -> list[IntArray]:
    """A random subset can share the mean or median of all rows. The extreme rows, alone and in groups, cannot."""
    generator, row_count = np.random.default_rng(0), expected.shape[0]
    scores = np.nan_to_num(expected @ (generator.uniform(1, 2, scales.size) / np.where(scales > 0, scales, 1)))
    size = min(_SUBSET_SIZE, (row_count + 1) // 2)
    order = np.argpartition(scores, [0, size - 1, row_count - size, row_count - 1])
    return [order[:1], order[-1:], order[:size], order[-size:], generator.choice(row_count, size, replace=False)]


@np.errstate(all="ignore")
def is_row_independent(encode_rows: Callable[[IntArray], DesignMatrix], expected: DesignMatrix) -> bool:
    """Return whether `encode_rows(row_indices)` gives `expected[row_indices]` on several small subsets."""
    scales = _compute_column_scales(expected)
    for row_indices in _choose_subsets(expected, scales):
        try:
            actual = encode_rows(row_indices)
        except Exception:  # the user's code ran on all rows, so it needs the others
            return False
        if not are_close(to_dense(actual), to_dense(expected[row_indices]), scales):
            return False
    return True
