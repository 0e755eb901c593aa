"""A fitted model together with its rows and responses, and what follows from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..distributions import Distribution
from ..distributions.sample import Sample
from ..errors import InputError
from ..families import DISPERSION, LOCATION
from ..models.basis import Basis, compute_basis, find_null_direction
from ..models.fitted import FittedModel
from ..models.observation import has_recording, remove_recording
from ..models.rows import Block, Rows
from ..models.spec import Estimates, ModelSpec
from ..models.terms import LAPLACE_CORRECTION, list_estimate_keys
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.table import EXACT, Tables
from .likelihood import Likelihood
from .smoother import Smoother
from .zero_part import compute_amount_information, compute_amount_leverage, find_unbounded_direction


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(FittedModel):
    rows: Rows
    y: FloatArray

    @classmethod
    @ignore_float_errors
    def from_estimates(cls, spec: ModelSpec, rows: Rows, y: FloatArray, estimates: Estimates) -> Fit:
        fit = cls(spec, estimates, rows=rows, y=y)
        if spec.zero_model is not None:
            return replace(fit, unbounded_direction=find_unbounded_direction(fit, rows, y))
        if not spec.family.has_zero_atom or spec.penalty is not None:
            return fit
        if not (is_certain := fit.find_degenerate_rows(rows)).any():
            return fit
        mean = spec.build_distribution(rows, estimates).mean[0]
        is_certain &= (y == 0) & (mean < 0.5 if spec.family.discrete else True) | (np.abs(y - mean) < 1e-6 * y)
        return replace(fit, unbounded_direction=find_null_direction(rows.matrix, ~is_certain))

    @property
    def is_bias_corrected(self) -> bool:
        return bool(self.rows.score_adjustments)

    @property
    def first_stage(self) -> Fit:
        """The fit of the family alone."""
        if self.spec.calibration is None:
            return self
        keys = [*self.spec.estimated, *list_estimate_keys(self.spec.terms)]
        estimates = Estimates({key: self.estimates.coefficients[key] for key in keys})
        return replace(self, spec=replace(self.spec, calibration=None), estimates=estimates)

    @cached_property
    def without_group_effects(self) -> Fit:
        """The fit with every random intercept and its variance set to 0."""
        keys = [key for term in self.spec.groups for key in (term.key, term.variance_key)]
        zeros = {key: np.zeros(self.estimates.coefficients[key].shape) for key in keys}
        return replace(self, estimates=self.estimates | zeros) if keys else self

    def create_smoother(self) -> Smoother:
        """For a location with penalised terms, in a fit without boundary rows."""
        spec, rows, estimates = self.spec, self.rows, self.estimates
        is_hurdle = spec.zero_model == "hurdle"
        weights = compute_amount_information(spec, rows, self.y, estimates) if is_hurdle else self.information_weights
        return Smoother(spec, rows, estimates, LOCATION, weights)

    @property
    def block(self) -> Block:
        return Block.from_responses(self.rows, self.y[None])

    @cached_property
    def eta(self) -> FloatArray:
        return self.compute_eta(self.rows)

    @cached_property
    def boundary(self) -> BoolArray:
        return self.is_on_boundary(self.rows)

    @cached_property
    def is_at_limit(self) -> BoolArray:
        """Rows whose linear predictor rests at a finite limit of the link's range."""
        if not self.spec.is_edge_reachable:
            return np.zeros(self.y.size, bool)
        distance = np.abs(np.subtract.outer(self.eta, self.spec.valid_range)).min(axis=1)
        return np.asarray(distance < 1e-6 * np.abs(self.eta).max())

    @cached_property
    def distribution(self) -> Distribution:
        """Of the responses as they are recorded."""
        return self.predict(self.rows, self.boundary)

    @cached_property
    def ground_up_distribution(self) -> Distribution:
        if not has_recording(self.rows.columns):
            return self.distribution
        return self.predict(remove_recording(self.rows), self.boundary)

    @cached_property
    @ignore_float_errors
    def _information(self) -> tuple[FloatArray, FloatArray]:
        likelihood = Likelihood(self.spec, self.rows, self.block, self.estimates, EXACT)
        weights, matrix = likelihood.compute_information(self.estimates.location)
        return weights[0], matrix[0]

    @property
    def information_weights(self) -> FloatArray:
        return self._information[0]

    @property
    def information(self) -> FloatArray:
        return self._information[1]

    @cached_property
    def covariance(self) -> FloatArray:
        """Of the location's coefficients, given the other parameters."""
        return solve_positive(self.information, np.eye(len(self.information)))

    @cached_property
    def predictor_variance(self) -> FloatArray:
        return self.rows.matrix.quadratic_forms(self.covariance)

    @cached_property
    def leverage(self) -> FloatArray:
        """The hat values. A row on a boundary has none."""
        has_terms = any(term.parameter == LOCATION for term in self.spec.terms)
        if self.spec.zero_model == "hurdle" and not has_terms:
            return compute_amount_leverage(self.spec, self.rows, self.y, self.estimates)
        result, interior = np.zeros(self.y.size), self.interior[0]
        if has_terms:
            result[~self.boundary] = interior.create_smoother().compute_leverage()
        else:
            result[~self.boundary] = np.clip(interior.information_weights * interior.predictor_variance, 0, 1)
        return result

    @cached_property
    @ignore_float_errors
    def loglik(self) -> float:
        """With penalised terms, the Laplace approximation of the marginal log-likelihood."""
        distribution = self.spec.build_distribution(self.rows, self.estimates, Tables(self.y.size))
        correction = self.estimates.coefficients[LAPLACE_CORRECTION].item() if self.spec.terms else 0.0
        return float(distribution.compute_log_density(Sample(self.y[None]))[0, ~self.boundary].sum() + correction)

    @cached_property
    @ignore_float_errors
    def deviance(self) -> float:
        """Unscaled unless the zeros have a model, or NaN if the family defines none."""
        try:
            terms = self.distribution.compute_deviance(Sample(self.y))
        except InputError:
            return np.nan
        is_scale = self.spec.family.dispersion_is_scale and self.spec.zero_model is None
        scale = self.get_reported_values(self.rows)[DISPERSION] if is_scale else 1.0
        return float((terms * scale)[~self.boundary].sum())

    @property
    def interior(self) -> tuple[Fit, dict[str, Basis]]:
        """The same fit without its boundary rows, and the change of columns that this takes."""
        return self._reduced if self.boundary.any() else (self, {})

    @cached_property
    def _reduced(self) -> tuple[Fit, dict[str, Basis]]:
        rows = self.rows[~self.boundary]
        bases = {name: compute_subset_basis(rows, name) for name in rows.matrices}
        reduced = change_bases(rows, bases)
        coefficients = {
            name: matrix.solve_least_squares(rows.matrices[name].times(self.estimates.coefficients[name]))
            for name, matrix in reduced.matrices.items()
        }
        return Fit(self.spec, self.estimates | coefficients, rows=reduced, y=self.y[~self.boundary]), bases

    @ignore_float_errors
    def compute_contradiction_probability(self, rows: Rows, is_contradiction: BoolArray) -> float:
        """For new `rows` on the boundary: the probability that all their events missed the fitted rows by chance.

        Just short of the boundary, the estimates still say how each level's events would be shared among its rows.
        """
        levels, rates = [], []
        for part in (self.rows[self.boundary], rows):
            distribution = self.build_clipped_distribution(part)
            log_zero = distribution.log_zero_probability
            rates.append((distribution.variance if distribution.discrete or log_zero is None else -log_zero)[0])
            levels.append(self.project_onto_unbounded(part).astype(np.float32))
        codes = np.unique(np.concatenate(levels), return_inverse=True)[1]
        new_codes, level_count = codes[-len(rows) :], int(codes.max()) + 1
        share = np.bincount(new_codes, rates[1], level_count) / np.bincount(codes, np.concatenate(rates))
        return float(level_count * np.nanmin(share ** np.bincount(new_codes, is_contradiction, level_count), initial=1))


def compute_subset_basis(rows: Rows, name: str) -> Basis:
    """A basis of the design of `name` for rows that are a subset of those it was built for."""
    return compute_basis(rows.matrices[name].join_columns(), min_norm=1e-7)


def change_bases(rows: Rows, bases: dict[str, Basis]) -> Rows:
    changed = {name: basis.transform(rows.matrices[name].join_columns()) for name, basis in bases.items()}
    return replace(rows, matrices={**rows.matrices, **changed})
