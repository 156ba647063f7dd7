"""Settings of `env=gym`."""

from typing import Annotated, Any, ClassVar

import msgspec

from dpi_cli.settings.base import EnvSettings, Horizon, Positive, Settings, about


class WrapperSettings(Settings, frozen=True, kw_only=True):
    name: str
    kwargs: dict[str, Any] = msgspec.field(default_factory=dict)


class GymSettings(EnvSettings, frozen=True, kw_only=True):
    """Any Gymnasium environment, with its own reward, termination and time limit."""

    builder: ClassVar[str] = "dpi_cli.tasks.gym:GymTask"

    id: Annotated[str, about("A Gymnasium id, or `module:id`.")]
    kwargs: Annotated[dict[str, Any], about("Passed to `gymnasium.make`.")] = msgspec.field(default_factory=dict)
    wrappers: Annotated[
        tuple[str | WrapperSettings, ...],
        about("Innermost first. Each is a name in `gymnasium.wrappers`, `module:name`, or `{name: ..., kwargs: ...}`."),
    ] = ()
    horizon: Annotated[Horizon | None, about("Time limit. Unset: the environment's own, or 1000 if it has none.")] = (
        None
    )
    control_period: Annotated[
        Positive | None, about("Seconds a step, for videos and exports. Unset: the environment's `dt`, if any.")
    ] = None

    def default_algorithm(self) -> str:
        return "trpo_gae"

    def label(self) -> str:
        return self.id
