"""Read a predictor's column as the type that it had in the fit, whatever its dtype in new rows."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..errors import InputError
from ..numerics.arrays import IntArray
from .data import Data, is_text
from .labels import merge_spacing_variants, normalize_label


@dataclass
class ColumnType:
    """A "code" is a number that the formula uses as a label, and may also use in arithmetic."""

    kind: Literal["number", "boolean", "temporal", "label", "code"]
    levels: list[Any] = field(default_factory=list)
    is_ordered: bool = False
    dtype: str | None = None  # of a temporal column

    def __post_init__(self) -> None:
        """A stored type may be invalid: a dtype such as "U1000000000" would exhaust memory."""
        if self.kind == "temporal" and pd.api.types.pandas_dtype(str(self.dtype)).kind not in "mM":
            raise ValueError(f"the dtype {self.dtype!r} is not temporal")

    @property
    def has_levels(self) -> bool:
        return self.kind in ("label", "code")

    @classmethod
    def fit(
        cls, data: Data, name: str, row_indices: IntArray, is_categorical: bool, is_term: bool, merges_spacing: bool
    ) -> tuple[ColumnType, pd.Series]:
        """Return the type of a column of the training rows, and its values as `read` gives them.

        `is_term` says that the column is itself a factor of the formula, and so cannot be a date.
        """
        column = data.get_column(name)
        if (has_text := is_text(column)) or is_categorical:
            labels = pd.Categorical(column)
            is_used = np.bincount(labels.codes[row_indices] + 1, minlength=len(labels.categories) + 1)[1:] > 0
            levels = list(compress(labels.categories.tolist(), is_used))
            levels = merge_spacing_variants(levels)[0] if merges_spacing else levels
            column_type = cls("label" if has_text else "code", levels, bool(labels.ordered))
            return column_type, column_type._convert_labels(labels, data, name, row_indices)
        if column.dtype.kind in "mM" and not is_term:
            column_type = cls("temporal", dtype=str(column.dtype))
        else:
            column_type = cls("boolean" if column.dtype.kind == "b" else "number")
        return column_type, column_type._convert_values(column, data, name, row_indices)

    def read(self, data: Data, name: str, row_indices: IntArray) -> pd.Series:
        if self.has_levels:
            return self._convert_labels(pd.Categorical(data.get_column(name)), data, name, row_indices)
        return self._convert_values(data.get_column(name), data, name, row_indices)

    def _convert_values(self, column: pd.Series, data: Data, name: str, row_indices: IntArray) -> pd.Series:
        if self.kind == "temporal":
            return self._convert_temporal(column.iloc[row_indices].reset_index(drop=True), name)
        values = data.to_floats(column, repr(name), f", or write C({name}) if it is a category", copy=False)
        values = values if data.is_all_rows(row_indices) else values[row_indices]
        data.validate_finite(values, f"The predictor {name!r}", row_indices)
        if self.kind == "number":
            return pd.Series(values, copy=False)
        if (is_invalid := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise InputError(
                f"{name!r} was boolean in the fit, but is neither 0 nor 1 "
                f"{data.describe_rows(is_invalid, row_indices)}."
            )
        return pd.Series(values == 1)

    def _convert_temporal(self, column: pd.Series, name: str) -> pd.Series:
        dtype = pd.api.types.pandas_dtype(str(self.dtype))
        if column.dtype.kind == dtype.kind or column.dtype.kind == "O":
            try:
                return column.astype(dtype)
            except ValueError, TypeError:
                pass
        raise InputError(f"{name!r} had the dtype {self.dtype} in the fit, but has {column.dtype} here. Convert it.")

    def find_level_indices(self, data: Data, name: str, row_indices: IntArray) -> IntArray:
        """Each row's index in `levels`. Each other label gets an index of its own, after theirs."""
        labels = pd.Categorical(data.get_column(name))
        indices = np.array(self._match_levels(labels.categories.tolist()), np.intp)
        unseen = [_format_level(label) for label in labels.categories[indices < 0].tolist()]
        indices[indices < 0] = len(self.levels) + np.unique(unseen, return_inverse=True)[1]
        return np.asarray(indices[labels.codes[row_indices]])

    def _match_levels(self, categories: list[Any]) -> list[int]:
        """The index in `levels` of each of `categories`, or -1."""
        exact = {level: k for k, level in enumerate(self.levels)}
        indices = [exact.get(category, -1) for category in categories]
        if -1 in indices:  # a label may differ in spacing, or be a number in one file and text in another
            by_text = {_format_level(level): k for k, level in enumerate(self.levels)}
            indices = [
                k if k >= 0 else by_text.get(_format_level(c), -1) for k, c in zip(indices, categories, strict=True)
            ]
        return indices

    def _convert_labels(self, labels: pd.Categorical, data: Data, name: str, row_indices: IntArray) -> pd.Series:
        codes, categories = labels.codes[row_indices], labels.categories.tolist()
        level_indices = np.array([*self._match_levels(categories), -1])[codes]
        if (is_unseen := (level_indices < 0) & (codes >= 0)).any():
            raise InputError(
                f"{name!r} has the level {categories[codes[np.argmax(is_unseen)]]!r}, which the model never saw, "
                f"{data.describe_rows(is_unseen, row_indices)}. Drop those rows, or merge the level with a known one."
            )
        dtype = pd.CategoricalDtype(pd.Index(self.levels, tupleize_cols=False), self.is_ordered)
        return pd.Series(pd.Categorical.from_codes(level_indices, dtype=dtype, validate=False), copy=False)


def _format_level(level: object) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else normalize_label(str(level))
