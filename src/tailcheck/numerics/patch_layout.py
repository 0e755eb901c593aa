"""Find the patches of `patches.py` that a block of cells needs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .arrays import FloatArray, IntArray, SingleArray, as_kernel_array
from .jit import get_row, keep_scalar, kernel


class CellTile(NamedTuple):
    """Each array is (replicate, row), or has one row for all replicates. A cell with a NaN has no patch."""

    series: FloatArray  # whole numbers
    coordinates: FloatArray


@dataclass(frozen=True)
class PatchLayout:
    # By cell: its patch, counted from 1, and its coordinate less that patch's centre.
    patches: IntArray
    positions: SingleArray
    reach: int  # so many patches before and after a cell's are those of the adjacent coordinates
    # By patch: its series, its centre and its share of the cells.
    series: IntArray
    centres: FloatArray
    weights: FloatArray


def _find_range(tiles: list[FloatArray]) -> tuple[float, float]:
    """Of the nearest whole numbers, without the NaNs."""
    low = np.fmin.reduce([np.fmin.reduce(tile, axis=None) for tile in tiles])
    high = np.fmax.reduce([np.fmax.reduce(tile, axis=None) for tile in tiles])
    return float(np.rint(low)), float(np.rint(high))


def create_layout(tiles: list[CellTile], reach: int, max_grid_size: int) -> PatchLayout | None:
    """None if no cell has a patch, or if the grid of series and whole coordinates exceeds `max_grid_size`."""
    first_series, last_series = _find_range([tile.series for tile in tiles])
    low, high = _find_range([tile.coordinates for tile in tiles])
    low, width = low - reach, high - low + 2 * reach + 1
    if not (grid_size := (last_series - first_series + 1) * width) <= max_grid_size:
        return None
    ends = np.cumsum([0, *(tile.series.shape[1] for tile in tiles)]).tolist()
    patches = np.empty((max(map(len, tiles[0])), ends[-1]), np.int32)
    positions, counts = (
        np.empty((len(tiles[0].coordinates), ends[-1]), np.float32),
        np.zeros(1 + int(grid_size), np.int32),
    )
    for tile, first_row in zip(tiles, ends, strict=False):
        cells = as_kernel_array(tile.series), as_kernel_array(tile.coordinates)
        _assign_cells(*cells, first_series, low, width, first_row, patches, positions, counts)
    occupied, steps = np.flatnonzero(counts[1:]) + 1, np.arange(-reach, reach + 1)
    if not occupied.size:
        return None
    # A cell seldom moves to an adjacent patch.
    weights = np.bincount((occupied[:, None] + steps).ravel(), np.outer(counts[occupied], 0.1 ** np.abs(steps)).ravel())
    used, numbers = np.flatnonzero(weights), np.zeros(counts.size, np.int32)
    numbers[used] = np.arange(1, used.size + 1)
    _renumber_cells(numbers, patches.reshape(-1))
    series, centres = np.divmod(used - 1, int(width))
    return PatchLayout(
        patches, positions, reach, series + int(first_series), centres + low, weights[used] / weights.sum()
    )


@kernel
def _assign_cells(
    series: FloatArray, coordinates: FloatArray, first_series: float, low: float, width: float, first_row: int,
    codes: IntArray, positions: SingleArray, counts: IntArray,
) -> None:  # fmt: skip
    """Number the cells by their point of the grid of series and whole coordinates, and count those at each."""
    for b in range(len(codes)):
        row_series, coordinate = get_row(series, b, 0), get_row(coordinates, b, 0)
        code, position = get_row(codes, b, first_row), get_row(positions, b, first_row)
        for i in range(series.shape[1]):
            whole = np.rint(coordinate[i])
            value = (row_series[i] - first_series) * width + (whole - low + 1)
            code[i], position[i] = (
                np.int32(value if value == value else 0.0),
                coordinate[i] - whole if whole == whole else 0.0,
            )
        for i in range(series.shape[1]):
            counts[np.uint32(code[i])] += 1
            keep_scalar()


@kernel
def _renumber_cells(numbers: IntArray, codes: IntArray) -> None:
    for i in range(codes.size):
        codes[i] = numbers[np.uint32(codes[i])]
        keep_scalar()
