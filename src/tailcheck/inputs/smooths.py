"""The smooth term `s(x)`: a thin plate regression spline (Wood 2003) in mixed-model form.

Its linear part is a column of the fixed design. The rest is a basis whose ridge penalty is the integral of the squared
second derivative.
"""

import ast
from dataclasses import dataclass

import numpy as np
import scipy  # imports scipy.interpolate on first use, which saves a tenth of a second
from numpy.typing import ArrayLike
from scipy import linalg

from ..errors import InputError
from ..numerics.arrays import FloatArray
from .names import parse_expression

SMOOTH_FUNCTION = "s"
DEFAULT_BASIS_SIZE = 10  # with the constant and the line
_MIN_BASIS_SIZE, _MAX_BASIS_SIZE = 3, 50
_MAX_KNOTS = 200


def evaluate_linear_part(x: ArrayLike, k: int = DEFAULT_BASIS_SIZE) -> FloatArray:
    """The value of `s(x)` in the fixed design."""
    if np.ndim(x) != 1 or getattr(x, "dtype", np.dtype(object)).kind not in "biuf":
        raise InputError("A smooth s(x) needs one numeric predictor. For a category, write x or (1 | x).")
    return np.asarray(x, float)


def _is_smooth_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == SMOOTH_FUNCTION


def parse_basis_size(expression: str, is_main_effect: bool) -> int | None:
    """The `k` of a formula's factor that is a smooth, or None for another factor."""
    tree = parse_expression(expression)
    if not (call_count := sum(map(_is_smooth_call, ast.walk(tree)))):
        return None
    if call_count > 1 or not _is_smooth_call(tree) or not is_main_effect:
        raise InputError(
            f"The smooth in {expression!r} must be a term of its own, as in 'y ~ s(age) + sex'. For a curve inside an "
            "interaction or a function, use cr(x, df=4)."
        )
    match tree:
        case ast.Call(args=[_], keywords=[]):
            return DEFAULT_BASIS_SIZE
        case ast.Call(args=[_], keywords=[ast.keyword("k", ast.Constant(int(size)))]):
            if _MIN_BASIS_SIZE <= size <= _MAX_BASIS_SIZE:
                return size
    raise InputError(
        f"Cannot read the smooth {expression!r}. Write s(x), or s(x, k=20) for a basis of {_MIN_BASIS_SIZE} to "
        f"{_MAX_BASIS_SIZE} functions. A smooth takes one predictor."
    )


@dataclass
class Smooth:
    """Natural cubic splines through `values`, which has a row per knot. They are linear beyond the knots."""

    label: str
    basis_size: int
    knots: FloatArray | None = None
    values: FloatArray | None = None

    @property
    def size(self) -> int:
        assert self.values is not None
        return int(self.values.shape[1])

    def encode(self, x: FloatArray) -> FloatArray:
        """The penalised basis at `x`. The first call fixes it."""
        if self.knots is None or self.values is None:
            self.knots = knots = self._choose_knots(x)
            values = _compute_eigenbasis((knots - knots[0]) / np.ptp(knots), min(self.basis_size, knots.size))
            self.values = _orthogonalize(knots, values, x)
        return _evaluate_splines(self.knots, self.values, x)

    def _choose_knots(self, x: FloatArray) -> FloatArray:
        """Quantiles of the distinct values. Of a continuous predictor they are too few to store its rows."""
        distinct = np.unique(x)
        # Values that differ by rounding error would make the splines singular.
        distinct = distinct[np.diff(distinct, prepend=-np.inf) > 1e-9 * np.ptp(distinct)]
        if distinct.size < _MIN_BASIS_SIZE:
            raise InputError(
                f"The smooth {self.label!r} needs at least {_MIN_BASIS_SIZE} distinct values, but its predictor has "
                f"{distinct.size}. Use the predictor without s()."
            )
        count = min(distinct.size, _MAX_KNOTS, max(x.size // 2, self.basis_size))
        return np.quantile(distinct, np.linspace(0, 1, count))


def _compute_eigenbasis(knots: FloatArray, size: int) -> FloatArray:
    """The values at `knots` of `size - 2` splines whose penalty matrix is the identity."""
    eigenvalues, vectors = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3 / 12)
    kept = np.argsort(-np.abs(eigenvalues))[:size]
    eigenvalues, vectors = eigenvalues[kept], vectors[:, kept]
    natural = linalg.null_space(np.vander(knots, 2).T @ vectors, rcond=0)  # so that the second derivative ends at 0
    penalties, rotation = np.linalg.eigh(natural.T @ (eigenvalues[:, None] * natural))
    is_resolved = penalties > 1e-14 * penalties.max()
    return np.asarray((vectors * eigenvalues) @ natural @ rotation[:, is_resolved] / np.sqrt(penalties[is_resolved]))


def _orthogonalize(knots: FloatArray, values: FloatArray, x: FloatArray) -> FloatArray:
    """Make the splines orthogonal at `x`, to each other and to a line. That leaves their penalty as it is."""
    basis, (line, knot_line) = (
        _evaluate_splines(knots, values, x),
        (np.vander((v - x.mean()) / x.std(), 2) for v in (x, knots)),
    )
    slopes = line.T @ basis / x.size
    basis -= line @ slopes
    rotation = np.linalg.eigh(basis.T @ basis)[1][:, ::-1]
    return np.asarray((values - knot_line @ slopes) @ rotation)


def _evaluate_splines(knots: FloatArray, values: FloatArray, x: FloatArray) -> FloatArray:
    width = np.ptp(knots)
    splines, position = (
        scipy.interpolate.CubicSpline((knots - knots[0]) / width, values, bc_type="natural"),
        (x - knots[0]) / width,
    )
    inside = np.clip(position, 0, 1)
    return np.asarray(splines(inside) + (position - inside)[:, None] * splines(inside, 1))
