"""Link functions. An instance is the inverse link evaluated at one array of linear predictors."""

import math
from functools import cached_property
from typing import ClassVar, cast

import numpy as np
from scipy import special

from ..distributions.domain import Domain
from ..numerics import elementary, jit
from ..numerics.arrays import TINY, FloatArray, FloatLike, apply_elementwise, ignore_float_errors
from ..numerics.jit import get_row, interleave_iterations, kernel
from ..numerics.normal_intervals import compute_mills_ratio

_MAX_LOG_ODDS = 300.0
# Less half the bits of a positive normal x, these bits are 1 / sqrt(x) to 4%.
_INVERSE_ROOT_BITS, _ONE, _MIN_HALF = np.uint64(0x5FE6EB50C7B537A9), np.uint64(1), TINY / 2


class Link:
    """`apply` is the link, `value` its inverse, `slope` d value / d eta, and `complement` 1 - value."""

    is_log: ClassVar[bool] = False
    exponent: ClassVar[float] = 0.0  # of a link that is a power of the mean
    # Linear predictors are held within these, where the mean is already at the end of what doubles can tell.
    saturation: ClassVar[tuple[float, float] | None] = None
    means: ClassVar[tuple[float, float]] = (0.0, np.inf)

    def __init__(self, eta: FloatArray) -> None:
        self._unclipped_eta = eta

    @cached_property
    def eta(self) -> FloatArray:
        return self._unclipped_eta if self.saturation is None else np.clip(self._unclipped_eta, *self.saturation)

    def evaluate_at(self, eta: FloatArray) -> Link:
        """The same link at other linear predictors."""
        return type(self)(eta)

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        raise NotImplementedError

    @cached_property
    def value(self) -> FloatArray:
        raise NotImplementedError

    @cached_property
    def slope(self) -> FloatLike:
        raise NotImplementedError

    @cached_property
    def log(self) -> FloatArray:
        return elementary.log(self.value)

    @cached_property
    def complement(self) -> FloatArray:
        return 1 - self.value

    @classmethod
    @ignore_float_errors
    def compute_valid_range(cls, domain: Domain) -> tuple[float, float]:
        """The open interval of linear predictors whose means lie in `domain`."""
        ends = cls.apply(np.array([max(domain.low, cls.means[0]), min(domain.high, cls.means[1])]))
        return float(ends.min()), float(ends.max())


class Log(Link):
    is_log = True

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return np.log(mean)

    @cached_property
    def value(self) -> FloatArray:
        return elementary.exp(self.eta)

    @cached_property
    def slope(self) -> FloatLike:
        return self.value

    @cached_property
    def log(self) -> FloatArray:
        return self.eta

    @cached_property
    def complement(self) -> FloatArray:
        return -elementary.expm1(self.eta)


class Identity(Link):
    exponent = 1.0
    means = (-np.inf, np.inf)

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return np.asarray(mean)

    @cached_property
    def slope(self) -> FloatLike:
        return 1.0

    @cached_property
    def value(self) -> FloatArray:
        return self.eta


class Inverse(Link):
    exponent = -1.0

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return 1 / mean

    @cached_property
    def value(self) -> FloatArray:
        return 1 / self.eta

    @cached_property
    def slope(self) -> FloatLike:
        return -self.value * self.value

    @classmethod
    def compute_valid_range(cls, domain: Domain) -> tuple[float, float]:
        return (-np.inf, np.inf) if domain.low < 0 else super().compute_valid_range(domain)


@kernel
def _compute_inverse_roots(x: FloatArray, out: FloatArray) -> None:
    """1 / sqrt(x) to 2 ulp by Newton's method, which is three times quicker than a root and a division."""
    roots = get_row(out, 0, 0)
    for i in range(x.size):
        half, root = 0.5 * x[i], jit.reinterpret_as_float(_INVERSE_ROOT_BITS - (jit.reinterpret_as_bits(x[i]) >> _ONE))
        root += root * (0.5 - half * root * root)
        root += root * (0.5 - half * root * root)
        root += root * (0.5 - half * root * root)
        root += root * (0.5 - half * root * root)
        roots[i] = 0.0 if half == math.inf else root if half > _MIN_HALF else math.inf if half >= 0 else math.nan
        interleave_iterations()


class InverseSquared(Link):
    exponent = -2.0

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return 1 / (mean * mean)

    @cached_property
    def value(self) -> FloatArray:
        return cast(FloatArray, apply_elementwise(_compute_inverse_roots, 1, self.eta)[0])

    @cached_property
    def slope(self) -> FloatLike:
        return -0.5 * self.value / self.eta


class Sqrt(Link):
    exponent = 0.5

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return np.sqrt(mean)

    @cached_property
    def value(self) -> FloatArray:
        return self.eta * self.eta

    @cached_property
    def slope(self) -> FloatLike:
        return 2 * self.eta


@kernel
def _invert_logit(eta: FloatArray, out: FloatArray) -> None:
    values, complements = get_row(out, 0, 0), get_row(out, 1, 0)
    for i in range(eta.size):
        odds = jit.exp(math.copysign(_MAX_LOG_ODDS, eta[i]) if abs(eta[i]) > _MAX_LOG_ODDS else eta[i])
        complements[i] = complement = 1 / (1 + odds)
        values[i] = 1 - complement if odds > 1 else odds * complement
        interleave_iterations()


class Logit(Link):
    means = (0.0, 1.0)
    saturation = (-_MAX_LOG_ODDS, _MAX_LOG_ODDS)

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return special.logit(mean)

    @cached_property
    def _probabilities(self) -> FloatArray:
        return apply_elementwise(_invert_logit, 2, self._unclipped_eta)

    @cached_property
    def value(self) -> FloatArray:
        return cast(FloatArray, self._probabilities[0])

    @cached_property
    def complement(self) -> FloatArray:
        return cast(FloatArray, self._probabilities[1])

    @cached_property
    def slope(self) -> FloatLike:
        return self.value * self.complement


@kernel
def _invert_probit(eta: FloatArray, out: FloatArray) -> None:
    """Both tails of the normal distribution, and its density."""
    lower, upper, density = get_row(out, 0, 0), get_row(out, 1, 0), get_row(out, 2, 0)
    for i in range(eta.size):
        density[i] = jit.exp(-0.5 * eta[i] * eta[i]) * (1 / math.sqrt(2 * math.pi))
        interleave_iterations()
    for i in range(eta.size):
        tail = density[i] * compute_mills_ratio(abs(eta[i]))
        lower[i], upper[i] = tail if eta[i] < 0 else 1 - tail, 1 - tail if eta[i] < 0 else tail
        interleave_iterations()


class Probit(Link):
    means = (0.0, 1.0)
    saturation = (-24.0, 24.0)

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return special.ndtri(mean)

    @cached_property
    def _values(self) -> FloatArray:
        return apply_elementwise(_invert_probit, 3, self.eta)

    @cached_property
    def value(self) -> FloatArray:
        return cast(FloatArray, self._values[0])

    @cached_property
    def complement(self) -> FloatArray:
        return cast(FloatArray, self._values[1])

    @cached_property
    def slope(self) -> FloatLike:
        return cast(FloatArray, self._values[2])


class CLogLog(Link):
    means = (0.0, 1.0)
    saturation = (-300.0, 5.7)

    @staticmethod
    def apply(mean: FloatArray) -> FloatArray:
        return elementary.log(-elementary.log1p(-mean))

    @cached_property
    def _hazard(self) -> FloatArray:
        return elementary.exp(self.eta)

    @cached_property
    def value(self) -> FloatArray:
        return -elementary.expm1(-self._hazard)

    @cached_property
    def complement(self) -> FloatArray:
        return elementary.exp(-self._hazard)

    @cached_property
    def slope(self) -> FloatLike:
        return self._hazard * self.complement


class CountZero(Link):
    """P(N = 0) for a negative binomial count N with log mean `eta`, or a Poisson one at a dispersion of 0."""

    means = (0.0, 1.0)
    saturation = (-300.0, 300.0)

    def __init__(self, eta: FloatArray, dispersion: float = 0.0) -> None:
        self._dispersion = max(dispersion, 1e-100)
        max_eta = np.log(np.expm1(min(300 * self._dispersion, 300)) / self._dispersion)  # the value is still a double
        self.eta = np.clip(eta, -300, max_eta)

    @staticmethod
    def apply_at(probability: FloatArray, dispersion: float) -> FloatArray:
        dispersion = max(dispersion, 1e-100)
        return np.asarray(np.log(np.expm1(-dispersion * np.log(probability)) / dispersion))

    @cached_property
    def _mean(self) -> FloatArray:
        return elementary.exp(self.eta)

    @cached_property
    def log(self) -> FloatArray:
        return -elementary.log1p(self._dispersion * self._mean) / self._dispersion

    @cached_property
    def value(self) -> FloatArray:
        return elementary.exp(self.log)

    @cached_property
    def complement(self) -> FloatArray:
        return -elementary.expm1(self.log)

    @cached_property
    def slope(self) -> FloatLike:
        return -self.value * self._mean / (1 + self._dispersion * self._mean)


class ShiftedLog(Link):
    """The link log(1 + value / shift), for a parameter that may be 0."""

    def __init__(self, eta: FloatArray, shift: float) -> None:
        self.eta, self._shift = eta, shift

    def evaluate_at(self, eta: FloatArray) -> Link:
        return ShiftedLog(eta, self._shift)

    @cached_property
    def value(self) -> FloatArray:
        return np.multiply(self._shift, np.expm1(self.eta))

    @cached_property
    def slope(self) -> FloatLike:
        return self.value + self._shift


class GivenValue(Identity):
    """A value that is set, not predicted. `complement` may be given too, with all its digits."""

    def __init__(self, value: FloatLike, complement: FloatArray | None = None) -> None:
        self.eta = np.asarray(value)[()]
        if complement is not None:
            self.complement = complement


COUNT_ZERO = "count_zero"  # only the zeros of an imported hurdle model have this link
LINKS: dict[str, type[Link]] = {
    "log": Log,
    "identity": Identity,
    "inverse": Inverse,
    "inverse_squared": InverseSquared,
    "sqrt": Sqrt,
    "logit": Logit,
    "probit": Probit,
    "cloglog": CLogLog,
    COUNT_ZERO: CountZero,
}
