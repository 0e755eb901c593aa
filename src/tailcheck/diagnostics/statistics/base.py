"""The interface of every statistic: tiles are reduced to sums, and the sums to one value per replicate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import ClassVar, NamedTuple

from ...bootstrap.schemes import BootstrapScheme, Replicates
from ...distributions import Distribution
from ...distributions.sample import PitInterval, Sample
from ...numerics.arrays import BoolArray, FloatArray
from ..accumulator import StatisticAccumulator
from ..cell_sums import MomentArray
from ..exceedances import Threshold
from ..layers import LayerLosses, RowLayer
from ..variables import Variable

type CustomStatistics = Mapping[str, Callable[[FloatArray, Distribution], float]]

# The minimum standard deviation of a count, which is often the same in most replicates.
MIN_COUNT_SCALE = 0.7


@dataclass(frozen=True)
class StatisticContext:
    """What a statistic is built from. Arrays have one value per row of `scheme.y`."""

    scheme: BootstrapScheme
    thresholds: Mapping[str, Threshold] = field(default_factory=dict)
    variables: Sequence[Variable] = ()
    order: FloatArray | None = None
    custom: CustomStatistics = field(default_factory=dict)
    n_jobs: int | None = 1
    layers: Mapping[str, RowLayer] = field(default_factory=dict)
    layer_losses: Mapping[str, LayerLosses] = field(default_factory=dict)  # of the data's checked rows


class Group(NamedTuple):
    """Outputs whose evidence is summed. `weight` is the group's share of the level; 0 leaves it out of the test."""

    name: str
    weight: float


SHAPE_GROUP = Group("shape", 8.0)  # shape and tail are the question that a check answers
UNTESTED_GROUP = Group("untested", 0.0)


class Part(StrEnum):
    ZEROS = auto()
    AMOUNTS = auto()  # or counts, given Y > 0


class Section(Enum):
    """The table of the report that lists an output."""

    CHECKS = auto()
    EXCEEDANCES = auto()
    LAYERS = auto()


@dataclass(frozen=True)
class Output:
    """The declaration of one value that a statistic computes, and of how it is tested."""

    name: str
    group: Group | None = None  # None: tested alone, with weight 1
    two_sided: bool = True  # otherwise only a high value counts against the model
    min_scale: float = 0.0  # the minimum standard deviation, for a value that is usually constant
    resolution: float = 0.0  # values that differ by no more than this tie
    is_upper_tail: bool = False
    section: Section = Section.CHECKS
    part: Part | None = None  # the one that it tests alone, in a model with a zero part


class Values(NamedTuple):
    """One output, by replicate."""

    tested: FloatArray
    reported: FloatArray | None = None  # for `Report.replicates`, if that differs from `tested`


class Tile(NamedTuple):
    """A range of rows for a block of replicates. Arrays are (replicate, row); a cell is one element."""

    span: slice
    distribution: Distribution
    sample: Sample
    pit_interval: PitInterval | None  # present if the block keeps curves
    moments: MomentArray  # 0 in excluded cells. With a zero part they are those given Y > 0, and 0 at a zero
    is_excluded: BoolArray | None
    zero_counts: FloatArray | None  # observed and expected by replicate, if the reduction summed them
    is_observed: bool  # the data, not replicates


class Block(NamedTuple):
    """A block of replicates after its last tile."""

    accumulator: StatisticAccumulator
    replicates: Replicates | None  # None for the data
    is_usable: BoolArray  # the refit converged, and the earlier statistics are finite
    shape_accumulator: StatisticAccumulator  # with a zero part, that of the responses given Y > 0; else `accumulator`


class Statistic[Sums](ABC):
    """One or more outputs that share their sums. A statistic that does not apply declares no outputs.

    One instance serves all blocks and threads, so all state of a block is in its sums.
    """

    reserved_names: ClassVar[tuple[str, ...]] = ()  # that a custom statistic may not use
    outputs: Sequence[Output]
    quantile_levels: Sequence[float] = ()  # at which the accumulator must count exceedances
    is_thread_safe = True

    @abstractmethod
    def __init__(self, context: StatisticContext) -> None: ...

    @abstractmethod
    def create_sums(self, replicate_count: int) -> Sums: ...

    @abstractmethod
    def add_tile(self, sums: Sums, tile: Tile) -> None: ...

    @abstractmethod
    def compute_values(self, sums: Sums, block: Block) -> list[Values]:
        """The values of each of `outputs`."""

    def is_comparable(self, sums: Sums) -> bool:
        """Whether the values of a different fit, with these sums, may be ranked among the replicates."""
        return True


class BlockStatistic(Statistic[None]):
    """A statistic with no sums of its own: it reads the shared accumulator, or whole replicates."""

    def create_sums(self, replicate_count: int) -> None:
        return None

    def add_tile(self, sums: None, tile: Tile) -> None:
        return None
