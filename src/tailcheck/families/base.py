"""The interface between a likelihood and the optimiser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Protocol

import numpy as np

from ..distributions import Distribution
from ..distributions.domain import POSITIVE, Domain
from ..distributions.sample import Sample
from ..numerics.arrays import FloatArray, FloatLike
from ..numerics.table import Tables

type WeightRole = Literal["precision", "exposure", "trials"] | None

LOCATION = "location"  # the parameter that the model's formula predicts; every family has it
DISPERSION = "dispersion"


@dataclass(frozen=True)
class Parameter:
    """A parameter other than the location. `start` and `bounds` are values, not linear predictors."""

    name: str
    link: str = "log"
    start: float = 1.0
    bounds: tuple[float, float] = (1e-260, 1e260)  # of a constant; an estimate on a bound is an estimate
    max_step: float = 3.0  # of the linear predictor, in one iteration
    shift: float = 0.0  # if positive, a constant's link is log(1 + value / shift), which can reach 0
    link_dispersion: float = 0.0  # of the count under the link "count_zero"
    limit_names: tuple[str, str] | None = None  # the distributions that the family tends to at the two bounds


class ParameterValue(Protocol):
    """An inverse link at the linear predictor `eta`, in the forms that a family may need without rounding.

    The arrays broadcast to (replicates, rows). Those of a fixed parameter have no dimensions.
    """

    is_log: ClassVar[bool]
    exponent: ClassVar[float]

    @property
    def eta(self) -> FloatArray: ...
    @property
    def value(self) -> FloatArray: ...
    @property
    def log(self) -> FloatArray: ...
    @property
    def complement(self) -> FloatArray: ...
    @property
    def slope(self) -> FloatLike: ...


@dataclass(frozen=True)
class RowScales:
    """Known multipliers of each row. None stands for ones."""

    size: FloatArray | None = None  # multiplies the mean: trials, or an exposure outside the offset
    weights: FloatArray | None = None  # divide the variance
    exposure: FloatArray | None = None  # for the variance of a total
    response_unit: float = 1.0  # see `Family.choose_response_unit`


@dataclass(frozen=True)
class StartContext:
    """What a family may use to propose starting values."""

    y: FloatArray  # (replicates, rows)
    bounds: Mapping[str, tuple[float, float]]  # of the estimated constants
    may_be_multimodal: bool  # the sample is small or truncated


class RowLikelihood(Protocol):
    """The likelihood of each cell of a tile: a `Family`, or one that an observation scheme has wrapped."""

    @property
    def distribution(self) -> Distribution: ...
    def compute_objective(self, sample: Sample) -> FloatArray: ...
    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]: ...
    def compute_information(self) -> FloatArray: ...
    def compute_pearson_terms(self, sample: Sample) -> FloatArray: ...


class Family:
    """The class describes a family. An instance is its likelihood at given parameters on a tile of rows.

    A subclass needs `name`, `title`, `parameters`, `distribution`, `compute_scores` and `compute_information`.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]] = (Parameter(DISPERSION),)
    links: ClassVar[tuple[str, ...]] = ("log",)  # of the location, the default first
    locations: ClassVar[Domain] = POSITIVE
    support: ClassVar[Domain] = POSITIVE
    discrete: ClassVar[bool] = False
    has_zero_atom: ClassVar[bool] = False
    has_dispersion: ClassVar[bool]
    dispersion_remedy: ClassVar[str] = ""  # for a family without a dispersion: the sentence that names one with it
    # The dispersion only divides the deviance, which then gives it a starting value.
    dispersion_is_scale: ClassVar[bool] = False
    # What a weight means. With "exposure" the response is a rate, and with "trials" a proportion.
    weight_role: ClassVar[WeightRole] = None
    shift_link: ClassVar[str | None] = None  # under this link, the scores depend on link(y) less the linear predictor
    takes_exposure: ClassVar[bool] = True
    takes_pearson: ClassVar[bool] = False  # Pearson's statistic can estimate its dispersion
    positive_names: ClassVar[frozenset[str]] = frozenset({DISPERSION})  # reported values with log-scale intervals
    cell_bytes: ClassVar[int] = 20  # what a block of replicates holds for each row of each
    # With this many rows, a refit that meets a region that is not concave continues from there, and does not restart.
    unimodal_rows_per_coefficient: ClassVar[float] = np.inf
    # Families to try when this one's upper tail is too light, or too heavy.
    heavier: ClassVar[tuple[str, ...]] = ()
    lighter: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.has_dispersion = cls.has_parameter(DISPERSION)

    def __init__(self, values: Mapping[str, ParameterValue], scales: RowScales, tables: Tables) -> None:
        self.values, self.scales, self.tables = values, scales, tables

    @cached_property
    def distribution(self) -> Distribution:
        raise NotImplementedError

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        """The log-likelihood's derivative in the linear predictor of each of `names`, which are in declared order."""
        raise NotImplementedError

    def compute_information(self) -> FloatArray:
        """The expected curvature in the location's linear predictor."""
        raise NotImplementedError

    def compute_objective(self, sample: Sample) -> FloatArray:
        """The log-likelihood. It may lack terms that do not depend on the location."""
        return self.distribution.compute_log_density(sample)

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        square = (sample.y - self.distribution.mean) ** 2
        return np.divide(square, self.distribution.variance, out=np.zeros(square.shape), where=square > 0)

    def is_concave(self, link: str) -> bool:
        """Whether the location has one maximum under `link`. The instance has only the fixed parameters."""
        return link == self.links[0]

    def get_reported_values(self) -> dict[str, FloatArray]:
        """The parameters other than the location, in the form that users read and at a weight of 1."""
        return {parameter.name: self.values[parameter.name].value for parameter in self.parameters}

    @classmethod
    def is_calibratable(cls) -> bool:
        """Whether its responses are positive amounts, which a second stage can model on the log scale."""
        return not cls.discrete and cls.support == POSITIVE

    @classmethod
    def has_parameter(cls, name: str) -> bool:
        return any(parameter.name == name for parameter in cls.parameters)

    @classmethod
    def adapt_parameters(cls, y: FloatArray) -> tuple[Parameter, ...]:
        """`parameters`, with any bounds that depend on the responses."""
        return cls.parameters

    @classmethod
    def choose_response_unit(cls, y: FloatArray) -> float:
        """A unit for estimated constants that would otherwise be collinear when the responses are far from 1."""
        return 1.0

    @classmethod
    def propose_starts(cls, context: StartContext) -> list[dict[str, float]]:
        """Sets of values that replace the parameters' `start`. The best of their fits is kept."""
        return [{}]

    @classmethod
    def propose_dispersion_changes(cls, values: Mapping[str, float]) -> FloatArray:
        """Changes of a rough log dispersion to compare, if the likelihood at the fixed `values` has several maxima."""
        return np.empty(0)

    @classmethod
    def propose_other_maximum(cls, values: Mapping[str, float], is_truncated: bool) -> dict[str, float] | None:
        """Given the estimated constants, values near which a replicate's likelihood may have a higher maximum."""
        return None

    @classmethod
    def is_location_orthogonal(cls, scales: RowScales) -> bool:
        """Whether the expected curvature between the location and the other parameters is 0."""
        return False

    # Optional closed forms, which the tests compare with the general path

    def get_variance_power(self) -> float | None:
        """For an exponential dispersion family whose variance is a fixed power of the mean. See `LocalForm`."""
        return None

    def solve_dispersion(self, deviance: FloatArray, samples: Sequence[Sample], adjustment: float) -> FloatArray:
        """For a scale dispersion: the change of its log at which the score plus `adjustment` is 0, by replicate.

        `deviance` is the total at the current dispersion. The instance covers all rows and has no location.
        """
        return np.log(deviance / (sum(sample.shape[1] for sample in samples) - 2 * adjustment))

    def compute_conditional_adjustments(self, leverage: FloatArray, names: Sequence[str]) -> list[FloatArray] | None:
        """Each row's terms in the scores of `names` that allow exactly for the fitted means of a one-way layout."""
        return None
