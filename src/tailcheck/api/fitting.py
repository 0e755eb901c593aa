"""Fit a model to a table or to a design matrix, or import one."""

from ..adapters import import_model
from ..errors import InputError
from ..families import AUTO, normalize_family_name
from ..inputs.bindings import ColumnBindings
from ..inputs.candidates import fit_best_model
from ..inputs.data import Data
from ..inputs.encoders import Encoder, MatrixEncoder
from ..inputs.fitting import FitOptions, prepare_fit
from ..inputs.formula import FormulaEncoder
from ..inputs.model import BoundModel
from .arguments import collect_arguments
from .model import Model


def fit(
    formula: str,
    data: object,
    *,
    family: str,
    link: str | None = None,
    power: float | None = None,
    dispersion: str | float = "auto",
    dispersion_formula: str | None = None,
    zero_formula: str | None = None,
    zero_model: str | None = None,
    weights: object = None,
    frequencies: object = None,
    trials: object = None,
    offset: object = None,
    exposure: object = None,
    censored_at: object = None,
    truncated_below: object = None,
    deductible: object = None,
    policy_limit: object = None,
    rounding: object = "auto",
    positive_only: bool = False,
) -> Model:
    """Fit a regression model to a table.

    Parameters
    ----------
    formula : str
        Such as "cost ~ age + C(site)". It runs as Python, so never take one from someone you do not trust.
    data : frame or dict of columns
        A pandas, polars or Arrow table.
    family : str
        "gamma", "inverse_gaussian", "tweedie", "lognormal", "gaussian", "poisson", "negative_binomial", "binomial",
        or the heavy-tailed "weibull", "generalized_gamma", "gb2", "burr", "log_logistic" and "pareto".
        "calibrated_gamma" and so on are `calibrate` of that family. "auto" chooses by cross-validation: the family,
        whether the dispersion varies with the predictors, and whether to calibrate. `Model.notes` give the reason.
    link : str, optional
        By default "log"; "identity" for Gaussian and "logit" for binomial.
    power : float, optional
        A fixed Tweedie power. By default it is estimated.
    dispersion : str or float, default "auto"
        The estimator, "auto", "ml" or "pearson", or a fixed value. "auto" is maximum likelihood, corrected for its bias
        where that exceeds its standard error.
    dispersion_formula : str, optional
        Such as "~ age + region": a linear model of the log dispersion.
    zero_formula : str, optional
        Such as "~ age": a logit model of the zeros.
    zero_model : {"hurdle", "inflated"}, optional
        With a `zero_formula`. "hurdle", the default, models P(Y = 0), and the family given Y > 0: the two-part model.
        "inflated" adds extra zeros to a family that has some.
    weights : str, float or array_like, optional
        Precisions: a weight divides the row's variance and leaves its mean as it is.
    frequencies : str, float or array_like, optional
        How many independent observations each row stands for.
    trials : str, float or array_like, optional
        Binomial trials.
    offset : str, float or array_like, optional
        Added on the scale of the link.
    exposure : str, float or array_like, optional
        The number of units over which the response is a total.
    censored_at : str, float or array_like, optional
        A ground-up response at or above this is known only to be at least this. Missing or inf means no limit.
    truncated_below : str, float or array_like, optional
        A row is in the data only because its ground-up response is at least this.
    deductible, policy_limit : str, float or array_like, optional
        The response is the amount paid, ``min(Y - deductible, policy_limit)``, of a loss Y above the deductible.
    rounding : "auto", str, float, array_like or None, default "auto"
        The unit that responses were rounded to. "auto" finds it, and applies it where it can change a result. None
        takes the responses as exact.
    positive_only : bool, default False
        Leave out the zeros, and fit the distribution given Y > 0.

    Returns
    -------
    Model
        Pass it to `check`, or call its `predict`.

    Examples
    --------
    >>> import tailcheck as tc
    >>> people = tc.demo_data()
    >>> model = tc.fit("cost ~ age", people, family="gamma", dispersion_formula="~ child", positive_only=True)
    >>> list(model.dispersion_coefficients.index)
    ['Intercept', 'child']
    """
    arguments = dict(locals())
    bindings, options = collect_arguments(ColumnBindings, arguments), collect_arguments(FitOptions, arguments)
    encoder = FormulaEncoder(formula, bindings.get_column_names())
    return Model(_fit_model(encoder, encoder.read_table(data), bindings, options))


def fit_matrix(
    X: object,
    y: object,
    *,
    family: str,
    link: str | None = None,
    power: float | None = None,
    dispersion: str | float = "auto",
    dispersion_matrix: object = None,
    zero_matrix: object = None,
    zero_model: str | None = None,
    weights: object = None,
    frequencies: object = None,
    trials: object = None,
    offset: object = None,
    exposure: object = None,
    censored_at: object = None,
    truncated_below: object = None,
    deductible: object = None,
    policy_limit: object = None,
    rounding: object = "auto",
    positive_only: bool = False,
) -> Model:
    """Fit a regression model to a design matrix.

    Parameters
    ----------
    X : array_like, numeric frame or sparse matrix
        Used as given: no intercept is added.
    y : array_like
        The responses.
    dispersion_matrix : array_like, optional
        The design of the log dispersion, also used as given.
    zero_matrix : array_like, optional
        The design of the logit model of the zeros, also used as given.
    family, link, power, dispersion, zero_model, weights, frequencies, trials, offset, exposure, positive_only
        As for `fit`.
    censored_at, truncated_below, deductible, policy_limit, rounding
        As for `fit`.

    Returns
    -------
    Model
        Pass it to `check`, or call its `predict`.

    Examples
    --------
    >>> import tailcheck as tc
    >>> tc.fit_matrix([[1], [1], [1]], [1, 2, 6], family="poisson").distribution.mean.round(6)
    array([3., 3., 3.])
    """
    arguments = dict(locals())
    bindings, options = collect_arguments(ColumnBindings, arguments), collect_arguments(FitOptions, arguments)
    encoder = MatrixEncoder()
    return Model(_fit_model(encoder, encoder.read_table(X, y), bindings, options))


def _fit_model(encoder: Encoder, table: Data, bindings: ColumnBindings, options: FitOptions) -> BoundModel:
    if normalize_family_name(options.family) == AUTO:
        return fit_best_model(encoder, table, bindings, options)
    return prepare_fit(encoder, table, bindings, options).fit()


def from_model(
    fitted: object,
    X: object = None,
    y: object = None,
    *,
    weights: object = None,
    frequencies: object = None,
    offset: object = None,
    exposure: object = None,
    dispersion: str | float = "auto",
    rounding: object = "auto",
) -> Model:
    """Import a statsmodels, glum or scikit-learn fit.

    Its coefficients must solve the score equations on these data, or the import is refused.

    Parameters
    ----------
    fitted : object
        A statsmodels result, or a fitted glum or scikit-learn regressor or pipeline.
    X, y : array_like, optional
        The rows that it was fitted to, if it does not keep them.
    weights, frequencies, offset, exposure : str, float or array_like, optional
        Those that it was fitted with, if it does not keep them.
    dispersion : str or float, default "auto"
        As for `fit`.
    rounding : "auto", str, float, array_like or None, default "auto"
        As for `fit`. Where a unit applies, the verified model is refitted with the responses as rounded.

    Returns
    -------
    Model
        Pass it to `check`, or call its `predict`.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import tailcheck as tc
    >>> tc.from_model(smf.poisson("visits ~ age", tc.demo_data()).fit(disp=False)).family
    'poisson'
    """
    if isinstance(fitted, Model):
        raise InputError("This is already a tailcheck Model. Pass it to check as it is.")
    bindings = ColumnBindings(weights, frequencies, None, offset, exposure)
    return Model(import_model(fitted, X, y, bindings, dispersion, rounding))
