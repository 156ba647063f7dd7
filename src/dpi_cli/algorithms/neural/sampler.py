"""A sampler that cuts some episodes short."""

import itertools
import math
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan
from dpi_cli.core.sampler import RolloutSampler, Sample, tally
from dpi_cli.core.task import Cursor, Task, Variant

SHORT_ITERATIONS = 16
"""At first, every iteration starts new episodes."""


class RestartingSampler(RolloutSampler):
    """Episodes may last 1, 2, 1, 4, 1, 2, 1, 8, ... iterations, up to the task's horizon, and then round again.

    With whole episodes alone, starts would be rare in the replay buffer, and states from which the policy cannot
    recover would fill it. The lengths are the ruler sequence, which gives each scale a like share of the steps.
    """

    def __init__(self, task: Task, plan: Plan, variants: Sequence[Variant]) -> None:
        super().__init__(task, plan, variants)
        longest = 2 ** max(0, math.ceil(math.log2(task.spec.horizon / plan.length)))
        ends = list(itertools.accumulate(count & -count for count in range(1, longest + 1)))
        self._period, self._ends = ends[-1], {end % ends[-1] for end in ends}

    def sample(self, policy: Policy, cursor: Cursor, iteration: int, key: PRNGKeyArray) -> tuple[Cursor, Sample]:
        collect_key, start_key = jax.random.split(key)
        cursor, rollouts = self._collector.collect(policy, cursor, collect_key)
        if iteration <= SHORT_ITERATIONS or (iteration - SHORT_ITERATIONS) % self._period in self._ends:
            truncated = np.array(rollouts.truncated)
            truncated[..., -1] = np.asarray(rollouts.valid)[..., -1] & ~np.asarray(rollouts.terminated)[..., -1]
            cursor, rollouts = self.start(start_key), rollouts._replace(truncated=jax.device_put(truncated))
        return cursor, tally(rollouts, self._spec)
