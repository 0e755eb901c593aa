"""Find a table's header: the first row that names the requested columns.

The header also determines the separator, the sheet, and how many title rows precede the table.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..inputs.data import suggest_name

MAX_HEADER_LINE = 200


@dataclass(frozen=True)
class HeaderCandidate:
    source: str  # the separator or the sheet name
    index: int  # zero-based
    cells: Sequence[str]

    def count_matches(self, columns: Sequence[str]) -> int:
        names = set(map(normalize_name, self.cells))
        return sum(normalize_name(column) in names for column in columns)

    def count_words(self) -> int:
        return sum(bool(re.search(r"[^\W\d]", cell)) for cell in self.cells)


def normalize_name(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def select_header(candidates: Iterable[HeaderCandidate], columns: Sequence[str]) -> HeaderCandidate | None:
    """Return the first candidate that names the most `columns` and then has the most words. Blank rows are skipped."""
    return max(
        (candidate for candidate in candidates if "".join(candidate.cells).strip()),
        key=lambda candidate: (candidate.count_matches(columns), candidate.count_words()),
        default=None,
    )


def match_column_names(header: Iterable[object], columns: Sequence[str]) -> list[str]:
    """Return the header, with names that equal one of `columns` up to case and spacing replaced by that name."""
    names = [str(name).strip() for name in header]
    for column in columns:
        matches = [index for index, name in enumerate(names) if name == column] or [
            index for index, name in enumerate(names) if normalize_name(name) == normalize_name(column)
        ]
        if not matches:
            hint = " For a row's own 99% quantile, write q0.99." if re.fullmatch(r"[qQ]\d+", column) else ""
            suggestion = suggest_name(column, filter(None, names), "columns")
            raise InputError(f"There is no column {column!r}. {suggestion}{hint}")
        if len(matches) > 1:
            raise InputError(f"There are {len(matches)} columns named {column!r}. Rename or delete all but one.")
        names[matches[0]] = column
    return names
