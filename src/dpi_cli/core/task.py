"""What algorithms and the training loop know of an environment."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from dpi_cli.core.cost import Cost
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.structure import Structure
from dpi_cli.errors import UserError, unknown_name
from dpi_cli.numerics.arrays import AnyArray

Variant = Mapping[str, float]
"""Factors on a task's physical parameters, by name. The empty variant is the nominal system."""

NOMINAL: tuple[Variant, ...] = ({},)

Cursor = Any
"""Arrays that say where a collector's parallel environments stand between batches. They are checkpointed."""


class TaskSpec(eqx.Module):
    observation_names: tuple[str, ...] = eqx.field(static=True)
    action_low: Float[AnyArray, " action"]
    action_high: Float[AnyArray, " action"]
    horizon: int = eqx.field(static=True)
    control_period: float | None = eqx.field(static=True, default=None)
    cost: Cost | None = None
    """The cost, if its form is known."""
    choices: int | None = eqx.field(static=True, default=None)
    """For discrete actions, how many there are. The action is then one whole number from `action_low` up."""
    has_reward: bool = eqx.field(static=True, default=False)
    """The cost is a negated reward, so returns are reported too."""
    structure: Structure | None = None
    """Without one, the policy senses the whole observation and a model learns all of it."""
    observation_origin: tuple[float, ...] | None = eqx.field(static=True, default=None)
    """Already subtracted from the observations, in float64, where float32 would flatten them."""
    action_names: tuple[str, ...] | None = eqx.field(static=True, default=None)
    action_centre: Float[AnyArray, " action"] | None = None
    """The action of an untrained policy, such as a hover's trim. Unset: the middle of the range."""
    action_repeat: int = eqx.field(static=True, default=1)
    """How many of the environment's own steps one step takes."""

    @property
    def sensed_size(self) -> int:
        """How many of the observation's first entries the policy may read."""
        return self.structure.sensed if self.structure else self.observation_size

    @property
    def observation_size(self) -> int:
        return len(self.observation_names)

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    def require_continuous(self, algorithm: str) -> None:
        if self.choices is not None:
            raise UserError(
                f"{algorithm} needs continuous actions, and this environment's are discrete. Use algo=trpo_gae."
            )

    def require_observations(self, setting: str, names: Iterable[str]) -> None:
        for name in {*names} - {*self.observation_names}:
            raise unknown_name(f"{setting} observation", name, self.observation_names)


class Collector(Protocol):
    def start(self, key: PRNGKeyArray) -> Cursor: ...

    def collect(self, policy: Policy, cursor: Cursor, key: PRNGKeyArray) -> tuple[Cursor, Rollouts]: ...

    def failures(self) -> list[str]:
        """Why episodes of the last batch failed, where that is known: a sentence or two for each distinct cause."""
        ...


class Task(eqx.Module):
    """Only `collector` is required. Leaving a `with` block closes the task."""

    spec: TaskSpec

    @abc.abstractmethod
    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> Collector: ...

    def close(self) -> None:
        """Close every environment that the task has opened. It may be called again, and the task may be used again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def is_deterministic(self) -> bool:
        """Whether a seed and the actions decide an episode, so that a run can be repeated or continued exactly."""
        return True

    def logged_steps(self) -> int | None:
        """If its episodes are only predictions of a model, the steps of the log that the model was fitted to."""
        return None

    def describe(self) -> dict[str, str]:
        """Facts for `dpi check` to print, by heading. One replaces a fact of its own under the same heading."""
        return {}

    def findings(self) -> list[str]:
        """What building the task found out and acted on. `dpi train` and `dpi check` print these lines."""
        return []

    def faults(self) -> list[str]:
        """Faults of the task for `dpi check` to report, each with its remedy."""
        return []

    def parameter_names(self) -> tuple[str, ...]:
        """The physical parameters that a variant may scale."""
        return ()

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        """Metrics such as speed that tell real success from a falling cost, over an evaluation's steps."""
        return {}

    def simulator_readouts(self, collector: Collector) -> dict[str, float]:
        """Metrics that only the simulators know, of the episodes that `collector` has just run."""
        return {}

    def episode_readouts(self, episodes: Rollouts) -> dict[str, float]:
        """Metrics that need whole episodes, such as a success rate."""
        return {}

    def unsuccessful(
        self, episodes: Rollouts, collector: Collector | None = None
    ) -> Bool[np.ndarray, "variant env"] | None:
        """Which of the episodes that `collector` has just run fell or missed their goal, if the task can tell."""
        return None

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        """Which way is better, for each of the readouts."""
        return {}

    def for_evaluation(self) -> Self:
        """The task on which policies are scored. Its episodes may be longer than those of training."""
        return self

    def exact_metrics(self, policy: Policy) -> dict[str, float] | None:
        """`cost` and any other metrics, if they can be computed without running episodes."""
        return None
