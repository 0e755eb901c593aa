"""The encoder of a model around an outside estimator, whose means are the offset of the location."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..diagnostics.finding import OptionValue
from ..diagnostics.variables import Variable
from ..errors import InputError
from ..families import DISPERSION, Family
from ..families.exponential import ExponentialFamily
from ..models.links import LINKS
from ..models.zeros import ZERO
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .data import Data
from .encoders import Encoder
from .estimator_features import FeatureLayout, read_feature_table
from .formula import FormulaEncoder
from .observations import Observations
from .row_independence import DesignMatrix
from .state import State

MEAN_COLUMN = "estimator_mean"  # per unit of exposure, without the offset; formulas may use it
LOG_MEAN_TERM = f"np.log({MEAN_COLUMN})"


@contextmanager
def translate_estimator_errors(estimator: object, action: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the estimator is the user's code
        message = " ".join(str(error).split())
        raise InputError(
            f"The {type(estimator).__name__} could not {action}: {type(error).__name__}: {message}"
        ) from error


def predict_means(estimator: Any, features: Any) -> FloatArray:
    with translate_estimator_errors(estimator, "predict"):
        means = np.asarray(estimator.predict(features), float)
    if means.shape not in ((row_count := features.shape[0],), (row_count, 1)):
        raise InputError(
            f"The {type(estimator).__name__} must predict one number per row, but returned shape {means.shape} for "
            f"{row_count:,} rows."
        )
    return means.ravel()


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """The fit to all rows, and what is needed to use it and to describe it."""

    estimator: Any
    name: str
    layout: FeatureLayout
    training_row_count: int
    is_positive_mean: bool  # it was fitted to the positive rows, so it estimates E[Y | Y > 0]
    call_options: dict[str, OptionValue]  # the keywords of `from_estimator` that `fit` lacks, with literal values
    call_variables: list[str]  # those with other values
    in_sample_means: FloatArray | None  # by row of the training table; a default save omits them


class EstimatorEncoder(FormulaEncoder):
    """The table gets the column `MEAN_COLUMN`: out-of-fold means in training, those of `fitted` for new rows.

    The design is an intercept, and the `adjustment` terms that `adapt_location` adds.
    """

    state_type = "estimator"

    def __init__(
        self, fitted: FittedEstimator, y: object, table: Data, reserved: list[str], adjustment: str = ""
    ) -> None:
        super().__init__(f"~ {adjustment} + 1" if adjustment else "~ 1", reserved, has_response=False)
        self._parse(list(table.frame.columns))
        self.fitted, self._training_row_count = fitted, fitted.training_row_count
        self._name_response(y)
        self.description = " + ".join(filter(None, [fitted.name, adjustment]))

    def adapt_location(
        self, table: Data, family: type[Family], encoders: Mapping[str, Encoder], is_zero_truncated: bool
    ) -> EstimatorEncoder:
        """A new encoder whose design has each term along which exp(location) is no multiple of the estimator's mean.

        A lognormal mean, for example, is exp(location + dispersion / 2), so the location needs the dispersion's terms.
        """
        names = [DISPERSION] * (not issubclass(family, ExponentialFamily))
        names += [ZERO] * (not self.fitted.is_positive_mean)
        terms = [_read_terms(encoders[name], table) for name in names if name in encoders]
        terms = [term for term in dict.fromkeys([*terms, *[LOG_MEAN_TERM] * is_zero_truncated]) if term != "1"]
        reserved = [*map(str, self._reserved), *self.response_columns]
        encoder = EstimatorEncoder(self.fitted, None, table, reserved, " + ".join(terms))
        encoder.response_name, encoder._response_is_named = self.response_name, self._response_is_named
        return encoder

    @property
    def default_formula(self) -> str:
        return f"~ {LOG_MEAN_TERM}"

    @property
    def derived_columns(self) -> list[str]:
        return [MEAN_COLUMN]

    @property
    def source_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.fitted.layout.read_names, *self.predictor_columns, MEAN_COLUMN]))

    @property
    def label_columns(self) -> list[str]:
        layout = self.fitted.layout
        text = [name for name, dtype in layout.dtypes.items() if dtype == "text"]
        return [*layout.categories, *text, *super().label_columns]

    def read_table(self, data: object, y: object = None) -> Data:
        table = read_feature_table(data, y)
        features = self.fitted.layout.select_features(table, np.arange(len(table)))
        if self.fitted.layout.names is None:  # the columns of a frame are matched by position
            table = replace(table, matrix=features)
        return add_means(table, predict_means(self.fitted.estimator, features), y)

    def find_missing(self, data: Data) -> dict[str, BoolArray]:
        """The estimator handles missing features, or raises an error of its own."""
        names = dict.fromkeys([*self.predictor_columns, MEAN_COLUMN])
        return {repr(name): data.get_column(name).isna().to_numpy() for name in names}

    def compute_offset(self, data: Data, row_indices: IntArray, family: type[Family], link: str) -> FloatArray:
        means = data.get_column(MEAN_COLUMN).to_numpy()[row_indices]
        offset, (low, high) = LINKS[link].apply(means), LINKS[link].compute_valid_range(family.locations)
        if (is_invalid := ~((offset > low) & (offset < high) & family.locations.contains(means))).any():
            raise InputError(
                f"The {self.fitted.name} predicts a mean that the {family.title} family cannot have "
                f"{data.describe_rows(is_invalid, row_indices)}, where it is {means[np.argmax(is_invalid)]:.6g}. Use a "
                "gamma, Poisson or Tweedie loss, whose means are positive, or regularise the estimator more."
            )
        return offset

    def create_variables(self, data: Data, rows: IntArray, x: DesignMatrix) -> list[Variable]:
        """The design does not fit the features, so the trend along each is tested in full."""
        mean = data.create_variable(data.get_column(MEAN_COLUMN), MEAN_COLUMN, rows)
        features = self.fitted.layout.create_variables(data, rows)
        return [mean, *super().create_variables(data, rows, x), *(replace(v, in_model=False) for v in features)]

    def get_full_fit_means(self, training: Observations, new: Observations) -> tuple[FloatArray, FloatArray]:
        """The means from the fit to all rows: of the training rows in use, and of new rows."""
        assert self.fitted.in_sample_means is not None
        new_means = new.data.get_column(MEAN_COLUMN).to_numpy()
        return self.fitted.in_sample_means[training.positions], new_means[new.positions]

    def to_state(self, include_data: bool = False) -> State:
        return super().to_state(include_data) | {
            "in_sample_means": self.fitted.in_sample_means if include_data else None
        }

    @classmethod
    def from_state(cls, state: State, trusted: bool) -> Self:
        encoder = super().from_state(state, trusted)
        encoder.fitted = replace(encoder.fitted, in_sample_means=state["in_sample_means"])
        return encoder

    def _get_fields(self) -> State:
        fitted = {field.name: getattr(self.fitted, field.name) for field in fields(self.fitted)}
        fitted |= {"layout": self.fitted.layout.to_state(), "in_sample_means": None}
        return super()._get_fields() | {"fitted": fitted}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        super()._set_fields(fields, trusted)
        stored = fields["fitted"]
        self.fitted = FittedEstimator(**stored | {"layout": FeatureLayout.from_state(stored["layout"])})


def _read_terms(encoder: Encoder, table: Data) -> str:
    encoder.read_table(table.frame)  # parses the formula, so that an error quotes the user's own text
    return encoder.description.rpartition("~")[2].strip()


def add_means(table: Data, means: FloatArray, y: object) -> Data:
    frame = table.frame.drop(columns=MEAN_COLUMN, errors="ignore")
    return replace(table, frame=pd.concat([frame, pd.Series(means, name=MEAN_COLUMN)], axis=1), y=y)
