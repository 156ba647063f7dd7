"""Settings of `env=walk`, `reach`, `lift` and `fly`. Each resolves to plain `mjcf` settings."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dpi_cli.settings.base import Fraction, Positive, about
from dpi_cli.settings.named_entries import flat_entries
from dpi_cli.settings.validation import parse
from dpi_cli.settings.yaml_files import read_yaml
from dpi_cli.tasks.mujoco.settings import MJCF_SCHEMA, MjcfSettings, dotted

UNSET = (None, "*", (), [])
COMMAND_SOURCES = {"range", "box", "follow", "path"}

Base = Annotated[str | None, about("The robot's base, as `body.NAME`. Unset: the free body with the most actuators.")]
Tip = Annotated[str | None, about("`site.NAME` or `body.NAME`. Unset: the end of the longest chain of joints.")]


class ReadySettings(MjcfSettings, frozen=True, kw_only=True):
    def written_task(self) -> dict[str, Any]:
        """Settings of the language, from the model. Whatever the user has set outranks them."""
        raise NotImplementedError

    def resolved(self) -> Any:
        given = msgspec.to_builtins(self)
        values = {name: given[name] for name in MjcfSettings.__struct_fields__}
        if isinstance(self.cost, str) and (path := Path(self.cost).expanduser()).is_file():
            values["cost"] = read_yaml(path)
        for name, written in self.written_task().items():
            values[name] = _merged(name, written, values[name])
        return parse(values | {"schema": MJCF_SCHEMA}, MjcfSettings, "env").resolved()


def _merged(name: str, written: Any, given: Any) -> Any:
    """One setting. Those that are keyed by name merge entry by entry, and the user's `false` removes one."""
    if given in UNSET:
        return written
    if name == "budget_factor":
        return written * given
    if name == "hide":
        return [*written, *given]
    if not isinstance(given, dict) or not isinstance(written, dict):
        return given
    if name in ("action", "pd"):
        return given | {key: _merged(key, value, given[key] or None) for key, value in written.items()}
    if name in ("cost", "sensors", "commands", "fail", "success"):
        entries = flat_entries(given, f"env.{name}")
        return written | {key: _entry(written.get(key, {}), fields) for key, fields in entries.items()}
    return written | dotted(given)


def _entry(written: dict[str, Any], given: dict[str, Any] | Literal[False]) -> dict[str, Any] | Literal[False]:
    """A command that is given another kind of source, such as a path, keeps nothing of the one that was written."""
    if given is False or COMMAND_SOURCES & (given.keys() - written.keys()):
        return given
    return written | given


class WalkSettings(ReadySettings, frozen=True, kw_only=True):
    """A legged robot follows `command.forward`, `command.sideways` and `command.turn`."""

    base: Base = None
    feet: Annotated[
        tuple[str, ...], about("As `geom.NAME`, `site.NAME` or `body.NAME`. Unset: the limbs' ends near the floor.")
    ] = ()
    gait: Annotated[
        tuple[Fraction, ...], about("Each foot's phase in the cycle. Unset: neighbouring feet step in turn.")
    ] = ()
    foot_lift: Annotated[Positive | None, about("Metres. Unset: by the height of the base.")] = None

    def written_task(self) -> dict[str, Any]:
        from dpi_cli.tasks.robots.walk import write_walk  # MuJoCo loads only when a model is read

        return write_walk(self)


class ReachSettings(ReadySettings, frozen=True, kw_only=True):
    """An arm brings its tip to `command.goal` and holds it there."""

    tip: Tip = None

    def written_task(self) -> dict[str, Any]:
        from dpi_cli.tasks.robots.arm import write_reach

        return write_reach(self)


class LiftSettings(ReadySettings, frozen=True, kw_only=True):
    """An arm with a gripper picks up an object and brings it to `command.goal`."""

    tip: Tip = None
    object: Annotated[str | None, about("As `body.NAME`. Unset: the model's only free body.")] = None

    def written_task(self) -> dict[str, Any]:
        from dpi_cli.tasks.robots.arm import write_lift

        return write_lift(self)


class FlySettings(ReadySettings, frozen=True, kw_only=True):
    """A multirotor flies to `command.goal` and hovers there."""

    base: Base = None

    def written_task(self) -> dict[str, Any]:
        from dpi_cli.tasks.robots.fly import write_fly

        return write_fly(self)
