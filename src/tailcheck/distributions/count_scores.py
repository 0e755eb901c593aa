"""Normal scores of P(Y <= y) for wide count distributions, at a cost that does not grow with y.

The distribution functions are incomplete gamma and beta functions, which are smooth in a real y. Their scores are
tabulated against the standardised log (or logit) of y + 1 over the mean, and the logs of the shapes. The last variable
of a table is the one that most cells share.
"""

import math

import numpy as np

from ..numerics import elementary, incomplete, jit
from ..numerics.arrays import (
    FloatArray,
    FloatLike,
    allocate_aligned,
    apply_elementwise,
    as_narrow_tile,
    as_tile,
)
from ..numerics.jit import (
    allocate_scratch,
    get_pointer,
    get_row,
    interleave_iterations,
    keep_scalar,
    kernel,
)
from ..numerics.table import Axis, Tables
from .sample import compute_normal_score

_MIN_TRANSPOSED_REPLICATES = 8
_STRIP_WIDTH = 128  # rows, whose transposed replicates stay in cache
_POSITION, _LOG_COUNT = Axis(-24, 40, 1.0), Axis(0, 24, 1.0)
_POISSON_AXES = _POSITION.finer(2), _LOG_COUNT.finer(2)
_NEGATIVE_BINOMIAL_AXES = _POSITION, _LOG_COUNT, Axis(-8, 96, 1.0)
_BINOMIAL_AXES = _POSITION, Axis(-16, 16, 1.0), Axis(0, 24, 1.0)


def _compute_scale(precision: FloatArray) -> FloatArray:
    """What standardises a log ratio of about this `precision`. The score changes at a scale of 1 at any shape."""
    return np.sqrt(1 + precision)


@kernel
def _locate_counts(y: FloatArray, log_mean: FloatArray, dispersion: FloatArray, out: FloatArray) -> None:
    """The first two variables of a Poisson or negative binomial table. `dispersion` has one column, or all."""
    width, step = out.shape[2], int(dispersion.shape[1] > 1)
    for r in range(out.shape[1]):
        counts, centres, phi = get_row(y, r, 0), get_row(log_mean, r, 0), get_row(dispersion, r, 0)
        position, log_count = get_pointer(out, r * width), get_pointer(out, (out.shape[1] + r) * width)
        for i in range(width):
            position[i] = phi[i * step]
        for i in range(width):
            count = counts[i] + 1
            log_count[i] = value = jit.log(count)
            position[i] = (value - centres[i]) * math.sqrt(1 + count / (1 + position[i] * count))
            interleave_iterations()


def _locate(y: FloatArray, log_mean: FloatArray, dispersion: FloatArray) -> FloatArray:
    shape = np.broadcast_shapes(y.shape, log_mean.shape, dispersion.shape)
    out = allocate_aligned((2, *shape))
    _locate_counts(as_tile(y, shape), as_tile(log_mean, shape), as_narrow_tile(dispersion, shape), out)
    return out


def look_up_poisson_scores(y: FloatArray, log_mean: FloatArray, tables: Tables) -> FloatArray:
    return tables.get(_compute_poisson_scores, _POISSON_AXES)(*_locate(y, log_mean, np.zeros(())))


def _compute_poisson_scores(position: FloatArray, log_count: FloatArray) -> FloatArray:
    count = np.exp(log_count)
    tails = apply_elementwise(incomplete.compute_gamma_log_tails, 2, count, -position / _compute_scale(count))
    return compute_normal_score(tails[1], tails[0])


def look_up_negative_binomial_scores(
    y: FloatArray, log_mean: FloatArray, dispersion: FloatArray, tables: Tables
) -> FloatArray:
    table = tables.get(_compute_negative_binomial_scores, _NEGATIVE_BINOMIAL_AXES)
    return table(*_locate(y, log_mean, dispersion), -elementary.log(dispersion))


def _compute_negative_binomial_scores(position: FloatArray, log_count: FloatArray, log_size: FloatArray) -> FloatArray:
    return _compute_beta_scores(position, np.exp(log_size), np.exp(log_count))


@kernel
def _locate_successes(
    y: FloatArray, logit: FloatArray, trials: FloatArray, is_transposed: bool, out: FloatArray
) -> None:
    """The first two variables of a binomial table. If `is_transposed`, each has a column for each replicate."""
    position, count_logit = allocate_scratch(_STRIP_WIDTH, np.float64), allocate_scratch(_STRIP_WIDTH, np.float64)
    width, plane_size = y.shape[1], out.size // 2
    replicate_count = plane_size // width
    replicate_stride, stride = (1, replicate_count) if is_transposed else (width, 1)
    for start in range(0, width, _STRIP_WIDTH):
        size = min(_STRIP_WIDTH, width - start)
        for r in range(replicate_count):
            counts, centres, sizes = get_row(y, r, start), get_row(logit, r, start), get_row(trials, r, start)
            for i in range(size):
                position[i] = failures = max(sizes[i] - counts[i], 1.0)
                count_logit[i] = jit.log((sizes[i] + 1 - failures) / failures)
                interleave_iterations()
            for i in range(size):
                precision = (sizes[i] + 1 - position[i]) * position[i] / (sizes[i] + 1)
                position[i] = (count_logit[i] - centres[i]) * math.sqrt(1 + precision)
            target = get_pointer(out, r * replicate_stride + start * stride)
            for i in range(size):
                target[i * stride], target[plane_size + i * stride] = position[i], count_logit[i]
                keep_scalar()


def look_up_binomial_scores(y: FloatArray, logit: FloatArray, trials: FloatLike, tables: Tables) -> FloatArray:
    """A y of `trials` is taken as one less."""
    shape, is_constant = np.broadcast_shapes(y.shape, logit.shape), np.min(trials) == np.max(trials)
    is_transposed = not is_constant and len(shape) == 2 and shape[0] >= _MIN_TRANSPOSED_REPLICATES
    out = allocate_aligned((2, *(shape[::-1] if is_transposed else shape)))
    _locate_successes(as_tile(y, shape), as_tile(logit, shape), as_tile(trials, shape), is_transposed, out)
    table = tables.get(_compute_binomial_scores, _BINOMIAL_AXES)
    log_total = elementary.log(np.add(np.ravel(trials)[:1] if is_constant else trials, 1))
    # The replicates of a row share its trials.
    return table(*out, np.atleast_2d(log_total).T).T if is_transposed else table(*out, log_total)


def _compute_binomial_scores(position: FloatArray, count_logit: FloatArray, log_total: FloatArray) -> FloatArray:
    odds = np.exp(count_logit)
    rest = np.exp(log_total) / (1 + odds)
    return _compute_beta_scores(position, rest, rest * odds)


def _compute_beta_scores(position: FloatArray, a: FloatArray, b: FloatArray) -> FloatArray:
    odds = b / a * np.exp(-position / _compute_scale(a * b / (a + b)))
    tails = apply_elementwise(incomplete.compute_beta_log_tails, 2, a, b, 1 / (1 + odds), odds / (1 + odds))
    return compute_normal_score(tails[0], tails[1])
