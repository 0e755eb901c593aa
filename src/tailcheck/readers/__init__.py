"""Readers that convert data files to frames."""

from .files import read_table
from .request import ReadRequest
from .row_names import SHEET_ROW, build_row_labels

__all__ = ["SHEET_ROW", "ReadRequest", "build_row_labels", "read_table"]
