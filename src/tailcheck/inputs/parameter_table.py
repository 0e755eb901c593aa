"""The estimates of a model and their covariance, in the user's terms."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg, special

from ..families import LOCATION
from ..numerics.arrays import FloatArray, ignore_float_errors
from .model import BoundModel

_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class ParameterTable:
    """Standard errors and correlations are kept apart, as a variance can underflow where its root does not."""

    estimates: pd.Series[float]
    standard_errors: FloatArray  # NaN on a bound, and inf for a coefficient that the rows do not determine
    correlation: FloatArray
    coefficient_count: int  # the constants follow these
    log_scale_names: frozenset[str]

    @ignore_float_errors
    def to_covariance(self) -> pd.DataFrame:
        matrix = self.correlation * np.outer(self.standard_errors, self.standard_errors)
        return pd.DataFrame(matrix, self.estimates.index, self.estimates.index)

    @ignore_float_errors
    def to_summary(self, level: float) -> pd.DataFrame:
        estimates, errors = self.estimates.to_numpy(), self.standard_errors
        offsets = np.outer([-1, 1], special.ndtri((1 + level) / 2) * errors)
        is_coefficient = np.arange(errors.size) < self.coefficient_count
        is_log = self.estimates.index.isin(self.log_scale_names) & ~is_coefficient
        low, high = np.where(is_log, estimates * np.exp(offsets / estimates), estimates + offsets)
        pvalues = np.where(is_coefficient, 2 * special.ndtr(-np.abs(estimates / errors)), np.nan)
        columns = {"estimate": estimates, "standard_error": errors, "low": low, "high": high, "pvalue": pvalues}
        return pd.DataFrame(columns, self.estimates.index)


@ignore_float_errors
def build_parameter_table(model: BoundModel) -> ParameterTable:
    spec, covariance = model.fitted.spec, model.statistics.covariance
    fixed = spec.predictors.keys() - spec.estimated
    constants = {name: value for name, value in model.constants.items() if name not in fixed}
    parts = [model.get_coefficients(name).add_prefix("" if name == LOCATION else f"{name}: ") for name in model.designs]
    variances = {f"variance of {term.name}": model.get_variance(term) for term in spec.terms}
    estimates = pd.concat([*parts, pd.Series(constants | variances, dtype=float)]).rename_axis("parameter")
    sizes = [part.size for part in parts]

    def transform(values: FloatArray) -> FloatArray:
        """The linear map from the solver's coefficients to the user's, on the first axis."""
        *blocks, rest = np.split(values, np.cumsum(sizes))
        mapped = [design.to_coefficients(block) for design, block in zip(model.designs.values(), blocks, strict=True)]
        return np.asarray(np.vstack([*mapped, jacobian @ rest]) / units[:, None])

    jacobian = linalg.block_diag(_differentiate_constants(model, list(constants)), np.eye(len(variances)))
    units = np.ones(estimates.size)
    units = np.abs(transform(np.cos(np.outer(np.arange(1, len(covariance.matrix) + 1), [1, 2, 3])))).max(axis=1)
    matrix = transform(transform(covariance.matrix).T)
    errors = np.sqrt(np.diag(matrix))
    correlation = matrix / np.outer(errors, errors)
    is_unidentified = np.abs(transform(covariance.unidentified[:, None])[:, 0]) > 1e-8
    correlation[is_unidentified], correlation[:, is_unidentified] = np.nan, np.nan
    np.fill_diagonal(correlation, 1.0)
    errors = np.where(is_unidentified, np.inf, np.where(errors > 0, errors * units, np.nan))
    return ParameterTable(estimates, errors, correlation, sum(sizes), spec.family.positive_names.union(variances))


def _differentiate_constants(model: BoundModel, names: list[str]) -> FloatArray:
    """The Jacobian of the reported constants in the solver's."""
    fitted, jacobian = model.fitted, np.empty((len(names), len(model.fitted.spec.constants)))
    for column, constant in enumerate(fitted.spec.constants):
        eta, (low, high) = fitted.estimates.coefficients[constant], fitted.spec.predictors[constant].bounds
        ends = [np.clip(eta + step, low, high) for step in (-_DIFFERENCE_STEP, _DIFFERENCE_STEP)]
        down, up = (replace(fitted, estimates=fitted.estimates | {constant: end}).get_reported_values() for end in ends)
        jacobian[:, column] = [((up[name] - down[name]) / (ends[1] - ends[0])).item() for name in names]
    return np.nan_to_num(jacobian, posinf=0, neginf=0)
