"""Give an outside estimator its features with the same columns and dtypes, in training and for new rows."""

from dataclasses import dataclass, field
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ..diagnostics.variables import Variable
from ..errors import InputError
from ..numerics.arrays import IntArray
from .column_types import ColumnType
from .data import Data, is_frame, is_text
from .encoders import to_array
from .matrix_variables import MAX_VARIABLES, find_matrix_variables
from .row_independence import to_csr
from .state import State


def read_feature_table(x: object, y: object = None) -> Data:
    """A frame's columns are the table's `frame`. An array is its `matrix`, in CSR format if it is sparse."""
    x = x.to_frame() if isinstance(x, pd.Series) else x
    if is_frame(x):
        return Data.from_frame(x)
    array = to_array(x)
    if not (row_count := array.shape[0]):
        raise InputError("X has no rows.")
    labels = y.index if isinstance(y, pd.Series) and len(y) == row_count else pd.RangeIndex(row_count)
    matrix: Any = array.tocsr() if sparse.issparse(array) else array
    return Data(pd.DataFrame(index=range(row_count)), labels, matrix, has_row_labels=False)


def _is_identifier(level_count: int, row_count: int) -> bool:
    return level_count > max(50, 0.8 * row_count)


@dataclass
class FeatureLayout:
    """The training features. `names` is None for an array, and `unread` are the names that a pipeline drops.

    A pipeline gets text as text and handles unseen levels itself. Any other estimator gets text as categories, and
    an unseen level is an InputError, as LightGBM would read it as a missing value.
    """

    names: list[Any] | None
    column_count: int
    is_pipeline: bool
    backend: str = "pandas"  # a pipeline's steps may be written for the frame library of the training rows
    categories: dict[Any, ColumnType] = field(default_factory=dict)
    dtypes: dict[Any, str] = field(default_factory=dict)  # "text", "bool", "int64", "float32" or "float64"
    unread: list[Any] = field(default_factory=list)

    @classmethod
    def fit(cls, table: Data, names: list[Any], row_indices: IntArray, is_pipeline: bool, backend: str) -> Self:
        if table.matrix is not None:
            return cls(None, table.matrix.shape[1], is_pipeline)
        layout = cls(names, len(names), is_pipeline, backend if is_pipeline else "pandas")
        for name in names:
            column = table.get_column(name)
            if isinstance(column.dtype, pd.CategoricalDtype) or (is_text(column) and not is_pipeline):
                layout.categories[name] = ColumnType.fit(table, name, row_indices, True, True, False)[0]
            elif is_text(column):
                layout.dtypes[name] = "text"
            elif (kind := column.infer_objects().dtype.kind) in "biuf":
                float_type = "float32" if column.dtype == np.float32 else "float64"
                layout.dtypes[name] = {"b": "bool", "f": float_type}.get(kind, "int64")
        return layout

    @property
    def read_names(self) -> list[Any]:
        return [name for name in self.names or () if name not in self.unread]

    def mark_unread(self, names: list[Any]) -> None:
        """New rows may lack these columns, and a saved model does not list their levels."""
        self.unread = names
        for name in names:
            self.categories.pop(name, None)
            self.dtypes.pop(name, None)

    def select_features(self, table: Data, row_indices: IntArray) -> Any:
        """The estimator's input for the rows at these sorted indices."""
        if self.names is None:
            matrix = table.frame.to_numpy() if table.matrix is None else table.matrix
            if matrix.shape[1] != self.column_count:
                raise InputError(
                    f"X has {matrix.shape[1]} columns, but the estimator was fitted to {self.column_count}."
                )
            return matrix[row_indices]
        if table.matrix is not None:
            raise InputError(f"The estimator was fitted to a frame, so X must be a frame with {self.read_names}.")
        columns = {name: self._read_column(table, name, row_indices) for name in self.read_names}
        frame = pd.DataFrame(columns, range(row_indices.size)).reindex(columns=self.names)
        if self.backend == "polars":
            return nw.from_native(frame).to_polars()
        return frame.set_axis(table.labels[row_indices])

    def _read_column(self, table: Data, name: Any, row_indices: IntArray) -> pd.Series:
        column, dtype = table.get_column(name), self.dtypes.get(name)
        if column_type := self.categories.get(name):
            if self.is_pipeline:
                levels = dict.fromkeys([*column_type.levels, *column.iloc[row_indices].dropna().unique().tolist()])
                column_type = ColumnType(column_type.kind, list(levels), column_type.is_ordered)
            return column_type.read(table, name, row_indices)
        if dtype == "text":
            column = column.astype(object).astype("str")
        elif dtype is not None:
            values = table.to_floats(column, repr(name))[row_indices]
            with np.errstate(invalid="ignore"):
                converted = values.astype(dtype)
            # A missing or fractional value has no integer form.
            return pd.Series(converted if dtype == "float32" or np.array_equal(converted, values) else values)
        return column.iloc[row_indices].reset_index(drop=True)

    def create_variables(self, table: Data, row_indices: IntArray) -> list[Variable]:
        """The features as variables of the structure checks. A missing number counts as its column's median."""
        if self.names is None:
            matrix = self.select_features(table, row_indices)
            if matrix.dtype.kind not in "biuf":
                return []
            matrix = to_csr(matrix) if sparse.issparse(matrix) else _fill_missing(pd.DataFrame(matrix)).to_numpy()
            return find_matrix_variables(matrix, [f"x{index}" for index in range(self.column_count)])
        variables = []
        for name in (name for name in self.read_names if name in self.categories or name in self.dtypes):
            column = table.get_column(name)
            if name in self.categories or self.dtypes[name] == "text":
                level_count = column.iloc[row_indices].nunique(dropna=False)
                if level_count > 1 and not _is_identifier(level_count, row_indices.size):
                    variables.append(table.create_variable(column, str(name), row_indices, categorical=True))
            elif column.iloc[row_indices].nunique() > 1:
                values = _fill_missing(pd.Series(table.to_floats(column, repr(name))))
                variables.append(table.create_variable(values, str(name), row_indices))
        return variables[:MAX_VARIABLES]

    def to_state(self) -> State:
        return vars(self) | {"categories": {name: vars(kind) for name, kind in self.categories.items()}}

    @classmethod
    def from_state(cls, state: State) -> Self:
        layout = cls(**state)
        layout.categories = {name: ColumnType(**kind) for name, kind in state["categories"].items()}
        return layout


def _fill_missing(values: Any) -> Any:
    finite = values.astype(float).replace([np.inf, -np.inf], np.nan)
    return finite.fillna(finite.median())
