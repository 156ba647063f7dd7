"""Scoring a policy on episodes that are never learned from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from dpi_cli.core.keys import Purpose, derive_key
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.runs.variants import Variants

FRESH_EPISODES = 20
MOST_FRESH_BATCHES = 4
"""Few evaluation episodes are a sign that episodes are dear."""


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    """`cost`, the mean undiscounted cost of an episode, and whatever else describes the episodes."""
    steps: int


class Evaluator:
    """Every call runs the same episodes, so scores along a curve and across policies are paired."""

    def __init__(self, task: Task, episodes: int, seed: int, variants: Sequence[Variant] = NOMINAL) -> None:
        self.task = task.for_evaluation()
        self.collector = self.task.collector(Plan(episodes, self.task.spec.horizon), variants)
        self._seed, self._key = seed, derive_key(seed, 0, Purpose.EVALUATE)
        self._episodes = episodes * len(variants)
        self.failures: list[str] = []
        """Why episodes of the last evaluation failed, where that is known."""

    def rollouts(self, policy: Policy, key: PRNGKeyArray | None = None) -> Rollouts:
        """Another `key` gives other episodes."""
        key = self._key if key is None else key
        return self.collector.collect(policy, self.collector.start(key), key)[1]

    def __call__(self, policy: Policy) -> Evaluation:
        """If an episode fails, every score is NaN: a mean over the others would reward failing the hard ones."""
        if (exact := self.task.exact_metrics(policy)) is not None:
            return Evaluation(exact, 0)
        rollouts = host_copy(self.rollouts(policy))
        self.failures = self.collector.failures()
        valid, costs = np.asarray(rollouts.valid), episode_costs(rollouts)
        surviving = costs[np.isfinite(costs)]
        metrics = {"cost": float(surviving.mean()) if surviving.size else math.nan}
        if self.task.spec.has_reward:
            metrics["return"] = -metrics["cost"]
        if surviving.size:
            metrics["cost_deviation"] = float(surviving.std())
            metrics["episode_length"] = float(valid.sum() / surviving.size)
            readouts = self.task.readouts(np.asarray(rollouts.next_observations)[valid])
            readouts |= self.task.episode_readouts(rollouts) | self.task.simulator_readouts(self.collector)
            metrics |= {name: float(value) for name, value in readouts.items()}
        if failed := costs.size - surviving.size:
            failures = {"failed_episodes": failed, "episodes": costs.size, "surviving_cost": metrics["cost"]}
            metrics = dict.fromkeys(metrics, math.nan) | failures
        return Evaluation(metrics, int(rollouts.stepped.sum()))

    def fresh_costs(self, *policies: Policy) -> list[Float[np.ndarray, " episode"]]:
        """Each policy's costs on the same episodes, which no policy was picked on. Or its one exact cost."""
        batches = min(math.ceil(FRESH_EPISODES / self._episodes), MOST_FRESH_BATCHES)
        keys = [derive_key(self._seed, batch, Purpose.HAND_OVER) for batch in range(batches)]

        def costs(policy: Policy) -> Float[np.ndarray, " episode"]:
            if (exact := self.task.exact_metrics(policy)) is not None:
                return np.array([exact["cost"]])
            return np.concatenate([episode_costs(self.rollouts(policy, key)) for key in keys])

        return [costs(policy) for policy in policies]


def episode_costs(rollouts: Rollouts) -> Float[np.ndarray, " episode"]:
    """Infinite for an episode that failed."""
    return np.where(np.asarray(rollouts.valid)[..., 0], np.asarray(rollouts.costs).sum(-1, np.float64), np.inf).ravel()


class RunEvaluator:
    """Scores on a run's training variants as `eval_*`, and on its test variants, if any, as `test_*`."""

    def __init__(self, task: Task, episodes: int, seed: int, variants: Variants) -> None:
        self.training = Evaluator(task, episodes, seed, variants.train)
        self._by_prefix = {"eval": self.training}
        if variants.test:
            self._by_prefix["test"] = Evaluator(task, episodes, seed, variants.test)

    def __call__(self, policy: Policy) -> Evaluation:
        results = {prefix: evaluator(policy) for prefix, evaluator in self._by_prefix.items()}
        metrics = {f"{prefix}_{name}": value for prefix in results for name, value in results[prefix].metrics.items()}
        if self.training.task.logged_steps() is not None:
            metrics["predicted"] = True
        return Evaluation(metrics, sum(result.steps for result in results.values()))

    def directions(self) -> dict[str, str]:
        """Whether `higher` or `lower` is better, for the task's own metrics."""
        declared = self.training.task.metric_directions()
        return {f"{prefix}_{name}": way for prefix in self._by_prefix for name, way in declared.items()}

    def close(self) -> None:
        for evaluator in self._by_prefix.values():
            evaluator.task.close()
