"""The variables of the structure checks, for a design matrix without a formula."""

from itertools import takewhile

import numpy as np
from scipy import sparse

from ..diagnostics.variables import Variable
from ..models.basis import find_sparse_columns
from ..numerics.arrays import FloatArray, IntArray
from .row_independence import DesignMatrix

MAX_VARIABLES = 200
_BLOCK_ROWS = 2048


def find_matrix_variables(design: DesignMatrix, names: list[str]) -> list[Variable]:
    """Return each column that varies, with runs of exclusive 0/1 columns as one factor."""
    row_count = design.shape[0]
    is_sparse = find_sparse_columns(design)
    x = _copy_column_major(design) if isinstance(design, np.ndarray) else sparse.csc_array(design)
    variables: list[Variable] = []
    run: list[str] = []
    codes = np.zeros(row_count, int)
    for j, name in enumerate(names):
        if isinstance(x, sparse.csc_array):
            row_indices, values = (part[x.indptr[j] : x.indptr[j + 1]] for part in (x.indices, x.data))
        else:
            values = x[:, j]
            row_indices = np.flatnonzero(values) if values[0] in (0, 1) else np.arange(0)
            values = values[row_indices]
        is_indicator = 0 < row_indices.size < row_count and np.all(values == 1)
        if run and not (is_indicator and not codes[row_indices].any()):
            variables.append(_create_factor(run, codes))
            codes, run = np.zeros(row_count, int), []
        if is_indicator:
            run.append(name)
            codes[row_indices] = len(run)
        elif not is_sparse[j] and len(variables) < MAX_VARIABLES:
            column = x[:, [j]].toarray()[:, 0] if isinstance(x, sparse.csc_array) else x[:, j]
            variables += [Variable(name, column)] if np.ptp(column) > 0 else []
    return ([*variables, _create_factor(run, codes)] if run else variables)[:MAX_VARIABLES]


def _copy_column_major(x: FloatArray) -> FloatArray:
    """A copy with contiguous columns, made in blocks that stay in cache. Later edits of X cannot reach it."""
    copy = np.empty(x.shape, order="F")
    for start in range(0, len(x), _BLOCK_ROWS):
        copy[start : start + _BLOCK_ROWS] = x[start : start + _BLOCK_ROWS]
    return copy


def _create_factor(names: list[str], codes: IntArray) -> Variable:
    if len(names) == 1:
        return Variable(names[0], codes.astype(float))
    shared = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    prefix = "".join(characters[0] for characters in shared).removesuffix("[T.").rstrip("_[=.")
    return Variable(
        prefix if len(prefix) > 1 or "[" in names[0] else f"{names[0]} to {names[-1]}", codes, ["other", *names]
    )
