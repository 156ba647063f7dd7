"""Controllers with exploration noise, and what a natural gradient needs to know of them."""

import abc
import dataclasses
import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from dpi_cli.core.policy import Policy
from dpi_cli.networks.mlp import Mlp
from dpi_cli.numerics.arrays import AnyArray
from dpi_cli.policies.controller import ActionTransform, Controller

LEAST_LOG_DEVIATION, LOG_DEVIATION_RANGE, OUTPUT_SHIFT = -3.0, 3.5, 0.6
"""A state-dependent log standard deviation is a shifted sigmoid of the network's output."""


class Gaussian(NamedTuple):
    mean: Float[Array, "*batch latent"]
    deviation: Float[Array, "*#batch latent"]

    def log_probability(self, latent: Float[Array, "*batch latent"]) -> Float[Array, " *batch"]:
        squared = ((latent - self.mean) / self.deviation) ** 2
        return -jnp.sum(0.5 * squared + jnp.log(self.deviation) + 0.5 * math.log(2 * math.pi), -1)

    def kl(self, other: Gaussian) -> Float[Array, " *batch"]:
        ratio = self.deviation / other.deviation
        return jnp.sum(0.5 * (((self.mean - other.mean) / other.deviation) ** 2 + ratio**2 - 1) - jnp.log(ratio), -1)

    def fisher_coordinates(self) -> Float[Array, "*batch coordinate"]:
        """Coordinates in which the Fisher metric at this distribution is the identity."""
        spread = jnp.broadcast_to(math.sqrt(2) * jnp.log(self.deviation), self.mean.shape)
        return jnp.concatenate([self.mean / jax.lax.stop_gradient(self.deviation), spread], -1)


class Categorical(NamedTuple):
    log_probabilities: Float[Array, "*batch choice"]

    def log_probability(self, latent: Float[Array, "*batch choice"]) -> Float[Array, " *batch"]:
        return jnp.take_along_axis(self.log_probabilities, jnp.argmax(latent, -1, keepdims=True), -1)[..., 0]

    def kl(self, other: Categorical) -> Float[Array, " *batch"]:
        return jnp.sum(jnp.exp(self.log_probabilities) * (self.log_probabilities - other.log_probabilities), -1)

    def fisher_coordinates(self) -> Float[Array, "*batch coordinate"]:
        return 2 * jnp.exp(self.log_probabilities / 2)


class StochasticPolicy(Policy):
    controller: Controller

    @abc.abstractmethod
    def distribution(self, observation: Float[Array, "*batch state"]) -> Any:
        """The distribution of the latent: a `Gaussian` or a `Categorical`."""

    def act(
        self,
        observation: Float[AnyArray, "*batch state"],
        time: Int[AnyArray, " *batch"],
        noise: Float[AnyArray, "*batch noise"],
    ) -> tuple[Float[AnyArray, "*batch latent"], Float[AnyArray, "*batch action"]]:
        # This runs at every simulator step, where looking up a module's method costs more than the network.
        controller = self.controller
        latent = controller.network(controller.normalizer(observation))
        if latent.shape[-1] > noise.shape[-1]:  # the second block of outputs is the spread
            latent, log_deviation = mean_and_log_deviation(latent)
            noise = log_deviation.__array_namespace__().exp(log_deviation) * noise
        latent = latent + noise
        return latent, controller.action_transform(latent)

    def parameters(self) -> Any:
        """The arrays that learning moves."""
        return self.controller.network

    def with_parameters(self, parameters: Any) -> Self:
        return eqx.tree_at(type(self).parameters, self, parameters, is_leaf=lambda node: node is None)

    def started_from(self, controller: Controller, noise: float) -> Self:
        return dataclasses.replace(self, controller=controller)

    def adapted_to(
        self, observations: Float[Array, "*batch state"], mask: Bool[Array, " *batch"], rate: ArrayLike
    ) -> Self:
        """The same policy, with its normaliser moved towards these observations."""
        old, network, transform = self.controller.normalizer, self.controller.network, self.controller.action_transform
        new = old.blend(observations, mask, rate)
        return dataclasses.replace(self, controller=Controller(new, network.renormalize_inputs(old, new), transform))


class GaussianPolicy(StochasticPolicy):
    """Gaussian noise on the latent. Its standard deviation is `least_noise + exp(log_extra_noise)` in every state.

    Without those two it depends on the state, and the network has a second block of outputs for it.
    """

    log_extra_noise: Any = None
    least_noise: Any = None

    @classmethod
    def around(cls, controller: Controller, noise: float, least_noise: float = 0.0) -> Self:
        log_extra_noise = jnp.log(jnp.zeros_like(controller.action_transform.low) + noise - least_noise)
        return cls(controller, log_extra_noise, jnp.float32(least_noise))

    @classmethod
    def state_dependent(cls, controller: Controller, noise: float) -> Self:
        """It starts with this standard deviation everywhere, or the nearest one at which the sigmoid is not flat."""
        share = min(max((math.log(noise) - LEAST_LOG_DEVIATION) / LOG_DEVIATION_RANGE, 0.05), 0.95)
        weight, bias = controller.network.weights[-1], controller.network.biases[-1]
        outputs = jnp.full_like(bias, 2 * (math.atanh(2 * share - 1) - OUTPUT_SHIFT))
        return cls(_with_last_layer(controller, jnp.hstack([weight, 0 * weight]), jnp.hstack([bias, outputs])))

    def without_noise(self) -> Controller:
        actions, network = len(self.controller.action_transform.low), self.controller.network
        return _with_last_layer(self.controller, network.weights[-1][:, :actions], network.biases[-1][:actions])

    @property
    def deviation(self) -> Float[Array, " latent"]:
        return self.least_noise + self.log_extra_noise.__array_namespace__().exp(self.log_extra_noise)

    def parameters(self) -> tuple[Mlp, Float[Array, " latent"] | None]:
        return self.controller.network, self.log_extra_noise

    def distribution(self, observation: Float[Array, "*batch state"]) -> Gaussian:
        if self.log_extra_noise is not None:
            return Gaussian(self.controller.latent(observation), self.deviation)
        mean, log_deviation = mean_and_log_deviation(self.controller.latent(observation))
        return Gaussian(mean, jnp.exp(log_deviation))

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        draws = jax.random.normal(key, (*shape, len(self.controller.action_transform.low)))
        return draws if self.log_extra_noise is None else self.deviation * draws

    def started_from(self, controller: Controller, noise: float) -> Self:
        extra = jnp.full_like(self.log_extra_noise, jnp.maximum(noise - self.least_noise, noise / 10))
        return dataclasses.replace(self, controller=controller, log_extra_noise=jnp.log(extra))


def mean_and_log_deviation(outputs: Any) -> tuple[Float[Array, "*batch action"], Float[Array, "*batch action"]]:
    """What the outputs of a state-dependent policy's network stand for."""
    actions = outputs.shape[-1] // 2
    share = 0.5 + 0.5 * outputs.__array_namespace__().tanh(0.5 * outputs[..., actions:] + OUTPUT_SHIFT)
    return outputs[..., :actions], LEAST_LOG_DEVIATION + LOG_DEVIATION_RANGE * share


def surprisal(
    action_transform: ActionTransform,
    latent: Float[Array, "*batch action"],
    log_deviation: Float[Array, "*batch action"],
    draw: Float[Array, "*batch action"],
) -> Float[Array, "*batch action"]:
    """-log density of each squashed action, scaled to [-1, 1] (Haarnoja et al. 2018, appendix C)."""
    log_derivative = 2 * (math.log(2) - latent - jax.nn.softplus(-2 * latent))  # log(1 - tanh^2), without underflow
    squashed = jnp.isfinite(action_transform.high - action_transform.low)
    return 0.5 * (draw**2 + math.log(2 * math.pi)) + log_deviation + jnp.where(squashed, log_derivative, 0)


def _with_last_layer(controller: Controller, weight: Array, bias: Array) -> Controller:
    network = controller.network
    network = Mlp((*network.weights[:-1], weight), (*network.biases[:-1], bias), network.activation)
    return Controller(controller.normalizer, network, controller.action_transform)


class CategoricalPolicy(StochasticPolicy):
    """Discrete actions: the latent is the logits plus Gumbel noise, so its largest entry is a softmax sample."""

    def distribution(self, observation: Float[Array, "*batch state"]) -> Categorical:
        return Categorical(jax.nn.log_softmax(self.controller.latent(observation)))

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        return jax.random.gumbel(key, (*shape, len(self.controller.network.biases[-1])))
