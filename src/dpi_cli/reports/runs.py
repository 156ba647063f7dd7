"""What a comparison needs of one run."""

import functools
import math
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.runs.directory import Row, RunDirectory
from dpi_cli.runs.paths import portable
from dpi_cli.runs.settings import flatten

AXES: tuple[str, ...] = ("steps", "episodes", "seconds", "iteration")
NOT_COMPARED = ("seed", "out", "command", "tensorboard", "wandb")
ENDINGS = {
    "higher": ("return", "episode_length"),
    "lower": ("cost", "cost_deviation", "failed_episodes", "error", "loss", "steps", "seconds"),
}
"""The direction of the metrics that every task or algorithm may log."""
FORMAT_1_READOUTS = {
    "speed": "higher",
    "lowest_height": "higher",
    "largest_pitch": "lower",
    "largest_angle": "lower",
    "position_error": "lower",
    "target_error": "lower",
}
"""Later formats declare these in `summary.json`."""
RECOMPILING = 20
"""An iteration that took this many times the median compiled."""

Values = Float[np.ndarray, " evaluation"]


class Run(NamedTuple):
    path: Path
    settings: dict[str, Any]
    """By dotted name, without the seed, and the same wherever the project lies."""
    seed: int
    status: str
    """`finished`, `diverged`, `failed`, or `unfinished` if it is running or was stopped."""
    metric: str
    direction: str | None
    """Whether `higher` or `lower` is better, if the metric declares it."""
    scores: Values
    """NaN where an episode of the evaluation failed."""
    counters: dict[str, Values]
    """For each of `AXES`, where the evaluations were made. Seconds leave compiling out."""
    failures: Values
    """The share of each evaluation's episodes that failed."""
    survivors: Values
    """The scores of the episodes that did not fail, where they are known."""
    readouts: Mapping[str, float] = {}
    """The task's own metrics at the last evaluation."""
    config: Mapping[str, Any] = {}
    summary: Mapping[str, Any] = {}
    """As stored. Both are empty for another tool's run."""
    spread: tuple[Values, Values] | None = None
    """Standard errors and numbers of seeds, where the scores are someone's means."""


def direction_of(metric: str, declared: Mapping[str, str] = {}) -> str | None:
    """A number from an environment's `info` can mean anything, whatever its name."""
    if metric in declared or "_info_" in metric:
        return declared.get(metric)
    return next((way for way, ends in ENDINGS.items() if metric.endswith(ends)), None)


def episode_set(metric: str) -> Literal["eval", "test"]:
    return "test" if metric.startswith("test_") else "eval"


def read_run(path: Path, metric: str | None = None, names: set[str] | None = None) -> Run:
    """By default the score is the return, or else the cost, on the test variants if there are any.

    `names` collects the metrics that the run logs.
    """
    directory = RunDirectory(path)
    config, summary = directory.config(), directory.summary()
    rows, settings = directory.rows(summary), _compared_settings(config)
    if not {"env.name", "algo.name"} <= settings.keys() or not isinstance(config.get("seed"), int):
        raise UserError(f"{directory.config_path} is not a run's settings. Restore it, or move {path} elsewhere.")
    if names is not None:
        names.update(*rows[:2], *rows[-1:])
    if metric is None:
        quantity = "return" if rows and "eval_return" in rows[0] else "cost"
        metric = f"{'test' if settings.get('variants.test') else 'eval'}_{quantity}"
    episodes = episode_set(metric)
    declared = summary.get("directions") or {f"{episodes}_{name}": way for name, way in FORMAT_1_READOUTS.items()}
    try:
        scored, survivors, failures = _evaluations(rows, metric, settings)
        counters = {axis: np.array([float(row[axis]) for row in rows]) for axis in AXES}
        last = rows[scored[-1]] if scored else {}
        readouts = {
            name.removeprefix(f"{episodes}_"): math.nan if last[name] is None else float(last[name])
            for name in declared
            if name in last and name != metric and name.startswith(episodes)
        }
        direction = direction_of(metric, declared)
    except AttributeError, KeyError, TypeError, ValueError:
        raise UserError(f"{directory.metrics_path} has a row that lacks a number. Restore it.") from None
    if rows and "compile_seconds" not in rows[-1]:
        counters["seconds"] = _without_compiling(counters["seconds"])
    counters = {axis: values[scored] for axis, values in counters.items()}
    scores = np.where(failures > 0, np.nan, survivors)
    identity = path, settings, config["seed"], _status(summary, rows), metric, direction
    return Run(*identity, scores, counters, failures, survivors, readouts, config, summary)


def _compared_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = flatten(portable({name: value for name, value in config.items() if name not in NOT_COMPARED}))
    defaults = _env_defaults(str(settings.get("env.schema")))
    return settings | {name: value for name, value in defaults.items() if name.split(".")[1] not in config["env"]}


@functools.cache
def _env_defaults(schema: str) -> dict[str, Any]:
    """A run stored before a setting existed ran with its default. Only dpi's own schemas are imported."""
    if not (schema.startswith("dpi_cli.tasks.") and schema.partition(":")[0].endswith(".settings")):
        return {}
    try:
        fields = msgspec.structs.fields(pkgutil.resolve_name(schema))
    except AttributeError, ImportError, TypeError, ValueError:
        return {}
    defaults = {field.name: field.default for field in fields if field.default is not msgspec.NODEFAULT}
    return flatten(msgspec.json.decode(msgspec.json.encode(defaults)), "env.")


def _evaluations(rows: Sequence[Row], metric: str, settings: Mapping[str, Any]) -> tuple[list[int], Values, Values]:
    """Which rows hold the metric, its value over the episodes that did not fail, and the share that did."""
    episodes = episode_set(metric)
    failed = f"{episodes}_failed_episodes"
    if metric == failed:  # it is logged only where it is not zero
        scored = [index for index, row in enumerate(rows) if f"{episodes}_cost" in row]
        return scored, np.array([rows[index].get(failed, 0) for index in scored], float), np.zeros(len(scored))
    can_fail = metric.startswith(f"{episodes}_")
    scored = [index for index, row in enumerate(rows) if metric in row or (can_fail and failed in row)]

    def column(name: str, default: float) -> Values:
        return np.fromiter((rows[index].get(name, default) for index in scored), float)

    values = column(metric, math.nan)
    variants = settings.get("variants.test" if episodes == "test" else "variants.train") or 1
    shares = can_fail * column(failed, 0) / (settings.get("eval.episodes", 10) * variants)
    failures = np.where((shares == 0) & np.isnan(values), 1.0, shares)
    if sign := {f"{episodes}_cost": 1, f"{episodes}_return": -1}.get(metric):
        values = np.where(np.isnan(values), sign * column(f"{episodes}_surviving_cost", math.nan), values)
    return scored, values, failures


def _status(summary: Mapping[str, Any], rows: Sequence[Row]) -> str:
    """A run that stopped on failing episodes has diverged: leaving it out would improve its row's mean."""
    status = summary.get("status")
    if status == "failed" and rows and rows[-1].get("failed_episodes"):
        return "diverged"
    return status if status in ("finished", "diverged", "failed") else "unfinished"


def _without_compiling(seconds: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    """Format 1 logged no time for compiling. The first iteration, and any that compiled again, count as the median."""
    durations = np.diff(seconds)
    if len(durations) < 2:
        return seconds
    usual = np.median(durations[1:])
    durations = np.where(durations > RECOMPILING * usual, usual, durations)
    durations[0] = min(durations[0], usual)
    return np.cumsum([seconds[0], *durations])
