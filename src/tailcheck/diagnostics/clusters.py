"""Held-out rows of one level share the error of its random effect, so their totals vary more than independent rows'."""

import numpy as np

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..numerics.arrays import FloatArray, IntArray


def compute_design_effects(scheme: BootstrapScheme, residuals: FloatArray, codes: IntArray, count: int) -> FloatArray:
    """For each of `count` totals: its cluster-robust variance over that of independent rows, and at least 1.

    `residuals` and `codes` have a value per checked row. Of several grouping factors, the largest ratio counts.
    """
    effects = np.ones(count)
    if not (isinstance(scheme, RefitBootstrap) and scheme.held_out):
        return effects
    for term in scheme.fit.spec.groups:
        cells, indices = np.unique(scheme.rows.terms[term.key][scheme.checked] * count + codes, return_inverse=True)
        squares = np.bincount(cells % count, np.bincount(indices, residuals) ** 2, count)
        cluster_counts = np.bincount(cells % count, minlength=count)
        variances = squares * cluster_counts / np.maximum(cluster_counts - 1, 1)  # the residuals are centred
        effects = np.fmax(effects, variances / np.bincount(codes, residuals**2, count))
    return effects


def compute_design_effect(scheme: BootstrapScheme, residuals: FloatArray) -> float:
    """`compute_design_effects` for the total of all checked rows."""
    return float(compute_design_effects(scheme, residuals, np.zeros(residuals.size, np.intp), 1)[0])
