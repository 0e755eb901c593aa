"""Every example in the README, the manual and the docstrings runs unchanged, and prints the figures quoted from it."""

import doctest
import importlib
import inspect
import re
import shlex
from annotationlib import Format
from pathlib import Path
from unittest import mock

import pytest

import tailcheck
from tailcheck import cli, limits
from tailcheck.families import FAMILIES
from tailcheck.inputs.penalized_terms import MAX_CROSS_PRODUCTS, MAX_DENSE_COEFFICIENTS
from tailcheck.readers.header import MAX_HEADER_LINE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES_OF_0_1_0 = sorted((ROOT / "tests" / "fixtures" / "v0_1_0" / "examples").glob("*.md"))
SOURCE_ROOT = Path(tailcheck.__file__).parents[1]
MODULE_NAMES = sorted(
    ".".join(path.relative_to(SOURCE_ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (SOURCE_ROOT / "tailcheck").rglob("*.py")
    if path.stem != "__main__"
)
EXAMPLES = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
QUOTED_OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```", re.DOTALL | re.MULTILINE)
QUOTED_RATIO = re.compile(r"\| ([\d.]+ \([\d.]+ to [\d.]+\))")


@pytest.fixture(autouse=True)
def restore_families():
    """An example registers a family, which must not reach other tests."""
    with mock.patch.dict(FAMILIES):
        yield


def run_examples(page):
    namespace = {}
    for language, code in EXAMPLES.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for line in re.findall(r"^\$ tailcheck (.*)", code.replace("\\\n", " "), re.MULTILINE):
            assert cli.main(shlex.split(line, comments=True)) in ((0, 1) if "--fail-on-misfit" in line else (0,))


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLES.search(page.read_text())], ids=lambda p: p.name)
def test_examples_run_and_print_what_is_quoted(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
    text, stdout = page.read_text(), capsys.readouterr().out
    quotations = QUOTED_OUTPUT.findall(text) + QUOTED_RATIO.findall(text) * (page.stem in ("README", "tutorial"))
    assert [quotation for quotation in quotations if quotation not in stdout] == []


@pytest.mark.parametrize("page", PAGES_OF_0_1_0, ids=lambda page: page.name)
def test_the_examples_of_0_1_0_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in tailcheck.__all__ if f"`{name}`" not in text] == []


def test_the_generated_pages_have_every_public_name():
    text = "".join(page.read_text() for page in (ROOT / "docs" / "api").glob("*.md"))
    assert set(re.findall(r"^::: tailcheck\.(\w+)$", text, re.MULTILINE)) == set(tailcheck.__all__) - {"__version__"}


def test_the_stated_input_limits_are_those_in_force():
    stated = re.findall(r"\| ([\d,]+) \|$", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    expected = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    expected += [MAX_CROSS_PRODUCTS, MAX_DENSE_COEFFICIENTS, MAX_HEADER_LINE]
    assert sorted(int(value.replace(",", "")) for value in stated) == sorted(expected)


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_run(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert doctest.testmod(importlib.import_module(module_name)).failed == 0


@pytest.mark.parametrize("name", [name for name in tailcheck.__all__ if name != "__version__"])
def test_public_names_have_numpydoc_docstrings(name):
    value = getattr(tailcheck, name)
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.cleandoc(value.__doc__ or ""), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    assert ">>> " in sections.get("Examples", "")
    assert value.__module__ in MODULE_NAMES  # so the example is run
    if inspect.isfunction(inspect.unwrap(value)):
        assert "Returns" in sections
        entries = re.findall(r"^\S[^:\n]*", sections.get("Parameters", ""), re.MULTILINE)
        documented = set(re.findall(r"\w+", " ".join(entries)))
        assert set(inspect.signature(value, annotation_format=Format.STRING).parameters) <= documented
    else:  # users construct some classes, and only read others
        assert sections.keys() & {"Parameters", "Attributes"}
