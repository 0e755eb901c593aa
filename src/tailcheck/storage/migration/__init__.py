"""Convert the pickles of tailcheck 0.1.0 to today's objects."""

from collections.abc import Callable
from typing import BinaryIO

from ...diagnostics.exceedances import Exceedances, Quantile
from ...errors import InputError
from .models import migrate_model
from .reports import (
    migrate_check,
    migrate_comparison,
    migrate_distribution,
    migrate_poisson_binomial,
    migrate_reference_behavior,
    migrate_report,
)
from .unpickling import LegacyObject, LegacyUnpickler

_MIGRATIONS: dict[str, Callable[[LegacyObject], object]] = {
    "Model": migrate_model,
    "Report": migrate_report,
    "Comparison": migrate_comparison,
    "Check": migrate_check,
    "Quantile": lambda old: Quantile(old.level),
    "Exceedances": lambda old: Exceedances(**vars(old)),
    "PoissonBinomial": migrate_poisson_binomial,
    "ReferenceBehavior": migrate_reference_behavior,
}


def read_pickle(file: BinaryIO, name: str, wrap: Callable[[object], object]) -> object:
    """Unpickle `file`, which runs its code. `wrap` converts a migrated record to its public class."""

    def migrate(value: object) -> object:
        match value:
            case LegacyObject() if value.class_name in _MIGRATIONS:
                return wrap(_MIGRATIONS[value.class_name](value))
            case LegacyObject() if value.module_name.startswith("tailcheck.distributions."):
                return migrate_distribution(value)
            case LegacyObject():
                raise InputError(f"{name} holds a {value.class_name}, which has no migration. Compute it again.")
            case dict():
                return {key: migrate(item) for key, item in value.items()}
            case list() | tuple():
                return (list if isinstance(value, list) else tuple)(map(migrate, value))
        return value

    unpickler = LegacyUnpickler(file)
    content = unpickler.load()
    if not unpickler.has_tailcheck_content:
        raise InputError(f"{name} is a pickle, but holds nothing of tailcheck's.")
    if (migrated := migrate(content)) is content and unpickler.legacy_classes:
        raise InputError(
            f"{name} holds objects of tailcheck 0.1.0 inside a {type(content).__name__}. Only those in lists, tuples "
            "and dicts are migrated: take them out with version 0.1.0, and pickle them again."
        )
    return migrated
