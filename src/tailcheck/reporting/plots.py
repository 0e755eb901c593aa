"""The plots of a report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from ..diagnostics.curves import CURVE_LEVELS, compute_binned_quantiles, compute_pit_histogram
from ..diagnostics.excess import compute_observed_mean_excess
from ..diagnostics.records import ReportRecord
from ..diagnostics.variables import Variable
from ..errors import InputError
from ..numerics.arrays import FloatArray, IntArray
from . import band_axes, drawing, text
from .balance_plot import draw_balance, has_finite_balance
from .drawing import (
    ACCENT_COLOR,
    BAND_COLOR,
    GUIDE_COLOR,
    LITERAL_TEXT,
    PRIMARY_COLOR,
    SCATTER_COLOR,
    draw_points,
    label_axes,
    set_plain_ticks,
    truncate_label,
)
from .plot_types import PlotResult

KINDS = ("tail", "mean_excess", "balance", "qq", "worm", "pit", "fitted", "predictor", "bootstrap")
_LABELLED_ROW_COUNT = 3
_MAX_LEVELS = 20
_MAX_DISTINCT_VALUES = 10
_LINEAR_RESIDUALS = 3  # where outliers would flatten the curves, the axis is logarithmic past this


def list_informative_kinds(record: ReportRecord) -> list[str]:
    """The kinds that have something to show for this report."""
    result = record.result
    means = result.means if result.shared_means is None else result.shared_means
    is_empty = dict.fromkeys(("tail", "qq", "worm", "pit"), result.is_binary) | {
        "fitted": np.isinf(means).any() or np.ptp(means) <= 1e-9 * np.abs(means).max(),
        "mean_excess": result.excess is None or result.excess.curve_thresholds.size < 2,
        "balance": not has_finite_balance(result.balance),
        "predictor": result.top_variable is None,
        "bootstrap": not result.checks,
    }
    return [kind for kind in KINDS if not is_empty[kind]]


def plot_report(record: ReportRecord, kind: str | None, ax: Axes | None, name: str | None = None) -> PlotResult:
    if kind is not None:
        drawing.validate_choice(kind, KINDS)
    if kind == "predictor":
        _select_variable(record, name)
    if kind == "bootstrap":
        _select_statistic(record, name)
    informative = list_informative_kinds(record)
    if kind == "mean_excess" and kind not in informative:
        raise InputError("The mean_excess plot needs amounts, with 50 rows or more and few ties at the top.")
    main = [key for key in ("qq", "tail", "fitted", "pit", "predictor", "bootstrap") if key in informative][:4]
    return drawing.draw_panels(
        lambda key, axis: _draw_panel(record, key, axis, name if kind else None), main or ["pit"], kind, ax
    )


def _draw_panel(record: ReportRecord, kind: str, ax: Axes, name: str | None) -> None:
    match kind:
        case "qq" | "worm":
            _draw_quantiles(record, ax, kind)
        case "tail":
            _draw_tail(record, ax)
        case "mean_excess":
            _draw_mean_excess(record, ax)
        case "balance":
            draw_balance(ax, {"95% interval": record.result.balance}, name, record.result.settings.level)
        case "pit":
            _draw_pit(record, ax)
        case "fitted":
            if np.isinf(record.result.means).any():
                raise InputError("The fitted plot needs finite means, which this model lacks. Use the predictor plot.")
            variable = Variable("Fitted mean", record.result.means)
            if record.result.shared_means is not None:
                variable = Variable("Fitted mean without random effects", record.result.shared_means)
            _draw_residuals_by_variable(record, ax, variable, "By fitted mean")
        case "predictor":
            _draw_residuals_by_variable(record, ax, _select_variable(record, name), "By predictor")
        case "bootstrap":
            _draw_replicates(record, ax, _select_statistic(record, name))


def _select_variable(record: ReportRecord, name: str | None) -> Variable:
    variables = {variable.name: variable for variable in record.result.variables}
    if not variables:
        raise InputError("This model has no predictors to plot. Add columns with check(by=...).")
    flagged = (
        pattern.variable for pattern in (*record.result.patterns.values(), record.result.zero_pattern) if pattern
    )
    if name is None:
        name = next(key for key in (*flagged, record.result.top_variable, *variables) if key and key in variables)
    drawing.validate_choice(name, variables, "predictor")
    return variables[name]


def _select_statistic(record: ReportRecord, name: str | None) -> str:
    name = record.diagnosis.leading_check if name is None else name
    if name is None:
        raise InputError("This report has no statistic to plot.")
    drawing.validate_choice(name, record.result.checks, "statistic")
    return name


def _draw_quantiles(record: ReportRecord, ax: Axes, kind: str) -> None:
    result = record.result
    x, y = band_axes.compute_quantile_points(record, kind)
    band_axes.draw_quantile_band(ax, result.qq_band, kind, band_axes.format_band_label(record))
    draw_points(ax, x, y)
    band_axes.scale_quantile_axis(ax, result.qq_band, kind, [y])
    count = min(_LABELLED_ROW_COUNT, max(1, y.size // 10))
    top = np.argpartition(result.residuals, -count)[-count:]
    drawing.label_last_points(ax, x, y, list(record.rows.labels[top[np.argsort(result.residuals[top])]]))
    if result.low_outlier_index is not None:
        drawing.label_first_point(ax, x, y, record.rows.labels[int(np.argmin(result.residuals))])
    band_axes.label_quantile_axes(ax, kind)


def _draw_tail(record: ReportRecord, ax: Axes) -> None:
    band = record.result.tail_band
    band_axes.draw_tail_band(ax, band, band_axes.format_band_label(record))
    ax.plot(1 / band.x, band.observed, color=PRIMARY_COLOR, marker="o", markersize=3, clip_on=False)
    band_axes.label_tail_axes(ax, [band])


def _draw_mean_excess(record: ReportRecord, ax: Axes) -> None:
    assert record.result.excess is not None
    thresholds, expected = record.result.excess.curve_thresholds, record.result.excess.expected_mean_excess
    confidence = 1 - record.result.settings.level
    observed, low, high = compute_observed_mean_excess(record.rows.responses, thresholds, confidence)
    ax.fill_between(thresholds, low, high, color=BAND_COLOR, linewidth=0, label=f"{100 * confidence:g}% interval")
    ax.plot(thresholds, observed, color=PRIMARY_COLOR, marker="o", markersize=3, label="data")
    ax.plot(
        thresholds, expected, "--", color=ACCENT_COLOR, label="model" + ": infinite" * np.isinf(expected).any().item()
    )
    if thresholds[-1] > 10 * thresholds[0] > 0:
        ax.set(xscale="log", yscale="log")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], 0.5 * np.fmin(observed, expected).min()))
        ticks = drawing.compute_log_ticks(*ax.get_xlim())
        set_plain_ticks(ax.xaxis, ticks[:: 1 + (len(ticks) > 5 and ticks[-1] >= 1e5)])  # long labels would touch
        set_plain_ticks(ax.yaxis, drawing.compute_log_ticks(*ax.get_ylim()))
    else:
        ax.set_ylim(bottom=0)
        set_plain_ticks(ax.xaxis)
        set_plain_ticks(ax.yaxis)
    label_axes(ax, "Mean excess", "Threshold", "Mean amount above the threshold", "upper left")


def _draw_pit(record: ReportRecord, ax: Axes) -> None:
    edges, density, (low, high) = compute_pit_histogram(record.result.residuals, record.result.settings.level)
    ax.axhspan(low, high, color=BAND_COLOR, linewidth=0, label=band_axes.format_band_label(record))
    ax.axhline(1, color=GUIDE_COLOR, linewidth=0.8)
    ax.bar(
        edges[:-1],
        density,
        np.diff(edges),
        align="edge",
        facecolor=(PRIMARY_COLOR, 0.15),
        edgecolor=PRIMARY_COLOR,
        linewidth=0.8,
    )
    ax.set(xlim=(0, 1), ylim=(0, 1.08 * max(density.max(), high)))
    label_axes(ax, "PIT histogram", "Position in the row's own distribution", "Density")


def _set_level_ticks(ax: Axes, codes: IntArray, levels: list[str]) -> IntArray:
    """Give the most frequent levels a tick each, and return each row's tick."""
    sizes = np.bincount(codes)
    most_frequent = np.sort(np.argsort(-sizes, kind="stable")[: min(_MAX_LEVELS, np.count_nonzero(sizes))])
    ticks = np.full(sizes.size, most_frequent.size)
    ticks[most_frequent] = np.arange(most_frequent.size)
    names = [truncate_label(levels[k], 30) for k in most_frequent]
    if np.count_nonzero(sizes) > most_frequent.size:
        names.append("(others)")
    is_crowded = len(names) * (max(map(len, names)) + 1) > 52
    rotation: dict[str, Any] = (
        {"rotation": 40 if len(names) < 15 else 60, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    ax.set_xticks(range(len(names)), names, **rotation, **LITERAL_TEXT)
    return ticks[codes]


def _needs_log_scale(x: FloatArray) -> bool:
    """Whether most rows would crowd at the left, and logarithms spread them more evenly."""
    low, middle, high = x.min(), np.median(x), x.max()
    if low <= 0 or high < 10 * low or (position := (middle - low) / (high - low)) > 0.2:
        return False
    return bool(abs(np.log(middle / low) / np.log(high / low) - 0.5) < 0.5 - position)


def _draw_residuals_by_variable(record: ReportRecord, ax: Axes, variable: Variable, title: str) -> None:
    residuals, x, codes = record.result.residuals, variable.values, None
    if variable.levels is not None:
        x = codes = _set_level_ticks(ax, x, variable.levels)
    elif np.unique(x[:5000]).size <= _MAX_DISTINCT_VALUES and (distinct := np.unique(x)).size <= _MAX_DISTINCT_VALUES:
        codes = np.searchsorted(distinct, x)
    # Rows that share a level are jittered, by the golden ratio so that no seed is needed.
    jittered = x if variable.levels is None else x + 0.6 * (np.arange(x.size) * 0.6180339887 % 1 - 0.5)
    is_log_scale = variable.levels is None and _needs_log_scale(x)
    visible = drawing.select_visible_points(np.log(x) if is_log_scale else jittered, residuals)
    draw_points(ax, jittered[visible], residuals[visible], color=SCATTER_COLOR, alpha=0.55 if x.size > 100 else 0.9)
    centres, curves = compute_binned_quantiles(x, residuals, codes)
    style: dict[str, Any] = {"markersize": 5, "markeredgecolor": "black", "markeredgewidth": 0.5, "color": ACCENT_COLOR}
    for level, curve, marker in zip(CURVE_LEVELS, curves, "vo^", strict=True):
        ax.axhline(special.ndtri(level), color="black", linewidth=0.7, linestyle="--")
        ax.plot(centres, curve, marker + "-" * (variable.levels is None), label=f"{level:.0%}", **style)
    if is_log_scale:
        ax.set_xscale("log")
        set_plain_ticks(ax.xaxis, drawing.compute_log_ticks(x.min(), x.max()))
    drawing.scale_residual_axis(ax, residuals, _LINEAR_RESIDUALS)
    label_axes(ax, title, truncate_label(variable.name, 60), "Quantile residual" + drawing.describe_residual_scale(ax))


def _draw_replicates(record: ReportRecord, ax: Axes, name: str) -> None:
    check, values = record.result.checks[name], record.result.replicates[name]
    # A statistic can be the same in every replicate, but for rounding.
    margin = 0 if np.ptp(values) > 1e-9 * np.abs(values).max() else 0.01 * (np.abs(values).max() or 1)
    bins = int(np.clip(np.sqrt(values.size), 5, 30))
    counts, edges = np.histogram(values, bins, (values.min() - margin, values.max() + margin))
    ax.stairs(
        counts, edges, fill=True, facecolor=BAND_COLOR, edgecolor=GUIDE_COLOR, linewidth=0.9, label="correct model"
    )
    ax.axvline(check.value, color=ACCENT_COLOR, linewidth=2, label="data")
    ax.use_sticky_edges = False
    ax.set_ylim(0, 1.05 * counts.max())
    label_axes(ax, "Replicates", f"{truncate_label(name)} (p = {text.format_pvalue(check.pvalue)})", "Count")
