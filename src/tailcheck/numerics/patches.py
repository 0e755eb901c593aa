"""Piecewise polynomials in one coordinate per cell and a few constants per replicate, in single precision.

A cell belongs to a series, which has a patch for each unit of the coordinate that its cells can reach. A patch has
several outputs: the first is needed by cell, and the others as sums. The constants run from -1 to 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import cast

import numpy as np
from numpy.polynomial import chebyshev

from .arrays import FloatArray, IntArray, SingleArray
from .jit import CHUNK_SIZE, Pointer, allocate_scratch, get_pointer, get_row, inlined, keep_scalar, reduction_kernel
from .numba_extensions import create_shuffle, create_vector_load, create_vector_splat
from .patch_layout import PatchLayout
from .products import allocate_column_store, combine_columns
from .simd import Vector, store
from .single import ONE, vectorize_singles

# From the series of some patches, their coordinates as (patch, node) and the constants as (point, constant), to the
# values as (output, point, patch, node).
type PatchFunction = Callable[[IntArray, FloatArray, FloatArray], FloatArray]
type NodeCache = dict[tuple[int, bytes, bytes], FloatArray]

_MIN_ORDER, _MAX_ORDER, _MAX_CONSTANT_ORDER = 8, 16, 24
# For the root sum of squares of the last Chebyshev coefficients, and of the dropped ones, where outputs are about 1.
_LAST_TOLERANCE, _DROPPED_TOLERANCE = 4e-7, 1e-7
_PILOT_PATCH_COUNT, _MIN_PILOTED_NODES = 16, 30_000

# A vector holds four coefficients of each of two outputs.
_load, _splat = create_vector_load(32), create_vector_splat(32)
_take_even, _take_odd = create_shuffle(0, 2, 8, 10, 4, 6, 12, 14), create_shuffle(1, 3, 9, 11, 5, 7, 13, 15)
_repeat_first_pair, _repeat_second_pair = create_shuffle(0, 0, 1, 1, 0, 0, 1, 1), create_shuffle(2, 2, 3, 3, 2, 2, 3, 3)
_repeat_four = create_shuffle(0, 1, 2, 3, 0, 1, 2, 3)
_ZERO, _SCRATCH_SIZE = np.float32(0), CHUNK_SIZE + 16


@dataclass(frozen=True)
class Patches:
    # A row per term. It runs over the patches, then pairs of outputs, then their vectors.
    coefficients: SingleArray
    shape: tuple[int, int, int]  # the numbers of those
    degrees: IntArray  # (term, constant): a term is a product of Chebyshev polynomials of the constants
    layout: PatchLayout

    @property
    def size(self) -> int:
        return 8 * math.prod(self.shape)

    def evaluate_terms(self, constants: FloatArray) -> FloatArray:
        """As (replicate, term)."""
        terms = np.ones((len(constants), len(self.degrees)))
        for values, degrees in zip(constants.T, self.degrees.T, strict=True):
            terms *= np.cos(np.arccos(values.clip(-1, 1))[:, None] * np.arange(degrees.max() + 1)).take(degrees, axis=1)
        return terms

    def fold_terms(self, terms: FloatArray) -> SingleArray:
        """The polynomials in the coordinate alone, for each replicate."""
        return combine_columns(self.coefficients, 0, self.size, terms)

    def add_outputs(
        self, folded: SingleArray, replicates: IntArray, first_row: int, changes: SingleArray, out: SingleArray,
        sums: FloatArray,
    ) -> None:  # fmt: skip
        """Evaluate a tile of the layout's cells after `changes` of their coordinates.

        `out` gains the first output. `sums` gains the number of cells that moved too far, and the other outputs.
        """
        cells = self.layout.patches, self.layout.positions, np.float32(self.layout.reach)
        _add_outputs(folded, self.shape[2], replicates, first_row, *cells, changes, out, sums)


@cache
def _compute_transforms(order: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The nodes, the map from values there to Chebyshev coefficients, and from those to powers of the position."""
    nodes = chebyshev.chebpts1(order)
    to_powers = np.array([np.pad(chebyshev.cheb2poly(row), (0, order - 1 - k)) for k, row in enumerate(np.eye(order))])
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, order - 1)).T.astype(float)
    return nodes, to_series, to_powers * 2.0 ** np.arange(order)


def fit_patches(
    function: PatchFunction, layout: PatchLayout, scales: FloatArray, max_node_count: float
) -> Patches | None:
    """None if the series do not converge within `max_node_count` evaluations.

    `scales` has the size of each output, and there is one constant for each but the first.
    """
    orders, patch_count = np.append(np.full(scales.size - 1, _MIN_ORDER), 12), layout.weights.size
    selections = [(np.arange(patch_count), layout.weights)]
    if patch_count * orders.prod() > _MIN_PILOTED_NODES:  # a few patches find the orders, or fail, quickly
        chances = np.sqrt(layout.weights) / np.sqrt(layout.weights).sum()  # rare patches have the larger errors
        drawn = chances.cumsum().searchsorted((np.arange(_PILOT_PATCH_COUNT) + 0.5) / _PILOT_PATCH_COUNT)
        selections.insert(0, (drawn, layout.weights[drawn] / chances[drawn] / drawn.size))
    while (
        orders[-1] <= _MAX_ORDER
        and orders.max() <= _MAX_CONSTANT_ORDER
        and patch_count * orders.prod() <= max_node_count
    ):
        indices, weights = selections[0]
        degrees = np.array(list(np.ndindex(*orders[:-1])), int)
        series = _compute_series(function, layout.series[indices], layout.centres[indices], orders, degrees)
        squares = ((weights @ np.abs(series)) / scales[:, None, None]).max(axis=0) ** 2  # by term and degree
        if not np.isfinite(squares).all():
            return None
        by_degree = [np.bincount(column, squares.sum(axis=1)) for column in degrees.T] + [squares.sum(axis=0)]
        if (increments := np.array([_estimate_missing_order(np.sqrt(values)) for values in by_degree])).any():
            orders += increments + increments % 2
        elif len(selections) == 1:
            return _pack_series(series, squares, degrees, layout)
        else:
            del selections[0]
            orders = np.array([_find_sufficient_order(np.sqrt(values)) for values in by_degree])
    return None


def evaluate_once(
    function: PatchFunction, cache: NodeCache, series: IntArray, coordinates: FloatArray, points: FloatArray
) -> FloatArray:
    """`function`, for the patches that `cache` lacks. A value must not depend on the other patches of its call."""
    point_key = points.tobytes()
    keys = [(number, nodes.tobytes(), point_key) for number, nodes in zip(series.tolist(), coordinates, strict=True)]
    if missing := [index for index, key in enumerate(keys) if key not in cache]:
        values = function(series[missing], coordinates[missing], points)
        cache.update((keys[index], values[:, :, k]) for k, index in enumerate(missing))
    return np.stack([cache[key] for key in keys], axis=2)


def _estimate_missing_order(sizes: FloatArray) -> int:
    """How many more coefficients it takes for the last to meet the tolerance, if they decay geometrically."""
    last = max(sizes[-1], sizes[-2] / 8)  # every other coefficient of a symmetric function is 0
    if last <= _LAST_TOLERANCE:
        return 0
    decay = math.log(sizes[-4] / last + 1) / 3
    return min(math.ceil(math.log(last / _LAST_TOLERANCE) / max(decay, 0.01)), 4)


def _find_sufficient_order(sizes: FloatArray) -> int:
    """The fewest coefficients that meet the tolerance with a margin, or else all."""
    return next((k for k in range(6, sizes.size) if not _estimate_missing_order(3 * sizes[:k])), sizes.size)


def _compute_series(
    function: PatchFunction, series: IntArray, centres: FloatArray, orders: IntArray, degrees: IntArray
) -> FloatArray:
    """Chebyshev coefficients as (output, term, patch, degree of the coordinate)."""
    transforms, points = [_compute_transforms(order) for order in orders.tolist()], np.empty(degrees.shape)
    for k, (nodes, _, _) in enumerate(transforms[:-1]):
        points[:, k] = nodes[degrees[:, k]]
    values = function(series, centres[:, None] + transforms[-1][0] / 2, points)
    result = values.reshape(-1, orders[-1]) @ transforms[-1][1]
    for k, (_, to_series, _) in enumerate(transforms[:-1]):
        result = to_series.T @ result.reshape(len(values) * orders[:k].prod(), orders[k], -1)
    return result.reshape(values.shape)


def _pack_series(series: FloatArray, squares: FloatArray, degrees: IntArray, layout: PatchLayout) -> Patches:
    ranking = np.argsort(squares.sum(axis=1))
    is_kept = np.cumsum(squares.sum(axis=1)[ranking]) > _DROPPED_TOLERANCE**2
    terms = np.append(ranking[:-1][is_kept[:-1]], ranking[-1])  # the smallest are added first
    order = next(k for k in range(_MIN_ORDER, _MAX_ORDER + 1, 4) if squares[:, k:].sum() < _DROPPED_TOLERANCE**2)
    output_count, _, patch_count, fitted_order = series.shape
    shape = patch_count + 1, -(-output_count // 2), order // 4
    powers = np.zeros((2 * shape[1], terms.size, shape[0], order), np.float32)
    powers[:output_count, :, 1:] = series[:, terms, :, :order] @ _compute_transforms(order)[2][:fitted_order]
    powers = powers.reshape(shape[1], 2, terms.size, shape[0], shape[2], 4).transpose(2, 3, 0, 4, 1, 5)
    coefficients = allocate_column_store(terms.size, powers[0].size, np.float32)
    coefficients[:, : powers[0].size] = powers.reshape(terms.size, -1)
    return Patches(cast(SingleArray, coefficients), shape, degrees[terms], layout)


@inlined
def _reduce_to_cubics(source: Pointer, offsets: Pointer, fourth: Pointer, i: int, vector_count: int) -> Vector:
    """Horner's scheme in the fourth power leaves a cubic of each of two outputs."""
    vectors, power = get_pointer(source, offsets[i]), _splat(fourth[i])
    total: Vector = _load(vectors, 8 * vector_count - 8)
    for k in range(2, vector_count + 1):
        total = total * power + _load(vectors, 8 * (vector_count - k))
    return total


@inlined
def _evaluate_pair(
    source: Pointer, offsets: Pointer, x: Pointer, fourth: Pointer, size: int, vector_count: int, out: Pointer
) -> Vector:
    """Store the first output, and return the sums of both, in four lanes each."""
    total: Vector = _splat(_ZERO)
    for i in range(0, size, 4):
        a = _reduce_to_cubics(source, offsets, fourth, i, vector_count)
        b = _reduce_to_cubics(source, offsets, fourth, i + 1, vector_count)
        c = _reduce_to_cubics(source, offsets, fourth, i + 2, vector_count)
        d = _reduce_to_cubics(source, offsets, fourth, i + 3, vector_count)
        linear = _load(x, i)
        first = _take_odd(a, b) * _repeat_first_pair(linear, linear) + _take_even(a, b)
        second = _take_odd(c, d) * _repeat_second_pair(linear, linear) + _take_even(c, d)
        linear = _repeat_four(linear, linear)
        values = _take_odd(first, second) * (linear * linear) + _take_even(first, second)
        store(out, i, values)  # the next step overwrites the second output
        total = total + values
        keep_scalar()
    return total


@reduction_kernel
def _add_outputs(
    folded: SingleArray, vector_count: int, replicates: IntArray, first_row: int, patches: IntArray,
    positions: SingleArray, reach: np.float32, changes: SingleArray, out: SingleArray, sums: FloatArray,
) -> None:  # fmt: skip
    (replicate_count, row_count), output_count = out.shape, sums.shape[1]
    x, fourth = allocate_scratch(_SCRATCH_SIZE, np.float32), allocate_scratch(_SCRATCH_SIZE, np.float32)
    offsets, values = allocate_scratch(_SCRATCH_SIZE, np.int32), allocate_scratch(_SCRATCH_SIZE, np.float32)
    stride = np.int32((output_count + 1) // 2 * vector_count * 8)
    for b in range(replicate_count):
        totals = get_row(sums, b, 0)
        for start in range(0, row_count, CHUNK_SIZE):
            size, outside_count, row = min(CHUNK_SIZE, row_count - start), _ZERO, first_row + start
            patch, position = get_row(patches, replicates[b], row), get_row(positions, replicates[b], row)
            change, target = get_row(changes, b, start), get_row(out, b, start)
            for i in range(size):
                moved = position[i] + change[i]
                whole = np.rint(moved)
                is_inside = abs(whole) <= reach
                x[i] = value = moved - whole if is_inside else _ZERO
                fourth[i] = (value * value) * (value * value)
                shift = np.int32(whole if is_inside & (patch[i] > 0) else _ZERO)
                offsets[i] = np.int32(np.int32(patch[i] + shift) * stride)
                outside_count += _ZERO if is_inside else ONE
                vectorize_singles()
            totals[0] += outside_count
            for i in range(size, size + 8):
                x[i], fourth[i], offsets[i] = _ZERO, _ZERO, 0
            for j in range(0, output_count, 2):
                source = get_row(folded, b, 4 * j * vector_count)
                if vector_count == 2:
                    total = _evaluate_pair(source, offsets, x, fourth, size, 2, values)
                elif vector_count == 3:
                    total = _evaluate_pair(source, offsets, x, fourth, size, 3, values)
                else:
                    total = _evaluate_pair(source, offsets, x, fourth, size, 4, values)
                for i in range(0 if j else size):
                    target[i] += values[i]
                    vectorize_singles()
                store(values, 0, total)
                for k in range(max(j, 1), min(j + 2, output_count)):
                    lanes = get_pointer(values, 4 * (k - j))
                    totals[k] += (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
                    keep_scalar()
