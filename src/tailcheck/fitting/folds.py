"""Split the rows of a fit into folds, and predict each fold from the others."""

from contextlib import suppress

import numpy as np

from ..distributions import Distribution, Hurdle
from ..distributions.calibrated import Calibrated
from ..errors import FitError, InputError
from ..models.observation import remove_recording
from ..models.zeros import get_zero_mixture
from ..numerics.arrays import IntArray
from .fit import Fit
from .single import refit_without

FOLD_COUNT = 5


def assign_folds(fit: Fit, rng: np.random.Generator) -> IntArray:
    """A random fold for each row. It depends on the row's values and not on its position."""
    folds = np.empty(fit.y.size, np.intp)
    keys = np.array([*fit.rows.columns.values(), fit.eta.astype(np.float32), fit.y])
    folds[np.lexsort(keys)] = rng.permutation(fit.y.size) % min(FOLD_COUNT, fit.y.size)
    return folds


def predict_out_of_fold(fit: Fit) -> Distribution:
    """Each row's calibrated distribution from both stages fitted to the other folds.

    A row that those cannot predict, such as the only one of its level, keeps its fitted distribution.
    """
    folds, parts = assign_folds(fit, np.random.default_rng(0)), [(np.arange(fit.y.size), fit.ground_up_distribution)]
    for fold in range(FOLD_COUNT):
        with suppress(FitError, InputError):
            trained, rows, is_estimable = refit_without(fit, folds == fold)
            for term in fit.spec.groups:
                is_estimable &= rows.terms[term.key] < term.size
            if (is_known := is_estimable & trained.is_predictable(rows) & ~trained.is_on_boundary(rows)).any():
                parts.append(
                    (np.flatnonzero(folds == fold)[is_known], trained.predict(remove_recording(rows[is_known])))
                )
    wrap_distribution = fit.spec.observation.wrap_distribution
    if fit.spec.zero_model is None:
        return wrap_distribution(Calibrated.from_parts(fit.y.size, parts), fit.rows)
    mixtures, weights = [(indices, get_zero_mixture(part)) for indices, part in parts], np.empty((2, fit.y.size))
    for indices, mixture in mixtures:
        weights[0, indices], weights[1, indices] = mixture.zero_weight, mixture.component_weight
    amounts = Calibrated.from_parts(fit.y.size, [(indices, mixture.component) for indices, mixture in mixtures])
    return Hurdle.from_weights(weights[0], weights[1], wrap_distribution(amounts, fit.rows))
