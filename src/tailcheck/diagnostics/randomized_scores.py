"""Quantile residuals of replicates, in which each atom takes a random point of its interval."""

import numpy as np

from ..distributions.sample import PitInterval
from ..numerics.arrays import FloatArray, IntArray
from ..numerics.jit import (
    CHUNK_SIZE,
    allocate_scratch,
    get_pointer,
    kernel,
)
from ..numerics.normal import compute_normal_quantiles
from ..numerics.splitmix import convert_to_uniform
from ..numerics.streams import RandomStreams


@kernel
def _draw_atom_scores(seeds: IntArray, below: FloatArray, mass: FloatArray, above: FloatArray, out: FloatArray) -> None:
    """For flat arrays. `below` is empty if it is 0 throughout."""
    lower_tail, upper_tail = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    for start in range(0, out.size, CHUNK_SIZE):
        size, bits = min(CHUNK_SIZE, out.size - start), get_pointer(seeds, start)
        low, step, high = get_pointer(below, start), get_pointer(mass, start), get_pointer(above, start)
        for i in range(size):
            lower_tail[i] = convert_to_uniform(bits[i]) * step[i]
            upper_tail[i] = high[i] + (step[i] - lower_tail[i])
        for i in range(size if below.size else 0):
            lower_tail[i] += low[i]
        compute_normal_quantiles(lower_tail, upper_tail, size, get_pointer(out, start))


def draw_quantile_residuals(pit_interval: PitInterval, streams: RandomStreams) -> FloatArray:
    """Quantile residuals of a tile's first replicates, as many as `streams` has, with NaN where a cell is excluded."""
    count, score = streams.shape[0], pit_interval.score
    if pit_interval.mass is None:
        assert score is not None
        return score[:count]
    atoms = pit_interval.below, pit_interval.mass, pit_interval.above
    below, mass, above = (np.empty(0) if values is None else values[:count].reshape(-1) for values in atoms)
    seeds, is_atom = streams.draw_seeds(), mass != 0
    atom_count = np.count_nonzero(is_atom)
    if 2 * atom_count > mass.size:
        _draw_atom_scores(seeds, below, mass, above, (out := np.empty(streams.shape)).reshape(-1))
        if atom_count < mass.size:
            np.copyto(out, np.nan if score is None else score[:count], where=~is_atom.reshape(out.shape))
        return out
    (cells,), out = is_atom.nonzero(), np.full(streams.shape, np.nan) if score is None else score[:count].copy()
    below, atom_scores = below.take(cells) if below.size else below, np.empty(atom_count)
    _draw_atom_scores(seeds.take(cells), below, mass.take(cells), above.take(cells), atom_scores)
    out.put(cells, atom_scores)
    return out
