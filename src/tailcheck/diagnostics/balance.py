"""Observed against expected totals, overall and by group. They describe the data, and enter no verdict."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..distributions import Distribution
from ..numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from .clusters import compute_design_effects
from .fit_geometry import is_penalized
from .group_variances import compute_group_variances
from .ratio_intervals import compute_calibration_inflation
from .total_limits import compute_total_limits, compute_total_pvalues
from .variables import FITTED_MEAN, Variable, create_fitted_variable, get_factor_codes

TOTAL_VARIABLE, TOTAL_GROUP = "total", "all"
_BIN_COUNT = 10
_MIN_SANDWICH_COUNT = 10  # nonzero responses; with fewer, the fit is not credited with absorbing any variance
_MIN_EMPIRICAL_COUNT = 30  # nonzero responses; with fewer, the model's variance is a lower bound on the group's
_MAX_SANDWICH_VARIABLES, _MAX_SANDWICH_LEVELS = 30, 200  # past these, an interval takes the fit as known
_MIN_RELATIVE_ERROR = 1e-6  # a total that the fit matches by construction still differs by the solver's tolerance


@dataclass(frozen=True, eq=False)
class Balance:
    """Each field has a value per group. The first group holds all rows."""

    variables: list[str]
    groups: list[str]
    observed: FloatArray
    expected: FloatArray
    low: FloatArray  # the confidence limits of observed / expected
    high: FloatArray
    pvalues: FloatArray

    @property
    @ignore_float_errors
    def ratios(self) -> FloatArray:
        return np.where(self.observed == self.expected, 1.0, self.observed / self.expected)


@dataclass(frozen=True, eq=False)
class _Grouping:
    variable: str
    codes: IntArray
    names: list[str]

    @classmethod
    def from_variable(cls, variable: Variable) -> _Grouping:
        """Without the levels that have no rows."""
        codes, names = variable.compute_groups(_BIN_COUNT)
        is_present = np.bincount(codes, minlength=len(names)) > 0
        if not is_present.all():
            codes, names = (is_present.cumsum() - 1)[codes], [names[k] for k in np.flatnonzero(is_present)]
        if len(set(names)) < len(names):  # the edges of narrow bins round to the same text
            names = [f"{name} ({k + 1})" for k, name in enumerate(names)]
        return cls(variable.name, codes, names)

    def sum_values(self, values: FloatArray | BoolArray) -> FloatArray:
        return np.bincount(self.codes, values, len(self.names))

    def compute_maxima(self, values: FloatArray) -> FloatArray:
        maxima = np.zeros(len(self.names))
        np.fmax.at(maxima, self.codes, values)
        return maxima


@ignore_float_errors
def compute_balance(
    scheme: BootstrapScheme, predicted: Distribution, weights: FloatArray, variables: list[Variable],
    flagged_names: Collection[str], confidence: float,
) -> Balance:  # fmt: skip
    """`predicted` is for the checked rows, and `weights` and `variables` for all rows that `scheme` was given.

    A numeric predictor is binned only if it is among `flagged_names`.
    """
    is_checked, is_included, y, means, variances = _collect_rows(scheme, predicted)
    variables = [
        variable if is_included.all() else variable[is_included]
        for variable in variables
        if not variable.in_model or variable.name in flagged_names or get_factor_codes([variable])
    ]
    ranked = means.copy()
    if scheme.shared_means is not None:  # shrinkage alone would unbalance the deciles of means with random effects
        ranked[is_checked] = scheme.shared_means
    if np.isfinite(ranked).all() and np.ptp(ranked) > 1e-9 * np.abs(ranked).max():
        variables.insert(0, create_fitted_variable(FITTED_MEAN, ranked, ranked.min()))  # small edges keep their digits
    groupings = [_Grouping(TOTAL_VARIABLE, np.zeros(y.size, np.intp), [TOTAL_GROUP])]
    groupings += [grouping for grouping in map(_Grouping.from_variable, variables) if len(grouping.names) > 1]
    weights = weights[is_included]
    losses, expected_losses, loss_variances = weights * y, weights * means, weights**2 * variances

    sums, residuals, is_nonzero = [], [], y != 0
    for grouping in groupings:
        observed, expected = grouping.sum_values(losses), grouping.sum_values(expected_losses)
        ratios = np.where(expected != 0, observed / expected, 0)
        residuals.append(losses - ratios[grouping.codes] * expected_losses)
        others = map(grouping.sum_values, (residuals[-1] ** 2, is_nonzero, loss_variances))
        sums.append([observed, expected, ratios, grouping.compute_maxima(residuals[-1]), *others])
    observed, expected, ratios, largest, known_variance, counts, model_variance = np.hstack(sums)

    # Without estimating equations, the fit is about as noisy as the same total in its own rows would be.
    variance = known_variance * (1.0 if scheme.fit is None else compute_calibration_inflation(scheme))
    if scheme.held_out and scheme.fit is not None and scheme.fit.spec.groups:
        pairs = zip(residuals, groupings, strict=True)
        variance *= np.concatenate(
            [compute_design_effects(scheme, r[is_checked], g.codes[is_checked], len(g.names)) for r, g in pairs]
        )
    if isinstance(scheme, RefitBootstrap) and _has_sandwich(scheme) and np.isfinite(expected[0]):
        sizes = [len(grouping.names) for grouping in groupings]
        indices = [k for k, size in enumerate(sizes) if size <= _MAX_SANDWICH_LEVELS][:_MAX_SANDWICH_VARIABLES]
        is_selected = np.repeat([k in indices for k in range(len(sizes))], sizes)
        rows = slice(None) if is_checked.all() else is_checked
        starts = np.cumsum([0, *(sizes[k] for k in indices)])
        codes = np.column_stack([groupings[k].codes[rows] + start for k, start in zip(indices, starts, strict=False)])
        terms = np.column_stack([residuals[k][rows] for k in indices])
        sandwich = known_variance[is_selected] + compute_group_variances(
            scheme, codes, terms, weights[rows], ratios[is_selected]
        )
        variance[is_selected] = np.where(np.isfinite(sandwich), np.maximum(sandwich, 0), variance[is_selected])

    # Skewed responses often understate their own variance, and a few of them say little about it.
    is_few = counts < _MIN_SANDWICH_COUNT
    share = np.where(is_few, 1, np.fmin(variance / known_variance, 1))  # of the variance that the fit leaves
    is_signed = predicted.support.low < 0
    scale = 1.0 if is_signed else ratios
    floor = np.where(np.isfinite(model_variance), scale * model_variance, observed**2 / np.maximum(counts, 1))
    floor = np.where(is_few, np.fmax(floor, known_variance), floor * (counts < _MIN_EMPIRICAL_COUNT))
    variance = np.fmax(variance, share * floor)
    variance = np.fmax(variance, (_MIN_RELATIVE_ERROR * observed) ** 2)
    if is_signed:
        errors = special.ndtri((1 + confidence) / 2) * np.sqrt(variance) / np.abs(expected)
        low, high = ratios - errors, ratios + errors
        pvalues = 2 * special.ndtr(-np.abs(observed - expected) / np.sqrt(variance))
    else:
        next_loss = np.sqrt(share) * np.fmax(largest, np.nan_to_num(model_variance / expected, posinf=0))
        low, high = compute_total_limits(observed, variance, next_loss, confidence) / expected
        pvalues = compute_total_pvalues(observed, variance, next_loss, expected)
    low, high, pvalues = np.where(np.isfinite(expected) & (expected != 0), [low, high, pvalues], np.nan)
    return Balance(
        [grouping.variable for grouping in groupings for _ in grouping.names],
        [name for grouping in groupings for name in grouping.names],
        *(observed, expected, low, high, pvalues),
    )


def _has_sandwich(scheme: RefitBootstrap) -> bool:
    """A penalty shrinks each group by design, which a sandwich would report as a significant imbalance."""
    return (
        scheme.fit.spec.calibration is None
        and not scheme.fit.spec.terms
        and (scheme.held_out or not is_penalized(scheme.fit))
    )


def _collect_rows(
    scheme: BootstrapScheme, predicted: Distribution
) -> tuple[BoolArray, BoolArray, FloatArray, FloatArray, FloatArray]:
    """The checked rows, and those whose response the model takes as certain: a total must include both.

    Returns which of these are checked, which of all rows they are, and their responses, means and variances.
    """
    is_checked = scheme.informative.copy()
    is_checked[is_checked] = scheme.checked
    y, means, variances = np.zeros((3, is_checked.size))
    is_included = is_checked
    if not is_checked.all() and not scheme.positive_only:
        y, distribution = scheme.get_statistic_arguments(None)
        means[:], is_included = distribution.mean, is_checked | (distribution.variance == 0)
    y[is_checked], means[is_checked], variances[is_checked] = (
        scheme.y[scheme.checked],
        predicted.mean,
        predicted.variance,
    )
    return is_checked[is_included], is_included, y[is_included], means[is_included], variances[is_included]
