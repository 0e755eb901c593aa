"""The standardised responses of a second stage, and their quantiles: empirical, or product-limit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..distributions import Distribution
from ..distributions.recording import Recording
from ..numerics.arrays import BoolArray, FloatArray, FloatLike

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MIN_RISK_SET = 10  # where fewer rows could have been observed, the first stage stands in for the missing ones
_LOWER_DISTANCES = np.geomspace(1e-2, 1e3, 300)  # below the least residual
_LOG_RANGE = (-700.0, 700.0)


@dataclass(frozen=True)
class Residuals:
    """Log responses on some scale, of shape (replicates, rows). Incomplete ones come one replicate at a time."""

    values: FloatArray
    # Only for truncated or censored rows:
    entries: FloatArray | None = None  # the truncation points, or -inf
    is_censored: BoolArray | None = None
    compute_first_stage_hazard: Callable[[FloatArray], FloatArray] | None = None  # -log P(residual > z)

    @classmethod
    def from_recorded(cls, y: FloatArray, recording: Recording, distribution: Distribution) -> Residuals:
        """The residuals of recorded responses under the first stage's ground-up `distribution`."""
        location, scale = (np.broadcast_to(values, y.shape) for values in distribution.log_location_scale)
        low, high = recording.compute_edges(y, is_discrete=False)
        is_censored, low = recording.find_censored(y), np.maximum(low, 0)
        # Rounded responses are spread evenly over their intervals. In a single fit, row order must not decide how.
        ranks = np.argsort(np.lexsort((location[0].astype(np.float32), y[0]))) if len(y) == 1 else np.arange(y.shape[1])
        amounts = np.where(is_censored, low, low + (high - low) * ((ranks + 1) * _GOLDEN_RATIO % 1))
        values = (np.log(amounts) - location) / scale
        if not is_incomplete(recording):
            return cls(values)
        lower_edge = 0.0 if recording.lower_edge is None else np.maximum(recording.lower_edge, 0)
        row = int(np.lexsort((location[0], scale[0]))[y.shape[1] // 2])
        typical = distribution.map_parameters(lambda parameter: np.broadcast_to(parameter, y.shape)[0, row])

        def compute_hazard(z: FloatArray) -> FloatArray:
            amounts = np.exp(np.clip(location[0, row] + scale[0, row] * z, *_LOG_RANGE))
            return -np.asarray(typical.evaluate_log_tails(amounts)[1])

        return cls(values, (np.log(lower_edge) - location) / scale, is_censored, compute_hazard)

    def standardize(self, shift: FloatArray, scale: FloatLike = 1.0) -> Residuals:
        values = (self.values - shift) / scale
        if self.entries is None or (compute_hazard := self.compute_first_stage_hazard) is None:
            return Residuals(values)
        center, width = np.median(shift), np.median(scale)
        entries = (self.entries - shift) / scale
        return Residuals(values, entries, self.is_censored, lambda z: compute_hazard(center + width * z))

    def compute_quantiles(self, scores: FloatArray) -> FloatArray:
        """At the normal `scores`, with a row per replicate."""
        if self.entries is not None:
            points, point_scores = self.estimate_product_limit()
            return np.interp(scores, point_scores, points)[None]
        ordered, row_count = np.sort(self.values, axis=1), self.values.shape[1]
        ranks = np.clip(special.ndtr(scores) * row_count - 0.5, 0, row_count - 1.000001)
        below = ranks.astype(np.intp)
        return np.asarray(ordered[:, below] + (ranks - below) * (ordered[:, below + 1] - ordered[:, below]))

    def estimate_product_limit(self) -> tuple[FloatArray, FloatArray]:
        """Increasing values of the ground-up residual, and the normal score of each."""
        assert self.entries is not None and self.is_censored is not None and self.compute_first_stage_hazard
        order = np.lexsort((self.is_censored[0], self.values[0]))
        padding = np.zeros(_LOWER_DISTANCES.size)
        points = np.concatenate([self.values[0, order[0]] - _LOWER_DISTANCES[::-1], self.values[0, order]])
        events, exits = np.append(padding, ~self.is_censored[0, order]), np.append(padding, np.arange(order.size))
        at_risk = np.searchsorted(np.sort(self.entries[0]), points, side="right") - exits
        missing = np.maximum(_MIN_RISK_SET - at_risk, 0)
        model_steps = np.diff(self.compute_first_stage_hazard(points), prepend=0.0).clip(0, 1e3)
        steps = -np.log1p(-events / (at_risk + missing))
        hazard = np.cumsum(steps + np.nan_to_num(model_steps) * missing / _MIN_RISK_SET) - steps / 2
        return points, -special.ndtri_exp(-np.maximum(hazard, 1e-300))


def is_incomplete(recording: Recording | None) -> bool:
    """Whether rows can be truncated or censored, and not only rounded."""
    return recording is not None and (recording.lower_edge is not None or recording.limit is not None)
