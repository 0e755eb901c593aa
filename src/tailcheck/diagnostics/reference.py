"""What each kind of residual looks like when the model is right."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..bootstrap.execution import limit_blas_threads, run_blocks
from ..bootstrap.schemes import BootstrapScheme
from ..distributions import Distribution
from ..distributions.sample import PitInterval, Sample
from ..errors import InputError
from ..families import get_family_title
from ..numerics.arrays import FloatArray, IntArray, as_kernel_array, ignore_float_errors
from ..numerics.streams import RandomStreams, draw_replicate_keys
from .accumulator import StatisticAccumulator
from .bands import Band, Curves, count_band_replicates
from .cell_sums import GRID_CDF
from .fit_geometry import count_coefficients
from .randomized_scores import draw_quantile_residuals
from .residuals import KINDS, compute_moment_residuals, compute_residuals

_LEVELS = special.ndtr(np.array([-1.96, 1.96]))
_MAX_CURVE_CELLS = 5_000_000  # sorting ten curves per replicate is the most expensive step, so large data keep fewer
_MAX_CELLS = 20_000_000  # a mean is then known to 0.0002
_MIN_REPLICATES = 39  # for a band
_LEVEL = 0.05
_LARGE_ATOM_MASS = 0.05  # the median probability of one value, above which discreteness is visible


@dataclass(frozen=True)
class Behavior:
    mean: float
    variance: float
    skewness: float
    below: float
    above: float
    distance: float  # Kolmogorov's, on the accumulator's grid
    normal: bool
    band: Band


@dataclass(frozen=True, eq=False)
class ReferenceResult:
    behaviors: dict[tuple[str, str], Behavior]  # by kind, and by "known" or "fitted" parameters
    family_title: str
    row_count: int
    coefficient_count: int
    replicate_count: int
    has_few_values: bool
    zero_fraction: float  # expected

    def select_kinds(self, kinds: Iterable[str]) -> tuple[str, ...]:
        return tuple(kind for kind in kinds if (kind, "known") in self.behaviors)


@dataclass
class _ReferenceSimulation:
    scheme: BootstrapScheme
    curves: Curves
    kinds: tuple[str, ...]

    @ignore_float_errors
    def simulate(self, keys: IntArray, curve_count: int) -> dict[tuple[str, str], tuple[FloatArray, FloatArray | None]]:
        replicates = self.scheme.simulate_block(keys)
        sources = {"known": self.scheme.iterate_known_cells(replicates)}
        if self.scheme.fit is not None:
            sources["fitted"] = self.scheme.cells(replicates)
        results = {}
        for parameters, cells in sources.items():
            accumulators = {kind: StatisticAccumulator(keys.size, _LEVELS) for kind in self.kinds}
            residuals = np.empty((len(self.kinds), keys.size, self.curves.row_count if curve_count else 0), np.float32)
            for span, distribution, sample in cells:
                streams = RandomStreams(keys, sample.shape[1], span.start, purpose=2)
                for kind, values, store in zip(
                    self.kinds,
                    _compute_all_residuals(distribution, sample, streams, self.kinds),
                    residuals,
                    strict=True,
                ):
                    accumulators[kind].add_tile(PitInterval(as_kernel_array(values)))
                    if curve_count:
                        store[:, span] = values
            for (kind, accumulator), store in zip(accumulators.items(), residuals, strict=True):
                is_converged = replicates.converged
                totals = np.column_stack(
                    [accumulator.sums[:, :4], accumulator.above, accumulator.cdf * accumulator.count[:, None]]
                )[is_converged].sum(axis=0)
                results[kind, parameters] = (
                    totals,
                    self.curves.compute_order_statistics(store, accumulator.count)[is_converged]
                    if curve_count
                    else None,
                )
        return results


def _compute_all_residuals(
    distribution: Distribution, sample: Sample, streams: RandomStreams, kinds: tuple[str, ...]
) -> list[FloatArray]:
    scores = draw_quantile_residuals(distribution.compute_pit_interval(sample, np.empty(0)), streams)
    return [scores, special.ndtr(scores), *(compute_moment_residuals(sample, distribution, kind) for kind in kinds[2:])]


def _list_kinds(scheme: BootstrapScheme) -> tuple[str, ...]:
    """A calibrated distribution has no deviance."""
    try:
        scheme.distribution[:1].compute_deviance(Sample(scheme.y[:1]))
    except InputError:
        return tuple(kind for kind in KINDS if kind != "deviance")
    return KINDS


@ignore_float_errors
def simulate_reference(scheme: BootstrapScheme, replicates: int, rng: np.random.Generator) -> ReferenceResult:
    row_count, distribution, fit = scheme.y.size, scheme.distribution, scheme.fit
    replicates = min(replicates, max(_MIN_REPLICATES, _MAX_CELLS // row_count))
    with limit_blas_threads():
        scheme.prepare(replicates)
        simulation = _ReferenceSimulation(scheme, Curves(row_count), _list_kinds(scheme))
        curve_count = min(count_band_replicates(_LEVEL), max(_MIN_REPLICATES, _MAX_CURVE_CELLS // row_count))
        blocks = run_blocks(
            simulation, draw_replicate_keys(rng, replicates), row_count, scheme.block_size, curve_count, None, None
        )
    result = {}
    for kind in simulation.kinds:
        observed = (
            compute_residuals(scheme.y, distribution, kind, rng, require_moments=False)
            if fit
            else np.full(row_count, np.nan)
        )
        for key in [key for key in blocks[0] if key[0] == kind]:
            curves = np.vstack([curve for block in blocks if (curve := block[key][1]) is not None])
            result[key] = _summarize_behavior(
                np.sum([block[key][0] for block in blocks], axis=0), simulation.curves, observed, curves
            )
    has_few_values = distribution.discrete and bool(
        np.median(np.exp(distribution.logpdf(np.round(distribution.mean)))) > _LARGE_ATOM_MASS
    )
    zero_fraction = 0.0 if distribution.log_zero_probability is None else float(np.mean(distribution.zero_probability))
    return ReferenceResult(
        result,
        get_family_title(distribution.name),
        row_count,
        count_coefficients(fit),
        replicates,
        has_few_values,
        zero_fraction,
    )


def _summarize_behavior(totals: FloatArray, curves: Curves, observed: FloatArray, replicates: FloatArray) -> Behavior:
    count = totals[0]
    mean, second, third, not_below, above = totals[1:6] / count
    variance = np.maximum(second - mean**2, 0)
    skewness = (third - mean * (3 * second - 2 * mean**2)) / variance**1.5
    distance = float(np.abs(totals[6:] / count - GRID_CDF).max())
    # Each tolerance is what would not mislead a reader, or else 4 standard errors of a short simulation.
    noise = 4 / np.sqrt(count)
    normal = (
        distance <= max(0.03, 0.55 * noise)
        and abs(variance - 1) <= max(0.1, 1.5 * noise)
        and abs(skewness) <= max(0.25, 2.5 * noise)
        and max(abs(1 - not_below - 0.025), abs(above - 0.025)) <= max(0.01, 0.16 * noise)
    )
    band = curves.compute_qq_band(observed, replicates, _LEVEL)
    # Sorted residuals only rise, so limits that rise too hold the same curves, and keep to the possible values.
    band = replace(band, low=np.maximum.accumulate(band.low), high=np.minimum.accumulate(band.high[::-1])[::-1])
    return Behavior(mean, variance, skewness, 1 - not_below, above, distance, bool(normal), band)
