"""Newton steps for a location whose linear predictor has a finite limit, as under the identity link.

Each row is a linear constraint on the step, which then solves a quadratic program. So the optimum may lie on the
limit, as a Poisson mean of 0 can. Such a row rests at a tiny distance from the limit, where its scores are finite.
"""

from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from ..families import LOCATION
from ..models.rows import Rows
from ..models.spec import ModelSpec
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.matrix import solve_positive
from ..numerics.quadratic_programs import solve_quadratic_programs
from .likelihood import Likelihood

# Distances from a limit are in units of the mean distance.
_MIN_DISTANCE, _MIN_RESOLVED_DISTANCE = 1e-10, 1e-6  # closer than the second, a difference of scores is rounding error
_MIN_AMOUNT_DISTANCE = 1e-7  # a replicate may have an amount in a resting row, with a curvature of 1 / distance^2
MAX_APPROACH = 0.8  # the fraction of its distance that a row may move in one step, if its limit is impossible
RIDGE, _RESTING_CURVATURE = 1e-3, 10.0  # of a row that may reach a limit, in units of its absolute score
_MAX_NEW_ROWS = 200
MIN_SHARED_DISTANCE = 5.0  # standard errors: a row that is closer to a limit defeats the shared steps


def choose_min_count_distance(mean_count: float) -> float:
    """With large counts, the mean of a resting row must still be negligible."""
    return _MIN_DISTANCE / min(max(mean_count, 1), 50)


@dataclass
class LinkRange:
    """The constraints of one block. Only rows that have been violated enter the programs."""

    spec: ModelSpec
    scale: float  # the mean distance of the linear predictors from the nearest limit
    min_distance: float
    limits: list[tuple[float, float]]  # each finite limit, and the sign of the direction away from it
    working_rows: IntArray = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def create(cls, likelihood: Likelihood, theta: FloatArray) -> LinkRange:
        spec, eta = likelihood.spec, _compute_eta(likelihood, theta[:1])
        limits = [
            (limit, sign) for limit, sign in zip(spec.valid_range, (1.0, -1.0), strict=True) if np.isfinite(limit)
        ]
        scale = float(np.min([np.abs(eta - limit) for limit, _ in limits], axis=0).mean())
        mean_count = np.mean([sample.y[0].mean() for sample in likelihood.block.samples]) * spec.family.discrete
        min_distance = choose_min_count_distance(float(mean_count))
        if spec.zero_model == "hurdle" and not spec.family.discrete:
            min_distance = _MIN_AMOUNT_DISTANCE
        return cls(spec, scale, min_distance, limits)

    def attach[T: Likelihood](self, likelihood: T) -> T:
        """`likelihood` with a curvature that holds at the limits."""
        return replace(likelihood, adjust_curvature=self._adjust_curvature)

    def compute_distances(self, eta: FloatArray) -> list[FloatArray]:
        return [(eta - limit) * (sign / self.scale) for limit, sign in self.limits]

    def _is_reachable(self, limit: float, y: FloatArray, size: FloatArray | None) -> BoolArray:
        """Whether the likelihood of each response `y` stays positive at `limit`."""
        spec, location = self.spec, self.spec.link(np.array([limit])).value[0]
        is_hurdle = spec.zero_model == "hurdle"
        if location == 0 and spec.family.discrete and (is_hurdle or not spec.observation.is_exact):
            return y <= 1  # given Y > 0
        if location == 1:
            return np.asarray((y == (1 if size is None else size)) | ((y == 0) & is_hurdle))
        return np.equal(y, 0) if is_hurdle or (location == 0 and spec.family.has_zero_atom) else np.zeros((), bool)

    def _adjust_curvature(
        self, curvature: FloatArray, tile: Rows, eta: FloatArray, y: FloatArray, score: FloatArray
    ) -> FloatArray:
        """The likelihood can be linear in a row that may reach a limit, so a ridge keeps the program strictly convex.

        The curvature of a resting row changes no step along the limit.
        """
        for (limit, _), distance in zip(self.limits, self.compute_distances(eta), strict=True):
            if (is_reachable := self._is_reachable(limit, y, tile.columns.get("size"))).any():
                unit = np.abs(score) * is_reachable * (1 / self.scale)
                curvature = curvature + RIDGE * unit
                is_resting = is_reachable & (distance < _MIN_RESOLVED_DISTANCE)
                curvature[is_resting] = _RESTING_CURVATURE * unit[is_resting]
        return curvature

    def compute_steps(
        self, likelihood: Likelihood, theta: FloatArray, gradient: FloatArray, curvature: FloatArray
    ) -> FloatArray:
        """Newton steps within the limits and the constants' bounds, or NaN where the curvature is not positive."""
        rows, size = likelihood.rows, likelihood.rows.columns.get("size")
        y = likelihood.block.join_responses()
        distances = self.compute_distances(_compute_eta(likelihood, theta))
        min_changes = [
            np.where(self._is_reachable(limit, y, size), self.min_distance - distance, -MAX_APPROACH * distance)
            for (limit, _), distance in zip(self.limits, distances, strict=True)
        ]
        steps, pending, tolerance = (
            np.empty(theta.shape),
            np.arange(len(theta)),
            min(self.min_distance, _MIN_DISTANCE) / 4,
        )
        while pending.size:
            normals, limits = self._list_constraints(likelihood, theta, min_changes)
            steps[pending] = solve_quadratic_programs(
                curvature[pending], gradient[pending], normals, limits[pending], tolerance
            )
            change = rows.matrix.times(np.nan_to_num(steps[pending, likelihood.slices[LOCATION]]) / self.scale)
            gaps = reduce(
                np.maximum,
                (low[pending] - sign * change for low, (_, sign) in zip(min_changes, self.limits, strict=True)),
            )
            gaps[:, self.working_rows] = 0
            pending, worst_gaps = pending[gaps.max(axis=1) > tolerance], gaps.max(axis=0)
            violated = np.flatnonzero(worst_gaps > tolerance)
            self.working_rows = np.union1d(
                self.working_rows, violated[np.argsort(-worst_gaps[violated])[:_MAX_NEW_ROWS]]
            )
        return steps

    def _list_constraints(
        self, likelihood: Likelihood, theta: FloatArray, min_changes: list[FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        size, (low, high) = theta.shape[1], likelihood.bounds
        design = np.zeros((self.working_rows.size, size))
        design[:, likelihood.slices[LOCATION]] = likelihood.rows.matrix.get_dense_rows(self.working_rows) / self.scale
        identity, constants = np.eye(low.size, size, size - low.size), theta[:, size - low.size :]
        normals = np.vstack([*(sign * design for _, sign in self.limits), identity, -identity])
        limits = np.hstack(
            [*(change[:, self.working_rows] for change in min_changes), low - constants, constants - high]
        )
        return normals, limits


def compute_limit_distances(spec: ModelSpec, rows: Rows, eta: FloatArray, information: FloatArray) -> FloatArray:
    """The distance of each row's linear predictor `eta` from the nearest limit, in standard errors."""
    distances = np.minimum(eta - spec.valid_range[0], spec.valid_range[1] - eta)
    # The information of a row at a limit is unbounded, but does not keep a replicate's estimate there.
    weights = np.minimum(information, 10 * np.median(information)) if spec.is_edge_reachable else information
    curvature = rows.matrix.gram(weights[None])[0]
    variances = rows.matrix.quadratic_forms(solve_positive(curvature, np.eye(len(curvature))))
    return np.asarray(np.nan_to_num(distances / np.sqrt(variances)))


def _compute_eta(likelihood: Likelihood, theta: FloatArray) -> FloatArray:
    return likelihood.rows.compute_linear_predictor(LOCATION, theta[:, likelihood.slices[LOCATION]])
