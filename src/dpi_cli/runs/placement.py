"""Where a run goes when its directory is not given: to the earlier run with the same identity, or to a new folder."""

import collections
import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dpi_cli.errors import UserError
from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.settings import RunSettings
from dpi_cli.tasks.logs.settings import LogsSettings

DEFAULT_PARENT = Path("runs")
SWEEP_RECORD = "multirun.yaml"
"""Hydra's sweeper writes it in the parent of its runs."""
DEEPEST = 3
"""How many folders below the parent an earlier run may lie."""


class _Earlier(NamedTuple):
    path: Path
    settings: RunSettings


def placed(settings: RunSettings) -> RunSettings:
    """The settings with `out` filled in."""
    if settings.out:
        return settings
    [earlier] = earlier_runs([settings], DEFAULT_PARENT)
    earlier = earlier or _on_fewer_trials(settings, DEFAULT_PARENT)
    return msgspec.structs.replace(settings, out=str(earlier or DEFAULT_PARENT / settings.directory_name()))


def _on_fewer_trials(job: RunSettings, parent: Path) -> Path | None:
    """The run that differs from this one only in that files have since been added to its log."""
    if not isinstance(job.env, LogsSettings):
        return None
    wanted = job.identity()
    for run in _stored_runs(parent, [job]):
        stored = run.settings.identity()
        is_same = all(wanted.get(key) == value for key, value in stored.items())
        if is_same and all(key.startswith("env.inputs.path/") for key in wanted.keys() - stored.keys()):
            return run.path
    return None


def earlier_runs(jobs: Sequence[RunSettings], parent: Path, extend: bool = True) -> list[Path | None]:
    """For each job, the run under `parent` that it continues, whatever that folder is called.

    Jobs that differ only in their budget are separate runs, so each continues only a run with its very budget.
    Without `extend`, that holds for every job.
    """
    stored = collections.defaultdict(list)
    for run in _stored_runs(parent, jobs):
        stored[_identity(run.settings)].append(run)
    identities = list(map(_identity, jobs))
    counts, paths = collections.Counter(identities), []
    for job, identity in zip(jobs, identities, strict=True):
        exact = [run for run in stored[identity] if budget(run.settings) == budget(job)]
        candidates = exact or (_extendable(stored[identity], job, parent) if extend and counts[identity] == 1 else [])
        paths.append(candidates[0].path if candidates else None)
    return paths


def _extendable(runs: Sequence[_Earlier], job: RunSettings, parent: Path) -> list[_Earlier]:
    """The longest run within the job's budget first. Another sweep's or a search's runs keep their budgets."""
    nearby = [run for run in runs if parent in run.path.parents[:2]]
    own = [run for run in nearby if run.path.parent == parent or not (run.path.parent / SWEEP_RECORD).exists()]
    within = [run for run in own if all(map(float.__le__, budget(run.settings), budget(job), strict=True))]
    # A longer run that dpi named is this command's own, which is then refused if it has used more than the budget.
    longer = [run for run in own if run.path.parent == parent and run.path.name.endswith(f"-seed{job.seed}")]
    return sorted(within, key=lambda run: budget(run.settings), reverse=True) or longer


def budget(settings: RunSettings) -> tuple[float, float]:
    return float(settings.steps), float("inf" if settings.iterations is None else settings.iterations)


def _identity(settings: RunSettings) -> str:
    return json.dumps(settings.identity(), sort_keys=True)


def _stored_runs(parent: Path, jobs: Sequence[RunSettings]) -> Iterator[_Earlier]:
    """Those that share a seed with a job, the shallowest first. Parsing all of a thousand would take seconds."""
    seed_lines = {f"seed: {job.seed}".encode() for job in jobs}
    folders = [parent]
    for _ in range(DEEPEST):
        runs = [RunDirectory(path) for folder in folders for path in sorted(folder.glob("[!.]*/"))]
        folders = []
        for run in runs:
            with contextlib.suppress(UserError, OSError):  # another's run, or a damaged one
                if not run.config_path.is_file():
                    folders.append(run.path)
                elif not seed_lines.isdisjoint(run.config_path.read_bytes().splitlines()):
                    yield _Earlier(run.path, run.settings())
