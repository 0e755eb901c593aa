"""A report as frames, and as JSON content."""

from dataclasses import asdict

import pandas as pd

from ..diagnostics.records import ModelRecord, ReportRecord
from .balance import build_balance_frame
from .headline import format_headline
from .layers import build_excess_content, build_layer_frame
from .remedies import build_remedy_content
from .report_text import format_notes
from .steps import format_next_step


def build_exceedance_frame(record: ReportRecord) -> pd.DataFrame:
    tests = record.result.thresholds
    rows = [
        (t.ratio.observed, t.ratio.expected, t.ratio.ratio, t.ratio.low, t.ratio.high, t.pvalue, t.fixed_pvalue)
        for t in tests
    ]
    columns = ["observed", "expected", "ratio", "ratio_low", "ratio_high", "pvalue", "fixed_pvalue"]
    return pd.DataFrame(rows, pd.Index([test.ratio.label for test in tests], name="threshold"), columns)


def build_extremes_frame(record: ReportRecord) -> pd.DataFrame:
    extremes = record.result.extremes
    responses, means = record.to_response_scale(extremes.row_indices)
    columns = {
        "response": responses,
        "mean": means,
        "residual": extremes.scores,
        "tail_probability": extremes.tail_probabilities,
        "chance_of_largest": extremes.maximum_pvalues,
    }
    return pd.DataFrame(columns, record.rows.labels[extremes.row_indices])


def _build_model_content(model: ModelRecord) -> dict[str, object]:
    optional = {
        "dispersion_formula": model.dispersion_formula,
        "dispersion_coefficients": model.dispersion_coefficients,
        "shape": model.shape,
        "zero_model": model.zero_model,
        "zero_formula": model.zero_formula,
        "zero_coefficients": model.zero_coefficients,
        "variance_components": model.variance_components or None,
        "effective_df": model.effective_df or None,
    }
    return {
        "formula": model.formula,
        "family": model.family.name,
        "link": model.link,
        "fitted_rows": model.fitted_row_count,
        "dispersion": next(iter(model.dispersions.values()), None),
        "dispersions": model.dispersions,
        "power": model.power,
        "coefficients": model.coefficients,
    } | {key: value for key, value in optional.items() if value}


def build_json_content(record: ReportRecord) -> dict[str, object]:
    result, extremes = record.result, build_extremes_frame(record)
    return {
        "verdict": result.verdict.value,
        "pvalue": result.pvalue,
        "tail_verdict": record.diagnosis.tail_verdict.value,
        "tail_pvalue": result.tail_pvalue,
        "headline": format_headline(record),
        "model": _build_model_content(record.model),
        "rows": result.row_count,
        "held_out": record.rows.is_held_out,
        "replicates": result.settings.replicates,
        "failed_refits": result.failed_refits,
        "level": result.settings.level,
        "tolerance": result.settings.tolerance,
        "seed": record.seed,
        "exceedances": build_exceedance_frame(record).reset_index().to_dict("records"),
        "layers": build_layer_frame(record).reset_index().to_dict("records"),
        "balance": build_balance_frame(record).reset_index().to_dict("records"),
        "excess_loss": build_excess_content(record),
        "checks": {name: asdict(check) for name, check in result.checks.items()},
        "extremes": [
            {"row": label} | row for label, row in zip(extremes.index, extremes.to_dict("records"), strict=True)
        ],
        "notes": format_notes(record),
        "remedies": build_remedy_content(record),
        "next": format_next_step(record),
    }
