"""Validate the per-row options, and decide which rows a model uses."""

from collections.abc import Mapping

import numpy as np

from ..errors import InputError
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from .data import Data, format_count, validate_row_count

RESPONSE = "y"  # the response's key among the roles


def is_whole(values: FloatArray) -> BoolArray:
    """Whole but for the rounding of a rate that was stored with six or seven digits."""
    return np.less_equal(np.abs(values - np.round(values)), np.minimum(2e-6 * np.abs(values), 1e-3) + 1e-9)


def describe_source(role: str, name: str) -> str:
    return name if role in (RESPONSE, name) else f"The {role} column {name}"


def select_rows(
    data: Data, values: Mapping[str, FloatArray], names: Mapping[str, str], missing: Mapping[str, BoolArray],
    positive_only: bool,
) -> tuple[IntArray, list[str]]:  # fmt: skip
    """The positions of the rows in use, repeated by their frequencies, and a note on each kind that is left out.

    Without the response among the `values`, no row may be left out.
    """
    is_included, notes, y = np.ones(len(data), bool), [], values.get(RESPONSE)

    def exclude(is_bad: BoolArray, reason: str, alternative: str = "") -> None:
        if (is_bad := is_bad & is_included).any():
            if y is None:
                raise InputError(
                    f"There is no prediction for a row with {reason}, as {data.describe_rows(is_bad)}. "
                    f"Drop those rows{alternative}."
                )
            notes.append(
                f"{_describe_excluded(is_bad, 'row', f'with {reason}')} (first: "
                f"{data.describe_row(np.argmax(is_bad))})."
            )
            is_included[is_bad] = False

    if data.is_dropped is not None and data.is_dropped.any():
        notes.append(f"{_describe_excluded(data.is_dropped, 'row', f'with {data.drop_reason}')} of the original fit.")
        is_included &= ~data.is_dropped
    if incomplete := [name for name, is_missing in missing.items() if (is_missing & is_included).any()]:
        exclude(
            np.logical_or.reduce([missing[name] for name in incomplete]), f"missing values in {', '.join(incomplete)}"
        )
    for role, column in values.items():
        _validate_column(data, role, describe_source(role, names[role]), np.where(is_included, column, 0))
    for role in (role for role in ("weights", "frequencies", "exposure", "trials") if role in values):
        is_zero = values[role] == 0
        if role in ("exposure", "trials") and y is not None and (is_bad := is_included & is_zero & (y != 0)).any():
            raise InputError(
                f"The {role} is 0 but {names[RESPONSE]} is not, {data.describe_rows(is_bad)}. Correct or drop "
                "those rows."
            )
        exclude(is_zero, f"zero {role}", f", or predict one unit with {role}=1")
    if positive_only and y is not None and (is_zero := is_included & (y == 0)).any():
        notes.append(
            _describe_excluded(is_zero, "zero", f"of {names[RESPONSE]}") + "; the distribution is that given Y > 0."
        )
        is_included &= ~is_zero
    if not is_included.any():
        raise InputError(" ".join(["No rows are left to use.", *notes]))
    if "frequencies" not in values:
        return np.flatnonzero(is_included), notes
    frequencies = values["frequencies"][is_included]
    validate_row_count(frequencies.sum(), " once the frequencies are written out")
    return np.repeat(np.flatnonzero(is_included), np.round(frequencies).astype(int)), notes


def _validate_column(data: Data, role: str, description: str, column: FloatArray) -> None:
    data.validate_finite(column, description)
    if role not in (RESPONSE, "offset") and (is_bad := column < 0).any():
        raise InputError(
            f"{description} must not be negative, but it is {data.describe_rows(is_bad)}. Correct those values or "
            "drop the rows."
        )
    if role in ("frequencies", "trials") and (is_bad := ~is_whole(column)).any():
        raise InputError(
            f"{description} must hold whole numbers, but does not {data.describe_rows(is_bad)}. "
            "Fit with weights (var_weights in statsmodels) if they are precisions or exposures."
        )


def _describe_excluded(rows: BoolArray, noun: str, qualifier: str) -> str:
    return f"{format_count(rows.sum(), noun)} {qualifier} {'was' if rows.sum() == 1 else 'were'} left out"
