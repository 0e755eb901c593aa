"""The derivatives of a `Table`, from its own polynomials. They are good to about 1e-7."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .arrays import FloatArray, IntArray, allocate_aligned
from .table import Table

_ORDER = 8
_DIFFERENCE_STEP = 5e-5


class SlopeTable(Table):
    """The derivative of `table` in its variable `index`. Where there is no patch, it is a difference."""

    def __init__(self, table: Table, index: int) -> None:
        super().__init__(table._exact, table._axes)
        self._table, self._index = table, index

    @cached_property
    def _finer(self) -> Callable[..., FloatArray]:
        finer = self._table._finer
        return SlopeTable(finer, self._index) if isinstance(finer, Table) else self._compute_differences

    def _compute_differences(self, *variables: FloatArray) -> FloatArray:
        """The function may be undefined just below its axis. A slope is 0 where the function is not finite."""
        index, low = self._index, self._axes[self._index].low
        center = np.where(np.abs(variables[index] - low) < _DIFFERENCE_STEP, low + _DIFFERENCE_STEP, variables[index])
        before, after = (
            self._exact(*variables[:index], center + step, *variables[index + 1 :])
            for step in (-_DIFFERENCE_STEP, _DIFFERENCE_STEP)
        )
        return np.nan_to_num((after - before) / (2 * _DIFFERENCE_STEP), posinf=0, neginf=0)

    def _fit(self, patches: IntArray) -> None:
        self._table._fit(patches)
        with self._lock:
            (slots, coefficients), known = self._table._store, self._store[1]
            if coefficients.size > known.size:
                added = coefficients[known.size :].reshape(-1, _ORDER, _ORDER**self._index)
                slopes = np.roll(added * np.arange(_ORDER)[:, None], -1, axis=1) / self._axes[self._index].step
                known = np.concatenate([known, slopes.reshape(-1)], out=allocate_aligned(coefficients.shape))
            self._store = slots, known


def get_slope_tables(table: Table) -> list[SlopeTable]:
    """One for each variable. They live as long as `table` does."""
    attributes = vars(table)
    if "slope_tables" not in attributes:
        attributes["slope_tables"] = [SlopeTable(table, index) for index in range(len(table._axes))]
    return list(attributes["slope_tables"])
