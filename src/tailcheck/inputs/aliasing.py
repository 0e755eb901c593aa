"""One parameter's design as it was fitted: the columns that are kept, and those that the others explain."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..errors import InputError
from ..models.basis import Basis, IllConditionedError, compute_basis
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.matrix import DesignMatrix, Matrix
from .observations import Observations

_MAX_LISTED = 8


@dataclass(frozen=True, eq=False)
class Aliasing:
    """In the fitted rows, the generic combination `x[:, columns] @ mix` is the solver's matrix times `explained`."""

    columns: IntArray
    mix: FloatArray
    explained: FloatArray
    tolerance: float

    @classmethod
    def find(cls, x: DesignMatrix, basis: Basis, matrix: Matrix) -> Aliasing | None:
        columns = np.setdiff1d(np.arange(x.shape[1]), basis.kept)
        if not columns.size:
            return None
        dropped = x[:, columns]
        magnitudes = abs(dropped).T @ np.ones(x.shape[0]) / x.shape[0]
        mix = (2 + np.cos(columns)) / np.where(magnitudes > 0, magnitudes, 1)
        gram, target = matrix.gram(np.ones((1, x.shape[0])))[0], (dropped @ mix)[None]
        gram.flat[:: len(gram) + 1] += 1e-12  # penalised columns are kept even if they repeat one another
        explained = linalg.lu_solve(linalg.lu_factor(gram), matrix.transposed_times(target)[0])[None]
        rounding = np.abs(target - matrix.times(explained)).max()
        return cls(columns, mix, explained, max(100 * float(rounding), 1e-6))

    def find_violations(self, x: DesignMatrix, matrix: Matrix) -> BoolArray:
        """The rows whose prediction would depend on which of the columns were dropped."""
        target = x[:, self.columns] @ self.mix
        error = np.abs(target - matrix.times(self.explained)[0])
        return np.asarray(error > self.tolerance * np.maximum(np.abs(target), 1))


@dataclass(frozen=True, eq=False)
class Design:
    names: list[str]  # of all the user's columns
    basis: Basis
    aliasing: Aliasing | None

    @classmethod
    def build(cls, x: DesignMatrix, names: list[str], ridge: FloatArray | None = None) -> tuple[Design, Matrix]:
        try:
            basis = compute_basis(x, ridge)
        except IllConditionedError as error:
            raise InputError(
                f"The columns are ill-conditioned: {names[error.index]!r} differs from a combination of the others by "
                "little more than rounding error. Use poly(x, degree) or center(x) for powers, or leave it out."
            ) from None
        if not basis.kept.size:
            raise InputError("The design has no columns, or only zeros. Add an intercept or a predictor.")
        matrix = basis.transform(x)
        return cls(names, basis, Aliasing.find(x, basis, matrix)), matrix

    @property
    def kept_names(self) -> list[str]:
        return [self.names[index] for index in np.sort(self.basis.kept)]

    def list_aliased(self) -> str:
        names = [] if self.aliasing is None else [repr(self.names[index]) for index in self.aliasing.columns]
        return ", ".join(names[:_MAX_LISTED]) + f" and {len(names) - _MAX_LISTED:,} more" * (len(names) > _MAX_LISTED)

    def to_coefficients(self, solved: FloatArray) -> FloatArray:
        """From the solver's coefficients, on the first axis, to those of `kept_names`."""
        return self.basis.to_coefficients(solved)[np.argsort(self.basis.kept)]

    def transform(self, x: DesignMatrix, observations: Observations) -> Matrix:
        """The solver's matrix for new rows."""
        matrix = self.basis.transform(x)
        if self.aliasing and (is_bad := self.aliasing.find_violations(x, matrix)).any():
            raise InputError(
                "The predictors take a combination that the model never saw "
                f"{observations.data.describe_rows(is_bad, observations.positions)}. The fitted rows could not "
                "tell the effect "
                f"of {self.list_aliased()}, so drop those rows or simplify the model."
            )
        return matrix
