"""The findings about a model of the zeros, as sentences."""

from ..diagnostics.finding import Finding
from ..diagnostics.records import ModelRecord, ReportRecord
from ..diagnostics.statistics.base import Part
from ..models.zeros import get_title_prefix
from .text import format_pvalue


def format_model_title(model: ModelRecord) -> str:
    """Such as "two-part gamma" or "zero-inflated Poisson"."""
    return get_title_prefix(model.zero_model, model.family.is_discrete) + model.family.title


def format_faulty_parts(record: ReportRecord, finding: Finding) -> str:
    titles = {
        "zeros": "the zeros",
        "amounts": f"the positive {'counts' if record.model.family.is_discrete else 'amounts'}",
    }
    parts = {part: f"{titles[part]} (p = {format_pvalue(finding.numbers[part])})" for part in Part}
    if len(finding.names) > 1:
        return f"Both parts are at fault: {parts[Part.ZEROS]} and {parts[Part.AMOUNTS]}."
    faulty = parts.pop(Part(finding.names[0]))
    return f"The fault lies in {faulty}; {parts.popitem()[1]} show no misfit."


def format_zero_pattern(finding: Finding) -> str:
    variable, low_group, high_group = finding.names
    low, high = (f"{100 * finding.numbers[key]:+.1f}" for key in ("low_mean", "high_mean"))
    return (
        f"The share of zeros misses a pattern along {variable} (zero_trend): actual less fitted is {low} percentage "
        f"points where {variable} is {low_group} and {high} where it is {high_group}."
    )
