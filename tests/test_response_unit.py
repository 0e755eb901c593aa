"""A report names what a threshold applies to, and its calls apply the threshold to the other units."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from benchmarks import simulated


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"years": rng.uniform(0.05, 1, 600), "claims": rng.integers(1, 4, 600)})
    frame["rate"] = simulated.draw_response(rng, "tweedie", np.ones(600), frame.years.to_numpy())
    frame["loss"], frame["count"] = frame.rate * frame.years, rng.poisson(3 * frame.years)
    frame["average"] = rng.gamma(frame.claims, 3 / frame.claims)
    return frame.assign(frequency=frame["count"] / frame.years)


def run_call(report, marker, **variables):
    (note,) = (note for note in report.notes if marker in note)
    return eval(note.partition(marker)[2], {"tc": tc, **variables})


@pytest.mark.parametrize(
    ("response", "options", "unit", "scale", "other"),
    [
        ("rate", {"family": "tweedie", "power": 1.6, "weights": "years"}, "a rate per unit of years", "total", "loss"),
        (
            "loss",
            {"family": "tweedie", "power": 1.6, "exposure": "years"},
            "a total over the row's years",
            "rate",
            "rate",
        ),
        ("average", {"family": "gamma", "weights": "claims"}, "an average over claims", "total", "average * claims"),
        ("frequency", {"family": "poisson", "weights": "years"}, "a rate per unit of years", "total", "count"),
    ],
)
def test_the_call_counts_the_other_unit(data, response, options, unit, scale, other):
    model = tc.fit(f"{response} ~ 1", data, **options)
    report = tc.check(model, thresholds=[tc.Quantile(0.9), 4], replicates=19)
    counts = (data[response] > 4).sum(), (data.eval(other) > 4).sum()
    text = " ".join(report.notes)
    assert f"Thresholds apply to {response} as given: {unit}" in text
    assert f"Above 4 are {counts[0]} rows as given, and {counts[1]} by their {scale}" in text
    assert run_call(report, f"For the {scale}s: ", model=model, data=data).exceedances.observed.tolist() == [counts[1]]


def test_the_calls_follow_validation_rows_and_single_claims(data, tmp_path):
    model, validation = tc.fit("average ~ 1", data[:300], family="gamma", weights="claims"), data[300:]
    report = tc.check(model, thresholds={"large": 6}, validation=validation, replicates=19)
    totals = run_call(report, "For the totals: ", model=model, validation=validation)
    assert totals.exceedances.observed.tolist() == [(validation.average * validation.claims > 6).sum()]
    estimate, _, _ = run_call(report, "single claims above it: ", model=model, validation=validation)
    assert estimate == pytest.approx(validation.claims.sum() * model.predict(validation, weights=1).sf(6)[0])
    report.save(tmp_path / "report.tailcheck")
    assert tc.load(tmp_path / "report.tailcheck").notes == report.notes


@pytest.mark.parametrize("thresholds", [None, tc.Quantile(0.9), "years", np.linspace(1, 9, 600)])
def test_only_a_fixed_amount_gets_the_note(data, thresholds):
    model = tc.fit("average ~ 1", data, family="gamma", weights="claims")
    assert not any("apply to" in note for note in tc.check(model, thresholds=thresholds, replicates=19).notes)


def test_a_comparison_names_the_unit(data):
    comparison = tc.compare("average ~ 1", data, families=["gamma"], weights="claims", thresholds=6, replicates=19)
    assert "Thresholds apply to average as given: an average over claims, not a single claim." in comparison.notes
