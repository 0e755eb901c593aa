"""The losses in layers as a frame, as tables and as sentences."""

import math
from collections.abc import Mapping

import pandas as pd

from ..diagnostics.records import ReportRecord
from ..diagnostics.verdict import Ratio
from .response_unit import format_unit_notes
from .text import Table, format_amount, format_pvalue, format_ratio

RATIO_COLUMNS = ["observed", "expected", "ratio", "ratio_low", "ratio_high"]


def _get_values(ratio: Ratio) -> tuple[float, ...]:
    return ratio.observed, ratio.expected, ratio.ratio, ratio.low, ratio.high


def build_layer_frame(record: ReportRecord) -> pd.DataFrame:
    tests = record.result.layers
    rows = [(*_get_values(test.ratio), test.pvalue) for test in tests]
    return pd.DataFrame(rows, pd.Index([t.ratio.label for t in tests], name="layer"), [*RATIO_COLUMNS, "pvalue"], float)


def build_excess_content(record: ReportRecord) -> dict[str, float] | None:
    if (excess := record.result.excess) is None:
        return None
    return {"threshold": excess.threshold} | dict(zip(RATIO_COLUMNS, _get_values(excess.ratio), strict=True))


def format_ratio_interval(ratio: Ratio) -> str:
    if math.isinf(ratio.expected):
        return "infinite mean"
    if ratio.observed == ratio.expected == 0:
        return "none expected"
    return f"{format_ratio(ratio.ratio)} ({format_ratio(ratio.low)} to {format_ratio(ratio.high)})"


def build_layer_table(record: ReportRecord) -> Table:
    rows = [
        [
            test.ratio.label,
            format_amount(test.ratio.observed),
            format_amount(test.ratio.expected),
            format_ratio_interval(test.ratio),
            "-" if math.isnan(test.pvalue) else format_pvalue(test.pvalue),
        ]
        for test in record.result.layers
    ]
    is_out_of_fold = record.model.family.is_calibrated and not record.rows.is_held_out
    return Table([f"Loss in layer{', out of fold' * is_out_of_fold}", "observed", "expected", "ratio (95%)", "p"], rows)


def build_layer_comparison(reports: Mapping[str, ReportRecord]) -> Table:
    """`reports` are by column title, and have the same layers."""
    rows = []
    for tests in zip(*(report.result.layers for report in reports.values()), strict=True):
        cells = ("infinite mean" if math.isinf(t.ratio.expected) else format_ratio(t.ratio.ratio) for t in tests)
        rows.append([tests[0].ratio.label, format_amount(tests[0].ratio.observed), *cells])
    return Table(["Layer", "observed", *reports], rows)


def format_tail_verdict(record: ReportRecord) -> str | None:
    if record.result.is_binary or math.isnan(pvalue := record.result.tail_pvalue):
        return None
    return f"The upper tail alone: {record.diagnosis.tail_verdict.replace('_', ' ')} (p = {format_pvalue(pvalue)})."


def format_loss_notes(record: ReportRecord) -> list[str]:
    return format_unit_notes(record) + _format_excess_notes(record)


def _format_excess_notes(record: ReportRecord) -> list[str]:
    """The loss above a high threshold, unless the user gave layers."""
    is_weighted, excess = "weights" in record.model.bindings, record.result.excess
    if excess is None or record.result.layers:
        return []
    ratio = excess.ratio
    subject = f"{'Weighted loss' if is_weighted else 'Loss'} above {format_amount(excess.threshold)}"
    if math.isinf(ratio.expected):
        return [f"{subject}: {format_amount(ratio.observed, 3)}, where the model expects an infinite loss."]
    observed, expected = format_amount(ratio.observed, 3), format_amount(ratio.expected, 3)
    return [f"{subject}: {observed}, or {format_ratio_interval(ratio)} times the expected {expected}."]
