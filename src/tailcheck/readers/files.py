"""Choose the reader for a file, and report its failures as input errors."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ..errors import InputError
from ..limits import MAX_FILE_BYTES
from .delimited import read_delimited
from .request import ReadRequest
from .typed_formats import read_parquet, read_stata
from .workbook import read_workbook

_READERS: dict[str, Callable[[Path, ReadRequest], pd.DataFrame]] = {
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".dta": read_stata,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), read_workbook),
}
_COMPRESSED_SUFFIXES = (".gz", ".zip", ".bz2", ".xz", ".zst")


def read_table(path: Path, request: ReadRequest) -> pd.DataFrame:
    """Return the requested columns of a file, without its blank rows. The index is a `build_row_index`."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"The file is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB. Check a sample of its rows."
            )
        if suffix in _COMPRESSED_SUFFIXES:
            raise InputError("The file is compressed. Decompress it first.")
        frame = _READERS.get(suffix, read_delimited)(path, request)
    except InputError as error:
        raise InputError(t"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except MemoryError:
        raise
    except Exception as error:  # each library has its own exception types for a corrupt file
        raise InputError(f"Cannot read {path} as a {suffix or 'text'} file: {' '.join(str(error).split())}") from error
    if frame.empty:
        raise InputError(f"{path} has a header but no rows.")
    return frame
