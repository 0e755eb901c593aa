"""Total and subtotal rows are found by their sums, and coincidences are not taken for them."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from tailcheck.readers import ReadRequest, read_table


@pytest.fixture
def read(tmp_path):
    def read(frame, columns=("cost", "region")):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return read_table(tmp_path / "rows.csv", ReadRequest(columns))

    return read


def make_claims(kind):
    rng = np.random.default_rng(0)
    amounts = rng.gamma(2, 500, 60)
    costs = {"float": amounts, "cents": amounts.round(2), "whole": amounts.round(), "count": rng.poisson(3, 60)}
    costs["signed"] = (amounts - 400).round(2)
    regions = np.repeat(["East", "North", "West"], 20)
    return pd.DataFrame({"region": regions, "age": rng.integers(18, 80, 60), "cost": costs[kind]})


def make_total(rows, label):
    return pd.DataFrame({"region": [label], "cost": [rows.cost.sum()]})


def add_subtotals(rows, label):
    return [part for _, group in rows.groupby("region") for part in (group, make_total(group, label))]


LAYOUTS = {
    "last": (62, lambda rows: [rows, make_total(rows, "All regions")]),
    "unlabelled": (62, lambda rows: [rows, make_total(rows, "")]),
    "first": (2, lambda rows: [make_total(rows, "Gesamt"), rows]),
    "before a footnote": (62, lambda rows: [rows, make_total(rows, "Total"), pd.DataFrame({"region": ["Source: X"]})]),
    "subtotals": ("(22|43|64)", lambda rows: add_subtotals(rows, "Subtotal")),
    "subtotals and total": ("(22|43|64|65)", lambda rows: [*add_subtotals(rows, ""), make_total(rows, "")]),
}


@pytest.mark.parametrize("kind", ["float", "cents", "whole", "count", "signed"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_refused(read, kind, layout):
    line, arrange = LAYOUTS[layout]
    with pytest.raises(tc.InputError, match=f"Row {line} is a row of totals"):
        read(pd.concat(arrange(make_claims(kind))))


@pytest.mark.parametrize("kind", ["float", "cents", "whole"])
def test_single_subtotal_is_refused(read, kind):
    rows = make_claims(kind)
    with pytest.raises(tc.InputError, match="Row 42 is a row of totals.*rows 22 to 41"):
        read(pd.concat([rows[:40], make_total(rows[20:40], "Subtotal"), rows[40:]]))


def test_total_of_unrounded_values_is_refused(read):
    rows = make_claims("float")
    with pytest.raises(tc.InputError, match="Row 62 is a row of totals"):
        read(pd.concat([rows, make_total(rows, "")]).round(2))


def test_total_in_an_unused_column_is_refused(read):
    rows = make_claims("cents")
    with pytest.raises(tc.InputError, match="Row 62 is a row of totals: its 'cost'"):
        read(pd.concat([rows, make_total(rows, "All").assign(age=rows.age.mean())]), ["age", "region"])


def test_observation_labelled_total_is_kept(read):
    rows = make_claims("cents")
    rows.loc[59, "region"] = "Total"
    assert read(rows).cost.tolist() == rows.cost.tolist()


GENERATORS = {
    "small counts": lambda rng, size: rng.poisson(1.5, size),
    "overdispersed counts": lambda rng, size: rng.negative_binomial(0.3, 0.05, size),
    "round amounts": lambda rng, size: 250 * np.ceil(rng.pareto(1.2, size)),
    "multiples of a price": lambda rng, size: (87.3719 * np.ceil(rng.exponential(8, size))).round(2),
    "converted currency": lambda rng, size: 1000 * np.ceil(rng.exponential(8, size)) / 40.3399,
    "doubling doses": lambda rng, size: 2.0 ** (np.arange(size) % 30),
    "reversed payments": lambda rng, size: np.outer(rng.gamma(2, 500, size), [1, -1, 1]).ravel()[:size].round(2),
}


@pytest.mark.parametrize("kind", GENERATORS)
def test_coincidental_sums_are_kept(read, kind):
    rng = np.random.default_rng(0)
    for size in (3, 5, 10, 30, 100, 1000) * 4:
        costs = GENERATORS[kind](rng, size)
        rows = pd.DataFrame({"cost": costs, "region": np.where(costs == costs.max(), "rare", "common")})
        assert len(read(rows)) == size
