"""A model's estimates as the tables of the page: relativities, the other predictors and the constants."""

import math
import re
from collections.abc import Iterator

import numpy as np

from ..diagnostics.estimates import Estimate
from ..diagnostics.records import ModelRecord, ReportRecord
from ..diagnostics.variables import Variable
from ..diagnostics.verdict import Verdict
from ..families import DISPERSION, LOCATION
from ..models.calibration import TAIL_INDEX
from ..models.zeros import ZERO
from .text import Section, Table, format_fixed, format_number

_MAX_ROWS = 200
_MAX_EXPONENT = 700
_RATIO_NAMES = {"log": "relativity", "logit": "odds ratio"}  # by link
_CONTRAST = re.compile(
    r"(?:C\((?P<coded>[^,()]+)[^\[]*\)|(?P<plain>`[^`]+`|[^\[\]():]+))\[T\.(?P<level>(?:(?!\]:).)*)\]"
)
_BASIS_COLUMN = re.compile(r"\b(?:bs|cr|cc|cs|poly)\(")
_CONSTANT_DEFINITIONS = {
    "Q": "the lower, the heavier the upper tail; 0 is lognormal",
    "power": "how fast the variance grows with the mean",
    DISPERSION: "how widely the responses scatter",
    TAIL_INDEX: "the higher, the heavier the tail; from 0.5 the variance is infinite, and from 1 the mean",
}


def build_estimate_sections(record: ReportRecord) -> list[Section]:
    """The location's section first. A section may have no rows."""
    model = record.model
    estimates = _list_stored_estimates(model) if model.estimates is None else model.estimates.materialize()
    sections = []
    for parameter, (title, subject) in _describe_parameters(model).items():
        items = [item for item in estimates if item.parameter == parameter]
        is_estimator = parameter == LOCATION and model.fit_function == "from_estimator"  # its features have none
        sections.append(_build_coefficient_section(record, title, subject, [] if is_estimator else items))
    rows = [[item.term, *_format_cells(item, False)] for item in estimates if item.parameter is None]
    caption = "These have one value for all rows. An estimate on a bound of its range has no interval."
    table = Table(["Parameter", "estimate", "95% interval"], rows)
    return [*sections, Section("Shape and other parameters", table, caption, _CONSTANT_DEFINITIONS)]


def _list_stored_estimates(model: ModelRecord) -> list[Estimate]:
    """An older report holds coefficients without intervals."""
    parts = (
        (LOCATION, model.coefficients, model.link),
        (DISPERSION, model.dispersion_coefficients, "log"),
        (ZERO, model.zero_coefficients, None),
    )
    coefficients = [Estimate(name, *item, link=link) for name, values, link in parts for item in (values or {}).items()]
    return coefficients + [Estimate(None, *item) for item in model.shape.items()]


def _describe_parameters(model: ModelRecord) -> dict[str, tuple[str, str]]:
    """By parameter, the title of its section and the quantity that a ratio multiplies."""
    location = f"{'the odds of ' * (model.link == 'logit')}“{model.response}”"
    if model.zero_model == "hurdle" and not model.family.is_discrete:
        location += ", where it is not zero,"
    return {
        LOCATION: ("Relativities" if model.link in _RATIO_NAMES else "Coefficients", location),
        ZERO: ("Zero coefficients", f"the odds of {'an extra' if model.zero_model == 'inflated' else 'a'} zero"),
        DISPERSION: ("Dispersion coefficients", "the dispersion"),
    }


def _build_coefficient_section(record: ReportRecord, title: str, subject: str, items: list[Estimate]) -> Section:
    link = items[0].link if items else None
    ratio_name = _RATIO_NAMES.get(link or "")
    rows = list(_generate_rows(record, items, ratio_name is not None))
    if ratio_name is None:
        header = ["Term", "coefficient", "95% interval"]
        sentences = [f"On the scale of the {f'{link} link' if link else 'link'}: 0 means no effect."]
    else:
        header = ["Term", ratio_name, "95% interval", "coefficient"]
        sentences = [
            f"Each term multiplies {subject} by this figure, all else being equal: 1.20 is 20% more than the base "
            "level, or 20% more for each unit of a number."
        ]
    if any(_BASIS_COLUMN.search(item.term) for item in items):
        sentences.append("The columns of a spline or a polynomial have a meaning only together.")
    if any(":" in item.term and item.level is None and not _parse_contrast(item.term) for item in items):
        sentences.append("An interaction a:b applies on top of the effects of a and b.")
    if any(item.level is not None and item.term.startswith("s(") for item in items):
        sentences.append("A curve is shown at a few values, against the middle one, which the base value includes.")
    if any(item.level is not None and item.term.startswith("(1 |") for item in items):
        sentences.append("A random effect shows its lowest and highest levels, against the average level.")
    if all(math.isnan(item.low) for item in items):
        header, rows = header[:2] + header[3:], [row[:2] + row[3:] for row in rows]
    elif record.result.verdict is Verdict.MISFIT and not record.model.family.is_calibrated:
        sentences.append("The intervals assume that the model is right. It is a misfit, so they may be too narrow.")
    if len(rows) > _MAX_ROWS:
        sentences.append(f"These are the first {_MAX_ROWS} of {len(rows):,} rows.")
    return Section(title, Table(header, rows[:_MAX_ROWS]), " ".join(sentences))


def _generate_rows(record: ReportRecord, items: list[Estimate], is_ratio: bool) -> Iterator[list[str]]:
    variables = {variable.name: variable for variable in record.result.variables}
    contrasts = [_parse_contrast(item.term) for item in items]
    listed_levels: dict[str, set[str]] = {}
    for factor, level in filter(None, contrasts):
        listed_levels.setdefault(factor, set()).add(level)
    for item, contrast in zip(items, contrasts, strict=True):
        if contrast and (listed := listed_levels.pop(contrast[0], None)):
            unlisted = set(getattr(variables.get(contrast[0]), "levels", None) or ()) - listed
            if len(unlisted) == 1:
                yield [f"{contrast[0]}: {unlisted.pop()}", "1" if is_ratio else "0", "base level", *["0"] * is_ratio]
        if contrast:
            label = ": ".join(contrast)
        elif item.level is not None:
            is_curve = item.term.startswith("s(")
            label = f"{item.term} at {item.level}" if is_curve else f"{item.term[5:-1]}: {item.level} (random effect)"
        elif item.term == "Intercept":
            label = "Base value (intercept)"
        else:
            label = item.term + _describe_unit(variables.get(item.term))
        yield [label, *_format_cells(item, is_ratio), *[format_number(item.value, 4)] * is_ratio]


def _describe_unit(variable: Variable | None) -> str:
    if variable is None or variable.levels is not None:
        return ""
    return ": 1 against 0" if np.isin(variable.values, (0, 1)).all() else ", per unit"


def _parse_contrast(term: str) -> tuple[str, str] | None:
    """The factor and the level of a main effect in treatment coding."""
    match = _CONTRAST.fullmatch(term)
    return match and ((match["coded"] or match["plain"]).strip("`"), match["level"])


def _format_cells(item: Estimate, is_ratio: bool) -> list[str]:
    """The estimate and its interval, exponentiated if `is_ratio`."""
    values = [item.value, item.low, item.high]
    if is_ratio:
        values = [math.inf if value > _MAX_EXPONENT else math.exp(value) for value in values]
    # Enough digits to tell the limits apart, as a relativity per unit can be 1.00002.
    relative_width = (values[2] - values[1]) / abs(values[0]) if values[0] else math.nan
    if math.isnan(relative_width) and is_ratio:
        relative_width = abs(item.value) if item.level is None else 1
    digits = min(max(2 - math.floor(math.log10(relative_width)), 3), 10) if 0 < relative_width < 1 else 3
    decimals = digits - 1 if is_ratio and 0.1 <= values[0] < 10 and not values[2] >= 100 else None
    value, low, high = (format_number(v, digits) if decimals is None else format_fixed(v, decimals) for v in values)
    return [value, "-" if math.isnan(item.low) else "not determined" if math.isinf(item.low) else f"{low} to {high}"]
