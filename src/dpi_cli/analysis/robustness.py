"""A policy's scores when the system is not the one it was trained on. Every condition runs the same episodes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Task
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.numerics.arrays import AnyArray, host_copy
from dpi_cli.policies.controller import Controller
from dpi_cli.runs.evaluation import Evaluator
from dpi_cli.tasks.delayed import delayed
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.jax_task import JaxTask

DELAY, NOISE = "delay", "noise"

Costs = Float[np.ndarray, "*condition episode"]
"""NaN where the simulation broke."""


class Axis(NamedTuple):
    name: str
    """`delay` in steps, `noise` in each observation's nominal standard deviations, or a parameter to scale."""
    values: Sequence[float]

    def describe(self, value: float) -> str:
        return f"{self.name} {'' if self.name in (DELAY, NOISE) else 'x'}{value:g}"


class Grid(NamedTuple):
    axes: tuple[Axis, ...]
    """One or two."""
    costs: Costs

    def condition(self, index: Sequence[int]) -> dict[str, float]:
        return {axis.name: axis.values[at] for axis, at in zip(self.axes, index, strict=True)}

    def describe(self, index: Sequence[int]) -> str:
        return ", ".join(axis.describe(axis.values[at]) for axis, at in zip(self.axes, index, strict=True))


class Robustness(NamedTuple):
    nominal: Costs
    idle: Costs
    """Of a policy that holds the middle of the action's range."""
    threshold: float
    grids: list[Grid]

    def failures(self, costs: Costs) -> Bool[np.ndarray, "*condition episode"]:
        return ~(costs <= self.threshold)

    def failure_rate(self) -> float:
        return float(np.mean(np.concatenate([self.failures(grid.costs).ravel() for grid in self.grids])))

    def worst_case(self) -> tuple[Grid, tuple[int, ...]]:
        """The condition with the most broken episodes, and among those the highest mean cost."""
        cases = [(grid, index) for grid in self.grids for index in np.ndindex(grid.costs.shape[:-1])]

        def badness(case: tuple[Grid, tuple[int, ...]]) -> tuple[int, float]:
            costs = case[0].costs[case[1]]
            return np.isnan(costs).sum(), mean_cost(costs)

        return max(cases, key=badness)


def mean_cost(costs: Float[np.ndarray, " episode"]) -> float:
    """Over the episodes that did not break."""
    whole = costs[~np.isnan(costs)]
    return float(whole.mean()) if whole.size else math.nan


class NoisySensors(Policy):
    controller: Controller
    deviations: Float[AnyArray, " state"]

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape state"]:
        return jax.random.normal(key, (*shape, len(self.deviations))) * self.deviations

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch state"],
    ) -> tuple[Float[AnyArray, "*batch latent"], Float[AnyArray, "*batch action"]]:
        return self.controller.act(observation + noise, time, noise)


def parameter_axes(task: Task, names: Sequence[str] | None, factors: Sequence[float]) -> tuple[Axis, ...]:
    """By default mass by friction, or the task's first two parameters."""
    known = task.parameter_names()
    for name in names or ():
        if name not in known:
            raise unknown_name("parameter", name, known) if known else UserError("This environment has no parameters.")
    default = sorted(known, key=lambda name: "mass" not in name)
    chosen = dict.fromkeys(names or default[:1] + default[-1:])
    return tuple(Axis(name, factors) for name in chosen)


def measure(
    task: Task, policy: Policy, grids: Sequence[tuple[Axis, ...]], episodes: int, seed: int, threshold: float | None
) -> Robustness:
    if not isinstance(policy, Controller) or not isinstance(task, HostTask | JaxTask):
        raise UserError("This run's policy is a table over states, which has no sensors to disturb. Use 'dpi eval'.")

    def run(controller: Controller, condition: Mapping[str, float], spread: Any = 0.0) -> Rollouts:
        variant = {name: value for name, value in condition.items() if name not in (DELAY, NOISE)}
        deviations = np.full(task.spec.observation_size, condition.get(NOISE, 0) * spread, np.float32)
        evaluator = Evaluator(delayed(task, int(condition.get(DELAY, 0))), episodes, seed, [variant])
        return host_copy(evaluator.rollouts(NoisySensors(controller, deviations)))

    rollouts = run(policy, {})
    if not rollouts.valid.any():
        raise UserError("Every episode of the unchanged system gave NaN or blew up. Try --best, or train again.")
    nominal, spread = _episode_costs(rollouts), np.asarray(rollouts.observations)[rollouts.valid].std(0)
    still = eqx.tree_at(lambda controller: controller.network, policy, jax.tree.map(np.zeros_like, policy.network))
    idle = _episode_costs(run(still, {}))
    results = [Grid(axes, np.zeros((*(len(axis.values) for axis in axes), episodes))) for axes in grids if axes]
    for grid in results:
        for index in np.ndindex(grid.costs.shape[:-1]):
            grid.costs[index] = _episode_costs(run(policy, grid.condition(index), spread))
    return Robustness(
        nominal, idle, _midway(mean_cost(nominal), mean_cost(idle)) if threshold is None else threshold, results
    )


def _episode_costs(rollouts: Rollouts) -> Costs:
    return np.where(rollouts.valid[0, :, 0], np.asarray(rollouts.costs)[0].sum(-1, np.float64), np.nan)


def _midway(policy: float, idle: float) -> float:
    """Positive costs span orders of magnitude, so theirs is on a log scale."""
    if math.isnan(idle):
        return math.inf
    return math.sqrt(policy * idle) if min(policy, idle) > 0 else (policy + idle) / 2
