"""A critic that is fitted to the cost-to-go and to its gradient, since the gradient is what steers the policy."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dpi_cli.networks.critic import Critic
from dpi_cli.networks.mlp import Mlp, activate
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import Soap
from dpi_cli.networks.train_state import follow_inputs
from dpi_cli.numerics.arrays import TINY, AnyArray, limit_norms

WEIGHT_DECAY = 0.02
MOMENTUM = 0.8
STATISTICS_RATE = 0.3
SLOPE_ERROR_LIMIT = 3.0
"""No state's error in the gradient may exceed this many times the mean."""
STEEPNESS = 6.0
"""No target gradient's norm, in the critic's units, may exceed this over their mean norm.

Where an unstable system is past saving, every pass backwards multiplies the critic's own gradient, without end.
The limit tightens as that begins. A fixed one, tight enough to stop it, would hide the risk of falling from a walker.
"""


class Values(NamedTuple):
    cost: Float[Array, " *batch"]
    slope: Float[Array, "*batch state"]


class BoundedMlp(Mlp):
    """Its first layer is normalised, so it cannot promise ever more, ever further from the data."""

    def __call__(self, inputs: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        first = jnp.dot(inputs, self.weights[0]) + self.biases[0]
        first *= jax.lax.rsqrt(jnp.mean(first**2, -1, keepdims=True) + 1e-5)
        return Mlp(self.weights[1:], self.biases[1:], self.activation)(activate(first, self.activation))


class SlopeCritic(eqx.Module):
    critic: Critic
    optimizer: Soap

    @classmethod
    def random(cls, states: int, hidden: Sequence[int], key: PRNGKeyArray) -> Self:
        network = BoundedMlp.random([states, *hidden, 1], "algebraic", key, output_scale=0.01)
        return cls(Critic(network, Normalizer.identity(1)), Soap.for_network(network, WEIGHT_DECAY, MOMENTUM))

    @property
    def unit(self) -> Float[Array, ""]:
        return self.critic.units.scale[0]

    def __call__(self, states: Float[Array, "*batch state"]) -> Values:
        return self._values(self.critic.network, states)

    def descend(
        self,
        states: Float[Array, "*batch state"],
        targets: Values,
        weights: Float[Array, " *batch"],
        slope_weight: float,
        learning_rate: ArrayLike,
    ) -> Self:
        """One step on the weighted squared errors. The error in the value is not clipped: rare falls must count."""
        values, pull_back = jax.vjp(lambda network: self._values(network, states), self.critic.network)
        shares = weights / weights.size / self.unit
        slopes = targets.slope / self.unit
        norms = jnp.linalg.norm(slopes, axis=-1)
        slopes *= jnp.minimum(1, STEEPNESS / (norms * jnp.average(norms, weights=weights) + TINY))[..., None]
        slope_errors = limit_norms(values.slope / self.unit - slopes, SLOPE_ERROR_LIMIT)
        errors = Values(
            shares * (values.cost - targets.cost) / self.unit, slope_weight * shares[..., None] * slope_errors
        )
        optimizer, network = self.optimizer.descend(self.critic.network, pull_back(errors)[0], learning_rate)
        return type(self)(dataclasses.replace(self.critic, network=network), optimizer)

    def starting_at(self, mean: Float[Array, ""], spread: Float[Array, ""]) -> Self:
        """Read an untrained network in these units."""
        return eqx.tree_at(lambda self: self.critic.units, self, Normalizer(mean[None], spread[None], spread[None]))

    def renormalized(self, old: Normalizer, new: Normalizer) -> Self:
        return eqx.tree_at(lambda self: self.critic.network, self, follow_inputs(self.critic.network, old, new))

    def refreshed(self, targets: Float[Array, " sample"]) -> Self:
        """Between runs of steps: suit the units to their targets, and the optimiser to their gradients."""
        critic = self.critic.adapted_to(targets, jnp.ones(len(targets), bool), STATISTICS_RATE)
        return type(self)(critic, self.optimizer.refreshed())

    def _values(self, network: Mlp, states: Float[Array, "*batch state"]) -> Values:
        costs, pull_back = jax.vjp(Critic(network, self.critic.units), states.reshape(-1, states.shape[-1]))
        return Values(costs.reshape(states.shape[:-1]), pull_back(jnp.ones_like(costs))[0].reshape(states.shape))
