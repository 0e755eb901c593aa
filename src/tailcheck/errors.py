"""The two errors that tailcheck raises."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert


@dataclass(frozen=True)
class Option:
    """The name of a keyword argument in a message. The command line shows it as its flag."""

    name: str
    is_enabled: bool = False  # the message is about setting it to True, which a flag does by itself

    def __str__(self) -> str:
        return f"{self.name}=True" if self.is_enabled else self.name


type Message = str | Template | TailcheckError


def _split_message(message: Message) -> Iterator[str | Option]:
    if isinstance(message, TailcheckError):
        yield from message.parts
        return
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Option):
            yield item.value
        elif isinstance(item.value, Template | TailcheckError):
            yield from _split_message(item.value)
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


class TailcheckError(Exception):
    """An error whose message is text, or a template string that holds `Option`s, templates or other such errors."""

    def __init__(self, message: Message) -> None:
        self.parts = tuple(_split_message(message))
        super().__init__(self.format_message(str))

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        return "".join(part if isinstance(part, str) else format_option(part) for part in self.parts)


class InputError(TailcheckError, ValueError):
    """The input cannot be used. The message names the cause, the first bad row and the remedy.

    Parameters
    ----------
    message : str
        What is wrong with the input.

    Examples
    --------
    >>> import tailcheck as tc
    >>> try:
    ...     tc.Gamma(mean=-1, dispersion=1)
    ... except tc.InputError as error:
    ...     print(error)
    mean must be positive and finite, but it is -1.
    """


class FitError(TailcheckError, RuntimeError):
    """An estimate did not converge, so there is no result to return.

    Parameters
    ----------
    message : str
        What did not converge.

    Examples
    --------
    >>> import tailcheck as tc
    >>> issubclass(tc.FitError, RuntimeError)
    True
    """
