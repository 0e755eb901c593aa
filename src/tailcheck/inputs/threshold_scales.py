"""How many rows exceed a fixed threshold as the response is given, as totals and as rates."""

from collections.abc import Collection, Mapping
from numbers import Real

import numpy as np

from ..diagnostics.result import CheckResult, ScaleCounts
from .observations import Observations


def count_above_first_amount(given: object, observations: Observations, result: CheckResult) -> ScaleCounts | None:
    """At the first of the `given` thresholds that is one number for all rows. None if there is no such threshold."""
    given = given.tolist() if isinstance(given, np.ndarray) else given.values() if isinstance(given, Mapping) else given
    thresholds = given if isinstance(given, Collection) else [given]
    if len(thresholds) != len(result.thresholds):  # one threshold with a value per row
        return None
    if (amount := next((float(item) for item in thresholds if isinstance(item, Real)), None)) is None:
        return None
    y, unit, columns = observations.y, observations.unit, observations.columns
    scales = {"response": y} if unit is None else {"response": y / unit, "total": y}
    if "weights" in columns and unit is None:
        scales["total"] = y * columns["weights"]
    if "exposure" in columns:
        scales["rate"] = scales["response"] / columns["exposure"]
    limit = amount + 1e-12 * abs(amount)  # a rate times its exposure can differ from the total by rounding
    return amount, {scale: int(np.sum(values[result.checked_indices] > limit)) for scale, values in scales.items()}
