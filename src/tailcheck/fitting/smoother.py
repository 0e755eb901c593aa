"""Hat values and effective degrees of freedom of a model with penalised terms."""

import numpy as np

from ..models.penalized_design import PenalizedDesign
from ..models.rows import Rows
from ..models.spec import Estimates, ModelSpec
from ..numerics.arrays import FloatArray
from ..numerics.matrix import solve_positive

_MIN_VARIANCE = 1e-100  # stands for 0
_CHUNK_CELLS = 2**21


class Smoother:
    """The penalised least-squares fit of one parameter's predictor, where each row has the information `weights`."""

    def __init__(self, spec: ModelSpec, rows: Rows, estimates: Estimates, parameter: str, weights: FloatArray) -> None:
        self._parameter, self._matrix, self._weights = parameter, rows.matrices[parameter], weights[None]
        self._design = design = PenalizedDesign(
            [term for term in spec.terms if term.parameter == parameter], rows.terms
        )
        variances = [max(estimates.coefficients[term.variance_key].item(), _MIN_VARIANCE) for term in design.terms]
        self._ridge = np.repeat(1 / np.array(variances), design.sizes)
        factor = design.compute_gram({(parameter, parameter): self._weights}).factorize(self._ridge[None])
        cross = design.compute_cross_products({parameter: self._weights}, self._matrix)
        self._conditional_covariance = factor.compute_selected_inverse()
        self._slopes = factor.solve(cross)[0]  # of each fixed column on the penalised ones
        information = self._matrix.gram(self._weights)[0] - self._slopes @ cross[0].T
        information.flat[:: len(information) + 1] += 1e-13 * information.max()  # a level may carry no weight
        self._fixed_covariance = solve_positive(information, np.eye(len(information)))

    def compute_effective_df(self) -> dict[str, float]:
        """By term name. A smooth's includes its linear part."""
        variances = self._conditional_covariance.get_diagonal()[0]
        variances += (self._slopes * (self._fixed_covariance @ self._slopes)).sum(axis=0)
        sums = self._design.sum_by_term(np.clip(1 - self._ridge * variances, 0, 1)).round(10)
        return {term.name: float(df) + (not term.is_group) for term, df in zip(self._design.terms, sums, strict=True)}

    def compute_leverage(self) -> FloatArray:
        name, matrix = self._parameter, self._matrix
        variances = self._design.compute_row_covariances(self._conditional_covariance)[name, name][0]
        values, vectors = np.linalg.eigh(self._fixed_covariance)
        root, step = (vectors * np.sqrt(np.maximum(values, 0))).T, max(1, _CHUNK_CELLS // matrix.rows)
        for directions in np.split(root, range(step, len(root), step)):
            unexplained = matrix.times(directions) - self._design.multiply(directions @ self._slopes)[name]
            variances += np.square(unexplained).sum(axis=0)
        return np.asarray(np.clip(self._weights[0] * variances, 0, 1))
