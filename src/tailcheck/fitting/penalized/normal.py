"""The marginal likelihood of a linear model with normal errors, from cross products.

The Laplace approximation is exact there, and one pass over the rows gives all that any evaluation needs. The products
are taken of the residuals at the starting point, so they do not cancel if that point is near the optimum.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...distributions.sample import Sample
from ...families import DISPERSION, LOCATION
from ...families.normal import is_linear_normal
from ...models.penalized_design import PenalizedDesign
from ...models.rows import Rows
from ...models.spec import Estimates, ModelSpec
from ...numerics.arrays import FloatArray, IntArray
from ...numerics.arrowhead import Arrowhead, ArrowheadFactor
from ...numerics.table import Tables
from .laplace import Evaluation, VarianceTerms
from .solver import LaplaceSolver


def is_quadratic(spec: ModelSpec, rows: Rows) -> bool:
    """Whether the log-likelihood is quadratic in the location, and the only other parameter is a constant scale."""
    is_normal = is_linear_normal(spec.family, spec.link_name, "weights" in rows.columns)
    return is_normal and spec.is_dispersion_separable(rows) and spec.penalty is None


@dataclass(frozen=True)
class _DesignProducts:
    """Those of the designs X and Z, with the precisions W of the rows at a dispersion of 1."""

    design: PenalizedDesign
    row_count: int
    fixed: FloatArray  # X'WX
    cross: FloatArray  # X'WZ
    penalized: Arrowhead  # Z'WZ


@dataclass(frozen=True)
class NormalObjective:
    """Evaluates as `LaplaceObjective` does, up to a constant in each replicate's value."""

    products: _DesignProducts
    units: FloatArray
    start_location: FloatArray
    start_effects: FloatArray
    # With r the residuals at the start: X'Wr, Z'Wr and r'Wr.
    fixed_sums: FloatArray
    penalized_sums: FloatArray
    square_sum: FloatArray

    def select_replicates(self, indices: IntArray) -> NormalObjective:
        names = "start_location", "start_effects", "fixed_sums", "penalized_sums", "square_sum"
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def find_mode(self, points: FloatArray, start: FloatArray, tolerance: float) -> FloatArray:
        return self.start_effects + self._solve(points)[2]

    def _solve(self, points: FloatArray) -> tuple[VarianceTerms, ArrowheadFactor, FloatArray, FloatArray]:
        """The variances, the factorised curvature in u, u's change, and Z'Wr after the location's change alone."""
        products, size = self.products, self.start_location.shape[1]
        terms, precision = VarianceTerms(products.design, self.units, points), np.exp(-points[:, size])
        factor = products.penalized.scale(precision).factorize(terms.ridge)
        sums = self.penalized_sums - (points[:, :size] - self.start_location) @ products.cross
        gradient = precision[:, None] * sums - terms.ridge * self.start_effects
        return terms, factor, factor.solve(gradient[:, None])[:, 0], sums

    def evaluate(self, points: FloatArray, effects: FloatArray, with_curvature: bool) -> Evaluation:
        products, size = self.products, self.start_location.shape[1]
        terms, factor, effect_change, sums = self._solve(points)
        log_dispersion, change = points[:, size], points[:, :size] - self.start_location
        precision, effects = np.exp(-log_dispersion), self.start_effects + effect_change
        totals, remaining = terms.ridge * effects, self.fixed_sums - change @ products.fixed
        square_sum = self.square_sum - np.vecdot(change, self.fixed_sums + remaining) - np.vecdot(effect_change, sums)
        deviance = precision * square_sum - np.vecdot(effect_change, totals)
        by_location = precision[:, None] * (remaining - effect_change @ products.cross.T)
        covariance = factor.compute_selected_inverse().get_diagonal()
        by_dispersion = (deviance - products.row_count + (1 - terms.ridge * covariance).sum(axis=1)) / 2
        by_variances, scores = terms.differentiate(effects, covariance, 0.0)
        gradient = np.column_stack([by_location, by_dispersion, by_variances])
        correction = terms.compute_correction(effects, factor)
        value = correction - (deviance + products.row_count * log_dispersion) / 2
        curvature = None
        if with_curvature:
            gram = np.empty((len(points), size + 1, size + 1))
            gram[:, :size, :size], gram[:, size, size] = precision[:, None, None] * products.fixed, deviance / 2
            gram[:, :size, size] = gram[:, size, :size] = by_location
            cross = np.concatenate([precision[:, None, None] * products.cross, totals[:, None]], axis=1)
            curvature = terms.compute_curvature(gram, cross, factor, effects)
        value = np.where(np.isfinite(value) & np.isfinite(gradient).all(axis=1), value, -np.inf)
        return Evaluation(value, correction, np.zeros(len(points)), gradient, effects, scores, curvature)


class NormalSolver(LaplaceSolver):
    """For a model that `is_quadratic`, and starts near the optima."""

    max_batch_cells = 2**20  # the cells are read only once, so they need not stay in cache

    def __init__(self, spec: ModelSpec, rows: Rows, y: FloatArray, reference: Estimates, tables: Tables) -> None:
        super().__init__(spec, rows, y, reference, tables)
        information = spec.evaluate(rows, reference | {DISPERSION: np.zeros((1, 1))}).compute_information()
        weights, matrix = np.ones((1, len(rows))) * information, rows.matrix
        cross = self.design.compute_cross_products({LOCATION: weights}, matrix)[0]
        penalized = self.design.compute_gram({(LOCATION, LOCATION): weights})
        self._products = _DesignProducts(self.design, len(rows), matrix.gram(weights)[0], cross, penalized)

    def create_objective(self, y: FloatArray, points: FloatArray, effects: FloatArray) -> NormalObjective:
        spec, rows, sample = self.likelihood.spec, self.likelihood.rows, Sample(y)
        location = points[:, self.likelihood.slices[LOCATION]]
        eta = rows.compute_linear_predictor(LOCATION, location)
        eta += self.design.multiply(effects)[LOCATION]
        cells = spec.build_likelihood(rows, {LOCATION: eta, DISPERSION: np.zeros((1, 1))})
        [scores] = cells.compute_scores(sample, [LOCATION])
        sums = rows.matrix.transposed_times(scores), self.design.multiply_transposed({LOCATION: scores})
        square_sum = cells.distribution.compute_deviance(sample).sum(axis=1)
        return NormalObjective(self._products, self.objective.units, location, effects, *sums, square_sum)
