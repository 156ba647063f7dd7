"""What the LQR expert needs of a model of the dynamics."""

import abc
from typing import NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import masked_mean


class Transitions(NamedTuple):
    inputs: Float[Array, "*batch state+action"]
    """The observation and the action, joined."""
    changes: Float[Array, "*batch state"]
    """The next observation less this one."""
    valid: Bool[Array, " *batch"]

    @classmethod
    def empty(cls, shape: tuple[int, ...], states: int, actions: int) -> "Transitions":
        return cls(jnp.zeros((*shape, states + actions)), jnp.zeros((*shape, states)), jnp.zeros(shape, bool))


class DynamicsModel(eqx.Module):
    @abc.abstractmethod
    def fit(self, episodes: Transitions, key: PRNGKeyArray) -> Self:
        """Learn from a new batch, whose axes are (episode, time)."""

    @abc.abstractmethod
    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        """The expected change of the observation."""

    @abc.abstractmethod
    def jacobians(
        self, inputs: Float[Array, "episode time state+action"]
    ) -> Float[Array, "episode time state state+action"]:
        """The derivative of `predict`."""


def prediction_error(model: DynamicsModel, episodes: Transitions) -> Float[Array, ""]:
    """The mean squared error as a share of each entry's variance: 1 is no better than predicting the mean."""
    units = Normalizer.identity(episodes.changes.shape[-1]).blend(episodes.changes, episodes.valid, 1.0)
    errors = (model.predict(episodes.inputs) - episodes.changes) / units.scale
    return masked_mean(jnp.mean(errors**2, -1), episodes.valid)
