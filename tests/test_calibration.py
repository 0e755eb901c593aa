"""A small seeded version of benchmarks/verdicts.py. Each bound is three standard errors from its target."""

import numpy as np
import pytest

from benchmarks import verdicts


def assert_rate(outcomes, low, high):
    assert low - 3 * np.sqrt(low * (1 - low) / outcomes.size) <= outcomes.mean()
    assert outcomes.mean() <= high + 3 * np.sqrt(high * (1 - high) / outcomes.size)


@pytest.mark.parametrize(
    "variants, runs",
    [(["plain"], 60), (["weights", "fit(positive_only)", "check(positive_only)"], 25), (["a sixth in training"], 75)],
)
def test_size_and_band(variants, runs):
    settings = [(family, 60, 6, variant) for variant in variants for family in verdicts.SIZE_SETTINGS[variant]]
    alarms, covered_curves = np.vstack(
        [verdicts.repeat_trial(verdicts.run_size_trial, runs, *setting, n_jobs=1) for setting in settings]
    ).T
    assert_rate(alarms, 0.05, 0.05)
    assert_rate(covered_curves, 0.95, 0.95)


def test_power():
    results = [
        verdicts.repeat_trial(verdicts.run_power_trial, 50, name, n_jobs=1) for name in list(verdicts.MISFITS)[:4]
    ]
    assert_rate(np.ravel(results), 0.8, 1)


def test_intervals_cover_when_the_model_is_wrong():
    for covered in verdicts.repeat_trial(verdicts.run_coverage_trial, 150, 1000, 0.637, n_jobs=1).T:
        assert_rate(covered, 0.95, 1)
