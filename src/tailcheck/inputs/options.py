"""Validate the options of a check, and turn its columns into arrays."""

import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..diagnostics.exceedances import Quantile, Threshold, validate_threshold_independence
from ..diagnostics.result import Settings
from ..diagnostics.statistic_set import RESERVED_NAMES
from ..diagnostics.statistics.base import CustomStatistics
from ..diagnostics.variables import MIN_GROUP_LEVELS, Variable, get_coded_factor_name
from ..distributions import Distribution
from ..errors import InputError, Option
from ..limits import MAX_REPLICATES, MAX_THRESHOLDS
from ..numerics.arrays import BoolArray, FloatArray
from .data import Data, format_count, is_number, is_text, validate_row_count
from .dates import rank_dates
from .observations import Observations


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def parse_settings(
    replicates: int,
    level: float = 0.05,
    tolerance: float = 0.25,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Settings:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(t"{Option('level')} must lie between 0 and 1, such as 0.05, not {level!r}.")
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) < np.inf:
        raise InputError(t"{Option('tolerance')} must be a positive number, such as 0.25, not {tolerance!r}.")
    if not _is_integer(replicates):
        raise InputError(t"{Option('replicates')} must be a whole number, such as 999, not {replicates!r}.")
    if replicates < (minimum := max(int(np.ceil(1 / float(level) - 1e-9)) - 1, 3)):
        raise InputError(
            f"{replicates} replicates are too few: the p-value could never reach level {level:g}. "
            f"Use at least {minimum:,}."
        )
    if replicates > MAX_REPLICATES:
        raise InputError(
            f"{replicates:,} replicates are past the limit of {MAX_REPLICATES:,}. 999 are enough for most uses."
        )
    if n_jobs is not None and (not _is_integer(n_jobs) or n_jobs == 0):
        raise InputError(t"{Option('n_jobs')} must be a number of cores, -1 for all or None to choose, not {n_jobs!r}.")
    return Settings(int(replicates), float(level), float(tolerance), n_jobs, progress)


def parse_statistics(statistics: object) -> CustomStatistics:
    if statistics is None:
        return {}
    if not isinstance(statistics, Mapping) or not all(
        isinstance(k, str) and callable(f) for k, f in statistics.items()
    ):
        raise InputError(
            t"{Option('statistics')} must be a dict from a name to a function f(y, distribution) that returns a number."
        )
    if conflicts := [name for name in statistics if name in RESERVED_NAMES]:
        raise InputError(f"{conflicts[0]!r} is the name of a built-in check. Give the statistic another name.")
    return dict(statistics)


def parse_known_rows(y: Any, distribution: object) -> tuple[Observations, Distribution]:
    """Return the responses, and `distribution` broadcast to their rows."""
    if not isinstance(distribution, Distribution):
        raise InputError(
            f"distribution must be a distribution such as tc.Gamma(mean, dispersion) or model.predict(rows), "
            f"not {type(distribution).__name__}."
        )
    y = [float(y)] * max(np.prod(distribution.shape, dtype=int), 1) if is_number(y) else y
    if isinstance(y, str) or not hasattr(y, "__len__") or not len(y):
        raise InputError("y must be a list, array or Series with at least one response.")
    validate_row_count(len(y))
    data = Data(pd.DataFrame(index=range(len(y))), y.index if isinstance(y, pd.Series) else pd.RangeIndex(len(y)))
    values = data.to_floats(data.resolve_values(y, "y")[0], "y")
    if distribution.shape not in ((), (1,), values.shape):
        raise InputError(
            f"Unequal lengths: y has {format_count(values.size, 'value')} "
            f"but the distribution has shape {distribution.shape}."
        )
    if (missing := np.isnan(values)).any():
        raise InputError(
            f"y is missing {data.describe_rows(missing)}. Drop those rows from y and from the distribution."
        )
    data.validate_finite(values, "y")
    if distribution.discrete:  # a rate times its exposure can differ from an integer by rounding
        values = np.where(np.abs(values - np.round(values)) <= 1e-9 * np.abs(values), np.round(values), values)
        if (bad := values != np.round(values)).any():
            raise InputError(
                f"y must be whole counts, but is fractional {data.describe_rows(bad)}. Pass counts, not rates."
            )
    distribution = distribution.map_parameters(lambda parameter: np.broadcast_to(parameter, values.shape))
    return Observations(data, np.arange(values.size), values, {}, None), distribution.broadcast_to_rows(values.size)


def validate_support(observations: Observations, distribution: Distribution, where: BoolArray | bool = True) -> None:
    y = observations.y
    is_degenerate = (
        (distribution.variance == 0)
        & (np.abs(y - distribution.mean) > 1e-9 * y)
        & (distribution.discrete | (distribution.mean == 0))
    )
    is_impossible_zero = (
        (y == 0)
        & (distribution.support.low == 0)
        & (True if distribution.log_zero_probability is None else np.isneginf(distribution.log_zero_probability))
    )
    if (
        bad := (~distribution.support.contains(y) | (y > distribution.upper_bound) | is_degenerate | is_impossible_zero)
        & where
    ).any():
        raise InputError(
            f"y is impossible under its {distribution.name} distribution {observations.data.describe_rows(bad)}, "
            "where it is "
            f"{y[np.argmax(bad)]:.10g}. Check that the rows match. For zeros among amounts, use a tweedie distribution "
            "with a power below 2, or keep the positive rows alone."
        )


def parse_threshold(given: object, observations: Observations, label: str) -> Threshold:
    if isinstance(given, Quantile):
        return given
    given = given.item() if isinstance(given, np.ndarray) and given.ndim == 0 else given
    data, positions = observations.data, observations.positions
    if given is None or isinstance(given, bool):
        raise InputError(f"A threshold is a number, an array, a column name or Quantile(level), not {given!r}.")
    if isinstance(given, str) and given not in data.frame and re.fullmatch(r"[qQ][\d.]+|[\d.]+%", given):
        raise InputError(f"The threshold {given!r} is no column. For each row's own quantile, use Quantile(0.99).")
    if isinstance(given, Real):
        values = np.full(positions.size, float(given))
    else:
        column = data.resolve_values(given, f"the threshold {label}", positions[observations.first_copy_indices])[0]
        values = data.to_floats(column, f"The threshold {label}")[positions]
    if (bad := ~np.isfinite(values)).any():
        raise InputError(
            f"The threshold {label} is missing or infinite {data.describe_rows(bad, positions)}. Every row needs a "
            "number."
        )
    unit = observations.unit
    if not isinstance(given, Real):
        validate_threshold_independence(observations.y if unit is None else observations.y / unit, values, label)
    return values if unit is None else np.floor(values * unit * (1 + 1e-9))


def parse_thresholds(given: Any, observations: Observations) -> dict[str, Threshold] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        labelled = [(str(label), threshold) for label, threshold in given.items()]
    else:
        per_row = isinstance(given, np.ndarray | pd.Series) and given.shape in (
            (len(observations.data),),
            observations.y.shape,
        )
        items = [given] if per_row or isinstance(given, str) or not hasattr(given, "__iter__") else list(given)
        labelled = [
            (_format_threshold(threshold, k), threshold) for k, threshold in enumerate(items[: MAX_THRESHOLDS + 1])
        ]
    if len(labelled) > MAX_THRESHOLDS:
        raise InputError(
            f"There are more than {MAX_THRESHOLDS} thresholds. "
            "For one value per row, put the array in a list: [values]."
        )
    thresholds: dict[str, Threshold] = {}
    for k, (label, threshold) in enumerate(labelled):
        thresholds[f"{label} ({k + 1})" if label in thresholds else label] = parse_threshold(
            threshold, observations, label
        )
    return thresholds


def list_fixed_thresholds(given: Any) -> list[float]:
    """Those of the thresholds that are one number for all rows."""
    items = given.values() if isinstance(given, Mapping) else given if isinstance(given, list | tuple) else [given]
    return [float(item) for item in items if isinstance(item, Real)]


def _format_threshold(threshold: object, index: int) -> str:
    if isinstance(threshold, Real):
        return f"{float(threshold):,.10g}"
    if isinstance(threshold, str | Quantile):
        return str(threshold)
    return str(getattr(threshold, "name", None) or f"array {index + 1}")


def parse_variables(by: Any, observations: Observations) -> list[Variable]:
    """Return the model's own predictors, then the columns of `by`."""
    if by is None:
        return observations.variables
    if isinstance(by, Mapping | pd.DataFrame):
        named = [(str(name), values) for name, values in by.items()]
    else:
        is_list_of_columns = (
            isinstance(by, list | tuple)
            and len(by) < len(observations.data)
            and all(isinstance(v, str) or np.ndim(v) for v in by)
        )
        items = by if is_list_of_columns else [by]
        named = [
            (v if isinstance(v, str) else str(getattr(v, "name", None) or f"by {k + 1}"), v)
            for k, v in enumerate(items)
        ]
    variables, data = list(observations.variables), observations.data
    for name, given in named:
        if isinstance(given, str) and any(variable.name == given for variable in variables):
            continue
        column = data.resolve_values(given, f"by ({name})", observations.positions[observations.first_copy_indices])[0]
        variables.append(data.create_variable(column, name, observations.positions, in_model=False))
        if variables[-1].levels is None and np.array_equal(variables[-1].values, observations.y):
            raise InputError(
                t"{Option('by')} cannot be the response ({name!r}): residuals always rise with it. "
                t"Choose another column."
            )
        if _may_be_group_codes(column.iloc[observations.positions]):
            variables.append(
                data.create_variable(column, get_coded_factor_name(name), observations.positions, True, False)
            )
    return variables


def _may_be_group_codes(values: pd.Series) -> bool:
    """Integers that repeat may be the codes of clusters, whose effects follow no curve."""
    return values.dtype.kind in "iu" and MIN_GROUP_LEVELS <= values.nunique() <= values.size / 2


def parse_order(order: object, observations: Observations) -> FloatArray | None:
    if order is None:
        return None
    data, positions = observations.data, observations.positions
    column, name = data.resolve_values(order, "order", positions[observations.first_copy_indices])
    column = column.iloc[positions]
    if (bad := column.isna().to_numpy()).any():
        raise InputError(
            t"The {Option('order')} {name} is missing {data.describe_rows(bad, positions)}. Every row needs a value."
        )
    values = column
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered:  # its levels are in no order
        values = pd.Series(np.asarray(column))
    is_date_text = is_text(values) and not isinstance(values.dtype, pd.CategoricalDtype)
    return (rank_dates(values, name) if is_date_text else pd.factorize(values, sort=True)[0]).astype(float)
