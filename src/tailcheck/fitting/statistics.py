"""The figures of a fit that outlive its rows."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from ..families import DISPERSION
from ..models.observation import has_recording
from .covariance import Covariance, compute_covariance
from .fit import Fit
from .penalized.inference import compute_effective_df
from .single import refit_dispersion


@dataclass(frozen=True, eq=False)
class FitStatistics:
    row_count: int
    loglik: float
    deviance: float
    dispersions: dict[str, float]
    covariance: Covariance
    effective_df: dict[str, float] = field(default_factory=dict)  # by penalised term


class LazyFitStatistics:
    """The same figures, each computed on first use."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self.row_count = fit, fit.y.size

    def materialize(self) -> FitStatistics:
        return FitStatistics(**{item.name: getattr(self, item.name) for item in fields(FitStatistics)})

    @property
    def loglik(self) -> float:
        return self._fit.loglik

    @property
    def deviance(self) -> float:
        return self._fit.deviance

    @cached_property
    def covariance(self) -> Covariance:
        return compute_covariance(self._fit)

    @cached_property
    def effective_df(self) -> dict[str, float]:
        return compute_effective_df(self._fit)

    @cached_property
    def dispersions(self) -> dict[str, float]:
        """A constant dispersion by the estimator in use, then by the other estimator if the two disagree."""
        fit, spec = self._fit, self._fit.spec
        if not spec.family.has_dispersion or DISPERSION in fit.rows.matrices:
            return {}
        value, is_pearson = fit.get_reported_values()[DISPERSION].item(), spec.estimator == "pearson"
        if DISPERSION not in spec.estimated:
            return {"fixed": value}
        result = {"Pearson" if is_pearson else "bias-corrected ML" if fit.is_bias_corrected else "ML": value}
        if (
            spec.calibration
            or spec.terms
            or spec.zero_model == "inflated"
            or has_recording(fit.rows.columns)
            or not spec.family.takes_pearson
            or (other := refit_dispersion(fit, "ml" if is_pearson else "pearson")) is None
        ):
            return result
        # Pearson's estimate allows for the coefficients and is noisy, so small samples get a wider margin.
        margin = np.log(1.3 * fit.y.size / spec.residual_degrees) + 2 / np.sqrt(spec.residual_degrees)
        if abs(other.estimates.coefficients[DISPERSION] - fit.estimates.coefficients[DISPERSION]).item() > margin:
            result["ML" if is_pearson else "Pearson"] = other.get_reported_values()[DISPERSION].item()
        return result
