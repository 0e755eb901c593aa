"""Infer the type of a column of cells, and convert it to numbers, dates or labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..inputs.labels import normalize_label
from ..numerics.arrays import FloatArray
from .cells import ERROR_VALUE, MISSING_VALUE, TEXT_DTYPE, CellColumn, CellType, match_cells
from .numbers import (
    CURRENCY,
    CURRENCY_SIGN,
    NUMBER,
    NumberColumn,
    NumberFormat,
    parse_plain_numbers,
    strip_money_format,
)

type ColumnValues = FloatArray | pd.Categorical | pd.DatetimeIndex | pd.TimedeltaIndex

_BOOLEANS = {"true": 1.0, "false": 0.0}
_NUMBER_START = rf"^(?:[-+−(.,]*\d|[-+−]?[iI]nf|[-+−(]?(?:{CURRENCY})[^\pL])"
_WITH_SYMBOL = rf"[-(]?(?:{CURRENCY_SIGN} ?[-(]?\d[\d., ]*|\d[\d., ]*(?:{CURRENCY_SIGN}|%))\)?"
_WITH_UNIT = "|".join(
    [
        rf"(?:{NUMBER}) ?[\pL°][\pL/²³.]*",  # 5 kg
        rf"(?:{CURRENCY}) ?(?:{NUMBER})",  # USD 6500
        rf"\((?:{NUMBER})\)",
        r"(?:\pL+\.? |[<>~≈] ?)-?[\d., ]*\d[.,]\d+",  # XOF 6500.00, but not Zone 12 or E11.9
    ]
)
_PLAIN_LABEL = "[!-~]+(?: [!-~]+)*"  # printable ASCII with single spaces, which is its own normal form
_MAX_LEVELS_WITH_UNIT = 12  # up to this count, "5 years" and "10 years" are plausible categories


def convert_column(column: CellColumn, number_format: NumberFormat, table: Sequence[CellColumn]) -> ColumnValues:
    """Convert a column to the type that its cells have. `table` is consulted for the decimal mark."""
    remedy = f"if the column is a categorical predictor, write C({column.name}) in the formula."
    if (is_merged := column.types == CellType.MERGED_NUMBER).any():
        raise column.create_error(
            is_merged, f"in a cell that is merged with the row above. Give each row its own number; {remedy}"
        )
    if np.isin(column.types, (CellType.DATE, CellType.DURATION)).any():
        return _convert_temporal(column)
    if (values := parse_plain_numbers(column, number_format)) is not None:
        return values
    if column.text.str.contains(_NUMBER_START).any():
        numbers = NumberColumn(strip_money_format(column))
        is_word = ~numbers.is_number & ~numbers.is_missing
        if not is_word.any():
            return numbers.parse(number_format, table)
        if numbers.is_number.any() and (
            numbers.is_number.sum() >= is_word.sum()
            or column.text[numbers.is_number].nunique() > column.text[is_word].nunique()
        ):
            raise column.create_error(is_word, f"but its other values are numbers. Correct or blank it; {remedy}")
    return _convert_words(column)


def convert_categorical(column: CellColumn) -> pd.Categorical:
    """Convert to labels. Integer codes become numbers, so that their order and their names are as in Python."""
    labels = _encode_labels(column)
    levels = _get_levels(labels)
    is_missing = match_cells(levels, MISSING_VALUE)
    codes = levels[~is_missing]
    if codes.empty or not match_cells(codes, NUMBER).all():
        return labels
    labels = labels.remove_categories(levels[is_missing].tolist())
    if not match_cells(codes, r"(?:0|-?[1-9]\d{0,14})(?:[.,]0{1,2})?").all():
        return labels
    integers = pd.array([int(re.split("[.,]", level)[0]) for level in labels.categories], "Int64")
    return pd.Categorical(integers.take(labels.codes, allow_fill=True))


def _convert_temporal(column: CellColumn) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    """Text beside date cells must be ISO 8601: a spreadsheet that left 13/01 as text may have swapped 01/02."""
    is_missing = match_cells(column.text, MISSING_VALUE)
    is_date = (column.types == CellType.DATE) | match_cells(column.text, r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?")
    is_valid = is_date if is_date.any() else column.types == CellType.DURATION
    if (is_invalid := ~is_valid & ~is_missing).any():
        if is_invalid.sum() > is_valid.sum():
            raise column.create_error(is_valid, "a date or time cell, but most of its cells are not. Correct it.")
        raise column.create_error(is_invalid, "but its other cells are dates or times. Correct or blank it.")
    text = column.text.mask(is_missing, "NaT").tolist()
    return pd.to_datetime(text, format="ISO8601") if is_date.any() else pd.to_timedelta(text)


def _convert_words(column: CellColumn) -> FloatArray | pd.Categorical:
    labels = _encode_labels(column)
    levels = _get_levels(labels)
    has_unit = match_cells(
        levels, f"{_WITH_SYMBOL}|{_WITH_UNIT}" if len(levels) > _MAX_LEVELS_WITH_UNIT else _WITH_SYMBOL
    )
    if 2 * has_unit.sum() > len(levels):
        raise column.create_error(
            labels.isin(levels[has_unit]), f"a number with a symbol or unit. Remove those, or write C({column.name})."
        )
    words = set(levels[~match_cells(levels, MISSING_VALUE)].str.lower())
    if words <= set(_BOOLEANS) and (words or len(levels) < 2):  # a column of NA alone is an empty numeric one
        values: FloatArray = np.array([*(_BOOLEANS.get(level.lower(), np.nan) for level in levels), np.nan])
        return values.take(labels.codes)
    return labels


def _get_levels(labels: pd.Categorical) -> pd.Series[str]:
    return pd.Series(labels.categories, dtype=TEXT_DTYPE)


def _encode_labels(column: CellColumn) -> pd.Categorical:
    """Labels with one normal form are one level. Blank cells and spreadsheet error values are missing."""
    codes, uniques = pd.factorize(column.text)
    texts = pd.Series(uniques, dtype=TEXT_DTYPE)
    texts = texts.mask(match_cells(texts, ERROR_VALUE), "")
    needs_normalizing = ~match_cells(texts, _PLAIN_LABEL)  # IDs are too many to normalize in Python
    normal_forms = texts.to_numpy(object)
    normal_forms[needs_normalizing] = [normalize_label(text) or None for text in normal_forms[needs_normalizing]]
    labels = pd.Categorical(pd.Series(normal_forms, dtype="str")).take(codes)
    _validate_labels_are_repeated(column, labels)
    return labels


def _validate_labels_are_repeated(column: CellColumn, labels: pd.Categorical) -> None:
    """Refuse a column that names each group only in its first row, as merged cells and pivot tables are exported."""
    is_blank = (column.text == "").to_numpy(bool)
    if is_blank.sum() < max(len(labels) / 2, 3) or is_blank[0]:
        return
    codes = labels.codes[~is_blank]
    followed_by_blank_count = np.count_nonzero(~is_blank[:-1] & is_blank[1:])
    if len(codes) > 1 and np.diff(codes).all() and 2 * followed_by_blank_count > len(codes):
        raise column.create_error(
            ~is_blank,
            f"and blank in {is_blank.sum():,} of {len(labels):,} rows. Each label is followed by blank cells, as "
            "merged cells are. Repeat the label in every row, or delete the rows that have none.",
        )
