"""The tails of binomial and negative binomial distributions as multiples of the mass, by a continued fraction in SIMD.

Unlike a table, it shares no work between cells, so each may have its own size. It takes about 10 terms at small shapes,
and their number grows as the cube root of the smaller shape.
"""

import numpy as np

from ..numerics.arrays import FloatArray, allocate_aligned
from ..numerics.jit import get_row, kernel
from ..numerics.simd import WIDTH, any_less, load, select_if_less, splat, store

_SQUARED_TOLERANCE = 1e-19  # of the relative change by the last term
_MAX_PASS_COUNT = 500_000
_SKEW_SHIFT = 3.0  # at a small shape the fraction of the short tail is quicker, so it runs a little past the mean


def compute_tail_ratios(y: FloatArray, odds: FloatArray, sizes: FloatArray) -> FloatArray:
    """P(Y > y) / P(Y = y) or, below about the mean, -P(Y <= y) / P(Y = y), to a relative 2e-10.

    The arguments are tiles, with the parameters of `Counts.get_odds_and_size`. `sizes` has one column or all.
    """
    tiles, width = [y, odds, sizes], y.shape[1]
    if width < WIDTH:
        tiles = [np.pad(tile, ((0, 0), (0, WIDTH - tile.shape[1])), mode="edge") for tile in tiles]
    out = allocate_aligned((max(map(len, tiles)), max(width, WIDTH)))
    _evaluate_fractions(tiles[0], tiles[1], tiles[2], out)
    return np.ascontiguousarray(out[:, :width])


@kernel
def _evaluate_fractions(y: FloatArray, odds: FloatArray, sizes: FloatArray, out: FloatArray) -> None:
    """The fraction of `incomplete.evaluate_beta_fraction`, by the forward recurrence."""
    zero, one, two, width = splat(0.0), splat(1.0), splat(2.0), out.shape[1]
    for r in range(len(out)):
        counts, odds_row, size_row = get_row(y, r, 0), get_row(odds, r, 0), get_row(sizes, r, 0)
        for block in range(0, width, WIDTH):
            i = min(block, width - WIDTH)
            count, size = load(counts, i), load(size_row, i) if sizes.shape[1] > 1 else splat(size_row[0])
            p = one / (one + load(odds_row, i))
            q, rest = load(odds_row, i) * p, select_if_less(zero, size, size, zero - size - count)
            factor = q * select_if_less(zero, size, size + count, rest)
            # P(Y <= y) = I_p(rest, y + 1). At a binomial's last count, `factor` makes the upper tail 0.
            gap = rest * q - (count + one) * p
            side = select_if_less(zero, rest, gap + splat(_SKEW_SHIFT) * (q - p), zero - one)
            a, b = select_if_less(side, zero, count + one, rest), select_if_less(side, zero, rest, count + one)
            b, x = select_if_less(zero, rest, b, one), select_if_less(side, zero, q, p)
            linear, inverse = one + select_if_less(side, zero, zero - gap, gap), one / (a + one)
            share, total, m = a * inverse, (a + b) * x, zero
            previous, current, previous_divisor, divisor = one, share * linear, zero, one
            for _ in range(_MAX_PASS_COUNT):
                for _ in range(3):
                    m, linear = m + one, linear + (two - x)
                    term, inverse = m * (b - m) * x * inverse, one / (a + (m + m + one))
                    numerator, share, total = share * total * term, (a + m) * inverse, total + x
                    denominator = (m + term) + share * linear
                    previous, current = current, denominator * current + numerator * previous
                    previous_divisor, divisor = divisor, denominator * divisor + numerator * previous_divisor
                scale = one / current
                previous, current, previous_divisor, divisor = (
                    previous * scale,
                    one,
                    previous_divisor * scale,
                    divisor * scale,
                )
                change = previous * divisor - previous_divisor
                if not any_less(splat(_SQUARED_TOLERANCE) * previous_divisor * previous_divisor, change * change):
                    break
            store(out, r * width + i, divisor * select_if_less(side, zero, factor, zero - factor))
