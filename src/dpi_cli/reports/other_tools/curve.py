"""One learning curve from another tool's file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.reports.runs import AXES, Run, Values


class Request(NamedTuple):
    axis: str
    metric: str | None
    preferred: Sequence[str]
    """The metrics of our own runs, for a file that holds several."""
    direction: str | None


class ForeignCurve(NamedTuple):
    run: Run
    name: str
    task: str
    """Empty if the file does not say."""
    origin: Path
    """Only curves of one origin can be seeds of one row."""
    description: str
    """What the scores are, and where they come from."""
    evaluated: bool = True
    seed_is_in_name: bool = True


def foreign_run(
    path: Path, metric: str, scores: Values, counters: Mapping[str, Values], axis: str, seed: int = 0
) -> Run:
    """Of the points that have a score, in order. The last one counts where a tool logged a step twice."""
    counters = {name: counters.get(name, np.full(len(scores), np.nan)) for name in AXES}
    if not (scored := np.flatnonzero(np.isfinite(scores))[::-1]).size:
        raise UserError(f"{path}: it holds no scores. Put a row of numbers under the heading.")
    kept = scored[np.unique(counters[axis][scored], return_index=True)[1]]
    counters, scores = {name: values[kept] for name, values in counters.items()}, scores[kept]
    return Run(path, {}, seed, "finished", metric, None, scores, counters, np.zeros(len(kept)), scores)


def describe(source: str, evaluated: bool) -> str:
    if evaluated:
        return f"evaluation scores from {source}, on that tool's own episodes."
    return f"returns of training episodes, with exploration, from {source}. They are not ranked against evaluations."


def task_in(text: str) -> str:
    """The last Gymnasium id in a path or a name, if there is one."""
    return "".join(re.findall(r"[A-Z][A-Za-z0-9]*-v\d+", text)[-1:])
