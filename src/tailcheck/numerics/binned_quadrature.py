"""A short quadrature rule that replaces a sum over many points, for any function that is smooth over a bin.

The moments of the points in a bin, up to order 7, become weights at its 8 Chebyshev nodes. All replicates share the
nodes, so a sum that is needed many times costs one pass over the points.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from .arrays import FloatArray, IntArray, allocate_aligned, as_kernel_array
from .jit import CHUNK_SIZE, allocate_scratch, get_pointer, get_row, kernel, prefetch
from .simd import load_four, splat_four, store

_ORDER = 8
_NODES = chebyshev.chebpts1(_ORDER) / 2  # on a bin that runs from -1/2 to 1/2
_TO_WEIGHTS = np.linalg.inv(np.vander(_NODES, increasing=True))
_CUBIC_SIZE = 4 * CHUNK_SIZE
_SPARE_POSITIONS = np.arange(CHUNK_SIZE) % 8 + 0.5
_BIN_COUNTS = (64, 512)  # tried in turn


def build_quadrature(
    tiles: Sequence[FloatArray], factor: float, shift: FloatArray, bin_width: float
) -> tuple[FloatArray, FloatArray]:
    """Nodes and weights for the points `factor * hstack(tiles) + shift`, without the cells that are -inf.

    The weights have a row per replicate. The points are their own nodes where that rule is the shorter.
    """
    shifts = np.split(shift, np.cumsum([tile.shape[1] for tile in tiles[:-1]], dtype=int))
    first_points = factor * tiles[0][0] + shifts[0]
    center = float(np.append(first_points[np.isfinite(first_points)], 0.0)[0])
    for bin_count in _BIN_COUNTS:
        moments = allocate_aligned((len(tiles[0]), bin_count, _ORDER), zeroed=True)
        first_bin = np.floor(center / bin_width) - bin_count // 2
        if all(
            _add_moments(as_kernel_array(tile), factor / bin_width, part / bin_width - first_bin, moments)
            for tile, part in zip(tiles, shifts, strict=True)
        ):
            bins = np.flatnonzero(moments[:, :, 0].any(axis=0))
            if bins.size * _ORDER > shift.size:
                break
            weights = moments.take(bins, axis=1).reshape(-1, _ORDER) @ _TO_WEIGHTS
            nodes = ((first_bin + bins[:, None] + 0.5) + _NODES) * bin_width
            return nodes.reshape(1, -1), weights.reshape(len(moments), -1)
    values = np.hstack(tiles)
    return np.where(values > -np.inf, factor * values + shift, center), (values > -np.inf).astype(float)


class ShiftedSums:
    """For each replicate, the weighted sum of `function(nodes + shift)` as a function of the shift.

    Where many replicates share their nodes, it is interpolated in bins of the shift, so they share `function` too.
    """

    def __init__(
        self, function: Callable[[FloatArray], FloatArray], nodes: FloatArray, weights: FloatArray, bin_width: float
    ) -> None:
        self._function, self._nodes, self.weights, self._bin_width = function, nodes, weights, bin_width
        self._low, self._polynomials = 0.0, np.empty((_ORDER, 0, 0))  # by power, bin from `_low`, and replicate

    def __call__(self, shifts: FloatArray, indices: IntArray) -> FloatArray:
        """For the replicates at `indices`."""
        nodes, positions = self._nodes, np.broadcast_to(shifts / self._bin_width, indices.shape)
        bins = np.rint(positions)
        low, high = bins.min(), bins.max()
        if len(nodes) > 1 or not (high - low + 3) * _ORDER < len(self.weights):
            values = self._function((nodes[indices] if len(nodes) > 1 else nodes) + shifts[:, None])
            return np.asarray(np.vecdot(values, self.weights[indices]))
        if not self._low <= low <= high < self._low + self._polynomials.shape[1]:
            self._interpolate(low, high)
        count = len(self.weights)
        coefficients = self._polynomials.reshape(_ORDER, -1).take(
            (bins - self._low).astype(np.intp) * count + indices, 1
        )
        return np.asarray(polynomial.polyval(positions - bins, coefficients, tensor=False))

    def _interpolate(self, low: float, high: float) -> None:
        """From bin `low` to `high`, and one more on each side for later shifts."""
        self._low, shifts = low - 1, (np.arange(low - 1, high + 2)[:, None] + _NODES) * self._bin_width
        values = self._function(shifts.reshape(-1, 1) + self._nodes).reshape(*shifts.shape, -1)
        coefficients = (_TO_WEIGHTS @ values).swapaxes(0, 1).reshape(shifts.size, -1)
        self._polynomials = (coefficients @ self.weights.T).reshape(_ORDER, len(shifts), -1)


@kernel
def _add_moments(values: FloatArray, factor: float, shift: FloatArray, moments: FloatArray) -> bool:
    """Add the powers of each point's offset from the middle of its bin, or return False if one is outside the bins."""
    (replicate_count, row_count), bin_count = values.shape, moments.shape[1]
    cubics, fourths = allocate_scratch(_CUBIC_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    offsets, bins = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.int32)
    for b in range(replicate_count):
        sums = get_pointer(moments, b * bin_count * _ORDER)
        for start in range(0, row_count, CHUNK_SIZE):
            row, shifts, size = get_row(values, b, start), get_pointer(shift, start), min(CHUNK_SIZE, row_count - start)
            outside_count = 0
            for i in range(size):
                # An absent point adds 0 to one of several bins, as sums into one bin would wait for each other.
                is_present = row[i] > -np.inf
                position = factor * row[i] + shifts[i] if is_present else _SPARE_POSITIONS[np.uint64(i)]
                outside_count += not ((position >= 0) & (position < bin_count))
                whole = np.floor(position)
                bins[i], offsets[i], fourths[i] = np.int32(whole * _ORDER), position - whole - 0.5, is_present
            if outside_count:
                return False
            for i in range(size):
                offset, square = offsets[i], offsets[i] * offsets[i]
                cubics[4 * i], cubics[4 * i + 1] = fourths[i], offset
                cubics[4 * i + 2], cubics[4 * i + 3], fourths[i] = square, square * offset, square * square
            for i in range(size):
                target, powers = get_pointer(sums, bins[i]), load_four(cubics, 4 * i)
                store(target, 0, load_four(target, 0) + powers)
                store(target, 4, load_four(target, 4) + powers * splat_four(fourths[i]))
                prefetch(row, CHUNK_SIZE + i)
    return True
