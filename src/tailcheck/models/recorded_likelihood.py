"""The likelihood of recorded values, from any family's scores and tails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..distributions.edge_scores import Edges
from ..distributions.recorded import Recorded
from ..distributions.recorded_moments import compute_edge_log_tails, iterate_quadrature
from ..distributions.recording import Recording
from ..distributions.sample import Sample
from ..families import LOCATION, Family
from ..numerics.arrays import BoolArray, FloatArray, as_kernel_array
from ..numerics.normal_intervals import compute_edge_weights, differentiate_log_interval
from .tail_derivatives import differentiate_edge_scores, differentiate_upper_tail, select_cells

_INFORMATION_NODE_COUNT = 6
_MIN_SCORE_WIDTH = 3e-4  # a narrower interval takes the score of its midpoint, which is then exact to 1e-8


@dataclass(frozen=True)
class RecordedLikelihood:
    family: Family
    recording: Recording

    @cached_property
    def distribution(self) -> Recorded:
        return Recorded(self.family.distribution, self.recording)

    def compute_objective(self, sample: Sample) -> FloatArray:
        return self.distribution.compute_log_density(sample)

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        if self.recording.unit is None:
            scores = self._compute_unrounded_scores(sample, names)
        else:
            scores = self._compute_rounded_scores(sample, names)
        if (edge := self.recording.lower_edge) is not None:
            for score, slope in zip(scores, self._differentiate_tail(edge, names), strict=True):
                score -= slope
        return scores

    def _differentiate_tail(self, edge: FloatArray, names: Sequence[str]) -> list[FloatArray]:
        edges = Edges.from_amounts(np.atleast_2d(edge), self.family.distribution)
        return differentiate_upper_tail(self.family, edges, names)

    def _compute_unrounded_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        recording, amounts = self.recording, sample
        if recording.origin is not None:
            amounts = _cache_on(sample, "ground_up", lambda: Sample(recording.to_ground_up(sample.y)))
        scores = [as_kernel_array(score) for score in self.family.compute_scores(amounts, names)]
        if recording.upper_edge is not None and (is_censored := recording.find_censored(sample.y)).any():
            self._replace_censored_scores(scores, np.broadcast_to(is_censored, scores[0].shape), names)
        return scores

    def _replace_censored_scores(self, scores: list[FloatArray], is_censored: BoolArray, names: Sequence[str]) -> None:
        """Tails are evaluated at the censored cells alone, which are padded to a rectangle."""
        assert self.recording.upper_edge is not None
        cells, (replicate_count, row_count) = np.flatnonzero(is_censored), is_censored.shape
        counts = np.diff(cells.searchsorted(np.arange(replicate_count + 1) * row_count))
        is_used = np.arange(counts.max()) < counts[:, None]
        columns = np.full(is_used.shape, cells[0] % row_count)
        columns[is_used] = cells - np.repeat(np.arange(replicate_count) * row_count, counts)
        family = select_cells(self.family, columns)
        edges = Edges.from_amounts(self.recording.upper_edge[columns], family.distribution)
        for score, slope in zip(scores, differentiate_upper_tail(family, edges, names), strict=True):
            score.reshape(-1)[cells] = slope[is_used]

    def _compute_rounded_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        family, distribution = self.family, self.family.distribution
        amounts = None if "low_edges" in vars(sample) else self.recording.compute_edges(sample.y, family.discrete)

        def get_edges(name: str, side: int) -> Edges:
            return _cache_on(sample, name, lambda: Edges.from_amounts((amounts or ())[side], distribution))

        low, high = get_edges("low_edges", 0), get_edges("high_edges", 1)
        (low_scores, low_slopes), (high_scores, high_slopes) = (
            differentiate_edge_scores(family, edges, names) for edges in (low, high)
        )
        weights = compute_edge_weights(low_scores, high_scores)
        scores = [differentiate_log_interval(weights, *pair) for pair in zip(low_slopes, high_slopes, strict=True)]
        if not family.discrete and not weights[0].max() < 1 / _MIN_SCORE_WIDTH:
            is_narrow = high_scores - low_scores < _MIN_SCORE_WIDTH
            midpoints = _cache_on(sample, "midpoints", lambda: Sample((low.sample.y + high.sample.y) / 2))
            for score, exact in zip(scores, family.compute_scores(midpoints, names), strict=True):
                np.copyto(score, exact, where=is_narrow)
        return scores

    def compute_information(self) -> FloatArray:
        """The variance of the location's score, to about 1%. It scales steps and leverages, not standard errors."""
        family, recording = self.family, self.recording
        information = family.compute_information()
        if recording.lower_edge is not None or recording.upper_edge is not None:
            information = self._integrate_squared_score()
        if recording.unit is None:
            return information
        return np.asarray(information / (1 + recording.unit**2 / 12 / family.distribution.variance))

    def _integrate_squared_score(self) -> FloatArray:
        family, recording, base = self.family, self.recording, self.family.distribution
        center = 0.0 if recording.lower_edge is None else self._differentiate_tail(recording.lower_edge, [LOCATION])[0]
        total = np.zeros(self.distribution.shape)
        for amounts, weights in iterate_quadrature(base, recording, _INFORMATION_NODE_COUNT):
            score = family.compute_scores(Sample(as_kernel_array(amounts, total.shape)), [LOCATION])[0]
            total += np.where(weights > 0, weights * (score - center) ** 2, 0.0)
        if recording.upper_edge is not None:
            start, end = compute_edge_log_tails(base, recording)
            score = self._differentiate_tail(recording.upper_edge, [LOCATION])[0]
            total += np.where(end > -np.inf, np.exp(end - start) * (score - center) ** 2, 0.0)
        return total

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        variance = self.distribution.variance
        return np.where(variance > 0, (sample.y - self.distribution.mean) ** 2 / variance, 0.0)


def _cache_on[T](sample: Sample, name: str, compute: Callable[[], T]) -> T:
    """Keep a value with the sample across the solver's iterations. Selecting replicates indexes it too."""
    attributes = vars(sample)
    if name not in attributes:
        attributes[name] = compute()
    value: T = attributes[name]
    return value
