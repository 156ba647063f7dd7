"""From the paths on a command line to comparisons. What cannot be read in a directory is named, and blocks nothing."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.reports.groups import Comparison, group_runs
from dpi_cli.reports.runs import AXES, read_run

MOST_RUNS = 100_000
STABLE_BASELINES_LOGS = ("evaluations.npz", "progress.csv", "monitor.csv")


class Findings(NamedTuple):
    comparisons: list[Comparison]
    left_out: list[str]
    """A message for each run that could not be read."""


def find_comparisons(
    paths: Iterable[Path],
    metric: str | None = None,
    axis: str = "steps",
    direction: str | None = None,
    join_budgets: bool = False,
) -> Findings:
    """`paths` are directories with runs at any depth, or other tools' files, which must have the `axis`."""
    ours, theirs = dict[Path, Path](), dict[Path, Path]()
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} is not a directory or a file. Give a run, or a directory that holds runs.")
        if not (found := list(_walk(path)) if path.is_dir() else [(path, False)]):
            raise UserError(f"{path} holds no runs. Give the out= of a 'dpi train' command.")
        for place, is_ours in found:
            (ours if is_ours else theirs).setdefault(place.resolve(), place)

    runs, names, left_out = [], set[str](), list[str]()
    for path in ours.values():
        try:
            runs.append(read_run(path, metric, names))
        except (UserError, OSError) as error:
            left_out.append(str(error))
    if metric and names and metric not in names and not any(run.scores.size for run in runs):
        raise unknown_name("metric", metric, names - set(AXES))
    runs = [run._replace(direction=direction or run.direction) for run in runs]
    comparisons = group_runs(runs, join_budgets)
    if theirs:
        # These load Polars, which a report on our own runs does without.
        from dpi_cli.reports.other_tools.curve import Request
        from dpi_cli.reports.other_tools.joining import join

        request = Request(axis, metric, [comparison.metric for comparison in comparisons], direction)
        comparisons = join(comparisons, list(theirs.values()), request, left_out)
    if not comparisons:
        raise UserError(left_out[0])
    return Findings(comparisons, [f"Left out: {message}" for message in left_out])


def _walk(directory: Path) -> Iterator[tuple[Path, bool]]:
    """Each directory with a run, and whether dpi made it."""
    count, visited = 0, set[Path]()
    for root, children, files in os.walk(directory, followlinks=True):
        is_ours, place = _is_run(set(files)), Path(root).resolve()
        skipped = (".", "checkpoints", "wandb") if is_ours else (".",)
        children[:] = [] if place in visited else sorted(name for name in children if not name.startswith(skipped))
        visited.add(place)
        if is_ours or any(name.endswith(STABLE_BASELINES_LOGS) for name in files):
            if (count := count + 1) > MOST_RUNS:
                raise UserError(f"{directory} holds more than {MOST_RUNS:,} runs. Name a part of it.")
            yield Path(root), is_ours


def _is_run(files: set[str]) -> bool:
    """Other programs write a config.yaml too. A run that has lost it is found, so that it can be named."""
    has_records = not files.isdisjoint(("metrics.jsonl", "summary.json", ".lock"))
    return has_records and not files.isdisjoint(("config.yaml", "policy.safetensors"))
