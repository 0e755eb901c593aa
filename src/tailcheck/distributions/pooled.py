"""The distribution of one response from a row that is drawn at random."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics.arrays import FloatArray, FloatLike, IntArray, ignore_float_errors
from ..numerics.jit import log1mexp
from ..numerics.roots import find_roots
from ..numerics.streams import RandomStreams
from .base import Distribution, as_read_only
from .quantiles import search_amounts
from .sample import LogTails, Sample, compute_normal_score

_CHUNK_CELLS = 2**15
_START_ROW_COUNT = 512  # of the sample whose quantile starts the search


def sample_systematically(sizes: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """Up to `count` indices, chosen in proportion to `sizes`, and the number of elements that each stands for."""
    if sizes.size <= count:
        return np.arange(sizes.size), np.ones(sizes.size)
    order = np.argsort(sizes, kind="stable")
    ends = np.cumsum(sizes[order])
    step = ends[-1] / count
    positions, hit_counts = np.unique(ends.searchsorted((np.arange(count) + 0.5) * step), return_counts=True)
    return order[positions], hit_counts * step / sizes[order[positions]]


class Pooled(Distribution):
    """A mixture over the last axis of `components`.

    `components` and `weights` have shape (rows,) for one mixture, or (mixtures, rows) for several.
    """

    parameter_names = ("mixture_indices",)
    components: Distribution
    weights: FloatArray  # each mixture's add up to 1
    mixture_indices: IntArray  # which mixture each cell has

    @classmethod
    def from_counts(cls, components: Distribution, counts: FloatArray, **attributes: object) -> Self:
        return cls.from_valid(
            components=components,
            weights=as_read_only(counts / counts.sum(axis=-1, keepdims=True)),
            mixture_indices=np.arange(len(counts)) if counts.ndim > 1 else np.zeros((), np.intp),
            name=components.name,
            discrete=components.discrete,
            support=components.support,
            **attributes,
        )

    def __repr__(self) -> str:
        return f"<{self.name} distribution pooled over {self.weights.shape[-1]:,} rows>"

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        if not self.mixture_indices.ndim:
            return self
        shared = {name: vars(self)[name] for name in ("components", "weights", "name", "discrete", "support")}
        return self.from_valid(**shared, mixture_indices=function(self.mixture_indices))  # type: ignore[arg-type]

    def broadcast_to_rows(self, row_count: int) -> Self:
        return self

    @ignore_float_errors
    def _reduce_rows(self, reduce: Callable[..., FloatArray], *arguments: FloatLike) -> FloatArray:
        """`reduce(components, weights, *arguments)` removes the last axis, for a chunk of cells at a time."""
        indices, *arrays = np.broadcast_arrays(self.mixture_indices, *arguments)
        shape, chunk_size, parts = indices.shape, max(_CHUNK_CELLS // self.weights.shape[-1], 1), []
        indices, arrays = indices.ravel(), [values.reshape(-1, 1) for values in arrays]
        for start in range(0, indices.size or 1, chunk_size):
            cells = slice(start, start + chunk_size)
            components, weights = self.components, self.weights[None]
            if self.weights.ndim > 1:
                components, weights = components[indices[cells]], self.weights[indices[cells]]
            parts.append(reduce(components, weights, *(values[cells] for values in arrays)))
        result = np.concatenate(parts, axis=-1)
        return result.reshape(result.shape[:-1] + shape)

    def _average(self, compute: Callable[..., FloatArray], *arguments: FloatLike) -> FloatArray:
        return self._reduce_rows(
            lambda rows, weights, *values: np.where(weights > 0, weights * compute(rows, *values), 0).sum(axis=-1),
            *arguments,
        )

    def _average_logs(self, compute: Callable[..., FloatArray | LogTails], *arguments: FloatLike) -> FloatArray:
        def reduce(rows: Distribution, weights: FloatArray, *values: FloatArray) -> FloatArray:
            logs = np.asarray(compute(rows, *values))
            largest = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0)
            return np.asarray(np.log((weights * np.exp(logs - largest)).sum(axis=-1)) + largest[..., 0])

        return self._reduce_rows(reduce, *arguments)

    @cached_property
    def upper_bound(self) -> float:
        return float(np.max(self.components.upper_bound))

    @cached_property
    def mean(self) -> FloatArray:
        return as_read_only(self._average(lambda rows: rows.mean))

    @cached_property
    def variance(self) -> FloatArray:
        variance = self._average(lambda rows, mean: rows.variance + (rows.mean - mean) ** 2, self.mean)
        return as_read_only(np.where(np.isinf(self.mean), np.inf, variance))

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        def compute_third_moments(rows: Distribution, mean: FloatArray) -> FloatArray:
            shift, variance = rows.mean - mean, rows.variance
            own = np.where(variance > 0, rows.skewness * variance**1.5, 0)
            return np.asarray(own + 3 * variance * shift + shift**3)

        skewness = self._average(compute_third_moments, self.mean) / self.variance**1.5
        return np.where(np.isinf(self.variance), np.inf, np.where(self.variance > 0, skewness, 0))[()]

    @cached_property
    def log_zero_probability(self) -> FloatArray | None:
        return None if self.components.log_zero_probability is None else self.compute_log_tails(np.zeros(()))[0]

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        """The larger tail is the complement of the smaller, which keeps its relative accuracy."""
        below, above = np.minimum(self._average_logs(lambda rows, values: rows.evaluate_log_tails(values), y), 0)
        return np.where(below < above, (below, log1mexp(below)), (log1mexp(above), above))

    def compute_log_density(self, sample: Sample) -> FloatArray:
        return self._average_logs(lambda rows, y: rows.logpdf(y), sample.y)

    def compute_exact_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return self._average(lambda rows, low, high: rows.compute_exact_layer_mean(low, high), lower, upper)

    def compute_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        def compute(rows: Distribution, low: FloatArray, high: FloatArray) -> FloatArray:
            return rows.with_tables(self.tables).compute_layer_mean(low, high)

        return self._average(compute, lower, upper)

    def approximate_quantile(self, z: FloatArray) -> FloatArray:
        if self.weights.ndim == 1 and self.weights.size > 4 * _START_ROW_COUNT:
            indices, multipliers = sample_systematically(self.weights, _START_ROW_COUNT)
            return search_amounts(Pooled.from_counts(self.components[indices], multipliers * self.weights[indices]), z)

        def approximate(rows: Distribution, scores: FloatArray) -> FloatArray:
            closed = rows.compute_closed_quantile(scores)
            return rows.approximate_quantile(scores) if closed is None else closed

        start = self._average(approximate, z)
        return np.where(np.isfinite(start) & (start > 0), start, 1.0)

    def approximate_relative_spread(self) -> FloatArray:
        return np.ones(())  # the moments of all rows can cost more than the search

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray | None:
        """The general search is on the log scale, so responses of either sign need their own."""
        if self.support.low >= 0:
            return None
        scores = z.ravel()
        flat = self.map_parameters(lambda indices: np.broadcast_to(indices, z.shape).ravel())
        mean, scale = (np.broadcast_to(values, z.shape).ravel() for values in (self.mean, np.sqrt(self.variance)))
        finite = np.where(np.isfinite(scores), scores, 0)

        def compute_error(x: FloatArray, cells: IntArray) -> FloatArray:
            tails = flat[cells].compute_log_tails(mean[cells] + scale[cells] * x)
            return np.subtract(compute_normal_score(*tails), finite[cells])

        roots = find_roots(compute_error, finite, 1.0, (-np.inf, np.inf), 1e-13)
        return np.where(np.isfinite(scores), mean + scale * roots, scores).reshape(z.shape)

    def draw(self, streams: RandomStreams) -> Sample:
        assert self.weights.ndim == 1
        indices = np.cumsum(self.weights)[:-1].searchsorted(streams.draw_uniform())
        return self.components[indices].draw(streams)

    def positive(self) -> Distribution:
        if self.log_zero_probability is None and self.support.low >= 0:
            return self
        counts = self.weights * self.components.sf(0)
        is_possible = counts > 0 if counts.any() else counts == 0  # the components refuse if none can be positive
        return Pooled.from_counts(self.components[is_possible].positive(), counts[is_possible])

    def truncate_at_zero(self) -> Distribution:
        return self.positive()
