"""What distributions exchange with the bootstrap. A cell is one row of one replicate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..numerics import elementary, jit
from ..numerics.arrays import (
    BoolArray,
    FloatArray,
    FloatLike,
    IntArray,
    SingleArray,
    allocate_aligned,
    as_tile,
    ignore_float_errors,
)
from ..numerics.jit import interleave_iterations, kernel
from ..numerics.row_arithmetic import add_in_place, add_row

type LogTails = FloatArray | tuple[FloatArray, FloatArray]  # log P(Y <= y), then log P(Y > y)
type RowIndex = int | slice | IntArray | BoolArray | None | tuple[slice | None, ...]

# An atom lighter than this is treated as a point at the middle of its probability step.
MIN_ATOM_MASS = 1e-10


@kernel
def _exponentiate(logs: FloatArray, out: FloatArray) -> None:
    for i in range(out.size):
        out[i] = 0.0 if logs[i] == -np.inf else np.inf if logs[i] > 708 else jit.exp(logs[i])
        interleave_iterations()


class Sample:
    """Responses and their logs, each computed from the other on first use.

    The logs stay exact where tiny gamma shapes make the draws underflow.
    """

    def __init__(self, y: FloatArray) -> None:
        self.y = y

    @cached_property
    def y(self) -> FloatArray:
        """Only a log of -inf gives 0."""
        out = allocate_aligned(self.log.shape)
        _exponentiate(self.log.ravel(), out.ravel())
        return out

    @cached_property
    @ignore_float_errors
    def log(self) -> FloatArray:
        return elementary.log(self.y)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.y if "y" in vars(self) else self.log).shape

    @property
    def is_zero(self) -> BoolArray:
        return np.equal(self.y, 0) if "y" in vars(self) else np.equal(self.log, -np.inf)

    @classmethod
    def from_logs(cls, logs: FloatArray, log_scale: FloatLike | None = None) -> Sample:
        """The responses with these logs, which it takes over, times a scale."""
        sample = cls.__new__(cls)
        sample.log = logs
        if log_scale is not None:
            add_in_place(np.atleast_2d(logs), as_tile(log_scale, logs.shape))
        return sample

    def expand(self) -> Sample:
        """The same responses in a form that keeps what it computes."""
        return self

    def __getitem__(self, index: RowIndex) -> Sample:
        part = Sample.__new__(Sample)
        part.__dict__ = {name: values[index] for name, values in self.__dict__.items()}
        return part


class CompactSample(Sample):
    """Drawn amounts in four bytes each: their logs are exactly a row of `log_means` plus single-precision `residuals`.

    It keeps nothing else that it computes, so that a block of such samples stays small.
    """

    def __init__(self, log_means: FloatArray, residuals: SingleArray) -> None:
        self.log_means, self.residuals = log_means, residuals

    y = property(lambda self: Sample.from_logs(self.log).y)
    log = property(lambda self: add_row(self.residuals, self.log_means))
    is_zero = property(lambda self: np.zeros(self.shape, bool))
    shape = property(lambda self: self.residuals.shape)

    def expand(self) -> Sample:
        return _ExpandedSample(self.log_means, self.residuals)

    def __getitem__(self, replicates: RowIndex) -> Sample:
        return CompactSample(self.log_means, np.atleast_2d(self.residuals[replicates]))


class _ExpandedSample(CompactSample):
    y = cached_property(lambda self: Sample.from_logs(self.log).y)
    log = cached_property(lambda self: add_row(self.residuals, self.log_means))


@dataclass
class PitInterval:
    """Where each response sits in its own distribution.

    A point has its normal `score`. An atom has NaN there, and its probability `mass` with the probabilities
    `below` and `above` it. A cell with neither is left out. `score` is None if there are no points, `mass` if
    there are no atoms, and `below` if every atom is the least value of its distribution.
    """

    score: FloatArray | None
    below: FloatArray | None = None
    mass: FloatArray | None = None
    above: FloatArray | None = None
    # By replicate and quantile level, the expected number of cells above their own quantile.
    # None when atoms do not make it differ from cells * (1 - level).
    expected: FloatArray | None = None
    # The observed and the expected number of zeros by replicate, where they come at no extra cost.
    zero_counts: FloatArray | None = None


def compute_normal_score(log_cdf: FloatArray, log_sf: FloatArray) -> FloatArray:
    """The normal quantile, from the smaller tail so that nothing is clipped."""
    return np.copysign(special.ndtri_exp(np.minimum(log_cdf, log_sf)), log_cdf - log_sf)


def compute_tails_within_atom(
    log_below: FloatArray, log_mass: FloatArray, log_above: FloatArray, share: FloatLike
) -> tuple[FloatArray, FloatArray]:
    """Both log tails at `share` of the way through an atom's probability step."""
    return np.logaddexp(log_below, log_mass + np.log(share)), np.logaddexp(log_above, log_mass + np.log1p(-share))
