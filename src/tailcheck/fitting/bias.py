"""Correct the maximum-likelihood dispersion for the location's coefficients having been estimated.

Cox and Reid's adjusted likelihood adds to each row's score a term in its leverage. With those terms held fixed the
solver maximises it like any other likelihood, and they are updated until they settle.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..families import DISPERSION
from ..models.rows import Block
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..numerics.table import Tables
from .estimation import build_likelihood, complete_dispersion, estimate_parameters
from .fit import Fit

_DIFFERENCE_STEP = 1e-5
_MAX_ITERATIONS = 12
_MIN_EXACT_LEVERAGE = 0.2  # below this, a family's exact terms do not differ from the general ones
_TOLERANCE = 0.05  # the squared length of the last update, in standard errors


@dataclass(frozen=True)
class BiasCorrection:
    fit: Fit
    size: float  # in standard errors


def may_need_correction(fit: Fit) -> bool:
    """A constant's correction is about coefficients / sqrt(2 * rows) standard errors."""
    if DISPERSION not in fit.spec.estimated or fit.spec.terms:
        return False
    return DISPERSION in fit.rows.matrices or fit.rows.matrix.columns**2 > 0.2 * int(np.count_nonzero(fit.y))


@ignore_float_errors
def correct_bias(fit: Fit, tables: Tables) -> BiasCorrection | None:
    """The corrected version of a fit with an estimated dispersion, or None if that does not converge.

    It is also None if the positive responses are no more than the coefficients. The adjustment then outweighs the
    likelihood, and raises the dispersion until the model expects no positive response at all.
    """
    if fit.spec.family.has_zero_atom and np.count_nonzero(fit.y) < fit.leverage.sum() + 0.5:
        return None
    spec, current, samples = replace(fit.spec, estimator="auto"), fit, fit.block.samples
    for _ in range(_MAX_ITERATIONS):
        rows = replace(fit.rows, score_adjustments=_compute_adjustments(current, fit.leverage, tables))
        block = Block(rows.split_into_tiles(1), samples)
        likelihood = build_likelihood(spec, rows, block, current.estimates, tables)
        if likelihood.free[1:]:
            estimates, converged = estimate_parameters(spec, rows, block, current.estimates, tables)
        else:
            estimates, converged = complete_dispersion(likelihood, np.ones(1, bool))
        if not converged[0]:
            return None
        previous, current = current, replace(fit, spec=spec, estimates=estimates, rows=rows)
        if _measure_squared_change(previous, current) < _TOLERANCE:
            break
    return BiasCorrection(current, float(np.sqrt(_measure_squared_change(fit, current))))


def _measure_squared_change(before: Fit, after: Fit) -> float:
    """The estimates move by the inverse information times the added score, so their product is a squared z."""
    total = 0.0
    for name, adjustment in after.rows.score_adjustments.items():
        change = after.estimates.coefficients[name] - before.estimates.coefficients[name]
        added = adjustment - before.rows.score_adjustments.get(name, 0.0)
        total += float(np.sum(added * after.rows.compute_linear_predictor(name, change)))
    return abs(total)


def _compute_adjustments(fit: Fit, leverage: FloatArray, tables: Tables) -> dict[str, FloatArray]:
    spec, rows = fit.spec, fit.rows
    etas, names = (
        spec.compute_linear_predictors(rows, fit.estimates),
        [name for name in spec.estimated[1:] if name != ZERO],
    )
    terms = None
    if spec.observation.is_exact and spec.zero_model != "inflated" and leverage.max() > _MIN_EXACT_LEVERAGE:
        family = spec.build_family(rows, spec.evaluate_links(etas), tables)
        terms = family.compute_conditional_adjustments(leverage, names)
    if terms is None:
        shifted = etas | {DISPERSION: etas[DISPERSION] + _DIFFERENCE_STEP}
        before, after = (spec.build_likelihood(rows, point, tables).compute_information() for point in (etas, shifted))
        names, terms = [DISPERSION], [-0.5 * leverage * np.log(after / before) / _DIFFERENCE_STEP]
    is_informative = (leverage > 0) & ~(fit.is_at_limit & (fit.y == 0))
    return {name: np.where(is_informative, term.reshape(-1), 0.0) for name, term in zip(names, terms, strict=True)}
