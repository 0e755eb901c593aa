"""The public view of a check's record."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..diagnostics.records import ReportRecord
from ..diagnostics.result import Check
from ..diagnostics.verdict import Verdict
from ..storage.atomic import write_atomic
from ..storage.codec import register_type
from ..storage.files import Storable, serialize_object
from . import balance, layers, report_frames, report_text
from .headline import format_headline
from .output import OutputPath, format_json, write_output
from .plot_types import PlotAxes, PlotResult
from .steps import format_next_step


@dataclass(frozen=True, eq=False, repr=False)
class Report(Storable):
    """The verdict on a model, with its evidence. `check` returns one; print it to read it.

    Parameters
    ----------
    record : ReportRecord
        All that the report holds, as plain data.

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
    >>> report = tc.check(model, thresholds=[5000], replicates=99)
    >>> print(report.verdict, report.pvalue, report.failed_refits)
    misfit 0.01 0
    >>> report.checks["skewness"].flagged
    True
    >>> int(report.exceedances.loc["5,000", "observed"])
    11
    >>> len(report.residuals), len(report.extremes), len(report.replicates)
    (4451, 10, 99)
    """

    record: ReportRecord

    @property
    def verdict(self) -> Verdict:
        """A string: ``no_misfit_found``, ``minor_misfit``, ``misfit`` or ``inconclusive``."""
        return self.record.result.verdict

    @property
    def pvalue(self) -> float:
        """One p-value for all checks, thresholds and layers together. It is never 0."""
        return self.record.result.pvalue

    @property
    def tail_verdict(self) -> Verdict:
        """The verdict from the upper tail alone: its statistics, the thresholds and the layers."""
        return self.record.diagnosis.tail_verdict

    @property
    def tail_pvalue(self) -> float:
        """One p-value for `largest`, `upper_tail`, the thresholds and the layers."""
        return self.record.result.tail_pvalue

    @property
    def checks(self) -> dict[str, Check]:
        """By statistic: its `value`, the `interval` of a correct model, its `pvalue`, and whether it is `flagged`."""
        return dict(self.record.result.checks)

    @property
    def failed_refits(self) -> int:
        """The number of replicates that could not be refitted and were left out."""
        return self.record.result.failed_refits

    @cached_property
    def exceedances(self) -> pd.DataFrame:
        """A row per threshold: `observed`, `expected`, and their `ratio` from `ratio_low` to `ratio_high`.

        `pvalue` allows for estimation; `fixed_pvalue` is exact for known probabilities.
        """
        return report_frames.build_exceedance_frame(self.record)

    @cached_property
    def layers(self) -> pd.DataFrame:
        """A row per layer: the `observed` and `expected` loss, their `ratio` with its interval, and `pvalue`.

        The losses are totals in the response's unit, in which each row is multiplied by its weight.
        """
        return layers.build_layer_frame(self.record)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """`observed` against `expected` totals, with the columns of `layers`, by `variable` and `group`.

        The first row is ``("total", "all")``. Then come the deciles of the fitted mean, the levels of each factor,
        and the deciles of the exposure, the weights, each `by` column and each predictor with a flagged trend.
        """
        return balance.build_balance_frame(self.record)

    @cached_property
    def residuals(self) -> pd.Series:
        """The quantile residuals of the checked rows, on their labels."""
        rows = self.record.rows
        is_first_copy = np.diff(rows.positions, prepend=-1) > 0
        return pd.Series(self.record.result.residuals[is_first_copy], rows.labels[is_first_copy], name="quantile")

    @cached_property
    def extremes(self) -> pd.DataFrame:
        """The ten largest residuals: `response`, `mean`, `residual`, `tail_probability` and `chance_of_largest`.

        The last is the probability that the largest of all rows is as extreme under a correct model.
        """
        return report_frames.build_extremes_frame(self.record)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row per usable replicate: each check's statistic, the count above each threshold, each layer's loss."""
        return pd.DataFrame(self.record.result.replicates)

    @property
    def headline(self) -> str:
        """The first line: the verdict, the p-value and the cause."""
        return format_headline(self.record)

    @property
    def notes(self) -> list[str]:
        """The findings as sentences, then what was done to the data and the model."""
        return report_text.format_notes(self.record)

    @property
    def next_step(self) -> str | None:
        """The last line, which starts with "Next:", or None if there is nothing to do."""
        return format_next_step(self.record)

    def __str__(self) -> str:
        return report_text.format_report(self.record)

    __repr__ = __str__

    def to_frame(self) -> pd.DataFrame:
        """Get the checks as a frame.

        Returns
        -------
        pandas.DataFrame
            A row per check, with `value`, `low`, `high`, `pvalue` and `flagged`.

        Examples
        --------
        >>> import tailcheck as tc
        >>> report = tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1))
        >>> print(report.to_frame().loc["largest", "value"].round(2))
        2.0
        """
        rows = [(check.value, *check.interval, check.pvalue, check.flagged) for check in self.checks.values()]
        columns = ["value", "low", "high", "pvalue", "flagged"]
        return pd.DataFrame(rows, pd.Index(list(self.checks), name="check"), columns)

    def to_json(self, path: OutputPath = None) -> str | None:
        """Export the report as strict JSON, with `schema_version`, `verdict` and `pvalue` at its top level.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write, atomically.

        Returns
        -------
        str or None
            The text, if there is no `path`.

        Examples
        --------
        >>> import json, tailcheck as tc
        >>> json.loads(tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1)).to_json())["rows"]
        3
        """
        return write_output(format_json(report_frames.build_json_content(self.record)), path)

    def to_html(self, path: OutputPath = None, *, title: str | None = None, source: str | None = None) -> str | None:
        """Export the report as one self-contained page, with its plots.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write, atomically.
        title : str, optional
            The heading of the page. By default it names the response.
        source : str, optional
            Where the data came from, such as a file name. The page shows it beside the date of the check.

        Returns
        -------
        str or None
            The page, if there is no `path`.

        Examples
        --------
        >>> import tailcheck as tc
        >>> "<h1>Motor" in tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1)).to_html(title="Motor")
        True
        """
        from .page import render_report_page  # Jinja2 and Matplotlib are slow to import

        return write_output(render_report_page(self.record, title, source), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report to one file, atomically. It holds the checked rows. `tailcheck.load` opens it.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> import tempfile, tailcheck as tc
        >>> report = tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1))
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     report.save(f"{directory}/report.tailcheck")
        ...     str(tc.load(f"{directory}/report.tailcheck")) == str(report)
        True
        """
        write_atomic(path, serialize_object(self))

    def _repr_html_(self) -> str:
        from .page import render_report_fragment

        return render_report_fragment(self.record)

    def plot(self, kind: str | None = None, ax: PlotAxes | None = None, *, name: str | None = None) -> PlotResult:
        """Plot the residuals.

        Parameters
        ----------
        kind : {"qq", "worm", "tail", "mean_excess", "balance", "pit", "fitted", "predictor", "bootstrap"}, optional
            One plot. By default the main ones share a figure.
        ax : matplotlib.axes.Axes, optional
            Where to draw `kind`. By default a new figure is made.
        name : str, optional
            The variable for "predictor" or "balance", or the statistic for "bootstrap". By default, the most
            significant.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The figure, or the axes of one `kind`.

        Examples
        --------
        >>> import tailcheck as tc
        >>> tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1)).plot("qq").get_xlabel()
        'Normal quantile'
        """
        from .plots import plot_report

        return plot_report(self.record, kind, ax, name)


register_type("report", Report)
