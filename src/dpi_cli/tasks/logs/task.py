"""The task of `env=logs`. Its episodes are predictions of the model that was fitted to the log."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, Self

import jax
import numpy as np
from jaxtyping import Float

from dpi_cli.core.cost import Cost, CostSum
from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import TaskSpec, Variant
from dpi_cli.tasks.host_task import HostTask
from dpi_cli.tasks.language.commands import CommandSchedule
from dpi_cli.tasks.language.tracking import Tracked, tracked_terms, tracking_errors
from dpi_cli.tasks.logs.cost import DOUBT, costs_of, learned_cost, penalties, stated_cost
from dpi_cli.tasks.logs.model import PlantModel, targets
from dpi_cli.tasks.logs.reading import Log
from dpi_cli.tasks.logs.review import Forecasts, describe_model, read_logs, trusted_model
from dpi_cli.tasks.logs.settings import LogsSettings, PlantSettings
from dpi_cli.tasks.names import Names

LEAST_HORIZON, RESPONSES_IN_HORIZON = 100, 5
GAIN_ERROR, OFFSET_ERROR = 0.15, 0.03
"""In training, the largest error in each control's gain, and in its offset as a share of its range."""
RESET_SHARE = 0.5
"""Of training episodes, those that begin with the controller's reset. The others begin at a state of the log."""
SAMPLED_STATES = 512


class ModelSimulator:
    def __init__(self, task: LogsTask) -> None:
        self._task, self._model = task, task.model

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        """An evaluation begins where a file does, with the controller just reset."""
        task, model, generator = self._task, self._model, np.random.default_rng(seed)
        self._generator, self._time = generator, 0
        self._commands = CommandSchedule(model.commands, generator, task.spec.horizon, task.training)
        states = task.first_states
        if task.training and generator.random() >= RESET_SHARE:
            states = task.logged_states
        self.state = states[generator.integers(len(states))].copy()
        if task.training:
            spans = np.ptp(model.control_range, axis=0)
            errors = np.hstack([np.full_like(spans, GAIN_ERROR), OFFSET_ERROR * spans])
            self.state[-len(errors) :] = generator.uniform(-errors, errors)
        return self._with_commands(self.state)

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        return self._after(self._model.dynamics.sample(self.state, action, self._noise())), 0.0, False, False

    def apply(self, controls: Float[np.ndarray, " action"]) -> None:
        """A step under the plant's own controls, which is how an exported controller drives it."""
        self._after(self._model.dynamics.respond(self.state, controls, self._noise()))

    def inputs(self) -> Float[np.ndarray, " input"]:
        """The present measurements and commands, as an exported controller takes them."""
        return np.hstack([self._model.measurements(self.state), self._commanded])

    def _noise(self) -> Float[np.ndarray, " measured"]:
        return self._generator.standard_normal(len(self._model.plant.observations), np.float32)

    def _after(self, state: Float[np.ndarray | jax.Array, " state"]) -> Float[np.ndarray, " state"]:
        self._time += 1
        return self._with_commands(np.asarray(state))

    def _with_commands(self, state: Float[np.ndarray, " state"]) -> Float[np.ndarray, " state"]:
        commanded = np.concatenate([np.zeros(0), *self._commands.at(self._time, state)], dtype=np.float32)
        if not self._time or (commanded != self._commanded).any():
            state = np.asarray(self._model.dynamics.with_commands(state, commanded))
        self.state, self._commanded = state, commanded
        return state


class LogsTask(HostTask):
    model: PlantModel
    forecasts: Forecasts
    lacks: list[str]
    own_cost: Cost
    """Without the penalties of training."""
    first_states: Float[np.ndarray, "start state"]
    logged_states: Float[np.ndarray, "step state"]
    training: bool = True

    @classmethod
    def of(cls, plant: PlantSettings, log: Log) -> Self:
        model, forecasts, lacks = trusted_model(plant, log)
        (history, layout, steps, *_), dynamics, names = model.identified, model.dynamics, model.names
        commanded, actions = [name for command in model.commands for name in command.names], len(plant.actions)
        rewards = np.concatenate([stretch.rewards for stretch in log.stretches])
        cost = stated_cost(plant, names, commanded) or learned_cost(layout, steps, rewards)

        generator, usable = np.random.default_rng(0), np.flatnonzero(steps.ages >= history.warm_up)
        rows, (low, high) = generator.choice(usable, SAMPLED_STATES), dynamics.command_ranges
        commands = generator.uniform(low, high, (SAMPLED_STATES, len(commanded)))
        reached = dynamics.respond(
            dynamics.with_commands(model.padded(steps.states[rows]), commands), steps.controls[rows]
        )
        costs = costs_of(cost, np.asarray(reached))
        usual_cost = float(costs.mean() - costs.min()) or abs(float(costs.mean())) or 1.0
        usual_doubt = float(np.quantile(reached[:, names.index(DOUBT)], 0.99))

        opening = np.flatnonzero(steps.ages == 0)[[stretch.opens_file for stretch in log.stretches]]
        first = model.padded(steps.states[opening if len(opening) else [0]])
        assert dynamics.wiring is not None
        readings = np.pad(first[:, : len(layout.readings)], ((0, 0), (0, len(commanded))))
        first[:, : dynamics.sensed] = dynamics.wiring.observe(readings, dynamics.wiring.start(readings))

        # The horizon is rounded, because another one would compile the learner again.
        wanted = min(RESPONSES_IN_HORIZON * model.response_steps, steps.ages.max() + 1)
        doublings = np.ceil(np.log2(max(wanted / LEAST_HORIZON, 1)))
        spec = TaskSpec(
            observation_names=names,
            action_low=np.full(actions, -1, np.float32),
            action_high=np.full(actions, 1, np.float32),
            action_names=tuple(plant.actions),
            horizon=plant.horizon or int(LEAST_HORIZON * 2**doublings),
            control_period=log.period,
            cost=CostSum((cost, penalties(names, actions, model.bounds, usual_doubt, usual_cost))),
            has_reward=plant.cost is None,
            structure=dynamics,
        )
        return cls(spec, model, forecasts, lacks, cost, first, model.padded(steps.states[usable]))

    def simulator(self, variant: Variant) -> ModelSimulator:
        return ModelSimulator(self)

    def for_evaluation(self) -> Self:
        return dataclasses.replace(self, spec=dataclasses.replace(self.spec, cost=self.own_cost), training=False)

    def logged_steps(self) -> int:
        return self.model.log.steps

    def describe(self) -> dict[str, str]:
        return describe_model(self.model, self.forecasts)

    def findings(self) -> list[str]:
        facts, log = self.describe(), self.model.log
        summary = f"A model of {log.steps:,} logged steps reads {facts['History']}."
        return [*log.notes, *self.lacks, f"{summary} Its held-out error is {facts['Held-out error']}."]

    def episode_readouts(self, episodes: Rollouts) -> dict[str, float]:
        return tracking_errors(self._tracked(), episodes)

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return dict.fromkeys(self._tracked(), "lower")

    def _tracked(self) -> dict[str, Tracked]:
        plant = self.model.plant
        terms = {name: plant.cost_terms()[name] for name in targets(plant)}
        return tracked_terms(terms, Names(self.model.names), self.spec.action_size)


def build_task(settings: LogsSettings, origin: Sequence[float] = ()) -> LogsTask:
    return LogsTask.of(settings, read_logs(settings))
