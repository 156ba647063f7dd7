"""Which policy a run hands over: its last, unless that is clearly worse than its best.

The best was picked on the evaluation episodes, which flatters it. So a finished run compares the two on fresh ones.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.runs.directory import DamagedFileError, Row, RunDirectory, is_predicted

MARGIN = 0.05
"""A smaller loss, as a share of the best cost or of what training gained, does not matter."""
CONFIDENCE = 0.95


class Choice(NamedTuple):
    best: bool
    reason: str

    def describe(self, iteration: int) -> str:
        return f"Using the {'best' if self.best else 'last'} policy (iteration {iteration}). {self.reason}".strip()

    def stored(self) -> dict[str, str]:
        return {"policy": "best" if self.best else "last", "reason": self.reason}


LAST_IS_BEST = Choice(False, "It is also the best.")


def choose_policy(run: RunDirectory, best: bool | None = None) -> Choice:
    """The user's choice if there is one, and otherwise the run's own."""
    if best is not None:
        return Choice(best, "")
    summary = run.summary_if_whole()
    if stored := summary.get("hand_over"):
        return Choice(stored["policy"] == "best", stored["reason"])
    try:
        return from_log(run.rows(summary), summary)
    except DamagedFileError:
        return from_log([summary], summary)


def from_log(rows: Sequence[Row], summary: Mapping[str, Any]) -> Choice:
    """For a run that made no comparison on fresh episodes: its latest logged evaluation stands for the last policy."""
    if summary.get("status") == "diverged":
        return Choice(True, "The run diverged.")
    scored = {
        row["iteration"]: row for row in rows if "eval_cost" in row and row["iteration"] <= summary.get("iteration", 0)
    }
    if not scored or "fitted_trials" in summary:  # a run on hardware keeps only its newest policy
        return Choice(False, "")
    if summary.get("best_iteration") == summary.get("iteration"):
        return LAST_IS_BEST
    last, episodes = scored[max(scored)], "the predicted episodes" if is_predicted(summary) else "the logged episodes"
    best = scored.get(summary.get("best_iteration"), {"eval_cost": summary.get("best_eval_cost")})
    (last_failed, last_cost), (best_failed, best_cost) = standing(last), standing(best)
    if last_failed != best_failed:
        return _by_failures(last_failed, best_failed, episodes)
    margin = _margin(best_cost, standing(scored[min(scored)])[1])
    is_worse = last_cost - best_cost > max(margin, 2 * (best.get("eval_cost_deviation") or 0))
    return _by_costs(is_worse, last_cost, best_cost, "eval_return" in last, episodes)


def from_fresh_episodes(
    last: Float[np.ndarray, " episode"], best: Float[np.ndarray, " episode"], first_row: Row
) -> Choice:
    """The costs are of the same episodes, and infinite where one failed. A single one is an exact expectation."""
    episodes = f"{len(last)} fresh episodes" if len(last) > 1 else "an exact evaluation"
    episodes += " that the model predicts" * is_predicted(first_row)
    last_failed, best_failed = (int(np.isinf(costs).sum()) for costs in (last, best))
    paired = np.isfinite(last) & np.isfinite(best)
    if last_failed != best_failed or not paired.any():
        return _by_failures(last_failed, best_failed, episodes)
    last, best = last[paired], best[paired]
    matters = last.mean() - best.mean() > _margin(best.mean(), standing(first_row)[1])
    # A few catastrophic episodes inflate the variance, so that the t-test alone would miss them.
    is_worse = matters and (last.mean() > best.max() or _is_above_zero(last - best))
    return _by_costs(bool(is_worse), last.mean(), best.mean(), "eval_return" in first_row, episodes)


def standing(row: Row) -> tuple[int, float]:
    """Orders evaluations, lowest first: by how many episodes failed, and then by the mean cost of the others."""
    cost = row.get("eval_surviving_cost", row["eval_cost"])
    return row.get("eval_failed_episodes", 0), math.inf if cost is None else cost


def _margin(best: float, initial: float) -> float:
    """The gain bounds it, since a constant such as a bonus for staying alive makes any loss look small."""
    return MARGIN * (min(abs(best), initial - best) if initial > best else abs(best))


def _is_above_zero(differences: Float[np.ndarray, " episode"]) -> bool:
    """The one-sided paired t-test."""
    from scipy.special import stdtrit

    count = len(differences)
    return differences.mean() > stdtrit(count - 1, CONFIDENCE) * differences.std(ddof=1) / math.sqrt(count)


def _by_failures(last: int, best: int, episodes: str) -> Choice:
    return Choice(last > best, f"Of {episodes}, the last policy fails {last} and the best fails {best}.")


def _by_costs(is_worse: bool, last: float, best: float, has_reward: bool, episodes: str) -> Choice:
    name, sign = ("return", -1) if has_reward else ("cost", 1)
    verdict = "clearly worse than" if is_worse else "not clearly worse than"
    return Choice(
        is_worse, f"On {episodes} the last is {verdict} the best: {name} {sign * last:.4g} against {sign * best:.4g}."
    )
