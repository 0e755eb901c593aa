"""Import models from other libraries. Each adapter ends at one neutral `ExternalFit` description."""

from importlib import import_module
from typing import Any

import pandas as pd

from ..inputs.bindings import ColumnBindings
from ..inputs.model import BoundModel
from .external_fit import create_unsupported_error
from .from_statsmodels import validate_no_data_given
from .pipelines import flatten_steps
from .statsmodels_mixed import import_mixed_model
from .verification import verify_score_equations

_ADAPTERS = {"statsmodels": "from_statsmodels", "glum": "from_glum", "sklearn": "from_sklearn"}


def import_model(
    fitted: object, x: object, y: object, bindings: ColumnBindings, dispersion: str | float, rounding: object
) -> BoundModel:
    estimator_type = type(flatten_steps(fitted)[-1])
    library = estimator_type.__module__.split(".")[0]
    if library not in _ADAPTERS:
        raise create_unsupported_error(f"a {estimator_type.__name__}")
    kind = type(getattr(fitted, "model", None)).__name__ if library == "statsmodels" else None
    if kind == "MixedLM":
        validate_no_data_given(x, y, bindings)
        return import_mixed_model(fitted, dispersion, rounding)
    adapter = import_module(".statsmodels_gam" if kind == "GLMGam" else f".{_ADAPTERS[library]}", __name__)
    bindings = ColumnBindings(
        **{role: _align_by_position(values, x) for role, values in bindings.get_assigned().items()}
    )
    external_fit = adapter.describe_fit(fitted, x, _align_by_position(y, x), bindings)
    return verify_score_equations(external_fit, dispersion, _align_by_position(rounding, x))


def _align_by_position(values: Any, x: object) -> Any:
    """These libraries pair values with the rows of X by position, whatever their labels."""
    if isinstance(values, pd.Series | pd.DataFrame) and isinstance(x, pd.DataFrame) and len(values) == len(x):
        return values.set_axis(x.index)
    return values
