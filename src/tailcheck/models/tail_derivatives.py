"""Derivatives of any family's tails in its linear predictors, from differences of the tails alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..distributions import Distribution
from ..distributions.edge_scores import Edges, compute_edge_scores
from ..distributions.gaussian import TransformedNormal
from ..distributions.power_variance import PowerVariance
from ..families import DISPERSION, LOCATION, Family
from ..families.base import ParameterValue
from ..families.generalized_f import GeneralizedFFamily
from ..families.normal import GaussianFamily
from ..families.power_variance import PowerVarianceFamily
from ..numerics.arrays import FloatArray, FloatLike, IntArray
from ..numerics.jit import log1mexp
from ..numerics.normal_intervals import compute_normal_hazard
from .links import Link, ShiftedLog

# Central differences as (multiple of the step, weight). They are good to about 1e-9 and 1e-11.
_SHORT_STEP, _SHORT_STENCIL = 5e-5, ((1, 1 / 2), (-1, -1 / 2))
_LONG_STEP, _LONG_STENCIL = 1e-3, ((1, 2 / 3), (-1, -2 / 3), (2, -1 / 12), (-2, 1 / 12))
_MAX_LONG_STENCIL_CELLS = 200  # beyond this, the extra evaluations cost more than the calls from Python


def select_cells(family: Family, columns: IntArray) -> Family:
    """The likelihood of the rows `columns[b]` of each replicate b. Constants stay one per replicate."""

    def take(values: FloatArray) -> FloatArray:
        if np.shape(values)[-1:] in ((), (1,)):
            return values
        return values.ravel()[columns] if values.size == values.shape[-1] else np.take_along_axis(values, columns, 1)

    values = {
        name: _move_link(value, take(value.eta)) if np.shape(value.eta)[-1:] not in ((), (1,)) else value
        for name, value in family.values.items()
    }
    arrays = {name: take(array) for name, array in vars(family.scales).items() if isinstance(array, np.ndarray)}
    return type(family)(values, replace(family.scales, **arrays), family.tables)  # type: ignore[arg-type]


def differentiate_upper_tail(family: Family, edges: Edges, names: Sequence[str]) -> list[FloatArray]:
    """The derivative of log P(Y > edge) in the linear predictor of each of `names`."""
    distribution = family.distribution
    is_inside = True if edges.offset is None else edges.offset == 0
    if distribution.discrete or (edges.is_at_atom is not None and not np.any(is_inside)):
        return _differentiate(family, lambda moved: _compute_log_upper_tail(moved, edges), names)
    if isinstance(distribution, PowerVariance) and _has_slope_tables(family, edges):
        slopes = _apply_chain_rule(family, distribution.differentiate_log_upper_tail(edges.sample), names)
        return slopes if edges.offset is None else [np.where(is_inside, slope, 0.0) for slope in slopes]
    scores, slopes = differentiate_edge_scores(family, edges, names)
    hazard = compute_normal_hazard(scores)
    np.negative(hazard, out=hazard)
    return [hazard * slope for slope in slopes]


def differentiate_edge_scores(
    family: Family, edges: Edges, names: Sequence[str]
) -> tuple[FloatArray, list[FloatArray]]:
    """The normal scores of the edges, and their derivatives in the linear predictor of each of `names`."""
    distribution = family.distribution
    if isinstance(distribution, PowerVariance) and _has_slope_tables(family, edges):
        scores, *slopes = distribution.differentiate_normal_scores(edges.sample)
        return edges.shift_placeholders(scores), _apply_chain_rule(family, slopes, names)
    if isinstance(family, GeneralizedFFamily) and (result := family.differentiate_normal_scores(edges.sample, names)):
        return edges.shift_placeholders(result[0]), result[1]
    inside = edges if edges.is_at_atom is not None else Edges(edges.sample, None, None)
    if isinstance(distribution, TransformedNormal) and _is_location_scale(family):
        scores = distribution.standardize(edges.sample)
        by_name = {LOCATION: lambda: -_get_normal_slope(family, distribution), DISPERSION: lambda: -0.5 * scores}
        return edges.shift_placeholders(scores), [by_name[name]() for name in names]
    # Where the dispersion is the scale of log Y, its derivative follows from the location's.
    is_derived = isinstance(family, GeneralizedFFamily) and tuple(names[:2]) == (LOCATION, DISPERSION)
    differenced = [name for name in names if not (is_derived and name == DISPERSION)]
    slopes = _differentiate(family, lambda moved: compute_edge_scores(moved, inside), differenced)
    slopes = [slope if np.abs(slope).max() < 1e50 else np.where(np.abs(slope) < 1e50, slope, 0.0) for slope in slopes]
    if is_derived:
        slopes.insert(1, slopes[0] * (edges.sample.log - family.values[LOCATION].eta))
    return compute_edge_scores(distribution, edges), slopes


def _is_location_scale(family: Family) -> bool:
    """A weight makes the lognormal family's location depend on its dispersion."""
    return isinstance(family, GaussianFamily) or family.scales.weights is None


def _get_normal_slope(family: Family, distribution: TransformedNormal) -> FloatArray:
    slope = family.mean_slope if isinstance(family, GaussianFamily) else 1.0
    return np.asarray(slope / np.sqrt(distribution.dispersion))


def _compute_log_upper_tail(distribution: Distribution, edges: Edges) -> FloatArray:
    if not distribution.discrete:
        assert distribution.log_zero_probability is not None and edges.is_at_atom is not None
        return np.where(edges.is_at_atom, log1mexp(distribution.log_zero_probability), 0.0)
    tails = distribution.evaluate_log_tails(edges.sample.y)[1]
    return tails if edges.offset is None else np.where(edges.offset == 0, tails, 0.0)


def _has_slope_tables(family: Family, edges: Edges) -> bool:
    return isinstance(family, PowerVarianceFamily) and np.ndim(family.power) == 0 and edges.is_at_atom is None


def _apply_chain_rule(family: Family, slopes: Sequence[FloatArray], names: Sequence[str]) -> list[FloatArray]:
    """From derivatives in log(y / mean) and in the log relative variance, which is that in the log dispersion."""
    assert isinstance(family, PowerVarianceFamily)
    by_log_ratio, by_log_spread = slopes
    if names[0] != LOCATION:
        return [by_log_spread]
    by_location = -by_log_ratio if family.power == 2 else (family.power - 2) * by_log_spread - by_log_ratio
    if not (location := family.values[LOCATION]).is_log:
        by_location *= location.slope / location.value
    return [by_location, by_log_spread][: len(names)]


def _differentiate(
    family: Family, evaluate: Callable[[Distribution], FloatArray], names: Sequence[str]
) -> list[FloatArray]:
    is_small = family.values[LOCATION].eta.size <= _MAX_LONG_STENCIL_CELLS
    relative_step, stencil = (_LONG_STEP, _LONG_STENCIL) if is_small else (_SHORT_STEP, _SHORT_STENCIL)
    slopes = []
    for name in names:
        value = family.values[name]
        step, center = relative_step * (_get_location_scale(family) if name == LOCATION else 1.0), value.eta
        if isinstance(value, ShiftedLog):  # the parameter must not become negative
            center = np.maximum(center, stencil[-2][0] * step)
        elif parameter := next((p for p in family.parameters if p.name == name and p.link == "identity"), None):
            center = np.maximum(center, parameter.bounds[0] + stencil[-2][0] * step)  # it may be undefined below
        total = np.zeros(())
        for multiple, weight in stencil:
            values = {**family.values, name: _move_link(value, center + multiple * step)}
            total = total + evaluate(type(family)(values, family.scales, family.tables).distribution) * (weight / step)
        slopes.append(total)
    return slopes


def _get_location_scale(family: Family) -> FloatLike:
    """A change of the linear predictor over which the tails are smooth and the mean stays in range."""
    location = family.values[LOCATION]
    if location.is_log or getattr(location, "saturation", None):
        return 1.0
    if family.locations.low < 0:
        return np.asarray(1 / np.sqrt(family.compute_information()))
    distance = np.minimum(location.value, location.complement) if family.locations.high == 1 else location.value
    return np.abs(distance / location.slope)


def _move_link(value: ParameterValue, eta: FloatArray) -> Link:
    assert isinstance(value, Link)
    return value.evaluate_at(eta)
