"""The `demo` command: a gamma model fails, this is what it costs, and a calibrated model holds on new rows."""

from argparse import Namespace

import pandas as pd

from .. import api
from ..data import DEMO_FAMILY, DEMO_FORMULA, demo_data
from ..reporting import text
from .flags import BOOTSTRAP_FLAGS, Keywords, get_keywords
from .outputs import Outcome
from .reports import build_report_outcome

_INTRODUCTION = (
    "A gamma model of the yearly medical costs of people who had any, in the RAND Health Insurance Experiment "
    "(RAND Corporation; extract from Cameron and Trivedi, 2005)."
)
_HELD_OUT_INTRODUCTION = (
    'Is there a model whose tail holds? Here are gamma and the model that family="auto" chooses for these costs, '
    "each fitted to half of the people and checked on the other half."
)
_HTML_HINT = "For the plots and the whole report as one page: tailcheck demo --html report.html"
_LAYERS = [(1_000, 10_000)]
_MAX_HELD_OUT_REPLICATES = 199


def run_demo(arguments: Namespace) -> Outcome:
    keywords: Keywords = {**get_keywords(arguments, BOOTSTRAP_FLAGS), "layers": _LAYERS}
    costs = demo_data()
    report = api.check(api.fit(DEMO_FORMULA, costs, family="gamma", positive_only=True), **keywords)
    keywords["replicates"] = min(keywords.get("replicates", _MAX_HELD_OUT_REPLICATES), _MAX_HELD_OUT_REPLICATES)
    stdout = text.join_sections(
        text.wrap_paragraph(_INTRODUCTION),
        report,
        "-" * text.WIDTH,
        text.wrap_paragraph(_HELD_OUT_INTRODUCTION),
        _build_held_out_table(costs, keywords),
        f"The page is in {arguments.html}." if arguments.html else _HTML_HINT,
    )
    return build_report_outcome(report, arguments, stdout, source="RAND Health Insurance Experiment")


def _build_held_out_table(costs: pd.DataFrame, keywords: Keywords) -> text.Table:
    families, training, held_out = ("gamma", DEMO_FAMILY), costs.iloc[::2], costs.iloc[1::2]
    models = (api.fit(DEMO_FORMULA, training, family=family, positive_only=True) for family in families)
    reports = [api.check(model, validation=held_out, **keywords) for model in models]
    rows = [
        [f"{prefix} {label}", *(_format_ratio(frame.loc[label]) for frame in frames)]
        for prefix, frames in (
            ("people above", [report.exceedances for report in reports]),
            ("cost from", [report.layers for report in reports]),
        )
        for label in frames[0].index
    ]
    rows.append(["verdict on the upper tail", *(report.tail_verdict.replace("_", " ") for report in reports)])
    return text.Table(["Observed over expected (95%)", *(family.replace("_", " ") for family in families)], rows)


def _format_ratio(row: pd.Series[float]) -> str:
    ratio, low, high = (text.format_ratio(row[column]) for column in ("ratio", "ratio_low", "ratio_high"))
    return f"{ratio} ({low} to {high})"
