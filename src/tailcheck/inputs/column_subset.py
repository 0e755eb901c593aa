"""The design of an imported model's second predictor, where it repeats columns of the first."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from ..diagnostics.variables import Variable
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.matrix import DesignMatrix
from .data import Data
from .encoders import Encoder
from .state import State

_ONES = -1  # the index of a column of ones


class ColumnSubsetEncoder(Encoder):
    """Takes its columns from the location's design, so that new rows need no second matrix."""

    state_type = "column_subset"

    def __init__(self, names: Sequence[str], column_indices: Sequence[int]) -> None:
        self.names, self._column_indices = list(names), list(column_indices)
        self.description = "columns of the mean's design" if max(column_indices) > _ONES else "~ 1"

    @classmethod
    def from_designs(cls, names: Sequence[str], x: FloatArray, location: FloatArray) -> Self | None:
        """The encoder that gives `x` from `location`, or None if `x` has a column of its own."""
        indices = []
        for column in x.T:
            matches = [_ONES] if np.all(column == 1) else np.flatnonzero((column == location.T).all(axis=1)).tolist()
            if len(matches) != 1:
                return None
            indices += matches
        return cls(names, indices)

    def read_table(self, data: object, y: object = None) -> Data:
        return Data.from_frame(data)

    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        return {}

    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        """`data.matrix` is the location's design of `rows`."""
        assert data.matrix is not None
        if isinstance(data.matrix, np.ndarray):
            return np.column_stack([data.matrix, np.ones(rows.size)])[:, self._column_indices]
        extended = sparse.hstack([data.matrix, np.ones((rows.size, 1))], "csr")
        return sparse.csr_array(extended[:, self._column_indices], dtype=np.float64)

    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        return []

    @property
    def predictor_columns(self) -> list[object]:
        return []

    def _get_fields(self) -> State:
        return {"column_indices": self._column_indices}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        self._column_indices = list(fields["column_indices"])
