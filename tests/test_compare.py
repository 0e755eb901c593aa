import numpy as np
import pandas as pd
import pytest
from reports import get_unwrapped_text, parse_strict_json, simulate_frame
from scipy import stats

import tailcheck as tc
from benchmarks import selection
from tailcheck.data import DEMO_FORMULA
from tailcheck.diagnostics.finding import Code

POSITIVE_FAMILIES = ["gamma", "inverse_gaussian", "lognormal"]


def run_comparison(data, formula="y ~ x + g", **keywords):
    return tc.compare(formula, data, replicates=19, **keywords)


def get_findings(comparison):
    return {finding.code: finding for finding in comparison.record.findings}


@pytest.fixture(scope="module")
def costs(rand):
    return run_comparison(rand, DEMO_FORMULA, families=POSITIVE_FAMILIES, positive_only=True, thresholds=[5000])


def test_rand_costs_give_the_known_likelihoods_and_counts(costs):
    loglik = [-26748.968, -26300.747, -25772.329]
    assert costs.table.loglik[POSITIVE_FAMILIES].tolist() == pytest.approx(loglik, abs=1e-3)
    assert costs.table.aic[POSITIVE_FAMILIES].tolist() == pytest.approx(
        [2 * 18 - 2 * value for value in loglik], abs=2e-3
    )
    counts = costs.exceedances.xs("5,000", level="threshold").loc[POSITIVE_FAMILIES]
    assert counts.observed.tolist() == [11, 11, 11]
    assert counts.expected.tolist() == pytest.approx([0.74, 20.47, 5.33], abs=0.005)


def test_the_text_says_that_even_the_best_is_a_misfit(costs):
    assert costs.best == "lognormal" and costs.headline == "Best family: lognormal, but even it is a misfit."
    for part in ("passes its own check more easily", "an implication of each model, not evidence", "actual total"):
        assert part in get_unwrapped_text(costs)
    assert max(map(len, str(costs).splitlines()[:-1])) <= 80
    content = parse_strict_json(costs)
    assert (content["best"], content["verdict"], list(content["reports"])) == ("lognormal", "misfit", POSITIVE_FAMILIES)


def test_the_typical_row_is_typical_under_every_family(costs):
    for name, report in costs.reports.items():
        assert 0.4 < (report.record.result.means < costs.implications["mean"][name]).mean() < 0.6


def test_a_report_inside_a_comparison_is_that_of_check():
    data, options = simulate_frame("gamma", 200), {"by": "z", "order": "t", "rng": 5, "level": 0.1}
    alone = tc.check(tc.fit("y ~ x + g", data, family="lognormal", weights="z"), replicates=19, **options)
    inside = run_comparison(data, families=POSITIVE_FAMILIES, weights="z", **options).reports["lognormal"]
    actual, expected = parse_strict_json(inside), parse_strict_json(alone)
    assert actual == expected | {"remedies": None}  # a comparison ranks its candidates, and no remedies


def test_scores_on_a_validation_set_match_scipy():
    training, validation = simulate_frame("lognormal", 300), simulate_frame("lognormal", 400, seed=1)
    comparison = run_comparison(training, "y ~ 1", families=["gamma", "lognormal"], validation=validation)
    logs, (shape, _, scale) = np.log(training.y), stats.gamma.fit(training.y, floc=0)
    distributions = {
        "gamma": stats.gamma(shape, scale=scale),
        "lognormal": stats.lognorm(logs.std(ddof=0), 0, np.exp(logs.mean())),
    }
    threshold = np.quantile(training.y, 0.9, method="lower")
    log = pd.DataFrame({name: distribution.logpdf(validation.y) for name, distribution in distributions.items()})
    tail = pd.DataFrame(
        {
            name: np.where(validation.y > threshold, log[name], distribution.logcdf(threshold))
            for name, distribution in distributions.items()
        }
    )
    for score, rows in (("log_score", log), ("tail_score", tail)):
        differences = rows.sub(rows[rows.mean().idxmax()], axis=0)
        for column, values in (
            (score, rows.mean()),
            (f"{score}_diff", differences.mean()),
            (f"{score}_se", differences.sem()),
        ):
            assert comparison.table[column].to_dict() == pytest.approx(values.to_dict(), rel=1e-5)
    for name, distribution in distributions.items():
        first = comparison.exceedances.loc[name].iloc[0]
        assert (first.observed, first.expected) == pytest.approx(
            ((validation.y > threshold).sum(), 400 * distribution.sf(threshold)), rel=1e-5
        )
        implied = comparison.implications.loc[name].iloc[:5].tolist()
        assert implied == pytest.approx(
            [*distribution.stats("mvs"), distribution.ppf(0.99), distribution.ppf(0.999)], rel=1e-5
        )


def test_cross_validation_scores_each_row_by_a_fit_without_it():
    y = np.array([1.0, 2.5, 3.0, 4.5, 9.0])  # with five rows, five folds leave one out at a time
    rest = [np.delete(y, k) for k in range(5)]
    expected = np.mean([stats.norm(others.mean(), others.std()).logpdf(v) for v, others in zip(y, rest, strict=True)])
    assert run_comparison({"y": y}, "y ~ 1", families=["gaussian"]).table.log_score.item() == pytest.approx(expected)


@pytest.mark.parametrize("truth", POSITIVE_FAMILIES)
def test_best_is_the_true_family_with_1500_rows(truth):
    assert selection.simulate_best_families(truth, POSITIVE_FAMILIES, 1500, None, runs=20).count(truth) >= 18


@pytest.mark.parametrize("truth", selection.SIMILAR_FAMILIES)
def test_best_is_none_when_the_data_cannot_tell(truth):
    assert selection.simulate_best_families(truth, selection.SIMILAR_FAMILIES, 60, 0.05**2, runs=20).count(None) >= 18


def test_positive_data_get_the_default_candidates_of_which_several_can_tie():
    y = stats.gamma(2).ppf(np.arange(1, 601) / 601)
    comparison = run_comparison({"y": y}, "y ~ 1")
    assert set(comparison.table.index) == {
        *POSITIVE_FAMILIES, "tweedie", "weibull", "generalized_gamma", "gb2", "calibrated_gamma", "calibrated_lognormal"
    }  # fmt: skip
    assert comparison.best is None and {"gamma", "tweedie", "generalized_gamma"} <= set(comparison.record.leaders)
    assert comparison.recommended.family == "gamma"


def test_a_tie_between_families_that_pass_goes_to_the_simpler():
    comparison = tc.compare("y ~ 1", {"y": np.random.default_rng(0).poisson(4, 300)}, level=0.005)
    assert comparison.best is None and comparison.next_step == 'Next: tc.fit("y ~ 1", data, family="poisson")'


def test_two_fits_of_one_distribution_tie_exactly():
    y = np.random.default_rng(0).binomial(10, 0.4, 300)  # underdispersed, so the negative binomial is Poisson
    comparison = run_comparison({"y": y}, "y ~ 1", families=["poisson", "negative_binomial"])
    assert list(comparison.table.index) == ["poisson", "negative_binomial"] and comparison.best is None
    assert (comparison.table.filter(regex="_diff|_se") == 0).all(axis=None)
    assert Code.TAIL_SCORE_DISAGREES not in get_findings(comparison)
    labels = comparison.exceedances.loc["poisson"].index
    assert labels.is_unique and not any("." in label for label in labels)


def test_zeros_skip_families_and_drop_no_row():
    comparison = run_comparison(simulate_frame("tweedie", 300), families=[*POSITIVE_FAMILIES, "tweedie"], power=1.6)
    assert set(comparison.skipped) == set(POSITIVE_FAMILIES) and all(
        "zero" in reason for reason in comparison.skipped.values()
    )
    assert comparison.reports["tweedie"].residuals.size == 300
    assert get_unwrapped_text(comparison).count(
        "needs a positive response"
    ) == 1 and "positive_only" in get_unwrapped_text(comparison)


def test_a_family_that_cannot_hold_the_validation_rows_is_skipped():
    training, validation = simulate_frame("gamma", 200), simulate_frame("gamma", 200, seed=1)
    validation.loc[0, "y"] = 0
    comparison = run_comparison(training, families=["gamma", "tweedie", "gaussian"], power=2.5, validation=validation)
    assert list(comparison.table.index) == ["gaussian"] and set(comparison.skipped) == {"gamma", "tweedie"}
    with pytest.raises(tc.InputError, match="gamma family needs a positive response"):
        run_comparison(training, families=POSITIVE_FAMILIES, validation=validation)


def test_a_level_seen_once_is_scored_for_no_family():
    data = simulate_frame("gamma", 200)
    data.loc[0, "g"] = "rare"
    comparison = run_comparison(data, families=POSITIVE_FAMILIES)
    assert get_findings(comparison)[Code.UNSCORED_ROWS].numbers == {"unscored": 1, "total": 200}
    assert np.isfinite(comparison.table.log_score).all()


def test_the_text_says_when_the_tail_score_prefers_another_family():
    def sample(rows):  # a gamma body with a Pareto tail
        u = np.arange(1, rows + 1) / (rows + 1)
        return {"y": np.where(u < 0.9, stats.expon.ppf(u), stats.expon.ppf(0.9) * (0.1 / (1 - u)) ** 0.5)}

    comparison = run_comparison(sample(2000), "y ~ 1", families=["gamma", "lognormal"], validation=sample(3000))
    assert (comparison.table.log_score.idxmax(), comparison.table.tail_score.idxmax()) == ("gamma", "lognormal")
    assert get_findings(comparison)[Code.TAIL_SCORE_DISAGREES].names == ("lognormal", "gamma")
    assert "The tail score prefers lognormal to gamma" in get_unwrapped_text(comparison)


@pytest.mark.parametrize("rows", [3, 6])
def test_very_few_rows_name_no_best(rows):
    comparison = run_comparison(simulate_frame("gamma", rows), "y ~ x", families=POSITIVE_FAMILIES)
    assert comparison.best is None and parse_strict_json(comparison)["best"] is None
    assert comparison.record.next_step.code is Code.ADD_ROWS_OR_SIMPLIFY


def test_claim_frequencies_with_weights_are_compared_as_counts():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 1, 2000)
    claims = rng.poisson(3 * years)
    table = tc.compare("y ~ 1", {"y": claims / years, "t": years}, weights="t", replicates=19).table
    assert set(table.index) == {"poisson", "negative_binomial", "poisson+hurdle"}
    expected = stats.poisson.logpmf(claims, years * claims.sum() / years.sum()).sum()
    assert table.loglik["poisson"] == pytest.approx(expected)
