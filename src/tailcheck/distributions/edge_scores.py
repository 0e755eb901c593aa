"""The normal score of a ground-up distribution at the edges of intervals, and its inverse."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    allocate_aligned,
    apply_tilewise,
    as_kernel_array,
    ignore_float_errors,
    select_where,
)
from ..numerics.jit import get_row, kernel, log1mexp
from ..numerics.normal_intervals import MAX_SCORE, convert_tails_to_scores
from ..numerics.roots import find_first_integer
from .base import Distribution
from .generalized_f import GeneralizedF
from .power_variance import PowerVariance
from .quantiles import search_amounts
from .sample import Sample, compute_normal_score
from .unit_quantiles import compute_log_quantile_ratios

_NO_LEVELS = np.empty(0)
_MIN_FAST_LOG_TAIL = -40.0
_MIN_TABLE_SIZE = 256  # quantiles; the scores here lie close together, so they need few patches


@dataclass(frozen=True, eq=False)
class Edges:
    """Amounts at which to evaluate tails. One that is not inside the support has a placeholder in `sample`."""

    sample: Sample
    offset: FloatArray | None  # added to a placeholder's score: -MAX_SCORE below the support and MAX_SCORE above it
    is_at_atom: BoolArray | None  # the edge is 0, where the distribution has an atom

    @classmethod
    def from_amounts(cls, amounts: FloatArray, distribution: Distribution) -> Edges:
        low = distribution.support.low
        if amounts.min(initial=np.inf) > low and amounts.max(initial=0) < np.inf:
            return cls(Sample(amounts), None, None)
        amounts, (inside, offset) = as_kernel_array(amounts), allocate_aligned((2, *amounts.shape))
        zero_count = _replace_outside_amounts(amounts.ravel(), low, inside.reshape(-1), offset.reshape(-1))
        has_atom = low == 0 and zero_count and distribution.log_zero_probability is not None
        return cls(Sample(inside), offset, amounts == 0 if has_atom else None)

    def shift_placeholders(self, scores: FloatArray) -> FloatArray:
        """From the scores of `sample` to those of the edges."""
        return scores if self.offset is None else apply_tilewise(_shift_scores, scores, self.offset)

    def __getitem__(self, replicates: IntArray) -> Edges:
        offset, is_at_atom = self.offset, self.is_at_atom
        return Edges(
            self.sample[replicates],
            None if offset is None else offset[replicates],
            None if is_at_atom is None else is_at_atom[replicates],
        )


@kernel
def _replace_outside_amounts(amounts: FloatArray, low: float, inside: FloatArray, offset: FloatArray) -> int:
    """The placeholder is the first amount inside the support. Returns the number of amounts that are 0."""
    placeholder, zero_count = 1.0, 0
    for i in range(amounts.size):
        if low < amounts[i] < np.inf:
            placeholder = amounts[i]
            break
    for i in range(amounts.size):
        amount = amounts[i]
        inside[i] = amount if (amount > low) & (amount < np.inf) else placeholder
        offset[i] = (0.0 if amount < np.inf else MAX_SCORE) if amount > low else -MAX_SCORE
        zero_count += amount == 0
    return zero_count


@kernel
def _shift_scores(scores: FloatArray, offsets: FloatArray, out: FloatArray) -> None:
    for b in range(len(out)):
        score, offset, shifted = get_row(scores, b, 0), get_row(offsets, b, 0), get_row(out, b, 0)
        for i in range(out.shape[1]):
            shifted[i] = (math.copysign(1e50, score[i]) if abs(score[i]) > 1e50 else score[i]) + offset[i]


def compute_edge_scores(distribution: Distribution, edges: Edges) -> FloatArray:
    """The normal score of P(Y <= edge) for a tile, through tables where the distribution has them."""
    sample = edges.sample
    if isinstance(distribution, PowerVariance):
        log_ratio, log_spread = distribution.compute_log_ratio(sample), distribution.log_relative_variance
        scores = distribution.compute_normal_scores(log_ratio, log_spread, distribution.power)
    elif distribution.discrete:
        scores = _convert_log_tails(*distribution.evaluate_log_tails(sample.y))
    else:
        points = distribution.compute_pit_interval(sample, _NO_LEVELS).score
        assert points is not None
        scores = points
    scores = edges.shift_placeholders(scores)
    if edges.is_at_atom is not None:
        assert distribution.log_zero_probability is not None
        is_at_atom = np.broadcast_to(edges.is_at_atom, scores.shape)
        log_mass = select_where(distribution.log_zero_probability, is_at_atom)
        scores[is_at_atom] = np.clip(special.ndtri_exp(log_mass), -MAX_SCORE, MAX_SCORE)
    return scores


def _convert_log_tails(log_cdf: FloatArray, log_sf: FloatArray) -> FloatArray:
    """`compute_normal_score` in SIMD, to 1e-11."""
    scores = convert_tails_to_scores(elementary.exp(log_cdf), elementary.exp(log_sf))
    if (is_remote := ~(np.minimum(log_cdf, log_sf) > _MIN_FAST_LOG_TAIL)).any():
        scores[is_remote] = compute_normal_score(log_cdf[is_remote], log_sf[is_remote])
    return scores


@ignore_float_errors
def invert_scores(distribution: Distribution, scores: FloatArray, is_given_positive: bool = False) -> FloatArray:
    """The quantiles at finite normal `scores`, also where the upper tail's probability would underflow.

    With `is_given_positive`, the scores of a Tweedie distribution are those given Y > 0.
    """
    if isinstance(distribution, PowerVariance):
        return _invert_power_variance(
            distribution, scores, None if is_given_positive else distribution.log_zero_probability
        )
    if isinstance(distribution, GeneralizedF):
        return distribution.look_up_quantiles(scores)
    if (closed := distribution.compute_closed_quantile(scores)) is not None:
        return closed
    shape = np.broadcast_shapes(scores.shape, distribution.shape)
    flat = distribution.map_parameters(lambda values: np.broadcast_to(values, shape).reshape(-1))
    targets = as_kernel_array(scores, shape).reshape(-1)
    return (_search_counts(flat, targets) if flat.discrete else search_amounts(flat, targets)).reshape(shape)


def _search_counts(distribution: Distribution, scores: FloatArray) -> FloatArray:
    easy = distribution.find_easy_quantiles(special.ndtr(scores))
    counts = np.full(scores.shape, np.nan) if easy is None else easy
    if (is_pending := np.isnan(counts)).any():
        rest, log_tails = distribution[is_pending], special.log_ndtr(-scores[is_pending])
        start = np.round(np.maximum(rest.mean + np.sqrt(rest.variance) * scores[is_pending], 0))
        counts[is_pending] = find_first_integer(
            lambda k, rows: rest[rows].evaluate_log_tails(k)[1] <= log_tails[rows], start
        )
    return counts


def _invert_power_variance(distribution: PowerVariance, scores: FloatArray, log_zero: FloatArray | None) -> FloatArray:
    if log_zero is not None:  # the quantile given Y > 0 is smoother
        log_tail = special.log_ndtr(-scores) - log1mexp(log_zero)
        scores = -special.ndtri_exp(np.where(log_tail < 0, log_tail, -1.0))
    quantiles = elementary.exp(
        compute_log_quantile_ratios(distribution, scores, _MIN_TABLE_SIZE) + distribution.log_mean
    )
    return quantiles if log_zero is None else np.where(log_tail < 0, quantiles, 0.0)
