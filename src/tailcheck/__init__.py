"""Check whether a GLM has the skewness and the upper tail right, not just the mean."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import FitError, InputError
from .version import __version__

if TYPE_CHECKING:
    from .api import *  # noqa: F403

__all__ = [  # noqa: F405
    "GB2",
    "Binomial",
    "Comparison",
    "FitError",
    "Gamma",
    "Gaussian",
    "GeneralizedGamma",
    "Hurdle",
    "InputError",
    "InverseGaussian",
    "Layer",
    "LogNormal",
    "Model",
    "NegativeBinomial",
    "Poisson",
    "PoissonBinomial",
    "Pool",
    "Prediction",
    "Quantile",
    "ReferenceBehavior",
    "Report",
    "Tweedie",
    "Verdict",
    "Weibull",
    "ZeroInflated",
    "__version__",
    "calibrate",
    "check",
    "check_predictions",
    "compare",
    "demo_data",
    "exceedances",
    "fit",
    "fit_matrix",
    "from_estimator",
    "from_model",
    "load",
    "reference_behavior",
    "residuals",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `import tailcheck` and `--help` do not wait for NumPy and pandas.
    if name not in __all__:
        raise AttributeError(f"module 'tailcheck' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(".api", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
