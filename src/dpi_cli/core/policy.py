"""What a collector needs of whatever chooses the actions."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.numerics.arrays import AnyArray


class Policy(eqx.Module):
    """`act` is written once for NumPy and JAX arrays: a jitted call would cost more than a simulator's step."""

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        """All the randomness that `act` uses, drawn ahead for a whole batch. A deterministic policy draws none."""
        return jnp.zeros((*shape, 0))

    @abc.abstractmethod
    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch latent"], Float[AnyArray, "*batch action"]]:
        """The latent draw, and the action that it becomes in the environment's units. `time` counts from the reset."""
