"""A model as the Python call that fits it."""

from collections.abc import Mapping

from ..diagnostics.finding import OptionValue
from ..diagnostics.records import ModelRecord


def format_fit_call(
    model: ModelRecord,
    overrides: Mapping[str, OptionValue | None] | None = None,
    arrays: Mapping[str, str] | None = None,
) -> str:
    """The call on one line, with the model's own options and `overrides`, where None removes an option.

    An option that was an array is written as a variable of its own name. `arrays` adds options that are variables.
    """
    options = {"family": model.family.name, **model.options, **(overrides or {})}
    formula = options.pop("formula", model.formula)
    removed = {name for name, value in (overrides or {}).items() if value is None}
    keywords = {name: format_literal(value) for name, value in options.items() if name not in removed}
    keywords |= {name: name for name in model.array_options if name not in options} | dict(arrays or {})
    arguments = ["X", "y"] if model.fit_function == "fit_matrix" else [format_literal(str(formula)), "data"]
    if model.fit_function == "from_estimator":
        arguments = ["estimator", "X", keywords.pop("y", "y")]
    arguments += [f"{name}={value}" for name, value in keywords.items()]
    return f"tc.{model.fit_function}({', '.join(arguments)})"


def format_literal(value: OptionValue | None) -> str:
    literal = repr(value)
    return f'"{literal[1:-1]}"' if isinstance(value, str) and '"' not in value else literal
