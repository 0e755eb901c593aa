"""Parse numbers from text: decimal marks, thousands separators, currencies and accounting negatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import pandas as pd
import pyarrow as pa

from ..errors import Option
from ..numerics.arrays import BoolArray, FloatArray
from .cells import MISSING_VALUE, CellColumn, CellType, match_cells

_GROUP_SPACE = "[ '\u2019\u00a0\u202f]"
_SPACE = "[ \u00a0\u202f]*"
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|MAD|"
    "MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
CURRENCY_SIGN = r"[A-Z]{0,3}\p{Sc}"
CURRENCY = rf"{CURRENCY_SIGN}|{_CURRENCY_CODES}|(?:kr|Rs|Fr)\.?|zł|Kč"
_DECIMAL = Option("decimal")


class DefaultDecimal(Enum):
    """How a file format reads 1.234 when no other cell shows which mark is the decimal one."""

    POINT = auto()
    POINT_IF_ALL_MARKED = auto()  # 950 beside 1.234 suggests a thousands separator
    NONE = auto()


@dataclass(frozen=True)
class NumberFormat:
    decimal: str | None  # given by the user
    default_decimal: DefaultDecimal


def build_number_pattern(decimal: str) -> str:
    mark, group = ("\\.", ",") if decimal == "." else (",", "\\.")
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d{{0,2}}(?:{_GROUP_SPACE}\d{{3}})+)"
    return rf"[-+−]?(?:(?:{integer}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)"


NUMBER = f"{build_number_pattern('.')}|{build_number_pattern(',')}"


def _cast_to_float(text: pd.Series[str]) -> FloatArray:
    values: FloatArray = pa.array(text.mask(text == "")).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values


def parse_plain_numbers(column: CellColumn, number_format: NumberFormat) -> FloatArray | None:
    """The fast path: cast a column that has one possible reading, without matching a pattern on every cell."""
    try:
        _cast_to_float(column.get_sample().text)  # a failing cast is slow, so a column of labels should fail here
        values = _cast_to_float(column.text)
    except pa.ArrowInvalid:
        return None
    has_point = column.text.str.contains(".", regex=False).to_numpy(bool) & (column.types == CellType.TEXT)
    if not has_point.any():
        return values
    sample = column.select_rows(has_point).get_sample().text
    return None if number_format.decimal == "," or match_cells(sample, build_number_pattern(",")).all() else values


def strip_money_format(column: CellColumn) -> CellColumn:
    """Remove a currency that every amount of the column shares, and write (6500.00) and 6500.00- as -6500.00."""
    text = column.text
    if not text.str.contains(rf"{CURRENCY}|\d(?:\)|-$)").any():
        return column
    is_amount = ~match_cells(text, MISSING_VALUE)
    has_mark = bool(text.str.contains(r"\d[.,]\d").any())
    affixes = text.str.replace(rf"[-+−()]|[.,]?\d[\d.,]*|{_GROUP_SPACE}", "", regex=True)
    # Without a mark, letters and an integer may be a label: PEN 1, RON 95.
    if has_currency := bool(match_cells(affixes[is_amount], CURRENCY if has_mark else CURRENCY_SIGN).all()):
        currency = affixes[is_amount].iloc[0]
        if (is_other := is_amount & (affixes != currency).to_numpy(bool)).any():
            raise column.create_error(
                is_other, f"but the rows above are in {currency}. Convert the amounts to one currency."
            )
        text = text.str.replace(f"{_SPACE}(?:{CURRENCY}){_SPACE}", "", regex=True)
        text = text.mask(is_amount & (text == "-"), "0")  # the accounting format of zero
    if has_currency or has_mark or match_cells(text, r"\d+").any():  # (1) and (2) alone may be labels
        text = text.str.replace(rf"^\({_SPACE}(\d.*?){_SPACE}\)$|^(\d.*[.,]\d+)-$", r"-\1\2", regex=True)
    stripped = replace(column, text=text)
    # Labels such as "$0-$500" keep their text. With one invalid amount, the error should quote that cell.
    return stripped if 2 * match_cells(text[is_amount], NUMBER).sum() > is_amount.sum() else column


class NumberColumn:
    """A column's cells, classified by the decimal marks with which they are valid numbers."""

    def __init__(self, cells: CellColumn) -> None:
        self.cells = cells
        self.is_stored: BoolArray = cells.types == CellType.NUMBER
        self.is_valid = {mark: self.is_stored | match_cells(cells.text, build_number_pattern(mark)) for mark in ".,"}
        self.is_number: BoolArray = self.is_valid["."] | self.is_valid[","]
        self.is_missing = ~self.is_number
        self.is_missing[~self.is_number] = match_cells(cells.text[~self.is_number], MISSING_VALUE)

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The marks with which every cell is valid or missing."""
        return [mark for mark, is_valid in self.is_valid.items() if (is_valid | self.is_missing).all()]

    def parse(self, number_format: NumberFormat, table: Sequence[CellColumn]) -> FloatArray:
        """Convert a column whose every cell is a number or missing."""
        decimal = self._resolve_decimal_mark(number_format, table)
        original = self.cells.text.mask(self.is_missing)
        text = original.str.replace(f"{_GROUP_SPACE}|[{',' if decimal == '.' else '.'}]", "", regex=True)
        text = text.str.replace(",", ".").str.replace("−", "-")
        return _cast_to_float(text.mask(self.is_stored, original) if self.is_stored.any() else text)

    def _resolve_decimal_mark(self, number_format: NumberFormat, table: Sequence[CellColumn]) -> str:
        """1.234 is valid with both marks. Then the other columns of `table`, or the file format, must decide."""
        cells = self.cells
        if not self.decimal_marks:
            rare, common = sorted(".,", key=lambda mark: self.is_valid[mark].sum())
            raise cells.create_error(
                self.is_valid[rare] & ~self.is_valid[common], "but other rows have the other decimal mark. Use one."
            )
        if (decimal := number_format.decimal) is not None:
            if decimal not in self.decimal_marks:
                raise cells.create_error(
                    ~self.is_valid[decimal] & ~self.is_missing, t"which is not a number with {_DECIMAL} {decimal!r}."
                )
            return decimal
        if len(self.decimal_marks) == 1:
            return self.decimal_marks[0]
        has_mark = cells.text.str.contains(r"\d[.,]\d").to_numpy(bool)
        if not (is_ambiguous := has_mark & ~self.is_stored).any():
            return "."
        other_marks = (NumberColumn(column.get_sample()).decimal_marks for column in table)
        if len(evidence := {marks[0] for marks in other_marks if len(marks) == 1}) == 1:
            return evidence.pop()
        default = number_format.default_decimal
        if not cells.text.str.contains(",").any() and (
            default is DefaultDecimal.POINT
            or (default is DefaultDecimal.POINT_IF_ALL_MARKED and (has_mark | self.is_missing).all())
        ):
            return "."
        raise cells.create_error(
            is_ambiguous,
            t"where the mark could be a decimal or a thousands separator. Say which with {_DECIMAL} . or {_DECIMAL} ,",
        )
