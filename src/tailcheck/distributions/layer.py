"""A layer of loss, in either of its two notations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..numerics.arrays import FloatArray
from .domain import NUMBER, REAL, Domain

_LIMIT = Domain("positive", 0, includes_low=False, is_finite=False)


@dataclass(frozen=True, kw_only=True)
class Layer:
    """The part of a loss above `attachment`, up to `limit`: "limit xs attachment".

    It is accepted wherever ``(lower, upper)`` is, and equals ``(attachment, attachment + limit)``.

    Parameters
    ----------
    attachment : float
        The amount at which the layer starts.
    limit : float, default inf
        The width of the layer, which is the most that it pays.

    Examples
    --------
    >>> import tailcheck as tc
    >>> layer = tc.Layer(attachment=1, limit=1)
    >>> print(f"{tc.Gamma(mean=1, dispersion=1).layer_mean(layer):.4f}")  # exp(-1) - exp(-2)
    0.2325
    """

    attachment: float
    limit: float = np.inf

    def __post_init__(self) -> None:
        attachment, limit = REAL.validate("attachment", self.attachment), _LIMIT.validate("limit", self.limit)
        if attachment.ndim or limit.ndim:
            raise InputError("attachment and limit must be single numbers. For one per row, give lower and upper.")
        vars(self).update(attachment=float(attachment), limit=float(limit))


def validate_layer_bounds(lower: ArrayLike | Layer, upper: ArrayLike | None) -> tuple[FloatArray, FloatArray]:
    """The bounds as arrays that broadcast, from either a `Layer` or both bounds."""
    if isinstance(lower, Layer) == (upper is not None):
        raise InputError("Give either lower and upper (which may be inf), or one Layer(attachment=..., limit=...).")
    if isinstance(lower, Layer):
        return validate_layer_bounds(lower.attachment, lower.attachment + lower.limit)
    assert upper is not None
    low, high = REAL.validate("lower", lower), NUMBER.validate("upper", upper)
    try:
        lows, highs = np.broadcast_arrays(low, high)
    except ValueError:
        raise InputError(f"lower has shape {low.shape} but upper has shape {high.shape}: unequal lengths.") from None
    if (is_empty := lows >= highs).any():
        first_low, first_high = lows[is_empty][0], highs[is_empty][0]
        raise InputError(
            f"A layer needs lower < upper, but lower is {first_low:g} and upper is {first_high:g}. "
            f"If the second number is the layer's width, use Layer(attachment={first_low:g}, limit={first_high:g})."
        )
    return low, high


def parse_layer(layer: object) -> tuple[float, float]:
    """`(lower, upper)` from a `Layer` or from a pair of numbers."""
    if isinstance(layer, Layer):
        bounds = validate_layer_bounds(layer, None)
    elif isinstance(layer, tuple | list | np.ndarray) and np.array(layer, dtype=object).shape == (2,):
        bounds = validate_layer_bounds(layer[0], NUMBER.validate("upper", layer[1]))
    else:
        raise InputError(f"A layer is a pair (lower, upper) or a Layer(attachment=..., limit=...), not {layer!r}.")
    return float(bounds[0]), float(bounds[1])
