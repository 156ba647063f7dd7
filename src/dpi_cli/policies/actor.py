"""A policy whose network gives both the mean and the spread of the latent."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import ActionTransform, Controller

LEAST_LOG_NOISE, MOST_LOG_NOISE = -3.0, 0.5
START = 0.6
"""An untrained network's actions are then spread almost evenly over their range."""


def mean_and_log_noise(outputs: Any) -> tuple[Float[Array, "*batch action"], Float[Array, "*batch action"]]:
    actions = outputs.shape[-1] // 2
    share = 0.5 + 0.5 * outputs.__array_namespace__().tanh(0.5 * outputs[..., actions:] + START)
    return outputs[..., :actions], LEAST_LOG_NOISE + (MOST_LOG_NOISE - LEAST_LOG_NOISE) * share


def surprisal(
    action_transform: ActionTransform,
    latent: Float[Array, "*batch action"],
    log_noise: Float[Array, "*batch action"],
    draw: Float[Array, "*batch action"],
) -> Float[Array, "*batch action"]:
    """-log density of each squashed action, in units of its half range. Its expectation is the entropy."""
    log_slope = 2 * (math.log(2) - latent - jax.nn.softplus(-2 * latent))  # log(1 - tanh^2), without rounding to 0
    squashed = jnp.isfinite(action_transform.high - action_transform.low)
    return 0.5 * (draw**2 + math.log(2 * math.pi)) + log_noise + jnp.where(squashed, log_slope, 0)


class Actor(Policy):
    normalizer: Normalizer
    network: Mlp
    action_transform: ActionTransform

    @classmethod
    def around(cls, controller: Controller, noise: float) -> Self:
        """The controller with this standard deviation everywhere, or the nearest one that can still be learned."""
        share = (math.log(noise) - LEAST_LOG_NOISE) / (MOST_LOG_NOISE - LEAST_LOG_NOISE)
        output = 2 * (math.atanh(2 * min(max(share, 0.05), 0.95) - 1) - START)
        (*weights, weight), (*biases, bias) = controller.network.weights, controller.network.biases
        weight, bias = jnp.hstack([weight, jnp.zeros_like(weight)]), jnp.hstack([bias, jnp.full_like(bias, output)])
        network = dataclasses.replace(controller.network, weights=(*weights, weight), biases=(*biases, bias))
        return cls(controller.normalizer, network, controller.action_transform)

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        return jax.random.normal(key, (*shape, len(self.action_transform.low)))

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch latent"], Float[AnyArray, "*batch action"]]:
        mean, log_noise = mean_and_log_noise(self.network(self.normalizer(observation)))
        latent = mean + log_noise.__array_namespace__().exp(log_noise) * noise
        return latent, self.action_transform(latent)

    def without_noise(self) -> Controller:
        actions, weights, biases = len(self.action_transform.low), self.network.weights, self.network.biases
        weights, biases = (*weights[:-1], weights[-1][:, :actions]), (*biases[:-1], biases[-1][:actions])
        network = dataclasses.replace(self.network, weights=weights, biases=biases)
        return Controller(self.normalizer, network, self.action_transform)
