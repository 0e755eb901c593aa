"""The portfolio's totals that `predict` prints."""

from collections.abc import Mapping

import numpy as np

from .. import api
from ..distributions import Distribution
from ..errors import FitError
from ..numerics.arrays import FloatArray
from ..reporting import text

type PooledFigure = tuple[str, tuple[float, ...]]  # a method of `Pool.total`, and its arguments


def format_totals(
    prediction: api.Prediction, counts: Distribution | FloatArray | None, figures: Mapping[str, PooledFigure]
) -> str:
    """A table of `figures`, by label, under a line that says what was counted."""
    pooled, rows, notes = prediction.pool(counts), [], []
    for label, (method, args) in figures.items():
        try:
            estimate, low, high = map(float, pooled.total(method, *args))
        except FitError as error:
            figure = getattr(pooled, method)(*args) if args else pooled.mean
            estimate, low, high = float(figure * (1 if method == "ppf" else pooled.count)), np.nan, np.nan
            notes = [f"There are no intervals: {error}"]
        rows.append([label, *map(text.format_amount, (estimate, low, high))])
    counted = "one response per row" if counts is None else f"{text.format_amount(pooled.count, 6)} claims"
    return text.join_sections(
        text.wrap_paragraph(f"Expected for {counted}, with 95% limits for the error of estimation:"),
        text.Table(["Portfolio", "estimate", "low", "high"], rows),
        text.format_bullets(notes),
    )
