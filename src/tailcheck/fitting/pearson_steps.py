"""Shared steps in a negative binomial's location and its Pearson dispersion at once, in place of a nested search."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..families import DISPERSION, LOCATION
from ..families.negative_binomial import NegativeBinomialFamily
from ..models.rows import Block, Rows
from ..numerics.arrays import ignore_float_errors
from ..numerics.table import Tables
from .estimation import Result, estimate_parameters
from .fit import Fit
from .joint_likelihood import JointExpansion, create_joint_expansion
from .likelihood import Likelihood
from .shared_steps import SharedCurvature, take_shared_steps


@dataclass(frozen=True)
class PearsonSteps:
    parent: Likelihood
    expansion: JointExpansion
    joint: SharedCurvature
    location: SharedCurvature  # for the replicates that fall back on the nested search

    @ignore_float_errors
    def estimate(self, block: Block) -> Result:
        parent, start = self.parent, self.parent.base.repeat(len(block))
        theta = parent.pack(start)
        converged = take_shared_steps(self.expansion.bind(block), theta, self.joint) & self.expansion.is_accurate(theta)
        estimates = parent.unpack(theta)
        if (pending := np.flatnonzero(~converged)).size:
            others, converged[pending] = estimate_parameters(
                parent.spec, parent.rows, block.select_replicates(pending), start[pending], parent.tables, self.location
            )
            estimates = estimates.replace_replicates(pending, others)
        return estimates, converged


def create_pearson_steps(fit: Fit, tiles: list[Rows], location: SharedCurvature, tables: Tables) -> PearsonSteps | None:
    """None for any other model. `location` is the shared curvature of the location alone."""
    spec, rows = fit.spec, fit.rows
    if not (spec.family is NegativeBinomialFamily and spec.estimator == "pearson" and spec.has_family_likelihood):
        return None
    if spec.estimated != (LOCATION, DISPERSION) or DISPERSION not in spec.constants:
        return None
    parent = Likelihood(spec, rows, fit.block, fit.estimates, tables, spec.estimated, uses_pearson_equation=True)
    if location.rare_levels or rows.score_adjustments or (expansion := create_joint_expansion(parent, tiles)) is None:
        return None
    slope = spec.predictors[DISPERSION].invert_link(fit.estimates.coefficients[DISPERSION]).slope
    inverse = linalg.block_diag(location.inverse, 1 / (slope * fit.information_weights.sum()))
    joint = SharedCurvature(inverse, max(location.sensitivity, 10 / len(rows)), None, expansion)
    return PearsonSteps(parent, expansion, joint, location)
