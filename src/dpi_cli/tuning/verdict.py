"""Whether the winner's gain over the defaults is real, on seeds that the search never saw."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.stats

from dpi_cli.tuning.stages import worst_if_missing

SIGNIFICANCE = 0.05
FEWEST_PAIRS = 6
"""With fewer, no result has a two-sided p below SIGNIFICANCE."""

Costs = Mapping[str, Sequence[float | None]]
"""For each task, the last cost on each seed. None is a run that failed."""


class Verdict(NamedTuple):
    outcome: Literal["better", "worse", "unclear", "unreliable"]
    p_value: float
    wins: int
    winner: Costs
    defaults: Costs

    def lines(self) -> list[str]:
        pairs = sum(map(len, self.winner.values()))
        evidence = f"the winner is better in {self.wins} of {pairs} paired runs, p = {self.p_value:.2g}"
        sentence = {
            "better": f"The gain is real: {evidence}.",
            "worse": f"There is no gain, and the defaults are better: {evidence}. Keep the defaults.",
            "unreliable": f"There is no gain to trust: {evidence}, and it fails more often than the defaults.",
            "unclear": f"No gain is shown: {evidence}. "
            + (
                f"It takes {FEWEST_PAIRS} pairs to show one: raise"
                if pairs < FEWEST_PAIRS
                else "For a small one, raise"
            )
            + " fresh_seeds=.",
        }[self.outcome]
        tasks = [
            f"  {task}: winner {describe(costs)}, defaults {describe(self.defaults[task])}"
            for task, costs in self.winner.items()
        ]
        return ["Last cost on fresh seeds, as median (range):", *tasks, sentence]


def describe(costs: Sequence[float | None]) -> str:
    """A failed run counts as an infinite cost."""
    values = worst_if_missing(np.array(costs, float))
    if len(costs) == 1:
        return f"{values[0]:.4g}"
    failures = f", {costs.count(None)} failed" if None in costs else ""
    return f"{np.median(values):.4g} ({values.min():.4g} to {values.max():.4g}{failures})"


def judge(winner: Costs, defaults: Costs) -> Verdict:
    """Wilcoxon's signed-rank test, two-sided, on runs paired by task and seed.

    A pair's gain is its difference over the sum of its magnitudes. That lies in [-1, 1] on any task's scale, and a
    failure is at the end of that range.
    """
    ours, theirs = (np.array([cost for task in winner for cost in costs[task]], float) for costs in (winner, defaults))
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num((theirs - ours) / (np.abs(theirs) + np.abs(ours))) + np.isnan(theirs) - np.isnan(ours)
    gains = gains[gains != 0]
    test: Any = scipy.stats.wilcoxon
    p_value = float(test(gains).pvalue) if len(gains) else 1.0
    is_gain = np.sign(gains) @ scipy.stats.rankdata(np.abs(gains)) > 0
    if p_value < SIGNIFICANCE and not is_gain:
        outcome = "worse"
    elif np.isnan(ours).sum() > np.isnan(theirs).sum():
        outcome = "unreliable"
    else:
        outcome = "better" if p_value < SIGNIFICANCE else "unclear"
    return Verdict(outcome, p_value, int((gains > 0).sum()), winner, defaults)
