"""Tasks that run outside JAX, and their collector: a loop that steps its simulators in lockstep."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from dpi_cli.core.cost import Cost
from dpi_cli.core.keys import host_generator
from dpi_cli.core.memory import require_room_for_batch
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.tasks.lockstep import Lockstep
from dpi_cli.tasks.masking import first_non_finite, mask_invalid
from dpi_cli.tasks.wrapper import TaskWrapper

SEED_RANGE = 2**31
SIMULATOR_NUMBERS = 1e6
"""The memory of one simulator, taken to be that of a small MuJoCo model."""


class Failure(float):
    """The NaN cost of a step on which the simulation broke, with the cause and the remedy."""

    reason: str

    def __new__(cls, reason: str) -> Self:
        failure = super().__new__(cls, math.nan)
        failure.reason = reason
        return failure


class Simulator(Protocol):
    """One environment. The same seed and actions give the same episode."""

    def reset(self, seed: int) -> Float[np.ndarray, " state"]: ...

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        """(observation, cost, terminated, truncated). A NaN cost, or a `Failure`, says that the simulation broke.

        If the task's spec has a cost, that replaces the one given here.
        """
        ...


def innermost(simulator: Any) -> Any:
    """A simulator that wraps another keeps it as `inner`."""
    return innermost(simulator.inner) if hasattr(simulator, "inner") else simulator


@dataclasses.dataclass(eq=False)
class Turns:
    """Held by a task whose simulators all drive one environment, so that only one can be in an episode."""

    holder: Simulator | None = None


class HostTask(Task):
    @abc.abstractmethod
    def simulator(self, variant: Variant) -> Simulator: ...

    def is_thread_safe(self) -> bool:
        """Whether two of its simulators may step at the same time."""
        return False

    def turns(self) -> Turns | None:
        """None if its simulators are independent. Otherwise always the same object."""
        return None

    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> HostCollector:
        require_room_for_batch(self.spec, plan, len(variants), SIMULATOR_NUMBERS)
        return HostCollector(self, plan, variants)


class HostTaskWrapper(TaskWrapper, HostTask):
    task: HostTask  # pyright: ignore[reportIncompatibleVariableOverride]

    def turns(self) -> Turns | None:
        return self.task.turns()


class Episodes(NamedTuple):
    """The episode under way in each environment. Replaying it restores any simulator without storing its insides."""

    seeds: Int[np.ndarray, " env"]
    times: Int[np.ndarray, " env"]
    actions: Float[np.ndarray, "env horizon action"]


class HostCollector:
    """Simulators that take turns run their episodes one after another, from the same seeds.

    When they stream, a variant's first simulator takes the steps of all, each stretch going on from the one before.
    """

    def __init__(self, task: HostTask, plan: Plan, variants: Sequence[Variant]) -> None:
        self._spec, self._plan, self._shape = task.spec, plan, (len(variants), plan.envs, plan.length)
        self.simulators = [task.simulator(variant) for variant in variants for _ in range(plan.envs)]
        self._observations = np.zeros((len(self.simulators), task.spec.observation_size), np.float32)
        self._lockstep, self._turns = Lockstep(task.is_thread_safe()), task.turns()
        self._live: Episodes | None = None
        """The cursor at which the simulators really stand."""
        self._failures: set[str] = set()

    def start(self, key: PRNGKeyArray) -> Episodes:
        return self._fresh_episodes(host_generator(key))

    def collect(self, policy: Policy, cursor: Episodes, key: PRNGKeyArray) -> tuple[Episodes, Rollouts]:
        generator, count = host_generator(key), len(self.simulators)
        if not self._plan.streaming:
            cursor = self._fresh_episodes(generator)
        is_live, episodes = cursor is self._live, host_copy(cursor)
        self._live, self._failures = None, set()
        noise, policy = np.asarray(_draw_noise(policy, key, (self._plan.length, count))), jax.device_get(policy)
        width, stride = (1, self._plan.envs if self._plan.streaming else 1) if self._turns else (count, count)
        parts = []
        for first in range(0, count, stride):
            if self._turns and self._turns.holder is not self.simulators[first]:
                self._turns.holder, is_live = self.simulators[first], False
            with np.errstate(all="ignore"):  # non-finite values are reported as failed episodes
                for index in () if is_live else range(first, first + width):
                    self._replay(episodes, index)
                share = noise[:, first : first + stride].reshape(len(noise) * stride // width, width, noise.shape[-1])
                parts.append(self._run(policy, episodes, slice(first, first + width), share, generator))
        self._live = episodes
        raw = jax.tree.map(self._joined, *parts)
        if not self._failures and (cause := first_non_finite(raw, self._spec, self._plan.streaming)):
            self._failures.add(cause)
        return episodes, _finish(raw, self._spec.cost, self._plan.masked)

    def failures(self) -> list[str]:
        return sorted(self._failures)

    def _joined(self, *parts: Shaped[np.ndarray, "step part ..."]) -> Shaped[np.ndarray, "variant env time ..."]:
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return whole.swapaxes(0, 1).reshape(*self._shape, *whole.shape[2:])

    def _fresh_episodes(self, generator: np.random.Generator) -> Episodes:
        count, remembered = len(self.simulators), self._spec.horizon if self._plan.streaming else 0
        actions = np.zeros((count, remembered, self._spec.action_size), np.float32)
        return Episodes(generator.integers(SEED_RANGE, size=count), np.zeros(count, np.int32), actions)

    def _replay(self, episodes: Episodes, index: int) -> None:
        simulator = self.simulators[index]
        self._observations[index] = simulator.reset(int(episodes.seeds[index]))
        for action in episodes.actions[index, : episodes.times[index]]:
            self._observations[index], cost, ends, times_out = simulator.step(action.copy())
            if ends or times_out or not math.isfinite(cost):  # it is not deterministic, and went another way
                episodes.times[index] = 0
                self._observations[index] = simulator.reset(int(episodes.seeds[index]))
                return

    def _run(
        self,
        policy: Policy,
        episodes: Episodes,
        group: slice,
        noise: Float[np.ndarray, "time env noise"],
        generator: np.random.Generator,
    ) -> Rollouts:
        """Step a group of simulators in lockstep, moving `episodes` along in place. The axes are (time, env)."""
        simulators, current, streaming = self.simulators[group], self._observations[group], self._plan.streaming
        seeds, times, history = (values[group] for values in episodes)
        shape, indices = noise.shape[:2], np.arange(len(simulators))
        observations, reached = np.zeros((2, *shape, self._spec.observation_size), np.float32)
        actions = np.zeros((*shape, self._spec.action_size), np.float32)
        latents: np.ndarray = np.zeros(0)
        costs = np.zeros(shape, np.float32)
        terminated, truncated, stepped, failed = (np.zeros(shape, bool) for _ in range(4))
        running, act, horizon = indices.tolist(), policy.act, self._spec.horizon

        # Sensor noise has its own stream, so that it does not change where episodes start.
        structure, sensor_generator = self._spec.structure, generator.spawn(1)[0]
        deviations = np.asarray(structure.sensor_noise, np.float32) if structure else np.zeros(0)
        is_noisy = bool(deviations.any())

        def advance(index: int) -> tuple[bool, bool, bool]:
            current[index], cost, ends, times_out = simulators[index].step(actions[step, index].copy())
            costs[step, index], stepped[step, index] = cost, True
            if isinstance(cost, Failure):
                self._failures.add(cost.reason)
            return ends, times_out, not math.isfinite(cost + current[index].dot(observations[step, index]))

        for step in range(len(noise)):
            sensed = current
            if is_noisy:
                sensed = current + deviations * sensor_generator.standard_normal(current.shape, np.float32)
            observations[step] = current if self._plan.true_state else sensed
            latent, action = act(sensed, times, noise[step])
            if step == 0:
                latents = np.zeros((*shape, latent.shape[-1]), np.float32)
            latents[step], actions[step] = latent, action
            if streaming:
                history[indices, times] = action
            times += 1
            outcomes = self._lockstep.map(advance, running)
            reached[step] = current
            for index, (ends, times_out, breaks) in zip(running.copy(), outcomes, strict=True):
                if ends or times_out or breaks or times[index] >= horizon:
                    terminated[step, index], truncated[step, index], failed[step, index] = ends, not ends, breaks
                    if streaming:
                        seeds[index], times[index] = generator.integers(SEED_RANGE), 0
                        current[index] = simulators[index].reset(int(seeds[index]))
                    else:
                        running.remove(index)
            if not running:
                break
        arrays = observations, latents, actions, costs, reached, terminated, truncated, stepped, stepped, failed
        return Rollouts._make(arrays)


@eqx.filter_jit
def _draw_noise(policy: Policy, key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "time env noise"]:
    return policy.draw_noise(key, shape)


@eqx.filter_jit
def _finish(raw: Rollouts, cost: Cost | None, masked: bool) -> Rollouts:
    if cost is not None:
        raw = raw._replace(costs=jax.vmap(jax.vmap(jax.vmap(cost)))(raw.next_observations, raw.actions))
    return mask_invalid(raw) if masked else raw
