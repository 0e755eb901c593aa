"""Matplotlib's types for public signatures. Aliases are evaluated lazily, so Matplotlib is not imported."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type PlotAxes = Axes
type PlotResult = Figure | Axes
