"""What a threshold or a layer applies to, and the call that applies it to another unit."""

from ..diagnostics.records import ReportRecord
from .calls import format_literal


def format_unit_notes(record: ReportRecord) -> list[str]:
    """Empty if the check had neither a fixed threshold nor a layer."""
    counts, has_layers = record.result.scale_counts, bool(record.result.layers)
    subjects = ["thresholds"] * bool(counts) + ["layers"] * has_layers
    if not subjects:
        return []
    subject = " and ".join(subjects).capitalize()
    notes = [f"{subject} apply to {record.model.response} as given: {_describe_unit(record)}."]
    if has_layers and (role := _get_multiplier_role(record)):
        notes[0] += f" Each row's loss is multiplied by its {role.replace('weights', 'weight')}, to give a total."
    if counts:
        amount, scale_counts = counts
        notes += [
            _format_other_scale(record, amount, scale, scale_counts) for scale in scale_counts if scale != "response"
        ]
        if _is_average(record):
            weights = _format_column(record, "weights")
            call = f'model.predict({_get_table_name(record)}, weights=1).pool({weights}).total("sf", {amount:.10g})'
            notes.append(f"For the expected number of single claims above it: {call}")
    return notes


def _get_multiplier_role(record: ReportRecord) -> str | None:
    """The option that turns the response into a total."""
    if "weights" in record.model.bindings:
        return "weights"
    return None if record.rows.units is None else "trials"


def _is_average(record: ReportRecord) -> bool:
    """Whether the weights count claims. With zeros among the responses they are an exposure."""
    family = record.model.family
    is_amount = family.is_nonnegative and not family.is_discrete and bool(record.rows.responses.all())
    return "weights" in record.model.bindings and is_amount and family.name != "tweedie"


def _describe_unit(record: ReportRecord) -> str:
    role = _get_multiplier_role(record)
    if role is None:
        if "exposure" in record.model.bindings:
            return f"a total over the row's {_name_column(record, 'exposure')}, not a single claim"
        return "one value per row, neither averaged nor scaled"
    if record.model.family.name == "binomial":
        return "a count out of the row's trials" if record.rows.units is None else "a proportion"
    if _is_average(record):
        return f"an average over {_name_column(record, role)}, not a single claim"
    return f"a rate per unit of {_name_column(record, role)}, not a row's total"


def _format_other_scale(record: ReportRecord, amount: float, scale: str, counts: dict[str, int]) -> str:
    role = _get_multiplier_role(record) if scale == "total" else "exposure"
    assert role is not None
    word, operator = ("times", "/") if scale == "total" else ("per unit of", "*")
    threshold = f'{{"{scale}_{amount:.10g}": {amount:.10g} {operator} {_format_column(record, role)}}}'
    call = f"tc.check(model, thresholds={threshold}{', validation=validation' * record.rows.is_held_out})"
    return (
        f"Above {amount:,.10g} are {counts['response']:,} rows as given, and {counts[scale]:,} by their {scale} "
        f"({record.model.response} {word} {_name_column(record, role)}). For the {scale}s: {call}"
    )


def _get_table_name(record: ReportRecord) -> str:
    return "validation" if record.rows.is_held_out else "X" if record.model.fit_function == "fit_matrix" else "data"


def _name_column(record: ReportRecord, role: str) -> str:
    return column if isinstance(column := record.model.options.get(role), str) else role


def _format_column(record: ReportRecord, role: str) -> str:
    """As Python code. An option that was an array is a variable of its own name."""
    source = record.model.options.get(role)
    if isinstance(source, str):
        return f"{_get_table_name(record)}[{format_literal(source)}]"
    return role if source is None else format_literal(source)
