"""The deployable policy: normalise, run a network, squash and scale."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.core.task import TaskSpec
from dpi_cli.networks.mlp import Activation, Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import AnyArray

Squash = Literal["tanh", "clip", "argmax"]

MOST_INITIAL_SHARE = 0.95
"""Of the half range. Nearer a limit, tanh passes too little gradient."""


class ActionTransform(eqx.Module):
    """From a latent to an action inside the environment's limits."""

    low: Float[Array, " action"]
    high: Float[Array, " action"]
    centre: Float[Array, " action"]
    half_range: Float[Array, " action"]
    squash: Squash = eqx.field(static=True)
    """`tanh` leaves an entry without two finite limits unsquashed. `argmax` picks a discrete action."""

    @classmethod
    def for_task(cls, spec: TaskSpec, squash: Squash) -> Self:
        low, high = jnp.asarray(spec.action_low), jnp.asarray(spec.action_high)
        bounded = jnp.isfinite(high - low)
        centre = jnp.where(bounded, (high + low) / 2, jnp.clip(0.0, low, high))
        half_range = jnp.where(bounded & (high > low), (high - low) / 2, 1)
        return cls(low, high, centre, half_range, "argmax" if spec.choices else squash)

    def __call__(self, latent: Float[AnyArray, "*batch latent"]) -> Float[Array, "*batch action"]:
        arrays: Any = latent.__array_namespace__()
        if self.squash == "argmax":
            return self.low + arrays.argmax(latent, axis=-1, keepdims=True).astype(self.low.dtype)
        if self.squash == "tanh":
            latent = arrays.where(arrays.isfinite(self.high - self.low), arrays.tanh(latent), latent)
        return arrays.minimum(arrays.maximum(self.centre + self.half_range * latent, self.low), self.high)


class Controller(Policy):
    normalizer: Normalizer
    network: Mlp
    action_transform: ActionTransform

    @classmethod
    def random(
        cls,
        spec: TaskSpec,
        hidden: Sequence[int],
        squash: Squash,
        key: PRNGKeyArray,
        activation: Activation = "tanh",
        orthogonal: bool = False,
    ) -> Self:
        """A controller that starts at the task's neutral action, and reads only the sensed entries."""
        sizes, transform = (
            [spec.sensed_size, *hidden, spec.choices or spec.action_size],
            ActionTransform.for_task(spec, squash),
        )
        network = Mlp.random(sizes, activation, key, orthogonal=orthogonal)
        if spec.action_centre is not None and not spec.choices:
            latent = (spec.action_centre - transform.centre) / transform.half_range
            squashed = (squash == "tanh") & jnp.isfinite(transform.high - transform.low)
            latent = jnp.where(squashed, jnp.arctanh(jnp.clip(latent, -MOST_INITIAL_SHARE, MOST_INITIAL_SHARE)), latent)
            network = dataclasses.replace(network, biases=(*network.biases[:-1], latent))
        return cls(Normalizer.identity(spec.observation_size), network, transform)

    def latent(self, observation: Float[AnyArray, "*batch state"]) -> Float[Array, "*batch latent"]:
        return self.network(self.normalizer(observation))

    def __call__(self, observation: Float[AnyArray, "*batch state"]) -> Float[Array, "*batch action"]:
        return self.action_transform(self.latent(observation))

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch latent"], Float[AnyArray, "*batch action"]]:
        latent = self.network(self.normalizer(observation))
        return latent, self.action_transform(latent)
