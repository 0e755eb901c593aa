"""The loss above high thresholds that are read from the responses. It describes the data, and enters no p-value."""

from dataclasses import dataclass

import numpy as np

from ..distributions import Distribution
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.table import Tables
from .layers import LayerLosses, RowLayer
from .total_limits import compute_total_limits
from .verdict import Ratio

THRESHOLD_LEVEL = 0.95
_MIN_EXCESS_COUNT = 5  # responses above a threshold
_MIN_POSITIVE_COUNT = 200
_TABLE_POINTS_PER_ROW = 25  # an exact layer mean costs many tail evaluations, so a table pays early
_CURVE_POINTS = 8
_MIN_CURVE_ROWS, _MAX_CURVE_ROWS, _ROWS_PER_CURVE_ROW = 24, 2000, 50


@dataclass(frozen=True, eq=False)
class ExcessSummary:
    threshold: float
    level: float  # of `threshold` as a quantile of the responses, or of the positive ones if most are zero
    ratio: Ratio  # of the total loss above `threshold`; its interval takes the fit as known
    curve_thresholds: FloatArray
    expected_mean_excess: FloatArray  # E[Y - u | Y > u] for a row drawn at random, at each of `curve_thresholds`


@ignore_float_errors
def summarize_excess(
    y: FloatArray, distribution: Distribution, weights: FloatArray, confidence: float
) -> ExcessSummary | None:
    """None if too few responses lie above the threshold."""
    ordered = np.sort(y)
    if _MIN_POSITIVE_COUNT <= (positive_count := np.count_nonzero(y)) < y.size / 2:
        ordered = ordered[-positive_count:]  # a quantile of mostly zeros would be an ordinary amount
    level = THRESHOLD_LEVEL if y.size * (1 - THRESHOLD_LEVEL) >= 2 * _MIN_EXCESS_COUNT - 1e-9 else 0.9
    uncapped_count = int(ordered.searchsorted(ordered[-1])) + 1  # responses tied at a limit count as one
    threshold = float(ordered[int(level * uncapped_count - 1e-9)])
    if (excess_count := ordered.size - int(ordered.searchsorted(threshold, "right"))) < _MIN_EXCESS_COUNT:
        return None
    layer = RowLayer(np.array([threshold]), np.array([np.inf]), weights)
    expected = layer.look_up_expected_losses(distribution[None].with_tables(Tables(_TABLE_POINTS_PER_ROW * y.size)))[0]
    ratio = LayerLosses(layer.compute_losses(y), expected).to_ratio("excess", confidence)

    # From the median of the responses above the least, evenly in the log of the count.
    max_count = max((ordered.size - int(ordered.searchsorted(ordered[0], "right"))) // 2, excess_count)
    counts = _MIN_EXCESS_COUNT * (max_count / _MIN_EXCESS_COUNT) ** (np.arange(_CURVE_POINTS) / (_CURVE_POINTS - 1))
    thresholds = np.unique(ordered[-1 - counts.round().astype(np.intp)])
    thresholds = thresholds[thresholds < ordered[-_MIN_EXCESS_COUNT]]
    curve = np.full(thresholds.size, np.inf)
    if np.isfinite(ratio.expected):
        indices, multipliers = _sample_rows(expected / weights)
        sample = distribution.map_parameters(lambda values: values[indices] if values.size > 1 else values)
        losses = sample.compute_layer_mean(thresholds[:, None], np.inf)
        probabilities = np.exp(sample.evaluate_log_tails(thresholds[:, None])[1])
        curve = (losses * multipliers).sum(axis=1) / (probabilities * multipliers).sum(axis=1)
    return ExcessSummary(threshold, level, ratio, thresholds, curve)


def _sample_rows(expected_losses: FloatArray) -> tuple[IntArray, FloatArray]:
    """A systematic sample that favours the rows with large expected losses, and how many rows each stands for."""
    row_count = expected_losses.size
    sample_size = min(max(row_count // _ROWS_PER_CURVE_ROW, _MIN_CURVE_ROWS), _MAX_CURVE_ROWS)
    order = expected_losses.argsort()
    # The far tail comes from the few rows with the largest losses, so the last term favours the top ranks.
    sizes = expected_losses[order] / (expected_losses.sum() or 1.0) + 1 / row_count
    sizes += 1 / (np.arange(row_count, 0, -1) * np.log(row_count))
    # Strata of about equal total size, each represented by its middle row.
    ends = np.cumsum(sizes)
    starts = np.unique(ends.searchsorted(np.arange(sample_size) * (ends[-1] / sample_size)))
    counts = np.diff(starts, append=row_count)
    return order[starts + counts // 2], counts.astype(float)


def compute_observed_mean_excess(y: FloatArray, thresholds: FloatArray, confidence: float) -> FloatArray:
    """The mean excess over each threshold, with its pointwise lower and upper limit, shaped (3, thresholds)."""
    result = np.empty((3, thresholds.size))
    for index, threshold in enumerate(thresholds):
        excesses = y[y > threshold] - threshold
        total, count = float(excesses.sum()), excesses.size
        variance, next_loss = float(excesses.var(ddof=1)) * count, float(excesses.max() - excesses.mean())
        result[:, index] = np.array([total, *compute_total_limits(total, variance, next_loss, confidence)]) / count
    return result
