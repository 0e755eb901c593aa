"""The solver's first phase: replicates start near their optimum, so they share one inverse curvature.

Each replicate corrects the shared step by what its own last few gradients showed (Anderson's acceleration).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..models.rows import Block
from ..numerics.arrays import BoolArray, FloatArray, IntArray, as_kernel_array
from ..numerics.jit import Pointer, allocate_scratch, get_pointer, get_row, keep_scalar, kernel, subroutine
from .joint_likelihood import JointExpansion, JointLikelihood
from .likelihood import Likelihood
from .local_likelihood import Expansion, LocalLikelihood
from .patch_likelihood import PatchExpansion, PatchLikelihood
from .rare_levels import RareLevels

ACCURACY = 2e-7  # of a refitted residual or log mean
_MAX_ITERATIONS = 30
_HISTORY_SIZE = 6
_MAX_PROJECTION_SWEEPS = 100
_MAX_BOUND_COUNT = 32  # constants of one family
# What is kept of each step: the change in the point, in the gradient and in the shared step.
_POINT, _GRADIENT, _STEP = range(3)
_SLOT_COUNT = 3 * (_HISTORY_SIZE + 1)
# A replicate's progress: its last and least distance from the optimum, its last rate, its stored steps, and
# a bit for each constant that a bound holds.
_LAST_DISTANCE, _MIN_DISTANCE, _RATE, _STORED_COUNT, _HELD_MASK = range(5)
_START = np.inf, np.inf, 1, -1, 0


@dataclass(frozen=True)
class SharedCurvature:
    inverse: FloatArray
    # Turns g' H^-1 g into a bound on the squared error of any row's residual.
    sensitivity: float
    rare_levels: RareLevels | None
    expansion: Expansion | JointExpansion | PatchExpansion | None = None  # for first steps in single precision
    limit_distances: FloatArray | None = None  # of each row from the end of the link's range, in standard errors
    refit_near_limit: Callable[[Block], tuple[FloatArray, BoolArray]] | None = None  # in place of the shared steps


def take_shared_steps(
    likelihood: Likelihood | LocalLikelihood | JointLikelihood | PatchLikelihood,
    theta: FloatArray,
    shared: SharedCurvature,
) -> BoolArray:
    """Update `theta` in place, and return which converged. One that stops improving is left at its best point."""
    count, size = theta.shape
    converged, indices, current = np.zeros(count, bool), np.arange(count), theta.copy()
    progress, history = np.empty((count, len(_START))), np.empty((count, _SLOT_COUNT * size))
    progress[:] = _START
    bounds, inverse = as_kernel_array(likelihood.bounds), as_kernel_array(shared.inverse)
    sensitivity, has_jumped = likelihood.adjust_sensitivity(float(shared.sensitivity)), np.zeros(count, bool)
    for iteration in range(_MAX_ITERATIONS):
        sums = shared.rare_levels.create_sums(likelihood.spec, len(current)) if shared.rare_levels else None
        gradient = likelihood.compute_gradient(current, sums, iteration == 0 and bool((theta == theta[0]).all()))
        step = gradient @ inverse
        distance = np.vecdot(gradient, step)
        if sums:
            has_jumped = sums.correct_steps(step, distance)
        if not isinstance(likelihood, Likelihood):
            distance[~likelihood.expansion.is_accurate(current)] = np.inf
        if bounds.size:
            assert bounds.shape[1] <= _MAX_BOUND_COUNT
            _project_onto_bounds(inverse, bounds, current, gradient, step, distance, progress)
        active_count = _advance(
            gradient, step, distance, has_jumped, bounds, sensitivity, likelihood.min_distance,
            current, progress, history, indices, theta, converged,
        )  # fmt: skip
        if not active_count:
            break
        if active_count < likelihood.max_active_share * indices.size and (indices.size > 8 or active_count < 3):
            (active,) = progress[:, _LAST_DISTANCE].nonzero()
            likelihood = likelihood.select_replicates(active)
            indices, current, progress = indices[active], current.take(active, axis=0), progress.take(active, axis=0)
    return converged


@subroutine
def _dot(a: Pointer, b: Pointer, size: int) -> float:
    total = 0.0
    for j in range(size):
        total += a[j] * b[j]
        keep_scalar()
    return total


@subroutine
def _combine(out: Pointer, a: Pointer, weight_a: float, b: Pointer, weight_b: float, size: int) -> None:
    for j in range(size):
        out[j] = weight_a * a[j] + weight_b * b[j]
        keep_scalar()


@subroutine
def _get_part(history: Pointer, slot: int, part: int, size: int) -> Pointer:
    return get_pointer(history, (3 * slot + part) * size)


@subroutine
def _store_change(history: Pointer, stored_count: int, size: int) -> int:
    """Add the change in the last slot, made orthonormal to the `stored_count` ones. Returns -1 if it is not concave."""
    change = _get_part(history, _HISTORY_SIZE, _POINT, size)
    gradient = get_pointer(change, _GRADIENT * size)
    length = _dot(gradient, get_pointer(change, _STEP * size), size)
    if not (length > 0 and _dot(gradient, change, size) > 0):
        return -1
    stored_count, remainder = stored_count % _HISTORY_SIZE, length
    for k in range(stored_count):
        overlap = _dot(_get_part(history, k, _STEP, size), gradient, size)
        remainder -= overlap * overlap
    if remainder < 0.02 * length:  # too like the earlier steps, which are then out of date
        stored_count, remainder = 0, length
    scale, target = 1 / math.sqrt(remainder), _get_part(history, stored_count, _POINT, size)
    _combine(target, change, scale, change, 0.0, 3 * size)
    for k in range(stored_count):
        overlap = _dot(_get_part(history, k, _STEP, size), gradient, size) * scale
        _combine(target, target, 1.0, _get_part(history, k, _POINT, size), -overlap, 3 * size)
    return stored_count + 1


@kernel
def _project_onto_bounds(
    inverse: FloatArray, bounds: FloatArray, current: FloatArray, gradients: FloatArray, steps: FloatArray,
    distance: FloatArray, progress: FloatArray,
) -> None:  # fmt: skip
    """Add to each gradient the Lagrange multipliers that keep its step within the bounds of the constants."""
    size, count, multipliers = steps.shape[1], bounds.shape[1], allocate_scratch(_MAX_BOUND_COUNT, np.float64)
    first, low, high = size - count, get_row(bounds, 0, 0), get_row(bounds, 1, 0)
    for b in range(len(steps)):
        point, gradient, step = get_row(current, b, 0), get_row(gradients, b, 0), get_row(steps, b, 0)
        for k in range(_MAX_BOUND_COUNT):
            multipliers[k] = 0.0
        for _ in range(_MAX_PROJECTION_SWEEPS):  # coordinate descent, which takes one sweep if one bound is active
            total_change = 0.0
            for k in range(count):
                j, row = first + k, get_row(inverse, first + k, 0)
                unconstrained = point[j] + step[j] - multipliers[k] * row[j]
                excess = max(low[k] - unconstrained, 0.0) + min(high[k] - unconstrained, 0.0)
                change = excess / row[j] - multipliers[k]
                multipliers[k] += change
                total_change += abs(change) * row[j]
                _combine(step, step, 1.0, row, change, size if change else 0)
            if not total_change > 1e-14:
                break
        held_mask, state = 0, get_row(progress, b, 0)
        for k in range(count):
            gradient[first + k] += multipliers[k]
            held_mask += (multipliers[k] != 0) << k
            keep_scalar()
        if held_mask:
            distance[b] = abs(_dot(gradient, step, size))
        if held_mask != state[_HELD_MASK]:  # the stored steps were taken under other constraints
            state[_HELD_MASK], state[_STORED_COUNT] = held_mask, -1


@subroutine
def _move_within_bounds(
    point: Pointer, step: Pointer, plain_step: Pointer, bounds: Pointer, count: int, size: int
) -> None:
    """Add `step` to `point`, or `plain_step` if that one alone keeps the last `count` values inside their `bounds`."""
    is_inside, first = True, size - count
    for k in range(count):
        is_inside &= bounds[k] - 1e-12 <= point[first + k] + step[first + k] <= bounds[count + k] + 1e-12
    if not is_inside:
        _copy(step, plain_step, size)
    _combine(point, point, 1.0, step, 1.0, size)
    for k in range(count):  # exactly on a bound, despite rounding
        value, high = point[first + k], bounds[count + k]
        point[first + k] = bounds[k] if value < bounds[k] + 1e-12 else high if value > high else value


@subroutine
def _copy(out: Pointer, values: Pointer, size: int) -> None:
    for j in range(size):
        out[j] = values[j]
        keep_scalar()


@kernel
def _advance(
    gradients: FloatArray, steps: FloatArray, distances: FloatArray, has_jumped: BoolArray, bounds: FloatArray,
    sensitivity: float, min_distance: float,
    current: FloatArray, progress: FloatArray, histories: FloatArray, indices: IntArray, best: FloatArray,
    converged: BoolArray,
) -> int:  # fmt: skip
    """Step the replicates that are converging, and count the active ones. The others' last distance becomes 0.

    Below `min_distance` a gradient is rounding error, so its replicate stops whether or not it has converged.
    """
    active_count, size = 0, steps.shape[1]
    for b in range(len(steps)):
        state, history, point = get_row(progress, b, 0), get_row(histories, indices[b], 0), get_row(current, b, 0)
        gradient, step, result = get_row(gradients, b, 0), get_row(steps, b, 0), get_row(best, indices[b], 0)
        move = _get_part(history, _HISTORY_SIZE, _POINT, size)
        last_gradient, last_step = get_pointer(move, _GRADIENT * size), get_pointer(move, _STEP * size)
        distance, is_jump, stored_count = distances[b], has_jumped[b], int(state[_STORED_COUNT])
        if distance != distance and state[_LAST_DISTANCE] > 0 and stored_count >= 0:  # a mean left its range
            _combine(move, move, 0.5, move, 0.0, size)
            _combine(point, point, 1.0, move, -1.0, size)
            active_count += 1
            continue
        rate, state[_LAST_DISTANCE] = distance / state[_LAST_DISTANCE], 0.0
        if not (0 <= rate < math.inf and distance <= 10 * state[_MIN_DISTANCE]):
            continue
        if distance < state[_MIN_DISTANCE]:
            state[_MIN_DISTANCE] = distance
            _copy(result, point, size)
        if stored_count >= 0:
            _combine(last_gradient, last_gradient, 1.0, gradient, -1.0, size)
            _combine(last_step, last_step, 1.0, step, -1.0, size)
            stored_count = _store_change(history, stored_count, size)
            if stored_count < 0 and distance > min_distance:
                continue
        _copy(last_gradient, gradient, size)
        _copy(last_step, step, size)
        for k in range(0 if is_jump or distance < min_distance else stored_count):
            stored_step = _get_part(history, k, _STEP, size)
            share = _dot(stored_step, gradient, size)
            _combine(step, step, 1.0, _get_part(history, k, _POINT, size), share, size)
            _combine(step, step, 1.0, stored_step, -share, size)
        _move_within_bounds(point, step, last_step, get_pointer(bounds, 0), bounds.shape[1], size)
        _copy(move, step, size)
        # After this step, what remains is about the tail of a geometric series, which is less regular in few rows.
        worst_rate = min(max(max(rate, state[_RATE]), 10 * sensitivity * sensitivity), 0.5)
        margin = 1 - math.sqrt(worst_rate)
        remainder = 0.25 if distance < min_distance else math.inf  # rounding error must be within twice the accuracy
        remainder = min(remainder, worst_rate / (margin * margin))
        is_done = converged[indices[b]] = distance * remainder * sensitivity < ACCURACY * ACCURACY
        if is_done or distance < min_distance:
            _copy(result, point, size)
        else:
            state[_LAST_DISTANCE], state[_RATE] = distance, rate or 1.0
            state[_STORED_COUNT] = -1 if is_jump else stored_count * (stored_count > 0)
            active_count += 1
    return active_count
