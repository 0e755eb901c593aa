"""The second stage of a calibrated model: what it is, and the distribution that its coefficients give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from ..distributions import Distribution
from ..distributions.calibrated import Calibrated
from ..distributions.spline_body import SplineBody
from ..errors import InputError, Option
from ..families import CALIBRATED_PREFIX
from ..numerics import elementary
from ..numerics.arrays import FloatArray
from ..numerics.table import Tables

MIN_ROWS = 100
MIN_TAIL_ROWS = 10
MAX_TAIL_FRACTION = 0.5

# The keys of the second stage in `Estimates`.
PREDICTOR_CENTERS, PREDICTOR_SCALES = "predictor_centers", "predictor_scales"
LOCATION_TERMS, SPREAD_TERMS, TAIL_TERMS = "location_terms", "spread_terms", "tail_terms"  # a value per feature
CONTROL_POINTS, TAIL_INDEX, TAIL_INDEX_INTERVAL = "control_points", "tail_index", "tail_index_interval"

_FEATURE_LIMIT = 2.5  # in standard deviations; beyond it the first stage alone extrapolates

type Coefficients = Mapping[str, FloatArray]


@dataclass(frozen=True)
class FirstStage:
    """What the second stage reads of the first, in arrays that broadcast to (replicates, rows)."""

    distribution: Distribution
    # The same rows at the reference weight, if they have weights.
    reference: Distribution | None
    # The linear predictors that have a design, without the offset. The location's comes first.
    predictors: Sequence[FloatArray]


@dataclass(frozen=True)
class Calibration:
    """The settings of a second stage. They are fixed before it is estimated, and its refits share them."""

    tail_fraction: float
    first_score: float
    segment_count: int
    keeps_mean: bool = False
    has_finite_mean: bool = False  # the tail index stays below 1, whatever the data say
    reference_weight: float = 1.0  # rows with another weight get the mean that they would have at this one
    has_body_terms: bool = True  # the location and the spread may vary along the linear predictors

    @classmethod
    def from_row_count(
        cls, row_count: int, weights: FloatArray | None, tail_fraction: float | None = None, keeps_mean: bool = False,
        has_finite_mean: bool = False,
    ) -> Self:  # fmt: skip
        if row_count < MIN_ROWS:
            raise InputError(
                f"Calibration needs at least {MIN_ROWS} rows, but there are {row_count}. Use a family as it is."
            )
        if tail_fraction is None:
            tail_fraction = min(0.1, max(40, row_count ** (2 / 3)) / row_count)
        if round(tail_fraction * row_count) < MIN_TAIL_ROWS:
            raise InputError(
                t"A {Option('tail_fraction')} of {tail_fraction:g} leaves fewer than {MIN_TAIL_ROWS} of the "
                t"{row_count:,} rows in the tail. Use at least {MIN_TAIL_ROWS / row_count:.2g}."
            )
        first_score = float(special.ndtri(np.clip(10 / row_count, 1e-4, 0.05)))
        step = np.clip(3 * row_count ** (-1 / 3), 0.2, 0.5)
        segment_count = int(np.ceil((-special.ndtri(tail_fraction) - first_score) / step))
        has_finite_mean = has_finite_mean or keeps_mean or weights is not None
        reference_weight = 1.0 if weights is None else float(np.median(weights))
        return cls(tail_fraction, first_score, segment_count, keeps_mean, has_finite_mean, reference_weight)

    @property
    def last_score(self) -> float:
        return float(-special.ndtri(self.tail_fraction))

    @property
    def step(self) -> float:
        """The width of a segment of the body, in normal scores."""
        return (self.last_score - self.first_score) / self.segment_count

    def with_tail_fraction(self, tail_fraction: float) -> Self:
        segment_count = int(np.ceil((-special.ndtri(tail_fraction) - self.first_score) / self.step))
        return replace(self, tail_fraction=tail_fraction, segment_count=segment_count)

    def count_parameters(self, coefficients: Coefficients) -> int:
        """The control points, the tail's scale and index, and the terms that were not shrunk to 0."""
        terms = (coefficients[name][0, 1:] for name in (LOCATION_TERMS, SPREAD_TERMS, TAIL_TERMS))
        return len(coefficients[CONTROL_POINTS][0]) + 2 + sum(int(np.count_nonzero(values)) for values in terms)

    def build_distribution(self, first: FirstStage, coefficients: Coefficients, tables: Tables) -> Calibrated:
        features = build_features(first.predictors, coefficients)
        shift, log_spread, log_tail_scale = (
            combine_features(features, coefficients[name]) for name in (LOCATION_TERMS, SPREAD_TERMS, TAIL_TERMS)
        )
        spread_factor = elementary.exp(log_spread)
        shared = {
            "name": CALIBRATED_PREFIX + first.distribution.name,
            "body": SplineBody(self.first_score, self.last_score, coefficients[CONTROL_POINTS]),
            "tail_scale": elementary.exp(log_tail_scale),
            "tail_index": coefficients[TAIL_INDEX],
            "replicate": np.arange(len(shift), dtype=float)[:, None],
            "tables": tables,
        }

        def calibrate(distribution: Distribution) -> Calibrated:
            location, scale = distribution.log_location_scale
            return Calibrated.from_valid(location=location + scale * shift, spread=scale * spread_factor, **shared)

        result = calibrate(first.distribution)
        if self.keeps_mean:
            mean = first.distribution.mean
        elif first.reference is not None:
            mean = calibrate(first.reference).mean
        else:
            return result
        location = result.location + elementary.log(mean / result.mean)
        return Calibrated.from_valid(location=location, spread=result.spread, mean=mean, **shared)


def build_features(predictors: Sequence[FloatArray], coefficients: Coefficients) -> FloatArray:
    """Shape (replicates, features, rows): 1, x, x**2 and any other predictor, standardised. x is the location's."""
    features = np.empty((len(predictors[0]), len(predictors) + 2, predictors[0].shape[1]))
    for k, predictor in enumerate(predictors):
        standardized = (predictor - coefficients[PREDICTOR_CENTERS][:, k, None]) * coefficients[PREDICTOR_SCALES][
            :, k, None
        ]
        np.clip(standardized, -_FEATURE_LIMIT, _FEATURE_LIMIT, out=features[:, 1 if k == 0 else k + 2])
    features[:, 0], features[:, 2] = 1, np.square(features[:, 1])
    return features


def combine_features(features: FloatArray, terms: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("rfn,rf->rn", features, terms))
