"""The chance that reaching an observation ends the episode."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.networks.mlp import Mlp

HIDDEN = 32
INPUT_PENALTY = 1e-2
"""The price of each entry that the network reads. Endings are few, and at a lower price it learns them by heart."""
OUTPUT_PENALTY = 1e-5
_OPTIMIZER: Any = optax.adam(1e-2)


def _logits(network: Mlp, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
    return 4 * network(states)[..., 0] - 3


class Termination(eqx.Module):
    network: Mlp
    optimizer_state: Any
    seen: Bool[Array, ""]
    """Until an episode has ended, the chance is exactly zero."""

    @classmethod
    def random(cls, states: int, key: PRNGKeyArray) -> Self:
        network = Mlp.random([states, HIDDEN, 1], "algebraic", key, output_scale=0.1)
        return cls(network, _OPTIMIZER.init(network), jnp.bool(False))

    def __call__(self, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
        return self.seen * jax.nn.sigmoid(_logits(self.network, states))

    def fit(self, states: Float[Array, "update row state"], ended: Bool[Array, "update row"]) -> Self:
        def loss(network: Mlp, states: Float[Array, "row state"], ended: Bool[Array, " row"]) -> Float[Array, ""]:
            logits = _logits(network, states)
            usage = jnp.sqrt(jnp.sum(network.weights[0] ** 2, 1) + 1e-8).sum()
            penalty = INPUT_PENALTY * usage + OUTPUT_PENALTY * jnp.sum(network.weights[1] ** 2)
            return jnp.mean(jax.nn.softplus(logits) - ended * logits) + penalty

        def descend(index: Array, model: Self) -> Self:
            gradient = jax.grad(loss)(model.network, states[index], ended[index])
            change, optimizer_state = _OPTIMIZER.update(gradient, model.optimizer_state)
            return type(self)(eqx.apply_updates(model.network, change), optimizer_state, jnp.bool(True))

        # Before the first ending the penalty alone would act, and leave a dead network.
        return jax.lax.fori_loop(0, jnp.where(ended.any(), len(ended), 0), descend, self)
