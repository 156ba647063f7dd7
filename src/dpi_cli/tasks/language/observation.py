"""The observation of a task in the language: what the policy senses, and after it the rest of the state.

Every entry is a linear function of the variables, which are the measurements, the commands and the controller's memory.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.core.structure import Structure
from dpi_cli.core.task import TaskSpec
from dpi_cli.core.wiring import Wiring
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.tasks.language.actions import Drive, control_names
from dpi_cli.tasks.language.commands import Command
from dpi_cli.tasks.language.settings import LanguageSettings, SensorSettings
from dpi_cli.tasks.names import CLOCK, Names

RELABELLED_SHARE = 0.25
"""Of imagined starts. The dynamics do not depend on a command, so any stored state can serve for any of them."""

Row = dict[str, float]
"""Coefficients, by variable."""


class PlantFacts(NamedTuple):
    """What a plant may know beyond its `TaskSpec`."""

    aliases: Mapping[str, str] = {}
    servos: Mapping[int, tuple[str, float]] = {}
    """For each control that is a position target: the measured position, and the control per unit of it."""
    sensor_noise: Mapping[str, float] = {}
    delay_steps: int = 0
    """How many earlier actions may still act in a step."""
    pd_gains: tuple[tuple[str, float, float], ...] = ()


class WiredStructure(Structure):
    to_variables: Float[AnyArray, "state input+memory"]
    command_ranges: Float[AnyArray, "2 command"]
    drawn: Float[AnyArray, " command"]
    """1 for the commands that can be drawn afresh from their ranges."""

    def complete(
        self,
        observation: Float[Array, " state"],
        action: Float[Array, " action"],
        predicted: Float[Array, " predicted"],
    ) -> Float[Array, " state"]:
        assert self.wiring is not None
        inputs, memory = self._variables(observation)
        memory, _ = self.wiring.advance(inputs, memory, action)
        return jnp.asarray(self.wiring.observe(jnp.concatenate([predicted, inputs[len(predicted) :]]), memory))

    def relabel(self, observation: Float[Array, " state"], key: PRNGKeyArray) -> Float[Array, " state"]:
        assert self.wiring is not None
        inputs, memory = self._variables(observation)
        (low, high), (measured, commands) = self.command_ranges, jnp.split(inputs, [len(self.predicted)])
        draws = jax.random.uniform(key, (len(commands) + 1,))
        redrawn = (draws[0] < RELABELLED_SHARE) & (self.drawn > 0)
        commands = jnp.where(redrawn, low + (high - low) * draws[1:], commands)
        return jnp.asarray(self.wiring.observe(jnp.concatenate([measured, commands]), memory))

    def _variables(self, observation: Float[Array, " state"]) -> Sequence[Array]:
        return jnp.split(observation @ self.to_variables, [len(self.predicted) + len(self.drawn)])


class ControllerMemory:
    """The variables that a controller remembers: for each, its next value and its first."""

    def __init__(self) -> None:
        self.next: dict[str, Row] = {}
        self.first: dict[str, tuple[Row, float]] = {}

    def add(self, name: str, following: Row, first: Row | None = None, constant: float = 0.0) -> None:
        self.next[name], self.first[name] = following, (first or {}, constant)

    def add_history(self, name: str, readings: int) -> list[str]:
        """Earlier values of a variable. They all begin as it does."""
        names = [name, *(f"{name} {age} before" for age in range(1, readings))]
        for newer, older in itertools.pairwise(names):
            self.add(older, {newer: 1}, *self.first.get(name, ({name: 1}, 0.0)))
        return names[1:]


def build_observation(
    settings: LanguageSettings,
    plant: TaskSpec,
    facts: PlantFacts,
    drive: Drive,
    commands: Sequence[Command],
    rest: Float[np.ndarray, " measured"],
) -> tuple[Names, WiredStructure]:
    """`rest` is a measurement of the plant as it starts."""
    measured = plant.observation_names
    commanded = [name for command in commands for name in command.names]
    inputs = (*measured, *commanded)
    memory, errors = _build_memory(settings, plant, facts, drive)
    sensed, noise = _sensed_rows(settings, Names((*inputs, *memory.next), facts.aliases), facts, memory, errors)
    # A remembered position target is stated as its servo's error, which is what moves the plant.
    basis = {name: {name: 1.0} for name in (*inputs, *memory.next) if name not in errors}
    basis |= {f"{name} - {position}": {name: 1, position: -gain} for name, (position, gain) in errors.items()}
    rows = sensed | basis
    variables, names = (*inputs, *memory.next), tuple(rows)

    to_variables = np.zeros((len(rows), len(variables)), np.float32)
    to_variables[[names.index(name) for name in basis]] = np.linalg.inv(coefficients(basis, variables))
    unrelated = {*commanded, *CLOCK, *(f"action_change.{name}" for name in drive.names)}
    rest_commands = [np.clip(0, command.low, command.high) for command in commands]
    return Names(names, facts.aliases), WiredStructure(
        sensed=len(sensed),
        sensor_noise=np.array([noise.get(name, 0) for name in names], np.float32),
        predicted=tuple(map(names.index, measured)),
        model_inputs=tuple(index for index, row in enumerate(rows.values()) if unrelated.isdisjoint(row)),
        wiring=build_wiring(
            rows, inputs, memory, drive, control_names(plant), facts, np.concatenate([rest, *rest_commands])
        ),
        to_variables=to_variables,
        command_ranges=np.hstack([np.zeros((2, 0)), *([item.low, item.high] for item in commands)], dtype=np.float32),
        drawn=np.array([command.followed is None for command in commands for _ in command.names], np.float32),
    )


def _build_memory(
    settings: LanguageSettings, plant: TaskSpec, facts: PlantFacts, drive: Drive
) -> tuple[ControllerMemory, dict[str, tuple[str, float]]]:
    """Also gives the measured position and the gain of each remembered control that is a position target."""
    memory, errors = ControllerMemory(), {}
    families = {name.split(".")[0] for name in settings.named_quantities()}
    keeps_action = bool(facts.delay_steps or settings.history > 1 or families & {"last_action", "action_change"})
    for control, name, centre in zip(drive.controls, drive.names, drive.centre.tolist(), strict=True):
        position, gain = facts.servos.get(control, ("", 0))
        if drive.remembers and position in plant.observation_names:
            # The target begins where the joint is, so that the first control does not jump.
            memory.add(f"last_control.{name}", {f"control {name}": 1}, {position: gain})
            errors[f"last_control.{name}"] = position, gain
        elif drive.remembers:
            memory.add(f"last_control.{name}", {f"control {name}": 1}, constant=drive.rest_controls[control])
        if keeps_action:
            memory.add(f"last_action.{name}", {f"action {name}": 1}, constant=centre)
            memory.add_history(f"last_action.{name}", facts.delay_steps)
        if "action_change" in families:
            memory.add(f"action_change.{name}", {f"action {name}": 1, f"last_action.{name}": -1})
    if settings.clock:
        if plant.control_period is None:
            raise UserError("env.clock is in hertz, and the control period is unknown. Set env.control_period.")
        angle, (sine, cosine) = 2 * math.pi * settings.clock * plant.control_period, CLOCK
        memory.add(sine, {sine: math.cos(angle), cosine: math.sin(angle)})
        memory.add(cosine, {cosine: math.cos(angle), sine: -math.sin(angle)}, constant=1)
    return memory, errors


def _sensed_rows(
    settings: LanguageSettings,
    variables: Names,
    facts: PlantFacts,
    memory: ControllerMemory,
    errors: Mapping[str, tuple[str, float]],
) -> tuple[dict[str, Row], dict[str, float]]:
    """What the policy senses, and the noise on each entry. The history that it asks for is added to `memory`."""
    sensors = settings.sensor_entries()
    if sensors is None:
        unsensed = ("action_change.", "last_control.")
        sensors = {name: SensorSettings() for name in variables.entries if not name.startswith(unsensed)}
    rows: dict[str, Row] = {}
    noise, historic = {}, []
    for pattern, sensor in sensors.items():
        for group in variables.match(pattern, "sensor"):
            others = sensor.minus and variables.counterpart(sensor.minus, len(group), f"`minus` of '{pattern}'")
            for place, name in enumerate(variables.entries[index] for index in group):
                other = variables.entries[others[place]] if isinstance(others, list) else ""
                key = f"{name} - {other}" if other else name
                rows[key] = {name: 1, other: -1} if other else {name: 1}
                noise[key] = facts.sensor_noise.get(name, 0) if sensor.noise is None else sensor.noise
                historic += [] if other or name.startswith(("command.", "clock.")) or " before" in name else [name]
    historic += [name for name in memory.next if name.startswith("last_action.") and " before" not in name] * (
        settings.history > 1
    )
    for name in dict.fromkeys(historic):
        for key in (name, *memory.add_history(name, settings.history)):
            rows[key], noise[key] = {key: 1.0}, noise.get(name, 0)
    # A controller always knows its commands, its clock and its own last control.
    subtracted = {variable for row in rows.values() for variable in row}
    for name in variables.entries:
        if name in errors:
            position, gain = errors[name]
            rows[f"{name} - {position}"] = {name: 1, position: -gain}
            noise[f"{name} - {position}"] = abs(gain) * noise.get(position, 0)
        elif name.startswith(("command.", "clock.", "last_control.")) and name not in subtracted:
            rows[name] = {name: 1}
    return rows, noise


def build_wiring(
    rows: Mapping[str, Row],
    inputs: Sequence[str],
    memory: ControllerMemory,
    drive: Drive,
    outputs: Sequence[str],
    facts: PlantFacts,
    rest_inputs: Float[np.ndarray, " input"],
) -> Wiring:
    remembered = tuple(memory.next)
    variables = (*inputs, *remembered)
    decided = [f"{kind} {name}" for kind in ("action", "control") for name in drive.names]
    previous = {name: {f"last_control.{name}": 1.0} if drive.remembers else {} for name in drive.names}
    to_outputs = np.eye(len(outputs), dtype=np.float32)[drive.controls]
    is_clock = np.isin(remembered, CLOCK)
    return Wiring(
        input_names=tuple(inputs),
        output_names=tuple(outputs),
        law=drive.law,
        to_observation=coefficients(rows, variables),
        to_memory=coefficients(memory.next, (*variables, *decided)),
        to_first_memory=coefficients({name: row for name, (row, _) in memory.first.items()}, inputs),
        first_memory=np.array([constant for _, constant in memory.first.values()], np.float32),
        to_previous=coefficients(previous, remembered),
        clock=np.outer(is_clock, is_clock).astype(np.float32),
        to_outputs=to_outputs,
        idle_outputs=(drive.rest_controls * (1 - to_outputs.sum(0))).astype(np.float32),
        rest_inputs=rest_inputs.astype(np.float32),
        pd_gains=facts.pd_gains,
    )


def coefficients(rows: Mapping[str, Row], variables: Sequence[str]) -> Float[np.ndarray, "variable row"]:
    matrix, places = np.zeros((len(variables), len(rows)), np.float32), {name: at for at, name in enumerate(variables)}
    for column, row in enumerate(rows.values()):
        matrix[[places[name] for name in row], column] = list(row.values())
    return matrix
