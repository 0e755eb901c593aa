"""Condition replicates on the totals of small levels.

The fitted mean of a small level is mostly noise, and unless the family only rescales with its mean, replicates drawn
from noisy means have another shape than the data. Given its total, a level's responses do not depend on its mean.
So each level is drawn several times, and the draw whose total is nearest the observed one is kept.
"""

import numpy as np

from ..distributions.sample import Sample
from ..families import DISPERSION, LOCATION
from ..fitting.fit import Fit
from ..fitting.rare_levels import RareLevels
from ..models.rows import Block
from ..models.spec import Estimates
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.matrix import Matrix
from ..numerics.streams import RandomStreams

_DRAW_COUNT = 12
_FIRST_PURPOSE = 8  # after those of the plain draws
_MAX_INFORMATION = 50.0  # of a small level
_MIN_NOISE = 0.1
_BIAS_PER_NOISE = 4.0  # in standard deviations; at most 3 in simulations of crossed factors


class LevelConditioner:
    def __init__(self, fit: Fit, generating: Estimates, codes: IntArray, max_bias: float) -> None:
        """`codes` number the small levels, and are negative in other rows.

        `max_bias` bounds the bias that the small levels of other factors leave in a standardised statistic.
        """
        self.max_bias = max_bias
        self._row_indices = np.flatnonzero(codes >= 0)
        self._codes, rows = codes[self._row_indices], fit.rows[self._row_indices]
        self._levels = Matrix.from_group_codes([self._codes], len(rows))
        self._source, self._cells = (
            fit.spec.build_distribution(rows, generating),
            fit.spec.evaluate(rows, fit.estimates),
        )
        self._information = np.bincount(self._codes, fit.information_weights[self._row_indices])
        self._has_log_link = fit.spec.link.is_log

    @classmethod
    @ignore_float_errors
    def create(cls, fit: Fit, generating: Estimates, levels: RareLevels | None) -> LevelConditioner | None:
        """A conditioner on the factor whose levels are noisiest, or None where that would change nothing."""
        if levels is None or (noise := _measure_noise(fit, levels)).max() < _MIN_NOISE or _is_pivotal(fit):
            return None
        is_small = levels.information < _MAX_INFORMATION
        indicators = levels.indicators[:, np.flatnonzero(is_small & (levels.factor_indices == noise.argmax()))]
        codes = (indicators @ np.arange(1.0, indicators.shape[1] + 1)).astype(int) - 1
        other_noise = float(noise.sum() - noise.max())
        is_biased = DISPERSION in fit.spec.estimated and other_noise > 2 * _MIN_NOISE
        return cls(fit, generating, codes, is_biased * _BIAS_PER_NOISE * other_noise)

    @ignore_float_errors
    def condition(self, block: Block, keys: IntArray) -> Block:
        y = block.join_responses()
        best = y.take(self._row_indices, axis=1)
        best_distance = self._measure_distance(Sample(best))
        for purpose in range(_FIRST_PURPOSE, _FIRST_PURPOSE + _DRAW_COUNT - 1):
            sample = self._source.draw(RandomStreams(keys, self._codes.size, 0, purpose))
            distance = self._measure_distance(sample)
            np.copyto(best, sample.y, where=(distance < best_distance - 1e-9).take(self._codes, axis=1))
            best_distance = np.fmin(distance, best_distance)
        y[:, self._row_indices] = best
        return Block(block.tiles, [Sample(np.array(y[:, tile.span])) for tile in block.tiles])

    def _measure_distance(self, sample: Sample) -> FloatArray:
        """How far each level's estimate would move from the observed one."""
        step = self._levels.transposed_times(self._cells.compute_scores(sample, [LOCATION])[0]) / self._information
        return np.abs(np.log1p(np.maximum(step, -1 + 1e-9)) if self._has_log_link else step)


def _measure_noise(fit: Fit, levels: RareLevels) -> FloatArray:
    """By factor: the total variance of its small levels on the link scale, over the root of the row count."""
    variances = (levels.information < _MAX_INFORMATION) / np.maximum(levels.information, 1)
    return np.asarray(np.bincount(levels.factor_indices, variances) / np.sqrt(np.count_nonzero(fit.y)))


def _is_pivotal(fit: Fit) -> bool:
    """Whether the information is free of the location, as when a change of it only rescales the responses."""
    etas = fit.spec.compute_linear_predictors(fit.rows, fit.estimates)
    shifted = fit.spec.build_likelihood(fit.rows, etas | {LOCATION: 1.01 * etas[LOCATION] + 0.01}).compute_information()
    return bool(np.allclose(shifted, fit.information_weights, rtol=1e-9, atol=0))
