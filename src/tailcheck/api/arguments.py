"""Group the keyword arguments of a public function, so that each is written once, in its signature."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature


def collect_arguments[Options](create_options: Callable[..., Options], arguments: Mapping[str, object]) -> Options:
    """Call `create_options` with those of `arguments`, usually `locals()`, that it has a parameter for."""
    return create_options(
        **{name: arguments[name] for name in _get_parameter_names(create_options) if name in arguments}
    )


@cache
def _get_parameter_names(create_options: Callable[..., object]) -> tuple[str, ...]:
    return tuple(signature(create_options).parameters)
