"""A fitted model bound to the user's columns: it reads new rows, and names its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd

from ..bootstrap.replicate_estimates import ReplicateEstimates, simulate_estimates
from ..diagnostics.variables import get_factor_codes
from ..distributions.recording import Recording
from ..errors import InputError
from ..families import CALIBRATED_PREFIX, DISPERSION
from ..fitting.fit import Fit
from ..fitting.statistics import FitStatistics, LazyFitStatistics
from ..models.calibration import TAIL_INDEX
from ..models.fitted import FittedModel
from ..models.rows import Rows
from ..models.terms import PenalizedTerm
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray
from .aliasing import Design
from .bindings import ColumnBindings
from .data import Data, format_count
from .estimator import EstimatorEncoder
from .observations import Observations
from .rounding import round_validation_rows
from .schema import InputSchema

_ROW_OPTIONS = (*(field.name for field in fields(ColumnBindings)), f"{DISPERSION}_matrix", f"{ZERO}_matrix")


@dataclass(frozen=True, eq=False)
class BoundModel:
    """With its rows, `fitted` is a `Fit`. Without them, the `stored_` fields hold what they gave."""

    schema: InputSchema
    designs: Mapping[str, Design]
    fitted: FittedModel
    notes: list[str]
    training: Observations | None = None
    stored_statistics: FitStatistics | None = None
    stored_replicates: ReplicateEstimates | None = None
    is_chosen: bool = False  # by family="auto"

    @cached_property
    def statistics(self) -> FitStatistics | LazyFitStatistics:
        return self.stored_statistics or LazyFitStatistics(self.fit)

    @cached_property
    def replicates(self) -> ReplicateEstimates:
        return self.stored_replicates or simulate_estimates(self.fit, get_factor_codes(self.observations.variables))

    @property
    def observations(self) -> Observations:
        if self.training is None:
            raise InputError(
                "This model was saved without its rows, so it can only predict. Save it with include_data=True, or "
                "judge its predictions on new rows with check_predictions(y, model.predict(rows))."
            )
        return self.training

    @property
    def fit(self) -> Fit:
        assert self.observations and isinstance(self.fitted, Fit)
        return self.fitted

    @property
    def family_name(self) -> str:
        return CALIBRATED_PREFIX * (self.fitted.spec.calibration is not None) + self.schema.family.name

    def drop_rows(self) -> BoundModel:
        statistics = self.statistics
        return replace(
            self,
            fitted=self.fitted.drop_rows(),
            stored_replicates=self.replicates,
            training=None,
            stored_statistics=statistics.materialize() if isinstance(statistics, LazyFitStatistics) else statistics,
        )

    def compute_coefficients(self, name: str) -> FloatArray:
        """Those of the user's columns."""
        return self.designs[name].to_coefficients(self.fitted.estimates.coefficients[name][0])

    def get_coefficients(self, name: str) -> pd.Series[float]:
        return pd.Series(self.compute_coefficients(name), self.designs[name].kept_names, name="coefficient")

    def get_variance(self, term: PenalizedTerm) -> float:
        return float(self.fitted.estimates.coefficients[term.variance_key].item())

    def get_random_effects(self, term: PenalizedTerm) -> pd.Series[float]:
        group = next(g for g in self.schema.encoders[term.parameter].penalized.groups if g.label == term.label)
        return pd.Series(self.fitted.estimates.coefficients[term.key][0], group.levels, name="effect")

    @cached_property
    def constants(self) -> dict[str, float]:
        """The parameters that have one value for all rows, fixed or estimated."""
        values = self.fitted.get_reported_values()
        return {name: value.item() for name, value in values.items() if name not in self.designs}

    @property
    def shape(self) -> dict[str, float]:
        """The estimated constants other than the dispersion, or the tail index that takes their place."""
        fixed = self.fitted.spec.predictors.keys() - self.fitted.spec.estimated
        shape = {name: value for name, value in self.constants.items() if name not in (DISPERSION, *fixed)}
        tail_index = self.fitted.estimates.coefficients.get(TAIL_INDEX)
        return shape if tail_index is None else {TAIL_INDEX: tail_index.item()}

    @property
    def parameter_count(self) -> int:
        spec, coefficients = self.fitted.spec, self.fitted.estimates.coefficients
        count = sum(coefficients[name].size for name in spec.estimated) + len(spec.terms)
        return count if spec.calibration is None else count + spec.calibration.count_parameters(coefficients)

    def read_new_rows(self, data: object, options: Mapping[str, object]) -> Rows:
        table = self.schema.encoder.read_table(data)
        return self._truncate_at_half_unit(
            self._read_rows(table, {**options, "frequencies": 1}, with_response=False)[1]
        )

    def _truncate_at_half_unit(self, rows: Rows) -> Rows:
        """A rounded amount is positive from half a unit. Without that edge, the mean given Y > 0 would be too low."""
        schema, bindings = self.schema, self.schema.bindings
        is_truncated_higher = bindings.truncated_below is not None or bindings.deductible is not None
        if not schema.has_positive_part or schema.family.discrete or is_truncated_higher:
            return rows
        if bindings.rounding is True or not isinstance(bindings.rounding, Real):  # new rows need not have a unit
            return rows
        edges = Recording(lower_edge=np.full(len(rows), float(bindings.rounding) / 2))
        return replace(rows, columns={**rows.columns, **edges.to_columns()})

    def read_validation(self, validation: object) -> tuple[Observations, Rows]:
        """Read a frame, (X, y), or (X, y, {option: values})."""
        parts = validation if isinstance(validation, tuple | list) else [validation]
        data, y, options = (*parts, None, None, None)[:3]
        if unknown := set(options or {}) - set(_ROW_OPTIONS):
            raise InputError(f"validation cannot take {sorted(unknown)}; it takes: {', '.join(_ROW_OPTIONS)}.")
        observations, rows = self._read_rows(self.schema.encoder.read_table(data, y), options or {}, with_response=True)
        fit, training_eta, eta = self.fit, self.fit.eta, self.fitted.compute_eta(rows)
        if isinstance(
            encoder := self.schema.encoder, EstimatorEncoder
        ):  # a row's out-of-fold mean is not its prediction
            training_eta, eta = encoder.get_full_fit_means(self.observations, observations)
        if len(rows) == fit.y.size and np.array_equal(np.sort(observations.y), np.sort(fit.y)):
            new, old = (values[np.lexsort((values, y))] for y, values in ((observations.y, eta), (fit.y, training_eta)))
            if np.allclose(new, old, rtol=1e-9, atol=1e-9 * np.abs(old).max()):
                raise InputError(
                    "The validation set is the training set: the same rows with the same responses. "
                    "Pass rows that the fit never saw, or leave out validation to check the fitted rows."
                )
        if count := _count_shared_rows(fit.y, training_eta, observations.y, eta):
            note = f"{format_count(count)} repeat the training rows exactly. If they are those rows, take them out."
            observations.notes.append(note)
        return observations, rows

    def _read_rows(self, table: Data, options: Mapping[str, object], with_response: bool) -> tuple[Observations, Rows]:
        given = {name: value for name, value in options.items() if value is not None}
        matrices = {name.removesuffix("_matrix"): given.pop(name) for name in list(given) if name.endswith("_matrix")}
        bindings = self.schema.resolve_bindings(table, ColumnBindings(**given), with_response)
        observations, xs = self.schema.read(table, bindings, matrices, with_response, is_validation=with_response)
        if with_response:
            observations = round_validation_rows(self.schema, observations)
        transformed = {name: design.transform(xs[name], observations) for name, design in self.designs.items()}
        return observations, Rows(transformed, observations.columns, terms=observations.terms)


def _count_shared_rows(y: FloatArray, eta: FloatArray, new_y: FloatArray, new_eta: FloatArray) -> int:
    """How many new rows copy a fitted row, or 0 where chance could explain it."""
    old, new = pd.Index(y + 1j * eta.astype(np.float32)), pd.Index(new_y + 1j * new_eta.astype(np.float32))
    count = int(new.isin(old).sum())
    # New rows match by chance about as often as the fitted rows match each other.
    expected = old.duplicated(keep=False).mean() * new.size
    return count if count > 10 + 2 * expected + 0.05 * min(old.size, new.size) else 0
