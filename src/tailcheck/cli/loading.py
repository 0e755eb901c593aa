"""Read the columns that a command's flags refer to."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ..inputs.terms import ANY_COLUMN, Terms
from ..readers import ReadRequest, build_row_labels, read_table
from .flags import FORMAT_FLAGS, FORMULA, Flag, Keywords, Role, get_keywords


@dataclass(frozen=True)
class ColumnSelection:
    names: Sequence[str] = ()  # ANY_COLUMN stands for the formula's dot
    categorical_names: Sequence[str] = ()

    def __add__(self, other: ColumnSelection) -> ColumnSelection:
        return ColumnSelection([*self.names, *other.names], [*self.categorical_names, *other.categorical_names])


@dataclass(frozen=True, eq=False)
class FileRows:
    frame: pd.DataFrame  # its index is the name of each row in a report or an error
    ids: pd.Index | None  # the column of --id, as the file has it


def select_columns(keywords: Keywords, flags: Sequence[Flag]) -> ColumnSelection:
    """Return the columns that the values of `flags` in `keywords` name, directly or in a formula."""
    selection = ColumnSelection()
    for flag in flags:
        if (value := keywords.get(flag.keyword)) is None:
            continue
        if flag.role is Role.FORMULA:
            terms = Terms(value, [ANY_COLUMN], has_response=flag is FORMULA)
            selection += ColumnSelection([*terms.responses, *terms.predictors], terms.categorical_columns)
        elif flag.role is Role.COLUMN:
            values = value if isinstance(value, list) else [value]
            selection += ColumnSelection([name for name in values if isinstance(name, str)])
    return selection


def read_columns(
    path: str, selection: ColumnSelection, arguments: Namespace, keeps_blank_values: bool = False
) -> FileRows:
    request = ReadRequest(
        columns=[name for name in dict.fromkeys(selection.names) if name != ANY_COLUMN],
        categorical_columns=selection.categorical_names,
        all_columns=ANY_COLUMN in selection.names,
        keeps_blank_values=keeps_blank_values,
        id_column=arguments.id,
        **get_keywords(arguments, FORMAT_FLAGS),
    )
    frame = read_table(Path(path), request)
    ids = None if arguments.id is None else frame.index.get_level_values(1)
    return FileRows(frame.set_axis(build_row_labels(frame.index)), ids)
