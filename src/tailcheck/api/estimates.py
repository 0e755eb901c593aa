"""List a model's estimates as the plain data that a report's page shows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..diagnostics.estimates import Estimate
from ..errors import FitError
from ..families import LOCATION
from ..inputs.model import BoundModel
from ..inputs.parameter_table import build_parameter_table
from ..models.calibration import TAIL_INDEX, TAIL_INDEX_INTERVAL
from ..models.terms import PenalizedTerm
from ..reporting.text import format_amount

_CONFIDENCE = 0.95
_INTERCEPT = "Intercept"
_NO_INTERVAL = (np.nan, np.nan)
_MAX_GROUP_LEVELS = 10
_SMOOTH_QUANTILES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)


def list_estimates(model: BoundModel) -> list[Estimate]:
    """The coefficients and the constants with the intervals of `Model.summary`, and the penalised terms' effects."""
    spec, intervals = model.fitted.spec, _compute_intervals(model)
    estimates: list[Estimate] = []
    for parameter in model.designs:
        link = model.schema.link if parameter == LOCATION else spec.predictors[parameter].parameter.link
        terms = [term for term in spec.terms if term.parameter == parameter]
        smooths = {term.label: term for term in terms if not term.is_group}
        coefficients = model.get_coefficients(parameter)
        curves = {name: _evaluate_smooth(model, term, coefficients.get(name, 0.0)) for name, term in smooths.items()}
        middles = {name: float(curve.iloc[curve.size // 2]) for name, curve in curves.items()}
        has_intercept = _INTERCEPT in coefficients
        for name, value in zip(map(str, coefficients.index), coefficients.tolist(), strict=True):
            if name in curves:
                curve = curves[name] - middles[name] * has_intercept
                estimates += (Estimate(parameter, name, y, link=link, level=str(x)) for x, y in curve.items())
            elif name == _INTERCEPT and curves:  # so that the listed values add up to the linear predictor
                estimates.append(Estimate(parameter, name, value + sum(middles.values()), link=link))
            else:
                interval = intervals.get(name if parameter == LOCATION else f"{parameter}: {name}", _NO_INTERVAL)
                estimates.append(Estimate(parameter, name, value, *interval, link=link))
        estimates += (item for term in terms if term.is_group for item in _list_extreme_effects(model, term, link))
    # The constants of a calibrated model's first stage do not describe its distribution.
    constants = {} if spec.calibration else dict(model.constants)
    constants = {name: value for name, value in constants.items() if name in intervals or name in model.shape}
    constants |= {f"variance of {term.name}": model.get_variance(term) for term in spec.groups}
    if spec.calibration:
        constants[TAIL_INDEX] = model.shape[TAIL_INDEX]
        intervals[TAIL_INDEX] = tuple(model.fitted.estimates.coefficients[TAIL_INDEX_INTERVAL][0].tolist())
    return estimates + [
        Estimate(None, name, value, *intervals.get(name, _NO_INTERVAL)) for name, value in constants.items()
    ]


def _compute_intervals(model: BoundModel) -> dict[str, tuple[float, float]]:
    try:
        summary = build_parameter_table(model).to_summary(_CONFIDENCE)
    except FitError, np.linalg.LinAlgError:  # a singular information matrix must not prevent a page or a save
        return {}
    return dict(zip(summary.index, map(tuple, summary[["low", "high"]].to_numpy().tolist()), strict=True))


def _evaluate_smooth(model: BoundModel, term: PenalizedTerm, slope: float) -> pd.Series[float]:
    """The curve at `_SMOOTH_QUANTILES` of its knots, by formatted point. `slope` is that of its linear part."""
    smooth = next(item for item in model.schema.encoders[term.parameter].penalized.smooths if item.label == term.label)
    assert smooth.knots is not None
    points = np.array([float(f"{x:.3g}") for x in np.quantile(smooth.knots, _SMOOTH_QUANTILES)])
    if np.unique(points).size < points.size:  # a narrow range, such as of years, needs more digits
        points = np.unique(np.quantile(smooth.knots, _SMOOTH_QUANTILES, method="nearest"))
    curve = slope * points + smooth.encode(points) @ model.fitted.estimates.coefficients[term.key][0]
    return pd.Series(curve, [format_amount(point, 6) for point in points.tolist()])


def _list_extreme_effects(model: BoundModel, term: PenalizedTerm, link: str) -> Iterator[Estimate]:
    effects = model.get_random_effects(term).sort_values(kind="stable")
    if effects.size > _MAX_GROUP_LEVELS:
        effects = pd.concat([effects.head(_MAX_GROUP_LEVELS // 2), effects.tail(_MAX_GROUP_LEVELS // 2)])
    for level, value in effects.items():
        yield Estimate(term.parameter, f"(1 | {term.label})", value, link=link, level=str(level))
