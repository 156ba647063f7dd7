"""The base of tasks that change one thing about another task."""

from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import Collector, Task


class TaskWrapper(Task):
    """It leaves all but collecting to `task`."""

    task: Task

    def close(self) -> None:
        self.task.close()

    def is_deterministic(self) -> bool:
        return self.task.is_deterministic()

    def describe(self) -> dict[str, str]:
        return self.task.describe()

    def findings(self) -> list[str]:
        return self.task.findings()

    def faults(self) -> list[str]:
        return self.task.faults()

    def parameter_names(self) -> tuple[str, ...]:
        return self.task.parameter_names()

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        return self.task.readouts(observations)

    def simulator_readouts(self, collector: Collector) -> dict[str, float]:
        return self.task.simulator_readouts(collector)

    def episode_readouts(self, episodes: Rollouts) -> dict[str, float]:
        return self.task.episode_readouts(episodes)

    def unsuccessful(
        self, episodes: Rollouts, collector: Collector | None = None
    ) -> Bool[np.ndarray, "variant env"] | None:
        return self.task.unsuccessful(episodes, collector)

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        return self.task.metric_directions()
