"""Evaluate the polynomial patches of a `Table`."""

import numpy as np

from .arrays import FloatArray, IntArray
from .jit import (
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
from .simd import Vector, evaluate_four_cubics, load_eight, load_four, reduce_to_four, splat_eight, store

ORDER = 8  # coefficients per variable: one SIMD register
FOLDED_COUNT = 2 * CHUNK_SIZE  # patches
_CUBIC_SIZE = 4 * CHUNK_SIZE
_MIN_RUN = 32  # cells with one value of the last of two variables, from which folding it pays


@inlined
def _fold(coefficients: Pointer, stride: int, v: float, square: float, fourth: float) -> Vector:
    """The polynomial in `v` of 8 rows of 8 coefficients that lie `stride` apart. Estrin's order cuts the latency."""
    step = splat_eight(v)
    a = load_eight(coefficients, 0) + step * load_eight(coefficients, stride)
    b = load_eight(coefficients, 2 * stride) + step * load_eight(coefficients, 3 * stride)
    c = load_eight(coefficients, 4 * stride) + step * load_eight(coefficients, 5 * stride)
    d = load_eight(coefficients, 6 * stride) + step * load_eight(coefficients, 7 * stride)
    return (a + splat_eight(square) * b) + splat_eight(fourth) * (c + splat_eight(square) * d)


@subroutine
def _locate(x: Pointer, size: int, axis: Pointer, patch: Pointer, within: Pointer) -> None:
    """Extend each `patch` number by one variable. A value off the grid, or NaN, lands in the grid's border."""
    origin, per_step, count = axis[0], axis[1], axis[2]
    last, stride = count - 1, np.int32(count)
    for i in range(size):
        position = (x[i] - origin) * per_step
        whole = np.floor(position if position > 0 else 0.0)
        whole = whole if whole < last else last
        within[i] = position - whole - 0.5
        patch[i] = np.int32(patch[i] * stride) + np.int32(whole)


@inlined
def _reduce_patch(coefficients: Pointer, slots: Pointer, patch: Pointer, fourth: Pointer, i: int) -> Vector:
    return reduce_to_four(load_eight(coefficients, slots[patch[i]]), fourth[i])


@subroutine
def _evaluate(
    coefficients: Pointer, slots: Pointer, patch: Pointer, x: Pointer, v: Pointer, has_v: bool, size: int, out: Pointer,
    upcoming: tuple[Pointer, Pointer],
) -> None:  # fmt: skip
    """Each cell's patch is first reduced to a cubic in `x`. `size` is a multiple of 4."""
    cubics, fourth = allocate_scratch(_CUBIC_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    v_squares, v_fourths = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    starts = allocate_scratch(CHUNK_SIZE, np.int64)
    for i in range(0, size, 4):
        square = load_four(x, i) * load_four(x, i)
        store(fourth, i, square * square)
    for i in range(0, size if has_v else 0, 4):
        square = load_four(v, i) * load_four(v, i)
        store(v_squares, i, square)
        store(v_fourths, i, square * square)
        starts[i], starts[i + 1] = slots[patch[i]], slots[patch[i + 1]]
        starts[i + 2], starts[i + 3] = slots[patch[i + 2]], slots[patch[i + 3]]
        prefetch(upcoming[i >> 2 & 1], i)
    for i in range(size if has_v else 0):
        in_x = _fold(get_pointer(coefficients, starts[i]), 8, v[i], v_squares[i], v_fourths[i])
        store(cubics, 4 * i, reduce_to_four(in_x, fourth[i]))
    for i in range(0, size if has_v else 0, 4):
        a, b = load_four(cubics, 4 * i), load_four(cubics, 4 * i + 4)
        c, d = load_four(cubics, 4 * i + 8), load_four(cubics, 4 * i + 12)
        store(out, i, evaluate_four_cubics(a, b, c, d, load_four(x, i)))
    for i in range(0, 0 if has_v else size, 4):
        a = _reduce_patch(coefficients, slots, patch, fourth, i)
        b = _reduce_patch(coefficients, slots, patch, fourth, i + 1)
        c = _reduce_patch(coefficients, slots, patch, fourth, i + 2)
        d = _reduce_patch(coefficients, slots, patch, fourth, i + 3)
        store(out, i, evaluate_four_cubics(a, b, c, d, load_four(x, i)))
        prefetch(upcoming[0], i)


@kernel
def look_up(
    first: FloatArray, middle: FloatArray, last: FloatArray, axes: FloatArray, slots: IntArray,
    coefficients: FloatArray, folded_slots: IntArray, folded: FloatArray, out: FloatArray, missed: IntArray,
) -> int:  # fmt: skip
    """Fill `out`. Count the cells whose patch has NaN coefficients, and list them and their patches in `missed`.

    The variables are tiles, and `axes` has the start, patches per unit and patches of each, with the border. `middle`
    is used only with three variables, and `last` with two or three. `slots[patch]` is the index of a patch's first
    coefficient. Where `first` is NaN so is the result, and the cell is not listed.

    `last` often has one value per replicate, and may then have one column. For a run of cells with one such value, it
    is folded into the patches. `folded_slots`, which start at -1, index these; those below `origin` are out of date.
    """
    variable_count, row_count, miss_count = len(axes), out.shape[1], 0
    patch, last_patch = allocate_scratch(CHUNK_SIZE, np.int32), allocate_scratch(1, np.int32)
    x, v = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    w, last_axis = allocate_scratch(1, np.float64), get_row(axes, variable_count - 1, 0)
    last_count, is_narrow, folded_size = int(last_axis[2]), last.shape[1] < row_count, folded.size // FOLDED_COUNT
    patch_slots, run_slots = get_pointer(slots, 0), get_pointer(folded_slots, 0)
    padded_values, origin, end, folded_value = allocate_scratch(CHUNK_SIZE, np.float64), 0, 0, np.nan
    for b in range(len(out)):
        start = 0
        while start < row_count:
            size, lasts = min(CHUNK_SIZE, row_count - start), get_row(last, b, 0 if is_narrow else start)
            run = size if is_narrow else 1
            while variable_count > 1 and run < size and lasts[run] == lasts[0]:
                run += 1
            is_folded = (variable_count == 3) | ((variable_count == 2) & (is_narrow | (run >= _MIN_RUN)))
            size, open_count = run if is_folded else size, variable_count - is_folded
            for i in range(size):
                patch[i] = 0
            for k in range(open_count):
                source = get_row(first, b, start) if k == 0 else get_row(middle, b, start)
                _locate(source, size, get_row(axes, k, 0), patch, v if k else x)
            padded_size = size + -size % 4
            for i in range(size, padded_size):
                patch[i], x[i], v[i] = patch[0], 0.0, 0.0

            if is_folded:
                if (lasts[0] != folded_value) | (end - origin > CHUNK_SIZE * folded_size):
                    folded_value, origin, last_patch[0] = lasts[0], end, 0
                    _locate(lasts, 1, last_axis, last_patch, w)
                low, high = _find_range(patch, size)
                square = w[0] * w[0]
                is_dense = high - low < size  # then the range has fewer patches than there are cells
                for i in range(high - low + 1 if is_dense else size):
                    k = low + i if is_dense else patch[i]
                    if run_slots[k] < origin:
                        source = get_pointer(coefficients, patch_slots[k * last_count + last_patch[0]])
                        for j in range(0, folded_size, 8):
                            store(
                                folded,
                                end - origin + j,
                                _fold(get_pointer(source, j), folded_size, w[0], square, square * square),
                            )
                        run_slots[k], end = end, end + folded_size
            source = get_pointer(folded, -origin) if is_folded else get_pointer(coefficients, 0)
            upcoming = get_row(first, b, start + size), get_row(middle, b, start + size)
            chunk_slots = run_slots if is_folded else patch_slots
            target, chunk_miss_count = get_row(out, b, start), 0
            values = target if size == padded_size else padded_values
            _evaluate(source, chunk_slots, patch, x, v, open_count == 2, padded_size, values, upcoming)
            for i in range(0 if size == padded_size else size):
                target[i] = values[i]
                keep_scalar()
            for i in range(size):
                chunk_miss_count += (values[i] != values[i]) & (x[i] == x[i])
            for i in range(size if chunk_miss_count else 0):
                pair = get_row(missed, miss_count, 0)
                pair[0] = b * row_count + start + i
                pair[1] = patch[i] * last_count + last_patch[0] if is_folded else patch[i]
                miss_count += (values[i] != values[i]) & (x[i] == x[i])
            start += size
    return miss_count


@subroutine
def _find_range(values: Pointer, size: int) -> tuple[int, int]:
    low = high = values[0]
    for i in range(size):
        low, high = values[i] if values[i] < low else low, values[i] if values[i] > high else high
    return low, high
