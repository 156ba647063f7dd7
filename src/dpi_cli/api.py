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
    action_names: tuple[str, ...]
    control_period: float | None
    """In seconds."""
    is_best: bool
    """Whether it is the run's best policy, or its last."""
    iteration: int
    _runner: Any = dataclasses.field(repr=False)

    def __call__(self, observation: ArrayLike) -> Float[np.ndarray, "*batch action"]:
        return self._runner(observation)

    def reset(self) -> None:
        """Call it before each episode, for a controller that remembers earlier steps."""
        self._runner.reset()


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
    from dpi_cli.policies.deployment import Deployment, Runner
    from dpi_cli.runs.directory import RunDirectory

    directory = RunDirectory.open(run.path if isinstance(run, Run) else run)
    saved, choice = open_policy(directory, best, _logger.warning)
    _logger.log(logging.WARNING if best is None and choice.best else logging.INFO, choice.describe(saved.iteration))
    deployment = Deployment.of(saved)
    names = deployment.input_names, deployment.output_names
    return Policy(*names, saved.control_period, choice.best, saved.iteration, Runner(deployment))


def train(*settings: str, config_dir: str | Path | None = None, **more: object) -> Run:
    """`dpi train`, without its output: `train("algo.noise=0.3", env="hopper", steps=10_000)`."""
    configure_jax()
    import jax

    from dpi_cli.cli.compose import run_settings
    from dpi_cli.runs import loop
    from dpi_cli.runs.placement import placed
    from dpi_cli.settings import user_code

    words = [*settings, *(f"{key}={value}" for key, value in more.items() if value is not None)]
    with user_code.own_precision():
        pass  # leaving it notes the caller's 64-bit mode, and switches that off for training
    try:
        outcome = loop.train(placed(run_settings(words, config_dir)))
    finally:
        jax.config.update("jax_enable_x64", user_code.chose_x64())
    return Run(outcome.run.path, outcome.summary, outcome.run.rows())
