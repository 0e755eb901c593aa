"""Open a statsmodels fit as a frame and a formula, to which an adapter then adds groups or splines."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import InputError
from ..inputs.data import Data
from ..inputs.imported_formula import ImportedFormulaEncoder, LibraryDesign
from ..inputs.terms import quote_name
from ..numerics.arrays import FloatArray
from .from_statsmodels import create_formula_encoder


def open_linear_part[T: ImportedFormulaEncoder](
    model: Any, spec: object, x: FloatArray, y: FloatArray, names: list[str], encoder_class: type[T]
) -> tuple[T, Data]:
    """`x` has the linear columns. For a fit to arrays `spec` is None, and they become the columns of a frame."""
    if spec is None:
        is_intercept = np.all(x == 1, axis=0)
        frame = pd.DataFrame(x[:, ~is_intercept], model.data.row_labels, np.array(names, str)[~is_intercept])
        response = _choose_unused_name(str(model.endog_names), frame)
        terms = ["1" if is_intercept.any() else "0", *map(quote_name, frame.columns)]
        table = Data.from_frame(frame.assign(**{response: y}))
        encoder = encoder_class(f"{quote_name(response)} ~ {' + '.join(terms)}")
        encoder.read_table(table.frame)
        build_design: LibraryDesign = pd.DataFrame.to_numpy
    else:
        table = Data.from_frame(model.data.frame)
        if len(table) != y.size:
            raise InputError(
                f"The model's data frame has {len(table):,} rows, but {y.size:,} were fitted. Drop the rows with a "
                "missing value from the frame, fit it again, and pass that result."
            )
        formula = str(getattr(model, "formula_linear", None) or model.formula)
        encoder, build_design = create_formula_encoder(formula, spec, table.frame, encoder_class)
    table = replace(table, matrix=x, y=y, is_dropped=np.zeros(y.size, bool))
    encoder.adopt_fit(table, names, build_design)
    return encoder, table


def find_or_add_column(
    table: Data, name: str, values: ArrayLike, is_match: Callable[[pd.Series], bool]
) -> tuple[Data, str]:
    """The column for which `is_match` holds, preferably that of `name`. Without one, `values` are added."""
    matches = [str(label) for label, column in table.frame.items() if isinstance(label, str) and is_match(column)]
    if matches:
        return table, name if name in matches else matches[0]
    name = _choose_unused_name(name, table.frame)
    return replace(table, frame=table.frame.assign(**{name: np.asarray(values)})), name


def _choose_unused_name(name: str, frame: pd.DataFrame) -> str:
    while name in frame:
        name += "_"
    return name
