"""The parameter estimates of refitted replicates: all that the interval of a predicted figure needs."""

from dataclasses import dataclass

import numpy as np

from ..errors import FitError
from ..fitting.boundary_levels import BoundaryLevels, summarize_boundary_levels
from ..fitting.fit import Fit
from ..models.spec import Estimates
from ..numerics.arrays import IntArray, ignore_float_errors
from ..numerics.streams import draw_replicate_keys
from .execution import limit_blas_threads, run_blocks
from .schemes import RefitBootstrap

_MIN_REPLICATES, _MAX_REPLICATES = 99, 399
# A fit past either limit gets fewer replicates, down to the minimum.
_MAX_CELLS = 50_000_000  # rows times replicates
_MAX_STORED_VALUES = 100_000  # coefficients times replicates
_MAX_CALIBRATED_VALUES = 10_000  # the second stage adds about 45 values, and its file should stay under 100 kB
_SEED = 0


@dataclass(frozen=True, eq=False)
class ReplicateEstimates:
    """It holds no row of the data."""

    generating: Estimates  # that the replicates were drawn from
    refitted: Estimates  # a row per replicate that converged
    failed_count: int
    boundary_levels: BoundaryLevels


@dataclass(frozen=True)
class _RefitJob:
    scheme: RefitBootstrap

    @ignore_float_errors
    def simulate(self, keys: IntArray, curve_count: int) -> Estimates:
        replicates = self.scheme.simulate_block(keys)
        estimates, generating, fit = replicates.estimates, replicates.generating, self.scheme.fit
        assert estimates is not None
        for term in fit.spec.groups:  # a replicate has other effects than the data, so only their errors carry over
            assert generating is not None
            errors = estimates.coefficients[term.key] - generating.coefficients[term.key]
            estimates |= {term.key: fit.estimates.coefficients[term.key] + errors}
        return estimates[replicates.converged]


@ignore_float_errors
def simulate_estimates(fit: Fit, factors: list[IntArray]) -> ReplicateEstimates:
    """Refit replicates of `fit`, with a fixed seed. A model that cannot be refitted has only failures."""
    coefficient_count = sum(values.size for values in fit.estimates.coefficients.values())
    max_values = _MAX_STORED_VALUES if fit.spec.calibration is None else _MAX_CALIBRATED_VALUES
    count = min(_MAX_CELLS // fit.y.size, max_values // coefficient_count, _MAX_REPLICATES)
    count = max(count, _MIN_REPLICATES)
    levels, empty = summarize_boundary_levels(fit), fit.estimates.repeat(0)
    try:
        with limit_blas_threads():
            scheme = RefitBootstrap(fit, factors)
            scheme.prepare(count)
            keys = draw_replicate_keys(np.random.default_rng(_SEED), count)
            blocks = run_blocks(_RefitJob(scheme), keys, scheme.simulated_rows, scheme.block_size, 0, None, None)
    except FitError:
        return ReplicateEstimates(fit.estimates, empty, count, levels)
    names = [name for name in empty.coefficients if name not in {term.score_key for term in fit.spec.terms}]
    refitted = Estimates({name: np.vstack([block.coefficients[name] for block in blocks]) for name in names})
    generating, refitted = (_to_whole_basis(fit, estimates) for estimates in (scheme.generating_estimates, refitted))
    return ReplicateEstimates(generating, refitted, count - len(refitted), levels)


def _to_whole_basis(fit: Fit, estimates: Estimates) -> Estimates:
    """From the coefficients of the fit without its boundary rows to those of `fit`."""
    (interior, bases), coefficients = fit.interior, {}
    for name, basis in bases.items():
        changes = estimates.coefficients[name] - interior.estimates.coefficients[name]
        coefficients[name] = np.repeat(fit.estimates.coefficients[name], len(estimates), axis=0)
        coefficients[name][:, basis.kept] += basis.to_coefficients(changes.T).T
    return estimates | coefficients
