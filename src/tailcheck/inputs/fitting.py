"""Validate the options of a fit, and run it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from ..bootstrap.execution import limit_blas_threads
from ..distributions.recording import RECORDING_COLUMNS
from ..distributions.tweedie import POWERS
from ..errors import InputError, Option
from ..families import DISPERSION, LOCATION, POWER, Family, Parameter, parse_family
from ..fitting.single import fit_response
from ..models.basis import compute_basis
from ..models.observation import choose_scheme
from ..models.rows import Rows
from ..models.spec import Estimates, Estimator, ModelSpec, Predictor
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray
from ..numerics.matrix import DesignMatrix
from .aliasing import Design
from .bindings import ColumnBindings
from .calibration import calibrate_model
from .data import Data, format_count
from .encoders import Encoder, MatrixEncoder
from .estimator import EstimatorEncoder
from .fit_notes import describe_estimates
from .formula import FormulaEncoder
from .model import BoundModel
from .model_rounding import apply_automatic_rounding
from .observations import Observations
from .penalized_terms import validate_penalized_model
from .recording import bound_truncated_parameter
from .rounding import get_rounding_unit
from .schema import InputSchema
from .zeros import add_zero_start, parse_zero_model, validate_positive_responses, validate_zero_model

_ESTIMATORS: dict[str, Estimator] = {"auto": "auto", "ml": "ml", "pearson": "pearson"}


@dataclass(frozen=True)
class FitOptions:
    family: str
    link: str | None = None
    power: float | None = None
    dispersion: str | float = "auto"
    positive_only: bool = False
    dispersion_formula: str | None = None
    dispersion_matrix: object = None
    zero_formula: str | None = None
    zero_matrix: object = None
    zero_model: str | None = None


@dataclass(frozen=True)
class PreparedFit:
    """Rows that are read and options that are validated, ready to fit."""

    schema: InputSchema
    observations: Observations
    matrices: Mapping[str, DesignMatrix]  # the user's columns, by parameter
    estimator: Estimator
    fixed_values: Mapping[str, float]
    is_calibrated: bool = False
    zero_parameter: Parameter = Parameter(ZERO, "logit")
    # An estimate to continue from: the linear predictor of each design, and the value of each constant.
    start: Mapping[str, FloatArray] | None = None

    def fit(
        self, ridge: FloatArray | None = None, hint: FloatArray | None = None, notes: tuple[str, ...] = ()
    ) -> BoundModel:
        """`ridge` penalises each coefficient's square against the deviance; `hint` is a linear predictor."""
        observations, (row_count, column_count) = self.observations, self.matrices[LOCATION].shape
        if np.ptp(observations.y) == 0:
            _validate_row_count(row_count, column_count)
            raise InputError(
                f"The response {self.schema.encoder.response_name!r} is constant: it is {observations.y[0]:g} in every "
                "row. There is no spread to model; is it the right column?"
            )
        with limit_blas_threads():
            designs, matrices = {}, {}
            for name, x in self.matrices.items():
                names = self.schema.encoders[name].names
                designs[name], matrices[name] = Design.build(x, names, ridge if name == LOCATION else None)
            basis = designs[LOCATION].basis
            rank = (basis if ridge is None else compute_basis(self.matrices[LOCATION])).kept.size
            _validate_row_count(row_count, column_count if row_count <= rank else 0)
            if DISPERSION in matrices:
                _validate_row_count(row_count, rank + matrices[DISPERSION].columns)
            if ZERO in matrices:
                count = sum(matrix.columns for name, matrix in matrices.items() if name != ZERO)
                validate_positive_responses(observations.y, count, self.schema.encoder.response_name)
            spec = self.build_spec(row_count - rank, basis.transform_penalty(ridge))
            validate_penalized_model(spec, row_count, sum(matrix.columns for matrix in matrices.values()))
            rows = Rows(matrices, observations.columns, terms=observations.terms)
            fit = fit_response(spec, rows, observations.y, hint, self._convert_start(spec, rows))
        aliased = [
            f"Dropped {'' if name == LOCATION else f'from the {name} model '}as redundant (aliased with other "
            "columns): "
            f"{design.list_aliased()}."
            for name, design in designs.items()
            if design.aliasing
        ]
        all_notes = [*observations.notes, *notes, *aliased, *describe_estimates(fit, observations.variables)]
        model = apply_automatic_rounding(BoundModel(self.schema, designs, fit, all_notes, observations))
        return calibrate_model(model) if self.is_calibrated else model

    def _convert_start(self, spec: ModelSpec, rows: Rows) -> Estimates | None:
        if self.start is None:
            return None
        coefficients = {}
        for name in spec.estimated:
            values, matrix = np.atleast_2d(self.start[name]), rows.matrices.get(name)
            coefficients[name] = (
                spec.predictors[name].apply_link(values) if matrix is None else matrix.solve_least_squares(values)
            )
        return Estimates(coefficients)

    def remove_rounding(self) -> PreparedFit:
        """The fit of an outside library, which takes the responses as exact. Rounded zeros become tiny amounts."""
        schema, observations = self.schema, self.observations
        y, unit = observations.y, get_rounding_unit(observations)
        if unit is not None and not schema.has_zero_atom and schema.family.support.low == 0:
            y = np.where(y == 0, 1e-8 * unit, y)
        if unit is not None:
            columns = {name: values for name, values in observations.columns.items() if name not in RECORDING_COLUMNS}
            observations = replace(observations, y=y, columns=columns)
        schema = replace(schema, bindings=replace(schema.bindings, rounding=None))
        return replace(self, schema=schema, observations=observations)

    def build_spec(self, residual_degrees: int, penalty: FloatArray | None) -> ModelSpec:
        schema, family, columns = self.schema, self.schema.family, self.observations.columns
        y = self.observations.y + columns["origin"] if "origin" in columns else self.observations.y
        is_truncated = schema.bindings.truncated_below is not None or schema.bindings.deductible is not None
        predictors = {LOCATION: Predictor(Parameter(LOCATION, schema.link), has_design=True, penalty=penalty)}
        zero_parameters = [add_zero_start(self.zero_parameter, y)] if schema.zero_model else []
        y = y[y > 0] if schema.has_positive_part else y
        parameters = [*family.adapt_parameters(y), *zero_parameters]
        for parameter in sorted(parameters, key=lambda parameter: parameter.name not in self.matrices):
            parameter = bound_truncated_parameter(parameter, family) if is_truncated else parameter
            predictors[parameter.name] = Predictor(
                parameter, parameter.name in self.matrices, self.fixed_values.get(parameter.name)
            )
        observation = choose_scheme(columns, schema.is_zero_truncated)
        spec = ModelSpec(
            family,
            predictors,
            residual_degrees,
            observation,
            self.estimator,
            zero_model=schema.zero_model,
            terms=schema.penalized_terms,
        )
        are_all_constant = len(spec.constants) == len(family.parameters)
        return replace(spec, response_unit=family.choose_response_unit(y)) if are_all_constant else spec


def prepare_fit(
    encoder: Encoder, data: Data, bindings: ColumnBindings, options: FitOptions, imported: bool = False,
    zero_encoder: Encoder | None = None,
) -> PreparedFit:  # fmt: skip
    """`zero_encoder` takes the place of the options' formula or matrix of the zeros."""
    family, is_calibrated = parse_family(options.family)
    link = family.links[0] if options.link is None else str(options.link).lower()
    if link not in family.links:
        raise InputError(
            f"The {family.title} family has no link {options.link!r}. Choose from: {', '.join(family.links)}."
        )
    if options.positive_only and family.support.low < 0:
        raise InputError(
            t"The {family.title} family has no zeros to leave out. Drop {Option('positive_only')}, or use 'gamma' "
            t"or 'lognormal'."
        )
    estimator, dispersion = _parse_dispersion(options, family)
    power = _parse_power(options.power, family)
    encoders, matrices = {LOCATION: encoder}, {}
    for name, formula, matrix in (
        (DISPERSION, options.dispersion_formula, options.dispersion_matrix),
        (ZERO, options.zero_formula, options.zero_matrix),
    ):
        if formula is not None:
            encoders[name] = FormulaEncoder(
                formula, bindings.get_column_names(), has_response=False, response_columns=encoder.response_columns
            )
        elif matrix is not None:
            encoders[name], matrices[name] = MatrixEncoder(), matrix
    if zero_encoder is not None:
        encoders[ZERO] = zero_encoder
    if zero_model := parse_zero_model(options.zero_model, ZERO in encoders):
        has_atom = family.has_zero_atom and (power is None or power < 2)
        validate_zero_model(zero_model, family, has_atom, bindings, options.positive_only, estimator == "pearson")
    schema = InputSchema(
        encoders,
        family,
        link,
        power,
        bool(options.positive_only),
        imported,
        bindings.drop_arrays(),
        zero_model=zero_model,
    )
    if isinstance(encoder, EstimatorEncoder):
        location_encoder = encoder.adapt_location(data, family, encoders, schema.is_zero_truncated)
        schema = replace(schema, encoders=encoders | {LOCATION: location_encoder})
    fixed = {name: value for name, value in ((DISPERSION, dispersion), (POWER, power)) if value is not None}
    observations, designs = schema.read(data, bindings, matrices)
    if bindings.is_rounding_automatic and (unit := get_rounding_unit(observations)) is not None:
        schema = replace(schema, bindings=replace(schema.bindings, rounding=unit))
    return PreparedFit(schema, observations, designs, estimator, fixed, is_calibrated)


def _is_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _parse_power(power: float | None, family: type[Family]) -> float | None:
    if power is None:
        return None
    if not family.has_parameter(POWER):
        raise InputError(
            f"Only the Tweedie family takes a power, not {family.title}. Leave it out, or use family 'tweedie'."
        )
    if not _is_real(power):
        raise InputError(f"power must be one number, not {power!r}.")
    return float(POWERS.validate("power", power))


def _parse_dispersion(options: FitOptions, family: type[Family]) -> tuple[Estimator, float | None]:
    """The estimator, and the value if it is fixed."""
    given, formula = options.dispersion, Option("dispersion_formula")
    estimator = _ESTIMATORS.get(given.lower()) if isinstance(given, str) else None
    value = float(given) if _is_real(given) else np.nan
    if estimator is None and not (0 < value < np.inf or (value == 0 and family.discrete)):
        raise InputError(f"dispersion must be 'auto', 'ml', 'pearson' or a positive number, not {given!r}.")
    is_modelled = options.dispersion_formula is not None or options.dispersion_matrix is not None
    if not family.has_dispersion:
        if is_modelled:
            remedy = family.dispersion_remedy
            raise InputError(t"The {family.title} family has no dispersion for {formula} to model.{remedy}")
        if estimator not in ("auto", "ml") and value != 1:
            if not family.discrete:
                raise InputError(f"The {family.title} family has no dispersion to set.{family.dispersion_remedy}")
            raise create_quasi_likelihood_error(family)
        return "ml", None
    if is_modelled and estimator not in ("auto", "ml"):
        raise InputError(
            t"{formula} is estimated by maximum likelihood, so {Option('dispersion')} cannot be {given!r}. Leave "
            t"one of them out."
        )
    if estimator == "pearson" and not family.takes_pearson:
        raise InputError(f"The {family.title} family has no Pearson estimate of its dispersion. Use 'auto' or 'ml'.")
    return (estimator, None) if estimator else ("ml", value)


def create_quasi_likelihood_error(family: type[Family]) -> InputError:
    remedy = "family 'negative_binomial' for overdispersed counts, or 'tweedie' for amounts"
    if family.weight_role == "trials":
        remedy = "family 'binomial' with dispersion 1, whose `spread` check shows any overdispersion"
    return InputError(
        f"A {family.title} model with a dispersion other than 1 is a quasi-likelihood fit: it has a mean and a "
        f"variance but no distribution, so there is no tail to check. Try {remedy}."
    )


def _validate_row_count(row_count: int, coefficient_count: int) -> None:
    if row_count <= max(coefficient_count, 1):
        raise InputError(
            f"There are {format_count(row_count)} for {format_count(coefficient_count, 'coefficient')}. A fit needs "
            "more rows than coefficients: add rows or use fewer predictors."
        )
