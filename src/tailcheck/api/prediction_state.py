"""What a prediction holds beside its distribution, and the figures that have an interval."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..bootstrap.intervals import Figure, build_replicate_distribution, compute_figure_intervals, stack_estimates
from ..bootstrap.replicate_estimates import ReplicateEstimates
from ..distributions import Distribution
from ..distributions.domain import Domain
from ..distributions.layer import Layer, parse_layer
from ..distributions.sample import RowIndex
from ..errors import InputError
from ..inputs.model import BoundModel
from ..models.fitted import FittedModel
from ..models.rows import Rows
from ..numerics.arrays import FloatArray, FloatLike, IntArray
from ..numerics.table import Tables

CONFIDENCE_LEVEL = Domain("between 0 and 1, such as 0.95", 0, 1 - 1e-16, includes_low=False)

_PROBABILITY, _LOG_PROBABILITY, _REAL, _NONNEGATIVE = (0.0, 1.0), (-np.inf, 0.0), (-np.inf, np.inf), (0.0, np.inf)
# The number of arguments of each figure, and the range of its values. None is the range of the response.
FIGURES: dict[str, tuple[int, tuple[float, float] | None]] = {
    "sf": (1, _PROBABILITY),
    "cdf": (1, _PROBABILITY),
    "logsf": (1, _LOG_PROBABILITY),
    "logcdf": (1, _LOG_PROBABILITY),
    "logpdf": (1, _REAL),
    "ppf": (1, None),
    "isf": (1, None),
    "mean": (0, None),
    "variance": (0, _NONNEGATIVE),
    "skewness": (0, _REAL),
    "zero_probability": (0, _PROBABILITY),
    "limited_mean": (1, None),
    "layer_mean": (2, _NONNEGATIVE),
    "tail_mean": (1, None),
}


@dataclass(frozen=True, eq=False)
class _PickledModel:
    """The members of `BoundModel` that an interval needs."""

    fitted: FittedModel
    replicates: ReplicateEstimates


@dataclass(frozen=True, eq=False)
class PredictionState:
    distribution: Distribution
    model: BoundModel | _PickledModel
    rows: Rows
    row_indices: IntArray  # into `rows`, shaped as `distribution` is
    is_positive: bool = False  # `distribution` is conditioned on Y > 0
    has_claim_count_weights: bool = False  # a row is the average of the claims that it had in the data

    def __getitem__(self, index: RowIndex) -> PredictionState:
        return replace(self, distribution=self.distribution[index], row_indices=self.row_indices[index])

    def drop_training_rows(self) -> PredictionState:
        """The replicates' estimates replace the model's rows."""
        indices = self.row_indices
        renumbered = np.arange(np.size(indices)).reshape(np.shape(indices))
        model = _PickledModel(self.model.fitted.drop_rows(), self.model.replicates)
        return replace(self, model=model, rows=self.rows[np.ravel(indices)], row_indices=renumbered)

    def to_single_claims(self) -> PredictionState:
        if not self.has_claim_count_weights:
            return self
        rows = replace(self.rows, columns={name: v for name, v in self.rows.columns.items() if name != "weights"})
        distribution = self.model.fitted.predict(rows)[self.row_indices]
        distribution = distribution.positive() if self.is_positive else distribution
        return replace(self, distribution=distribution, rows=rows, has_claim_count_weights=False)

    @property
    def replicate_count(self) -> int:
        return len(self.model.replicates.refitted)

    def build_replicates(self, order: IntArray) -> Distribution:
        """The rows under the generating estimates, then under the refits at the indices `order`."""
        estimates = stack_estimates(self.model.replicates)[np.append(0, order + 1)]
        distribution = build_replicate_distribution(self.model.fitted.spec, self.rows[self.row_indices], estimates)
        return distribution.truncate_at_zero() if self.is_positive else distribution

    def compute_interval(self, method: str, args: tuple[ArrayLike, ...], confidence: float) -> FloatArray:
        """The lower and the upper limit of each row's figure, on the first axis."""
        estimates, row_indices = np.broadcast_arrays(get_figure(self.distribution, method, args), self.row_indices)
        arguments = [np.broadcast_to(np.asarray(values, float), estimates.shape).ravel() for values in args]
        tables = Tables(self.replicate_count * estimates.size)

        def evaluate(distribution: Distribution, cells: IntArray) -> FloatArray:
            distribution = distribution.truncate_at_zero() if self.is_positive else distribution
            return get_replicate_figure(distribution, method, tuple(values[cells] for values in arguments), tables)

        bounds = get_figure_bounds(self.distribution, method, estimates)
        least, greatest = (np.broadcast_to(bound, estimates.shape).ravel() for bound in bounds)
        figure, model = Figure(evaluate, estimates.ravel(), row_indices.ravel(), (least, greatest)), self.model
        limits = compute_figure_intervals(model.fitted, model.replicates, self.rows, figure, confidence)
        return limits.reshape(2, *estimates.shape)


def parse_figure(
    caller: str, method: str, args: tuple[ArrayLike | Layer, ...], level: float, choices: Collection[str] = FIGURES
) -> tuple[tuple[ArrayLike, ...], float]:
    """The figure's arguments, with a layer as its two bounds, and the confidence level."""
    if not isinstance(method, str) or method not in choices:
        raise InputError(f"{caller} has no method {method!r}. Choose from: {', '.join(choices)}.")
    if np.ndim(confidence := CONFIDENCE_LEVEL.validate("level", level)):
        raise InputError(f"level must be one number, such as 0.95, not {level!r}.")
    if method == "layer_mean" and len(args) == 1:
        args = parse_layer(args[0])
    if len(args) != (argument_count := FIGURES[method][0]):
        raise InputError(
            f"{caller}({method!r}, ...) takes the {argument_count} argument(s) of {method}, not {len(args)}. "
            "Pass the confidence level as level=."
        )
    return cast("tuple[ArrayLike, ...]", args), float(confidence)  # the method refuses a misplaced Layer


def get_figure(distribution: Distribution, method: str, arguments: tuple[object, ...]) -> FloatArray:
    member = getattr(distribution, method)
    return np.asarray(member(*arguments) if arguments else member, float)


def get_replicate_figure(
    distribution: Distribution, method: str, arguments: tuple[ArrayLike, ...], tables: Tables
) -> FloatArray:
    """`get_figure` for validated arguments, to the 2e-7 that is enough for the limits of an interval."""
    if method == "layer_mean":
        lower, upper = (np.asarray(bound, float) for bound in arguments)
        return distribution.with_tables(tables).compute_layer_mean(lower, upper)
    uses_tables = method in ("ppf", "isf", "mean")
    return get_figure(distribution.with_tables(tables) if uses_tables else distribution, method, arguments)


def get_figure_bounds(distribution: Distribution, method: str, estimates: FloatArray) -> tuple[FloatLike, FloatLike]:
    return FIGURES[method][1] or (np.minimum(distribution.support.low, estimates), distribution.upper_bound)
