"""The Laplace approximation of the marginal likelihood, with its exact gradient and an approximate curvature.

With u the coefficients of the penalised terms and V their diagonal prior covariance, the objective is

    l(theta, u) - u' inverse(V) u / 2 - log det(I + V Z'WZ) / 2,

at the u that maximises its first two terms. W is each row's observed curvature. A `point` holds the coefficients of
the estimated parameters, as `Likelihood` packs them, and then log(1 + variance / unit) for each term.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Protocol

import numpy as np

from ...distributions.sample import Sample
from ...families import LOCATION
from ...models.penalized_design import PenalizedDesign
from ...models.rows import Rows
from ...models.spec import LinearPredictors
from ...numerics.arrays import BoolArray, FloatArray, FloatLike, IntArray
from ...numerics.arrowhead import ArrowheadFactor
from ...numerics.matrix import Matrix
from ..likelihood import Likelihood, choose_difference_step

MIN_VARIANCE = 1e-8  # in units. It stands for 0, where the derivatives are limits

_STEP_FACTOR = 2000  # second differences of the scores need a longer step than first ones
_MAX_STANDARDIZED_STEP = 0.02  # in standard deviations of one row's estimate of its linear predictor
_MAX_MODE_ITERATIONS = 60
_MAX_EFFECT_STEP = 3.0  # on a log or logit scale

type RowValues = dict[str, FloatArray]  # by parameter
type PairValues = dict[tuple[str, str], FloatArray]


@dataclass(frozen=True)
class Evaluation:
    """The objective and what comes with it, with a row per replicate."""

    value: FloatArray  # -inf where it is undefined
    correction: FloatArray  # the value minus the conditional log-likelihood
    error: FloatArray  # a bound on that of the value, from the remaining distance to the mode
    gradient: FloatArray
    effects: FloatArray  # u
    scores: FloatArray  # u over its sampling standard deviation
    curvature: FloatArray | None


class Objective(Protocol):
    """What the solver needs of the objective of a batch of replicates."""

    def select_replicates(self, indices: IntArray) -> Objective: ...
    def find_mode(self, points: FloatArray, start: FloatArray, tolerance: float) -> FloatArray: ...
    def evaluate(self, points: FloatArray, effects: FloatArray, with_curvature: bool) -> Evaluation: ...


class VarianceTerms:
    """The parts of the objective at `points` that depend on the rows only through u and its curvature."""

    def __init__(self, design: PenalizedDesign, units: FloatArray, points: FloatArray) -> None:
        growth, self._design = np.expm1(points[:, -units.size :]), design
        self._variances = units * (growth + MIN_VARIANCE)
        self._slopes = units * (growth + 1)  # of the variances in their coordinates
        self.ridge = np.repeat(1 / self._variances, design.sizes, axis=1)

    def compute_correction(self, effects: FloatArray, factor: ArrowheadFactor) -> FloatArray:
        """The objective minus the conditional log-likelihood."""
        log_determinant = factor.log_determinant + np.log(self._variances) @ self._design.sizes
        return np.asarray(-0.5 * (np.vecdot(self.ridge * effects, effects) + log_determinant))

    def differentiate(
        self, effects: FloatArray, effect_variances: FloatArray, shift: FloatLike
    ) -> tuple[FloatArray, FloatArray]:
        """The gradient in the variances, and `Evaluation.scores`. The log-determinant moves the mode by `shift`."""
        totals, total_variances = self.ridge * effects, self.ridge * (1 - self.ridge * effect_variances)
        sums = self._design.sum_by_term((totals**2 - total_variances) / 2 + shift * self.ridge * totals)
        return self._slopes * sums, np.where(total_variances > 0, totals / np.sqrt(total_variances), 0.0)

    def compute_curvature(
        self, gram: FloatArray, cross: FloatArray, factor: ArrowheadFactor, effects: FloatArray
    ) -> FloatArray:
        """That of the penalised likelihood with u profiled out, and the average information for the variances.

        `gram` is the curvature among the coefficients of the parameters, and `cross` that between them and u.
        """
        design, ridge, first = self._design, self.ridge, gram.shape[1]
        totals = ridge * effects * np.repeat(self._slopes, design.sizes, axis=1)
        is_member = np.repeat(np.eye(design.sizes.size), design.sizes, axis=1)
        cross = np.concatenate([cross, -(ridge * totals)[:, None] * is_member], axis=1)
        curvature = -cross @ factor.solve(cross).mT
        curvature[:, :first, :first] += gram
        np.einsum("bii->bi", curvature)[:, first:] += design.sum_by_term(ridge * totals**2)
        curvature[:, first:] /= 2
        curvature[:, :first, first:] /= 2
        return np.asarray(curvature)


@dataclass(frozen=True)
class LaplaceObjective:
    likelihood: Likelihood  # describes the coefficients of the estimated parameters; its block is not read
    design: PenalizedDesign
    sample: Sample
    units: FloatArray  # of each term's variance: about the sampling variance of one of its coefficients
    max_step: float  # of a difference in the location's linear predictor

    @property
    def rows(self) -> Rows:
        return self.likelihood.rows

    @cached_property
    def _matrices(self) -> dict[str, Matrix]:
        ones = Matrix(np.ones((len(self.rows), 1)))
        return {name: self.rows.matrices.get(name, ones) for name in self.likelihood.free}

    def select_replicates(self, indices: IntArray) -> LaplaceObjective:
        """The replicates at the increasing `indices`."""
        return self if indices.size == len(self.sample.y) else replace(self, sample=self.sample[indices])

    def _compute_fixed_predictors(self, points: FloatArray) -> LinearPredictors:
        slices = self.likelihood.slices
        return {name: self.rows.compute_linear_predictor(name, points[:, span]) for name, span in slices.items()}

    def _add_effects(self, etas: LinearPredictors, effects: FloatArray) -> LinearPredictors:
        parts = self.design.multiply(effects)
        return etas | {name: np.add(part, etas[name], out=part) for name, part in parts.items()}

    def _compute_scores(self, etas: LinearPredictors, names: tuple[str, ...]) -> RowValues:
        cells = self.likelihood.spec.build_likelihood(self.rows, etas, self.likelihood.tables)
        return dict(zip(names, cells.compute_scores(self.sample, names), strict=True))

    def _choose_step(self, name: str, etas: LinearPredictors) -> FloatLike:
        return choose_difference_step(self.likelihood.spec, name, etas[name], self.sample.y)

    def _add_curvatures(self, etas: LinearPredictors, scores: RowValues, weights: PairValues) -> None:
        """Complete `weights` with minus the derivative of each of `scores` in each of their parameters."""
        for name in scores:
            if missing := tuple(other for other in scores if (other, name) not in weights):
                step = self._choose_step(name, etas)
                for other, shifted in self._compute_scores(etas | {name: etas[name] + step}, missing).items():
                    weights[other, name] = weights[name, other] = (scores[other] - shifted) * (1 / step)

    def compute_term_curvatures(self, points: FloatArray, effects: FloatArray) -> tuple[RowValues, PairValues]:
        """Each cell's scores and curvatures in the parameters that have penalised terms."""
        return self._differentiate(self._add_effects(self._compute_fixed_predictors(points), effects))

    def _differentiate(self, etas: LinearPredictors) -> tuple[RowValues, PairValues]:
        names = tuple(name for name in self.likelihood.free if name in self.design.parameters)
        scores, weights = self._compute_scores(etas, names), dict[tuple[str, str], FloatArray]()
        self._add_curvatures(etas, scores, weights)
        return scores, weights

    def _is_in_range(self, etas: LinearPredictors) -> BoolArray:
        (low, high), eta = self.likelihood.spec.valid_range, etas[LOCATION]
        if not self.likelihood.spec.has_bounded_range:
            return np.ones(len(eta), bool)
        return np.asarray((eta.min(axis=1) > low) & (eta.max(axis=1) < high))

    def find_mode(self, points: FloatArray, start: FloatArray, tolerance: float) -> FloatArray:
        """Newton's method in u. A step is halved if the slope at its end is about as steep in the other direction."""
        objective, fixed, result = self, self._compute_fixed_predictors(points), np.full(start.shape, np.nan)
        ridge = VarianceTerms(self.design, self.units, points).ridge
        indices, effects, steps, slopes = np.arange(len(start)), start, np.zeros(start.shape), np.zeros(len(start))
        for _ in range(_MAX_MODE_ITERATIONS):
            trial = effects + steps
            etas = objective._add_effects(fixed, trial)
            scores, weights = objective._differentiate(etas)
            gradient = self.design.multiply_transposed(scores) - ridge * trial
            newton = self._factorize_positive(weights, ridge).solve(gradient[:, None])[:, 0]
            decrement = np.vecdot(gradient, newton)
            is_accepted = (
                self._is_in_range(etas) & np.isfinite(decrement) & (np.vecdot(gradient, steps) >= -0.8 * slopes)
            )
            is_done = is_accepted & (decrement < tolerance)
            result[indices[is_done]] = (trial + newton)[is_done]
            if not (active := np.flatnonzero(~is_done & (is_accepted | (slopes > 1e-14)))).size:
                break
            newton *= self._limit_effect_steps(newton)
            effects, steps = np.where(is_accepted[:, None], (trial, newton), (effects, steps / 2))
            slopes = np.where(is_accepted, np.vecdot(gradient, newton), slopes / 2)
            if active.size < indices.size:
                objective, fixed = objective.select_replicates(active), {k: eta[active] for k, eta in fixed.items()}
                indices = indices[active]
                effects, steps, slopes, ridge = (values[active] for values in (effects, steps, slopes, ridge))
        return result

    def _limit_effect_steps(self, steps: FloatArray) -> FloatArray:
        """The fraction of each step to take. Where a likelihood is nearly flat, Newton's step is far too long."""
        predictors, largest = self.likelihood.spec.predictors, np.zeros(len(steps))
        for term, span in self.design.slices.items():
            if term.is_group and ((link := predictors[term.parameter].link).is_log or link.saturation):
                largest = np.maximum(largest, np.abs(steps[:, span]).max(axis=1))
        return np.asarray(_MAX_EFFECT_STEP / np.maximum(largest, _MAX_EFFECT_STEP))[:, None]

    def _factorize_positive(self, weights: PairValues, ridge: FloatArray) -> ArrowheadFactor:
        """Where the curvature is not positive definite, use its absolute diagonal in each cell."""
        factor = self.design.compute_gram(weights).factorize(ridge)
        if not (is_indefinite := np.isnan(factor.log_determinant)[:, None]).any():
            return factor
        positive = {(a, b): np.where(is_indefinite, np.abs(w) * (a == b), w) for (a, b), w in weights.items()}
        return self.design.compute_gram(positive).factorize(ridge)

    def _compute_second_differences(
        self, etas: LinearPredictors, scores: RowValues
    ) -> tuple[PairValues, dict[tuple[str, str], RowValues]]:
        """Minus the first and the second derivatives of all `scores`, in the parameters with penalised terms."""
        names, steps, weights = tuple(scores), dict[str, FloatArray](), {}
        second: dict[tuple[str, str], RowValues] = {}

        def compute_shifted(parameters: tuple[str, ...]) -> list[RowValues]:
            shifts = [{name: etas[name] + sign * steps[name] for name in parameters} for sign in (1, -1)]
            return [self._compute_scores(etas | shift, names) for shift in shifts]

        for a in self.design.parameters:
            steps[a] = np.minimum(_STEP_FACTOR * self._choose_step(a, etas), self.max_step if a == LOCATION else np.inf)
            up, down = compute_shifted((a,))
            second[a, a] = {}
            for name in names:
                weights[a, name] = weights[name, a] = (down[name] - up[name]) * (0.5 / steps[a])
                second[a, a][name] = (up[name] + down[name] - 2 * scores[name]) * steps[a] ** -2.0
        for a, b in combinations(self.design.parameters, 2):
            up, down = compute_shifted((a, b))
            second[a, b] = {}
            for name in names:
                unmixed = second[a, a][name] * steps[a] ** 2 + second[b, b][name] * steps[b] ** 2
                second[a, b][name] = (up[name] + down[name] - 2 * scores[name] - unmixed) / (2 * steps[a] * steps[b])
        return weights, second

    def evaluate(self, points: FloatArray, effects: FloatArray, with_curvature: bool) -> Evaluation:
        """`effects` must be near the mode. The result is corrected to first order for the remaining distance."""
        design, likelihood, terms = self.design, self.likelihood, VarianceTerms(self.design, self.units, points)
        etas = self._add_effects(self._compute_fixed_predictors(points), effects)
        cells = likelihood.spec.build_likelihood(self.rows, etas, likelihood.tables)
        scores = dict(zip(likelihood.free, cells.compute_scores(self.sample, likelihood.free), strict=True))
        loglik = cells.distribution.compute_log_density(self.sample).sum(axis=1)
        weights, second = self._compute_second_differences(etas, scores)
        factor = design.compute_gram(weights).factorize(terms.ridge)
        covariance = factor.compute_selected_inverse()

        # Twice the derivative of the log-determinant term in each cell's linear predictors.
        adjustments: RowValues = {}
        for pair, row_covariance in design.compute_row_covariances(covariance).items():
            for name, values in second[pair].items():
                values *= row_covariance
                adjustments[name] = adjustments[name] + values if name in adjustments else values
        mode_gradient = design.multiply_transposed(scores) - terms.ridge * effects
        determinant_gradient = 0.5 * design.multiply_transposed(adjustments)
        mode_step, shift = factor.solve(np.stack([mode_gradient, determinant_gradient], axis=1)).swapaxes(0, 1)
        error = np.vecdot(mode_gradient, mode_step)
        value = loglik + terms.compute_correction(effects, factor) + error / 2
        value += np.vecdot(determinant_gradient, mode_step)

        # The mode moves with the parameters, which changes the log-determinant.
        moved, gradients = design.multiply(mode_step + shift), []
        for name in likelihood.free:
            total = 0.5 * adjustments[name] + scores[name]
            for parameter, change in moved.items():
                total -= weights[name, parameter] * change
            gradients.append(np.zeros((len(points), likelihood.slices[name].stop - likelihood.slices[name].start)))
            self.rows.add_transposed(name, total, gradients[-1])
        effects = effects + mode_step
        by_variances, standardized = terms.differentiate(effects, covariance.get_diagonal(), shift)
        gradient, curvature = np.hstack([*gradients, by_variances]), None
        if with_curvature:
            self._add_curvatures(etas, scores, weights)
            curvature = terms.compute_curvature(*self._sum_curvatures(weights), factor, effects)
        is_defined = np.isfinite(value) & np.isfinite(gradient).all(axis=1) & self._is_in_range(etas)
        correction = value - loglik - np.vecdot(mode_gradient + terms.ridge * effects, mode_step)
        return Evaluation(
            np.where(is_defined, value, -np.inf), correction, error, gradient, effects, standardized, curvature
        )

    def _sum_curvatures(self, weights: PairValues) -> tuple[FloatArray, FloatArray]:
        """The curvature among the coefficients of the parameters, and that between them and u."""
        design, slices, matrices = self.design, self.likelihood.slices, self._matrices
        cross_products = [
            design.compute_cross_products({a: weights[name, a] for a in design.parameters}, matrix)
            for name, matrix in matrices.items()
        ]
        cross = np.concatenate(cross_products, axis=1)
        gram = np.empty((len(cross), cross.shape[1], cross.shape[1]))
        for index, a in enumerate(matrices):
            for b in list(matrices)[: index + 1]:
                block = matrices[a].gram(weights[a, b], matrices[b])
                gram[:, slices[b], slices[a]], gram[:, slices[a], slices[b]] = block.mT, block
        return gram, cross


def choose_max_step(information: FloatArray) -> float:
    """`LaplaceObjective.max_step`, from each row's `information` about the location."""
    return float(_MAX_STANDARDIZED_STEP / np.sqrt(information[np.isfinite(information)].mean()))
