"""Observed against expected totals as a frame and as tables."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from ..diagnostics.balance import Balance
from ..diagnostics.records import ReportRecord
from ..diagnostics.verdict import Ratio
from ..numerics.arrays import IntArray
from .layers import RATIO_COLUMNS, format_ratio_interval
from .text import Table, format_amount, format_pvalue

_NO_BALANCE = Balance([], [], *np.empty((5, 0)))  # of a report that release 0.1.0 saved
_MAX_TABLE_LEVELS = 20


def build_balance_frame(record: ReportRecord) -> pd.DataFrame:
    balance = record.result.balance or _NO_BALANCE
    columns = balance.observed, balance.expected, balance.ratios, balance.low, balance.high, balance.pvalues
    index = pd.MultiIndex.from_arrays([balance.variables, balance.groups], names=["variable", "group"])
    return pd.DataFrame(np.column_stack(columns), _sort_levels_by_appearance(index), [*RATIO_COLUMNS, "pvalue"])


def _sort_levels_by_appearance(index: pd.MultiIndex) -> pd.MultiIndex:
    """Pandas warns about a lookup unless the first level's codes increase."""
    codes, levels = zip(*(index.get_level_values(level).factorize() for level in range(index.nlevels)), strict=True)
    return pd.MultiIndex(levels, codes, names=index.names)


def get_group_ratio(balance: Balance, index: int) -> Ratio:
    values = (float(column[index]) for column in (balance.observed, balance.expected, balance.low, balance.high))
    observed, expected, low, high = values
    label = f"{balance.variables[index]}: {balance.groups[index]}" if index else "Total"
    return Ratio(label, observed, expected, low, high)


def select_groups(balance: Balance, variable: str, max_count: int) -> IntArray:
    """The indices of the variable's groups with the largest totals, in their own order."""
    indices = np.flatnonzero([index > 0 and name == variable for index, name in enumerate(balance.variables)])
    sizes = np.fmax(np.abs(balance.observed), np.nan_to_num(np.abs(balance.expected), posinf=0))[indices]
    return np.sort(indices[np.argsort(-sizes, kind="stable")[:max_count]])


def find_worst_group(balance: Balance) -> tuple[int, float] | None:
    """The index of the group with the smallest p-value, and Bonferroni's adjustment of it. None without groups."""
    pvalues = np.nan_to_num(balance.pvalues[1:], nan=1)
    return (int(pvalues.argmin()) + 1, min(float(pvalues.min()) * pvalues.size, 1)) if pvalues.size else None


def build_balance_table(record: ReportRecord) -> Table:
    """The total, then the largest groups of each variable."""
    balance = record.result.balance or _NO_BALANCE
    groups = (select_groups(balance, name, _MAX_TABLE_LEVELS) for name in dict.fromkeys(balance.variables[1:]))
    return _build_table(record, chain.from_iterable(groups))


def build_balance_summary(record: ReportRecord) -> Table:
    """The total, and the worst group if it differs from its expectation by more than chance."""
    worst = find_worst_group(record.result.balance or _NO_BALANCE)
    return _build_table(record, worst[:1] if worst and worst[1] <= record.result.settings.level else ())


def _build_table(record: ReportRecord, indices: Iterable[int]) -> Table:
    balance, rows = record.result.balance or _NO_BALANCE, []
    for index in [0, *indices] if balance.groups else ():
        ratio, pvalue = get_group_ratio(balance, index), float(balance.pvalues[index])
        amounts = format_amount(ratio.observed), format_amount(ratio.expected)
        rows.append(
            [ratio.label, *amounts, format_ratio_interval(ratio), "-" if np.isnan(pvalue) else format_pvalue(pvalue)]
        )
    is_out_of_fold = record.model.family.is_calibrated and not record.rows.is_held_out
    return Table([f"Balance{', out of fold' * is_out_of_fold}", "observed", "expected", "ratio (95%)", "p"], rows)


def build_balance_comparison(reports: Mapping[str, ReportRecord]) -> Table:
    """The overall total of each report, by row label."""
    rows = [[name, *row[1:4]] for name, record in reports.items() for row in _build_table(record, ()).rows]
    return Table(["Family", "observed", "expected", "ratio (95%)"], rows)
