"""Trying any task under random actions, through its collector, to find what would spoil training."""

import time
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.task import Collector, Task, Variant
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray, host_copy
from dpi_cli.tasks.masking import first_non_finite

EPISODES = 3
MOST_STEPS = 1000
TRIAL_FACTOR = 0.5


def spread_over_limits(
    shares: Float[AnyArray, "*batch action"],
    low: Float[AnyArray, " action"],
    high: Float[AnyArray, " action"],
    choices: int | None,
) -> Float[Any, "*batch action"]:
    """From uniform draws in [0, 1) to actions. An entry with an infinite limit stays within 1 of rest."""
    arrays: Any = shares.__array_namespace__()
    if choices:
        return low + arrays.floor(shares * choices)
    rest, is_bounded = arrays.clip(0.0, low, high), arrays.isfinite(high - low)
    low, high = (
        arrays.where(is_bounded, limit, arrays.clip(rest + side, low, high)) for limit, side in ((low, -1), (high, 1))
    )
    return low + shares * (high - low)


class UniformPolicy(Policy):
    low: Float[AnyArray, " action"]
    high: Float[AnyArray, " action"]
    choices: int | None = eqx.field(static=True)

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape action"]:
        return spread_over_limits(jax.random.uniform(key, (*shape, len(self.low))), self.low, self.high, self.choices)

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch action"],
    ) -> tuple[Float[AnyArray, "*batch action"], Float[AnyArray, "*batch action"]]:
        return noise, noise


class Findings(NamedTuple):
    observations: Float[np.ndarray, "step state"]
    """In the environment's own units, with any origin added back."""
    costs: Float[np.ndarray, " step"]
    steps_per_second: float
    faults: list[str]
    notes: list[str]


def probe(task: Task) -> Findings:
    spec, collector = task.spec, _collector(task, {})
    first = _random_episodes(task, collector)
    if first.observations.shape[3:] != (spec.observation_size,):
        raise UserError(
            f"The observation has shape {first.observations.shape[3:]}, and {spec.observation_size} names. "
            "Make it a vector with a name for each entry."
        )
    failures = collector.failures() or [first_non_finite(first, spec)]
    began = time.perf_counter()
    again = _random_episodes(task, collector)
    rate = again.stepped.sum() / (time.perf_counter() - began)
    faults = [fault for fault in (*task.faults(), _unrepeatable(first, again), *failures) if fault]

    starts, costs, notes = first.observations[0, :, 0], first.costs[first.stepped], []
    if (starts == starts[0]).all():
        notes.append("Every episode starts in the same state, so a policy may work only from there.")
    if first.stepped.all() and np.ptp(costs) == 0 and (spec.cost is not None or spec.has_reward):
        notes.append("The cost never changed under random actions, so there may be nothing to learn from.")
    observations = np.vstack([starts, first.next_observations[first.stepped]]) + np.array(
        spec.observation_origin or 0.0
    )
    return Findings(observations, np.asarray(costs), float(rate), faults, notes)


def inert_parameters(task: Task) -> tuple[str, ...]:
    """The parameters that change nothing in episodes of random actions, such as friction where nothing touches."""

    def observations(variant: Variant) -> Array:
        episodes = _random_episodes(task, _collector(task, variant))
        return episodes.next_observations[episodes.stepped]

    nominal = observations({})
    return tuple(
        name
        for name in task.parameter_names()
        if np.array_equal(observations({name: TRIAL_FACTOR}), nominal, equal_nan=True)
    )


def _collector(task: Task, variant: Variant) -> Collector:
    return task.collector(Plan(EPISODES, min(task.spec.horizon, MOST_STEPS), true_state=True, masked=False), [variant])


def _random_episodes(task: Task, collector: Collector) -> Rollouts:
    spec, key = task.spec, jax.random.key(0)
    policy = UniformPolicy(spec.action_low, spec.action_high, spec.choices)
    return host_copy(collector.collect(policy, collector.start(key), key)[1])


def _unrepeatable(first: Rollouts, again: Rollouts) -> str | None:
    if not np.array_equal(first.observations[:, :, 0], again.observations[:, :, 0], equal_nan=True):
        return (
            "Two resets with the same seed gave different observations, so runs cannot be repeated exactly. "
            "Call super().reset(seed=seed) in reset, and draw from self.np_random."
        )
    if not np.array_equal(first.next_observations, again.next_observations, equal_nan=True):
        return (
            "The same seed and actions gave two different episodes, so runs cannot be repeated exactly. "
            "Draw all noise from self.np_random, and let reset clear all state."
        )
    return None
