"""How a response comes to be recorded. A scheme turns any family's likelihood into that of the recorded values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..distributions import Distribution
from ..distributions.recorded import Recorded
from ..distributions.recording import RECORDING_COLUMNS, Recording
from ..distributions.sample import Sample
from ..distributions.truncated import ZeroAtomDistribution, ZeroTruncated
from ..families import LOCATION, Family
from ..families.base import RowLikelihood
from ..families.exponential import ExponentialFamily
from ..numerics.arrays import FloatArray
from .recorded_likelihood import RecordedLikelihood
from .rows import Block, Rows


@dataclass(frozen=True)
class ObservationScheme:
    """Every fitted response is recorded, exactly.

    Limits and rounding belong to the rows, as columns of a `Recording`. So under any scheme, rows without those columns
    get the ground-up distribution, and validation rows may have their own.
    """

    is_exact: ClassVar[bool] = True

    def wrap_family(self, family: Family, rows: Rows) -> RowLikelihood:
        recording = Recording.from_columns(rows.columns)
        return self._wrap_ground_up(family) if recording is None else RecordedLikelihood(family, recording)

    def wrap_distribution(self, distribution: Distribution, rows: Rows) -> Distribution:
        """The recorded form of a ground-up distribution that has no atom at 0."""
        recording = Recording.from_columns(rows.columns)
        return distribution if recording is None else Recorded(distribution, recording)

    def _wrap_ground_up(self, family: Family) -> RowLikelihood:
        return family


@dataclass(frozen=True)
class IntervalObservation(ObservationScheme):
    """The fitted responses are truncated, censored or rounded."""

    is_exact: ClassVar[bool] = False


@dataclass(frozen=True)
class ZeroTruncation(ObservationScheme):
    """Only positive responses are recorded."""

    is_exact: ClassVar[bool] = False

    def _wrap_ground_up(self, family: Family) -> RowLikelihood:
        if family.distribution.log_zero_probability is None:
            return family
        assert isinstance(family, ExponentialFamily) and isinstance(family.distribution, ZeroAtomDistribution)
        return _ZeroTruncatedLikelihood(family, ZeroTruncated(family.distribution))


def choose_scheme(columns: Mapping[str, FloatArray], is_zero_truncated: bool) -> ObservationScheme:
    if is_zero_truncated:
        return ZeroTruncation()
    return IntervalObservation() if has_recording(columns) else ObservationScheme()


def has_recording(columns: Mapping[str, FloatArray]) -> bool:
    return not columns.keys().isdisjoint(RECORDING_COLUMNS)


def remove_recording(rows: Rows) -> Rows:
    """The same rows, for which a model gives the ground-up distribution."""
    if not has_recording(rows.columns):
        return rows
    return replace(rows, columns={name: v for name, v in rows.columns.items() if name not in RECORDING_COLUMNS})


def approximate_ground_up(block: Block, keeps_zeros: bool) -> Block:
    """Exact responses that resemble the recorded ones, for starting values."""
    samples = []
    for tile, sample in block:
        if (recording := Recording.from_columns(tile.columns)) is None:
            return block
        y = recording.to_ground_up(sample.y)
        if recording.unit is not None and not keeps_zeros:
            y = np.where(y == 0, recording.unit / 4, y)
        samples.append(Sample(y))
    return Block([remove_recording(tile) for tile in block.tiles], samples)


@dataclass(frozen=True)
class _ZeroTruncatedLikelihood:
    family: ExponentialFamily
    distribution: ZeroTruncated

    def compute_objective(self, sample: Sample) -> FloatArray:
        return self.distribution.compute_objective(sample)

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        """The plain score, plus the odds of a zero times the score of a zero."""
        family, odds, scores = self.family, self.distribution.zero_odds, []
        if names[0] == LOCATION:  # this score is linear in y, so one evaluation gives both terms
            scores.append(family.compute_location_score(Sample(sample.y - family.distribution.mean * odds)))
        if others := names[len(scores) :]:
            pairs = zip(family.compute_shape_scores(sample, others), family.compute_zero_scores(others), strict=True)
            scores += [score + odds * zero_score for score, zero_score in pairs]
        return scores

    def compute_information(self) -> FloatArray:
        return self.family.compute_information() * self.distribution.moments[1] / self.family.distribution.variance

    def compute_pearson_terms(self, sample: Sample) -> FloatArray:
        mean, variance, _ = self.distribution.moments
        return np.where(variance > 0, (sample.y - mean) ** 2 / variance, 0.0)
