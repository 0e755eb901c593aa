"""The family that the map of the code defines outside the package fits and checks with no other change."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import tailcheck as tc
from tailcheck.families import FAMILIES

[EXAMPLE] = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "code.md").read_text(), re.DOTALL)


def test_a_new_family_takes_under_60_lines():
    names = {}
    try:
        exec(EXAMPLE, names)
        x, y, model = names["x"], names["y"], names["model"]
        varying = tc.fit("y ~ x", {"y": y, "x": x}, family="frechet", dispersion_formula="~ x")
        wrong = tc.fit("y ~ 1", {"y": stats.weibull_min.ppf(np.arange(1, 301) / 301, 5)}, family="frechet")
        verdicts = [tc.check(other, replicates=39).verdict for other in (varying, wrong)]
    finally:
        FAMILIES.pop("frechet", None)

    def compute_loss(theta):
        return -stats.invweibull.logpdf(y, np.exp(-theta[2]), scale=np.exp(theta[0] + theta[1] * x)).sum()

    assert len(EXAMPLE.splitlines()) < 60
    assert model.loglik == pytest.approx(-optimize.minimize(compute_loss, [0, 1, -1]).fun, abs=1e-6)
    assert names["report"].failed_refits == 0
    assert [names["report"].verdict, *verdicts] == ["no_misfit_found", "no_misfit_found", "misfit"]
