"""Bad input gets an InputError that names the cause and the remedy."""

import numpy as np
import pandas as pd
import pytest

import tailcheck as tc
from tailcheck import limits


def replace_value(rows, column, value):
    values = rows[column].astype(object if isinstance(value, str) else float)
    return rows.assign(**{column: values.mask(rows.index == 107, value)})


@pytest.fixture
def rows(claims):
    return claims.set_axis(claims.index + 100)


@pytest.mark.parametrize(
    "column, value, options, message",
    [
        ("cost", 0.0, {}, "'cost' is zero.*row 107.*tweedie"),
        ("cost", -5.0, {}, "'cost' is negative.*row 107.*tweedie"),
        ("cost", -5.0, {"positive_only": True}, "'cost' is negative.*row 107"),
        ("cost", 0.0, {"family": "tweedie", "power": 2.5}, "'cost' is zero.*row 107.*below 2"),
        ("cost", np.inf, {}, "'cost' is infinite.*row 107"),
        ("cost", "unknown", {}, "'cost'.*'unknown'.*row 107"),
        ("age", -np.inf, {}, "'age' is infinite.*row 107"),
        ("age", "?", {}, r"'age'.*'\?'.*row 107"),
        ("age", -1.0, {"formula": "cost ~ np.log(age)"}, r"log\(age\).*undefined.*row 107"),
        ("age", -1.0, {"formula": "cost ~ C(region):np.sqrt(age)"}, "undefined.*row 107"),
        ("age", np.inf, {"formula": "cost ~ scale(age)"}, "'age' is infinite.*row 107"),
        ("age", 500.0, {"formula": "cost ~ C(age, levels=[1, 2])"}, "formula"),
        ("visits", 1.5, {"formula": "visits ~ age", "family": "poisson"}, "whole counts.*row 107.*exposure"),
        ("visits", 31.0, {"formula": "visits ~ age", "family": "binomial", "trials": 30}, "its trials.*row 107"),
        ("years", -1.0, {"weights": "years"}, "weights column 'years' must not be negative.*row 107"),
        ("years", np.inf, {"offset": "years"}, "'years' is infinite.*row 107"),
        ("years", 0.0, {"exposure": "years"}, "exposure is 0.*row 107"),
        ("copies", 1.5, {"frequencies": "copies"}, "whole numbers.*row 107.*weights"),
        ("copies", 1e12, {"frequencies": "copies"}, "limit"),
    ],
)
def test_a_bad_value_is_named_with_its_row(rows, column, value, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.fit(data=replace_value(rows, column, value), **{"formula": "cost ~ age", "family": "gamma"} | options)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"formula": "cost ~ agee"}, "no column 'agee'. Did you mean 'age'"),
        ({"formula": "Cost ~ age"}, "Did you mean 'cost'"),
        ({"formula": "cost ~ bs(agee, df=4)"}, "Did you mean 'age'"),
        ({"formula": "cost ~ age years"}, "backticks"),
        ({"formula": "cost ~ age**2"}, r"I\(x\*\*2\)"),
        ({"formula": "cost ~ np.log(age)^2"}, r"I\(x\*\*2\)"),
        ({"formula": "cost ~ age + offset(years)"}, "option offset or exposure"),
        ({"formula": "cost ~ age + (age | region)"}, "random slope"),
        ({"formula": "cost ~ age | region"}, "one list of predictors"),
        ({"formula": "cost ~ np.log(cost)"}, "both the response and a predictor"),
        ({"formula": "cost + years ~ age"}, "one column"),
        ({"formula": "~ age"}, "needs a response"),
        ({"formula": "cost ~ 0"}, "no columns"),
        ({"formula": "cost ~ np.log(region)"}, "formula"),
        ({"formula": "cost ~ C(region, Treatment('west'))"}, "west"),
        ({"formula": "cost ~ day"}, "'day' holds datetime"),
        ({"formula": "cost ~ policy"}, "'policy'.*an ID"),
        ({"formula": "cost ~ `policy id`"}, "policy id.*an ID"),
        ({"formula": "cost ~ policy.str.upper()"}, "policy.*an ID"),
        ({"formula": "one ~ age"}, "'one' is constant"),
        ({"weights": "yeras"}, "Did you mean 'years'"),
        ({"weights": np.ones(299)}, "Unequal lengths.*299.*300"),
        ({"weights": np.ones((300, 2))}, "one value per row"),
        ({"weights": [[1], [1, 2]]}, "one value per row"),
        ({"weights": np.zeros(300)}, "No rows are left"),
        ({"trials": "copies"}, "binomial"),
        ({"family": "gama"}, "Choose from: gamma"),
        ({"link": "logit"}, "no link 'logit'"),
        ({"power": 1.5}, "Only the Tweedie"),
        ({"family": "tweedie", "power": 1}, "power"),
        ({"dispersion": -1}, "positive number"),
        ({"formula": "visits ~ age", "family": "poisson", "dispersion": "pearson"}, "quasi.*negative_binomial"),
        ({"data": {"cost": [1, 2, 3], "age": [1, 2]}}, "unequal lengths"),
        ({"data": {"cost": [1, 2], "age": [1, 2]}}, "more rows than coefficients"),
        ({"data": {"cost": [], "age": []}}, "no rows"),
        ({"data": {}}, "no rows"),
        ({"data": "claims.csv"}, "frame or a dict"),
    ],
)
def test_bad_options(rows, options, message):
    ids = rows.index.map("p{}".format)
    rows = rows.assign(one=1.0, day=pd.date_range("2024", periods=300), policy=ids, **{"policy id": ids})
    with pytest.raises(tc.InputError, match=message):
        tc.fit(**{"formula": "cost ~ age", "data": rows, "family": "gamma"} | options)


@pytest.mark.parametrize(
    "x, y, message",
    [
        (np.ones((4, 1)), [1, 2, 3], "Unequal lengths"),
        (np.ones((2, 2, 2)), [1, 2], "rows by columns"),
        ([[1, 2], [1]], [1, 2], "unequal lengths"),
        ([[1, 1], [1, np.inf], [1, 3]], [1, 2, 3], "'x1' is infinite.*row 1"),
        (pd.DataFrame({"g": list("aab")}), [1, 2, 3], "'g'.*use a formula"),
        (np.eye(3), [1, 2, 3], "more rows than coefficients"),
        (np.ones((3, 1)), None, "responses"),
    ],
)
def test_bad_matrices(x, y, message):
    with pytest.raises(tc.InputError, match=message):
        tc.fit_matrix(x, y, family="gamma")


@pytest.mark.parametrize(
    "y, message",
    [([1, np.nan], "missing.*row 1"), ([1, 0], "impossible.*row 1"), ([1, 2, 3], "Unequal"), ([], "at least one")],
)
def test_bad_responses_for_a_known_distribution(y, message):
    with pytest.raises(tc.InputError, match=message):
        tc.residuals(y, tc.Gamma([1, 2], 0.5))


@pytest.mark.parametrize("formula", ["y ~ C(a)", "y ~ C(b):C(c)", "y ~ C(a // 1, Treatment(0))"])
def test_a_design_past_the_limit_is_refused_before_it_is_built(formula):
    numbers = np.arange(4 * limits.MAX_COLUMNS)
    rows = {"y": numbers + 1.0, "a": numbers // 2, "b": numbers % 199, "c": numbers % 211}
    with pytest.raises(tc.InputError, match=r"limits.*'C\([ac].*levels"):
        tc.fit(formula, rows, family="gamma")


def test_too_many_rows():
    with pytest.raises(tc.InputError, match="limit"):
        tc.fit("y ~ 1", {"y": np.broadcast_to(1.0, limits.MAX_ROWS + 1)}, family="gamma")


def test_new_rows_with_a_missing_value_get_no_prediction(rows):
    with pytest.raises(tc.InputError, match="'age'.*row 107"):
        tc.fit("cost ~ age", rows, family="gamma").predict(replace_value(rows, "age", np.nan))


def test_a_dot_skips_no_column_silently(rows):
    with pytest.raises(tc.InputError, match="column 2024"):
        tc.fit("cost ~ .", rows.rename(columns={"age": 2024}), family="gamma")


def test_a_rate_is_no_count():
    with pytest.raises(tc.InputError, match="fractional.*row 0"):
        tc.exceedances([1.5, 2], tc.Poisson(2), 1)
