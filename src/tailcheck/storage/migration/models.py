"""Migrate a model. Its estimates and its design are kept as they are; only its encoder is rebuilt."""

import numpy as np

from ...diagnostics.variables import Variable
from ...errors import InputError
from ...families import DISPERSION, LOCATION, POWER, get_family
from ...fitting.fit import Fit
from ...fitting.single import fit_response
from ...inputs.aliasing import Aliasing, Design
from ...inputs.bindings import ColumnBindings
from ...inputs.data import Data, LogColumn
from ...inputs.fitting import PreparedFit
from ...inputs.model import BoundModel
from ...inputs.observations import Observations
from ...inputs.schema import InputSchema, list_scale_variables
from ...inputs.training_only import TrainingOnlyEncoder
from ...models.basis import Basis
from ...models.rows import Rows
from ...models.spec import Estimates, ModelSpec
from ...numerics.matrix import Matrix
from .encoders import migrate_formula_encoder, migrate_matrix_encoder
from .unpickling import LegacyObject, get_family_name

_REFIT_NOTE = (
    "This model was refitted from its rows when it was loaded: in tailcheck 0.1.0 a weight changed a row's lognormal "
    "mean, and now it only divides the variance."
)


def migrate_variable(old: LegacyObject) -> Variable:
    return Variable(old.name, old.values, old.levels, old.in_model)


def migrate_model(old: LegacyObject) -> BoundModel:
    recipe, notes, bindings = old.recipe, list(old.notes), _migrate_bindings(old.recipe.used)
    observations = _migrate_observations(old.observations, bindings)
    design, matrix = _migrate_design(old), _migrate_matrix(old.fit.rows.matrix)
    try:
        if recipe.encoder.class_name == "MatrixEncoder":
            encoder = migrate_matrix_encoder(recipe.encoder, observations.data)
        else:
            encoder = migrate_formula_encoder(recipe.encoder, observations, design.basis, matrix)
    except InputError as error:
        terms = recipe.encoder._terms
        encoder = TrainingOnlyEncoder(
            recipe.encoder.description, design.names, recipe.encoder.response_name,
            [*terms.responses, *terms.predictors], str(error),
        )  # fmt: skip
        notes.append(encoder.refusal)
    family = get_family(get_family_name(recipe.family))
    schema = InputSchema(
        {LOCATION: encoder}, family, old.link, recipe.power, recipe.positive_only, recipe.imported, bindings
    )
    spec, rows = _migrate_spec(old.fit.spec, schema, observations), Rows({LOCATION: matrix}, observations.columns)
    if family.name == "lognormal" and "weights" in rows.columns:
        fit = fit_response(spec, rows, observations.y)
        notes.append(_REFIT_NOTE)
    else:
        fit = Fit.from_estimates(spec, rows, observations.y, _migrate_estimates(old.fit.estimates, spec))
    return BoundModel(schema, {LOCATION: design}, fit, notes, observations)


def _migrate_bindings(old: LegacyObject) -> ColumnBindings:
    sources = vars(old).items()
    return ColumnBindings(**{role: LogColumn(s.name) if isinstance(s, LegacyObject) else s for role, s in sources})


def _migrate_observations(old: LegacyObject, bindings: ColumnBindings) -> Observations:
    data = Data(old.data.frame, old.data.labels, is_dropped=old.data.dropped)
    columns = {name: column for name, column in old.columns.items() if column is not None}
    values = {
        role: columns.get(role, np.zeros(1))
        if source is True
        else data.to_floats(*data.resolve_values(source, role))[old.positions]
        for role, source in bindings.get_assigned().items()
    }
    variables = {variable.name: migrate_variable(variable) for variable in old.variables}
    for variable in list_scale_variables(bindings, values):
        variables.setdefault(variable.name, variable)
    return Observations(data, old.positions, old.y, columns, old.unit, list(variables.values()), old.notes)


def _migrate_design(model: LegacyObject) -> Design:
    basis, old = model.basis, model.aliasing
    aliasing = None if old is None else Aliasing(old.columns, old.mix, old.explained, old.tolerance)
    return Design(model.recipe.encoder.names, Basis(basis.dense, basis.rotation, basis.thin, basis.scale), aliasing)


def _migrate_matrix(old: LegacyObject) -> Matrix:
    return Matrix(old._store[:, old._first : old._first + old.rows].T, old.thin)


def _migrate_spec(old: LegacyObject, schema: InputSchema, observations: Observations) -> ModelSpec:
    """The default estimator of 0.1.0 was "ml", so no migrated dispersion is bias-corrected."""
    is_estimated = isinstance(old.dispersion, str)
    values = {DISPERSION: None if is_estimated else old.dispersion, POWER: old.power}
    fixed_values = {name: value for name, value in values.items() if value is not None}
    prepared = PreparedFit(schema, observations, {}, old.dispersion if is_estimated else "ml", fixed_values)
    return prepared.build_spec(old.residual_degrees, old.penalty)


def _migrate_estimates(old: LegacyObject, spec: ModelSpec) -> Estimates:
    values = {DISPERSION: old.dispersion, POWER: old.power}
    if spec.response_unit != 1:  # a Tweedie dispersion is now that of responses in this unit
        values[DISPERSION] = old.dispersion / spec.response_unit ** (2 - old.power)
    constants = {name: spec.predictors[name].apply_link(values[name]).reshape(1, 1) for name in spec.constants}
    return Estimates({LOCATION: old.coefficients, **constants})
