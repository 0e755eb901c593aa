"""A distribution with an empirical body and a generalized Pareto tail."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import FloatArray, IntArray, as_kernel_array, ignore_float_errors, select_where
from ..numerics.streams import RandomStreams
from ..numerics.table import EXACT
from .base import Distribution
from .layer_means import StopLoss
from .sample import LogTails, PitInterval, Sample
from .spline_body import LOG_NORMAL_CONSTANT, SplineBody

_MIN_TAIL_INDEX = 1e-100  # stands for 0, at which the formulas divide 0 by 0


class Calibrated(Distribution):
    """log Y is ``location + spread * Z`` up to a row's threshold u, with Z from `body`. `calibrate` makes these.

    Above u, the relative excess ``(Y / u - 1) / spread`` is generalized Pareto with `tail_scale` and `tail_index`. So
    every row has the same tail index, whatever its spread.
    """

    parameter_names = ("location", "spread", "tail_scale", "tail_index", "replicate")
    body: SplineBody
    location: FloatArray
    spread: FloatArray
    tail_scale: FloatArray
    tail_index: FloatArray
    replicate: FloatArray  # which of the body's splines a cell has

    @classmethod
    def from_parts(cls, row_count: int, parts: Sequence[tuple[IntArray, Distribution]]) -> Self:
        """Join the calibrated distributions of single fits, each at its row indices. A later one overrides."""
        parameters, control_points = {name: np.empty(row_count) for name in cls.parameter_names}, []
        for replicate, (row_indices, part) in enumerate(parts):
            assert isinstance(part, cls)
            for name, values in parameters.items():
                values[row_indices] = replicate if name == "replicate" else part.parameters[name]
            control_points.append(part.body.control_points)
            name, body = part.name, part.body
        return cls.from_valid(**parameters, name=name, body=replace(body, control_points=np.vstack(control_points)))

    def map_parameters(self, function: Callable[[FloatArray], FloatArray]) -> Self:
        return self._attach_body(super().map_parameters(function))

    def broadcast_to_rows(self, row_count: int) -> Self:
        return self._attach_body(super().broadcast_to_rows(row_count))

    def _attach_body(self, other: Self) -> Self:
        vars(other).update(body=self.body, name=self.name)
        return other

    def __repr__(self) -> str:
        return f"<{self.name} distribution of shape {self.shape}, tail index {np.max(self.tail_index):.3g}>"

    @cached_property
    def log_threshold(self) -> FloatArray:
        return self.location + self.spread * self.body.get_threshold(self.replicate)

    @cached_property
    def log_tail_probability(self) -> float:
        return float(special.log_ndtr(-self.body.last_score))

    @cached_property
    def excess_scale(self) -> FloatArray:
        """The generalized Pareto scale of Y / u - 1."""
        return self.spread * self.tail_scale

    @cached_property
    @ignore_float_errors
    def mean(self) -> FloatArray:
        return elementary.exp(self.log_threshold) * self.compute_relative_moment(1)

    @cached_property
    @ignore_float_errors
    def variance(self) -> FloatArray:
        first, second = self.compute_relative_moment(1), self.compute_relative_moment(2)
        return np.where(second < np.inf, np.exp(2 * self.log_threshold) * (second - first**2), np.inf)[()]

    @property
    @ignore_float_errors
    def skewness(self) -> FloatArray:
        first, second, third = (np.broadcast_to(self.compute_relative_moment(k), self.shape) for k in (1, 2, 3))
        skewness = (third - 3 * first * second + 2 * first**3) / (second - first**2) ** 1.5
        return np.where(third < np.inf, skewness, np.inf)[()]

    def compute_relative_moment(self, order: int) -> FloatArray:
        """E[(Y / u) ** order]."""
        if self.tables is EXACT or np.ndim(self.spread) != 2 or np.shape(self.replicate)[1:] != (1,):
            body = self.body.integrate_exponential(order * self.spread, -np.inf, self.replicate)
        else:
            body = self.body.interpolate_exponential(order * self.spread, self.replicate)
        tail, term = np.ones(()), np.ones(())
        for k in range(1, order + 1):  # the binomial expansion of (1 + excess) ** order
            term = term * (order - k + 1) * self.excess_scale / np.maximum(1 - k * self.tail_index, 0)
            tail = tail + term
        return np.asarray(body + math.exp(self.log_tail_probability) * tail)

    def compute_log_tails(self, y: FloatArray) -> LogTails:
        score = self._compute_score(elementary.log(y))
        return special.log_ndtr(score), special.log_ndtr(-score)

    def compute_pit_interval(self, sample: Sample, levels: FloatArray) -> PitInterval:
        return PitInterval(as_kernel_array(self._compute_score(sample.log)))

    @ignore_float_errors
    def compute_exceedance_probability(self, threshold: FloatArray) -> FloatArray:
        log_y = elementary.log(np.maximum(threshold, 0))
        probability = np.asarray(elementary.exp(self.log_tail_probability - self._compute_tail_hazard(log_y)))
        is_body = np.broadcast_to(log_y < self.log_threshold, probability.shape)
        probability[is_body] = special.ndtr(-self._invert_body(log_y)[0][is_body])
        return probability

    def compute_log_density(self, sample: Sample) -> FloatArray:
        score, slope = self._invert_body(sample.log)
        body = LOG_NORMAL_CONSTANT - score**2 / 2 - np.log(slope * self.spread) - sample.log
        tail = self.log_tail_probability - self.log_threshold - np.log(self.excess_scale)
        tail = tail - (1 + self.tail_index) * self._compute_tail_hazard(sample.log)
        return np.where(sample.log > self.log_threshold, tail, body)

    def compute_closed_quantile(self, z: FloatArray) -> FloatArray:
        return np.exp(self._compute_log_quantile(z))

    def draw(self, streams: RandomStreams) -> Sample:
        return Sample.from_logs(as_kernel_array(self._compute_log_quantile(streams.draw_normal())))

    def compute_stop_loss(self, y: FloatArray) -> StopLoss:
        log_y, threshold = elementary.log(y), elementary.exp(self.log_threshold)
        probability = elementary.exp(self.log_tail_probability - self._compute_tail_hazard(log_y))
        mean_excess = self.excess_scale * threshold + self.tail_index * np.maximum(y - threshold, 0)
        first = np.asarray(probability * mean_excess / np.maximum(1 - self.tail_index, 0))
        second = np.zeros(first.shape)
        if (is_body := np.broadcast_to(log_y < self.log_threshold, first.shape)).any():
            part, amount = self.select_rows(is_body), np.asarray(select_where(y, is_body))
            score = part._invert_body(elementary.log(amount))[0]
            above = self.body.integrate_exponential(part.spread, score, part.replicate)
            first[is_body] += select_where(threshold, is_body) * (above + math.exp(self.log_tail_probability))
            second[is_body] = -amount * special.ndtr(-score)
        return StopLoss.from_terms(first, second)

    def _invert_body(self, log_y: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.body.compute_score((log_y - self.location) / self.spread, self.replicate)

    def _compute_tail_hazard(self, log_y: FloatArray) -> FloatArray:
        """-log P(Y > y | Y > u)."""
        index, log_ratio = np.maximum(self.tail_index, _MIN_TAIL_INDEX), np.maximum(log_y - self.log_threshold, 0)
        return np.divide(elementary.log1p(elementary.expm1(log_ratio) * (index / self.excess_scale)), index)

    def _compute_score(self, log_y: FloatArray) -> FloatArray:
        score = self._invert_body(log_y)[0]
        if (is_tail := np.broadcast_to(log_y > self.log_threshold, score.shape)).any():
            hazard = self.select_rows(is_tail)._compute_tail_hazard(np.asarray(select_where(log_y, is_tail)))
            score[is_tail] = -special.ndtri_exp(self.log_tail_probability - hazard)
        return score

    def _compute_log_quantile(self, score: FloatArray) -> FloatArray:
        result = np.asarray(self.location + self.spread * self.body.compute_quantile(score, self.replicate))
        if (is_tail := np.broadcast_to(score > self.body.last_score, result.shape)).any():
            index = np.maximum(select_where(self.tail_index, is_tail), _MIN_TAIL_INDEX)
            hazard = self.log_tail_probability - special.log_ndtr(-select_where(score, is_tail))
            result[is_tail] += np.log1p(select_where(self.excess_scale, is_tail) * np.expm1(index * hazard) / index)
        return result
