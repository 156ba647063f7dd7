"""A whole report, and its answer in words: who wins, by how much, and how surely."""

import math
from typing import NamedTuple

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.reports.finding import Findings
from dpi_cli.reports.markup import metric_name, number, with_interval
from dpi_cli.reports.overview import Overview, across_tasks
from dpi_cli.reports.ranking import LEAST_IMPROVEMENT, THRESHOLD_SHARE, Ranking, Standing, rank
from dpi_cli.reports.statistics import Estimate

UNEQUAL_STEPS = 1.1


class Report(NamedTuple):
    rankings: list[Ranking]
    overview: Overview | None
    left_out: list[str]

    def answer(self) -> str:
        if self.overview:
            return _overall_answer(self.overview)
        if len(self.rankings) == 1:
            return task_answer(self.rankings[0])
        return f"The {len(self.rankings)} tasks have no overall winner: no two rows share two on which any improved."


def make_report(findings: Findings, threshold: float | None = None, baseline: str | None = None) -> Report:
    labels = {group.label for comparison in findings.comparisons for group in comparison.groups}
    if baseline is not None and baseline not in labels:
        raise unknown_name("--baseline", baseline, labels)
    for comparison in findings.comparisons:
        if comparison.direction is None and any(run.scores.size for run in comparison.runs):
            raise UserError(f"{comparison.metric} does not say which way is better. Add --better higher or lower.")
    rankings = [rank(comparison, threshold, baseline) for comparison in findings.comparisons]
    return Report(rankings, across_tasks(rankings, baseline), findings.left_out)


def _verb(chance: Estimate, is_tie: bool) -> str:
    """A lead is a win only if the interval of the chance of improvement lies above one half."""
    return "ties" if is_tie else "wins" if chance.low > 0.5 else "leads"


def _sureness(chance: Estimate) -> str:
    verdict = "so the lead is clear" if chance.low > 0.5 else "so these seeds do not settle it"
    return f"The chance that a seed of the first beats one of the second is {with_interval(chance, '.2f')}, {verdict}."


def _overall_answer(overview: Overview) -> str:
    first, second = overview.methods[:2]
    chance, own, other = first.chance(second), first.interquartile_mean, second.interquartile_mean
    return (
        f"{first.label} {_verb(chance, own.value == other.value)} across {len(overview.tasks)} tasks, with a "
        f"normalised score of {with_interval(own, '.2f')} against {with_interval(other, '.2f')} for {second.label}. "
        f"{_sureness(chance)}"
    )


def task_answer(ranking: Ranking, brief: bool = False) -> str:
    """A `brief` one goes after the task's name in a list."""
    task, quantity = ranking.comparison.task, metric_name(ranking.comparison.metric)
    place = f" on {task}" if task and not brief else ""
    if not ranking.ranked:
        return f"No run has a score{place} yet."
    first, own = ranking.ranked[0], ranking.ranked[0].interquartile_mean.value
    caveats = "" if ranking.scale else " No row improved on its start."
    if first.lost_seeds:
        caveats += f" In {first.label}, {_losses(first)}."
    if len(ranking.ranked) == 1:
        return f"{first.label} is the only ranked row{place}: {quantity} {number(own)}.{caveats}"
    second, other = ranking.ranked[1], ranking.ranked[1].interquartile_mean.value
    chance = ranking.chance(first, second)
    margin = _losses(second) if second.is_penalized else _margin(own, other)
    scores = f"{quantity} {number(own)} against {number(other)} for {second.label}{f' ({margin})' if margin else ''}"
    if max(first.steps, second.steps) > UNEQUAL_STEPS * min(first.steps, second.steps):
        scores += f", after {number(first.steps)} steps against {number(second.steps)}"
    sureness = f"P(better) {with_interval(chance, '.2f')}." if brief else _sureness(chance)
    return (
        f"{first.label} {_verb(chance, own == other and not second.is_penalized)}{place}: {scores}. {sureness}{caveats}"
    )


def _losses(standing: Standing) -> str:
    return f"{standing.lost_seeds} of {len(standing.scores)} seeds diverged or had failed episodes"


def _margin(own: float, other: float) -> str:
    way = "higher" if own > other else "lower"
    if min(own, other) > 0 and (ratio := max(own, other) / min(own, other)) >= 2:
        return f"{way} by a factor of {number(float(f'{ratio:.2g}'))}"
    if own * other > 0 and abs(own - other) >= 0.01 * abs(other):
        return f"{abs(own / other - 1):.0%} {way}"
    return f"{number(abs(own - other))} {way}" if own != other else ""


def threshold_explanation(ranking: Ranking) -> str:
    if ranking.is_own_threshold:
        return f"The threshold, {number(ranking.threshold)}, is that of --threshold."
    if ranking.scale is None or math.isnan(ranking.threshold):
        return f"There is no threshold, as no row improved on its start by {LEAST_IMPROVEMENT:.0%}."
    start, best, logarithmic = ranking.scale
    return (
        f"The threshold, {number(ranking.threshold)}, lies {THRESHOLD_SHARE:.0%} of the way from the initial policies "
        f"({number(start)}) to the best row ({number(best)}){', on a logarithmic scale' * logarithmic}."
    )
