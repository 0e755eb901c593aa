"""The gradient of replicates from polynomial patches of their cells' scores, which are fitted once for each block.

An iteration then evaluates no tail and no special function. It applies where the location has a design, the family's
other parameters are constants, and the cells share few patches: see `patch_terms.py`.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from ..distributions.sample import Sample
from ..distributions.zero_cells import fill_cells, split_zeros
from ..families import LOCATION
from ..families.joint_forms import LogitForm
from ..families.tweedie import POWER
from ..models.links import Logit
from ..models.observation import has_recording
from ..models.rows import Block, Rows
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, IntArray, SingleArray, allocate_aligned
from ..numerics.matrix import Matrix
from ..numerics.patch_layout import CellTile, create_layout
from ..numerics.patches import NodeCache, Patches, PatchFunction, evaluate_once, fit_patches
from .ground_up_density import DensityGradient, GroundUpDensity, create_ground_up_density
from .joint_likelihood import JointExpansion, JointLikelihood
from .likelihood import Likelihood
from .local_likelihood import DISTANCE_NOISE, MAX_COLUMN_CHANGE, BaseExpansion, BaseLikelihood
from .patch_terms import LimitTerm, Term, create_terms

_ERROR_MULTIPLE = 4.5  # the patches cover changes of this many standard errors
_WIDTH = 1.2  # of a patch, in changes of the linear predictor over which a score is smooth
_MAX_REACH = 3
_POWER_RANGE_SHARE, _MIN_POWER_ERROR_MULTIPLE = 0.62, 1.5
_MIN_EXACT_ROWS, _MIN_RECORDED_ROWS, _MAX_CONSTANT_COUNT = 1200, 120, 2
_SPAN_ROWS, _CHUNK_CELLS = 8192, 2**17
_MAX_LOG_ODDS = 30.0
_OUTSIDE_GRADIENT = 1e60  # stops the shared steps, so that the general path takes over


class _Span(NamedTuple):
    """Rows that are evaluated together. They are many more than a tile's, so that folding the patches pays."""

    rows: slice
    matrices: dict[str, Matrix]
    zero_form: LogitForm | None


@dataclass(frozen=True)
class PatchExpansion(BaseExpansion):
    parent: Likelihood
    terms: list[Term]
    reach: int  # the largest change of a linear predictor, in patch widths
    constant_ranges: FloatArray  # the centres and the radii of the free constants
    score_scales: FloatArray  # of the location and of each free constant
    spans: list[_Span]
    density: GroundUpDensity | None
    fallback: JointExpansion | None  # for a block whose cells share too few patches
    node_scores: dict[type[Term], NodeCache] = field(default_factory=dict)

    def bind(self, block: Block) -> PatchLikelihood | JointLikelihood | None:
        polynomials, residuals = [], []
        for term in self.terms:
            if (patches := self._fit_patches(term, block)) is None:
                return self.fallback.bind(block) if self.fallback else None
            polynomials.append(patches)
        if self.spec.zero_model:
            is_zero = np.hstack([sample.is_zero for sample in block.samples])
            marks = np.array([0, np.nan], np.float32)
            residuals = [marks.take(is_zero[:, span.rows].view(np.uint8)) for span in self.spans]
        density = self.density.bind(block) if self.density else None
        return PatchLikelihood(self, residuals, polynomials, density, np.arange(len(block)))

    def _fit_patches(self, term: Term, block: Block) -> Patches | None:
        row_count, tiles = (
            len(self.parent.rows),
            [self._locate_cells(term, sample, tile.span) for tile, sample in block],
        )
        if (layout := create_layout(tiles, self.reach, len(block) * row_count)) is None:
            return None
        compute_scores: PatchFunction = partial(self._compute_node_scores, term)
        if self.score_scales.size > 2:  # two constants need so many nodes that the blocks share them
            compute_scores = partial(evaluate_once, compute_scores, self.node_scores.setdefault(type(term), {}))
        return fit_patches(
            compute_scores, layout, self.score_scales, self._count_affordable_nodes(len(block)) * row_count
        )

    def _count_affordable_nodes(self, replicate_count: int) -> float:
        """For each row: the number of nodes beyond which the general path is quicker.

        That path evaluates each cell about five times, and the patches each node once. But each iteration folds their
        coefficients for each replicate, which competes with general scores. Those cost most with an estimated power.
        """
        if POWER in self.parent.free:
            return min(4 * replicate_count, 2500)
        foldable_count = 165 if self.spec.has_family_likelihood else 550
        return min(1.5 * replicate_count, foldable_count / (1 if self.score_scales.size < 3 else 2))

    def _locate_cells(self, term: Term, sample: Sample, span: slice) -> CellTile:
        if not self.spec.zero_model:
            return term.locate_cells(sample, span)
        is_zero, positives = split_zeros(sample, self.spec.family.discrete)
        cells = term.locate_cells(positives, span)
        return cells._replace(series=fill_cells(np.broadcast_to(cells.series, is_zero.shape).copy(), is_zero, np.nan))

    def _compute_node_scores(
        self, term: Term, series: IntArray, coordinates: FloatArray, points: FloatArray
    ) -> FloatArray:
        spec, names = self.spec, [name for name in self.parent.free if name != ZERO]
        constants, node_count = self.constant_ranges[0] + self.constant_ranges[1] * points, coordinates.shape[1]
        etas = {name: self.parent.base.coefficients[name] for name in spec.constants}
        etas |= {name: constants[:, [k]] for k, name in enumerate(names[1:])}
        etas[LOCATION] = np.tile(term.width * coordinates.ravel(), (len(points), 1))
        y, columns, sign, excludes_density = term.describe_series(series.repeat(node_count))
        rows, values, tables, y = (
            Rows({}, columns),
            spec.evaluate_links(etas),
            self.parent.tables,
            np.tile(y, (len(points), 1)),
        )
        scores = np.stack(spec.build_component_likelihood(rows, values, tables).compute_scores(Sample(y), names))
        if excludes_density:
            scores -= spec.build_family(rows, values, tables).compute_scores(
                Sample(y + columns.get("origin", 0.0)), names
            )
        return sign * scores.reshape(len(names), len(points), *coordinates.shape)


def _may_use_patches(likelihood: Likelihood, fallback: JointExpansion | None) -> bool:
    spec, rows = likelihood.spec, likelihood.rows
    is_recorded = has_recording(rows.columns)
    if len(rows) < (_MIN_RECORDED_ROWS if is_recorded else _MIN_EXACT_ROWS * (2 if fallback else 1)):
        return False
    if spec.has_family_likelihood and not likelihood.free[1:]:  # the scores of a location alone are cheap
        return False
    if fallback and not (spec.zero_model and spec.family.discrete and spec.constants):  # the others are as quick
        return False
    if spec.zero_model and (spec.zero_model != "hurdle" or spec.predictors[ZERO].link is not Logit):
        return False
    if likelihood.bounds.shape[1] > _MAX_CONSTANT_COUNT:
        return False
    return spec.penalty is None and not spec.has_bounded_range and set(rows.matrices) <= {LOCATION, ZERO}


def create_patch_expansion(
    likelihood: Likelihood,
    inverse: FloatArray,
    information_weights: FloatArray,
    tiles: list[Rows],
    fallback: JointExpansion | None,
) -> PatchExpansion | None:
    """Around the `base` of `likelihood`, which has the `inverse` curvature. None if patches do not apply."""
    if not _may_use_patches(likelihood, fallback):
        return None
    spec, rows, slices = likelihood.spec, likelihood.rows, likelihood.slices
    etas, first = spec.compute_linear_predictors(rows, likelihood.base), len(inverse) - likelihood.bounds.shape[1]
    information = spec.build_family(rows, spec.evaluate_links(etas)).compute_information()
    unit = float(np.minimum(np.quantile(information, 0.9) ** -0.5, np.inf if spec.link_name == "identity" else 1.0))
    variance = rows.matrix.quadratic_forms(inverse[slices[LOCATION], slices[LOCATION]]).max()
    reach, errors = _ERROR_MULTIPLE * np.sqrt(variance) / (_WIDTH * unit), np.sqrt(np.diag(inverse)[first:])
    if not np.isfinite([reach, *errors]).all() or np.any(np.abs(etas.get(ZERO, 0)) > _MAX_LOG_ODDS):
        return None
    terms, density = create_terms(spec, rows.columns, etas[LOCATION][0], _WIDTH * unit), None
    if isinstance(terms[0], LimitTerm):
        density = create_ground_up_density(likelihood, np.broadcast_to(information, (1, len(rows)))[0], tiles)
        if density is None:
            return None
    centre = likelihood.pack(likelihood.base)[0]
    max_changes, matrices = np.full(centre.size, np.inf), {name: m.to_single() for name, m in rows.matrices.items()}
    max_changes[first:] = _ERROR_MULTIPLE * errors
    for name, matrix in matrices.items():
        limit = MAX_COLUMN_CHANGE * (unit if spec.link_name == "identity" and name == LOCATION else 1.0)
        max_changes[slices[name]][: matrix.split] = limit / matrix.compute_column_maxima()
    if POWER in slices:  # the scores are singular at the powers 1 and 2
        index = slices[POWER].start
        max_changes[index] = min(
            max_changes[index], _POWER_RANGE_SHARE * min(centre[index] - 1, abs(2 - centre[index]))
        )
        if max_changes[index] < _MIN_POWER_ERROR_MULTIPLE * errors[index - first]:
            return None
    low, high = (np.clip(centre[first:] + sign * max_changes[first:], *likelihood.bounds) for sign in (-1, 1))

    def create_span(span: slice) -> _Span:
        zero_form = LogitForm(np.exp(etas[ZERO][0, span]).astype(np.float32)) if spec.zero_model else None
        return _Span(span, {name: matrix[span] for name, matrix in matrices.items()}, zero_form)

    return PatchExpansion(
        spec, centre, max_changes, likelihood, terms, min(math.ceil(reach), _MAX_REACH),
        constant_ranges=np.array([high + low, high - low]) / 2,
        score_scales=np.array([np.sqrt(np.mean(information_weights)), *(1 / (errors * np.sqrt(len(rows))))]),
        spans=[create_span(slice(start, start + _SPAN_ROWS)) for start in range(0, len(rows), _SPAN_ROWS)],
        density=density,
        fallback=fallback,
    )  # fmt: skip


@dataclass(frozen=True)
class PatchLikelihood(BaseLikelihood[PatchExpansion]):
    """The residuals are by span, and only mark the zeros of a hurdle."""

    polynomials: list[Patches]  # by term
    density: DensityGradient | None
    indices: IntArray  # of the selected replicates in the block

    max_active_share = 1.0

    @property
    def bounds(self) -> FloatArray:  # type: ignore[override]
        return self.expansion.parent.bounds

    @property
    def min_distance(self) -> float:
        # The cells of a patch share the rounding errors of its coefficients, so those add up.
        return DISTANCE_NOISE * (self.expansion.centre.size + 10 + len(self.expansion.parent.rows) / 50)

    def select_replicates(self, indices: IntArray) -> Self:
        return replace(self, indices=self.indices[indices])

    def compute_gradient(self, theta: FloatArray, visit: object, is_shared_point: bool) -> FloatArray:
        expansion, parent, (centres, radii) = self.expansion, self.expansion.parent, self.expansion.constant_ranges
        constants = (theta[:, theta.shape[1] - centres.size :] - centres) / radii
        terms = [patches.evaluate_terms(constants) for patches in self.polynomials]
        changes = {name: (theta - expansion.centre)[:, parent.slices[name]] for name in parent.rows.matrices}
        changes[LOCATION] /= expansion.terms[0].width
        totals = {name: np.zeros(values.shape) for name, values in changes.items()}
        sums = np.zeros((len(theta), 1 + centres.size))
        size = max(min(len(parent.rows), _SPAN_ROWS), sum(patches.size for patches in self.polynomials) // 2)
        step = max(_CHUNK_CELLS // size // 4, 1) * 4  # products take four replicates at a time
        for chunk in (slice(start, start + step) for start in range(0, len(theta), step)):
            folded = [patches.fold_terms(part[chunk]) for patches, part in zip(self.polynomials, terms, strict=True)]
            for k, (rows, matrices, zero_form) in enumerate(expansion.spans):
                etas = {name: cast(SingleArray, m.times(changes[name][chunk])) for name, m in matrices.items()}
                scores = {LOCATION: allocate_aligned(etas[LOCATION].shape, np.float32, zeroed=True)}
                for patches, values in zip(self.polynomials, folded, strict=True):
                    patches.add_outputs(
                        values, self.indices[chunk], rows.start, etas[LOCATION], scores[LOCATION], sums[chunk]
                    )
                if zero_form:
                    scores[ZERO] = zero_form.compute_scores(self.residuals[k][self.indices[chunk]], [etas[ZERO]])[0]
                for name, score in scores.items():
                    matrices[name].add_transposed(cast(FloatArray, score), totals[name][chunk])
        gradient = np.hstack([*(totals[name] for name in parent.free if name in totals), sums[:, 1:]])
        if self.density:
            gradient += self.density.compute(theta, self.indices)
        gradient[sums[:, 0] > 0] = _OUTSIDE_GRADIENT
        return gradient if parent.adjustment is None else gradient + parent.adjustment
