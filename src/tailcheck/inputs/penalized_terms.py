"""The random intercepts and smooths of one formula, and the models that may have them."""

from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError, Option
from ..families import DISPERSION, LOCATION
from ..models.spec import ModelSpec
from ..models.terms import PenalizedTerm, TermDesign
from ..numerics.arrays import IntArray
from ..numerics.matrix import DesignMatrix
from .column_types import ColumnType
from .data import Data
from .groups import Grouping
from .smooths import Smooth, parse_basis_size
from .state import State
from .terms import Terms

MAX_DENSE_COEFFICIENTS = 2_000  # those of all terms but the largest grouping factor
MAX_CROSS_PRODUCTS = 50_000_000  # fixed coefficients times penalised ones


@dataclass
class PenalizedTerms:
    groups: list[Grouping] = field(default_factory=list)
    smooths: list[Smooth] = field(default_factory=list)

    @classmethod
    def from_formula(cls, terms: Terms) -> PenalizedTerms:
        smooths = [
            Smooth(factor.name, size)
            for term in terms.right
            for factor in term
            if factor.method == "python" and (size := parse_basis_size(factor.name, len(term) == 1))
        ]
        return cls([Grouping(columns) for columns in terms.groups], smooths)

    @property
    def group_columns(self) -> list[str]:
        return [name for group in self.groups for name in group.columns]

    @property
    def label_columns(self) -> list[str]:
        pairs = (pair for group in self.groups for pair in zip(group.columns, group.column_types, strict=False))
        return [name for name, column_type in pairs if column_type.kind == "label"]

    def describe(self, parameter: str) -> list[PenalizedTerm]:
        """After the first `encode`: the groups, then the smooths, as terms of `parameter`."""
        groups = [PenalizedTerm(parameter, group.label, len(group.levels), True) for group in self.groups]
        return groups + [PenalizedTerm(parameter, smooth.label, smooth.size, False) for smooth in self.smooths]

    def encode(
        self, parameter: str, data: Data, row_indices: IntArray, x: DesignMatrix, names: list[str]
    ) -> dict[str, TermDesign]:
        """The design of each term, by its key. `x` is the fixed design, and `names` are its columns."""
        designs: list[TermDesign] = [group.encode(data, row_indices) for group in self.groups]
        designs += [smooth.encode(x @ np.eye(1, len(names), names.index(smooth.label))[0]) for smooth in self.smooths]
        return {term.key: design for term, design in zip(self.describe(parameter), designs, strict=True)}

    def to_state(self) -> State:
        groups = [vars(group) | {"column_types": list(map(vars, group.column_types))} for group in self.groups]
        return {"groups": groups, "smooths": list(map(vars, self.smooths))}

    @classmethod
    def from_state(cls, state: State) -> PenalizedTerms:
        groups = [
            Grouping(**stored | {"column_types": [ColumnType(**values) for values in stored["column_types"]]})
            for stored in state.get("groups", ())
        ]
        return cls(groups, [Smooth(**stored) for stored in state.get("smooths", ())])


def validate_penalized_model(spec: ModelSpec, row_count: int, coefficient_count: int) -> None:
    """Refuse penalised terms that define no model, or that are past the limits."""
    if spec.terms and spec.estimator == "pearson":
        raise InputError(
            t"The variances of random intercepts and smooths are estimated by maximum likelihood, together with the "
            t"dispersion, so {Option('dispersion')} cannot be 'pearson'. Leave it out."
        )
    for term in spec.groups:
        if term.parameter == LOCATION and spec.has_bounded_range:
            link = next(name for name in spec.family.links if name in ("logit", "log"))
            raise InputError(
                f"Under the {spec.link_name} link, a normal effect (1 | {term.label}) can put the mean outside the "
                f"range of the {spec.family.title} family. Use the {link} link."
            )
        if term.size == row_count and (DISPERSION in spec.estimated or term.parameter != LOCATION):
            raise InputError(
                f"{term.label!r} has a level for each of the {row_count:,} rows, so the variance of (1 | {term.label}) "
                "cannot be told from that of the response. Leave the term out, or use a coarser group."
            )
    size, largest = sum(term.size for term in spec.terms), max((term.size for term in spec.groups), default=0)
    if size - largest > MAX_DENSE_COEFFICIENTS:
        raise InputError(
            f"Beside the largest group, the random intercepts and smooths have {size - largest:,} coefficients, and "
            f"the limit is {MAX_DENSE_COEFFICIENTS:,}. Merge levels, or leave a term out."
        )
    if size * coefficient_count > MAX_CROSS_PRODUCTS:
        raise InputError(
            f"The model has {coefficient_count:,} fixed and {size:,} penalised coefficients, and the limit on their "
            f"product is {MAX_CROSS_PRODUCTS:,}. Merge levels, or leave a term out."
        )
