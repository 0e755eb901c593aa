"""The validated rows that a model is fitted to or checked on."""

from dataclasses import dataclass, field

import numpy as np

from ..diagnostics.variables import Variable
from ..models.terms import TermDesign
from ..numerics.arrays import FloatArray, IntArray
from .data import Data


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows in use. A row with frequency f stands f times in every array."""

    data: Data
    positions: IntArray  # of each row in `data`
    y: FloatArray
    columns: dict[str, FloatArray]  # those of `Rows`
    unit: FloatArray | None  # counts per unit of the response as the user gave it
    variables: list[Variable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    terms: dict[str, TermDesign] = field(default_factory=dict)  # those of `Rows`
    arrays: dict[str, FloatArray] = field(default_factory=dict)  # by role: values for `data` that it has no column of

    @property
    def first_copy_indices(self) -> IntArray:
        return np.flatnonzero(np.diff(self.positions, prepend=-1))

    def get_amount_scales(self) -> dict[str, FloatArray]:
        """The response, and the totals or rates behind it, where a cap or a flat fee may show instead."""
        amounts = {"": self.y}
        if "weights" in self.columns:
            amounts["times its weight"] = self.y * self.columns["weights"]
        if "exposure" in self.columns:
            amounts["per unit of exposure"] = self.y / self.columns["exposure"]
        return amounts
