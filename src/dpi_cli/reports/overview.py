"""One ranking across tasks, on normalised scores (Agarwal et al. 2021)."""

from collections.abc import Sequence
from typing import NamedTuple

from dpi_cli.reports.ranking import Ranking
from dpi_cli.reports.statistics import Estimate, Scores, chance_of_more, stratified_interquartile_mean


class Method(NamedTuple):
    label: str
    scores: list[Scores]
    """Normalised, for each task."""
    interquartile_mean: Estimate
    first_places: int
    rival: str = ""
    improvement: Estimate = Estimate()

    def chance(self, other: Method) -> Estimate:
        return chance_of_more(list(zip(self.scores, other.scores, strict=True)))


class Overview(NamedTuple):
    tasks: list[str]
    methods: list[Method]
    """In rank order."""
    notes: list[str]


def across_tasks(rankings: Sequence[Ranking], baseline: str | None = None) -> Overview | None:
    """A method is a row's label. Methods are compared only on tasks that all of them ran, as many as can be had."""
    scores: dict[str, dict[str, Scores]] = {}
    for ranking in rankings:
        for standing in ranking.ranked:
            if ranking.scale and standing.group.evaluated:
                normalized = ranking.scale.normalized(standing.scores)
                scores.setdefault(standing.label, {})[ranking.comparison.task] = normalized
    choices = [
        (list(tasks), labels)
        for tasks in dict.fromkeys(map(tuple, scores.values()))
        if len(tasks) > 1 and len(labels := [label for label in scores if scores[label].keys() >= set(tasks)]) > 1
    ]
    if not choices:
        return None
    tasks, labels = max(choices, key=lambda choice: len(choice[0]) * len(choice[1]))

    methods = []
    for label in labels:
        own = [scores[label][task] for task in tasks]
        firsts = sum(one.ranked[0].label == label for one in rankings if one.comparison.task in tasks)
        methods.append(Method(label, own, stratified_interquartile_mean(own), firsts))
    methods.sort(key=lambda method: (-method.interquartile_mean.value, -method.first_places))
    for index, method in enumerate(methods):
        rivals = methods[index + 1 :] if baseline is None else [one for one in methods if one.label == baseline]
        if rivals and rivals[0].label != method.label:
            methods[index] = method._replace(rival=rivals[0].label, improvement=method.chance(rivals[0]))

    others = [one for one in rankings if one.comparison.task not in tasks]
    left_out = {
        "no row improved there": [one.comparison.task for one in others if not one.scale],
        "not every method ran there": [one.comparison.task for one in others if one.scale],
        "not run on every task": [label for label in scores if label not in labels],
    }
    notes = [f"Left out, as {reason}: {', '.join(names)}." for reason, names in left_out.items() if names]
    return Overview(tasks, methods, notes)
