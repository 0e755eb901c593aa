"""A log-link likelihood as a function of the change of its linear predictor from a fit, in single precision.

What is large and cancels is subtracted once, in double precision. Only the change and the residuals are rounded, so
each score has a relative error of about 1e-7, and the errors of the rows are independent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..distributions.sample import CompactSample, Sample
from ..numerics import single
from ..numerics.arrays import FloatArray, IntArray, SingleArray
from ..numerics.jit import (
    Pointer,
    allocate_scratch,
    get_pointer,
    get_row,
    inlined,
    keep_scalar,
    prefetch,
    reduction_kernel,
    subroutine,
)
from ..numerics.matrix import Matrix
from ..numerics.products import FourRows, combine_for_four, get_four_rows, project_four
from ..numerics.row_arithmetic import subtract_row
from ..numerics.single import PADDING, Single, vectorize_padded, vectorize_singles
from ..numerics.sparse_products import add_sparse_combination, add_sparse_projection, list_entries

_ZERO: Single = np.float32(0)
_MIN_SMALL_CHANGE = np.float32(-0.5)
_SEGMENT_SIZE = 768  # rows, so that four replicates' scores stay in the L1 cache
_GROUP_SIZE = 4 * _SEGMENT_SIZE


class LevelTotals(NamedTuple):
    """Indicator columns as in `list_entries`, and each replicate's totals by column, which are added to."""

    entries: FloatArray
    scores: FloatArray
    information: FloatArray


NO_LEVELS, _NO_DEVIANCES = LevelTotals(list_entries(None), np.empty((0, 0)), np.empty((0, 0))), np.empty(0)


@dataclass(frozen=True)
class LocalForm:
    """One tile of rows whose variance is a `power` of the mean.

    In its methods, `changes` of the coefficients has a row for each of the `indices` into `residuals`.
    """

    matrix: Matrix  # in single precision
    centre: FloatArray  # the fitted log means or, at power 1, the means
    information: SingleArray
    power: float

    def compute_residuals(self, sample: Sample) -> SingleArray:
        """All that the other methods need of the responses."""
        if isinstance(sample, CompactSample):
            return sample.residuals
        return subtract_row(sample.y if self.power == 1 else sample.log, self.centre)

    @cached_property
    def _entries(self) -> FloatArray:
        return list_entries(self.matrix.sparse_part, self.matrix.split)

    def add_gradients(
        self, residuals: SingleArray, indices: IntArray, changes: FloatArray, total: FloatArray,
        deviances: FloatArray = _NO_DEVIANCES, levels: LevelTotals = NO_LEVELS,
    ) -> None:  # fmt: skip
        """Add each replicate's gradient to `total`, and its scaled deviance to `deviances`, at a power above 1.

        Either may be empty.
        """
        _sum_cells(
            *self.matrix.get_column_store(), self._entries, changes.astype(np.float32, "C"), residuals, indices,
            self.information, self.power, total, deviances, *levels,
        )  # fmt: skip


@subroutine
def _are_small(values: Pointer, size: int, factor: Single) -> bool:
    """Whether `factor * values` need no range reduction in exp."""
    limit, large_count = single.MAX_SMALL_EXPONENT / abs(factor), np.int32(0)
    for i in range(size):
        large_count = np.int32(large_count | (abs(values[i]) > limit))
        vectorize_padded()
    return not large_count


@subroutine
def _compute_poisson_scores(residuals: Pointer, means: Pointer, size: int, values: Pointer) -> None:
    """`values` start as the changes of the linear predictor."""
    is_small = _are_small(values, size, single.ONE)
    for i in range(size if is_small else 0):
        values[i] = residuals[i] - means[i] * single.expm1_small(values[i])
        vectorize_padded()
    for i in range(0 if is_small else size):
        # A mean that falls towards 0 would cancel in the first form.
        small = residuals[i] - means[i] * single.expm1(values[i])
        large = (residuals[i] + means[i]) - means[i] * single.exp(values[i])
        values[i] = small if values[i] > _MIN_SMALL_CHANGE else large
        vectorize_padded()


@subroutine
def _compute_information(fitted: Pointer, gap: Single, changes: Pointer, size: int, out: Pointer) -> None:
    """`gap` is 2 - power."""
    is_small = _are_small(changes, size, gap)
    for i in range(size if is_small else 0):
        out[i] = fitted[i] * single.expm1_small(gap * changes[i]) + fitted[i]
        vectorize_padded()
    for i in range(0 if is_small else size):
        out[i] = fitted[i] * single.exp(gap * changes[i])
        vectorize_padded()


@subroutine
def _compute_power_scores(
    log_ratios: Pointer, weights: Pointer, gap: Single, size: int, values: Pointer, deviance_size: int,
    deviances: Pointer,
) -> None:  # fmt: skip
    """`values` start as the changes of the linear predictor, and `weights` are the information there.

    `deviances` get `deviance_size` terms of the scaled deviance, times (power - 1) / 2.
    """
    inverse = single.ONE / gap
    for i in range(deviance_size):
        log_ratio = log_ratios[i] - values[i]
        deviances[i] = single.expm1(gap * log_ratio) * inverse if gap else log_ratio
        vectorize_padded()
    for i in range(size):
        values[i] = single.expm1(log_ratios[i] - values[i]) * weights[i]
        vectorize_padded()
    for i in range(deviance_size):
        deviances[i] = values[i] - deviances[i] * weights[i]
        vectorize_padded()


@subroutine
def _copy_values(values: Pointer, size: int, out: Pointer) -> None:
    for i in range(size):
        out[i] = values[i]
        vectorize_singles()


@subroutine
def _pad_values(values: Pointer, size: int, padded_size: int, scratch: Pointer) -> Pointer:
    """`values`, or if they are too few, a copy that zeros follow."""
    if size == padded_size:
        return values
    for i in range(PADDING):
        scratch[padded_size - PADDING + i] = 0
    _copy_values(values, size, scratch)
    return scratch


@inlined
def _split_group(group: Pointer, stride: int) -> FourRows:
    return group, get_pointer(group, stride), get_pointer(group, 2 * stride), get_pointer(group, 3 * stride)


@reduction_kernel
def _sum_cells(
    columns: SingleArray, first_row: int, entries: FloatArray, changes: SingleArray, residuals: SingleArray,
    indices: IntArray, information: SingleArray, power: float, gradients: FloatArray, deviances: FloatArray,
    level_entries: FloatArray, level_scores: FloatArray, level_information: FloatArray,
) -> None:  # fmt: skip
    """One pass from the coefficients to the gradient, for four replicates at a time."""
    scores, moved = allocate_scratch(_GROUP_SIZE, np.float32), allocate_scratch(_GROUP_SIZE, np.float32)
    padded_weights, terms = allocate_scratch(_SEGMENT_SIZE, np.float32), allocate_scratch(_SEGMENT_SIZE, np.float32)
    padded_residuals, rows = allocate_scratch(_SEGMENT_SIZE, np.float32), _split_group(scores, _SEGMENT_SIZE)
    (column_count, stride), row_count, gap, has_changes = columns.shape, information.size, np.float32(2 - power), False
    for k in range(changes.size):
        has_changes |= get_pointer(changes, 0)[k] != 0
        keep_scalar()
    is_moved = has_changes & (gap != 0) & ((power != 1) | (level_scores.size > 0))  # the information, where it is used
    for first in range(0, indices.size, 4):
        entry, level_entry = get_pointer(entries, 0), get_pointer(level_entries, 0)
        coefficients = get_four_rows(changes, first, 0)
        for start in range(0, row_count, _SEGMENT_SIZE):
            size, source = min(_SEGMENT_SIZE, row_count - start), get_pointer(columns, first_row + start)
            padded_size = size + -size % PADDING
            term_count = padded_size if deviances.size else 0
            fitted = _pad_values(get_pointer(information, start), size, padded_size, padded_weights)
            weights, weight_stride = moved if is_moved else fitted, _SEGMENT_SIZE * is_moved
            combine_for_four(source, stride, column_count * has_changes, coefficients, _ZERO, padded_size, rows)
            next_entry = add_sparse_combination(entry, start, size, coefficients, rows)
            for b in range(first, min(first + 4, indices.size)):
                values = get_pointer(scores, (b - first) * _SEGMENT_SIZE)
                weight = get_pointer(weights, (b - first) * weight_stride)
                residual = _pad_values(get_row(residuals, indices[b], start), size, padded_size, padded_residuals)
                if is_moved:
                    _compute_information(fitted, gap, values, padded_size, weight)
                if power != 1:
                    _compute_power_scores(residual, weight, gap, padded_size, values, term_count, terms)
                elif has_changes:
                    _compute_poisson_scores(residual, fitted, padded_size, values)
                else:
                    _copy_values(residual, padded_size, values)
                for i in range(start + size, min(start + 2 * size, row_count), 16):
                    prefetch(get_row(residuals, indices[b], 0), i)
                    keep_scalar()
                if term_count:
                    deviance = 0.0
                    for i in range(term_count):
                        deviance += terms[i]
                    deviances[b] += deviance * (2 / (power - 1))
            if gradients.size:
                project_four(source, stride, column_count, rows, _ZERO, padded_size, gradients, first)
                add_sparse_projection(entry, start, size, rows, get_four_rows(gradients, first, 0))
            add_sparse_projection(level_entry, start, size, rows, get_four_rows(level_scores, first, 0))
            totals = get_four_rows(level_information, first, 0)
            level_entry = add_sparse_projection(level_entry, start, size, _split_group(weights, weight_stride), totals)
            entry = next_entry
