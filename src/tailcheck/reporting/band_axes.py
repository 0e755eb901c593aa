"""The axes of the QQ, worm and tail plots, which a report and a comparison both draw into."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from ..diagnostics.bands import Band
from ..diagnostics.records import ReportRecord
from ..numerics.arrays import FloatArray
from .drawing import (
    BAND_COLOR,
    GUIDE_COLOR,
    LegendLocation,
    compute_log_ticks,
    describe_residual_scale,
    label_axes,
    scale_residual_axis,
    select_visible_points,
    set_plain_ticks,
)

DIAGONAL_SLOPES = {"qq": 0.0, "worm": 1.0}  # the worm plot is the QQ plot less its diagonal


def format_band_label(record: ReportRecord) -> str:
    return f"{100 * (1 - record.result.settings.level):g}% band"


def compute_quantile_points(record: ReportRecord, kind: str) -> tuple[FloatArray, FloatArray]:
    ordered = np.sort(record.result.residuals)
    x = special.ndtri(np.arange(1, ordered.size + 1) / (ordered.size + 1))
    visible = select_visible_points(x, ordered)
    return x[visible], ordered[visible] - DIAGONAL_SLOPES[kind] * x[visible]


def draw_quantile_band(ax: Axes, band: Band, kind: str, label: str) -> None:
    diagonal = DIAGONAL_SLOPES[kind] * band.x
    ax.fill_between(band.x, band.low - diagonal, band.high - diagonal, color=BAND_COLOR, linewidth=0, label=label)
    ax.plot(band.x, band.x - diagonal, color=GUIDE_COLOR, linewidth=0.8)


def label_quantile_axes(ax: Axes, kind: str, legend: LegendLocation | None = None) -> None:
    title, ylabel = ("QQ plot", "Quantile residual") if kind == "qq" else ("Worm plot", "Residual less normal quantile")
    label_axes(ax, title, "Normal quantile", ylabel + describe_residual_scale(ax), legend)


def scale_quantile_axis(ax: Axes, band: Band, kind: str, curves: Sequence[FloatArray]) -> None:
    """Keep the band legible when one of `curves` has a residual far beyond it."""
    limits = np.array([band.low, band.high]) - DIAGONAL_SLOPES[kind] * band.x
    scale_residual_axis(ax, np.concatenate([*curves, *limits]), max(np.ceil(np.abs(limits).max()), 2))


def draw_tail_band(ax: Axes, band: Band, label: str) -> None:
    ax.fill_between(1 / band.x, band.low, band.high, color=BAND_COLOR, linewidth=0, label=label)
    ax.axhline(1, color=GUIDE_COLOR, linewidth=0.8)


def label_tail_axes(ax: Axes, bands: list[Band], legend: LegendLocation | None = None) -> None:
    ax.set_xscale("log")
    set_plain_ticks(ax.xaxis, compute_log_ticks(1.99, max(1 / bands[0].x.min(), 2)))
    ax.xaxis.set_major_formatter("1 in\n{x:,.0f}")
    top = 1.15 * max(1.5, *(max(band.observed.max(), band.high.max()) for band in bands))
    if top > 7:  # linear up to 1, so that a ratio of 0 can be shown, and logarithmic above
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
        set_plain_ticks(ax.yaxis, [0, 0.5, *compute_log_ticks(1, top)])
    ax.set_ylim(0, top)
    label_axes(ax, "Tail ratio", "Rarity under the model: larger values to the right", "Observed / expected", legend)
