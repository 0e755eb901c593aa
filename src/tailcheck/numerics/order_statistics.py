"""Sort only as much as is needed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import FloatArray, IntArray, SingleArray
from .jit import CHUNK_SIZE, Pointer, allocate_scratch, get_pointer, kernel, subroutine

_MIN_FILTERED_SIZE = 20_000  # below this, NumPy's sort is as quick
_BIN_COUNT = 2**14
_BINS_PER_UNIT, _MIDDLE_BIN = np.float32(_BIN_COUNT / 10), np.float32(_BIN_COUNT / 2)
_FIRST_BIN, _LAST_BIN = np.float32(0), np.float32(_BIN_COUNT - 1)


def select_order_statistics(values: SingleArray, indices: IntArray) -> NDArray[Any]:
    """Each row's values at the non-decreasing `indices` of its sorted order, with NaN last. It overwrites `values`.

    `indices` has one row, or one for each. It is quickest for values that lie mostly within ±5.
    """
    if values.shape[1] < _MIN_FILTERED_SIZE:
        values.sort(axis=1)
        return values[:, indices[0]] if len(indices) == 1 else np.take_along_axis(values, indices, axis=1)
    result, counts = np.empty((len(values), indices.shape[1]), values.dtype), np.empty(_BIN_COUNT, np.int32)
    for b, row in enumerate(values):
        positions = indices[b % len(indices)].astype(np.intp)
        result[b] = np.sort(row[: _keep_selected_bins(row, positions, counts)])[positions]
    return result


@subroutine
def _find_bins(values: Pointer, size: int, bins: Pointer) -> None:
    for i in range(size):
        position = values[i] * _BINS_PER_UNIT + _MIDDLE_BIN
        position = position if position < _LAST_BIN else _LAST_BIN
        bins[i] = np.int32(position if position > _FIRST_BIN else _FIRST_BIN)


@kernel
def _keep_selected_bins(values: SingleArray, indices: IntArray, counts: IntArray) -> int:
    """Move to the front the values whose bin holds one of `indices`, count them, and make `indices` refer to them."""
    bins, table, flat = allocate_scratch(CHUNK_SIZE, np.int32), get_pointer(counts, 0), get_pointer(values, 0)
    for k in range(_BIN_COUNT):
        table[k] = 0
    for start in range(0, values.size, CHUNK_SIZE):
        size = min(CHUNK_SIZE, values.size - start)
        _find_bins(get_pointer(flat, start), size, bins)
        for i in range(size):
            table[bins[i]] += 1
    end = skipped_count = next_index = 0
    for k in range(_BIN_COUNT):
        end, first_index = end + table[k], next_index
        while next_index < indices.size and indices[next_index] < end:
            indices[next_index] -= skipped_count
            next_index += 1
        skipped_count += table[k] * (next_index == first_index)
        table[k] = next_index > first_index
    kept_count = 0
    for start in range(0, values.size, CHUNK_SIZE):
        size = min(CHUNK_SIZE, values.size - start)
        _find_bins(get_pointer(flat, start), size, bins)
        for i in range(size):
            flat[kept_count] = flat[start + i]
            kept_count += table[bins[i]]
    return kept_count


def sort_with_order(values: FloatArray) -> tuple[FloatArray, IntArray]:
    """The sorted finite `values`, and their indices. Sorting keys that carry the index is quicker than argsort."""
    values = np.ascontiguousarray(values, float)
    if values.size < _MIN_FILTERED_SIZE:
        order = values.argsort()
        return values[order], order
    mask = (1 << values.size.bit_length()) - 1
    keys = (values + 0.0).view(np.int64)  # without -0
    keys ^= (keys >> 63) & np.iinfo(np.int64).max
    keys &= ~mask
    keys |= np.arange(values.size)
    keys.sort()
    order = np.bitwise_and(keys, mask, out=keys)
    ordered = values.take(order)
    if (ordered[1:] < ordered[:-1]).any():  # values that differ only in the bits that the index took
        correction = ordered.argsort(kind="stable")
        return ordered.take(correction), order.take(correction)
    return ordered, order
