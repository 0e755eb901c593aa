"""How a model reads rows: those it is fitted to, and any others."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from string.templatelib import Template

import numpy as np
from scipy import sparse

from ..diagnostics.variables import Variable
from ..errors import InputError, Option
from ..families import LOCATION, Family
from ..models.links import LINKS
from ..models.terms import PenalizedTerm, TermDesign
from ..models.zeros import ZeroModel
from ..numerics.arrays import BoolArray, FloatArray, IntArray, ignore_float_errors
from ..numerics.matrix import DesignMatrix
from .bindings import RECORDING_ROLES, ColumnBindings
from .column_subset import ColumnSubsetEncoder
from .data import Data, LogColumn, format_count, is_number
from .encoders import Encoder, MatrixEncoder
from .estimator import EstimatorEncoder
from .observations import Observations
from .recording import RecordingReader, describe_unit
from .row_selection import RESPONSE, describe_source, is_whole, select_rows

type RowValues = Mapping[str, FloatArray]  # by role


@dataclass(frozen=True, eq=False)
class InputSchema:
    encoders: Mapping[str, Encoder]  # by parameter
    family: type[Family]
    link: str
    power: float | None
    positive_only: bool = False
    # Other libraries take an exposure as an offset alone, and any weighted count as a rate.
    imported: bool = False
    bindings: ColumnBindings = field(default_factory=ColumnBindings)  # those of the fit, without their arrays
    reuses_matrix: bool = False  # X is also the dispersion's design, so new rows need no matrix for that
    zero_model: ZeroModel | None = None

    @property
    def encoder(self) -> Encoder:
        return self.encoders[LOCATION]

    @property
    def penalized_terms(self) -> tuple[PenalizedTerm, ...]:
        return tuple(term for name, encoder in self.encoders.items() for term in encoder.penalized.describe(name))

    @property
    def has_zero_atom(self) -> bool:
        return self.family.has_zero_atom and (self.power is None or self.power < 2)

    @property
    def has_positive_part(self) -> bool:
        """Whether the family describes the response given Y > 0."""
        return self.positive_only or self.zero_model == "hurdle"

    @property
    def is_zero_truncated(self) -> bool:
        return self.has_positive_part and self.has_zero_atom

    def resolve_bindings(self, data: Data, given: ColumnBindings, with_response: bool) -> ColumnBindings:
        has_trials = (
            self.bindings.trials is not None and given.trials is None and self.encoder.read_trials(data) is not None
        )
        bindings = self.bindings if with_response else self.bindings.drop_recording()
        resolved = bindings.resolve(data, given, has_trials)
        return (
            replace(resolved, rounding="auto")
            if bindings.is_rounding_automatic and given.rounding is None
            else resolved
        )

    @ignore_float_errors
    def read(
        self, data: Data, bindings: ColumnBindings, matrices: Mapping[str, object], with_response: bool = True,
        is_validation: bool = False,
    ) -> tuple[Observations, dict[str, DesignMatrix]]:  # fmt: skip
        """The observations and each parameter's design. `matrices` are those that a user gives, by parameter."""
        self._validate_roles(bindings)
        values, names, tables = {}, {}, self._open_tables(data, matrices)
        for role, source in bindings.get_assigned().items():
            column, names[role] = data.resolve_values(source, role)
            values[role] = data.to_floats(column, describe_source(role, names[role]))
        recorded = {role: values.pop(role) for role in RECORDING_ROLES if role in values}  # a missing one means none
        if "trials" not in values and (totals := self.encoder.read_trials(data)) is not None:
            values["trials"], names["trials"] = totals, "trials"
        if with_response:
            values[RESPONSE], names[RESPONSE] = self.encoder.read_response(data), repr(self.encoder.response_name)
        missing = {
            f"{name}_matrix" if name in matrices else column: is_missing
            for name, encoder in self.encoders.items()
            for column, is_missing in encoder.find_missing(tables[name]).items()
        } | {names[role]: np.isnan(column) for role, column in values.items()}
        arrays = self._select_arrays(bindings, values | recorded) if with_response else {}
        positions, notes = select_rows(data, values, names, missing, self.positive_only)
        values = {role: column[positions] for role, column in values.items()}
        y, unit, recording = np.empty(0), None, None
        if with_response:
            recorded = {role: column[positions] for role, column in recorded.items()}
            reader = RecordingReader(
                data, positions, names[RESPONSE], recorded, self.family, self.has_zero_atom, self.has_positive_part
            )
            if bindings.is_rounding_automatic and (rounding := reader.find_required_unit(values[RESPONSE])):
                reader = replace(reader, values=recorded | {"rounding": np.full(positions.size, rounding)})
                notes.append(describe_unit(rounding))
            y, unit = self._read_response(data, positions, values, names[RESPONSE], reader)
            y, recording, recording_notes = reader.read(y, unit, is_validation)
            notes += recording_notes
        columns = self._compute_columns(data, positions, values) | (recording.to_columns() if recording else {})
        designs, terms, variables = dict[str, DesignMatrix](), dict[str, TermDesign](), dict[str, Variable]()
        for name, encoder in self.encoders.items():
            is_subset = isinstance(encoder, ColumnSubsetEncoder)
            designs[name] = encoder.encode(
                replace(data, matrix=designs[LOCATION]) if is_subset else tables[name], positions
            )
            _validate_finite_design(designs[name], encoder.names, data, positions)
            terms |= encoder.penalized.encode(name, tables[name], positions, designs[name], encoder.names)
            for variable in encoder.create_variables(tables[name], positions, designs[name]) if with_response else ():
                label = f"{name}_matrix {variable.name}" if name in matrices else variable.name
                variables.setdefault(
                    label, replace(variable, name=label, in_model=variable.in_model and name == LOCATION)
                )
        for variable in list_scale_variables(bindings, values) if with_response else ():
            variables.setdefault(variable.name, variable)
        table = replace(data, matrix=None, y=None)  # a model must not hold on to the user's arrays
        return Observations(table, positions, y, columns, unit, list(variables.values()), notes, terms, arrays), designs

    def _select_arrays(self, bindings: ColumnBindings, values: RowValues) -> dict[str, FloatArray]:
        """What a refit needs beside the table. A matrix model's refit has no table."""
        if isinstance(self.encoder, MatrixEncoder):
            return dict(values)
        sources = bindings.get_assigned().items()
        return {role: values[role] for role, source in sources if not (isinstance(source, str) or is_number(source))}

    def _open_tables(self, data: Data, matrices: Mapping[str, object]) -> dict[str, Data]:
        if self.reuses_matrix and not matrices:
            return dict.fromkeys(self.encoders, data)
        tables = {LOCATION: data}
        for name in [*self.encoders, *matrices][1:]:
            encoder = self.encoders.get(name)
            if isinstance(encoder, MatrixEncoder) != (name in matrices):
                verb = "has no" if name in matrices else "needs the rows'"
                raise InputError(f"This model {verb} {name}_matrix.")
            if encoder is not None and name not in tables:
                tables[name] = encoder.read_table(matrices[name]) if name in matrices else _open_formula(encoder, data)
                if len(tables[name]) != len(data):
                    counts = format_count(len(tables[name])), format_count(len(data))
                    raise InputError(f"Unequal lengths: {name}_matrix has {counts[0]} but X has {counts[1]}.")
                labels = tables[name].labels
                if len(data.frame.columns) and len(tables[name].frame.columns) and not labels.equals(data.labels):
                    raise InputError(f"{name}_matrix and X have different row labels. Align them, or pass arrays.")
        return tables

    def _validate_roles(self, bindings: ColumnBindings) -> None:
        family, trials, exposure = self.family, Option("trials"), Option("exposure")
        if bindings.trials is not None and family.weight_role != "trials":
            raise InputError(
                t"{trials} belong to the binomial family, not to {family.title}. For a total over units, use "
                t"{exposure}."
            )
        if bindings.exposure is not None and not family.takes_exposure and not self.imported:
            raise InputError(
                t"The {family.title} family takes no {exposure}. Use {trials}, or an offset on the scale of the link."
            )
        if bindings.weights is not None and family.weight_role is None:
            raise InputError(
                t"The {family.title} family takes no {Option('weights')}: it has no form of an average that keeps a "
                t"row's mean. Use one row per claim, or a family such as 'gamma' or 'lognormal'."
            )

    @property
    def _do_weights_scale_counts(self) -> bool:
        return self.family.discrete and (self.family.weight_role != "precision" or self.imported)

    def _read_response(
        self, data: Data, positions: IntArray, values: RowValues, name: str, reader: RecordingReader
    ) -> tuple[FloatArray, FloatArray | None]:
        """The response on the scale of its distribution, where rates and proportions are counts; and that unit."""
        family, y, trials = self.family, values[RESPONSE], values.get("trials")

        def validate(is_bad: BoolArray, problem: str, remedy: str | Template, shown: FloatArray = y) -> None:
            if is_bad.any():
                where, value = data.describe_rows(is_bad, positions), shown[np.argmax(is_bad)]
                raise InputError(t"{problem} {where}, where it is {value:.10g}. {remedy}")

        if family.support.low == 0:
            has_zero_atom = family.support.includes_low and (self.power is None or self.power < 2)
            allows_zero = has_zero_atom or self.zero_model is not None
            sign = "non-negative" if allows_zero else "positive"
            need = f"The {family.title} family needs a {sign} response, but {name} is"
            remedy = "Correct or drop those rows. Zeros suit family 'tweedie', and negative values 'gaussian'."
            validate((y < 0) & ("deductible" not in reader.values), f"{need} negative", remedy)
            validate(
                (y == 0) & (not allows_zero) & np.logical_not(reader.find_possible_zeros()),
                f"{need} zero",
                t"If the zeros are real outcomes, model them with {Option('zero_formula')}, or use family 'tweedie' "
                t"with a power below 2; to model the positive rows alone, use {Option('positive_only')}. "
                t"If they are small amounts that were rounded, give the unit as {Option('rounding')}.",
            )
        if not family.discrete:
            return y, None

        unit, is_binomial = (
            values.get("weights") if self._do_weights_scale_counts else None,
            family.weight_role == "trials",
        )
        if trials is not None and y.max() <= 1 and not is_whole(y).all():
            unit = trials if unit is None else unit * trials
        counts = y if unit is None else y * unit
        if is_binomial:
            validate(
                np.round(counts) > (1.0 if trials is None else trials) * values.get("weights", 1.0) + 1e-6,
                f"The binomial response {name} exceeds its trials",
                t"Pass the number of trials of each row as {Option('trials')}."
                if trials is None
                else "Correct the trials or the response.",
            )
        subject = name if unit is None else f"{name} times its {'trials' if is_binomial else 'weights'}"
        validate(
            ~is_whole(counts),
            f"The {family.title} family needs whole counts, but {subject} is fractional",
            "For a proportion, pass its trials."
            if is_binomial
            else "For a rate, pass the count with exposure; for amounts or a quasi-Poisson fit, use family 'tweedie'.",
            counts,
        )
        validate(
            counts > family.support.high, f"{name} is too large for a count", "Use a continuous family such as 'gamma'."
        )
        return np.round(counts), unit

    def _compute_columns(self, data: Data, positions: IntArray, values: RowValues) -> dict[str, FloatArray]:
        weights, exposure, offset = values.get("weights"), values.get("exposure"), values.get("offset")
        if isinstance(self.encoder, EstimatorEncoder):
            offset = self.encoder.compute_offset(data, positions, self.family, self.link) + values.get("offset", 0.0)
        multipliers = [values.get("trials"), weights if self._do_weights_scale_counts else None]
        if exposure is not None and self.family.weight_role == "trials":  # only an import has one, as an offset
            offset = np.log(exposure) + (0 if offset is None else offset)
        else:
            multipliers.append(exposure)
        present = [multiplier for multiplier in multipliers if multiplier is not None]
        size = np.prod(present, axis=0) if present else None
        if size is not None and self.family.weight_role == "trials":
            if (is_bad := ~is_whole(size)).any():
                raise InputError(
                    "Binomial weights count trials, so they must be whole, but they are not "
                    f"{data.describe_rows(is_bad, positions)}."
                )
            size = np.round(size)
        elif size is not None and LINKS[self.link].is_log:
            offset, size = np.log(size) + (0 if offset is None else offset), None
        are_precisions = self.family.has_dispersion and weights is not None and not np.all(weights == 1)
        columns = {
            "offset": offset,
            "size": size,
            "weights": weights if are_precisions else None,
            "exposure": None if self.imported else exposure,
        }
        return {name: column for name, column in columns.items() if column is not None}


def _open_formula(encoder: Encoder, data: Data) -> Data:
    encoder.read_table(data.frame)
    return replace(data, y=None)


def list_scale_variables(bindings: ColumnBindings, values: RowValues) -> list[Variable]:
    """The model takes the effect of these as known, so the structure checks test it."""
    variables = []
    for role, source in bindings.get_assigned().items():
        if role in ("weights", "exposure", "offset") and np.ptp(values[role]) > 0:
            name = str(source) if isinstance(source, str | LogColumn) else f"the {role}"
            is_offset = role == "offset"
            variables.append(Variable(name, values[role], in_model=False, is_scale=not is_offset, is_offset=is_offset))
    return variables


def _validate_finite_design(x: DesignMatrix, names: list[str], data: Data, positions: IntArray) -> None:
    if np.isfinite(x.sum()):
        return
    entries = sparse.coo_array(x)
    if (is_bad := ~np.isfinite(entries.data)).any():
        column = entries.col[is_bad].min()
        rows = np.isin(np.arange(x.shape[0]), entries.row[is_bad & (entries.col == column)])
        raise InputError(
            f"The predictor {names[column]!r} is infinite or undefined {data.describe_rows(rows, positions)}. "
            "Correct those values, change the term or drop the rows."
        )
