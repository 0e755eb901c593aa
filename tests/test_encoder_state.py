"""An encoder's state is JSON, gives the same design, holds no data, and runs no code unless it is trusted."""

import datetime
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formulaic import model_matrix
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.impute import KNNImputer
from sklearn.linear_model import GammaRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.formula import options as formula_options

import tailcheck as tc
from tailcheck.adapters import from_sklearn, from_statsmodels
from tailcheck.inputs.bindings import ColumnBindings
from tailcheck.inputs.formula import FormulaEncoder
from tailcheck.inputs.restoration import restore_encoder
from tailcheck.inputs.row_independence import to_dense

FORMULAS = [
    "cost ~ bs(age, df=5) + cr(years, df=3, constraints='center') + cc(visits, df=3)",
    "np.log(cost) ~ poly(age, 3) + center(years):region + scale(visits)",
    "cost ~ C(region, contr.sum) * C(copies, Treatment(2)) + C(age > 40, contr.poly)",
    "cost ~ I(age - age.mean()) + bs(years, knots=np.quantile(years, [0.3, 0.6])) + Q('visits')",
    "cost ~ C(age // 1):years + hashed(region, 4)",
    "cost ~ .",
]


def encode(encoder, rows):
    return to_dense(encoder.encode(encoder.read_table(rows), np.arange(len(rows))))


def fit_encoder(formula, rows):
    encoder = FormulaEncoder(formula)
    encoder.read_response(encoder.read_table(rows))
    return encoder, encode(encoder, rows)


def to_json(encoder):
    return json.dumps(encoder.to_state(), allow_nan=False, default=np.ndarray.tolist)


def test_a_new_process_builds_the_same_designs(claims, tmp_path):
    encoders, designs = zip(*(fit_encoder(formula, claims) for formula in FORMULAS), strict=True)
    (tmp_path / "states.json").write_text(json.dumps([encoder.to_state() for encoder in encoders]))
    claims[:7].to_parquet(tmp_path / "rows.parquet")
    script = (
        "import json, numpy as np, pandas as pd; from scipy.sparse import csr_array\n"
        "from tailcheck.inputs.restoration import restore_encoder\n"
        "encoders = [restore_encoder(state, False) for state in json.load(open('states.json'))]\n"
        "designs = [e.encode(e.read_table(pd.read_parquet('rows.parquet')), np.arange(7)) for e in encoders]\n"
        "np.savez('designs', *(csr_array(x).toarray() for x in designs))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for restored, expected in zip(np.load(tmp_path / "designs.npz").values(), designs, strict=True):
        assert restored == approx(expected[:7], rel=1e-12, abs=1e-12)


@pytest.mark.parametrize(
    "levels",
    [
        pd.Series([1.5, np.inf], dtype="float32"),
        pd.Series([2**60, 2**60 + 1]),
        pd.Series([True, False]),
        pd.Series([b"a", b"b"]),
        pd.Series([Decimal("1.1"), Decimal(2)]),
        pd.Series([datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)]),
        pd.Series(pd.date_range("2024", periods=2, tz="Europe/Zurich")),
        pd.Series(pd.to_timedelta([1, 2], "D")),
        pd.Series(pd.period_range("2024", periods=2, freq="Q")),
        pd.Series(pd.cut([1, 3], [0, 2, 4])),
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
def test_levels_of_each_dtype(claims, levels):
    rows = claims.assign(group=levels.iloc[claims.index % 2].array)
    restored = restore_encoder(json.loads(to_json(fit_encoder("cost ~ C(group)", rows)[0])), trusted=False)
    assert encode(restored, rows[1:4])[:, 1].tolist() == [float(value == levels.max()) for value in rows.group[1:4]]


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize(
    "terms",
    [
        "age * region + bs(years, df=4)",
        "I(age - rows.age.mean()) + I(years - years.mean())",
        "scale(age) + C(region, Helmert) + I(years > limit)",
        "root(age) + cr(years, 3)",
    ],
)
def test_an_imported_formula_is_restored_untrusted(claims, terms, engine, monkeypatch):
    monkeypatch.setattr(formula_options, "formula_engine", engine)
    limit, root = 1.5, np.sqrt  # noqa: F841 (the formula reads them)
    rows = claims.assign(patient="Jane Roe", cost=claims.cost.mask(claims.index == 299))
    result = smf.ols(f"cost ~ {terms}", rows).fit()
    stored = to_json(from_statsmodels.describe_fit(result, None, None, ColumnBindings()).encoder)
    assert "patient" not in stored and "Jane" not in stored and len(stored) < 5000
    assert encode(restore_encoder(json.loads(stored), False), claims[:9]) == approx(result.model.exog[:9], abs=1e-12)


@pytest.mark.parametrize("terms", ["halve(age)", "te(cr(age, 3), cr(years, 3))"])
def test_the_users_code_is_restored_only_if_trusted(claims, terms):
    def halve(values):
        return values / 2

    result = smf.ols(f"cost ~ {terms}", claims.assign(patient="Jane Roe")).fit()
    stored = to_json(from_statsmodels.describe_fit(result, None, None, ColumnBindings()).encoder)
    assert str(list(b"Jane Roe"))[1:-1] not in stored
    with pytest.raises(tc.InputError, match="trusted=True"):
        restore_encoder(json.loads(stored), trusted=False)
    assert encode(restore_encoder(json.loads(stored), True), claims[:9]) == approx(result.model.exog[:9], abs=1e-12)


def test_a_pipeline_is_restored_only_if_trusted(claims):
    columns = make_column_transformer((StandardScaler(), ["age"]), (OneHotEncoder(), [1]))
    fitted = make_pipeline(columns, GammaRegressor()).fit(claims, claims.cost)
    encoder = from_sklearn.describe_fit(fitted, claims, claims.cost, ColumnBindings()).encoder
    assert encoder.input_columns == ["cost", "age", "region"]
    with pytest.raises(tc.InputError, match="trusted=True"):
        restore_encoder(encoder.to_state(), trusted=False)
    assert encode(restore_encoder(encoder.to_state(), True), claims)[:, 1:] == approx(columns.transform(claims))


def test_a_step_that_holds_the_training_rows_is_stored_only_with_the_data(claims):
    x = claims[["age", "years"]]
    fitted = make_pipeline(KNNImputer(), GammaRegressor()).fit(x, claims.cost)
    encoder = from_sklearn.describe_fit(fitted, x, claims.cost, ColumnBindings()).encoder
    with pytest.raises(tc.InputError, match="300 training rows.*include_data"):
        encoder.to_state()
    assert encode(restore_encoder(encoder.to_state(include_data=True), True), x)[:, 1:] == approx(x.to_numpy())


@pytest.mark.parametrize(
    "term",
    [
        "__import__('pathlib').Path('marker').touch()",
        "I(open('marker', 'w'))",
        "np.save('marker', age)",
        "age.to_csv('marker')",
        "I(age.__class__)",
        "I(np.add.reduce)",
        "I((lambda: age)())",
        "I([value for value in age])",
        "np.exp(age, out=age)",
        "np.exp(age, age)",
        "scale(age, _state=1)",
        "scale(*age)",
    ],
)
@pytest.mark.parametrize("count", [1, -1], ids=["description", "everywhere"])
def test_an_untrusted_formula_runs_no_code(claims, term, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = to_json(fit_encoder("cost ~ np.log(age)", claims)[0]).replace("np.log(age)", term, count)
    with pytest.raises(tc.InputError, match="trusted=True"):
        restore_encoder(json.loads(stored), trusted=False)
    assert not list(tmp_path.iterdir())


def test_trust_allows_any_formula(claims):
    encoder, design = fit_encoder("cost ~ age.clip(30, 50)", claims)
    assert encode(restore_encoder(encoder.to_state(), trusted=True), claims) == approx(design)


def test_an_invalid_state_is_an_input_error():
    with pytest.raises(tc.InputError, match="invalid"):
        restore_encoder({"type": "formula"}, trusted=False)


def test_an_encoder_is_rebuilt_from_a_model_spec(claims):
    terms = "bs(age, df=4) + region:scale(years)"
    matrix, table = model_matrix(terms, claims), FormulaEncoder("cost ~ 1").read_table(claims)
    levels = {"region": sorted(set(claims.region))}
    encoder = FormulaEncoder.from_model_spec(f"cost ~ {terms}", matrix.model_spec, levels, table, np.arange(300))
    assert encoder.names == list(matrix.columns)
    assert encode(encoder, claims[:5]) == approx(matrix.to_numpy()[:5], abs=1e-12)
