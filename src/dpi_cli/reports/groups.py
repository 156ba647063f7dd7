"""Runs sorted by task, and within a task by the settings that differ. A group's runs differ only in their seed."""

import collections
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpi_cli.reports.runs import Run, episode_set

BUDGETS = ("steps", "iterations")
LONGEST_VALUE = 60

Settings = Mapping[str, Any]


class Group(NamedTuple):
    label: str
    runs: list[Run]
    notes: tuple[str, ...] = ()
    evaluated: bool = True
    """False for returns that were not measured by an evaluation, such as those of training episodes."""


class Comparison(NamedTuple):
    """The groups that were scored on one task's same episodes. No others are ranked together."""

    task: str
    metric: str
    groups: list[Group]
    notes: tuple[str, ...] = ()

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def settings(self) -> Settings:
        """Those of one of our own runs, if there is any. All have the same environment."""
        return next((run.settings for run in self.runs if run.settings), {})

    @property
    def direction(self) -> str | None:
        return next((run.direction for run in self.runs if run.direction), None)

    @property
    def sign(self) -> int:
        """Times a score, this gives a number for which lower is better."""
        return -1 if self.direction == "higher" else 1

    @property
    def worst(self) -> float:
        """What a diverged seed scores: the worst that any policy on this task did."""
        costs = self.sign * np.concatenate([[np.nan], *(run.scores for run in self.runs)])
        return self.sign * float(np.fmax.reduce(costs))


def group_runs(runs: Sequence[Run], join_budgets: bool = False) -> list[Comparison]:
    """With `join_budgets`, seeds that differ only in how long they ran share a group, as they do a curve."""
    comparisons = []
    by_env = split(runs, _env_key)
    tasks = [(env, part) for env in by_env.values() for part in split(env, lambda run: _key(_episodes(run))).values()]
    names = _labels([_selected(part[0], _is_env) | _episodes(part[0]) for _, part in tasks], task_name, "{} ({})")
    for name, (env, part) in zip(names, tasks, strict=True):
        apart = (
            "Runs on this task that were scored on other episodes have a table of their own. "
            "To rank them together, give them the same eval.episodes and variants.test."
        )
        metric, notes = max(part, key=lambda run: len(run.scores)).metric, (apart,) * (len(part) < len(env))
        comparisons.append(_with_failures_charged(Comparison(name, metric, _groups(part, join_budgets), notes)))
    return sorted(comparisons, key=lambda comparison: comparison.task)


def task_name(settings: Settings) -> str:
    """`Hopper-v5`, `walker-run`, `cartpole`, or `mjcf arm.xml`."""
    own = settings.get("env.id") or settings.get("env.task")
    if isinstance(own, str):
        return own.rpartition(":")[2]
    name = f"{settings.get('env.name', '')} {settings.get('env.path') or ''}".strip()
    return f"{name} (predicted, not measured)" if has_predicted_scores(settings) else name


def has_predicted_scores(settings: Settings) -> bool:
    """A run on a log is scored in its own model of the plant."""
    return any(name.startswith("env.inputs.path/") for name in settings) and "env.observations" in settings


def _is_env(name: str) -> bool:
    return name.startswith("env.")


def _env_key(run: Run) -> str:
    """A file counts by its digest, whatever it is called."""
    settings = _selected(run, _is_env)
    files = [name for name in settings if name.startswith("env.inputs.")]
    digests = {name.removeprefix("env.inputs."): str(settings.pop(name)) for name in files}
    named = {name: digests.get(value, value) if isinstance(value, str) else value for name, value in settings.items()}
    return _key(named | {"env.inputs": sorted(digests.values())})


def _episodes(run: Run) -> dict[str, Any]:
    """The settings that decide, with the seed, on which episodes the metric was measured."""
    variants = "variants.test" if episode_set(run.metric) == "test" else "variants.train"
    names = ["eval.episodes", *([variants, "variants.spread"] if run.settings.get(variants) else [])]
    return _selected(run, lambda name: name in names)


def _with_failures_charged(comparison: Comparison) -> Comparison:
    """An evaluation with a failed episode scores worse than every one without, and the worse the more failed.

    It gets the worst score seen on the task, plus the failed share of the span from the best to the worst.
    """
    costs = comparison.sign * np.concatenate([[np.nan], *(run.survivors for run in comparison.runs)])
    best, worst = np.fmin.reduce(costs), np.fmax.reduce(costs)
    span = worst - best or abs(worst) or 1.0

    def charged(run: Run) -> Run:
        penalties = comparison.sign * (worst + run.failures * span)
        return run._replace(scores=np.where(run.failures > 0, penalties, run.scores))

    return comparison._replace(
        groups=[group._replace(runs=list(map(charged, group.runs))) for group in comparison.groups]
    )


def _groups(runs: Sequence[Run], join_budgets: bool) -> list[Group]:
    def is_method(name: str) -> bool:
        return not _is_env(name) and name not in BUDGETS

    parts: list[tuple[dict[str, Any], list[Run]]] = []
    for alike in split(runs, lambda run: _key(_selected(run, is_method))).values():
        by_budget = split(alike, lambda run: _key(_selected(run, lambda name: name in BUDGETS))).values()
        for same in [alike] if join_budgets and not _repeats_a_seed(alike) else by_budget:
            settings = _selected(same[0], lambda name: not _is_env(name))
            # The same seeds in two places are two experiments, such as before and after a change of code.
            places = split(same, lambda run: str(run.path.parent)) if _repeats_a_seed(same) else {}
            parts += [(settings | {"in": place}, part) for place, part in places.items()] or [(settings, same)]
    labels = _labels([settings for settings, _ in parts], lambda settings: str(settings["algo.name"]), "{} {}")
    groups = [_counted_once(label, part) for label, (_, part) in zip(labels, parts, strict=True)]
    return sorted(groups, key=lambda group: group.label)


def _counted_once(label: str, runs: Sequence[Run]) -> Group:
    by_seed = split(runs, lambda run: run.seed)
    kept = [max(by_seed[seed], key=lambda run: len(run.scores)) for seed in sorted(by_seed)]
    note = f"{label}: {len(runs) - len(kept)} of {len(runs)} runs repeat a seed. Each seed counts once."
    return Group(label, kept, (note,) * (len(kept) < len(runs)))


def _labels(settings: Sequence[Settings], heading: Callable[[Settings], str], form: str) -> list[str]:
    """The heading, then what differs under the same heading: across algorithms nearly every default does."""
    everywhere = [name for name in _differing(settings) if name.startswith("variants.")]
    shown = {name: dict.fromkeys(everywhere + _differing(alike)) for name, alike in split(settings, heading).items()}
    labels = []
    for one in settings:
        words = [f"{name}={_short(setting_text(one[name]))}" for name in shown[heading(one)] if name in one]
        labels.append(form.format(heading(one), " ".join(words)) if words else heading(one))
    return numbered(labels)


def numbered(labels: Sequence[str]) -> list[str]:
    """With a number on each repeat of a label."""
    seen, unique = collections.Counter[str](), []
    for label in labels:
        seen[label] += 1
        unique.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return unique


def _differing(settings: Sequence[Settings]) -> list[str]:
    """Between a run with `start` and one without, the starting policy says it all."""

    def differs(name: str) -> bool:
        is_detail = name.partition(".")[0] == "start" and name != "start.policy"
        return len({repr(one.get(name, ...)) for one in settings if name in one or not is_detail}) > 1

    return list(filter(differs, dict.fromkeys(name for one in settings for name in one)))


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)


def _short(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE // 2]}...{text[-LONGEST_VALUE // 2 :]}"


def _selected(run: Run, wanted: Callable[[str], bool]) -> dict[str, Any]:
    return {name: value for name, value in run.settings.items() if wanted(name)}


def _key(settings: Settings) -> str:
    return repr(sorted(settings.items()))


def _repeats_a_seed(runs: Sequence[Run]) -> bool:
    return len({run.seed for run in runs}) < len(runs)


def split[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    parts = collections.defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return parts
