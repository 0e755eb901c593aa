"""Add a row to each row of a tile, or subtract it. NumPy takes three times as long to broadcast one."""

import numpy as np

from .arrays import FloatArray, SingleArray, allocate_aligned, as_kernel_array
from .jit import get_row, kernel

_NO_COLUMN = np.zeros((1, 1))


def subtract_row(values: FloatArray, row: FloatArray) -> SingleArray:
    out = allocate_aligned(values.shape, np.float32)
    _subtract_row(as_kernel_array(values), row, out)
    return out


def add_row(values: SingleArray, row: FloatArray, column: FloatArray = _NO_COLUMN) -> FloatArray:
    """`column` adds a value for each row of the tile, or one for all."""
    out = allocate_aligned(values.shape)
    _add_row(values, row, as_kernel_array(column), out)
    return out


@kernel
def _add_row(values: SingleArray, row: FloatArray, column: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        source, target, shift = get_row(values, b, 0), get_row(out, b, 0), get_row(column, b, 0)[0]
        for i in range(row.size):
            target[i] = (source[i] + row[i]) + shift


@kernel
def _subtract_row(values: FloatArray, row: FloatArray, out: SingleArray) -> None:
    for b in range(len(out)):
        source, target = get_row(values, b, 0), get_row(out, b, 0)
        for i in range(row.size):
            target[i] = source[i] - row[i]


@kernel
def add_in_place(values: FloatArray, tile: FloatArray) -> None:
    for b in range(len(values)):
        row, addend = get_row(values, b, 0), get_row(tile, b, 0)
        for i in range(values.shape[1]):
            row[i] += addend[i]
