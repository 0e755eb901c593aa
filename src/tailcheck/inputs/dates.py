"""Put dates that are written as text in order."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..errors import InputError, Option
from ..numerics.arrays import IntArray

_TWO_DIGIT_YEARS = ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"]  # which pandas does not guess


def _guess_formats(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(example, dayfirst) for dayfirst in (False, True)]
    formats = [guess for guess in guesses if guess and not re.match("%Y.?%d", guess)]
    # "May" is both a full and an abbreviated month name.
    swapped = [
        guess.replace(old, new) for guess in formats for old, new in (("%B", "%b"), ("%b", "%B")) if old in guess
    ]
    return [*formats, *swapped, *_TWO_DIGIT_YEARS]


def rank_dates(column: pd.Series, name: str) -> IntArray:
    """Return the rank of each date. Where days and months could be read either way, both must give the same order."""
    codes, texts = pd.factorize(column.astype(str).str.strip())

    def parse_dates(date_format: str) -> pd.DatetimeIndex:
        return pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)

    candidates = [parse_dates("ISO8601")]
    if candidates[0].hasnans:
        candidates += map(parse_dates, _guess_formats(texts[0]))
    complete = [dates for dates in candidates if not dates.hasnans]
    if not complete:
        invalid = texts[min(candidates, key=lambda dates: np.count_nonzero(dates.isna())).isna()][0]
        raise InputError(
            t"The {Option('order')} {name} has the value {invalid!r}, which is no number, and no date in the "
            t"format of the others. Use numbers, or dates written as 2024-01-31."
        )
    ranks = [pd.factorize(dates, sort=True)[0] for dates in complete]
    if any((other != ranks[0]).any() for other in ranks):
        raise InputError(
            t"In the {Option('order')} {name}, days and months can be read either way, as in {texts[0]!r}. "
            t"Write the dates as 2024-01-31."
        )
    return ranks[0][codes]
