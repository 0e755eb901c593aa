"""Draw blocks of responses from a fit, and refit them."""

from dataclasses import replace

import numpy as np

from ..distributions import Distribution
from ..distributions.power_variance import PowerVariance
from ..distributions.sample import CompactSample, Sample
from ..errors import FitError
from ..families import DISPERSION, LOCATION
from ..families.power_variance import PowerVarianceFamily
from ..models.observation import has_recording
from ..models.rows import Block, Rows
from ..models.spec import Estimates, ModelSpec
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, IntArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.streams import RandomStreams
from ..numerics.table import Tables
from .bias import correct_bias, may_need_correction
from .calibration import estimate_calibration
from .estimation import Result, build_likelihood, estimate_parameters, sum_log_likelihood
from .fit import Fit
from .initialization import fit_from_default_start
from .joint_likelihood import JointExpansion, create_joint_expansion
from .link_range import compute_limit_distances
from .local_likelihood import Expansion, create_expansion
from .patch_likelihood import create_patch_expansion
from .pearson_steps import create_pearson_steps
from .rare_levels import find_rare_levels
from .shared_steps import SharedCurvature
from .single import fit_response, refit_dispersion
from .sparse_poisson import create_sparse_poisson
from .zero_part import HOLDING_DAMPING

_PILOT_CELLS = 4000  # for each estimated coefficient of a design other than the location's, up to a block
_MIN_UNIMODAL_ROWS = 20_000


class Simulator:
    """Draws from a model's distribution at some rows."""

    @ignore_float_errors
    def __init__(self, spec: ModelSpec, estimates: Estimates, rows: Rows, block_size: int, purpose: int = 0) -> None:
        self.tiles, self._purpose = rows.split_into_tiles(block_size), purpose
        self._distributions = [spec.build_distribution(tile, estimates) for tile in self.tiles]

    def draw(self, keys: IntArray) -> Block:
        pairs = zip(self.tiles, self._distributions, strict=True)
        samples = [
            self._draw_tile(source, RandomStreams(keys, len(tile), tile.span.start, self._purpose))
            for tile, source in pairs
        ]
        return Block(self.tiles, samples)

    def _draw_tile(self, source: Distribution, streams: RandomStreams) -> Sample:
        return source.draw(streams)


class CompactSimulator(Simulator):
    """For a fitter with a `compact_expansion`, at the same coefficients of the location."""

    def _draw_tile(self, source: Distribution, streams: RandomStreams) -> Sample:
        assert isinstance(source, PowerVariance)
        return CompactSample(source.log_mean[0], source.draw_log_ratios(streams, np.float32))


def choose_generating_estimates(fit: Fit, tables: Tables) -> Estimates:
    """The parameters to draw replicates from. A dispersion that is biased would give them another shape."""
    spec = fit.spec
    if DISPERSION not in spec.estimated or fit.is_bias_corrected or spec.calibration is not None:
        return fit.estimates
    if spec.estimator != "pearson":
        correction = correct_bias(fit, tables)
        return (correction.fit if correction else fit).estimates
    # Pearson's estimate allows for the coefficients, which is enough until the levels are very small.
    ml_fit = refit_dispersion(fit, "ml") if may_need_correction(fit) else None
    correction = correct_bias(ml_fit, tables) if ml_fit else None
    return (correction.fit if correction and correction.size > 1 else fit).estimates


def may_be_compact(spec: ModelSpec) -> bool:
    """Whether a refit may need nothing of the responses but the residuals of a `LocalForm`."""
    is_positive_power_family = issubclass(spec.family, PowerVarianceFamily) and not spec.family.has_zero_atom
    return spec.is_plain and spec.link.is_log and is_positive_power_family


class Fitter:
    """Fits blocks of responses that resemble those of `fit`, sharing all that does not change."""

    @ignore_float_errors
    def __init__(self, fit: Fit, factors: list[IntArray], block_size: int, tables: Tables) -> None:
        self._spec, fit = fit.spec, fit.first_stage
        self.fit, self.tables = fit, tables
        spec, weights = fit.spec, fit.information_weights
        sensitivity = float((weights * fit.predictor_variance).max())
        if spec.link.is_log or spec.link.saturation:
            sensitivity = max(sensitivity, min(float(fit.predictor_variance.max()), 1.0))
        inverse = self._compute_inverse_curvature(block_size)
        if len(inverse) > len(fit.covariance):
            sensitivity = max(sensitivity, 10 / len(fit.rows))
        if (matrix := fit.rows.matrices.get(DISPERSION)) is not None:
            columns = slice(len(fit.covariance), len(fit.covariance) + matrix.columns)
            sensitivity = max(sensitivity, min(5 * float(matrix.quadratic_forms(inverse[columns, columns]).max()), 5.0))
        if (matrix := fit.rows.matrices.get(ZERO)) is not None:
            first = sum(fit.rows.matrices[name].columns for name in spec.estimated[: spec.estimated.index(ZERO)])
            columns = slice(first, first + matrix.columns)
            link = spec.predictors[ZERO].invert_link(matrix.times(fit.estimates.coefficients[ZERO]))
            variances = np.abs(link.slope) * matrix.quadratic_forms(inverse[columns, columns])
            sensitivity = max(sensitivity, min(float(np.max(variances)), 5.0))
        self.rare_levels, tiles = None, fit.rows.split_into_tiles(block_size)
        expansion: Expansion | JointExpansion | None = None
        if spec.penalty is None and spec.zero_model is None:
            self.rare_levels = find_rare_levels(fit.rows, tiles, factors, weights, spec.link.is_log)
        likelihood = build_likelihood(spec, fit.rows, fit.block, fit.estimates, tables)
        if len(inverse) == len(fit.covariance):
            expansion = create_expansion(spec, fit.rows, fit.estimates, weights, tiles)
        if expansion is None and self.rare_levels is None:
            expansion = create_joint_expansion(likelihood, tiles)
        patches = (
            None
            if isinstance(expansion, Expansion)
            else create_patch_expansion(likelihood, inverse, weights, tiles, expansion)
        )
        is_compact = may_be_compact(self._spec) and self.rare_levels is None
        self.compact_expansion = expansion if is_compact and isinstance(expansion, Expansion) else None
        distances = compute_limit_distances(fit.spec, fit.rows, fit.eta, weights) if spec.has_bounded_range else None
        sparse_poisson = create_sparse_poisson(fit, factors, distances)
        refit_near_limit = sparse_poisson.refit if sparse_poisson else None
        self._shared = SharedCurvature(
            inverse, sensitivity, self.rare_levels, patches or expansion, distances, refit_near_limit
        )
        self._pearson_steps = create_pearson_steps(fit, tiles, self._shared, tables)
        self._other_maximum = _create_fitter_at_other_maximum(fit, factors, block_size, tables)

    def _compute_inverse_curvature(self, block_size: int) -> FloatArray:
        """The expected curvature has a closed form only in the location, so a few pilot replicates give the rest."""
        fit = self.fit
        multiple = 1 + sum(matrix.columns for name, matrix in fit.rows.matrices.items() if name != LOCATION)
        count = max(-(-_PILOT_CELLS // len(fit.rows)), min(multiple * _PILOT_CELLS // len(fit.rows), block_size))
        if has_recording(fit.rows.columns):
            count = max(count, min(8, block_size))
        start = fit.estimates.repeat(count)
        likelihood = build_likelihood(fit.spec, fit.rows, fit.block, start, self.tables)
        if not likelihood.free[1:]:
            return fit.covariance
        pilots = Simulator(fit.spec, fit.estimates, fit.rows, count).draw(np.arange(count, dtype=np.uint64))
        likelihood = replace(likelihood, block=pilots, damping=HOLDING_DAMPING)
        curvature = likelihood.compute_derivatives(likelihood.pack(start))[1].mean(axis=0)
        p = len(fit.information)
        # In these models the location is too correlated with the rest to mix two estimates.
        if fit.spec.zero_model != "inflated" and not has_recording(fit.rows.columns):
            curvature[:p, :p] = fit.information
        if fit.spec.is_location_orthogonal(fit.rows):
            curvature[:p, p:] = curvature[p:, :p] = 0
        return solve_positive(curvature, np.eye(len(curvature)))

    def fit_block(self, block: Block) -> Result:
        """The estimates, and which converged. A failure is tried again from the default start."""
        spec, rows, parent = self.fit.spec, self.fit.rows, self.fit.estimates.repeat(len(block))
        if self._pearson_steps:
            estimates, converged = self._pearson_steps.estimate(block)
        else:
            estimates, converged = estimate_parameters(spec, rows, block, parent, self.tables, self._shared)
        if (failed := np.flatnonzero(~converged)).size:
            retried, converged[failed] = fit_from_default_start(
                spec, rows, block.select_replicates(failed), self.tables
            )
            estimates = estimates.replace_replicates(failed, retried).replace_replicates(~converged, parent[~converged])
        if self._other_maximum:
            estimates = self._check_other_local_maximum(self._other_maximum, block, estimates)
        estimates, is_calibrated = estimate_calibration(self._spec, rows, block, estimates, self.tables)
        return estimates, converged & is_calibrated

    def _check_other_local_maximum(self, fitter: Fitter, block: Block, estimates: Estimates) -> Estimates:
        spec, tables = self.fit.spec, self.tables
        fixed = {
            name: spec.predictors[name].apply_link(np.full((len(block), 1), predictor.fixed_value))
            for name, predictor in fitter.fit.spec.predictors.items()
            if predictor.fixed_value is not None and name in spec.estimated
        }
        start, loglik = fitter.fit_block(block)[0] | fixed, sum_log_likelihood(spec, block, estimates, tables)
        if not (close := np.flatnonzero(sum_log_likelihood(spec, block, start, tables) > loglik - 3)).size:
            return estimates
        subset = block.select_replicates(close)
        other, converged = estimate_parameters(spec, self.fit.rows, subset, start[close], tables)
        is_better = converged & (sum_log_likelihood(spec, subset, other, tables) > loglik[close] + 1e-6)
        return estimates.replace_replicates(close[is_better], other[is_better])


def _create_fitter_at_other_maximum(
    fit: Fit, factors: list[IntArray], block_size: int, tables: Tables
) -> Fitter | None:
    spec = fit.spec
    links = spec.evaluate_links({name: fit.estimates.coefficients[name] for name in spec.constants})
    constants = {name: links[name].value.item() for name in spec.constants}
    lacks_zeros = "lower_edge" in fit.rows.columns or bool(fit.y.all())
    values = spec.family.propose_other_maximum(constants, lacks_zeros and not spec.observation.is_exact)
    if values is None or len(fit.rows) >= _MIN_UNIMODAL_ROWS:
        return None
    try:
        other = fit_response(spec.fix_parameters(values), fit.rows, fit.y)
    except FitError:
        return None
    return Fitter(other, factors, block_size, tables) if other.loglik > fit.loglik - 25 else None
