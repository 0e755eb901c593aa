"""Estimate a model with penalised terms: one response from a default start, and replicates from their parent."""

from dataclasses import replace

import numpy as np

from ...models.rows import Block, Rows
from ...models.spec import Estimates, ModelSpec
from ...numerics.arrays import FloatArray, ignore_float_errors
from ...numerics.table import Tables
from ..calibration import estimate_calibration
from ..estimation import Result
from ..fit import Fit
from ..initialization import fit_from_default_start
from .normal import NormalSolver, is_quadratic
from .solver import FIT_TOLERANCE, REPLICATE_TOLERANCE, LaplaceSolver

_MIN_SHARING_ROWS = 2_000  # from here on, replicates have about the curvature of their parent


@ignore_float_errors
def estimate_penalized(
    spec: ModelSpec, rows: Rows, y: FloatArray, tables: Tables, start: Estimates | None = None
) -> Result:
    """Fit one response. Unless the search from `start` converges, it starts from the fit without the terms."""
    if start is not None:
        estimates, converged = LaplaceSolver(spec, rows, y, start, tables).maximise(y[None], start, FIT_TOLERANCE)
        if converged[0]:
            return estimates, converged
    start = fit_from_default_start(replace(spec, terms=()), rows, Block.from_responses(rows, y[None]), tables)[0]
    start |= {term.key: np.zeros((1, term.size)) for term in spec.terms}
    solver = LaplaceSolver(spec, rows, y, start, tables)
    for factor in (1.0, 1e-3):  # at small variances the mode is unique, even if the likelihood is not concave
        variances = zip(solver.design.terms, factor * solver.default_variances, strict=True)
        start |= {term.variance_key: np.full((1, 1), variance) for term, variance in variances}
        estimates, converged = solver.maximise(y[None], start, FIT_TOLERANCE)
        if converged[0]:
            break
    return estimates, converged


class PenalizedFitter:
    """Fits blocks of responses that resemble those of `fit`."""

    def __init__(self, fit: Fit, tables: Tables) -> None:
        self._spec, self._fit, self._tables = fit.spec, fit.first_stage, tables
        solver_class = NormalSolver if is_quadratic(self._fit.spec, fit.rows) else LaplaceSolver
        self._solver = solver_class(self._fit.spec, fit.rows, fit.y, self._fit.estimates, tables)
        self._curvature = None
        if fit.y.size >= _MIN_SHARING_ROWS:
            parent = self._solver.evaluate_reference(self._fit.estimates)
            assert parent.curvature is not None
            self._curvature = self._solver.regularize(parent.curvature, parent.gradient)

    def fit_block(self, block: Block, generating: Estimates) -> Result:
        """The estimates, and which converged. `generating` has the parameters and effects of each replicate."""
        fit, y, tables = self._fit, block.join_responses(), self._tables
        estimates, converged = self._solver.maximise(y, generating, REPLICATE_TOLERANCE, self._curvature)
        for index in np.flatnonzero(~converged)[:, None]:
            retried, converged[index] = estimate_penalized(fit.spec, fit.rows, y[index[0]], tables)
            estimates = estimates.replace_replicates(index, retried if converged[index[0]] else fit.estimates)
        estimates, is_calibrated = estimate_calibration(self._spec, fit.rows, block, estimates, tables)
        return estimates, converged & is_calibrated
