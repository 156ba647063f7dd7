"""A policy's scores when the system is not the one it was trained on. Every condition runs the same episodes."""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Task, TaskSpec
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.numerics.arrays import AnyArray, host_copy
from dpi_cli.policies.controller import Controller
from dpi_cli.runs.evaluation import Evaluator, episode_costs
from dpi_cli.tasks.delayed import delayed
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.jax_task import JaxTask

DELAY, NOISE = "delay", "noise"

Episodes = Bool[np.ndarray, " episode"]


class Axis(NamedTuple):
    name: str
    """`delay` in steps, `noise` in each observation's nominal standard deviations, or a parameter to scale."""
    values: Sequence[float]


class Trial(NamedTuple):
    """The episodes of one condition."""

    condition: Mapping[str, float]
    costs: Float[np.ndarray, " episode"]
    """Infinite where the simulation broke."""
    readouts: Mapping[str, float] = {}
    """The task's own metrics. There are none if an episode broke."""
    unsuccessful: Episodes | None = None
    """By the task's own criterion."""
    terminated: Episodes = np.zeros(1, bool)
    """Without a bonus, which would mark a goal."""
    penalized: bool = False
    """Whether any episode terminated with a penalty."""
    checksum: int = 0
    """Of the observations."""

    @property
    def mean(self) -> float:
        """Infinite if an episode broke: a mean over the others would flatter."""
        return float(self.costs.mean())

    @property
    def broken(self) -> int:
        return int(np.isinf(self.costs).sum())


class Grid(NamedTuple):
    axes: tuple[Axis, ...]
    """One or two."""
    trials: list[Trial]
    """The last axis varies fastest."""

    def shaped(self, values: Sequence[float]) -> Float[np.ndarray, "*condition"]:
        return np.reshape(values, [len(axis.values) for axis in self.axes])

    def inert_parameters(self) -> list[str]:
        """Those whose factors left every episode exactly as it was."""
        checksums = self.shaped([trial.checksum for trial in self.trials])
        return [
            axis.name
            for index, axis in enumerate(self.axes)
            if axis.name not in (DELAY, NOISE) and len(axis.values) > 1 and not np.diff(checksums, axis=index).any()
        ]


class Criterion(NamedTuple):
    """When an episode fails, beside when it breaks. Without any of these, nothing can be said to pass."""

    own: bool = False
    falls: bool = False
    most_cost: float | None = None

    @property
    def exists(self) -> bool:
        return self.own or self.falls or self.most_cost is not None

    def failure_rate(self, trials: Sequence[Trial]) -> float:
        """NaN without a criterion."""
        return float(np.mean(list(map(self._failures, trials)))) if self.exists else math.nan

    def _failures(self, trial: Trial) -> Episodes:
        failed = np.isinf(trial.costs) | (trial.costs > (math.inf if self.most_cost is None else self.most_cost))
        if self.own:  # an environment may report success only when there is one
            failed |= True if trial.unsuccessful is None else trial.unsuccessful
        return failed | trial.terminated if self.falls else failed


class Robustness(NamedTuple):
    nominal: Trial
    idle: Trial
    """Of a policy that holds the controller's neutral action."""
    criterion: Criterion
    grids: list[Grid]
    inert: Sequence[str] = ()
    """Parameters that changed nothing. They are no test, so the grids leave them out."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for grid in self.grids for trial in grid.trials]

    def worst_case(self) -> Trial:
        """By the failure rate, then by how many episodes broke, then by the mean cost."""

        def badness(trial: Trial) -> tuple[float, int, float]:
            return np.nan_to_num(self.criterion.failure_rate([trial])), trial.broken, trial.mean

        return max(self.trials, key=badness)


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
    task: Task, policy: Policy, grids: Sequence[tuple[Axis, ...]], episodes: int, seed: int, most_cost: float | None
) -> Robustness:
    """The noise of a condition adds to the task's own sensor noise, which its collector applies."""
    evaluated = task.for_evaluation()
    if not isinstance(policy, Controller) or not isinstance(evaluated, HostTask | JaxTask):
        raise UserError("This run's policy is a table over states, which has no sensors to disturb. Use 'dpi eval'.")

    def run(
        controller: Controller, condition: Mapping[str, float], spread: Float[np.ndarray, " state"]
    ) -> tuple[Trial, Rollouts]:
        variant = {name: value for name, value in condition.items() if name not in (DELAY, NOISE)}
        sensors = NoisySensors(controller, (condition.get(NOISE, 0) * spread).astype(np.float32))
        with delayed(evaluated, int(condition.get(DELAY, 0))) as late:
            evaluator = Evaluator(late, episodes, seed, [variant])
            rollouts = host_copy(evaluator.rollouts(sensors))
            unsuccessful = evaluated.unsuccessful(rollouts, evaluator.collector)
        costs, reached = episode_costs(rollouts), np.asarray(rollouts.next_observations)[rollouts.valid]
        readouts = evaluated.episode_readouts(rollouts) | evaluated.readouts(reached) if costs.max() < math.inf else {}
        own = None if unsuccessful is None else np.ravel(unsuccessful)
        return Trial(condition, costs, readouts, own, *_terminations(rollouts), zlib.crc32(reached.tobytes())), rollouts

    quiet = np.zeros(evaluated.spec.observation_size)
    nominal, rollouts = run(policy, {}, quiet)
    if nominal.broken == episodes:
        raise UserError("Every episode of the unchanged system gave NaN or blew up. Try --best, or train again.")
    spread = np.asarray(rollouts.observations)[rollouts.valid].std(0) * _is_measured(evaluated.spec)
    still = eqx.tree_at(lambda controller: controller.network, policy, jax.tree.map(np.zeros_like, policy.network))
    idle, measured, inert = run(still, {}, quiet)[0], [], []
    for axes in filter(None, grids):
        names, cells = [axis.name for axis in axes], itertools.product(*(axis.values for axis in axes))
        grid = Grid(axes, [run(policy, dict(zip(names, cell, strict=True)), spread)[0] for cell in cells])
        inert += grid.inert_parameters()
        measured += _without(grid, inert)
    result = Robustness(nominal, idle, Criterion(most_cost=most_cost), measured, inert)
    trials = [nominal, idle, *result.trials]
    has_own = any(trial.unsuccessful is not None for trial in trials)
    # Termination is a fall if it ends a stream of rewards or is penalised, and a criterion once it has been seen.
    is_loss = np.median(np.asarray(rollouts.costs)[rollouts.valid]) < 0 or any(trial.penalized for trial in trials)
    can_fall = bool(is_loss) and any(trial.terminated.any() for trial in trials)
    return result._replace(criterion=Criterion(has_own, can_fall and not has_own, most_cost))


def _terminations(rollouts: Rollouts) -> tuple[Episodes, bool]:
    """Which episodes terminated without a bonus, and whether any did with a penalty.

    A last step's reward is a bonus, and its cost a penalty, if it is more than twice that of any other step.
    """
    costs, ended, valid = (np.asarray(array)[0] for array in (rollouts.costs, rollouts.terminated, rollouts.valid))
    ongoing, last = costs[valid & ~ended], ended & valid
    least, most = (2 * ongoing.min(initial=0), 2 * ongoing.max(initial=0)) if ongoing.size else (-math.inf, math.inf)
    return (last & (costs >= least)).any(-1), bool((last & (costs > most)).any())


def _is_measured(spec: TaskSpec) -> Bool[np.ndarray, " state"]:
    """Commands, the clock and the last action are known exactly, so they get no noise."""
    if spec.structure is None:
        return np.ones(spec.observation_size, bool)
    is_predicted = np.isin(np.arange(spec.observation_size), spec.structure.predicted)
    return is_predicted | (np.asarray(spec.structure.sensor_noise) > 0)


def _without(grid: Grid, names: Sequence[str]) -> list[Grid]:
    """The grid along its other axes, if it has any."""
    dropped = {axis.name: axis.values[0] for axis in grid.axes if axis.name in names}
    axes = tuple(axis for axis in grid.axes if axis.name not in dropped)
    trials = [
        trial._replace(condition={axis.name: trial.condition[axis.name] for axis in axes})
        for trial in grid.trials
        if dropped.items() <= trial.condition.items()
    ]
    return [Grid(axes, trials)] if axes else []
