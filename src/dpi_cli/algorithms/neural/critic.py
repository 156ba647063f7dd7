"""A critic fitted to the cost-to-go and to its gradient (Sobolev training: Czarnecki et al. 2017)."""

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
from dpi_cli.networks.soap import scale_by_soap
from dpi_cli.networks.train_state import TrainState
from dpi_cli.numerics.arrays import TINY, AnyArray, limit_norms

OPTIMIZER = scale_by_soap(weight_decay=0.02, momentum=0.8)
STATISTICS_RATE = 0.3
ERROR_LIMIT = 3.0
"""No state's error in the gradient may exceed this many times the mean."""
TARGET_LIMIT = 6.0
"""No normalised target gradient's norm may exceed this over their mean norm.

On an unstable system each backup multiplies the gradient. This limit tightens as that happens, and is loose otherwise.
"""


class Values(NamedTuple):
    value: Float[Array, " *batch"]
    gradient: Float[Array, "*batch state"]


class RmsNormMlp(Mlp):
    """The first layer is RMS-normalised (Zhang and Sennrich 2019), which bounds the output far from the data."""

    def __call__(self, inputs: Float[AnyArray, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        first = jnp.dot(inputs, self.weights[0]) + self.biases[0]
        first *= jax.lax.rsqrt(jnp.mean(first**2, -1, keepdims=True) + 1e-5)
        return Mlp(self.weights[1:], self.biases[1:], self.activation)(activate(first, self.activation))


class SobolevCritic(eqx.Module):
    training: TrainState
    normalizer: Normalizer
    """Of the values."""

    @classmethod
    def random(cls, states: int, hidden: Sequence[int], key: PRNGKeyArray) -> Self:
        network = RmsNormMlp.random([states, *hidden, 1], "algebraic", key, output_scale=0.01)
        return cls(TrainState.create(network, OPTIMIZER), Normalizer.identity(1))

    def __call__(self, states: Float[Array, "*batch state"]) -> Values:
        return self._values(self.training.network, states)

    def descend(
        self,
        states: Float[Array, "*batch state"],
        targets: Values,
        weights: Float[Array, " *batch"],
        gradient_weight: ArrayLike,
        learning_rate: ArrayLike,
    ) -> Self:
        """One step on the weighted squared errors. The value's error is not clipped, so that rare failures count."""
        values, pull_back = jax.vjp(lambda network: self._values(network, states), self.training.network)
        scale = self.normalizer.scale[0]
        shares, gradients = weights / weights.size / scale, targets.gradient / scale
        norms = jnp.linalg.norm(gradients, axis=-1)
        gradients *= jnp.minimum(1, TARGET_LIMIT / (norms * jnp.average(norms, weights=weights) + TINY))[..., None]
        errors = Values(
            shares * (values.value - targets.value) / scale,
            shares[..., None] * gradient_weight * limit_norms(values.gradient / scale - gradients, ERROR_LIMIT),
        )
        return dataclasses.replace(self, training=self.training.descend(pull_back(errors)[0], learning_rate))

    def adapted_to(self, targets: Float[Array, " sample"]) -> Self:
        """Between runs of steps: move the normaliser towards their finite targets, and update the preconditioner."""
        finite, critic = jnp.isfinite(targets), Critic(self.training.network, self.normalizer)
        critic = critic.adapted_to(jnp.where(finite, targets, 0), finite, STATISTICS_RATE)
        return type(self)(self.training.map(lambda _: critic.network).with_new_preconditioner(), critic.normalizer)

    def _values(self, network: Mlp, states: Float[Array, "*batch state"]) -> Values:
        values, pull_back = jax.vjp(Critic(network, self.normalizer), states.reshape(-1, states.shape[-1]))
        return Values(values.reshape(states.shape[:-1]), pull_back(jnp.ones_like(values))[0].reshape(states.shape))
