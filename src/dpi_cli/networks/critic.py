"""A network for the cost-to-go, whatever the scale of the costs."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer


class Critic(eqx.Module):
    network: Mlp
    units: Normalizer
    """The statistics of the values, in which the network's output is read."""

    @classmethod
    def random(cls, features: int, hidden: Sequence[int], key: PRNGKeyArray) -> Self:
        return cls(Mlp.random([features, *hidden, 1], "tanh", key), Normalizer.identity(1))

    def __call__(self, features: Float[Array, "*batch feature"]) -> Float[Array, " *batch"]:
        return (self.network(features) * self.units.scale + self.units.mean)[..., 0]

    def adapted_to(self, targets: Float[Array, " sample"], mask: Bool[Array, " sample"], rate: ArrayLike) -> Self:
        """The same function, in units that suit these targets."""
        units = self.units.blend(targets[:, None], mask, rate)
        return dataclasses.replace(self, network=self.network.rescaled(self.units, units), units=units)
