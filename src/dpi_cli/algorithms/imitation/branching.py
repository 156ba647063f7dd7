"""Monte Carlo Q: take another action in the middle of an episode, and let the expert roll out from there."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.algorithms.imitation.experts import Expert
from dpi_cli.core.cost import Cost
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Cursor, Variant
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.tasks.host_task import HostTask, Simulator
from dpi_cli.tasks.jax_task import JaxTask, Parameters
from dpi_cli.tasks.mujoco.physics import copy_state

BLOCK = 32
"""Visits in one compiled call."""
DEFAULT_SECONDS = 0.6
FALLBACK_LOOKAHEAD = 20

Probes = Float[np.ndarray, "visit probe action"]


class Visits(NamedTuple):
    """Some of the steps of a batch of whole episodes, in order of variant, env and time."""

    rollouts: Rollouts
    cursor: Cursor
    """What the collector returned with the rollouts."""
    variants: Int[np.ndarray, " visit"]
    envs: Int[np.ndarray, " visit"]
    times: Int[np.ndarray, " visit"]

    @property
    def observations(self) -> Float[np.ndarray, "visit state"]:
        return np.asarray(self.rollouts.observations)[self.variants, self.envs, self.times]

    def take(self, rows: np.ndarray) -> Visits:
        return self._replace(variants=self.variants[rows], envs=self.envs[rows], times=self.times[rows])


class ActionValues(NamedTuple):
    costs: Float[np.ndarray, "visit probe"]
    """Of each action and of the expert's steps after it. NaN where the simulation broke."""
    steps: int = 0
    expert_steps: int = 0


class Brancher(Protocol):
    def most_steps(self, visits: int, probes: int) -> int:
        """For one episode."""
        ...

    def __call__(self, visits: Visits, actions: Probes, key: PRNGKeyArray) -> ActionValues: ...


class JaxBrancher:
    """All the branches of a visit meet the same noise, so their costs differ by the action alone."""

    def __init__(self, task: JaxTask, variants: Sequence[Variant], expert: Expert, lookahead: int | None) -> None:
        self._task, self._parameters, self._expert = task, task.stacked_parameters(variants), expert
        self._lookahead = min(lookahead or task.spec.horizon, task.spec.horizon)

    def most_steps(self, visits: int, probes: int) -> int:
        return visits * probes * self._lookahead

    def __call__(self, visits: Visits, actions: Probes, key: PRNGKeyArray) -> ActionValues:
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


class MujocoBrancher:
    """Replays each episode on a simulator of its own and copies it at each visit, so the episode is never disturbed."""

    def __init__(self, task: HostTask, variants: Sequence[Variant], expert: Expert, lookahead: int | None) -> None:
        self._task, self._spec, self._variants, self._expert = task, task.spec, variants, expert
        period = task.spec.control_period
        default = math.ceil(DEFAULT_SECONDS / period) if period else FALLBACK_LOOKAHEAD
        self._lookahead = min(lookahead or default, task.spec.horizon)
        self._simulators: dict[int, list[Simulator]] = {}

    def most_steps(self, visits: int, probes: int) -> int:
        return self._spec.horizon + visits * (1 + probes * self._lookahead)

    def __call__(self, visits: Visits, actions: Probes, key: PRNGKeyArray) -> ActionValues:
        costs, steps, branch_steps = np.zeros(actions.shape[:2]), 0, 0
        seeds = visits.cursor.seeds.reshape(len(self._variants), -1)
        for variant, env in sorted(set(zip(visits.variants.tolist(), visits.envs.tolist(), strict=True))):
            if variant not in self._simulators:
                count = 1 + actions.shape[1]
                self._simulators[variant] = [self._task.simulator(self._variants[variant]) for _ in range(count)]
            trunk, *branches = self._simulators[variant]
            for simulator in (trunk, *branches):  # a reset may draw what MuJoCo's data does not hold, such as a goal
                simulator.reset(int(seeds[variant, env]))
            rows = {
                visits.times[row]: row for row in np.flatnonzero((visits.variants == variant) & (visits.envs == env))
            }
            for time, taken in enumerate(np.asarray(visits.rollouts.actions)[variant, env, : max(rows) + 1]):
                if time not in rows:
                    trunk.step(taken.copy())
                    continue
                costs[rows[time]], used = self._branch(trunk, branches, time, actions[rows[time]])
                branch_steps += used
                copy_state(trunk, branches[0])
                reached = np.asarray(visits.rollouts.next_observations)[variant, env, time]
                _check_restored(trunk.step(taken.copy()), branches[0].step(taken.copy()), reached)
            steps += int(max(rows)) + 1 + len(rows)
        return ActionValues(costs, steps + branch_steps, branch_steps - costs.size)

    def _branch(
        self, trunk: Simulator, branches: Sequence[Simulator], start: int, first: Float[np.ndarray, "probe action"]
    ) -> tuple[Float[np.ndarray, " probe"], int]:
        for branch in branches:
            copy_state(trunk, branch)
        shape = (self._lookahead, len(branches))
        reached = np.zeros((*shape, self._spec.observation_size), np.float32)
        actions = np.zeros((*shape, self._spec.action_size), np.float32)
        costs, stepped, running = np.zeros(shape), np.zeros(shape, bool), np.ones(len(branches), bool)
        for step in range(min(self._lookahead, self._spec.horizon - start)):
            times = np.full(len(branches), start + step)
            actions[step] = self._expert.decide(reached[step - 1], times, running) if step else first
            stepped[step] = running
            for probe in np.flatnonzero(running).tolist():
                # A branch's own time limit has counted its earlier rollouts too, so truncation means nothing here.
                reached[step, probe], costs[step, probe], ends, _ = branches[probe].step(actions[step, probe].copy())
                running[probe] = not ends and math.isfinite(costs[step, probe] + reached[step, probe].sum())
            if not running.any():
                break
        if self._spec.cost is not None:
            costs = np.where(np.isfinite(costs), _known_costs(self._spec.cost, reached, actions), np.nan)
        return costs.sum(0, np.float64, where=stepped), int(stepped.sum())


def _check_restored(original: tuple, restored: tuple, recorded: Float[np.ndarray, " state"]) -> None:
    pairs = (original[0], recorded), (restored[0], original[0]), (restored[1], original[1])
    if not all(np.allclose(first, second, rtol=1e-5, atol=1e-6) for first, second in pairs):
        raise UserError(
            "This environment does not repeat a step from restored MuJoCo state: it keeps state of its own, or draws "
            "noise as it steps. Use algo=dagger, which needs no cost-to-go."
        )


@eqx.filter_jit
def _known_costs(
    cost: Cost, reached: Float[np.ndarray, "time probe state"], actions: Float[np.ndarray, "time probe action"]
) -> Float[Array, "time probe"]:
    return jax.vmap(jax.vmap(cost))(jnp.asarray(reached), jnp.asarray(actions))
