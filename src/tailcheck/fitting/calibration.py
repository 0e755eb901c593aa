"""Estimate the second stage of a calibrated model, for a block of responses whose first stage is fitted.

docs/calibration.md describes the steps: location, spread, body, tail.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..distributions.recorded import Recorded
from ..distributions.recording import Recording
from ..errors import InputError
from ..models import calibration as keys
from ..models.calibration import Calibration, FirstStage, build_features, combine_features
from ..models.rows import TILE_CELLS, Block, Rows
from ..models.spec import Estimates, ModelSpec
from ..numerics import elementary
from ..numerics.arrays import TINY, BoolArray, FloatArray, FloatLike, ignore_float_errors
from ..numerics.table import EXACT, Tables
from .generalized_pareto import Excesses, fit_generalized_pareto
from .residual_quantiles import Residuals, is_incomplete
from .shrunk_regression import ShrunkRegression

_MIN_RELATIVE_SLOPE = 0.02  # of the body's spline, so that tied responses get a finite density
_POINTS_PER_SEGMENT = 16
_TAIL_PENALTY = 1.0
_MAX_INCOMPLETE_FRACTION = 0.05  # of truncated and censored rows, for a regression that takes all rows as complete
_MAX_GROUND_UP_TAIL_FRACTION = 0.9
_Z_95 = float(special.ndtri(0.975))

type Coefficients = dict[str, FloatArray]


@ignore_float_errors
def estimate_calibration(
    spec: ModelSpec, rows: Rows, block: Block, estimates: Estimates, tables: Tables
) -> tuple[Estimates, BoolArray]:
    """`estimates` with those of the second stage, if `spec` has one, and which replicates have finite ones."""
    if spec.calibration is None:
        return estimates, np.ones(len(block), bool)
    y, parts = block.join_responses(), []
    # With zeros or limits, the rows that a step uses differ between the replicates.
    is_uniform = spec.zero_model is None and not is_incomplete(Recording.from_columns(rows.columns))
    batch_count = min(len(block), -(-y.size // TILE_CELLS)) if is_uniform else len(block)
    for indices in np.array_split(np.arange(len(block)), batch_count):
        first, residuals = _compute_residuals(spec, rows, y[indices], estimates[indices], tables)
        parts.append(_estimate_second_stage(spec.calibration, first, residuals, tables))
    coefficients = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
    return estimates | coefficients, np.isfinite(np.hstack(list(coefficients.values()))).all(axis=1)


@ignore_float_errors
def adapt_to_incomplete_rows(spec: ModelSpec, rows: Rows, y: FloatArray, estimates: Estimates) -> Calibration:
    """The calibration of `spec`, with the ground-up tail fraction that leaves as many exact rows in the tail."""
    calibration = spec.calibration
    assert calibration is not None
    residuals = _compute_residuals(spec, rows, y[None], estimates, EXACT)[1]
    if residuals.entries is None or residuals.is_censored is None:
        return calibration
    exact, count = (
        np.sort(residuals.values[~residuals.is_censored]),
        round(calibration.tail_fraction * residuals.values.size),
    )
    points, scores = residuals.estimate_product_limit()
    if exact.size < 2 * count:
        raise InputError(f"Calibration needs at least {2 * count:,} uncensored amounts, but there are {exact.size:,}.")
    fraction = np.clip(special.ndtr(-np.interp(exact[-count - 1], points, scores)), 1e-12, _MAX_GROUND_UP_TAIL_FRACTION)
    truncated = special.ndtr(np.interp(residuals.entries, points, scores))
    is_nearly_complete = truncated.mean() + residuals.is_censored.mean() <= _MAX_INCOMPLETE_FRACTION
    return replace(calibration.with_tail_fraction(float(fraction)), has_body_terms=bool(is_nearly_complete))


def _compute_residuals(
    spec: ModelSpec, rows: Rows, y: FloatArray, estimates: Estimates, tables: Tables
) -> tuple[FirstStage, Residuals]:
    if spec.zero_model:
        rows, y = rows[y[0] > 0], y[:, y[0] > 0]
    first = spec.build_first_stage(rows, spec.compute_linear_predictors(rows, estimates), tables)
    if isinstance(recorded := spec.observation.wrap_distribution(first.distribution, rows), Recorded):
        return first, Residuals.from_recorded(y, recorded.recording, first.distribution)
    location, scale = first.distribution.log_location_scale
    return first, Residuals((elementary.log(np.maximum(y, TINY)) - location) / scale)


def _estimate_second_stage(
    calibration: Calibration, first: FirstStage, residuals: Residuals, tables: Tables
) -> Coefficients:
    centers = np.stack([predictor.mean(axis=1) for predictor in first.predictors], axis=1)
    deviations = np.stack([predictor.std(axis=1) for predictor in first.predictors], axis=1)
    scales = np.where(deviations > 1e-9 * np.abs(centers), 1 / deviations, 0.0)
    result = {keys.PREDICTOR_CENTERS: centers, keys.PREDICTOR_SCALES: scales}
    features, (location, scale) = build_features(first.predictors, result), first.distribution.log_location_scale
    result |= _fit_residuals(calibration, features, residuals, scale)
    if calibration.keeps_mean or first.reference is not None:
        # Fixing the means moves each row, so fit again to the rows as they are moved.
        moved = calibration.build_distribution(first, result, tables).location
        shift = (moved - location) / scale - combine_features(features, result[keys.LOCATION_TERMS])
        result |= _fit_residuals(calibration, features, residuals.standardize(shift), scale)
    return result


def _fit_residuals(
    calibration: Calibration, features: FloatArray, residuals: Residuals, scale: FloatArray
) -> Coefficients:
    location_terms, spread_terms = np.zeros((2, *features.shape[:2]))
    if calibration.has_body_terms:
        regression = ShrunkRegression(features)
        if not calibration.keeps_mean:
            location_terms = regression.fit_linear(residuals.values)
        centered = residuals.values - combine_features(features, location_terms)
        center = np.median(centered, axis=1)
        location_terms[:, 0] += center
        # Only the upper half sets the spread: small amounts say little about large ones.
        spread_terms[:, 1:] = (
            regression.fit_log_linear(np.square(np.maximum(centered - center[:, None], 0)) + 1e-12)[:, 1:] / 2
        )
    spread_factor = elementary.exp(combine_features(features, spread_terms))
    z = residuals.standardize(combine_features(features, location_terms), spread_factor)
    control_points, min_slope = _fit_body(calibration, z)
    threshold = control_points[:, -2:].mean(axis=1, keepdims=True)

    if z.entries is None:
        count = round(calibration.tail_fraction * z.values.shape[1])
    else:
        count = int(np.count_nonzero(z.values > threshold))
    top = np.argpartition(z.values, -max(count, 3), axis=1)[:, -max(count, 3) :]

    def compute_excesses(values: FloatArray, floor: FloatLike) -> FloatArray:
        spread = np.take_along_axis(spread_factor * scale, top, axis=1)
        distances = np.maximum(np.take_along_axis(values, top, axis=1) - threshold, floor)
        return np.asarray(np.expm1(spread * distances) / spread)

    # The floor is for responses that are tied at the threshold.
    excesses = Excesses(compute_excesses(z.values, 0.1 * min_slope), np.zeros(top.shape), np.ones(top.shape))
    if z.entries is not None and z.is_censored is not None:
        excesses = Excesses(
            excesses.values, compute_excesses(z.entries, 0.0), (~z.is_censored[:, top[0]]).astype(float)
        )
    tail = _fit_tail(calibration, np.take_along_axis(features, top[:, None], axis=2), excesses)
    return {
        keys.LOCATION_TERMS: location_terms,
        keys.SPREAD_TERMS: spread_terms,
        keys.CONTROL_POINTS: control_points,
        **tail,
    }


def _fit_body(calibration: Calibration, residuals: Residuals) -> tuple[FloatArray, FloatArray]:
    """The control points, and the least slope that the spline may have.

    Each control point averages the quantiles over a segment, so it is no single response. The last one makes the
    spline end at the quantile where the tail starts.
    """
    count, step = calibration.segment_count + 1, calibration.step
    offsets = (np.arange(count * _POINTS_PER_SEGMENT) + 0.5) / _POINTS_PER_SEGMENT - 1
    quantiles = residuals.compute_quantiles(np.append(calibration.first_score + step * offsets, calibration.last_score))
    averages, threshold = quantiles[:, :-1].reshape(len(quantiles), count, -1).mean(axis=2), quantiles[:, -1:]
    # From the upper half of the body, as the lower half can be very long.
    slope = (threshold - averages[:, count // 2, None]) / (count / 2 * step)
    min_slope = _MIN_RELATIVE_SLOPE * np.clip(slope, 0.05, 2.0)
    ramp = min_slope * step * (np.arange(count) + 0.5 - count)
    points = np.minimum(np.minimum.accumulate((averages - ramp)[:, ::-1], axis=1)[:, ::-1], threshold) + ramp
    return np.hstack([points, 2 * threshold - points[:, -1:]]), min_slope


def _fit_tail(calibration: Calibration, features: FloatArray, excesses: Excesses) -> Coefficients:
    index, scale = (values[:, None] for values in fit_generalized_pareto(excesses, _TAIL_PENALTY))
    # One scoring step from a constant scale. The score is bounded, so no single excess decides the terms.
    steps = (1 + 2 * index) * excesses.compute_scale_scores(index, scale)
    terms, is_linear = np.zeros(features.shape[:2]), np.arange(features.shape[1]) != 2
    terms[:, is_linear] = ShrunkRegression(features[:, is_linear]).fit_linear(steps)
    terms[:, 0] = 0
    excesses = excesses.rescale(elementary.exp(-combine_features(features, terms)))

    index, scale = fit_generalized_pareto(excesses, _TAIL_PENALTY)
    ml_index, ml_scale = fit_generalized_pareto(excesses, 0.0)
    # On the scale of log(1 + index) the variance does not depend on the index.
    margin = _Z_95 * excesses.compute_index_error(ml_index[:, None], ml_scale[:, None]) / (1 + ml_index)
    low, high = np.expm1(np.log1p(ml_index) + np.array([[-1], [1]]) * np.fmin(margin, 5))
    if not calibration.has_finite_mean:
        index, scale = np.where(low > 1, (ml_index, ml_scale), (index, scale))
    terms[:, 0] = np.log(scale)
    interval = np.stack([np.clip(low, 0, index), high], axis=1)
    return {keys.TAIL_TERMS: terms, keys.TAIL_INDEX: index[:, None], keys.TAIL_INDEX_INTERVAL: interval}
