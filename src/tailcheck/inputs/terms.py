"""Parse a formula into terms, and refuse notation that would be misread."""

import keyword
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Token
from formulaic.utils.layered_mapping import LayeredMapping

from ..errors import InputError, Option
from .data import format_first_line, suggest_name
from .groups import split_random_intercepts
from .names import escape_names, find_column_names, from_identifier, parse_expression, to_identifier, unescape_names

ANY_COLUMN = "\0"  # given as a known column, it is among the predictors if the formula has a dot
_CATEGORICAL_COLUMN = re.compile(r"C\(\s*(\w+|`[^`]*`|Q\([^)]*\))\s*(,.*)?\)")


@dataclass(frozen=True)
class TermFactor:
    """A column (`method` is "lookup"), a Python expression ("python") or a number ("literal")."""

    name: str
    method: str
    columns: tuple[str, ...]

    @classmethod
    def create(cls, name: str, method: str, known_columns: Collection[object]) -> TermFactor:
        if method == "python":
            return cls(name, method, tuple(find_column_names(parse_expression(name), known_columns)))
        return cls(name, method, (name,) if method == "lookup" else ())

    @property
    def is_categorical_column(self) -> bool:
        """Whether it is `C(column)`, so that the column's numbers are labels."""
        return self.method == "python" and bool(self.columns and _CATEGORICAL_COLUMN.fullmatch(self.name))


type TermList = list[list[TermFactor]]


def list_factors(terms: TermList) -> list[TermFactor]:
    return list(dict.fromkeys(factor for term in terms for factor in term if factor.method != "literal"))


def list_columns(terms: TermList) -> list[str]:
    return list(dict.fromkeys(name for factor in list_factors(terms) for name in factor.columns))


def restrict_columns(terms: TermList, columns: Collection[object]) -> TermList:
    """Return `terms` with the names that are not in `columns` read as variables, not as columns."""
    return [[replace(f, columns=tuple(name for name in f.columns if name in columns)) for f in term] for term in terms]


def convert_terms(formula: SimpleFormula, known_columns: Collection[object]) -> TermList:
    def convert(factor: Factor) -> TermFactor:
        method = factor.eval_method.value
        name = from_identifier(factor.expr) if method == "lookup" else unescape_names(factor.expr)
        return TermFactor.create(name, method, known_columns)

    return [[convert(factor) for factor in term.factors] for term in formula]


class Terms:
    """A parsed formula. The dot stands for the known columns that are neither `reserved` nor on the left side."""

    def __init__(
        self,
        text: str,
        known_columns: Collection[object] = (),
        has_response: bool = True,
        reserved: Collection[object] = (),
    ) -> None:
        if not isinstance(text, str):
            raise InputError("The formula must be text, such as 'cost ~ age'. For arrays, use fit_matrix.")
        self._text, self._known_columns, self._has_response = text, known_columns, has_response
        self._fixed_text, self.groups = split_random_intercepts(text)
        self._group_columns = [name for columns in self.groups for name in columns]
        self.left, self.right = self._parse([ANY_COLUMN])
        self.responses = list_columns(self.left)
        self.has_dot = ANY_COLUMN in list_columns(self.right)
        if self.has_dot:
            excluded = {*self.responses, *reserved, *self._group_columns}
            names = [name for name in known_columns if name not in excluded]
            if unnamed := [name for name in names if not isinstance(name, str)]:
                raise InputError(f"A dot in a formula cannot select the column {unnamed[0]!r}. Give it a str name.")
            self.right = self._parse(map(str, names))[1]
        self.predictors = list(dict.fromkeys([*list_columns(self.right), *self._group_columns]))

    @property
    def categorical_columns(self) -> list[str]:
        """The columns in factors such as `C(site)` and in groups, whose numbers are labels."""
        return [f.columns[0] for f in list_factors(self.right) if f.is_categorical_column] + self._group_columns

    def _parse(self, dot_columns: Iterable[str]) -> tuple[TermList, TermList]:
        text = self._text
        context = LayeredMapping(LayeredMapping(dict.fromkeys(map(to_identifier, dot_columns)), name="data"))
        try:
            parsed = Formula.from_spec(escape_names(self._fixed_text), context=context)
            left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
            if isinstance(right, SimpleFormula):
                if isinstance(left, SimpleFormula) and self._has_response:
                    return convert_terms(left, self._known_columns), convert_terms(right, self._known_columns)
                if left is None and not self._has_response:
                    return [], convert_terms(right, self._known_columns)
        except (FormulaicError, SyntaxError) as error:
            reason = unescape_names(format_first_line(error))
            raise InputError(
                f"Cannot read the formula {text!r}: {reason} Put names with spaces in `backticks`."
            ) from None
        if self._has_response:
            raise InputError(
                f"The formula {text!r} needs a response and one list of predictors, as in 'cost ~ age + sex'."
            )
        raise InputError(
            f"The formula {text!r} must have no left side and one list of predictors, as in '~ age + sex'."
        )

    def validate_notation(self) -> None:
        """Refuse arithmetic that the formula language reads as an operation on terms."""
        escaped = escape_names(self._fixed_text)
        tokens = list(tokenize(escaped))
        tilde_index = next((k for k, token in enumerate(tokens) if _is_operator(token, "~")), 0)
        left, right = tokens[:tilde_index], tokens[tilde_index:]
        if any(t.kind is Token.Kind.VALUE or (t.kind is Token.Kind.OPERATOR and t.token != "+") for t in left):
            raise InputError(f"For arithmetic in the response, write I({self._text.partition('~')[0].strip()}).")
        if any(token.kind is Token.Kind.PYTHON and re.match(r"offset\s*\(", token.token) for token in right):
            raise InputError(t"A formula has no offset(). Use the option {Option('offset')} or {Option('exposure')}.")
        operands = [token.token.replace(" ", "") for token in right]
        for k, token in enumerate(right[:-1]):
            following = right[k + 1]
            if token.token in ("**", "^") and right[k - 1].kind is not Token.Kind.CONTEXT:
                raise InputError(
                    f"In the formula {self._text!r}, x**2 means x interacting with itself, which is x. Write I(x**2)."
                )
            is_variable = following.kind in (Token.Kind.NAME, Token.Kind.PYTHON) and following.token != "."
            if _is_operator(token, "-") and is_variable and operands.count(operands[k + 1]) == 1:
                self._validate_removal(from_identifier(following.token))

    def _validate_removal(self, name: str) -> None:
        """`name` follows a minus sign and is nowhere else in the formula, so only a dot can have included it."""
        if not self.has_dot:
            raise InputError(
                f"In the formula {self._text!r}, the minus sign removes the term {unescape_names(name)!r}, which the "
                "formula does not have. For a difference, write I(a - b)."
            )
        if name not in self._known_columns:
            raise InputError(f"The data have no column {name!r}. {suggest_name(name, self._known_columns, 'columns')}")


def _is_operator(token: Token, symbol: str) -> bool:
    return token.kind is Token.Kind.OPERATOR and symbol in token.token  # adjacent operators are one token


def quote_name(name: str) -> str:
    """A column's name as a formula writes it."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"
