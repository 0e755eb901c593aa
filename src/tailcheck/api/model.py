"""A fitted model as users hold it."""

import os
from functools import cached_property

import numpy as np
import pandas as pd

from ..diagnostics.residuals import compute_residuals
from ..distributions import Distribution
from ..distributions.base import Seed, create_generator
from ..errors import InputError
from ..families import DISPERSION, LOCATION, POWER
from ..inputs.data import format_count
from ..inputs.model import BoundModel
from ..inputs.parameter_table import ParameterTable, build_parameter_table
from ..models.calibration import TAIL_INDEX, TAIL_INDEX_INTERVAL
from ..models.zeros import ZERO
from ..numerics.arrays import FloatArray, ignore_float_errors
from ..storage.atomic import write_atomic
from ..storage.codec import register_type
from ..storage.files import Storable, serialize_object
from .prediction import Prediction, create_prediction
from .prediction_state import CONFIDENCE_LEVEL


class Model(Storable):
    """A fitted model. `fit`, `fit_matrix`, `from_model` and `from_estimator` return one.

    Attributes
    ----------
    family, link : str
        The names of the family and of its link.
    coefficients : pandas.Series
        On the scale of the link.
    dispersion : float or pandas.Series
        One number, or one per row under a `dispersion_formula`.
    notes : list of str
        Dropped rows, aliased columns, estimates on a boundary, and any penalty or correction.

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("y ~ g", {"y": [2, 4, 9, 11], "g": list("aabb")}, family="gamma")
    >>> model.predict({"g": ["b"]}).mean.round(6)
    array([10.])
    """

    def __init__(self, bound: BoundModel) -> None:
        self._bound = bound

    @property
    def family(self) -> str:
        """The name of the family, after "calibrated_" for a calibrated model."""
        return self._bound.family_name

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._bound.schema.link

    @property
    def notes(self) -> list[str]:
        """What was done to the data and the model."""
        return list(self._bound.notes)

    @property
    def coefficients(self) -> pd.Series[float]:
        """On the scale of the link. Aliased columns are left out."""
        return self._bound.get_coefficients(LOCATION)

    @property
    def dispersion_coefficients(self) -> pd.Series[float] | None:
        """Those of the log dispersion, or None without a `dispersion_formula`."""
        return self._bound.get_coefficients(DISPERSION) if DISPERSION in self._bound.designs else None

    @property
    def zero_model(self) -> str | None:
        """The form of the model of the zeros, "hurdle" or "inflated", or None without one."""
        return self._bound.schema.zero_model

    @property
    def zero_coefficients(self) -> pd.Series[float] | None:
        """Those of the log odds of a zero (an extra one, if inflated), or None. An import keeps its own link."""
        return self._bound.get_coefficients(ZERO) if ZERO in self._bound.designs else None

    @property
    def random_effects(self) -> dict[str, pd.Series[float]]:
        """From each grouping factor to the estimated effect of each of its levels, on the scale of the link."""
        return {term.name: self._bound.get_random_effects(term) for term in self._bound.fitted.spec.groups}

    @property
    def variance_components(self) -> dict[str, float]:
        """From each grouping factor to the variance of its effects, on the scale of the link."""
        return {term.name: self._bound.get_variance(term) for term in self._bound.fitted.spec.groups}

    @property
    def effective_df(self) -> dict[str, float]:
        """From each smooth and grouping factor to its effective degrees of freedom. A straight line has 1."""
        return dict(self._bound.statistics.effective_df)

    @property
    def dispersion(self) -> float | pd.Series[float]:
        """The dispersion at a weight of 1: one number, or one per row under a `dispersion_formula`."""
        if DISPERSION not in self._bound.designs:
            return self._bound.constants.get(DISPERSION, 1.0)
        fit = self._bound.fit
        return self._label_rows(fit.get_reported_values(fit.rows)[DISPERSION], DISPERSION)

    @property
    def power(self) -> float | None:
        """The Tweedie power, or None for another family."""
        return self._bound.constants.get(POWER)

    @property
    def shape(self) -> dict[str, float]:
        """The estimated shape parameters, by name."""
        return self._bound.shape

    @property
    def tail_index(self) -> float | None:
        """The generalized Pareto shape of a calibrated model, or None. Moments of order 1 / index are infinite."""
        return self._bound.shape.get(TAIL_INDEX)

    @property
    def tail_index_interval(self) -> tuple[float, float] | None:
        """The 95% interval of `tail_index`, or None for a model that is not calibrated."""
        interval = self._bound.fitted.estimates.coefficients.get(TAIL_INDEX_INTERVAL)
        return None if interval is None else (float(interval[0, 0]), float(interval[0, 1]))

    @property
    def parameter_count(self) -> int:
        """The number of estimated parameters."""
        return self._bound.parameter_count

    @property
    def deviance(self) -> float:
        """The unscaled deviance, or the scaled one of a model of the zeros."""
        return self._bound.statistics.deviance

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimates. Random intercepts and smooths are integrated out of it."""
        return self._bound.statistics.loglik

    @property
    def leverage(self) -> pd.Series[float]:
        """The hat value of each row in use."""
        return self._label_rows(self._bound.fit.leverage, "leverage")

    @cached_property
    def distribution(self) -> Distribution:
        """The fitted ground-up distribution of each row in use."""
        return self._bound.fit.ground_up_distribution[self._bound.observations.first_copy_indices]

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, indexed as `summary` is."""
        return self._parameter_table.to_covariance()

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """List every estimated parameter with its standard error and Wald interval.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        pandas.DataFrame
            A row per parameter, with `estimate`, `standard_error`, `low`, `high`, and for a coefficient the `pvalue`
            of its being 0. The standard error is NaN on a bound, and inf where the rows do not determine a coefficient.

        Examples
        --------
        >>> import tailcheck as tc
        >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
        >>> list(model.summary().index)
        ['Intercept', 'age', 'dispersion']
        """
        return self._parameter_table.to_summary(float(CONFIDENCE_LEVEL.validate("level", level)))

    @ignore_float_errors
    def residuals(self, kind: str = "quantile", *, standardized: bool = False, rng: Seed = 0) -> pd.Series[float]:
        """Compute the residual of each row in use.

        Parameters
        ----------
        kind : {"quantile", "pit", "response", "pearson", "deviance"}
            The first two are randomised at atoms.
        standardized : bool, default False
            Divide by sqrt(1 - leverage).
        rng : int or numpy.random.Generator, default 0
            The seed of the randomisation.

        Returns
        -------
        pandas.Series
            On the labels of the data's rows.

        Examples
        --------
        >>> import tailcheck as tc
        >>> tc.fit("y ~ 1", {"y": [2, 4, 9]}, family="gamma").residuals("response").round(6).tolist()
        [-3.0, -1.0, 4.0]
        """
        if standardized and kind == "pit":
            raise InputError("PIT values are probabilities and cannot be standardized. Use kind='quantile'.")
        fit = self._bound.fit
        values = compute_residuals(fit.y, fit.distribution, kind, create_generator(rng))
        if standardized:  # the fit passes through a row of leverage 1
            values = np.where(1 - fit.leverage > 1e-10, values / np.sqrt(1 - fit.leverage), np.nan)
        return self._label_rows(values, kind)

    def predict(
        self, data: object, *, weights: object = None, trials: object = None, offset: object = None,
        exposure: object = None, dispersion_matrix: object = None, zero_matrix: object = None,
    ) -> Prediction:  # fmt: skip
        """Predict the distribution of each new row.

        Parameters
        ----------
        data : frame, dict of columns or matrix
            The new rows, in the form that the model was fitted to.
        weights, trials, offset, exposure : str, float or array_like, optional
            By default, the columns that the fit named. A model of positive amounts predicts one claim for a row whose
            weight is 0.
        dispersion_matrix, zero_matrix : array_like, optional
            For a model that was fitted with one.

        Returns
        -------
        Prediction
            One distribution per row, with `interval` for the estimation error of its figures, and `pool` for
            the portfolio as a whole.

        Examples
        --------
        >>> import tailcheck as tc
        >>> model = tc.fit("cost ~ age", tc.demo_data(), family="gamma", positive_only=True)
        >>> model.predict({"age": [20, 60]}).sf(1_000).shape
        (2,)
        """
        options = {"weights": weights, "trials": trials, "offset": offset, "exposure": exposure}
        matrices = {"dispersion_matrix": dispersion_matrix, "zero_matrix": zero_matrix}
        return create_prediction(self._bound, data, options | matrices)

    def save(self, path: str | os.PathLike[str], *, include_data: bool = False) -> None:
        """Write the model to one file, atomically. `tailcheck.load` opens it.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        include_data : bool, default False
            Also store the columns that the model uses, so that it can be checked again. By default the file holds no
            row of the data.

        Examples
        --------
        >>> import tempfile, tailcheck as tc
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     tc.fit("y ~ 1", {"y": [2, 4, 9]}, family="gamma").save(f"{directory}/m.tailcheck", include_data=True)
        ...     len(tc.load(f"{directory}/m.tailcheck").residuals())
        3
        """
        write_atomic(path, serialize_model(self, include_data))

    @cached_property
    def _parameter_table(self) -> ParameterTable:
        return build_parameter_table(self._bound)

    def _label_rows(self, values: FloatArray, name: str) -> pd.Series[float]:
        observations = self._bound.observations
        rows = observations.first_copy_indices
        return pd.Series(values[rows], observations.data.labels[observations.positions[rows]], name=name)

    def __repr__(self) -> str:
        bound = self._bound
        parts = [
            " ".join(filter(None, [self.zero_model, self.family])),
            f"{self.link} link",
            format_count(bound.statistics.row_count),
        ]
        parts += [f"{name} from {encoder.description}" for name, encoder in list(bound.schema.encoders.items())[1:]]
        parts += [f"{name} {value:.4g}" for name, value in bound.constants.items()]
        return f"<Model {bound.schema.encoder.description}: {', '.join(parts)}>"


def get_bound_model(model: Model) -> BoundModel:
    """The package's own access to what a `Model` wraps."""
    return model._bound


def serialize_model(model: Model, include_data: bool) -> bytes:
    bound = get_bound_model(model)
    if not isinstance(include_data, bool):  # the text "false" would otherwise store the rows
        raise InputError(f"include_data must be True or False, not {include_data!r}.")
    if not include_data:
        return serialize_object(model, include_data=False, refused_length=bound.statistics.row_count)
    if bound.training is None:
        raise InputError("This model was loaded without its rows, so it cannot be saved with include_data=True.")
    return serialize_object(model)


register_type("model", Model, lambda model: {"bound": get_bound_model(model)}, Model)
