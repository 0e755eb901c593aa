"""The terms of a log-likelihood whose cells follow few distinct functions of the linear predictor.

Those are the series of `numerics/patches.py`. A series stands for a class of equal rows and an outcome, and a
coordinate for the linear predictor, in patch widths.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..distributions.recording import RECORDING_COLUMNS, Recording
from ..distributions.sample import Sample
from ..models.spec import ModelSpec
from ..numerics.arrays import FloatArray, IntArray
from ..numerics.patch_layout import CellTile

type Columns = Mapping[str, FloatArray]


class SeriesRows(NamedTuple):
    """By series: a row whose scores, times `sign`, it holds."""

    y: FloatArray
    columns: Columns
    sign: float = 1.0
    excludes_density: bool = False  # the scores of the exact ground-up amount are subtracted


@dataclass(frozen=True)
class RowClasses:
    """The rows that are equal in some columns."""

    codes: FloatArray  # by row
    columns: Columns  # by class
    count: int

    @classmethod
    def from_columns(cls, columns: Columns, row_count: int) -> Self:
        codes, first_rows = np.zeros(row_count, np.int64), np.zeros(1, np.int64)
        for values in columns.values():
            if (values != values[0]).any():
                pairs = codes * row_count + np.unique(values, return_inverse=True)[1]
                _, first_rows, codes = np.unique(pairs, return_index=True, return_inverse=True)
        return cls(codes.astype(float), {name: values[first_rows] for name, values in columns.items()}, first_rows.size)

    def encode_series(self, outcomes: FloatArray, span: slice) -> FloatArray:
        return outcomes if self.count == 1 else outcomes * self.count + self.codes[span]

    def decode_series(self, series: IntArray) -> tuple[IntArray, dict[str, FloatArray]]:
        """The outcomes and the columns."""
        outcomes, classes = np.divmod(series, self.count)
        return outcomes, {name: values[classes] for name, values in self.columns.items()}


@dataclass(frozen=True)
class Term:
    spec: ModelSpec
    coordinates: FloatArray  # of each row's fitted linear predictor
    width: float
    classes: RowClasses
    recording: Recording

    def locate_cells(self, sample: Sample, span: slice) -> CellTile:
        raise NotImplementedError

    def describe_series(self, series: IntArray) -> SeriesRows:
        raise NotImplementedError


class OutcomeTerm(Term):
    """The whole likelihood of a count or a rounded amount. The outcome is its number of units, or more if censored."""

    def locate_cells(self, sample: Sample, span: slice) -> CellTile:
        outcomes, recording = sample.y, self.recording
        if recording.unit is not None:
            outcomes = outcomes * (1 / recording.unit[span])
            np.rint(outcomes, out=outcomes)
            if recording.limit is not None:
                outcomes += sample.y >= recording.limit[span]
        return CellTile(self.classes.encode_series(outcomes, span), self.coordinates[None, span])

    def describe_series(self, series: IntArray) -> SeriesRows:
        outcomes, columns = self.classes.decode_series(series)
        recording = Recording.from_columns(columns) or Recording()
        y = outcomes.astype(float) if recording.unit is None else recording.round_to_unit(outcomes * recording.unit)
        return SeriesRows(y if recording.limit is None else np.minimum(y, recording.limit), columns)


class LimitTerm(Term):
    """What truncation and censoring add to the log density of the ground-up amount. Outcome 1 is censored."""

    def locate_cells(self, sample: Sample, span: slice) -> CellTile:
        series = self.classes.codes[None, span]
        if self.recording.limit is not None:
            series = self.classes.encode_series((sample.y >= self.recording.limit[span]).astype(float), span)
        return CellTile(series, self.coordinates[None, span])

    def describe_series(self, series: IntArray) -> SeriesRows:
        outcomes, columns = self.classes.decode_series(series)
        limit, typical = columns.get("limit", np.inf), np.exp(self.width * np.median(self.coordinates))
        # Any amount below the limit gives the same difference.
        return SeriesRows(np.where(outcomes, limit, np.minimum(typical, limit / 2)), columns, excludes_density=True)


class _ShiftedTerm(Term):
    """Under a `shift_link`, the coordinate is that at which an amount whose link is 0 has the same scores."""

    def _shift_coordinates(self, links: FloatArray, span: slice) -> FloatArray:
        shifted = links * (-1 / self.width)
        return np.add(shifted, self.coordinates[span], out=shifted)

    def describe_series(self, series: IntArray) -> SeriesRows:
        """The outcome is 1 for the upper tail, and 0 for the density."""
        outcomes, columns = self.classes.decode_series(series)
        amounts = self.spec.link(np.zeros(series.size)).value
        if outcomes.any():
            columns["limit"] = columns["upper_edge"] = np.where(outcomes, amounts, np.inf)
        return SeriesRows(amounts, columns)


class AmountTerm(_ShiftedTerm):
    """The density of an unrounded amount, or its upper tail if it is censored."""

    def locate_cells(self, sample: Sample, span: slice) -> CellTile:
        recording, series = self.recording.map_columns(lambda values: values[span]), self.classes.codes[None, span]
        amounts = sample if recording.origin is None else Sample(recording.to_ground_up(sample.y))
        if recording.limit is not None:
            series = self.classes.encode_series(recording.find_censored(sample.y).astype(float), span)
        return CellTile(series, self._shift_coordinates(amounts.log if self.spec.link.is_log else amounts.y, span))


class TruncationTerm(_ShiftedTerm):
    def locate_cells(self, sample: Sample, span: slice) -> CellTile:
        assert self.recording.lower_edge is not None
        coordinates = self._shift_coordinates(self.spec.link.apply(self.recording.lower_edge[None, span]), span)
        series = self.classes.encode_series(np.ones(coordinates.shape), span)
        return CellTile(series, np.where(np.isfinite(coordinates), coordinates, np.nan))

    def describe_series(self, series: IntArray) -> SeriesRows:
        return super().describe_series(series)._replace(sign=-1.0)


def create_terms(spec: ModelSpec, columns: Columns, eta: FloatArray, width: float) -> list[Term]:
    """The terms that add up to the likelihood of the family. A `LimitTerm` needs the density too."""
    columns = {name: values for name, values in columns.items() if name != "offset"}
    recording = Recording.from_columns(columns) or Recording()
    kinds: list[type[Term]] = [OutcomeTerm]
    is_unrounded = not spec.family.discrete and recording.unit is None
    if is_unrounded and spec.family.shift_link != spec.link_name:
        kinds = [LimitTerm]
    elif is_unrounded:
        columns = {name: values for name, values in columns.items() if name not in RECORDING_COLUMNS}
        kinds = [AmountTerm] if recording.lower_edge is None else [AmountTerm, TruncationTerm]
    classes = RowClasses.from_columns(columns, eta.size)
    return [kind(spec, eta / width, width, classes, recording) for kind in kinds]
