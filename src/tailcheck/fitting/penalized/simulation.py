"""Draw replicates of a model with random intercepts. Each replicate has effects of its own."""

import numpy as np

from ...models.rows import Block, Rows
from ...models.spec import Estimates, ModelSpec
from ...numerics.arrays import IntArray, ignore_float_errors
from ...numerics.streams import RandomStreams

_FIRST_PURPOSE = 32  # after those of the responses and of their conditioning


def draw_effects(spec: ModelSpec, estimates: Estimates, keys: IntArray, rows: Rows | None = None) -> Estimates:
    """`estimates` for each of `keys`, with the random intercepts drawn again. A smooth keeps its curve.

    With `rows`, their new levels get effects too. A level's effect depends only on the key and the level's code.
    """
    effects = {}
    for index, term in enumerate(spec.groups):
        level_count = term.size if rows is None else max(term.size, int(rows.terms[term.key].max()) + 1)
        normals = RandomStreams(keys, level_count, purpose=_FIRST_PURPOSE + index).draw_normal()
        effects[term.key] = normals * np.sqrt(estimates.coefficients[term.variance_key])
    return estimates.repeat(keys.size) | effects


class MixedSimulator:
    """Draws the effects, and then the responses at some rows given them."""

    def __init__(self, spec: ModelSpec, estimates: Estimates, rows: Rows, block_size: int, purpose: int = 0) -> None:
        self._spec, self._estimates, self._rows, self._purpose = spec, estimates, rows, purpose
        self.tiles = rows.split_into_tiles(block_size)

    @ignore_float_errors
    def draw(self, keys: IntArray) -> Block:
        estimates, samples = draw_effects(self._spec, self._estimates, keys, self._rows), []
        for tile in self.tiles:
            streams = RandomStreams(keys, len(tile), tile.span.start, self._purpose)
            samples.append(self._spec.build_distribution(tile, estimates).draw(streams))
        return Block(self.tiles, samples)
