"""scikit-learn pipelines, whichever library's estimator they end in."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError
from ..inputs.data import Data, is_frame
from ..inputs.row_independence import DesignMatrix, are_close, to_csr
from ..inputs.transforms import PipelineTransform
from .external_fit import create_unsupported_error


def flatten_steps(fitted: Any) -> list[Any]:
    """Return the steps in order, with those of a final pipeline inlined. A lone estimator is its only step."""
    if type(fitted).__name__ != "Pipeline":
        return [fitted]
    *steps, last = (step for _, step in fitted.steps)
    return [step for step in steps if hasattr(step, "transform")] + flatten_steps(last)


def _walk_steps(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        for attribute in ("steps", "transformers_", "transformer_list"):
            yield from _walk_steps([entry[1] for entry in getattr(step, attribute, ())])


def get_output_names(steps: list[Any]) -> list[object] | None:
    names = None
    try:
        for step in steps:
            names = step.get_feature_names_out(names)
    except AttributeError, ValueError:  # a step need not name its output
        return None
    return None if names is None else list(names)


def _guard_levels(steps: list[Any], x: object) -> dict[object, list[object]]:
    """Make each encoder that learned its levels from `x` refuse any other, and return the levels by column."""
    frame, levels = Data.from_frame(x).frame if is_frame(x) else pd.DataFrame(), {}
    for step in _walk_steps(steps):
        if hasattr(step, "categories_") and isinstance(getattr(step, "categories", None), str):
            step.handle_unknown = "error"
            for name, known in zip(getattr(step, "feature_names_in_", ()), step.categories_, strict=False):
                if name in frame and frame[name].dropna().isin(known).all():
                    levels[name] = known[pd.notna(known)].tolist()
    return levels


def _declares_use_of_response(step: Any) -> bool:
    if hasattr(step, "steps") or not hasattr(step, "get_params") or not hasattr(step, "__sklearn_tags__"):
        return False
    is_selector = any(hasattr(step, name) for name in ("scores_", "estimator_", "support_"))
    return is_selector or bool(step.__sklearn_tags__().target_tags.required)


def _refit_steps(steps: list[Any], x: Any, y: object) -> DesignMatrix:
    """Return the output of copies of `steps` that are fitted to `x` and `y`, as numbers."""
    with warnings.catch_warnings(action="ignore"):
        for step in copy.deepcopy(steps):
            x = step.fit_transform(x, y) if hasattr(step, "fit_transform") else step.fit(x, y).transform(x)
    if sparse.issparse(x):
        return to_csr(x)
    frame = Data.from_frame(x).frame if is_frame(x) else pd.DataFrame(x).infer_objects()
    return np.column_stack(
        [c.to_numpy(float) if c.dtype.kind in "fiub" else c.factorize()[0] for _, c in frame.items()]
    )


def _permute_response(x: Any, y: Any) -> tuple[Any, Any]:
    """Return `x` and `y` with the response shuffled, also where it is a column of `x`."""
    values = np.asarray(y)
    shuffled = np.random.default_rng(0).permutation(values)
    if isinstance(x, pd.DataFrame):
        x = x.copy()
        for j, (_, column) in enumerate(x.items()):
            if column.dtype.kind in "fiu" and np.array_equal(column, values):
                x.isetitem(j, shuffled)
    elif nw.dependencies.is_polars_dataframe(x):
        frame = nw.from_native(x, eager_only=True)
        names = [name for name in frame.columns if np.array_equal(frame[name].to_numpy(), values)]
        x = frame.with_columns(nw.new_series(name, shuffled, backend="polars") for name in names).to_native()
    if isinstance(y, pd.Series):
        return x, pd.Series(shuffled, y.index, name=y.name)
    return x, type(y)(y.name, shuffled) if nw.dependencies.is_polars_series(y) else shuffled


def _depends_on_response(steps: list[Any], x: Any, y: Any) -> bool:
    """Return whether refitting `steps` to a shuffled response changes their output."""
    output = _refit_steps(steps, x, y)
    if are_close(_refit_steps(steps, *_permute_response(x, y)), output):
        return False
    if are_close(_refit_steps(steps, x, y), output):
        return True
    try:  # the steps are random, so the comparison tells nothing
        _refit_steps(steps, x, None)
    except Exception:
        return True
    return False


def _validate_unsupervised(steps: list[Any], x: object, y: object) -> None:
    for step in _walk_steps(steps):
        if _declares_use_of_response(step):
            raise create_unsupported_error(f"a pipeline whose {type(step).__name__} step has seen the response")
    # Only scikit-learn's own steps can be relied on to declare it.
    custom = [
        type(s).__name__ for s in _walk_steps(steps) if not type(s).__module__.startswith(("sklearn.", "builtins"))
    ]
    if not custom or y is None:
        return
    step_names = " or ".join(dict.fromkeys(custom))
    try:
        is_supervised = _depends_on_response(steps, x, y)
    except Exception as error:  # a step is the user's code
        raise create_unsupported_error(
            f"a pipeline whose {step_names} step cannot be fitted again ({error})"
        ) from error
    if is_supervised:
        raise create_unsupported_error(f"a pipeline whose {step_names} step has seen the response")


def validate_fitted(estimator: object) -> None:
    if not hasattr(estimator, "coef_"):
        raise InputError(f"This {type(estimator).__name__} is not fitted yet. Call its .fit() first.")


def create_preprocessing(steps: list[Any], x: object, y: object) -> PipelineTransform:
    """Return a guarded copy of the steps before the estimator."""
    _validate_unsupervised(steps, x, y)
    steps = copy.deepcopy(steps)
    return PipelineTransform(steps, _guard_levels(steps, x))


def get_input_columns(fitted: object) -> tuple[list[object] | None, list[object]]:
    """Return the columns of the frame that was fitted, if it was a frame, and those of them that are never read."""
    first = flatten_steps(fitted)[0]
    while type(first).__name__ == "Pipeline":
        first = flatten_steps(first)[0]
    if (names := getattr(first, "feature_names_in_", None)) is None:
        return None, []
    if type(first).__name__ != "ColumnTransformer":
        return list(names), []
    columns = pd.Series(names, names)
    selected: set[object] = set()
    for _, step, selection in first.transformers_:
        if step != "drop":
            keys = [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection)
            indexer = columns.loc if any(isinstance(key, str) for key in keys) else columns.iloc
            selected.update(indexer[selection if isinstance(selection, slice) else list(keys)])
    return list(names), [name for name in names if name not in selected]
