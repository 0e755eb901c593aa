"""Find the unit to which responses were rounded."""

import numpy as np

from ..numerics.arrays import BoolArray, FloatArray, FloatLike

# Fewer rows than this are typed by hand as often as they are measured, and fewer values are categories.
MIN_ROWS = 30
_MIN_DISTINCT_VALUES = 4
_SAMPLE_SIZE = 2_000
_DIVISORS = np.arange(1.0, 33.0)[:, None]  # a unit far below the smallest gap between responses changes nothing
_MAX_ERROR = 0.01  # of a multiple, in units
_MIN_GAP = 1e-300  # over the larger of 1 and the largest response; dividing by a smaller gap overflows


def get_relative_precision(y: FloatArray) -> float:
    """A bound on the relative error of stored decimals. It allows for subtractions, and for single precision."""
    with np.errstate(over="ignore"):
        return 2.5e-7 if np.array_equal(y[:100], y[:100].astype(np.float32)) else 1e-10


def is_multiple(y: FloatArray, unit: FloatLike) -> BoolArray:
    multiples = y / unit
    tolerance = np.minimum(get_relative_precision(y) * (np.abs(multiples) + 10), _MAX_ERROR)
    return np.asarray(np.abs(multiples - np.round(multiples)) <= tolerance + 1e-15 * np.abs(multiples))


def find_rounding_unit(y: FloatArray) -> float | None:
    """The coarsest unit of which every response is a multiple, or None if there is none or too little evidence."""
    if y.size < MIN_ROWS:
        return None
    sample = y[:: -(-y.size // _SAMPLE_SIZE)]
    if 0 < np.count_nonzero(sample) < _SAMPLE_SIZE / 4 and sample.size < y.size:
        nonzero = y[y != 0]
        sample = nonzero[:: -(-nonzero.size // _SAMPLE_SIZE)]
    for _ in range(4):
        if (unit := _find_common_divisor(sample)) is None:
            return None
        if (is_valid := is_multiple(y, unit)).all():
            return unit
        sample = np.append(sample, y[~is_valid][:_SAMPLE_SIZE])
    return None


def _find_common_divisor(sample: FloatArray) -> float | None:
    values, precision = np.sort(np.append(np.abs(sample), 0.0)), get_relative_precision(sample)
    gaps = np.diff(values)
    is_distinct = gaps > precision * values[1:]
    if np.count_nonzero(is_distinct) + (not sample.all()) < _MIN_DISTINCT_VALUES:
        return None
    gaps, values = np.sort(gaps[is_distinct]), values[1:][is_distinct]
    if gaps[0] < _MIN_GAP * max(values[-1], 1.0):
        return None
    ratios = _DIVISORS * (gaps[:64] / gaps[0])
    errors = np.minimum(4 * precision * values[-1] / gaps[0] * ratios, 0.05)
    for divisor in _DIVISORS[(np.abs(ratios - np.round(ratios)) <= errors).all(axis=1), 0]:
        unit, lengths = gaps[0] / divisor, np.sort(np.append(gaps, values))
        # A gap has the absolute error of its ends, so refine the unit on ever larger multiples of it.
        for length in lengths[np.unique(np.floor(np.log2(lengths)), return_index=True)[1]]:
            unit = length / round(length / unit)
        for candidate in (float(f"{unit:.4g}"), 1 / float(f"{1 / unit:.4g}"), float(unit)):
            if is_multiple(sample, candidate).all():
                return candidate
    return None
