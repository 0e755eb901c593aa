"""The encoder of a formula that another library has fitted."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .data import Data, format_first_line, to_python_scalar
from .design import DesignLayout
from .evaluation import FactorEvaluator, unwrap_values
from .formula import FormulaEncoder
from .names import parse_expression
from .row_independence import TOLERANCE, DesignMatrix, are_close, is_row_independent
from .state import State
from .terms import TermList, Terms, list_columns, list_factors, restrict_columns

type LibraryDesign = Callable[[pd.DataFrame], DesignMatrix]


def find_variables(terms: TermList, columns: Sequence[object], namespace: Mapping[str, object]) -> dict[str, object]:
    """Return the entries of `namespace` that `terms` use."""
    trees = [parse_expression(factor.name) for factor in list_factors(terms) if factor.method == "python"]
    names = [node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {name: namespace[name] for name in names if name in namespace and name not in columns}


def _select_columns(x: DesignMatrix, indices: list[int]) -> DesignMatrix:
    """An index of -1 gives a column of zeros."""
    if isinstance(x, np.ndarray):
        return np.hstack([x, np.zeros((len(x), 1))])[:, indices]
    return sparse.csr_array(sparse.hstack([x, sparse.csr_array((x.shape[0], 1))], "csr")[:, indices])


def _match_columns(
    x: DesignMatrix, names: list[str], imported: DesignMatrix, imported_names: list[str]
) -> list[int] | None:
    """Return the index in `x` of each imported column, or None if `x` lacks one."""
    weights = np.random.default_rng(0).normal(size=(x.shape[0],))
    checksums, imported_checksums = weights @ x, weights @ imported
    limits = TOLERANCE * (np.abs(weights) @ abs(imported))
    is_free, index_by_name, indices = np.ones(len(names), bool), {name: k for k, name in enumerate(names)}, []
    for name, checksum, limit in zip(imported_names, imported_checksums, limits, strict=True):
        gaps = np.where(is_free, np.abs(checksums - checksum), np.inf)
        candidates = [index_by_name[name]] if name in index_by_name else []
        index = next((k for k in [*candidates, int(np.argmin(gaps))] if gaps[k] <= limit), -1)
        is_free[index] &= index < 0
        indices.append(index)
    # Without its column of zeros, an unseen cell of an interaction would go unnoticed in new rows.
    is_match = not np.any(is_free & (checksums == 0)) and are_close(_select_columns(x, indices), imported)
    return indices if is_match else None


class ImportedFormulaEncoder(FormulaEncoder):
    """Encodes as our own formula if that reproduces the imported design, and otherwise through the library.

    `namespace` has the user's variables and functions. Call `open` and then `adopt_fit`, with the training rows.
    """

    state_type = "imported_formula"
    _FIELDS = (
        "keeps_missing_levels",
        "column_indices",
        "library_design",
        "library_dtypes",
        "response_levels",
        "has_trials",
    )

    def __init__(self, text: str, namespace: Mapping[str, object] = {}, keeps_missing_levels: bool = False) -> None:
        super().__init__(text)
        self._namespace, self._keeps_missing_levels = namespace, keeps_missing_levels
        self._column_indices: list[int] = []
        self._library_design: LibraryDesign | None = None
        self._library_dtypes: dict[str, Any] = {}
        self._response_levels: list[object] = []  # of a categorical response; the first is the success
        self._has_trials = False

    @property
    def user_variables(self) -> dict[str, object]:
        """The entries of the namespace that the predictors use."""
        return {name: value for name, value in self._right_evaluator.constants.items() if name.isidentifier()}

    def _parse(self, columns: list[object]) -> None:
        terms = Terms(self.description, columns, has_response=bool(re.match(r"\s*[^\s~].*~", self.description, re.S)))
        self._left_evaluator = FactorEvaluator(find_variables(terms.left, columns, self._namespace))
        self._right_evaluator = FactorEvaluator(find_variables(terms.right, columns, self._namespace))
        self._namespace = {}
        self._set_terms(restrict_columns(terms.left, columns), restrict_columns(terms.right, columns))
        defined = {*columns, *self._left_evaluator.constants, *self._right_evaluator.constants}
        if unknown := [name for name in list_columns([*terms.left, *terms.right]) if name not in defined]:
            raise InputError(
                f"The formula {self.description!r} reads {unknown[0]!r}, which is neither a column of the data nor a "
                "constant that is defined where from_model is called. Make it one of the two."
            )

    def adopt_fit(self, data: Data, names: list[str], library_design: LibraryDesign) -> None:
        """Verify that new rows will be encoded as `data.matrix` and `data.y` were."""
        assert data.matrix is not None
        row_indices = np.arange(len(data)) if data.is_dropped is None else np.flatnonzero(~data.is_dropped)
        imported = data.matrix if data.is_dropped is None else data.matrix[row_indices]
        self._training_row_count = len(data)
        if not self._left:
            self._name_response(data.y)
        elif data.y is not None:
            self._adopt_response(data, row_indices)
        reason = "a variable, function or column that it uses is not as it was in the fit, or an integer overflowed"
        try:
            is_translated = self._translate(data, row_indices, imported, names)
        except InputError as error:
            is_translated, reason = False, str(error).rstrip(".")
        if not is_translated and not self._adopt_library_design(data, row_indices, imported, library_design):
            raise InputError(f"The formula {self.description!r} does not reproduce the fitted design: {reason}.")
        self.names = names

    def _translate(self, data: Data, row_indices: IntArray, imported: DesignMatrix, names: list[str]) -> bool:
        variables = self.user_variables
        # The libraries compute knots and statistics before they drop the rows with a missing value.
        for training_indices in [row_indices, np.arange(len(data))][: 1 + (row_indices.size < len(data))]:
            self._right_evaluator = FactorEvaluator(dict(variables))
            values = self._fit_factors(self._fit_predictors(data, training_indices, merges_spacing=False))
            if training_indices is not row_indices:
                values = self._evaluate_factors(self._fit_predictors(data, row_indices, merges_spacing=False))
            for is_full_rank in (True, False):
                self._layout = DesignLayout(is_full_rank)
                x = self._build_design(data, row_indices, values)
                if indices := _match_columns(x, self._layout.names, imported, names):
                    self._column_indices = indices
                    self._right_evaluator.remove_unused_variables(list_factors(self._right))
                    return True
        return False

    def _adopt_library_design(
        self, data: Data, row_indices: IntArray, imported: DesignMatrix, library_design: LibraryDesign
    ) -> bool:
        self._library_design, self._right_evaluator, self._layout = library_design, FactorEvaluator(), DesignLayout()
        self._library_dtypes = {name: data.get_column(name).dtype for name in self.predictor_columns}
        self._fit_predictors(data, row_indices, merges_spacing=False)
        return is_row_independent(
            lambda subset: self._encode_with_library(data, row_indices[subset]), imported
        ) and are_close(self._encode_with_library(data, row_indices), imported)

    def _adopt_response(self, data: Data, row_indices: IntArray) -> None:
        expected = super().read_response(data)[row_indices, None]
        values = self._evaluate_left_side(data)[0]
        if len(values) == 1 and np.ndim(unwrap_values(values[0])) == 1 and np.isin(expected, (0, 1)).all():
            labels = np.asarray(unwrap_values(values[0]))[row_indices]
            levels = pd.unique(labels[np.argsort(-expected[:, 0], kind="stable")])
            if expected.any() and not np.array_equal(labels, expected[:, 0]):
                self._response_levels = [to_python_scalar(level) for level in levels]
        responses = self._compute_responses(data)[row_indices]
        self._left_evaluator.remove_unused_variables(list_factors(self._left))
        self._has_trials = responses.shape[1] == 2
        if not are_close(responses[:, :1], expected):
            raise InputError(
                f"The response {self.response_name!r} of the data is not the one that was fitted: the data, or a "
                "variable in the formula, changed since the fit. Fit the model again, and pass that result."
            )

    def _compute_responses(self, data: Data) -> FloatArray:
        if not self._response_levels:
            return super()._compute_responses(data)
        [values], is_missing = self._evaluate_left_side(data)
        labels = pd.Series(unwrap_values(values)).astype(object)
        if (is_unseen := ~labels.isin(self._response_levels).to_numpy() & ~is_missing).any():
            raise InputError(
                f"The response {self.response_name!r} has the level {labels.iloc[int(np.argmax(is_unseen))]!r}, which "
                f"the model never saw, {data.describe_rows(is_unseen)}. Correct or drop those rows."
            )
        return np.where(is_missing, np.nan, labels.isin(self._response_levels[:1]))[:, None]

    def read_response(self, data: Data) -> FloatArray:
        return self._compute_responses(data)[:, 0] if data.y is None and self._left else super().read_response(data)

    def read_trials(self, data: Data) -> FloatArray | None:
        if self._has_trials and all(name in data.frame for name in self.response_columns):
            return np.asarray(self._compute_responses(data).sum(axis=1))
        return None

    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        if data.is_dropped is not None:
            return {}
        kept = {
            repr(name) for name, kind in self._column_types.items() if kind.has_levels and self._keeps_missing_levels
        }
        return {name: is_missing for name, is_missing in super().find_missing(data).items() if name not in kept}

    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        if data.matrix is not None:
            return data.matrix[rows]
        if self._library_design is not None:
            return self._encode_with_library(data, rows)
        return _select_columns(super().encode(data, rows), self._column_indices)

    def _encode_with_library(self, data: Data, row_indices: IntArray) -> DesignMatrix:
        assert self._library_design is not None
        columns = {name: kind.read(data, name, row_indices) for name, kind in self._column_types.items()}
        for name, dtype in self._library_dtypes.items():
            if self._column_types[name].has_levels:  # the library takes a factor only in the dtype of the fit
                columns[name] = columns[name].astype(object).astype(dtype)
            elif dtype.kind in "iu" and (columns[name] % 1 == 0).all():
                columns[name] = columns[name].astype(np.int64)
        try:
            return self._library_design(pd.DataFrame(columns, index=range(row_indices.size)))
        except Exception as error:  # a formula is the user's code
            raise InputError(f"The model's own formula cannot encode these rows: {format_first_line(error)}") from error

    def _get_fields(self) -> State:
        return super()._get_fields() | {name: getattr(self, f"_{name}") for name in self._FIELDS}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        super()._set_fields(fields, trusted)
        for name in self._FIELDS:
            setattr(self, f"_{name}", fields[name])
