"""One p-value from many statistics.

The data are pooled with the replicates and all are treated alike, so under a correct model the data's rank
is uniform however the statistics depend on each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics import elementary
from ..numerics.arrays import BoolArray, FloatArray, IntArray, as_kernel_array
from ..numerics.jit import get_row, kernel

# Ranks cannot tell 3 standard deviations from 20, so evidence also grows with the distance beyond this.
_DISTANCE_THRESHOLD, _EVIDENCE_PER_DEVIATION = 2.6, 2.5


@dataclass(frozen=True)
class Ranking:
    """For the data (first) and each replicate: a p-value, and evidence on the scale of -log p."""

    pvalues: FloatArray
    evidence: FloatArray


def rank_values(
    values: FloatArray, two_sided: Sequence[bool], min_scales: Sequence[float], resolutions: Sequence[float]
) -> list[Ranking]:
    """Rank each row of `values`, which is one statistic."""
    values, (pvalues, evidence) = as_kernel_array(values), np.empty((2, *values.shape))
    minima = np.array([min_scales, resolutions], float)
    _rank_rows(values, values.argsort(axis=1), np.array(two_sided), minima, pvalues, evidence)
    evidence -= elementary.log(pvalues)
    return list(map(Ranking, pvalues, evidence, strict=True))


@kernel
def _rank_rows(
    values: FloatArray, orders: IntArray, two_sided: BoolArray, minima: FloatArray, pvalues: FloatArray,
    distance_evidence: FloatArray,
) -> None:  # fmt: skip
    """`minima` has a row of minimum scales and a row of resolutions."""
    count, min_scales, resolutions = values.shape[1], get_row(minima, 0, 0), get_row(minima, 1, 0)
    decile, outer, last = count // 10, max(count // 50, 1), count - 1
    for k in range(len(values)):
        row, order = get_row(values, k, 0), get_row(orders, k, 0)
        median = (row[order[last // 2]] + row[order[count // 2]]) / 2
        # Each side has its own scale. It never uses the most extreme value, which may be the misfit itself.
        upper_scale = max((row[order[last - decile]] - median) / 1.28, (row[order[last - outer]] - median) / 2.05)
        lower_scale = max((median - row[order[decile]]) / 1.28, (median - row[order[outer]]) / 2.05)
        scale = max(max(upper_scale, lower_scale), min_scales[k])
        tie_tolerance = 1e-5 * scale + 1e-9 * abs(median) + resolutions[k]  # above the refits' own error
        floor = max(max(0.3 * scale, tie_tolerance), min_scales[k]) or row[order[last]] - row[order[0]] or 1.0
        upper_slope, lower_slope = 1 / max(upper_scale, floor), two_sided[k] / max(lower_scale, floor)
        below_count = at_most = 0
        for i in range(count):
            value = row[order[i]]
            while row[order[below_count]] < value - tie_tolerance:
                below_count += 1
            while at_most < count and row[order[at_most]] <= value + tie_tolerance:
                at_most += 1
            rank = min(2 * min(count - below_count, at_most), count) if two_sided[k] else count - below_count
            distance = max((value - median) * upper_slope, (median - value) * lower_slope)
            get_row(pvalues, k, 0)[order[i]] = rank / count
            get_row(distance_evidence, k, 0)[order[i]] = _EVIDENCE_PER_DEVIATION * max(
                distance - _DISTANCE_THRESHOLD, 0.0
            )


def sum_evidence(rankings: list[Ranking]) -> Ranking:
    """Fisher's sum, for statistics that are positively correlated."""
    return rank_values(np.sum([ranking.evidence for ranking in rankings], axis=0)[None], [False], [1.0], [0.0])[0]


def compute_combined_pvalue(weighted: list[tuple[Ranking, float]]) -> float:
    """The data's p-value for the smooth maximum of separate kinds of evidence, each with its share of the level."""
    evidence = np.array([ranking.evidence + np.log(weight) for ranking, weight in weighted])
    largest = evidence.max(axis=0)
    combined = largest + elementary.log(elementary.exp(evidence - largest).sum(axis=0))
    return float(np.mean(combined >= combined[0] - 1e-9))
