"""A confidence limit for rows whose estimate is on a boundary, such as those of a level with no claims.

Every replicate of such a level has no claims either, so replicates show no error. The limit is instead the location
at which the level's fitted rows would have had no event with a given probability: the exact Poisson limit.
"""

from dataclasses import dataclass

import numpy as np

from ..distributions import Distribution
from ..families import LOCATION
from ..models.fitted import FittedModel
from ..models.rows import Rows
from ..models.zeros import ZERO
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from .fit import Fit

_KEY_TOLERANCE = 1e-9
_SEARCH_WIDTH = 4096.0  # of the linear predictor
_BISECTION_COUNT = 50


@dataclass(frozen=True, eq=False)
class BoundaryLevels:
    """A level's key is its rows' coordinate along the fit's unbounded direction."""

    keys: FloatArray
    event_rates: FloatArray  # the total over each level's fitted rows, at the finite estimates


@ignore_float_errors
def summarize_boundary_levels(fit: Fit) -> BoundaryLevels:
    """There are no levels where a continuous predictor separates the responses, as each row has its own key."""
    if fit.boundary.any():
        rows = fit.rows[fit.boundary]
        keys = fit.project_onto_unbounded(rows)
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-np.inf) > _KEY_TOLERANCE)
        if starts.size < sum(matrix.columns for matrix in rows.matrices.values()):
            rates = _compute_event_rates(fit.build_clipped_distribution(rows))
            return BoundaryLevels(keys[order][starts], np.add.reduceat(rates[order], starts))
    return BoundaryLevels(np.empty(0), np.empty(0))


def find_unbounded_rows(fitted: FittedModel, rows: Rows) -> BoolArray:
    """Rows whose location the informative fitted rows do not determine."""
    if fitted.unbounded_direction is None:
        return np.zeros(len(rows), bool)
    return np.abs(fitted.project_onto_unbounded(rows)) > _KEY_TOLERANCE


@ignore_float_errors
def build_limit_distribution(
    fitted: FittedModel, levels: BoundaryLevels, rows: Rows, tail_probability: float
) -> tuple[Distribution, BoolArray]:
    """The distribution of unbounded `rows` at the confidence limit, and which of them have such a limit."""
    spec, etas = fitted.spec, fitted.spec.compute_linear_predictors(rows, fitted.estimates)
    is_member = np.abs(fitted.project_onto_unbounded(rows)[:, None] - levels.keys) <= _KEY_TOLERANCE
    shares = _compute_event_rates(fitted.build_clipped_distribution(rows)) / (is_member @ levels.event_rates)
    target_rates = -np.log(tail_probability) * shares
    is_upper_end = (
        (spec.link(etas[LOCATION]).value > 0.5) & (spec.family.locations.high == 1) & (spec.zero_model is None)
    )
    name = ZERO if spec.zero_model == "hurdle" else LOCATION  # the parameter that makes the rows certain

    def build_distribution(eta: FloatArray) -> Distribution:
        moved = {name: np.clip(eta, *spec.valid_range) if name == LOCATION else eta}
        return spec.build_distribution_at(rows, etas | moved, fitted.estimates)

    near = etas[name]
    far = near + np.where(is_upper_end | (name == ZERO), -_SEARCH_WIDTH, _SEARCH_WIDTH)
    for _ in range(_BISECTION_COUNT):
        middle = (near + far) / 2
        is_below = _compute_event_rates(build_distribution(middle), is_upper_end) < target_rates
        near, far = np.where(is_below, middle, near), np.where(is_below, far, middle)
    distribution = build_distribution(near)
    return distribution, np.abs(_compute_event_rates(distribution, is_upper_end) / target_rates - 1) < 1e-3


def _compute_event_rates(distribution: Distribution, is_upper_end: BoolArray | None = None) -> FloatArray:
    """-log P(Y is at the end of its support), for one replicate. By default the end is the nearer one."""
    log_zero = distribution.log_zero_probability
    rates = np.full(distribution.shape, np.inf) if log_zero is None else -log_zero
    if distribution.discrete:
        least = np.full(distribution.shape, distribution.support.low)
        rates = -distribution.evaluate_log_tails(least)[0]
        if np.isfinite(distribution.upper_bound).all():
            upper_rates = -distribution.evaluate_log_tails(np.subtract(distribution.upper_bound, 1.0))[1]
            rates = np.where(upper_rates < rates if is_upper_end is None else is_upper_end, upper_rates, rates)
    return np.asarray(rates[0])
