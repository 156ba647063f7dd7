"""Trying an environment under random actions, to find what would spoil training."""

import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from dpi_cli.core.task import Task, TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.tasks.host_task import HostTask, Simulator
from dpi_cli.tasks.jax_task import JaxTask

EPISODES = 3
MOST_STEPS = 1000

Actions = Float[np.ndarray, "time action"]


class Trace(NamedTuple):
    """One episode, with its non-finite numbers left in."""

    observations: Float[np.ndarray, "time+1 state"]
    costs: Float[np.ndarray, " time"]


class Findings(NamedTuple):
    observations: Float[np.ndarray, "step state"]
    costs: Float[np.ndarray, " step"]
    steps_per_second: float
    faults: list[str]
    notes: list[str]


def probe(task: Task) -> Findings | None:
    """None for a task that is neither simulated on the host nor written in JAX."""
    if not isinstance(task, HostTask | JaxTask):
        return None
    spec, generator = task.spec, np.random.default_rng(0)
    run = _on_host(task) if isinstance(task, HostTask) else _in_jax(task)
    plans = [_random_actions(spec, generator) for _ in range(EPISODES)]
    first = run(0, plans[0])
    if first.observations.shape[1:] != (spec.observation_size,):
        raise UserError(
            f"The observation has shape {first.observations.shape[1:]}, and {spec.observation_size} names. "
            "Make it a vector with a name for each entry."
        )
    began = time.perf_counter()
    traces = [run(seed, plan) for seed, plan in enumerate(plans)]
    rate = sum(len(trace.costs) for trace in traces) / (time.perf_counter() - began)
    if spec.cost is not None and isinstance(task, HostTask):
        known = jax.jit(jax.vmap(spec.cost.__call__))
        traces = [
            trace._replace(
                costs=np.where(np.isnan(trace.costs), np.nan, known(trace.observations[1:], plan[: len(trace.costs)]))
            )
            for trace, plan in zip(traces, plans, strict=True)
        ]

    # A task written in JAX sets its limits by hand, so an infinite one is meant.
    faults = [*(_missing_limits(spec) if isinstance(task, HostTask) else ()), *_unrepeatable(first, traces[0])]
    faults += [fault for trace in traces if (fault := _first_non_finite(spec, trace))][:1]
    observations, costs = (np.concatenate(parts) for parts in zip(*traces, strict=True))
    notes = []
    if all(np.array_equal(trace.observations[0], first.observations[0]) for trace in traces):
        notes.append("Every episode starts in the same state, so a policy may work only from there.")
    if np.ptp(costs) == 0 and len(costs) == EPISODES * len(plans[0]) and (spec.cost is not None or spec.has_reward):
        notes.append("The cost never changed under random actions, so there may be nothing to learn from.")
    return Findings(observations, costs, rate, faults, notes)


def _random_actions(spec: TaskSpec, generator: np.random.Generator) -> Actions:
    shape = (min(spec.horizon, MOST_STEPS), spec.action_size)
    if spec.choices:
        return np.asarray(spec.action_low + generator.integers(spec.choices, size=shape), np.float32)
    bounded = np.isfinite(spec.action_high) & np.isfinite(spec.action_low)
    low, high = np.where(bounded, spec.action_low, -1), np.where(bounded, spec.action_high, 1)
    return generator.uniform(low, high, shape).clip(spec.action_low, spec.action_high).astype(np.float32)


def _on_host(task: HostTask) -> Callable[[int, Actions], Trace]:
    simulator: Simulator = task.simulator({})

    def run(seed: int, actions: Actions) -> Trace:
        observations, costs = [np.array(simulator.reset(seed), np.float32)], []
        for action in actions:
            observation, cost, terminated, truncated = simulator.step(action.copy())
            observations.append(np.array(observation, np.float32))
            costs.append(cost)
            if terminated or truncated or np.isnan(cost + observations[-1].sum()):
                break
        return Trace(np.array(observations), np.array(costs))

    return run


def _in_jax(task: JaxTask) -> Callable[[int, Actions], Trace]:
    @jax.jit
    def whole_episode(seed: int, actions: Actions) -> tuple[jax.Array, ...]:
        def step(state: object, inputs: tuple[jax.Array, jax.Array]) -> tuple[object, tuple[jax.Array, ...]]:
            reached = task.advance(task.nominal, state, *inputs)
            return reached, (
                task.observe(reached),
                task.step_cost(state, inputs[0], reached),
                task.has_terminated(reached),
            )

        keys = jax.random.split(jax.random.key(seed), len(actions) + 1)
        start = task.reset(task.nominal, keys[0])
        return task.observe(start), *jax.lax.scan(step, start, (jax.numpy.asarray(actions), keys[1:]))[1]

    def run(seed: int, actions: Actions) -> Trace:
        start, reached, costs, terminated = jax.device_get(whole_episode(seed, actions))
        length = terminated.argmax() + 1 if terminated.any() else len(actions)
        return Trace(np.vstack([start, reached[:length]]), costs[:length])

    return run


def _missing_limits(spec: TaskSpec) -> list[str]:
    # Unbounded boxes are often written with the largest float32.
    unbounded = np.flatnonzero(~(np.maximum(np.abs(spec.action_low), np.abs(spec.action_high)) < 1e30))
    if not len(unbounded):
        return []
    return [
        f"Action {', '.join(map(str, unbounded))} has no control range. "
        "Give the action space finite limits: they set the scale of exploration and the limits of the controller."
    ]


def _unrepeatable(first: Trace, second: Trace) -> list[str]:
    if not np.array_equal(first.observations[0], second.observations[0], equal_nan=True):
        return [
            "Two resets with the same seed gave different observations, so runs cannot be repeated or continued. "
            "Call super().reset(seed=seed) in reset, and draw from self.np_random."
        ]
    if not np.array_equal(first.observations, second.observations, equal_nan=True):
        return [
            "The same seed and actions gave two different episodes, so runs cannot be repeated or continued. "
            "Draw all noise from self.np_random, and let reset clear all state."
        ]
    return []


def _first_non_finite(spec: TaskSpec, trace: Trace) -> str | None:
    for step, (observation, cost) in enumerate(zip(trace.observations, [0.0, *trace.costs], strict=True)):
        when = f"after {step} random actions" if step else "at the reset"
        for entry in np.flatnonzero(~np.isfinite(observation)):
            name = spec.observation_names[entry]
            return f"Observation {name} is {_named(observation[entry])} {when}. Mend the environment there."
        if not np.isfinite(cost):
            return (
                f"The {'reward' if spec.has_reward else 'cost'} is {_named(cost)} {when}, or the simulation blew up. "
                "Check its formula; in MuJoCo, shorten the timestep or weaken the actuators."
            )
    return None


def _named(value: float) -> str:
    return "NaN" if np.isnan(value) else "infinite"
