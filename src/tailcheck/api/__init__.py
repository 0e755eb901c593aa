"""The public functions, one module per verb. They validate and delegate."""

from ..data import demo_data
from ..diagnostics.exceedances import Quantile
from ..diagnostics.verdict import Verdict
from ..distributions import (
    GB2,
    Binomial,
    Gamma,
    Gaussian,
    GeneralizedGamma,
    Hurdle,
    InverseGaussian,
    Layer,
    LogNormal,
    NegativeBinomial,
    Poisson,
    PoissonBinomial,
    Tweedie,
    Weibull,
    ZeroInflated,
)
from ..reporting.comparison import Comparison
from ..reporting.reference import ReferenceBehavior
from ..reporting.report import Report
from .calibrating import calibrate
from .checking import check, check_predictions
from .comparing import compare
from .estimators import from_estimator
from .fitting import fit, fit_matrix, from_model
from .known import exceedances, residuals
from .loading import load
from .model import Model
from .pool import Pool
from .prediction import Prediction
from .reference import reference_behavior

__all__ = [
    "GB2", "Binomial", "Comparison", "Gamma", "Gaussian", "GeneralizedGamma", "Hurdle", "InverseGaussian", "Layer",
    "LogNormal", "Model", "NegativeBinomial", "Poisson", "PoissonBinomial", "Pool", "Prediction", "Quantile",
    "ReferenceBehavior", "Report", "Tweedie", "Verdict", "Weibull", "ZeroInflated", "calibrate", "check",
    "check_predictions", "compare", "demo_data", "exceedances", "fit", "fit_matrix", "from_estimator",
    "from_model", "load", "reference_behavior", "residuals",
]  # fmt: skip
