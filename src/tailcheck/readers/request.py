"""The description of what to read from a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadRequest:
    """The columns to read, and the format options that the file itself may leave ambiguous."""

    columns: Sequence[str]
    categorical_columns: Sequence[str] = ()  # read as labels, even if they look like numbers
    all_columns: bool = False  # the formula has a dot
    keeps_blank_values: bool = False  # in a file of one column, a blank row between two values is a missing value
    id_column: str | None = None  # it names the rows, and is a column of the frame only if it is in `columns`
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None

    @property
    def required_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *filter(None, [self.id_column])]))

    def select_columns(self, header: Sequence[str]) -> list[str]:
        """The columns of the frame. The formula's dot does not stand for `id_column`."""
        if not self.all_columns:
            return list(self.columns)
        return [name for name in header if name and (name != self.id_column or name in self.columns)]
