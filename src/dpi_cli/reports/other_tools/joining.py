"""Which reader a file gets, which curves are seeds of one row, and which task a row joins."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.reports.groups import Comparison, Group, has_predicted_scores, numbered, split, task_name
from dpi_cli.reports.other_tools.curve import ForeignCurve, Request
from dpi_cli.reports.other_tools.spreadsheets import (
    AXIS_COLUMNS,
    EXPORTED_COLUMN,
    read_counters,
    read_plain,
    read_wandb_export,
    score_columns,
)
from dpi_cli.reports.other_tools.stable_baselines import (
    by_run,
    is_monitor,
    log_files,
    read_evaluations,
    read_monitors,
    read_progress,
)
from dpi_cli.reports.runs import Run, direction_of
from dpi_cli.tables import read_table

LOGGED_RETURNS = ("eval/mean_reward", "rollout/ep_rew_mean", "charts/episodic_return")
SEED_ENDING = re.compile(r"(.*?)(?:[\W_]*seed[\W_]*(\d{1,9})|(?:^|[\s_-]+)(\d{1,3}))", re.IGNORECASE)


def join(
    comparisons: Sequence[Comparison], paths: Sequence[Path], request: Request, left_out: list[str]
) -> list[Comparison]:
    """A fault in a file that the user named is an error. One in a directory goes to `left_out`."""
    curves, joined = [], {comparison.task: comparison for comparison in comparisons}

    def set_aside(error: UserError, path: Path) -> None:
        if not path.is_dir():
            raise error
        left_out.append(str(error))

    for files in by_run(paths):
        try:
            found = _read_directory(files[0], request) if files[0].is_dir() else _read_files(files, request)
            if not all(np.isfinite(curve.run.counters[request.axis]).all() for curve in found):
                raise UserError(f"{files[0]} holds no {request.axis}. Add a column of that name, or choose with --x.")
            curves += found
        except UserError as error:
            set_aside(error, files[0])
    for task, group in _rows(curves):
        run = group.runs[0]
        try:
            host = _host(comparisons, task, run) or joined.get(task) or Comparison(task, run.metric or "score", [])
            if run.metric not in ("", host.metric):
                raise UserError(f"{run.path} holds {run.metric}, and the rest {host.metric}. Choose with --metric.")
        except UserError as error:
            set_aside(error, run.path)
            continue
        host, direction = joined.get(host.task, host), request.direction or direction_of(host.metric)
        runs = [run._replace(metric=host.metric, direction=direction) for run in group.runs]
        label = numbered([*(one.label for one in host.groups), group.label])[-1]
        notes = tuple(f"{label}: {note}" for note in group.notes)
        joined[host.task] = host._replace(groups=[*host.groups, Group(label, runs, notes, group.evaluated)])
    return list(joined.values())


def _host(comparisons: Sequence[Comparison], task: str, run: Run) -> Comparison | None:
    """The comparison that the file names, or that a folder above it does, or else the only one.

    Another tool's scores were measured, so they never join predicted ones.
    """
    comparisons = [one for one in comparisons if not has_predicted_scores(one.settings)]
    names = {task.casefold()} if task else {part.casefold() for part in run.path.parts}
    hosts = [one for one in comparisons if one.task.casefold() in names]
    hosts = hosts or [one for one in comparisons if task_name(one.settings).casefold() in names]
    hosts = hosts or ([] if task else comparisons)
    if len(hosts) > 1:
        raise UserError(
            f"{run.path} could belong to any of {', '.join(one.task for one in hosts[:10])}. "
            "Name one in a 'task' column, or put it in a folder of that name."
        )
    return hosts[0] if hosts else None


def _rows(curves: Sequence[ForeignCurve]) -> list[tuple[str, Group]]:
    """`ppo_1` and `ppo_2` are seeds of `ppo`, as `ppo_seed42` is. `batch_32` and `batch_64` are two rows."""
    rows = []
    by_source = split(curves, lambda curve: (curve.task, curve.origin, curve.run.metric, curve.evaluated))
    for (task, origin, *_), alike in by_source.items():
        stems = [SEED_ENDING.fullmatch(curve.name) if curve.seed_is_in_name else None for curve in alike]
        named = []
        for curve, stem in zip(alike, stems, strict=True):
            siblings = [int(other[3] or 0) for other in stems if stem and other and other[1] == stem[1]]
            if stem and max(siblings) < len(siblings) + 10:
                curve = curve._replace(name=stem[1], run=curve.run._replace(seed=int(stem[2] or stem[3])))
            name = curve.name.replace(task, "").strip("_- ") if curve.seed_is_in_name else curve.name
            named.append(curve._replace(name=name or origin.resolve().stem))
        for name, seeds in split(named, lambda curve: curve.name).items():
            evaluated, runs = seeds[0].evaluated, [curve.run for curve in seeds]
            label = name if evaluated else f"{name} (training return)"
            rows.append((task, Group(label, runs, (seeds[0].description,), evaluated)))
    return rows


def _read_directory(directory: Path, request: Request) -> list[ForeignCurve]:
    """Of each Stable-Baselines3 run here, its evaluations if it has any, and otherwise its training episodes."""
    curves, errors = [], []
    for files in by_run(log_files(directory)):
        try:
            curves += _read_files(files, request)[:1]
        except UserError as error:
            errors.append(error)
    # Training returns never stand in for evaluations that may be in a damaged file.
    if not curves or (errors and not any(curve.evaluated for curve in curves)):
        raise errors[0] if errors else UserError(f"{directory} holds only an evaluation's monitor, with no steps.")

    def merit(curve: ForeignCurve) -> tuple[bool | np.bool, ...]:
        return curve.evaluated, *(np.isfinite(curve.run.counters[axis]).all() for axis in (request.axis, "seconds"))

    task = next((curve.task for curve in curves if curve.task), "")
    chosen = [max(alike, key=merit) for alike in split(curves, lambda curve: curve.name).values()]
    return [curve._replace(run=curve.run._replace(path=directory), task=curve.task or task) for curve in chosen]


def _read_files(files: Sequence[Path], request: Request) -> list[ForeignCurve]:
    """One file, or the monitors of one run's parallel environments."""
    path = files[0]
    if path.suffix.lower() == ".npz":
        return [read_evaluations(path)]
    if is_monitor(path):
        return [read_monitors([read_table(file, "rlt") for file in files])]
    table = read_table(path, sorted(AXIS_COLUMNS[request.axis], key=len))
    counters = read_counters(table)
    exported = [match for name in table.names if (match := re.fullmatch(EXPORTED_COLUMN, name))]
    if exported and not table.find(*score_columns(request)):
        return read_wandb_export(table, [match for match in exported if not match[3]], counters, request)
    logged = [name for name in LOGGED_RETURNS if table.find(name) and np.isfinite(table.numbers(name)).any()]
    if logged and not table.find(request.metric or "eval_return"):
        return [read_progress(table, logged[0], counters, request)]
    return read_plain(table, counters, request)
