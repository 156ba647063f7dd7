"""The launcher that `dpi train -m` gives to Hydra's sweeper. Hydra takes launchers only from this package."""

from collections.abc import Callable, Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig


class Handover(Launcher):
    """Hands each whole batch to the task function, which checks its jobs before the user's launcher gets any."""

    def setup(self, *, hydra_context: HydraContext, task_function: Callable[..., Any], config: DictConfig) -> None:
        self._launch = task_function

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        return self._launch(job_overrides, initial_job_idx)
