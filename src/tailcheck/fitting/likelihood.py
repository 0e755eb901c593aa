"""The objective that the solver maximises, and its derivatives, for a block of responses.

A point `theta` holds the coefficients of the free parameters: the location's first, and the constants last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ..distributions.sample import Sample
from ..families import DISPERSION, LOCATION
from ..models.rows import Block, Rows
from ..models.spec import Estimates, LinearPredictors, ModelSpec
from ..models.zeros import ZERO
from ..numerics.arrays import BoolArray, FloatArray, FloatLike, IntArray
from ..numerics.table import Tables
from .zero_part import SOLVER_DAMPING

type TileVisitor = Callable[[Rows, LinearPredictors, list[FloatArray]], None]

_DIFFERENCE_STEP = 1e-6  # for second derivatives, which are differences of exact first ones


@dataclass(frozen=True)
class Likelihood:
    spec: ModelSpec
    rows: Rows
    block: Block
    base: Estimates  # supplies whatever is not free
    tables: Tables
    free: tuple[str, ...] = (LOCATION,)
    uses_pearson_equation: bool = False  # in place of the dispersion's score
    # Maps each cell's curvature in the location, given also its tile, linear predictor, response and score.
    adjust_curvature: Callable[[FloatArray, Rows, FloatArray, FloatArray, FloatArray], FloatArray] | None = None
    damping: float = SOLVER_DAMPING  # used only with a model of the zeros

    # For the shared steps: the distance below which a gradient is rounding error, and the share of active replicates
    # below which dropping the others pays for copying the responses.
    min_distance, max_active_share = 0.0, 0.6

    def adjust_sensitivity(self, sensitivity: float) -> float:
        """The factor of `SharedCurvature` for this likelihood's stopping rule."""
        return sensitivity

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each free parameter's coefficients lie in `theta`."""
        ends = accumulate((self.base.coefficients[name].shape[1] for name in self.free), initial=0)
        return {name: slice(*pair) for name, pair in zip(self.free, pairwise(ends), strict=True)}

    @cached_property
    def bounds(self) -> FloatArray:
        """The lower and upper bounds of the free constants."""
        pairs = [self.spec.predictors[name].bounds for name in self.free if name in self.spec.constants]
        return np.array(pairs).reshape(-1, 2).T

    def select_replicates(self, indices: IntArray) -> Likelihood:
        if len(indices) == len(self.block):
            return self
        return replace(self, block=self.block.select_replicates(indices), base=self.base[indices])

    def pack(self, estimates: Estimates) -> FloatArray:
        return np.hstack([estimates.coefficients[name] for name in self.free])

    def unpack(self, theta: FloatArray) -> Estimates:
        return self.base | {name: theta[:, columns] for name, columns in self.slices.items()}

    def compute_value(self, theta: FloatArray) -> FloatArray:
        """The objective, or -inf where a mean is out of range."""
        estimates, total = self.unpack(theta), np.zeros(len(theta))
        for tile, sample in self.block:
            etas = self.spec.compute_linear_predictors(tile, estimates)
            cells = self.spec.build_likelihood(tile, etas, self.tables)
            terms = cells.distribution.compute_log_density(sample) if self.free[1:] else cells.compute_objective(sample)
            total = np.where(self._is_in_range(etas[LOCATION]), total + terms.sum(axis=1), -np.inf)
        if self.spec.penalty is not None:
            total -= 0.5 * (self._compute_penalty_gradient(estimates) * estimates.location).sum(axis=1)
        if self.adjustment is not None:
            total += theta @ self.adjustment
        return np.where(np.isfinite(total), total, -np.inf)

    def compute_row_scores(self, tile: Rows, etas: LinearPredictors, sample: Sample) -> list[FloatArray]:
        """Each cell's derivative in the linear predictor of each free parameter."""
        cells = self.spec.build_likelihood(tile, etas, self.tables)
        scores = cells.compute_scores(sample, self.free)
        if self.uses_pearson_equation:
            share = self.spec.residual_degrees / len(self.rows)
            scores[self.free.index(DISPERSION)] = cells.compute_pearson_terms(sample) - share
        return scores

    def compute_gradient(
        self, theta: FloatArray, visit: TileVisitor | None = None, is_shared_point: bool = False
    ) -> FloatArray:
        """The gradient, or NaN where a mean is out of range. With `is_shared_point`, all rows of `theta` are equal."""
        estimates, total = self.unpack(theta[:1] if is_shared_point else theta), np.zeros(theta.shape)
        parts = [total, *(np.zeros(theta[:, self.slices[name]].shape) for name in self.free[1:])]
        for tile, sample in self.block:
            etas = self.spec.compute_linear_predictors(tile, estimates)
            scores = self.compute_row_scores(tile, etas, sample)
            for name, score, part in zip(self.free, scores, parts, strict=True):
                tile.add_transposed(name, score, part)
            if self.spec.has_bounded_range:
                total[np.broadcast_to(~self._is_in_range(etas[LOCATION]), len(total))] = np.nan
            if visit is not None:
                visit(tile, etas, scores)
        for name, part in zip(self.free[1:], parts[1:], strict=True):
            total[:, self.slices[name]] += part
        if self.spec.penalty is not None:
            total[:, self.slices[LOCATION]] -= self._compute_penalty_gradient(estimates)
        return total if self.adjustment is None else total + self.adjustment

    def compute_derivatives(self, theta: FloatArray, visit: TileVisitor | None = None) -> tuple[FloatArray, FloatArray]:
        """The gradient, and minus its Jacobian."""
        count, samples, matrices = len(theta), iter(self.block.samples), self.rows.matrices
        designs = [name for name in self.free if name in matrices]
        # The curvature of each cell between two designs; where a constant takes part, its sum over the rows.
        weights = {(a, b): np.empty((count, len(self.rows))) for k, a in enumerate(designs) for b in designs[: k + 1]}
        widths = {name: columns.stop - columns.start for name, columns in self.slices.items()}
        pairs = [(a, b) for a in self.free for b in self.free if a not in designs or b not in designs]
        sums = {(a, b): np.zeros((count, widths[a] * widths[b])) for a, b in pairs}

        def differentiate(tile: Rows, etas: LinearPredictors, scores: list[FloatArray]) -> None:
            if visit is not None:
                visit(tile, etas, scores)
            sample = next(samples)
            for b in self.free:
                step = choose_difference_step(self.spec, b, etas[b], sample.y)
                shifted = self.compute_row_scores(tile, etas | {b: etas[b] + step}, sample)
                for a, before, after in zip(self.free, scores, shifted, strict=True):
                    if a == b == LOCATION and self.adjust_curvature:
                        curvature = (before - after) / step
                        weights[a, b][:, tile.span] = self.adjust_curvature(curvature, tile, etas[a], sample.y, before)
                    elif (a, b) in weights:
                        weights[a, b][:, tile.span] = (before - after) / step
                    elif (a, b) in sums:
                        tile.add_transposed(a if a in designs else b, (before - after) / step, sums[a, b])

        gradient, curvature = (
            self.compute_gradient(theta, differentiate),
            np.empty((count, theta.shape[1], theta.shape[1])),
        )
        for (a, b), values in sums.items():
            curvature[:, self.slices[a], self.slices[b]] = values.reshape(count, widths[a], widths[b])
        for (a, b), values in weights.items():
            gram = curvature[:, self.slices[a], self.slices[b]] = matrices[a].gram(values, matrices[b])
            if a != b:
                curvature[:, self.slices[b], self.slices[a]] = gram.mT
        self._add_penalty(curvature, self.unpack(theta))
        for name in designs if self.spec.zero_model else ():
            diagonal = np.einsum("bii->bi", curvature[:, self.slices[name], self.slices[name]])
            diagonal += self.damping * (1.0 if name == ZERO else np.abs(diagonal).max(axis=1, keepdims=True))
        return gradient, curvature

    def compute_information(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cell's expected curvature in the location, and the information matrix of its coefficients."""
        estimates, weights = self.unpack(theta), np.empty((len(theta), len(self.rows)))
        for tile in self.block.tiles:
            weights[:, tile.span] = self.spec.evaluate(tile, estimates).compute_information()
        weights[~np.isfinite(weights)] = 0  # a mean that has underflowed
        information = self.rows.matrix.gram(weights)
        self._add_penalty(information, estimates)
        return weights, information

    @cached_property
    def adjustment(self) -> FloatArray | None:
        """The constant that a bias correction adds to the gradient."""
        if not (names := [name for name in self.free if name in self.rows.score_adjustments]):
            return None
        adjustment = np.zeros(self.slices[self.free[-1]].stop)
        for name in names:
            self.rows.add_transposed(name, self.rows.score_adjustments[name][None], adjustment[None, self.slices[name]])
        return adjustment

    def _is_in_range(self, eta: FloatArray) -> BoolArray:
        low, high = self.spec.valid_range
        return np.logical_and(low == -np.inf or eta.min(axis=1) > low, high == np.inf or eta.max(axis=1) < high)

    def _compute_penalty_strength(self, estimates: Estimates) -> FloatArray:
        """The penalty is set against the unscaled deviance, so it is divided by a scale dispersion."""
        if not self.spec.family.dispersion_is_scale:
            return np.ones(1)
        etas = {name: estimates.coefficients[name] for name in self.spec.constants}
        return 1 / np.ravel(self.spec.evaluate_links(etas)[DISPERSION].value)

    def _compute_penalty_gradient(self, estimates: Estimates) -> FloatArray:
        assert self.spec.penalty is not None
        return self._compute_penalty_strength(estimates)[:, None] * (estimates.location @ self.spec.penalty)

    def _add_penalty(self, curvature: FloatArray, estimates: Estimates) -> None:
        if self.spec.penalty is not None:
            columns = self.slices[LOCATION]
            curvature[:, columns, columns] += (
                self._compute_penalty_strength(estimates)[:, None, None] * self.spec.penalty
            )


def choose_difference_step(spec: ModelSpec, name: str, eta: FloatArray, y: FloatArray) -> FloatLike:
    """A small change of a linear predictor that keeps the parameter in range."""
    if name != LOCATION:
        return _DIFFERENCE_STEP
    low, high = spec.valid_range
    if spec.link.is_log or spec.link.saturation:
        return _DIFFERENCE_STEP if high == np.inf else _DIFFERENCE_STEP * np.maximum(eta, -1)
    if low == -np.inf:
        # Means may all be 0, so under the identity link the responses give the scale.
        magnitude = np.abs(eta) + (np.abs(y) if spec.link_name == "identity" else 0.0)
        return np.asarray(_DIFFERENCE_STEP * magnitude.mean(axis=-1, keepdims=True) + 1e-150)
    return _DIFFERENCE_STEP * np.minimum(eta - low, high - eta)
