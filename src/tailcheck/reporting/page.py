"""One self-contained HTML page, and the fragment that notebooks show."""

import base64
import datetime
import io
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..diagnostics.records import ReportRecord
from ..errors import InputError
from ..selection.names import get_candidate_title
from ..selection.records import ComparisonRecord
from . import captions, comparison_text, report_text
from .balance import build_balance_summary, build_balance_table
from .estimates import build_estimate_sections
from .headline import format_headline
from .layers import build_layer_table, format_tail_verdict
from .opening import build_comparison_opening, build_report_opening, get_featured_name
from .output import get_versions
from .plot_types import PlotAxes
from .remedies import build_remedy_table
from .response_unit import format_unit_notes
from .steps import format_next_call, format_next_step
from .text import Section, format_list, replace_control_characters
from .zeros import format_model_title

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
# The odd parts are the names of tailcheck's own that a sentence quotes.
_TEMPLATES.filters["split_code"] = re.compile(
    "`(by|check_predictions|compare|dispersion_formula|fit|positive_only)`"
).split
_SHAPE_PLOTS = ("tail", "qq", "worm", "pit")
# Text stays text, so that the browser's fonts can show any script; the salt makes the page reproducible.
_SVG_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "tailcheck"}


@dataclass(frozen=True)
class _Prose:
    headline: str
    summary: str
    notes: list[str]
    next_step: str | None
    next_call: str | None = None
    tail_verdict: str | None = None


@dataclass(frozen=True)
class _Image:
    source: str
    kind: str
    caption: str


def _render_images(
    plot: Callable[[str, PlotAxes], object], kinds: Iterable[str], plot_captions: Mapping[str, str]
) -> list[_Image]:
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    from .drawing import PANEL_SIZE

    images = []
    # The page is white whatever style the user's own plots have.
    with style.context(["default", _SVG_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for kind in kinds:
            figure, svg = FigureCanvasSVG(Figure(PANEL_SIZE, dpi=72)).figure, io.BytesIO()  # SVG is in points
            plot(kind, figure.add_subplot())
            ConstrainedLayoutEngine().execute(figure)  # savefig draws a figure twice if it has a layout engine
            figure.savefig(svg, format="svg", dpi=200, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
            images.append(_Image(source, kind, plot_captions[kind]))
    return images


def _qualify_captions(plot_captions: Mapping[str, str], reports: Iterable[ReportRecord]) -> dict[str, str]:
    is_in_sample = any(report.model.family.is_calibrated and not report.rows.is_held_out for report in reports)
    return {
        kind: f"{caption} {captions.CALIBRATED_PLOT}" if is_in_sample and kind in _SHAPE_PLOTS else caption
        for kind, caption in plot_captions.items()
    }


def _format_details(record: ReportRecord) -> dict[str, str]:
    model, settings = record.model, record.result.settings
    added = [variable.name for variable in record.result.variables if not variable.in_model]
    return {
        "Model": model.formula or "predictions taken as known",
        **({"Dispersion": model.dispersion_formula} if model.dispersion_formula else {}),
        **{role.capitalize(): source for role, source in model.bindings.items()},
        **({"Also checked along": format_list(added)} if added else {}),
        "Seed": "not recorded: pass a number as rng" if record.seed is None else str(record.seed),
        "Replicates": f"{settings.replicates:,}",
        "Level and tolerance": f"{settings.level:g} and {settings.tolerance:g}",
        "Versions": ", ".join(f"{name} {version}" for name, version in get_versions().items()),
    }


def _build_exceedance_section(record: ReportRecord, title: str) -> Section:
    held_out = captions.PREDICTED if record.model.formula is None else captions.HELD_OUT
    fitted = captions.OUT_OF_FOLD if record.model.family.is_calibrated else captions.FITTED
    unit = format_unit_notes(record)[:1]
    caption = " ".join([captions.EXCEEDANCES, held_out if record.rows.is_held_out else fitted, *unit])
    return Section(title, report_text.build_exceedance_table(record), caption)


def _parse_text(name: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be text, not {type(value).__name__}.")
    return None if value is None else replace_control_characters(str(value)).strip()


def _list_provenance(record: ReportRecord, source: object) -> list[str]:
    """The parts of the line under the title."""
    data = _parse_text("source", source)
    rows = f"{record.result.row_count:,} {'held-out ' * record.rows.is_held_out}rows"
    date = f"Checked on {record.date}" if record.date else f"Page made on {datetime.date.today()}"
    return [f"Data: {data}, {rows}" if data else f"Data: {rows}", f"{date} with tailcheck"]


def _format_report_prose(record: ReportRecord) -> _Prose:
    summary, notes = report_text.format_summary(record), report_text.format_notes(record)
    next_step, next_call = format_next_step(record), format_next_call(record)
    return _Prose(format_headline(record), summary, notes, next_step, next_call, format_tail_verdict(record))


def _format_comparison_prose(record: ComparisonRecord) -> _Prose:
    return _Prose(
        comparison_text.format_headline(record),
        comparison_text.format_summary(record),
        comparison_text.format_notes(record),
        comparison_text.format_next_step(record),
        comparison_text.format_next_call(record),
    )


def render_report_page(record: ReportRecord, title: object, source: object) -> str:
    from .plots import list_informative_kinds, plot_report

    model, prose = record.model, _format_report_prose(record)
    relativities, *other_estimates = build_estimate_sections(record)
    default_title = f"Check of the {format_model_title(model)} model of {model.response}"
    return _TEMPLATES.get_template("page.html").render(
        title=_parse_text("title", title) or default_title,
        provenance=_list_provenance(record, source),
        opening=build_report_opening(record),
        remedies=Section("Remedies", build_remedy_table(record), captions.REMEDIES),
        prose=prose,
        leading_sections=[
            _build_exceedance_section(record, "Exceedances: large values, counted"),
            Section("Layers", build_layer_table(record), captions.LAYERS),
            relativities,
            *other_estimates,
        ],
        evidence_sections=[
            Section("Checks", report_text.build_check_table(record), captions.CHECKS, captions.STATISTICS)
        ],
        images=_render_images(
            partial(plot_report, record), list_informative_kinds(record), _qualify_captions(captions.PLOTS, [record])
        ),
        trailing_sections=[
            Section("Balance", build_balance_table(record), captions.BALANCE),
            Section("Largest rows", report_text.build_extremes_table(record), captions.EXTREMES),
        ],
        details={"Fit": prose.summary} | _format_details(record),
    )


def render_comparison_page(record: ComparisonRecord, title: object, source: object) -> str:
    from .balance_plot import has_finite_balance
    from .comparison_plots import plot_comparison

    leader, name = record.leader, get_featured_name(record)
    featured, featured_title = record.candidates[name].report, get_candidate_title(name)
    kinds = [
        kind for kind in captions.COMPARISON_PLOTS if kind != "balance" or has_finite_balance(leader.result.balance)
    ]
    tables = zip(comparison_text.build_tables(record).items(), captions.COMPARISON_TABLES, strict=True)
    fit, scores, *amounts, typical_row = (Section(heading, table, caption) for (heading, table), caption in tables)
    reports = {get_candidate_title(key): candidate.report for key, candidate in record.candidates.items()}
    fits = {key: f"{report_text.format_summary(r)}. {format_headline(r)}" for key, r in reports.items()}
    estimates = [replace(item, title=f"{item.title}: {featured_title}") for item in build_estimate_sections(featured)]
    return _TEMPLATES.get_template("page.html").render(
        title=_parse_text("title", title) or f"Comparison of models of {leader.model.response}",
        provenance=_list_provenance(leader, source),
        opening=build_comparison_opening(record),
        remedies=None,
        prose=_format_comparison_prose(record),
        leading_sections=[*amounts, *estimates],
        evidence_sections=[fit, scores],
        images=_render_images(
            partial(plot_comparison, record), kinds, _qualify_captions(captions.COMPARISON_PLOTS, reports.values())
        ),
        trailing_sections=[typical_row, _build_exceedance_section(featured, f"From the report on {featured_title}")],
        details=fits | _format_details(leader),
    )


def render_report_fragment(record: ReportRecord) -> str:
    tables = {
        "Exceedances": report_text.build_exceedance_table(record),
        "Layers": build_layer_table(record),
        "Balance": build_balance_summary(record),
        "Checks": report_text.build_check_table(record),
    }
    remedies = build_remedy_table(record)
    return _TEMPLATES.get_template("fragment.html").render(
        prose=_format_report_prose(record), tables=tables, remedies=remedies
    )


def render_comparison_fragment(record: ComparisonRecord) -> str:
    tables = comparison_text.build_tables(record)
    return _TEMPLATES.get_template("fragment.html").render(
        prose=_format_comparison_prose(record), tables=tables, remedies=None
    )
