"""The three ways to make replicates: from a known distribution, by refitting, and by refitting with rows held out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..distributions import Distribution
from ..distributions.sample import CompactSample, Sample
from ..distributions.zero_mixture import ZeroMixture
from ..errors import InputError, Option
from ..families import LOCATION, get_family
from ..families.tweedie import POWER
from ..fitting.calibration import estimate_calibration
from ..fitting.covariance import EstimatingEquations, build_estimating_equations
from ..fitting.estimation import estimate_parameters
from ..fitting.fit import Fit, change_bases
from ..fitting.folds import predict_out_of_fold
from ..fitting.local_likelihood import Expansion
from ..fitting.penalized.estimation import PenalizedFitter, estimate_penalized
from ..fitting.penalized.simulation import MixedSimulator, draw_effects
from ..fitting.refit import CompactSimulator, Fitter, Simulator, choose_generating_estimates, may_be_compact
from ..models.fitted import build_row_distribution
from ..models.rows import Block, Rows, split_row_range
from ..models.spec import Estimates
from ..numerics.arrays import BoolArray, FloatArray, IntArray
from ..numerics.streams import RandomStreams
from ..numerics.table import EXACT, Tables
from .block_size import choose_block_size
from .conditioning import LevelConditioner
from .execution import limit_blas_threads

type Cells = Iterator[tuple[slice, Distribution, Sample]]

_COMPACT_CELL_BYTES = 5
_RECORDED_EVALUATIONS = 10  # of tails, by cell: a censored, truncated or rounded refit needs them in every iteration
_RECORDED_POWER_EVALUATIONS = 200  # an estimated power takes more iterations, and differences of the tails in each


@dataclass(frozen=True)
class Replicates:
    """A block of simulated responses with their refitted estimates, if there are any."""

    converged: BoolArray
    block: Block
    estimates: Estimates | None = None
    generating: Estimates | None = None  # with each replicate's own effects, if the model has penalised terms


class BootstrapScheme:
    """Responses `y` with their `distribution`, and the means to simulate more of the same."""

    fit: Fit | None = None
    held_out = True  # the distribution has not seen these responses
    positive_only = False
    # Held-out rows that differ from a response that the fit takes as certain, and the probability of so many.
    contradictions = 0, 1.0
    max_bias = 0.0  # of a standardised statistic, where the replicates cannot imitate the data

    def __init__(self, y: FloatArray, distribution: Distribution) -> None:
        self._all_y, self._all_distribution = y, distribution
        self._select_informative(np.broadcast_to(distribution.variance > 0, y.shape))

    def _select_informative(self, informative: BoolArray) -> None:
        self.informative = informative
        self.y, self.distribution = self._all_y[informative], self._all_distribution.select_rows(informative)

    def restrict_to_positive(self) -> None:
        """Check the positive rows alone, under the distribution given Y > 0."""
        if self.distribution.support.low < 0:
            title = get_family(self.distribution.name).title
            raise InputError(t"The {title} family has no zeros to leave out. Drop {Option('positive_only')}.")
        has_recorded_zeros = self.distribution.is_recorded and not self.y.all()
        self.positive_only = has_recorded_zeros or self.distribution.log_zero_probability is not None
        if not self.positive_only and not (self.y > 0).all():
            self._select_informative(self.informative & (self._all_y > 0))

    @property
    def has_zero_part(self) -> bool:
        """Whether the zeros have a model of their own. They and the positive responses are then checked apart."""
        return isinstance(self.distribution, ZeroMixture) and not self.positive_only

    @cached_property
    def is_binary(self) -> bool:
        """Its mean fixes the distribution of a 0/1 response, so statistics of shape would only repeat the fit."""
        return bool(self.distribution.discrete and np.all(self.distribution.upper_bound <= 1))

    @cached_property
    def checked(self) -> BoolArray:
        """Which of the informative rows the data's own statistics use."""
        return self.y > 0 if self.positive_only else np.ones(self.y.size, bool)

    @property
    def checked_distribution(self) -> Distribution:
        return self.distribution.select_rows(self.checked).positive() if self.positive_only else self.distribution

    @property
    def shared_distribution(self) -> Distribution:
        """`distribution` without the random intercepts, which the data do not share with their replicates."""
        return self.distribution

    @cached_property
    def shared_means(self) -> FloatArray | None:
        """The means of the checked rows under `shared_distribution`, if those rows estimated random intercepts."""
        if self.held_out or self.fit is None or not self.fit.spec.groups:
            return None
        distribution = self.shared_distribution.select_rows(self.checked)
        means = (distribution.truncate_at_zero() if self.positive_only else distribution).mean
        return np.broadcast_to(means, int(self.checked.sum()))

    @cached_property
    def out_of_fold_distribution(self) -> Distribution | None:
        """For a model that matches its own rows by construction: each row's prediction from other rows."""
        if self.held_out or self.fit is None or self.fit.spec.calibration is None:
            return None
        with limit_blas_threads():
            distribution = predict_out_of_fold(self.fit)
        return distribution.select_rows(self.checked).positive() if self.positive_only else distribution

    @property
    def simulated_rows(self) -> int:
        return self.y.size

    def prepare(self, replicate_count: int) -> None:
        cell_bytes = get_family(self.distribution.name).cell_bytes + 10 * isinstance(self.distribution, ZeroMixture)
        spec = None if self.fit is None else self.fit.spec
        self.block_size = choose_block_size(spec, self.simulated_rows, replicate_count, cell_bytes)
        evaluations = 1
        if self.distribution.is_recorded:
            has_power = self.fit is not None and POWER in self.fit.spec.estimated
            evaluations = _RECORDED_POWER_EVALUATIONS if has_power else _RECORDED_EVALUATIONS
        self.tables = Tables(evaluations * replicate_count * self.simulated_rows)

    def condition_on_level_totals(self) -> None:
        """After `prepare`: make replicates fit for a test. They then no longer show the error of small levels."""

    def compute_overfit_directions(self) -> FloatArray | None:
        """Two rows that span how overfitting moves the residuals, where replicates cannot imitate that."""
        return None

    def condition_on_positive(self, distribution: Distribution) -> Distribution:
        return distribution.truncate_at_zero() if self.positive_only else distribution

    def observed(self) -> Cells:
        for span in split_row_range(self.y.size, 1):
            distribution = self.distribution[None, span].with_tables(EXACT)
            yield span, self.condition_on_positive(distribution), Sample(self.y[None, span].copy())

    def refit_without_row(self, row: int) -> Cells:
        """The data less one row, refitted if they were fitted."""
        is_included = np.arange(self.y.size) != row
        distribution = self.distribution.select_rows(is_included)[None].with_tables(self.tables)
        yield slice(None), self.condition_on_positive(distribution), Sample(self.y[None, is_included])

    @cached_property
    def _tiles(self) -> list[tuple[slice, Distribution]]:
        spans = split_row_range(self.y.size, self.block_size)
        return [(span, self.distribution[None, span].with_tables(self.tables)) for span in spans]

    def simulate_block(self, keys: IntArray) -> Replicates:
        samples = [source.draw(RandomStreams(keys, self.y[span].size, span.start)) for span, source in self._tiles]
        return Replicates(np.ones(keys.size, bool), Block([], samples))

    def cells(self, replicates: Replicates) -> Cells:
        return self.iterate_known_cells(replicates)

    def iterate_known_cells(self, replicates: Replicates) -> Cells:
        """The replicates under the distribution that they were drawn from."""
        for (span, distribution), sample in zip(self._tiles, replicates.block.samples, strict=True):
            yield span, self.condition_on_positive(distribution), sample

    def get_statistic_arguments(self, replicates: Replicates | None, index: int = 0) -> tuple[FloatArray, Distribution]:
        """One replicate, or else the data, over all rows: the arguments of a custom statistic."""
        y, distribution = self._all_y.copy(), self._all_distribution
        if replicates is not None:
            y[self.informative] = np.concatenate([sample[index].y.ravel() for sample in replicates.block.samples])
            if replicates.estimates is not None:
                distribution = self._build_refitted_distribution(replicates.estimates[np.array([index])])
        return (y[y > 0], distribution.select_rows(y > 0).positive()) if self.positive_only else (y, distribution)

    def _build_refitted_distribution(self, estimates: Estimates) -> Distribution:
        raise NotImplementedError


class RefitBootstrap(BootstrapScheme):
    """Each replicate is refitted. With `validation` rows and responses, the checks run on those."""

    fit: Fit
    _conditioner: LevelConditioner | None = None
    _expansion: Expansion | None = None  # if the samples are compact

    def __init__(self, whole: Fit, factors: list[IntArray], validation: tuple[Rows, FloatArray] | None = None) -> None:
        self._whole, (self.fit, bases) = whole, whole.interior
        self._factors = [codes[~whole.boundary] for codes in factors]
        self.held_out = validation is not None
        self._all_rows, self._all_y = validation or (whole.rows, whole.y)
        is_boundary = whole.is_on_boundary(self._all_rows) if validation else whole.boundary
        self._all_distribution = whole.predict(self._all_rows, is_boundary) if validation else whole.distribution
        self._select_informative(~is_boundary)
        self.rows = change_bases(self._all_rows[self.informative], bases) if validation else self.fit.rows
        if validation and (is_contradiction := (self._all_y != self._all_distribution.mean)[is_boundary]).any():
            probability = whole.compute_contradiction_probability(self._all_rows[is_boundary], is_contradiction)
            self.contradictions = int(is_contradiction.sum()), probability

    @property
    def simulated_rows(self) -> int:
        return self.y.size + self.held_out * self.fit.y.size

    def prepare(self, replicate_count: int) -> None:
        super().prepare(replicate_count)
        fit = self.fit
        self.generating_estimates = fit.estimates if fit.spec.terms else choose_generating_estimates(fit, self.tables)
        self._fitter = PenalizedFitter(fit, self.tables) if fit.spec.terms else self._create_fitter(replicate_count)
        size = self.block_size
        simulator_class = MixedSimulator if fit.spec.groups else CompactSimulator if self._expansion else Simulator
        create_simulator = partial(simulator_class, fit.spec, self.generating_estimates)
        self._training = create_simulator(fit.rows, size)
        self._validation = create_simulator(self.rows, size, purpose=1) if self.held_out else None

    def _create_fitter(self, replicate_count: int) -> Fitter:
        """If the samples can be compact, it also enlarges the blocks."""
        if may_be_compact(self.fit.spec) and not self.held_out:
            size = choose_block_size(self.fit.spec, self.simulated_rows, replicate_count, _COMPACT_CELL_BYTES)
            fitter = Fitter(self.fit, self._factors, size, self.tables)
            if fitter.compact_expansion or size == self.block_size:
                self.block_size, self._expansion = size, fitter.compact_expansion
                return fitter
        return Fitter(self.fit, self._factors, self.block_size, self.tables)

    @cached_property
    def shared_distribution(self) -> Distribution:
        return self.fit.without_group_effects.predict(self.rows) if self.fit.spec.groups else self.distribution

    @cached_property
    def estimating_equations(self) -> EstimatingEquations:
        """After `prepare`."""
        return build_estimating_equations(self.fit, self.tables)

    def condition_on_level_totals(self) -> None:
        if not self.held_out and isinstance(self._fitter, Fitter):  # penalised terms do not reproduce the totals
            self._conditioner = LevelConditioner.create(self.fit, self.generating_estimates, self._fitter.rare_levels)
            self.max_bias = self._conditioner.max_bias if self._conditioner else 0.0

    def compute_overfit_directions(self) -> FloatArray | None:
        # Held-out residuals slope against the fit's own predictor, by about coefficients / sqrt(signal) standard
        # errors. A replicate's slope against its own refit instead, so the data would stand out.
        if not self.held_out:
            return None
        fit, coefficients = self.fit, self.fit.estimates.location
        eta, weights = fit.rows.matrix.times(coefficients)[0], fit.information_weights
        if weights @ (eta - np.average(eta, weights=weights)) ** 2 > 10 * coefficients.size**2:
            return None
        root = np.nan_to_num(np.sqrt(fit.spec.evaluate(self.rows, fit.estimates).compute_information()), posinf=0)
        return np.asarray(root * np.vstack([np.ones(self.y.size), self.rows.matrix.times(coefficients)]))

    def refit_without_row(self, row: int) -> Cells:
        if self.held_out:
            yield from super().refit_without_row(row)
            return
        is_included = np.arange(self.y.size) != row
        spec, rows = replace(self.fit.spec, residual_degrees=self.fit.spec.residual_degrees - 1), self.rows[is_included]
        block = Block.from_responses(rows, self.y[None, is_included])
        if spec.terms:
            first_stage = replace(spec, calibration=None)
            estimates, converged = estimate_penalized(
                first_stage, rows, self.y[is_included], self.tables, self.fit.estimates
            )
        else:
            estimates, converged = estimate_parameters(spec, rows, block, self.fit.estimates, self.tables)
        estimates = estimates if converged[0] else self.fit.estimates
        yield from self.cells(
            Replicates(converged, block, estimate_calibration(spec, rows, block, estimates, self.tables)[0])
        )

    def simulate_block(self, keys: IntArray) -> Replicates:
        training = self._training.draw(keys)
        if self._conditioner:
            training = self._conditioner.condition(training, keys)
        generating = None
        if isinstance(self._fitter, PenalizedFitter):
            generating = draw_effects(self.fit.spec, self.generating_estimates, keys, self.rows)
            estimates, converged = self._fitter.fit_block(training, generating)
        else:
            estimates, converged = self._fitter.fit_block(training)
        return Replicates(
            converged, self._validation.draw(keys) if self._validation else training, estimates, generating
        )

    def cells(self, replicates: Replicates) -> Cells:
        assert replicates.estimates is not None
        return self._iterate_cells(replicates.block, replicates.estimates)

    def iterate_known_cells(self, replicates: Replicates) -> Cells:
        return self._iterate_cells(replicates.block, replicates.generating or self.generating_estimates)

    def _iterate_cells(self, block: Block, estimates: Estimates) -> Cells:
        spec = self.fit.spec
        for tile, sample in block:
            if self._expansion and isinstance(sample, CompactSample):  # the data less one row have other tiles
                yield tile.span, self._expansion.build_distribution(tile, estimates, self.tables), sample.expand()
                continue
            etas = spec.compute_linear_predictors(tile, estimates)
            if self.held_out and spec.has_bounded_range:
                etas[LOCATION] = _clip_into_range(etas[LOCATION], *spec.valid_range)
            distribution = spec.build_distribution_at(tile, etas, estimates, self.tables)
            yield tile.span, self.condition_on_positive(distribution), sample

    def _build_refitted_distribution(self, estimates: Estimates) -> Distribution:
        spec = self.fit.spec
        etas = spec.compute_linear_predictors(self.rows, estimates)
        for name in self.rows.matrices if not self.informative.all() else ():
            merged = spec.compute_linear_predictor(name, self._all_rows, self._whole.estimates)
            merged[:, self.informative], etas[name] = etas[name], merged
        return build_row_distribution(spec, self._all_rows, etas, estimates, ~self.informative)


def _clip_into_range(eta: FloatArray, low: float, high: float) -> FloatArray:
    """A refit can predict an impossible mean for a held-out row. It gets a nearly impossible one instead."""
    margin = 1e-6 * np.abs(eta).mean(axis=1, keepdims=True)
    return np.asarray(np.clip(eta, low + margin, high - margin))
