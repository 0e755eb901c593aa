"""The negative binomial family."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..distributions import NegativeBinomial
from ..distributions.domain import COUNT
from ..distributions.sample import Sample
from ..numerics import jit
from ..numerics.arrays import FloatArray, allocate_aligned, as_narrow_tile, as_tile
from ..numerics.jit import CHUNK_SIZE, Pointer, allocate_scratch, get_row, keep_scalar, kernel, subroutine
from ..numerics.simd import vectorize_once
from .base import DISPERSION, LOCATION, Parameter
from .exponential import ExponentialFamily

_DIRECT_TERM_COUNT, _MAX_TABLE_SIZE = 14, 256
_near_zero = jit.create_polynomial([(-1) ** k / (k + 2) for k in range(9)])  # (x - log(1 + x)) / x**2


class NegativeBinomialFamily(ExponentialFamily):
    name = "negative_binomial"
    title = "negative binomial"
    support = COUNT
    discrete = has_zero_atom = True

    @classmethod
    def adapt_parameters(cls, y: FloatArray) -> tuple[Parameter, ...]:
        return (Parameter(DISPERSION, bounds=(0.0, 1e6), shift=float(1 / np.mean(y))),)

    @cached_property
    def distribution(self) -> NegativeBinomial:
        dispersion, weights = self.values[DISPERSION].value, self.scales.weights
        dispersion = dispersion if weights is None else dispersion * (1 / weights)
        return NegativeBinomial.from_valid(**self.mean_arguments, dispersion=dispersion, tables=self.tables)

    def compute_location_score(self, sample: Sample) -> FloatArray:
        return self._compute_scores(sample, has_dispersion_score=False)[0]

    def compute_shape_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        return self._compute_scores(sample, has_dispersion_score=True)[1:]

    def compute_scores(self, sample: Sample, names: Sequence[str]) -> list[FloatArray]:
        return self._compute_scores(sample, DISPERSION in names)[names[0] != LOCATION :]

    def _compute_scores(self, sample: Sample, has_dispersion_score: bool) -> list[FloatArray]:
        location, mean, dispersion = (
            self.values[LOCATION],
            self.distribution.mean,
            self.distribution.effective_dispersion,
        )
        shape = np.broadcast_shapes(sample.y.shape, mean.shape, dispersion.shape)
        tiles = as_tile(sample.y, shape), as_tile(mean, shape), as_narrow_tile(dispersion, shape)
        out = allocate_aligned((2, max(map(len, tiles)), tiles[0].shape[1]))
        _compute_location_scores(*tiles, out[0])
        if has_dispersion_score:
            slope, weights = self.values[DISPERSION].slope, self.scales.weights
            slope = slope if weights is None else slope / weights
            _compute_dispersion_scores(*tiles, as_narrow_tile(slope, shape), out[1])
        if not location.is_log:
            out[0] /= as_tile(location.exponent * location.eta, shape)
        return list(out.reshape(2, *shape)[: 1 + has_dispersion_score])


@kernel
def _compute_location_scores(y: FloatArray, mean: FloatArray, phi: FloatArray, out: FloatArray) -> None:
    """In the log of the mean."""
    is_constant = phi.shape[1] == 1
    for b in range(len(out)):
        count, m, f, score = get_row(y, b, 0), get_row(mean, b, 0), get_row(phi, b, 0), get_row(out, b, 0)
        for i in range(out.shape[1] if is_constant else 0):
            score[i] = (count[i] - m[i]) / (1 + f[0] * m[i])
            vectorize_once()
        for i in range(0 if is_constant else out.shape[1]):
            score[i] = (count[i] - m[i]) / (1 + f[i] * m[i])
            vectorize_once()


@subroutine
def _add_antidifferences(ends: Pointer, phi: Pointer, sign: float, total: Pointer, size: int) -> None:
    """The Euler-Maclaurin formula for the sum of j / (1 + j phi) over j < each of `ends`, up to a constant."""
    for i in range(size):
        end, x = ends[i], ends[i] * phi[i]
        inverse, direct, near = 1 / (1 + x), (x - jit.log(1 + x)) / (x * x), _near_zero(x)
        square = phi[i] * inverse * phi[i] * inverse
        series = 1 / 12 - square * (1 / 120 - square * (1 / 252))
        total[i] += sign * (end * (end * (direct if x > 0.03 else near) - inverse / 2) + inverse * inverse * series)
        vectorize_once()


@subroutine
def _add_first_terms(count: Pointer, phi: Pointer, total: Pointer, size: int) -> None:
    """As one fraction, to spare divisions."""
    numerator, denominator = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    for i in range(size):
        numerator[i], denominator[i] = 0.0, 1.0
        vectorize_once()
    for term in range(1, _DIRECT_TERM_COUNT):
        j = float(term)
        for i in range(size):
            factor = 1 + j * phi[i]
            numerator[i] = numerator[i] * factor + denominator[i] * (j if j < count[i] else 0.0)
            denominator[i] *= factor
            vectorize_once()
        keep_scalar()
    for i in range(size):
        total[i] += numerator[i] / denominator[i]
        vectorize_once()


@kernel
def _compute_dispersion_scores(
    y: FloatArray, mean: FloatArray, phi: FloatArray, slope: FloatArray, out: FloatArray
) -> None:
    """Through the sum of j / (1 + j phi) over j < y, which unlike its digamma form holds down to phi = 0.

    Its first terms are added directly: from a table if `phi` and its `slope` are one column.
    """
    f, factor = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    ends, rates = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.float64)
    remainders, indices = allocate_scratch(CHUNK_SIZE, np.float64), allocate_scratch(CHUNK_SIZE, np.int64)
    sums, width, is_constant = allocate_scratch(_MAX_TABLE_SIZE, np.float64), out.shape[1], phi.shape[1] == 1
    term_count = min(_DIRECT_TERM_COUNT + width // 16, _MAX_TABLE_SIZE - 2) if is_constant else _DIRECT_TERM_COUNT
    for b in range(len(out)):
        sums[0], f[0], factor[0], ends[0], remainders[0] = (
            0.0,
            get_row(phi, b, 0)[0],
            get_row(slope, b, 0)[0],
            term_count,
            0.0,
        )
        for j in range(term_count if is_constant else 0):
            sums[j + 1] = sums[j] + j / (1 + j * f[0])
            keep_scalar()
        _add_antidifferences(ends, f, -1.0, remainders, int(is_constant))
        constant = remainders[0] if is_constant else 0.0
        for i in range(CHUNK_SIZE if is_constant else 0):
            f[i], factor[i] = f[0], factor[0]
            vectorize_once()
        for start in range(0, width, CHUNK_SIZE):
            size, large_count = min(CHUNK_SIZE, width - start), int(np.intp(0))  # a literal would compile callees twice
            count, m, total = get_row(y, b, start), get_row(mean, b, start), get_row(out, b, start)
            rate = f if is_constant else get_row(phi, b, start)
            scale = factor if is_constant else get_row(slope, b, start)
            for i in range(size):
                odds = m[i] * rate[i]
                success = 1 / (1 + odds)
                direct, series = (jit.log(1 + odds) - odds * success) / (odds * odds), success - _near_zero(odds)
                total[i] = m[i] * (m[i] * (direct if odds > 0.03 else series) - count[i] * success)
                large_count += count[i] > term_count
                vectorize_once()
            for i in range(size if is_constant else 0):
                total[i] += sums[np.int32(max(count[i], 0.0) if count[i] < term_count else term_count)]
                keep_scalar()
            if not is_constant:
                _add_first_terms(count, rate, total, size)
            k = 0
            for i in range(size if large_count else 0):
                indices[k], ends[k], rates[k], remainders[k] = i, count[i], rate[i], constant
                k += count[i] > term_count
                keep_scalar()
            _add_antidifferences(ends, rates, 1.0, remainders, large_count)
            for k in range(0 if is_constant else large_count):
                ends[k] = term_count
                keep_scalar()
            _add_antidifferences(ends, rates, -1.0, remainders, (not is_constant) * large_count)
            for k in range(large_count):
                total[indices[k]] += remainders[k]
                keep_scalar()
            for i in range(size):
                total[i] *= scale[i]
                vectorize_once()
