"""Tiles in which some responses are zeros and the others belong to a distribution given Y > 0."""

from functools import cached_property

import numpy as np
from scipy import special

from ..numerics import jit
from ..numerics.arrays import BoolArray, FloatArray, IntArray, allocate_aligned, as_kernel_array, as_tile
from ..numerics.jit import allocate_scratch, get_row, interleave_iterations, keep_scalar, kernel, reduction_kernel
from ..numerics.normal import compute_normal_quantiles
from .base import Distribution
from .sample import MIN_ATOM_MASS, PitInterval, RowIndex, Sample
from .truncated import ZeroTruncated

_BATCH_SIZE = 1024  # rows
_MAX_SCORE = 12.0  # normal quantiles are clamped well before this


def _compute_scaled_tail(position: FloatArray) -> FloatArray:
    """exp(z**2 / 2) P(Z > z), where position = (5 z - 12) / (3 z + 12) runs from -1 to 1 as z goes from 0 to 12."""
    return np.asarray(special.erfcx(12 * (1 + position) / (5 - 3 * position) / np.sqrt(2)) / 2)


_evaluate_scaled_tail = jit.create_interpolant(_compute_scaled_tail, 15)


@kernel
def _fill_selected(values: FloatArray, is_selected: BoolArray, fill_value: float) -> None:
    for i in range(values.size):
        values[i] = fill_value if is_selected[i] else values[i]


def fill_cells(values: FloatArray, is_selected: BoolArray, fill_value: float) -> FloatArray:
    """`np.where(is_selected, fill_value, values)` without its branches. It may overwrite `values`."""
    if np.shape(values) != np.shape(is_selected) or not np.ndim(values):
        return np.where(is_selected, fill_value, values)
    values = as_kernel_array(values)
    _fill_selected(values.reshape(-1), is_selected.ravel(), fill_value)
    return values


class SplitSample(Sample):
    """Responses that are 0 where `is_zero`, and `positives` elsewhere. The two are merged on first use."""

    def __init__(self, positives: Sample, is_zero: BoolArray) -> None:
        self.positives, vars(self)["is_zero"] = positives, is_zero

    y = cached_property(lambda self: fill_cells(self.positives.y.copy(), self.is_zero, 0.0))
    is_zero = property(lambda self: vars(self)["is_zero"])
    shape = property(lambda self: self.is_zero.shape)

    def __getitem__(self, index: RowIndex) -> Sample:
        return SplitSample(self.positives[index], self.is_zero[index])


def split_zeros(sample: Sample, is_discrete: bool) -> tuple[BoolArray, Sample]:
    """Which responses are 0, and the sample with a placeholder there, so that it is valid given Y > 0.

    Both are cached in the sample, whose indexing carries them along.
    """
    cache = vars(sample)
    if "positives" not in cache:
        is_zero = sample.y == 0
        placeholder = 1.0 if is_discrete or is_zero.all() else sample.y[~is_zero].mean()  # typical, to stay on tables
        cache.update(is_zero=is_zero, positives=Sample(np.where(is_zero, placeholder, sample.y)))
    return cache["is_zero"], cache["positives"]


def compute_positive_pit_interval(positive: Distribution, sample: Sample, levels: FloatArray) -> PitInterval:
    """The intervals under a distribution given Y > 0. The zeros of `sample` are left out."""
    if isinstance(positive, ZeroTruncated):
        return positive.compute_pit_interval(sample, levels)
    is_zero, positives = split_zeros(sample, positive.discrete)
    interval = positive.compute_pit_interval(positives, levels)
    if interval.score is not None:
        interval.score = fill_cells(interval.score, is_zero, np.nan)
    if interval.mass is not None:
        interval.mass = fill_cells(interval.mass, is_zero, 0.0)
    return interval


def add_zero_atom(
    positive: PitInterval, sample: Sample, zero_probability: FloatArray, positive_probability: FloatArray,
    levels: FloatArray, is_tail_only: bool,
) -> PitInterval:  # fmt: skip
    """The intervals of all responses, from those of the positive ones given Y > 0.

    With `is_tail_only`, points that are below all `levels` may be left out.
    """
    shape = sample.shape
    zero, nonzero = as_tile(zero_probability, shape), as_tile(positive_probability, shape)
    score, mass = None, allocate_aligned(shape)
    expected = np.empty((shape[0], levels.size))
    _fill_zero_atoms(np.ascontiguousarray(sample.is_zero).view(np.uint8), zero, nonzero, levels, mass, expected)
    if positive.score is not None:
        score = allocate_aligned(shape)
        max_tail = 1.01 * (1 - levels.min(initial=1)) if is_tail_only else np.inf
        _shift_scores(as_kernel_array(positive.score), zero, nonzero, max_tail, score)
    if positive.mass is None:
        return PitInterval(score, None, mass, as_kernel_array(nonzero, shape), expected)
    assert positive.above is not None
    below, above = allocate_aligned((2, *shape))
    head = as_tile(0.0 if positive.below is None else positive.below, shape)
    atoms = head, as_kernel_array(positive.mass), as_kernel_array(positive.above)
    _shift_atoms(*atoms, zero, nonzero, levels, below, mass, above, expected)
    return PitInterval(score, below, mass, above, expected)


@reduction_kernel
def _fill_zero_atoms(
    is_zero: IntArray, zero: FloatArray, nonzero: FloatArray, levels: FloatArray,
    mass: FloatArray, expected: FloatArray,
) -> None:  # fmt: skip
    """Fill in the last two as if the zeros were the only atoms."""
    row_count = mass.shape[1]
    for b in range(len(mass)):
        flags, p, q = get_row(is_zero, b, 0), get_row(zero, b, 0), get_row(nonzero, b, 0)
        row_mass = get_row(mass, b, 0)
        for i in range(row_count):
            row_mass[i] = max(p[i], MIN_ATOM_MASS) if flags[i] else 0.0
        for k in range(levels.size):
            total, limit = 0.0, 1 - levels[k]
            for i in range(row_count):
                total += q[i] if q[i] < limit else limit
            expected[b, k] = total


@kernel
def _shift_scores(scores: FloatArray, zero: FloatArray, nonzero: FloatArray, max_tail: float, out: FloatArray) -> None:
    """From normal scores given Y > 0 to those of the whole distribution.

    A NaN stays NaN, and so does a score whose upper tail is certain to exceed `max_tail`. The others are gathered.
    """
    lower, upper = allocate_scratch(_BATCH_SIZE, np.float64), allocate_scratch(_BATCH_SIZE, np.float64)
    values, rows = allocate_scratch(_BATCH_SIZE, np.float64), allocate_scratch(_BATCH_SIZE, np.int32)
    for b in range(len(scores)):
        for first in range(0, scores.shape[1], _BATCH_SIZE):
            z, p, q = get_row(scores, b, first), get_row(zero, b, first), get_row(nonzero, b, first)
            shifted, width, count = get_row(out, b, first), min(_BATCH_SIZE, scores.shape[1] - first), 0
            for i in range(width):
                # The tangent at z = 1.2, capped at its value at 0, lies below the normal tail.
                tail_bound = min(0.348 - 0.1942 * z[i], 0.348)
                shifted[i], values[i] = np.nan, z[i] if q[i] * tail_bound < max_tail else np.nan
            for i in range(width):
                rows[count] = i
                count += values[i] == values[i]
            for i in range(count):
                values[i], lower[i], upper[i] = z[rows[i]], p[rows[i]], q[rows[i]]
                keep_scalar()
            padded_count = count + -count % 16  # no scalar remainder
            for i in range(count, padded_count):
                values[i] = lower[i] = upper[i] = 0.5
                keep_scalar()
            for i in range(padded_count):
                size = min(abs(values[i]), _MAX_SCORE)
                tail = jit.exp(-0.5 * size * size) * _evaluate_scaled_tail((5 * size - 12) / (3 * size + 12))
                lower[i] += upper[i] * (1 - tail if values[i] > 0 else tail)
                upper[i] *= tail if values[i] > 0 else 1 - tail
                interleave_iterations()
            compute_normal_quantiles(lower, upper, padded_count, values)
            for i in range(count):
                shifted[rows[i]] = values[i]
                keep_scalar()


@reduction_kernel
def _shift_atoms(
    positive_below: FloatArray, positive_mass: FloatArray, positive_above: FloatArray,
    zero: FloatArray, nonzero: FloatArray, levels: FloatArray,
    below: FloatArray, mass: FloatArray, above: FloatArray, expected: FloatArray,
) -> None:  # fmt: skip
    """Add the positive atoms to the zeros, whose `mass` and `expected` are there on entry.

    An atom that holds a quantile lowers the probability above it. `expected` gets an unbiased estimate of that from
    the responses at such atoms, which needs no quantile.
    """
    inverse = allocate_scratch(_BATCH_SIZE, np.float64)
    for b in range(len(mass)):
        for first in range(0, mass.shape[1], _BATCH_SIZE):
            head, step = get_row(positive_below, b, first), get_row(positive_mass, b, first)
            tail, p, q = get_row(positive_above, b, first), get_row(zero, b, first), get_row(nonzero, b, first)
            start, width, end = get_row(below, b, first), get_row(mass, b, first), get_row(above, b, first)
            size = min(_BATCH_SIZE, mass.shape[1] - first)
            for i in range(size):
                shifted = p[i] + q[i] * head[i]
                start[i] = shifted if step[i] > 0 else 0.0
            for i in range(size):
                atom_mass, zero_mass = max(q[i] * step[i], MIN_ATOM_MASS), width[i]
                width[i], inverse[i] = (atom_mass, 1 / atom_mass) if step[i] > 0 else (zero_mass, 0.0)
            for i in range(size):
                positive_tail = tail[i]
                end[i] = q[i] * (positive_tail if step[i] > 0 else 1.0)
            for k in range(levels.size):
                total, level = 0.0, levels[k]
                for i in range(size):
                    share = (start[i] + width[i] - level) * inverse[i]
                    total += share if (start[i] < level) & (share > 0) else 0.0
                expected[b, k] -= total
