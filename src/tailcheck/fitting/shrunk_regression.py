"""Small regressions for a block of replicates, whose weak terms are shrunk to 0."""

import numpy as np

from ..models.calibration import combine_features
from ..numerics import elementary
from ..numerics.arrays import FloatArray

_SHRINKAGE = 2.0  # a term with a squared z-score below this becomes 0, as under AIC
_RIDGE = 0.01  # keeps collinear features out, such as the square of a predictor with two values
_MAX_ITERATIONS = 30


class ShrunkRegression:
    """Regressions on features of shape (replicates, features, rows), of which the first is the intercept.

    The coefficient of each feature, made orthogonal to those before it, is multiplied by max(0, 1 - 2 / z**2).
    """

    def __init__(self, features: FloatArray) -> None:
        self._features = features
        ridge = np.diag(_RIDGE * (np.arange(features.shape[1]) > 0))
        self._whitening = np.linalg.inv(np.linalg.cholesky(self._compute_gram(features) + ridge))

    def fit_linear(self, values: FloatArray) -> FloatArray:
        coefficients = self._project(values)
        return self._shrink(coefficients, values - self._predict(coefficients))

    def fit_log_linear(self, values: FloatArray) -> FloatArray:
        """By the gamma quasi-likelihood."""
        coefficients = np.zeros(self._features.shape[:2])
        coefficients[:, 0] = np.log(values.mean(axis=1))
        for _ in range(_MAX_ITERATIONS):
            residuals = values * elementary.exp(-self._predict(coefficients)) - 1
            step = self._project(residuals)
            coefficients += 0.8 * np.clip(step, -1, 1)  # damped, as the true curvature can exceed the expected one
            if not (np.abs(step) > 0.2 / np.sqrt(values.shape[1])).any():  # a tenth of a standard error
                break
        return self._shrink(coefficients, residuals)

    def _compute_gram(self, features: FloatArray) -> FloatArray:
        return np.asarray(np.vecdot(features[:, :, None], features[:, None]) / features.shape[2])

    def _project(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.matvec(self._whitening, np.vecdot(self._features, values[:, None])) / values.shape[1])

    def _predict(self, coefficients: FloatArray) -> FloatArray:
        return combine_features(self._features, np.vecmat(coefficients, self._whitening))

    def _shrink(self, coefficients: FloatArray, residuals: FloatArray) -> FloatArray:
        """The variance is the larger of the sandwich's and the usual one."""
        meat = self._compute_gram(self._features * residuals[:, None])
        sandwich = np.vecdot(self._whitening @ meat, self._whitening)
        variances = np.maximum(sandwich, meat[:, :1, 0]) / residuals.shape[1]
        factors = np.fmax(1 - _SHRINKAGE * variances / coefficients**2, 0)
        factors[:, 0] = 1
        return np.asarray(np.vecmat(coefficients * factors, self._whitening))
