"""Penalised terms: blocks of coefficients that are independent normal, with a variance that is estimated.

A term's design is an array in `Rows.terms`. That of a random intercept holds each row's level code; a code past the
fitted levels is a new level. That of a smooth holds its penalised basis, with a column per coefficient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..families import LOCATION
from ..numerics.arrays import FloatArray

type TermDesign = NDArray[Any]

# In `Estimates`: the Laplace approximation of the marginal log-likelihood, minus the conditional log-likelihood.
LAPLACE_CORRECTION = "laplace_correction"


@dataclass(frozen=True)
class PenalizedTerm:
    parameter: str  # whose linear predictor it is added to
    label: str  # the grouping factor, or the smooth as the formula writes it
    size: int
    is_group: bool

    @property
    def name(self) -> str:
        """The name that users read."""
        return self.label if self.parameter == LOCATION else f"{self.parameter}: {self.label}"

    @property
    def key(self) -> str:
        """Of its design in `Rows.terms`, and of its coefficients in `Estimates`."""
        return f"{self.parameter}: {'(1 | ' + self.label + ')' if self.is_group else self.label}"

    @property
    def variance_key(self) -> str:
        return f"variance of {self.key}"

    @property
    def score_key(self) -> str:
        """Of its coefficients divided by their sampling standard deviations. They have a limit at a variance of 0."""
        return f"scores of {self.key}"

    def compute_contribution(self, design: TermDesign, coefficients: FloatArray) -> FloatArray:
        """Its part of the linear predictor, of shape (replicates, rows). A new level contributes 0."""
        if not self.is_group:
            return np.asarray(coefficients @ design.T)
        return np.hstack([coefficients, np.zeros((len(coefficients), 1))]).take(design, axis=1, mode="clip")


def list_estimate_keys(terms: Sequence[PenalizedTerm]) -> list[str]:
    """The entries that `terms` add to `Estimates`."""
    keys = [key for term in terms for key in (term.key, term.variance_key, term.score_key)]
    return [*keys, LAPLACE_CORRECTION] if terms else []
