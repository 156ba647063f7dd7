"""Published returns on the standard tasks, beside ours at the same number of simulator steps."""

import functools
import importlib.resources
import json
import math
import re
from typing import Any, NamedTuple

import numpy as np

from dpi_cli.reports.curves import group_curve
from dpi_cli.reports.groups import Comparison, task_name
from dpi_cli.reports.ranking import Ranking, scored_runs

MOST_SHOWN = 5
SHORTFALL = 0.95
"""A run takes whole iterations, so it may stop a little short of its budget."""
CHANGES = ("env.cost.", "env.wrappers", "env.horizon", "env.terminate", "env.kwargs.", "env.inputs.")
"""With one of these set, the task is no longer the standard one."""
OBSERVATION_OPTION = "env.kwargs.include_"
SUITE_NOTES = {
    "gymnasium": "The published runs are on v4, which differs a little from v5: Walker2d's foot friction, and the "
    "healthy reward on the last step.",
    "control_suite": "Steps are the simulator's, so an action that is held for two counts twice.",
}
TASK_NOTES = {
    "ant": "Their Ant has 27 observations, as ours has with env.kwargs.include_cfrc_ext_in_observation=false.",
    "humanoid": "DHMBPO's Humanoid has 45 observations.",
}
METHOD_NOTES = {
    "TD-MPC2": "The steps of TD-MPC2's files are inferred.",
    "BMPC": "The steps of BMPC's files are inferred.",
    "FoG": "FoG's action repeat is unverified.",
}


class Result(NamedTuple):
    label: str
    steps: float
    mean: float
    seeds: int | None
    source: str


class Published(NamedTuple):
    results: list[Result]
    """Ours and the best of theirs, by falling return."""
    notes: list[str]


@functools.cache
def _data() -> dict[str, Any]:
    return json.loads(importlib.resources.files("dpi_cli.reports").joinpath("published.json").read_bytes())


def published_beside(ranking: Ranking) -> Published | None:
    """At the largest published budget that one of our rows has reached, or else at the smallest."""
    comparison, data = ranking.comparison, _data()
    suite, task = _standard_task(comparison)
    if task not in data["tasks"] or not ranking.ranked:
        return None
    repeat, methods = comparison.settings.get("env.action_repeat") or 1, data["tasks"][task]
    budgets = [steps for at, steps in enumerate(data["steps"], 1) if any(row[at] for row in methods.values())]
    furthest = repeat * max(standing.steps for standing in ranking.ranked)
    budget = max((steps for steps in budgets if SHORTFALL * steps <= furthest), default=budgets[0])
    column = 1 + data["steps"].index(budget)
    theirs = [
        Result(method, budget, row[column], row[0], f"github.com/{data['sources'][suite][method]}")
        for method, row in methods.items()
        if row[column] is not None
    ]
    shown, ours = sorted(theirs, key=lambda result: -result.mean)[:MOST_SHOWN], []
    for standing in ranking.ranked[:MOST_SHOWN]:
        group = standing.group._replace(runs=scored_runs(standing.group))
        if (curve := group_curve(group, "steps", comparison.worst)).positions.size:
            steps = min(budget / repeat, curve.positions[curve.seeds == curve.seeds.max()][-1])
            mean = float(np.interp(steps, curve.positions, curve.means))
            ours.append(Result(standing.label, steps * repeat, mean, len(standing.scores), "this report"))
    selection = f" (the best {MOST_SHOWN} of {len(theirs)})" * (len(theirs) > MOST_SHOWN)
    notes = [
        f"The published means are their authors' work{selection}. They come from other evaluation episodes and other "
        "tuning, so they are not ranked with ours.",
        SUITE_NOTES[suite],
        TASK_NOTES.get(task),
        *(METHOD_NOTES.get(result.label) for result in shown),
    ]
    results = sorted(ours + shown, key=lambda result: math.inf if math.isnan(result.mean) else -result.mean)
    return Published(results, [note for note in notes if note])


def _standard_task(comparison: Comparison) -> tuple[str, str]:
    """The suite, and the task's name in the data file. The name is empty for a task that has been changed."""
    settings = comparison.settings
    name = task_name(settings).lower()
    is_changed = settings.get("variants.train") or any(
        value is not None and value != [] and key.startswith(CHANGES) and not key.startswith(OBSERVATION_OPTION)
        for key, value in settings.items()
    )
    if is_changed or comparison.metric != "eval_return":
        return "", ""
    if "env.task" in settings:
        return "control_suite", name.replace("ball_in_cup", "cup").replace("_", "-")
    match = re.fullmatch(r"(\w+)-v[45]", name)
    return "gymnasium", match[1] if match and settings.get("env.action_repeat", 1) == 1 else ""
