"""A report as formatted tables and printed text."""

from ..diagnostics.records import ReportRecord
from . import text
from .balance import build_balance_summary
from .findings import format_findings
from .headline import format_headline
from .layers import build_layer_table, format_loss_notes
from .remedies import build_remedy_table
from .steps import format_later_steps, format_next_call, format_next_step
from .text import Table, format_number, format_pvalue, format_ratio
from .zeros import format_model_title


def format_summary(record: ReportRecord) -> str:
    """The model in one line."""
    model, row_count, replicate_count = record.model, record.result.row_count, record.result.settings.replicates
    if model.formula is None:
        title = format_model_title(model)
        return f"{title} predictions taken as known, {row_count:,} rows, {replicate_count:,} simulations"
    rows = f"held-out rows (fitted to {model.fitted_row_count:,})" if record.rows.is_held_out else "rows"
    parts = [format_model_title(model), f"{model.link} link", f"{row_count:,} {rows}"]
    if model.power is not None:
        parts.append(f"power {model.power:.4g}{' (estimated)' * model.is_power_estimated}")
    parts += [f"{name} {value:.4g}" for name, value in model.shape.items()]
    if model.dispersion_formula or model.dispersion_coefficients:
        parts.append(f"dispersion {model.dispersion_formula or 'from a design matrix'}")
    elif model.dispersions and not model.family.is_calibrated:
        (estimator, value), *others = model.dispersions.items()
        estimators = "; ".join([estimator, *(f"{name} {format_number(other)}" for name, other in others)])
        parts.append(f"dispersion {format_number(value)} ({estimators})")
    if model.zero_model:
        parts.append(f"zeros {model.zero_formula}")
    for name, degrees in model.effective_df.items():
        variance = model.variance_components.get(name)
        parts.append(
            f"{name} {degrees:.1f} df" if variance is None else f"variance of {name} {format_number(variance)}"
        )
    return ", ".join([*parts, f"{replicate_count:,} refits"])


def format_notes(record: ReportRecord) -> list[str]:
    return [*format_findings(record), *format_loss_notes(record), *format_later_steps(record), *record.notes]


def build_exceedance_table(record: ReportRecord) -> Table:
    is_held_out, rows = record.rows.is_held_out, []
    is_out_of_fold = record.model.family.is_calibrated and not is_held_out
    for test in record.result.thresholds:
        ratio = test.ratio
        interval = f"{format_ratio(ratio.ratio)} ({format_ratio(ratio.low)} to {format_ratio(ratio.high)})"
        interval = "none expected" if ratio.observed == 0 and ratio.expected < 1e-3 else interval
        pvalues = map(format_pvalue, [test.pvalue, test.fixed_pvalue] if is_held_out else [test.pvalue])
        rows.append([ratio.label, f"{ratio.observed:,}", text.format_expected(ratio.expected), interval, *pvalues])
    return Table(
        [f"Above{', out of fold' * is_out_of_fold}", "observed", "expected", "ratio (95%)", "p"]
        + ["fixed p"] * is_held_out,
        rows,
    )


def build_check_table(record: ReportRecord) -> Table:
    checks, rows = record.result.checks, []
    for name, check in checks.items():
        numbers = (round(value, 3) + 0 if name == "zeros" else value for value in (check.value, *check.interval))
        value, low, high = text.format_with_interval(*numbers)
        rows.append([name, value, f"{low} to {high}", format_pvalue(check.pvalue)])
    return Table(["Check", "value", "a correct model gives", "p"], rows, [check.flagged for check in checks.values()])


def build_extremes_table(record: ReportRecord) -> Table:
    extremes = record.result.extremes
    responses, means = record.to_response_scale(extremes.row_indices)
    columns = (
        map(text.format_label, record.rows.labels[extremes.row_indices]),
        map(text.format_amount, responses),
        (format_number(mean, 4) for mean in means),
        map(text.format_fixed, extremes.scores.tolist()),
        map(text.format_probability, extremes.tail_probabilities),
        map(text.format_probability, extremes.maximum_pvalues),
    )
    id_name = record.rows.labels.name
    header = [
        "Row" if id_name is None else str(id_name),
        "response",
        "mean",
        "residual",
        "tail probability",
        "chance for the largest",
    ]
    return Table(header, [list(row) for row in zip(*columns, strict=True)])


def format_report(record: ReportRecord) -> str:
    next_step = format_next_step(record)
    if next_step and not format_next_call(record):  # a wrapped call could not be pasted
        next_step = text.wrap_paragraph(next_step)
    return text.join_sections(
        f"{text.wrap_paragraph(format_headline(record))}\n{text.wrap_at_commas(format_summary(record))}",
        build_exceedance_table(record),
        build_layer_table(record),
        build_balance_summary(record),
        build_check_table(record),
        text.format_bullets(format_notes(record)),
        build_remedy_table(record),
        next_step,
    )
