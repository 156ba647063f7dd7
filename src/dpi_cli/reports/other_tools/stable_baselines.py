"""Stable-Baselines3's `evaluations.npz`, `monitor.csv` and `progress.csv`."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.reports.groups import split
from dpi_cli.reports.other_tools.curve import ForeignCurve, Request, describe, foreign_run, task_in
from dpi_cli.reports.runs import Run, Values
from dpi_cli.tables import Table

MOST_NPZ_BYTES = 200_000_000
MONITOR_WINDOW = 100
"""Episodes in the running mean, as in Stable-Baselines3's `rollout/ep_rew_mean`."""


def _is_evaluation_folder(directory: Path) -> bool:
    return directory.name.lower().startswith("eval")


def is_monitor(path: Path) -> bool:
    return bool(re.search(r"(?i)monitor.*\.csv$", path.name))


def own_name(path: Path) -> str:
    """Empty for a log that has its usual name, or that of a parallel environment, such as `0.monitor.csv`."""
    return re.sub(r"(?i)(^\d+\.|[._-]?)(monitor|progress|evaluations)$", "", path.stem)


def by_run(paths: Iterable[Path]) -> list[list[Path]]:
    """Each path alone, but for the monitors of one run's parallel environments."""
    return list(split(paths, lambda path: (path.parent, own_name(path)) if is_monitor(path) else path).values())


def log_files(directory: Path) -> list[Path]:
    """The monitor of an evaluation is passed over, as it does not count the steps of training."""
    endings = ["evaluations.npz", "progress.csv", *["monitor.csv"] * (not _is_evaluation_folder(directory))]
    return [path for ending in endings for path in sorted(directory.glob(f"*{ending}"))]


def _logged_curve(run: Run, source: str, evaluated: bool, task: str = "") -> ForeignCurve:
    """A log is named after its folder, or after its file if that has been renamed."""
    folder = run.path.parent.resolve()
    folder = folder.parent if _is_evaluation_folder(folder) else folder
    name, origin = (own_name(run.path), folder) if own_name(run.path) else (folder.name, folder.parent)
    task = task or task_in(str(run.path))
    return ForeignCurve(run, name, task, origin, describe(source, evaluated), evaluated)


def read_evaluations(path: Path) -> ForeignCurve:
    """`EvalCallback` saves `timesteps`, and the return of each episode under `results`."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > MOST_NPZ_BYTES:
                raise UserError(f"{path} holds more than {MOST_NPZ_BYTES // 10**6} MB. Keep fewer evaluations.")
            steps, results = arrays["timesteps"].astype(float), arrays["results"].astype(float)
        scores = results.reshape(len(steps), -1).mean(1)
    except EOFError, KeyError, MemoryError, OSError, TypeError, ValueError, zipfile.BadZipFile:
        raise UserError(f"{path} lacks the numbers 'timesteps' and 'results'. Give a file from EvalCallback.") from None
    if not np.isfinite(scores).all():
        raise UserError(f"{path} has a return that is not finite, at step {steps[~np.isfinite(scores)][0]:.0f}.")
    return _logged_curve(foreign_run(path, "eval_return", scores, {"steps": steps}, "steps"), "Stable-Baselines3", True)


def read_monitors(tables: Sequence[Table]) -> ForeignCurve:
    """`Monitor` writes the environment's id in a title, then each episode's return, length and end in seconds."""
    returns, lengths, ends = (np.concatenate([one.numbers(name, required=True) for one in tables]) for name in "rlt")
    order, episodes = np.argsort(ends, kind="stable"), np.arange(1, len(ends) + 1)
    sums, first = np.cumsum([0, *returns[order]]), np.maximum(episodes - MONITOR_WINDOW, 0)
    counters = {"steps": lengths[order].cumsum(), "episodes": episodes.astype(float), "seconds": ends[order]}
    run = foreign_run(tables[0].path, "eval_return", (sums[1:] - sums[first]) / (episodes - first), counters, "steps")
    task = re.search(r'"env_id"+: *"+([^"]+)', "".join(tables[0].titles))
    source = f"Stable-Baselines3's monitor (the mean of the last {MONITOR_WINDOW})"
    return _logged_curve(run, source, False, task[1] if task and task[1] != "None" else "")


def read_progress(table: Table, column: str, counters: Mapping[str, Values], request: Request) -> ForeignCurve:
    """Stable-Baselines3 logs an evaluation in a row of its own, with the steps and no other counter."""
    counters = dict(counters)
    for axis, values in counters.items():
        known = np.isfinite(values) & np.isfinite(steps := counters.get("steps", values))
        if known.any() and axis != "steps":
            counters[axis] = np.where(np.isnan(values), np.interp(steps, steps[known], values[known]), values)
    run = foreign_run(table.path, "eval_return", table.numbers(column), counters, request.axis)
    return _logged_curve(run, f"the column {column}", column.startswith("eval"))
