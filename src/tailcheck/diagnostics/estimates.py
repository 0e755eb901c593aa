"""The estimates that a report's page lists, with their 95% intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value on the scale of `link`. `low` and `high` are NaN where there is no interval."""

    parameter: str | None  # whose linear predictor holds `term`; None for a constant, such as a shape parameter
    term: str
    value: float
    low: float = math.nan
    high: float = math.nan
    link: str | None = None
    level: str | None = None  # of a random intercept, or the point at which a smooth is evaluated


class LazyEstimates:
    """Only a page or a save needs the covariance matrix, so a check does not compute it."""

    def __init__(self, estimates: list[Estimate] | Callable[[], list[Estimate]]) -> None:
        self._estimates = estimates

    def materialize(self) -> list[Estimate]:
        if callable(estimates := self._estimates):
            self._estimates = estimates = estimates()  # this also releases the model
        return estimates
