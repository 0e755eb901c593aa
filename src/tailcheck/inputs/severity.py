"""The weights of a severity model, which count the claims that a row's response averages."""

from collections.abc import Mapping

import numpy as np

from ..models.rows import Rows
from .bindings import ColumnBindings
from .model import BoundModel
from .row_selection import is_whole
from .schema import InputSchema


def is_severity_model(schema: InputSchema) -> bool:
    """Whether the response is a positive amount. Elsewhere a weight is an exposure or a precision."""
    is_amount = schema.family.support.low >= 0 and not schema.family.discrete and schema.zero_model is None
    return is_amount and (schema.positive_only or not schema.has_zero_atom)


def read_prediction_rows(model: BoundModel, data: object, options: Mapping[str, object]) -> tuple[Rows, bool]:
    """The new rows, and whether their weights are claim counts from the column that the fit named.

    A severity model predicts one claim for a row that had none.
    """
    schema, given = model.schema, options.get("weights")
    if not is_severity_model(schema) or (given is None and schema.bindings.weights is None):
        return model.read_new_rows(data, options), False
    table = schema.encoder.read_table(data)
    source = ColumnBindings(schema.bindings.weights).resolve(table, ColumnBindings(given), has_trials=False).weights
    weights = table.to_floats(*table.resolve_values(source, "weights"))
    if (weights == 0).any():
        options = {**options, "weights": np.where(weights == 0, 1.0, weights)}
    return model.read_new_rows(data, options), given is None and bool(is_whole(weights).all())
