"""Each kind of residual against what a correct model gives, and against the normal line."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from ..diagnostics.reference import ReferenceResult
from . import drawing
from .drawing import ACCENT_COLOR, BAND_COLOR, GUIDE_COLOR
from .plot_types import PlotResult

_KINDS = ("quantile", "deviance", "pearson", "response", "pit")


def plot_reference(record: ReferenceResult, kind: str | None, ax: Axes | None) -> PlotResult:
    kinds = record.select_kinds(_KINDS)
    if kind is not None:
        drawing.validate_choice(kind, kinds)
    return drawing.draw_panels(lambda key, axis: _draw_panel(record, key, axis), kinds, kind, ax)


def _draw_panel(record: ReferenceResult, kind: str, ax: Axes) -> None:
    known = record.behaviors[kind, "known"]
    band = record.behaviors.get((kind, "fitted"), known).band
    x, distribution = (special.ndtr(band.x), "uniform") if kind == "pit" else (band.x, "normal")
    # Response residuals have units, so their line is the normal distribution with the same variance.
    slope = np.sqrt(known.variance) if kind == "response" else 1
    ax.fill_between(x, band.low, band.high, color=BAND_COLOR, linewidth=0, label="a correct model (95% band)")
    if record.coefficient_count:
        drawing.draw_points(ax, x, band.observed, label="the data")
    ax.plot(x, known.band.centre, color=ACCENT_COLOR, linestyle="--", label="average, parameters known")
    ax.plot(x[[0, -1]], slope * x[[0, -1]], color=GUIDE_COLOR, linewidth=0.8, label=f"the {distribution} line")
    title = "PIT values" if kind == "pit" else f"{kind.capitalize()} residuals"
    drawing.label_axes(ax, title, f"{distribution.capitalize()} quantile", "Sorted value", "upper left")
