"""Random draws for a block of replicates.

The generator is counter-based (SplitMix64's mixing function): a draw is a pure function of its
replicate's key, its row and its purpose. So blocks, tiles, threads and machines change no draw, and
the loops have no state to keep them from using SIMD.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import count_draws
from .arrays import FloatArray, FloatLike, IntArray, allocate_aligned
from .continuous_draws import draw_log_gammas, draw_normals
from .jit import get_row, kernel, reinterpret_as_bits
from .splitmix import GOLDEN_GAMMA, convert_to_uniform, derive_seed


@kernel
def _fill_seeds(keys: IntArray, purpose: int, first_row: int, as_uniforms: bool, out: IntArray) -> None:
    """With `as_uniforms`, `out` gets the bits of each seed's uniform."""
    for b in range(keys.size):
        state, row = derive_seed(keys[b], purpose) + GOLDEN_GAMMA * np.uint64(first_row), get_row(out, b, 0)
        for i in range(out.shape[1]):
            seed, state = derive_seed(state, 0), state + GOLDEN_GAMMA  # child first_row + i, with no multiplication
            row[i] = reinterpret_as_bits(convert_to_uniform(seed)) if as_uniforms else seed


def draw_replicate_keys(rng: np.random.Generator, count: int) -> IntArray:
    """One key per replicate. The first keys do not depend on `count`."""
    return rng.integers(0, 2**64, count, dtype=np.uint64)


class RandomStreams:
    """Draws of shape (replicates, rows) for the rows from `first_row` on. Each call is independent."""

    def __init__(self, keys: IntArray, row_count: int, first_row: int = 0, purpose: int = 0) -> None:
        self.shape = (keys.size, row_count)
        self._keys, self._first_row, self._purpose = np.array(keys), int(first_row), 64 * purpose

    def draw_seeds(self) -> IntArray:
        """A fresh seed for every cell, flat, for a kernel to draw from."""
        return self._draw_bits(as_uniforms=False).reshape(-1)

    def draw_uniform(self) -> FloatArray:
        return self._draw_bits(as_uniforms=True).view(np.float64)

    def _draw_bits(self, as_uniforms: bool) -> IntArray:
        out = allocate_aligned(self.shape, np.uint64)
        _fill_seeds(self._keys, self._purpose, self._first_row, as_uniforms, out)
        self._purpose += 1
        return out

    def draw_normal(self) -> FloatArray:
        return draw_normals(self.draw_seeds()).reshape(self.shape)

    def draw_log_gamma(self, shape: FloatLike, dtype: DTypeLike = float) -> NDArray[Any]:
        return draw_log_gammas(self.draw_seeds().reshape(self.shape), shape, dtype)

    def draw_poisson(self, mean: FloatLike) -> FloatArray:
        return count_draws.invert_poisson(self.draw_uniform(), mean)

    def draw_binomial(self, trials: FloatLike, probability: FloatLike, failure: FloatLike) -> FloatArray:
        return count_draws.invert_binomial(self.draw_uniform(), trials, probability, failure)
