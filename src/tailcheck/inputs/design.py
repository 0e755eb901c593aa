"""Build the design matrix of a list of terms from their evaluated factors, through formulaic."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term
from scipy import sparse

from ..errors import InputError
from ..numerics.arrays import BoolArray
from .data import format_first_line, validate_design_size
from .evaluation import is_categorical, unwrap_values
from .row_independence import DesignMatrix
from .terms import TermList

_MAX_DENSE_COLUMNS = 40
_MAX_NUMPY_OUTPUT_ROWS = 20_000  # formulaic fills a NumPy matrix across its rows; a frame has a higher fixed cost


def _count_numeric_columns(values: object) -> int:
    plain = unwrap_values(values)
    return len(plain) if isinstance(plain, dict) else math.prod(np.shape(plain)[1:])


def validate_labels_defined(values: Mapping[str, object], describe_rows: Callable[[BoolArray], str]) -> None:
    """formulaic would encode a missing label as the reference level."""
    for name, factor_values in values.items():
        if is_categorical(factor_values) and (is_missing := np.asarray(pd.isna(unwrap_values(factor_values)))).any():
            raise InputError(
                f"The term {name!r} is undefined {describe_rows(is_missing)}. Change the term or drop those rows."
            )


def _choose_output(terms: TermList, values: Mapping[str, object], row_count: int) -> str:
    """Return formulaic's output type. A design past the limits is refused before it is built."""
    level_counts = {name: pd.Series(unwrap_values(v)).nunique() for name, v in values.items() if is_categorical(v)}
    for name, count in level_counts.items():
        if count > 50 and count > 0.8 * row_count:
            raise InputError(
                f"{name!r} has {count:,} levels in {row_count:,} rows, so it looks like an ID, not a category. "
                "Leave it out of the formula, or make it numeric."
            )
    widths = {name: _count_numeric_columns(v) for name, v in values.items() if name not in level_counts}
    indicator_counts = [math.prod(max(level_counts.get(f.name, 1) - 1, 1) for f in term) for term in terms]
    numeric_counts = [math.prod(widths.get(factor.name, 1) for factor in term) for term in terms]
    column_count, is_sparse = math.sumprod(indicator_counts, numeric_counts), sum(indicator_counts) > _MAX_DENSE_COLUMNS
    widest = max(level_counts, key=level_counts.__getitem__, default=None)
    remedy = ""
    if widest is not None and level_counts[widest] > max(numeric_counts):
        remedy = f"{widest!r} has {level_counts[widest]:,} levels: group them, or leave it out if it is an ID."
    validate_design_size(column_count, row_count * (sum(numeric_counts) if is_sparse else column_count), remedy)
    return "sparse" if is_sparse else "numpy" if row_count < _MAX_NUMPY_OUTPUT_ROWS else "pandas"


@dataclass
class DesignLayout:
    """The columns of a design. The first `build` sets all fields but `is_full_rank`."""

    is_full_rank: bool = True
    output: str | None = None
    categories: dict[str, list[Any]] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)

    def build(self, terms: TermList, values: Mapping[str, object], row_count: int) -> DesignMatrix:
        output = self.output or _choose_output(terms, values, row_count)
        # Every factor is looked up in `values`, so formulaic evaluates no code.
        formula = SimpleFormula(
            [Term([Factor(f.name, eval_method="lookup" if f.name in values else "literal") for f in t]) for t in terms]
        )
        encoder_state = {n: (Factor.Kind.CATEGORICAL, {"categories": c}) for n, c in self.categories.items()}
        spec = ModelSpec(formula, "pandas", None, self.is_full_rank, output=output, encoder_state=encoder_state)
        try:
            with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
                matrix = spec.get_model_matrix(pd.DataFrame(index=range(row_count)), values, na_action="ignore")
                plain = matrix.__wrapped__
                x = sparse.csr_array(plain, dtype=float) if output == "sparse" else np.asarray(plain, float)
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(f"Cannot encode the formula's terms: {format_first_line(error)}") from None
        fitted = matrix.model_spec
        assert fitted is not None
        if self.output is None:
            self.output, self.names = output, list(fitted.column_names)
            states = {name: state for name, (_, state) in fitted.encoder_state.items()}
            self.categories = {name: state["categories"] for name, state in states.items() if "categories" in state}
        elif list(fitted.column_names) != self.names:
            raise InputError("The formula gives other columns on these rows than in the fit. Check their dtypes.")
        return x
