"""statsmodels' `GLMGam`. It keeps its basis and its fixed `alpha`; each penalty is rotated to a ridge."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy  # imports scipy.interpolate on first use, which saves a tenth of a second
from scipy import linalg

from ..errors import InputError
from ..inputs.bindings import ColumnBindings
from ..inputs.data import Data
from ..inputs.encoders import Encoder
from ..inputs.imported_splines import ImportedSplineEncoder, SplineBasis
from ..numerics.arrays import FloatArray
from . import from_statsmodels
from .external_fit import ExternalFit, create_unsupported_error
from .statsmodels_frames import find_or_add_column, open_linear_part

_NULL_EIGENVALUE = 1e-12  # relative to the largest
_PENALTY_NOTE = (
    "The splines keep statsmodels' basis and alpha, and every replicate is refitted under them. To estimate the "
    "smoothness, fit s(x) with tailcheck."
)


def describe_fit(result: Any, x: object, y: object, bindings: ColumnBindings) -> ExternalFit:
    model = result.model
    fit_weights = getattr(model, "data_weights", 1.0) if result.method == "PIRLS" else 1.0
    if result.method == "PIRLS" and not np.all((model.var_weights == 1) & (model.freq_weights == 1)):
        raise InputError(
            "GLMGam's default fit ignores var_weights and freq_weights in its coefficients, so they are not those of "
            "the weighted model. Refit with fit(method='newton'), or pass the weights as fit(weights=...)."
        )
    ridges, rotations = [np.zeros(model.k_exog_linear)], [np.eye(model.k_exog_linear)]
    for alpha, smoother in zip(model.alpha, model.smoother.smoothers, strict=True):
        values, vectors = np.linalg.eigh(smoother.cov_der2)
        ridges.append(2 * alpha * values * (values > _NULL_EIGENVALUE * values.max()))  # against the deviance
        rotations.append(vectors)
    rotation = linalg.block_diag(*rotations)

    def open_data(model: Any, exog: FloatArray, y: FloatArray, names: list[str]) -> tuple[Encoder, Data]:
        spec, count = getattr(model, "model_spec_linear", None), model.k_exog_linear
        encoder, table = open_linear_part(model, spec, exog[:, :count], y, names[:count], ImportedSplineEncoder)
        splines = []
        for smoother, vectors in zip(model.smoother.smoothers, rotations[1:], strict=True):
            table, spline = _convert_smoother(smoother, vectors, table)
            splines.append(spline)
        encoder.add_splines(splines)
        return encoder, replace(table, matrix=exog @ rotation)

    weights = model.var_weights * fit_weights
    external_fit = from_statsmodels.describe_fit(result, x, y, bindings, open_data, weights)
    ridge = np.concatenate(ridges)
    return replace(
        external_fit,
        coefficients=external_fit.coefficients @ rotation,
        alpha=float(ridge.any()) / float(weights @ model.freq_weights),
        penalty_weights=ridge,
        penalty_note=_PENALTY_NOTE,
    )


def _convert_smoother(smoother: Any, rotation: FloatArray, table: Data) -> tuple[Data, SplineBasis]:
    """Express its basis, times `rotation`, in B-splines. New rows then need no object of statsmodels."""
    x, kind = np.asarray(smoother.x, float), type(smoother).__name__
    if kind == "UnivariateBSplines":
        knots = np.asarray(smoother.knots, float)
    elif kind == "UnivariateCubicCyclicSplines":
        knots = np.pad(np.quantile(np.unique(x), np.linspace(0, 1, smoother.df + 1)), smoother.degree, "edge")
    elif kind == "UnivariatePolynomialSmoother":
        knots = np.repeat([x.min(), x.max()], smoother.degree + 1)
    else:
        raise create_unsupported_error(f"a GLMGam with a {kind}")
    design, basis = (
        scipy.interpolate.BSpline.design_matrix(x, knots, smoother.degree).toarray(),
        smoother.basis @ rotation,
    )
    coefficients, _, rank, _ = np.linalg.lstsq(design, basis)
    if rank < design.shape[1] or np.abs(design @ coefficients - basis).max() > 1e-8 * np.abs(basis).max():
        raise create_unsupported_error(f"a GLMGam whose rows do not determine the splines in {smoother.variable_name}")

    def has_values(column: pd.Series) -> bool:
        return column.dtype.kind in "iuf" and np.array_equal(column.to_numpy(float), x)

    table, column = find_or_add_column(table, str(smoother.variable_name), x, has_values)
    return table, SplineBasis(column, knots, int(smoother.degree), coefficients)
