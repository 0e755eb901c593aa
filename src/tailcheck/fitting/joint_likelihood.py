"""The gradient of replicates in several predictors, in single precision: see `families/joint_forms.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..distributions.sample import Sample
from ..distributions.zero_cells import split_zeros
from ..families import DISPERSION, LOCATION, Family
from ..families.binomial import BinomialFamily
from ..families.binomial_form import BinomialForm
from ..families.joint_forms import (
    ConstantScaleForm,
    JointForm,
    LogitForm,
    PositivePoissonForm,
    ScaleForm,
    compute_residuals,
)
from ..families.negative_binomial import NegativeBinomialFamily
from ..families.negative_binomial_forms import (
    ConstantNegativeBinomialForm,
    NegativeBinomialForm,
    PearsonForm,
    compute_pearson_corrections,
)
from ..families.normal import is_linear_normal
from ..families.tweedie import SeriesQuadrature, TweedieFamily
from ..families.tweedie_form import PositiveTweedieForm
from ..models.links import Logit
from ..models.observation import has_recording
from ..models.rows import Block, Rows
from ..models.spec import ModelSpec
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, IntArray, SingleArray, as_kernel_array
from ..numerics.matrix import Matrix
from .likelihood import Likelihood
from .local_likelihood import DISTANCE_NOISE, MAX_COLUMN_CHANGE, BaseExpansion, BaseLikelihood

_MIN_VALUE, _MAX_VALUE = 1e-15, 1e15  # of what a form holds for a row, far inside the range of a single
_MAX_SHAPE = 1e3  # the deviance of a narrower distribution is a difference of nearly equal terms
_MIN_EXCESS_VARIANCE = 0.05  # of a negative binomial, over its mean; below it the dispersion's score cancels


@dataclass(frozen=True)
class _Tile:
    centre: FloatArray  # what the residuals subtract
    matrices: dict[str, Matrix]  # a constant has one only if its form needs a change for each cell
    forms: dict[tuple[str, ...], JointForm]  # by the parameters whose scores they give


@dataclass(frozen=True)
class JointExpansion(BaseExpansion):
    slices: dict[str, slice]
    adjustment: FloatArray | None
    is_log_scale: bool  # of the residuals
    tiles: list[_Tile]
    tweedie: TweedieFamily | None = None  # at the parent's estimate, if its series adds to the dispersion's score

    def bind(self, block: Block) -> JointLikelihood:
        pairs = zip(self.tiles, block.samples, strict=True)
        series = self.tweedie.build_series_quadrature(block.samples) if self.tweedie else None
        return JointLikelihood(self, [self._compute_residuals(sample, tile.centre) for tile, sample in pairs], series)

    def _compute_residuals(self, sample: Sample, centre: FloatArray) -> SingleArray:
        is_zero = None
        if self.spec.zero_model:
            is_zero, sample = split_zeros(sample, self.spec.family.discrete)
        return compute_residuals(sample.log if self.is_log_scale else sample.y, centre, is_zero)


@dataclass(frozen=True)
class _FamilyForms:
    """How to build the family's form on some rows."""

    create_form: Callable[[slice], JointForm]
    centre: FloatArray
    location_unit: float = 1.0  # of a change in the location's linear predictor
    max_constant_change: float | None = None  # if the form takes one change of the dispersion per replicate


def _as_singles(values: FloatArray, row_count: int) -> SingleArray | None:
    """One value per row, or None if any is out of range."""
    values = as_kernel_array(values, (1, row_count))[0]
    return values.astype(np.float32) if values.min() > _MIN_VALUE and values.max() < _MAX_VALUE else None


def _choose_scale_forms(spec: ModelSpec, rows: Rows, family: Family, power: int) -> _FamilyForms | None:
    information, centre = _as_singles(family.compute_information(), len(rows)), family.values[LOCATION].eta[0]
    if information is None or (power and information.max() > _MAX_SHAPE):
        return None
    unit = 1.0 if power else float(information.mean()) ** -0.5
    if DISPERSION not in spec.constants or power == 3 or (power == 2 and np.ptp(information) > 0):
        return _FamilyForms(lambda span: ScaleForm(information[span], power), centre, unit)
    shape = float(information[0]) if power else None
    return _FamilyForms(lambda span: ConstantScaleForm(information[span], shape), centre, unit, MAX_COLUMN_CHANGE)


def _choose_negative_binomial_forms(likelihood: Likelihood, family: NegativeBinomialFamily) -> _FamilyForms | None:
    spec, rows = likelihood.spec, likelihood.rows
    distribution, centre, is_truncated = family.distribution, np.zeros(len(rows)), not spec.observation.is_exact
    means, sizes = (_as_singles(values, len(rows)) for values in (distribution.mean, 1 / distribution.dispersion))
    if means is None or sizes is None or sizes.max() > _MAX_SHAPE or np.mean(means / sizes) < _MIN_EXCESS_VARIANCE:
        return None
    if DISPERSION not in spec.constants:
        return _FamilyForms(lambda span: NegativeBinomialForm(means[span], sizes[span], is_truncated), centre)
    has_weights = "weights" in rows.columns
    eta, shift = family.values[DISPERSION].eta.item(), spec.predictors[DISPERSION].shift
    max_change = min(0.75 * eta, MAX_COLUMN_CHANGE)  # away from the bound at 0
    if likelihood.uses_pearson_equation:
        inverse_weights = (1 / rows.columns.get("weights", np.ones(len(rows)))).astype(np.float32)
        corrections = compute_pearson_corrections(rows.matrix, distribution.mean, distribution.dispersion)
        share = spec.residual_degrees / len(rows)
        return _FamilyForms(
            lambda span: PearsonForm(means[span], inverse_weights[span], corrections[span], eta, shift, share),
            centre,
            1.0,
            max_change,
        )

    def create_form(span: slice) -> JointForm:
        return ConstantNegativeBinomialForm(means[span], eta, shift, is_truncated, sizes[span] if has_weights else None)

    return _FamilyForms(create_form, centre, 1.0, max_change)


def _choose_positive_tweedie_forms(spec: ModelSpec, rows: Rows, family: Family, power: float) -> _FamilyForms | None:
    information, centre = _as_singles(family.compute_information(), len(rows)), family.values[LOCATION].eta[0]
    if information is None or information.max() > _MAX_SHAPE * (power - 1) ** 2 or DISPERSION not in spec.constants:
        return None
    return _FamilyForms(
        lambda span: PositiveTweedieForm(information[span], power), centre, max_constant_change=MAX_COLUMN_CHANGE
    )


def _choose_binomial_forms(rows: Rows, family: BinomialFamily) -> _FamilyForms | None:
    distribution = family.distribution
    rare = np.minimum(distribution.probability, distribution.failure)
    probabilities, means = _as_singles(rare, len(rows)), _as_singles(rare * distribution.trials, len(rows))
    if probabilities is None or means is None:
        return None
    signs = np.where(distribution.probability[0] <= distribution.failure[0], 1, -1).astype(np.float32)
    return _FamilyForms(lambda span: BinomialForm(signs[span], probabilities[span], means[span]), distribution.mean[0])


def _choose_family_forms(likelihood: Likelihood, family: Family) -> _FamilyForms | None:
    spec, rows = likelihood.spec, likelihood.rows
    if not likelihood.free[1:]:
        is_logistic = spec.has_family_likelihood and spec.link is Logit
        return _choose_binomial_forms(rows, family) if is_logistic and isinstance(family, BinomialFamily) else None
    power, names = family.get_variance_power(), set(spec.estimated) - {ZERO}
    if spec.link.is_log and power == 1 and family.discrete:  # only a hurdle gives it a second predictor
        means = _as_singles(family.distribution.mean, len(rows))
        centre = family.distribution.mean[0]
        return None if means is None else _FamilyForms(lambda span: PositivePoissonForm(means[span]), centre)
    if names != {LOCATION, DISPERSION}:
        return None
    if is_linear_normal(spec.family, spec.link_name, "weights" in rows.columns):
        return None if "size" in rows.columns else _choose_scale_forms(spec, rows, family, 0)
    if spec.link.is_log and isinstance(family, NegativeBinomialFamily):
        return _choose_negative_binomial_forms(likelihood, family)
    if power is not None and 1 < power < 2 and not spec.observation.is_exact:
        return _choose_positive_tweedie_forms(spec, rows, family, power)
    return _choose_scale_forms(spec, rows, family, int(power)) if power in (2, 3) else None


def create_joint_expansion(likelihood: Likelihood, tiles: list[Rows]) -> JointExpansion | None:
    """Around the `base` of `likelihood`. None if the model has no joint forms that are accurate."""
    spec, rows, slices = likelihood.spec, likelihood.rows, likelihood.slices
    if spec.penalty is not None or has_recording(rows.columns):
        return None
    if spec.zero_model and (spec.zero_model != "hurdle" or spec.predictors[ZERO].link is not Logit):
        return None
    etas = spec.compute_linear_predictors(rows, likelihood.base)
    family = spec.build_family(rows, spec.evaluate_links(etas), likelihood.tables)
    odds = _as_singles(np.exp(etas.get(ZERO, 0.0)), len(rows))
    if odds is None or (chosen := _choose_family_forms(likelihood, family)) is None:
        return None
    centre = likelihood.pack(likelihood.base)[0]
    max_changes, matrices = np.full(centre.size, np.inf), {name: m.to_single() for name, m in rows.matrices.items()}
    if chosen.max_constant_change is not None:
        max_changes[slices[DISPERSION]] = chosen.max_constant_change
    elif DISPERSION in spec.constants:
        matrices[DISPERSION] = Matrix(np.ones((len(rows), 1))).to_single()
    for name, matrix in matrices.items():
        limit = MAX_COLUMN_CHANGE * (chosen.location_unit if name == LOCATION else 1.0)
        max_changes[slices[name]][: matrix.split] = limit / matrix.compute_column_maxima()

    def create_tile(span: slice) -> _Tile:
        forms = {tuple(name for name in slices if name != ZERO): chosen.create_form(span)}
        if spec.zero_model:
            forms[ZERO,] = LogitForm(odds[span])
        return _Tile(chosen.centre[span].copy(), {name: m[span] for name, m in matrices.items()}, forms)

    is_log_scale = not family.discrete and family.support.low == 0
    joint_tiles = [create_tile(tile.span) for tile in tiles]
    tweedie = family if isinstance(family, TweedieFamily) and family.power < 2 else None
    return JointExpansion(spec, centre, max_changes, slices, likelihood.adjustment, is_log_scale, joint_tiles, tweedie)


@dataclass(frozen=True)
class JointLikelihood(BaseLikelihood[JointExpansion]):
    series: SeriesQuadrature | None = None

    @property
    def min_distance(self) -> float:
        # All rows share the rounding errors of a constant, so those add up.
        shared_count = sum(tile.centre.size for tile in self.expansion.tiles) / 2 if self.spec.constants else 0
        return DISTANCE_NOISE * (self.expansion.centre.size + shared_count)

    def select_replicates(self, indices: IntArray) -> Self:
        selected = super().select_replicates(indices)
        return replace(selected, series=self.series.select_replicates(indices)) if self.series else selected

    def compute_gradient(self, theta: FloatArray, visit: object, is_shared_point: bool) -> FloatArray:
        expansion = self.expansion
        change = (theta[:1] if is_shared_point else theta) - expansion.centre
        changes = {name: np.ascontiguousarray(change[:, span]) for name, span in expansion.slices.items()}
        totals = {name: np.zeros((len(theta), values.shape[1])) for name, values in changes.items()}
        for tile, residuals in zip(expansion.tiles, self.residuals, strict=True):
            for names, form in tile.forms.items():
                matrices = tile.matrices
                etas = [matrices[name].times(changes[name]) if name in matrices else changes[name] for name in names]
                for name, score in zip(names, form.compute_scores(residuals, etas), strict=True):
                    if name in matrices:
                        matrices[name].add_transposed(score, totals[name])
                    else:
                        totals[name] += score
        if self.series and expansion.tweedie:
            log_dispersion = expansion.tweedie.log_unit_dispersion + changes[DISPERSION]
            totals[DISPERSION][:, 0] += self.series.sum_slopes(log_dispersion[:, 0])
        gradient = np.hstack(list(totals.values()))
        return gradient if expansion.adjustment is None else gradient + expansion.adjustment
