"""The generalized gamma distribution."""

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import FloatArray
from .base import get_common_shape
from .domain import POSITIVE, REAL, Domain
from .generalized_f import GeneralizedF

_SIGNED_SHAPE = Domain("between -1000 and 1000", -1e3, 1e3)


class GeneralizedGamma(GeneralizedF):
    """Generalized gamma distribution in Prentice's form (mu, sigma, Q).

    With z = (log Y - mu) / sigma, ``exp(Q z) / Q**2`` is gamma with shape ``1 / Q**2``. It is the lognormal at
    Q = 0, the Weibull at Q = 1 and the gamma at Q = sigma. For Q < 0 the tail index is ``1 / (sigma |Q|)``.

    Parameters
    ----------
    location : array_like
        mu, the mode of log Y.
    scale : array_like
        sigma, which is positive.
    shape : array_like
        Q, from -1000 to 1000. Its attribute is `shape_parameter`, as `shape` is that of the array of rows.

    Examples
    --------
    >>> round(float(GeneralizedGamma(location=0.0, scale=1.0, shape=1.0).logsf(50.0)), 9)  # exponential
    -50.0
    """

    name = "generalized_gamma"
    argument_names = ("location", "scale", "shape")

    def __init__(self, location: ArrayLike, scale: ArrayLike, shape: ArrayLike) -> None:
        location, scale = REAL.validate("location", location), POSITIVE.validate("scale", scale)
        shape = _SIGNED_SHAPE.validate("shape", shape)
        get_common_shape({"location": location, "scale": scale, "shape": shape})
        left = np.maximum(shape, 0)
        self.initialize_parameters(location=location, sigma=scale, left=left, right=left - shape)

    @property
    def scale(self) -> FloatArray:
        return self.sigma

    @property
    def shape_parameter(self) -> FloatArray:
        return self.left - self.right

    def get_arguments(self) -> tuple[FloatArray, ...]:
        return self.location, self.scale, self.shape_parameter
