"""How the rows of a file are named: by their number in the sheet, or by an ID column."""

import pandas as pd

SHEET_ROW = "sheet_row"


def build_row_index(sheet_rows: pd.Index, ids: pd.Series[str] | None) -> pd.Index:
    """`sheet_rows` or, with `ids`, a MultiIndex of both. The second level has the name of the ID column."""
    if ids is None:
        return sheet_rows.rename(SHEET_ROW)
    return pd.MultiIndex.from_arrays([sheet_rows, ids.astype("str").fillna("")], names=[SHEET_ROW, ids.name])


def build_row_labels(index: pd.Index) -> pd.Index:
    """A unique label for each row of a `build_row_index`. A blank or duplicate ID is followed by the sheet row."""
    if index.nlevels == 1:
        return index.rename(None)
    sheet_rows, ids = index.get_level_values(0), index.get_level_values(1)
    is_blank = ids == ""
    qualified = ids.where(~is_blank, "blank") + ", row " + sheet_rows.astype("str")
    labels = ids.where(~(is_blank | ids.duplicated(keep=False)), qualified)
    return (labels if labels.is_unique else qualified).rename(ids.name)


def describe_sheet_row(sheet_row: int, ids: pd.Series[str] | None) -> str:
    """For an error in a cell, which is corrected in the sheet. `ids` is indexed by sheet row."""
    if ids is None or pd.isna(row_id := ids.loc[sheet_row]) or row_id == "":
        return f"row {sheet_row}"
    return f"row {sheet_row} ({ids.name} {row_id!r})"
