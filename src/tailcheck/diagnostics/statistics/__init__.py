"""The statistics of a check. A new one is a subclass of `Statistic` and a line in `STATISTICS`."""

from typing import Any

from .base import Statistic
from .custom import CustomStatistic
from .layers import LayerStatistic
from .random_effects import RandomEffectStatistic
from .serial import SerialStatistic
from .shape import ShapeStatistic
from .thresholds import ThresholdStatistic
from .trend import TrendStatistic
from .zero_trend import ZeroTrendStatistic
from .zeros import ZeroStatistic

STATISTICS: list[type[Statistic[Any]]] = [
    ShapeStatistic,
    ZeroStatistic,
    ZeroTrendStatistic,
    TrendStatistic,
    SerialStatistic,
    RandomEffectStatistic,
    ThresholdStatistic,
    LayerStatistic,
    CustomStatistic,  # last, so that it is called on usable replicates only
]
