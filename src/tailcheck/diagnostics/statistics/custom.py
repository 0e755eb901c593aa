"""The user's own statistics: functions of a whole replicate and its refitted distribution."""

import numpy as np

from ...distributions import Distribution
from ...errors import InputError
from ...numerics.arrays import FloatArray
from .base import Block, BlockStatistic, Output, StatisticContext, Values


class CustomStatistic(BlockStatistic):
    is_thread_safe = False

    def __init__(self, context: StatisticContext) -> None:
        self._scheme, self._functions = context.scheme, context.custom
        self.outputs = [Output(name) for name in context.custom]

    def compute_values(self, sums: None, block: Block) -> list[Values]:
        values = np.zeros((len(self._functions), block.is_usable.size))
        for index in [0] if block.replicates is None else np.flatnonzero(block.is_usable).tolist():
            y, distribution = self._scheme.get_statistic_arguments(block.replicates, index)
            values[:, index] = [self._call_function(name, y.copy(), distribution) for name in self._functions]
        return list(map(Values, values))

    def _call_function(self, name: str, y: FloatArray, distribution: Distribution) -> float:
        value = self._functions[name](y, distribution)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub" or not np.isfinite(value):
            description = f"an array of shape {np.shape(value)}" if np.ndim(value) else repr(value)
            raise InputError(f"The statistic {name!r} must return one finite number, but it returned {description}.")
        return float(value)
