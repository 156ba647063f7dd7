"""A network for the cost-to-go, whatever the scale of the costs."""

from typing import Self

import equinox as eqx
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.normalizer import Normalizer


class Critic(eqx.Module):
    network: Mlp
    normalizer: Normalizer
    """Of the values. The network predicts normalised ones."""

    def __call__(self, states: Float[Array, "*batch state"]) -> Float[Array, " *batch"]:
        return self.normalizer.inverse(self.network(states))[..., 0]

    def adapted_to(self, targets: Float[Array, " sample"], mask: Bool[Array, " sample"], rate: ArrayLike) -> Self:
        """The same function, with the normaliser moved towards these targets."""
        normalizer = self.normalizer.blend(targets[:, None], mask, rate)
        return type(self)(self.network.renormalize_outputs(self.normalizer, normalizer), normalizer)
