"""Intervals for observed over expected that hold when the model is wrong.

Replicates assume that the model is right, so they cannot serve. Instead each row's influence is added up:
on the count, and through the fit on the thresholds and the expectation (a sandwich).
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..distributions import Distribution
from ..distributions.sample import Sample
from ..fitting.covariance import compute_influence
from ..fitting.likelihood import Likelihood, choose_difference_step
from ..models.rows import Rows
from ..numerics import elementary
from ..numerics.arrays import FloatArray, ignore_float_errors
from .clusters import compute_design_effect
from .exceedances import ExceedanceEvents, Quantile, Threshold

# From a tile's distribution and its span among the checked rows to an array of shape (quantities, points, rows).
# The distribution has a replicate for each of several points in the space of the parameters.
type RowTerms = Callable[[Distribution, slice], FloatArray]

_STEP_FACTOR = 100  # these terms come from tables, so their differences need a longer step than the scores'
_KERNEL_RADIUS = 6.5  # bandwidths, beyond which the normal density is below 1e-9
_MIN_SANDWICH_COUNT = 100  # with fewer exceedances the sandwich is too noisy to undercut the count's own interval


@ignore_float_errors
def compute_ratio_intervals(
    scheme: BootstrapScheme, thresholds: list[Threshold], events: list[ExceedanceEvents], confidence: float
) -> list[tuple[float, float]]:
    intervals = [event.ratio_interval(confidence) for event in events]
    if not isinstance(scheme, RefitBootstrap) or not thresholds:
        return intervals
    counts = np.array([event.is_exceeded.sum() for event in events])
    ratios = counts / np.maximum([event.probabilities.sum() for event in events], 1e-300)
    residuals = [event.is_exceeded - ratio * event.probabilities for event, ratio in zip(events, ratios, strict=True)]
    if not has_row_influences(scheme):
        level = (
            2 * special.ndtr(np.sqrt(compute_calibration_inflation(scheme)) * special.ndtri((1 + confidence) / 2)) - 1
        )
        effects = (compute_design_effect(scheme, values) for values in residuals)
        return [event.ratio_interval(level, effect) for event, effect in zip(events, effects, strict=True)]
    y, bandwidths = scheme.y[scheme.checked], np.clip((counts + 1) ** (-1 / 3), 0.05, 0.4)

    def compute_terms(distribution: Distribution, span: slice) -> FloatArray:
        """The parts of observed - ratio * expected that move with the fit."""
        shape = (1 + len(scheme.estimating_equations.free), y[span].size)
        result, score = np.empty((len(events), *shape)), np.empty(0)
        if any(event.values is None for event in events):
            scores = distribution.compute_pit_interval(Sample(y[None, span].repeat(shape[0], 0)), np.empty(0)).score
            assert scores is not None
            score = np.fmax(scores, -40.0)
        log_zero = distribution.log_zero_probability if score.size else None
        positive_probability = None if log_zero is None else -elementary.expm1(log_zero)
        for k, (threshold, event) in enumerate(zip(thresholds, events, strict=True)):
            if event.values is not None:
                result[k] = -ratios[k] * distribution.compute_exceedance_probability(event.values[None, span])
            elif isinstance(threshold, Quantile):
                # The threshold moves with the fit, past the rows that a kernel finds near it.
                distances = (score - special.ndtri(threshold.level)) / bandwidths[k]
                # Far from it the kernel is flat, and only differences between the points matter.
                (near,) = (np.abs(distances[0]) < _KERNEL_RADIUS).nonzero()
                result[k] = 0
                result[k][:, near] = special.ndtr(distances.take(near, axis=1))
                if positive_probability is not None:
                    result[k] -= ratios[k] * np.minimum(positive_probability, 1 - threshold.level)
        return result

    errors = np.sqrt([values @ values for values in iterate_influences(scheme, residuals, compute_terms)])
    factors = np.exp(np.minimum(special.ndtri((1 + confidence) / 2) * errors / counts, 50))
    for k in np.flatnonzero((counts > 0) & np.isfinite(factors * ratios)).tolist():
        low, high = float(ratios[k] / factors[k]), float(ratios[k] * factors[k])
        is_few = min(counts[k], y.size - counts[k]) < _MIN_SANDWICH_COUNT
        intervals[k] = (min(low, intervals[k][0]), max(high, intervals[k][1])) if is_few else (low, high)
    return intervals


def compute_calibration_inflation(scheme: BootstrapScheme) -> float:
    """The factor by which estimating a calibrated model multiplies the variance of a total over the checked rows.

    The second stage has no estimating equations. It is about as noisy as the total in its own rows would be.
    """
    assert scheme.fit is not None
    return 1 + scheme.held_out * scheme.y.size / scheme.fit.y.size


def has_row_influences(scheme: RefitBootstrap) -> bool:
    """Whether `iterate_influences` applies: it needs estimating equations, and rows that are independent."""
    return scheme.fit.spec.calibration is None and not (scheme.held_out and scheme.fit.spec.groups)


def compute_error_factor(scheme: BootstrapScheme, residuals: FloatArray) -> float:
    """Without row influences: the standard error of the sum of `residuals`, over that under a known model."""
    return float(np.sqrt(compute_calibration_inflation(scheme) * compute_design_effect(scheme, residuals)))


def iterate_influences(
    scheme: RefitBootstrap, residuals: list[FloatArray], compute_terms: RowTerms
) -> Iterator[FloatArray]:
    """Each row's effect on the sum of each of `residuals`, directly and through the fit moving the sum's terms.

    The sum of their squares is the sandwich variance.
    """
    equations = scheme.estimating_equations
    gradients = {name: np.zeros((len(residuals), equations.base.coefficients[name].size)) for name in equations.free}
    for tile, name, derivatives in iterate_term_derivatives(scheme, equations, compute_terms):
        tile.add_transposed(name, derivatives, gradients[name])
    influence = compute_influence(equations, np.hstack(list(gradients.values())))
    for direct, indirect in zip(residuals, influence, strict=True):
        combined = indirect - indirect.mean()
        if scheme.held_out:
            combined = np.concatenate([direct, combined])
        else:
            combined[scheme.checked] += direct
        yield combined


def iterate_term_derivatives(
    scheme: RefitBootstrap, equations: Likelihood, compute_terms: RowTerms
) -> Iterator[tuple[Rows, str, FloatArray]]:
    """For each tile of the checked rows and each free parameter, the terms' derivatives in its linear predictor."""
    spec, y = scheme.fit.spec, scheme.y[scheme.checked]
    rows = scheme.rows if scheme.checked.all() else scheme.rows[scheme.checked]
    point_count = 1 + len(equations.free)  # the estimate, and a step from it in each parameter
    for tile in rows.split_into_tiles(4 * point_count):
        etas = spec.compute_linear_predictors(tile, equations.base)
        steps = {
            name: _STEP_FACTOR * choose_difference_step(spec, name, etas[name], y[tile.span]) for name in equations.free
        }
        points = {name: eta.repeat(point_count, axis=0) for name, eta in etas.items()}
        for index, (name, step) in enumerate(steps.items(), 1):
            points[name][index : index + 1] += step
        distribution = spec.build_likelihood(tile, points, scheme.tables).distribution
        terms = compute_terms(scheme.condition_on_positive(distribution), tile.span)
        for index, (name, step) in enumerate(steps.items(), 1):
            yield tile, name, (terms[:, index] - terms[:, 0]) / step
