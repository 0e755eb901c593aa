"""Detect total and subtotal rows by their sums.

A total equals the sum of a run of adjacent rows, and is among the largest values of its column. Such an equality also
arises by coincidence, very often among small counts. So each match gets an estimate of the probability of a
coincidence, and a row is reported only if that is negligible. Each candidate takes one pass over the column.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..numerics.arrays import FloatArray
from .cells import CellColumn

_CANDIDATE_COUNT = 5  # the largest values of a column
_SIGNIFICANCE_LEVEL = 1e-4  # for a whole table
_MIN_RARITY = 0.02  # large values often belong to a rare category, so rarity alone is limited evidence
_SAMPLE_SIZE = 100
_MAX_STEP_COUNT = 1000
_MAX_DECIMALS = 6
_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Total:
    """The value at index `row` is the sum of the rows from `start` up to `stop`."""

    row: int
    start: int
    stop: int
    probability: float  # of such a match by coincidence


def find_total_row(values: FloatArray, table: Sequence[CellColumn], column_count: int) -> Total | None:
    """Return the most significant total in `values`, one of the `column_count` numeric columns of `table`."""
    totals = sorted(_SumSearch(values, table).find_totals(), key=lambda total: total.probability)
    # Subtotals corroborate each other. The factor counts the subsets of candidates, above or below their runs.
    probabilities = [
        2 * math.comb(_CANDIDATE_COUNT, count) * math.prod(total.probability for total in totals[:count])
        for count in range(1, len(totals) + 1)
    ]
    level = _SIGNIFICANCE_LEVEL / column_count
    if min(probabilities, default=1) * _MIN_RARITY > level:
        return None
    rarities = np.maximum.accumulate([_compute_rarity(table, total.row) for total in totals])
    return totals[0] if (rarities * probabilities).min() <= level else None


def _compute_rarity(table: Sequence[CellColumn], row: int) -> float:
    """The share of rows whose cell is as rare as that of `row`, such as a blank or a new label, in the best column."""
    rarity = 1.0
    for column in table:
        counts, cell = column.text.value_counts(), column.text.iloc[row]
        count = counts[counts <= counts[cell]].sum() if cell else counts[cell]
        rarity = min(rarity, count / len(column.text))
    return max(rarity, _MIN_RARITY)


class _SumSearch:
    """Search the nonzero values of a column. Indices count those values, and `rows` maps them to the table."""

    def __init__(self, values: FloatArray, table: Sequence[CellColumn]) -> None:
        self.table = table
        self.rows = np.flatnonzero((values != 0) & (np.abs(values) < 1e150))  # also excludes NaN and overflow
        self.values = values if len(self.rows) == len(values) else values[self.rows]
        self.prefix_sums = np.concatenate([[0], np.cumsum(self.values)])

    def find_totals(self) -> Iterator[Total]:
        if len(self.values) < 3:
            return
        magnitudes = np.abs(self.values)
        count = min(_CANDIDATE_COUNT, len(magnitudes) - 1)
        lower_bound = np.partition(magnitudes, -count - 1)[-count - 1]
        for index in np.flatnonzero(magnitudes > lower_bound).tolist():
            if matches := list(self._match_runs(index)):
                total = min(matches, key=lambda total: total.probability)
                # Even under a Pareto tail of index 1, a value this far above the non-candidates is this improbable.
                yield replace(total, probability=total.probability * min(1, count * lower_bound / magnitudes[index]))

    @cached_property
    def resolution(self) -> float:
        """The unit of the last decimal that is written, or 0 for values at full precision."""
        sample = self.values[:: max(len(self.values) // _SAMPLE_SIZE, 1)]
        for decimals in range(_MAX_DECIMALS + 1):
            if np.allclose(sample, sample.round(decimals), rtol=1e-13, atol=0):
                return 10.0**-decimals
        return 0.0

    def _estimate_step(self, run: FloatArray) -> float:
        """Return the largest step, such as a unit price, of which the values are multiples up to rounding."""
        values = np.abs(run[:_SAMPLE_SIZE])
        steps = values.max() / np.arange(1, _MAX_STEP_COUNT + 1)
        remainders = np.abs(values - np.round(values / steps[:, None]) * steps[:, None])
        fits = remainders.max(axis=1) < self.resolution + _RELATIVE_TOLERANCE * values.max()
        return float(steps[fits].max(initial=self.resolution))

    def _match_runs(self, index: int) -> Iterator[Total]:
        """Yield the runs that end just above `index`, or start just below it, and have its value as their sum."""
        value, sums = self.values[index], self.prefix_sums
        for offset, bounds, target in (
            (0, sums[: max(index - 1, 0)], sums[index] - value),
            (index + 3, sums[index + 3 :], sums[index + 1] + value),
        ):
            tolerance = self._get_tolerance(value, len(bounds) + 1)
            nearby = np.flatnonzero((bounds >= target - tolerance) & (bounds <= target + tolerance))
            if nearby.size:
                errors = np.abs(bounds[nearby] - target)
                # Of equal sums, take the longest run above a total and the shortest below it.
                bound = offset + int(nearby[np.argmin(errors)])
                start, stop = (bound, index) if bound < index else (index + 1, bound)
                if total := self._evaluate_run(index, start, stop):
                    yield total

    def _get_tolerance(self, value: float, length: int) -> float:
        """A spreadsheet adds unrounded values and exports rounded ones. Allow 3.5 standard deviations."""
        return self.resolution * math.sqrt(length) + _RELATIVE_TOLERANCE * abs(value)

    def _evaluate_run(self, index: int, start: int, stop: int) -> Total | None:
        value, run = float(self.values[index]), self.values[start:stop]
        error, tolerance = abs(run.sum() - value), self._get_tolerance(value, len(run))
        largest = np.abs(run).max()
        # Reversed payments (x, -y, y, x), multiples of one price and doubling doses are sums too.
        is_doubling = abs(2 * largest - abs(value)) <= self._get_tolerance(value, 4)
        if error > tolerance or largest >= abs(value) or np.ptp(run) == 0 or is_doubling:
            return None
        window = max(self._estimate_step(run), _RELATIVE_TOLERANCE * abs(value)) + 2 * error
        probability = window * len(run) / abs(value)  # partial sums have density len(run) / value
        row, first_row, stop_row = int(self.rows[index]), int(self.rows[start]), int(self.rows[stop - 1]) + 1
        far_index = start if start < index else stop
        if far_index in (0, len(self.values)):
            probability /= len(run)
            if len(run) == len(self.values) - 1:  # the largest value is also the first or the last
                probability /= len(run)
        elif window < abs(value) and self._is_group_boundary(far_index, first_row, stop_row):
            probability /= len(run)
        return Total(row, first_row, stop_row, min(probability, 1))

    def _is_group_boundary(self, far_index: int, first_row: int, stop_row: int) -> bool:
        """Whether some column is constant over the run, and changes at its far end."""
        before, after = int(self.rows[far_index - 1]), int(self.rows[far_index])
        return any(
            column.text.iloc[before] != column.text.iloc[after]
            and column.text.iloc[first_row] == column.text.iloc[stop_row - 1]
            and (column.text.iloc[first_row:stop_row] == column.text.iloc[first_row]).all()
            for column in self.table
        )
