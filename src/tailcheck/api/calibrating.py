"""Give a model the shape of its own data."""

from ..distributions.domain import Domain
from ..errors import InputError, Option
from ..inputs.calibration import calibrate_model
from ..models.calibration import MAX_TAIL_FRACTION
from .model import Model, get_bound_model

_TAIL_FRACTION = Domain(f"above 0 and at most {MAX_TAIL_FRACTION}", 0, MAX_TAIL_FRACTION, includes_low=False)


def calibrate(model: Model, *, tail_fraction: float | None = None, keep_mean: bool = False) -> Model:
    """Keep a model's predictors, and replace its distribution by an empirical body with a generalized Pareto tail.

    The location, the spread and the scale of the tail may also vary along the model's linear predictors, where the
    data show that they do. A check of the result refits both stages.

    Parameters
    ----------
    model : Model
        A model of positive amounts with at least 100 rows: gamma, inverse Gaussian, lognormal or heavy-tailed.
    tail_fraction : float, optional
        The fraction of the rows in the tail, at most 0.5. By default it is n**(2/3) of n rows, but at least 40 rows and
        at most a tenth.
    keep_mean : bool, default False
        Leave each row's mean as it was, as for an approved tariff.

    Returns
    -------
    Model
        It has `tail_index` and `tail_index_interval`, and its `family` starts with "calibrated_".

    Examples
    --------
    >>> import tailcheck as tc
    >>> model = tc.fit("cost ~ age + health", tc.demo_data(), family="gamma", positive_only=True)
    >>> calibrated = tc.calibrate(model, keep_mean=True)
    >>> calibrated.family, round(calibrated.tail_index, 1)
    ('calibrated_gamma', 0.5)
    >>> bool(abs(calibrated.distribution.mean / model.distribution.mean - 1).max() < 1e-12)
    True
    """
    if not isinstance(model, Model):
        raise InputError(f"calibrate takes a tailcheck Model, not a {type(model).__name__}. Use from_model(fitted).")
    if tail_fraction is not None:
        if (fraction := _TAIL_FRACTION.validate("tail_fraction", tail_fraction)).ndim:
            raise InputError(t"{Option('tail_fraction')} must be one number, such as 0.05.")
        tail_fraction = float(fraction)
    return Model(calibrate_model(get_bound_model(model), tail_fraction, bool(keep_mean), has_finite_mean=False))
