"""Tail probabilities beside SciPy's, `tweedie`'s and `fast-poibin`'s, one thread, with a mean per row.

    python -m benchmarks.distributions

Each time includes building the distribution. A figure is the peer's time over ours.
"""

from collections.abc import Callable
from typing import Any

import fast_poibin
import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from threadpoolctl import threadpool_limits
from tweedie import tweedie

import tailcheck as tc
from tailcheck.numerics.arrays import FloatArray

from .simulated import draw_compound_poisson
from .timing import print_header, print_row, time_interleaved

SIZES = (10, 1000, 1_000_000)
# Name: our distribution, and SciPy's with its arguments, given the means. A frozen SciPy distribution would be slower.
PAIRS = {
    "gamma": (lambda m: tc.Gamma(m, 0.5), stats.gamma, lambda m: (2.0, 0, m * 0.5)),
    "inverse Gaussian": (lambda m: tc.InverseGaussian(m, 0.2), stats.invgauss, lambda m: (m * 0.2, 0, 5.0)),
    "lognormal": (lambda m: tc.LogNormal(m, 0.49), stats.lognorm, lambda m: (0.7, 0, m * np.exp(-0.245))),
    "Gaussian": (lambda m: tc.Gaussian(m, 4.0), stats.norm, lambda m: (m, 2.0)),
    "Poisson": (tc.Poisson, stats.poisson, lambda m: (m,)),
    "negative binomial": (lambda m: tc.NegativeBinomial(m, 0.4), stats.nbinom, lambda m: (2.5, 1 / (1 + 0.4 * m))),
    "binomial": (lambda m: tc.Binomial(m / (m + 4), 20), stats.binom, lambda m: (20, m / (m + 4))),
}


def measure_speedup(
    run_tailcheck: Callable[[], ArrayLike], run_peer: Callable[[], FloatArray], repeats: float = 1
) -> str:
    """`run_peer` may compute only the first of `repeats` equal parts."""
    np.testing.assert_allclose(np.ravel(run_tailcheck())[: np.size(run_peer())], run_peer(), rtol=1e-4, atol=1e-6)
    tailcheck_seconds, peer_seconds = time_interleaved(run_tailcheck, run_peer, budget=0.03)
    return f"{repeats * peer_seconds / tailcheck_seconds:.1f}"


def simulate_means(row_count: int) -> FloatArray:
    return np.exp(np.random.default_rng(row_count).normal(1, 0.5, row_count))


def compare_with_scipy(pair: tuple[Any, Any, Any], method: str, row_count: int) -> str:
    (distribution, peer, arguments), mean = pair, simulate_means(row_count)
    y = peer.rvs(*arguments(mean), random_state=1)
    return measure_speedup(
        lambda: getattr(distribution(mean), method)(y), lambda: getattr(peer, method)(y, *arguments(mean))
    )


def compare_with_tweedie(power: float, dispersion: float, row_count: int) -> str:
    """`tweedie` never returns if means or responses lie far apart, and needs rows × terms of memory.

    So these lie close together, and it gets 10,000 rows at most.
    """
    rng, peer_row_count = np.random.default_rng(row_count), min(row_count, 10_000)
    mean = rng.uniform(2, 4, peer_row_count)
    y = draw_compound_poisson(rng, mean, dispersion, power)
    y = np.where(y > 0, np.maximum(y, 0.01), 0)
    all_means, all_y = np.resize(mean, row_count), np.resize(y, row_count)
    return measure_speedup(
        lambda: tc.Tweedie(all_means, dispersion, power).cdf(all_y),
        lambda: tweedie.cdf(y, p=power, mu=mean, phi=dispersion),
        row_count / peer_row_count,
    )


def compare_with_poibin(row_count: int) -> str:
    q = np.random.default_rng(row_count).uniform(0, 0.1, row_count)
    count = int(q.sum() + 2 * np.sqrt(q.sum()))
    return measure_speedup(lambda: tc.PoissonBinomial(q).sf(count), lambda: 1 - fast_poibin.PoiBin(q).cdf[count])


def main() -> None:
    print_header("Function", "Peer", *(f"{row_count:,} rows" for row_count in SIZES))
    for name, pair in PAIRS.items():
        for method in ("cdf", "logsf"):
            print_row(
                f"{name} `{method}`", "SciPy", *(compare_with_scipy(pair, method, row_count) for row_count in SIZES)
            )
    print_row("Poisson-binomial `sf`", "fast-poibin", *map(compare_with_poibin, SIZES))
    for power in (1.3, 1.7):
        for dispersion in (5, 1, 0.05):
            speedups = (compare_with_tweedie(power, dispersion, row_count) for row_count in SIZES)
            print_row(f"Tweedie `cdf`, p = {power}, φ = {dispersion}", "tweedie", *speedups)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
