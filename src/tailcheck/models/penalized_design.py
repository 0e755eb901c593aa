"""The joint design Z of all penalised terms, and its products with a block of replicates."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np

from ..numerics.arrays import FloatArray, IntArray
from ..numerics.arrowhead import Arrowhead, BorderPattern
from ..numerics.groups import combine_columns_by_group, sum_by_group, sum_columns_by_group
from ..numerics.matrix import Matrix
from .terms import PenalizedTerm, TermDesign

type ByPair = Mapping[tuple[str, str], FloatArray]  # a value per cell for each ordered pair of parameters


class PenalizedDesign:
    """The largest grouping factor is the first term. Its block of Z'WZ is diagonal."""

    def __init__(self, terms: Sequence[PenalizedTerm], designs: Mapping[str, TermDesign]) -> None:
        self.terms = sorted(terms, key=lambda term: (not term.is_group, -term.size))
        self.parameters = tuple(dict.fromkeys(term.parameter for term in terms))
        self.sizes = np.array([term.size for term in self.terms])
        ends = accumulate((term.size for term in self.terms), initial=0)
        self.slices = {term: slice(*pair) for term, pair in zip(self.terms, pairwise(ends), strict=True)}
        self._designs = {t: np.ascontiguousarray(designs[t.key], np.intp if t.is_group else float) for t in terms}
        self._smooths = {term: Matrix(design) for term, design in self._designs.items() if not term.is_group}
        self._leading = self.terms[0] if self.terms[0].is_group else None
        self._leading_size = 0 if self._leading is None else self._leading.size
        self._corner_slices = {
            term: slice(span.start - self._leading_size, span.stop - self._leading_size)
            for term, span in self.slices.items()
            if term != self._leading
        }
        self._entry_codes: dict[PenalizedTerm, IntArray] = {}  # each row's entry in a second factor's border block
        self._entry_slices: dict[PenalizedTerm, slice] = {}
        self._pattern = self._build_pattern()
        # The values that one replicate's matrix stores.
        self.stored_size = (
            self._leading_size + self._pattern.rows.size + int(self.sizes.sum() - self._leading_size) ** 2
        )

    def _build_pattern(self) -> BorderPattern:
        rows, columns, start = [np.empty(0, np.intp)], [np.empty(0, np.intp)], 0
        for term, span in self._corner_slices.items() if self._leading else ():
            pairs = np.arange(self._leading_size * term.size if not term.is_group else 0)
            if term.is_group:
                combined = self._designs[self.terms[0]] * term.size + self._designs[term]
                pairs, self._entry_codes[term] = np.unique(combined, return_inverse=True)
            rows.append(pairs // term.size)
            columns.append(pairs % term.size + span.start)
            self._entry_slices[term], start = slice(start, start + pairs.size), start + pairs.size
        return BorderPattern(np.concatenate(rows), np.concatenate(columns))

    def sum_by_term(self, values: FloatArray) -> FloatArray:
        """From a value per coefficient, on the last axis, to one per term."""
        return np.asarray(np.add.reduceat(values, [span.start for span in self.slices.values()], axis=-1))

    def multiply(self, effects: FloatArray) -> dict[str, FloatArray]:
        """Z u for each row u of `effects`, by parameter."""
        result: dict[str, FloatArray] = {}
        for term, span in self.slices.items():
            part = term.compute_contribution(self._designs[term], effects[:, span])
            result[term.parameter] = result[term.parameter] + part if term.parameter in result else part
        return result

    def multiply_transposed(self, values: Mapping[str, FloatArray]) -> FloatArray:
        """Z' v, where `values` has v for each parameter."""
        return np.hstack(
            [
                sum_by_group(self._designs[term], term.size, values[term.parameter])
                if term.is_group
                else self._smooths[term].transposed_times(values[term.parameter])
                for term in self.terms
            ]
        )

    def compute_cross_products(self, weights: Mapping[str, FloatArray], matrix: Matrix) -> FloatArray:
        """X'WZ, of shape (replicates, columns of `matrix`, coefficients). `weights` has W for each parameter."""
        return np.concatenate([self._cross(term, weights[term.parameter], matrix) for term in self.terms], axis=1).mT

    def _cross(self, term: PenalizedTerm, weights: FloatArray, matrix: Matrix) -> FloatArray:
        if not term.is_group:
            return self._smooths[term].gram(weights, matrix)
        codes = self._designs[term]
        dense = sum_columns_by_group(codes, term.size, weights, matrix.dense)
        if matrix.sparse_part is None:
            return dense
        entries, width = matrix.sparse_part.tocoo(), matrix.columns - matrix.split
        cells = codes[entries.row] * width + entries.col
        sums = sum_by_group(cells, term.size * width, weights[:, entries.row] * entries.data)
        return np.concatenate([dense, sums.reshape(len(weights), term.size, width)], axis=2)

    def _iterate_corner_blocks(self) -> Iterator[tuple[PenalizedTerm, PenalizedTerm, slice, slice]]:
        """The blocks on and above the diagonal. If only one of the terms is a group, it is the first."""
        for (first, rows), (second, columns) in combinations_with_replacement(self._corner_slices.items(), 2):
            yield first, second, rows, columns

    def compute_gram(self, weights: ByPair) -> Arrowhead:
        """Z'WZ."""
        designs, leading = self._designs, self.terms[0]
        count, size = len(weights[leading.parameter, leading.parameter]), self.sizes.sum() - self._leading_size
        diagonal, corner = np.empty((count, 0)), np.empty((count, size, size))
        if self._leading:
            diagonal = sum_by_group(designs[leading], leading.size, weights[leading.parameter, leading.parameter])
        border = np.empty((count, self._pattern.rows.size))
        for term, span in self._entry_slices.items():
            w = weights[leading.parameter, term.parameter]
            if term.is_group:
                border[:, span] = sum_by_group(self._entry_codes[term], span.stop - span.start, w)
            else:
                border[:, span] = sum_columns_by_group(designs[leading], leading.size, w, designs[term]).reshape(
                    count, -1
                )
        for first, second, rows, columns in self._iterate_corner_blocks():
            w = weights[first.parameter, second.parameter]
            if second.is_group:
                sums = sum_by_group(designs[first] * second.size + designs[second], first.size * second.size, w)
                block = sums.reshape(count, first.size, second.size)
            else:
                block = self._cross(first, w, self._smooths[second])
            corner[:, rows, columns], corner[:, columns, rows] = block, block.mT
        return Arrowhead(self._pattern, diagonal, border, corner)

    def compute_row_covariances(self, covariance: Arrowhead) -> dict[tuple[str, str], FloatArray]:
        """z' S z in each row, split by pair of parameters. A pair's two orders are summed under one of them."""
        designs, leading, result = self._designs, self.terms[0], dict[tuple[str, str], FloatArray]()

        def add_block(first: PenalizedTerm, second: PenalizedTerm, values: FloatArray) -> None:
            low, high = sorted((first.parameter, second.parameter), key=self.parameters.index)
            values = values if first == second else 2 * values
            result[low, high] = result[low, high] + values if (low, high) in result else values

        if self._leading:
            add_block(leading, leading, covariance.diagonal.take(designs[leading], axis=1))
        for term, span in self._entry_slices.items():
            block = covariance.border[:, span]
            if term.is_group:
                add_block(leading, term, block.take(self._entry_codes[term], axis=1))
            else:
                block = block.reshape(len(block), leading.size, term.size)
                add_block(leading, term, combine_columns_by_group(designs[leading], block, designs[term]))
        for first, second, rows, columns in self._iterate_corner_blocks():
            block = covariance.corner[:, rows, columns]
            if second.is_group:
                add_block(first, second, block[:, designs[first], designs[second]])
            elif first.is_group:
                add_block(first, second, combine_columns_by_group(designs[first], block, designs[second]))
            else:
                products = block @ self._smooths[second].dense.T
                add_block(first, second, np.einsum("bji,ji->bi", products, self._smooths[first].dense.T))
        return result
