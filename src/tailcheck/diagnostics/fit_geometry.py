"""The only module of the checks that reads a fit's design matrix, weights, covariance and penalty."""

from dataclasses import dataclass

import numpy as np

from ..fitting.fit import Fit
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray
from ..numerics.matrix import Matrix, solve_positive


@dataclass(frozen=True)
class FitGeometry:
    """The mean's predictor, linearised at the estimate."""

    matrix: Matrix
    information_weights: FloatArray
    covariance: FloatArray  # the inverse of matrix' diag(information_weights) matrix
    has_noisy_means: bool = False


def get_fit_geometry(fit: Fit) -> FitGeometry:
    return FitGeometry(fit.rows.matrix, fit.information_weights, fit.covariance, _has_noisy_means(fit))


def get_zero_geometry(fit: Fit, weights: FloatArray) -> FitGeometry:
    """The predictor of the zeros, with `weights` as each row's information."""
    matrix = fit.rows.matrices[ZERO]
    information = matrix.gram(weights[None])[0] + 1e-9 * np.eye(matrix.columns)  # a level may have no zeros
    return FitGeometry(matrix, weights, solve_positive(information, np.eye(matrix.columns)))


def has_hurdle_intercept(fit: Fit) -> bool:
    """Whether the expected number of zeros is the observed one by construction."""
    if fit.spec.zero_model != "hurdle" or fit.spec.predictors[ZERO].parameter.link != "logit":
        return False
    matrix = fit.rows.matrices[ZERO]
    return bool(np.allclose(matrix.times(matrix.solve_least_squares(np.ones((1, matrix.rows)))), 1))


def count_coefficients(fit: Fit | None) -> int:
    return 0 if fit is None else fit.rows.matrix.columns


def _has_noisy_means(fit: Fit) -> bool:
    """Whether the error of the fitted means would bias a test along them.

    Skewed errors make the residuals depend on that error. Replicates do not show it, as they are tested along the
    data's fitted means and not along their own. The bias grows with coefficients / sqrt(rows), times the root of the
    fraction of the means' variance that is error.
    """
    eta, weights = fit.rows.matrix.times(fit.estimates.location)[0], fit.information_weights
    count, variation = fit.rows.matrix.columns, weights @ (eta - np.average(eta, weights=weights)) ** 2
    return bool(count**3 > 4 * eta.size * max(variation, count))


def is_penalized(fit: Fit) -> bool:
    return fit.spec.penalty is not None
