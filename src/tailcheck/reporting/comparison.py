"""The public view of a comparison's record."""

import os
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from ..selection.records import ComparisonRecord
from ..storage.atomic import write_atomic
from ..storage.codec import register_type
from ..storage.files import Storable, serialize_object
from . import comparison_frames, comparison_text
from .output import OutputPath, format_json, write_output
from .plot_types import PlotAxes, PlotResult
from .report import Report
from .report_frames import build_json_content


@dataclass(frozen=True, eq=False, repr=False)
class Comparison[Model](Storable):
    """Several families on the same rows. `compare` returns one; print it to read it.

    Parameters
    ----------
    record : ComparisonRecord
        All that the comparison holds, as plain data.
    models : dict
        From the name of each candidate to its fitted `Model`. Once saved and loaded, these can only predict.

    Examples
    --------
    >>> import tailcheck as tc
    >>> families = ["gamma", "lognormal"]
    >>> comparison = tc.compare("cost ~ age", tc.demo_data(), families=families, positive_only=True, replicates=19)
    >>> comparison.best, list(comparison.table.index), comparison.skipped
    ('lognormal', ['lognormal', 'gamma'], {})
    >>> print(comparison.reports["gamma"].verdict)
    misfit
    >>> list(comparison.exceedances), list(comparison.implications)[:3]
    (['observed', 'expected', 'ratio'], ['mean', 'variance', 'skewness'])
    """

    record: ComparisonRecord
    models: dict[str, Model] = field(default_factory=dict)

    @property
    def recommended(self) -> Model | None:
        """The model that ``family="auto"`` would choose among these. None in a comparison saved by version 0.1.0."""
        return None if self.record.recommendation is None else self.models[self.record.recommendation.name]

    @cached_property
    def reports(self) -> dict[str, Report]:
        """The `Report` of each family."""
        return {name: Report(candidate.report) for name, candidate in self.record.candidates.items()}

    @property
    def skipped(self) -> dict[str, str]:
        """For each family that could not be compared, the reason."""
        return dict(self.record.skipped)

    @property
    def best(self) -> str | None:
        """The family with the best out-of-sample log score, or None when the data cannot tell the leaders apart."""
        return self.record.best

    @property
    def leader(self) -> Report:
        """The report of the first family in `table`, even if `best` is None."""
        return self.reports[self.record.ranking[0]]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per family, best first: `loglik`, `aic`, `pvalue`, `verdict`, `log_score` and `tail_score`.

        Scores are means per held-out row, and higher is better. Each has its difference from the leader (`_diff`)
        and the standard error of that (`_se`). `tail_pvalue` and `tail_verdict` judge the upper tail alone.
        """
        return comparison_frames.build_ranking_frame(self.record)

    @cached_property
    def exceedances(self) -> pd.DataFrame:
        """`observed`, `expected` and `ratio` by family and threshold: yours, or else training ones on held-out rows."""
        return comparison_frames.build_exceedance_frame(self.record)

    @cached_property
    def balance(self) -> pd.DataFrame:
        """Each family's `Report.balance`, by `family`, `variable` and `group`."""
        return comparison_frames.build_family_balance_frame(self.record)

    @cached_property
    def implications(self) -> pd.DataFrame:
        """Moments, quantiles and tail probabilities that each model implies for a typical row."""
        return comparison_frames.build_implication_frame(self.record)

    @property
    def headline(self) -> str:
        """The first line: the best family, or why there is none."""
        return comparison_text.format_headline(self.record)

    @property
    def notes(self) -> list[str]:
        """The findings as sentences, then what was done to the data."""
        return comparison_text.format_notes(self.record)

    @property
    def next_step(self) -> str:
        """The last line, which starts with "Next:"."""
        return comparison_text.format_next_step(self.record)

    def __str__(self) -> str:
        return comparison_text.format_comparison(self.record)

    __repr__ = __str__

    def to_frame(self) -> pd.DataFrame:
        """Get a copy of `table`.

        Returns
        -------
        pandas.DataFrame
            A row per family, best first.

        Examples
        --------
        >>> import tailcheck as tc
        >>> list(tc.compare("y ~ 1", {"y": [1.5, 2.5, 4.5, 3.2, 9.1]}, families=["gamma"]).to_frame().index)
        ['gamma']
        """
        return self.table.copy()

    def to_json(self, path: OutputPath = None) -> str | None:
        """Export the comparison as strict JSON. Its `verdict` and `pvalue` are the leading family's.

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
        >>> comparison = tc.compare("y ~ 1", {"y": [1.5, 2.5, 4.5, 3.2, 9.1]}, families=["gamma"])
        >>> list(json.loads(comparison.to_json())["reports"])
        ['gamma']
        """
        frames = {"table": self.table, "exceedances": self.exceedances, "implications": self.implications}
        frames["balance"] = self.balance
        content = {
            "verdict": self.leader.verdict.value,
            "pvalue": self.leader.pvalue,
            "best": self.best,
            "recommended": self.record.recommendation and self.record.recommendation.name,
            "headline": self.headline,
            **{name: frame.reset_index().to_dict("records") for name, frame in frames.items()},
            "skipped": self.skipped,
            "notes": self.notes,
            "next": self.next_step,
            "reports": {name: build_json_content(report.record) for name, report in self.reports.items()},
        }
        return write_output(format_json(content), path)

    def to_html(self, path: OutputPath = None, *, title: str | None = None, source: str | None = None) -> str | None:
        """Export the comparison as one self-contained page, with its plots.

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
        >>> "<h1>" in tc.compare("y ~ 1", {"y": [1.5, 2.5, 4.5, 3.2, 9.1]}, families=["gamma"]).to_html()
        True
        """
        from .page import render_comparison_page  # Jinja2 and Matplotlib are slow to import

        return write_output(render_comparison_page(self.record, title, source), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the comparison to one file, atomically. It holds the checked rows. `tailcheck.load` opens it.

        Parameters
        ----------
        path : str or path-like
            The file to write.

        Examples
        --------
        >>> import tempfile, tailcheck as tc
        >>> comparison = tc.compare("y ~ 1", {"y": [1.5, 2.5, 4.5, 3.2, 9.1]}, families=["gamma"])
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     comparison.save(f"{directory}/comparison.tailcheck")
        ...     str(tc.load(f"{directory}/comparison.tailcheck")) == str(comparison)
        True
        """
        write_atomic(path, serialize_object(self, include_data=False))

    def _repr_html_(self) -> str:
        from .page import render_comparison_fragment

        return render_comparison_fragment(self.record)

    def plot(self, kind: str | None = None, ax: PlotAxes | None = None) -> PlotResult:
        """Plot up to four candidates together, the recommended one among them, on the leading family's band.

        Parameters
        ----------
        kind : {"tail", "qq", "worm", "balance"}, optional
            One plot. By default the tail and worm plots share a figure.
        ax : matplotlib.axes.Axes, optional
            Where to draw `kind`. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The figure, or the axes of one `kind`.

        Examples
        --------
        >>> import tailcheck as tc
        >>> len(tc.compare("y ~ 1", {"y": [1.5, 2.5, 4.5, 3.2, 9.1]}, families=["gamma"]).plot().axes)
        2
        """
        from .comparison_plots import plot_comparison

        return plot_comparison(self.record, kind, ax)


register_type("comparison", Comparison)
