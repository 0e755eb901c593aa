"""All that a report holds, as frozen plain data."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from ..families import get_family_title, parse_family
from ..numerics.arrays import FloatArray, IntArray
from .estimates import LazyEstimates
from .finding import Diagnosis, OptionValue
from .heaps import Heap
from .result import CheckResult

type FitFunction = Literal["fit", "fit_matrix", "from_estimator"]


@dataclass(frozen=True)
class FamilyRecord:
    name: str
    title: str
    is_discrete: bool
    has_dispersion: bool
    is_nonnegative: bool
    is_calibrated: bool = False


def describe_family(name: str) -> FamilyRecord:
    family, is_calibrated = parse_family(name)
    return FamilyRecord(
        name, get_family_title(name), family.discrete, family.has_dispersion, family.support.low >= 0, is_calibrated
    )


@dataclass(frozen=True)
class ModelRecord:
    """A model or, when `formula` is None, predictions that are taken as known."""

    family: FamilyRecord
    formula: str | None = None
    response: str = "y"
    link: str | None = None
    fitted_row_count: int = 0
    power: float | None = None
    is_power_estimated: bool = False
    # By estimator: "ML", "bias-corrected ML", "Pearson" or "fixed". The one in use is first.
    dispersions: dict[str, float] = field(default_factory=dict)
    coefficients: dict[str, float] | None = None
    dispersion_formula: str | None = None
    dispersion_coefficients: dict[str, float] | None = None
    shape: dict[str, float] = field(default_factory=dict)
    bindings: dict[str, str] = field(default_factory=dict)  # the source of the weights, the offset and so on
    # The call that fits this model again. `fit_function` is None if no call of ours would.
    fit_function: FitFunction | None = None
    options: dict[str, OptionValue | None] = field(default_factory=dict)  # by keyword, without the defaults
    array_options: tuple[str, ...] = ()  # the keywords that were given an array
    terms: dict[str, str] = field(default_factory=dict)  # each checked column of the data, as a formula term
    zero_model: str | None = None  # "hurdle" or "inflated"
    is_chosen: bool = False  # by family="auto"
    zero_formula: str | None = None
    zero_coefficients: dict[str, float] | None = None
    variance_components: dict[str, float] = field(default_factory=dict)  # by grouping factor
    effective_df: dict[str, float] = field(default_factory=dict)  # by grouping factor and smooth
    non_normality: dict[str, float] = field(default_factory=dict)  # of the effects, by grouping factor
    estimates: LazyEstimates | None = None  # None in a report that release 0.1.0 saved


@dataclass(frozen=True, eq=False)
class CheckedRows:
    responses: FloatArray
    labels: pd.Index
    positions: IntArray  # in the user's table; a row with a frequency repeats
    units: FloatArray | None  # counts per unit of the response, where the user gave rates or proportions
    is_held_out: bool
    heaps: dict[str, list[Heap]]  # by the scale on which they were found
    limit_heap: Heap | None = None  # at the largest response, where no limit is declared


@dataclass(frozen=True, eq=False)
class ReportRecord:
    result: CheckResult
    model: ModelRecord
    rows: CheckedRows
    diagnosis: Diagnosis
    notes: list[str]  # what was done to the data and the model
    seed: int | None
    date: str | None = None  # of the check, in ISO 8601; None in a report that release 0.1.0 saved

    def to_response_scale(self, indices: IntArray | list[int]) -> tuple[FloatArray, FloatArray]:
        """The responses and means of some checked rows, on the scale that the user gave."""
        units = 1.0 if self.rows.units is None else self.rows.units[indices]
        return self.rows.responses[indices] / units, self.result.means[indices] / units
