"""Convert results of the library to the outputs of a command."""

import json
import re
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from .. import api
from ..diagnostics.residuals import KINDS
from ..errors import InputError
from ..readers import SHEET_ROW
from .flags import Keywords
from .loading import FileRows
from .outputs import ExitStatus, Outcome


def build_report_outcome(
    result: api.Report | api.Comparison[api.Model],
    arguments: Namespace,
    stdout: str,
    files: Mapping[str, str] | None = None,
    source: str | None = None,
) -> Outcome:
    """Apply the flags --json, --html, --title and --fail-on-misfit to `result`. `source` stands for a FILE."""
    exports = {}
    if arguments.json:
        has_sheet_rows = source is None and arguments.id is None
        exports[arguments.json] = _format_json_with_sheet_rows(result) if has_sheet_rows else str(result.to_json())
    if arguments.html:
        page = result.to_html(title=arguments.title, source=source or _describe_source(arguments))
        exports[arguments.html] = str(page)
    verdict = (result.leader if isinstance(result, api.Comparison) else result).verdict
    has_failed = arguments.fail_on_misfit and verdict is api.Verdict.MISFIT
    return Outcome(stdout, {**(files or {}), **exports}, ExitStatus.MISFIT if has_failed else ExitStatus.SUCCESS)


def _describe_source(arguments: Namespace) -> str:
    """Without directories, as the page is sent to other people."""
    sheet = "" if arguments.sheet is None else f" (sheet {arguments.sheet})"
    validation = "" if arguments.validation is None else f" for the fit, and {Path(arguments.validation).name}"
    return f"{Path(arguments.file).name}{sheet}{validation}"


def _format_json_with_sheet_rows(result: api.Report | api.Comparison[api.Model]) -> str:
    """The `row` of an extreme counts the data rows from 1, so that it joins on the `row` of `format_csv`."""
    content = json.loads(str(result.to_json()))
    if isinstance(result, api.Comparison):
        pairs = [(report, content["reports"][name]) for name, report in result.reports.items()]
    else:
        pairs = [(result, content)]
    for report, report_content in pairs:
        positions = report.record.rows.positions[report.record.result.extremes.row_indices]
        for extreme, position in zip(report_content["extremes"], positions.tolist(), strict=True):
            extreme |= {"row": position + 1, SHEET_ROW: extreme["row"]}
    return json.dumps(content, indent=2) + "\n"


def validate_copied_columns(arguments: Namespace, output_names: Iterable[str], kept_names: Sequence[str] = ()) -> None:
    reserved = {"row", *output_names}
    for flag_name, name in (("--id", arguments.id), *(("--keep", name) for name in kept_names)):
        if name in reserved:
            raise InputError(f"{flag_name} {name} is also the name of an output column. Rename it in the file.")


def validate_csv_name(flag_name: str, path: str | None) -> None:
    if re.search(r"\.(xls.?|ods|parquet|pq|dta)$", path or "", re.IGNORECASE):
        raise InputError(f"{flag_name} writes CSV, so {path} would not open. End the name in .csv.")


def format_residuals(model: api.Model, rows: FileRows, rng: int | None) -> str:
    keywords: Keywords = {} if rng is None else {"rng": rng}
    columns = {}
    for kind in KINDS:
        with suppress(InputError):  # the model lacks a deviance or a moment, so that column stays empty
            columns[kind] = model.residuals(kind, **keywords)
    table = pd.DataFrame(columns).reindex(columns=KINDS)
    return format_csv(table.reindex(rows.frame.index), rows.ids)


def format_csv(table: pd.DataFrame, ids: pd.Index | None) -> str:
    """Return CSV that starts with `row`, a count from 1, and `ids`. Text that would be a formula gets an apostrophe."""
    import pyarrow as pa  # the demo does not need its CSV module
    from pyarrow import csv

    table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")).reset_index()
    if ids is not None:
        table.insert(1, ids.name, ids)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = _escape_formulas(table[name].astype("str"))
    body = pa.BufferOutputStream()
    csv.write_csv(pa.Table.from_pandas(table), body, csv.WriteOptions(include_header=False))
    header = (
        _escape_formulas(pd.Series(table.columns)).to_frame().T.to_csv(header=False, index=False, lineterminator="\n")
    )
    return header + str(body.getvalue().to_pybytes().decode())


def _escape_formulas(cells: pd.Series[str]) -> pd.Series[str]:
    # With \s or \d in a pattern, pandas would loop in Python.
    is_formula = cells.str.lstrip().str.match("[-=+@]") & ~cells.str.fullmatch(r"-[0-9]+(\.[0-9]+)?")
    return cells.mask(is_formula, "'" + cells)
