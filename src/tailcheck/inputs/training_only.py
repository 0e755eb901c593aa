"""The encoder of a migrated formula that cannot be evaluated on new rows."""

from ..errors import InputError
from .data import Data
from .formula import FormulaEncoder
from .state import State


class TrainingOnlyEncoder(FormulaEncoder):
    """The model keeps its fitted design, so it can be checked. `reason` says why it reads no new rows."""

    state_type = "training_only"

    def __init__(self, text: str, names: list[str], response_name: str, columns: list[str], reason: str) -> None:
        super().__init__(text)
        self.names, self.response_name, self._columns, self._reason = names, response_name, columns, reason

    @property
    def refusal(self) -> str:
        return f"This model of tailcheck 0.1.0 can be checked, but cannot read new rows. {self._reason}"

    @property
    def predictor_columns(self) -> list[str]:
        return self._columns

    def read_table(self, data: object, y: object = None) -> Data:
        raise InputError(self.refusal)

    def _get_fields(self) -> State:
        return super()._get_fields() | {"reason": self._reason}

    def _set_fields(self, fields: State, trusted: bool) -> None:
        super()._set_fields(fields, trusted)
        self._columns, self._reason = fields["columns"], fields["reason"]
