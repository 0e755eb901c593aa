"""The rows that a model is fitted to, and blocks of responses to them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..distributions.sample import Sample
from ..families import LOCATION
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.matrix import Matrix
from ..numerics.products import ROW_PADDING
from .terms import TermDesign

TILE_CELLS = 2**18  # few enough to stay in cache, and enough to hide the cost of calls from Python


def split_row_range(row_count: int, replicate_count: int) -> list[slice]:
    width = -(-row_count // max(1, round(row_count * replicate_count / TILE_CELLS)))
    width += -width % ROW_PADDING
    return [slice(start, start + width) for start in range(0, row_count, width)]


@dataclass(frozen=True, eq=False)
class Rows:
    """Everything about some rows but their responses."""

    matrices: Mapping[str, Matrix]  # the design of each parameter that has one
    # Known values of each row, by name: the location's "offset", the fields of `RowScales`, and those that an
    # observation scheme reads.
    columns: Mapping[str, FloatArray] = field(default_factory=dict)
    # By parameter, each row's constant term in a bias-corrected score.
    score_adjustments: Mapping[str, FloatArray] = field(default_factory=dict)
    span: slice = field(default_factory=lambda: slice(0, None))  # where a tile lies in the whole
    terms: Mapping[str, TermDesign] = field(default_factory=dict)  # the design of each penalised term, by its key

    @property
    def matrix(self) -> Matrix:
        return self.matrices[LOCATION]

    def __len__(self) -> int:
        return self.matrix.rows

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> Rows:
        return Rows(
            {name: matrix[rows] for name, matrix in self.matrices.items()},
            {name: values[rows] for name, values in self.columns.items()},
            {name: values[rows] for name, values in self.score_adjustments.items()},
            terms={key: design[rows] for key, design in self.terms.items()},
        )

    def split_into_tiles(self, replicate_count: int) -> list[Rows]:
        """Consecutive pieces that stay in cache when `replicate_count` responses are fitted at once."""
        return [replace(self[span], span=span) for span in split_row_range(len(self), replicate_count)]

    def compute_linear_predictor(self, name: str, coefficients: FloatArray) -> FloatArray:
        """A row per replicate, without penalised terms. A parameter without a design has one column."""
        if name not in self.matrices:
            return coefficients
        eta = self.matrices[name].times(coefficients)
        return np.add(eta, self.columns["offset"], out=eta) if name == LOCATION and "offset" in self.columns else eta

    def add_transposed(self, name: str, values: FloatArray, total: FloatArray) -> None:
        """Add X' v to `total` for each row v of `values`, where X is the design of `name`."""
        if name in self.matrices:
            self.matrices[name].add_transposed(values, total)
        else:
            total[:, 0] += values.sum(axis=1)


@dataclass(frozen=True)
class Block:
    """A block of responses to the same rows, cut into tiles."""

    tiles: list[Rows]
    samples: list[Sample]

    @classmethod
    def from_responses(cls, rows: Rows, y: FloatArray) -> Block:
        tiles = rows.split_into_tiles(len(y))
        return cls(tiles, [Sample(np.array(y[:, tile.span])) for tile in tiles])

    def __len__(self) -> int:
        return self.samples[0].shape[0]

    def __iter__(self) -> Iterator[tuple[Rows, Sample]]:
        return zip(self.tiles, self.samples, strict=True)

    def select_replicates(self, indices: IntArray) -> Block:
        """The replicates at the increasing `indices`."""
        return self if len(indices) == len(self) else Block(self.tiles, [sample[indices] for sample in self.samples])

    def join_responses(self) -> FloatArray:
        return np.hstack([sample.y for sample in self.samples])
