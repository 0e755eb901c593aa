"""The numeric result of a check, as frozen plain data."""

from dataclasses import dataclass, field

from ..numerics.arrays import FloatArray, IntArray
from .balance import Balance
from .bands import Band
from .excess import ExcessSummary
from .variables import Variable
from .verdict import Ratio, Verdict

# An amount, and how many rows exceed it by their "response", their "total" and their "rate", where those exist.
type ScaleCounts = tuple[float, dict[str, int]]


@dataclass(frozen=True)
class Settings:
    replicates: int
    level: float
    tolerance: float
    n_jobs: int | None
    progress: bool | None


@dataclass(frozen=True)
class Check:
    """One statistic of the residuals, as in ``report.checks[name]``.

    Attributes
    ----------
    value : float
        The statistic of the data.
    interval : tuple of float
        The range that holds it with probability ``1 - level`` under a correct model.
    pvalue : float
        The p-value of this statistic alone.
    flagged : bool
        Whether `pvalue` is at most `level` and the whole test rejects.
    """

    value: float
    interval: tuple[float, float]
    pvalue: float
    flagged: bool

    @property
    def is_high(self) -> bool:
        """Whether `value` is above the midpoint of `interval`."""
        return self.value > sum(self.interval) / 2


@dataclass(frozen=True)
class ThresholdTest:
    ratio: Ratio
    pvalue: float  # allows for estimation
    fixed_pvalue: float  # exact for known probabilities


@dataclass(frozen=True)
class LayerTest:
    ratio: Ratio
    pvalue: float  # NaN if the expected loss is infinite


@dataclass(frozen=True)
class GroupSummary:
    """The rows of one level or bin of a variable."""

    name: str
    row_count: int
    mean: float  # of the residuals
    spread: float  # their standard deviation
    actual_over_fitted: float


@dataclass(frozen=True)
class Pattern:
    """The variable with the highest score in a flagged trend check."""

    variable: str
    categorical: bool
    in_model: bool
    groups: list[GroupSummary]


@dataclass(frozen=True, eq=False)
class Extremes:
    row_indices: IntArray  # largest residual first
    scores: FloatArray
    tail_probabilities: FloatArray  # P(Y >= y)
    maximum_pvalues: FloatArray  # the probability that the largest of all rows is as extreme


@dataclass(frozen=True, eq=False)
class CheckResult:
    """Per-row arrays and row indices refer to the checked rows, which `checked_indices` selects from those given."""

    verdict: Verdict
    pvalue: float
    settings: Settings
    checks: dict[str, Check]
    replicates: dict[str, FloatArray]
    failed_refits: int
    thresholds: list[ThresholdTest]
    standard_ratios: list[Ratio]  # at the standard quantiles
    zeros: Ratio | None
    checked_indices: IntArray
    residuals: FloatArray
    means: FloatArray
    variables: list[Variable]
    top_variable: str | None  # the one with the highest trend score
    extremes: Extremes
    low_outlier_index: int | None
    is_single_outlier: bool | None  # whether the shape passes without the largest row; None if not tested
    patterns: dict[str, Pattern]
    qq_band: Band
    tail_band: Band
    is_binary: bool
    has_too_few_rows: bool
    contradiction_count: int  # held-out rows, significantly many, whose response has probability 0
    # A report that release 0.1.0 saved has none of these.
    tail_pvalue: float = float("nan")
    layers: list[LayerTest] = field(default_factory=list)
    excess: ExcessSummary | None = None
    balance: Balance | None = None
    scale_counts: ScaleCounts | None = None  # at the first fixed threshold
    # With a zero part: the p-value of each `Part`, and the share of zeros along the variable that `zero_trend` flags.
    part_pvalues: dict[str, float] = field(default_factory=dict)
    zero_pattern: Pattern | None = None
    has_noisy_levels: bool = False  # the test rejects, but by no more than its own bias
    # The means without random intercepts, if the checked rows estimated any. Residuals rise with the estimated effects.
    shared_means: FloatArray | None = None

    @property
    def row_count(self) -> int:
        return self.checked_indices.size
