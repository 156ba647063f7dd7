"""A plant with the task language around it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal, Self

import jax
import numpy as np
from jaxtyping import Bool, Float

from dpi_cli.core.cost import ConstantCost, Cost, CostSum
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Collector, TaskSpec, Variant
from dpi_cli.core.wiring import Wiring
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tasks.host_task import HostTask, HostTaskWrapper, Simulator
from dpi_cli.tasks.known_cost import known_cost
from dpi_cli.tasks.language.actions import build_drive
from dpi_cli.tasks.language.commands import Command, CommandSchedule, build_commands
from dpi_cli.tasks.language.conditions import Conditions
from dpi_cli.tasks.language.observation import PlantFacts, build_observation
from dpi_cli.tasks.language.settings import LanguageSettings
from dpi_cli.tasks.language.tracking import Tracked, tracked_terms, tracking_errors
from dpi_cli.tasks.names import Names

COMMAND_STREAM = 1
"""Keeps the commands' random numbers apart from those of a plant with the same seed."""
BONUS_STEPS, BONUS_QUANTILE = 400, 0.9


class LanguageSimulator:
    """Runs the plant through the same wiring as an exported controller does."""

    def __init__(self, task: LanguageTask, inner: Simulator) -> None:
        self.inner, self._task = inner, task

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        task, generator = self._task, np.random.default_rng([seed, COMMAND_STREAM])
        self._commands, self._time = CommandSchedule(task.commands, generator, task.spec.horizon, task.training), 0
        self.inputs = self._with_commands(self.inner.reset(seed))
        self._memory = task.wiring.start(self.inputs)
        return np.asarray(task.wiring.observe(self.inputs, self._memory))

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        self._memory, controls = self._task.wiring.advance(self.inputs, self._memory, action)
        return self.apply(np.asarray(controls))

    def apply(self, controls: Float[np.ndarray, " control"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        """A step under the plant's own controls, which is how an exported controller drives it."""
        measurements, cost, terminated, truncated = self.inner.step(controls)
        self._time += 1
        self.inputs = self._with_commands(measurements)
        observation = np.asarray(self._task.wiring.observe(self.inputs, self._memory))
        fails = bool(self._task.failure) and bool(self._task.failure(observation).any())
        return observation, cost, terminated or fails, truncated

    def commands(self) -> dict[str, Float[np.ndarray, " entry"]]:
        return {command.name: self.named_inputs(command.names) for command in self._task.commands}

    def named_inputs(self, names: Sequence[str]) -> Float[np.ndarray, " name"]:
        """The present measurements and commands, as an exported controller takes them."""
        return self.inputs[[self._task.wiring.input_names.index(name) for name in names]]

    def _with_commands(self, measurements: Float[np.ndarray, " measured"]) -> Float[np.ndarray, " input"]:
        return np.concatenate([measurements, *self._commands.at(self._time, measurements)], dtype=np.float32)


class LanguageTask(HostTaskWrapper):
    settings: LanguageSettings
    names: Names
    wiring: Wiring
    commands: list[Command]
    failure: Conditions
    success: Conditions
    training: bool = True

    @classmethod
    def around(cls, plant: HostTask, settings: LanguageSettings, facts: PlantFacts) -> Self:
        measured, drive = plant.spec, build_drive(settings.action, plant.spec)
        commands = build_commands(
            settings.command_entries(), Names(measured.observation_names, facts.aliases), measured.control_period
        )
        simulator = plant.simulator({})
        names, structure = build_observation(settings, measured, facts, drive, commands, simulator.reset(0))
        spec = dataclasses.replace(
            measured,
            observation_names=names.entries,
            action_low=drive.low,
            action_high=drive.high,
            action_names=drive.names,
            action_centre=drive.centre,
            cost=known_cost(settings, names.entries, len(drive.names), aliases=names.aliases),
            structure=structure,
        )
        failure, success = (Conditions(settings.conditions(kind), names) for kind in ("fail", "success"))
        assert structure.wiring is not None
        task = cls(spec, plant, settings, names, structure.wiring, commands, failure, success)
        if spec.cost is None:
            return task
        bonus = settings.survival_bonus
        if bonus is None and task.failure:
            bonus = _usual_step_cost(LanguageSimulator(task, simulator), spec, spec.cost)
        cost = CostSum((spec.cost, ConstantCost(np.array(-bonus, np.float32)))) if bonus else spec.cost
        return dataclasses.replace(task, spec=dataclasses.replace(spec, cost=cost))

    def simulator(self, variant: Variant) -> LanguageSimulator:
        return LanguageSimulator(self, self.task.simulator(variant))

    def for_evaluation(self) -> Self:
        spec = dataclasses.replace(self.spec, horizon=self.settings.eval_horizon or self.spec.horizon)
        return dataclasses.replace(self, spec=spec, task=self.task.for_evaluation(), training=False)

    def commanded(self, values: Mapping[str, Sequence[float]]) -> Self:
        """The task with some commands held at these values."""
        commands = {command.name: command for command in self.commands}
        for name, value in values.items():
            if name not in commands:
                raise unknown_name("command", name, commands)
            if len(value) != (size := len(commands[name].names)):
                raise UserError(f"The command {name} takes {size} numbers, not {len(value)}. Separate them by commas.")
            commands[name] = Command(name, commands[name].names, np.array(value), np.array(value))
        return dataclasses.replace(self, commands=list(commands.values()))

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        return {}

    def episode_readouts(self, episodes: Rollouts) -> dict[str, float]:
        metrics = {}
        if self.failure:
            metrics["fall_rate"] = float(np.asarray(episodes.terminated).any(-1).mean())
        if self.success:
            metrics["success_rate"] = float(self._succeeded(episodes).mean())
        return metrics | tracking_errors(self._tracked(), episodes)

    def unsuccessful(
        self, episodes: Rollouts, collector: Collector | None = None
    ) -> Bool[np.ndarray, "variant env"] | None:
        return (
            ~self._succeeded(episodes) if self.failure or self.success else self.task.unsuccessful(episodes, collector)
        )

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        directions = dict(self.task.metric_directions())
        for name in ("fall_rate", *self._tracked()):
            directions[name] = "lower"
        directions["success_rate"] = "higher"
        return directions

    def describe(self) -> dict[str, str]:
        sensed, inputs = self.spec.sensed_size, self.wiring.deployed(self.spec.sensed_size).input_names
        return self.task.describe() | {
            "Policy senses": f"entries 0 to {sensed - 1}. The model, the critic and the cost know all.",
            "Export's inputs": ", ".join(inputs),
        }

    def _succeeded(self, episodes: Rollouts) -> Bool[np.ndarray, "variant env"]:
        valid = np.asarray(episodes.valid)
        last = np.take_along_axis(np.asarray(episodes.next_observations), valid.sum(-1)[..., None, None] - 1, 2)
        fell = np.asarray(episodes.terminated).any(-1) & bool(self.failure)
        return valid[..., 0] & ~fell & self.success(last[:, :, 0]).all(-1)

    def _tracked(self) -> dict[str, Tracked]:
        return tracked_terms(self.settings.cost_terms(), self.names, self.spec.action_size)


def _usual_step_cost(simulator: LanguageSimulator, spec: TaskSpec, cost: Cost) -> float:
    """What a step seldom exceeds even under random actions. With this bonus a step is worth more than ending."""
    generator = np.random.default_rng(0)
    low, high = (np.nan_to_num(limit, posinf=1, neginf=-1) for limit in (spec.action_low, spec.action_high))
    actions, reached, age = generator.uniform(low, high, (BONUS_STEPS, len(low))).astype(np.float32), [], 0
    for step, action in enumerate(actions):
        if not age:
            simulator.reset(step)
        observation, step_cost, terminated, truncated = simulator.step(action)
        reached.append(observation)
        age = 0 if terminated or truncated or np.isnan(step_cost) else (age + 1) % spec.horizon
    costs = jax.jit(jax.vmap(cost.__call__))(np.array(reached), actions)
    return max(float(f"{np.nanquantile(costs, BONUS_QUANTILE):.2g}"), 0)
