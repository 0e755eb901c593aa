"""The kernel that adds atoms to the sums of `StatisticAccumulator`."""

import numpy as np

from ..distributions.sample import PitInterval
from ..numerics.arrays import FloatArray
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    reduction_kernel,
    subroutine,
)
from ..numerics.normal import compute_quantiles_and_densities
from ..numerics.simd import add_pair
from .cell_sums import BIN_COUNT, SUM_COUNT, MomentArray, find_bin

_BATCH_SIZE = 2 * CHUNK_SIZE  # atoms
_ATOM_BUFFER_SIZE = 7 * _BATCH_SIZE


@subroutine
def _compute_atom_edge(
    below: Pointer, mass: Pointer, above: Pointer, size: int, side: float, z: Pointer, density: Pointer
) -> None:
    """The normal score and density at the lower (`side` 0) or upper (1) end of each atom."""
    for i in range(size):
        density[i], z[i] = below[i] + side * mass[i], above[i] + (1 - side) * mass[i]
    compute_quantiles_and_densities(density, z, size, z, density, np.bool_(True))


@subroutine
def _gather_values(values: Pointer, rows: Pointer, size: int, out: Pointer) -> Pointer:
    for i in range(size):
        out[i] = values[rows[i]]
    return out


@reduction_kernel
def add_atoms(
    below: FloatArray, mass: FloatArray, above: FloatArray, levels: FloatArray,
    sums: FloatArray, exceedance_counts: FloatArray, ramps: FloatArray, moments: MomentArray, largest: FloatArray,
) -> None:  # fmt: skip
    """`below` is empty if it is 0 throughout. Atoms that lie apart are gathered into batches."""
    (replicate_count, row_count), buffers = mass.shape, allocate_scratch(_ATOM_BUFFER_SIZE, np.float64)
    low, high = get_pointer(buffers, 3 * _BATCH_SIZE), get_pointer(buffers, 4 * _BATCH_SIZE)
    slope, end_density = get_pointer(buffers, 5 * _BATCH_SIZE), get_pointer(buffers, 6 * _BATCH_SIZE)
    rows = allocate_scratch(_BATCH_SIZE, np.int32)
    start_bins, end_bins = allocate_scratch(_BATCH_SIZE, np.int32), allocate_scratch(_BATCH_SIZE, np.int32)
    for i in range(_BATCH_SIZE):
        buffers[i] = 0.0
    for b in range(replicate_count):
        first = 0
        while first < row_count:
            weight, end, start = get_row(mass, b, first), get_row(above, b, first), buffers
            size, width = int(np.intp(0)), min(CHUNK_SIZE, row_count - first)  # a literal would compile callees twice
            for i in range(width):
                size += weight[i] > 0
            is_gathered = size < width
            if is_gathered:
                size = width = int(np.intp(0))
                while size < CHUNK_SIZE and first + width < row_count:
                    scanned, width = width, min(width + CHUNK_SIZE, row_count - first)
                    for i in range(scanned, width):
                        rows[size] = i
                        size += weight[i] > 0
                weight = _gather_values(weight, rows, size, get_pointer(buffers, _BATCH_SIZE))
                end = _gather_values(end, rows, size, get_pointer(buffers, 2 * _BATCH_SIZE))
            if below.size:
                start = get_row(below, b, first)
                start = _gather_values(start, rows, size, buffers) if is_gathered else start
                _compute_atom_edge(start, weight, end, size, 0.0, low, slope)
            for i in range(0 if below.size else size):
                low[i], slope[i] = -9.0, 0.0
            _compute_atom_edge(start, weight, end, size, 1.0, high, end_density)

            s1 = s2 = s3 = s4 = q1 = q2 = 0.0
            for i in range(size):
                inverse_mass, x, y = 1 / weight[i], low[i], high[i]
                f, g = slope[i] * inverse_mass, end_density[i] * inverse_mass
                m1, m2 = f - g, 1 + x * f - y * g
                m3, m4 = 2 * m1 + x * x * f - y * y * g, 3 * m2 + x * x * x * f - y * y * y * g
                s1, s2, s3, s4, q1, q2 = s1 + m1, s2 + m2, s3 + m3, s4 + m4, q1 + m1 * m1, q2 + m2 * m2
                start_bin, end_bin = find_bin(x, 0.0), find_bin(y, 0.0)
                low[i], high[i], slope[i] = m1, m2 - 1, inverse_mass if start_bin != end_bin else 0.0
                start_bins[i], end_bins[i] = start_bin, end_bin
            totals, counts = get_row(sums, b, 0), get_row(exceedance_counts, b, 0)
            for k, value in enumerate((float(size), s1, s2, s3, s4, q1, q2)):
                totals[k] += value
            for k in range(levels.size if below.size else 0):
                count, level = 0, levels[k]
                for i in range(size):
                    count += start[i] >= level
                counts[k] += count

            # An atom adds (u - start) / mass to the distribution function within its interval, and 1 above it.
            ramp, maximum = get_row(ramps, b, 0), largest[b]
            means = get_pointer(moments, b * row_count + first)
            squares = get_pointer(means, mass.size)
            for i in range(size):
                gain, offset, mean = slope[i], slope[i] * start[i], low[i]
                add_pair(ramp, start_bins[i], gain, -offset)
                add_pair(ramp, end_bins[i], -gain, offset + 1)
                maximum = mean if mean > maximum else maximum
            for i in range(size if is_gathered else 0):
                means[rows[i]], squares[rows[i]] = low[i], high[i]
            for i in range(0 if is_gathered else size):
                means[i], squares[i] = low[i], high[i]
            largest[b], first = maximum, first + width


def compute_atom_moments(atoms: PitInterval) -> FloatArray:
    """The first four moments of each atom's normal score, on the first axis."""
    assert atoms.below is not None and atoms.mass is not None and atoms.above is not None
    size = atoms.mass.size
    sums, ramps = np.zeros((size, SUM_COUNT)), np.zeros((1, 2 * BIN_COUNT))
    below, mass, above = (values.reshape(size, 1) for values in (atoms.below, atoms.mass, atoms.above))
    moments = np.empty((2, size, 1), np.float32)
    add_atoms(below, mass, above, np.empty(0), sums, np.empty((size, 0)), ramps, moments, np.zeros(size))
    return sums[:, 1:5].T.reshape(4, *atoms.mass.shape)
