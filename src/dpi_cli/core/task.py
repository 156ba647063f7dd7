"""What algorithms and the training loop know of an environment."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, Self

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray

from dpi_cli.core.cost import Cost
from dpi_cli.core.policy import Policy
from dpi_cli.core.rollouts import Plan, Rollouts
from dpi_cli.core.structure import Structure
from dpi_cli.errors import UserError
from dpi_cli.numerics.arrays import AnyArray

Variant = Mapping[str, float]
"""Factors on a task's physical parameters, by name. The empty variant is the nominal system."""

NOMINAL: tuple[Variant, ...] = ({},)

Cursor = Any
"""Arrays that say where a collector's lanes stand between batches. They are checkpointed."""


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


class Collector(Protocol):
    def start(self, key: PRNGKeyArray) -> Cursor: ...

    def collect(self, policy: Policy, cursor: Cursor, key: PRNGKeyArray) -> tuple[Cursor, Rollouts]: ...


class Task(eqx.Module):
    spec: TaskSpec

    @abc.abstractmethod
    def collector(self, plan: Plan, variants: Sequence[Variant] = NOMINAL) -> Collector: ...

    def parameter_names(self) -> tuple[str, ...]:
        """The physical parameters that a variant may scale."""
        return ()

    def readouts(self, observations: Float[np.ndarray, "step state"]) -> dict[str, float]:
        """Figures such as speed that tell real success from a falling cost, over an evaluation's steps."""
        return {}

    def simulator_readouts(self, collector: Collector) -> dict[str, float]:
        """Figures that only the simulators know, of the episodes that `collector` has just run."""
        return {}

    def episode_readouts(self, episodes: Rollouts) -> dict[str, float]:
        """Metrics that need whole episodes, such as a success rate."""
        return {}

    def unsuccessful(self, episodes: Rollouts) -> Bool[np.ndarray, "variant env"] | None:
        """Which episodes fell or missed their goal, if the task has a criterion of its own."""
        return None

    def metric_directions(self) -> dict[str, Literal["higher", "lower"]]:
        """Which way is better, for each of the readouts."""
        return {}

    def for_evaluation(self) -> Self:
        """The task on which policies are scored. Its episodes may be longer than those of training."""
        return self

    def exact_metrics(self, policy: Policy) -> dict[str, float] | None:
        """`cost` and any other figures, if they can be computed without running episodes."""
        return None
