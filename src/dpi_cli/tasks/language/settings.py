"""The settings of the task language."""

from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from dpi_cli.errors import UserError
from dpi_cli.settings.base import Fraction, Horizon, NonNegative, Number, Positive, Settings, about
from dpi_cli.settings.known_cost import CostedSettings
from dpi_cli.settings.named_entries import Entries, parse_entries, plain_entries

Point = tuple[Number, Number, Number]
MOST_HISTORY = 100
OWN_NAMES = ("action", "action_change", "clock", "command", "last_action", "observation")
"""The language computes the quantities under these names. All others come from the plant."""


class PdSettings(Settings, frozen=True, kw_only=True):
    """torque = kp (target - position) - kd velocity. Each gain is a number, or `{actuator: number}`."""

    kp: Positive | dict[str, Positive]
    kd: NonNegative | dict[str, NonNegative] = 0.0


class ActionSettings(Settings, frozen=True, kw_only=True):
    actuators: Annotated[
        str | tuple[str | int, ...], about("Those that the policy drives, by name or wildcard. The others hold still.")
    ] = "*"
    mode: Annotated[
        Literal["absolute", "offset", "delta"],
        about("The action is the control itself, an offset from its centre, or its change in a step."),
    ] = "absolute"
    scale: Annotated[
        Positive | dict[str, Positive] | None,
        about("The largest offset or change, or `{actuator: number}`. Unset: a quarter, or a hundredth, of the range."),
    ] = None
    centre: Annotated[
        Number | dict[str, Number] | None, about("The control at rest. Unset: the keyframe's, or a computed trim.")
    ] = None
    rate: Annotated[Positive | dict[str, Positive] | None, about("The most that a control may change in a second.")] = (
        None
    )
    pd: Annotated[
        PdSettings | None, about("`{kp: , kd: }` turns a MuJoCo model's torque motors into position servos.")
    ] = None


class CommandSettings(Settings, frozen=True, kw_only=True, omit_defaults=True):
    range: tuple[Number, Number] | None = None
    """One number, drawn evenly."""
    box: tuple[Point, Point] | None = None
    """A point, drawn evenly between two corners."""
    follow: str | None = None
    """A quantity of the plant, such as a moving body."""
    path: str | None = None
    """A CSV file with the columns time, and x, y and z or the command's name."""
    every: Positive | None = None
    """Seconds between draws. Unset: once in an episode."""
    zero: Fraction = 0.0
    """The share of the draws that give zero."""

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.range, self.box, self.follow, self.path)) != 1:
            raise ValueError("a command needs exactly one of range, box, follow and path")


class SensorSettings(Settings, frozen=True, kw_only=True, omit_defaults=True):
    noise: NonNegative | None = None
    """A standard deviation. Unset: what the model states, or none."""
    minus: str | None = None
    """The policy senses the difference from this quantity."""


class ConditionSettings(Settings, frozen=True, kw_only=True, omit_defaults=True):
    below: Number | None = None
    above: Number | None = None
    near: str | Number | tuple[Number, ...] | None = None
    within: Positive | None = None

    def __post_init__(self) -> None:
        if (self.near is None) != (self.within is None) or self.below is self.above is self.near is None:
            raise ValueError("a condition needs below, above, or near with within")


class LanguageSettings(CostedSettings, frozen=True, kw_only=True):
    """An environment whose task is put in the language."""

    action: ActionSettings = ActionSettings()
    commands: Annotated[
        Entries, about("`{name: {range: | box: | follow: | path: , every: , zero: }}`. Each becomes `command.NAME`.")
    ] = msgspec.field(default_factory=dict)
    sensors: Annotated[
        Entries | tuple[str | int, ...] | None,
        about("`{name: {noise: , minus: }}`: all that the policy senses. Unset: the whole state and the commands."),
    ] = None
    history: Annotated[int, Meta(ge=1, le=MOST_HISTORY), about("Readings of each sensor that the policy keeps.")] = 1
    clock: Annotated[Positive | None, about("The frequency, in hertz, of a clock that the policy senses.")] = None
    fail: Annotated[
        Entries, about("`{name: {below: , above: , near: , within: }}`. An episode ends when any of these holds.")
    ] = msgspec.field(default_factory=dict)
    success: Annotated[Entries, about("Conditions as in `fail`. An episode succeeds if all hold at its end.")] = (
        msgspec.field(default_factory=dict)
    )
    survival_bonus: Annotated[
        NonNegative | None,
        about("Taken off each step's cost, so that failing never pays. Unset: measured under random actions."),
    ] = None
    eval_horizon: Annotated[Horizon | None, about("Steps in an evaluation's episode. Unset: as in training.")] = None

    def command_entries(self) -> dict[str, CommandSettings]:
        return parse_entries(self.commands, CommandSettings, "env.commands")

    def sensor_entries(self) -> dict[str, SensorSettings] | None:
        return None if self.sensors is None else parse_entries(self.sensors, SensorSettings, "env.sensors")

    def conditions(self, kind: Literal["fail", "success"]) -> dict[str, ConditionSettings]:
        return parse_entries(getattr(self, kind), ConditionSettings, f"env.{kind}")

    def named_quantities(self) -> list[str]:
        """Every name or wildcard that the cost, the sensors, the conditions and the commands refer to."""
        conditions = [*self.conditions("fail").items(), *self.conditions("success").items()]
        names = [name for key, term in self.cost_terms().items() for name in (key, term.target)]
        names += [name for key, sensor in (self.sensor_entries() or {}).items() for name in (key, sensor.minus)]
        names += [name for key, condition in conditions for name in (key, condition.near)]
        names += [command.follow for command in self.command_entries().values()]
        return [name for name in names if isinstance(name, str)]

    def plant_quantities(self) -> list[str]:
        return [
            name for name in self.named_quantities() if name.split(".")[0] not in OWN_NAMES and not name.isdecimal()
        ]

    def uses_language(self) -> bool:
        """Whether the task is more than the plant's own observation and action under a cost."""
        remembers = any(name.split(".")[0] in ("action_change", "last_action") for name in self.named_quantities())
        plain_action = ActionSettings(centre=self.action.centre, pd=self.action.pd)
        more = self.commands or self.clock or self.fail or self.success or self.eval_horizon or self.survival_bonus
        return bool(more or remembers or self.sensors is not None or self.history > 1 or self.action != plain_action)

    def resolved(self) -> Self:
        commands = {name: with_absolute_path(command) for name, command in self.command_entries().items()}
        sensors = self.sensor_entries()
        if sensors is not None and not sensors:
            raise UserError("env.sensors is empty, so the policy would sense nothing. Name a sensor, or leave it out.")
        return msgspec.structs.replace(
            super().resolved(),
            commands=plain_entries(commands),
            sensors=sensors and plain_entries(sensors),
            fail=plain_entries(self.conditions("fail")),
            success=plain_entries(self.conditions("success")),
        )

    def input_files(self) -> dict[str, Path]:
        paths = [Path(command.path) for command in self.command_entries().values() if command.path]
        return super().input_files() | {path.name: path for path in paths}


def with_absolute_path(command: CommandSettings) -> CommandSettings:
    if command.path is None:
        return command
    if not (path := Path(command.path).expanduser().resolve()).is_file():
        raise UserError(f"A command follows the path {path}, and there is no such file. Check env.commands.")
    return msgspec.structs.replace(command, path=str(path))
