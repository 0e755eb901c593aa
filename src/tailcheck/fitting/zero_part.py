"""What a model of the zeros leaves undetermined: probabilities of 0 or 1, and amounts of levels that have none."""

import numpy as np

from ..families import LOCATION
from ..models.basis import find_null_direction
from ..models.fitted import DEGENERATE_TOLERANCE, FittedModel, find_degenerate_cells
from ..models.rows import Rows
from ..models.spec import Estimates, ModelSpec
from ..models.zeros import ZERO, get_zero_mixture
from ..numerics.arrays import BoolArray, FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive

# Added to the curvature of each design, relative to its largest, because a level can leave it singular.
SOLVER_DAMPING = 1e-13
HOLDING_DAMPING = 1e-9  # enough to hold a coefficient that is on its way to infinity where it is

_NULL_EIGENVALUE = 1e-10


@ignore_float_errors
def find_saturated_rows(spec: ModelSpec, rows: Rows, estimates: Estimates) -> BoolArray:
    """The rows whose zero parameter is 0 or 1, but for `DEGENERATE_TOLERANCE`."""
    link = spec.predictors[ZERO].invert_link(spec.compute_linear_predictor(ZERO, rows, estimates))
    return np.asarray(np.minimum(link.value, link.complement)[0] < DEGENERATE_TOLERANCE)


@ignore_float_errors
def find_informative_rows(model: FittedModel, rows: Rows, y: FloatArray) -> dict[str, BoolArray]:
    """For each design, the rows that say something about its coefficients."""
    spec, mixture = model.spec, get_zero_mixture(model.build_clipped_distribution(rows))
    has_amount = y > 0 if spec.zero_model == "hurdle" else mixture.component_weight[0] > DEGENERATE_TOLERANCE
    has_amount = has_amount & ~find_degenerate_cells(mixture.component)[0]
    is_uncertain = ~find_saturated_rows(spec, rows, model.estimates) & ~find_degenerate_cells(mixture)[0]
    return {name: is_uncertain if name == ZERO else has_amount for name in rows.matrices}


def find_unbounded_direction(model: FittedModel, rows: Rows, y: FloatArray) -> FloatArray | None:
    """`FittedModel.unbounded_direction` for a model of the zeros."""
    if not (is_certain := model.find_degenerate_rows(rows) & (y == 0)).any():
        return None
    location, zero = (find_null_direction(rows.matrices[name], ~is_certain) for name in (LOCATION, ZERO))
    if zero is None:  # a numeric predictor separates these rows, and takes the others to a probability of 0
        is_saturated = find_saturated_rows(model.spec, rows, model.estimates)
        zero = find_null_direction(rows.matrices[ZERO], ~is_certain & ~is_saturated)
    if location is None and zero is None:
        return None
    return np.hstack(
        [
            np.zeros((1, rows.matrices[name].columns)) if direction is None else direction
            for name, direction in ((LOCATION, location), (ZERO, zero))
        ]
    )


def impute_unobserved_amounts(rows: Rows, y: FloatArray, estimates: Estimates) -> Estimates:
    """Choose the coefficients that no positive row determines so that their rows are nearest the average one."""
    is_positive = y > 0
    for name, matrix in rows.matrices.items():
        if name == ZERO or find_null_direction(matrix, is_positive) is None:
            continue
        values, vectors = np.linalg.eigh(matrix.gram(is_positive[None].astype(float))[0])
        null_space, eta = vectors[:, values < _NULL_EIGENVALUE], matrix.times(estimates.coefficients[name])
        gram = null_space.T @ matrix.gram(np.ones((1, len(rows))))[0] @ null_space
        target = matrix.transposed_times(eta[0, is_positive].mean() - eta) @ null_space
        estimates |= {name: estimates.coefficients[name] + (null_space @ solve_positive(gram, target.T)).T}
    return estimates


@ignore_float_errors
def compute_amount_information(spec: ModelSpec, rows: Rows, y: FloatArray, estimates: Estimates) -> FloatArray:
    """Each row's information about the location of a hurdle's positive part. A zero has none."""
    etas = spec.compute_linear_predictors(rows, estimates)
    information = spec.build_component_likelihood(rows, spec.evaluate_links(etas)).compute_information()
    return np.nan_to_num(np.where(y[None] > 0, information, 0.0), posinf=0)[0, :]


@ignore_float_errors
def compute_amount_leverage(spec: ModelSpec, rows: Rows, y: FloatArray, estimates: Estimates) -> FloatArray:
    """The hat values of a hurdle's positive rows among themselves. A zero has none."""
    weights = compute_amount_information(spec, rows, y, estimates)[None]
    gram = rows.matrix.gram(weights)[0]
    gram.flat[:: len(gram) + 1] += SOLVER_DAMPING * gram.max()
    variances = rows.matrix.quadratic_forms(solve_positive(gram, np.eye(len(gram))))
    return np.asarray(np.clip(weights[0] * variances, 0, 1))
