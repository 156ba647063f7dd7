"""What the LQR expert needs of a model of the dynamics."""

import abc
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.rollouts import Rollouts
from dpi_cli.core.task import TaskSpec
from dpi_cli.errors import UserError
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import masked_mean


class Transitions(NamedTuple):
    inputs: Float[Array, "*batch state+action"]
    """The observation and the action, joined."""
    changes: Float[Array, "*batch state"]
    """The next observation less this one."""
    valid: Bool[Array, " *batch"]
    costs: Any = None
    """This and the rest are arrays over the batch where they are needed."""
    terminated: Any = None
    times: Any = None
    """Steps since the episode began."""

    @classmethod
    def empty(cls, shape: tuple[int, ...], spec: TaskSpec) -> Transitions:
        inputs = jnp.zeros((*shape, spec.observation_size + spec.action_size))
        return cls(inputs, jnp.zeros((*shape, spec.observation_size)), jnp.zeros(shape, bool))

    @classmethod
    def of(cls, batch: Rollouts, **optional: Float[Array, " *batch"] | Int[Array, " *batch"]) -> Transitions:
        inputs = jnp.concatenate([batch.observations, batch.actions], -1)
        return cls(inputs, batch.next_observations - batch.observations, batch.valid, **optional)

    @property
    def observations(self) -> Float[Array, "*batch state"]:
        return self.inputs[..., : self.changes.shape[-1]]

    @property
    def next_observations(self) -> Float[Array, "*batch state"]:
        return self.observations + self.changes

    @property
    def targets(self) -> Float[Array, "*batch target"]:
        """The changes, and then the cost if there is one."""
        return self.changes if self.costs is None else jnp.concatenate([self.changes, self.costs[..., None]], -1)


class DynamicsModel(eqx.Module):
    """A pytree of arrays with fixed shapes, which is checkpointed. Its methods run under `jax.jit`."""

    @classmethod
    @abc.abstractmethod
    def create(cls, settings: Any, spec: TaskSpec, episodes: int, key: PRNGKeyArray) -> Self:
        """An untrained model, for batches of this many episodes."""

    @abc.abstractmethod
    def fit(self, settings: Any, episodes: Transitions, key: PRNGKeyArray) -> Self:
        """Learn from a new batch, whose axes are (episode, time)."""

    @abc.abstractmethod
    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        """The expected change of the observation. Each step's is differentiable, and reads only that step's inputs."""

    @classmethod
    def require_memory(cls, settings: Any, spec: TaskSpec, episodes: int, variants: int) -> None:
        """Refuse sizes that cannot fit, before anything is allocated."""


def prediction_error(model: DynamicsModel, episodes: Transitions) -> Float[Array, ""]:
    """The mean squared error as a share of each entry's variance: 1 is no better than predicting the mean."""
    scale = Normalizer.identity(episodes.changes.shape[-1]).blend(episodes.changes, episodes.valid, 1.0).scale
    predicted, name = model.predict(episodes.inputs), type(model).__name__
    if predicted.shape != episodes.changes.shape:
        raise UserError(f"{name}.predict gave the shape {predicted.shape}. It must give {episodes.changes.shape}.")
    return masked_mean(jnp.mean(((predicted - episodes.changes) / scale) ** 2, -1), episodes.valid)
