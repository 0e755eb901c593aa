"""The gradient of replicates near their parent's estimate, in single precision: see `families/local_form.py`."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Self, cast

import numpy as np

from ..distributions import Distribution
from ..distributions.power_variance import PowerVariance
from ..families import DISPERSION, LOCATION
from ..families.local_form import NO_LEVELS, LocalForm
from ..models.rows import Block, Rows
from ..models.spec import Estimates, ModelSpec
from ..numerics.arrays import BoolArray, FloatArray, IntArray, SingleArray, as_kernel_array
from ..numerics.jit import get_row, keep_scalar, kernel
from ..numerics.table import Tables
from .rare_levels import LevelSums

MAX_COLUMN_CHANGE = 2.5  # of a linear predictor through one dense column; larger ones cancel between the columns
_MAX_INFORMATION = 1e15
# With so many rows for each coefficient, a replicate is near its maximum after so many steps.
_MIN_ANCHORED_ROWS, _ANCHOR_PASS = 200, 2
_DEVIANCE_ACCURACY = 2e-8
# Where no row has more leverage than this, a plain model's errors stay under a third of their bound.
_MAX_LOW_SENSITIVITY = 0.03
DISTANCE_NOISE = 3e-14  # that rounding adds to g' H^-1 g, for each coefficient


@dataclass(frozen=True)
class BaseExpansion:
    """What the blocks of one fit share."""

    spec: ModelSpec
    centre: FloatArray  # the parent's coefficients
    max_changes: FloatArray  # of the leading coefficients

    def is_accurate(self, theta: FloatArray) -> BoolArray:
        """Which rows of `theta` are within `max_changes` of `centre`."""
        is_small = np.empty(len(theta), bool)
        _find_small_changes(theta, self.centre, self.max_changes, is_small)
        return is_small


@dataclass(frozen=True)
class BaseLikelihood[E: BaseExpansion]:
    """An expansion with the residuals of one block."""

    expansion: E
    residuals: list[SingleArray]  # by tile

    bounds = np.empty((2, 0))
    max_active_share = 0.8

    @property
    def spec(self) -> ModelSpec:
        return self.expansion.spec

    def adjust_sensitivity(self, sensitivity: float) -> float:
        return sensitivity

    def select_replicates(self, indices: IntArray) -> Self:
        return replace(self, residuals=[residuals[indices] for residuals in self.residuals])


@dataclass(frozen=True)
class Expansion(BaseExpansion):
    forms: dict[int, LocalForm]  # by the first row of their tile
    has_anchors: bool

    def build_distribution(self, tile: Rows, estimates: Estimates, tables: Tables) -> Distribution:
        """That of refits to compact samples."""
        if not self.is_accurate(estimates.location).all():
            return self.spec.build_distribution(tile, estimates, tables)
        form = self.forms[tile.span.start]
        parent = self.spec.build_likelihood(tile, estimates.coefficients | {LOCATION: form.centre[None]}, tables)
        assert isinstance(parent.distribution, PowerVariance)
        change = form.matrix.times(estimates.location - self.centre)
        return parent.distribution.shift_log_mean(cast(SingleArray, change))

    def bind(self, block: Block) -> LocalLikelihood:
        pairs = zip(self.forms.values(), block.samples, strict=True)
        residuals = [form.compute_residuals(sample) for form, sample in pairs]
        anchors = _Anchors(len(block), self.centre.size) if self.has_anchors else None
        return LocalLikelihood(self, residuals, np.arange(len(block)), anchors)


def create_expansion(
    spec: ModelSpec, rows: Rows, estimates: Estimates, information: FloatArray, tiles: list[Rows]
) -> Expansion | None:
    """For a model whose location is fitted on its own. None if it has no local form that is accurate."""
    if not spec.has_family_likelihood or spec.penalty is not None or not spec.link.is_log:
        return None
    family = spec.build_family(rows, spec.evaluate_links(spec.compute_linear_predictors(rows, estimates)))
    if (power := family.get_variance_power()) is None or not information.max() < _MAX_INFORMATION:
        return None
    # The deviance of a narrow distribution is a difference of nearly equal terms.
    if power != 1 and information.mean() > len(rows) * (power - 1) ** 2:
        return None
    centre = family.distribution.mean if power == 1 else family.values[LOCATION].log
    centre, matrix = as_kernel_array(centre).reshape(-1), rows.matrix.to_single()
    forms = {
        span.start: LocalForm(matrix[span], centre[span], information[span].astype(np.float32), power)
        for span in (tile.span for tile in tiles)
    }
    needs_deviance = power != 1 and DISPERSION in spec.constants and spec.estimator != "pearson"
    has_anchors = needs_deviance and len(rows) >= _MIN_ANCHORED_ROWS * matrix.columns
    max_changes = MAX_COLUMN_CHANGE / matrix.compute_column_maxima()
    return Expansion(spec, estimates.location[0].copy(), max_changes, forms, has_anchors)


@dataclass(frozen=True)
class LocalLikelihood(BaseLikelihood[Expansion]):
    indices: IntArray  # of the selected replicates among the residuals
    anchors: _Anchors | None  # of all replicates

    max_active_share = 1.0

    @property
    def min_distance(self) -> float:
        return DISTANCE_NOISE * self.expansion.centre.size

    def adjust_sensitivity(self, sensitivity: float) -> float:
        return sensitivity / 9 if sensitivity < _MAX_LOW_SENSITIVITY else sensitivity

    def select_replicates(self, indices: IntArray) -> Self:
        return type(self)(self.expansion, self.residuals, self.indices[indices], self.anchors)

    def compute_gradient(self, theta: FloatArray, visit: LevelSums | None, is_shared_point: bool) -> FloatArray:
        total, changes, anchors = np.zeros(theta.shape), theta - self.expansion.centre, self.anchors
        is_anchored = anchors is not None and next(anchors.passes) == _ANCHOR_PASS and visit is None
        deviances = np.zeros(len(theta) * is_anchored)
        for (first_row, form), residuals in zip(self.expansion.forms.items(), self.residuals, strict=True):
            levels = visit.get_tile_totals(first_row) if visit else NO_LEVELS
            form.add_gradients(residuals, self.indices, changes, total, deviances, levels)
        if anchors is not None and is_anchored:
            anchors.points[self.indices], anchors.gradients[self.indices] = theta, total
            anchors.deviances[self.indices] = deviances
        return total

    def sum_deviance(self, theta: FloatArray) -> FloatArray:
        """At the parent's dispersion, for the maximisers `theta` of all replicates."""
        result = np.full(len(theta), np.nan)
        if self.anchors is not None:
            result = self.anchors.extrapolate_deviances(theta, self.expansion.max_changes)
        if (pending := np.isnan(result).nonzero()[0]).size:
            changes, deviances = theta[pending] - self.expansion.centre, np.zeros(pending.size)
            for form, residuals in zip(self.expansion.forms.values(), self.residuals, strict=True):
                form.add_gradients(residuals, pending, changes, np.empty((0, 0)), deviances)
            result[pending] = deviances
        return result


class _Anchors:
    """Each replicate's deviance and gradient at an iterate near its maximum. They save a pass at the maximum."""

    def __init__(self, replicate_count: int, column_count: int) -> None:
        self.passes = count()
        self.points, self.gradients = np.zeros((2, replicate_count, column_count))
        self.deviances = np.full(replicate_count, np.nan)

    def extrapolate_deviances(self, maximisers: FloatArray, max_changes: FloatArray) -> FloatArray:
        """By the trapezoid rule, whose relative error is below the change of a log mean. NaN where that matters."""
        moves, split = maximisers - self.points, max_changes.size
        decreases, sizes = np.vecdot(self.gradients, moves), np.abs(moves)
        max_moves = sizes[:, :split] @ (MAX_COLUMN_CHANGE / max_changes) + sizes[:, split:].sum(axis=1)
        is_accurate = np.abs(decreases) * max_moves < _DEVIANCE_ACCURACY * self.deviances
        return np.where(is_accurate, self.deviances - decreases, np.nan)


@kernel
def _find_small_changes(theta: FloatArray, centre: FloatArray, max_changes: FloatArray, out: BoolArray) -> None:
    for b in range(len(theta)):
        is_small, point = True, get_row(theta, b, 0)
        for j in range(max_changes.size):
            is_small &= abs(point[j] - centre[j]) < max_changes[j]
            keep_scalar()
        out[b] = is_small
