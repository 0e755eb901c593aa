"""The encoder of a formula."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Token

from ..diagnostics.variables import Variable
from ..errors import InputError, Option
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .column_types import ColumnType
from .data import Data, is_text
from .design import DesignLayout, validate_labels_defined
from .encoders import Encoder
from .evaluation import Columns, FactorEvaluator, is_categorical, unwrap_values
from .labels import find_label_variants
from .names import escape_names, unescape_names
from .penalized_terms import PenalizedTerms
from .row_independence import DesignMatrix
from .state import State, create_untrusted_error
from .terms import TermFactor, TermList, Terms, convert_terms, list_columns, list_factors, restrict_columns

_RESPONSE_HINT = "; code a yes/no response as 1 and 0"


def _restore_terms(stored: list[list[list[str]]], columns: list[str]) -> TermList:
    terms = [[TermFactor.create(name, method, columns) for name, method in term] for term in stored]
    return restrict_columns(terms, columns)


class FormulaEncoder(Encoder):
    """The first `open` parses the formula, and the first `encode` fixes its levels, knots and statistics.

    A dot skips the `reserved` columns. Without `has_response` the formula has no left side, and `response_columns`
    are those of the model that it belongs to.
    """

    state_type = "formula"

    def __init__(
        self,
        text: str,
        reserved: Collection[object] = (),
        has_response: bool = True,
        response_columns: Collection[str] = (),
    ) -> None:
        self.description = text
        self._reserved, self._has_response, self._model_responses = reserved, has_response, list(response_columns)
        self._is_parsed = self._is_response_fitted = False
        self._left: TermList = []
        self._right: TermList = []
        self._left_evaluator, self._right_evaluator = FactorEvaluator(), FactorEvaluator()
        self._column_types: dict[str, ColumnType] = {}
        self._layout = DesignLayout()

    @classmethod
    def from_model_spec(
        cls, text: str, spec: ModelSpec, levels: Mapping[str, list[Any]], data: Data, row_indices: IntArray
    ) -> Self:
        """Rebuild an encoder of version 0.1.0 from its terms, its levels and the rows that it was fitted to."""
        encoder, known_columns = cls(text), list(data.frame.columns)
        encoder._set_terms(Terms(text, known_columns).left, convert_terms(spec.formula, known_columns))
        encoder._fit_predictors(data, row_indices)
        for name, column_levels in levels.items():
            encoder._column_types[name].levels = list(column_levels)
        encoder.read_response(replace(data, y=None))
        encoder._build_design(data, row_indices, encoder._fit_factors(encoder._read_predictors(data, row_indices)))
        encoder.names = encoder._layout.names
        return encoder

    @property
    def predictor_columns(self) -> list[str]:
        return list(dict.fromkeys([*list_columns(self._right), *self.penalized.group_columns]))

    @property
    def label_columns(self) -> list[str]:
        names = [name for name, column_type in self._column_types.items() if column_type.kind == "label"]
        return list(dict.fromkeys([*names, *self.penalized.label_columns]))

    @property
    def response_columns(self) -> list[str]:
        return list_columns(self._left) or super().response_columns

    def read_table(self, data: object, y: object = None) -> Data:
        table = Data.from_frame(data)
        if not self._is_parsed:
            self._parse(list(table.frame.columns))
            for name in list_columns(self._left):
                table.get_column(name)
        return replace(table, y=y)

    def _parse(self, columns: list[object]) -> None:
        terms = Terms(self.description, columns, self._has_response, [*self._reserved, *self._model_responses])
        terms.validate_notation()
        responses = terms.responses or self._model_responses
        if len(responses) == 1 and responses[0] in terms.predictors:
            raise InputError(
                f"{responses[0]!r} is both the response and a predictor. Remove it from the right side of "
                f"{self.description!r}."
            )
        self.penalized = PenalizedTerms.from_formula(terms)
        self._set_terms(terms.left, terms.right)

    def _set_terms(self, left: TermList, right: TermList) -> None:
        self._left, self._right, self._is_parsed = left, right, True
        if left:
            self.response_name = " + ".join(":".join(factor.name for factor in term) for term in left)

    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        return {repr(name): data.get_column(name).isna().to_numpy() for name in self.predictor_columns}

    def read_response(self, data: Data) -> FloatArray:
        if data.y is not None or not self._left:
            return super().read_response(data)
        columns = self._compute_responses(data)
        if columns.shape[1] != 1:
            raise InputError(
                t"The response {self.response_name!r} must be one column. For a sum, write I({self.response_name}); "
                t"for a binomial, pass {Option('trials')}."
            )
        return columns[:, 0]

    def _evaluate_left_side(self, data: Data) -> tuple[list[object], BoolArray]:
        """Return the values of each factor, and which rows are dropped or lack one of their columns."""
        columns = {name: data.get_column(name) for name in list_columns(self._left)}
        for name, column in columns.items():
            if not is_text(column) and column.dtype.kind not in "mM":
                columns[name] = pd.Series(data.to_floats(column, f"The response {name!r}", _RESPONSE_HINT), copy=False)
        evaluate = self._left_evaluator.evaluate if self._is_response_fitted else self._left_evaluator.fit
        values = [evaluate(factor, columns) for factor in list_factors(self._left)]
        self._is_response_fitted = True
        is_dropped = np.zeros(len(data), bool) if data.is_dropped is None else data.is_dropped
        return values, np.any([is_dropped, *(column.isna() for column in columns.values())], axis=0)

    def _compute_responses(self, data: Data) -> FloatArray:
        """Return the left side as a matrix, with NaN in the rows that lack a value."""
        name = f"The response {self.response_name!r}"
        match self._left:
            case [[TermFactor(column_name, "lookup")]]:
                return data.to_floats(data.get_column(column_name), name, _RESPONSE_HINT)[:, None]
        values, is_missing = self._evaluate_left_side(data)
        frames = [
            pd.DataFrame(unwrap_values(value)) for value in values if np.shape(unwrap_values(value))[:1] == (len(data),)
        ]
        if (
            not values
            or len(frames) < len(values)
            or any(is_categorical(v) and type(v) is not pd.Series for v in values)
        ):
            raise InputError(f"{name} must be one column of numbers{_RESPONSE_HINT}.")
        responses = np.column_stack([data.to_floats(c, name, _RESPONSE_HINT) for f in frames for _, c in f.items()])
        responses[is_missing] = np.nan  # a comparison would make a missing value false
        if (is_undefined := np.isnan(responses).any(axis=1) & ~is_missing).any():
            raise InputError(f"{name} is undefined {data.describe_rows(is_undefined)}. Drop those rows.")
        return responses

    def _fit_predictors(self, data: Data, row_indices: IntArray, merges_spacing: bool = True) -> Columns:
        """Infer the type of each predictor, and return the columns as `_read_predictors` does."""
        factors = list_factors(self._right)
        categorical = {factor.columns[0] for factor in factors if factor.is_categorical_column}
        plain = {factor.name for factor in factors if factor.method == "lookup"}
        columns = {}
        for name in list_columns(self._right):
            self._column_types[name], columns[name] = ColumnType.fit(
                data, name, row_indices, name in categorical, name in plain, merges_spacing
            )
        return self._decode_numeric_codes(columns)

    def _read_predictors(self, data: Data, row_indices: IntArray) -> Columns:
        columns = {name: kind.read(data, name, row_indices) for name, kind in self._column_types.items()}
        return self._decode_numeric_codes(columns)

    def _decode_numeric_codes(self, columns: dict[str, pd.Series]) -> Columns:
        for factor in list_factors(self._right):
            for name in () if factor.is_categorical_column else factor.columns:
                if self._column_types[name].kind == "code":  # also used as a number
                    columns[name] = pd.Series(np.asarray(columns[name]))
        return columns

    def _fit_factors(self, columns: Columns) -> dict[str, object]:
        return {factor.name: self._right_evaluator.fit(factor, columns) for factor in list_factors(self._right)}

    def _evaluate_factors(self, columns: Columns) -> dict[str, object]:
        return {factor.name: self._right_evaluator.evaluate(factor, columns) for factor in list_factors(self._right)}

    def _build_design(self, data: Data, row_indices: IntArray, values: Mapping[str, object]) -> DesignMatrix:
        validate_labels_defined(values, lambda is_missing: data.describe_rows(is_missing, row_indices))
        return self._layout.build(self._right, values, row_indices.size)

    def _validate_label_variants(self) -> None:
        """A column that goes through `C` or the user's own code, such as `.str.lower()`, may have variants."""
        for name, column_type in self._column_types.items():
            groups = find_label_variants(level for level in column_type.levels if isinstance(level, str))
            factors = (factor for factor in list_factors(self._right) if name in factor.columns)
            if groups and all(not f.is_categorical_column and self._right_evaluator.is_allowlisted(f) for f in factors):
                quoted = name if name.isidentifier() else f"`{name}`"
                raise InputError(
                    f"{name!r} has the labels {', '.join(map(repr, groups[0]))}, which differ only in case, spacing, "
                    f"trailing punctuation or character width. Spell them alike, or write C({quoted}) to keep them all."
                )

    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        if self.is_fitted:
            return self._build_design(data, rows, self._evaluate_factors(self._read_predictors(data, rows)))
        x = self._build_design(data, rows, self._fit_factors(self._fit_predictors(data, rows)))
        self._validate_label_variants()
        self.names = self._layout.names
        return x

    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        """A number that an imported formula imputes where it is missing is no structure variable."""
        columns = {name: (data.get_column(name), kind.has_levels) for name, kind in self._column_types.items()}
        columns = columns | {n: (data.get_column(n), True) for n in self.penalized.group_columns if n not in columns}
        return [
            data.create_variable(column, name, rows, has_levels)
            for name, (column, has_levels) in columns.items()
            if has_levels or not column.hasnans or column.notna().to_numpy()[rows].all()
        ]

    def _get_fields(self) -> State:
        return {
            "left": [[[factor.name, factor.method] for factor in term] for term in self._left],
            "right": [[[factor.name, factor.method] for factor in term] for term in self._right],
            "columns": [*list_columns(self._left), *self.predictor_columns],
            "left_evaluator": vars(self._left_evaluator),
            "right_evaluator": vars(self._right_evaluator),
            "column_types": {name: vars(column_type) for name, column_type in self._column_types.items()},
            "layout": vars(self._layout),
        } | ({"penalized": self.penalized.to_state()} if self.penalized != PenalizedTerms() else {})

    def _set_fields(self, fields: State, trusted: bool) -> None:
        # The text is not parsed again: formulaic's parser evaluates parts of the left side.
        self._left, self._right = (_restore_terms(fields[side], fields["columns"]) for side in ("left", "right"))
        self._is_parsed = self._is_response_fitted = True
        self._left_evaluator = FactorEvaluator(**fields["left_evaluator"])
        self._right_evaluator = FactorEvaluator(**fields["right_evaluator"])
        self._column_types = {name: ColumnType(**stored) for name, stored in fields["column_types"].items()}
        self._layout = DesignLayout(**fields["layout"])
        self.penalized = PenalizedTerms.from_state(fields.get("penalized", {}))
        if not trusted:
            self._validate_allowlisted(fields["columns"])

    def _validate_allowlisted(self, columns: list[str]) -> None:
        """Validate the terms, which are what runs, and the text, from which a refit would take its terms."""
        try:
            tokens = [t.token for t in tokenize(escape_names(self.description)) if t.kind is Token.Kind.PYTHON]
            text_terms = _restore_terms([[[unescape_names(token), "python"] for token in tokens]], columns)
        except FormulaicError, SyntaxError:
            raise create_untrusted_error(f"the unreadable formula {self.description!r}") from None
        text_evaluator = FactorEvaluator(self._left_evaluator.constants | self._right_evaluator.constants)
        for terms, evaluator in (
            (self._left, self._left_evaluator),
            (self._right, self._right_evaluator),
            (text_terms, text_evaluator),
        ):
            for factor in list_factors(terms):
                if not evaluator.is_allowlisted(factor):
                    raise create_untrusted_error(
                        f"the term {factor.name!r}, with more than formulaic's transforms and NumPy's ufuncs"
                    )
