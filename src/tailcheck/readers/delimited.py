"""Read delimited text. Arrow's CSV parser splits both the header candidates and the table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from ..errors import InputError, Option
from .cells import MISSING_VALUE, SAMPLE_ROW_COUNT, TEXT_DTYPE, CellColumn, match_cells
from .header import MAX_HEADER_LINE, HeaderCandidate, match_column_names, select_header
from .numbers import NUMBER, DefaultDecimal, NumberFormat
from .request import ReadRequest
from .table import build_frame

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_SENTINEL = "\x1e"  # appended as the last record, which only an unclosed quote can absorb
_BLOCK_BYTES = 2**24
_MAX_FIELD_COUNT = 16_384  # as in Excel
_MAX_EXTRA_FIELD_COUNT = 100  # blank fields after the last column
_LINE_BREAK = r"\r\n|\r|\n"
_DEFAULT_DECIMALS = {",": DefaultDecimal.POINT, ";": DefaultDecimal.NONE}


def read_delimited(path: Path, request: ReadRequest) -> pd.DataFrame:
    content = _read_as_utf8(path, request.encoding)
    header = select_header(_generate_header_candidates(content), request.required_columns)
    if header is None:
        raise InputError("The file is empty.")
    names = match_column_names(header.cells, request.required_columns)
    separator = header.source if len(names) > 1 else _NO_SEPARATOR
    records = _parse_records(content, separator, len(names))
    fields = [records[name].fillna("") for name in records]
    lines = records.index
    if b'"' in content and len(records) - 1 != _count_lines(content):
        lines = _validate_quotes(fields, separator, len(names), header.index)
    fields = [field.iloc[header.index + 1 : -1] for field in fields]
    long_rows = [row for field in fields[len(names) :] for row in field.index[field.str.strip() != ""][:1]]
    if long_rows:
        raise _create_width_error(lines[min(long_rows) - 1], len(names))
    types = np.zeros(len(fields[0]), np.int8)
    table = [CellColumn(name, field, types) for name, field in zip(names, fields, strict=False)]
    default_decimal = _DEFAULT_DECIMALS.get(separator, DefaultDecimal.POINT_IF_ALL_MARKED)
    return build_frame(table, request, NumberFormat(request.decimal, default_decimal))


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    content = path.read_bytes()
    encoding = encoding or chardet.detect(content, max_bytes=max(len(content), 1))["encoding"] or "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            t"It cannot be read as {encoding} text ({error}). Name its encoding with {Option('encoding')}."
        ) from None


def _count_lines(content: bytes) -> int:
    carriage_return_count = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    return content.count(b"\n") + carriage_return_count + (not content.endswith((b"\n", b"\r")))


def _generate_header_candidates(content: bytes) -> Iterator[HeaderCandidate]:
    lines = content[: _BLOCK_BYTES // 4].splitlines()[:MAX_HEADER_LINE]
    head = b"\n".join(lines).decode(errors="ignore").encode()
    for separator in _SEPARATORS:
        width = 1 + max((line.count(separator.encode()) for line in lines), default=0)
        if width > _MAX_FIELD_COUNT:
            raise InputError(f"A line has {width:,} cells, and the limit is {_MAX_FIELD_COUNT:,}.")
        if width > 1 or separator == _SEPARATORS[0]:
            for index, record in enumerate(_parse_records(head, separator, width).to_numpy(object).tolist()):
                cells = [cell for cell in record if isinstance(cell, str) and cell != _SENTINEL]
                yield HeaderCandidate(separator, index, cells)


def _parse_records(content: bytes, separator: str, width: int) -> pd.DataFrame:
    """Split `content` into at least `width` columns, indexed from 1. Short records are padded with nulls."""
    if (
        b'"' in content and b' "' in content and re.search(f'[{separator}\n] +"'.encode(), content)
    ):  # Arrow takes a quote after a space, as in `1, "a, b"`, literally
        content = re.sub(rf'(?<![^{separator}\r\n]) *+("(?:[^"]++|"")*+")'.encode(), rb"\1", content)
    buffer = pa.py_buffer(b"".join([content, b"" if content.endswith(b"\n") else b"\n", f"{_SENTINEL}\n".encode()]))
    long_records: list[csv.InvalidRow] = []

    def record_long_row(row: csv.InvalidRow) -> str:
        long_records.append(row)
        return "error"

    field_count = width
    while True:
        names = [str(index) for index in range(field_count)]
        try:
            table = csv.read_csv(
                buffer,
                csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
                csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                    invalid_row_handler=record_long_row,
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            if not long_records:
                raise
            # The extra fields may be blank, or part of a title, so parse again with room for them.
            row = long_records.pop()
            if row.actual_columns > width + _MAX_EXTRA_FIELD_COUNT:
                raise _create_width_error(row.number, width) from None
            field_count = max(row.actual_columns, 2 * field_count - width)
        else:
            records: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
            return records.set_axis(pd.RangeIndex(1, len(records) + 1))


def _create_width_error(line: int, width: int) -> InputError:
    return InputError(
        f"Line {line} has more cells than the header's {width}. "
        "Put quotes around values that contain the separator, such as numbers with a decimal comma."
    )


def _validate_quotes(fields: Sequence[pd.Series[str]], separator: str, width: int, header_index: int) -> pd.Index:
    """Refuse stray quotes, and return the line on which each record starts."""
    break_counts = np.zeros(len(fields[0]), int)
    for field in fields:
        is_multiline = field.str.contains(r"[\r\n]").to_numpy(bool)
        break_counts[is_multiline] += field[is_multiline].str.count(_LINE_BREAK).to_numpy(int)
    lines: pd.Index = fields[0].index + (np.cumsum(break_counts) - break_counts)
    fields = [field.set_axis(lines) for field in fields]
    if break_counts[header_index + 1 :].any():
        body = [field.iloc[header_index + 1 :] for field in fields]
        multiline = [field[break_counts[header_index + 1 :] > 0] for field in body]
        if line := _find_merged_record(multiline, _find_numeric_fields(body[:width]), separator, width):
            raise InputError(f"Line {line} opens a quote that takes in the rows below it. Close or delete it.")
    if fields[0].iloc[-1] != _SENTINEL:
        raise InputError(f"Line {lines[-1]} opens a quote that is never closed. Close or delete it.")
    return lines


def _find_numeric_fields(fields: Sequence[pd.Series[str]]) -> list[int]:
    samples = (field.head(SAMPLE_ROW_COUNT).str.strip() for field in fields)
    return [
        index
        for index, sample in enumerate(samples)
        if 2 * match_cells(sample, NUMBER).sum() > (~sample.isin(["", _SENTINEL])).sum()
    ]


def _find_merged_record(
    fields: Sequence[pd.Series[str]], numeric_indices: Sequence[int], separator: str, width: int
) -> int | None:
    """Return the line of the first multiline record that is really several rows between two stray quotes.

    Without the quotes, two of its lines have all the table's columns, with no words in the numeric ones.
    The lines of an address or a comment do not.
    """
    texts = [field.where(field.str.contains(r"[\r\n]"), field.str.replace(separator, "")) for field in fields]
    rows = {
        (line, offset): cells
        for line, *record in zip(fields[0].index, *(text.tolist() for text in texts), strict=True)
        for offset, text in enumerate(re.split(_LINE_BREAK, separator.join(record)))
        if len(cells := text.split(separator)) >= width
    }
    is_row = np.ones(len(rows), bool)
    for index in numeric_indices:
        numbers = pd.Series([cells[index].strip() for cells in rows.values()], dtype=TEXT_DTYPE)
        is_row &= match_cells(numbers, f"{NUMBER}|{MISSING_VALUE}")
    row_counts = Counter(line for line, _ in compress(rows, is_row))
    return next((int(line) for line, count in row_counts.items() if count > 1), None)
