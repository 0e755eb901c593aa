"""Maximise the Laplace approximation for a block of responses.

Each replicate takes Newton steps with an approximate curvature, which BFGS updates correct near the optimum. The mode
of the penalised coefficients is found again at each trial point.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from ...distributions.sample import Sample
from ...models.penalized_design import PenalizedDesign
from ...models.rows import Block, Rows
from ...models.spec import Estimates, ModelSpec
from ...models.terms import LAPLACE_CORRECTION
from ...numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from ...numerics.cholesky import solve_positive_stack
from ...numerics.table import Tables
from ..estimation import Result
from ..likelihood import Likelihood
from ..solver import compute_bounded_steps, limit_steps
from .laplace import Evaluation, LaplaceObjective, Objective, choose_max_step

# Squared lengths of the last step, in standard errors. That step is taken, so the error that remains is smaller.
FIT_TOLERANCE = 1e-9
REPLICATE_TOLERANCE = 1e-3

_MAX_ITERATIONS = 100
_MAX_BATCH_VALUES = 2**21  # bounds the memory for the matrices of a batch
_MAX_LOG_VARIANCE = 60.0
_MAX_VARIANCE_STEP = 2.5
_MAX_UPDATES = 8  # of a curvature, before it is computed again
_MIN_STEP_FRACTION = 1e-4
_DAMPING = 1e-10  # holds a coefficient that is on its way to infinity


@dataclass
class _Progress:
    """Each replicate's last accepted point, and its next step."""

    points: FloatArray
    effects: FloatArray
    scores: FloatArray
    correction: FloatArray
    min_value: FloatArray  # that the next point must reach
    gradient: FloatArray
    curvature: FloatArray
    steps: FloatArray
    decrement: FloatArray
    fraction: FloatArray  # of `steps`, to try next
    age: FloatArray  # the number of updates of `curvature`


class LaplaceSolver:
    """Fits responses to `rows`. `reference` is an estimate for the responses `y`, and sets the scales."""

    max_batch_cells = 5 * 2**15  # enough to hide the cost of calls from Python

    @ignore_float_errors
    def __init__(self, spec: ModelSpec, rows: Rows, y: FloatArray, reference: Estimates, tables: Tables) -> None:
        self.design = design = PenalizedDesign(spec.terms, rows.terms)
        self.likelihood = likelihood = Likelihood(spec, rows, Block([], []), reference, tables, spec.estimated)
        max_step = choose_max_step(spec.evaluate(rows, reference).compute_information())
        objective = LaplaceObjective(likelihood, design, Sample(y[None].copy()), np.ones(len(design.terms)), max_step)
        weights = objective.compute_term_curvatures(likelihood.pack(reference), self.pack_effects(reference))[1]
        information = design.compute_gram({pair: np.abs(w) for pair, w in weights.items()}).get_diagonal()[0]
        information = np.maximum(np.nan_to_num(information), 1e-300)
        self.objective = replace(objective, units=design.sizes / design.sum_by_term(information))
        # At these variances about half of each term's coefficients are shrunk by half or more.
        medians = [np.median(information[span]) for span in design.slices.values()]
        self.default_variances = np.minimum(1 / np.array(medians), 1e4 * self.objective.units)
        self.bounds = np.hstack([likelihood.bounds, np.tile([[0.0], [_MAX_LOG_VARIANCE]], len(design.terms))])

    def pack_effects(self, estimates: Estimates) -> FloatArray:
        return np.hstack([estimates.coefficients[term.key][:, : term.size] for term in self.design.terms])

    def pack_points(self, estimates: Estimates) -> FloatArray:
        variances = np.hstack([estimates.coefficients[term.variance_key] for term in self.design.terms])
        return np.hstack([self.likelihood.pack(estimates), np.log1p(variances / self.objective.units)])

    def get_batch_size(self, point_size: int) -> int:
        value_count = self.design.stored_size + point_size * (point_size + int(self.design.sizes.sum()))
        return max(1, min(self.max_batch_cells // len(self.likelihood.rows), _MAX_BATCH_VALUES // value_count))

    def create_objective(self, y: FloatArray, points: FloatArray, effects: FloatArray) -> Objective:
        """That of the responses `y`, whose search starts at `points` and `effects`."""
        return replace(self.objective, sample=Sample(y))

    @ignore_float_errors
    def maximise(
        self, y: FloatArray, start: Estimates, tolerance: float, curvature: FloatArray | None = None
    ) -> Result:
        """`y` and `start` have a row per replicate. Each may take its first step with a shared `curvature`."""
        points, effects = self.pack_points(start), self.pack_effects(start)
        batch_count = -(-len(y) // self.get_batch_size(points.shape[1]))
        size, results = -(-len(y) // batch_count), []
        for first in range(0, len(y), size):
            batch = slice(first, first + size)
            objective = self.create_objective(y[batch], points[batch], effects[batch])
            results.append(self._maximise_batch(objective, points[batch], effects[batch], tolerance, curvature))
        merged = {
            field.name: np.concatenate([getattr(r[0], field.name) for r in results]) for field in fields(_Progress)
        }
        return self._unpack(_Progress(**merged)), np.concatenate([converged for _, converged in results])

    @ignore_float_errors
    def evaluate_reference(self, estimates: Estimates) -> Evaluation:
        """The objective of the reference responses at `estimates`, with its curvature."""
        point = self.pack_points(estimates)
        return self.objective.evaluate(point, self.objective.find_mode(point, self.pack_effects(estimates), 1e-8), True)

    def _unpack(self, progress: _Progress) -> Estimates:
        coefficients = {name: progress.points[:, span] for name, span in self.likelihood.slices.items()}
        variances = self.objective.units * np.expm1(progress.points[:, -len(self.design.terms) :])
        for index, (term, span) in enumerate(self.design.slices.items()):
            coefficients[term.variance_key] = variance = variances[:, [index]]
            coefficients[term.key] = np.where(variance > 0, progress.effects[:, span], 0.0)
            coefficients[term.score_key] = progress.scores[:, span]
        return Estimates(coefficients | {LAPLACE_CORRECTION: progress.correction[:, None]})

    def _maximise_batch(
        self,
        objective: Objective,
        points: FloatArray,
        effects: FloatArray,
        tolerance: float,
        curvature: FloatArray | None,
    ) -> tuple[_Progress, BoolArray]:
        (count, size), mode_tolerance = points.shape, np.sqrt(tolerance)
        state = _Progress(
            points=points.copy(),
            effects=effects.copy(),
            scores=np.zeros(effects.shape),
            correction=np.zeros(count),
            min_value=np.full(count, -np.finfo(float).max),
            gradient=np.zeros((count, size)),
            curvature=np.zeros((count, size, size)) + (0.0 if curvature is None else curvature),
            steps=np.zeros((count, size)),
            decrement=np.ones(count),
            fraction=np.ones(count),
            age=np.full(count, np.inf if curvature is None else 0.0),
        )
        converged, active = np.zeros(count, bool), np.arange(count)
        for _ in range(_MAX_ITERATIONS):
            subset = objective.select_replicates(active)
            trial = self._clip_to_bounds(state.points[active] + state.fraction[active, None] * state.steps[active])
            # A secant over a long or a shortened step says little about the curvature at its end.
            is_stale = (state.age >= _MAX_UPDATES) | (state.decrement > 10 + 4 * size) | (state.fraction < 1)
            modes = subset.find_mode(trial, state.effects[active], mode_tolerance)
            evaluation = subset.evaluate(trial, modes, bool(is_stale[active].any()))
            is_accepted = evaluation.value + evaluation.error >= state.min_value[active]
            rejected = active[~is_accepted]
            state.fraction[rejected] *= state.steps[rejected].any(axis=1) / 3  # an invalid start has no step to shorten
            self._accept(state, active, is_accepted, is_stale[active], trial, evaluation)
            # Close to the optimum, the error of the difference quotients can keep a step from improving the value.
            has_stalled = (state.fraction < 0.1) | (state.age >= _MAX_UPDATES)
            converged = (state.decrement < tolerance) | (has_stalled & (state.decrement < 1e-5))
            if not (active := np.flatnonzero(~converged & (state.fraction >= _MIN_STEP_FRACTION))).size:
                break
        if (finished := np.flatnonzero(state.decrement < tolerance)).size:
            last = self._clip_to_bounds(state.points[finished] + state.steps[finished])
            modes = objective.select_replicates(finished).find_mode(last, state.effects[finished], mode_tolerance)
            is_found = np.isfinite(modes).all(axis=1)
            state.points[finished[is_found]], state.effects[finished[is_found]] = last[is_found], modes[is_found]
        return state, converged

    def _accept(
        self, state: _Progress, active: IntArray, is_accepted: BoolArray, is_stale: BoolArray, trial: FloatArray,
        evaluation: Evaluation,
    ) -> None:  # fmt: skip
        """Move the accepted replicates to `trial`, and compute their next steps."""
        if not (indices := active[is_accepted]).size:
            return
        points, gradient, is_stale = trial[is_accepted], evaluation.gradient[is_accepted], is_stale[is_accepted]
        changes = points - state.points[indices], state.gradient[indices] - gradient
        curvature = _update_curvature(state.curvature[indices], *changes)
        if is_stale.any():
            assert evaluation.curvature is not None
            curvature[is_stale] = self.regularize(evaluation.curvature[is_accepted][is_stale], gradient[is_stale])
        steps, fraction = compute_bounded_steps(self.bounds, points, gradient, curvature)
        state.decrement[indices] = np.vecdot(gradient, steps)
        fraction = np.minimum(fraction, limit_steps(self.likelihood, points, steps))
        fraction = np.minimum(fraction, _MAX_VARIANCE_STEP / np.abs(steps[:, -len(self.design.terms) :]).max(axis=1))
        state.points[indices], state.gradient[indices], state.curvature[indices] = points, gradient, curvature
        state.steps[indices], state.fraction[indices] = steps * fraction[:, None], 1.0
        state.age[indices] = np.where(is_stale, 0, state.age[indices] + 1)
        value = evaluation.value[is_accepted]
        state.min_value[indices] = value - evaluation.error[is_accepted] - 1e-12 * np.abs(value) - 1e-9
        state.effects[indices], state.scores[indices] = evaluation.effects[is_accepted], evaluation.scores[is_accepted]
        state.correction[indices] = evaluation.correction[is_accepted]

    def regularize(self, curvature: FloatArray, gradient: FloatArray) -> FloatArray:
        """Make `curvature` positive definite, by reflecting any negative eigenvalue."""
        diagonal, variances = np.einsum("bii->bi", curvature), slice(-len(self.design.terms), None)
        # The average information vanishes with the effects, though the gradient does not.
        diagonal[:, variances] = np.maximum(diagonal[:, variances], np.abs(gradient[:, variances]) / 2 + 1e-10)
        for span in self.likelihood.slices.values():
            diagonal[:, span] += _DAMPING * np.abs(diagonal[:, span]).max(axis=1, keepdims=True) + 1e-300
        is_indefinite = ~np.isfinite(solve_positive_stack(curvature, gradient[:, :, None])).all(axis=(1, 2))
        if (is_indefinite := is_indefinite & np.isfinite(curvature).all(axis=(1, 2))).any():
            roots = np.sqrt(np.abs(diagonal[is_indefinite]))
            scales = roots[:, :, None] * roots[:, None]
            values, vectors = np.linalg.eigh(curvature[is_indefinite] / scales)
            curvature[is_indefinite] = scales * ((vectors * np.maximum(np.abs(values), 1e-6)[:, None]) @ vectors.mT)
        return curvature

    def _clip_to_bounds(self, points: FloatArray) -> FloatArray:
        count = self.bounds.shape[1]
        points[:, -count:] = np.clip(points[:, -count:], *self.bounds)
        return points


def _update_curvature(curvature: FloatArray, step: FloatArray, gradient_decrease: FloatArray) -> FloatArray:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    predicted = np.matvec(curvature, step)
    expected, actual = np.vecdot(step, predicted)[:, None], np.vecdot(step, gradient_decrease)[:, None]
    weight = np.where(actual < 0.2 * expected, 0.8 * expected / (expected - actual), 1.0)
    secant = weight * gradient_decrease + (1 - weight) * predicted
    added, removed = secant / np.sqrt(np.vecdot(step, secant))[:, None], predicted / np.sqrt(expected)
    change = added[:, :, None] * added[:, None] - removed[:, :, None] * removed[:, None]
    return np.asarray(curvature + np.nan_to_num(change, posinf=0, neginf=0))
