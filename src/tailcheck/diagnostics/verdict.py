"""From the evidence to one of four verdicts."""

from dataclasses import dataclass
from enum import StrEnum

MIN_RESIDUAL_DEGREES = 10  # rows beyond the number of coefficients
MAX_FAILED_FRACTION = 0.1  # of the refits
OUTLIER_PVALUE = 1e-4  # the probability that any of the rows is as extreme
MAX_BODY_LEVEL = 0.99  # a misfit is minor if the ratios up to this quantile are within the tolerance


class Verdict(StrEnum):
    """The outcome of a check. Each member equals its lower-case name as a string.

    Attributes
    ----------
    NO_MISFIT_FOUND
        The test does not reject.
    MINOR_MISFIT
        It rejects, but the exceedance ratios up to the 99% quantile are within `tolerance` of 1.
    MISFIT
        It rejects, and the misfit is large or may be.
    INCONCLUSIVE
        There are too few rows, in all or per level, or too many refits failed.

    Examples
    --------
    >>> import tailcheck as tc
    >>> tc.Verdict.MINOR_MISFIT == "minor_misfit"
    True
    """

    NO_MISFIT_FOUND = "no_misfit_found"
    MINOR_MISFIT = "minor_misfit"
    MISFIT = "misfit"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Ratio:
    """Observed over expected at one threshold or in one layer, with an interval that allows for estimation."""

    label: str
    observed: float  # a count or a loss
    expected: float
    low: float
    high: float
    level: float | None = None  # for a quantile

    @property
    def ratio(self) -> float:
        return self.observed / self.expected if self.expected else float("inf") if self.observed else 1.0

    def is_within(self, tolerance: float) -> bool:
        return 1 - tolerance <= self.low and self.high <= 1 + tolerance

    def is_outside(self, tolerance: float) -> bool:
        return self.high < 1 - tolerance or self.low > 1 + tolerance


def decide_verdict(
    *, rejects: bool, has_too_few_rows: bool, has_too_many_failures: bool, has_outlier: bool, is_unmeasured: bool,
    must_be_small: list[Ratio], must_not_be_large: list[Ratio], tolerance: float,
) -> Verdict:  # fmt: skip
    """A misfit is minor only on evidence that it is small. `is_unmeasured` marks one whose size no ratio shows."""
    if has_too_many_failures or (has_too_few_rows and not (rejects and has_outlier)):
        return Verdict.INCONCLUSIVE
    if not rejects:
        return Verdict.NO_MISFIT_FOUND
    is_small = bool(must_be_small) and all(ratio.is_within(tolerance) for ratio in must_be_small)
    is_large = has_outlier or is_unmeasured or any(ratio.is_outside(tolerance) for ratio in must_not_be_large)
    return Verdict.MINOR_MISFIT if is_small and not is_large else Verdict.MISFIT
