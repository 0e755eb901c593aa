"""The loss in a layer against its expectation, with an interval that holds when the model is wrong."""

from dataclasses import dataclass

import numpy as np

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..distributions import Distribution
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from .ratio_intervals import compute_error_factor, has_row_influences, iterate_influences
from .total_limits import compute_total_limits
from .verdict import Ratio

_MIN_SANDWICH_COUNT = 10  # with fewer losses the sandwich is too noisy to undercut the losses' own variance
_HILL_COUNT = 10  # the largest responses, from which the size of a loss beyond them is estimated


@dataclass(frozen=True, eq=False)
class RowLayer:
    """A layer on the scale of the distribution. Each array has a value per row."""

    lower: FloatArray
    upper: FloatArray
    weights: FloatArray  # multiply a row's loss, so that the losses of averages add up to a total

    def __getitem__(self, rows: BoolArray | slice) -> RowLayer:
        return RowLayer(self.lower[rows], self.upper[rows], self.weights[rows])

    def compute_losses(self, y: FloatArray) -> FloatArray:
        return self.weights * np.maximum(np.minimum(y, self.upper) - self.lower, 0)

    def compute_expected_losses(self, distribution: Distribution) -> FloatArray:
        return self.weights * distribution.compute_exact_layer_mean(self.lower, self.upper)

    def look_up_expected_losses(self, distribution: Distribution) -> FloatArray:
        """`compute_expected_losses` for a tile of replicates."""
        return self.weights * distribution.compute_layer_mean(self.lower[None], self.upper[None])


@dataclass(frozen=True, eq=False)
class LayerLosses:
    """The observed and the expected loss of each row."""

    observed: FloatArray
    expected: FloatArray
    severity: float = 0.0  # the expected size of a loss that reaches the layer, under the model
    empirical_severity: float = 0.0  # the same from the largest responses, for a layer that few of them reach

    @classmethod
    @ignore_float_errors
    def from_rows(cls, layer: RowLayer, y: FloatArray, distribution: Distribution) -> LayerLosses:
        observed, expected = layer.compute_losses(y), layer.compute_expected_losses(distribution)
        severity = float(expected.sum() / np.exp(distribution.evaluate_log_tails(layer.lower)[1]).sum())
        empirical_severity = _estimate_severity(layer, y) if np.count_nonzero(observed) < _HILL_COUNT else 0.0
        return cls(observed, expected, severity if 0 < severity < np.inf else 0.0, empirical_severity)

    @property
    def ratio(self) -> float:
        """Observed over expected, or 0 if nothing is expected."""
        return float(self.observed.sum() / self.expected.sum()) if self.expected.any() else 0.0

    @property
    def residuals(self) -> FloatArray:
        return self.observed - self.ratio * self.expected

    @ignore_float_errors
    def to_ratio(self, label: str, confidence: float, influences: FloatArray | None = None) -> Ratio:
        """`influences` are the rows' effects on the sum of `residuals`. By default the fit is taken as known."""
        observed, expected = self.observed.sum(), self.expected.sum()
        if not np.isfinite(expected):
            return Ratio(label, float(observed), np.inf, np.nan, np.nan)
        variance = known_variance = float(np.sum(self.residuals**2))
        next_loss, low_factor = max(self.observed.max(), self.severity, self.empirical_severity), 1.0
        if influences is not None and np.isfinite(variance_with_fit := float(influences @ influences)):
            if np.count_nonzero(self.observed) < _MIN_SANDWICH_COUNT:
                variance = max(variance_with_fit, known_variance)
            else:
                variance = variance_with_fit
                next_loss *= np.fmin(np.sqrt(np.divide(variance, known_variance)), 1)  # the fit absorbs a share
                # A large response can lower the ratio by raising the fit. Allow for half of one more such row.
                low_factor = np.exp(min(influences.min(), 0) / observed / 2)
        low, high = compute_total_limits(observed, variance, next_loss, confidence)
        low, high = low_factor * low / expected if low else 0.0, np.fmin(high / expected, np.inf)
        return Ratio(label, float(observed), float(expected), float(low), float(high))


def _estimate_severity(layer: RowLayer, y: FloatArray) -> float:
    """The attachment times Hill's index of the largest responses, which is a power tail's typical excess."""
    indices = np.argsort(y)[-1 - _HILL_COUNT :]
    if (indices := indices[y[indices] > 0]).size < 2:
        return 0.0
    hill_index = np.log(y[indices[1:]] / y[indices[0]]).mean()
    lower, upper = layer.lower[indices], layer.upper[indices]
    return float(np.mean(layer.weights[indices] * np.minimum(hill_index * lower, upper - lower)))


@ignore_float_errors
def compute_layer_ratios(
    scheme: BootstrapScheme, layers: dict[str, RowLayer], losses: dict[str, LayerLosses], confidence: float
) -> list[Ratio]:
    """`layers` and `losses` are for the checked rows."""
    ratios = {label: losses[label].ratio for label in layers if 0 < losses[label].ratio < np.inf}
    residuals = [losses[label].residuals for label in ratios]

    def compute_terms(distribution: Distribution, span: slice) -> FloatArray:
        return np.array([-ratios[key] * layers[key][span].compute_expected_losses(distribution) for key in ratios])

    influences: dict[str, FloatArray] = {}
    if isinstance(scheme, RefitBootstrap) and ratios:
        if has_row_influences(scheme):
            influences |= zip(ratios, iterate_influences(scheme, residuals, compute_terms), strict=True)
        else:
            influences |= zip(ratios, (compute_error_factor(scheme, r) * r for r in residuals), strict=True)
    return [losses[label].to_ratio(label, confidence, influences.get(label)) for label in layers]
