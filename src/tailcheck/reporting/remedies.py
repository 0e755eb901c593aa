"""The remedies that were fitted, as a table and as plain data."""

from ..diagnostics.finding import Code, Remedy
from ..diagnostics.records import ReportRecord
from ..families import get_family_title
from .calls import format_fit_call
from .text import Table, format_amount, format_ratio


def format_remedy(remedy: Remedy) -> str:
    options = remedy.step.options
    match remedy.fault:
        case Code.TREND:
            return f"the term {remedy.step.names[0]}"
        case Code.SHAPE:
            return f"another shape: {get_family_title(remedy.family)}"
        case Code.UNDECLARED_LIMIT:
            return "a limit"
        case Code.ZEROS:
            return "a model of the zeros"
        case Code.SPREAD_TREND if "dispersion_formula" in options or remedy.step.arrays:
            return "a model of the dispersion"
    return f"the {get_family_title(remedy.family)} family"


def build_remedy_table(record: ReportRecord) -> Table:
    if (ranking := record.diagnosis.remedies) is None:
        return Table([], [])
    rows = [[format_remedy(r), f"{r.aic_change:+,.0f}", format_ratio(r.ratio)] for r in ranking.remedies]
    title = f"Remedy{', on the fitted rows' * record.rows.is_held_out}"
    header = [title, "change in AIC", f"ratio above {format_amount(ranking.threshold)}"]
    return Table(header, [["none", "0", format_ratio(ranking.ratio)], *rows])


def build_remedy_content(record: ReportRecord) -> dict[str, object] | None:
    if (ranking := record.diagnosis.remedies) is None:
        return None
    remedies = [
        {
            "remedy": format_remedy(remedy),
            "call": format_fit_call(record.model, remedy.step.options, remedy.step.arrays),
            "aic_change": remedy.aic_change,
            "ratio": remedy.ratio,
        }
        for remedy in ranking.remedies
    ]
    return {"threshold": ranking.threshold, "ratio": ranking.ratio, "fitted": remedies}
