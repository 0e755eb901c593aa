"""The stored fields of pandas objects and design matrices."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype
from pandas.api.types import pandas_dtype
from scipy import sparse

from ..inputs.data import validate_row_count
from ..numerics.arrays import FloatArray, IntArray
from ..numerics.matrix import Matrix
from .container import ARRAY_KINDS

type Fields = dict[str, Any]


def _get_dtype_name(dtype: object) -> str:
    """A name that pandas parses to `dtype`, or "object" if there is none."""
    try:
        return str(dtype) if isinstance(dtype, ExtensionDtype) and pandas_dtype(str(dtype)) == dtype else "object"
    except TypeError, NotImplementedError:
        return "object"


def _split_values(values: pd.Series | pd.Index) -> Fields:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in ARRAY_KINDS:
        return {"array": values.to_numpy()}
    if isinstance(dtype, pd.CategoricalDtype):
        labels = pd.Categorical(values).remove_unused_categories()  # they may come from rows of a larger table
        return {"codes": labels.codes, "categories": pd.Index(labels.categories), "is_ordered": bool(labels.ordered)}
    dtype_name = _get_dtype_name(dtype)
    if isinstance(dtype, pd.DatetimeTZDtype) and dtype_name != "object":
        return {"utc": pd.DatetimeIndex(values).tz_convert(None).to_numpy(), "time_zone": str(dtype.tz)}
    codes, distinct = pd.factorize(values)
    return {"codes": codes.astype(np.int32), "distinct": distinct.tolist(), "dtype": dtype_name}


def _build_values(stored: Fields) -> pd.Series:
    if "array" in stored:
        return pd.Series(stored["array"], copy=False)
    if "categories" in stored:
        return pd.Series(pd.Categorical.from_codes(stored["codes"], stored["categories"], stored["is_ordered"]))
    if "utc" in stored:
        return pd.Series(pd.DatetimeIndex(stored["utc"], tz="UTC").tz_convert(stored["time_zone"]))
    dtype = pandas_dtype(stored["dtype"])
    if not isinstance(dtype, ExtensionDtype) and dtype.kind != "O":
        raise ValueError(f"a column has the unsupported dtype {dtype}")
    distinct = pd.Series(stored["distinct"], dtype=dtype).array
    return pd.Series(distinct.take(stored["codes"], allow_fill=True), dtype=dtype)


def split_index(index: pd.Index) -> Fields:
    return {"values": _split_values(index), "name": index.name}


def build_index(values: Fields, name: Any) -> pd.Index:
    series = _build_values(values)
    return pd.Index(series, dtype=series.dtype, name=name, tupleize_cols=False)


def split_range_index(index: pd.RangeIndex) -> Fields:
    return {"start": index.start, "stop": index.stop, "step": index.step, "name": index.name}


def build_range_index(start: int, stop: int, step: int, name: Any) -> pd.Index:
    validate_row_count(len(range(start, stop, step)))
    return pd.RangeIndex(start, stop, step, name=name)


def split_multi_index(index: pd.MultiIndex) -> Fields:
    return {"levels": [index.get_level_values(level) for level in range(index.nlevels)]}


def build_multi_index(levels: list[pd.Index]) -> pd.Index:
    return pd.MultiIndex.from_arrays(levels)


def split_series(series: pd.Series) -> Fields:
    return {"values": _split_values(series), "index": series.index, "name": series.name}


def build_series(values: Fields, index: pd.Index, name: Any) -> pd.Series:
    return _build_values(values).set_axis(index).rename(name)


def split_frame(frame: pd.DataFrame) -> Fields:
    values = [_split_values(column) for _, column in frame.items()]
    return {"values": values, "index": frame.index, "columns": frame.columns}


def build_frame(values: list[Fields], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    series = {number: _build_values(stored).set_axis(index) for number, stored in enumerate(values)}
    return pd.DataFrame(series, index).set_axis(columns, axis=1)


def split_sparse(array: sparse.csr_array[np.float64]) -> Fields:
    return {"data": array.data, "indices": array.indices, "indptr": array.indptr, "shape": array.shape}


def build_sparse(data: FloatArray, indices: IntArray, indptr: IntArray, shape: tuple[int, int]) -> object:
    array = sparse.csr_array((data, indices, indptr), shape)
    array.check_format()  # the kernels do not check their indices
    return array


def split_matrix(matrix: Matrix) -> Fields:
    return {"dense_columns": matrix.dense.T, "sparse_part": matrix.sparse_part}


def build_matrix(dense_columns: FloatArray, sparse_part: sparse.csr_array[np.float64] | None) -> Matrix:
    validate_row_count(row_count := dense_columns.shape[1])
    if sparse_part is not None and sparse_part.shape[0] != row_count:
        raise ValueError(f"a design has {row_count} dense rows and {sparse_part.shape[0]} sparse rows")
    return Matrix(dense_columns.T, sparse_part)
