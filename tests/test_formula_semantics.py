"""A formula means what it says, and a row's prediction depends on that row alone."""

import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import tailcheck as tc
from tailcheck.inputs.formula import FormulaEncoder


def fit_gamma(formula, rows, **options):
    return tc.fit(formula, rows, family="gamma", **options)


def encode_all(encoder, rows):
    return encoder.encode(encoder.read_table(rows), np.arange(len(rows)))


@pytest.mark.parametrize(
    "left", ["cost - years", "cost - 1", "cost:years", "cost * years", "-cost", "`cost` / `years`"]
)
def test_arithmetic_in_the_response_is_refused(claims, left):
    with pytest.raises(tc.InputError, match="write I\\("):
        fit_gamma(f"{left} ~ age", claims)


@pytest.mark.parametrize(
    "right, message",
    [("age - years", r"'years'.*I\(a - b\)"), ("age - np.log(years)", "I\\("), (". - yeras", "'years'")],
)
def test_removing_an_absent_term_is_refused(claims, right, message):
    with pytest.raises(tc.InputError, match=message):
        fit_gamma(f"cost ~ {right}", claims)


def test_a_term_can_be_removed(claims):
    assert list(fit_gamma("cost ~ age * years - age - 1", claims).coefficients.index) == ["years", "age:years"]
    assert "age" not in fit_gamma("cost ~ . - age", claims).coefficients


@pytest.mark.parametrize(
    "quoted, plain",
    [
        ("scale(`a b`) + a_b", "age + years"),
        ("I(`a b` * `a b c`) + scale(`a-b`) + scale(`a b`)", "I(age * visits) + copies + age"),
        ("C(`class`) + np.log(`lambda`)", "C(copies) + np.log(years)"),
        ("I(`µg` + `it's`)", "I(age + years)"),
        ("I(center(age) * center(age)) + age", "I(age**2) + age"),
        ("scale(scale)", "age"),
        ("exp10(years)", "I(10**years)"),
    ],
)
def test_names_and_transforms_do_not_collide(claims, quoted, plain):
    aliases = {"a b": "age", "a_b": "years", "a b c": "visits", "a-b": "copies", "class": "copies", "lambda": "years"}
    aliases |= {"µg": "age", "it's": "years", "scale": "age"}
    rows = claims.assign(**{alias: claims[name] for alias, name in aliases.items()})
    expected = fit_gamma(f"cost ~ {plain}", claims).distribution.mean
    assert fit_gamma(f"cost ~ {quoted}", rows).predict(rows[:3]).mean == approx(expected[:3])


def test_a_dot_skips_reserved_columns_and_those_of_the_response(claims):
    encoder = FormulaEncoder("I(cost / copies) ~ .", reserved=["years", "visits"])
    encode_all(encoder, claims)
    assert encoder.input_columns == ["cost", "copies", "age", "region"]


@pytest.mark.parametrize("term", ["bs(age, df=6000)", "cr(age, 6000)", "poly(age, 6000)", "hashed(region, 6000)"])
def test_a_basis_past_the_limit_is_refused_before_it_is_built(claims, term):
    rows, start = pd.concat([claims] * 100), time.process_time()
    with pytest.raises(tc.InputError, match="6,000 columns.*limits"):
        fit_gamma(f"cost ~ {term}", rows)
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    "term, compute",
    [
        ("I(age / age.std())", lambda age: age / age.std()),
        ("I(age > age[age > 30].median())", lambda age: age > age[age > 30].median()),
        ("np.minimum(age, np.quantile(age, 0.6))", lambda age: np.minimum(age, np.quantile(age, 0.6))),
        ("np.where(age > 40, age, np.zeros(len(age)))", lambda age: age * (age > 40)),
        ("age.map(lambda value: max(value, 40))", lambda age: np.maximum(age, 40)),
    ],
)
def test_a_statistic_keeps_its_training_value(claims, term, compute):
    expected = fit_gamma("cost ~ z", claims.assign(z=compute(claims.age))).distribution.mean
    model = fit_gamma(f"cost ~ {term}", claims)
    assert [model.predict(claims[k : k + 1]).mean[0] for k in range(5)] == approx(expected[:5])


def test_a_statistic_in_the_response_keeps_its_training_value(claims):
    old, new = claims[:200], claims[200:].assign(cost=claims.cost * 2)
    report = tc.check(fit_gamma("I(cost / cost.mean()) ~ 1", old), validation=new, thresholds=[1], replicates=19)
    assert report.exceedances.observed.tolist() == [(new.cost > old.cost.mean()).sum()]


@pytest.mark.parametrize(
    "term",
    [
        "age.rank()",
        "np.cumsum(age)",
        "age.shift(fill_value=0)",
        "np.sort(age)",
        "np.arange(len(age))",
        "I(age / len(age))",
        "I(age.groupby(copies).transform('mean'))",
        "C(age.rank() > 150)",
        "age.pipe(lambda values: values - values.mean())",
        "age.pipe(lambda values: values > values.median())",
    ],
)
@pytest.mark.parametrize("is_periodic", [False, True])
def test_a_term_that_mixes_rows_is_refused(claims, term, is_periodic):
    # Most evenly spaced subsets of the periodic column have its mean and its median.
    rows = claims.assign(age=np.tile([20.0, 30, 40], 100)) if is_periodic else claims
    with pytest.raises(tc.InputError, match="other rows.*center"):
        fit_gamma(f"cost ~ {term}", rows)


def test_an_undefined_label_is_never_the_reference_level(claims):
    with pytest.raises(tc.InputError, match="undefined.*row"):
        fit_gamma("cost ~ C(copies.map({1: 'one', 2: 'two'}))", claims)


def test_a_prediction_does_not_depend_on_the_dtypes(claims):
    days = pd.date_range("2024", periods=300, tz="UTC")
    rows = claims.assign(old=claims.age > 50, long=claims.years > 2, day=days)
    model = fit_gamma("cost ~ I(old + long) + C(copies) + copies:age + I(visits**5) + I(day.dt.day)", rows)
    converted = rows.astype({"old": int, "long": float, "copies": "category", "visits": "int8"})
    converted = converted.assign(day=days.tz_convert("America/New_York"))
    assert model.predict(converted).mean == approx(model.distribution.mean, rel=1e-12)
    with pytest.raises(tc.InputError, match="'old' was boolean"):
        model.predict(rows.assign(old=2))


def test_labels_that_differ_in_spacing_are_one_level(claims):
    untidy = claims.assign(region=claims.region.mask(claims.index % 2 == 0, claims.region + " "))
    expected = claims.groupby("region").cost.transform("mean").to_numpy()
    for formula in ("cost ~ region", "cost ~ C(region)"):
        model = fit_gamma(formula, untidy)
        assert model.distribution.mean == approx(expected)
        assert model.predict(claims.assign(region="\u00a0" + claims.region)).mean == approx(expected)


@pytest.mark.parametrize("variant", ["East", "east.", "\uff45ast"])
def test_other_label_variants_are_refused_unless_wrapped_in_c(claims, variant):
    rows = claims.assign(region=claims.region.mask(claims.index < 20, variant))
    with pytest.raises(tc.InputError, match=r"'region'.*'east'.*C\(region\)") as refusal:
        fit_gamma("cost ~ region", rows)
    assert repr(variant) in str(refusal.value)
    assert len(fit_gamma("cost ~ C(region)", rows).coefficients) == 4


def test_a_formula_may_merge_label_variants_itself(claims):
    rows = claims.assign(region=claims.region.mask(claims.index < 20, "East"))
    assert len(fit_gamma("cost ~ region.str.lower()", rows).coefficients) == 3


def test_a_reordered_series_with_duplicate_labels_is_refused(claims):
    rows = claims.set_axis(claims.index // 2)
    with pytest.raises(tc.InputError, match="exposure.*duplicates"):
        fit_gamma("cost ~ age", rows, exposure=rows.years[::-1])
    assert (
        fit_gamma("cost ~ age", rows, exposure=rows.years).loglik
        == fit_gamma("cost ~ age", rows, exposure="years").loglik
    )


def test_a_table_without_row_labels_matches_a_series_by_position(claims):
    rows = claims.sample(frac=1, random_state=0)
    expected = fit_gamma("cost ~ age", rows, weights="years").loglik
    assert fit_gamma("cost ~ age", pl.from_pandas(rows), weights=rows.years).loglik == approx(expected)


@pytest.mark.parametrize("text", ["~ age + years", "age + years", "~ . - region"])
def test_a_one_sided_formula(claims, text):
    encoder = FormulaEncoder(text, ["visits", "copies"], has_response=False, response_columns=["cost"])
    assert encode_all(encoder, claims) == approx(np.c_[np.ones(300), claims.age, claims.years])
    assert encoder.input_columns == ["age", "years"]


@pytest.mark.parametrize(
    "text, message",
    [("cost ~ age", "no left side"), ("~ np.log(cost)", "both the response"), ("~ (age | region)", "random slope")],
)
def test_an_invalid_one_sided_formula(claims, text, message):
    with pytest.raises(tc.InputError, match=message):
        FormulaEncoder(text, has_response=False, response_columns=["cost"]).read_table(claims)
