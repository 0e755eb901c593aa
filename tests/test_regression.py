"""Each family's report equals that of release 0.1.0 in all values that do not depend on the draws."""

import json
from pathlib import Path

import numpy as np
import pytest

import tailcheck as tc
from benchmarks import simulated

EXPECTED = json.loads((Path(__file__).parent / "fixtures" / "v0_1_0" / "seeded_reports.json").read_text())
SETTINGS = [(family, {}) for family in simulated.FAMILIES] + [
    ("tweedie", {"power": None}),
    ("tweedie", {"positive_only": True}),
    ("negative_binomial", {"positive_only": True}),
    ("gamma", {"dispersion": "pearson"}),
    ("gamma", {"link": "inverse"}),
    ("gamma", {"family": "tweedie"}),
]


@pytest.mark.parametrize("family, options", SETTINGS, ids=str)
def test_observed_values_are_unchanged(family, options):
    model = tc.fit_matrix(*simulated.draw_dataset(family, 300, 4, 1), **simulated.get_fit_options(family) | options)
    report = tc.check(model, replicates=19, thresholds=[4, tc.Quantile(0.9)])
    checks, exceedances = report.to_frame()[["value", "low", "high"]], report.exceedances
    actual = np.concatenate([[model.loglik, model.dispersion, report.pvalue], np.ravel(checks), np.ravel(exceedances)])
    is_fixed = np.concatenate([
        [True, True, False],
        np.tile(checks.columns == "value", len(checks)),
        np.tile(exceedances.columns != "pvalue", len(exceedances)),
    ])  # fmt: skip
    np.testing.assert_allclose(
        actual[is_fixed], np.array(EXPECTED[f"{family}{options}"])[is_fixed], rtol=1e-6, atol=1e-6
    )
