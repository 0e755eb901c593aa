"""SIMD vectors for Numba kernels: one register of floats, or eight doubles in as many registers as they need.

They serve the few loops that must keep their state in registers, which the auto-vectoriser does not do.
Loads and stores take a flat index into a contiguous array or a pointer, and check no bounds.
"""

from collections.abc import Callable
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from . import numba_extensions
from .arrays import FloatArray
from .jit import inlined

VECTOR_BYTES = 64 if numba_extensions.HAS_AVX512 else 32  # the processor is part of the kernel cache's key
WIDTH = VECTOR_BYTES // 8  # doubles
# As the last statement of a short loop over doubles: one register at a time.
vectorize_once: Callable[[], None] = numba_extensions.create_loop_hint(
    {"vectorize.width": WIDTH, "interleave.count": 1}
)


class Vector(Protocol):
    """The static type of a SIMD value. Its operators work lane by lane."""

    def __add__(self, other: Self) -> Self: ...
    def __sub__(self, other: Self) -> Self: ...
    def __mul__(self, other: Self) -> Self: ...
    def __truediv__(self, other: Self) -> Self: ...


type _Load = Callable[[NDArray[np.number], int], Vector]

# load(array, index). int16 values are converted to float32.
load: _Load = numba_extensions.create_vector_load(VECTOR_BYTES)
load_two: _Load = numba_extensions.create_vector_load(16)
load_four: _Load = numba_extensions.create_vector_load(32)
load_eight: _Load = numba_extensions.create_vector_load(64)
# splat(value): the value in every lane.
splat: Callable[[float], Vector] = numba_extensions.create_vector_splat(VECTOR_BYTES)
splat_four: Callable[[float], Vector] = numba_extensions.create_vector_splat(32)
splat_eight: Callable[[float], Vector] = numba_extensions.create_vector_splat(64)
# count_lanes(array): how many of its floats one register holds.
count_lanes: Callable[[NDArray[np.number]], int] = numba_extensions.create_lane_count(VECTOR_BYTES)
# store(array, index, vector). Doubles are converted to a float32 or int32 array's type.
store: Callable[[NDArray[np.number], int, Vector], None] = numba_extensions.emit_vector_store
sum_lanes: Callable[[Vector], float] = numba_extensions.emit_lane_sum
# evaluate_lane_polynomial(vector, x): the sum of vector[k] * x**k, by Estrin's scheme.
evaluate_lane_polynomial: Callable[[Vector, float], float] = numba_extensions.emit_estrin_polynomial
# reduce_to_four(eight coefficients, x**4): the coefficients of a cubic with the same value at x.
reduce_to_four: Callable[[Vector, float], Vector] = numba_extensions.emit_estrin_step
# evaluate_four_cubics(a, b, c, d, x): lane k is the k-th cubic's value at lane k of x.
evaluate_four_cubics: Callable[[Vector, Vector, Vector, Vector, Vector], Vector] = numba_extensions.emit_four_cubics
# select_if_less(a, b, then, otherwise): `then` in the lanes where a < b, and `otherwise` in the others.
select_if_less: Callable[[Vector, Vector, Vector, Vector], Vector] = numba_extensions.emit_select_less
# mask_less(a, b): a bit for each lane where a < b.
mask_less: Callable[[Vector, Vector], int] = numba_extensions.emit_less_mask
count_trailing_zeros: Callable[[int], int] = numba_extensions.emit_trailing_zero_count
# add_pair(array, index, first, second): add to the `index`-th pair of doubles, with one load and one store.
add_pair: Callable[[FloatArray, int | np.integer, float, float], None] = numba_extensions.emit_pair_addition


@inlined
def any_less(a: Vector, b: Vector) -> bool:
    return mask_less(a, b) != 0
