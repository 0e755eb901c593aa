"""The Weibull distribution."""

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import FloatArray
from .base import get_common_shape
from .domain import POSITIVE, SHAPE
from .generalized_f import GeneralizedF


class Weibull(GeneralizedF):
    """Weibull distribution, with ``P(Y > y) = exp(-(y / scale)**shape)``.

    Equal to ``scipy.stats.weibull_min(shape, scale=scale)``.

    Parameters
    ----------
    scale : array_like
        A positive number.
    shape : array_like
        From 1e-6 to 1e12. Its attribute is `shape_parameter`, as `shape` is that of the array of rows.

    Examples
    --------
    >>> round(float(Weibull(scale=2.0, shape=2.0).logsf(200.0)), 6)
    -10000.0
    """

    name = "weibull"
    argument_names = ("scale", "shape")

    def __init__(self, scale: ArrayLike, shape: ArrayLike) -> None:
        scale, shape = POSITIVE.validate("scale", scale), SHAPE.validate("shape", shape)
        get_common_shape({"scale": scale, "shape": shape})
        self.initialize_parameters(location=np.log(scale), sigma=1 / shape, left=np.ones(()), right=np.zeros(()))

    @property
    def scale(self) -> FloatArray:
        return np.exp(self.location)

    @property
    def shape_parameter(self) -> FloatArray:
        return 1 / self.sigma

    def get_arguments(self) -> tuple[FloatArray, ...]:
        return self.scale, self.shape_parameter
