"""Counts by exact inversion of one uniform per cell. Arrays broadcast to (replicates, rows).

A small mean takes a sequential search. A large one takes an asymptotic expansion of the quantile, as in Giles (2016,
ACM TOMS 42), and the exact distribution function where the expansion's error bound leaves more than one count.
"""

import math
from collections.abc import Callable

import numpy as np

from . import elementary, incomplete
from .arrays import (
    BoolArray,
    FloatArray,
    FloatLike,
    IntArray,
    allocate_aligned,
    apply_elementwise,
    as_tile,
    find_columns,
    put_columns,
    take_columns,
)
from .jit import allocate_scratch, get_row, kernel, prefetch
from .normal_intervals import convert_tails_to_scores
from .roots import find_first_integer
from .simd import any_less, load_eight, select_if_less, splat_eight, store

type Recursion = tuple[FloatLike, FloatLike, FloatLike]  # p(0), a and b

RECIPROCALS = 1 / np.arange(1.0, 12_000)
_MAX_SEARCH_COUNT = 512
_SUM_COUNT = 8 * _MAX_SEARCH_COUNT
_MAX_SEARCH_MEAN = 25.0
_PREFETCH_DISTANCE = 16  # rows: the search moves down columns, which the processor does not predict
_MAX_GATHERED_SHARE = 0.5  # of the cells of a search
MAX_SUBSET_SHARE = 0.4  # of a tile's columns: copying more of them costs more than it saves


@kernel
def _search(uniforms: FloatArray, first: FloatArray, a: FloatArray, b: FloatArray, out: FloatArray) -> None:
    """Eight rows at a time. Replicates that share their parameters also share the sums of the masses."""
    sums, width = allocate_scratch(_SUM_COUNT, np.float64), out.shape[1]
    is_shared, zero, one = len(first) * len(a) * len(b) == 1, splat_eight(0.0), splat_eight(1.0)
    mass = cdf = intercept = slope = zero
    sum_count = 0
    for block in range(0, width, 8):
        start = min(block, width - 8)
        for r in range(len(out)):
            if r == 0 or not is_shared:
                mass = cdf = load_eight(get_row(first, r, start), 0)
                intercept = load_eight(get_row(a, r, start), 0)
                slope, sum_count = load_eight(get_row(b, r, start), 0), 0
            prefetch(get_row(uniforms, r, start), _PREFETCH_DISTANCE)
            prefetch(get_row(out, r, start), _PREFETCH_DISTANCE)
            uniform, count = load_eight(uniforms, r * width + start), zero
            for k in range(sum_count):
                count = count + select_if_less(load_eight(sums, 8 * k), uniform, one, zero)
            while any_less(cdf, uniform) and sum_count < _MAX_SEARCH_COUNT:
                for _ in range(2):
                    store(sums, 8 * sum_count, cdf)
                    count = count + select_if_less(cdf, uniform, one, zero)
                    mass = mass * (intercept + slope * splat_eight(RECIPROCALS[np.uint64(sum_count)]))
                    cdf, sum_count = cdf + mass, sum_count + 1
                # The rounded masses can sum to less than the uniform, so negligible mass also ends the search.
                cdf = select_if_less(mass, splat_eight(1e-18) * cdf, one, cdf)
            store(out, r * width + start, count)


def is_searchable(mean: FloatArray, variance: FloatArray) -> BoolArray:
    """Whether the search is short, and reaches a tail of 1e-16: far out, masses fall by e in variance / mean counts."""
    return np.asarray((mean <= _MAX_SEARCH_MEAN) & (8 * mean * mean + 40 * variance <= _MAX_SEARCH_COUNT * mean))


def invert_by_search(uniforms: FloatArray, first: FloatLike, a: FloatLike, b: FloatLike) -> FloatArray:
    """Quantiles, where `is_searchable`, for the masses p(0) = `first` and p(k) = p(k - 1) (a + b / k)."""
    tiles, width = [as_tile(values, uniforms.shape) for values in (uniforms, first, a, b)], uniforms.shape[1]
    if width < 8:
        tiles = [np.pad(tile, ((0, 0), (0, 8 - width))) for tile in tiles]
    out = allocate_aligned(tiles[0].shape)
    _search(tiles[0], tiles[1], tiles[2], tiles[3], out)
    return np.ascontiguousarray(out[:, :width])


def search_where(
    uniforms: FloatArray, is_selected: BoolArray, compute_recursion: Callable[..., Recursion], *parameters: FloatLike
) -> FloatArray:
    """`invert_by_search` where the tile `is_selected`, and 0 elsewhere. The recursion is a function of `parameters`."""
    selected_count = np.count_nonzero(is_selected)
    if selected_count == is_selected.size:
        return invert_by_search(uniforms, *compute_recursion(*parameters))
    if selected_count > _MAX_GATHERED_SHARE * is_selected.size:
        first, a, b = compute_recursion(*parameters)
        return invert_by_search(uniforms, np.maximum(first, ~is_selected), a, b)  # a first mass of 1 ends the search
    out, indices = allocate_aligned(uniforms.shape, zeroed=True), np.flatnonzero(is_selected)
    if selected_count:
        shape = (-1, is_selected.size)  # the selected cells are columns, which replicates may share

        def gather(values: FloatLike) -> FloatLike:
            if not np.ndim(values):
                return values
            return np.broadcast_to(values, is_selected.shape).reshape(shape).take(indices, axis=1)

        recursion = compute_recursion(*map(gather, parameters))
        out.reshape(shape)[:, indices] = invert_by_search(uniforms.reshape(shape).take(indices, 1), *recursion)
    return out


@kernel
def _expand_quantiles(
    scores: FloatArray, mean: FloatArray, probability: FloatArray, out: FloatArray, undecided: IntArray
) -> int:
    """Binomial quantiles at normal `scores`, where the mean is large. List and count those that may be inexact."""
    count, width = 0, out.shape[1]
    for r in range(len(out)):
        z, m, chance, quantile = (
            get_row(scores, r, 0),
            get_row(mean, r, 0),
            get_row(probability, r, 0),
            get_row(out, r, 0),
        )
        for i in range(width):
            p, square, whole, is_large = chance[i], z[i] * z[i], np.floor(m[i]), m[i] > _MAX_SEARCH_MEAN
            variance, product = m[i] * (1 - p), p * (1 - p)
            inverse_deviation = 1 / math.sqrt(variance)
            kurtosis_term = (14 * product - 2 - (1 + 2 * product) * square) * (1 / 72)
            skewness_term = (2 + 2 * p + (1 - 2 * p) * square) * (1 / 6)
            excess = (m[i] - whole) + skewness_term + z[i] * inverse_deviation * (variance + kurtosis_term)
            error_bound = (4 + square * (2 + square)) * (1 / 80) * inverse_deviation * inverse_deviation
            margin = 0.5 - abs(excess - np.floor(excess) - 0.5) - error_bound
            z[i], quantile[i] = margin if is_large else 1.0, whole + np.floor(excess) if is_large else quantile[i]
        for i in range(width):
            if z[i] < 0:
                undecided[count] = r * width + i
                count += 1
    return count


def invert_poisson(uniforms: FloatArray, mean: FloatLike) -> FloatArray:
    def compute_log_cdf(
        count: FloatArray, mean: FloatArray, _probability: FloatArray, _trials: FloatArray
    ) -> FloatArray:
        tails = apply_elementwise(incomplete.compute_gamma_log_tails, 2, count + 1, np.log(mean / (count + 1)))
        return np.asarray(tails[1])

    def compute_recursion(mean: FloatLike, _probability: FloatLike, _trials: FloatLike) -> Recursion:
        return elementary.exp(-mean), 0.0, mean

    return _invert(uniforms, mean, 0.0, np.inf, compute_log_cdf, compute_recursion)


def invert_binomial(uniforms: FloatArray, trials: FloatLike, probability: FloatLike, failure: FloatLike) -> FloatArray:
    """The quantiles of the rarer outcome, as counts of successes."""
    rare = np.minimum(probability, failure)

    def compute_log_cdf(count: FloatArray, _mean: FloatArray, p: FloatArray, n: FloatArray) -> FloatArray:
        tails = apply_elementwise(incomplete.compute_beta_log_tails, 2, np.maximum(n - count, 1), count + 1, 1 - p, p)
        return np.where(count < n, tails[0], 0.0)

    def compute_recursion(_mean: FloatLike, p: FloatLike, n: FloatLike) -> Recursion:
        odds = p / (1 - p)
        return elementary.exp(n * elementary.log1p(-p)), -odds, odds * (n + 1)

    count = _invert(uniforms, trials * rare, rare, trials, compute_log_cdf, compute_recursion)
    if count.max(initial=0) > np.min(trials, initial=np.inf):
        np.minimum(count, trials, out=count)
    if np.any(is_flipped := probability > failure):
        count *= 1 - 2.0 * is_flipped
        count += trials * is_flipped
    return count


def _invert(
    uniforms: FloatArray, mean: FloatLike, probability: FloatLike, trials: FloatLike,
    compute_log_cdf: Callable[..., FloatArray], compute_recursion: Callable[..., Recursion],
) -> FloatArray:  # fmt: skip
    """Binomial quantiles, or Poisson ones at a `probability` of 0."""
    is_large = as_tile(mean, uniforms.shape) > _MAX_SEARCH_MEAN
    out = search_where(uniforms, ~is_large, compute_recursion, mean, probability, trials)
    if not is_large.any():
        return out
    columns = find_columns(is_large, MAX_SUBSET_SHARE)
    selected, counts = take_columns(uniforms, columns), take_columns(out, columns)
    parameters = [
        as_tile(take_columns(np.asarray(values), columns), selected.shape) for values in (mean, probability, trials)
    ]
    scores, undecided = convert_tails_to_scores(selected, 1 - selected), np.empty(selected.size, np.intp)
    cells = undecided[: _expand_quantiles(scores, parameters[0], parameters[1], counts, undecided)]
    if cells.size:
        targets, values = np.log(selected.take(cells)), np.array([tile.take(cells % tile.size) for tile in parameters])
        counts.flat[cells] = find_first_integer(
            lambda k, indices: compute_log_cdf(k, *values[:, indices]) >= targets[indices],
            np.maximum(counts.take(cells), 0),
        )
    if counts is not out:
        put_columns(out, columns, counts)
    return out
