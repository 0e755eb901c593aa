"""The plot of observed over expected totals along one variable, for one model or several."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from ..diagnostics.balance import Balance
from ..diagnostics.variables import FITTED_MEAN
from ..errors import InputError
from . import drawing
from .balance import find_worst_group, select_groups
from .text import capitalize_first

_MAX_GROUPS = 12
_MAX_AXIS_RATIO = 2.5  # a longer interval runs off the axis, unless an estimate lies as far out


def has_finite_balance(balance: Balance | None) -> bool:
    return balance is not None and bool(np.isfinite(balance.low[0]))


def choose_variable(balance: Balance, level: float) -> str | None:
    """The variable with a group that is off at `level`, or else the first one, which is the fitted mean."""
    if (worst := find_worst_group(balance)) is None:
        return None
    return balance.variables[worst[0] if worst[1] <= level else 1]


def draw_balance(ax: Axes, balances: Mapping[str, Balance | None], name: str | None, level: float) -> None:
    """`balances` are by legend label. The first gives the groups."""
    drawn = {label: balance for label, balance in balances.items() if balance and has_finite_balance(balance)}
    if not drawn:
        raise InputError("The balance plot needs a finite, nonzero expected total, which this report lacks.")
    first = next(iter(drawn.values()))
    if name is not None:
        drawing.validate_choice(name, dict.fromkeys(first.variables[1:]), "balance variable")
    name = name or choose_variable(first, level)
    indices = [0, *(select_groups(first, name, _MAX_GROUPS).tolist() if name else ())]
    keys, labels = _list_keys(first), ["All rows", *(first.groups[index] for index in indices[1:])]
    if name == FITTED_MEAN and len(drawn) > 1:  # each model has its own edges
        labels[1:] = [f"decile {keys[index][1]}" for index in indices[1:]]
    ax.axvline(1, color=drawing.GUIDE_COLOR, linewidth=0.8)
    ax.axhspan(-0.5, 0.5, color=drawing.BAND_COLOR, alpha=0.6, linewidth=0)
    series = []
    for k, ((label, balance), (color, _, marker)) in enumerate(zip(drawn.items(), cycle(drawing.SERIES_STYLES))):
        lookup = {key: index for index, key in enumerate(_list_keys(balance))}
        values = np.array([np.append(column, np.nan) for column in (balance.ratios, balance.low, balance.high)])
        series.append(values[:, [lookup.get(keys[index], -1) for index in indices]])
        y = np.arange(len(indices)) + 0.7 * (k - (len(drawn) - 1) / 2) / len(drawn)
        ax.hlines(y, *series[-1][1:], color=color, linewidth=1.4 if len(drawn) == 1 else 0.8)
        ax.plot(series[-1][0], y, marker, color=color, markersize=5 if len(drawn) == 1 else 3, label=label)
    ratios, low, high = np.nan_to_num(np.hstack(series), nan=1, posinf=1, neginf=1)
    left, right = min(low.min(), 0.95), max(min(high.max(), max(_MAX_AXIS_RATIO, 1.1 * ratios.max())), 1.05)
    ax.set(xlim=(left - 0.03 * (right - left), right + 0.03 * (right - left)), ylim=(len(indices) - 0.5, -0.5))
    ax.set_yticks(range(len(indices)), [drawing.truncate_label(label, 22) for label in labels], **drawing.LITERAL_TEXT)
    drawing.label_axes(ax, "Balance", "Observed total / expected total", "", "best" if len(drawn) > 1 else None)
    count = first.variables[1:].count(name or "")
    title = capitalize_first(name) if name == FITTED_MEAN else drawing.truncate_label(name or "", 28)
    suffix = f" ({_MAX_GROUPS} largest of {count:,})" * (count > _MAX_GROUPS)
    ax.set_ylabel(title + suffix, fontsize=9.5, **drawing.LITERAL_TEXT)


def _list_keys(balance: Balance) -> list[tuple[str, str | int]]:
    """What identifies each group across models: its name or, for the fitted mean, its rank."""
    pairs = enumerate(zip(balance.variables, balance.groups, strict=True))
    return [(variable, index if variable == FITTED_MEAN else group) for index, (variable, group) in pairs]
