"""The distribution of rows with a level that the fit never saw: its effect is integrated out.

The quadrature is the trapezoid rule, which converges exponentially for these integrands. Unlike Gauss-Hermite nodes,
its spacing can follow the width of the conditional distribution, which may be far smaller than the effect's.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from scipy import special

from ..distributions import Distribution
from ..distributions.mixture import Mixture
from ..distributions.zero_mixture import ZeroMixture
from ..families import LOCATION
from ..numerics.arrays import FloatArray, FloatLike
from .links import Link
from .terms import PenalizedTerm, TermDesign

type Shifts = Mapping[str, FloatArray]  # of linear predictors, by parameter

_RADIUS = 9.0  # in standard deviations; the probability beyond it is 1e-19
_MAX_SPACING = 0.7  # in standard deviations of the integrand
_MAX_LOG_SPACING = 0.35  # on a log or logit scale, where the integrand is analytic only in a strip
_MAX_NODES = 1001  # for one parameter
_MAX_JOINT_NODES = 201  # for each of two


def compute_new_level_deviations(
    terms: Sequence[PenalizedTerm], designs: Mapping[str, TermDesign], coefficients: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """Each cell's standard deviation of the sum of its unknown effects, for each parameter that has any."""
    variances: dict[str, FloatArray] = {}
    for term in terms:
        if term.is_group and (is_new := designs[term.key] >= coefficients[term.key].shape[1]).any():
            variances[term.parameter] = variances.get(term.parameter, 0.0) + coefficients[term.variance_key] * is_new
    return {name: np.sqrt(values) for name, values in variances.items() if values.any()}


def _create_nodes(
    deviation: FloatLike, is_log: bool, precision: float = 0.0, max_count: int = _MAX_NODES
) -> FloatArray:
    """Standard normal nodes. `precision` is the greatest conditional information, per variance of the effect."""
    largest = float(np.max(deviation))
    spacing = min(_MAX_SPACING / np.sqrt(1 + precision), _MAX_LOG_SPACING / largest if is_log else np.inf)
    radius = _RADIUS + is_log * min(2 * largest, _RADIUS)  # the integrand of a moment peaks away from 0
    return np.linspace(-radius, radius, min(2 * int(np.ceil(radius / spacing)) + 1, max_count))


def integrate_effects(
    deviations: Shifts,
    has_log_location: bool,
    build_distribution: Callable[[Shifts], Distribution],
    compute_information: Callable[[Shifts], FloatArray],
) -> Distribution:
    """Mix over independent effects with `deviations`. Of a model of the zeros, only the component is mixed."""
    grids, max_count = {}, _MAX_NODES if len(deviations) == 1 else _MAX_JOINT_NODES
    for name, deviation in deviations.items():
        if name != LOCATION:
            grids[name] = _create_nodes(deviation, True, float(np.max(deviation)) ** 2, max_count)
            continue
        others = {other: -2 * values for other, values in deviations.items()}  # a small dispersion is the narrow case
        precisions = np.array([compute_information(others | {name: z * deviation}) * deviation**2 for z in (-3, 0, 3)])
        precision = float(precisions[np.isfinite(precisions)].max(initial=0.0))
        grids[name] = _create_nodes(deviation, has_log_location, precision, max_count)
    radius = max(grid[-1] for grid in grids.values())
    nodes = np.array([node for node in product(*grids.values()) if np.linalg.norm(node) <= radius])
    log_weights = special.log_softmax(-0.5 * np.square(nodes).sum(axis=1)).tolist()
    parts = [build_distribution({name: z * deviations[name] for name, z in zip(grids, n, strict=True)}) for n in nodes]
    if not isinstance(first := parts[0], ZeroMixture):
        return Mixture.from_components(parts, log_weights)
    components = [part.component for part in parts if isinstance(part, ZeroMixture)]
    return first.with_component(Mixture.from_components(components, log_weights))


def integrate_zero_effects(
    mixture: ZeroMixture, eta: FloatArray, deviation: FloatArray, link: type[Link]
) -> ZeroMixture:
    """The effects of the zeros are independent of the others, so they only average the probability of a zero."""
    nodes, weights = _create_nodes(deviation, True), np.zeros((2, *np.broadcast_shapes(eta.shape, deviation.shape)))
    for z, weight in zip(nodes, special.softmax(-0.5 * nodes**2), strict=True):
        probability = link(eta + z * deviation)
        weights += weight * np.array([probability.value, probability.complement])
    return mixture.from_weights(weights[0], weights[1], mixture.component)
