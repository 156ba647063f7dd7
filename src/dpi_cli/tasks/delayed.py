"""A task whose actions take effect some steps late. Until the first one arrives, it is the one that is held."""

import collections
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.task import Variant
from dpi_cli.tasks.host_task import HostTask, HostTaskWrapper, Simulator
from dpi_cli.tasks.jax_task import JaxTask, Parameters
from dpi_cli.tasks.wrapper import TaskWrapper

MOST_DELAY = 100

DelayedState = tuple[Any, Float[Array, "queue action"], Bool[Array, ""]]
"""The task's own state, the latest actions with the newest first, and whether there have been any."""


def delayed(task: HostTask | JaxTask, steps: int) -> HostTask | JaxTask:
    if isinstance(task, HostTask):
        return _DelayedHostTask(task.spec, task, steps)
    return _DelayedJaxTask(spec=task.spec, nominal=task.nominal, task=task, steps=np.array(steps, np.int32))


class _DelayedSimulator:
    def __init__(self, simulator: Simulator, steps: int) -> None:
        self.inner, self._queue = simulator, collections.deque[np.ndarray](maxlen=steps + 1)

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        self._queue.clear()
        return self.inner.reset(seed)

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        self._queue.append(action)
        return self.inner.step(self._queue[0].copy())


class _DelayedHostTask(HostTaskWrapper):
    steps: int

    def simulator(self, variant: Variant) -> Simulator:
        return _DelayedSimulator(self.task.simulator(variant), self.steps)


class _DelayedJaxTask(TaskWrapper, JaxTask):
    task: JaxTask  # pyright: ignore[reportIncompatibleVariableOverride]
    steps: Int[np.ndarray, ""]
    """An array, so that all delays share one compilation."""

    def reset(self, parameters: Parameters, key: PRNGKeyArray) -> DelayedState:
        return self.task.reset(parameters, key), jnp.zeros((MOST_DELAY + 1, self.spec.action_size)), jnp.bool(False)

    def advance(
        self, parameters: Parameters, state: DelayedState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> DelayedState:
        own, queue, started = state
        queue = jnp.where(started, jnp.vstack([action, queue[:-1]]), action)
        return self.task.advance(parameters, own, queue[self.steps], key), queue, jnp.bool(True)

    def observe(self, state: DelayedState) -> Float[Array, " state"]:
        return self.task.observe(state[0])

    def step_cost(
        self, state: DelayedState, action: Float[Array, " action"], reached: DelayedState
    ) -> Float[Array, ""]:
        return self.task.step_cost(state[0], action, reached[0])

    def has_terminated(self, state: DelayedState) -> Bool[Array, ""]:
        return self.task.has_terminated(state[0])
