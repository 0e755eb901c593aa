"""Normal, gamma and inverse Gaussian draws, each a pure function of its cell's seed."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import jit, single
from .arrays import FloatArray, IntArray, SingleArray, allocate_aligned, as_tile
from .jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    kernel,
    subroutine,
    unroll_iterations,
)
from .simd import WIDTH, count_lanes, count_trailing_zeros, load, mask_less, splat, vectorize_once
from .single import ONE, Single, vectorize_singles
from .splitmix import derive_seed

type _Draws = NDArray[Any]  # doubles or singles

_STACK_SIZE = _CONSTANT_COUNT = 2 * CHUNK_SIZE
_PADDED_SIZE = CHUNK_SIZE + WIDTH
_STEP, _SHIFT = 0, CHUNK_SIZE  # where each constant of a chunk's shapes starts
_ZERO, _HALF, _MINUS_TWO, _TWELFTH = np.float32(0), np.float32(0.5), np.float32(-2), np.float32(1 / 12)
_HIGH_UNIT, _LOW_UNIT, _ANGLE_UNIT = np.float32(2.0**-31), np.float32(2.0**-44), np.float32(2.0**-19)
_DITHER, _MIN_UNIT = np.float32(2.0**-24), np.float32(1e-37)
_THREE, _NINE, _TWO_THIRDS, _MINUS_THIRD = np.float32(3), np.float32(9), np.float32(2 / 3), np.float32(-1 / 3)
_MIN_SLACK: Single = np.float32(1e-37)
_MAX_SINGLE, _MAX_SMALL_SHAPE = 1e37, 1 - 2.0**-25  # the doubles below this are below 1 as singles too
_MAX_RELATIVE_VARIANCE = 1e24  # beyond it, a drawn inverse Gaussian is proportional to one over that variance
# sin(pi a / 2) / a as a polynomial in a**2.
_sine_series = jit.economize_series(
    [(-1) ** k * (math.pi / 2) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10)], 1.0, 6
)


@inlined
def _convert_to_single_uniform(seed: np.uint64) -> Single:
    """A fresh seed's 44 high bits as a number above 0 and at most 1."""
    high, low = np.int32(seed >> np.uint64(33)), np.int32(seed >> np.uint64(20)) & 0x1FFF
    return np.float32(high) * _HIGH_UNIT + (np.float32(np.int32(low)) + _HALF) * _LOW_UNIT


@inlined
def _compute_normal_factors(seed: np.uint64) -> tuple[Single, Single]:
    """Box and Muller's method, with 44 bits of a seed for the radius and 20 for the sine.

    Both are right to a relative 2e-7, up to 7.9 standard deviations.
    """
    uniform = _convert_to_single_uniform(seed)
    angle: Single = (np.float32(np.int32((np.int32(seed) & 0xFFFFF) - 0x80000)) + _HALF) * _ANGLE_UNIT
    return math.sqrt(_MINUS_TWO * single.log(uniform)), angle * _sine_series(angle * angle)


@inlined
def _derive_uniform(seed: np.uint64) -> Single:
    """A 31-bit uniform to use beside the seed's normal, for less than a new hash would cost.

    It is a golden-ratio rotation by the seed's low half, whose bits are beyond the normal's fourth digit.
    """
    return (np.float32(np.int32((np.int32(seed) * -1640531527) & 0x7FFFFFFF)) + _HALF) * _HIGH_UNIT


@inlined
def _store_draw(out: Pointer, index: int, value: Single, uniform: Single) -> None:
    """A double gets random digits beyond those of `value`, so that draws do not tie."""
    if count_lanes(out) == WIDTH:
        out[index] = np.float64(value) + np.float64(value * uniform * _DITHER)
    else:
        out[index] = value


@kernel
def _fill_normals(seeds: IntArray, out: FloatArray) -> None:
    source, target = get_pointer(seeds, 0), get_pointer(out, 0)
    for i in range(seeds.size):
        radius, sine = _compute_normal_factors(source[i])
        target[i] = np.float64(radius) * np.float64(sine)  # in double precision, so that draws do not tie
        vectorize_singles()


@subroutine
def _compute_gamma_constants(shapes: Pointer, units: Pointer, count: int, constants: Pointer) -> int:
    """A shape below 1 is drawn at shape + 1, times a power of a uniform. Returns how many there are."""
    small_count: Any = 0
    for i in range(count):
        shape = np.float32(_MAX_SINGLE if shapes[i] > _MAX_SINGLE else shapes[i])
        unit = np.float32(_MAX_SINGLE if units[i] > _MAX_SINGLE else units[i])
        excess = _TWO_THIRDS if shape < ONE else _MINUS_THIRD
        constants[_STEP + i] = ONE / math.sqrt(_NINE * (shape + excess))
        constants[_SHIFT + i] = (np.float32(shapes[i] - units[i]) + excess) / (unit if unit > _MIN_UNIT else _MIN_UNIT)
        small_count += shape < ONE
        vectorize_singles()
    for i in range(count):
        constants[_SHIFT + i] = single.log1p(constants[_SHIFT + i])
        vectorize_singles()
    return int(small_count)


@subroutine
def _propose_gammas(seeds: Pointer, count: int, constants: Pointer, out: Pointer, rejected: Pointer) -> int:
    """One round of Marsaglia and Tsang's method. Returns how many indices it lists as `rejected`."""
    normals, slack = allocate_scratch(CHUNK_SIZE, np.float32), allocate_scratch(CHUNK_SIZE, np.float32)
    scores, steps = allocate_scratch(_PADDED_SIZE, np.float64), allocate_scratch(_PADDED_SIZE, np.float64)
    margins, width = allocate_scratch(_PADDED_SIZE, np.float64), count_lanes(slack)
    for i in range(count):
        radius, sine = _compute_normal_factors(seeds[i])
        normals[i], slack[i] = radius * sine, _derive_uniform(seeds[i])
        vectorize_singles()
    for i in range(count):
        # With t = z * step, the log of the acceptance probability is at least -(t z)**2 / (12 min(1 + t, 1)).
        t, margin = normals[i] * constants[_STEP + i], slack[i]
        gap = t * normals[i]
        slack[i] = margin + margin * (t if t < _ZERO else _ZERO) - gap * gap * _TWELFTH
        _store_draw(out, i, _THREE * single.log1p(t) + constants[_SHIFT + i], margin)
        vectorize_singles()
    doubtful_count = rejected_count = 0
    for start in range(0, count, 64):
        mask = 0
        for k in range(0, 64, width):
            mask |= mask_less(load(slack, start + k), splat(_MIN_SLACK)) << k
        while mask and start + count_trailing_zeros(mask) < count:
            i, k, mask = start + count_trailing_zeros(mask), doubtful_count, mask & (mask - 1)
            rejected[k], scores[k], steps[k], margins[k] = (
                i,
                normals[i],
                constants[_STEP + i],
                _derive_uniform(seeds[i]),
            )
            doubtful_count += 1
    for k in range(doubtful_count, doubtful_count + WIDTH):
        scores[k] = steps[k] = margins[k] = 0.5
    for k in range(doubtful_count + -doubtful_count % WIDTH):
        z, step = scores[k], steps[k]
        root = 1 + z * step
        bound = 0.5 * z * z + (1 - root * root * root + 3 * jit.log(root)) / (9 * step * step)
        margins[k] = bound - jit.log(1.0 - margins[k]) if root > 1e-6 else 0.0
        vectorize_once()
    for k in range(doubtful_count):
        rejected[rejected_count] = rejected[k]
        rejected_count += not margins[k] > 0
        keep_scalar()
    return rejected_count


@subroutine
def _add_uniform_powers(seeds: Pointer, shapes: Pointer, count: int, is_gathered: bool, out: Pointer) -> None:
    """Turn the log draws at shape + 1 into ones at the shape, where that is below 1."""
    indices, small_seeds = allocate_scratch(CHUNK_SIZE, np.int32), allocate_scratch(CHUNK_SIZE, np.uint64)
    logs, small_count = allocate_scratch(CHUNK_SIZE, np.float32), 0
    for i in range(count if is_gathered else 0):
        indices[small_count], small_seeds[small_count] = i, seeds[i]
        small_count += shapes[i] < _MAX_SMALL_SHAPE
        unroll_iterations()
    source = small_seeds if is_gathered else seeds
    for k in range(small_count + -small_count % (4 * WIDTH) if is_gathered else count):  # whole registers
        logs[k] = single.log(_convert_to_single_uniform(derive_seed(source[k], 1))) - _MIN_SLACK  # never 0
        vectorize_singles()
    for k in range(small_count):
        out[indices[k]] += np.float64(logs[k]) / shapes[indices[k]]
        keep_scalar()
    for i in range(0 if is_gathered else count):
        out[i] += np.float64(logs[i]) / shapes[i] if shapes[i] < _MAX_SMALL_SHAPE else 0.0


@subroutine
def _skip_zero_shapes(shapes: Pointer, count: int, out: Pointer, indices: Pointer) -> int:
    """If most shapes are 0, fill `out` with -inf, and list and count the others. Otherwise -1."""
    positive_count = 0
    for i in range(count):
        positive_count += shapes[i] > 0
    if 2 * positive_count > count:
        return -1
    positive_count = 0
    for i in range(count):
        out[i], indices[positive_count] = -np.inf, i
        positive_count += shapes[i] > 0
        keep_scalar()
    return positive_count


@kernel
def _fill_log_gammas(seeds: IntArray, shapes: FloatArray, units: FloatArray, retried: _Draws, out: _Draws) -> None:
    """Rejected cells wait in a stack, so that their next round also fills the registers."""
    (replicate_count, row_count), flat_out = out.shape, get_pointer(out, 0)
    stack_seeds, stack_shapes = allocate_scratch(_STACK_SIZE, np.uint64), allocate_scratch(_STACK_SIZE, np.float64)
    stack_cells, stack_units = allocate_scratch(_STACK_SIZE, np.int64), allocate_scratch(_STACK_SIZE, np.float64)
    constants = allocate_scratch(_CONSTANT_COUNT, np.float32)
    pending, is_shared = allocate_scratch(CHUNK_SIZE, np.int64), len(shapes) * len(units) == 1
    start = b = stack_size = small_count = 0
    has_constants = False
    while start < row_count or stack_size:
        is_retry = start >= row_count or stack_size >= CHUNK_SIZE
        count = min(CHUNK_SIZE, stack_size if is_retry else row_count - start)
        first = stack_size = stack_size - count * is_retry
        chunk_seeds = get_pointer(stack_seeds, first) if is_retry else get_row(seeds, b, start)
        chunk_shapes = get_pointer(stack_shapes, first) if is_retry else get_row(shapes, b, start)
        chunk_units = get_pointer(stack_units, first) if is_retry else get_row(units, b, start)
        target = get_pointer(retried, 0) if is_retry else get_row(out, b, start)
        pending_count = -1 if is_retry or is_shared else _skip_zero_shapes(chunk_shapes, count, target, pending)
        is_proposed = pending_count < 0
        if is_proposed:
            if is_retry or not has_constants:
                small_count = _compute_gamma_constants(chunk_shapes, chunk_units, count, constants)
            pending_count = _propose_gammas(chunk_seeds, count, constants, target, pending)
            if small_count:
                _add_uniform_powers(chunk_seeds, chunk_shapes, count, 2 * small_count < count, target)
        for i in range(count * is_retry):
            flat_out[stack_cells[first + i]] = target[i]
            keep_scalar()
        for k in range(pending_count):
            i = pending[k]
            stack_cells[stack_size] = stack_cells[first + i] if is_retry else b * row_count + start + i
            stack_seeds[stack_size] = derive_seed(chunk_seeds[i], 2) if is_proposed else chunk_seeds[i]
            stack_shapes[stack_size], stack_units[stack_size] = chunk_shapes[i], chunk_units[i]
            stack_size += 1
        b += not is_retry
        has_constants = is_shared and not is_retry and b < replicate_count
        if b == replicate_count:
            start, b = start + CHUNK_SIZE, 0


@kernel
def _fill_log_inverse_gaussians(seeds: IntArray, variances: SingleArray, out: _Draws) -> None:
    """Michael, Schucany and Haas's two roots, in a form that is free of cancellation. Their product is 1."""
    normals = allocate_scratch(CHUNK_SIZE, np.float32)
    for b in range(len(out)):
        for start in range(0, out.shape[1], CHUNK_SIZE):
            seed, variance, logs = get_row(seeds, b, start), get_row(variances, b, start), get_row(out, b, start)
            count = min(CHUNK_SIZE, out.shape[1] - start)
            for i in range(count):
                radius, sine = _compute_normal_factors(seed[i])
                normals[i] = radius * sine
                vectorize_singles()
            for i in range(count):
                half, uniform = normals[i] * normals[i] * variance[i] * _HALF, _derive_uniform(seed[i])
                excess = half + math.sqrt(half) * math.sqrt(half - _MINUS_TWO)  # of the larger root over 1
                log = single.log1p(excess)
                _store_draw(logs, i, log if uniform * (excess - _MINUS_TWO) < ONE else -log, uniform)
                vectorize_singles()


def draw_log_inverse_gaussians(seeds: IntArray, variances: ArrayLike, dtype: DTypeLike = float) -> _Draws:
    """Logs of draws with mean 1, for a tile of `seeds`."""
    out, tile = allocate_aligned(seeds.shape, dtype), as_tile(variances, seeds.shape)
    _fill_log_inverse_gaussians(seeds, np.minimum(tile, _MAX_RELATIVE_VARIANCE).astype(np.float32), out)
    if tile.max() > _MAX_RELATIVE_VARIANCE:
        out -= np.log(np.maximum(tile / _MAX_RELATIVE_VARIANCE, 1))
    return out


def draw_normals(seeds: IntArray) -> FloatArray:
    out = allocate_aligned(seeds.shape)
    _fill_normals(seeds, out)
    return out


def draw_log_gammas(
    seeds: IntArray, shapes: ArrayLike, dtype: DTypeLike = float, units: ArrayLike | None = None
) -> _Draws:
    """Logs of gamma draws with mean `shapes / units`, by default 1. The draws themselves underflow at tiny shapes."""
    tile, shapes = np.atleast_2d(seeds), as_tile(shapes, seeds.shape)
    out, units = allocate_aligned(tile.shape, dtype), shapes if units is None else as_tile(units, seeds.shape)
    _fill_log_gammas(tile, shapes, units, np.empty(CHUNK_SIZE, dtype), out)
    return out.reshape(seeds.shape)
