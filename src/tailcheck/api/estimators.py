"""Build a model around a booster, a forest, a lasso or any other regressor."""

from collections.abc import Mapping

from ..adapters.cross_fitting import CrossFitOptions, cross_fit_model
from ..distributions.base import Seed
from ..inputs.bindings import ColumnBindings
from ..inputs.fitting import FitOptions
from .arguments import collect_arguments
from .model import Model


def from_estimator(
    estimator: object,
    X: object,
    y: object,
    *,
    family: str,
    folds: object = 5,
    groups: object = None,
    fit_params: Mapping[str, object] | None = None,
    rng: Seed = 0,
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
    """Fit a distribution around the out-of-fold means of any regressor.

    Clones of `estimator` are cross-fitted, so each row's mean comes from a fit that never saw it. The overall level
    of those means and the family's other parameters are then estimated. `Model.predict` uses a fit to all rows.

    Parameters
    ----------
    estimator : object
        Anything with ``fit(X, y)`` and a ``predict(X)`` that estimates the mean: LightGBM, XGBoost, a scikit-learn
        regressor or pipeline. It may be fitted or not, and is never changed.
    X : frame, array_like or sparse matrix
        The features. A column that `y`, `groups` or another option names is not one.
    y : str or array_like
        The responses, or the name of their column.
    family : str
        As for `fit`, with "auto".
    folds : int, splitter or iterable of (train, test), default 5
        The number of random folds, a scikit-learn splitter, or pairs of row indices. A row in no test fold is left
        out of the model, and a row in several gets the mean from the first.
    groups : str or array_like, optional
        Rows of one group stay in one fold. A splitter gets them as its `groups`.
    fit_params : dict, optional
        Keywords for every call of the estimator's ``fit``, such as ``categorical_feature``.
    rng : int, numpy.random.Generator or None, default 0
        The seed of the folds, and of each ``random_state`` that is None.
    weights, frequencies, trials, offset, exposure : str, float or array_like, optional
        As for `fit`. The estimator is fitted to the response per unit of exposure and of exp(offset), with the
        matching ``sample_weight``.
    dispersion_formula, zero_formula : str, optional
        As for `fit`. They may use the columns of `X`, and ``estimator_mean``.
    link, power, dispersion, zero_model, rounding, positive_only
        As for `fit`. With `positive_only` or a hurdle, the estimator is fitted to the positive rows.
    censored_at, truncated_below, deductible, policy_limit
        Refused, as the estimator would not learn the ground-up mean.

    Returns
    -------
    Model
        A saved one needs ``trusted=True`` to load.

    Raises
    ------
    InputError
        If the estimator fails, or predicts a mean that the family cannot have.

    Examples
    --------
    >>> import tailcheck as tc
    >>> from sklearn.ensemble import HistGradientBoostingRegressor
    >>> booster = HistGradientBoostingRegressor(loss="gamma", max_depth=2, max_iter=10)
    >>> people = tc.demo_data()[["age", "health", "cost"]]
    >>> model = tc.from_estimator(booster, people, "cost", family="gamma", positive_only=True)
    >>> print(tc.check(model, replicates=99).tail_verdict)
    misfit
    """
    arguments = dict(locals())
    bindings, options = collect_arguments(ColumnBindings, arguments), collect_arguments(FitOptions, arguments)
    return Model(cross_fit_model(estimator, X, bindings, options, collect_arguments(CrossFitOptions, arguments)))
