"""SplitMix64 as a counter-based generator for kernels."""

import numpy as np

from . import jit
from .jit import inlined

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE_BITS = np.float64(1).view(np.uint64)


@inlined
def derive_seed(seed: np.uint64, index: int) -> np.uint64:
    """The seed of the `index`-th child stream of `seed`."""
    z = seed + GOLDEN_GAMMA * np.uint64(index + 1)
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return z ^ (z >> np.uint64(31))


@inlined
def convert_to_uniform(seed: np.uint64) -> float:
    """A fresh seed's 52 high bits as a number strictly between 0 and 1."""
    return jit.reinterpret_as_float((seed >> np.uint64(12)) | _ONE_BITS) - (1 - 2.0**-53)
