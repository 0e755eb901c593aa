"""The flags of the commands, as data. This module imports no numerical library, so that --help is instant.

A flag that the user does not give is not passed to the library, so each default is defined once, in the library.
To expose a new keyword of `fit`, add a `Flag` to `FIT_FLAGS`.
"""

import re
from argparse import Action, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..errors import Option


class Role(Enum):
    """What a flag's value refers to."""

    VALUE = auto()
    COLUMN = auto()  # text names a column, which is read from the file
    FORMULA = auto()  # its columns are read from the file
    INPUT_PATH = auto()
    OUTPUT_PATH = auto()


@dataclass(frozen=True)
class Flag:
    name: str
    metavar: str | None
    help: str
    role: Role = Role.VALUE
    parse: Callable[[str], object] | None = None
    action: str | type[Action] = "store"
    required: bool = False
    choices: Sequence[str] | None = None
    library_keyword: str | None = None  # where it differs from the flag's name

    @property
    def keyword(self) -> str:
        return self.library_keyword or self.name.removeprefix("--").replace("-", "_")


_EXPLICIT_NONE = object()  # argparse takes None for a flag that was not given


def parse_dispersion(text: str) -> str | float:
    return float(text) if re.match(r"[-+.\d]", text) else text


def parse_number_or_column(text: str) -> str | float:
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else text


def parse_rounding(text: str) -> object:
    """The word "auto" is the library's default, so it is not passed on."""
    return {"none": _EXPLICIT_NONE, "auto": None}.get(text.lower(), parse_number_or_column(text))


def parse_count_or_column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


_FAMILIES = (
    "gamma, inverse_gaussian, tweedie, lognormal, weibull, generalized_gamma, gb2, burr, log_logistic, pareto, "
    "gaussian, poisson, negative_binomial or binomial; calibrated_gamma and so on for an empirical body and tail"
)

FILE = Flag("file", "FILE", "CSV, TSV, Parquet, xlsx or Stata", Role.INPUT_PATH)
FORMULA = Flag("--formula", "TEXT", 'such as "cost ~ age + C(site)"; it runs as Python', Role.FORMULA, required=True)
FAMILY = Flag("--family", "NAME", f"auto to choose one, or {_FAMILIES}", required=True)
FAMILIES = Flag(
    "--family",
    "NAME",
    f"repeat for each of {_FAMILIES} (default: all that suit the response)",
    action="append",
    library_keyword="families",
)
FIT_FLAGS = (
    Flag("--link", "NAME", "log, identity, inverse, inverse_squared, sqrt, logit, probit or cloglog"),
    Flag("--power", "P", "a fixed Tweedie power (default: estimate it)", parse=float),
    Flag(
        "--dispersion",
        "D",
        "auto (default: ml, bias-corrected where that matters), ml, pearson or a fixed number",
        parse=parse_dispersion,
    ),
    Flag("--dispersion-formula", "TEXT", 'predictors of the dispersion, such as "~ age + region"', Role.FORMULA),
    Flag("--zero-formula", "TEXT", 'predictors of the zeros, such as "~ age"', Role.FORMULA),
    Flag("--zero-model", "NAME", "with --zero-formula: hurdle (default: the two-part model) or inflated"),
    Flag("--weights", "COL", "precisions: a row's variance is divided by its weight", Role.COLUMN),
    Flag("--frequencies", "COL", "how many observations each row stands for", Role.COLUMN),
    Flag(
        "--trials", "COL", "binomial trials: a column, or one number for all rows", Role.COLUMN, parse_count_or_column
    ),
    Flag("--offset", "COL", "added on the scale of the link", Role.COLUMN),
    Flag("--exposure", "COL", "the units over which the response is a total", Role.COLUMN),
    Flag(
        "--censored-at",
        "X",
        "a response at or above this is only known to be so: a number or a column",
        Role.COLUMN,
        parse_number_or_column,
    ),
    Flag(
        "--truncated-below",
        "X",
        "only responses of at least this are in the data: a number or a column",
        Role.COLUMN,
        parse_number_or_column,
    ),
    Flag(
        "--deductible",
        "X",
        "the response is the amount paid above this: a number or a column",
        Role.COLUMN,
        parse_number_or_column,
    ),
    Flag("--policy-limit", "X", "the most that is paid: a number or a column", Role.COLUMN, parse_number_or_column),
    Flag(
        "--rounding",
        "UNIT",
        "the unit of the responses: auto (default), none, a number or a column",
        Role.COLUMN,
        parse_rounding,
    ),
    Flag("--positive-only", None, "exclude the zeros and fit the distribution given Y > 0", action="store_true"),
)
CHECK_FLAGS = (
    Flag(
        "--threshold",
        "T",
        "a number, a column, or q0.99 for each row's own quantile; repeatable",
        Role.COLUMN,
        action="append",
        library_keyword="thresholds",
    ),
    Flag(
        "--layer",
        "A:B",
        "compare the observed and expected loss between A and B; A: has no upper bound; repeatable",
        action="append",
        library_keyword="layers",
    ),
    Flag("--validation", "FILE", "held-out rows; the checks run on them", Role.INPUT_PATH),
    Flag("--by", "COL", "another column for the structure checks; repeatable", Role.COLUMN, action="append"),
    Flag("--order", "COL", "check for serial correlation in this order", Role.COLUMN),
    Flag(
        "--statistic",
        "MODULE:FUNCTION",
        "your own f(y, distribution); repeatable",
        action="append",
        library_keyword="statistics",
    ),
    Flag("--level", "A", "the significance level (default 0.05)", parse=float),
    Flag("--tolerance", "T", "tail ratios within 1 +/- this are minor (default 0.25)", parse=float),
)
CHECK_POSITIVE_ONLY = Flag(
    "--check-positive-only", None, "fit all rows, and check the positive ones", action="store_true"
)
SCHEDULER = Flag("--scheduler", "ADDRESS", "run the replicates on this Dask cluster")
FORMAT_FLAGS = (
    Flag("--encoding", "NAME", "of a text file, such as utf-8 or cp1252"),
    Flag("--sheet", "NAME", "of a workbook, by name or number"),
    Flag("--decimal", "MARK", "the decimal mark: . or ,", choices=(".", ",")),
)
ID = Flag("--id", "COL", "name rows by this column (default: by their row number in the sheet)")
BOOTSTRAP_FLAGS = (
    Flag("--replicates", "N", "how many refits (default 999)", parse=int),
    Flag("--seed", "N", "default 0", parse=int, library_keyword="rng"),
    Flag("--jobs", "N", "cores to use (default: all, on a large job)", parse=int, library_keyword="n_jobs"),
    Flag("--progress", None, "show a bar (default: on a terminal)", action=BooleanOptionalAction),
)
REPORT_FLAGS = (
    Flag("--html", "F", "write one self-contained page", Role.OUTPUT_PATH),
    Flag("--title", "TEXT", "the heading of that page"),
    Flag("--json", "F", "write the result as JSON", Role.OUTPUT_PATH),
    Flag("--fail-on-misfit", None, "exit with status 1 on the verdict misfit", action="store_true"),
)
RESIDUALS = Flag("--residuals", "F", "write every kind of residual as CSV, a row per input row", Role.OUTPUT_PATH)
SAVE_FLAGS = (
    Flag("--save", "F", "write the model", Role.OUTPUT_PATH, required=True),
    Flag("--include-data", None, "also store the columns that the model uses", action="store_true"),
)
MODEL = Flag("model", "MODEL", "from tailcheck fit or Model.save", Role.INPUT_PATH)
TRUSTED = Flag("--trusted", None, "allow MODEL to run code, as a pickle or a pipeline does", action="store_true")
NEW_ROW_FLAGS = tuple(
    Flag(f"--{role}", "COL", "a column, or one number for all rows", Role.COLUMN, parse_number_or_column)
    for role in ("weights", "trials", "offset", "exposure")
)
TOTAL_FLAGS = (
    Flag("--counts", "COL", "each row's claims: a column, or one number", Role.COLUMN, parse_number_or_column),
    Flag("--count-model", "F", "a saved model that predicts each row's claims", Role.INPUT_PATH),
)
PREDICTION_FLAGS = (
    Flag("--output", "F", "write CSV with each row's mean, a row per input row", Role.OUTPUT_PATH, required=True),
    Flag(
        "--threshold",
        "C",
        "add P(Y > C), for a number or a column; repeatable",
        action="append",
        library_keyword="thresholds",
    ),
    Flag(
        "--quantile",
        "Q",
        "add this quantile, such as 0.99; repeatable",
        parse=float,
        action="append",
        library_keyword="quantiles",
    ),
    Flag(
        "--layer",
        "A:B",
        "add the mean loss from A to B, which may be inf; repeatable",
        action="append",
        library_keyword="layers",
    ),
    Flag("--keep", "COL", "copy this column, such as an ID; repeatable", action="append"),
)

_FLAG_NAMES = {flag.keyword: flag.name for flag in (FAMILIES, *FIT_FLAGS, *CHECK_FLAGS, *BOOTSTRAP_FLAGS)}

type Keywords = dict[str, Any]  # argparse does not type its values


def get_keywords(arguments: Namespace, flags: Sequence[Flag]) -> Keywords:
    """Return the values of those `flags` that the user gave, by library keyword."""
    given = {flag.keyword: value for flag in flags if (value := getattr(arguments, flag.keyword)) is not None}
    return {keyword: None if value is _EXPLICIT_NONE else value for keyword, value in given.items()}


def format_flag(option: Option) -> str:
    """Return the flag that sets a keyword of the library."""
    return _FLAG_NAMES.get(option.name, f"--{option.name.replace('_', '-')}")
