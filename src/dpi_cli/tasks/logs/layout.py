"""The state of a plant that is known from logs: its readings, and a history that is shifted exactly."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dpi_cli.core.sensing import Sensing
from dpi_cli.tasks.language.observation import ControllerMemory, Row, coefficients
from dpi_cli.tasks.logs.reading import Log
from dpi_cli.tasks.logs.settings import PlantSettings

TIME_CONSTANTS = (2, 6, 18, 54)
"""In steps, of the moving averages that stand for the older past in a few entries."""
DIFFERENCES = 2
LAG_MULTIPLE = 4


class History(NamedTuple):
    """How much of the past the model reads."""

    first: tuple[int, ...]
    last: tuple[int, ...]
    """For each action, the ages of its newest and its oldest value. The first is its dead time."""
    differences: int
    """Earlier changes of each measurement, beside the newest."""
    averages: int

    @property
    def warm_up(self) -> int:
        """The steps at the start of a stretch for which that past is unknown."""
        return max(*self.last, self.differences + 1, *TIME_CONSTANTS[: self.averages])


class Steps(NamedTuple):
    """A log's steps in order."""

    states: Float[np.ndarray, "step known"]
    controls: Float[np.ndarray, "step action"]
    changes: Float[np.ndarray, "step measured"]
    reached: Float[np.ndarray, "step known"]
    ages: Int[np.ndarray, " step"]
    """Steps since the stretch began."""

    @property
    def inputs(self) -> Float[np.ndarray, "step known+action"]:
        return np.hstack([self.states, self.controls])


class Layout:
    """It holds a little more than the history needs, so that one more trial seldom changes the policy's shape."""

    def __init__(self, plant: PlantSettings, history: History, rest: Float[np.ndarray, " action"]) -> None:
        self.plant, self.actions = plant, tuple(plant.actions)
        self.is_angle = np.isin(plant.observations, plant.angles)
        self.plain = [name for name in plant.observations if name not in plant.angles]
        angles = [name for name in plant.observations if name in plant.angles]
        self.levels = [*self.plain, *(f"{kind} {name}" for kind in ("sin", "cos") for name in angles)]
        self.changes = [f"change of {name}" for name in plant.observations]
        self.readings = [*self.levels, *self.changes]
        self.memory = ControllerMemory()
        self.rows: dict[str, Row] = {name: {name: 1.0} for name in self.readings}
        self._uses: dict[str, tuple[str, int, int]] = {}
        """For an entry of the history: its kind, its rank within that kind, and its action or else -1."""
        averages = list(enumerate(TIME_CONSTANTS[: max(history.averages, 1)]))

        for change in self.changes:
            # Successive changes are nearly equal, so their differences are what a regression can tell apart.
            for rank, (newer, older) in enumerate(self._add_history(change, DIFFERENCES)):
                self._add_entry(f"{newer} - {older}", {newer: 1, older: -1}, "difference", rank)
            for rank, steps in averages:
                self._add_average(change, change, steps, 0.0, rank)
        lags = LAG_MULTIPLE * math.ceil(max(*history.last, 1) / LAG_MULTIPLE)
        for index, name in enumerate(self.actions):
            self.memory.add(last := f"last_control.{name}", {f"control {name}": 1}, constant=rest[index])
            past = [f"control {name}", last, *(older for _, older in self._add_history(last, lags - 1))]
            for age, variable in enumerate(past[1:], 1):
                self._add_entry(variable, {variable: 1}, "control", age, index)
            for rank, steps in averages:
                self._add_average(name, past[history.first[index]], steps, rest[index], rank, index)

    def _add_history(self, name: str, count: int) -> list[tuple[str, str]]:
        return list(itertools.pairwise([name, *self.memory.add_history(name, count + 1)]))

    def _add_average(self, name: str, source: str, steps: int, first: float, rank: int, action: int = -1) -> None:
        name, rate = f"{name} over {steps} steps", 1 - math.exp(-1 / steps)
        self.memory.add(name, {name: 1 - rate, source: rate}, constant=first)
        self._add_entry(name, {name: 1}, "average", rank, action)

    def _add_entry(self, name: str, row: Row, kind: str, rank: int, action: int = -1) -> None:
        self.rows[name], self._uses[name] = row, (kind, rank, action)

    def _input_uses(self) -> list[tuple[str, int, int]]:
        now = [("control", 0, index) for index in range(len(self.actions))]
        return [*(self._uses.get(name, ("reading", 0, -1)) for name in self.rows), *now]

    def read_by(self, history: History) -> Bool[np.ndarray, " known+action"]:
        """The entries of the state and the control that a model with this history reads."""
        counts: Mapping[str, int] = {"reading": 1, "difference": history.differences, "average": history.averages}
        return np.array([
            history.first[action] <= rank <= history.last[action] if kind == "control" else rank < counts[kind]
            for kind, rank, action in self._input_uses()
        ])  # fmt: skip

    def driven_by(self) -> Float[np.ndarray, "action known+action"]:
        """Ones at the entries that hold each action's values."""
        owners = np.array([action for _, _, action in self._input_uses()])
        return (owners == np.arange(len(self.actions))[:, None]).astype(np.float32)

    def entries(self, names: Sequence[str]) -> list[int]:
        return [list(self.rows).index(name) for name in names]

    def steps(self, log: Log) -> Steps:
        """The states that a controller would have had, if each stretch's first control had been held before it."""
        readings, remembered, size = len(self.readings), len(self.memory.next), len(self.actions)
        variables = (*self.readings, *self.memory.next)
        to_memory = coefficients(self.memory.next, (*variables, *(f"control {name}" for name in self.actions)))
        from_readings, from_memory, from_controls = np.split(to_memory, [readings, -size])
        held = np.linalg.solve(np.eye(remembered) - from_memory.T, from_controls.T).T
        to_state, parts = coefficients(self.rows, variables), []
        sensing = Sensing(self.plant.observations, self.is_angle.astype(np.float32), np.zeros(0), np.zeros(0))
        for measured, controls, *_ in log.stretches:
            read = sensing.read(measured, np.vstack([measured[:1], measured[:-1]]))
            drives = read[:-1] @ from_readings + controls @ from_controls
            memory = itertools.accumulate(drives, lambda old, new: old @ from_memory + new, initial=controls[0] @ held)
            states = np.hstack([read, np.array(list(memory))]) @ to_state
            parts.append((states[:-1], controls, read[1:, len(self.levels) :], states[1:], np.arange(len(controls))))
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))
