"""Runs sorted by task, and within a task by the settings that differ. A group's runs differ only in their seed."""

import collections
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dpi_cli.reports.runs import Run, is_gain

BUDGETS = ("steps", "iterations")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Group(NamedTuple):
    label: str
    runs: list[Run]
    notes: tuple[str, ...] = ()


class Comparison(NamedTuple):
    """The groups of one task. Scores on different tasks are never ranked together."""

    task: str
    metric: str
    groups: list[Group]

    @property
    def worst(self) -> float:
        """What a diverged seed scores: the worst that any policy on this task was seen to."""
        scores = np.concatenate([run.scores for group in self.groups for run in group.runs])
        scores = scores[np.isfinite(scores)]
        return float((scores.min() if is_gain(self.metric) else scores.max()) if scores.size else np.nan)


def group_runs(runs: Sequence[Run], join_budgets: bool = False) -> list[Comparison]:
    """With `join_budgets`, seeds that differ only in how long they ran share a group, as they do a curve."""
    tasks = list(_split(runs, lambda run: _key(run, lambda name: name.startswith("env."))).values())
    names = _labels([_selected(task[0], lambda name: name.startswith("env.")) for task in tasks], _environment)
    comparisons = [
        Comparison(name, max(task, key=lambda run: len(run.scores)).metric, _groups(task, join_budgets))
        for name, task in zip(names, tasks, strict=True)
    ]
    return sorted(comparisons, key=lambda comparison: comparison.task)


def _groups(runs: Sequence[Run], join_budgets: bool) -> list[Group]:
    parts: list[tuple[dict[str, Any], list[Run]]] = []
    for alike in _split(runs, lambda run: _key(run, lambda name: name not in BUDGETS)).values():
        by_budget = _split(alike, lambda run: _key(run, lambda name: name in BUDGETS)).values()
        for same in [alike] if join_budgets and not _repeats_a_seed(alike) else by_budget:
            settings = _selected(same[0], lambda name: not name.startswith("env."))
            # The same seeds in two places are two experiments, such as before and after a change of code.
            places = _split(same, lambda run: str(run.path.parent)) if _repeats_a_seed(same) else {}
            parts += [(settings | {"in": place}, part) for place, part in places.items()] or [(settings, same)]
    labels = _labels([settings for settings, _ in parts], lambda settings: str(settings["algo.name"]))
    groups = [_counted_once(label, part) for label, (_, part) in zip(labels, parts, strict=True)]
    return sorted(groups, key=lambda group: group.label)


def _counted_once(label: str, runs: Sequence[Run]) -> Group:
    by_seed = _split(runs, lambda run: run.seed)
    kept = [max(by_seed[seed], key=lambda run: len(run.scores)) for seed in sorted(by_seed)]
    notes = []
    if len(kept) < len(runs):
        notes.append(f"{label}: {len(runs) - len(kept)} of {len(runs)} runs repeat a seed. Each seed counts once.")
    if len(versions := {run.code for run in kept if run.code}) > 1:
        notes.append(f"{label}: the seeds were run by {len(versions)} different versions of the code.")
    return Group(label, kept, tuple(notes))


def _labels(settings: Sequence[Mapping[str, Any]], heading: Callable[[Mapping[str, Any]], str]) -> list[str]:
    """The heading, then what differs under the same heading: across algorithms nearly every default does."""
    everywhere = [name for name in _differing(settings) if name.startswith("variants.")]
    shown = {name: dict.fromkeys(everywhere + _differing(alike)) for name, alike in _split(settings, heading).items()}
    return [
        " ".join([heading(one), *(f"{name}={_text(one[name])}" for name in shown[heading(one)] if name in one)])
        for one in settings
    ]


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for one in settings for name in one)
    return [name for name in names if len({repr(one.get(name, ...)) for one in settings}) > 1]


def _environment(settings: Mapping[str, Any]) -> str:
    return str(settings.get("env.id", settings["env.name"]))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)


def _selected(run: Run, wanted: Callable[[str], bool]) -> dict[str, Any]:
    return {name: value for name, value in run.settings.items() if wanted(name)}


def _key(run: Run, wanted: Callable[[str], bool]) -> str:
    return repr(sorted(_selected(run, wanted).items()))


def _repeats_a_seed(runs: Sequence[Run]) -> bool:
    return len({run.seed for run in runs}) < len(runs)


def _split(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    parts = collections.defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return parts
