"""The expressions that run no arbitrary code, take bounded memory, and compute each row from that row alone."""

import ast
from collections.abc import Collection, Mapping, Sized

import numpy as np
from formulaic.transforms import TRANSFORMS

from .names import find_column_names, format_expression, from_identifier, get_quoted_name
from .smooths import SMOOTH_FUNCTION, evaluate_linear_part

# formulaic's exp10 computes x**10.
PREDEFINED: dict[str, object] = {
    **TRANSFORMS,
    "exp10": lambda x: np.power(10.0, x),
    "abs": np.absolute,
    SMOOTH_FUNCTION: evaluate_linear_part,
}
ALLOWED_FUNCTIONS = {name: value for name, value in PREDEFINED.items() if name not in ("np", "contr", "lag", "Q")}
_CONTRASTS = ("helmert", "poly", "sum", "treatment", "SAS", "diff", "custom")
_NUMPY_CONSTANTS = ("pi", "e", "inf", "nan")
_MAX_CONSTANT_EXPONENT = 400
_UNLISTED_OPERATORS = ast.MatMult | ast.In | ast.NotIn | ast.Is | ast.IsNot | ast.Not


def is_elementwise_ufunc(value: object) -> bool:
    return isinstance(value, np.ufunc) and value.signature is None and vars(np).get(value.__name__) is value


def _contains(node: ast.AST, node_types: type | tuple[type, ...]) -> bool:
    return any(isinstance(child, node_types) for child in ast.walk(node))


def _is_bounded_power(base: ast.expr, exponent: ast.expr) -> bool:
    """Python's integers are unbounded, so `9**9**9` would not return."""
    match exponent.operand if isinstance(exponent, ast.UnaryOp) else exponent:
        case ast.Constant(int() | float() as value):
            return value <= _MAX_CONSTANT_EXPONENT and not _contains(base, (ast.Pow, ast.LShift))
    return False


class Allowlist:
    """Inspects syntax trees and evaluates nothing. `constants` maps the text of a subexpression to its value."""

    def __init__(self, columns: Collection[str], constants: Mapping[str, object]) -> None:
        self._columns, self._constants = columns, constants

    def allows(self, node: ast.expr) -> bool:
        if self._constants and isinstance(node, ast.Call) and format_expression(node) in self._constants:
            return True
        match node:
            case ast.Constant():
                return True
            case ast.Name(identifier):
                is_value = from_identifier(identifier) in self._columns or identifier in self._constants
                return not identifier.startswith("__") and (is_value or self._resolve_function(node) is not None)
            case ast.Attribute(owner, name):
                is_constant = name in _NUMPY_CONSTANTS and self._resolve_name(owner) is np
                return is_constant or self._resolve_function(node) is not None
            case ast.UnaryOp(operator, operand):
                return not isinstance(operator, _UNLISTED_OPERATORS) and self.allows(operand)
            case ast.BinOp(left, ast.Pow() | ast.LShift(), right) if not self._reads_column(node):
                return self.allows(left) and _is_bounded_power(left, right) and self._is_number(left)
            case ast.BinOp(left, operator, right):
                return not isinstance(operator, _UNLISTED_OPERATORS) and all(map(self._allows_operand, (left, right)))
            case ast.Compare(left, [operator], [right]):
                return not isinstance(operator, _UNLISTED_OPERATORS) and self.allows(left) and self.allows(right)
            case ast.List(items) | ast.Tuple(items):
                return all(map(self._allows_parameter, items))
            case ast.Dict(keys, values):
                return all(item is not None and self._allows_parameter(item) for item in [*keys, *values])
            case ast.Call():
                return self._allows_call(node)
        return False

    def _allows_call(self, call: ast.Call) -> bool:
        if get_quoted_name(call) is not None:
            return True
        function = self._resolve_function(call.func)
        if isinstance(function, np.ufunc):  # any further argument would be `out`, or another option
            if len(call.args) != function.nin or call.keywords or not all(map(self._allows_operand, call.args)):
                return False
            # On Python's unbounded integers, np.power and nested np.square grow as `**` does.
            return self._reads_column(call) or (function.nin == 1 and not _contains(call.args[0], ast.Call))
        return (
            function is not None
            and all(map(self.allows, call.args[:1]))
            and all(map(self._allows_parameter, call.args[1:]))
            and all(k.arg and not k.arg.startswith("_") and self._allows_parameter(k.value) for k in call.keywords)
        )

    def _allows_operand(self, node: ast.expr) -> bool:
        """Arithmetic on a list or text, as in `[0] * 10**12`, could take any amount of memory."""
        return self.allows(node) and (self._reads_column(node) or self._is_number(node))

    def _is_number(self, node: ast.expr) -> bool:
        """Whether an allowed expression that reads no column has a scalar value."""
        if isinstance(node, ast.Name | ast.Call) and (text := format_expression(node)) in self._constants:
            return not isinstance(self._constants[text], Sized)
        match node:
            case ast.Constant(value):
                return not isinstance(value, Sized)
            case ast.UnaryOp(_, operand):
                return self._is_number(operand)
            case ast.Call(function):
                return isinstance(self._resolve_function(function), np.ufunc)
        return isinstance(node, ast.BinOp | ast.Attribute)

    def _allows_parameter(self, node: ast.expr) -> bool:
        """A parameter, such as `knots`, is the same for all rows, so it must read no column."""
        return self.allows(node) and not self._reads_column(node)

    def _reads_column(self, node: ast.AST) -> bool:
        if not any(name in self._columns for name in find_column_names(node, self._columns)):
            return False
        if isinstance(node, ast.Name) or get_quoted_name(node) is not None:
            return True
        children = [*node.args, *node.keywords] if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
        return format_expression(node) not in self._constants and any(map(self._reads_column, children))

    def _resolve_name(self, node: ast.expr) -> object:
        if not isinstance(node, ast.Name) or node.id in self._columns:
            return None
        return self._constants.get(node.id, PREDEFINED.get(node.id))

    def _resolve_function(self, node: ast.expr) -> object:
        """Return the allowed function that `node` names, or None."""
        function = self._resolve_name(node)
        if isinstance(node, ast.Attribute):
            owner = self._resolve_name(node.value)
            if owner is PREDEFINED["contr"] and node.attr in _CONTRASTS:
                return getattr(owner, node.attr)
            function = vars(np).get(node.attr) if owner is np else None
        is_allowed = is_elementwise_ufunc(function) or any(function is f for f in ALLOWED_FUNCTIONS.values())
        return function if is_allowed else None
