"""The groups of a task in order of merit, with every seed accounted for."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.reports.groups import Comparison, Group
from dpi_cli.reports.runs import Run, is_gain
from dpi_cli.reports.statistics import Estimate, chance_of_less, estimate, interquartile_mean, standard_error

THRESHOLD_SHARE = 0.9
"""The default threshold lies this share of the way from the initial policies' score to the best group's."""


class Standing(NamedTuple):
    label: str
    statuses: collections.Counter[str]
    seeds: int
    """How many are scored."""
    steps: float
    mean: float
    standard_error: float
    interquartile_mean: Estimate
    rival: str
    improvement: Estimate
    """The probability that a seed beats one of the rival's."""
    reached: int
    steps_to_threshold: float
    seconds_to_threshold: float
    """Medians over the seeds, infinite unless most of them got there."""


class Ranking(NamedTuple):
    comparison: Comparison
    """With its groups in rank order."""
    threshold: float
    standings: list[Standing]
    notes: list[str]


def rank(comparison: Comparison, threshold: float | None = None, baseline: str | None = None) -> Ranking:
    """By interquartile mean. Each group's rival is the `baseline`, or else the next in rank."""
    sign, worst = -1 if is_gain(comparison.metric) else 1, comparison.worst
    scores = {group.label: last_scores(scored_runs(group), worst) for group in comparison.groups}
    middles = {label: estimate(interquartile_mean, values) for label, values in scores.items()}
    groups = sorted(comparison.groups, key=lambda group: np.nan_to_num(sign * middles[group.label].value, nan=math.inf))
    if threshold is None:
        starts = [run.scores[0] for group in groups for run in group.runs if np.isfinite(run.scores[:1]).any()]
        start = float(np.median(starts)) if starts else math.nan
        threshold = start + THRESHOLD_SHARE * (middles[groups[0].label].value - start)
    labels = [group.label for group in groups]
    rivals = [*labels[1:], ""] if baseline is None else [baseline * (baseline in scores)] * len(groups)
    standings = []
    for group, rival in zip(groups, rivals, strict=True):
        runs, values, rival = scored_runs(group), scores[group.label], rival * (rival != group.label)
        steps, seconds = (np.array([arrival(run, threshold, axis) for run in runs]) for axis in ("steps", "seconds"))
        standing = Standing(
            group.label,
            collections.Counter(run.status for run in group.runs),
            len(runs),
            max((run.counters["steps"].max(initial=0) for run in runs), default=math.nan),
            float(values.mean()) if runs else math.nan,
            standard_error(values),
            middles[group.label],
            rival,
            estimate(chance_of_less, sign * values, sign * scores[rival]) if rival else Estimate(),
            int(np.isfinite(steps).sum()),
            float(np.median(steps)) if runs else math.nan,
            float(np.median(seconds)) if runs else math.nan,
        )
        standings.append(standing)
    notes = [note for group in groups for note in (*group.notes, *_notes(group, comparison.metric, worst))]
    return Ranking(comparison._replace(groups=groups), threshold, standings, notes)


def scored_runs(group: Group) -> list[Run]:
    """Those that ran their course. Until one has finished, the latest scores of the rest stand in."""
    statuses = ("finished",) if any(run.status == "finished" for run in group.runs) else ("unfinished",)
    return [run for run in group.runs if run.scores.size and run.status in (*statuses, "diverged")]


def last_scores(runs: Sequence[Run], worst: float) -> Float[np.ndarray, " seed"]:
    return np.array([worst if run.status == "diverged" or np.isnan(run.scores[-1]) else run.scores[-1] for run in runs])


def arrival(run: Run, threshold: float, axis: str) -> float:
    """Where the first evaluation at or past the threshold was made."""
    reached = run.scores >= threshold if is_gain(run.metric) else run.scores <= threshold
    return float(run.counters[axis][reached].min(initial=math.inf))


def _notes(group: Group, metric: str, worst: float) -> list[str]:
    scored = {run.seed for run in scored_runs(group)}
    fates = collections.defaultdict(list)
    for run in group.runs:
        if run.status == "diverged":
            fates[f"diverged, and scored as the worst seen on this task ({worst:.4g})"].append(run.seed)
        elif run.seed not in scored:
            reason = f"without {metric}" if run.status == "finished" else run.status
            fates[f"{reason}, and not scored"].append(run.seed)
        elif run.status == "unfinished":
            fates["unfinished, so the scores are provisional"].append(run.seed)
    return [f"{group.label}: {describe_seeds(seeds)} {fate}." for fate, seeds in fates.items()]


def describe_seeds(seeds: Sequence[int]) -> str:
    if len(seeds) > 10:
        return f"{len(seeds)} seeds"
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
