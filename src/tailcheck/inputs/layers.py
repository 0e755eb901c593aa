"""Validate the layers of a check, and put them on the scale of the distribution."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real

import numpy as np

from ..diagnostics.layers import RowLayer
from ..distributions.layer import Layer, parse_layer
from ..errors import InputError, Option
from ..limits import MAX_LAYERS
from ..numerics.arrays import FloatArray
from .observations import Observations


def parse_layer_bounds(given: object) -> dict[str, tuple[float, float]]:
    """`(lower, upper)` by label, from one layer, a list of layers, or a dict from a label to a layer."""
    if given is None:
        return {}
    items: list[tuple[object, object]]
    if isinstance(given, Mapping):
        items = list(islice(given.items(), MAX_LAYERS + 1))
    elif isinstance(given, Layer | str) or not isinstance(given, Iterable):
        items = [(None, given)]
    else:
        items = [(None, layer) for layer in islice(given, MAX_LAYERS + 1)]
        if isinstance(given, tuple) and items and all(isinstance(bound, Real) for bound in given):
            items = [(None, given)]
    if len(items) > MAX_LAYERS:
        raise InputError(t"{Option('layers')} has more than the limit of {MAX_LAYERS} layers.")
    bounds: dict[str, tuple[float, float]] = {}
    for index, (key, layer) in enumerate(items):
        lower, upper = parse_layer(layer)
        default = f"{lower:,.10g} to {upper:,.10g}" if upper < np.inf else f"above {lower:,.10g}"
        label = default if key is None else str(key)
        bounds[f"{label} ({index + 1})" if label in bounds else label] = lower, upper
    return bounds


def get_loss_weights(observations: Observations) -> FloatArray:
    """A response with a weight is an average or a rate, so the weight turns its loss into a total."""
    weights = observations.columns.get("weights") if observations.unit is None else None
    return np.broadcast_to(1.0, observations.y.shape) if weights is None else weights


def parse_layers(given: object, observations: Observations) -> dict[str, RowLayer]:
    """The distribution of a rate or a proportion is that of its count, so the bounds are scaled likewise."""
    if not (bounds := parse_layer_bounds(given)):
        return {}
    unit = np.ones(observations.y.size) if observations.unit is None else observations.unit
    weights = get_loss_weights(observations)
    return {label: RowLayer(lower * unit, upper * unit, weights) for label, (lower, upper) in bounds.items()}
