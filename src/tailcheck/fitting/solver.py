"""The one solver. It maximises a block of likelihoods at once; a single fit is a block of one.

Replicates first take `take_shared_steps`. Any that do not converge there, and every fit from a default start, take
Newton steps of their own, halved until they improve the objective.
"""

from dataclasses import replace

import numpy as np

from ..families import DISPERSION, LOCATION
from ..models.rows import Block
from ..numerics.arrays import TINY, BoolArray, FloatArray, FloatLike
from ..numerics.cholesky import solve_positive_stack
from .likelihood import Likelihood
from .link_range import MIN_SHARED_DISTANCE, LinkRange
from .shared_steps import SharedCurvature, take_shared_steps

_MAX_HESSIAN_CELLS = 2**22  # bounds the memory for the Hessians of a block
_MAX_ITERATIONS = 400
_MAX_UNGUARDED_ITERATIONS = 25
_TOLERANCE = 1e-11  # of the Newton decrement
_MAX_STRETCHED_DECREMENT = 1e-5  # about the log-likelihood that a step past a finite optimum could lose
_MAX_DISPERSION_INCREASE = 25.0  # of its log, in one fit with a bias correction
_MIN_EXPECTED_DISTANCE = 10.0  # standard errors: a row that is closer to a limit needs a curvature of its own


def maximise(
    likelihood: Likelihood, start: FloatArray, shared: SharedCurvature | None = None
) -> tuple[FloatArray, BoolArray]:
    """The maximisers, and which of them converged."""
    theta, converged, spec = start.copy(), np.zeros(len(start), bool), likelihood.spec
    distances = None if shared is None else shared.limit_distances
    is_near = None if distances is None else distances <= max(_MIN_EXPECTED_DISTANCE, distances.min())
    if shared is not None and (distances is None or distances.min() > MIN_SHARED_DISTANCE):
        converged = take_shared_steps(likelihood, theta, shared)
    elif shared is not None and shared.refit_near_limit is not None:
        theta, converged = shared.refit_near_limit(likelihood.block)
    pending = np.flatnonzero(~converged)
    is_unimodal = len(likelihood.rows) >= spec.family.unimodal_rows_per_coefficient * theta.shape[1]
    allow_indefinite = shared is None or spec.is_edge_reachable or spec.zero_model == "inflated" or is_unimodal
    batch_size = max(1, _MAX_HESSIAN_CELLS // theta.shape[1] ** 2)
    for first in range(0, pending.size, batch_size):
        indices = pending[first : first + batch_size]
        if is_near is not None:
            batch = likelihood.select_replicates(indices)
            theta[indices], converged[indices] = _take_unguarded_steps(batch, theta[indices], is_near, allow_indefinite)
            indices = indices[~converged[indices]]
        if indices.size:
            batch = likelihood.select_replicates(indices)
            theta[indices], converged[indices] = _take_newton_steps(batch, theta[indices], allow_indefinite)
    return theta, converged


def _take_unguarded_steps(
    likelihood: Likelihood, theta: FloatArray, is_near: BoolArray, allow_indefinite: bool
) -> tuple[FloatArray, BoolArray]:
    """Newton steps within the link's range from a close start, without a line search. A failure keeps its start.

    Where few rows are near a limit, only they are constrained, and the others share one curvature.
    """
    result, converged, indices = theta.copy(), np.zeros(len(theta), bool), np.arange(len(theta))
    link_range = LinkRange.create(likelihood, theta)
    near = likelihood = link_range.attach(likelihood)
    far_curvature: FloatLike = 0.0
    if is_split := np.count_nonzero(is_near) < is_near.size / 3:
        rows, y = likelihood.rows[is_near], np.hstack([s.y[:, is_near[tile.span]] for tile, s in likelihood.block])
        near, pilots = replace(likelihood, rows=rows, block=Block.from_responses(rows, y)), indices[:4]
        whole, part = (
            each.select_replicates(pilots).compute_derivatives(theta[pilots])[1] for each in (likelihood, near)
        )
        far_curvature = (whole - part).mean(axis=0)
    is_active = np.ones(len(theta), bool)
    for _ in range(_MAX_UNGUARDED_ITERATIONS):
        gradient, curvature = near.compute_derivatives(theta)
        gradient, curvature = likelihood.compute_gradient(theta) if is_split else gradient, curvature + far_curvature
        step = _compute_steps(near, theta, gradient, curvature, link_range)
        if allow_indefinite and (failed := np.flatnonzero(np.isnan(step[:, 0]) & is_active)).size:
            subset = near.select_replicates(failed)
            positive = _make_positive_definite(subset, theta[failed], curvature[failed], far_curvature)
            step[failed], curvature[failed] = (
                _compute_steps(subset, theta[failed], gradient[failed], positive, link_range),
                positive,
            )
        theta, decrement = _clip_to_bounds(likelihood, theta + step), np.vecdot(step, np.matvec(curvature, step))
        is_done = is_active & (decrement < _TOLERANCE)
        result[indices[is_done]], converged[indices[is_done]] = theta[is_done], True
        is_active &= ~is_done & np.isfinite(decrement)
        if not (active := np.flatnonzero(is_active)).size:
            break
        likelihood, near = likelihood.select_replicates(active), near.select_replicates(active)
        indices, theta, is_active = indices[active], theta[active], is_active[active]
    return result, converged


def _take_newton_steps(
    likelihood: Likelihood, theta: FloatArray, allow_indefinite: bool
) -> tuple[FloatArray, BoolArray]:
    """Unless `allow_indefinite`, stop where the likelihood is not concave: the nearest maximum may not be the best."""
    result, converged = theta.copy(), np.zeros(len(theta), bool)
    value, link_range = likelihood.compute_value(theta), None
    if likelihood.spec.is_edge_reachable and np.isfinite(value).any():
        link_range = LinkRange.create(likelihood, theta[np.isfinite(value)])
        likelihood = link_range.attach(likelihood)
    indices, active = np.arange(len(theta)), np.flatnonzero(np.isfinite(value))
    last_decrement, stretch = np.full(len(theta), np.inf), np.ones(len(theta))
    # A truncated likelihood has a finite limit at infinite dispersion, so a bias correction can leave it no maximum.
    may_diverge = likelihood.adjustment is not None and not likelihood.spec.has_family_likelihood
    may_diverge &= likelihood.free[-1] == DISPERSION and DISPERSION in likelihood.spec.constants
    divergence_limits = theta[:, -1] + (_MAX_DISPERSION_INCREASE if may_diverge else np.inf)
    for _ in range(_MAX_ITERATIONS):
        if not active.size:
            break
        likelihood, indices = likelihood.select_replicates(active), indices[active]
        theta, value, last_decrement = theta[active], value[active], last_decrement[active]
        gradient, curvature = likelihood.compute_derivatives(theta)
        step = _compute_steps(likelihood, theta, gradient, curvature, link_range)
        trial = _clip_to_bounds(likelihood, theta + step)
        trial_value = likelihood.compute_value(trial)
        # Where the curvature is not positive, or the step leaves the range of the mean, Fisher scoring is safe.
        has_step = np.isfinite(step).all(axis=1)
        needs_scoring = ~np.isfinite(trial_value) & (allow_indefinite | has_step)
        if link_range:
            needs_scoring &= ~has_step
        scoring = np.flatnonzero(needs_scoring)
        if scoring.size:
            subset = likelihood.select_replicates(scoring)
            positive = _make_positive_definite(subset, theta[scoring], curvature[scoring], 0.0)
            if likelihood.spec.has_bounded_range and not (link_range or likelihood.free[1:]):
                is_close = (last_decrement[scoring] < 0.3) & np.isfinite(curvature[scoring] + positive).all(axis=(1, 2))
                positive[is_close] = _reflect_curvature(curvature[scoring][is_close], positive[is_close])
            step[scoring] = _compute_steps(subset, theta[scoring], gradient[scoring], positive, link_range)
            curvature[scoring] = positive
            trial[scoring] = _clip_to_bounds(subset, theta[scoring] + step[scoring])
            trial_value[scoring] = subset.compute_value(trial[scoring])
        # At a limit the gradient does not vanish, and would magnify the rounding error of the step.
        decrement = np.vecdot(np.matvec(curvature, step) if link_range else gradient, step)
        min_value = value - 1e-13 * np.abs(value) - 1e-10  # the objective's own rounding error
        for halving in range(1, 60):
            worse = np.flatnonzero(~(trial_value >= min_value) & np.isfinite(decrement))
            if not worse.size:
                break
            trial[worse] = _clip_to_bounds(likelihood, theta[worse] + step[worse] / 2**halving)
            trial_value[worse] = likelihood.select_replicates(worse).compute_value(trial[worse])
        is_accepted = trial_value >= min_value
        if not (likelihood.spec.has_family_likelihood or link_range):
            # A parameter that tends to infinity gains at most a fixed share of what remains at each step, so lengthen
            # its steps. It is a logit, or the dispersion of truncated responses.
            is_slow = is_accepted & (decrement > 0.2 * last_decrement) & (decrement < _MAX_STRETCHED_DECREMENT)
            stretch[indices] = np.where(is_slow, 4 * stretch[indices], 1.0)
            if (slow := np.flatnonzero(is_slow)).size:
                longer = _clip_to_bounds(likelihood, theta[slow] + stretch[indices[slow], None] * step[slow])
                longer_value = likelihood.select_replicates(slow).compute_value(longer)
                is_better = longer_value > trial_value[slow]
                trial[slow[is_better]], trial_value[slow[is_better]] = longer[is_better], longer_value[is_better]
                stretch[indices[slow[~is_better]]] = 1.0
        result[indices[is_accepted]] = trial[is_accepted]
        tolerance = np.full(len(theta), _TOLERANCE)
        tolerance[scoring] = 1e-14  # scoring converges only linearly
        has_stalled = ((decrement >= 0.98 * last_decrement) | ~is_accepted) & ~(trial_value > value + 1e-9)
        is_done = (decrement < tolerance) | ((decrement < 1e-6) & has_stalled)
        converged[indices[is_done]] = True
        is_accepted &= ~(trial[:, -1] > divergence_limits[indices])
        active, theta, value, last_decrement = np.flatnonzero(is_accepted & ~is_done), trial, trial_value, decrement
    return result, converged


def _clip_to_bounds(likelihood: Likelihood, theta: FloatArray) -> FloatArray:
    if count := likelihood.bounds.shape[1]:
        constants, (low, high) = theta[:, -count:], likelihood.bounds
        theta[:, -count:] = np.where(constants < low + 1e-12, low, np.where(constants > high - 1e-12, high, constants))
    return theta


def _compute_steps(
    likelihood: Likelihood, theta: FloatArray, gradient: FloatArray, curvature: FloatArray, link_range: LinkRange | None
) -> FloatArray:
    if link_range:
        steps = link_range.compute_steps(likelihood, theta, gradient, curvature)
        return np.asarray(steps * limit_steps(likelihood, theta, steps)[:, None])
    if not likelihood.free[1:]:
        return solve_positive_stack(curvature, gradient[:, :, None])[:, :, 0]
    steps, fraction = compute_bounded_steps(likelihood.bounds, theta, gradient, curvature)
    return np.asarray(steps * np.minimum(fraction, limit_steps(likelihood, theta, steps))[:, None])


def compute_bounded_steps(
    bounds: FloatArray, theta: FloatArray, gradient: FloatArray, curvature: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Newton steps, or NaN where the curvature is not positive; and the fraction of each that stays within `bounds`.

    `bounds` are those of the last columns of `theta`. One that presses on its bound stays there.
    """
    low, high = bounds
    columns = slice(theta.shape[1] - low.size, None)
    constants = theta[:, columns]
    is_held = ((constants <= low) & (gradient[:, columns] <= 0)) | ((constants >= high) & (gradient[:, columns] >= 0))
    steps = _solve_with_held(curvature, gradient, is_held)
    is_outward = ((constants <= low) & (steps[:, columns] < 0)) | ((constants >= high) & (steps[:, columns] > 0))
    if is_outward.any():
        steps = _solve_with_held(curvature, gradient, is_held | is_outward)
    # Stop at a bound, so that the other parameters do not move as if it had been passed.
    allowed = np.where(steps[:, columns] > 0, high - constants, constants - low) * (1 + 1e-12) + 1e-3
    return steps, (allowed / np.abs(steps[:, columns])).min(axis=1, initial=1.0)


def limit_steps(likelihood: Likelihood, theta: FloatArray, steps: FloatArray) -> FloatArray:
    """The fraction of each step that moves no parameter other than the location by more than its `max_step`."""
    fraction = np.ones(len(steps))
    for name in likelihood.free[1:]:
        change = likelihood.rows.compute_linear_predictor(name, steps[:, likelihood.slices[name]])
        predictor = likelihood.spec.predictors[name]
        limit: FloatLike = predictor.parameter.max_step
        if predictor.link.saturation:  # where the rows are separated, the linear predictors must be free to grow
            limit += np.abs(likelihood.rows.compute_linear_predictor(name, theta[:, likelihood.slices[name]]))
        fraction = np.minimum(fraction, (limit / np.abs(change)).min(axis=1))
    return fraction


def _solve_with_held(curvature: FloatArray, gradient: FloatArray, is_held: BoolArray) -> FloatArray:
    size = gradient.shape[1]
    if is_held.any():
        is_free = np.column_stack([np.ones((len(is_held), size - is_held.shape[1])), ~is_held])
        curvature = curvature * is_free[:, :, None] * is_free[:, None, :] + np.eye(size) * (1 - is_free[:, None, :])
        gradient = gradient * is_free
    return solve_positive_stack(curvature, gradient[:, :, None])[:, :, 0]


def _reflect_curvature(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """`observed` with its eigenvalues relative to `expected` made positive. Scoring is slow to leave a saddle point."""
    scales, axes = np.linalg.eigh(expected)
    roots = np.sqrt(np.maximum(scales, 1e-14 * scales[:, -1:] + TINY))[:, None]
    values, vectors = np.linalg.eigh((axes / roots).mT @ observed @ (axes / roots))
    directions = (axes * roots) @ vectors
    return np.asarray((directions * np.maximum(np.abs(values), 0.02)[:, None]) @ directions.mT)


def _make_positive_definite(
    likelihood: Likelihood, theta: FloatArray, observed: FloatArray, far_curvature: FloatLike
) -> FloatArray:
    """Fisher's information for the location, with the other parameters' curvature made positive given it.

    At a limit of the link that information is unbounded, so each row's observed curvature is made positive instead.
    `far_curvature` is that of the rows which `likelihood` lacks.
    """
    p, result = likelihood.slices[LOCATION].stop, observed.copy()
    if (adjust := likelihood.adjust_curvature) is None:
        result[:, :p, :p] = likelihood.compute_information(theta)[1]
    else:
        is_failed = np.isnan(solve_positive_stack(result[:, :p, :p], np.ones((len(theta), p, 1)))[:, 0, 0])
        if (failed := np.flatnonzero(is_failed)).size:
            clipped = replace(
                likelihood.select_replicates(failed),
                base=likelihood.unpack(theta)[failed],
                free=(LOCATION,),
                adjust_curvature=lambda curvature, *cells: adjust(np.maximum(curvature, 0), *cells),
            )
            far = np.broadcast_to(far_curvature, observed.shape[1:])[:p, :p]
            result[failed, :p, :p] = clipped.compute_derivatives(theta[failed, :p])[1] + far
    result[:, range(p), range(p)] *= 1 + 1e-12
    if likelihood.free[1:]:
        explained = result[:, :p, p:].mT @ solve_positive_stack(result[:, :p, :p], result[:, :p, p:])
        schur_complements = result[:, p:, p:] - explained
        is_finite = np.isfinite(schur_complements).all(axis=(1, 2))
        values, vectors = np.linalg.eigh(schur_complements[is_finite])
        values = np.maximum(np.abs(values), 1e-9 * np.abs(explained[is_finite]).max(axis=(1, 2))[:, None] + 1e-12)
        result[is_finite, p:, p:] = explained[is_finite] + (vectors * values[:, None]) @ vectors.mT
    return result
