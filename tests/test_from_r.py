"""The distributions that docs/from-r.md calls the same as those of gamlss and actuar give R's values."""

import re
from pathlib import Path

import numpy as np
import pytest

import tailcheck as tc

PAGE = Path(__file__).parents[1] / "docs" / "from-r.md"
EXPRESSIONS = dict(re.findall(r"^\| `(\w+)` \|(?:.*\|)? `(tc\.[A-Z].*)` \|$", PAGE.read_text(), re.MULTILINE))

# From gamlss.dist 6.1.1, as in pGA(300, mu = 100, sigma = 0.8, lower.tail = FALSE).
GAMLSS_UPPER_TAILS = {
    "GA": (300, {"mu": 100, "sigma": 0.8}, 0.02742266989461),
    "IG": (300, {"mu": 100, "sigma": 0.08}, 0.03016183390204),
    "LOGNO": (300, {"mu": 4, "sigma": 0.8}, 0.01659703411446),
    "WEI": (300, {"mu": 100, "sigma": 0.8}, 0.08997488660785),
    "GG": (300, {"mu": 100, "sigma": 0.8, "nu": -0.5}, 0.1315461211182),
    "GB2": (300, {"mu": 100, "sigma": 1.5, "nu": 1.4, "tau": 2}, 0.04180194913803),
    "PARETO2o": (300, {"mu": 100, "sigma": 2.5}, 0.03125),
    "NO": (3, {"mu": 1, "sigma": 0.8}, 0.006209665325776),
    "NBI": (9, {"mu": 3, "sigma": 0.8}, 0.04722800987364),
    "ZAGA": (300, {"mu": 100, "sigma": 0.8, "nu": 0.3}, 0.01919586892623),
    "ZAP": (5, {"mu": 3, "sigma": 0.3}, 0.0618204167365),
    "ZANBI": (9, {"mu": 3, "sigma": 0.8, "nu": 0.3}, 0.04219997129186),
    "ZIP": (5, {"mu": 3, "sigma": 0.3}, 0.05874255942191),
    "ZINBI": (9, {"mu": 3, "sigma": 0.8, "nu": 0.3}, 0.03305960691155),
}
# From actuar 3.3.7, as in levgamma(300, shape = 2, scale = 100).
ACTUAR_LIMITED_MEANS = {
    "gamma": ({"shape": 2, "scale": 100}, 175.1064658161),
    "lnorm": ({"meanlog": 4, "sdlog": 0.8}, 73.26512638797),
    "invgauss": ({"mean": 100, "shape": 150}, 96.93895696929),
    "weibull": ({"shape": 0.8, "scale": 100}, 98.12004228199),
    "pareto": ({"shape": 2.5, "scale": 100}, 58.33333333333),
    "llogis": ({"shape": 2, "scale": 100}, 124.9045772398),
    "burr": ({"shape1": 2, "shape2": 1.5, "scale": 100}, 76.07350386042),
    "trbeta": ({"shape1": 2, "shape2": 1.5, "shape3": 1.4, "scale": 100}, 96.23493266889),
    "trgamma": ({"shape1": 2, "shape2": 1.5, "scale": 100}, 149.0133387754),
}


def build_distribution(name, parameters):
    return eval(EXPRESSIONS[name], {"np": np, "tc": tc, **parameters})


def test_every_expression_has_a_reference_value():
    assert EXPRESSIONS.keys() == GAMLSS_UPPER_TAILS.keys() | ACTUAR_LIMITED_MEANS.keys()


@pytest.mark.parametrize("name", GAMLSS_UPPER_TAILS)
def test_the_upper_tail_equals_that_of_gamlss(name):
    y, parameters, expected = GAMLSS_UPPER_TAILS[name]
    assert build_distribution(name, parameters).sf(y) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", ACTUAR_LIMITED_MEANS)
def test_the_limited_mean_equals_that_of_actuar(name):
    parameters, expected = ACTUAR_LIMITED_MEANS[name]
    assert build_distribution(name, parameters).limited_mean(300) == pytest.approx(expected, rel=1e-9)
