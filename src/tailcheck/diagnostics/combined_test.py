"""Run the bootstrap and rank the data among the replicates: a p-value for each output, and one for all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ..bootstrap.execution import run_blocks
from ..errors import InputError
from ..numerics.arrays import FloatArray
from ..numerics.streams import draw_replicate_keys
from .bands import count_band_replicates
from .ranking import Ranking, compute_combined_pvalue, rank_values, sum_evidence
from .result import Check, Settings
from .statistic_set import Measurements, StatisticSet
from .statistics.base import Group, Output, Section

_MAX_VALUE = 1e30  # keeps the arithmetic finite for a response of negligible probability
_MAX_CHANCE_SCORE = 3.0


@dataclass(frozen=True)
class _OutputTest:
    observed: float
    simulated: FloatArray
    reported: FloatArray
    ranking: Ranking


class CombinedTest:
    def __init__(self, statistic_set: StatisticSet, settings: Settings, rng: np.random.Generator) -> None:
        scheme, self._level = statistic_set.scheme, settings.level
        self.observed = statistic_set.measure_observed()
        blocks: list[Measurements] = run_blocks(
            statistic_set,
            draw_replicate_keys(rng, settings.replicates),
            scheme.simulated_rows,
            scheme.block_size,
            count_band_replicates(settings.level),
            1 if settings.n_jobs is None and not statistic_set.is_thread_safe else settings.n_jobs,
            settings.progress,
        )
        is_usable = np.concatenate([block.is_usable for block in blocks])
        self.failed_count = int(np.sum(~is_usable))
        if is_usable.sum() < 3:
            raise InputError("Almost no replicate could be refitted: there are too few rows for this model.")
        tested = np.hstack([block.tested for block in blocks]).compress(is_usable, axis=1)
        reported = np.hstack([block.reported for block in blocks]).compress(is_usable, axis=1)
        curves = [[curve[block.is_usable[: len(curve)]] for curve in block.curves] for block in blocks if block.curves]
        self.qq_curves, self.tail_curves = (np.vstack(parts) for parts in zip(*curves, strict=True))
        rankings = _rank(statistic_set.outputs, self.observed.tested, tested)
        self._tests = {
            output: _OutputTest(float(self.observed.tested[k]), tested[k], reported[k], rankings[k])
            for k, output in enumerate(statistic_set.outputs)
        }

    def compute_pvalue(self, is_included: Callable[[Output], bool] = lambda output: True) -> float:
        """One p-value for the included outputs: evidence is summed within a group, and weighted across groups."""
        groups: dict[Group, list[Ranking]] = {}
        ungrouped: list[Ranking] = []
        for output, test in self._tests.items():
            if is_included(output):
                (ungrouped if output.group is None else groups.setdefault(output.group, [])).append(test.ranking)
        weighted = [(sum_evidence(rankings), group.weight) for group, rankings in groups.items() if group.weight]
        weighted += [(ranking, 1.0) for ranking in ungrouped]
        return compute_combined_pvalue(weighted) if weighted else 1.0

    def compute_group_pvalue(self, values: Mapping[Output, float]) -> float:
        """The p-value of other data with these values of one group's outputs, among the same replicates."""
        simulated = np.array([self._tests[output].simulated for output in values])
        rankings = _rank(list(values), np.array(list(values.values())), simulated)
        return float(sum_evidence(rankings).pvalues[0])

    def is_explained_by_bias(self, max_bias: float) -> bool:
        """Whether every statistic is within chance of its replicates, once `max_bias` standard deviations are added."""
        return max_bias > 0 and not any(
            abs(test.observed - test.simulated.mean()) > (_MAX_CHANCE_SCORE + max_bias) * test.simulated.std() > 0
            for test in self._tests.values()
        )

    def get_pvalues(self, section: Section) -> list[float]:
        return [float(test.ranking.pvalues[0]) for output, test in self._tests.items() if output.section is section]

    def get_replicates(self) -> dict[str, FloatArray]:
        """The reported values of every output, section by section."""
        outputs = sorted(self._tests, key=lambda output: output.section.value)
        return {output.name: self._tests[output].reported for output in outputs}

    def compute_checks(self, rejects: bool) -> dict[str, Check]:
        """A check is flagged only if the whole test `rejects`."""
        checks = {}
        for output, test in self._tests.items():
            if output.section is Section.CHECKS:
                ordered, pvalue = np.sort(test.simulated), float(test.ranking.pvalues[0])
                tail_probability = self._level / 2 if output.two_sided else self._level
                trimmed = max(int(tail_probability * (ordered.size + 1) + 1e-9) - 1, 0)
                interval = float(ordered[trimmed if output.two_sided else 0]), float(ordered[-1 - trimmed])
                checks[output.name] = Check(test.observed, interval, pvalue, rejects and pvalue <= self._level)
        return checks


def _rank(outputs: list[Output], observed: FloatArray, simulated: FloatArray) -> list[Ranking]:
    if not outputs:
        return []
    clipped = np.fmin(observed, _MAX_VALUE).clip(min=-_MAX_VALUE)
    two_sided, min_scales = [output.two_sided for output in outputs], [output.min_scale for output in outputs]
    resolutions = [output.resolution for output in outputs]
    return rank_values(np.column_stack([clipped, simulated]), two_sided, min_scales, resolutions)
