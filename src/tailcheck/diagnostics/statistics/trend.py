"""Test for a trend in the mean, or in the spread, of the residuals along each variable.

Along a numeric variable the residuals are projected on a cubic in its ranks, and their squares on a
quadratic; along a factor, on its levels. What the design itself can fit is taken out of the cubic, so
that the noisier coefficients of a wrong family are not mistaken for a trend. Each sum of squares becomes a
normal score by Wilson and Hilferty's cube root, and a check is the largest score over the variables.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bootstrap.execution import map_in_pairs
from ...bootstrap.schemes import BootstrapScheme
from ...numerics import elementary
from ...numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ...numerics.matrix import Matrix
from ...numerics.order_statistics import sort_with_order
from ..accumulator import StatisticAccumulator
from ..cell_sums import MomentArray
from ..fit_geometry import FitGeometry, get_fit_geometry, is_penalized
from ..variables import FITTED_MEAN, Variable, create_fitted_variable
from .base import Block, Output, Part, Statistic, StatisticContext, Tile, Values
from .projections import Projections
from .scale_trend import ScaleTrend

TREND_CHECKS = ("trend", "spread_trend")
_MAX_DENSE_LEVELS = 5
_MIN_LEVEL_WEIGHT = 5.0


def _compute_rank_polynomials(values: FloatArray) -> FloatArray:
    """Powers 1 to 3 of the centred ranks, or as many as the distinct values allow."""
    ordered, order = sort_with_order(values)
    is_first, powers = np.append(True, ordered[1:] != ordered[:-1]), np.empty((3, values.size))
    if is_first.all():
        distinct_count, ranks = values.size, np.arange(1.0, 2 * values.size, 2)
    else:
        starts = np.flatnonzero(is_first)
        counts = np.diff(starts, append=values.size)
        distinct_count, ranks = starts.size, np.repeat(2.0 * starts + counts, counts)
    ranks /= values.size
    powers[0].put(order, np.subtract(ranks, 1, out=ranks))
    np.multiply(np.square(powers[0], out=powers[1]), powers[0], out=powers[2])
    return powers[: distinct_count - 1]


def _pool_small_levels(codes: IntArray, weights: FloatArray) -> IntArray:
    """Codes without gaps, where levels below `_MIN_LEVEL_WEIGHT` share one."""
    sizes = np.bincount(codes, weights)
    merged = np.where(sizes >= _MIN_LEVEL_WEIGHT, np.arange(sizes.size), -1)
    is_used = np.bincount(codes) > 0
    result = np.zeros(sizes.size, int)
    result[is_used] = np.unique(merged[is_used], return_inverse=True)[1]
    return result[codes]


def _encode_variable(variable: Variable, weights: FloatArray, fractions: FloatArray) -> NDArray[Any]:
    """A variable's centred columns, one per row of the result. A factor with many levels gives its codes."""
    if variable.levels is None:
        columns = _compute_rank_polynomials(variable.values)
    elif (codes := _pool_small_levels(variable.values, weights)).max() < _MAX_DENSE_LEVELS:
        columns = 1.0 * (codes == np.arange(1, codes.max() + 1)[:, None])
    else:
        return codes
    columns -= (columns @ fractions)[:, None]
    return columns


@ignore_float_errors
def _compute_row_variances(scheme: BootstrapScheme) -> FloatArray:
    """Each row's approximate variance of E[z], which a large atom at either end of the support reduces."""
    distribution, shape = scheme.shared_distribution, scheme.y.shape
    if distribution.log_zero_probability is None:
        return np.ones(shape)
    variance = -np.expm1(distribution.log_zero_probability * (1 if scheme.positive_only or scheme.has_zero_part else 3))
    if np.all(np.isfinite(distribution.upper_bound)):
        variance = variance - np.exp(3 * distribution.logpdf(distribution.upper_bound))
    return np.broadcast_to(np.maximum(variance, 1e-12), shape)


def _has_plain_means(scheme: BootstrapScheme) -> bool:
    """Whether every row is checked, and has the family's own mean."""
    return scheme.fit is not None and scheme.fit.spec.has_family_likelihood and not scheme.positive_only


def _to_normal_scores(chi_square: FloatArray, degrees: FloatArray) -> FloatArray:
    root = elementary.exp(elementary.log(chi_square / degrees) / 3)  # NumPy's cube root has no SIMD
    return np.asarray((root + (2 / (9 * degrees) - 1)) * np.sqrt(4.5 * degrees))


class TrendInputs(NamedTuple):
    variables: list[Variable]
    weights: FloatArray  # each row's variance of the residual, up to a factor
    geometry: FitGeometry | None  # of the predictor that was fitted to these residuals
    overfit: FloatArray | None = None


class TrendStatistic(Statistic[list[FloatArray]]):
    """The sums are the projections of each check, the totals by level of large factors, and those of `ScaleTrend`."""

    reserved_names: ClassVar[tuple[str, ...]] = TREND_CHECKS  # of the mean, then of the spread if it is checked
    part: ClassVar[Part] = Part.AMOUNTS

    def collect_inputs(self, context: StatisticContext) -> TrendInputs:
        scheme = context.scheme
        distribution = scheme.shared_distribution
        distribution = distribution.truncate_at_zero() if scheme.has_zero_part else distribution
        mean = create_fitted_variable(
            FITTED_MEAN, np.broadcast_to(distribution.compute_typical_values(), scheme.y.shape)
        )
        fit = None if scheme.held_out else scheme.fit
        geometry = None if fit is None or is_penalized(fit) else get_fit_geometry(fit.without_group_effects)
        overfit = scheme.compute_overfit_directions()
        # Weights from an overfitted model would suit its replicates better than they do the held-out data.
        weights = _compute_row_variances(scheme) if overfit is None else np.ones(scheme.y.size)
        return TrendInputs([mean, *context.variables], weights, geometry, overfit)

    def __init__(self, context: StatisticContext) -> None:
        scheme, row_count, check_count = context.scheme, context.scheme.y.size, len(self.reserved_names)
        variables, weights, geometry, overfit = self.collect_inputs(context)
        fractions = weights / weights.sum()

        trend, spread = (Projections(_MAX_DENSE_LEVELS * len(variables), row_count) for _ in TREND_CHECKS)
        self._projections = [trend, spread][:check_count]
        dense: list[Variable] = []
        sparse: list[tuple[Variable, IntArray]] = []
        encoded = map_in_pairs(
            lambda variable: _encode_variable(variable, weights, fractions), variables, row_count, context.n_jobs
        )
        for variable, columns in zip(variables, encoded, strict=True):
            if columns.ndim == 1:
                sparse.append((variable, columns))
                continue
            is_numeric, is_mean = variable.levels is None, not dense
            trend_columns, spread_columns = columns, columns[:2] if is_numeric else columns
            if geometry is not None and variable.in_model:
                trend_columns = columns[1:] if is_numeric else columns[:0]
            if is_mean and geometry is not None and geometry.has_noisy_means:
                trend_columns = columns[:0]
            if is_mean and overfit is not None:  # only curvature that is orthogonal to the effect of overfitting
                trend_columns = columns[1:] - np.linalg.lstsq(overfit.T, columns[1:].T)[0].T @ overfit
                spread_columns = columns[:0]
            trend.append_columns(len(dense), trend_columns)
            if is_mean and scheme.is_binary and scheme.held_out:  # no shape check tests the overall rate of ones
                trend.append_columns(len(dense), np.ones((1, row_count)))
            spread.append_columns(len(dense), spread_columns)
            dense.append(variable)
        if geometry is not None:
            trend.orthogonalize(geometry, weights)
        for projections in (trend, spread):
            projections.compute_whitening(weights, len(dense))

        self.variables = dense + [variable for variable, _ in sparse]
        self._scale_trend = None
        self._scale_indices = [k for k, variable in enumerate(dense) if variable.is_scale or variable.is_offset]
        if self._scale_indices and geometry is not None and _has_plain_means(scheme):
            ranks = np.vstack([_compute_rank_polynomials(dense[k].values)[:1].sum(axis=0) for k in self._scale_indices])
            self._scale_trend = ScaleTrend(ranks, geometry, scheme.shared_distribution)
        self._indicators = Matrix.from_group_codes([codes for _, codes in sparse], row_count)
        self._indicator_tiles: dict[tuple[int, int], Matrix] = {}
        self._level_fractions = [np.bincount(codes, fractions) for _, codes in sparse]
        is_fitted = scheme.fit is not None and not scheme.held_out
        trend_degrees = [0 if is_fitted and variable.in_model else codes.max() for variable, codes in sparse]
        spread_degrees = [codes.max() for _, codes in sparse]
        self._degrees = np.array(
            [[*trend.membership.sum(axis=0), *trend_degrees], [*spread.membership.sum(axis=0), *spread_degrees]]
        )[:check_count]
        self._check_indices = [k for k in range(1 if scheme.is_binary else check_count) if self._degrees[k].any()]
        self.outputs = [Output(self.reserved_names[k], two_sided=False, part=self.part) for k in self._check_indices]

    def create_sums(self, replicate_count: int) -> list[FloatArray]:
        dense = [np.zeros((replicate_count, len(projections.variable_indices))) for projections in self._projections]
        scale = [self._scale_trend.create_sums(replicate_count)] if self._scale_trend else []
        return [*dense, np.zeros((len(dense) * replicate_count, self._indicators.columns)), *scale]

    def get_residuals(self, tile: Tile) -> MomentArray:
        """The values that each check projects, shaped (check, replicate, row)."""
        return tile.moments

    def compute_total_variances(self, accumulator: StatisticAccumulator) -> FloatArray:
        """The variance of their sum over the rows, shaped (check, replicate)."""
        return accumulator.count * accumulator.cell_variances

    def add_tile(self, sums: list[FloatArray], tile: Tile) -> None:
        span, moments = tile.span, self.get_residuals(tile)
        for k, projections in enumerate(self._projections):
            # Single precision is enough for replicates. The data's own sums must not depend on the row order.
            projections.add_tile(sums[k], span, moments[k], exact=tile.is_observed)
        if self._scale_trend:
            self._scale_trend.add_tile(sums[3], tile)
        if self._indicators.columns:
            if (key := (span.start, span.stop)) not in self._indicator_tiles:
                self._indicator_tiles[key] = self._indicators[span]
            stacked = moments.reshape(-1, moments.shape[2])
            self._indicator_tiles[key].add_sparse_transposed(stacked, sums[len(moments)])

    def compute_values(self, sums: list[FloatArray], block: Block) -> list[Values]:
        maxima = self.compute_scores(sums, block.shape_accumulator).max(axis=2)
        return [Values(maxima[k]) for k in self._check_indices]

    def compute_scores(self, sums: list[FloatArray], accumulator: StatisticAccumulator) -> FloatArray:
        """Normal scores of shape (check, replicate, variable), -inf where a check does not apply."""
        dense = [(sums[k] @ p.whitening) ** 2 @ p.membership for k, p in enumerate(self._projections)]
        squares, start = [np.array(dense)], 0
        level_sums = sums[len(dense)].reshape(len(dense), len(accumulator.count), -1)
        for fractions in self._level_fractions:
            totals = level_sums[:, :, start : start + fractions.size]
            deviations = totals - totals.sum(axis=2, keepdims=True) * fractions
            squares.append((deviations**2 @ (1 / np.maximum(fractions, 1e-12)))[:, :, None])
            start += fractions.size
        chi_square = np.concatenate(squares, axis=2) / self.compute_total_variances(accumulator)[:, :, None]
        scores = _to_normal_scores(chi_square, np.maximum(self._degrees, 1)[:, None, :])
        if self._scale_trend:
            linear = _to_normal_scores(self._scale_trend.compute_chi_squares(sums[3]), np.ones(1))
            scores[0][:, self._scale_indices] = np.maximum(scores[0][:, self._scale_indices], linear)
        return np.where(self._degrees[:, None, :] > 0, scores, -np.inf)
