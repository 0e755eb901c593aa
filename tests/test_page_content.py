"""What the page tells a reader who has not seen the manual."""

import datetime
import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from reports import fit_and_check, simulate_frame

import tailcheck as tc
from tailcheck.diagnostics.verdict import Ratio
from tailcheck.fitting import statistics
from tailcheck.reporting import page
from tailcheck.reporting.estimates import build_estimate_sections
from tailcheck.reporting.opening import build_report_opening

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def skip_plots(monkeypatch):
    monkeypatch.setattr(page, "_render_images", lambda *_: [])


def extract_opening(result, **keywords):
    header = re.search("<header>(.*)</header>", result.to_html(**keywords), re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]+>", "", header)).split())


def parse_numbers(cell):
    return [float(number.replace(",", "")) for number in cell.split(" to ")]


def get_rows(report, title):
    section = next(item for item in build_estimate_sections(report.record) if item.title == title)
    return {label: cells for label, *cells in section.table.rows}


@pytest.fixture(scope="module")
def heavy_data():
    return simulate_frame("lognormal", 3000).eval("y = 100 * y ** 1.7")


def test_the_opening_gives_the_verdict_the_cost_and_the_next_step(heavy_data):
    report = fit_and_check(heavy_data, "gamma", replicates=39, layers=[(20_000, np.inf)])
    opening, layer = extract_opening(report, title="Motor <2027>", source="claims.csv"), report.layers.iloc[0]
    parts = [
        "Motor <2027>",
        "claims.csv, 3,000 rows",
        f"Checked on {datetime.date.today()}",
        "Misfit: the model does not agree",
        "Very large values are more common",
        f"the actual loss is {np.maximum(heavy_data.y - 20_000, 0).sum():,.0f}",
        f"{float(f'{layer.observed - layer.expected:.3g}'):,.0f} too little (allowing for chance",
        "Refit the model",
        report.next_step,
        "change in AIC",
    ]
    offsets = [opening.index(part) for part in parts]
    assert offsets == sorted(offsets) and not re.search(r"p = |quantile|residual|gamma", opening[: offsets[-2]])
    assert "change in AIC" in report._repr_html_()


def test_a_gap_within_sampling_error_is_not_called_a_cost():
    report = fit_and_check(simulate_frame("gamma", 1000), "gamma", replicates=39)
    opening = build_report_opening(report.record)
    assert opening.action == "No change is needed." and "not proof" in opening.explanation
    assert len(opening.costs) == 2 and not any(cost.gap for cost in opening.costs)


def test_a_comparison_opens_with_its_choice_and_prices_the_first_family(heavy_data):
    comparison = tc.compare("y ~ x + g", heavy_data, families=["gamma", "lognormal"], replicates=19)
    opening = extract_opening(comparison, title="Families", source="claims.csv")
    assert opening.startswith("Families Data: claims.csv") and "lognormal is the best choice" in opening
    assert re.search(r"and gamma expects [\d,]+: [\d,]+ too little \(", opening)
    assert "Relativities: lognormal" in comparison.to_html()


def test_a_passing_model_with_a_significant_gap_is_not_told_to_change_nothing():
    record = fit_and_check(simulate_frame("gamma", 1000), "gamma", replicates=39).record
    excess = replace(record.result.excess, ratio=Ratio("excess", 300.0, 100.0, 2.0, 4.5))
    opening = build_report_opening(replace(record, result=replace(record.result, excess=excess)))
    assert (opening.costs[0].gap, opening.costs[0].qualifier) == (
        "200 too little",
        " (allowing for chance, 100 to 350).",
    )
    assert opening.verdict == "no_misfit_found" and "look into the gaps" in opening.action


def test_a_tie_is_not_presented_as_a_win():
    comparison = tc.compare("y ~ x", simulate_frame("gamma", 60), families=["gamma", "weibull"], replicates=19)
    assert comparison.best is None and "No model is clearly ahead" in extract_opening(comparison)


def test_a_title_must_be_text():
    with pytest.raises(tc.InputError, match="title must be text"):
        tc.check_predictions([-1.0, 0.0, 2.0], tc.Gaussian(0, 1)).to_html(title=3)


def test_relativities_agree_with_statsmodels():
    data = simulate_frame("poisson", 500).eval("z = 1e4 * z")
    reference = smf.glm("y ~ x + g + z", data, family=sm.families.Poisson()).fit()
    rows = get_rows(fit_and_check(data, "poisson", "y ~ x + g + z", replicates=19), "Relativities")
    assert rows["g: a"] == ["1", "base level", "0"]
    for label, term in {"x, per unit": "x", "g: b": "g[T.b]", "z, per unit": "z"}.items():
        expected = np.exp([reference.params[term], *reference.conf_int().loc[term]])
        shown = parse_numbers(rows[label][0]) + parse_numbers(rows[label][1])
        assert shown == pytest.approx(expected, abs=0.05 * (expected[2] - expected[1]))


def test_an_identity_link_has_coefficients_and_no_relativities():
    report = fit_and_check(simulate_frame("gaussian", 200), "gaussian", replicates=19)
    assert "elativit" not in report.to_html() and get_rows(report, "Coefficients")["g: a"] == ["0", "base level"]


def test_the_zeros_the_dispersion_and_the_shape_have_intervals():
    options = {"family": "generalized_gamma", "zero_formula": "~ x", "dispersion_formula": "~ x"}
    model = tc.fit("y ~ x", simulate_frame("tweedie", 500), **options)
    report, summary = tc.check(model, replicates=19), model.summary()[["low", "high"]]
    for title, label, expected in (
        ("Zero coefficients", "x, per unit", np.exp(summary.loc["zero: x"])),
        ("Dispersion coefficients", "x, per unit", np.exp(summary.loc["dispersion: x"])),
        ("Shape and other parameters", "Q", summary.loc["Q"]),
    ):
        assert parse_numbers(get_rows(report, title)[label][1]) == pytest.approx(list(expected), abs=0.006)


def test_a_calibrated_model_shows_its_tail_index(heavy_data):
    model = tc.fit("y ~ x", heavy_data[:600], family="calibrated_gamma")
    [(label, cells)] = get_rows(tc.check(model, replicates=19), "Shape and other parameters").items()
    assert label == "tail_index" and parse_numbers(cells[1]) == pytest.approx(model.tail_index_interval, abs=0.006)


def test_the_relativities_of_a_smooth_and_a_group_multiply_to_the_prediction():
    data = simulate_frame("gamma", 600).eval("y = y * exp(sin(z))")
    model = tc.fit("y ~ s(z) + (1 | g)", data, family="gamma")
    report = tc.check(model, replicates=19)
    rows = {label: parse_numbers(cells[-1])[0] for label, cells in get_rows(report, "Relativities").items()}
    points = {float(label.split(" at ")[1]): value for label, value in rows.items() if label.startswith("s(z)")}
    expected = np.log(model.predict({"z": list(points), "g": ["a"] * len(points)}).mean)
    base = rows["Base value (intercept)"] + rows["g: a (random effect)"]
    assert len(points) == 7 and base + np.array(list(points.values())) == pytest.approx(expected, abs=2e-3)
    assert "variance of g" in get_rows(report, "Shape and other parameters")


def test_a_check_computes_no_covariance_and_a_saved_report_keeps_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(statistics, "compute_covariance", lambda _: pytest.fail("compute_covariance was called"))
        report = fit_and_check(simulate_frame("gamma", 200), "gamma", replicates=19)
        assert str(report) and report.to_json()
    report.save(tmp_path / "report.tailcheck")
    assert tc.load(tmp_path / "report.tailcheck").to_html() == report.to_html()


@pytest.mark.parametrize("name", ["report", "report_misfit", "report_validation", "report_predictions", "comparison"])
def test_a_result_of_the_first_release_has_a_page_without_invented_figures(name):
    result = tc.load(FIXTURES / "v0_1_0" / f"{name}.pkl", trusted=True)
    opening = extract_opening(result)
    assert "What to do next" in opening and "Page made on" in opening and "What it costs" not in opening
    assert "95% interval" not in result.to_html()
