"""The command names a row by its number in the sheet or by --id, and keeps the released `row` for programs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reports import simulate_frame

from tailcheck.cli import main
from tailcheck.reporting import page

MODEL = ["--formula", "y ~ x + g", "--family", "gamma"]
OUTPUTS = ["--replicates", "39", "--json", "out.json", "--html", "out.html"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "_render_images", lambda *_: [])


@pytest.fixture
def table():
    """The 41st data row is an outlier. A cell above it spans two lines."""
    data = simulate_frame("gamma", 120)[["y", "x", "g"]].assign(policy=[f"{k:04}" for k in range(500, 620)], note="")
    data.loc[40, "y"], data.loc[3, "note"] = 1e5, "two\nlines"
    return data


def write_table(table, name):
    """Return the sheet row of the 41st data row. A blank row precedes it, and a title if the format allows one."""
    padded = table.reindex([*range(10), -1, *range(10, len(table))])
    if name.endswith(".parquet"):
        padded.to_parquet(name, index=False)
        return 42
    if name.endswith(".xlsx"):
        padded.to_excel(name, index=False, startrow=2)
    else:
        Path(name).write_text("Claims\n\n" + padded.to_csv(index=False))
    return 45


@pytest.mark.parametrize("name", ["claims.csv", "claims.xlsx", "claims.parquet"])
def test_the_report_names_the_sheet_row_and_the_files_still_join_on_row(table, capsys, name):
    sheet_row = write_table(table, name)
    assert main(["check", str(Path(name).resolve()), *MODEL, *OUTPUTS, "--residuals", "r.csv", "--title", "Q1"]) == 0
    assert f"row {sheet_row} is far larger" in capsys.readouterr().out
    extreme, residuals = json.loads(Path("out.json").read_text())["extremes"][0], pd.read_csv("r.csv")
    assert (extreme["row"], extreme["sheet_row"]) == (41, sheet_row) == (residuals.row[40], sheet_row)
    assert list(residuals) == ["row", "quantile", "pit", "response", "pearson", "deviance"]
    assert residuals["quantile"].idxmax() == 40
    assert "<h1>Q1</h1>" in (html := Path("out.html").read_text()) and f"Data: {name}, 120 rows" in html


@pytest.mark.parametrize("name", ["claims.csv", "claims.xlsx", "claims.parquet"])
def test_id_names_the_row_in_every_output(table, capsys, name):
    write_table(table.drop(columns="note"), name)
    flags = ["--formula", "y ~ .", "--id", "policy", "--residuals", "r.csv"]
    assert main(["check", name, *MODEL, *OUTPUTS, *flags]) == 0
    assert "the row with policy 0540 is far larger" in " ".join(capsys.readouterr().out.split())
    content = json.loads(Path("out.json").read_text())
    assert content["extremes"][0]["row"] == "0540" and len(content["model"]["coefficients"]) == 4
    assert '<th scope="col">policy</th>' in Path("out.html").read_text()
    assert pd.read_csv("r.csv", dtype=str).policy.tolist() == table.policy.tolist()


@pytest.mark.parametrize("row_id, expected", [("0541", "0541, row 45"), (None, "blank, row 45")])
def test_a_duplicate_or_blank_id_is_followed_by_the_sheet_row(table, row_id, expected):
    table.loc[40, "policy"] = row_id
    write_table(table, "claims.csv")
    assert main(["compare", "claims.csv", *MODEL, *OUTPUTS, "--id", "policy"]) == 0
    assert json.loads(Path("out.json").read_text())["reports"]["gamma"]["extremes"][0]["row"] == expected


@pytest.mark.parametrize(
    "value, flags, expected",
    [
        (-1, [], "first at row 45)"),
        (-1, ["--id", "policy"], "first at row '0540')"),
        ("unknown", [], "at row 45,"),
        ("unknown", ["--id", "policy"], "at row 45 (policy '0540'),"),
        (1, ["--id", "polcy"], "Did you mean 'policy'?"),
    ],
)
@pytest.mark.parametrize("command", [["check"], ["fit", "--save", "model"]])
def test_errors_name_the_same_row(table, capsys, command, value, flags, expected):
    write_table(table.assign(y=table.y.astype(object).mask(table.index == 40, value)), "claims.csv")
    assert main([*command, "claims.csv", *MODEL, *flags]) == 2
    assert expected in capsys.readouterr().err


def test_predict_copies_the_id_and_names_it_in_errors(table, capsys):
    table.loc[[1, 2], "policy"], table.loc[5, "x"] = "=1+1", np.nan
    write_table(table, "claims.csv")
    assert main(["fit", "claims.csv", *MODEL, "--save", "model", "--id", "policy"]) == 0
    assert b"0505" not in Path("model").read_bytes()
    predict = ["predict", "model", "claims.csv", "--output", "p.csv", "--id", "policy", "--keep", "g"]
    assert main(predict) == 0
    written = pd.read_csv("p.csv", dtype={"policy": str})
    assert list(written)[:3] == ["row", "policy", "g"] and written.row.tolist() == list(range(1, 121))
    assert written.policy[:4].tolist() == ["0500", "'=1+1", "'=1+1", "0503"] and written["mean"].isna().idxmax() == 5
    write_table(table.assign(g=table.g.mask(table.index == 40, "new")), "claims.csv")
    assert main(predict) == 2 and "row '0540'" in capsys.readouterr().err
