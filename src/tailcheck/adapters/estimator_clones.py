"""Copy and fit an outside estimator, allowing for what each library's `clone` and `fit` do silently."""

import copy
import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Self

from ..errors import InputError
from ..inputs.estimator import translate_estimator_errors
from ..numerics.arrays import FloatArray

_WEIGHT_KEYWORD = "sample_weight"
_ROW_KEYWORDS = {_WEIGHT_KEYWORD: "weights", "init_score": "offset", "base_margin": "offset", "offset": "offset"}
_EARLY_STOPPING_PARAMETERS = (
    "early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"
)  # fmt: skip
_SEEDED_LIBRARIES = {"lightgbm", "xgboost"}  # their random_state=None is a fixed seed


@dataclass
class EstimatorTemplate:
    """An unfitted copy of the user's estimator, from which each fit is cloned."""

    estimator: Any
    fit_params: dict[str, object]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def create(cls, estimator: Any, fit_params: object, seed: int) -> Self:
        _validate_regressor(estimator)
        template = cls(_clone_estimator(estimator), _parse_fit_params(fit_params))
        template._restore_fit_arguments(estimator)
        for part in _list_parts(template.estimator):
            if getattr(part, "random_state", 0) is None and not _get_libraries(part) & _SEEDED_LIBRARIES:
                part.random_state = seed
        return template

    @property
    def name(self) -> str:
        final, prefix = _get_final_step(self.estimator)
        return type(final).__name__ + " pipeline" * bool(prefix)

    @property
    def has_pipeline(self) -> bool:
        return any(hasattr(part, "steps") for part in _list_parts(self.estimator))

    @property
    def weight_keyword(self) -> str | None:
        return _find_weight_keyword(self.estimator)

    def fit_clone(self, features: Any, target: FloatArray, weights: FloatArray | None) -> Any:
        estimator, keywords = _clone_estimator(self.estimator), dict(self.fit_params)
        context: AbstractContextManager[object] = nullcontext()
        if weights is not None and (keyword := self.weight_keyword):
            keywords[keyword] = weights
            if "sklearn" in _get_libraries(estimator):  # metadata routing refuses step__sample_weight
                context = import_module("sklearn").config_context(enable_metadata_routing=False)
        with context, translate_estimator_errors(estimator, "be fitted"):
            estimator.fit(features, target, **keywords)
        return estimator

    def _restore_fit_arguments(self, original: Any) -> None:
        """A clone of a fitted booster loses its evaluation set and its `categorical_feature`."""
        (booster, prefix), clone = _get_final_step(original), _get_final_step(self.estimator)[0]
        libraries, round_count = _get_libraries(booster), 0
        if "lightgbm" in libraries and hasattr(booster, "booster_"):
            round_count = booster.best_iteration_
            if indices := booster.booster_.params.get("categorical_column"):
                self.fit_params.setdefault(f"{prefix}categorical_feature", list(indices))
        elif "xgboost" in libraries and hasattr(booster, "best_iteration"):
            round_count = booster.best_iteration + 1
        if round_count and not any("eval_" in keyword for keyword in self.fit_params):
            disabled = {name: None for name in _EARLY_STOPPING_PARAMETERS if name in clone.get_params()}
            disabled |= {"callbacks": None} if "xgboost" in libraries else {}
            clone.set_params(n_estimators=round_count, **disabled)
            self.notes.append(f"The {self.name} was stopped early, so each clone has n_estimators={round_count}.")


def _get_libraries(estimator: object) -> set[str]:
    return {cls.__module__.partition(".")[0] for cls in type(estimator).__mro__}


def _get_final_step(estimator: Any) -> tuple[Any, str]:
    """The last step of a pipeline, and the prefix of its `fit` keywords. A lone estimator is its own last step."""
    if not hasattr(estimator, "steps"):
        return estimator, ""
    name, step = estimator.steps[-1]
    final, prefix = _get_final_step(step)
    return final, f"{name}__{prefix}"


def _list_parts(estimator: Any) -> list[Any]:
    """The estimator and the objects among its parameters, such as steps and inner splitters."""
    parameters = estimator.get_params(deep=True) if "sklearn" in _get_libraries(estimator) else {}
    return [estimator, *(value for value in parameters.values() if not isinstance(value, type))]


def _clone_estimator(estimator: Any) -> Any:
    with translate_estimator_errors(estimator, "be cloned"):
        if "sklearn" in _get_libraries(estimator):
            return import_module("sklearn.base").clone(estimator)
        if hasattr(estimator, "get_params") and "deep" in inspect.signature(estimator.get_params).parameters:
            # From its parameters, so that it keeps nothing of an earlier fit.
            return type(estimator)(**copy.deepcopy(estimator.get_params(deep=False)))
        return copy.deepcopy(estimator)


def _find_weight_keyword(estimator: Any) -> str | None:
    final, prefix = _get_final_step(estimator)
    parameters = inspect.signature(final.fit).parameters
    if _WEIGHT_KEYWORD in parameters:
        return prefix + _WEIGHT_KEYWORD
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    # A search or a target transformer passes its keywords on.
    inner = next(
        (value for name in ("regressor", "estimator") if hasattr(value := getattr(final, name, None), "fit")), None
    )
    keyword = _WEIGHT_KEYWORD if inner is None else _find_weight_keyword(inner)
    return keyword and prefix + keyword


def _validate_regressor(estimator: Any) -> None:
    if isinstance(estimator, type):
        raise InputError(f"estimator must be an instance, not a class. Pass {estimator.__name__}().")
    name = type(estimator).__name__
    if not all(callable(getattr(estimator, method, None)) for method in ("fit", "predict")):
        raise InputError(f"estimator must have the methods fit(X, y) and predict(X), and a {name} does not.")
    if hasattr(estimator, "predict_proba"):
        raise InputError(f"A {name} is a classifier: it predicts labels, not means. Pass a regressor.")
    if any(type(part).__name__ == "FrozenEstimator" for part in _list_parts(estimator)):
        raise InputError(
            "A FrozenEstimator is not refitted, so its predictions would not be out of fold. Pass the estimator that "
            "it wraps, or predict rows that it never saw and use check_predictions(y, distribution)."
        )


def _parse_fit_params(fit_params: object) -> dict[str, object]:
    if fit_params is None:
        return {}
    if not isinstance(fit_params, Mapping) or not all(isinstance(keyword, str) for keyword in fit_params):
        raise InputError(f"fit_params must be a dict of keywords for the estimator's fit, not {fit_params!r}.")
    for keyword in fit_params:
        if option := _ROW_KEYWORDS.get(keyword.rpartition("__")[2]):
            raise InputError(f"fit_params cannot have {keyword!r}, which has a value per row. Pass it as {option}=.")
    return dict(fit_params)
