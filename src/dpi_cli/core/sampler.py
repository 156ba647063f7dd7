"""The part of an algorithm that touches the environment."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import Cursor, Task, TaskSpec, Variant

SATURATION_MARGIN = 0.025
"""An action within this share of its range from a limit counts as saturated."""


class Sample(NamedTuple):
    batch: Any
    """What `Algorithm.step` learns from."""
    steps: int
    episodes: int
    failed_episodes: int
    metrics: Mapping[str, float]
    failures: Sequence[str] = ()
    """Why episodes failed, where that is known."""


class Sampler(Protocol):
    def most_steps(self, iteration: int) -> int:
        """The most of the budget that this iteration can use. Iterations count from 1."""
        ...

    def start(self, key: PRNGKeyArray) -> Cursor: ...

    def sample(self, policy: Policy, cursor: Cursor, iteration: int, key: PRNGKeyArray) -> tuple[Cursor, Sample]: ...


class RolloutSampler:
    """Runs the policy to the same plan in every iteration."""

    def __init__(self, task: Task, plan: Plan, variants: Sequence[Variant]) -> None:
        self._spec = task.spec
        self._collector = task.collector(plan, variants)
        self._steps = len(variants) * plan.envs * plan.length

    def most_steps(self, iteration: int) -> int:
        return self._steps

    def start(self, key: PRNGKeyArray) -> Cursor:
        return self._collector.start(key)

    def sample(self, policy: Policy, cursor: Cursor, iteration: int, key: PRNGKeyArray) -> tuple[Cursor, Sample]:
        cursor, rollouts = self._collector.collect(policy, cursor, key)
        return cursor, tally(rollouts, self._spec)._replace(failures=self._collector.failures())


def tally(rollouts: Rollouts, spec: TaskSpec) -> Sample:
    """Count what a batch used, and describe it."""
    valid, failed = np.asarray(rollouts.valid), np.asarray(rollouts.failed)
    metrics = {}
    if valid.any():
        metrics["step_cost"] = float(np.asarray(rollouts.costs)[valid].mean())
        if spec.choices is None:
            actions, low, high = np.asarray(rollouts.actions)[valid], spec.action_low, spec.action_high
            margin = np.nan_to_num(SATURATION_MARGIN * (high - low), posinf=0)
            metrics["saturation"] = float(np.mean((actions <= low + margin) | (actions >= high - margin)))
    ended = np.asarray(rollouts.terminated) | np.asarray(rollouts.truncated) | failed
    return Sample(rollouts, int(np.asarray(rollouts.stepped).sum()), int(ended.sum()), int(failed.sum()), metrics)
