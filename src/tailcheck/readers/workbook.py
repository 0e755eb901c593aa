"""Read a sheet of a workbook, keeping the type of each cell."""

import datetime
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from ..errors import InputError, Option
from ..inputs.data import suggest_name
from .cells import TEXT_DTYPE, CellColumn, CellType
from .header import MAX_HEADER_LINE, HeaderCandidate, match_column_names, normalize_name, select_header
from .numbers import DefaultDecimal, NumberFormat
from .request import ReadRequest
from .table import build_frame

_CELL_TYPES: dict[type, CellType] = {
    int: CellType.NUMBER,
    float: CellType.NUMBER,
    datetime.date: CellType.DATE,
    datetime.datetime: CellType.DATE,
    datetime.time: CellType.DURATION,
    datetime.timedelta: CellType.DURATION,
}


def read_workbook(path: Path, request: ReadRequest) -> pd.DataFrame:
    has_merged_ranges = path.suffix.lower() != ".ods"  # calamine does not report those of OpenDocument files
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
            for name in _select_sheets(names, request.sheet)
        }
    header = _find_header(sheets, request.required_columns)
    sheet = sheets[header.source]
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    first_row = header.index + 1
    columns: list[list[object]] = [[row[index] for row in rows] for index in range(len(header.cells))]
    types = [np.array([_CELL_TYPES.get(type(cell), CellType.TEXT) for cell in cells], np.int8) for cells in columns]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else ():
        if first_row <= top < len(rows) and left < len(columns):  # a merged cell's value holds in each of its rows
            spanned = slice(top + 1, min(bottom + 1, len(rows)))
            columns[left][spanned] = [columns[left][top]] * (spanned.stop - spanned.start)
            types[left][spanned] = CellType.MERGED_NUMBER if types[left][top] == CellType.NUMBER else types[left][top]
    lines = pd.RangeIndex(first_row + 1, len(rows) + 1)
    table = [
        CellColumn(name, pd.Series([*map(_format_cell, cells[first_row:])], lines, TEXT_DTYPE), cell_types[first_row:])
        for name, cells, cell_types in zip(
            match_column_names(header.cells, request.required_columns), columns, types, strict=True
        )
    ]
    return build_frame(table, request, NumberFormat(request.decimal, DefaultDecimal.POINT_IF_ALL_MARKED))


def _format_cell(cell: object) -> str:
    """Return text from which the cell's value can be restored exactly."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "#N/A" if isinstance(cell, CellError) else str(cell)


def _select_sheets(names: Sequence[str], sheet: str | None) -> Sequence[str]:
    """Return the sheet with this name or else this one-based number, or all of them if `sheet` is None."""
    if sheet is None:
        return names
    selected: Sequence[str] = [name for name in names if normalize_name(name) == normalize_name(sheet)]
    if not selected and sheet.isdecimal():
        selected = names[int(sheet) - 1 : int(sheet)]
    if not selected:
        raise InputError(f"There is no sheet {sheet!r}. {suggest_name(sheet, names, 'sheets')}")
    return selected


def _find_header(sheets: dict[str, CalamineSheet], columns: Sequence[str]) -> HeaderCandidate:
    headers = []
    for name, sheet in sheets.items():
        rows = sheet.to_python(skip_empty_area=False, nrows=MAX_HEADER_LINE)
        candidates = (HeaderCandidate(name, index, list(map(_format_cell, row))) for index, row in enumerate(rows))
        if header := select_header(candidates, columns):
            headers.append(header)
    complete = [repr(header.source) for header in headers if header.count_matches(columns) == len(columns)]
    if len(complete) > 1:
        raise InputError(t"The sheets {', '.join(complete)} all have these columns. Choose one with {Option('sheet')}.")
    if (header := select_header(headers, columns)) is None:
        raise InputError("The sheet is empty.")
    return header
