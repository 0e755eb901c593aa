"""Findings about random intercepts."""

from collections.abc import Iterator

from ..finding import Code, Finding
from ..statistics.random_effects import RANDOM_EFFECTS
from .evidence import Evidence

_MIN_NOTED_LEVERAGE = 0.05  # on average; it lowers a continuous response's ratio at the 99% quantile by about a tenth


def find_non_normal_effects(evidence: Evidence) -> Finding:
    """`names` has the grouping factor whose effects are least normal."""
    values = evidence.model.non_normality
    name = max(values, key=values.__getitem__)
    return Finding(Code.RANDOM_EFFECTS, names=(name,), check=evidence.flagged[RANDOM_EFFECTS])


def find_random_effect_findings(evidence: Evidence) -> Iterator[Finding]:
    model = evidence.model
    if RANDOM_EFFECTS in evidence.flagged:
        yield find_non_normal_effects(evidence)
    degrees = sum(model.effective_df[name] for name in model.variance_components)
    if not evidence.rows.is_held_out and degrees > _MIN_NOTED_LEVERAGE * model.fitted_row_count:
        yield Finding(Code.SHRUNK_RESIDUALS, {"degrees_of_freedom": degrees})
