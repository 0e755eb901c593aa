"""Estimation from a default start: the location alone first, then every parameter."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..families import DISPERSION, LOCATION
from ..families.base import StartContext
from ..models.observation import ObservationScheme, approximate_ground_up, remove_recording
from ..models.rows import Block, Rows
from ..models.spec import Estimates, ModelSpec, Predictor
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..numerics.matrix import solve_positive
from ..numerics.table import Tables
from .estimation import (
    Result,
    build_likelihood,
    complete_dispersion,
    estimate_parameters,
    shift_dispersion,
    sum_log_likelihood,
    sum_objective,
)
from .likelihood import Likelihood
from .solver import maximise

# Small samples can have several maxima, so up to this many rows per coefficient every start is tried.
_SMALL_ROWS_PER_COEFFICIENT = 100


@ignore_float_errors
def fit_from_default_start(
    spec: ModelSpec, rows: Rows, block: Block, tables: Tables, hint: FloatArray | None = None
) -> Result:
    """`hint` is a linear predictor of the location, without the offset, that may be close."""
    keeps_zeros = spec.family.discrete or spec.zero_model is not None
    pilot_rows, pilot_block = remove_recording(rows), approximate_ground_up(block, keeps_zeros)
    y, bounds = pilot_block.join_responses(), {name: spec.predictors[name].parameter.bounds for name in spec.constants}
    amounts = _replace_zeros(y) if spec.zero_model == "hurdle" else y
    starts = spec.family.propose_starts(StartContext(amounts, bounds, not spec.observation.is_exact or _is_small(rows)))
    if spec.zero_model == "inflated":  # the family may explain few of the zeros, or most
        zero_share = spec.predictors[ZERO].parameter.start
        starts = [start | {ZERO: fraction * zero_share} for start in starts for fraction in (0.8, 0.2)]

    def fit_from(proposed: Mapping[str, float]) -> Result:
        values = {name: proposed.get(name, spec.predictors[name].parameter.start) for name in spec.estimated[1:]}
        pilot, converged = _fit_location(_simplify(spec, values), pilot_rows, pilot_block, y, tables, hint)
        start = _expand(spec, rows, pilot, values)
        likelihood = build_likelihood(spec, rows, block, start, tables)
        is_settled = DISPERSION not in spec.estimated or spec.is_dispersion_separable(rows)
        if converged.all() and is_settled and spec.observation.is_exact and not likelihood.free[1:]:
            return complete_dispersion(likelihood, converged)
        return estimate_parameters(spec, rows, block, start, tables)

    return _select_best(map(fit_from, starts), lambda estimates: sum_log_likelihood(spec, block, estimates, tables))


def _search_dispersion(spec: ModelSpec, block: Block, pilot: Estimates, tables: Tables) -> Estimates:
    """`pilot` with the most likely of the dispersions that the family proposes."""
    fixed = {name: p.fixed_value for name, p in spec.predictors.items() if p.fixed_value is not None}
    if not (changes := spec.family.propose_dispersion_changes(fixed)).size:
        return pilot
    logliks = [sum_log_likelihood(spec, block, shift_dispersion(pilot, change), tables) for change in changes[:, None]]
    return shift_dispersion(pilot, changes[np.nan_to_num(logliks, nan=-np.inf).argmax(axis=0)])


def _replace_zeros(y: FloatArray) -> FloatArray:
    """Each replicate's positive responses, repeated to fill its row."""
    return np.array([np.resize(values[values > 0], values.size) for values in y])


def _is_small(rows: Rows) -> bool:
    return len(rows) <= _SMALL_ROWS_PER_COEFFICIENT * min(rows.matrix.columns, 30)


def _select_best(results: Iterable[Result], compute_objective: Callable[[Estimates], FloatArray]) -> Result:
    (best, converged), *others = results
    for estimates, also_converged in others:
        is_better = also_converged & (~converged | (compute_objective(estimates) > compute_objective(best) + 1e-6))
        best, converged = best.replace_replicates(is_better, estimates[is_better]), converged | also_converged
    return best, converged


def _simplify(spec: ModelSpec, values: Mapping[str, float]) -> ModelSpec:
    """`spec` with exact responses, and fixed at `values` but for a scale dispersion, which becomes a constant."""
    simple = replace(spec.fix_parameters(values), observation=ObservationScheme())
    if spec.zero_model == "inflated":
        simple = replace(simple, zero_model=None)
    if DISPERSION not in values or not spec.family.dispersion_is_scale:
        return simple
    return replace(
        simple, predictors={**simple.predictors, DISPERSION: Predictor(spec.predictors[DISPERSION].parameter)}
    )


def _expand(spec: ModelSpec, rows: Rows, pilot: Estimates, values: Mapping[str, float]) -> Estimates:
    """The estimates of the simplified model in the terms of `spec`."""
    coefficients = {LOCATION: pilot.location}
    for name, value in values.items():
        eta = pilot.coefficients.get(name, spec.predictors[name].apply_link(np.full((len(pilot), 1), value)))
        has_design = name in rows.matrices
        coefficients[name] = (
            eta * rows.matrices[name].solve_least_squares(np.ones((1, len(rows)))) if has_design else eta
        )
    return Estimates(coefficients)


def _fit_location(
    spec: ModelSpec, rows: Rows, block: Block, y: FloatArray, tables: Tables,
    hint: FloatArray | None,
) -> Result:  # fmt: skip
    """The location alone, with a rough scale dispersion."""
    if len(rows.matrices) > 1:
        rows = replace(rows, matrices={LOCATION: rows.matrix})
        block = Block([replace(tile, matrices={LOCATION: tile.matrix}) for tile in block.tiles], block.samples)
    zeros = {name: np.zeros((len(y), rows.matrix.columns if name == LOCATION else 1)) for name in spec.estimated}
    likelihood = Likelihood(spec, rows, block, Estimates(zeros), tables)

    def rescale(estimates: Estimates) -> tuple[Estimates, FloatArray]:
        change = np.log(np.maximum(-2 * sum_objective(spec, block, estimates) / np.count_nonzero(y, axis=1), 1e-250))
        return shift_dispersion(estimates, np.maximum(change, -575 - estimates.coefficients[DISPERSION][:, 0])), change

    def fit_from(start: FloatArray) -> Result:
        if DISPERSION not in spec.estimated:
            location, converged = maximise(likelihood, start)
            return likelihood.unpack(location), converged
        # Convergence is judged in standard errors, so it needs the dispersion's order of magnitude.
        estimates = rescale(likelihood.unpack(start))[0]
        for _ in range(3):
            location, converged = maximise(replace(likelihood, base=estimates), estimates.location)
            estimates, change = rescale(estimates | {LOCATION: location})
            if not converged.any() or np.all(change > np.log(0.01)):
                break
        return _search_dispersion(spec, block, estimates, tables), converged

    starts = _propose_locations(likelihood, y, hint)
    if not _is_small(rows) or spec.build_family(rows, spec.evaluate_links({})).is_concave(spec.link_name):
        return fit_from(starts[0])
    scale = len(rows) / np.abs(likelihood.compute_value(starts[0]))
    return _select_best(map(fit_from, starts), lambda estimates: scale * likelihood.compute_value(estimates.location))


def _propose_locations(likelihood: Likelihood, y: FloatArray, hint: FloatArray | None) -> list[FloatArray]:
    """Least-squares fits on the link scale, best first. Of these, a constant mean is nearly always valid."""
    spec, rows = likelihood.spec, likelihood.rows
    size, offset = rows.columns.get("size", np.ones(len(rows))), rows.columns.get("offset", np.zeros(1))
    average = y.sum(axis=1, keepdims=True) / size.sum()
    constant = np.broadcast_to(spec.link.apply(average), y.shape)
    shares = [0.5, 0.02] if _is_small(rows) else [0.5]
    targets = [spec.link.apply(share * average + (1 - share) * y / size) - offset for share in shares]
    targets += [
        constant - shift
        for shift in ([offset, offset.min(keepdims=True), offset.max(keepdims=True)] if offset.size > 1 else [offset])
    ]
    targets += [] if hint is None else [hint[None]]
    gram = rows.matrix.gram(np.ones((1, len(rows))))[0] + (0 if spec.penalty is None else spec.penalty)
    sums = np.array([rows.matrix.transposed_times(np.nan_to_num(target, posinf=0, neginf=0)) for target in targets])
    candidates = solve_positive(gram, sums.reshape(-1, len(gram)).T).T.reshape(sums.shape)
    order = np.argsort([-likelihood.compute_value(candidate) for candidate in candidates], axis=0, kind="stable")
    return list(np.take_along_axis(candidates, order[:, :, None], axis=0)[:3])
