"""Convert the values of flags to objects of the library, and refuse values that are probably typing errors."""

import math
import os
import pkgutil
import re
import sys
from argparse import Namespace
from collections.abc import Callable

from .. import api
from ..distributions import Distribution
from ..errors import InputError
from ..inputs.options import parse_settings
from ..numerics.arrays import FloatArray
from .flags import BOOTSTRAP_FLAGS, CHECK_FLAGS, Keywords, get_keywords


def parse_check_keywords(arguments: Namespace) -> Keywords:
    """Return the keywords of `check` and `compare`, validated before any file is read. `validation` is still a path."""
    keywords = get_keywords(arguments, (*CHECK_FLAGS, *BOOTSTRAP_FLAGS))
    defaults = api.check.__kwdefaults__ or {}
    parse_settings(*((defaults | keywords)[name] for name in ("replicates", "level", "tolerance", "n_jobs")))
    if keywords.get("level", 0) > 0.5:
        raise InputError(f"--level {arguments.level:g} would reject most correct models. For 95% confidence, use 0.05.")
    if keywords.get("tolerance", 0) >= 5:
        raise InputError(f"--tolerance {arguments.tolerance:g} would pass nearly any misfit. For 25%, use 0.25.")
    if "thresholds" in keywords:
        keywords["thresholds"] = [parse_threshold(text) for text in arguments.thresholds]
    if "layers" in keywords:
        keywords["layers"] = [parse_layer_flag(text) for text in arguments.layers]
    if "statistics" in keywords:
        keywords["statistics"] = {re.split(r"[:.]", name)[-1]: load_statistic(name) for name in arguments.statistics}
    return keywords


def parse_threshold(text: str) -> api.Quantile | float | str:
    """Return a quantile, a number or a column name."""
    if re.fullmatch(r"[qQ]\d*\.\d+", text):
        return api.Quantile(float(text[1:]))
    if re.fullmatch(r"[qQ]?[\d.]+%", text):
        raise InputError(f"--threshold {text} is not understood. Write each row's own 99% quantile as q0.99.")
    if re.fullmatch(r"[qQ]?\d+(,\d+)+(\.\d+)?", text):
        raise InputError(
            f"--threshold {text} could be read two ways. Write it without commas, with a point for decimals."
        )
    return float(text) if re.fullmatch(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else text


def parse_layer_flag(text: str) -> tuple[float, float]:
    """Return `(lower, upper)` from "A:B". An empty B is inf."""
    lower_text, separator, upper_text = text.partition(":")
    try:
        lower, upper = float(lower_text), float(upper_text or "inf")
    except ValueError:
        lower = upper = math.nan
    if not (separator and math.isfinite(lower) and lower < upper):
        raise InputError(
            f"--layer {text} is not lower:upper with lower < upper. Write the numbers without commas, such as "
            "5000:50000, or 5000: for no upper bound. For a width W above A, the upper bound is A + W."
        )
    return lower, upper


def load_statistic(name: str) -> Callable[[FloatArray, Distribution], object]:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # the user's module can raise anything
        raise InputError(f"Cannot load --statistic {name}: {error}. Write it as module:function.") from None

    def call_statistic(y: FloatArray, distribution: Distribution) -> object:
        try:
            return function(y, distribution)
        except Exception as error:
            raise InputError(f"--statistic {name} failed when called as f(y, distribution): {error!r}") from None

    return call_statistic
