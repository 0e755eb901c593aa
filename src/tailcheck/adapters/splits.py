"""Turn the `folds` of `from_estimator` into training and test rows."""

import copy
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError
from ..inputs.data import Data, format_count
from ..inputs.estimator import translate_estimator_errors
from ..numerics.arrays import BoolArray, FloatArray, IntArray

type Split = tuple[IntArray, IntArray]  # the sorted indices of the training rows and of the test rows


def read_groups(table: Data, groups: object) -> IntArray:
    """The code of each row's group, in sorted order."""
    column, name = table.resolve_values(groups, "groups")
    if (is_missing := column.isna().to_numpy()).any():
        raise InputError(f"{name} is missing {table.describe_rows(is_missing)}. Every row needs a group.")
    return pd.factorize(column, sort=True)[0]


def create_splits(
    folds: Any, table: Data, y: FloatArray, groups: IntArray | None, is_used: BoolArray, seed: int
) -> list[Split]:
    """Splits of the rows in use, in which no row is tested twice. A splitter sees all rows of `table`."""
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        pairs = _assign_random_folds(int(folds), table, y, groups, is_used, seed)
    elif isinstance(folds, str | bytes) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        raise InputError(f"folds must be a number, a scikit-learn splitter or (train, test) pairs, not {folds!r}.")
    elif hasattr(folds, "split"):
        pairs = _run_splitter(folds, table, y, groups, seed)
    else:
        pairs = list(folds)
    splits, is_pending = [], is_used.copy()
    for number, pair in enumerate(pairs, 1):
        train, test = _parse_split(pair, len(table), number)
        if (is_shared := np.isin(test, train) if groups is None else np.isin(groups[test], groups[train])).any():
            unit, remedy = ("row", "") if groups is None else ("group", " Use a splitter such as GroupKFold.")
            raise InputError(
                f"Split {number} of folds has a {unit} in both its training and its test rows (first at "
                f"{table.describe_row(test[np.argmax(is_shared)])}), so its predictions are not out of fold.{remedy}"
            )
        if (test := test[is_pending[test]]).size:
            splits.append((train[is_used[train]], test))
            is_pending[test] = False
    if not splits:
        raise InputError("folds has no test rows.")
    return splits


def _assign_random_folds(
    fold_count: int, table: Data, y: FloatArray, groups: IntArray | None, is_used: BoolArray, seed: int
) -> list[Any]:
    """A row's fold depends on its values, or on its group, and not on its index."""
    units = np.argsort(np.lexsort([_hash_rows(table), y])) if groups is None else groups
    distinct, unit_indices = np.unique(units[is_used], return_inverse=True)
    if not 2 <= fold_count <= distinct.size:
        available = format_count(distinct.size, "row" if groups is None else "group")
        raise InputError(f"folds must be at least 2, and at most the {available} in use, not {fold_count}.")
    folds = (np.random.default_rng(seed).permutation(distinct.size) % fold_count)[unit_indices]
    indices = np.flatnonzero(is_used)
    return [(indices[folds != fold], indices[folds == fold]) for fold in range(fold_count)]


def _hash_rows(table: Data) -> Any:
    if sparse.issparse(table.matrix):
        return table.matrix @ np.cos(np.arange(table.matrix.shape[1]))
    frame = table.frame if table.matrix is None else pd.DataFrame(table.matrix)
    frame = frame.apply(lambda column: column.map(str) if column.dtype == object else column)  # it may hold lists
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _run_splitter(splitter: Any, table: Data, y: FloatArray, groups: IntArray | None, seed: int) -> list[Any]:
    splitter = copy.deepcopy(splitter)  # splitting advances a RandomState
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = seed
    x = table.frame.set_axis(table.labels) if table.matrix is None else table.matrix
    with translate_estimator_errors(splitter, "split the rows" + " without groups=" * (groups is None)):
        return list(splitter.split(x, y, groups))


def _parse_split(pair: Any, row_count: int, number: int) -> Split:
    parts = [np.asarray(part) for part in pair] if isinstance(pair, tuple | list) else []
    parts = [np.flatnonzero(part) if part.dtype == bool and part.shape == (row_count,) else part for part in parts]
    if len(parts) != 2 or not all(
        part.ndim == 1 and part.size and part.dtype.kind in "iu" and 0 <= part.min() <= part.max() < row_count
        for part in parts
    ):
        raise InputError(
            f"Split {number} of folds must be a pair (train, test) of non-empty arrays of row indices from 0 to "
            f"{row_count - 1}."
        )
    return np.unique(parts[0]), np.unique(parts[1])
