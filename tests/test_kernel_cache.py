"""The on-disk kernel cache, tested on a small package in subprocesses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tailcheck
from tailcheck.numerics.source_hash import hash_module_sources

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2.0\n",
    "unrelated.py": "",
    "callee.py": """
from tailcheck.numerics.jit import inlined
from .constants import (
    FACTOR,
)
@inlined
def multiply(x):
    return FACTOR * x
""",
    "caller.py": """
from tailcheck.numerics.jit import kernel
from . import callee
@kernel
def compute(x):
    return callee.multiply(x)
""",
}
PROGRAM = "from example.caller import compute; print(compute(1.0), len(compute.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "first" / "example"
    directory.mkdir(parents=True)
    for name, text in SOURCES.items():
        (directory / name).write_text(text)
    return directory


def run_kernel(package, **variables):
    """The kernel's result, and whether it was loaded from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-W", "error", "-c", PROGRAM]
    output = subprocess.check_output(command, cwd=package.parent, env=environment, text=True)
    value, hit_count = output.split()
    return float(value), hit_count == "1"


def test_only_a_change_to_a_dependency_invalidates_the_cache(package):
    assert run_kernel(package) == (2.0, False)
    (package / "unrelated.py").write_text("VALUE = 1\n")
    assert run_kernel(package) == (2.0, True)
    (package / "constants.py").write_text("FACTOR = 3.0\n")
    assert run_kernel(package) == (3.0, False)
    [entry] = (package / "__pycache__").iterdir()  # the stale entry is deleted
    entry.write_bytes(entry.read_bytes()[:100])
    assert run_kernel(package) == (3.0, False)


def test_checkouts_share_numba_cache_dir(package, tmp_path):
    copy = shutil.copytree(package, tmp_path / "second" / "example")
    assert run_kernel(package, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == (2.0, False)
    assert run_kernel(copy, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == (2.0, True)


def test_a_read_only_package_uses_the_home_directory_or_no_cache(package, tmp_path):
    # A file in place of a directory blocks writes for root too, unlike permission bits.
    (package / "__pycache__").touch()
    copy = shutil.copytree(
        Path(tailcheck.__file__).parent, package.parent / "tailcheck", ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "numerics" / "__pycache__").touch()
    home = tmp_path / "home"
    variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    home.touch()
    assert run_kernel(package, **variables) == (2.0, False)
    assert not list(tmp_path.rglob("*.nbc"))
    home.unlink()
    assert run_kernel(package, **variables) == (2.0, False)
    assert len(list(home.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "import example.constants",
        "import os, example.constants as constants",
        "from example import constants",
        "from example.constants import FACTOR",
        "from . import unrelated, constants as other",
        "from .constants import *",
        "if True:\n    from .callee import multiply",
    ],
)
def test_every_import_form_is_a_dependency(package, tmp_path, statement):
    (package / "caller.py").write_text(statement)
    copy = shutil.copytree(package, tmp_path / "second" / "example")
    (copy / "constants.py").write_text("FACTOR = 3.0\n")
    original, changed = (hash_module_sources("example.caller", root / "caller.py") for root in (package, copy))
    assert original != changed
