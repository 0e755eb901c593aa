import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from matplotlib import pyplot

from benchmarks import simulated
from tailcheck import demo_data

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def rand():
    return demo_data()


@pytest.fixture
def claims():
    """300 rows from a correct gamma model of `cost ~ age + region`, with extra columns for other tests."""
    rng = np.random.default_rng(11)
    frame = pd.DataFrame(
        {"age": rng.uniform(20, 70, 300).round(1), "region": rng.choice(["east", "NA", "Zürich"], 300)}
    )
    eta = 5 + 0.02 * frame.age.to_numpy() + 0.4 * (frame.region == "east").to_numpy()
    return frame.assign(
        cost=simulated.draw_response(rng, "gamma", eta).round(2),
        years=rng.uniform(0.5, 3, 300).round(2),
        visits=rng.poisson(np.exp(eta - 5.5)),
        copies=rng.integers(1, 4, 300),
    )
