"""Validate the options that say how responses were recorded, and turn them into a `Recording`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from string.templatelib import Template

import numpy as np

from ..distributions.recording import Recording
from ..errors import InputError, Option
from ..families import DISPERSION, Family, Parameter
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .data import Data, format_count
from .rounding_unit import find_rounding_unit, get_relative_precision, is_multiple
from .row_selection import is_whole

# Above a truncation point these families tend to another as the dispersion grows, and the likelihood may rise forever.
_MAX_TRUNCATED_DISPERSION = {"gamma": 1e3, "lognormal": 100.0, "weibull": 20.0}
_MAX_ZERO_FRACTION = 0.1  # more zeros than this are taken as real outcomes, unless the unit is given
_MAX_ZERO_RATIO = 4.0  # rounded zeros against responses of one or two units; a gamma shape of 0.14 gives this


@dataclass(frozen=True)
class RecordingReader:
    """The recording options of some rows. `values` has those that were given, by option."""

    data: Data
    positions: IntArray
    response_name: str
    values: Mapping[str, FloatArray]
    family: type[Family]
    has_zero_atom: bool
    is_positive_part: bool  # the family models the responses that are recorded as positive

    def find_possible_zeros(self) -> BoolArray | bool:
        """The rows in which a positive amount can be recorded as 0."""
        return "rounding" in self.values or ("deductible" in self.values and self.values["deductible"] > 0)

    def find_required_unit(self, y: FloatArray) -> float | None:
        """The unit of responses that only rounding makes possible: a few zeros, or values just below a threshold."""
        family, origin = self.family, self._get_option("deductible", 0.0)
        if family.discrete or not self.values and y.all():
            return None
        forbids_zeros = family.support.low == 0 and not (self.has_zero_atom or self.is_positive_part)
        zero_count = np.count_nonzero((y == 0) & (origin == 0)) * forbids_zeros
        if not zero_count and not self._find_truncated(y).any():
            return None
        unit = find_rounding_unit(y[y < self._compute_limit() * (1 - 1e-6)])
        if unit is None or zero_count > _MAX_ZERO_FRACTION * y.size:
            return None
        return unit if zero_count <= _MAX_ZERO_RATIO * np.count_nonzero((y > 0) & (y < 2.5 * unit)) else None

    def read(
        self, y: FloatArray, count_unit: FloatArray | None, is_validation: bool
    ) -> tuple[FloatArray, Recording | None, list[str]]:
        """The responses capped at their limits, their recording, and notes. `count_unit` turns rates into counts."""
        if not self.values:
            return y, None, []
        if count_unit is not None:
            scaled = {role: values * count_unit for role, values in self.values.items()}
            return replace(self, values=scaled).read(y, None, is_validation)
        self._validate_values()
        recording = self._build_recording()
        is_censored = recording.find_censored(y + get_relative_precision(y) * np.abs(y))
        notes = self._describe_censoring(y, recording, is_censored, is_validation)
        y = y if recording.limit is None else np.where(is_censored, recording.limit, y)
        if (unit := self.values.get("rounding")) is not None and not (self.family.discrete and np.all(unit == 1)):
            if not (is_on_grid := is_censored | is_multiple(y, unit)).all() and not is_validation:
                self._validate(
                    ~is_on_grid,
                    t"{self.response_name} is not a multiple of {Option('rounding')}",
                    y,
                    "Give the unit that all responses were rounded to.",
                )
            if not is_on_grid.all():
                notes.append(f"{format_count((~is_on_grid).sum(), 'response')} had to be rounded to the model's unit.")
            y, recording = round_responses(y, recording, unit, self.family.discrete)
        self._validate_above_threshold(y, recording)
        if not recording.to_columns():
            return y, None, notes
        if recording.unit is None and not self.family.discrete and recording.lower_edge is not None:
            recording = replace(recording, edge_probability=np.full(y.shape, 0.5 / y.size))
        if self.is_positive_part and (self.has_zero_atom or recording.unit is not None):
            recording = recording.truncate_at_zero(y.shape, self.family.discrete)
        return y, recording, notes

    def _get_option(self, role: str, default: float) -> FloatArray:
        """A missing value stands for `default`."""
        values = self.values.get(role)
        return np.full(self.positions.size, default) if values is None else np.where(np.isnan(values), default, values)

    def _compute_threshold(self) -> FloatArray:
        deductible = self._get_option("deductible", 0.0) if "deductible" in self.values else -np.inf
        return np.maximum(self._get_option("truncated_below", -np.inf), deductible)

    def _compute_limit(self) -> FloatArray:
        """On the recorded scale."""
        ground_up = self._get_option("censored_at", np.inf) - self._get_option("deductible", 0.0)
        return np.minimum(ground_up, self._get_option("policy_limit", np.inf))

    def _find_truncated(self, y: FloatArray) -> BoolArray:
        ground_up = y + self._get_option("deductible", 0.0)
        return np.less(ground_up + get_relative_precision(y) * np.abs(ground_up), self._compute_threshold())

    def _validate(self, is_bad: BoolArray, problem: Template, shown: FloatArray, remedy: str | Template) -> None:
        if is_bad.any():
            where = self.data.describe_rows(is_bad, self.positions)
            raise InputError(t"{problem} {where}, where it is {shown[np.argmax(is_bad)]:,.10g}. {remedy}")

    def _validate_values(self) -> None:
        remedy, low = "Correct those values.", self.family.support.low
        for role, values in self.values.items():
            option = Option(role)
            if role in ("deductible", "truncated_below", "rounding"):
                self._validate(np.isposinf(values), t"{option} is infinite", values, remedy)
            if role == "deductible":
                self._validate(values < 0, t"{option} is negative", values, remedy)
            elif role == "rounding":
                self._validate(~(values > 0), t"{option} is missing or not positive", values, remedy)
            elif role == "policy_limit" or (role == "censored_at" and low == 0):
                self._validate(
                    values <= 0, t"{option} is not positive", values, "For no limit, use inf or a missing value."
                )
            if self.family.discrete and role in ("deductible", "rounding"):
                is_fractional = ~is_whole(np.nan_to_num(values))
                self._validate(is_fractional, t"For counts {option} must be whole, but is not", values, remedy)
        censored_at = self._get_option("censored_at", np.inf)
        self._validate(
            censored_at <= self._get_option("deductible", -np.inf),
            t"{Option('censored_at')} does not exceed {Option('deductible')}",
            censored_at,
            t"It is a ground-up amount; for a limit on the amount paid, use {Option('policy_limit')}.",
        )
        limit = self._compute_limit() + self._get_option("deductible", 0.0)
        role = "censored_at" if "censored_at" in self.values else "policy_limit"
        self._validate(
            limit <= self._get_option("truncated_below", -np.inf),
            t"The ground-up limit from {Option(role)} does not exceed {Option('truncated_below')}",
            limit,
            "Such a row could take only one value.",
        )

    def _build_recording(self) -> Recording:
        origin, threshold, limit = self._get_option("deductible", 0.0), self._compute_threshold(), self._compute_limit()
        lower_edge, upper_edge = threshold, limit + origin
        if self.family.discrete:
            limit, origin = np.ceil(limit * (1 - 1e-9)), np.round(origin)
            lower_edge, upper_edge = np.ceil(threshold * (1 - 1e-9)) - 0.5, limit + origin - 0.5
        lower_edge = np.where(threshold > self.family.support.low, lower_edge, -np.inf)
        has_limit = bool(np.isfinite(limit).any())
        return Recording(
            lower_edge if np.isfinite(lower_edge).any() else None,
            upper_edge if has_limit else None,
            limit if has_limit else None,
            origin if origin.any() else None,
        )

    def _describe_censoring(
        self, y: FloatArray, recording: Recording, is_censored: BoolArray, is_validation: bool
    ) -> list[str]:
        if recording.limit is None:
            return []
        if is_censored.all() and not is_validation:
            role = "censored_at" if "censored_at" in self.values else "policy_limit"
            raise InputError(t"Every response is at or above its {Option(role)}, so there is nothing to estimate from.")
        above_count = np.count_nonzero(y > recording.limit + 1e-6 * np.abs(recording.limit))
        above = f", and the {above_count:,} recorded above it count as at it" * bool(above_count)
        return [f"Censored at the limit: {is_censored.sum():,} of {format_count(y.size)}{above}."]

    def _validate_above_threshold(self, y: FloatArray, recording: Recording) -> None:
        if "deductible" in self.values:
            self._validate(
                y < 0,
                t"With {Option('deductible')} the response is the amount paid, but {self.response_name} is negative",
                y,
                "A loss below its deductible cannot be in the data: correct or drop those rows.",
            )
        if recording.lower_edge is None:
            return
        is_truncated = self._find_truncated(y)
        if recording.unit is not None:  # some of the interval must lie above the threshold
            is_truncated &= recording.compute_edge_above(y, self.family.discrete) <= recording.lower_edge
        self._validate(
            is_truncated,
            t"{self.response_name} is below {Option('truncated_below')}",
            y,
            t"If it is the amount paid above a deductible, use {Option('deductible')}. Else correct or drop those "
            t"rows.",
        )


def round_responses(
    y: FloatArray, recording: Recording, unit: FloatArray, is_discrete: bool
) -> tuple[FloatArray, Recording]:
    """The responses as exact multiples of `unit` or at their limit, and their recording with that unit."""
    rounded = recording.apply_rounding(unit, is_discrete)
    y = np.where(rounded.find_censored(y), y, rounded.round_to_unit(y))
    return (y if rounded.limit is None else np.minimum(y, rounded.limit)), rounded


def describe_unit(unit: float) -> str:
    return (
        f"The responses are multiples of {unit:,.10g}, so each is taken as rounded to that unit. rounding=None takes "
        "them as exact."
    )


def bound_truncated_parameter(parameter: Parameter, family: type[Family]) -> Parameter:
    if parameter.name != DISPERSION or family.name not in _MAX_TRUNCATED_DISPERSION:
        return parameter
    limit_names = "a constant", "a power law above the truncation point, so its ground-up mean means nothing"
    return replace(
        parameter, bounds=(parameter.bounds[0], _MAX_TRUNCATED_DISPERSION[family.name]), limit_names=limit_names
    )
