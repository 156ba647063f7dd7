"""Settings of `env=logs`."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

import msgspec

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.settings.base import Horizon, Number, Positive, Settings, about
from dpi_cli.settings.known_cost import CostedSettings
from dpi_cli.settings.named_entries import Entries, parse_entries, plain_entries
from dpi_cli.tasks.language.settings import CommandSettings, with_absolute_path

SUFFIXES = (".csv", ".tsv")
MOST_OBSERVATIONS, MOST_ACTIONS, MOST_FILES = 30, 12, 2000


class DriveSettings(Settings, frozen=True, kw_only=True):
    rate: Annotated[
        Positive | dict[str, Positive] | None, about("The most that an action may change in a second, or by name.")
    ] = None
    centre: Annotated[
        Number | dict[str, Number] | None,
        about("The action before the first step and on a sensor's fault. Unset: the nearest to zero."),
    ] = None


class PlantSettings(CostedSettings, frozen=True, kw_only=True):
    """What is measured and driven, and what is wanted of it."""

    observations: Annotated[tuple[str, ...], about("The columns that are measured.")]
    angles: Annotated[tuple[str, ...], about("The observations in radians that wrap.")] = ()
    actions: Annotated[dict[str, tuple[Number, Number]], about("`{column: [low, high]}` for each input.")]
    action: DriveSettings = DriveSettings()
    commands: Annotated[
        Entries, about("`{name: {range: | path: , every: }}`, such as set points. They need not be in the log.")
    ] = msgspec.field(default_factory=dict)
    limits: Annotated[
        dict[str, tuple[Number | None, Number | None]], about("`{observation: [low, high]}` to stay within.")
    ] = msgspec.field(default_factory=dict)
    integral: Annotated[
        tuple[str, ...] | None,
        about("The observations that integral action holds. Unset: those with a target, if actions are as many."),
    ] = None
    control_period: Annotated[Positive | None, about("Seconds from row to row. Unset: from `time`.")] = None
    horizon: Annotated[Horizon | None, about("Steps in a predicted episode. Unset: from the plant's speed.")] = None

    def command_entries(self) -> dict[str, CommandSettings]:
        return parse_entries(self.commands, CommandSettings, "env.commands")

    def check_names(self) -> None:
        names = [*self.observations, *self.actions]
        if not (0 < len(self.observations) <= MOST_OBSERVATIONS and 0 < len(self.actions) <= MOST_ACTIONS):
            raise UserError(
                f"There are {len(self.observations)} observations and {len(self.actions)} actions. "
                f"Give 1 to {MOST_OBSERVATIONS} observations and 1 to {MOST_ACTIONS} actions."
            )
        for name in {name for name in names if names.count(name) > 1}:
            raise UserError(f"'{name}' is named twice in env.observations and env.actions. Name it once.")
        for name in {*self.angles, *self.limits, *(self.integral or ())} - {*self.observations}:
            raise unknown_name("observation", name, self.observations)
        for name in {*self.limits, *(self.integral or ())} & {*self.angles}:
            raise UserError(f"'{name}' wraps, so it has no limits or integral. Take it out of env.angles.")
        for name, (low, high) in (self.actions | self.limits).items():
            if low is not None and high is not None and low >= high:
                raise UserError(f"The limits of {name} are [{low:g}, {high:g}]. Put the lower one first.")
        for name in [name for name, command in self.command_entries().items() if command.follow]:
            raise UserError(f"The command {name} follows a quantity. Name that quantity as the target in env.cost.")


class LogsSettings(PlantSettings, frozen=True, kw_only=True):
    """A plant that is known only from CSV files. A model is fitted to them, and the policy learns in that."""

    builder: ClassVar[str] = "dpi_cli.tasks.logs.task:build_task"

    path: Annotated[str, about("A CSV file, or a folder of them. One file is one trial.")]
    time: Annotated[str | None, about("The column of times. Unset: the rows are `control_period` apart.")] = None
    reward: Annotated[str | None, about("A column of rewards to learn, in place of `cost`.")] = None

    def resolved(self) -> Self:
        self.check_names()
        if self.time is None and self.control_period is None:
            raise UserError("env=logs needs the rows' times. Name their column in env.time, or set env.control_period.")
        commands = {name: with_absolute_path(command) for name, command in self.command_entries().items()}
        path = str(Path(self.path).expanduser().resolve())
        return msgspec.structs.replace(super().resolved(), path=path, inputs={}, commands=plain_entries(commands))

    def require_trainable(self) -> None:
        if self.reward is None:
            super().require_trainable()

    def files(self) -> list[Path]:
        """A stored run keeps to the files that it was trained on, until its settings are resolved again."""
        if (path := Path(self.path)).is_file():
            return [path]
        if pinned := [path / Path(key).name for key in self.inputs if key.startswith("path/")]:
            for file in [file for file in pinned if not file.is_file()]:
                raise UserError(f"{file} is part of this run's log, and is missing. Put it back.")
            return sorted(pinned)
        if not path.is_dir():
            raise UserError(f"env.path is {path}, and there is no such file or folder. Check the path.")
        if not 0 < len(files := log_files(path)) <= MOST_FILES:
            raise UserError(f"{path} holds {len(files):,} CSV files. Put 1 to {MOST_FILES:,} there.")
        return files

    def input_files(self) -> dict[str, Path]:
        paths = [Path(command.path) for command in self.command_entries().values() if command.path]
        logs = {f"path/{file.name}": file for file in self.files()}
        return super().input_files() | {path.name: path for path in paths} | logs

    def own_check(self) -> str:
        return "dpi_cli.tasks.logs.review:check_logs"

    def label(self) -> str:
        return Path(self.path).name if self.name == "logs" else self.name


def log_files(folder: Path) -> list[Path]:
    """Without hidden files, or the locks that spreadsheets leave."""
    return sorted(path for path in folder.glob("[!.~]*") if path.suffix.lower() in SUFFIXES and path.is_file())
