"""The generalized beta distribution of the second kind."""

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import FloatArray, ignore_float_errors
from .base import get_common_shape
from .domain import POSITIVE, SHAPE
from .generalized_f import GeneralizedF
from .generalized_gamma import GeneralizedGamma


class GB2(GeneralizedF):
    """GB2 distribution: ``(Y / scale)**a`` is beta prime (p, q). The tail index is ``a * q``.

    It is the Burr distribution at p = 1, the log-logistic at p = q = 1 and the Pareto (Lomax) at a = p = 1. A fitted
    model may be at a limit where p or q is inf: it is then exactly a `GeneralizedGamma`, and prints as one.

    Parameters
    ----------
    scale : array_like
        A positive number.
    a, p, q : array_like
        From 1e-6 to 1e12.

    Examples
    --------
    >>> round(float(GB2(scale=1.0, a=1.0, p=1.0, q=3.0).sf(1.0)), 9)  # (1 + y) ** -q
    0.125
    """

    name = "gb2"
    argument_names = ("scale", "a", "p", "q")
    has_two_shapes = True

    def __init__(self, scale: ArrayLike, a: ArrayLike, p: ArrayLike, q: ArrayLike) -> None:
        scale, a = POSITIVE.validate("scale", scale), SHAPE.validate("a", a)
        p, q = SHAPE.validate("p", p), SHAPE.validate("q", q)
        get_common_shape({"scale": scale, "a": a, "p": p, "q": q})
        delta = np.sqrt(1 / p + 1 / q)
        self.initialize_parameters(
            location=np.log(scale) + np.log(p / q) / a, sigma=delta / a, left=1 / (delta * p), right=1 / (delta * q)
        )

    @property
    @ignore_float_errors
    def scale(self) -> FloatArray:
        return np.exp(self.location + np.log(self.left / self.right) / self.a)

    @property
    def a(self) -> FloatArray:
        return self.delta / self.sigma

    @property
    @ignore_float_errors
    def p(self) -> FloatArray:
        return 1 / (self.delta * self.left)

    @property
    @ignore_float_errors
    def q(self) -> FloatArray:
        return 1 / (self.delta * self.right)

    def get_arguments(self) -> tuple[FloatArray, ...]:
        return self.scale, self.a, self.p, self.q

    def __repr__(self) -> str:
        is_at_limit = not np.any(self.left * self.right)
        return repr(GeneralizedGamma.from_valid(**self.parameters)) if is_at_limit else super().__repr__()
