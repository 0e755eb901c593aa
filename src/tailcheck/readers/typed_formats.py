"""Read the formats that store a type for each column: Parquet and Stata."""

from pathlib import Path

import pandas as pd
from pyarrow import parquet

from ..errors import InputError
from ..inputs.data import is_text, validate_row_count
from .header import match_column_names
from .request import ReadRequest
from .row_names import build_row_index, describe_sheet_row


def read_parquet(path: Path, request: ReadRequest) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        validate_row_count(file.metadata.num_rows)
        frame = file.read().to_pandas()
    frame, ids = _select_columns(frame.reset_index(drop=not any(frame.index.names)), request)
    return frame.set_axis(build_row_index(frame.index, ids))


def read_stata(path: Path, request: ReadRequest) -> pd.DataFrame:
    """A column with value labels is categorical only if its observed values have labels."""
    frame, ids = _select_columns(pd.read_stata(path), request)
    for name in frame.select_dtypes("category").columns:
        column = frame[name]
        labels = [level for level in column.cat.categories if isinstance(level, str)]
        if name in request.categorical_columns or 0 < len(labels) == len(column.cat.categories):
            continue
        if labels:  # such as 99 for "refused" among ages
            row = int(column.isin(labels).to_numpy().argmax())
            raise InputError(
                f"{name!r} is {column.iloc[row]!r} at {describe_sheet_row(frame.index[row], ids)}, but its other "
                "values are numbers without a label. Recode it as missing; if the column is a category, write "
                f"C({name}) in the formula."
            )
        frame[name] = column.astype(float)
    return frame.set_axis(build_row_index(frame.index, ids))


def _select_columns(frame: pd.DataFrame, request: ReadRequest) -> tuple[pd.DataFrame, pd.Series[str] | None]:
    """Return the requested columns without blank rows, and the IDs, both indexed by row number from 1."""
    frame = frame.set_axis(match_column_names(frame.columns, request.required_columns), axis=1)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    # Empty text is missing, as Stata defines it.
    is_empty = {str(name): column == "" for name, column in frame.items() if is_text(column)}
    frame = frame.assign(**{name: frame[name].mask(mask.fillna(False)) for name, mask in is_empty.items()})
    frame = frame.dropna(how="all")
    # An integer ID with missing values is stored as floats.
    ids = None if request.id_column is None else frame[request.id_column].convert_dtypes().astype("str")
    return frame[request.select_columns(list(frame.columns))], ids
