"""Expert rollouts branched off the states of a task written in JAX."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.imitation.branching import ActionValues, Visits
from dpi_cli.algorithms.imitation.expert import Expert
from dpi_cli.core.task import Variant
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.tasks.jax_task import JaxTask, Parameters

BLOCK = 32
"""Visits in one compiled call."""


class JaxBrancher:
    """All the branches of a visit meet the same noise, so their costs differ by the action alone."""

    def __init__(self, task: JaxTask, variants: Sequence[Variant], expert: Expert, lookahead: int | None) -> None:
        self._task, self._parameters, self._expert = task, task.stacked_parameters(variants), expert
        self._lookahead = min(lookahead or task.spec.horizon, task.spec.horizon)

    def most_steps(self, visits: int, probes: int) -> int:
        return visits * probes * self._lookahead

    def __call__(
        self, visits: Visits, actions: Float[np.ndarray, "visit probe action"], key: PRNGKeyArray
    ) -> ActionValues:
        parameters = {name: values[visits.variants] for name, values in self._parameters.items()}
        starts, size, blocks = (parameters, visits.observations, visits.times, actions), len(actions), []
        for first in range(0, size, BLOCK):
            rows = np.arange(first, first + BLOCK)
            block = jax.tree.map(lambda values, rows=rows: values[rows % size], starts)
            key, block_key = jax.random.split(key)
            blocks.append(_branch(self._task, self._expert, self._lookahead, rows < size, block_key, *block))
        costs, steps = (np.concatenate(parts)[:size] for parts in zip(*blocks, strict=True))
        return ActionValues(costs, int(steps.sum()), int(steps.sum()) - steps.size)


@eqx.filter_jit
def _branch(
    task: JaxTask,
    expert: Expert,
    lookahead: int,
    wanted: Bool[AnyArray, " visit"],
    key: PRNGKeyArray,
    parameters: Parameters,
    observations: Float[Array, "visit state"],
    times: Int[Array, " visit"],
    actions: Float[Array, "visit probe action"],
) -> tuple[Float[Array, "visit probe"], Int[Array, "visit probe"]]:
    def roll(
        parameters: Parameters, observation: Array, start: Array, first_action: Array, wanted: Array, key: PRNGKeyArray
    ) -> tuple[Array, Array]:
        def step(carry: tuple, offset: Array) -> tuple[tuple, tuple[Array, Array]]:
            state, running = carry
            time = jnp.minimum(start + offset, task.spec.horizon - 1)
            action = jnp.where(
                offset > 0, expert.decide(task.observe(state), time, running & (offset > 0)), first_action
            )
            reached = task.advance(parameters, state, action, jax.random.fold_in(key, offset))
            cost = jnp.where(running, task.step_cost(state, action, reached), 0)
            goes_on = running & jnp.isfinite(cost) & ~task.has_terminated(reached) & (time + 1 < task.spec.horizon)
            return (reached, goes_on), (cost, running)

        costs, ran = jax.lax.scan(step, (task.state_of(observation), wanted), jnp.arange(lookahead))[1]
        return costs.sum(), ran.sum()

    over_probes = jax.vmap(roll, (None, None, None, 0, None, None))
    keys = jax.random.split(key, len(times))
    return jax.vmap(over_probes)(parameters, observations, times, actions, jnp.asarray(wanted), keys)
