"""The encoder of an imported additive model: a formula's columns, and then splines with a fixed basis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # imports scipy.interpolate on first use, which saves a tenth of a second
from scipy import sparse

from ..diagnostics.variables import Variable
from ..errors import InputError
from ..numerics.arrays import FloatArray, IntArray
from ..numerics.matrix import DesignMatrix
from .data import Data
from .imported_formula import ImportedFormulaEncoder
from .state import State
from .terms import quote_name


@dataclass(frozen=True, eq=False)
class SplineBasis:
    """Splines in one column. `coefficients` has a row per B-spline of `knots`, and a column per basis function."""

    column: str
    knots: FloatArray
    degree: int
    coefficients: FloatArray

    def encode(self, data: Data, row_indices: IntArray) -> FloatArray:
        x = data.to_floats(data.get_column(self.column), repr(self.column))[row_indices]
        if (is_outside := (x < self.knots[0]) | (x > self.knots[-1])).any():
            raise InputError(
                f"The imported spline in {self.column!r} is defined from {self.knots[0]:g} to {self.knots[-1]:g}, but "
                f"the column is outside that range {data.describe_rows(is_outside, row_indices)}. Drop those rows, or "
                "fit s(x) with tailcheck, which extrapolates linearly."
            )
        return np.asarray(scipy.interpolate.BSpline(self.knots, self.coefficients, self.degree)(x))


class ImportedSplineEncoder(ImportedFormulaEncoder):
    """Call `add_splines` after `adopt_fit`, which is for the linear columns."""

    state_type = "imported_splines"
    _splines: Sequence[SplineBasis] = ()

    def add_splines(self, splines: Sequence[SplineBasis]) -> None:
        self._splines = splines
        for spline in splines:
            term = f"s({quote_name(spline.column)})"
            self.names = [*self.names, *(f"{term}[{index}]" for index in range(spline.coefficients.shape[1]))]
            self.description += f" + {term}"

    @property
    def predictor_columns(self) -> list[str]:
        return list(dict.fromkeys([*super().predictor_columns, *(spline.column for spline in self._splines)]))

    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        x = super().encode(data, rows)
        if data.matrix is not None:  # the training rows, whose matrix has the splines already
            return x
        blocks = [spline.encode(data, rows) for spline in self._splines]
        return (
            np.hstack([x, *blocks])
            if isinstance(x, np.ndarray)
            else sparse.hstack([x, *map(sparse.csr_array, blocks)], "csr")
        )

    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        splined = [
            data.create_variable(data.get_column(spline.column), spline.column, rows) for spline in self._splines
        ]
        return [*super().create_variables(data, rows, x), *splined]

    def _get_fields(self) -> State:
        return super()._get_fields() | {"splines": list(map(vars, self._splines))}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        super()._set_fields(fields, trusted)
        self._splines = [SplineBasis(**stored) for stored in fields["splines"]]
