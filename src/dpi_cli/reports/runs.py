"""Finding runs, and reading what a comparison needs of each."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.runs.directory import Row, RunDirectory
from dpi_cli.runs.settings import flatten

AXES: tuple[str, ...] = ("steps", "episodes", "seconds", "iteration")
NOT_COMPARED = ("seed", "out", "tensorboard")
MOST_RUNS = 100_000


class Run(NamedTuple):
    path: Path
    settings: dict[str, Any]
    """By dotted name, without the seed."""
    seed: int
    status: str
    """`finished`, `diverged`, `failed`, or `unfinished` if it is running or was stopped."""
    code: str | None
    metric: str
    scores: Float[np.ndarray, " evaluation"]
    """NaN where an evaluation had no finite score."""
    counters: dict[str, Float[np.ndarray, " evaluation"]]
    """For each of `AXES`, where the evaluations were made."""


def is_gain(metric: str) -> bool:
    """Whether more is better."""
    return metric.endswith(("return", "speed", "episode_length"))


def find_runs(directories: Iterable[str | Path], metric: str | None = None) -> list[Run]:
    """Every run at or below the directories. Without `metric`, each is scored by its return, or else its cost."""
    paths: dict[Path, Path] = {}
    for directory in (Path(name).expanduser() for name in directories):
        if not directory.is_dir():
            raise UserError(f"{directory} is not a directory. Give a run, or a directory that holds runs.")
        if not (found := _run_paths(directory)):
            raise UserError(f"{directory} holds no runs. Give the out= of a 'dpi train' command.")
        paths |= {path.resolve(): path for path in found}
    names: set[str] = set()
    runs = [read_run(path, metric, names) for path in paths.values()]
    if metric and names and metric not in names:
        raise unknown_name("metric", metric, names - set(AXES))
    return runs


def _run_paths(directory: Path) -> list[Path]:
    found, visited = [], set[Path]()
    for root, children, files in os.walk(directory, followlinks=True):
        is_run, place = "config.yaml" in files and _has_records(files), Path(root).resolve()
        skipped = (".", "checkpoints") if is_run else (".",)
        children[:] = [] if place in visited else sorted(name for name in children if not name.startswith(skipped))
        visited.add(place)
        found += [Path(root)] if is_run else []
        if len(found) > MOST_RUNS:
            raise UserError(f"{directory} holds more than {MOST_RUNS:,} runs. Name a part of it.")
    return found


def _has_records(files: Sequence[str]) -> bool:
    """Other programs write a config.yaml too."""
    return "metrics.jsonl" in files or "summary.json" in files or ".lock" in files


def read_run(path: Path, metric: str | None = None, names: set[str] | None = None) -> Run:
    """`names` collects the figures that the run logs."""
    directory = RunDirectory(path)
    config, summary, rows = directory.config(), directory.summary(), directory.rows()
    settings = {key: value for key, value in flatten(config).items() if key not in NOT_COMPARED}
    if not {"env.name", "algo.name"} <= settings.keys() or not isinstance(config.get("seed"), int):
        raise UserError(f"{directory.config_path} is not a run's settings. Restore it, or move {path} elsewhere.")
    if names is not None:
        names.update(*rows[:2], *rows[-1:])
    metric = metric or ("eval_return" if rows and "eval_return" in rows[0] else "eval_cost")
    scored = [row for row in rows if metric in row]
    scores, *counters = (_column(scored, name, directory) for name in (metric, *AXES))
    status = summary.get("status") if summary.get("status") in ("finished", "diverged", "failed") else "unfinished"
    by_axis = dict(zip(AXES, counters, strict=True))
    return Run(path, settings, config["seed"], str(status), summary.get("source_digest"), metric, scores, by_axis)


def _column(rows: Sequence[Row], name: str, directory: RunDirectory) -> Float[np.ndarray, " row"]:
    try:
        return np.array([row[name] for row in rows], float)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{directory.metrics_path} has a row without a number for {name}. Restore it.") from None
