"""Curves in a plain CSV file, or in the export of a Weights & Biases chart."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.reports.groups import split
from dpi_cli.reports.other_tools.curve import ForeignCurve, Request, describe, foreign_run, task_in
from dpi_cli.reports.runs import Values
from dpi_cli.tables import Table

AXIS_COLUMNS = {
    "steps": (
        "time/total_timesteps",
        "global_step",
        "env_steps",
        "total_timesteps",
        "timesteps",
        "steps",
        "step",
        "_step",
    ),
    "episodes": ("time/episodes", "episodes", "episode"),
    "seconds": ("time/time_elapsed", "seconds", "time", "_runtime", "relative time (process)"),
    "iteration": ("time/iterations", "iteration", "iterations"),
}
SCORE_COLUMNS = {"eval_cost": ("eval_cost", "cost"), "eval_return": ("eval_return", "return", "reward")}
ANY_SCORE_COLUMNS: tuple[str, ...] = ("mean", "value", "score")
EXPORTED_COLUMN = r"(.+) - (.+?)(__MIN|__MAX)?"
"""A chart's export from Weights & Biases names its columns `RUN - METRIC`."""


def read_counters(table: Table) -> dict[str, Values]:
    counters = {}
    for axis, names in AXIS_COLUMNS.items():
        if name := table.find(*names):
            counters[axis] = table.seconds(name) if axis == "seconds" else table.numbers(name, whole=True)
    return counters


def read_wandb_export(
    table: Table, columns: Sequence[re.Match[str]], counters: Mapping[str, Values], request: Request
) -> list[ForeignCurve]:
    """Only a metric whose name says so is taken for an evaluation."""

    def quantity(name: str) -> str | None:
        if name == request.metric or name in request.preferred:
            return name
        return "eval_return" if re.search(r"(?i)return|rew", name) else "eval_cost" if "cost" in name.lower() else None

    names = [name for name in dict.fromkeys(match[2] for match in columns) if quantity(name)]
    if not names:
        raise UserError(f"{table.path}: no column holds a return or a cost. Export a chart of one, or set --metric.")

    def is_evaluation(name: str) -> bool:
        return bool(re.search(r"(?i)eval|test", name))

    name = max(names, key=lambda name: (name in (request.metric, *request.preferred), is_evaluation(name)))
    description = describe(f"{name} in Weights & Biases", is_evaluation(name))
    if table.find(*AXIS_COLUMNS["steps"]) == "step":
        description += " Its Step counts calls to log, unless the script set it: export against global_step if not."
    curves = []
    for match in (match for match in columns if match[2] == name):
        if np.isfinite(scores := table.numbers(match[0])).any():
            run = foreign_run(table.path, quantity(name) or "", scores, counters, request.axis)
            task = task_in(f"{table.path} {match[1]}")
            curves.append(ForeignCurve(run, match[1], task, table.path, description, is_evaluation(name)))
    if not curves:
        raise UserError(f"{table.path}: it holds no scores. Export a chart that shows some.")
    return curves


def score_columns(request: Request) -> dict[str, str]:
    """The metric that each column stands for, in order of preference. `value` stands for whichever is shown."""
    metrics = [request.metric] if request.metric else [*request.preferred, *SCORE_COLUMNS]
    columns = {name: metric for metric in metrics for name in SCORE_COLUMNS.get(metric, (metric,))}
    return columns | dict.fromkeys(ANY_SCORE_COLUMNS, request.metric or "")


def read_plain(table: Table, counters: Mapping[str, Values], request: Request) -> list[ForeignCurve]:
    """A row for each point, with optional columns `task`, `label`, `metric`, `seed`, `standard_error` and `seeds`."""
    candidates = score_columns(request)
    if (column := table.find(*candidates)) is None:
        raise UserError(f"{table.path}: no column holds the score. Name it one of: {', '.join(candidates)}.")
    scores, positions = table.numbers(column), counters[request.axis]
    unknown = np.full(len(table), np.nan)
    spread = [table.numbers(name) if table.find(name) else unknown for name in ("standard_error", "seeds")]
    texts = [_same_spelling(table, name) for name in ("task", "label", "metric", "seed")]
    scored, curves = np.flatnonzero(np.isfinite(scores)), []
    if not scored.size:
        raise UserError(f"{table.path}: it holds no scores. Put a row of numbers under the heading.")
    for (task, label, metric, seed), indices in split(scored, lambda row: tuple(text[row] for text in texts)).items():
        rows = np.array(indices)[np.argsort(positions[indices], kind="stable")]
        if (lost := rows[np.isnan(positions[rows])]).size:
            raise table.error(lost[0], f"has a score and no {request.axis}. Fill it in, or delete the row.")
        is_repeat = np.diff(positions[rows]) == 0
        if (second := rows[1:][is_repeat & (np.diff(scores[rows]) != 0)]).size:
            where = f"{positions[second[0]]:g} {request.axis}"
            raise table.error(second[0], f"is a second score at {where}. Add a seed or a label column.")
        rows = rows[np.append(True, ~is_repeat)]
        own = {axis: values[rows] for axis, values in counters.items()}
        number = int(seed) if seed.isdecimal() else len(curves)
        run = foreign_run(table.path, metric or candidates[column], scores[rows], own, request.axis, number)
        run = run._replace(spread=(spread[0][rows], np.nan_to_num(spread[1][rows])))
        description = f"scores from {table.path}, taken to be evaluations."
        curves.append(ForeignCurve(run, label or table.path.stem, task, table.path, description, seed_is_in_name=False))
    return curves


def _same_spelling(table: Table, column: str) -> list[str]:
    """Each text as it was first spelled, among spellings that a person would take for the same."""
    first: dict[str, str] = {}
    texts = table.texts(column) if table.find(column) else [""] * len(table)
    return [first.setdefault(unicodedata.normalize("NFKC", text).casefold().removesuffix("."), text) for text in texts]
