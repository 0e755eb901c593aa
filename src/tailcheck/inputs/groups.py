"""The random intercept `(1 | group)`: its notation, and the level of each row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..errors import InputError
from ..numerics.arrays import IntArray
from .column_types import ColumnType
from .data import Data
from .names import escape_names, from_identifier, unescape_names

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){}|]""")
_COLUMN = re.compile(r"\s*(?:([^\W\d][\w.]*)|C\(\s*(\w+)\s*\))\s*")


def split_random_intercepts(formula: str) -> tuple[str, list[tuple[str, ...]]]:
    """The formula without its random intercepts, and the columns that make up each grouping factor."""
    text, groups = escape_names(formula), list[tuple[str, ...]]()
    spans = list(_find_bar_terms(text))
    for start, bar, stop in reversed(spans):
        term, before, after = unescape_names(text[start:stop]), text[:start].rstrip(), text[stop:].lstrip()
        if before[-1:] not in ("", "~", "+") or after[:1] not in ("", "+", "-"):
            raise InputError(f"The random effect {term} must be a term of its own, as in 'y ~ x + (1 | group)'.")
        if text[start + 1 : bar].strip() != "1":
            raise InputError(
                f"The term {term} has a random slope. tailcheck fits random intercepts only, as it estimates no "
                "correlation between effects. Write (1 | group), and give the slope a fixed interaction if it varies."
            )
        groups[:0] = _parse_grouping(text[bar + 1 : stop - 1].lstrip("|"), term)
        text = f"{before[:-1]} {after}" if before.endswith("+") else f"{before} 1 {after}"
    unique = {frozenset(columns): columns for columns in reversed(groups)}
    return unescape_names(text) if spans else formula, [
        columns for columns in dict.fromkeys(groups) if columns in unique.values()
    ]


def _find_bar_terms(text: str) -> Iterator[tuple[int, int, int]]:
    """The start, first bar and end of each outermost parenthesis that has a bar and is not a call."""
    depth, start, bar = 0, 0, None
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            start, bar = (token.start(), None) if depth == 0 else (start, bar)
            depth += 1
        elif token[0] in ")]}":
            depth -= 1
            if depth == 0 and bar is not None and text[start] == "(" and not re.search(r"\w\Z", text[:start]):
                yield start, bar, token.end()
        elif token[0] == "|" and depth == 1 and bar is None:
            bar = token.start()


def _parse_grouping(text: str, term: str) -> list[tuple[str, ...]]:
    """`a:b` has a level for each combination, and `a/b` stands for `a` and `a:b`."""
    groups, columns = [], list[str]()
    for part in text.split("/"):
        for name in part.split(":"):
            if not (match := _COLUMN.fullmatch(name)):
                raise InputError(
                    f"Cannot read the group of {term}. Write a column, as in (1 | clinic), or (1 | region/clinic) for "
                    "nested groups. Put names with spaces in `backticks`."
                )
            columns.append(from_identifier(match[1] or match[2]))
        groups.append(tuple(dict.fromkeys(columns)))
    return groups


@dataclass
class Grouping:
    """A grouping factor. Each row of `combinations` is a level: its index among the levels of each column."""

    columns: tuple[str, ...]
    column_types: list[ColumnType] = field(default_factory=list)
    combinations: IntArray | None = None

    @property
    def label(self) -> str:
        return ":".join(self.columns)

    @property
    def levels(self) -> pd.Index:
        assert self.combinations is not None
        arrays = [
            pd.Index(column_type.levels, tupleize_cols=False, name=name)[indices]
            for name, column_type, indices in zip(self.columns, self.column_types, self.combinations.T, strict=True)
        ]
        return arrays[0] if len(arrays) == 1 else pd.MultiIndex.from_arrays(arrays)

    def encode(self, data: Data, row_indices: IntArray) -> IntArray:
        """Each row's level code. The first call fixes the levels; later, each new level gets a code after theirs."""
        if self.combinations is None:
            self.column_types = [ColumnType.fit(data, name, row_indices, True, True, True)[0] for name in self.columns]
        pairs = zip(self.columns, self.column_types, strict=True)
        indices = np.column_stack([kind.find_level_indices(data, name, row_indices) for name, kind in pairs])
        if self.combinations is None:
            self.combinations = (
                pd.DataFrame(indices).drop_duplicates().sort_values([*range(indices.shape[1])]).to_numpy()
            )
            if len(self.combinations) < 2:
                raise InputError(f"The random intercept (1 | {self.label}) needs at least 2 levels, but it has 1.")
        known, new = (pd.MultiIndex.from_arrays(list(values.T)) for values in (self.combinations, indices))
        codes = known.get_indexer(new)
        codes[codes < 0] = len(known) + pd.factorize(new[codes < 0], sort=True)[0]
        return np.asarray(codes)
