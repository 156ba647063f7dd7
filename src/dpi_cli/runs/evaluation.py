"""Scoring a policy on episodes that are never learned from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.runs.variants import Variants


class Evaluation(NamedTuple):
    figures: dict[str, float]
    """`cost`, the mean undiscounted cost of the episodes that did not fail, and whatever else describes them."""
    steps: int


class Evaluator:
    """Every call runs the same episodes, so scores along a curve and across policies are paired."""

    def __init__(self, task: Task, episodes: int, seed: int, variants: Sequence[Variant] = NOMINAL) -> None:
        self._task = task
        self._collector = task.collector(Plan(episodes, task.spec.horizon), variants)
        self._key = derive_key(seed, 0, Purpose.EVALUATE)
        self._cursor = self._collector.start(self._key)

    def rollouts(self, policy: Policy) -> Rollouts:
        return self._collector.collect(policy, self._cursor, self._key)[1]

    def __call__(self, policy: Policy) -> Evaluation:
        if (exact := self._task.exact_metrics(policy)) is not None:
            return Evaluation(exact, 0)
        rollouts = host_copy(self.rollouts(policy))
        valid = np.asarray(rollouts.valid)
        costs = np.asarray(rollouts.costs).sum(-1, np.float64)[valid[..., 0]]
        figures = {"cost": float(costs.mean()) if costs.size else math.nan}
        if self._task.spec.has_reward:
            figures["return"] = -figures["cost"]
        if costs.size:
            figures["cost_deviation"] = float(costs.std())
            figures["episode_length"] = float(valid.sum() / costs.size)
            readouts = self._task.readouts(np.asarray(rollouts.next_observations)[valid])
            figures |= {name: float(value) for name, value in readouts.items()}
            figures |= self._task.simulator_readouts(self._collector)
        if failed := int(rollouts.failed.sum()):
            figures["failed_episodes"] = failed
        return Evaluation(figures, int(rollouts.stepped.sum()))


class RunEvaluator:
    """Scores on a run's training variants as `eval_*`, and on its test variants, if any, as `test_*`."""

    def __init__(self, task: Task, episodes: int, seed: int, variants: Variants) -> None:
        self.training = Evaluator(task, episodes, seed, variants.train)
        self._by_prefix = {"eval": self.training}
        if variants.test:
            self._by_prefix["test"] = Evaluator(task, episodes, seed, variants.test)

    def __call__(self, policy: Policy) -> Evaluation:
        results = {prefix: evaluator(policy) for prefix, evaluator in self._by_prefix.items()}
        figures = {f"{prefix}_{name}": value for prefix in results for name, value in results[prefix].figures.items()}
        return Evaluation(figures, sum(result.steps for result in results.values()))
