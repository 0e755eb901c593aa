"""Column names in formula text: quoting, and the names that a Python expression reads."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Container

from formulaic.transforms import TRANSFORMS

_STRING_OR_QUOTED_NAME = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`""")
_ALIAS = re.compile(r"\b_column_((?:[0-9a-f]{2})*)_\b")
_PREDEFINED_NAMES = {*TRANSFORMS, "str", "int", "float", "bool", "object"}


def to_identifier(name: str) -> str:
    """Return `name` if Python reads it unchanged, else an alias that no other name shares."""
    is_plain = name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)
    return name if is_plain else f"_column_{name.encode().hex()}_"


def from_identifier(identifier: str) -> str:
    match = _ALIAS.fullmatch(identifier)
    return bytes.fromhex(match[1]).decode() if match else identifier


def escape_names(text: str) -> str:
    """Replace names in backticks by identifiers. formulaic's own aliases collide, as for `a b` and `a_b`."""
    return _STRING_OR_QUOTED_NAME.sub(lambda m: m[0] if m[1] is None else f" {to_identifier(m[1])} ", text).strip()


def unescape_names(text: str) -> str:
    return _ALIAS.sub(lambda match: f"`{from_identifier(match[0])}`", text)


def parse_expression(text: str) -> ast.expr:
    return ast.parse(escape_names(text), mode="eval").body


def format_expression(node: ast.AST) -> str:
    return unescape_names(ast.unparse(node))


def get_quoted_name(node: ast.AST) -> str | None:
    """Return the column name in `Q('name')`, or None for any other node."""
    match node:
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def find_column_names(expression: ast.AST, known_columns: Container[object]) -> list[str]:
    """Return the free names that `expression` reads as values, without predefined ones that are no known column."""
    nodes = list(ast.walk(expression))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    free = [
        from_identifier(n.id) for n in nodes if isinstance(n, ast.Name) and n not in functions and n.id not in bound
    ]
    quoted = [name for node in nodes if (name := get_quoted_name(node)) is not None]
    return list(dict.fromkeys(quoted + [n for n in free if n in known_columns or n not in _PREDEFINED_NAMES]))
