"""Draw the README's figure from the RAND costs: python docs/make_figure.py"""

from pathlib import Path

from matplotlib.figure import Figure

import tailcheck as tc
from tailcheck.data import DEMO_FAMILY, DEMO_FORMULA

people = tc.demo_data()
comparison = tc.compare(
    DEMO_FORMULA, people.iloc[::2], families=["gamma", DEMO_FAMILY], positive_only=True, validation=people.iloc[1::2]
)

figure = Figure(figsize=(9.2, 3.6), layout="constrained")
left, right = figure.subplots(1, 2)
comparison.reports["gamma"].plot("qq", left)
comparison.plot("tail", right)
left.set_title("A gamma model of costs fails", loc="left", fontsize=11, fontweight="bold")
right.set_title("A calibrated model holds on held-out rows", loc="left", fontsize=11, fontweight="bold")
figure.savefig(Path(__file__).with_name("tail.png"), dpi=160, metadata={"Software": None})
