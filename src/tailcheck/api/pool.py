"""Frequency and severity together: one claim from a portfolio, and the portfolio's totals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..bootstrap.execution import limit_blas_threads
from ..bootstrap.intervals import compute_corrected_percentiles
from ..distributions import Distribution
from ..distributions.domain import NON_NEGATIVE
from ..distributions.layer import Layer
from ..distributions.pooled import Pooled, sample_systematically
from ..errors import InputError
from ..fitting.boundary_levels import find_unbounded_rows
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.table import Tables
from .prediction_state import PredictionState, get_figure, get_figure_bounds, get_replicate_figure, parse_figure

_ADDITIVE_FIGURES = ("sf", "cdf", "mean", "layer_mean", "limited_mean")
_QUANTILE_FIGURES = ("ppf", "isf", "tail_mean")
_FIGURES = (*_ADDITIVE_FIGURES, *_QUANTILE_FIGURES)
# Replicates are evaluated on this many rows. A quantile takes about eight evaluations.
_SAMPLE_SIZE, _QUANTILE_SAMPLE_SIZE = 2048, 1024


@dataclass(frozen=True, eq=False)
class _Portfolio:
    """All rows, including those with a count of 0."""

    severity: PredictionState
    frequency: PredictionState | None  # None if `counts` are known
    counts: FloatArray


class Pool(Pooled):
    """The distribution of one claim from a portfolio, as `Prediction.pool` returns it.

    It has the methods of any distribution, so ``ppf(0.99)`` is the portfolio's large-loss threshold. It adds `total`
    and `interval`.

    Attributes
    ----------
    count : float
        The expected number of claims of all rows.
    mean, variance, skewness : float
        Of one claim.

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
    >>> pooled = model.predict({"age": [20, 60]}).pool([300, 100])
    >>> print(pooled.count, pooled.sf(pooled.ppf(0.99)).round(6))
    400.0 0.01
    """

    count: float
    _portfolio: _Portfolio

    def __repr__(self) -> str:
        return f"<Pool of {self.count:,.6g} {self.name} claims from {self._portfolio.counts.size:,} rows>"

    def __reduce_ex__(self, protocol: object) -> tuple[object, tuple[object, ...]]:
        severity, frequency = self._portfolio.severity, self._portfolio.frequency
        counts = self._portfolio.counts if frequency is None else frequency.drop_training_rows()
        return create_pool, (severity.drop_training_rows(), counts)

    def total(
        self, method: str, *args: ArrayLike | Layer, level: float = 0.95
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Compute an expected total of the whole portfolio, with a confidence interval.

        The interval covers the estimation error of the severity model and of the count model, given that both are
        right and independent. It does not cover the randomness of next year's claims.

        Parameters
        ----------
        method : str
            "sf" gives the number of claims above an amount, "cdf" the number at or below it, "layer_mean" the loss in
            a layer, "limited_mean" the loss up to a limit per claim, and "mean" the whole loss. "ppf", "isf" and
            "tail_mean" do not add up over claims: they give the figure of one pooled claim.
        *args : array_like or Layer
            The arguments of that method.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        estimate, low, high : float or numpy.ndarray
            Shaped as the arguments are.

        Raises
        ------
        FitError
            If more than a tenth of a model's refits fail.

        Examples
        --------
        >>> import tailcheck as tc
        >>> people = tc.demo_data().query("cost > 0")
        >>> pooled = tc.fit("cost ~ age", people, family="gamma").predict(people).pool()
        >>> estimate, low, high = pooled.total("layer_mean", 1_000, 5_000)
        >>> bool(low < estimate < high)
        True
        """
        estimate, low, high = self._estimate_figures(
            method, *parse_figure("total", method, args, level, _FIGURES), True
        )
        return estimate, low, high

    def interval(self, method: str, *args: ArrayLike | Layer, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Compute a confidence interval for a figure of one pooled claim, such as a quantile or a probability.

        Parameters
        ----------
        method, *args, level
            As in `total`.

        Returns
        -------
        low, high : float or numpy.ndarray
            Shaped as the arguments are.

        Examples
        --------
        >>> import tailcheck as tc
        >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
        >>> pooled = model.predict({"age": [20, 60]}).pool()
        >>> low, high = pooled.interval("ppf", 0.99)
        >>> bool(low < pooled.ppf(0.99) < high)
        True
        """
        _, low, high = self._estimate_figures(method, *parse_figure("interval", method, args, level, _FIGURES), False)
        return low, high

    @ignore_float_errors
    def _estimate_figures(
        self, method: str, args: tuple[ArrayLike, ...], confidence: float, is_total: bool
    ) -> FloatArray:
        """The estimates, the lower limits and the upper limits, on the first axis."""
        estimates, is_total = get_figure(self, method, args), is_total and method in _ADDITIVE_FIGURES
        arguments = [np.broadcast_to(np.asarray(values, float), estimates.shape) for values in args]
        result = np.empty((3, *estimates.shape))
        for index in np.ndindex(estimates.shape):
            estimate = float(estimates[index]) * (self.count if is_total else 1)
            cell_args = tuple(float(values[index]) for values in arguments)
            with limit_blas_threads():
                low, high = self._compute_limits(method, cell_args, estimate, confidence, is_total)
            result[:, *index] = estimate, np.fmin(low, estimate), np.fmax(high, estimate)
        if not is_total:
            return result.clip(*get_figure_bounds(self, method, estimates))
        return result if self.support.low < 0 else np.maximum(result, np.minimum(result[0], 0))

    def _compute_limits(
        self, method: str, args: tuple[float, ...], estimate: float, confidence: float, is_total: bool
    ) -> FloatArray:
        """The replicates of a sample of the rows give the relative error of `estimate`, which is from all rows."""
        portfolio, is_additive = self._portfolio, method in _ADDITIVE_FIGURES
        if is_additive:
            row_figures = get_figure(portfolio.severity.distribution, method, args)
        else:
            row_figures = portfolio.severity.distribution.sf(self.ppf(*args) if method == "tail_mean" else estimate)
        indices, multipliers = _sample_rows(
            portfolio.counts, row_figures, _SAMPLE_SIZE if is_additive else _QUANTILE_SAMPLE_SIZE
        )
        tables = Tables(portfolio.severity.replicate_count * indices.size)

        def compute_figure(distribution: Distribution, counts: FloatArray) -> FloatArray:
            figure = get_replicate_figure(Pooled.from_counts(distribution, counts * multipliers), method, args, tables)
            return np.asarray(figure * (counts @ multipliers if is_total else 1))

        values = compute_figure(*_build_replicates(portfolio, indices))
        limits = compute_corrected_percentiles(values[1:, None], values[:1], confidence)[:, 0]
        sampled = compute_figure(portfolio.severity.distribution[indices], portfolio.counts[indices])
        if np.isfinite(estimate - sampled) and (is_additive or not self.discrete):
            is_positive = self.support.low >= 0 and sampled > 0
            limits = limits * (estimate / sampled) if is_positive else limits + (estimate - sampled)
        if is_total and (margin := _compute_boundary_margin(portfolio, method, args, row_figures, confidence)):
            limits[1] = estimate + np.hypot(limits[1] - estimate, margin)
        return np.asarray(limits)


def _sample_rows(counts: FloatArray, row_figures: FloatArray, size: int) -> tuple[IntArray, FloatArray]:
    """Half of the sample follows the rows' contributions. The other half covers replicates that shift them."""
    indices = np.flatnonzero(counts)
    contributions = np.abs(counts * row_figures)[indices]
    shares = np.nan_to_num(contributions / contributions.sum(), nan=0)
    selected, multipliers = sample_systematically(shares + counts[indices] / counts.sum(), size)
    return indices[selected], multipliers


def _build_replicates(portfolio: _Portfolio, indices: IntArray) -> tuple[Distribution, FloatArray]:
    """The severities and the counts of some rows, with a replicate of both models on the first axis."""
    severity, frequency = portfolio.severity, portfolio.frequency
    order = np.arange(min(severity.replicate_count, (frequency or severity).replicate_count))
    # Both models draw their replicates from one seed. In the same order they would be correlated.
    counts = portfolio.counts[indices] if frequency is None else frequency[indices].build_replicates(order[::-1]).mean
    return severity[indices].build_replicates(order), np.broadcast_to(counts, (order.size + 1, indices.size))


def _compute_boundary_margin(
    portfolio: _Portfolio, method: str, args: tuple[float, ...], row_figures: FloatArray, confidence: float
) -> float:
    """What a total may gain in levels that had no claims, whose replicates have none either and show no error."""
    margin = 0.0
    for state, figure, figure_args, factors in (
        (portfolio.severity, method, args, portfolio.counts),
        (portfolio.frequency, "mean", (), row_figures),
    ):
        if state is None or state.model.fitted.unbounded_direction is None:
            continue
        is_unbounded = find_unbounded_rows(state.model.fitted, state.rows[state.row_indices]) & (factors != 0)
        if is_unbounded.any():
            part = state[is_unbounded]
            high = part.compute_interval(figure, figure_args, confidence)[1]
            gains = high - get_figure(part.distribution, figure, figure_args)
            margin += float(gains @ np.broadcast_to(factors, is_unbounded.shape)[is_unbounded])
    return margin


def create_pool(severity: PredictionState, counts: PredictionState | Distribution | ArrayLike | None) -> Pool:
    frequency = counts if isinstance(counts, PredictionState) else None
    if isinstance(counts, PredictionState | Distribution):
        distribution = counts.distribution if isinstance(counts, PredictionState) else counts
        if not distribution.discrete:
            raise InputError(
                f"counts must be numbers or a count model's prediction, not a {distribution.name} distribution. Call "
                "severity.pool(frequency), or pass the means of this prediction to take them as known counts."
            )
        counts = distribution.mean
    values = NON_NEGATIVE.validate("counts", 1.0 if counts is None else counts)
    shape = np.shape(severity.row_indices)
    if len(shape) != 1:
        raise InputError(f"pool needs a prediction with one axis of rows, not one of shape {shape}.")
    if values.shape != shape and (values.ndim or frequency):
        raise InputError(
            f"counts has shape {values.shape} but the prediction has {shape[0]:,} rows: unequal lengths. Predict the "
            "same rows with both models."
        )
    values = np.array(np.broadcast_to(values, shape))
    if not 0 < (count := float(values.sum())) < np.inf:
        raise InputError(f"counts add up to {count:g}, so there is no claim to pool. Give some row a positive count.")
    components = severity.distribution.map_parameters(lambda array: array[values > 0] if array.size > 1 else array)
    return Pool.from_counts(
        components, values[values > 0], count=count, _portfolio=_Portfolio(severity, frequency, values)
    )
