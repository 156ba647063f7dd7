"""Commands and goals, which change between episodes and within them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dpi_cli.errors import UserError
from dpi_cli.tasks.language.settings import CommandSettings
from dpi_cli.tasks.names import AXES, Names

MOST_PATH_STEPS = 10_000_000


class Command(NamedTuple):
    name: str
    names: tuple[str, ...]
    """Of its entries, each beginning with `command.`."""
    low: Float[np.ndarray, " entry"]
    high: Float[np.ndarray, " entry"]
    zero_share: float = 0.0
    period: int | None = None
    """Steps between draws."""
    path: Float[np.ndarray, "time entry"] | None = None
    followed: list[int] | None = None
    """The measurements that it copies."""

    def draw(self, generator: np.random.Generator) -> Float[np.ndarray, " entry"]:
        drawn = self.low + (self.high - self.low) * generator.random(len(self.names))
        return drawn * (generator.random() >= self.zero_share)


def build_commands(settings: Mapping[str, CommandSettings], measured: Names, period: float | None) -> list[Command]:
    return [_command(name, command, measured, period) for name, command in settings.items()]


def _command(name: str, settings: CommandSettings, measured: Names, period: float | None) -> Command:
    if (settings.every or settings.path) and period is None:
        raise UserError(
            f"The command {name} changes with time, and the control period is unknown. Set env.control_period."
        )
    if settings.follow:
        followed = measured.indices([settings.follow], "quantity to follow")
        origin = np.zeros(len(followed))
        return Command(name, _entry_names(name, len(followed)), origin, origin, followed=followed)
    if settings.path:
        path = _read_path(Path(settings.path), name, period or 1)
        return Command(name, _entry_names(name, path.shape[1]), path.min(0), path.max(0), path=path)
    low, high = np.sort(np.reshape(settings.range or settings.box or (), (2, -1)), 0)
    steps = max(round(settings.every / (period or 1)), 1) if settings.every else None
    return Command(name, _entry_names(name, len(low)), low, high, settings.zero, steps)


def _entry_names(name: str, size: int) -> tuple[str, ...]:
    parts = [""] if size == 1 else [f".{part}" for part in (AXES[:size] if size < 4 else range(size))]
    return tuple(f"command.{name}{part}" for part in parts)


def _read_path(path: Path, name: str, period: float) -> Float[np.ndarray, "time entry"]:
    """The waypoints, interpolated at each control step."""
    from dpi_cli.tables import read_table

    table = read_table(path, ["time", name, *AXES])
    columns = [own] if (own := table.find(name)) else [axis for axis in AXES if table.find(axis)]
    if not columns or not (time := table.find("time", "t", "seconds")):
        raise UserError(f"{path} is no path for the command {name}. Give it the columns time and {name}, or x, y, z.")
    times = table.seconds(time, required=True)
    for index in np.flatnonzero(np.diff(times) <= 0):
        raise table.error(index + 1, "is no later than the row before. Sort the rows by time.")
    if (duration := times[-1] - times[0]) / period > MOST_PATH_STEPS:
        raise UserError(f"{path} lasts over {MOST_PATH_STEPS:,} control steps. Check the unit of its time column.")
    steps = times[0] + period * np.arange(round(duration / period) + 1)
    return np.stack([np.interp(steps, times, table.numbers(column, required=True)) for column in columns], -1)


class CommandSchedule:
    """The commands of one episode. A path holds its last point."""

    def __init__(self, commands: list[Command], generator: np.random.Generator, horizon: int, training: bool) -> None:
        self._commands, self._generator, self._horizon = commands, generator, horizon
        self._values = [command.draw(generator) for command in commands]
        # Training starts anywhere along a path that is longer than its episodes, so that it meets all of it.
        lengths = [len(command.path) for command in commands if command.path is not None]
        self._path_start = generator.integers(max(max(lengths, default=0) - horizon, 0) + 1) if training else 0

    def at(self, time: int, measurements: Float[np.ndarray, " measured"]) -> list[Float[np.ndarray, " entry"]]:
        """Call it once for each step, in order."""
        for index, command in enumerate(self._commands):
            if command.followed is not None:
                self._values[index] = measurements[command.followed]
            elif command.path is not None:
                self._values[index] = command.path[min(self._path_start + time, len(command.path) - 1)]
            elif command.period and time % command.period == 0 and 0 < time <= self._horizon - command.period // 2:
                self._values[index] = command.draw(self._generator)
        return self._values
