"""A network in training: its weights, their running average and its optimiser."""

import dataclasses
from collections.abc import Callable
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike

from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.networks.soap import Soap

MOST_GROWTH = 2.0
"""When units change, weights grow by no more than this. An entry that was all but constant can jump a millionfold."""


class Learner(eqx.Module):
    network: Mlp
    average: Mlp
    """Smoother than `network`, so this is the one to use."""
    optimizer: Soap

    @classmethod
    def of(cls, network: Mlp, weight_decay: float = 0.0) -> Self:
        return cls(network, network, Soap.for_network(network, weight_decay))

    def descend(self, gradient: Mlp, learning_rate: ArrayLike, averaging: float) -> Self:
        optimizer, network = self.optimizer.descend(self.network, gradient, learning_rate)
        return type(self)(network, towards(self.average, network, averaging), optimizer)

    def refreshed(self) -> Self:
        return dataclasses.replace(self, optimizer=self.optimizer.refreshed())

    def rewritten(self, rewrite: Callable[[Mlp], Mlp]) -> Self:
        return dataclasses.replace(self, network=rewrite(self.network), average=rewrite(self.average))


def towards(average: Mlp, network: Mlp, rate: ArrayLike) -> Mlp:
    return jax.tree.map(lambda old, new: old + rate * (new - old), average, network)


def follow_inputs(network: Mlp, old: Normalizer, new: Normalizer) -> Mlp:
    """`Mlp.renormalized`, except along inputs whose spread has leapt: the network knew nothing of those."""
    return network.renormalized(dataclasses.replace(old, scale=jnp.maximum(old.scale, new.scale / MOST_GROWTH)), new)


def follow_outputs(network: Mlp, old: Normalizer, new: Normalizer) -> Mlp:
    """`Mlp.rescaled`, with the same guard."""
    return network.rescaled(dataclasses.replace(old, scale=jnp.minimum(old.scale, new.scale * MOST_GROWTH)), new)
