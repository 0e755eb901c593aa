"""The estimation error of a predicted figure, as Efron's bias-corrected percentile interval."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..distributions import Distribution
from ..errors import FitError
from ..families import LOCATION
from ..fitting.boundary_levels import build_limit_distribution, find_unbounded_rows
from ..models.fitted import FittedModel
from ..models.rows import TILE_CELLS, Rows
from ..models.spec import Estimates, ModelSpec
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.table import EXACT, Tables
from .execution import limit_blas_threads
from .replicate_estimates import ReplicateEstimates

_MAX_FAILED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Figure:
    """A function of a row's distribution, at a flat list of cells. A row may have several cells."""

    evaluate: Callable[[Distribution, IntArray], FloatArray]  # from the distribution of some cells, and their indices
    estimates: FloatArray
    row_indices: IntArray
    limits: tuple[FloatArray, FloatArray]  # of each cell's possible values


@ignore_float_errors
def compute_figure_intervals(
    fitted: FittedModel, replicates: ReplicateEstimates, rows: Rows, figure: Figure, level: float
) -> FloatArray:
    """The lower and the upper limit of each cell, shaped (2, cells). They always include the estimate."""
    stacked = stack_estimates(replicates)
    limits, chunk_size = np.empty((2, figure.estimates.size)), TILE_CELLS // len(stacked)
    with limit_blas_threads():
        for start in range(0, figure.estimates.size, chunk_size):
            cells = np.arange(start, min(start + chunk_size, figure.estimates.size))
            is_unbounded = find_unbounded_rows(fitted, rows[figure.row_indices[cells]])
            if (regular := cells[~is_unbounded]).size:
                distribution = build_replicate_distribution(fitted.spec, rows[figure.row_indices[regular]], stacked)
                values = np.broadcast_to(figure.evaluate(distribution, regular), (len(stacked), regular.size))
                limits[:, regular] = compute_corrected_percentiles(values[1:], values[0], level)
            if (unbounded := cells[is_unbounded]).size:
                limits[:, unbounded] = _compute_boundary_limits(fitted, replicates, rows, figure, unbounded, level)
    np.minimum(limits[0], figure.estimates, out=limits[0])
    np.maximum(limits[1], figure.estimates, out=limits[1])
    return limits.clip(*figure.limits)


def stack_estimates(replicates: ReplicateEstimates) -> Estimates:
    """The generating estimates, followed by the refitted ones."""
    count = len(replicates.refitted)
    if replicates.failed_count > _MAX_FAILED_FRACTION * (count + replicates.failed_count):
        raise FitError(
            f"{replicates.failed_count} of {count + replicates.failed_count} refits failed, so the estimation error "
            "is unknown. Fit the model to more rows, or use a simpler one."
        )
    refitted, generating = replicates.refitted.coefficients, replicates.generating.coefficients
    return Estimates({name: np.vstack([generating[name], values]) for name, values in refitted.items()})


def build_replicate_distribution(spec: ModelSpec, rows: Rows, estimates: Estimates) -> Distribution:
    # A calibrated model may need each cell's mean to place it, which is a quadrature without tables.
    tables = EXACT if spec.calibration is None else Tables(len(rows) * len(estimates))
    if not spec.has_bounded_range:
        return spec.build_distribution(rows, estimates, tables)
    # A refit can give a new row an impossible location. It gets a nearly impossible one instead.
    etas, (low, high) = spec.compute_linear_predictors(rows, estimates), spec.valid_range
    margin = 1e-6 * np.abs(etas[LOCATION]).mean(axis=0)
    etas[LOCATION] = np.clip(etas[LOCATION], low + margin, high - margin)
    return spec.build_distribution_at(rows, etas, estimates, tables)


def _compute_boundary_limits(
    fitted: FittedModel, replicates: ReplicateEstimates, rows: Rows, figure: Figure, cells: IntArray, level: float
) -> FloatArray:
    """The figure at the confidence limit of the row's level or, without one, every possible value."""
    selected = rows[figure.row_indices[cells]]
    distribution, has_limit = build_limit_distribution(fitted, replicates.boundary_levels, selected, (1 - level) / 2)
    limits = np.array([limit[cells] for limit in figure.limits])
    if has_limit.any():
        limits[:, has_limit] = figure.evaluate(distribution.select_rows(has_limit[None]), cells[has_limit])
    return limits


def compute_corrected_percentiles(values: FloatArray, truths: FloatArray, level: float) -> FloatArray:
    """Limits from replicate `values` of shape (replicates, cells), whose generating parameters gave `truths`."""
    count, ordered = len(values), np.sort(values.T, axis=1)
    below = (np.count_nonzero(values < truths, axis=0) + np.count_nonzero(values <= truths, axis=0)) / 2
    bias = special.ndtri((below + 0.5) / (count + 1))
    scores = 2 * bias[:, None] + special.ndtri((1 + level) / 2) * np.array([-1, 1])
    ranks = np.clip(special.ndtr(scores) * (count + 1) - 1, 0, count - 1)
    first, second = (np.take_along_axis(ordered, r.astype(np.intp), 1) for r in (np.floor(ranks), np.ceil(ranks)))
    limits = np.where(first == second, first, first + (ranks % 1) * (second - first))
    # Past the extreme replicates, extrapolate from the median in normal scores: on the log scale if that exists.
    median, stretch = ordered[:, [count // 2]], np.abs(scores) / special.ndtri(count / (count + 1))
    is_positive = (limits > 0) & (median > 0)
    extended = np.where(is_positive, median * (limits / median) ** stretch, median + (limits - median) * stretch)
    return np.asarray(np.where((stretch > 1) & np.isfinite(limits) & np.isfinite(median), extended, limits).T)
