"""Reduce a tile of Poisson counts through a table, in place of `compute_pit_interval` and `add_tile`.

All that the accumulator needs of a cell depends on its count and its log mean only. So one SIMD polynomial per count
and patch of the log mean gives every quantity at once. The nodes come from the general path, which also takes the
cells outside the table.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from ..distributions import Distribution, Poisson
from ..distributions.sample import PitInterval, Sample
from ..numerics.arrays import BoolArray, FloatArray, IntArray, allocate_aligned, as_tile, ignore_float_errors
from ..numerics.jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    kernel,
    prefetch,
    subroutine,
)
from ..numerics.normal_intervals import convert_tails_to_scores
from ..numerics.simd import (
    Vector,
    evaluate_four_cubics,
    load_four,
    load_two,
    mask_less,
    select_if_less,
    splat_four,
    store,
    sum_lanes,
)
from ..numerics.single import ONE
from .accumulator import StatisticAccumulator
from .atom_sums import compute_atom_moments
from .cell_sums import BIN_COUNT, GRID, STEP, MomentArray

# In this range of the log mean no cell is degenerate, and a quantile changes at most once within a patch.
_MIN_LOG_MEAN, _MAX_LOG_MEAN, _PATCHES_PER_UNIT = -14.0, 3.25, 64
_PATCH_COUNT = int((_MAX_LOG_MEAN - _MIN_LOG_MEAN) * _PATCHES_PER_UNIT)
_COUNT_LIMIT, _MIN_MASS = 64, 1e-7
_NODES = chebyshev.chebpts1(4) / 2  # cubics on a patch that runs from -1/2 to 1/2
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True))
# The lanes of an atom after its four moments: its ramp in the distribution function, and its ends in units of bins.
_GAIN, _INTERCEPT, _START, _END = range(4)
_ATOM_SIZE, _STAGE_SIZE = 32, 20  # doubles
_LEVEL_SIZE = 4 + 16 * _STAGE_SIZE
_CHUNK_LANES = 4 * CHUNK_SIZE
_UNIT_STEP = np.array([0.0, 1.0])  # a ramp's slope and level beyond its end


class ReducedCells(NamedTuple):
    """Cells that have been added to an accumulator."""

    distribution: Distribution
    pit_interval: PitInterval | None  # None if it was not requested
    moments: MomentArray
    is_excluded: BoolArray | None
    zero_counts: FloatArray | None = None


def is_tabulated(distribution: Distribution) -> bool:
    """Whether `distribution` is a Poisson tile with most of its means in the table."""
    if type(distribution) is not Poisson:
        return False
    log_means = distribution.log_mean.flat[:CHUNK_SIZE]
    return bool(2 * np.count_nonzero(log_means < _MAX_LOG_MEAN) > log_means.size)


def reduce_poisson_cells(
    accumulator: StatisticAccumulator, distribution: Distribution, sample: Sample, with_pit_interval: bool,
    reduce_exactly: Callable[[Distribution, Sample, BoolArray], ReducedCells],
) -> ReducedCells:  # fmt: skip
    """Add a tile to `accumulator`. `reduce_exactly` adds the cells outside the table, less those in its mask."""
    assert isinstance(distribution, Poisson)
    shape, levels = sample.y.shape, accumulator.levels
    y, log_means = as_tile(sample.y, shape), as_tile(distribution.log_mean, shape)
    moments, zero_counts = allocate_aligned((2, *shape), np.float32), np.zeros((2, shape[0]))
    intervals = np.empty((3, shape[0], shape[1] if with_pit_interval else 0))
    missed_rows, missed_counts = np.empty(shape, np.int32), np.zeros(shape[0], np.int32)
    _add_cells(
        y, log_means, *_build_atom_table(), _build_level_table(tuple(levels)),
        accumulator.sums, accumulator.above, accumulator.expected_above, accumulator.get_ramps(), accumulator.largest,
        moments, zero_counts, intervals, missed_rows, missed_counts,
    )  # fmt: skip
    is_excluded = score = None
    if width := missed_counts.max():
        # Each replicate's missed cells are packed to the left, and padded with a distribution that is certainly 0.
        is_missed = np.arange(width) < missed_counts[:, None]
        replicates, rows = np.repeat(np.arange(shape[0]), missed_counts), missed_rows[:, :width][is_missed]
        means, counts = np.zeros((2, *is_missed.shape))
        means[is_missed], counts[is_missed] = np.exp(log_means[replicates % len(log_means), rows]), y[replicates, rows]
        packed = Poisson.from_valid(mean=means, tables=distribution.tables)
        exact = reduce_exactly(packed, Sample(counts), ~is_missed)
        moments[:, replicates, rows] = exact.moments[:, is_missed]
        zero_counts[1] += packed.zero_probability.sum(axis=1, where=is_missed)
        if exact.is_excluded is not None and exact.is_excluded[is_missed].any():
            is_excluded = np.zeros(shape, bool)
            is_excluded[replicates, rows] = exact.is_excluded[is_missed]
        if with_pit_interval and (interval := exact.pit_interval):
            intervals[:, replicates, rows] = np.array([interval.below, interval.mass, interval.above])[:, is_missed]
            if interval.score is not None:
                score = np.full(shape, np.nan)
                score[replicates, rows] = interval.score[is_missed]
    pit_interval = PitInterval(score, *intervals) if with_pit_interval else None
    return ReducedCells(distribution, pit_interval, moments, is_excluded, zero_counts)


def _compute_means(positions: FloatArray) -> FloatArray:
    """The means at `positions` within each patch, shaped (patch, position)."""
    return np.asarray(np.exp(_MIN_LOG_MEAN + (np.arange(_PATCH_COUNT)[:, None] + 0.5 + positions) / _PATCHES_PER_UNIT))


@cache
@ignore_float_errors
def _build_atom_table() -> tuple[FloatArray, FloatArray]:
    """Coefficients by (count, patch, power, lane), and those of P(Y = 0) by (patch, power).

    A missing entry is 0. So are those after the last count and patch, which serve all cells outside the table.
    """
    means, all_counts = _compute_means(_NODES), np.arange(float(_COUNT_LIMIT))[:, None]
    log_masses = special.xlogy(all_counts, means[:, 0]) - means[:, 0] - special.gammaln(all_counts + 1)
    counts, patches = np.nonzero(log_masses > np.log(_MIN_MASS))
    y = np.repeat(counts, _NODES.size).reshape(-1, _NODES.size).astype(float)
    atoms = Poisson.from_valid(mean=means[patches]).compute_pit_interval(Sample(y), np.empty(0))
    below, mass, above = atoms.below, atoms.mass, atoms.above
    assert below is not None and mass is not None and above is not None
    lower, upper = np.stack([below, below + mass]), np.stack([above + mass, above])
    ends = (convert_tails_to_scores(lower, upper) - GRID[0]) / STEP + 1
    # An end changes by less than a bin within a patch, so one near the grid is truncated to a valid bin.
    centers = ends.mean(axis=-1, keepdims=True)
    ends = np.where(centers < -0.5, -0.5, np.where(centers > GRID.size + 0.5, GRID.size + 0.5, ends))
    table = allocate_aligned((_COUNT_LIMIT + 1, _PATCH_COUNT, _NODES.size, 8), zeroed=True)
    table[counts, patches] = _TO_POWERS @ np.stack([*compute_atom_moments(atoms), 1 / mass, -below / mass, *ends], -1)
    return table.reshape(-1), np.append(np.exp(-means) @ _TO_POWERS.T, np.zeros(_NODES.size))


@lru_cache(maxsize=8)
def _build_level_table(levels: tuple[float, ...]) -> FloatArray:
    """An entry for each group of four levels and each patch, with a lane per level. The last patch has no cells.

    An entry starts with the positions at which the quantiles rise by 1. Then comes a stage for each subset of
    these rises, by its bit mask. Each has the cubic of P(Y > quantile), and the quantile.
    """
    group_count, means = -(-len(levels) // 4), _compute_means(_NODES)
    starts, counts = _compute_means(np.array([-0.5]))[:, 0], np.arange(1, 2 * _COUNT_LIMIT)
    rises = np.full((group_count, _PATCH_COUNT + 1, 4), np.inf)
    cubics = np.zeros((2, group_count, _PATCH_COUNT + 1, _NODES.size + 1, 4))
    cubics[..., -1, :] = np.inf
    for index, level in enumerate(levels):
        (group, lane), jump_means = divmod(index, 4), special.gammainccinv(counts, level)  # where P(Y <= k) = level
        quantiles = jump_means.searchsorted(starts)
        rises[group, :-1, lane] = np.log(jump_means[quantiles] / starts) * _PATCHES_PER_UNIT - 0.5
        for rise, target in enumerate(cubics[:, group, :-1, :, lane]):
            target[:, :-1] = special.gammainc(quantiles[:, None] + rise + 1, means) @ _TO_POWERS.T
            target[:, -1] = quantiles + rise
    stages = [np.where(mask >> np.arange(4) & 1, cubics[1], cubics[0]) for mask in range(16)]
    table = allocate_aligned((group_count, _PATCH_COUNT + 1, _LEVEL_SIZE // 4, 4))
    np.concatenate([rises[..., None, :], *stages], axis=2, out=table)
    return table.reshape(group_count, (_PATCH_COUNT + 1) * _LEVEL_SIZE)


@inlined
def _evaluate_cubic(entry: Pointer, stride: int, t: Vector) -> Vector:
    value = load_four(entry, 3 * stride) * t + load_four(entry, 2 * stride)
    return (value * t + load_four(entry, stride)) * t + load_four(entry, 0)


@subroutine
def _locate_cells(
    y: Pointer, log_means: Pointer, positions: Pointer, patches: Pointer, entries: Pointer, size: int
) -> int:
    """Returns the number of zeros."""
    zero_count = 0
    for i in range(size):
        position = (log_means[i] - _MIN_LOG_MEAN) * _PATCHES_PER_UNIT
        is_inside = (position >= 0) & (position < _PATCH_COUNT) & (y[i] < _COUNT_LIMIT)
        patch = np.floor(position)
        entry = y[i] * _PATCH_COUNT + patch if is_inside else float(_COUNT_LIMIT * _PATCH_COUNT)
        positions[i] = position - patch - 0.5 if is_inside else 0.0
        patches[i], entries[i] = np.int32(patch if is_inside else 0.0), np.int32(entry * _ATOM_SIZE)
        zero_count += y[i] == 0
    return zero_count


@subroutine
def _sum_tails(table: Pointer, y: Pointer, patches: Pointer, positions: Pointer, out: Pointer, size: int) -> None:
    """`out` gets the expected and then the observed counts above four quantiles."""
    expected = observed = zero = splat_four(0.0)
    for i in range(size):
        entry, t = get_pointer(table, patches[i] * _LEVEL_SIZE), splat_four(positions[i])
        stage = get_pointer(entry, 4 + mask_less(load_four(entry, 0), t) * _STAGE_SIZE)
        expected = expected + _evaluate_cubic(stage, 4, t)
        observed = observed + select_if_less(load_four(stage, 16), splat_four(y[i]), splat_four(1.0), zero)
    store(out, 0, expected)
    store(out, 4, observed)


@subroutine
def _sum_zero_probabilities(table: Pointer, patches: Pointer, positions: Pointer, size: int) -> float:
    for i in range(size, size + -size % 4):
        patches[i], positions[i] = _PATCH_COUNT, 0.0
    total = splat_four(0.0)
    for i in range(0, size, 4):
        a, b = load_four(table, 4 * patches[i]), load_four(table, 4 * patches[i + 1])
        c, d = load_four(table, 4 * patches[i + 2]), load_four(table, 4 * patches[i + 3])
        total = total + evaluate_four_cubics(a, b, c, d, load_four(positions, i))
    return sum_lanes(total)


@subroutine
def _fill_intervals(steps: Pointer, below: Pointer, plane_size: int, size: int) -> None:
    masses, above = get_pointer(below, plane_size), get_pointer(below, 2 * plane_size)
    for i in range(size):
        masses[i] = mass = 1 / steps[4 * i + _GAIN]
        below[i], rest = -steps[4 * i + _INTERCEPT] * mass, 1 + (steps[4 * i + _INTERCEPT] - 1) * mass
        above[i] = rest if rest > 0 else 0.0


@kernel
def _add_cells(
    y: FloatArray, log_means: FloatArray, atom_table: FloatArray, zero_table: FloatArray, level_table: FloatArray,
    sums: FloatArray, above: FloatArray, expected: FloatArray, ramps: FloatArray, largest: FloatArray,
    moments: MomentArray, zero_counts: FloatArray, intervals: FloatArray, missed_rows: IntArray,
    missed_counts: IntArray,
) -> None:  # fmt: skip
    """`intervals` gets P(Y < y), P(Y = y) and P(Y > y), unless it is empty."""
    steps, bins = allocate_scratch(_CHUNK_LANES, np.float64), allocate_scratch(_CHUNK_LANES, np.int32)
    cell_moments, lanes = allocate_scratch(_CHUNK_LANES, np.float32), allocate_scratch(12, np.float64)
    patches, entries = allocate_scratch(CHUNK_SIZE, np.int32), allocate_scratch(CHUNK_SIZE, np.int32)
    positions, width, table = allocate_scratch(CHUNK_SIZE, np.float64), y.shape[1], get_pointer(atom_table, 0)
    for b in range(len(y)):
        ramp, totals, maximum, missed_count = get_row(ramps, b, 0), get_row(sums, b, 0), largest[b], 0
        for first in range(0, width, CHUNK_SIZE):
            size, counts, etas = min(CHUNK_SIZE, width - first), get_row(y, b, first), get_row(log_means, b, first)
            zero_count = _locate_cells(counts, etas, positions, patches, entries, size)
            total = square_total = splat_four(0.0)
            maxima, minima = splat_four(maximum), splat_four(1.0)
            for i in range(size):
                entry, t = get_pointer(table, entries[i]), splat_four(positions[i])
                moment, step = _evaluate_cubic(entry, 8, t), _evaluate_cubic(get_pointer(entry, 4), 8, t)
                total, square_total = total + moment, square_total + moment * moment
                maxima, minima = (
                    select_if_less(maxima, moment, moment, maxima),
                    select_if_less(step, minima, step, minima),
                )
                store(cell_moments, 2 * i, moment)  # the next cell overwrites the last two
                store(steps, 4 * i, step)
                store(bins, 4 * i, step)
            store(lanes, 0, total)
            store(lanes, 4, square_total)
            for k in range(6):
                totals[k + 1] += lanes[k]
            store(lanes, 0, maxima)
            store(lanes, 4, minima)
            has_misses = lanes[4 + _GAIN] == 0
            maximum = maximum if has_misses else lanes[0]
            for i in range(size if has_misses else 0):
                if steps[4 * i + _GAIN] == 0:  # its ramp adds nothing to the bin of excluded cells
                    get_row(missed_rows, b, 0)[missed_count], patches[i] = first + i, _PATCH_COUNT
                    missed_count, bins[4 * i + _END] = missed_count + 1, BIN_COUNT - 1
                else:
                    store(lanes, 0, _evaluate_cubic(get_pointer(table, entries[i]), 8, splat_four(positions[i])))
                    maximum = max(maximum, lanes[0])
            means, squares = get_pointer(moments, b * width + first), get_pointer(moments, y.size + b * width + first)
            for i in range(size):
                means[i], squares[i] = cell_moments[2 * i], cell_moments[2 * i + 1] - ONE
            for i in range(size):
                pair, start, end = load_two(steps, 4 * i), 2 * bins[4 * i + _START], 2 * bins[4 * i + _END]
                store(ramp, start, load_two(ramp, start) + pair)
                store(ramp, end, load_two(ramp, end) + (load_two(_UNIT_STEP, 0) - pair))
                prefetch(etas if i & 1 else counts, CHUNK_SIZE + i)
            for k in range(above.shape[1]):
                if k % 4 == 0:
                    _sum_tails(get_row(level_table, k // 4, 0), counts, patches, positions, lanes, size)
                get_row(expected, b, 0)[k] += lanes[k % 4]
                get_row(above, b, 0)[k] += lanes[k % 4 + 4]
                keep_scalar()
            get_row(zero_counts, 0, b)[0] += zero_count
            get_row(zero_counts, 1, b)[0] += _sum_zero_probabilities(
                get_pointer(zero_table, 0), patches, positions, size
            )
            if intervals.size:
                _fill_intervals(steps, get_pointer(intervals, b * width + first), y.size, size)
        totals[0] += width - missed_count
        largest[b], missed_counts[b] = maximum, missed_count
