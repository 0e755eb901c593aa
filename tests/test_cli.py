"""The command line gives what the library gives, and fails with one message."""

import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import tailcheck as tc
from tailcheck import api
from tailcheck.cli import main
from tailcheck.cli.flags import format_flag
from tailcheck.data import DEMO_FAMILY, DEMO_FILE, DEMO_FORMULA
from tailcheck.errors import Option

FORMULA = "cost ~ age + region"
CHECK = ["check", "claims.csv", "--formula", FORMULA, "--family", "gamma"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, claims):
    monkeypatch.chdir(tmp_path)
    claims.to_csv("claims.csv", index=False)
    return tmp_path


def run_command(*arguments, status=0):
    assert main([*arguments, "--replicates", "19", "--json", "out.json"]) == status
    with open("out.json") as file:
        content = json.load(file)
    for extreme in content.get("extremes", ()) if arguments[0] != "demo" else ():
        extreme["row"] = extreme.pop("sheet_row")  # the library's `row` is the label of `renumber_rows`
    return content


def renumber_rows(frame):
    """Label the rows as a sheet with one header row does."""
    return frame.set_axis(range(2, len(frame) + 2))


@pytest.mark.parametrize(
    "flags, fit_keywords, check_keywords",
    [
        ("", {}, {}),
        ("--link inverse --dispersion pearson", {"link": "inverse", "dispersion": "pearson"}, {}),
        ("--weights years --frequencies copies", {"weights": "years", "frequencies": "copies"}, {}),
        ("--exposure years --dispersion 0.4", {"exposure": "years", "dispersion": 0.4}, {}),
        ("--family tweedie --power 1.7 --offset years", {"family": "tweedie", "power": 1.7, "offset": "years"}, {}),
        ("--threshold 1e3 --threshold q0.9 --threshold age", {}, {"thresholds": [1000, tc.Quantile(0.9), "age"]}),
        ("--by years --order copies --seed 7", {}, {"by": ["years"], "order": "copies", "rng": 7}),
        ("--level 0.1 --tolerance 0.5 --jobs 2", {}, {"level": 0.1, "tolerance": 0.5}),
    ],
)
def test_each_flag_is_its_keyword(claims, capsys, flags, fit_keywords, check_keywords):
    report = tc.check(
        tc.fit(FORMULA, renumber_rows(claims), **{"family": "gamma"} | fit_keywords), replicates=19, **check_keywords
    )
    assert run_command(*CHECK, *flags.split()) == json.loads(report.to_json())
    assert capsys.readouterr() == (f"{report}\n", "")


@pytest.mark.parametrize(
    "flags, fit_keywords, check_keywords",
    [
        ("--family binomial --trials 20", {"family": "binomial", "trials": 20}, {}),
        ("--family poisson --positive-only", {"family": "poisson", "positive_only": True}, {}),
        ("--family poisson --check-positive-only", {"family": "poisson"}, {"positive_only": True}),
    ],
)
def test_flags_for_counts(claims, flags, fit_keywords, check_keywords):
    report = tc.check(tc.fit("visits ~ age", renumber_rows(claims), **fit_keywords), replicates=19, **check_keywords)
    assert run_command("check", "claims.csv", "--formula", "visits ~ age", *flags.split()) == json.loads(
        report.to_json()
    )


def test_the_demo_is_one_check_line():
    line = ["check", str(DEMO_FILE), "--formula", DEMO_FORMULA, "--family", "gamma", "--positive-only"]
    line += ["--layer", "1000:10000"]
    checked, demo = run_command(*line, "--fail-on-misfit", status=1), run_command("demo")
    assert checked["verdict"] == "misfit"
    assert (checked["checks"], checked["exceedances"]) == (demo["checks"], demo["exceedances"])


def test_the_demo_shows_the_choice_of_auto_on_held_out_rows(capsys):
    training = tc.demo_data().iloc[::2]
    assert tc.fit(DEMO_FORMULA, training, family="auto", positive_only=True).family == DEMO_FAMILY
    run_command("demo")
    assert re.search(r"verdict on the upper tail +misfit +no misfit found", capsys.readouterr().out)


def test_compare(claims, capsys, working_directory):
    families = ["gamma", "lognormal"]
    run_command(
        "compare", "claims.csv", "--formula", FORMULA, *(f"--family={name}" for name in families), "--html", "a.html"
    )
    assert (
        capsys.readouterr().out == f"{tc.compare(FORMULA, renumber_rows(claims), families=families, replicates=19)}\n"
    )
    assert "lognormal" in (working_directory / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("formula", ["cost ~ C(plan)", "cost ~ grade"])
def test_a_validation_file_keeps_the_categories_of_the_fit(claims, formula):
    rows = claims.assign(plan=np.resize(["1", "2", "X"], 300), grade=np.resize(["1", "Y", "X"], 300))
    old, new = rows[:200], rows[200:].query("plan == '1'")
    old.to_csv("claims.csv", index=False)
    new.to_excel("new.xlsx", index=False)
    report = tc.check(tc.fit(formula, old, family="gamma"), validation=renumber_rows(new), replicates=19)
    assert run_command(*CHECK, "--formula", formula, "--validation", "new.xlsx") == json.loads(report.to_json())


@pytest.mark.parametrize("variant", ["east.", "East"])
def test_label_variants_are_handled_as_in_python(claims, capsys, variant):
    claims.loc[claims.index[claims.region == "east"][0], "region"] = variant
    claims.to_csv("claims.csv", index=False)
    with pytest.raises(tc.InputError, match=variant) as error_info:
        tc.fit(FORMULA, renumber_rows(claims), family="gamma")
    assert main(CHECK) == 2
    assert capsys.readouterr().err == f"tailcheck: {error_info.value}\n"


def test_custom_statistic(claims, working_directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (working_directory / "own_statistics.py").write_text("def top(y, distribution):\n    return y.max()\n")
    run_command(*CHECK, "--statistic", "own_statistics:top")
    assert str(claims.cost.max()) in (working_directory / "out.json").read_text()


def test_residuals_have_a_row_for_each_input_row(claims, working_directory):
    claims.loc[4, "age"] = np.nan
    lines = claims.to_csv(index=False).splitlines()
    (working_directory / "claims.csv").write_text("\n".join(["Claims", *lines[:3], "", *lines[3:]]), encoding="utf-8")
    run_command(*CHECK, "--frequencies", "copies", "--residuals", "r.csv")
    written, model = pd.read_csv("r.csv"), tc.fit(FORMULA, claims, family="gamma", frequencies="copies")
    assert written.pop("row").tolist() == list(range(1, 301))
    assert set(written) == {"quantile", "pit", "response", "pearson", "deviance"}
    for kind in written:
        assert written[kind].values == approx(model.residuals(kind).reindex(range(300)).values, nan_ok=True)
    assert (working_directory / "r.csv").read_text().splitlines()[5] == "5,,,,,"


def test_a_residual_that_the_model_lacks_is_empty(claims):
    run_command("check", "claims.csv", "--formula", FORMULA, "--family", "calibrated_gamma", "--residuals", "r.csv")
    written = pd.read_csv("r.csv")
    assert written.deviance.isna().all() and written["quantile"].notna().all()


def test_nothing_in_a_file_is_evaluated(claims, working_directory):
    code = "open('ran', 'w')"
    names = {"age": code, "region": f"C({code})", "years": f"{{{code}}}", "visits": f"a`+{code}+`b"}
    claims.replace({"region": {"east": f"={code}"}}).rename(columns=names).to_csv("claims.csv", index=False)
    result = run_command(*CHECK, "--formula", "cost ~ .", "--html", "a.html", "--residuals", "r.csv")
    expected = tc.check(tc.fit("cost ~ .", claims, family="gamma"), replicates=19)
    assert result["pvalue"] == expected.pvalue
    assert not (working_directory / "ran").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--formula", "cost ~ agee"], "Did you mean 'age'"),
        (["--formula", "cost ~ age +"], "formula"),
        (["--formula", "cost"], "needs a response"),
        (["--formula", "cost ~ nothing(age)"], "nothing"),
        (["--formula", "region ~ age"], "must be numeric"),
        (["--formula", "visits ~ age"], "tweedie"),
        (["--formula", "age ~ C(cost)"], "an ID"),
        (["--family", "gama"], "Unknown family"),
        (["--threshold", "5,000"], "two ways"),
        (["--threshold", "q1.5"], "between 0 and 1"),
        (["--threshold", "cost"], "response"),
        (["--weights", "2"], "no column '2'"),
        (["--dispersion", "1x"], "--dispersion"),
        (["--replicates", "10000000"], "limit"),
        (["--replicates", "many"], "--replicates"),
        (["--seed", "-1"], "seed"),
        (["--jobs", "0"], "cores"),
        (["--encoding", "klingon"], "--encoding"),
        (["--statistic", "nowhere:f"], "Cannot load"),
        (["--validation", "absent.csv"], "absent.csv"),
        (["--validation", "."], "Cannot read"),
        (["--validation", "claims.csv"], "training set"),
        (["--residuals", "./claims.csv"], "overwrite an input"),
        (["--html", "out.json"], "another output"),
        (["--html", "."], "directory"),
        (["--html", "x" * 300], "Cannot write"),
        (["--html", "absent/a.html", "--formula", "cost ~ agee"], "Cannot write"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(capsys, working_directory, arguments, message):
    before = (working_directory / "claims.csv").read_bytes()
    with pytest.raises(SystemExit) as exit_info:
        sys.exit(main([*CHECK, "--json", "out.json", *arguments]))
    out, err = capsys.readouterr()
    assert (exit_info.value.code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert os.listdir() == ["claims.csv"] and (working_directory / "claims.csv").read_bytes() == before


def test_help_loads_no_numerical_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "tailcheck", "check", "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "examples:" in process.stdout and "numpy" not in process.stderr
    assert max(map(len, process.stdout.splitlines())) <= 80


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_stops_the_run_and_leaves_no_output(claims, jobs):
    pd.concat([claims] * 100).to_csv("claims.csv", index=False)
    arguments = [*CHECK, "--replicates", "100000", "--progress", "--jobs", jobs, "--json", "out.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "tailcheck", *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stderr.read(1)  # the progress bar has appeared
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert process.returncode == 130 and b"Traceback" not in err
    assert os.listdir() == ["claims.csv"]


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%b-%y", "%m/%d/%y", "%b %d, %Y"]
)
def test_dates_order_rows_as_their_day_numbers_do(claims, date_format):
    days = np.random.default_rng(0).permutation(300) * 3
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")
    claims.assign(day=days, date=dates.strftime(date_format)).to_csv("claims.csv", index=False)
    assert (
        run_command(*CHECK, "--order", "date")["checks"]["serial"]
        == run_command(*CHECK, "--order", "day")["checks"]["serial"]
    )


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--order swappable", "either way"),
        ("--order region", "no date"),
        ("--statistic math:sqrt", "failed when called"),
        ("--tolerance 25", "use 0.25"),
        ("--level 0.95", "use 0.05"),
        ("--residuals r.xlsx", "writes CSV"),
        ("--threshold q99", "q0.99"),
        ("--threshold 99%", "q0.99"),
        ("--family negbin", "family 'negbin'"),
        ("--formula cost/years~age", "I(cost/years)"),
        ("--formula cost~I(age^2)", "x**2"),
        ("--formula cost~factor(copies)", "C(x)"),
        ("--formula visits~age", "--positive-only"),
        ("--jobs 0", "--jobs must"),
        ("--formula cost~n_jobs", "column 'n_jobs'"),
    ],
)
def test_probable_typing_errors_are_named(claims, capsys, flags, message):
    claims.assign(swappable=np.resize(["01/02/2023", "02/01/2023"], 300)).to_csv("claims.csv", index=False)
    assert main([*CHECK, *flags.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "keyword, flag",
    [
        ("n_jobs", "--jobs"),
        ("rng", "--seed"),
        ("thresholds", "--threshold"),
        ("families", "--family"),
        ("statistics", "--statistic"),
        ("positive_only", "--positive-only"),
    ],
)
def test_options_are_formatted_as_flags(keyword, flag):
    assert format_flag(Option(keyword)) == flag


def test_only_given_flags_are_passed_and_only_options_become_flags(monkeypatch, capsys):
    def raise_with_keywords(formula, data, **keywords):
        raise tc.InputError(t"n_jobs and positive_only are not {Option('n_jobs')}: {list(data)} {keywords}")

    monkeypatch.setattr(api, "fit", raise_with_keywords)
    assert main([*CHECK, "--dispersion-formula", "~ years"]) == 2
    assert capsys.readouterr().err == (
        "tailcheck: n_jobs and positive_only are not --jobs: ['cost', 'age', 'region', 'years'] "
        "{'family': 'gamma', 'dispersion_formula': '~ years'}\n"
    )


def test_internal_error_does_not_have_the_misfit_status(monkeypatch, capsys):
    monkeypatch.setattr(api, "fit", None)
    assert main(CHECK) == 70
    assert "Traceback" in capsys.readouterr().err


def run_process(arguments, stdout):
    command = [sys.executable, "-m", "tailcheck", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)


MISFIT = ["check", str(DEMO_FILE), "--formula", "cost ~ age", "--family", "gamma", "--positive-only"]
MISFIT += ["--replicates", "19", "--fail-on-misfit"]


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdout")
def test_closed_pipe_keeps_the_misfit_status():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        process = run_process([*MISFIT, "--json", "/dev/stdout"], pipe)
    assert (process.returncode, process.stderr) == (1, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [MISFIT, ["--help"]])
def test_full_disk_on_standard_output_gives_one_message(arguments):
    with open("/dev/full", "wb") as device:
        process = run_process(arguments, device)
    assert process.stderr == "tailcheck: Cannot write to standard output: No space left on device.\n"
    assert process.returncode == 2
