"""A report or a comparison that is read back from the JSON of `to_json`."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from ..diagnostics.verdict import Verdict
from ..storage.container import NewerFormatError
from . import text
from .output import SCHEMA_VERSION

_INDEX_COLUMNS = ("check", "family", "threshold", "row", "layer", "variable", "group")


@dataclass(frozen=True, eq=False, repr=False)
class ExportedReport:
    """What the JSON holds. It has no per-row values, so there are no residuals or plots.

    Each of `tables` is also an attribute, such as `exceedances`.
    """

    verdict: Verdict
    pvalue: float
    headline: str
    notes: list[str]
    next_step: str | None
    tables: dict[str, pd.DataFrame]
    reports: dict[str, ExportedReport]  # of a comparison, by family
    content: dict[str, Any]  # the decoded JSON

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> ExportedReport:
        if content.get("schema_version", SCHEMA_VERSION) > SCHEMA_VERSION:
            raise NewerFormatError(f"schema_version {content['schema_version']}")
        records = {
            name: rows for name, rows in content.items() if isinstance(rows, list) and rows and type(rows[0]) is dict
        }
        if checks := content.get("checks"):
            records["checks"] = [
                {"check": name, "value": check["value"], "low": check["interval"][0], "high": check["interval"][1]}
                | {"pvalue": check["pvalue"], "flagged": check["flagged"]}
                for name, check in checks.items()
            ]
        return cls(
            verdict=Verdict(content["verdict"]),
            pvalue=content["pvalue"],
            headline=content["headline"],
            notes=content["notes"],
            next_step=content["next"],
            tables={name: _build_frame(rows) for name, rows in records.items()},
            reports={name: cls.from_json(report) for name, report in content.get("reports", {}).items()},
            content=content,
        )

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("tables", ()):
            raise AttributeError(f"A report that is read from JSON has no {name!r}. Use save() to keep a whole report.")
        return self.tables[name]

    def __str__(self) -> str:
        tables = [f"{name.capitalize()}\n{text.format_frame(frame)}" for name, frame in self.tables.items()]
        next_step = text.replace_control_characters(self.next_step or "")
        return text.join_sections(
            text.wrap_paragraph(self.headline), *tables, text.format_bullets(self.notes), next_step
        )

    __repr__ = __str__


def _build_frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """JSON has null for every number that is not finite."""
    frame = pd.DataFrame([{key: np.nan if row[key] is None else row[key] for key in rows[0]} for row in rows])
    index_columns = list(takewhile(_INDEX_COLUMNS.__contains__, rows[0]))
    return frame.set_index(index_columns) if index_columns else frame
