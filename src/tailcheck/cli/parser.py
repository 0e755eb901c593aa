"""The table of subcommands, and the argument parser that is built from it."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from ..version import __version__
from . import flags
from .flags import Flag
from .outputs import write_stdout

_EPILOG = """examples:
  tailcheck demo --html report.html
  tailcheck check claims.csv --formula "cost ~ age + C(site)" --family gamma
  tailcheck check claims.xlsx --formula "cost ~ age" --family tweedie \\
      --exposure years --threshold 5000 --threshold q0.99 --fail-on-misfit
  tailcheck compare claims.csv --formula "cost ~ age" --positive-only
  tailcheck fit claims.csv --formula "cost ~ age" --family gamma --save model
  tailcheck predict model new.csv --output prices.csv --layer 5000:50000

exit status: 0 success, 1 misfit under --fail-on-misfit, 2 bad input"""


@dataclass(frozen=True)
class Command:
    summary: str
    handler: str  # "module:function" in this package, from a Namespace to an Outcome; imported only when it runs
    flag_groups: Mapping[str, Sequence[Flag]]  # by heading in --help

    def get_flags(self) -> list[Flag]:
        return [flag for group in self.flag_groups.values() for flag in group]


COMMANDS = {
    "demo": Command(
        "check a gamma model of real medical costs, and a better one",
        "demo:run_demo",
        {"bootstrap": flags.BOOTSTRAP_FLAGS, "output": flags.REPORT_FLAGS},
    ),
    "check": Command(
        "fit one family to a file and check it",
        "checking:run_check",
        {
            "input": (flags.FILE, flags.ID, *flags.FORMAT_FLAGS),
            "model": (flags.FORMULA, flags.FAMILY, *flags.FIT_FLAGS),
            "check": (*flags.CHECK_FLAGS, flags.CHECK_POSITIVE_ONLY),
            "bootstrap": (*flags.BOOTSTRAP_FLAGS, flags.SCHEDULER),
            "output": (*flags.REPORT_FLAGS, flags.RESIDUALS),
        },
    ),
    "compare": Command(
        "rank several families on a file",
        "checking:run_compare",
        {
            "input": (flags.FILE, flags.ID, *flags.FORMAT_FLAGS),
            "model": (flags.FORMULA, flags.FAMILIES, *flags.FIT_FLAGS),
            "check": flags.CHECK_FLAGS,
            "bootstrap": (*flags.BOOTSTRAP_FLAGS, flags.SCHEDULER),
            "output": flags.REPORT_FLAGS,
        },
    ),
    "fit": Command(
        "fit one family to a file and save the model",
        "predicting:run_fit",
        {
            "input": (flags.FILE, flags.ID, *flags.FORMAT_FLAGS),
            "model": (flags.FORMULA, flags.FAMILY, *flags.FIT_FLAGS),
            "output": flags.SAVE_FLAGS,
        },
    ),
    "predict": Command(
        "predict each row of a file with a saved model",
        "predicting:run_predict",
        {
            "input": (flags.MODEL, flags.FILE, flags.ID, flags.TRUSTED, *flags.FORMAT_FLAGS),
            "new rows (default: the columns that the fit named)": flags.NEW_ROW_FLAGS,
            "output": flags.PREDICTION_FLAGS,
            "totals (default: each row counts once)": flags.TOTAL_FLAGS,
        },
    ),
}


class _Parser(argparse.ArgumentParser):
    def print_help(self, file: object = None) -> None:
        write_stdout(self.format_help())  # argparse itself ignores a failed write

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tailcheck: {message}. See '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    layout: flags.Keywords = {"epilog": _EPILOG, "formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser("tailcheck", description="Does your GLM have the skewness and the upper tail right?", **layout)
    parser.add_argument("--version", action="version", version=f"tailcheck {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        description = f"{command.summary.capitalize()}."
        subparser = subparsers.add_parser(name, help=command.summary, description=description, **layout)
        for heading, group_flags in command.flag_groups.items():
            group = subparser.add_argument_group(heading)
            for flag in group_flags:
                group.add_argument(flag.name, **_get_argparse_settings(flag))
    return parser


def _get_argparse_settings(flag: Flag) -> flags.Keywords:
    settings: flags.Keywords = {"metavar": flag.metavar, "type": flag.parse, "choices": flag.choices}
    if flag.name.startswith("--"):
        settings |= {"dest": flag.keyword, "required": flag.required}
    given = {key: value for key, value in settings.items() if value is not None}
    return given | {"help": flag.help, "action": flag.action, "default": None}
