"""What a stored model may contain, and the consistency that a loaded one must have."""

import re
from dataclasses import replace

from ..fitting.fit import Fit
from ..inputs.model import BoundModel
from .codec import build_dataclass, split_dataclass

_ROW_LABEL = re.compile(r" \(first(?::| at) row .*\)", re.DOTALL)  # from `Data.describe_row`


def remove_rows(model: BoundModel) -> BoundModel:
    """The model without its training rows, and without their labels in its notes."""
    model = model.drop_rows()
    statistics = model.stored_statistics
    assert statistics is not None
    matrix = statistics.covariance.matrix
    covariance = replace(statistics.covariance, matrix=matrix / 2 + matrix.T / 2)  # stored as one triangle
    notes = [_ROW_LABEL.sub("", note) for note in model.notes]
    return replace(model, notes=notes, stored_statistics=replace(statistics, covariance=covariance))


def remove_unused_columns(model: BoundModel) -> BoundModel:
    if model.training is None:
        return model
    schema, data = model.schema, model.training.data
    used = {name for encoder in schema.encoders.values() for name in encoder.input_columns}
    used.update(schema.bindings.get_column_names())
    frame = data.frame.iloc[:, [index for index, name in enumerate(data.frame.columns) if name in used]]
    return replace(model, training=replace(model.training, data=replace(data, frame=frame)))


def split_model(model: BoundModel) -> dict[str, object]:
    return split_dataclass(remove_unused_columns(model))


def build_model(**values: object) -> BoundModel:
    """The compiled kernels do not check bounds, so arrays of inconsistent shapes must not reach them."""
    model: BoundModel = build_dataclass(BoundModel, **values)
    fitted = model.fitted
    for name, design in model.designs.items():
        basis, width = design.basis, design.basis.kept.size
        _validate_shape("coefficients", fitted.estimates.coefficients[name].shape, (1, width))
        _validate_shape("rotation", basis.rotation.shape, (basis.dense.size, basis.dense.size))
        _validate_shape("column scales", basis.scale.shape, basis.sparse.shape)
        if (replicates := model.stored_replicates) is not None:
            for estimates in (replicates.generating, replicates.refitted):
                _validate_shape("replicates", estimates.coefficients[name].shape[1:], (width,))
        if design.aliasing is not None:
            _validate_shape("aliasing coefficients", design.aliasing.explained.shape, (1, width))
        if isinstance(fitted, Fit):
            matrix = fitted.rows.matrices[name]
            _validate_shape("design", (matrix.rows, matrix.columns), (*fitted.y.shape, width))
    _validate_terms(model)
    if fitted.unbounded_direction is not None:
        _validate_shape("unbounded direction", fitted.unbounded_direction.shape, fitted.estimates.location.shape)
    for name in fitted.spec.constants:
        _validate_shape(name, fitted.estimates.coefficients[name].shape, (1, 1))
    if isinstance(fitted, Fit):
        for name, column in (*fitted.rows.columns.items(), *fitted.rows.score_adjustments.items()):
            _validate_shape(name, column.shape[:1], fitted.y.shape)
    return model


def _validate_terms(model: BoundModel) -> None:
    fitted = model.fitted
    if fitted.spec.terms != model.schema.penalized_terms:
        raise ValueError("the model's penalised terms are not those of its formulas")
    for term in fitted.spec.terms:
        _validate_shape(term.key, fitted.estimates.coefficients[term.key].shape, (1, term.size))
        _validate_shape(term.variance_key, fitted.estimates.coefficients[term.variance_key].shape, (1, 1))
        if isinstance(fitted, Fit):
            design = fitted.rows.terms[term.key]
            _validate_shape(term.key, design.shape, fitted.y.shape + (() if term.is_group else (term.size,)))
            if term.is_group and not ((design >= 0) & (design < term.size)).all():
                raise ValueError(f"the model's {term.key} has a level code outside its {term.size} levels")


def _validate_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    if shape != expected:
        raise ValueError(f"the shape of the model's {name} is {shape}, not {expected}")
