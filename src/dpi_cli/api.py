"""The Python API: start a run, and load a run's policy. Nothing else in the package is promised to stay as it is."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from dpi_cli.errors import UserError
from dpi_cli.runtime import configure_jax

__all__ = ["Policy", "Run", "UserError", "load_policy", "train"]

_logger = logging.getLogger("dpi")


@dataclasses.dataclass(frozen=True)
class Policy:
    """Call it on one observation or a batch. It gives actions in the environment's own units and limits."""

    observation_names: tuple[str, ...]
    control_period: float | None
    """In seconds."""
    is_best: bool
    """Whether it is the run's best policy, or its last."""
    iteration: int
    _controller: Any = dataclasses.field(repr=False)

    def __call__(self, observation: ArrayLike) -> Float[np.ndarray, "*batch action"]:
        values, size = np.asarray(observation, np.float32), len(self.observation_names)
        if values.shape[-1:] != (size,):
            raise UserError(f"The policy takes {size} numbers in an observation, not an array of shape {values.shape}.")
        action = self._controller(values)
        return action[..., 0].astype(int)[()] if self._controller.action_transform.squash == "argmax" else action


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    summary: dict[str, Any] = dataclasses.field(repr=False)
    """What `summary.json` holds."""
    metrics: list[dict[str, Any]] = dataclasses.field(repr=False)
    """The rows of `metrics.jsonl`."""


def load_policy(run: str | Path | Run, best: bool | None = None) -> Policy:
    """A run's last policy, unless it is clearly worse than its best. `best=True` or `False` chooses.

    This builds no environment and runs no code that the run names.
    """
    configure_jax()
    from dpi_cli.analysis.opened_run import open_policy
    from dpi_cli.policies.controller import Controller
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(run.path if isinstance(run, Run) else run)
    saved, choice = open_policy(directory, best, _logger.warning)
    _logger.log(logging.WARNING if best is None and choice.best else logging.INFO, choice.describe(saved.iteration))
    if not isinstance(saved.policy, Controller):
        raise UserError("This run's policy is a table over states. Read it from policy.safetensors.")
    return Policy(saved.observation_names, saved.control_period, choice.best, saved.iteration, saved.policy)


def train(*settings: str, config_dir: str | Path | None = None, **more: object) -> Run:
    """`dpi train`, without its output: `train("algo.noise=0.3", env="hopper", steps=10_000)`."""
    configure_jax()
    from dpi_cli.cli.catalogue import config_directories
    from dpi_cli.cli.compose import Composer
    from dpi_cli.cli.overrides import split_overrides
    from dpi_cli.runs import loop

    directories = config_directories(None if config_dir is None else str(config_dir))
    words = [*settings, *(f"{key}={value}" for key, value in more.items() if value is not None)]
    outcome = loop.train(Composer(directories).settings(split_overrides(words, directories)))
    return Run(outcome.run.path, outcome.summary, outcome.run.rows())
