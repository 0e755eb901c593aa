"""Estimate every parameter for a block of responses, from a given start."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..distributions.sample import Sample
from ..families import DISPERSION, LOCATION
from ..families.base import RowLikelihood
from ..models.rows import Block, Rows
from ..models.spec import Estimates, ModelSpec
from ..numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from ..numerics.roots import find_roots
from ..numerics.table import EXACT, Tables
from .joint_likelihood import JointLikelihood
from .likelihood import Likelihood
from .local_likelihood import LocalLikelihood
from .patch_likelihood import PatchLikelihood
from .shared_steps import SharedCurvature, take_shared_steps
from .solver import maximise

type Result = tuple[Estimates, BoolArray]  # and which replicates converged


def build_likelihood(spec: ModelSpec, rows: Rows, block: Block, start: Estimates, tables: Tables) -> Likelihood:
    """A lone dispersion is left to `complete_dispersion` if it is separable, or has Pearson's equation."""
    is_deferred = spec.estimated == (LOCATION, DISPERSION) and (
        spec.estimator == "pearson" or spec.is_dispersion_separable(rows)
    )
    return Likelihood(spec, rows, block, start, tables, (LOCATION,) if is_deferred else spec.estimated)


@ignore_float_errors
def estimate_parameters(
    spec: ModelSpec, rows: Rows, block: Block, start: Estimates, tables: Tables, shared: SharedCurvature | None = None
) -> Result:
    likelihood = build_likelihood(spec, rows, block, start, tables)
    theta, converged, local = likelihood.pack(start), np.zeros(len(start), bool), None
    if shared is not None and shared.expansion is not None and (local := shared.expansion.bind(block)):
        converged = take_shared_steps(local, theta, shared) & local.expansion.is_accurate(theta)
    if (pending := np.flatnonzero(~converged)).size:
        theta[pending], converged[pending] = maximise(likelihood.select_replicates(pending), theta[pending], shared)
    return complete_dispersion(replace(likelihood, base=likelihood.unpack(theta)), converged, shared, local)


def complete_dispersion(
    likelihood: Likelihood,
    converged: BoolArray,
    shared: SharedCurvature | None = None,
    local: LocalLikelihood | JointLikelihood | PatchLikelihood | None = None,
) -> Result:
    """Add a dispersion that maximising `likelihood` did not settle to the maximisers, which are its `base`."""
    spec, rows, block, estimates = likelihood.spec, likelihood.rows, likelihood.block, likelihood.base
    if DISPERSION not in spec.estimated or (DISPERSION in likelihood.free and spec.estimator != "pearson"):
        return estimates, converged
    if not spec.is_dispersion_separable(rows):
        estimates, is_solved = _solve_pearson(likelihood, None if likelihood.free[1:] else shared)
        return estimates, converged & is_solved
    if spec.estimator == "pearson":
        change = np.log(sum_pearson_terms(spec, block, estimates) / spec.residual_degrees)
    else:
        constants = spec.evaluate_links({DISPERSION: estimates.coefficients[DISPERSION]})
        adjustment = float(np.sum(rows.score_adjustments.get(DISPERSION, 0.0)))
        family = spec.build_family(rows, constants, likelihood.tables)
        deviance, pending = np.empty(len(block)), np.arange(len(block))
        if isinstance(local, LocalLikelihood):
            deviance = local.sum_deviance(estimates.location)
            pending = pending[~local.expansion.is_accurate(estimates.location)]
        if pending.size:
            deviance[pending] = sum_deviance(spec, block.select_replicates(pending), estimates[pending])
        change = family.solve_dispersion(deviance, block.samples, adjustment)
    return shift_dispersion(estimates, change), converged & np.isfinite(change)


def shift_dispersion(estimates: Estimates, change: FloatArray) -> Estimates:
    return estimates | {DISPERSION: estimates.coefficients[DISPERSION] + change[:, None]}


def _sum_terms(
    spec: ModelSpec, block: Block, estimates: Estimates, tables: Tables,
    compute_terms: Callable[[RowLikelihood, Sample], FloatArray],
) -> FloatArray:  # fmt: skip
    sums = [compute_terms(spec.evaluate(tile, estimates, tables), sample).sum(axis=1) for tile, sample in block]
    return np.asarray(np.sum(sums, axis=0))


def sum_log_likelihood(spec: ModelSpec, block: Block, estimates: Estimates, tables: Tables) -> FloatArray:
    return _sum_terms(spec, block, estimates, tables, lambda cells, y: cells.distribution.compute_log_density(y))


def sum_deviance(spec: ModelSpec, block: Block, estimates: Estimates) -> FloatArray:
    return _sum_terms(spec, block, estimates, EXACT, lambda cells, y: cells.distribution.compute_deviance(y))


def sum_objective(spec: ModelSpec, block: Block, estimates: Estimates) -> FloatArray:
    return _sum_terms(spec, block, estimates, EXACT, lambda cells, y: cells.compute_objective(y))


def sum_pearson_terms(spec: ModelSpec, block: Block, estimates: Estimates) -> FloatArray:
    return _sum_terms(spec, block, estimates, EXACT, lambda cells, y: cells.compute_pearson_terms(y))


def _solve_pearson(likelihood: Likelihood, shared: SharedCurvature | None) -> Result:
    """Make Pearson's statistic equal its degrees of freedom, refitting the location at each trial dispersion."""
    spec, estimates = likelihood.spec, likelihood.base[np.arange(len(likelihood.base))]
    converged, dispersion = np.ones(len(estimates), bool), estimates.coefficients[DISPERSION]

    def compute_error(eta: FloatArray, indices: IntArray) -> FloatArray:
        dispersion[indices, 0] = eta
        subset = replace(likelihood.select_replicates(indices), base=estimates[indices], free=(LOCATION,))
        estimates.location[indices], converged[indices] = maximise(subset, estimates.location[indices], shared)
        return np.log(spec.residual_degrees / sum_pearson_terms(spec, subset.block, estimates[indices]))

    start, (low, high) = dispersion[:, 0].copy(), spec.predictors[DISPERSION].bounds
    limits = np.maximum(low, start - 25), np.minimum(high, start + 25)
    roots = find_roots(compute_error, start, 1.0, limits, 1e-8, on_failure="nan")
    return estimates, converged & np.isfinite(roots)
