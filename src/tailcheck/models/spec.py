"""What is fitted (`ModelSpec`), and what comes out (`Estimates`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from ..distributions import Distribution
from ..families import DISPERSION, LOCATION, Family, Parameter
from ..families.base import RowLikelihood, RowScales
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.table import EXACT, Tables
from .calibration import Calibration, FirstStage
from .links import LINKS, CountZero, GivenValue, Link, ShiftedLog
from .new_levels import Shifts, compute_new_level_deviations, integrate_effects, integrate_zero_effects
from .observation import ObservationScheme
from .rows import Rows
from .terms import PenalizedTerm
from .zeros import ZERO, ZERO_LIKELIHOODS, ZeroModel, get_zero_mixture

# "auto" is maximum likelihood, corrected for its bias where that exceeds its standard error.
type Estimator = Literal["auto", "ml", "pearson"]
type LinearPredictors = dict[str, FloatArray]


@dataclass(frozen=True, eq=False)
class Predictor:
    """How one parameter is modelled: by a design, by one constant, or by a fixed value with no coefficients."""

    parameter: Parameter
    has_design: bool = False
    fixed_value: float | None = None
    penalty: FloatArray | None = None  # the fit minimises deviance + b' P b

    @property
    def is_constant(self) -> bool:
        return not self.has_design and self.fixed_value is None

    @cached_property
    def link(self) -> type[Link]:
        return LINKS[self.parameter.link]

    @cached_property
    def shift(self) -> float:
        return 0.0 if self.has_design else self.parameter.shift

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """Of a constant's linear predictor."""
        low, high = self.apply_link(np.array(self.parameter.bounds))
        return float(low), float(high)

    def apply_link(self, values: FloatArray) -> FloatArray:
        if self.link is CountZero:
            return CountZero.apply_at(values, self.parameter.link_dispersion)
        return np.log1p(values / self.shift) if self.shift else self.link.apply(values)

    def invert_link(self, eta: FloatArray) -> Link:
        if self.link is CountZero:
            return CountZero(eta, self.parameter.link_dispersion)
        return ShiftedLog(eta, self.shift) if self.shift else self.link(eta)


@dataclass(frozen=True, eq=False)
class Estimates:
    """The coefficients of each estimated parameter and of any second stage, with a row per replicate."""

    coefficients: dict[str, FloatArray]

    @property
    def location(self) -> FloatArray:
        return self.coefficients[LOCATION]

    def __len__(self) -> int:
        return len(self.location)

    def __getitem__(self, replicates: IntArray | BoolArray) -> Estimates:
        return Estimates({name: values[replicates] for name, values in self.coefficients.items()})

    def __or__(self, coefficients: Mapping[str, FloatArray]) -> Estimates:
        return Estimates({**self.coefficients, **coefficients})

    def repeat(self, count: int) -> Estimates:
        return self[np.zeros(count, int)]

    def replace_replicates(self, replicates: IntArray | BoolArray, other: Estimates) -> Estimates:
        result = self[np.arange(len(self))]
        for name, values in result.coefficients.items():
            values[replicates] = other.coefficients[name]
        return result


@dataclass(frozen=True, eq=False)
class ModelSpec:
    family: type[Family]
    predictors: Mapping[str, Predictor]  # the location, then the other parameters with a design, then the rest
    residual_degrees: float
    observation: ObservationScheme = field(default_factory=ObservationScheme)
    estimator: Estimator = "ml"  # of the dispersion
    response_unit: float = 1.0
    # A second stage that replaces the family's distribution. The likelihood stays that of the family.
    calibration: Calibration | None = None
    zero_model: ZeroModel | None = None  # with the predictor ZERO. A hurdle's `observation` is that given Y > 0
    terms: tuple[PenalizedTerm, ...] = ()  # random intercepts and smooths

    @property
    def groups(self) -> tuple[PenalizedTerm, ...]:
        return tuple(term for term in self.terms if term.is_group)

    @property
    def link(self) -> type[Link]:
        return self.predictors[LOCATION].link

    @property
    def link_name(self) -> str:
        return self.predictors[LOCATION].parameter.link

    @property
    def penalty(self) -> FloatArray | None:
        return self.predictors[LOCATION].penalty

    @cached_property
    def estimated(self) -> tuple[str, ...]:
        """The parameters that have coefficients. Those with a design precede the constants."""
        return tuple(name for name, predictor in self.predictors.items() if predictor.fixed_value is None)

    @cached_property
    def constants(self) -> tuple[str, ...]:
        return tuple(name for name, predictor in self.predictors.items() if predictor.is_constant)

    @cached_property
    def valid_range(self) -> tuple[float, float]:
        """The open interval of the location's linear predictor."""
        return self.link.compute_valid_range(self.family.locations)

    @property
    def has_bounded_range(self) -> bool:
        return self.valid_range != (-np.inf, np.inf)

    @property
    def has_family_likelihood(self) -> bool:
        """Whether nothing wraps the family's likelihood, so that its closed forms apply."""
        return self.observation.is_exact and self.zero_model is None

    @property
    def is_plain(self) -> bool:
        """Whether it is the family's own likelihood, with one design, no penalised terms and no second stage."""
        has_one_design = self.estimated == (LOCATION, *self.constants)
        return has_one_design and self.has_family_likelihood and self.calibration is None and not self.terms

    @property
    def is_edge_reachable(self) -> bool:
        """Whether the optimum can lie on a finite limit of the linear predictor, as a Poisson mean of 0 can."""
        # The zero rows of a hurdle limit the location, and add no term that keeps it away from that limit.
        is_free_at_edge = self.zero_model == "hurdle" or (self.family.has_zero_atom and self.observation.is_exact)
        return is_free_at_edge and self.has_bounded_range

    def is_location_orthogonal(self, rows: Rows) -> bool:
        return self.has_family_likelihood and self.family.is_location_orthogonal(self._get_scales(rows))

    def is_dispersion_separable(self, rows: Rows) -> bool:
        """Whether the dispersion is one estimated number that does not move the fitted locations."""
        return DISPERSION in self.constants and self.family.dispersion_is_scale and self.is_location_orthogonal(rows)

    def fix_parameters(self, values: Mapping[str, float]) -> ModelSpec:
        fixed = {name: Predictor(self.predictors[name].parameter, fixed_value=value) for name, value in values.items()}
        return replace(self, predictors={**self.predictors, **fixed})

    def compute_linear_predictor(self, name: str, rows: Rows, estimates: Estimates) -> FloatArray:
        eta = rows.compute_linear_predictor(name, estimates.coefficients[name])
        for term in self.terms:
            if term.parameter == name:
                eta += term.compute_contribution(rows.terms[term.key], estimates.coefficients[term.key])
        return eta

    def compute_linear_predictors(self, rows: Rows, estimates: Estimates) -> LinearPredictors:
        return {name: self.compute_linear_predictor(name, rows, estimates) for name in self.estimated}

    def compute_new_level_deviations(self, rows: Rows, estimates: Estimates) -> dict[str, FloatArray]:
        return compute_new_level_deviations(self.terms, rows.terms, estimates.coefficients)

    def evaluate_links(self, etas: LinearPredictors) -> dict[str, Link]:
        """The value of each parameter that is fixed or in `etas`."""
        return self._fixed_values | {name: self.predictors[name].invert_link(eta) for name, eta in etas.items()}

    def build_family(self, rows: Rows | None, values: Mapping[str, Link], tables: Tables = EXACT) -> Family:
        """The likelihood of responses that are observed exactly."""
        return self.family(values, self._get_scales(rows), tables)

    def build_likelihood(self, rows: Rows, etas: LinearPredictors, tables: Tables = EXACT) -> RowLikelihood:
        """The likelihood of each cell as it is observed, of shape (replicates, rows)."""
        values = self.evaluate_links(etas)
        likelihood = self.build_component_likelihood(rows, values, tables)
        return likelihood if self.zero_model is None else ZERO_LIKELIHOODS[self.zero_model](likelihood, values[ZERO])

    def build_component_likelihood(
        self, rows: Rows, values: Mapping[str, Link], tables: Tables = EXACT
    ) -> RowLikelihood:
        """`build_likelihood` without the model of the zeros."""
        return self.observation.wrap_family(self.build_family(rows, values, tables), rows)

    def evaluate(self, rows: Rows, estimates: Estimates, tables: Tables = EXACT) -> RowLikelihood:
        return self.build_likelihood(rows, self.compute_linear_predictors(rows, estimates), tables)

    def build_distribution(self, rows: Rows, estimates: Estimates, tables: Tables = EXACT) -> Distribution:
        return self.build_distribution_at(rows, self.compute_linear_predictors(rows, estimates), estimates, tables)

    def build_distribution_at(
        self, rows: Rows, etas: LinearPredictors, estimates: Estimates, tables: Tables = EXACT
    ) -> Distribution:
        """The distribution at the linear predictors `etas`, with the effects of new levels integrated out."""
        if not (self.terms and (deviations := self.compute_new_level_deviations(rows, estimates))):
            return self._build_conditional_distribution(rows, etas, estimates, tables)

        def shift_predictors(shifts: Shifts) -> LinearPredictors:
            return etas | {name: etas[name] + values for name, values in shifts.items()}

        def build_shifted(shifts: Shifts) -> Distribution:
            return self._build_conditional_distribution(rows, shift_predictors(shifts), estimates, tables)

        def compute_information(shifts: Shifts) -> FloatArray:
            return self.build_family(rows, self.evaluate_links(shift_predictors(shifts)), tables).compute_information()

        zero_deviation, is_log = deviations.pop(ZERO, None), self.link.is_log or bool(self.link.saturation)
        mixed = (
            integrate_effects(deviations, is_log, build_shifted, compute_information)
            if deviations
            else build_shifted({})
        )
        if zero_deviation is None:
            return mixed
        return integrate_zero_effects(get_zero_mixture(mixed), etas[ZERO], zero_deviation, self.predictors[ZERO].link)

    def _build_conditional_distribution(
        self, rows: Rows, etas: LinearPredictors, estimates: Estimates, tables: Tables
    ) -> Distribution:
        """A second stage reads its coefficients in `estimates`."""
        if self.calibration is None:
            return self.build_likelihood(rows, etas, tables).distribution
        first_stage = self.build_first_stage(rows, etas, tables)
        ground_up = self.calibration.build_distribution(first_stage, estimates.coefficients, tables)
        calibrated = self.observation.wrap_distribution(ground_up, rows)
        if self.zero_model is None:
            return calibrated
        link = self.predictors[ZERO].invert_link(etas[ZERO])
        return ZERO_LIKELIHOODS[self.zero_model].mixture_class.from_weights(link.value, link.complement, calibrated)

    def build_first_stage(self, rows: Rows, etas: LinearPredictors, tables: Tables) -> FirstStage:
        assert self.calibration is not None
        values, scales, reference = self.evaluate_links(etas), self._get_scales(rows), None
        if scales.weights is not None or self.calibration.reference_weight != 1:
            weights = np.full(len(rows), self.calibration.reference_weight)
            reference = self.family(values, replace(scales, weights=weights), tables).distribution
        predictors = [etas[LOCATION] - rows.columns.get("offset", 0.0)]
        predictors += [etas[name] for name in self.estimated[1:] if self.predictors[name].has_design and name != ZERO]
        return FirstStage(self.family(values, scales, tables).distribution, reference, predictors)

    @cached_property
    def _fixed_values(self) -> dict[str, Link]:
        values = {name: predictor.fixed_value for name, predictor in self.predictors.items()}
        return {name: GivenValue(value) for name, value in values.items() if value is not None}

    def _get_scales(self, rows: Rows | None) -> RowScales:
        columns = {} if rows is None else rows.columns
        return RowScales(columns.get("size"), columns.get("weights"), columns.get("exposure"), self.response_unit)
