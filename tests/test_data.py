"""Data in the forms that users hold them in, against statsmodels' fit of the plain frame."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import sparse, stats

import tailcheck as tc
from tailcheck.inputs.dates import rank_dates

FORMULA = "cost ~ age + region + C(copies)"


def fit_reference(rows, formula=FORMULA, **options):
    return smf.glm(formula, rows, family=sm.families.Gamma(sm.families.links.Log()), **options).fit(tol=1e-13)


CONVERSIONS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda d: pl.from_pandas(d).lazy(),
    "polars categorical": lambda d: pl.from_pandas(d).with_columns(pl.col("region").cast(pl.Categorical)),
    "pyarrow": lambda d: pa.Table.from_pandas(d),
    "dict of polars series": lambda d: pl.from_pandas(d).to_dict(),
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of arrays": lambda d: {name: column.to_numpy() for name, column in d.items()},
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "unused category": lambda d: d.astype({"region": pd.CategoricalDtype(["x", "east", "Zürich", "NA"], True)}),
    "duplicate labels": lambda d: d.set_axis(d.index % 7),
    "dates as labels": lambda d: d.set_axis(pd.date_range("2024", periods=len(d))),
    "two-level labels": lambda d: d.set_index(["region", "visits"], drop=False),
    "unused columns": lambda d: pd.concat([d, d[["visits"]], pd.DataFrame({0: [[1]] * len(d)})], axis=1),
}


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_every_form_of_table_gives_the_same_fit(claims, convert):
    claims = claims.assign(age=claims.age.mask(claims.index == 3), region=claims.region.mask(claims.index == 9))
    kept, given = claims.dropna(), CONVERSIONS[convert](claims)
    before = copy.deepcopy(given)
    model, result = tc.fit(FORMULA, given, family="gamma", weights="years"), fit_reference(kept, var_weights=kept.years)
    assert model.distribution.mean == approx(result.mu)
    assert model.predict(CONVERSIONS[convert](kept[-5:].reset_index(drop=True))).mean == approx(result.mu[-5:])
    report = tc.check(model, by="years", replicates=19)
    assert "2 rows with missing values" in report.to_json() and "2 rows" in str(report)
    if isinstance(given, pd.DataFrame):
        assert report.residuals.index.equals(given.index[kept.index])
        pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize(
    "formula, reference_formula",
    [
        ("`total cost` ~ np.log(`age (years)`) + C(`sales region`)", "cost ~ np.log(age) + region"),
        ("Q('total cost') ~ Q('age (years)')", "cost ~ age"),
        ("cost ~ age * region - 1", None),
        ("cost ~ bs(age, df=4) + C(region, Treatment('east'))", None),
        ("cost ~ poly(age, 2)", "cost ~ age + I(age**2)"),
        ("cost ~ (age + years)**2", None),
        ("cost ~ I(region == 'east') + I(age > 40)", None),
        ("cost ~ C(age > 40) + C(copies) + copies:years", None),
        ("cost ~ C(age // 10)", None),
        ("cost ~ C(np.minimum(visits, 2))", None),
        ("cost ~ old + maybe_old:years", "cost ~ I(age > 50) + I(1 * (age > 50)):years"),
        (
            "cost ~ I(~old) + I(day.dt.month > 3) + C(day.dt.day_of_week)",
            "cost ~ I(age > 50) + I(month > 3) + C(weekday)",
        ),
        ("I(cost / years) ~ age", None),
        ("cost ~ scale + C", "cost ~ age + years"),
    ],
)
def test_formulas(claims, formula, reference_formula):
    days = pd.date_range("2024", periods=300, tz="UTC")
    claims = claims.assign(day=days, month=days.month, weekday=days.day_of_week)
    names = {"total cost": claims.cost, "age (years)": claims.age, "sales region": claims.region}
    rows = claims.assign(**names, old=claims.age > 50, maybe_old=(claims.age > 50).astype("boolean"))
    rows = rows.assign(scale=rows.age, C=rows.years) if "scale" in formula else rows
    model, expected = tc.fit(formula, rows, family="gamma"), fit_reference(claims, reference_formula or formula).mu
    assert model.distribution.mean == approx(expected)
    assert pickle.loads(pickle.dumps(model)).predict(rows[:2]).mean == approx(expected[:2])


def test_a_long_table_and_a_short_one_share_a_design(claims):
    model = tc.fit(FORMULA, pd.concat([claims] * 70), family="gamma")
    assert model.predict(claims).mean == approx(fit_reference(claims).mu)


def test_text_codes_are_categories_in_every_text_dtype(claims):
    for dtype in (object, "string", "string[pyarrow]"):
        model = tc.fit("cost ~ copies", claims.assign(copies=claims.copies.map(str).astype(dtype)), family="gamma")
        assert model.distribution.mean == approx(claims.groupby("copies").cost.transform("mean").values)


def test_a_series_is_matched_by_its_labels(claims):
    model = tc.fit(FORMULA, claims, family="gamma", weights=claims.years.sample(frac=1, random_state=0))
    assert model.distribution.mean == approx(fit_reference(claims, var_weights=claims.years).mu)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csc_matrix, sparse.coo_array],
)
def test_every_form_of_matrix(claims, convert):
    result = fit_reference(claims)
    x = np.array(result.model.exog)
    model = tc.fit_matrix(convert(x), pl.Series(claims.cost), family="gamma")
    assert model.coefficients.values == approx(result.params.values)
    assert model.predict(convert(x[:9])).mean == approx(result.mu[:9])
    x[5, -1] = np.nan
    assert 5 not in tc.fit_matrix(convert(x), claims.cost.values, family="gamma").residuals().index


def test_later_edits_do_not_reach_a_model(claims):
    x, y, weights = (np.array(v, order="F") for v in (fit_reference(claims).model.exog, claims.cost, claims.years))
    models = tc.fit_matrix(x, y, family="gamma", weights=weights), tc.fit(FORMULA, claims, family="gamma")
    expected = [tc.check(copy.deepcopy(model), replicates=19).to_json() for model in models]
    x[:], y[:], weights[:] = 0, 1, 2
    claims.loc[:, ["age", "cost"]] = 1.0
    assert [tc.check(model, replicates=19).to_json() for model in models] == expected


@pytest.mark.parametrize("family, response", [("gamma", "cost"), ("negative_binomial", "visits")])
def test_frequencies_are_repeated_rows_in_the_check_too(claims, family, response):
    formula, options = f"{response} ~ age + region", {"family": family, "exposure": "years"}
    short = tc.check(tc.fit(formula, claims, frequencies="copies", **options), replicates=39)
    long = tc.check(tc.fit(formula, claims.loc[claims.index.repeat(claims.copies)], **options), replicates=39)
    pd.testing.assert_frame_equal(short.to_frame(), long.to_frame())
    pd.testing.assert_frame_equal(short.exceedances, long.exceedances)


@pytest.mark.parametrize("family", ["gamma", "tweedie", "negative_binomial"])
def test_models_and_reports_survive_pickling(claims, family):
    response = "visits" if family == "negative_binomial" else "cost"
    model = tc.fit(f"{response} ~ age + region", claims, family=family, positive_only=True)
    report = tc.check(model, replicates=19, statistics={"top": lambda y, distribution: y.max()})
    model_again, report_again = pickle.loads(pickle.dumps((model, report)))
    assert str(report_again) == str(report) and report_again.to_json() == report.to_json()
    assert tc.check(model_again, replicates=19).checks["skewness"] == report.checks["skewness"]


def test_a_factor_with_many_levels_stays_sparse():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"area": rng.integers(0, 400, 60_000), "cost": rng.gamma(2, size=60_000)})
    tc.fit("cost ~ C(area)", rows[:4000], family="gamma")  # so that loading the kernels is not counted
    tracemalloc.start()
    model = tc.fit("cost ~ C(area)", rows, family="gamma")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60_000 * 400 * 8 / 4
    assert model.distribution.mean == approx(rows.groupby("area").cost.transform("mean").values)


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, lambda y: pd.array(y, "Int64")])
def test_known_distributions_take_any_sequence(convert):
    y, distribution = [2, 4, 6], tc.Gamma([4, 4, 4], 0.5)
    assert np.asarray(tc.residuals(convert(y), distribution)) == approx(stats.norm.ppf(stats.gamma.cdf(y, 2, scale=2)))
    actual = tc.exceedances(convert(y), distribution, convert([5, 3, 3]))
    assert (actual.observed, actual.expected) == (2, approx(stats.gamma.sf([5, 3, 3], 2, scale=2).sum()))


@pytest.mark.parametrize("areas", [3, 30])
def test_an_unseen_cell_of_an_interaction_gets_no_prediction(claims, areas):
    rows = claims.assign(area=claims.index % areas, half=claims.index // 150)
    seen = rows.query("area != 1 or half != 1")
    model = tc.fit("cost ~ C(area) * C(half)", seen, family="gamma")
    assert model.predict(seen).mean == approx(seen.groupby(["area", "half"]).cost.transform("mean").values)
    with pytest.raises(tc.InputError, match="never saw.*row 151"):
        model.predict(rows)


def test_a_computed_response(claims):
    rows = claims.assign(region=claims.region.mask(claims.index < 10))
    for response, expected in (("I(region == 'east')", rows.region[10:] == "east"), ("I(age > 40)", rows.age > 40)):
        model = tc.fit(f"{response} ~ 1", rows, family="binomial")
        assert model.predict({"any": 1}).mean == approx([expected.mean()])


def test_a_centred_response_keeps_its_centre_in_new_rows(claims):
    old, new = claims[:200], claims[200:].assign(cost=claims.cost + 500)
    report = tc.check(tc.fit("center(cost) ~ 1", old, family="gaussian"), validation=new, thresholds=[0], replicates=19)
    assert report.exceedances.observed.tolist() == [(new.cost > old.cost.mean()).sum()]


@pytest.mark.parametrize("june", ["Jun", "June"])
def test_dates_that_start_in_may(june):
    assert rank_dates(pd.Series(["20 May 2024", f"10 {june} 2024", "3 May 2024"]), "day").tolist() == [1, 2, 0]
