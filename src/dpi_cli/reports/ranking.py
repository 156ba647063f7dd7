"""The groups of a task in order of merit, with every seed accounted for."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.reports.groups import Comparison, Group, split
from dpi_cli.reports.provenance import code_version
from dpi_cli.reports.runs import Run
from dpi_cli.reports.statistics import Estimate, Scores, chance_of_more, interquartile_mean

THRESHOLD_SHARE = 0.9
"""The default threshold's normalised score."""
LEAST_IMPROVEMENT = 0.01
"""A score that moves by less than this share of its start has not improved."""
LOGARITHMIC_RATIO = 10
"""Where costs fall by more than this factor, a linear scale would put all that have learned anything near 1."""


class Scale(NamedTuple):
    """Normalised scores: 0 is the median of the initial policies, and 1 the best group's interquartile mean."""

    start: float
    best: float
    logarithmic: bool

    def normalized(self, scores: Scores) -> Scores:
        if self.logarithmic:
            return np.log(scores / self.start) / math.log(self.best / self.start)
        return (scores - self.start) / (self.best - self.start)

    def score_at(self, share: float) -> float:
        if self.logarithmic:
            return self.start * (self.best / self.start) ** share
        return self.start + share * (self.best - self.start)


class Standing(NamedTuple):
    group: Group
    place: int | None
    """None for a group that is shown and not ranked."""
    scores: Scores
    """The last of each seed that is scored."""
    interquartile_mean: Estimate
    steps: float
    failures: float
    """The share of the last evaluations' episodes that failed."""
    readouts: dict[str, float]
    rival: str = ""
    improvement: Estimate = Estimate()
    """The probability that a seed beats one of the rival's."""
    reached: int = 0
    steps_to_threshold: float = math.nan
    seconds_to_threshold: float = math.nan
    """Medians over the seeds, infinite unless most of them got there."""

    @property
    def label(self) -> str:
        return self.group.label

    @property
    def lost_seeds(self) -> int:
        """How many diverged or had a failed episode. Their scores are penalties, not measurements."""
        return sum(run.status == "diverged" or bool(run.failures[-1]) for run in scored_runs(self.group))

    @property
    def is_penalized(self) -> bool:
        """Whether a penalty enters the interquartile mean. The true score could be any worse, so the row ranks last."""
        return self.lost_seeds > len(self.scores) // 4


class Ranking(NamedTuple):
    comparison: Comparison
    """With its groups in rank order."""
    scale: Scale | None
    """None if no group improved."""
    threshold: float
    is_own_threshold: bool
    standings: list[Standing]
    notes: list[str]

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.place]

    def chance(self, first: Standing, second: Standing) -> Estimate:
        return chance_of_more([(-self.comparison.sign * first.scores, -self.comparison.sign * second.scores)])


def rank(comparison: Comparison, threshold: float | None = None, baseline: str | None = None) -> Ranking:
    """By the interquartile mean of the last scores. Each group's rival is the `baseline`, or else the next in rank."""
    sign, worst = comparison.sign, comparison.worst
    any_evaluated = any(group.evaluated for group in comparison.groups)
    ranked, unranked = list[Standing](), list[Standing]()
    for group in comparison.groups:
        standing = _standing(group, worst)
        is_ranked = math.isfinite(standing.interquartile_mean.value) and group.evaluated == any_evaluated
        (ranked if is_ranked else unranked).append(standing)
    ranked.sort(key=lambda one: (one.is_penalized, sign * one.interquartile_mean.value, sign * one.scores.mean()))
    standings = [standing._replace(place=place) for place, standing in enumerate(ranked, 1)] + unranked

    start = _initial_score([run for standing in ranked for run in standing.group.runs])
    scale = _scale(ranked, start, sign)
    default = scale.score_at(THRESHOLD_SHARE) if scale else math.nan
    notes = [*comparison.notes, *_code_notes(standings)]
    notes += [note for one in standings for note in (*one.group.notes, *_seed_notes(one.group, comparison, worst))]
    notes += [
        f"{one.label}: over a quarter of its seeds diverged or had failed episodes, so it ranks below rows with fewer."
        for one in ranked
        if one.is_penalized and not ranked[0].is_penalized
    ]
    ordered = comparison._replace(groups=[standing.group for standing in standings])
    ranking = Ranking(ordered, scale, default if threshold is None else threshold, threshold is not None, [], notes)
    for index, standing in enumerate(standings):
        rivals = ranked[index + 1 :] if baseline is None else [one for one in ranked if one.label == baseline]
        if standing.place and rivals and rivals[0].label != standing.label:
            standing = standing._replace(rival=rivals[0].label, improvement=ranking.chance(standing, rivals[0]))
        ranking.standings.append(_with_arrivals(standing, ranking.threshold, start, sign))
    return ranking


def scored_runs(group: Group) -> list[Run]:
    """Those that ran their course. Until one has finished, the latest scores of the rest stand in."""
    status = "finished" if any(run.status == "finished" for run in group.runs) else "unfinished"
    return [run for run in group.runs if run.status == "diverged" or (run.status == status and run.scores.size)]


def _standing(group: Group, worst: float) -> Standing:
    runs = scored_runs(group)
    scores = np.array([worst if run.status == "diverged" else run.scores[-1] for run in runs])
    steps = max((run.counters["steps"].max(initial=0) for run in runs), default=math.nan)
    failures = sum(run.failures[-1:].sum() for run in runs) / max(len(runs), 1)
    # A mean without the seeds that diverged or failed would flatter, so it is left unknown.
    whole = [{} if run.status == "diverged" or run.failures[-1] else run.readouts for run in runs]
    names = dict.fromkeys(name for run in runs for name in run.readouts)
    readouts = {name: float(np.mean([one.get(name, math.nan) for one in whole])) for name in names}
    return Standing(group, None, scores, interquartile_mean(scores), steps, failures, readouts)


def _initial_score(runs: Sequence[Run]) -> float:
    """Another tool's first evaluation usually comes after some training, so it counts only if there is no other."""
    starts = [run.scores[0] for run in [run for run in runs if run.config] or runs if run.scores.size]
    return float(np.median(starts)) if starts else math.nan


def _improves(scores: Float[np.ndarray, "*evaluation"] | float, start: float, sign: int) -> np.ndarray:
    return np.asarray(sign * (start - scores) > LEAST_IMPROVEMENT * abs(start))


def _scale(ranked: Sequence[Standing], start: float, sign: int) -> Scale | None:
    if not ranked or not _improves(best := ranked[0].interquartile_mean.value, start, sign):
        return None
    costs_are_positive = all((sign * standing.scores > 0).all() for standing in ranked)
    return Scale(start, best, costs_are_positive and start / best > LOGARITHMIC_RATIO)


def _has_improved(run: Run, start: float, sign: int) -> bool:
    """Whether the run ended better than it began, by its own judgement too."""
    is_judged = run.metric.endswith(("_cost", "_return")) and run.summary.get("no_progress")
    return run.status != "diverged" and not is_judged and bool(_improves(run.scores[-1], start, sign))


def _with_arrivals(standing: Standing, threshold: float, task_start: float, sign: int) -> Standing:
    """A seed arrives at its first clean evaluation that is at or past the threshold, and better than its start."""
    arrivals = []
    for run in scored_runs(standing.group):
        start = run.scores[0] if run.config and run.scores.size else task_start
        past = (sign * run.scores <= sign * threshold) & (run.failures == 0) & _improves(run.scores, start, sign)
        arrived = past.any() and _has_improved(run, start, sign)
        arrivals.append([run.counters[axis][past][0] if arrived else math.inf for axis in ("steps", "seconds")])
    if not arrivals:
        return standing
    steps, seconds = (float(np.median(column)) for column in zip(*arrivals, strict=True))
    reached = sum(math.isfinite(steps) for steps, _ in arrivals)
    return standing._replace(reached=reached, steps_to_threshold=steps, seconds_to_threshold=seconds)


def _code_notes(standings: Sequence[Standing]) -> list[str]:
    runs = [(one.label, run) for one in standings for run in one.group.runs if run.summary.get("source_digest")]
    by_code = split(runs, lambda pair: str(pair[1].summary["source_digest"]))
    if len(by_code) < 2:
        return []
    makers = [
        f"{code_version(pairs[0][1])} made {', '.join(dict.fromkeys(label for label, _ in pairs))}"
        for pairs in by_code.values()
    ]
    listed = "; ".join(makers[:4]) + "; ..." * (len(makers) > 4)
    return [f"These runs were made by {len(by_code)} different versions of the code: {listed}."]


def _seed_notes(group: Group, comparison: Comparison, worst: float) -> list[str]:
    scored = {run.seed for run in scored_runs(group)}
    fates = collections.defaultdict(list)
    for run in group.runs:
        if run.status == "diverged":
            fate = f"diverged, and scored as the worst seen on this task ({worst:.4g})"
        elif run.seed not in scored:
            fate = f"{f'without {comparison.metric}' if run.status == 'finished' else run.status}, and not scored"
        elif run.failures[-1]:
            fate = "had failed episodes in the last evaluation, and scored worse than any evaluation without"
        elif run.status == "unfinished":
            fate = "unfinished, so the scores are provisional"
        elif run.config and len(run.scores) > 1 and not _has_improved(run, run.scores[0], comparison.sign):
            fate = "ended no better than at the start"
        else:
            continue
        fates[fate].append(run.seed)
    return [f"{group.label}: {_describe_seeds(seeds)} {fate}." for fate, seeds in fates.items()]


def _describe_seeds(seeds: Sequence[int]) -> str:
    if len(seeds) > 10:
        return f"{len(seeds)} seeds"
    return f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
