"""`tailcheck fit` and `tailcheck predict` give what the library gives, a row per input row."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import tailcheck as tc
from tailcheck.cli import main

FORMULA = "cost ~ age + region"
FIT = ["fit", "claims.csv", "--formula", FORMULA, "--family", "gamma", "--save", "model.tailcheck"]
PREDICT = ["predict", "model.tailcheck", "new.csv", "--output", "out.csv"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, claims):
    monkeypatch.chdir(tmp_path)
    claims.to_csv("claims.csv", index=False)
    claims[:6].drop(columns="cost").to_csv("new.csv", index=False)


def test_fit_prints_the_summary_and_saves_the_model(claims, capsys):
    model = tc.fit(FORMULA, claims, family="gamma", weights="years")
    assert main([*FIT, "--weights", "years"]) == 0
    output = capsys.readouterr().out
    assert all(name in output for name in [*model.summary().index, "standard_error", "without its rows"])
    assert tc.load("model.tailcheck").coefficients.to_dict() == approx(model.coefficients.to_dict(), rel=1e-10)
    assert main([*FIT, "--include-data"]) == 0
    assert len(tc.load("model.tailcheck").residuals()) == len(claims)


def test_predict_gives_the_figures_of_the_library(claims):
    model = tc.fit(FORMULA, claims, family="gamma", exposure="years", dispersion_formula="~ copies")
    model.save("model.tailcheck")
    flags = "--threshold 900 --threshold age --quantile 0.99 --layer 500:2e3 --layer 500:inf --keep age"
    assert main([*PREDICT, *flags.split()]) == 0
    prediction = model.predict(claims[:6])
    expected = {
        "row": range(1, 7),
        "age": claims.age[:6],
        "mean": prediction.mean,
        "probability_above_900": prediction.sf(900),
        "probability_above_age": prediction.sf(claims.age[:6]),
        "quantile_0.99": prediction.ppf(0.99),
        "layer_mean_500_to_2e3": prediction.layer_mean(500, 2000),
        "layer_mean_500_to_inf": prediction.layer_mean(500, np.inf),
        "not_predicted": np.nan,
    }
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.DataFrame(expected), rtol=1e-12)
    assert main([*PREDICT, "--exposure", "0.5"]) == 0
    assert pd.read_csv("out.csv")["mean"].tolist() == approx(model.predict(claims[:6], exposure=0.5).mean)


def test_a_row_without_a_prediction_keeps_its_position_and_has_a_reason(claims, capsys):
    model = tc.fit(FORMULA, claims, family="gamma", weights="years")
    model.save("model.tailcheck")
    Path("new.csv").write_text("age,region,years\n,east,1\n30,east,0\n40,NA,2\n50,,1\n60,east,\n")
    assert main(PREDICT) == 0
    output = pd.read_csv("out.csv")
    expected_mean = model.predict({"age": [30, 40], "region": ["east", "NA"], "years": [1, 2]}).mean
    assert output["mean"].tolist() == approx([np.nan, *expected_mean, np.nan, np.nan], nan_ok=True)
    missing = [f"a missing value in {name!r}" for name in ("age", "region", "years")]
    assert output.not_predicted.fillna("").tolist() == [missing[0], "", "", *missing[1:]]
    assert "Predicted 2 of 5 rows" in capsys.readouterr().out


def test_a_blank_line_in_a_file_of_one_column_is_a_missing_value(claims):
    tc.fit("cost ~ age", claims, family="gamma").save("model.tailcheck")
    Path("new.csv").write_text('age\n30\n""\n\n40\n\n')
    assert main(PREDICT) == 0
    assert pd.read_csv("out.csv")["mean"].isna().tolist() == [False, True, True, False]


def test_labels_stay_labels_and_kept_text_stays_text(claims):
    model = tc.fit("cost ~ zip", claims.assign(zip=np.resize(["007", "7", "x"], 300)), family="gamma")
    model.save("model.tailcheck")
    Path("new.csv").write_text('zip,=id\n007,"=SUM(A1,A2)"\n7,@x\n7,-5\n7,0012\n')
    assert main([*PREDICT, "--keep", "=id"]) == 0
    with open("out.csv", newline="") as file:
        cells = list(csv.reader(file))
    assert [row[1] for row in cells] == ["'=id", "'=SUM(A1,A2)", "'@x", "-5", "0012"]
    assert [float(row[2]) for row in cells[1:3]] == approx(model.predict({"zip": ["007", "7"]}).mean)


def test_a_model_without_predictors_predicts_every_row(claims):
    tc.fit("cost ~ 1", claims, family="gamma").save("model.tailcheck")
    assert main(PREDICT) == 0
    assert pd.read_csv("out.csv")["mean"].tolist() == approx([claims.cost.mean()] * 6)


def test_code_in_a_model_needs_trusted(capsys):
    assert main([*FIT, "--formula", "cost ~ np.where(age > 40, 1, 0)"]) == 0
    assert "--trusted" in capsys.readouterr().out
    assert main(PREDICT) == 2
    assert capsys.readouterr().err.endswith("load it with --trusted.\n")
    assert main([*PREDICT, "--trusted"]) == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([*FIT, "--save", "claims.csv"], "would overwrite an input"),
        ([*PREDICT, "--output", "model.tailcheck"], "would overwrite an input"),
        ([*PREDICT, "--output", "out.xlsx"], "writes CSV"),
        ([*PREDICT, "--quantile", "99"], "between 0 and 1"),
        ([*PREDICT, "--threshold", "q0.9"], "--quantile 0.9"),
        ([*PREDICT, "--layer", "10:5"], "lower < upper"),
        ([*PREDICT, "--keep", "mean"], "name of an output column"),
        (["predict", "model.tailcheck", "unseen.csv", "--output", "out.csv"], "'west', which the model never saw"),
        (["predict", "model.tailcheck", "missing.csv", "--output", "out.csv"], "No row of missing.csv"),
        (["predict", "new.csv", "model.tailcheck", "--output", "out.csv"], "new.csv is not a model"),
        (["predict", "report.tailcheck", *PREDICT[2:]], "holds a Report"),
        (["predict", "matrix.tailcheck", *PREDICT[2:]], "without column names"),
        (["predict", "model.pkl", *PREDICT[2:]], "--trusted"),
    ],
)
def test_bad_input_gives_one_message_and_no_output(claims, capsys, arguments, message):
    model = tc.fit(FORMULA, claims, family="gamma")
    model.save("model.tailcheck")
    Path("model.pkl").write_bytes(pickle.dumps(model))
    tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1), replicates=19).save("report.tailcheck")
    tc.fit_matrix(np.ones((300, 1)), claims.cost, family="gamma").save("matrix.tailcheck")
    Path("unseen.csv").write_text("age,region\n30,west\n")
    Path("missing.csv").write_text("age,region\n30,\n")
    assert main(arguments) == 2
    assert message in capsys.readouterr().err and not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("fit_flags", "predict_flags", "has_note"),
    [(["--positive-only"], [], True), (["--positive-only"], ["--counts", "0.8"], False), ([], [], False)],
)
def test_predict_notes_that_totals_are_conditional_on_a_positive_response(fit_flags, predict_flags, has_note, capsys):
    assert main([*FIT, *fit_flags]) == 0
    capsys.readouterr()
    assert main([*PREDICT, *predict_flags]) == 0
    assert ("given Y > 0" in " ".join(capsys.readouterr().out.split())) == has_note
