"""Unpickle the objects of tailcheck 0.1.0 as plain attribute holders, since their classes no longer exist."""

import pickle
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from ...diagnostics.verdict import Verdict


class LegacyObject:
    module_name: ClassVar[str]
    class_name: ClassVar[str]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class LegacyUnpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.has_tailcheck_content = False
        self.legacy_classes: dict[tuple[str, str], type] = {}

    def find_class(self, module: str, name: str) -> object:
        self.has_tailcheck_content |= module.partition(".")[0] == "tailcheck"
        if not module.startswith("tailcheck."):  # today's pickles refer to the package itself
            return super().find_class(module, name)
        if name == "Verdict":
            return Verdict
        attributes = {"module_name": module, "class_name": name}
        return self.legacy_classes.setdefault((module, name), type(name, (LegacyObject,), attributes))


def get_family_name(legacy_class: type[LegacyObject]) -> str:
    """In 0.1.0 a family was a distribution class, in a module with the family's name."""
    return legacy_class.module_name.rpartition(".")[2]
