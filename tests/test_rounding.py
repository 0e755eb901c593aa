"""Finding the unit of rounded responses, and deciding whether it matters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import tailcheck as tc
from tailcheck.cli import main
from tailcheck.inputs.rounding_unit import find_rounding_unit


def simulate_rounded(row_count, mean, shape, decimals, seed=0):
    return pd.DataFrame({"y": np.random.default_rng(seed).gamma(shape, mean / shape, row_count).round(decimals)})


def is_rounded(model):
    return any("taken as rounded" in note for note in model.notes)


@pytest.mark.parametrize("unit", [1, 0.1, 0.01, 0.25, 0.254, 1 / 60, 100, 2_500, 1e-9, np.pi])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_coarsest_unit_is_found(unit, dtype):
    multiples = np.random.default_rng(0).geometric(0.02, 300)
    assert find_rounding_unit((multiples * unit).astype(dtype).astype(float)) == pytest.approx(unit, rel=1e-6)


def test_a_unit_survives_subtraction_and_one_finer_response():
    multiples = np.random.default_rng(0).geometric(0.02, 10_000)
    assert find_rounding_unit(multiples / 10 + 1_000 - 1_000) == 0.1
    assert find_rounding_unit(np.insert(10.0 * multiples, 1, 25)) == 5
    assert find_rounding_unit(1e9 + multiples) == 1


def test_unrounded_few_or_binary_responses_have_no_unit():
    rng = np.random.default_rng(0)
    for y in (
        rng.gamma(2, size=5_000),
        rng.poisson(9, 500) / rng.uniform(1, 2, 500),
        np.arange(29.0),
        np.arange(99) % 2.0,
    ):
        assert find_rounding_unit(y) is None


def test_positive_only_truncates_at_half_a_unit():
    data = simulate_rounded(3_000, 4, 0.8, 1)
    model = tc.fit("y ~ 1", data, family="gamma", positive_only=True)
    distribution = stats.gamma(1 / model.dispersion, scale=model.dispersion * model.distribution.mean[0])
    y = data.y[data.y > 0]
    expected = np.log((distribution.sf(y - 0.05) - distribution.sf(y + 0.05)) / distribution.sf(0.05)).sum()
    assert model.loglik == pytest.approx(expected, abs=1e-6)
    assert any("multiples of 0.1" in note for note in model.notes)
    # The same model when the user has dropped the zeros.
    assert tc.fit("y ~ 1", data[data.y > 0], family="gamma").loglik == pytest.approx(expected, abs=1e-6)


def test_rounded_zeros_are_intervals_and_real_zeros_are_refused():
    data = simulate_rounded(3_000, 4, 0.8, 1)
    assert tc.fit("y ~ 1", data, family="gamma").loglik == tc.fit("y ~ 1", data, family="gamma", rounding=0.1).loglik
    for rows, options in ((data, {"rounding": None}), (data.assign(y=data.y * (data.index % 2)), {})):
        with pytest.raises(tc.InputError, match="needs a positive response"):
            tc.fit("y ~ 1", rows, family="gamma", **options)


def test_a_fine_unit_stays_on_the_exact_path():
    data = simulate_rounded(5_000, 1_500, 1.2, 2)
    model, exact, rounded = (tc.fit("y ~ 1", data, family="gamma", rounding=unit) for unit in ("auto", None, 0.01))
    assert (model.loglik, model.notes) == (exact.loglik, [])
    assert rounded.loglik == pytest.approx(exact.loglik + 5_000 * np.log(0.01), abs=1e-4)
    assert rounded.dispersion == pytest.approx(exact.dispersion, rel=1e-6)


def test_counts_are_never_rounded_automatically():
    assert not is_rounded(tc.fit("y ~ 1", {"y": 2 * np.random.default_rng(0).poisson(3, 500)}, family="poisson"))


def test_the_next_call_keeps_rounding_off():
    data = simulate_rounded(3_000, 6, 3, 0).clip(1, 12)
    report = tc.check(tc.fit("y ~ 1", data, family="gamma", rounding=None), replicates=19)
    assert str(report).endswith('family="gamma", rounding=None, censored_at=12.0)')


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keeps_zeros", [False, True])
def test_an_imported_model_is_rounded(keeps_zeros):
    data = simulate_rounded(3_000, 4, 0.8, 1).assign(x=np.arange(3_000) % 3)
    data = data if keeps_zeros else data[data.y > 0]
    fitted = smf.glm("y ~ x", data, family=sm.families.Gamma(sm.families.links.Log())).fit()
    assert tc.from_model(fitted).loglik == pytest.approx(tc.fit("y ~ x", data, family="gamma").loglik, abs=1e-6)
    if not keeps_zeros:
        np.testing.assert_allclose(tc.from_model(fitted, rounding=None).coefficients, fitted.params, atol=1e-6)


def test_all_candidates_share_the_unit():
    data = pd.DataFrame({"y": np.append(simulate_rounded(150, 400, 2, 0).y, 1)})
    families = ["gaussian", "lognormal", "inverse_gaussian"]
    assert [is_rounded(tc.fit("y ~ 1", data, family=name)) for name in families[::2]] == [False, True]
    assert all(map(is_rounded, tc.compare("y ~ 1", data, families=families, replicates=19).models.values()))


def test_validation_rows_have_their_own_unit_or_that_of_the_model():
    exact, rounded = simulate_rounded(2_000, 6, 6, 12), simulate_rounded(2_000, 6, 6, 0, seed=1)
    for training, validation, text in ((exact, rounded, "multiples of 1"), (rounded, exact, "had to be rounded")):
        report = tc.check(tc.fit("y ~ 1", training, family="gamma"), validation=validation, replicates=19)
        assert any(note.startswith("In the validation set") and text in note for note in report.record.notes)


@pytest.mark.parametrize(
    ("flags", "expected"), [([], True), (["--rounding", "auto"], True), (["--rounding", "none"], False)]
)
def test_the_command_takes_rounding_and_limits(tmp_path, capsys, flags, expected):
    simulate_rounded(1_000, 6, 6, 0).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["--formula", "y ~ 1", "--family", "gamma", "--replicates", "19", "--censored-at", "10", *flags]
    assert main(["check", str(tmp_path / "rows.csv"), *arguments]) == 0
    output = capsys.readouterr().out
    assert "Censored at the limit" in output
    assert ("multiples of 1" in output) == expected


@pytest.mark.parametrize("options", [{}, {"positive_only": True}, {"zero_formula": "~ 1"}])
def test_positive_amounts_are_predicted_from_half_a_unit(options, tmp_path):
    y = np.random.default_rng(0).gamma(0.6, 10, 4_000).round()
    y = y if "zero_formula" in options else y[y > 0]
    model = tc.fit("y ~ 1", {"y": y}, family="gamma", **options)
    fitted = stats.gamma(1 / model.dispersion, scale=np.exp(model.coefficients.iloc[0]) * model.dispersion)
    expected = np.mean(y > 0) * fitted.expect(lb=0.5, conditional=True)
    model.save(tmp_path / "model.tailcheck")
    prediction = tc.load(tmp_path / "model.tailcheck").predict({"y": [1.0]})
    assert prediction.mean.item() == pytest.approx(expected)
    assert prediction.sf(20).item() == pytest.approx(np.mean(y > 0) * fitted.sf(20) / fitted.sf(0.5))
    estimate, low, high = prediction.pool().total("mean")
    assert estimate == pytest.approx(expected) and low < y.mean() < high


@pytest.mark.parametrize("smallest", [3e-308, 5e-324])
def test_continuous_responses_near_underflow_have_no_unit(smallest):
    y = np.r_[smallest * np.arange(1, 80), np.random.default_rng(0).gamma(2, 50, 100)]
    assert find_rounding_unit(y) is None
