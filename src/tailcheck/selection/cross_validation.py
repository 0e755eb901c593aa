"""What each of several fits to the same rows predicts for rows that it did not see."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..bootstrap.execution import limit_blas_threads
from ..bootstrap.progress import track_progress
from ..distributions import Distribution
from ..distributions.sample import Sample
from ..errors import FitError, InputError
from ..fitting.fit import Fit
from ..fitting.folds import assign_folds
from ..fitting.single import calibrate_fit, refit_without
from ..models.rows import Rows
from ..numerics.arrays import TINY, BoolArray, FloatArray, ignore_float_errors

THRESHOLD_LEVELS = (0.9, 0.95, 0.99)  # of the training responses; the tail score starts at the first
QUANTILE_LEVELS = (0.95, 0.99, 0.999)  # of each row's own distribution
_MIN_SCORE = -1e100  # of a response that has a probability of 0

type Validation = Mapping[str, tuple[Rows, FloatArray]]


@dataclass(frozen=True, eq=False)
class RowScores:
    """One candidate's figures, with a column per held-out row. A row that it cannot predict has NaN."""

    values: FloatArray

    @property
    def log_score(self) -> FloatArray:
        return self.values[0, :]

    @property
    def tail_score(self) -> FloatArray:
        """The log score with the responses below the first threshold censored there."""
        return self.values[1, :]

    @property
    def mean(self) -> FloatArray:
        return self.values[2, :]

    @property
    def exceedance_probabilities(self) -> FloatArray:
        """A row per threshold."""
        return self.values[3 : 3 + len(THRESHOLD_LEVELS)]

    @property
    def quantile_exceedances(self) -> FloatArray:
        """A row per level: 1 if the response is above its own quantile. An atom counts by its share above the level."""
        return self.values[3 + len(THRESHOLD_LEVELS) :]


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """The figures of the held-out rows that every candidate can predict."""

    candidates: dict[str, RowScores]
    y: FloatArray
    weights: FloatArray
    thresholds: FloatArray  # by fold and level
    is_exceeded: BoolArray  # by level and row
    unscored_count: int
    failures: dict[str, str]  # the reason, for each candidate that could not be refitted


@ignore_float_errors
def score_held_out_rows(
    fits: Mapping[str, Fit], validation: Validation | None, rng: np.random.Generator, progress: bool | None
) -> HeldOutScores:
    """Score on `validation`, or else by cross-validation with the same folds for all."""
    first = next(iter(fits.values()))
    rows, y = next(iter(validation.values())) if validation else (first.rows, first.y)
    folds = np.zeros(y.size, int) if validation else assign_folds(first, rng)
    masks = [folds == fold for fold in range(folds.max() + 1)]
    thresholds = np.array(
        [np.quantile(first.y if validation else first.y[~mask], THRESHOLD_LEVELS, method="lower") for mask in masks]
    )
    values = {name: np.full((3 + len(THRESHOLD_LEVELS) + len(QUANTILE_LEVELS), y.size), np.nan) for name in fits}
    failures: dict[str, str] = {}
    # A calibrated fit has the `rows` object of its first stage. In this order the two can share one refit.
    names = sorted(fits, key=lambda name: id(fits[name].rows))
    with limit_blas_threads(), track_progress(len(masks) * len(fits), "refits", progress) as advance:
        for mask, fold_thresholds in zip(masks, thresholds, strict=True):
            refitted_rows = None
            for name in names:
                advance(1)
                if name in failures:
                    continue
                fit = trained = fits[name]
                try:
                    if validation:
                        new_rows, is_estimable = validation[name][0], mask
                    else:
                        if fit.rows is not refitted_rows:
                            refit, new_rows, is_estimable = refit_without(fit.first_stage, mask)
                            refitted_rows = fit.rows
                        trained = calibrate_fit(refit, fit.spec.calibration) if fit.spec.calibration else refit
                    is_known = is_estimable & trained.is_predictable(new_rows) & ~trained.is_on_boundary(new_rows)
                    if (indices := np.flatnonzero(mask)[is_known]).size:
                        distribution = trained.predict(new_rows if is_known.all() else new_rows[is_known])
                        values[name][:, indices] = _score_rows(y[indices], distribution, fold_thresholds)
                except (FitError, InputError) as error:
                    failures[name] = str(error)
    values = {name: figures for name, figures in values.items() if name not in failures}
    is_scored = np.all([~np.isnan(figures[0]) for figures in values.values()] or [np.zeros(y.size, bool)], axis=0)
    return HeldOutScores(
        candidates={name: RowScores(figures[:, is_scored]) for name, figures in values.items() if is_scored.sum() > 1},
        y=y[is_scored],
        weights=rows.columns.get("weights", np.ones(y.size))[is_scored],
        thresholds=thresholds,
        is_exceeded=y[is_scored] > thresholds[folds[is_scored]].T,
        unscored_count=int((~is_scored).sum()),
        failures={name: failures[name] for name in fits if name in failures},
    )


def _score_rows(y: FloatArray, distribution: Distribution, thresholds: FloatArray) -> FloatArray:
    """The `values` of `RowScores`."""
    log_score = distribution.compute_log_density(Sample(y))
    tails = [distribution.evaluate_log_tails(threshold) for threshold in thresholds]
    tail_score = np.where(y > thresholds[0], log_score, tails[0][0])
    mass = np.maximum(np.where(distribution.is_atom(y), np.exp(log_score), 0), TINY)
    above = np.exp(distribution.evaluate_log_tails(y)[1])
    exceedances = [np.clip((1 - level - above) / mass, 0, 1) for level in QUANTILE_LEVELS]
    scores = np.maximum(log_score, _MIN_SCORE), np.maximum(tail_score, _MIN_SCORE)
    return np.array(np.broadcast_arrays(*scores, distribution.mean, *(np.exp(tail[1]) for tail in tails), *exceedances))
