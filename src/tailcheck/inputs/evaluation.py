"""Evaluate the factors of a formula, with every statistic of the data fixed at its training value."""

import ast
import datetime
import inspect
from collections.abc import Callable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.utils.stateful_transforms import stateful_eval

from ..errors import InputError
from ..numerics.arrays import FloatArray, IntArray
from .allowlist import PREDEFINED, Allowlist
from .data import format_first_line, is_text, validate_design_size
from .names import find_column_names, format_expression, parse_expression, to_identifier, unescape_names
from .row_independence import is_row_independent
from .terms import TermFactor

type Columns = Mapping[str, pd.Series]

_BASES = [PREDEFINED[name] for name in ("bs", "cr", "cc", "poly", "hashed")]
_STATEFUL = [*_BASES, *(PREDEFINED[name] for name in ("center", "scale", "standardize"))]
_TRANSFORM_CALL = "transform(*arguments, **keywords)"
_MAX_STATISTIC_SIZE = 100  # a longer result is a selection of the rows, not a statistic such as knots
_HINTS = {"^": "Write a power as x**2.", "factor(": "Write a category as C(x).", "ns(": "Write ns(x) as cr(x, df=3)."}


def unwrap_values(values: object) -> Any:
    return values.__wrapped__ if isinstance(values, FactorValues) else values


def is_categorical(values: object) -> bool:
    """Return whether a factor's values are labels: text, or the result of `C` or `hashed`."""
    if isinstance(values, FactorValues):
        return np.ndim(unwrap_values(values)) == 1
    return isinstance(values, pd.Categorical) or (isinstance(values, pd.Series) and is_text(values))


def _to_comparable_matrix(values: object) -> FloatArray:
    """Numbers as they are, and labels as their hashes."""
    plain = unwrap_values(values)
    array = np.column_stack(list(plain.values())) if isinstance(plain, dict) else np.asarray(plain)
    if array.dtype.kind not in "biuf":
        array = pd.util.hash_array(array.astype(str).astype(object).ravel()).reshape(array.shape)
    return array.astype(float).reshape(len(array), -1)


def _is_statistic(value: object, row_count: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | list) and np.ndim(value) == 1:
        return len(value) < row_count and len(value) <= _MAX_STATISTIC_SIZE
    return isinstance(value, Number | str | np.generic | datetime.date | datetime.timedelta)


def _apply_transform(
    name: str, state: dict[str, Any], transform: Callable[..., object], /, *arguments: Any, **keywords: Any
) -> object:
    options: dict[str, Any] = {}
    if any(transform is basis for basis in _BASES):
        options = inspect.signature(transform).bind(*arguments, **keywords).arguments
        sizes = [options.get(key) or 0 for key in ("df", "degree", "levels")]
        width = max(*sizes, np.size(options.get("knots", ())))
        validate_design_size(width, width * len(next(iter(options.values()))), f"Give {name!r} fewer columns.")
    namespace = {"transform": transform, "arguments": arguments, "keywords": keywords}
    values = stateful_eval(_TRANSFORM_CALL, namespace, None, {_TRANSFORM_CALL: state}, None)
    if options.get("degree") == 0 and transform is PREDEFINED["bs"]:
        # At degree 0 formulaic gives zeros, which are the first interval's row, where other degrees give NaN.
        x = np.asarray(options["x"], float)
        is_outside = (x < state["lower_bound"]) | (x > state["upper_bound"])
        for column in values.values():
            column[np.isnan(x) | (is_outside & (options.get("extrapolation") == "na"))] = np.nan
    return values


class _Binder(ast.NodeTransformer):
    """Replaces statistics by their stored values, and gives each stateful transform its state."""

    def __init__(self, constants: Mapping[str, object], states: dict[str, dict[str, Any]]) -> None:
        self._constants, self._states = constants, states
        self.namespace = PREDEFINED | {name: value for name, value in constants.items() if name.isidentifier()}

    def _bind(self, value: object) -> ast.Name:
        identifier = f"_bound_{len(self.namespace)}_"
        self.namespace[identifier] = value
        return ast.Name(identifier)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        text = format_expression(node)
        if text in self._constants:
            return self._bind(self._constants[text])
        function = self.namespace.get(node.func.id) if isinstance(node.func, ast.Name) else None
        self.generic_visit(node)
        if callable(function) and any(function is transform for transform in _STATEFUL):
            node.func = self._bind(partial(_apply_transform, text, self._states.setdefault(text, {}), function))
        return node


@dataclass
class FactorEvaluator:
    """Both mappings are keyed by the text of a subexpression."""

    constants: dict[str, object] = field(default_factory=dict)  # statistics, and an imported formula's variables
    transform_states: dict[str, dict[str, Any]] = field(default_factory=dict)

    def is_allowlisted(self, factor: TermFactor) -> bool:
        if factor.method == "lookup":
            return True
        return Allowlist(factor.columns, self.constants).allows(parse_expression(factor.name))

    def evaluate(self, factor: TermFactor, columns: Columns) -> object:
        if factor.method == "lookup":
            return columns[factor.name]
        try:
            return self._run(factor.name, {name: columns[name] for name in factor.columns}, self.transform_states)
        except InputError:
            raise
        except Exception as error:  # a formula is the user's code
            hints = "".join(f" {hint}" for sign, hint in _HINTS.items() if sign in factor.name)
            reason = unescape_names(format_first_line(error))
            raise InputError(
                f"Cannot evaluate the formula's term {factor.name!r} ({type(error).__name__}: {reason}).{hints}"
            ) from None

    def fit(self, factor: TermFactor, columns: Columns) -> object:
        """Evaluate `factor` on the training rows, store its statistics, and refuse it if rows still interact."""
        has_arrays = any(isinstance(value, Sized) for value in self.constants.values())  # they may have a value per row
        if factor.method == "lookup" or (self.is_allowlisted(factor) and not has_arrays):
            return self.evaluate(factor, columns)
        columns = {name: columns[name] for name in factor.columns}
        self._store_statistics(parse_expression(factor.name), columns)
        values = self.evaluate(factor, columns)
        if self.is_allowlisted(factor) and not has_arrays:
            return values

        def encode_rows(row_indices: IntArray) -> FloatArray:
            subset = {name: column.iloc[row_indices].reset_index(drop=True) for name, column in columns.items()}
            return _to_comparable_matrix(self.evaluate(factor, subset))

        has_rows = isinstance(values, dict) or np.ndim(unwrap_values(values)) > 0
        if not (columns and has_rows and is_row_independent(encode_rows, _to_comparable_matrix(values))):
            raise InputError(
                f"The term {factor.name!r} does not compute each row from that row's columns alone, so a prediction "
                "would depend on the other rows in the call. Use center(), scale() or a precomputed column."
            )
        return values

    def remove_unused_variables(self, factors: list[TermFactor]) -> None:
        """Remove the variables that only stored statistics read, such as the table in `x - table.x.mean()`."""
        trees = [parse_expression(factor.name) for factor in factors if factor.method == "python"]
        used = {name for tree in trees for name in self._find_evaluated_names(tree)}
        self.constants = {key: value for key, value in self.constants.items() if key in used or not key.isidentifier()}

    def _find_evaluated_names(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Name):
            yield node.id
        elif not (isinstance(node, ast.Call) and format_expression(node) in self.constants):
            for child in ast.iter_child_nodes(node):
                yield from self._find_evaluated_names(child)

    def _store_statistics(self, node: ast.AST, columns: Columns) -> None:
        """Store the value of each outermost call that reduces columns, such as `age.mean()`."""
        if isinstance(node, ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            return
        if not any(name in columns or name in self.constants for name in find_column_names(node, columns)):
            return
        # `len(x)` usually sizes an array, so it must follow the rows.
        if isinstance(node, ast.Call) and not (text := format_expression(node)).startswith("len("):
            if Allowlist(columns, self.constants).allows(node):
                return
            try:
                value = self._run(text, columns, {})
            except Exception:  # `evaluate` reports it
                return
            if _is_statistic(value, max(map(len, columns.values()), default=0)):
                self.constants[text] = value
                return
        for child in ast.iter_child_nodes(node):
            self._store_statistics(child, columns)

    @np.errstate(all="ignore")
    def _run(self, text: str, columns: Columns, states: dict[str, dict[str, Any]]) -> object:
        binder = _Binder(self.constants, states)
        tree = ast.fix_missing_locations(ast.Expression(binder.visit(parse_expression(text))))
        namespace = binder.namespace | {"Q": columns.__getitem__} | {to_identifier(n): c for n, c in columns.items()}
        return eval(compile(tree, "<formula>", "eval"), namespace)
