"""The gradient of the Tweedie or inverse Gaussian density of ground-up amounts, which a `LimitTerm` completes."""

from dataclasses import dataclass, replace

import numpy as np

from ..distributions.recording import Recording
from ..distributions.sample import Sample
from ..families import DISPERSION, LOCATION
from ..families.power_variance import InverseGaussianFamily
from ..families.tweedie import SeriesQuadrature, TweedieFamily
from ..models.observation import ObservationScheme, has_recording
from ..models.rows import Block, Rows
from ..numerics.arrays import FloatArray, IntArray
from .likelihood import Likelihood
from .local_likelihood import Expansion, LocalLikelihood, create_expansion


@dataclass(frozen=True)
class DensityGradient:
    local: LocalLikelihood
    dispersion_eta: float | None  # the parent's, if the dispersion is free
    # For Tweedie: the series, and the parent's log dispersion in its unit.
    series: tuple[SeriesQuadrature, float] | None = None

    def compute(self, theta: FloatArray, indices: IntArray) -> FloatArray:
        """For the replicates at `indices`."""
        expansion = self.local.expansion
        changes = theta[:, : expansion.centre.size] - expansion.centre
        gradient, deviances = np.zeros(changes.shape), np.zeros(0 if self.dispersion_eta is None else len(theta))
        for form, residuals in zip(expansion.forms.values(), self.local.residuals, strict=True):
            form.add_gradients(residuals, indices, changes, gradient, deviances)
        if self.dispersion_eta is None:
            return gradient
        change = theta[:, -1] - self.dispersion_eta
        gradient = np.column_stack([gradient, deviances / 2]) * np.exp(-change)[:, None]
        if self.series is None:  # an inverse Gaussian density has the factor dispersion ** -1/2
            gradient[:, -1] -= sum(form.centre.size for form in expansion.forms.values()) / 2
        else:
            gradient[:, -1] += self.series[0].select_replicates(indices).sum_slopes(self.series[1] + change)
        return gradient


@dataclass(frozen=True)
class GroundUpDensity:
    parent: Likelihood
    expansion: Expansion

    def bind(self, block: Block) -> DensityGradient:
        parent, samples = self.parent, [_convert_to_ground_up(tile, sample) for tile, sample in block]
        local = self.expansion.bind(Block(block.tiles, samples))
        if DISPERSION not in parent.free:
            return DensityGradient(local, None)
        eta = parent.base.coefficients[DISPERSION]
        family = parent.spec.build_family(parent.rows, parent.spec.evaluate_links({DISPERSION: eta}), parent.tables)
        if not isinstance(family, TweedieFamily):
            return DensityGradient(local, eta.item())
        return DensityGradient(
            local, eta.item(), (family.build_series_quadrature(samples), family.log_unit_dispersion.item())
        )


def _convert_to_ground_up(tile: Rows, sample: Sample) -> Sample:
    recording = Recording.from_columns(tile.columns)
    return sample if recording is None or recording.origin is None else Sample(recording.to_ground_up(sample.y))


def create_ground_up_density(parent: Likelihood, information: FloatArray, tiles: list[Rows]) -> GroundUpDensity | None:
    """Around the `base` of `parent`, where the family has this `information`. None if it has no accurate local form."""
    if not issubclass(parent.spec.family, TweedieFamily | InverseGaussianFamily):
        return None
    if not has_recording(parent.rows.columns) or not set(parent.free) <= {LOCATION, DISPERSION}:
        return None
    spec = replace(parent.spec, observation=ObservationScheme())
    expansion = create_expansion(spec, parent.rows, parent.base, information, tiles)
    return None if expansion is None else GroundUpDensity(parent, expansion)
