"""Colours, axes and marks that all plots share. Nothing here touches Matplotlib's global style."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.ticker import FuncFormatter, NullLocator

from ..errors import InputError
from ..numerics.arrays import FloatArray, IntArray
from .plot_types import PlotResult
from .text import format_label, replace_control_characters

type LegendLocation = Literal["best", "upper left"]

# Okabe and Ito's colours, each with its own line and marker so that grey prints stay readable.
PRIMARY_COLOR, ACCENT_COLOR, BAND_COLOR, GUIDE_COLOR, SCATTER_COLOR = (
    "#0b4f7c",
    "#d55e00",
    "#d9dde1",
    "#555555",
    "#7d93a6",
)
SERIES_STYLES = [
    (PRIMARY_COLOR, "-", "o"),
    (ACCENT_COLOR, "--", "s"),
    ("#009e73", "-.", "^"),
    ("#cc79a7", ":", "D"),
    ("#000000", (0, (5, 1, 1, 1, 1, 1)), "v"),
]
PANEL_SIZE = (4.6, 3.5)  # inches
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a user's $ is not mathematics
_TAIL_POINT_COUNT = 300
_GRID_SHAPE = (240, 180)  # across a panel; each is smaller than a dot
_MAX_LINEAR_RANGE = 2.5  # of a linear axis of residuals, as a multiple of the range of interest
_LINE_HEIGHT = 0.065  # of text, as a fraction of a panel's height


def truncate_label(value: object, max_length: int = 40) -> str:
    label = replace_control_characters(format_label(value))
    return label if len(label) <= max_length else f"{label[: max_length // 2]}…{label[1 - max_length // 2 :]}"


def validate_choice(name: str, known: Collection[str], noun: str = "kind of plot") -> None:
    if name not in known:
        raise InputError(f"Unknown {noun} {name!r}. Choose from: {', '.join(known) or 'none'}.")


def draw_panels(
    draw: Callable[[str, Axes], None], main: Sequence[str], kind: str | None, ax: Axes | None
) -> PlotResult:
    """The axis of one `kind`, or else a figure of the `main` ones."""
    if kind is None and ax is not None:
        raise InputError(f"One axis holds one plot. Name its kind, such as plot({main[0]!r}, ax).")
    if kind is not None and ax is not None:
        draw(kind, ax)
        return ax
    from matplotlib import pyplot  # its figures show in notebooks and with `show()`

    kinds = main if kind is None else [kind]
    rows = 1 if len(kinds) < 4 else 2
    columns = -(-len(kinds) // rows)
    figure = pyplot.figure(figsize=(PANEL_SIZE[0] * columns, PANEL_SIZE[1] * rows), layout="constrained")
    for k, key in enumerate(kinds):
        draw(key, figure.add_subplot(rows, columns, k + 1))
    return figure if kind is None else figure.axes[0]


def label_axes(ax: Axes, title: str, xlabel: str, ylabel: str, legend: LegendLocation | None = None) -> None:
    """Without a location for the `legend`, it goes beside the title, where it covers nothing."""
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold")
    ax.set_xlabel(xlabel, fontsize=9.5, **LITERAL_TEXT)
    ax.set_ylabel(ylabel, fontsize=9.5)
    ax.tick_params(labelsize=8.5)
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        ax.legend(loc=legend, fontsize=8, framealpha=0.75, edgecolor="none")
    else:
        tight: dict[str, Any] = {"borderpad": 0.1, "handlelength": 1.3, "handletextpad": 0.4, "columnspacing": 0.9}
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, fontsize=8, frameon=False, **tight)


def set_plain_ticks(axis: Axis, ticks: Sequence[float] | None = None) -> None:
    """Numbers in full, where a logarithmic axis would show powers of ten."""
    if ticks is not None:
        axis.set_ticks(ticks)
    axis.set_major_formatter(FuncFormatter(lambda v, _: f"{v:,.10g}" if 1e-4 <= abs(v) < 1e7 or not v else f"{v:.0e}"))
    axis.set_minor_locator(NullLocator())


def compute_log_ticks(low: float, high: float) -> list[float]:
    """1, 2, 5, 10 and so on between two positive limits, or fewer where those would crowd."""
    powers = range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1)
    steps = (1, 2, 5) if high < 400 * low else (1,)
    return [v for k in powers[:: 1 + len(powers) // 7] for step in steps if low <= (v := step * 10.0**k) <= high]


def scale_residual_axis(ax: Axes, values: FloatArray, linear_limit: float) -> None:
    """Where outliers among `values` would flatten the rest, make the y axis logarithmic beyond ±`linear_limit`."""
    values = values[np.isfinite(values)]
    if np.abs(values).max() <= _MAX_LINEAR_RANGE * linear_limit:
        return
    ax.set_yscale("symlog", linthresh=linear_limit, linscale=0.8)
    ax.set_ylim(low := 1.15 * min(values.min(), -linear_limit), high := 1.15 * max(values.max(), linear_limit))
    far = np.array(compute_log_ticks(1.6 * linear_limit, max(-low, high)))
    ticks = (*-far[::-1], -linear_limit, 0, linear_limit, *far)
    set_plain_ticks(ax.yaxis, [tick for tick in ticks if low <= tick <= high])


def describe_residual_scale(ax: Axes) -> str:
    """The suffix of the y label after `scale_residual_axis`."""
    transform = ax.yaxis.get_transform()
    return f"\n(log scale beyond ±{transform.linthresh:g})" if isinstance(transform, SymmetricalLogTransform) else ""


def select_visible_points(x: FloatArray, y: FloatArray) -> IntArray:
    """Which points to draw: all in both tails of `y`, and elsewhere one wherever several would overlap."""
    if y.size <= 4 * _TAIL_POINT_COUNT:
        return np.arange(y.size)
    order = np.argpartition(y, [_TAIL_POINT_COUNT, y.size - 1 - _TAIL_POINT_COUNT])
    tails = np.concatenate([order[:_TAIL_POINT_COUNT], order[-_TAIL_POINT_COUNT:]])
    body = np.clip(y, y[order[_TAIL_POINT_COUNT]], y[order[-1 - _TAIL_POINT_COUNT]])
    x_cells, y_cells = (
        ((v - v.min()) / (np.ptp(v) or 1) * (n - 1)).astype(int) for v, n in zip((x, body), _GRID_SHAPE, strict=True)
    )
    cell_indices = np.full(_GRID_SHAPE, -1)
    cell_indices[x_cells, y_cells] = np.arange(y.size)
    return np.union1d(tails, cell_indices[cell_indices >= 0])


def draw_points(ax: Axes, x: FloatArray, y: FloatArray, **style: Any) -> None:
    # As an image, a cloud of dots keeps a vector file small.
    defaults: dict[str, Any] = {
        "markersize": 4.5 if len(x) < 100 else 2.8,
        "color": PRIMARY_COLOR,
        "rasterized": len(x) > 300,
    }
    ax.plot(x, y, linestyle="none", marker="o", markeredgewidth=0, **defaults | style)


def label_last_points(ax: Axes, x: FloatArray, y: FloatArray, labels: Sequence[object]) -> None:
    """Label the points that end a curve, in a stack to their left and clear above the curve."""
    transform = ax.yaxis.get_transform()  # the layout is computed on the axis's own scale
    residuals, y, unscale = y, transform.transform(y), transform.inverted().transform
    (left, right), (low, high), first = (
        ax.get_xlim(),
        transform.transform(np.array(ax.get_ylim())),
        x.size - len(labels),
    )
    names = [truncate_label(name) for name in labels]
    edge = x[first] - 0.06 * (right - left)
    under = (x <= x[first]) & (x >= edge - 0.018 * max(map(len, names)) * (right - left))
    floor = y[under & (x <= edge + 0.02 * (right - left))].max(initial=y[first:].min())
    order = first + np.argsort(y[first:])
    max_positions = 1 - _LINE_HEIGHT * (
        np.arange(order.size, 0, -1) - 0.4
    )  # the highest relative position of each label
    high = max(
        high, low + (floor - low) / (max_positions[0] - 1.5 * _LINE_HEIGHT), *(low + (y[order] - low) / max_positions)
    )
    ax.set_ylim(*unscale(np.array([low, high])))
    height = floor + 0.5 * _LINE_HEIGHT * (high - low)
    for k in order:
        height = max(height + _LINE_HEIGHT * (high - low), y[k])
        _annotate_point(ax, names[k - first], (x[k], residuals[k]), (edge, unscale(np.array([height]))[0]), "right")


def label_first_point(ax: Axes, x: FloatArray, y: FloatArray, name: object) -> None:
    _annotate_point(ax, truncate_label(name), (x[0], y[0]), (x[0] + 0.08 * np.ptp(ax.get_xlim()), y[0]), "left")


def _annotate_point(ax: Axes, label: str, point: tuple[float, float], position: tuple[float, float], side: str) -> None:
    line = {"arrowstyle": "-", "color": GUIDE_COLOR, "linewidth": 0.5, "shrinkA": 0, "relpos": (side == "right", 0.5)}
    ax.annotate(label, point, position, ha=side, va="center", fontsize=8, arrowprops=line, **LITERAL_TEXT)
