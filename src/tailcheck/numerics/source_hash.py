"""A content hash of a module and of the modules of its own package that it imports, directly or not."""

import hashlib
import re
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

# A regular expression, because parsing every dependency with `ast` would slow each import by tenths of a second.
_IMPORT = re.compile(r"\n *(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)")


def hash_module_sources(module_name: str, path: Path) -> str:
    """The hash for the module `module_name` in the file `path`. It does not depend on the package's location."""
    return _hash_import_closure(module_name, path, path.stat().st_mtime_ns)


@cache
def _hash_import_closure(module_name: str, path: Path, _modified_time: int) -> str:
    # The modification time is in the key so that a reloaded module is hashed again.
    root = path.parents[module_name.count(".") + (path.stem == "__init__")]
    digests: dict[str, bytes] = {}
    pending = [(module_name, path)]
    while pending:
        name, source = pending.pop()
        if name not in digests:
            digests[name], imports = _scan_source(root, name, source, source.stat().st_mtime_ns)
            pending.extend(imports)
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@cache
def _scan_source(root: Path, module_name: str, path: Path, _modified_time: int) -> tuple[bytes, list[tuple[str, Path]]]:
    """The file's digest, and the name and file of each module under `root` that it imports."""
    text = path.read_text(encoding="utf-8")
    package = module_name if path.stem == "__init__" else module_name.rpartition(".")[0]
    imports = []
    for origin, names in _IMPORT.findall("\n" + text):
        for name in re.findall(r"[\w.*]+", names):
            # `from a import b` depends on the module a.b if there is one, and otherwise on a.
            parent = resolve_name(origin, package)
            for candidate in (f"{parent}.{name}", parent) if origin else (name,):
                if source := _find_source(root, module_name.partition(".")[0], candidate):
                    imports.append((candidate, source))
                    break
    return hashlib.sha256(text.encode()).digest(), imports


@cache
def _find_source(root: Path, top_level_package: str, module_name: str) -> Path | None:
    parts = module_name.split(".")
    if parts[0] != top_level_package:
        return None
    stem = root.joinpath(*parts)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)
