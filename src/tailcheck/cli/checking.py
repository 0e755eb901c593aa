"""The `check` and `compare` commands."""

from argparse import Namespace

from .. import api
from ..diagnostics.residuals import KINDS
from ..families import validate_family_option
from ..inputs.data import is_text
from ..selection.names import split_candidate_name
from .cluster import connect_to_cluster
from .flags import CHECK_FLAGS, FAMILIES, FIT_FLAGS, FORMULA, Keywords, get_keywords
from .loading import ColumnSelection, FileRows, read_columns, select_columns
from .outputs import Outcome
from .reports import build_report_outcome, format_residuals, validate_copied_columns, validate_csv_name
from .values import parse_check_keywords


def run_check(arguments: Namespace) -> Outcome:
    validate_family_option(arguments.family)  # fail before a large file is read
    validate_csv_name("--residuals", arguments.residuals)
    if arguments.residuals:
        validate_copied_columns(arguments, KINDS)
    rows, check_keywords = _load_inputs(arguments)
    if arguments.check_positive_only:
        check_keywords["positive_only"] = True
    with connect_to_cluster(arguments.scheduler):
        model = api.fit(arguments.formula, rows.frame, family=arguments.family, **get_keywords(arguments, FIT_FLAGS))
        report = api.check(model, **check_keywords)
    files = {arguments.residuals: format_residuals(model, rows, arguments.rng)} if arguments.residuals else {}
    return build_report_outcome(report, arguments, str(report), files)


def run_compare(arguments: Namespace) -> Outcome:
    for family in arguments.families or ():
        split_candidate_name(family)  # fail before a large file is read
    rows, check_keywords = _load_inputs(arguments)
    fit_keywords = get_keywords(arguments, (FAMILIES, *FIT_FLAGS))
    with connect_to_cluster(arguments.scheduler):
        comparison = api.compare(arguments.formula, rows.frame, **fit_keywords, **check_keywords)
    return build_report_outcome(comparison, arguments, str(comparison))


def _load_inputs(arguments: Namespace) -> tuple[FileRows, Keywords]:
    """Return the training rows and the keywords of the check, which include the validation rows."""
    keywords = parse_check_keywords(arguments)
    model_columns = select_columns(vars(arguments), (FORMULA, *FIT_FLAGS))
    all_columns = model_columns + select_columns(keywords, CHECK_FLAGS)
    if arguments.validation is None:
        return read_columns(arguments.file, all_columns, arguments), keywords
    rows = read_columns(arguments.file, model_columns, arguments)
    # A categorical column of the fit stays one, even if the validation rows hold only its numeric labels.
    factors = ColumnSelection(categorical_names=[str(name) for name, column in rows.frame.items() if is_text(column)])
    return rows, keywords | {"validation": read_columns(arguments.validation, all_columns + factors, arguments).frame}
