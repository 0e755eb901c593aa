"""Find heaps of identical values: caps, floors and flat fees."""

from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import FloatArray

_NEIGHBOUR_COUNT = 10  # distinct values on each side
_MIN_HEAP_ROWS = 5
_MIN_VALUES_BELOW_LIMIT = 5  # distinct ones; fewer are categories


@dataclass(frozen=True)
class Heap:
    value: float
    row_count: int
    fraction: float  # of the nonzero values


def find_limit_heap(values: FloatArray) -> Heap | None:
    """The largest value, if it repeats far more often than those just below it, as a limit makes it."""
    largest = values.max()
    row_count = np.count_nonzero(values >= largest - 1e-9 * abs(largest))
    if row_count < _MIN_HEAP_ROWS:
        return None
    counts = np.unique(values[values < largest - 1e-9 * abs(largest)], return_counts=True)[1]
    if counts.size < _MIN_VALUES_BELOW_LIMIT:
        return None
    # Without a limit the counts fall towards the largest value, so the nearest ones bound it.
    baseline = np.median(counts[-3:])
    if row_count <= max(baseline + 4 * np.sqrt(baseline), counts[-3:].max()):
        return None
    return Heap(float(largest), int(row_count), float(row_count / np.count_nonzero(values)))


def find_heaps(values: FloatArray) -> list[Heap]:
    """Values that repeat far more often than their neighbours do, so that plain rounding is not a heap."""
    mantissa, exponent = np.frexp(values[values != 0])
    distinct, counts = np.unique(np.ldexp(np.round(mantissa, 10), exponent), return_counts=True)
    heaps = []
    for k in np.flatnonzero(counts >= max(_MIN_HEAP_ROWS, 0.005 * mantissa.size)):
        neighbours = np.concatenate(
            [counts[max(k - _NEIGHBOUR_COUNT, 0) : k], counts[k + 1 : k + 1 + _NEIGHBOUR_COUNT]]
        )
        adjacent = counts[[j for j in (k - 1, k + 1) if 0 <= j < counts.size]]
        # A rounded density can itself be steep, so a heap must be a peak, and far exceed the adjacent counts too.
        baseline = max(np.median(neighbours), adjacent.min()) if neighbours.size else 0
        if counts[k] >= adjacent.max(initial=0) and counts[k] > 3 * baseline + 3 * np.sqrt(baseline):
            heaps.append(Heap(float(f"{distinct[k]:.9g}"), int(counts[k]), float(counts[k] / mantissa.size)))
    return sorted(heaps, key=lambda heap: -heap.row_count)
