"""The stages that a trial passes through, and the ranks that decide how far it goes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats
from jaxtyping import Float

from dpi_cli.tuning.study import Trial

GROWTH = 3
"""Each stage has this many times the steps of the one before, in all."""
FEWEST_RIVALS = 4
"""No trial is pruned at a stage until this many others have run it."""


class Run(NamedTuple):
    task: str
    seed: int
    short: bool = False
    """It stops after 1 / GROWTH of the budget. The full run continues it."""

    @property
    def directory(self) -> str:
        return f"{self.task}-seed{self.seed}"

    @property
    def name(self) -> str:
        return self.directory + " (short)" * self.short


Stage = list[Run]


def plan_stages(tasks: Sequence[str], seeds: Sequence[int], prune: bool) -> list[Stage]:
    """On every task: part of the first seed's run, then all of it, then 3, 9, ... of the seeds."""
    counts = [GROWTH**power for power in range(len(seeds)) if prune and GROWTH**power < len(seeds)]
    full = [[Run(task, seed) for seed in seeds[:count] for task in tasks] for count in [*counts, len(seeds)]]
    return [[Run(task, seeds[0], short=True) for task in tasks], *full] if prune else full


def mean_ranks(trials: Sequence[Trial], stage: Stage) -> dict[int, float]:
    """For each trial that has run the stage, by number: its rank on each task and seed, averaged (Friedman 1937).

    Ranks do not depend on the scale, sign or tails of a task's costs, so every task counts alike.
    """
    entrants = [trial for trial in trials if all(run.name in trial.costs for run in stage)]
    costs = np.array([[trial.costs[run.name] for run in stage] for trial in entrants], float).reshape(-1, len(stage))
    ranks = scipy.stats.rankdata(worst_if_missing(costs), axis=0).mean(1)
    return {trial.number: float(rank) for trial, rank in zip(entrants, ranks, strict=True)}


def worst_if_missing(costs: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.where(np.isfinite(costs), costs, np.inf)


def is_poor(trial: Trial, trials: Sequence[Trial], stage: Stage) -> bool:
    """The median stopping rule: more than half of its rivals did better at this stage."""
    ranks = mean_ranks(trials, stage)
    own = ranks.pop(trial.number)
    return len(ranks) >= FEWEST_RIVALS and 2 * sum(rank < own for rank in ranks.values()) > len(ranks)


def best_first(trials: Sequence[Trial], stages: Sequence[Stage]) -> list[Trial]:
    """The trials that have ended: by how far they came and their rank there, and the failed ones last."""
    ranks = [mean_ranks(trials, stage) for stage in stages]

    def standing(trial: Trial) -> tuple[float, float]:
        return (math.inf, 0) if trial.status == "failed" else (-trial.stage, ranks[trial.stage][trial.number])

    return sorted((trial for trial in trials if trial.status != "running"), key=standing)
