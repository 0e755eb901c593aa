"""Summaries of the residuals: quantile curves, the PIT histogram and a shift of the whole distribution."""

import numpy as np
from scipy import special

from ..distributions import Binomial
from ..numerics.arrays import FloatArray, IntArray
from .bands import Band

CURVE_LEVELS = (0.1, 0.5, 0.9)
_TARGET_BIN_SIZE, _MIN_BIN_SIZE, _MAX_BINS = 80, 5, 15


def compute_binned_quantiles(
    x: FloatArray, residuals: FloatArray, codes: IntArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The median x, and the residuals' `CURVE_LEVELS` quantiles, in each level or in bins of about equal size."""
    if codes is None:
        bins = int(np.clip(x.size // _TARGET_BIN_SIZE, np.clip(x.size // (2 * _MIN_BIN_SIZE), 1, 3), _MAX_BINS))
        codes = np.searchsorted(np.unique(np.quantile(x, np.arange(1, bins) / bins, method="lower")), x)
    sizes = np.bincount(codes)
    order, ends = np.argsort(codes.astype(np.int16), kind="stable"), np.cumsum(sizes)
    members = [order[end - size : end] for size, end in zip(sizes, ends, strict=True) if size >= _MIN_BIN_SIZE]
    # The default method pulls a small bin's outer quantiles inwards, which would look like too little spread.
    quantiles = [np.quantile(residuals[rows], CURVE_LEVELS, method="normal_unbiased") for rows in members]
    return np.array([np.median(x[rows]) for rows in members]), np.reshape(quantiles, (-1, len(CURVE_LEVELS))).T


def compute_pit_histogram(residuals: FloatArray, level: float) -> tuple[FloatArray, FloatArray, tuple[float, float]]:
    """Bin edges, the density in each bin, and simultaneous limits at `level` for a known distribution."""
    bins = int(np.clip(residuals.size // 25, 4, 20))
    counts, edges = np.histogram(special.ndtr(residuals), bins, (0, 1))
    tail_probability = level / bins / 2
    low, high = Binomial(1 / bins, residuals.size).ppf([tail_probability, 1 - tail_probability]) * bins / residuals.size
    return edges, counts * bins / residuals.size, (low, high)


def has_level_shift(qq: Band, is_upward: bool) -> bool:
    """Whether the QQ curve is outside its band at the median, and on that side at the 10% and 90% quantiles.

    A wrong skewness moves the median against both quantiles, and a wrong spread one quantile against the other.
    """
    sign, limit = (1, qq.high) if is_upward else (-1, qq.low)
    indices = np.minimum(np.searchsorted(qq.x, special.ndtri(CURVE_LEVELS)), qq.x.size - 1)
    lower, middle, upper = sign * (qq.observed - qq.centre)[indices]
    return bool(sign * (qq.observed - limit)[indices[1]] > 0 and min(lower, upper) > 0.4 * middle)
