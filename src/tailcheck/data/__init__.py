"""The data set that ships with tailcheck. README.md beside it has its source and credit."""

from pathlib import Path

import pandas as pd

DEMO_FILE = Path(__file__).parent / "rand_hie_year1.csv"
DEMO_FORMULA = (
    "cost ~ age + female + child + log_coinsurance + deductible_plan + physical_limitation"
    " + chronic_disease_index + health + log_income + C(site)"
)
DEMO_FAMILY = "calibrated_lognormal"  # the choice of family="auto", which would compile every family to make it


def demo_data() -> pd.DataFrame:
    """Load one year of medical costs from the RAND Health Insurance Experiment.

    Returns
    -------
    pandas.DataFrame
        A new frame with one row for each of 5,638 people. The responses are ``cost``, in dollars and often
        zero, and the count ``visits``. The predictors include ``age``, ``health`` and ``site``.

    Examples
    --------
    >>> import tailcheck as tc
    >>> people = tc.demo_data()
    >>> len(people), int((people.cost > 0).sum())
    (5638, 4451)
    """
    return pd.read_csv(DEMO_FILE)
