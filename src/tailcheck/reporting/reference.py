"""What residuals look like under a correct model, and whether a normal reference may be used."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..diagnostics.reference import Behavior, ReferenceResult
from . import text
from .plot_types import PlotAxes, PlotResult
from .text import Table, format_fixed

_COLUMNS = ["mean", "variance", "skewness", "below", "above", "distance", "normal"]


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceBehavior:
    """Each kind of residual under a correct model. `reference_behavior` returns one; print it to read it.

    Parameters
    ----------
    record : ReferenceResult
        The results of the simulation, as plain data.

    Examples
    --------
    >>> import tailcheck as tc
    >>> reference = tc.reference_behavior(tc.Gamma(mean=10, dispersion=0.25), replicates=99)
    >>> print(round(reference.table.loc[("pearson", "known"), "skewness"]))
    1
    >>> reference.notes[1].endswith("Do not use a normal reference.")
    True
    """

    record: ReferenceResult

    @cached_property
    def table(self) -> pd.DataFrame:
        """By (kind, parameters): `mean`, `variance`, `skewness`, `below`, `above`, `distance` and `normal`.

        `below` and `above` are the fractions beyond -1.96 and 1.96, `distance` is Kolmogorov's from the standard
        normal distribution, and `normal` says whether a normal reference may be used.
        """
        behaviors = self.record.behaviors
        rows = [[getattr(behavior, column) for column in _COLUMNS] for behavior in behaviors.values()]
        return pd.DataFrame(rows, pd.MultiIndex.from_tuples(behaviors, names=["kind", "parameters"]), _COLUMNS)

    @property
    def notes(self) -> list[str]:
        """Why each kind may or may not be read against the normal distribution."""
        explanations = list(map(self._explain_kind, self.record.select_kinds(("quantile", "pearson", "deviance"))))
        is_near_normal = self.record.behaviors["response", "known"].normal
        return [
            *explanations,
            "PIT values are uniform under a correct model, not normal.",
            "Response residuals keep the units and the spread of each row, so they have no common reference."
            + " Here that spread happens to be near 1." * is_near_normal,
        ]

    def _explain_kind(self, kind: str) -> str:
        record = self.record
        known, fitted = record.behaviors[kind, "known"], record.behaviors.get((kind, "fitted"))
        sentence = f"{text.capitalize_first(kind)} residuals are "
        if known.normal:
            sentence += f"{'exactly' if kind == 'quantile' else 'close to'} standard normal with known parameters."
        else:
            sentence += f"not normal even with known parameters: {'; '.join(self._list_reasons(known))}."
        if fitted and fitted.variance < 0.95 * known.variance:
            sentence += (
                f" Variance is lost to fitting: with {record.coefficient_count:,} of {record.row_count:,} degrees of "
                f"freedom spent, it falls from {format_fixed(known.variance)} to {format_fixed(fitted.variance)}."
            )
        elif fitted and known.normal != fitted.normal:
            sentence += f" Fitting moves them {'closer to' if fitted.normal else 'away from'} the normal distribution."
        is_normal = (fitted or known).normal
        return f"{sentence} {'A normal reference may be used.' if is_normal else 'Do not use a normal reference.'}"

    def _list_reasons(self, known: Behavior) -> list[str]:
        reasons = []
        if self.record.has_few_values:
            reasons.append("each row has too few possible values")
        elif self.record.zero_fraction > 0.03:
            reasons.append(f"{self.record.zero_fraction:.0%} of rows are zero, where there are too few possible values")
        if abs(known.skewness) > 0.2:
            reasons.append(f"they are skewed (skewness {format_fixed(known.skewness)})")
        if abs(known.mean) > 0.05:
            reasons.append(f"the skew of the response moves their mean to {format_fixed(known.mean)}")
        if abs(known.variance - 1) > 0.1:
            reasons.append(f"their variance is {format_fixed(known.variance)}")
        return reasons or [f"{known.below:.1%} fall below -1.96 and {known.above:.1%} above 1.96, not 2.5% each"]

    def __str__(self) -> str:
        record = self.record
        rows = [[", ".join(key), *_format_cells(behavior)] for key, behavior in record.behaviors.items()]
        return text.join_sections(
            f"Residuals when this {record.family_title} model is right\n"
            f"{record.row_count:,} rows, {record.replicate_count:,} replicates; "
            "below and above are shares past -1.96 and 1.96",
            Table(["Kind", *_COLUMNS], rows),
            text.format_bullets(self.notes),
        )

    __repr__ = __str__

    def plot(self, kind: str | None = None, ax: PlotAxes | None = None) -> PlotResult:
        """Plot sorted residuals against the band of a correct model and the normal line.

        Parameters
        ----------
        kind : {"quantile", "deviance", "pearson", "response", "pit"}, optional
            One kind of residual. By default all share a figure.
        ax : matplotlib.axes.Axes, optional
            Where to draw `kind`. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The figure, or the axes of one `kind`.

        Examples
        --------
        >>> import tailcheck as tc
        >>> len(tc.reference_behavior(tc.Poisson(2), replicates=39).plot().axes)
        5
        """
        from .reference_plots import plot_reference

        return plot_reference(self.record, kind, ax)


def _format_cells(behavior: Behavior) -> list[str]:
    moments = [format_fixed(behavior.mean), text.format_number(behavior.variance), format_fixed(behavior.skewness)]
    return [
        *moments,
        f"{behavior.below:.1%}",
        f"{behavior.above:.1%}",
        format_fixed(behavior.distance, 3),
        "yes" if behavior.normal else "no",
    ]
