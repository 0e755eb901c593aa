"""The interval of probability of each recorded value in a tile."""

import numpy as np
from scipy import special

from ..numerics import elementary
from ..numerics.arrays import BoolArray, FloatArray, allocate_aligned, as_tile, select_where
from ..numerics.jit import get_row, kernel, reduction_kernel
from ..numerics.normal_intervals import MAX_SCORE, compute_conditional_intervals, convert_tails_to_scores
from .base import Distribution
from .count_intervals import compute_normal_tails
from .edge_scores import Edges, compute_edge_scores
from .recording import Recording
from .sample import MIN_ATOM_MASS, PitInterval, Sample, compute_normal_score, compute_tails_within_atom

_MAX_FAST_SCORE = 6.0  # beyond it, differences of tabulated tails lose their digits or are clamped
_MIN_COUNT_MASS = 1e-5
_MIN_RELATIVE_MASS = 1e-5  # an atom this narrow against both tails is a point


def compute_recorded_tail(base: Distribution, recording: Recording, edge: FloatArray, is_upper: bool) -> FloatArray:
    """For a tile of amounts: P(Y > edge) or P(Y <= edge), given that the row is recorded."""
    if recording.lower_edge is None:
        scores = _compute_scores(base, edge)
        return compute_normal_tails(scores if is_upper else np.negative(scores, out=scores))
    scores = _compute_scores(base, np.maximum(edge, recording.lower_edge))
    return np.asarray(
        compute_conditional_intervals(_compute_start_scores(base, recording), scores, scores)[2 * is_upper]
    )


def compute_recorded_pit_interval(
    recorded: Distribution, base: Distribution, recording: Recording, sample: Sample, levels: FloatArray
) -> PitInterval:
    """`recorded` is `base` under `recording`. A cell below the truncation point is left out."""
    if not base.discrete and recording.lower_edge is None and recording.unit is None and recording.origin is None:
        return _compute_censored_pit_interval(base, recording, sample, levels)
    y = sample.y
    low, high = recording.compute_edges(y, base.discrete)
    if base.discrete:
        below, mass, above = _compute_count_intervals(base, recording, y, low, high)
    else:
        below, mass, above = _compute_amount_intervals(base, recording, low, high)
    is_point = np.empty(mass.shape, bool)
    point_count = _collapse_narrow_atoms(below, mass, above, is_point)
    is_excluded = None
    if recording.lower_edge is not None and (is_on_edge := high <= recording.lower_edge).any():
        # A check of the positive rows draws zeros too. Otherwise an exact amount may equal its truncation point.
        probability = 0.0 if recording.edge_probability is None else recording.edge_probability
        is_excluded = is_on_edge & (y == 0) & (probability == 0)
    score = None
    if point_count:
        score = convert_tails_to_scores(below, above)
        if point_count < score.size:
            np.copyto(score, np.nan, where=~is_point)
        if is_excluded is not None:
            score[np.broadcast_to(is_excluded, score.shape)] = np.nan
        if (is_extreme := np.abs(score) > _MAX_FAST_SCORE).any():
            amounts = np.broadcast_to(y, score.shape)[is_extreme]
            score[is_extreme] = _compute_exact_scores(recorded.select_rows(is_extreme), amounts)
        if point_count == score.size and recording.limit is None and is_excluded is None:
            return PitInterval(score)
    if not levels.size:
        return PitInterval(score, below, mass, above)
    # The part of the distribution below the limit. Beyond it, a row's own quantile is not observable.
    observable = np.ones((1, y.shape[1]))
    if recording.upper_edge is not None:
        observable = _compute_uncensored_probability(recorded, base, recording, recording.upper_edge)
    if is_excluded is not None:
        observable = np.where(is_excluded, 0.0, observable)
    expected = np.empty((len(mass), levels.size))
    _sum_expected_exceedances(below, mass, above, as_tile(observable, mass.shape), levels, expected)
    return PitInterval(score, below, mass, above, expected)


def _compute_uncensored_probability(
    recorded: Distribution, base: Distribution, recording: Recording, edge: FloatArray
) -> FloatArray:
    if not base.discrete:
        return compute_recorded_tail(base, recording, edge, is_upper=False)
    if recording.lower_edge is None:
        return 1 - _compute_count_tails(base, edge)
    assert recording.limit is not None
    return elementary.exp(recorded.evaluate_log_tails(recording.limit - 0.5)[0])


def _compute_censored_pit_interval(
    base: Distribution, recording: Recording, sample: Sample, levels: FloatArray
) -> PitInterval:
    """Censoring alone leaves the intervals of the other responses as they are."""
    assert recording.upper_edge is not None
    interval, shape = base.compute_pit_interval(sample, levels), sample.shape
    assert interval.score is not None
    below = allocate_aligned(shape, zeroed=True)
    mass, above = (allocate_aligned(shape, zeroed=True) if v is None else v for v in (interval.mass, interval.above))
    cells = np.flatnonzero(recording.find_censored(sample.y))
    scores = interval.score.take(cells)
    head, tails, _ = compute_conditional_intervals(None, scores[None], np.full((1, 1), MAX_SCORE))[:, 0]
    is_point = tails < MIN_ATOM_MASS
    interval.score.put(cells, np.nan)
    interval.score.put(cells[is_point], -special.ndtri_exp(special.log_ndtr(-scores[is_point]) - np.log(2)))
    below.put(cells, head)
    mass.put(cells, np.where(is_point, 0.0, tails))
    above.put(cells, 0.0)
    expected = interval.expected
    if levels.size:
        expected = np.tile(shape[1] * (1 - levels), (shape[0], 1)) if expected is None else expected
        limit_scores = as_tile(_compute_scores(base, recording.upper_edge), shape)
        _subtract_unobservable(limit_scores, special.ndtri(levels), 1 - levels, expected)
    return PitInterval(interval.score, below, mass, above, expected)


@reduction_kernel
def _subtract_unobservable(limit_scores: FloatArray, cuts: FloatArray, tails: FloatArray, expected: FloatArray) -> None:
    """A row whose limit is below its quantile cannot exceed it."""
    for b in range(len(expected)):
        scores = get_row(limit_scores, b, 0)
        for k in range(cuts.size):
            count, cut = 0, cuts[k]
            for i in range(limit_scores.shape[1]):
                count += scores[i] < cut
            expected[b, k] -= tails[k] * count


def _compute_scores(base: Distribution, amounts: FloatArray) -> FloatArray:
    return compute_edge_scores(base, Edges.from_amounts(np.atleast_2d(amounts), base))


def _compute_start_scores(base: Distribution, recording: Recording) -> FloatArray | None:
    edge = recording.lower_edge
    return None if edge is None else _compute_scores(base, edge)


def _compute_amount_intervals(
    base: Distribution, recording: Recording, low: FloatArray, high: FloatArray
) -> FloatArray:
    low_scores = _compute_scores(base, low)
    if recording.unit is not None:
        high_scores = _compute_scores(base, high)
    else:
        high_scores = low_scores if recording.limit is None else np.where(high < np.inf, low_scores, MAX_SCORE)
        if high.min() <= 0 and base.log_zero_probability is not None:
            low_scores = np.where(high > 0, low_scores, -MAX_SCORE)
    return compute_conditional_intervals(_compute_start_scores(base, recording), low_scores, high_scores)


def _compute_count_intervals(
    base: Distribution, recording: Recording, y: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """From plain probabilities, and from their logs where differences of those would lose digits."""
    start = np.ones((1, 1)) if recording.lower_edge is None else _compute_count_tails(base, recording.lower_edge)
    if recording.unit is None:  # one recursion gives both tails
        atoms = base.compute_pit_interval(Sample(recording.to_ground_up(y)), np.empty(0))
        assert atoms.mass is not None and atoms.above is not None
        low_tail, high_tail = np.add(atoms.mass, atoms.above, out=atoms.mass), atoms.above
        if recording.limit is not None:
            high_tail *= y < recording.limit
    else:
        low_tail, high_tail = _compute_count_tails(base, low), _compute_count_tails(base, high)
    tails = [as_tile(tail, low.shape) for tail in (start, low_tail, high_tail)]
    out = allocate_aligned((3, *tails[1].shape))
    if _divide_tails(*tails, *out):
        is_small = np.isnan(out[1])
        selected = recording.map_columns(lambda values: select_where(values, is_small))
        edges = (np.broadcast_to(edge, is_small.shape)[is_small] for edge in (low, high))
        out[:, is_small] = _compute_remote_count_intervals(base.select_rows(is_small), selected, *edges)
    return out


def _compute_count_tails(base: Distribution, edges: FloatArray) -> FloatArray:
    """P(Y > edge) for a tile, where an edge may be infinite."""
    edges = np.atleast_2d(edges)
    if edges.max() < np.inf:
        return base.compute_exceedance_probability(edges if edges.min() > -np.inf else np.maximum(edges, -1))
    is_finite = edges < np.inf
    return base.compute_exceedance_probability(np.where(is_finite, np.maximum(edges, -1), -1)) * is_finite


@kernel
def _divide_tails(
    starts: FloatArray, lows: FloatArray, highs: FloatArray, below: FloatArray, mass: FloatArray, above: FloatArray
) -> int:
    """Fill in the last three. Returns the number of masses that are too small, which are NaN."""
    small_count = 0
    for b in range(len(mass)):
        start, low, high = get_row(starts, b, 0), get_row(lows, b, 0), get_row(highs, b, 0)
        head, width, tail = get_row(below, b, 0), get_row(mass, b, 0), get_row(above, b, 0)
        for i in range(mass.shape[1]):
            inverse, difference = 1 / start[i], min(low[i], start[i]) - high[i]
            is_small = not difference > _MIN_COUNT_MASS
            head[i], tail[i] = max(start[i] - low[i], 0.0) * inverse, high[i] * inverse
            width[i] = np.nan if is_small else difference * inverse
            small_count += is_small
    return small_count


def _compute_remote_count_intervals(
    base: Distribution, recording: Recording, low: FloatArray, high: FloatArray
) -> FloatArray:
    start = 0.0 if recording.lower_edge is None else base.evaluate_log_tails(recording.lower_edge)[1]
    low_tail, high_tail = (np.minimum(base.evaluate_log_tails(edge)[1] - start, 0) for edge in (low, high))
    out = allocate_aligned((3, *low_tail.shape))
    out[0], out[2] = -elementary.expm1(low_tail), elementary.exp(high_tail)
    out[1] = np.fmax(-elementary.exp(low_tail) * elementary.expm1(high_tail - low_tail), 0)
    return out


def _compute_exact_scores(recorded: Distribution, y: FloatArray) -> FloatArray:
    scores, is_atom = compute_normal_score(*recorded.compute_log_tails(y)), recorded.is_atom(y)
    if is_atom.any():
        logs = recorded.select_rows(is_atom).compute_atom_log_tails(y[is_atom])
        scores[is_atom] = compute_normal_score(*compute_tails_within_atom(*logs, 0.5))
    return scores


@kernel
def _collapse_narrow_atoms(below: FloatArray, mass: FloatArray, above: FloatArray, is_point: BoolArray) -> int:
    """Replace each negligible atom by the point at its middle, and count those points."""
    point_count = 0
    for b in range(len(mass)):
        start, width, end, flags = below[b], mass[b], above[b], is_point[b]
        for i in range(width.size):
            is_narrow = width[i] < max(_MIN_RELATIVE_MASS * min(start[i], end[i]), MIN_ATOM_MASS)
            half = width[i] / 2 if is_narrow else 0.0
            start[i], end[i], width[i], flags[i] = start[i] + half, end[i] + half, width[i] - 2 * half, is_narrow
            point_count += is_narrow
    return point_count


@reduction_kernel
def _sum_expected_exceedances(
    below: FloatArray, mass: FloatArray, above: FloatArray, observable: FloatArray, levels: FloatArray, out: FloatArray
) -> None:
    """An unbiased estimate of the sum of P(Y > own quantile) that needs no quantile.

    That probability is 1 - level, less the part of the quantile's own atom that lies above the level.
    """
    for b in range(len(mass)):
        start, width, end, bound = below[b], mass[b], above[b], observable[b % len(observable)]
        for k in range(levels.size):
            total, level = 0.0, levels[k]
            for i in range(width.size):
                excess = (1 - level) - end[i]
                share = excess / width[i] if (start[i] < level) & (excess > 0) & (width[i] > 0) else 0.0
                total += (1 - level) - share if bound[i] >= level else 0.0
            out[b, k] = total
