"""The distribution of a response as it is recorded: after truncation, a deductible, censoring and rounding."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import TINY, BoolArray, FloatArray, FloatLike, as_kernel_array, ignore_float_errors, select_where
from ..numerics.jit import log1mexp
from ..numerics.normal_intervals import convert_tails_to_scores
from ..numerics.streams import RandomStreams
from ..numerics.table import Tables
from .base import Distribution
from .domain import NON_NEGATIVE, NUMBER, POSITIVE
from .edge_scores import invert_scores
from .ground_up_intervals import compute_log_interval_probability, compute_log_tails_above
from .recorded_moments import compute_central_moments, compute_recorded_layer_mean, compute_recorded_mean
from .recorded_pit import compute_recorded_pit_interval, compute_recorded_tail
from .recording import Recording
from .sample import LogTails, PitInterval, Sample

_MIN_FAST_TAIL = 1e-18
_MAX_LOG_EDGE_TAIL = -27.0  # a response with a smaller lower tail differs from its truncation point by rounding error


class Recorded(Distribution):
    """The recorded value of a response with the ground-up distribution `base`.

    A censored or rounded value is an atom. Nothing exceeds a row's limit, so a threshold there has probability 0,
    and a layer ends there.
    """

    base: Distribution
    recording: Recording
    is_recorded = True

    def __init__(self, base: Distribution, recording: Recording) -> None:
        can_be_zero = base.support == POSITIVE and not (recording.origin is None and recording.unit is None)
        support = NON_NEGATIVE if can_be_zero else base.support
        vars(self).update(base=base, recording=recording, name=base.name, discrete=base.discrete, support=support)

    def __repr__(self) -> str:
        return f"<{self.base!r} as recorded>"

    def __getattr__(self, name: str) -> FloatArray:
        if name in ("dispersion", "power", "trials"):
            return np.asarray(getattr(self.base, name))[()]
        raise AttributeError(name)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.base.shape, *map(np.shape, self.recording.to_columns().values()))

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        recording = self.recording.map_columns(lambda values: function(values) if np.ndim(values) else values)
        return type(self)(self.base.map_parameters(function), recording)

    def broadcast_to_rows(self, row_count: int) -> Self:
        return type(self)(self.base.broadcast_to_rows(row_count), self.recording)

    def with_tables(self, tables: Tables) -> Self:
        return type(self)(self.base.with_tables(tables), self.recording)

    def positive(self) -> Distribution:
        return self.truncate_at_zero()

    def truncate_at_zero(self) -> Distribution:
        if self.base.support == POSITIVE and self.recording.unit is None and self.recording.origin is None:
            return self
        return Recorded(self.base, self.recording.truncate_at_zero(self.shape[-1:], self.discrete))

    @property
    def upper_bound(self) -> FloatLike:
        bound, recording = self.base.upper_bound, self.recording
        if np.isfinite(bound).any():
            return recording.record(np.asarray(bound))
        return bound if recording.limit is None else recording.limit

    @cached_property
    def _zero_edge(self) -> FloatArray | None:
        """The ground-up amount up to which a response is recorded as 0, or None if no response is."""
        recording = self.recording
        if self.base.support.low < 0 or (recording.unit is None and self.base.log_zero_probability is None):
            return None
        edge = recording.compute_edge_above(np.zeros(self.shape[-1:]), self.discrete)
        return None if recording.lower_edge is not None and np.all(edge <= recording.lower_edge) else edge

    @cached_property
    @ignore_float_errors
    def log_zero_probability(self) -> FloatArray | None:
        if self._zero_edge is None:
            return None
        if self.discrete or len(self.shape) != 2:
            return np.asarray(self.evaluate_log_tails(np.zeros(self.shape[-1:]))[0])
        return elementary.log(self.zero_probability)

    @cached_property
    @ignore_float_errors
    def zero_probability(self) -> FloatArray:
        if (edge := self._zero_edge) is None or len(self.shape) != 2:
            return super().zero_probability
        if self.recording.lower_edge is None and np.all((edge >= 0) & (edge <= 0.5 * self.discrete)):
            return np.broadcast_to(self.base.zero_probability, self.shape)
        return (
            super().zero_probability
            if self.discrete
            else compute_recorded_tail(self.base, self.recording, edge, is_upper=False)
        )

    @cached_property
    @ignore_float_errors
    def mean(self) -> FloatArray:
        return compute_recorded_mean(self.base, self.recording, self.shape)[()]

    @cached_property
    @ignore_float_errors
    def _central_moments(self) -> tuple[FloatArray, FloatArray]:
        return compute_central_moments(self.base, self.recording, self.mean)

    @property
    def variance(self) -> FloatArray:
        return self._central_moments[0]

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        variance, third = self._central_moments
        return np.where(np.isfinite(third), np.where(variance > 0, third / variance**1.5, 0.0), np.inf)[()]

    @cached_property
    def _lower_edge_tails(self) -> LogTails | None:
        edge = self.recording.lower_edge
        return None if edge is None else self.base.evaluate_log_tails(edge)

    @property
    def log_recording_probability(self) -> FloatLike:
        """The log probability that a ground-up response is not truncated."""
        return 0.0 if self._lower_edge_tails is None else self._lower_edge_tails[1]

    @ignore_float_errors
    def evaluate_log_tails(self, responses: ArrayLike) -> LogTails:
        y = self.validate_argument("y", responses, NUMBER)
        return self._compute_edge_tails(self.recording.compute_edge_above(y, self.discrete))

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        below, above = self.evaluate_log_tails(y)
        if (probability := self.recording.edge_probability) is None or self.recording.lower_edge is None:
            return below, above
        is_on_edge = (below < _MAX_LOG_EDGE_TAIL) & (probability > 0) & np.isfinite(self.recording.lower_edge)
        return np.where(is_on_edge, np.log(probability), below), np.where(is_on_edge, np.log1p(-probability), above)

    def _compute_edge_tails(self, edge: FloatArray) -> LogTails:
        lower_edge = self.recording.lower_edge
        if lower_edge is None or self._lower_edge_tails is None:
            return self.base.evaluate_log_tails(edge)
        return compute_log_tails_above(self.base, lower_edge, self._lower_edge_tails, edge)

    def is_atom(self, y: FloatArray) -> BoolArray:
        if self.recording.unit is not None:
            return np.ones(y.shape, bool)
        return self.base.is_atom(self.recording.to_ground_up(y)) | self.recording.find_censored(y)

    def _compute_atom_edges(self, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        low, high = self.recording.compute_edges(y, self.discrete)
        return np.where((high == 0) & (self.base.support.low == 0), -np.inf, low), high

    def compute_atom_log_tails(self, y: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        low, high = self._compute_atom_edges(y)
        return self._compute_edge_tails(low)[0], self.compute_log_density(Sample(y)), self._compute_edge_tails(high)[1]

    @ignore_float_errors
    def compute_log_density(self, sample: Sample) -> FloatArray:
        return self._compute_untruncated_log_density(sample.y) - self.log_recording_probability

    def _compute_untruncated_log_density(self, y: FloatArray) -> FloatArray:
        base, recording = self.base, self.recording
        if recording.unit is not None:
            return compute_log_interval_probability(base, *recording.compute_edges(y, self.discrete))
        amounts = recording.to_ground_up(y)
        result = as_kernel_array(base.compute_log_density(Sample(amounts)), np.broadcast_shapes(y.shape, self.shape))
        is_censored = np.broadcast_to(recording.find_censored(y), result.shape)
        if recording.upper_edge is not None and is_censored.any():
            edges = select_where(recording.upper_edge, is_censored)
            result[is_censored] = base.select_rows(is_censored).evaluate_log_tails(edges)[1]
        if recording.lower_edge is not None:
            return np.where(amounts < recording.lower_edge - 1e-9 * np.abs(amounts), -np.inf, result)
        return result

    @ignore_float_errors
    def compute_deviance(self, sample: Sample) -> FloatArray:
        """That of the ground-up amount. For a half-line it is -2 log probability, since that can reach 1."""
        low, high = self.recording.compute_edges(sample.y, self.discrete)
        is_half_line = np.isposinf(high) | ((low < self.base.support.low) & (low < high) & (not self.discrete))
        amounts = self.recording.to_ground_up(sample.y)
        deviance = self.base.compute_deviance(Sample(np.where(is_half_line & (amounts == 0), high, amounts)))
        if not is_half_line.any():
            return deviance
        return np.where(is_half_line, -2 * self._compute_untruncated_log_density(sample.y), deviance)

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray:
        z = np.clip(z, -37.0, 37.0)
        if self.recording.lower_edge is None:
            return self.recording.record(invert_scores(self.base, z))
        z = np.maximum(-special.ndtri_exp(special.log_ndtr(-z) + self.log_recording_probability), -37.0)
        return self.recording.record(np.maximum(invert_scores(self.base, z), self._least_response))

    @cached_property
    def _least_response(self) -> FloatArray:
        """A bound that undoes the rounding error of an inversion close to the truncation point."""
        edge = self.recording.lower_edge
        assert edge is not None
        return edge + 0.5 if self.discrete else np.where(np.isfinite(edge), edge + 1e-14 * np.abs(edge) + TINY, edge)

    @cached_property
    def _log_drawn_probability(self) -> FloatLike:
        """`log_recording_probability` on the scale of `invert_scores` with `is_given_positive`."""
        log_zero = None if self.discrete else self.base.log_zero_probability
        return (
            self.log_recording_probability
            if log_zero is None
            else np.minimum(self.log_recording_probability - log1mexp(log_zero), 0)
        )

    @ignore_float_errors
    def draw(self, streams: RandomStreams) -> Sample:
        """A draw that is truncated is replaced by one inversion of the conditional distribution."""
        responses = self.base.draw(streams).y
        if (edge := self.recording.lower_edge) is not None and (cells := np.flatnonzero(responses <= edge)).size:
            shape, columns = responses.shape, cells % responses.shape[1]

            def take(values: FloatLike) -> FloatArray:
                array = np.asarray(values)
                if array.size in (1, shape[1]) and array.shape[-1:] in ((), (array.size,)):
                    return array.reshape(()) if array.size == 1 else array.take(columns)
                return np.broadcast_to(array, shape).take(cells)

            log_probability = np.broadcast_to(take(self._log_drawn_probability), cells.shape)
            scores = _compute_upper_quantiles(streams.draw_uniform().take(cells), log_probability)
            amounts = invert_scores(self.base.map_parameters(take), scores, is_given_positive=True)
            responses.put(cells, np.maximum(amounts, take(self._least_response)))
        return Sample(self.recording.record(responses))

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return compute_recorded_pit_interval(self, self.base, self.recording, sample, levels)

    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        edge = self.recording.compute_edge_above(threshold, self.discrete)
        if self.discrete or len(self.shape) != 2:
            return elementary.exp(self._compute_edge_tails(edge)[1])
        return np.where(np.isposinf(edge), 0.0, compute_recorded_tail(self.base, self.recording, edge, is_upper=True))

    def compute_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return compute_recorded_layer_mean(self.base, self.recording, lower, upper, is_exact=False)

    def compute_exact_layer_mean(self, lower: FloatLike, upper: FloatLike) -> FloatArray:
        return compute_recorded_layer_mean(self.base, self.recording, lower, upper, is_exact=True)


def _compute_upper_quantiles(fractions: FloatArray, log_probability: FloatArray) -> FloatArray:
    """The normal scores whose upper tails are these fractions of a probability."""
    tails = fractions * elementary.exp(log_probability)
    scores = convert_tails_to_scores(1 - tails, tails)
    if (is_remote := tails < _MIN_FAST_TAIL).any():
        scores[is_remote] = -special.ndtri_exp(np.log(fractions[is_remote]) + log_probability[is_remote])
    return scores
