"""Piecewise Chebyshev tables of smooth functions of one to three variables.

Space is cut into a fixed grid of patches. A patch is fitted the first time that a point lands in it
and is kept only if it reproduces the exact function at points other than its nodes. Points in a
rejected patch, or off the grid, take the exact path. So a value never depends on what was asked before.
"""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, partial
from types import FunctionType, NoneType
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from .arrays import FloatArray, IntArray, allocate_aligned, as_narrow_tile, as_tile, ignore_float_errors
from .table_kernel import FOLDED_COUNT, ORDER, look_up

TOLERANCE = 1e-9  # times max(1, |value|)
_NODES = chebyshev.chebpts1(ORDER) / 2  # on a patch that runs from -1/2 to 1/2
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
# The error of a Chebyshev fit peaks at the ends and in the middle.
_PROBES = np.array([[-0.5, -0.5, -0.5], [0.5, 0.5, 0.5], [-0.5, 0.5, 0], [0.5, -0.5, 0], [0, 0, 0.5]])
_UNSEEN, _REJECTED = 0, 8  # two slots whose coefficients are NaN
_MAX_PATCH_COUNT = 2**21
_MAX_SHARED_COUNT, _MAX_SHARED_BYTES = 64, 32 * 2**20
_SHARED_CONSTANT_TYPES = (int, float, str, type, FunctionType, NoneType)
_MIN_POINT_COUNTS = {1: 170, 2: 9_000, 3: 200_000}  # points, by the number of variables


class Axis(NamedTuple):
    low: float
    high: float
    step: float

    def finer(self, times: float) -> Axis:
        return self._replace(step=self.step / times)


@cache
def _fitting_matrices(variables: int) -> tuple[FloatArray, FloatArray]:
    """A patch's nodes and then its probes, and the map from its coefficients to its values at the probes."""
    orders = np.indices((ORDER,) * variables).reshape(variables, -1)[::-1]  # the first variable runs fastest
    probes = _PROBES.T[:variables]
    at_probes = np.prod(probes[:, None, :] ** orders[:, :, None], axis=0)
    return np.hstack([_NODES[orders], probes]), at_probes


class Table:
    """A fast stand-in for `exact(*variables)`, equal to it within `TOLERANCE`.

    A rejected patch is left to a table of half the steps, up to `depth` times.
    """

    def __init__(self, exact: Callable[..., FloatArray], axes: Sequence[Axis], depth: int = 0) -> None:
        self._exact, self._axes, self._depth = exact, axes, depth
        # A border of rejected patches takes the points off the grid.
        self._counts = [math.ceil((axis.high - axis.low) / axis.step) + 2 for axis in axes]
        pairs = zip(axes, self._counts, strict=True)
        self._grid = np.array([(axis.low - axis.step, 1 / axis.step, count) for axis, count in pairs], float)
        slots = np.pad(np.full(np.subtract(self._counts, 2), _UNSEEN, np.int64), 1, constant_values=_REJECTED).ravel()
        # One tuple, replaced whole, so that a thread never pairs new slots with old coefficients.
        self._store = slots, np.full(_REJECTED + ORDER ** len(axes), np.nan)
        self._lock = threading.Lock()

    def __call__(self, *variables: Any) -> FloatArray:
        shape = np.broadcast(*variables).shape
        tiles = [as_tile(variable, shape) for variable in variables[:-1]]
        tiles.append((as_narrow_tile if tiles else as_tile)(variables[-1], shape))
        out, (cells, patches) = self._look_up_fitted(tiles)
        if cells.size:
            self._fit(patches)
            replicate, row = np.divmod(cells, out.shape[1])
            points = [tile[replicate % len(tile), row % tile.shape[1]] for tile in tiles]
            (values,), (rest, _) = self._look_up_fitted([x[None] for x in points])
            if rest.size:
                values[rest] = self._finer(*(x[rest] for x in points))
            out[replicate, row] = values
        return out.reshape(shape)

    @cached_property
    def _finer(self) -> Callable[..., FloatArray]:
        if not self._depth or 2 ** len(self._axes) * math.prod(self._counts) > _MAX_PATCH_COUNT:
            return self._exact
        return Table(self._exact, [axis.finer(2) for axis in self._axes], self._depth - 1)

    @property
    def nbytes(self) -> int:
        finer = vars(self).get("_finer")
        return sum(array.nbytes for array in self._store) + (finer.nbytes if isinstance(finer, Table) else 0)

    def _look_up_fitted(self, tiles: list[FloatArray]) -> tuple[FloatArray, IntArray]:
        out = allocate_aligned((max(map(len, tiles)), tiles[0].shape[1]))
        missed, folded_slots = np.empty((out.size + 1, 2), np.intp), np.full(math.prod(self._counts[:-1]), -1)
        folded = allocate_aligned((FOLDED_COUNT * ORDER ** (len(tiles) - 1),))
        variables = tiles[0], tiles[min(1, len(tiles) - 1)], tiles[-1]
        miss_count = look_up(*variables, self._grid, *self._store, folded_slots, folded, out, missed)
        return out, missed[:miss_count].T

    @ignore_float_errors
    def _fit(self, patches: IntArray) -> None:
        with self._lock:
            slots, known = self._store
            patches = np.unique(patches[slots[patches] == _UNSEEN])
            if not patches.size:
                return
            local, at_probes = _fitting_matrices(len(self._axes))
            count = len(at_probes)
            corners = np.unravel_index(patches, self._counts)
            points = [
                axis.low + (corner[:, None] - 0.5 + within) * axis.step
                for axis, corner, within in zip(self._axes, corners, local, strict=True)
            ]
            values = self._exact(*(x.reshape(-1) for x in points)).reshape(patches.size, -1)
            fitted, probed = values[:, :count], values[:, count:]
            for _ in self._axes:
                fitted = (fitted.reshape(-1, ORDER) @ _TO_POWERS.T).reshape(patches.size, -1, ORDER).swapaxes(1, 2)
            fitted = fitted.reshape(patches.size, count)
            error = np.abs(fitted @ at_probes - probed) / np.maximum(1, np.abs(probed))
            good = (error < TOLERANCE).all(axis=1)
            slots = slots.copy()
            slots[patches] = np.where(good, known.size + count * (np.cumsum(good) - 1), _REJECTED)
            grown = allocate_aligned((known.size + count * int(good.sum()),))
            self._store = slots, np.concatenate([known, fitted[good].reshape(-1)], out=grown)


_shared_tables: dict[Hashable, Table] = {}  # in the order of last use
_shared_tables_lock = threading.Lock()


def _get_shared_table(key: Hashable, create_table: Callable[[], Table]) -> Table:
    """A table that outlives its job, so that the next model of its family need not fit the same patches."""
    with _shared_tables_lock:
        table = _shared_tables[key] = _shared_tables.pop(key) if key in _shared_tables else create_table()
        while (
            len(_shared_tables) > _MAX_SHARED_COUNT
            or sum(t.nbytes for t in _shared_tables.values()) > _MAX_SHARED_BYTES
        ):
            del _shared_tables[next(iter(_shared_tables))]
    return table


class Tables:
    """The tables of one job that will evaluate about `point_count` points. Tables that would not pay stay exact."""

    def __init__(self, point_count: float = 0) -> None:
        self.point_count = point_count
        self._tables: dict[Hashable, Table] = {}

    def get(
        self, function: Callable[..., FloatArray], axes: tuple[Axis, ...], **constants: Hashable | type
    ) -> Callable[..., FloatArray]:
        """`function(*variables, **constants)` as a function of one variable per axis.

        The cache key is all three arguments. A function that could carry any other value is refused.
        """
        if not isinstance(function, FunctionType) or "<" in function.__qualname__:
            raise TypeError(f"A table needs a module-level function, not {function!r}. Pass its inputs as constants.")
        exact = partial(function, **constants)
        if not self.is_tabulated(len(axes)):
            return exact
        if (key := (function, axes, frozenset(constants.items()))) not in self._tables:
            depth = self._choose_depth(len(axes))
            create_table = partial(Table, exact, axes, depth)
            # Other constants can hold the user's data.
            is_shared = all(isinstance(value, _SHARED_CONSTANT_TYPES) for value in constants.values())
            self._tables[key] = _get_shared_table((key, depth), create_table) if is_shared else create_table()
        return self._tables[key]

    def is_tabulated(self, variable_count: int) -> bool:
        return self.point_count >= _MIN_POINT_COUNTS[variable_count]

    def _choose_depth(self, variable_count: int) -> int:
        """How often the steps may be halved, so that there are still enough points to pay for the patches."""
        growth, depth = 2**variable_count, 0
        while self.point_count / (4 * growth) ** depth >= growth * _MIN_POINT_COUNTS[variable_count]:
            depth += 1
        return depth

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Tables, (self.point_count,)  # a worker refits the patches that it needs


EXACT = Tables()
