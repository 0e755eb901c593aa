"""Residuals and exceedance counts against a known distribution."""

import pandas as pd
from numpy.typing import ArrayLike

from ..diagnostics.exceedances import Exceedances, Quantile, find_exceedances
from ..diagnostics.residuals import LogPitInterval, compute_residuals
from ..distributions import Distribution
from ..distributions.base import Seed, create_generator
from ..inputs import options
from ..numerics.arrays import FloatArray


def residuals(
    y: ArrayLike, distribution: Distribution, kind: str = "quantile", *, rng: Seed = 0
) -> FloatArray | pd.Series:
    """Compute residuals against a known distribution.

    Parameters
    ----------
    y : array_like
        The responses.
    distribution : Distribution
        The distribution of each row.
    kind : {"quantile", "pit", "response", "pearson", "deviance"}, default "quantile"
        "pit" is F(y) and "quantile" its normal quantile; both are randomised at atoms. "response" is y less its mean,
        "pearson" that over the standard deviation, and "deviance" the signed root of the scaled deviance.
    rng : int, numpy.random.Generator or None, default 0
        The seed of the randomisation.

    Returns
    -------
    numpy.ndarray or pandas.Series
        A Series on the same labels if `y` is one.

    Examples
    --------
    >>> import tailcheck as tc
    >>> tc.residuals([8.0, 14.0], tc.Gaussian(mean=10, dispersion=4)).round(6).tolist()
    [-1.0, 2.0]
    """
    observations, distribution = options.parse_known_rows(y, distribution)
    options.validate_support(observations, distribution)
    values = compute_residuals(observations.y, distribution, kind, create_generator(rng))
    return pd.Series(values, y.index, name=kind) if isinstance(y, pd.Series) else values


def exceedances(y: ArrayLike, distribution: Distribution, threshold: ArrayLike | Quantile) -> Exceedances:
    """Count the responses above a threshold, against the count's exact Poisson-binomial distribution.

    Parameters
    ----------
    y : array_like
        The responses.
    distribution : Distribution
        The known distribution of each row.
    threshold : float, array_like or Quantile
        One value, or one per row. It must be chosen before seeing `y`.

    Returns
    -------
    Exceedances
        With `observed`, `expected`, `variance`, `z`, `ratio`, `ratio_interval`, and the exact p-values `p_greater`,
        `p_less` and `pvalue`.

    Examples
    --------
    >>> import tailcheck as tc
    >>> result = tc.exceedances([0.3, 1.2, 2.0], tc.Gaussian(0, 1), 0)
    >>> print(result.observed, round(result.expected, 6), round(result.p_greater, 6))
    3 1.5 0.125
    """
    observations, distribution = options.parse_known_rows(y, distribution)
    values = options.parse_threshold(threshold, observations, "given")
    needs_scores = isinstance(values, Quantile) and not distribution.discrete
    if needs_scores:
        options.validate_support(observations, distribution)
    scores = LogPitInterval(observations.y, distribution).compute_scores() if needs_scores else observations.y
    return find_exceedances(values, observations.y, distribution, scores).run_exact_test()
