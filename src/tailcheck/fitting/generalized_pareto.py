"""Fit generalized Pareto distributions, one to each row of an array of excesses."""

import math
from typing import NamedTuple

import numpy as np

from ..numerics import jit
from ..numerics.arrays import FloatArray, as_kernel_array
from ..numerics.jit import reduction_kernel

_LOG_RATE_RANGE = (-9.0, 41.0)  # of index / scale, in units of the mean excess
_BISECTION_COUNT = 36


class Excesses(NamedTuple):
    """Amounts above a threshold, of shape (replicates, count)."""

    values: FloatArray
    entries: FloatArray  # an excess is in the data only because it exceeds this, which is 0 without truncation
    is_exact: FloatArray  # 1, or 0 for a censored one

    def rescale(self, factors: FloatArray) -> Excesses:
        return Excesses(self.values * factors, self.entries * factors, self.is_exact)

    def compute_scale_scores(self, index: FloatArray, scale: FloatArray) -> FloatArray:
        """The derivative of each one's log-likelihood in the log scale."""
        hazard_slope = (self.values + index * self.is_exact * self.values) / (scale + index * self.values)
        return np.asarray(hazard_slope - self.entries / (scale + index * self.entries) - self.is_exact)

    def compute_index_error(self, index: FloatArray, scale: FloatArray) -> FloatArray:
        """The standard error of the index. The gradients of the log hazard give the information under censoring too."""
        by_scale = self.is_exact * scale / (scale + index * self.values)
        by_index = by_scale * self.values / scale
        shared = np.vecdot(by_index, by_scale) ** 2 / np.vecdot(by_scale, by_scale)
        return np.asarray(1 / np.sqrt(np.vecdot(by_index, by_index) - shared))


def fit_generalized_pareto(excesses: Excesses, penalty: float) -> tuple[FloatArray, FloatArray]:
    """The index and the scale that maximise the log-likelihood less ``penalty * index / (1 - index)``.

    The index is not negative, since a bounded tail would call a new record impossible. A positive `penalty` keeps it
    below 1, and so the mean finite.
    """
    unit = excesses.values.mean(axis=1)
    estimates = np.empty((2, unit.size))
    values, entries, is_exact = map(as_kernel_array, excesses.rescale(1 / unit[:, None]))
    _bisect_rates(values, entries, is_exact, penalty, estimates)
    index, scale = estimates
    return np.where(index < 2 * math.exp(_LOG_RATE_RANGE[0]), 0.0, index), unit * scale


@reduction_kernel
def _bisect_rates(
    values: FloatArray, entries: FloatArray, is_exact: FloatArray, penalty: float, out: FloatArray
) -> None:
    """Given the rate, index / scale, the equation of the scale gives the index. So the search has one dimension."""
    for b in range(len(values)):
        low, high = _LOG_RATE_RANGE
        count, is_truncated = 0.0, False
        for i in range(values.shape[1]):
            count += is_exact[b, i]
            is_truncated |= entries[b, i] > 0
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            rate, log_sum, fraction_sum, complement_sum = math.exp(middle), 0.0, 0.0, 0.0
            for i in range(values.shape[1]):
                product = rate * values[b, i]
                complement = 1 / (1 + product)
                log_sum += jit.log1p(product)
                fraction_sum += product * complement
                complement_sum += is_exact[b, i] * complement
            for i in range(values.shape[1] if is_truncated else 0):
                product = rate * entries[b, i]
                log_sum -= jit.log1p(product)
                fraction_sum -= product / (1 + product)
            index = fraction_sum / complement_sum
            index_score = (log_sum - count * index) / index**2
            if index_score > 0 and (penalty == 0 or index_score * max(1 - index, 0.0) ** 2 > penalty):
                low = middle
            else:
                high = middle
            out[0, b], out[1, b] = index, index / rate
