"""A finding is a code and numbers. Only `reporting` turns it into a sentence."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from .result import Check
from .verdict import Ratio, Verdict

type OptionValue = str | float | bool


class Code(StrEnum):
    """The values are stored in saved reports, so a member is never renamed."""

    # The scope of the check
    BINARY_RESPONSE = auto()
    FAILED_REFITS = auto()
    TOO_FEW_ROWS = auto()
    NOISY_LEVELS = auto()
    NO_CHECKS = auto()
    NO_MISFIT = auto()
    MINOR_MISFIT = auto()
    UNDETECTED_MISFIT = auto()
    COMBINED_REJECTION = auto()
    # The upper tail against the rest
    TAIL_PASSES = auto()
    TAIL_FAILS = auto()
    BODY_PASSES = auto()
    # Structure
    LEVEL_SHIFT = auto()
    TREND = auto()
    SPREAD_TREND = auto()
    SERIAL = auto()
    RANDOM_EFFECTS = auto()
    SHRUNK_RESIDUALS = auto()
    STRUCTURE_FIRST = auto()
    SHAPE_DOMINATES = auto()
    STRUCTURE_WITH_OUTLIER = auto()
    # Shape
    UPPER_TAIL = auto()
    TAIL_REVERSAL = auto()
    BOTH_TAILS = auto()
    LOWER_TAIL = auto()
    SKEWNESS = auto()
    SPREAD = auto()
    SHAPE = auto()
    ZEROS = auto()
    SLIGHT_ZERO_DIFFERENCE = auto()
    EXCESS_ZEROS = auto()
    MISSING_ZEROS = auto()
    ZERO_TREND = auto()
    FAULTY_PARTS = auto()
    CUSTOM_STATISTIC = auto()
    # Single rows
    HIGH_OUTLIER = auto()
    DOMINANT_ROW = auto()
    LOW_OUTLIER = auto()
    OUTLIER_FROM_STRUCTURE = auto()
    OUTLIER_DISTORTS_CHECKS = auto()
    MANY_ROWS = auto()
    NO_SINGLE_ROW = auto()
    LARGEST_ROW = auto()
    IMPROBABLE_ROWS = auto()
    LARGE_RESIDUAL = auto()
    IMPOSSIBLE_RESPONSES = auto()
    # The data
    HEAPS = auto()
    UNDECLARED_LIMIT = auto()
    DISPERSIONS_DISAGREE = auto()
    # Next steps
    ADD_VARIABLES = auto()
    ADD_ROWS = auto()
    ADD_ROWS_OR_SIMPLIFY = auto()
    NO_ACTION = auto()
    INSPECT_BOUNDARY_LEVELS = auto()
    INSPECT_LEVELS = auto()
    INSPECT_ROW = auto()
    INSPECT_REPLICATES = auto()
    USE_POSITIVE_ONLY = auto()
    CORRECT_LEVEL = auto()
    FIX_STRUCTURE = auto()
    FIX_ZERO_PART = auto()
    MODEL_DEPENDENCE = auto()
    CHECK_AGAIN = auto()
    CHANGE_DISPERSION = auto()
    CHANGE_PREDICTED_TAIL = auto()
    COMPARE_POSITIVE_ROWS = auto()
    COMPARE_FAMILIES = auto()
    USE_OTHER_LIBRARY = auto()
    REFIT = auto()
    NO_REMEDY = auto()
    # Comparisons
    LEADER_MISFIT = auto()
    INFLATED_STANDARD_ERROR = auto()
    TAIL_SCORE_DISAGREES = auto()
    UNBALANCED_TOTAL = auto()
    UNSCORED_ROWS = auto()
    SCORING_FAILED = auto()
    SELECTION_BIAS = auto()
    SKIPPED_FAMILIES = auto()
    USE_FAMILY = auto()


@dataclass(frozen=True)
class Finding:
    code: Code
    numbers: dict[str, float] = field(default_factory=dict)
    names: tuple[str, ...] = ()  # of variables, groups, statistics or families
    row_indices: tuple[int, ...] = ()
    is_high: bool | None = None  # the direction: the data have more of it than the model
    check: Check | None = None
    ratio: Ratio | None = None
    # For `Code.REFIT`, the changes to the model's call. None removes an option; an array is a variable's name.
    options: dict[str, OptionValue | None] = field(default_factory=dict)
    arrays: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Remedy:
    """A refit that addresses one fault, and what it gains on the fitted rows."""

    fault: Code
    step: Finding
    aic_change: float
    ratio: float  # observed over expected above the threshold of its `RemedyRanking`
    family: str  # of the model that gave these figures


@dataclass(frozen=True)
class RemedyRanking:
    threshold: float
    ratio: float  # with no remedy
    remedies: list[Remedy]  # the largest gain first


@dataclass(frozen=True)
class Diagnosis:
    cause: Finding  # the reason for the verdict
    findings: list[Finding]  # in reading order
    steps: list[Finding]  # what to do next, in order
    leading_check: str | None  # the statistic that shows the cause best
    tail_verdict: Verdict = Verdict.INCONCLUSIVE
    contrast: Finding | None = None  # where small and large responses lead to different verdicts
    remedies: RemedyRanking | None = None
    # Where the tail's ratios point both ways: the minimum and maximum of those above 1, and of those below 1.
    tail_ranges: tuple[tuple[float, float], ...] = ()
