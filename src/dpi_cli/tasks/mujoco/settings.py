"""Settings of `env=mjcf`."""

import pkgutil
from pathlib import Path
from typing import Annotated, ClassVar, Self

import msgspec

from dpi_cli.settings.base import Horizon, NonNegative, Positive, about
from dpi_cli.settings.known_cost import CostedSettings


def model_files(path: Path) -> dict[str, Path]:
    """A MuJoCo model's file, includes and assets."""
    return pkgutil.resolve_name("dpi_cli.tasks.mujoco.files:model_files")(path)


class MjcfSettings(CostedSettings, frozen=True, kw_only=True):
    """Your own MuJoCo model, under a known cost, with a fixed horizon and no termination."""

    builder: ClassVar[str] = "dpi_cli.tasks.mujoco.task:MjcfTask"

    path: Annotated[str, about("The MJCF file.")]
    keyframe: Annotated[str | None, about("The keyframe that episodes start from. Unset: the model's own pose.")] = None
    control_period: Annotated[
        Positive | None, about("Seconds between actions, a multiple of the timestep. Unset: the nearest to 0.02.")
    ] = None
    horizon: Annotated[Horizon, about("Steps in an episode.")] = 100
    position_noise: Annotated[NonNegative, about("Each joint starts up to this far off, in metres or radians.")] = 0.01
    velocity_noise: Annotated[NonNegative, about("Each joint starts up to this much faster or slower.")] = 0.01
    observe: Annotated[
        tuple[str, ...], about("Body, site or sensor quantities to observe, beyond the state and the cost's.")
    ] = ()
    hide: Annotated[tuple[str, ...], about("Entries to leave out, such as a walker's distance along the floor.")] = ()

    def resolved(self) -> Self:
        path = Path(self.path).expanduser().absolute()
        return msgspec.structs.replace(super().resolved(), path=str(path.parent.resolve() / path.name))

    def input_files(self) -> dict[str, Path]:
        return super().input_files() | model_files(Path(self.path))

    def default_algorithm(self) -> str:
        return "aggrevated_ilqg"

    def label(self) -> str:
        return Path(self.path).stem
