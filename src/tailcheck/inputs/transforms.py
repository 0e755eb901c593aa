"""The conversions from the user's X to the design of an imported model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ..errors import InputError
from .column_types import ColumnType
from .data import Data, is_frame
from .state import State, create_untrusted_error


def _read_level_indices(table: Data, name: Any, levels: list[object]) -> np.ndarray:
    """Return each row's index in `levels`, or -1 if it is missing. An unseen level is an InputError."""
    return ColumnType("label", levels).read(table, name, np.arange(len(table))).cat.codes.to_numpy()


@dataclass
class PipelineTransform:
    """Fitted steps with a `transform` method, after a guard against levels that an encoder would code as zeros."""

    is_row_wise: ClassVar[bool] = False
    steps: list[Any]
    levels: dict[Any, list[object]]  # of the columns that reach an encoder under their own names

    def __call__(self, x: Any) -> Any:
        if self.levels and is_frame(x):
            table = Data.from_frame(x)
            for name, levels in self.levels.items():
                _read_level_indices(table, name, levels)
        try:
            for step in self.steps:
                x = step.transform(x)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"The pipeline cannot transform these rows: {' '.join(str(error).split())}") from error
        return x


@dataclass
class IndicatorTransform:
    """A frame's numbers as they are, and its categories as indicator columns. An array passes unchanged."""

    is_row_wise: ClassVar[bool] = True
    column_count: int
    # For each input, the design column of its number, or of each level and then of a missing value. -1 is none.
    column_indices: dict[str, list[int]]
    levels: dict[str, list[object]]

    def __call__(self, x: Any) -> Any:
        if not is_frame(x):
            return x
        table, entries = Data.from_frame(x), []
        for name, column in table.frame.items():
            indices = np.array(self.column_indices.get(str(name), [-1]))
            if str(name) in self.levels:
                indices = indices[_read_level_indices(table, name, self.levels[str(name)])]
                entries.append((np.ones(np.sum(indices >= 0)), np.flatnonzero(indices >= 0), indices[indices >= 0]))
            elif indices[0] >= 0:
                entries.append((table.to_floats(column, repr(name)), np.arange(len(table)), indices.repeat(len(table))))
        if not entries:
            return np.empty((len(table), 0))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows, columns)), (len(table), self.column_count))


type Transform = PipelineTransform | IndicatorTransform


def describe_transform(transform: Transform) -> State:
    return {"type": "pipeline" if isinstance(transform, PipelineTransform) else "indicators", **vars(transform)}


def create_transform(stored: State, trusted: bool) -> Transform:
    if stored["type"] == "indicators":
        return IndicatorTransform(stored["column_count"], stored["column_indices"], stored["levels"])
    if not trusted:
        raise create_untrusted_error("a pipeline")
    return PipelineTransform(stored["steps"], stored["levels"])
