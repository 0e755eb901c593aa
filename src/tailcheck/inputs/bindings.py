"""The options that give a value for each row: which column or array plays each role."""

from dataclasses import dataclass, fields, replace

from ..errors import InputError, Option
from .data import Data, LogColumn, is_number

RECORDING_ROLES = ("censored_at", "truncated_below", "deductible", "policy_limit", "rounding")


@dataclass(frozen=True)
class ColumnBindings:
    """Each is None, a column name, one number, or a value per row."""

    weights: object = None
    frequencies: object = None
    trials: object = None
    offset: object = None
    exposure: object = None
    censored_at: object = None
    truncated_below: object = None
    deductible: object = None
    policy_limit: object = None
    rounding: object = None  # or "auto", which is no column

    @property
    def is_rounding_automatic(self) -> bool:
        return isinstance(self.rounding, str) and self.rounding == "auto"

    def get_assigned(self) -> dict[str, object]:
        assigned = {role.name: value for role in fields(self) if (value := getattr(self, role.name)) is not None}
        if self.is_rounding_automatic:
            del assigned["rounding"]
        return assigned

    def drop_recording(self) -> ColumnBindings:
        """The bindings that a ground-up prediction needs."""
        return replace(self, **dict.fromkeys(RECORDING_ROLES))

    def get_column_names(self) -> list[str]:
        """The columns that are named, directly or by a Series."""
        names = (getattr(source, "name", source) for source in self.get_assigned().values())
        return [name for name in names if isinstance(name, str)]

    def drop_arrays(self) -> ColumnBindings:
        """The same bindings with True in place of each array, so that they hold no row."""
        assigned = self.get_assigned().items()
        arrays = [role for role, source in assigned if not (isinstance(source, str | LogColumn) or is_number(source))]
        return replace(self, **dict.fromkeys(arrays, True))

    def resolve(self, data: Data, given: ColumnBindings, has_trials: bool) -> ColumnBindings:
        """For new rows of a model with these bindings: what is `given`, else the columns that the fit named."""
        resolved = given.get_assigned()
        for role, source in self.get_assigned().items():
            if role in resolved or (role == "trials" and has_trials):
                continue
            column = source.name if isinstance(source, LogColumn) else source
            if source is not True and (not isinstance(column, str) or column in data.frame):
                resolved[role] = source
            elif role != "frequencies":
                origin = "an array" if source is True else f"the column {column!r}, which these rows lack"
                prediction = f"predict(rows, {role}=...), or " * (role not in RECORDING_ROLES)
                advice = " A weight of 1 gives a single claim." * (role == "weights")
                raise InputError(
                    t"The fit took its {role} from {origin}. Give the {Option(role)} of the new rows: "
                    t"{prediction}validation=(rows, y or None, {{{role!r}: ...}}).{advice}"
                )
        return ColumnBindings(**resolved)
