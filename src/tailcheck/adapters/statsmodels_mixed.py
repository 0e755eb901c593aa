"""statsmodels' `MixedLM` with random intercepts. Its rows and terms are taken over, and refitted by ML."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data
from ..inputs.fitting import FitOptions, prepare_fit
from ..inputs.groups import Grouping
from ..inputs.imported_formula import ImportedFormulaEncoder
from ..inputs.model import BoundModel
from ..inputs.penalized_terms import PenalizedTerms
from ..inputs.terms import quote_name
from ..numerics.arrays import IntArray
from .external_fit import create_unsupported_error
from .statsmodels_frames import find_or_add_column, open_linear_part

_MAX_LOGLIK_GAP = 0.01


def import_mixed_model(result: Any, dispersion: str | float, rounding: object) -> BoundModel:
    model = result.model
    if result.cov_pen is not None or model.fe_pen is not None or result.freepat is not None:
        raise create_unsupported_error("a MixedLM with a penalty or with fixed parameters")
    if model.k_re > 1 or (model.k_re == 1 and not np.all(model.exog_re == 1)):
        raise _create_slope_error("re_formula")
    x, y = np.array(model.exog, float), np.array(model.endog, float)
    spec, names = getattr(model.data, "model_spec", None), list(map(str, model.exog_names))[: model.k_fe]
    encoder, table = open_linear_part(model, spec, x, y, names, ImportedFormulaEncoder)
    table, groupings = _find_groupings(model, table)
    encoder.penalized = PenalizedTerms([Grouping(columns) for columns in groupings])
    encoder.description += "".join(f" + (1 | {':'.join(map(quote_name, columns))})" for columns in groupings)
    options = FitOptions("gaussian", "identity", dispersion=dispersion)
    imported = prepare_fit(encoder, table, ColumnBindings(rounding=rounding), options, imported=True).fit()
    is_short = (
        not result.reml
        and imported.fit.spec.observation.is_exact
        and imported.fit.loglik - result.llf > _MAX_LOGLIK_GAP
    )
    if result.reml or is_short:
        variances = [*np.ravel(result.cov_re), *result.vcomp]
        changes = ", ".join(
            f"{term.name} from {variance:.4g} to {imported.get_variance(term):.4g}"
            for term, variance in zip(imported.fit.spec.groups, variances, strict=True)
        )
        reason = "used REML" if result.reml else "stopped short of the optimum"
        imported.notes.append(
            f"statsmodels {reason}. The check goes on from the maximum-likelihood fit, which moves the variance of "
            f"{changes}."
        )
    return imported


def _create_slope_error(source: str) -> InputError:
    return InputError(
        f"This MixedLM has a random slope in its {source}. tailcheck fits random intercepts only, as it estimates no "
        "correlation between effects. Refit without the slope, or pass held-out predictions to check_predictions."
    )


def _find_groupings(model: Any, table: Data) -> tuple[Data, list[tuple[str, ...]]]:
    """The columns of each random intercept, in statsmodels' order. Variance components are nested in the groups."""
    labels, outer = pd.Series(model.groups), tuple[str, ...]()
    group_codes = pd.factorize(labels)[0]
    if group_codes.max() > 0:  # crossed effects are written with one constant group
        name = str(model.data.exog_re_names[0]) if model.k_re else "Group"

        def has_labels(column: pd.Series) -> bool:
            return bool(np.array_equal(column.to_numpy(object), labels.to_numpy(object)))

        table, column = find_or_add_column(table, "group" if name.startswith("Group") else name, labels, has_labels)
        outer = (column,)
    groupings = [outer] * model.k_re
    for name, matrices in zip(model.exog_vc.names, model.exog_vc.mats, strict=True):
        codes, start = np.empty(labels.size, int), 0
        for label, matrix in zip(model.group_labels, map(sparse.coo_array, matrices), strict=True):
            if not (np.all(matrix.data == 1) and np.array_equal(np.sort(matrix.row), np.arange(matrix.shape[0]))):
                raise _create_slope_error(f"variance component {name!r}")
            codes[np.take(model.row_indices[label], matrix.row)], start = matrix.col + start, start + matrix.shape[1]
        table, column = find_or_add_column(table, str(name), codes, partial(_has_same_levels, group_codes, codes))
        groupings.append(tuple(dict.fromkeys([*outer, column])))
    if len(set(groupings)) < len(groupings) or () in groupings:
        raise create_unsupported_error("a MixedLM with a single group, or with two variances for the same levels")
    return table, groupings


def _has_same_levels(group_codes: IntArray, codes: IntArray, column: pd.Series) -> bool:
    """Whether `column` within the groups partitions the rows as `codes` do."""
    nested = group_codes * len(column) + pd.factorize(column, use_na_sentinel=False)[0]
    return np.array_equal(pd.factorize(nested)[0], pd.factorize(codes)[0])
