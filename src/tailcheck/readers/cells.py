"""The cells of a text file or a sheet, before they are converted to typed columns."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import InputError, Message
from ..numerics.arrays import BoolArray
from .row_names import describe_sheet_row

TEXT_DTYPE = pd.ArrowDtype(pa.string())
SAMPLE_ROW_COUNT = 2000  # rows that are inspected where the whole column is not needed

# #N/A, #DIV/0!, #NAME? and the like, in the languages of Excel and LibreOffice.
ERROR_VALUE = r"#(?:N/[ADB]|NV|GETTING_DATA|[¡¿]?\p{Lu}[\p{Lu}/_.0]+[!?])|Err:\d{3}"
# These mean "missing" only among numbers and dates. Among labels, NA is a label.
MISSING_VALUE = rf"(?i:na|n/a|nan|null|none|#n/a|<na>)|\.|{ERROR_VALUE}|"


class CellType(IntEnum):
    """The type in which a workbook stores a cell. Every cell of a text file is TEXT."""

    TEXT = 0
    NUMBER = 1
    DATE = 2
    DURATION = 3
    MERGED_NUMBER = 4  # a row that a merged number spans, after the first


def match_cells(text: pd.Series[str], pattern: str) -> BoolArray:
    return text.str.contains(f"^(?:{pattern})$").to_numpy(bool)


@dataclass(frozen=True, eq=False)
class CellColumn:
    """One column. `text` is indexed by sheet row, and holds the canonical form of cells that are not TEXT."""

    name: str
    text: pd.Series[str]
    types: NDArray[np.int8]
    ids: pd.Series[str] | None = None  # the ID column, indexed as `text` is

    def select_rows(self, rows: BoolArray | slice) -> CellColumn:
        return replace(self, text=self.text.iloc[rows], types=self.types[rows])

    def get_sample(self) -> CellColumn:
        return self.select_rows(slice(SAMPLE_ROW_COUNT))

    def create_error(self, invalid: BoolArray, problem: Message) -> InputError:
        """Return an error that quotes the first `invalid` cell and ends with `problem`."""
        row = int(np.argmax(invalid))
        location = describe_sheet_row(self.text.index[row], self.ids)
        return InputError(t"{self.name!r} is {self.text.iloc[row]!r} at {location}, {problem}")
