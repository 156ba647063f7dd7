"""Settings of `env=dmc`."""

from typing import Annotated, ClassVar, Self

import msgspec
from msgspec import Meta

from dpi_cli.settings.base import EnvSettings, about

EPISODE_STEPS = 1000
"""The suite's episodes, in simulator steps (Tassa et al. 2018)."""


class DmcSettings(EnvSettings, frozen=True, kw_only=True):
    """A task of the DeepMind Control Suite, from states. It needs the `dmc` extra."""

    builder: ClassVar[str] = "dpi_cli.tasks.dmc.task:DmcTask"

    task: Annotated[str, about("The domain and the task, such as `walker-run` or `finger-turn-easy`.")]
    action_repeat: Annotated[
        int, Meta(ge=1, le=EPISODE_STEPS), about("Simulator steps for each action. `steps` counts actions.")
    ] = 2

    def resolved(self) -> Self:
        return msgspec.structs.replace(self, task=usual_name(self.task))

    def label(self) -> str:
        return self.task


def usual_name(task: str) -> str:
    """As published results spell it."""
    return task.lower().replace("_", "-").removeprefix("ball-in-")
