"""Rebuild the encoder of a model. An InputError says why a formula can no longer encode new rows."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
from formulaic import model_matrix
from scipy import sparse

from ...adapters import from_glum, from_statsmodels
from ...errors import InputError
from ...inputs.data import Data, format_first_line
from ...inputs.encoders import Encoder, MatrixEncoder
from ...inputs.formula import FormulaEncoder
from ...inputs.imported_formula import ImportedFormulaEncoder, LibraryDesign
from ...inputs.observations import Observations
from ...inputs.row_independence import are_close
from ...inputs.state import serialize_value
from ...inputs.transforms import IndicatorTransform, PipelineTransform, Transform, describe_transform
from ...models.basis import Basis
from ...numerics.matrix import Matrix
from .unpickling import LegacyObject


def migrate_formula_encoder(old: LegacyObject, observations: Observations, basis: Basis, matrix: Matrix) -> Encoder:
    data, positions = observations.data, observations.positions
    if old.class_name == "FormulaEncoder":
        encoder = FormulaEncoder.from_model_spec(old.description, old._spec, old._levels, data, positions)
    else:
        encoder = _migrate_imported_formula(old, observations)
    if encoder.names != old.names or not are_close(
        basis.transform(encoder.encode(data, positions)).join_columns(), matrix.join_columns()
    ):
        raise InputError("Today's evaluation of the formula does not reproduce the fitted design.")
    return encoder


def _migrate_imported_formula(old: LegacyObject, observations: Observations) -> FormulaEncoder:
    data = observations.data
    is_dropped = np.zeros(len(data), bool) if data.is_dropped is None else data.is_dropped
    try:
        encoder, build_design = _rebuild_library_design(old, data.frame)
        fitted_matrix = sparse.csr_array(build_design(data.frame[~is_dropped]))
    except Exception as error:  # a formula is the user's code
        raise InputError(f"The library that fitted it cannot evaluate it here: {format_first_line(error)}") from error
    # `adopt_fit` takes a row for every row of the table, and ignores the dropped ones.
    matrix = sparse.csr_array(fitted_matrix[np.maximum(np.cumsum(~is_dropped) - 1, 0)])
    y = np.zeros(len(data))
    y[observations.positions] = observations.y / (1.0 if observations.unit is None else observations.unit)
    response = pd.Series(y, data.labels, name=old.response_name if vars(old).get("_response_is_named") else None)
    is_unused = ~np.isin(np.arange(len(data)), observations.positions)
    encoder.adopt_fit(replace(data, matrix=matrix, y=response, is_dropped=is_unused), old.names, build_design)
    return encoder


def _rebuild_library_design(old: LegacyObject, frame: pd.DataFrame) -> tuple[ImportedFormulaEncoder, LibraryDesign]:
    """0.1.0 stored none of the user's variables, so they come from the caller. It stored no spec of statsmodels."""
    source, namespace = old._build, from_glum.get_formula_namespace()
    if source.module_name.endswith("from_statsmodels"):
        if source.engine == "patsy":
            patsy = import_module("patsy")
            spec = patsy.dmatrices(source.formula, frame, patsy.EvalEnvironment([{"np": np} | namespace]))[1]
            return from_statsmodels.create_formula_encoder(
                source.formula, spec.design_info, frame, ImportedFormulaEncoder
            )
        spec = model_matrix(source.formula, frame, context=namespace).rhs
        return from_statsmodels.create_formula_encoder(source.formula, spec.model_spec, frame, ImportedFormulaEncoder)
    import_module("tabmat")  # registers the materializer that the spec names
    encoder = ImportedFormulaEncoder(old.description, namespace, old._keeps_missing_levels)
    encoder.read_table(frame)
    return encoder, from_glum.FormulaDesign(source.spec, encoder.user_variables, source.intercept).transform


def migrate_matrix_encoder(old: LegacyObject, data: Data) -> Encoder:
    """Through the stored format, as the model does not hold the X from which an encoder learns its fields."""
    dtypes = {name: column.dtype.kind for name, column in data.frame.items()}
    fields = {
        "intercept": old._intercept,
        "inputs": old._inputs,
        "unread": list(old._unread),
        "backend": "pandas",
        "float_inputs": [j for j, name in enumerate(old._inputs or [None]) if dtypes.get(name, "f") == "f"],
        "transforms": [describe_transform(transform) for transform in _migrate_transforms(old._transform, data)],
    }
    state = {
        "description": MatrixEncoder.description,
        "names": old.names,
        "response_name": getattr(old, "response_name", "y"),
        "response_is_named": getattr(old, "_response_is_named", False),
        "training_row_count": len(data),
        "fields": {name: serialize_value(value) for name, value in fields.items()},
    }
    return MatrixEncoder.from_state(state, trusted=True)


def _migrate_transforms(old: LegacyObject | None, data: Data) -> list[Transform]:
    if old is None:
        return []
    if old.class_name == "Preprocessing":
        return [PipelineTransform(old.steps, {name: list(levels) for name, levels in old.levels.items()})]
    if old.class_name == "_FormulaDesign":
        design = from_glum.FormulaDesign(old.spec, from_glum.find_spec_variables(old.spec), False)
        return [*_migrate_transforms(old.steps, data), PipelineTransform([design], {})]
    transforms = _migrate_transforms(old._steps, data)
    if "_col_0" in old._places:  # glum's name for the first column of an array
        return transforms
    levels = {str(name): list(values) for name, values in old._levels.items()}
    indices = {name: [index] for name, index in old._places.items()} | {
        name: [old._places.get(old._format.format(name=name, category=c), -1) for c in [*values, old._missing]]
        for name, values in levels.items()
    }
    return [*transforms, IndicatorTransform(len(old._places), indices, levels)]
