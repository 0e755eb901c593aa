"""The plots of a comparison: the featured candidates together, on the leading family's band."""

from itertools import cycle
from typing import Any

from matplotlib.axes import Axes

from ..selection.names import get_candidate_title
from ..selection.records import ComparisonRecord
from . import band_axes, drawing
from .balance_plot import draw_balance
from .plot_types import PlotResult


def plot_comparison(comparison: ComparisonRecord, kind: str | None, ax: Axes | None) -> PlotResult:
    if kind is not None:
        drawing.validate_choice(kind, ("tail", *band_axes.DIAGONAL_SLOPES, "balance"))
    return drawing.draw_panels(lambda key, axis: _draw_panel(comparison, key, axis), ["tail", "worm"], kind, ax)


def _draw_panel(comparison: ComparisonRecord, kind: str, ax: Axes) -> None:
    names = [name for name in comparison.candidates if name in comparison.featured]
    leader, reports = comparison.leader, [comparison.candidates[name].report for name in names]
    if kind == "balance":
        balances = {get_candidate_title(name): r.result.balance for name, r in zip(names, reports, strict=True)}
        draw_balance(ax, balances, None, leader.result.settings.level)
        return
    label = f"{band_axes.format_band_label(leader)} ({get_candidate_title(comparison.ranking[0])})"
    if kind == "tail":
        band_axes.draw_tail_band(ax, leader.result.tail_band, label)
    else:
        band_axes.draw_quantile_band(ax, leader.result.qq_band, kind, label)
    curves = []
    for k, (record, (colour, line, marker)) in enumerate(zip(reports, cycle(drawing.SERIES_STYLES))):
        tail = record.result.tail_band
        x, y = (1 / tail.x, tail.observed) if kind == "tail" else band_axes.compute_quantile_points(record, kind)
        curves.append(y)
        # Staggered, so that each family's marks show even where the curves coincide.
        marks: dict[str, Any] = {"marker": marker, "markersize": 4, "markevery": (0.12 * k / len(reports), 0.12)}
        ax.plot(x, y, color=colour, linestyle=line, label=get_candidate_title(names[k]), **marks)
    if kind == "tail":
        band_axes.label_tail_axes(ax, [record.result.tail_band for record in reports], "upper left")
    else:
        band_axes.scale_quantile_axis(ax, leader.result.qq_band, kind, curves)
        band_axes.label_quantile_axes(ax, kind, "best")
