"""Convert the cells under a header to a typed frame."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import InputError
from ..inputs.data import validate_row_count
from ..numerics.arrays import FloatArray
from .cells import CellColumn
from .columns import ColumnValues, convert_categorical, convert_column
from .header import match_column_names
from .numbers import NumberFormat
from .request import ReadRequest
from .row_names import build_row_index
from .totals import find_total_row

_MAX_UNUSED_CELLS = 200_000  # up to this size, columns that the model does not use are searched for totals too


def build_frame(table: Sequence[CellColumn], request: ReadRequest, number_format: NumberFormat) -> pd.DataFrame:
    """Return the requested columns, without blank rows. The names in `table` are already matched to the request."""
    table = [replace(column, text=column.text.str.strip()) for column in table]
    is_filled = np.logical_or.reduce([(column.text != "").to_numpy(bool) for column in table])
    validate_row_count(is_filled.sum())
    if not is_filled.any():
        return pd.DataFrame()
    if request.keeps_blank_values and sum(bool(column.name) for column in table) == 1:
        is_filled = np.maximum.accumulate(is_filled) & np.maximum.accumulate(is_filled[::-1])[::-1]
    if not is_filled.all():
        table = [column.select_rows(is_filled) for column in table]
    header = [column.name for column in table]
    names = request.select_columns(header)
    match_column_names(header, names)
    ids = None if request.id_column is None else table[header.index(request.id_column)].text.rename(request.id_column)
    table = [replace(column, ids=ids) for column in table]

    converted: dict[str, ColumnValues] = {}
    errors = []
    for name in names:
        column = table[header.index(name)]
        try:
            is_categorical = name in request.categorical_columns
            converted[name] = (
                convert_categorical(column) if is_categorical else convert_column(column, number_format, table)
            )
        except InputError as error:
            errors.append(error)
    # A totals row is reported first, because its label is often the word that a numeric column was refused for.
    numeric = [(name, values) for name, values in converted.items() if isinstance(values, np.ndarray)]
    _validate_no_totals(table, [*numeric, *_convert_unused_numbers(table, names, number_format)])
    if errors:
        raise errors[0]
    return pd.DataFrame(converted, build_row_index(table[0].text.index, ids))


def _convert_unused_numbers(
    table: Sequence[CellColumn], used_names: Sequence[str], number_format: NumberFormat
) -> Iterator[tuple[str, FloatArray]]:
    """A totals row may hold an average in the response, and sums only in other columns."""
    unused = [column for column in table if column.name and column.name not in used_names]
    for column in unused if len(unused) * len(table[0].text) <= _MAX_UNUSED_CELLS else ():
        with suppress(InputError):  # an unused column need not be valid
            if isinstance(values := convert_column(column, number_format, ()), np.ndarray):
                yield column.name, values


def _validate_no_totals(table: Sequence[CellColumn], numeric: Sequence[tuple[str, FloatArray]]) -> None:
    sheet_rows = table[0].text.index
    for name, values in numeric:
        if total := find_total_row(values, table, len(numeric)):
            raise InputError(
                f"Row {sheet_rows[total.row]} is a row of totals: its {name!r}, {values[total.row]:.12g}, is the sum "
                f"of rows {sheet_rows[total.start]} to {sheet_rows[total.stop - 1]}. Delete every total and subtotal; "
                "if this row is an observation, move it to another position."
            )
