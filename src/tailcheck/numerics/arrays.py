"""Array types and the helpers that pass arrays to kernels."""

import ctypes
import math
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type FloatArray = NDArray[np.float64]
type SingleArray = NDArray[np.float32]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
type FloatLike = float | FloatArray

_MIN_ALIGNED_SIZE = 2048  # below it, finding the address takes longer than alignment saves
TINY = float(np.finfo(float).tiny)


def ignore_float_errors[F: Callable[..., object]](function: F) -> F:
    """Silence floating-point warnings: logs of 0 and overflow to infinity are valid results here."""
    return np.errstate(all="ignore")(function)


def as_kernel_array(values: ArrayLike, shape: tuple[int, ...] | None = None) -> FloatArray:
    """A writable C-ordered float array of `shape`, so that each kernel compiles for one type only."""
    array = np.asarray(values, dtype=float)
    if (shape is None or array.shape == shape) and array.flags.c_contiguous and array.flags.writeable:
        return array
    result = np.empty(array.shape if shape is None else shape)
    result[...] = array
    return result


@overload
def allocate_aligned(shape: tuple[int, ...], *, zeroed: bool = False) -> FloatArray: ...
@overload
def allocate_aligned[T: np.generic](shape: tuple[int, ...], dtype: type[T], *, zeroed: bool = False) -> NDArray[T]: ...
@overload
def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False) -> NDArray[Any]: ...
def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = float, *, zeroed: bool = False) -> NDArray[np.generic]:
    """An array that starts on a cache line, because a SIMD load across two lines takes twice as long."""
    allocate, size = np.zeros if zeroed else np.empty, math.prod(shape)
    if size < _MIN_ALIGNED_SIZE:
        return allocate(shape, dtype)
    buffer = allocate(size * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, buffer, -ctypes.addressof(ctypes.c_char.from_buffer(buffer)) % 64)


def apply_elementwise(kernel: Callable[..., None], output_count: int, *arguments: ArrayLike) -> FloatArray:
    """Run `kernel(*flat arguments, out)` over broadcast arguments. Outputs are on the first axis."""
    shape = np.broadcast(*arguments).shape
    flat = [as_kernel_array(argument, shape).ravel() for argument in arguments]
    out = np.empty((output_count, flat[0].size))
    kernel(*flat, out)
    return out.reshape((output_count, *shape))


def as_tile(values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """Broadcast `values` as rows for a kernel, which reads row `b % len`: a single row if all are equal.

    Any shape but (replicates, rows) is one long row.
    """
    if len(shape) != 2:
        return as_kernel_array(values, shape).reshape(1, -1)
    array = np.asarray(values, dtype=float)
    array = array.reshape(1, -1) if array.ndim < 2 else array
    return as_kernel_array(array, (len(array), shape[1]))


def as_narrow_tile(values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """`as_tile`, but with one column if `values` have one for each replicate, or one in all."""
    array = np.asarray(values, dtype=float)
    if array.size == 1 or (len(shape) == 2 and array.shape[1:] == (1,)):
        return as_kernel_array(array).reshape(-1, 1)
    return as_tile(array, shape)


def apply_tilewise(kernel: Callable[..., None], *arguments: ArrayLike) -> FloatArray:
    """Run `kernel(*tiled arguments, out)`, without broadcasting the arguments that all replicates share."""
    shape = np.broadcast(*arguments).shape
    tiles = [as_tile(argument, shape) for argument in arguments]
    out = allocate_aligned((max(map(len, tiles)), tiles[0].shape[1]))
    kernel(*tiles, out)
    return out.reshape(shape)


def find_columns(is_selected: BoolArray, max_share: float = 1.0) -> IntArray:
    """The columns of a tile that have a selected cell, or all columns if those are more than `max_share` of them."""
    columns = np.flatnonzero(is_selected.any(axis=0))
    return columns if columns.size <= max_share * is_selected.shape[1] else np.arange(is_selected.shape[1])


def take_columns[T: (float, NDArray[Any])](values: T, columns: IntArray) -> T:
    """The distinct, sorted `columns` of the last axis. Values that broadcast along it are returned unchanged."""
    if not isinstance(values, np.ndarray) or values.shape[-1:] in ((), (1,), columns.shape):
        return values
    return values.take(columns, axis=-1)


def put_columns(out: FloatArray, columns: IntArray, values: FloatArray) -> None:
    """`out[..., columns] = values` for C-ordered tiles. NumPy would go column by column, at four times the cost."""
    cells = np.add.outer(np.arange(out.shape[-2]) * out.shape[-1], columns).ravel()
    for index in np.ndindex(out.shape[:-2]):
        out[index].reshape(-1, copy=False)[cells] = values[index].ravel()


@overload
def select_where[T: np.generic](values: NDArray[T], where: BoolArray) -> NDArray[T]: ...
@overload
def select_where(values: FloatLike, where: BoolArray) -> FloatLike: ...
def select_where(values: float | NDArray[np.generic], where: BoolArray) -> float | NDArray[np.generic]:
    """The elements of broadcast `values` at `where`. A scalar stays a scalar."""
    if not isinstance(values, np.ndarray) or not values.shape:
        return values
    return (values if values.shape == where.shape else np.broadcast_to(values, where.shape))[where]
