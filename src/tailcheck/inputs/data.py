"""The user's table, and its columns as checked arrays."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ..diagnostics.variables import Variable
from ..errors import InputError, Option
from ..limits import MAX_COLUMNS, MAX_DESIGN_VALUES, MAX_ROWS
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .labels import merge_spacing_variants
from .row_independence import DesignMatrix


def suggest_name(name: object, known: Iterable[object], kind: str) -> str:
    """A sentence that offers the closest of the `known` names, or else lists them."""
    names = {str(option).casefold(): str(option) for option in known}
    if close := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    listed = ", ".join(list(names.values())[:12]) + (", ..." if len(names) > 12 else "")
    return f"The {kind} are: {listed}." if names else f"There are no {kind}."


def format_count(count: int | np.integer, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0]


def to_python_scalar(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(to_python_scalar, value))
    return value.item() if isinstance(value, np.generic) else value


def validate_row_count(rows: float, detail: str = "") -> None:
    if rows > MAX_ROWS:
        raise InputError(f"There are {rows:,.0f} rows{detail}, and the limit is {MAX_ROWS:,}. Check a sample of them.")


def validate_design_size(column_count: float, value_count: float, remedy: str = "") -> None:
    if column_count > MAX_COLUMNS or value_count > MAX_DESIGN_VALUES:
        raise InputError(
            f"The design would have {column_count:,.0f} columns and {value_count:,.0f} values; the limits are "
            f"{MAX_COLUMNS:,} and {MAX_DESIGN_VALUES:,}. {remedy or 'Use fewer predictors.'}"
        )


def is_number(value: object) -> bool:
    return isinstance(value, Number) or (isinstance(value, np.ndarray) and value.ndim == 0)


@dataclass(frozen=True)
class LogColumn:
    """The logarithm of a column, as an offset often is."""

    name: str

    def __str__(self) -> str:
        return f"log({self.name})"


def _wrap_frame(data: object) -> nw.DataFrame[Any] | nw.LazyFrame[Any] | None:
    frame = nw.from_native(data, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def is_frame(data: object) -> bool:
    # narwhals refuses a pandas frame with duplicate column names, which do no harm unless they are read.
    return isinstance(data, pd.DataFrame | Mapping) or _wrap_frame(data) is not None


def _convert_series(values: object) -> object:
    """Return a Series of any library as a pandas Series, and anything else unchanged."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    wrapped = nw.from_native(values, pass_through=True, allow_series=True)
    return wrapped.to_pandas() if isinstance(wrapped, nw.Series | nw.DataFrame) else values


def _convert_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _convert_series(column) for name, column in data.items()}
    lengths = {name: len(data[name]) for name, column in columns.items() if is_list_like(column)}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns have unequal lengths: {lengths}. Each needs one value per row.")
    validate_row_count(max(lengths.values(), default=0))
    for name, column in columns.items():
        if isinstance(column, pd.Series) and column is not data[name]:  # it has no row labels to align on
            columns[name] = column.array
    try:
        return pd.DataFrame(columns if lengths else {name: [value] for name, value in columns.items()})
    except ValueError as error:
        raise InputError(f"The columns do not form a table: {format_first_line(error)}") from None


def _convert_frame(data: object) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _convert_mapping(data)
    if (frame := _wrap_frame(data)) is None:
        raise InputError(
            f"The data must be a pandas, polars or pyarrow frame or a dict of columns, not {type(data).__name__}."
        )
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    validate_row_count(len(eager))
    return eager.to_pandas()


def is_text(values: pd.Series) -> bool:
    """Whether a column holds labels, not numbers. An object column counts by what is in it."""
    if values.dtype == object:
        return pd.api.types.infer_dtype(values, skipna=True) in ("string", "bytes")
    return isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_string_dtype(values.dtype)


def _format_role(role: str) -> Option | str:
    """A role is the name of an option, "y", or a phrase such as "the threshold 3"."""
    return Option(role) if role.isidentifier() and role != "y" else role


def _to_series(given: Any, role: str) -> pd.Series:
    try:
        shape = np.shape(given)
    except ValueError:
        shape = None
    if not shape or shape[1:] not in ((), (1,)):
        problem = f"it has shape {shape}" if shape else f"this {type(given).__name__} is neither"
        raise InputError(t"{_format_role(role)} must be a column name or one value per row, but {problem}.")
    return pd.Series(given if len(shape) == 1 else np.ravel(given))


@dataclass(frozen=True, eq=False)
class Data:
    """Columns by position, with the user's row labels kept aside. `matrix` and `y` are for unnamed inputs."""

    frame: pd.DataFrame
    labels: pd.Index
    matrix: DesignMatrix | None = None
    y: object = None
    is_dropped: BoolArray | None = None  # the rows that another library left out of its fit
    has_row_labels: bool = True  # False if `labels` only number the rows, so that no Series is aligned on them
    drop_reason: str = "missing values"  # what the rows of `is_dropped` have

    @classmethod
    def from_frame(cls, data: object) -> Data:
        frame = _convert_frame(data)
        validate_row_count(len(frame))
        if not len(frame):
            raise InputError("The data have no rows.")
        parts = data.values() if isinstance(data, Mapping) else [data]
        has_row_labels = any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)
        # Resetting the index also takes a snapshot, so later changes to the user's frame do not reach a model.
        return cls(frame.reset_index(drop=True), frame.index, has_row_labels=has_row_labels)

    def __len__(self) -> int:
        return len(self.labels)

    def is_all_rows(self, rows: IntArray) -> bool:
        """Whether `rows`, which are sorted indices, hold each row once."""
        return rows.size == len(self) and bool(np.all(rows[1:] > rows[:-1]))

    def describe_row(self, position: int | np.integer) -> str:
        return f"row {to_python_scalar(self.labels[int(position)])!r}"

    def describe_rows(self, bad: BoolArray, positions: IntArray | None = None) -> str:
        """How many rows are `bad`, and the first of them."""
        first = np.argmax(bad) if positions is None else positions[np.argmax(bad)]
        return f"in {np.count_nonzero(bad):,} of {format_count(bad.size)} (first at {self.describe_row(first)})"

    def get_column(self, name: object) -> pd.Series:
        if name not in self.frame.columns:
            raise InputError(f"The data have no column {name!r}. {suggest_name(name, self.frame.columns, 'columns')}")
        column: pd.Series | pd.DataFrame = self.frame[name]
        if isinstance(column, pd.DataFrame):
            raise InputError(f"The data have {column.shape[1]} columns named {name!r}. Rename or drop all but one.")
        return column

    def _align_series(self, series: pd.Series, labels: pd.Index, role: str) -> pd.Series:
        """Return `series` in the order of `labels` if it has those labels, and otherwise in its own order."""
        is_comparable = self.has_row_labels and len(self.frame.columns) and len(series) == len(labels)
        if is_comparable and not series.index.equals(labels) and labels.isin(series.index).all():
            if labels.is_unique:
                series = series.loc[labels]
            elif series.index.isin(labels).all():
                raise InputError(
                    t"The Series for {_format_role(role)} has the table's row labels in another order, and they have "
                    t"duplicates, so its rows cannot be matched. Make it a column of the table, or pass its "
                    t".to_numpy() to match by position."
                )
        return series.reset_index(drop=True)

    def resolve_values(self, given: object, role: str, kept: IntArray | None = None) -> tuple[pd.Series, str]:
        """A value per row from a column name, an array or one number, and what to call it in a message.

        An array may instead have a value for each of the `kept` rows.
        """
        if isinstance(given, LogColumn):
            return pd.Series(np.log(self.to_floats(self.get_column(given.name), repr(given.name)))), str(given)
        if isinstance(given, str):
            return self.get_column(given), repr(given)
        if is_number(given):
            return pd.Series(np.full(len(self), given)), role
        if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
            given = given.iloc[:, 0]
        if isinstance(given, pd.Series):
            labels = self.labels if kept is None or len(given) == len(self) else self.labels[kept]
            series = self._align_series(given, labels, role)
        else:
            series = _to_series(_convert_series(given), role)
        if kept is not None and len(series) == kept.size != len(self):
            return series.set_axis(kept).reindex(range(len(self))), role
        if len(series) != len(self):
            raise InputError(
                t"Unequal lengths: {_format_role(role)} has {format_count(len(series), 'value')} "
                t"but there are {format_count(len(self))}."
            )
        return series, role

    def to_floats(self, values: pd.Series, name: str, hint: str = "", copy: bool = True) -> FloatArray:
        """Floats, with NaN where a value is missing. A column of our own `frame` needs no `copy` to be read."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype(object)
        if values.dtype.kind in "mMc":
            raise InputError(f"{name} holds {values.dtype} values, not plain numbers. Convert it, say to days.")
        if values.dtype.kind not in "fiub":
            converted = pd.to_numeric(values.astype(object), errors="coerce")
            if (is_invalid := (converted.isna() & values.notna()).to_numpy()).any():
                example = values.iloc[int(np.argmax(is_invalid))]
                raise InputError(
                    f"{name} must be numeric, but has {example!r} or other text {self.describe_rows(is_invalid)}. "
                    f"Correct or blank that value{hint}."
                )
            values = converted
        floats = values.to_numpy() if values.dtype == np.float64 else values.to_numpy(dtype=float, na_value=np.nan)
        return np.array(floats) if copy else floats

    def validate_finite(self, values: FloatArray, name: str, positions: IntArray | None = None) -> None:
        if (bad := np.isinf(values)).any():
            raise InputError(
                f"{name} is infinite {self.describe_rows(bad, positions)}. Correct those values or drop the rows."
            )

    def create_variable(
        self, values: pd.Series, name: str, rows: IntArray, categorical: bool = False, in_model: bool = True
    ) -> Variable:
        """Return a column as a variable of the structure checks."""
        values = values if self.is_all_rows(rows) else values.iloc[rows]
        if categorical or is_text(values) or values.dtype.kind == "b":
            codes, levels = pd.factorize(
                values,
                sort=isinstance(values.dtype, pd.CategoricalDtype) or values.dtype != object,
                use_na_sentinel=False,
            )
            merged, merged_indices = merge_spacing_variants(list(levels))
            codes = codes if len(merged) == len(levels) else np.array(merged_indices)[codes]
            return Variable(name, codes, [str(level) for level in merged], in_model)
        if values.dtype.kind in "mM":
            values = (values - values.min()) / pd.Timedelta(days=1)
        numbers = self.to_floats(values, repr(name), copy=not in_model)
        if (missing := np.isnan(numbers)).any():
            raise InputError(
                f"{name!r} is missing {self.describe_rows(missing, rows)}. Fill it in, or drop those rows before "
                "the fit."
            )
        return Variable(name, numbers, None, in_model)
