"""Numbers, tables and paragraphs as plain text, 80 columns wide."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

WIDTH = 80
_MIN_LABEL_WIDTH = 16
_MAX_UNBROKEN_WIDTH = 40  # of a word in a label


def format_number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, in full up to ten million."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else "inf" if value > 0 else "-inf"
    size = abs(float(f"{value:.{digits}g}"))
    if size and not 1e-4 <= size < 1e7:
        return f"{value:.{digits - 1}e}"
    decimals = max(digits - 1 - math.floor(math.log10(size)), 0) if size else 0
    return f"{value:,.{decimals}f}"


def format_fixed(value: float, decimals: int = 2) -> str:
    return f"{round(value, decimals) + 0:,.{decimals}f}" if abs(value) < 1e5 else format_number(value)


def format_amount(value: float, digits: int = 4) -> str:
    """A value of the response: like `format_number`, but a count of 3 is not 3.000."""
    if 1e6 <= abs(value) < 1e15:  # a portfolio's total is read as money, not in scientific notation
        return f"{value:,.0f}"
    text = format_number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def format_with_interval(value: float, low: float, high: float) -> list[str]:
    """A value and an interval, with the decimals that the interval's width calls for."""
    width = high - low
    if 0 < width < 1e-5 and abs(high) < 1e-3:
        return [format_number(v) for v in (value, low, high)]
    decimals = min(max(1 - math.floor(math.log10(width)), 2 if width < 100 else 0), 6) if width > 1e-9 else 2
    return [format_fixed(v, decimals) for v in (value, low, high)]


def format_percent(fraction: float) -> str:
    return f"{format_amount(100 * fraction, 2)}%"


def format_ordinal(digits: str) -> str:
    return digits + {"1": "st", "2": "nd", "3": "rd"}.get(digits[-1], "th")


def format_label(value: object) -> str:
    """A row's label. The parts of a tuple would otherwise show their types."""
    return f"({', '.join(map(str, value))})" if isinstance(value, tuple) else str(value)


def format_ratio(value: float) -> str:
    return format_fixed(value) if value < 9.995 else format_number(value, 2)


def format_expected(value: float) -> str:
    return format_number(value, 2) if value < 1 else format_fixed(value, 1) if value < 1e5 else f"{value:,.0f}"


def format_probability(value: float, digits: int = 2) -> str:
    return format_number(value, digits) if value > 0 else "< 1e-300"


def format_pvalue(value: float) -> str:
    return f"{value:.3f}" if value >= 0.0005 else format_probability(value, 1)


def format_list(items: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def replace_control_characters(text: str) -> str:
    """A label must not move the cursor of a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def wrap_paragraph(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        replace_control_characters(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def wrap_at_commas(text: str) -> str:
    """A paragraph that breaks only after its commas."""
    lines = textwrap.wrap(re.sub("(?<!,) ", "\0", replace_control_characters(text)), WIDTH, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def format_bullets(items: Iterable[str]) -> str:
    return "\n".join(wrap_paragraph(item, "- ") for item in items)


def join_sections(*parts: object) -> str:
    return "\n\n".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Table:
    """Formatted cells, for the terminal and for the page. The first column holds labels."""

    header: list[str]
    rows: list[list[str]]
    flagged: list[bool] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]

    @property
    def min_width(self) -> int:
        """The width in characters, without the labels, when every cell wraps at its spaces."""
        columns = list(zip(self.header, *self.rows, strict=True))[1:]
        return sum(1 + max(len(word) for cell in column for word in cell.split(" ")) for column in columns)

    def __str__(self) -> str:
        """Columns that do not fit continue below, under the same labels."""
        widths, max_width = self.widths, WIDTH - 2 * any(self.flagged)
        word_widths = [len(word) for line in (self.header, *self.rows) for word in line[0].split()]
        label_width = min(widths[0], max([_MIN_LABEL_WIDTH, *word_widths]), _MAX_UNBROKEN_WIDTH)
        parts: list[list[int]] = [[]]
        for k in range(1, len(widths)):
            if parts[-1] and label_width + sum(widths[j] + 2 for j in [*parts[-1], k]) > max_width:
                parts.append([])
            parts[-1].append(k)
        return "\n\n".join(self._format_columns(columns, max_width) for columns in parts)

    def _format_columns(self, columns: list[int], max_width: int) -> str:
        widths, lines = self.widths, []
        label_width = max(min(widths[0], max_width - sum(widths[k] + 2 for k in columns)), 1)
        for line, flag in zip(
            [self.header, *self.rows], [False, *(self.flagged or [False] * len(self.rows))], strict=True
        ):
            *above, last = textwrap.wrap(replace_control_characters(line[0]), label_width) or [""]
            cells = (line[k].rjust(widths[k]) for k in columns)
            lines += [*above, "  ".join([last.ljust(label_width), *cells]).rstrip() + " *" * flag]
        return "\n".join(lines)


@dataclass(frozen=True)
class Section:
    """A table of the page, with its title and how to read it."""

    title: str
    table: Table
    caption: str
    definitions: Mapping[str, str] = field(default_factory=dict)  # of the row labels


def format_frame(frame: pd.DataFrame) -> Table:
    rows = [
        [
            format_label(label),
            *(
                format_number(cell, 4) if isinstance(cell, float) else replace_control_characters(str(cell))
                for cell in cells
            ),
        ]
        for label, *cells in frame.itertuples()
    ]
    header = [str(frame.index.name or ""), *map(replace_control_characters, frame.columns)]
    return Table(header, rows)
