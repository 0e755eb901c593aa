"""The distribution of new rows, with the estimation error of any of its figures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..distributions import Distribution
from ..distributions.layer import Layer
from ..distributions.sample import RowIndex
from ..inputs.model import BoundModel
from ..inputs.severity import read_prediction_rows
from ..numerics.arrays import FloatArray
from .pool import Pool, create_pool
from .prediction_state import PredictionState, parse_figure


class Prediction(Distribution):
    """The distribution of each new row, as `Model.predict` returns it.

    It has every member of that distribution, such as `sf`, `ppf`, `mean` and `dispersion`, and adds `interval` and
    `pool`.

    Attributes
    ----------
    mean, variance, skewness : numpy.ndarray
        One value per row.

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
    >>> prediction = model.predict({"age": [20, 60]})
    >>> isinstance(prediction, tc.Prediction), isinstance(prediction, tc.Gamma)
    (True, True)
    """

    _state: PredictionState

    def __init__(self, state: PredictionState) -> None:
        object.__setattr__(self, "_state", state)

    def __getattribute__(self, name: str) -> object:
        # Not `__getattr__`: the members that `Distribution` defines must come from the family's class too.
        if name in vars(Prediction) or name == "_state":
            return object.__getattribute__(self, name)
        return getattr(self._state.distribution, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._state.distribution), *vars(Prediction)})

    def __repr__(self) -> str:
        return repr(self._state.distribution)

    def __getitem__(self, index: RowIndex) -> Self:
        return type(self)(self._state[index])

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[PredictionState]]:
        return type(self), (self._state.drop_training_rows(),)

    def positive(self) -> Prediction:
        """Condition on Y > 0.

        Returns
        -------
        Prediction
            The distribution of each row given that its response is positive.

        Examples
        --------
        >>> import tailcheck as tc
        >>> model = tc.fit("visits ~ age", tc.demo_data(), family="poisson")
        >>> model.predict({"age": [20]}).positive().cdf(0)
        array([0.])
        """
        return Prediction(replace(self._state, distribution=self._state.distribution.positive(), is_positive=True))

    def interval(self, method: str, *args: ArrayLike | Layer, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Compute a confidence interval for one figure of each row, from refitted replicates of the model.

        It measures the error of the estimated parameters, given that the model is right. The first call on a model
        runs the replicates, with a fixed seed.

        Parameters
        ----------
        method : str
            The figure: "sf", "cdf", "ppf", "isf", "mean", "layer_mean", "limited_mean", "tail_mean", "variance",
            "skewness", "zero_probability", "logsf", "logcdf" or "logpdf".
        *args : array_like or Layer
            The arguments of that method.
        level : float, default 0.95
            The confidence level.

        Returns
        -------
        low, high : numpy.ndarray
            Shaped as the figure is.

        Raises
        ------
        FitError
            If more than a tenth of the refits fail.

        Examples
        --------
        >>> import tailcheck as tc
        >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
        >>> prediction = model.predict({"age": [40]})
        >>> low, high = prediction.interval("ppf", 0.99)
        >>> bool(low[0] < prediction.ppf(0.99)[0] < high[0])
        True
        """
        low, high = self._state.compute_interval(method, *parse_figure("interval", method, args, level))
        return low, high

    def pool(self, counts: ArrayLike | Distribution | None = None) -> Pool:
        """Pool the rows into the distribution of one claim from a row that is drawn at random.

        If a severity model read the rows' claim counts as weights, the pool takes each row at weight 1, which is a
        single claim. To pool averages instead, pass `weights` to `predict`.

        Parameters
        ----------
        counts : array_like or Prediction, optional
            The number of claims of each row, in the same order: numbers, or a count model's prediction. By default 1.

        Returns
        -------
        Pool
            One distribution, with `total` for the whole portfolio.

        Examples
        --------
        >>> import tailcheck as tc
        >>> people = tc.demo_data()
        >>> severity = tc.fit("cost ~ age", people, family="gamma", positive_only=True).predict(people)
        >>> frequency = tc.fit("has_cost ~ age", people.eval("has_cost = cost > 0"), family="binomial").predict(people)
        >>> round(float(severity.pool(frequency).count))
        4451
        """
        return create_pool(self._state.to_single_claims(), counts._state if type(counts) is Prediction else counts)


def create_prediction(model: BoundModel, data: object, options: Mapping[str, object]) -> Prediction:
    rows, has_claim_count_weights = read_prediction_rows(model, data, options)
    distribution, indices = model.fitted.predict(rows), np.arange(len(rows))
    return Prediction(PredictionState(distribution, model, rows, indices, False, has_claim_count_weights))
