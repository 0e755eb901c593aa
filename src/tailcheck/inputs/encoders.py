"""From the user's data to a design matrix, the same way for fitted rows and for new ones."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, SupportsIndex

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ..diagnostics.variables import Variable
from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .data import Data, is_frame, validate_design_size, validate_row_count
from .matrix_variables import find_matrix_variables
from .penalized_terms import PenalizedTerms
from .row_independence import DesignMatrix, is_row_independent, to_csr
from .state import State, deserialize_value, serialize_value
from .transforms import Transform, create_transform, describe_transform


class Encoder(ABC):
    """`names` are the design's columns, known after the first `encode`."""

    state_type: ClassVar[str]
    names: list[str]
    description = "a design matrix"
    response_name = "y"
    penalized = PenalizedTerms()  # only a formula has any
    _response_is_named = False  # by a Series, so that new rows may have it as a column
    _training_row_count: int | None = None  # of an import, whose objects could hold those rows

    @abstractmethod
    def read_table(self, data: object, y: object = None) -> Data:
        """Return the user's rows as a table. The first call is with the training rows."""

    @abstractmethod
    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        """Return the rows that lack each predictor."""

    @abstractmethod
    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        """Return the design matrix of the rows at these sorted indices."""

    @abstractmethod
    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        """Return the predictors as variables of the structure checks."""

    @property
    @abstractmethod
    def predictor_columns(self) -> Sequence[object]:
        """The columns that `encode` reads."""

    @property
    def label_columns(self) -> list[str]:
        """The predictor columns that were text in the fit, and stay so even if new rows have only digits in them."""
        return []

    @property
    def source_columns(self) -> Sequence[object]:
        """The columns that a prediction reads: the `predictor_columns`, and any that `read_table` needs."""
        return self.predictor_columns

    @property
    def derived_columns(self) -> list[str]:
        """The columns that `read_table` adds to the user's rows."""
        return []

    @property
    def default_formula(self) -> str:
        """The formula of another parameter that takes the predictors of the mean."""
        return "~" + self.description.partition("~")[2]

    @property
    def response_columns(self) -> list[str]:
        """The columns that `response` reads, unless the responses are passed apart."""
        return [self.response_name] if self._response_is_named else []

    @property
    def input_columns(self) -> list[object]:
        """All columns that the encoder reads. A named response need not be a column of the training rows."""
        return list(dict.fromkeys([*self.response_columns, *self.source_columns]))

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "names")

    def read_response(self, data: Data) -> FloatArray:
        given = self.response_name if data.y is None and self._response_is_named else data.y
        if data.y is None and given not in data.frame:
            raise InputError("These rows come without their responses. Pass them as a pair (X, y).")
        return data.to_floats(data.resolve_values(given, "y")[0], repr(self.response_name))

    def _name_response(self, y: object) -> None:
        if isinstance(name := getattr(y, "name", None), str) and name:
            self.response_name, self._response_is_named = name, True

    def read_trials(self, data: Data) -> FloatArray | None:
        """Return the totals of a two-column response."""
        return None

    @abstractmethod
    def _get_fields(self) -> State:
        """Return what the subclass needs to encode new rows."""

    @abstractmethod
    def _set_fields(self, fields: State, trusted: bool) -> None:
        """Invert `_get_fields`."""

    def to_state(self, include_data: bool = False) -> State:
        """Return JSON values and NumPy arrays, for `restore_encoder`.

        Unless `include_data`, an imported step that holds its training rows is an InputError.
        """
        refused_length = None if include_data else self._training_row_count
        return {
            "type": self.state_type,
            "description": self.description,
            "names": list(self.names),
            "response_name": self.response_name,
            "response_is_named": self._response_is_named,
            "training_row_count": self._training_row_count,
            "fields": {name: serialize_value(value, refused_length) for name, value in self._get_fields().items()},
        }

    @classmethod
    def from_state(cls, state: State, trusted: bool) -> Self:
        encoder = cls.__new__(cls)
        encoder.description, encoder.names = state["description"], list(state["names"])
        encoder.response_name, encoder._response_is_named = state["response_name"], state["response_is_named"]
        encoder._training_row_count = state["training_row_count"]
        encoder._set_fields({name: deserialize_value(v, trusted) for name, v in state["fields"].items()}, trusted)
        return encoder

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """pickle alone cannot store the user's local functions, or patsy's objects."""
        if not self.is_fitted:
            return super().__reduce_ex__(protocol)
        return self.from_state, (self.to_state(include_data=True), True)


def to_array(data: Any) -> Any:
    """Return a dense or sparse array of rows by columns."""
    array: Any
    try:
        if sparse.issparse(data):
            array = data
        else:
            array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError:
        raise InputError("The rows of X have unequal lengths. Each needs one value per column.") from None
    array = array.reshape(-1, 1) if array.ndim == 1 else array
    if array.ndim != 2:
        raise InputError(f"X must be a table of rows by columns, but it has shape {array.shape}.")
    validate_row_count(array.shape[0])
    return array


def _to_design(table: Data, x: Any) -> DesignMatrix:
    validate_design_size(x.shape[1], x.nnz if sparse.issparse(x) else x.shape[0] * x.shape[1])
    if sparse.issparse(x):
        compressed = to_csr(x)
        compressed.sum_duplicates()
        compressed.eliminate_zeros()
        return compressed
    if isinstance(x, np.ndarray) and x.dtype.kind in "fiub":
        return np.asarray(x, float)
    frame = Data.from_frame(x).frame if is_frame(x) else pd.DataFrame(x)
    hint = ", or use a formula, which encodes categories"
    matrix = np.empty(frame.shape, order="F")
    for j, (name, column) in enumerate(frame.items()):
        matrix[:, j] = table.to_floats(column, f"Column {name!r} of X", hint)
    return matrix


def _take_rows(x: Any, row_indices: IntArray) -> Any:
    if isinstance(x, pd.DataFrame):
        return x.iloc[row_indices]
    return type(x)(to_csr(x)[row_indices]) if sparse.issparse(x) else x[row_indices]


class MatrixEncoder(Encoder):
    """X as given, or as an imported model's `transforms` convert it, after a column of ones if `intercept`.

    Frames are matched by their `inputs`, the columns that were fitted. New rows may lack the `unread` ones.
    """

    state_type = "matrix"
    _FIELDS = ("intercept", "inputs", "unread", "backend", "float_inputs")

    def __init__(
        self,
        names: Iterable[object] | None = None,
        intercept: bool = False,
        transforms: Sequence[Transform] = (),
        inputs: list[object] | None = None,
        unread: Collection[object] = (),
    ) -> None:
        self._given_names, self._intercept, self._transforms = names, intercept, list(transforms)
        self._inputs, self._unread = inputs, list(unread)
        self._backend = "pandas"  # the transforms may be written for the frame library of the fit
        self._float_inputs: list[int] = []

    @property
    def predictor_columns(self) -> list[object]:
        return [name for name in self._inputs or () if name not in self._unread]

    def read_table(self, data: object, y: object = None) -> Data:
        data = data.to_frame() if isinstance(data, pd.Series) else data
        if is_frame(data):
            table = Data.from_frame(data)
            x = self._select_inputs(table)
        else:
            x = to_array(data)
            labels = y.index if isinstance(y, pd.Series) and len(y) == x.shape[0] else pd.RangeIndex(x.shape[0])
            table = Data(pd.DataFrame(index=range(x.shape[0])), labels)
        matrix = self._compute_design(table, x) if self.is_fitted else self._fit(table, x, data, y)
        if matrix.shape[1] != (column_count := len(self.names) - self._intercept):
            raise InputError(f"X has {matrix.shape[1]} columns, but the model was fitted to {column_count}.")
        return replace(table, matrix=matrix, y=y)

    def _select_inputs(self, table: Data) -> Any:
        if self._inputs is None and not self.is_fitted:
            self._inputs = list(table.frame.columns)
        for name in self.predictor_columns:
            table.get_column(name)
        frame = table.frame
        if self._inputs is not None:
            frame = frame.loc[:, ~frame.columns.duplicated()].reindex(columns=self._inputs)
        return frame.set_axis(table.labels)  # so that a transform's errors name the user's rows

    def _fit(self, table: Data, x: Any, data: Any, y: object) -> DesignMatrix:
        self._name_response(y)
        if self._transforms:
            self._training_row_count = len(table)
            if is_frame(data) and not isinstance(data, pd.DataFrame | Mapping):
                self._backend = str(nw.from_native(data).implementation)
            dtypes = x.dtypes if isinstance(x, pd.DataFrame) else [x.dtype]
            self._float_inputs = [j for j, dtype in enumerate(dtypes) if dtype.kind == "f"]
        matrix = self._compute_design(table, x)
        if not all(transform.is_row_wise for transform in self._transforms) and not is_row_independent(
            lambda row_indices: self._compute_design(table, _take_rows(x, row_indices)), matrix
        ):
            raise InputError(
                "The pipeline does not compute each row from that row alone, so a prediction would depend on the "
                "other rows in the call. Compute statistics of the data in a step's fit(), as StandardScaler does."
            )
        names = self._given_names if self._given_names is not None or self._transforms else self._inputs
        names = [f"x{j}" for j in range(matrix.shape[1])] if names is None else names
        self.names, self._given_names = ["Intercept"] * self._intercept + [str(name) for name in names], None
        return matrix

    def _compute_design(self, table: Data, x: Any) -> DesignMatrix:
        if not all(transform.is_row_wise for transform in self._transforms):
            x = self._widen_integers(x)
            if self._backend in ("polars", "pyarrow") and isinstance(x, pd.DataFrame):
                frame = nw.from_native(x.reset_index(drop=True))
                x = frame.to_polars() if self._backend == "polars" else frame.to_arrow()
        for transform in self._transforms:
            x = transform(x)
        return _to_design(table, x)

    def _widen_integers(self, x: Any) -> Any:
        """In a narrow integer dtype, a step such as x**2 would overflow without a warning."""
        if not isinstance(x, pd.DataFrame):
            return x.astype(float if self._float_inputs else np.int64) if x.dtype.kind in "iu" else x
        integers = [(j, name) for j, (name, dtype) in enumerate(x.dtypes.items()) if dtype.kind in "iu"]
        return x.astype(
            {name: float if j in self._float_inputs or x[name].hasnans else np.int64 for j, name in integers}
        )

    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        x = data.matrix
        assert x is not None
        if np.isfinite(x.sum()):
            return {}
        if isinstance(x, np.ndarray):
            return {"X": np.isnan(x).any(axis=1)}
        return {"X": np.bincount(x.tocoo().row[np.isnan(x.data)], minlength=len(data)) > 0}

    def encode(self, data: Data, rows: IntArray) -> DesignMatrix:
        assert data.matrix is not None
        x = data.matrix if data.is_all_rows(rows) else data.matrix[rows]
        if not self._intercept:
            return x
        ones = np.ones((rows.size, 1))
        return np.hstack([ones, x]) if isinstance(x, np.ndarray) else sparse.hstack([sparse.csr_array(ones), x], "csr")

    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        return find_matrix_variables(x, self.names)

    def _get_fields(self) -> State:
        fields = {name: getattr(self, f"_{name}") for name in self._FIELDS}
        return fields | {"transforms": [describe_transform(transform) for transform in self._transforms]}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        for name in self._FIELDS:
            setattr(self, f"_{name}", fields[name])
        self._transforms = [create_transform(stored, trusted) for stored in fields["transforms"]]
