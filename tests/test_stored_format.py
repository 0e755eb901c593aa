"""Files of the released format keep opening. Invalid and malicious files are refused, and run no code."""

import io
import json
import os
import pickle
import pkgutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import GammaRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stored_schema import describe_schema, find_incompatibilities

import tailcheck as tc

DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
MODEL_FILE = (DIRECTORY / "dispersion_formula.tailcheck").read_bytes()
MANIFEST = "tailcheck.json"


def load_bytes(content, **options):
    return tc.load(io.BytesIO(content), **options)


def replace_member(name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(MODEL_FILE)) as source, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for member in source.namelist():
            target.writestr(member, change(source.read(member)) if member == name else source.read(member))
    return file.getvalue()


def replace_text(old, new):
    return replace_member(MANIFEST, lambda manifest: manifest.replace(old.encode(), new.encode()))


def create_npy_header(descr, shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def create_foreign_zip():
    file = io.BytesIO()
    np.savez(file, values=np.arange(3))
    return file.getvalue()


def test_no_released_tag_or_field_has_changed():
    released = json.loads((DIRECTORY / "schema.json").read_text())
    assert find_incompatibilities(released, describe_schema()) == [], "This change needs a migration."
    renamed = released | {"heap": {"amount": True, "row_count": True, "fraction": True}}
    assert find_incompatibilities(released, renamed) == ["heap.value is gone", "heap.amount is new and has no default"]


@pytest.mark.parametrize(
    "name",
    ["from_glum:FormulaDesign", "from_statsmodels:_build_patsy_design", "from_statsmodels:_build_formulaic_design"],
)
def test_the_names_that_pickled_library_designs_refer_to_exist(name):
    assert callable(pkgutil.resolve_name(f"tailcheck.adapters.{name}"))


@pytest.mark.parametrize("name", EXPECTED["sf_at_3"])
def test_a_stored_model_predicts_as_it_did(name):
    prediction = tc.load(DIRECTORY / f"{name}.tailcheck").predict(EXPECTED["new_rows"])
    assert prediction.sf(3) == approx(EXPECTED["sf_at_3"][name], rel=1e-12)
    low, high = prediction.interval("sf", 3)
    assert np.all((low < prediction.sf(3)) & (prediction.sf(3) < high))


def test_stored_rows_and_reports_open():
    model = tc.load(DIRECTORY / "with_data.tailcheck")
    assert model.loglik == approx(EXPECTED["loglik"], rel=1e-10)
    assert len(tc.check(model, replicates=19).residuals) == 120
    for name, ratios in EXPECTED["ratios"].items():
        result = tc.load(DIRECTORY / f"{name}.tailcheck")
        assert result.exceedances.ratio.tolist() == ratios
        assert str(result).startswith(result.headline[:30])


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        *[(MODEL_FILE[:size], "is truncated") for size in (2, 35, 1000, -1)],
        (b"age,cost\n1,2\n", "not a model, report or comparison"),
        (b'{"name": "package"}', "not a model, report or comparison"),
        (create_foreign_zip(), "not one that tailcheck wrote"),
        (replace_text('"format_version":1', '"format_version":2'), "newer tailcheck: it has format version 2"),
        (replace_text('"basis":{"basis"', '"basis":{"os.system"'), "newer tailcheck: it has the type 'os.system'"),
        (replace_text('"rotation"', '"shear"'), "newer tailcheck: it has the field 'shear'"),
        (replace_text('{"family":"gamma"}', '{"family":"stable"}'), "newer tailcheck: it has the family 'stable'"),
        (b'{"schema_version": 2, "verdict": "misfit"}', "newer tailcheck"),
        (b'{"schema_version": 1, "verdict": "misf', "truncated"),
        (pickle.dumps([1]), "is a pickle.*trusted=True"),
        (pickle.dumps(tc.Quantile(0.5), protocol=0), "is a pickle.*trusted=True"),
        (replace_member("arrays/0.npy", lambda _: create_npy_header("<f8", (10**13,))), "corrupt.*shape"),
        (replace_member("arrays/0.npy", lambda _: create_npy_header("<f8", (10**8,))), "corrupt"),
        (replace_member("arrays/0.npy", lambda _: create_npy_header("|O", (1,)) + pickle.dumps(1)), "corrupt.*dtype"),
        (replace_member("arrays/0.npy", lambda _: create_npy_header("<i8", (1,)) + bytes(8)), "corrupt.*shape"),
        (replace_member(MANIFEST, lambda manifest: manifest + b" " * 2**25), "past the limit"),
        (replace_member(MANIFEST, lambda _: b"[" * 10**6), "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_is_an_input_error_that_says_which(content, message):
    with pytest.raises(tc.InputError, match=message):
        load_bytes(content)


def test_a_trusted_pickle_may_still_be_invalid():
    legacy = (DIRECTORY.parent / "v0_1_0" / "gamma.pkl").read_bytes()
    for content, message in ((legacy[:5000], "truncated"), (pickle.dumps([1]), "nothing of tailcheck's")):
        with pytest.raises(tc.InputError, match=message):
            load_bytes(content, trusted=True)
    assert load_bytes(pickle.dumps(load_bytes(MODEL_FILE)), trusted=True).family == "gamma"


@given(st.integers(0, len(MODEL_FILE) - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_changes_no_prediction(index, mask):
    content = bytearray(MODEL_FILE)
    content[index] ^= mask
    try:
        model = load_bytes(content)
    except tc.InputError:
        return
    assert model.predict(EXPECTED["new_rows"]).sf(3) == approx(EXPECTED["sf_at_3"]["dispersion_formula"], rel=1e-12)


def test_a_formula_that_calls_import_is_refused_without_running(tmp_path):
    marker = tmp_path / "marker"
    content = replace_text("I(2 * age)", f"I(__import__('os').mkdir('{marker.as_posix()}') or age)")
    with pytest.raises(tc.InputError, match="arbitrary code.*trusted=True"):
        load_bytes(content)
    with pytest.raises(tc.InputError, match="True or False"):
        load_bytes(content, trusted="false")
    assert not marker.exists()
    load_bytes(content, trusted=True).predict(EXPECTED["new_rows"] | {"age": [0.0] * 3})
    assert marker.exists()  # so the refusal is what kept it from running


@pytest.mark.parametrize(
    "term",
    [
        "age + 9**9**9",
        "age + (10**400)**400",
        "age + (1 << 10**12)",
        "[0] * 10**12",
        "I('a') * 10**12",
        "np.multiply('a', 10**12)",
        "age + np.power(10**30, 10**30)",
        "age + np.square(np.square(10**30))",
    ],
)
def test_a_formula_that_could_exhaust_memory_is_refused(term):
    with pytest.raises(tc.InputError, match="trusted=True"):
        load_bytes(replace_text("I(2 * age)", f"I({term})"))


def test_plain_arithmetic_needs_no_trust(claims, tmp_path):
    model = tc.fit("cost ~ I(age**(1 / 3) * 10**-3) + np.sin(2 * np.pi * years / np.log(2))", claims, family="gamma")
    model.save(tmp_path / "model")
    assert np.array_equal(tc.load(tmp_path / "model").predict(claims).mean, model.predict(claims).mean)


def test_a_pipeline_loads_only_if_trusted(claims, tmp_path):
    x = claims[["age", "years"]]
    pipeline = make_pipeline(StandardScaler(), GammaRegressor(alpha=0, tol=1e-9)).fit(x, claims.cost)
    tc.from_model(pipeline, x, claims.cost).save(tmp_path / "model")
    with pytest.raises(tc.InputError, match="trusted=True"):
        tc.load(tmp_path / "model")
    assert tc.load(tmp_path / "model", trusted=True).predict(x).mean == approx(pipeline.predict(x), rel=1e-5)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail_sync(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(tc.InputError, match="No space"):
        load_bytes(MODEL_FILE).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(tc.InputError, match="Cannot read .*No such file"):
        tc.load(tmp_path / "absent")
