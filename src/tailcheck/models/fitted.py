"""A specification with its estimates: all that a prediction needs, and no row of the data."""

from dataclasses import dataclass, fields

import numpy as np

from ..distributions import Distribution, Tweedie
from ..distributions.counts import Counts
from ..distributions.zero_mixture import ZeroMixture
from ..errors import InputError
from ..families import LOCATION
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from .links import GivenValue
from .rows import Rows
from .spec import Estimates, LinearPredictors, ModelSpec
from .zeros import ZERO

DEGENERATE_TOLERANCE = 1e-8  # a row that is this unlikely to leave its end of the support says nothing


@dataclass(frozen=True, eq=False)
class FittedModel:
    spec: ModelSpec
    estimates: Estimates  # of one replicate
    # A direction of the location's coefficients (then the zeros', if any) that only certain responses restrict.
    unbounded_direction: FloatArray | None = None

    def drop_rows(self) -> FittedModel:
        """Without the rows and responses that a subclass holds."""
        return FittedModel(**{field.name: getattr(self, field.name) for field in fields(FittedModel)})

    def get_reported_values(self, rows: Rows | None = None) -> dict[str, FloatArray]:
        """The parameters other than the location, flat. One with a design is given for `rows`, or else at eta = 0."""
        spec, etas = self.spec, {name: self.estimates.coefficients[name] for name in self.spec.constants}
        for name in spec.estimated[1:]:
            if name not in etas:
                etas[name] = (
                    np.zeros((1, 1)) if rows is None else spec.compute_linear_predictor(name, rows, self.estimates)
                )
        values = spec.build_family(None, spec.evaluate_links(etas)).get_reported_values()
        return {name: np.ravel(value) for name, value in values.items()}

    def compute_eta(self, rows: Rows) -> FloatArray:
        """The location's linear predictor."""
        return self.spec.compute_linear_predictor(LOCATION, rows, self.estimates).reshape(-1)

    @ignore_float_errors
    def predict(self, rows: Rows, is_boundary: BoolArray | None = None) -> Distribution:
        """The fitted distribution of `rows`, with a mean of exactly 0 where the estimate is on that boundary."""
        spec, etas = self.spec, self.spec.compute_linear_predictors(rows, self.estimates)
        is_boundary = self.is_on_boundary(rows) if is_boundary is None else is_boundary
        if (is_outside := ~(self._is_in_range(etas) | is_boundary)).any():
            link = next(name for name in spec.family.links if name in ("logit", "log"))
            remedy = "" if link == spec.link_name else f" or use the {link} link"
            raise InputError(
                f"The model gives {is_outside.sum()} of these rows a distribution outside the range of the "
                f"{spec.family.title} family (first at position {np.argmax(is_outside)}). "
                f"They lie too far from the fitted rows; leave them out{remedy}."
            )
        return build_row_distribution(spec, rows, etas, self.estimates, is_boundary)

    def is_predictable(self, rows: Rows) -> BoolArray:
        return self._is_in_range(self.spec.compute_linear_predictors(rows, self.estimates))

    @ignore_float_errors
    def _is_in_range(self, etas: LinearPredictors) -> BoolArray:
        (low, high), eta = self.spec.valid_range, etas[LOCATION][0]
        is_in_range = (eta > low) & (eta < high)
        for name, values in etas.items():
            is_in_range &= np.isfinite(self.spec.predictors[name].invert_link(values[0]).value)
        return np.asarray(is_in_range)

    def build_clipped_distribution(self, rows: Rows) -> Distribution:
        """The distribution at the finite estimates, just short of any boundary."""
        etas = self.spec.compute_linear_predictors(rows, self.estimates)
        return self.spec.build_likelihood(
            rows, etas | {LOCATION: np.clip(etas[LOCATION], *self.spec.valid_range)}
        ).distribution

    def find_degenerate_rows(self, rows: Rows) -> BoolArray:
        tiles = rows.split_into_tiles(1)
        return np.concatenate([find_degenerate_cells(self.build_clipped_distribution(tile))[0] for tile in tiles])

    def project_onto_unbounded(self, rows: Rows) -> FloatArray:
        """How far each row's linear predictors move along `unbounded_direction`."""
        assert self.unbounded_direction is not None
        location, zero = np.hsplit(self.unbounded_direction, [rows.matrix.columns])
        projection = rows.matrix.times(location)[0]
        return np.asarray(projection + rows.matrices[ZERO].times(zero)[0] if zero.size else projection)

    @ignore_float_errors
    def is_on_boundary(self, rows: Rows) -> BoolArray:
        """Rows whose estimate is an end of the range, such as those of a level with no claims."""
        if self.unbounded_direction is None:
            return np.zeros(len(rows), bool)
        is_unbounded = np.abs(self.project_onto_unbounded(rows)) > 1e-9
        return np.asarray(self.find_degenerate_rows(rows) & is_unbounded)


def find_degenerate_cells(distribution: Distribution) -> BoolArray:
    """Cells whose distribution has all its mass, but for `DEGENERATE_TOLERANCE`, on one value."""
    if isinstance(distribution, ZeroMixture):
        return distribution.positive_probability < DEGENERATE_TOLERANCE
    if isinstance(distribution, Counts) and distribution.bound_variance() >= DEGENERATE_TOLERANCE:
        return np.zeros(distribution.shape, bool)
    if distribution.discrete:
        return distribution.variance < DEGENERATE_TOLERANCE
    if isinstance(distribution, Tweedie):
        return distribution.find_certain_zeros(DEGENERATE_TOLERANCE)
    log_zero = distribution.log_zero_probability
    return np.zeros(distribution.shape, bool) if log_zero is None else log_zero > -DEGENERATE_TOLERANCE


@ignore_float_errors
def build_row_distribution(
    spec: ModelSpec, rows: Rows, etas: LinearPredictors, estimates: Estimates, is_boundary: BoolArray
) -> Distribution:
    """One replicate's distribution as users hold it: a value per row, and no reference to the fit."""
    if is_boundary.any() and spec.has_family_likelihood and not spec.compute_new_level_deviations(rows, estimates):
        values = spec.evaluate_links(etas)
        location = values[LOCATION]
        end = 1.0 * ((location.value > 0.5) & (spec.family.locations.high == 1))
        values[LOCATION] = GivenValue(
            np.where(is_boundary, end, location.value), np.where(is_boundary, 1 - end, location.complement)
        )
        distribution = spec.observation.wrap_family(spec.build_family(rows, values), rows).distribution
    else:
        distribution = spec.build_distribution_at(rows, etas, estimates)
    if is_boundary.any() and isinstance(distribution, ZeroMixture):
        weights = np.where(is_boundary, 1.0, distribution.zero_weight), distribution.component_weight * ~is_boundary
        distribution = distribution.from_weights(*weights, distribution.component)
    return distribution.map_parameters(lambda array: array.reshape(() if array.size == 1 < len(rows) else -1))
