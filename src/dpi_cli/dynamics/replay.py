"""A replay buffer of fixed capacity."""

import dataclasses
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

RECENT_SHARE = 0.2


class Replay[Rows](eqx.Module):
    rows: Rows
    """Any pytree of arrays whose first axis is the capacity."""
    added: Int[Array, ""]

    @classmethod
    def empty(cls, rows: Rows) -> Self:
        return cls(rows, jnp.int32(0))

    @property
    def capacity(self) -> int:
        return jax.tree.leaves(self.rows)[0].shape[self.added.ndim]  # a stack of buffers has leading axes

    @property
    def size(self) -> Int[Array, ""]:
        return jnp.minimum(self.added, self.capacity)

    @property
    def is_stored(self) -> Bool[Array, " capacity"]:
        return jnp.arange(self.capacity) < self.size

    def add(self, rows: Rows, mask: Bool[Array, " row"]) -> Self:
        """Store the rows that `mask` keeps, over the oldest if there is no room."""
        positions, added = self.added + jnp.cumsum(mask) - 1, self.added + mask.sum()
        slots = jnp.where(mask & (positions >= added - self.capacity), positions % self.capacity, self.capacity)
        stored = jax.tree.map(lambda old, new: old.at[slots].set(new, mode="drop"), self.rows, rows)
        return dataclasses.replace(self, rows=stored, added=added)

    def sample(self, count: int, key: PRNGKeyArray) -> Rows:
        """Half from all rows and half from the newest fifth, where the policy now goes."""
        reach = self.size * jnp.where(jnp.arange(count) % 2, 1.0, RECENT_SHARE)
        ages = jnp.minimum((jax.random.uniform(key, (count,)) * reach).astype(int), self.size - 1)
        return jax.tree.map(lambda values: values[(self.added - 1 - ages) % self.capacity], self.rows)

    def recency(self) -> Float[Array, " capacity"]:
        """Weights in proportion to the chance that `sample` gives each row."""
        ages = (self.added - 1 - jnp.arange(self.capacity)) % self.capacity
        return 1 + (ages < RECENT_SHARE * self.size) / RECENT_SHARE

    def shares(self, weights: Float[Array, " capacity"]) -> Float[Array, " capacity"]:
        """The weights of the stored rows over their sum, or zeros if there is none."""
        weights = jnp.where(self.is_stored, weights, 0)
        return weights / jnp.where(weights.any(), weights.sum(), 1)

    def sample_by(self, weights: Float[Array, " capacity"], count: int, key: PRNGKeyArray) -> Rows:
        """Each stored row in proportion to its weight. If all weights are zero, the first row."""
        totals = jnp.cumsum(self.shares(weights))
        slots = jnp.searchsorted(totals, totals[-1] * (1 - jax.random.uniform(key, (count,))))
        return jax.tree.map(lambda values: values[slots], self.rows)
