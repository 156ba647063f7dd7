"""Saying that a run did not learn, and the likeliest cause that its rows show."""

import statistics
from collections.abc import Sequence

from dpi_cli.runs.directory import Row
from dpi_cli.runs.hand_over import standing

LEAST_GAIN = 0.01
"""Less than this share of the initial cost is no improvement."""
FEW_ITERATIONS = 10


def no_progress(rows: Sequence[Row]) -> str | None:
    """A message, if the last policy is no better than the first."""
    scored = [row for row in rows if "eval_cost" in row]
    if len(scored) < 2 or _is_better(scored[-1], scored[0]):
        return None
    return f"The last policy is no better than the first. {_likeliest_cause(rows[1:], scored)}"


def _is_better(row: Row, first: Row) -> bool:
    failed, cost = standing(first)
    return standing(row) < (failed, cost * (1 - LEAST_GAIN if cost > 0 else 1 + LEAST_GAIN))


def _likeliest_cause(rows: Sequence[Row], scored: Sequence[Row]) -> str:
    def typical(name: str) -> float:
        """The median over the later half of the run, or NaN, for which every comparison is false."""
        values = [row[name] for row in rows[len(rows) // 2 :] if row.get(name) is not None]
        return statistics.median(values) if values else float("nan")

    failed, best = sum(row.get("failed_episodes", 0) for row in rows), min(scored, key=standing)
    if failed > 0.2 * rows[-1]["episodes"]:
        return f"{failed:,} training episodes failed, and none of those is learned from. Run 'dpi check'."
    if typical("nonfinite_gradients") > 0:
        return "Gradients were often not finite, and those updates were skipped. Lower the learning rates."
    if len({row.get("step_cost") for row in rows[-FEW_ITERATIONS:]} - {None}) == 1 < len(rows):
        return "The cost was the same in every batch, so nothing tells good actions from bad. Give a denser reward."
    if len(rows) < FEW_ITERATIONS:
        return f"It had only {len(rows)} iteration{'s' * (len(rows) > 1)}. Raise the budget."
    if (share := typical("saturation")) > 0.6:
        return f"{share:.0%} of its actions were at a limit. Check the limits, explore less, or make actions dearer."
    if (error := typical("model_error")) > 0.2:
        return f"The model predicts poorly (model_error {error:.2g}). Collect more in each iteration, or step less far."
    if typical("policy_kl") == 0:
        return "No update was accepted (policy_kl 0). Check the scale of the cost and of the observations."
    if _is_better(best, scored[0]):
        return f"It was better at iteration {best['iteration']}, and lost that again. Take smaller policy steps."
    if (error := typical("critic_error")) > 0.9:
        return f"The critic predicts poorly (critic_error {error:.2g}). Check that the observation holds the state."
    return "Its diagnostics show no fault, so the budget may be too small or the first policy already good."
