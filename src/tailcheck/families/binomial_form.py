"""The score of a binomial logit as a function of its change from a fit, in single precision. See `joint_forms`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics import single
from ..numerics.arrays import SingleArray, allocate_aligned
from ..numerics.jit import get_row, kernel
from ..numerics.single import ONE, vectorize_singles
from .joint_forms import HALF


@dataclass(frozen=True)
class BinomialForm:
    """A residual is the successes less their fitted mean. The rest describes each row's rarer outcome."""

    signs: SingleArray  # 1 if that is a success, and -1 if it is a failure
    probabilities: SingleArray
    means: SingleArray

    def compute_scores(self, residuals: SingleArray, changes: Sequence[SingleArray]) -> SingleArray:
        if len(changes[0]) == 1 and not changes[0].any():
            return residuals[None]
        out = allocate_aligned((1, *residuals.shape), np.float32)
        _compute_scores(residuals, changes[0], self.signs, self.probabilities, self.means, out[0])
        return out


@kernel
def _compute_scores(
    residuals: SingleArray, changes: SingleArray, signs: SingleArray, probabilities: SingleArray, means: SingleArray,
    out: SingleArray,
) -> None:  # fmt: skip
    for b in range(len(out)):
        residual, delta, score = get_row(residuals, b, 0), get_row(changes, b, 0), get_row(out, b, 0)
        for i in range(means.size):
            change, p, signed_mean = signs[i] * delta[i], probabilities[i], signs[i] * means[i]
            growth = single.expm1(change)
            factor = signed_mean / (ONE + p * growth)
            # A mean that falls towards 0 would cancel in the first form.
            small = residual[i] - factor * (ONE - p) * growth
            large = (residual[i] + signed_mean) - factor * single.exp(change)
            score[i] = small if change > -HALF else large
            vectorize_singles()
