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
from dpi_cli.numerics.arrays import AnyArray, select
from dpi_cli.policies.controller import Controller


class Gaussian(NamedTuple):
    mean: Float[Array, "*batch latent"]
    deviation: Float[Array, " latent"]

    def log_probability(self, latent: Float[Array, "*batch latent"]) -> Float[Array, " *batch"]:
        squared = ((latent - self.mean) / self.deviation) ** 2
        return -jnp.sum(0.5 * squared + jnp.log(self.deviation) + 0.5 * math.log(2 * math.pi), -1)

    def kl(self, other: "Gaussian") -> Float[Array, " *batch"]:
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

    def kl(self, other: "Categorical") -> Float[Array, " *batch"]:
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
        latent = controller.network(controller.normalizer(observation)) + noise
        return latent, controller.action_transform(latent)

    def parameters(self) -> Any:
        """The arrays that learning moves."""
        return self.controller.network

    def with_parameters(self, parameters: Any) -> Self:
        return eqx.tree_at(type(self).parameters, self, parameters)

    def started_from(self, controller: Controller, noise: float) -> Self:
        return dataclasses.replace(self, controller=controller)

    def adapted_to(
        self,
        observations: Float[Array, "*batch state"],
        mask: Bool[Array, " *batch"],
        rate: ArrayLike,
        compensate: ArrayLike = True,
    ) -> Self:
        """Move the normaliser towards these observations, and with `compensate` keep the policy as it was.

        A network whose output is still zero is left as it is: its first layer was drawn for normalised inputs.
        """
        normalizer = self.controller.normalizer.blend(observations, mask, rate)
        fresh = dataclasses.replace(self.controller, normalizer=normalizer)
        rewrites = ~self.controller.network.is_blank() & compensate
        controller = select(rewrites, self.controller.renormalized(normalizer), fresh)
        return dataclasses.replace(self, controller=controller)


class GaussianPolicy(StochasticPolicy):
    """Gaussian noise on the latent, with a learned deviation that does not depend on the state."""

    log_extra_noise: Float[Array, " latent"]
    least_noise: Float[Array, ""]

    @classmethod
    def around(cls, controller: Controller, noise: float, least_noise: float = 0.0) -> Self:
        log_extra_noise = jnp.log(jnp.zeros_like(controller.action_transform.low) + noise - least_noise)
        return cls(controller, log_extra_noise, jnp.float32(least_noise))

    @property
    def deviation(self) -> Float[Array, " latent"]:
        return self.least_noise + self.log_extra_noise.__array_namespace__().exp(self.log_extra_noise)

    def parameters(self) -> tuple[Mlp, Float[Array, " latent"]]:
        return self.controller.network, self.log_extra_noise

    def distribution(self, observation: Float[Array, "*batch state"]) -> Gaussian:
        return Gaussian(self.controller.latent(observation), self.deviation)

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        return self.deviation * jax.random.normal(key, (*shape, len(self.log_extra_noise)))

    def started_from(self, controller: Controller, noise: float) -> Self:
        extra = jnp.full_like(self.log_extra_noise, jnp.maximum(noise - self.least_noise, noise / 10))
        return dataclasses.replace(self, controller=controller, log_extra_noise=jnp.log(extra))


class CategoricalPolicy(StochasticPolicy):
    """Discrete actions: the latent is the logits plus Gumbel noise, so its largest entry is a softmax sample."""

    def distribution(self, observation: Float[Array, "*batch state"]) -> Categorical:
        return Categorical(jax.nn.log_softmax(self.controller.latent(observation)))

    def draw_noise(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "*shape noise"]:
        return jax.random.gumbel(key, (*shape, len(self.controller.network.biases[-1])))
