"""Tasks that run outside JAX, and their collector: a loop that steps its simulators in lockstep."""

import abc
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.cost import Cost
from dpi_cli.core.keys import host_generator
from dpi_cli.core.memory import require_room_for_batch
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import NOMINAL, Task, Variant
from dpi_cli.numerics.arrays import host_copy
from dpi_cli.tasks.lockstep import Lockstep
from dpi_cli.tasks.masking import mask_invalid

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


class HostTask(Task):
    @abc.abstractmethod
    def simulator(self, variant: Variant) -> Simulator: ...

    def is_thread_safe(self) -> bool:
        """Whether two of its simulators may step at the same time."""
        return False

    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> "HostCollector":
        require_room_for_batch(self.spec, plan, len(variants), SIMULATOR_NUMBERS)
        return HostCollector(self, plan, variants)


class Episodes(NamedTuple):
    """The episode under way in each lane. Replaying it restores any simulator without storing its insides."""

    seeds: Int[np.ndarray, " env"]
    times: Int[np.ndarray, " env"]
    actions: Float[np.ndarray, "env horizon action"]


class HostCollector:
    def __init__(self, task: HostTask, plan: Plan, variants: Sequence[Variant]) -> None:
        self._spec, self._plan, self._shape = task.spec, plan, (len(variants), plan.envs, plan.length)
        self.simulators = [task.simulator(variant) for variant in variants for _ in range(plan.envs)]
        self._observations = np.zeros((len(self.simulators), task.spec.observation_size), np.float32)
        self._lockstep = Lockstep(task.is_thread_safe())
        self._live: Episodes | None = None
        """The cursor at which the simulators really stand."""
        self._failures: dict[str, None] = {}

    def start(self, key: PRNGKeyArray) -> Episodes:
        return self._fresh_episodes(host_generator(key))

    def collect(self, policy: Policy, cursor: Episodes, key: PRNGKeyArray) -> tuple[Episodes, Rollouts]:
        generator = host_generator(key)
        if not self._plan.streaming:
            cursor = self._fresh_episodes(generator)
        if cursor is not self._live:
            self._replay(cursor)
        self._live, self._failures, episodes = None, {}, host_copy(cursor)
        noise = np.asarray(_draw_noise(policy, key, (self._plan.length, len(self.simulators))))
        with np.errstate(all="ignore"):  # non-finite values are reported as failed episodes
            raw = self._run(jax.device_get(policy), episodes, noise, generator)
        self._live = episodes
        by_lane = jax.tree.map(lambda values: values.swapaxes(0, 1).reshape(*self._shape, *values.shape[2:]), raw)
        return episodes, _finish(by_lane, self._spec.cost)

    def failures(self) -> list[str]:
        return sorted(self._failures)

    def _fresh_episodes(self, generator: np.random.Generator) -> Episodes:
        lanes, remembered = len(self.simulators), self._spec.horizon if self._plan.streaming else 0
        actions = np.zeros((lanes, remembered, self._spec.action_size), np.float32)
        return Episodes(generator.integers(SEED_RANGE, size=lanes), np.zeros(lanes, np.int32), actions)

    def _replay(self, episodes: Episodes) -> None:
        for lane, simulator in enumerate(self.simulators):
            self._observations[lane] = simulator.reset(int(episodes.seeds[lane]))
            for action in episodes.actions[lane, : episodes.times[lane]]:
                self._observations[lane] = simulator.step(action.copy())[0]

    def _run(
        self,
        policy: Policy,
        episodes: Episodes,
        noise: Float[np.ndarray, "time env noise"],
        generator: np.random.Generator,
    ) -> Rollouts:
        """Fill a batch whose axes are (time, lane), moving `episodes` along in place."""
        current, times, streaming = self._observations, episodes.times, self._plan.streaming
        shape, lanes = noise.shape[:2], np.arange(len(self.simulators))
        observations, reached = np.zeros((2, *shape, self._spec.observation_size), np.float32)
        actions = np.zeros((*shape, self._spec.action_size), np.float32)
        latents: np.ndarray = np.zeros(0)
        costs = np.zeros(shape, np.float32)
        terminated, truncated, stepped, failed = np.zeros((4, *shape), bool)
        running, act, horizon = lanes.tolist(), policy.act, self._spec.horizon

        # Sensor noise has its own stream, so that it does not change where episodes start.
        structure, sensor_generator = self._spec.structure, generator.spawn(1)[0]
        deviations = np.asarray(structure.sensor_noise, np.float32) if structure else np.zeros(0)
        is_noisy = bool(deviations.any())

        def advance(lane: int) -> tuple[bool, bool, bool]:
            current[lane], cost, ends, times_out = self.simulators[lane].step(actions[step, lane].copy())
            costs[step, lane], stepped[step, lane] = cost, True
            if isinstance(cost, Failure):
                self._failures[cost.reason] = None
            return ends, times_out, not math.isfinite(cost + current[lane].dot(observations[step, lane]))

        for step in range(self._plan.length):
            sensed = current
            if is_noisy:
                sensed = current + deviations * sensor_generator.standard_normal(current.shape, np.float32)
            observations[step] = current if self._plan.true_state else sensed
            latent, action = act(sensed, times, noise[step])
            if step == 0:
                latents = np.zeros((*shape, latent.shape[-1]), np.float32)
            latents[step], actions[step] = latent, action
            if streaming:
                episodes.actions[lanes, times] = action
            times += 1
            outcomes = self._lockstep.map(advance, running)
            reached[step] = current
            for lane, (ends, times_out, breaks) in zip(running.copy(), outcomes, strict=True):
                if ends or times_out or breaks or times[lane] >= horizon:
                    terminated[step, lane], truncated[step, lane], failed[step, lane] = ends, not ends, breaks
                    if streaming:
                        episodes.seeds[lane], times[lane] = generator.integers(SEED_RANGE), 0
                        current[lane] = self.simulators[lane].reset(int(episodes.seeds[lane]))
                    else:
                        running.remove(lane)
            if not running:
                break
        arrays = observations, latents, actions, costs, reached, terminated, truncated, stepped, stepped, failed
        return Rollouts._make(arrays)


@eqx.filter_jit
def _draw_noise(policy: Policy, key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "time env noise"]:
    return policy.draw_noise(key, shape)


@eqx.filter_jit
def _finish(raw: Rollouts, cost: Cost | None) -> Rollouts:
    if cost is not None:
        raw = raw._replace(costs=jax.vmap(jax.vmap(jax.vmap(cost)))(raw.next_observations, raw.actions))
    return mask_invalid(raw)
