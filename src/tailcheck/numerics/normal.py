"""Normal quantiles, densities and tails in SIMD, for the edges of atoms. Each is a polynomial on small patches.

A quantile's patch is an eighth of a binary octave of the smaller tail, so the tail's own bits find it.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from .arrays import FloatArray
from .jit import (
    CHUNK_SIZE,
    Pointer,
    allocate_scratch,
    get_pointer,
    inlined,
    keep_scalar,
    reinterpret_as_bits,
    reinterpret_as_float,
    subroutine,
)
from .simd import evaluate_four_cubics, load_eight, load_four, reduce_to_four, store

_MIN_TAIL, _MAX_TAIL = 1e-20, 0.55
_ORDER = 8  # coefficients of a polynomial
_PATCH_SHIFT, _HALF_WIDTH = np.uint64(49), 1 / 16  # the bits that vary in a patch, and its half in units of its octave
_POSITION_MASK, _ONE_BITS = np.uint64(2**49 - 1), np.float64(1).view(np.uint64)
_FIRST_PATCH, _LAST_PATCH = np.array([_MIN_TAIL, _MAX_TAIL]).view(np.uint64) >> _PATCH_SHIFT
_PATCH_SIZE = np.uint64(2 * _ORDER)
_MAX_SCORE, _PATCHES_PER_SCORE = 10, 16  # of the tails
_NODES = chebyshev.chebpts1(_ORDER)


def _fit_polynomials(values: FloatArray, half_width: float) -> FloatArray:
    """The flat coefficients on ±`half_width`, from the `values` at `_NODES` on the last axis."""
    coefficients = np.linalg.solve(np.vander(_NODES, increasing=True), values.reshape(-1, _ORDER).T).T
    return np.ravel(coefficients / half_width ** np.arange(_ORDER))


def _fit_quantile_patches() -> FloatArray:
    """The coefficients of each patch's quantile, and then of its density."""
    edges = (np.arange(_FIRST_PATCH, _LAST_PATCH + 2, dtype=np.uint64) << _PATCH_SHIFT).view(float)[:, None]
    quantiles = special.ndtri(edges[:-1] + np.diff(edges, axis=0) * (_NODES + 1) / 2)
    return _fit_polynomials(np.hstack([quantiles, np.exp(-0.5 * quantiles**2) / math.sqrt(2 * math.pi)]), _HALF_WIDTH)


def _fit_tail_patches() -> FloatArray:
    """The last patch, from `_MAX_SCORE` on, is 0."""
    positions = np.arange(_MAX_SCORE * _PATCHES_PER_SCORE)[:, None] + (_NODES + 1) / 2
    return np.append(_fit_polynomials(special.ndtr(-positions / _PATCHES_PER_SCORE), 0.5), np.zeros(_ORDER))


_QUANTILE_PATCHES, _TAIL_PATCHES = _fit_quantile_patches(), _fit_tail_patches()


@subroutine
def _evaluate_patches(patches: Pointer, slots: Pointer, x: Pointer, fourth: Pointer, size: int, out: Pointer) -> None:
    """`fourth` is x**4. All but `patches` are padded to a multiple of 4."""
    for i in range(size, size + -size % 4):
        slots[i], x[i], fourth[i] = 0, 0.0, 0.0
        keep_scalar()
    for i in range(0, size, 4):
        a = reduce_to_four(load_eight(patches, slots[i]), fourth[i])
        b = reduce_to_four(load_eight(patches, slots[i + 1]), fourth[i + 1])
        c = reduce_to_four(load_eight(patches, slots[i + 2]), fourth[i + 2])
        d = reduce_to_four(load_eight(patches, slots[i + 3]), fourth[i + 3])
        store(out, i, evaluate_four_cubics(a, b, c, d, load_four(x, i)))


@subroutine
def compute_smaller_tails(scores: Pointer, size: int, out: Pointer) -> None:
    """P(Z > |score|) to a relative 1e-10 and an absolute 1e-15, or 0 below 1e-23. `out` is a chunk of scratch."""
    x, fourth = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    slots = allocate_scratch(CHUNK_SIZE, np.uint64)
    for i in range(size):
        position = (_MAX_SCORE if abs(scores[i]) > _MAX_SCORE else abs(scores[i])) * _PATCHES_PER_SCORE
        whole = np.floor(position if position > 0 else 0.0)
        x[i] = offset = position - whole - 0.5
        slots[i], fourth[i] = np.int32(whole * _ORDER), (offset * offset) * (offset * offset)
    _evaluate_patches(get_pointer(_TAIL_PATCHES, 0), slots, x, fourth, size, out)


@subroutine
def compute_quantiles_and_densities(
    lower_tail: Pointer, upper_tail: Pointer, size: int, quantiles: Pointer, densities: Pointer, has_densities: np.bool_
) -> None:
    """From both tails, to 1e-12. Tails are clamped to at least 1e-20. An output may replace a tail."""
    x, fourth = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    signs, values = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    slots = allocate_scratch(CHUNK_SIZE, np.uint64)
    for start in range(0, size, CHUNK_SIZE):
        count, low, high = min(CHUNK_SIZE, size - start), get_pointer(lower_tail, start), get_pointer(upper_tail, start)
        for i in range(count):
            tail = low[i] if low[i] < high[i] else high[i]
            tail = tail if tail > _MIN_TAIL else _MIN_TAIL
            bits = reinterpret_as_bits(tail if tail < _MAX_TAIL else _MAX_TAIL)
            x[i] = position = reinterpret_as_float((bits & _POSITION_MASK) | _ONE_BITS) - (1 + _HALF_WIDTH)
            fourth[i] = (position * position) * (position * position)
            slots[i] = ((bits >> _PATCH_SHIFT) - _FIRST_PATCH) * _PATCH_SIZE
            signs[i] = 1.0 if low[i] < high[i] else -1.0 if low[i] >= high[i] else math.nan
        for k in range(2 if has_densities else 1):
            _evaluate_patches(get_pointer(_QUANTILE_PATCHES, k * _ORDER), slots, x, fourth, count, values)
            out = get_pointer(densities if k else quantiles, start)
            for i in range(count):
                out[i] = values[i] * (1.0 if k else signs[i])
            keep_scalar()


@inlined
def compute_normal_quantiles(lower_tail: Pointer, upper_tail: Pointer, size: int, out: Pointer) -> None:
    compute_quantiles_and_densities(lower_tail, upper_tail, size, out, out, np.bool_(False))
