"""Simulate the residuals of a correct model."""

import numpy as np

from ..bootstrap.schemes import BootstrapScheme, RefitBootstrap
from ..diagnostics.reference import simulate_reference
from ..diagnostics.variables import get_factor_codes
from ..distributions import Distribution
from ..distributions.base import Seed, create_generator
from ..errors import InputError
from ..inputs import options
from ..reporting.reference import ReferenceBehavior
from .model import Model, get_bound_model

_SCALAR_ROW_COUNT = 200  # the rows on which a scalar distribution is simulated


def reference_behavior(
    model_or_distribution: Model | Distribution, *, replicates: int = 999, rng: Seed = 0
) -> ReferenceBehavior:
    """Simulate what each kind of residual looks like when the model is right, and say if it is normal.

    Parameters
    ----------
    model_or_distribution : Model or Distribution
        A model is simulated with known and with fitted parameters; a distribution with known ones alone.
    replicates : int, default 999
        The number of simulated responses. With very many rows fewer are run, as more could not change the table.
    rng : int, numpy.random.Generator or None, default 0
        The seed.

    Returns
    -------
    ReferenceBehavior
        With `table`, `notes` and `plot`. Print it to read it.

    Examples
    --------
    >>> import tailcheck as tc
    >>> normal = tc.reference_behavior(tc.Poisson(0.5), replicates=99).table["normal"]
    >>> print(normal["quantile", "known"], normal["pearson", "known"])
    True False
    """
    options.parse_settings(replicates)
    source = model_or_distribution
    scheme: BootstrapScheme
    if isinstance(source, Model):
        model = get_bound_model(source)
        scheme = RefitBootstrap(model.fit, get_factor_codes(model.observations.variables))
    elif isinstance(source, Distribution):
        distribution = source.map_parameters(lambda values: np.broadcast_to(values, source.shape).reshape(-1))
        distribution = (
            distribution.broadcast_to_rows(_SCALAR_ROW_COUNT) if np.prod(distribution.shape) == 1 else distribution
        )
        scheme = BootstrapScheme(np.broadcast_to(distribution.mean, distribution.shape), distribution)
        if scheme.y.size < 2:
            raise InputError("This distribution allows only one value, so its residuals have no distribution to study.")
    else:
        raise InputError(f"reference_behavior takes a Model or a distribution, not a {type(source).__name__}.")
    return ReferenceBehavior(simulate_reference(scheme, replicates, create_generator(rng)))
