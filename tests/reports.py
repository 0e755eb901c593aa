"""Data and reports that the tests of the text, the plots and the page share."""

import json

import numpy as np
import pandas as pd

import tailcheck as tc
from benchmarks import simulated

MARKUP_LABELS = ["<script>alert(1)</script>", r"$5 to $\frac{10", "C:\\new\\$x_ & 'more'"]


def simulate_frame(family, rows, seed=0, **keywords):
    """Rows from a correct model of `y ~ x + g`, with its linear predictor and two unused columns."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(list("abc"), rows), "z": rng.uniform(0, 10, rows)})
    eta = (1 + 0.4 * data.x + 0.3 * (data.g == "a")).to_numpy()
    return data.assign(eta=eta, t=np.arange(rows), y=simulated.draw_response(rng, family, eta, **keywords))


def fit_and_check(data, family, formula="y ~ x + g", replicates=199, **keywords):
    return tc.check(tc.fit(formula, data, **simulated.get_fit_options(family)), replicates=replicates, **keywords)


def create_markup_report():
    """Markup, dollars and backslashes in a response, a predictor, its levels, the rows and the options."""
    data = simulate_frame("lognormal", 300)
    data["g"] = data.g.map(dict(zip("abc", MARKUP_LABELS, strict=True)))
    data.index = [f"<b>${k}$\\n" for k in range(300)]
    model = tc.fit("`$y$ <i>` ~ x + `a$b$\\c`", data.rename(columns={"y": "$y$ <i>", "g": "a$b$\\c"}), family="gamma")
    own = {"$\\bad<u>$": lambda y, distribution: y.max()}
    return tc.check(model, thresholds={"<img src=x>$c$": 10}, statistics=own, replicates=39)


def get_unwrapped_text(result):
    """The printed form, without its line breaks."""
    return " ".join(str(result).split())


def get_findings(report):
    """The findings by code, in reading order."""
    return {finding.code: finding for finding in report.record.diagnosis.findings}


def get_cause(report):
    return report.record.diagnosis.cause


def get_steps(report):
    return {step.code: step for step in report.record.diagnosis.steps}


def parse_strict_json(result):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.to_json(), parse_constant=reject_constant)
