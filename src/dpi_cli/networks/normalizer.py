"""Running statistics, which bring values to zero mean and unit variance."""

from typing import Self, cast

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from dpi_cli.numerics.arrays import AnyArray

ROUNDING = 1e-5
"""A spread below this share of the mean is float32 rounding: the entry is constant."""


class Normalizer(eqx.Module):
    mean: Float[Array, " size"]
    deviation: Float[Array, " size"]
    """Zero for an entry that has never changed."""
    scale: Float[Array, " size"]
    """The deviation where that is usable, and otherwise a divisor that leaves the entry near zero."""

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(jnp.zeros(size), jnp.zeros(size), jnp.ones(size))

    def __call__(self, values: Float[AnyArray, "*batch size"]) -> Float[Array, "*batch size"]:
        return cast(Array, (values - self.mean) / self.scale)

    def inverse(self, normalized: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        return self.mean + self.scale * normalized

    def blend(self, values: Float[Array, "*batch size"], mask: Bool[Array, " *batch"], rate: ArrayLike) -> Self:
        """The statistics of a mixture in which the masked `values` have weight `rate`."""
        values, weights = values.reshape(mask.size, -1), mask.reshape(-1, 1) / jnp.maximum(mask.sum(), 1)
        rate = jnp.where(mask.any(), rate, 0)
        # Measuring from one of the values keeps a constant entry's mean exact.
        origin = values[jnp.argmax(weights)]
        batch_mean = origin + jnp.sum(weights * (values - origin), 0)
        batch_variance = jnp.sum(weights * (values - batch_mean) ** 2, 0)
        shift = batch_mean - self.mean
        mean = self.mean + rate * shift
        deviation = jnp.sqrt((1 - rate) * (self.deviation**2 + rate * shift**2) + rate * batch_variance)
        varies = deviation > ROUNDING * jnp.abs(mean) + 1e-12
        return type(self)(mean, deviation, jnp.where(varies, deviation, jnp.maximum(jnp.abs(mean), 1)))
