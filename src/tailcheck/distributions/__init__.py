"""Immutable probability distributions, one per file. They know nothing of fitting."""

from .base import Distribution
from .binomial import Binomial
from .gamma import Gamma
from .gaussian import Gaussian
from .gb2 import GB2
from .generalized_gamma import GeneralizedGamma
from .inverse_gaussian import InverseGaussian
from .layer import Layer
from .lognormal import LogNormal
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .poisson_binomial import PoissonBinomial
from .tweedie import Tweedie
from .weibull import Weibull
from .zero_mixture import Hurdle, ZeroInflated

__all__ = [
    "GB2", "Binomial", "Distribution", "Gamma", "Gaussian", "GeneralizedGamma", "Hurdle", "InverseGaussian", "Layer",
    "LogNormal", "NegativeBinomial", "Poisson", "PoissonBinomial", "Tweedie", "Weibull", "ZeroInflated",
]  # fmt: skip
