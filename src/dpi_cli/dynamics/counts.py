"""The maximum-likelihood model of a finite MDP (Dual Policy Iteration, appendix B.1), stored sparsely."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

from dpi_cli.numerics.bellman import Mdp, Table

EMPTY = -1


class Counts(NamedTuple):
    """Each pair of state and action has a slot for each successor that it can have, filled as they are seen."""

    successors: Int[Array, "slot state action"]
    visits: Int[Array, "slot state action"]

    @classmethod
    def empty(cls, slots: int, states: int, actions: int) -> Self:
        shape = (slots, states, actions)
        return cls(jnp.full(shape, EMPTY, jnp.int32), jnp.zeros(shape, jnp.int32))

    def added(
        self, states: Int[Array, " sample"], actions: Int[Array, " sample"], reached: Int[Array, " sample"]
    ) -> Counts:
        def fill(waiting: Bool[Array, " sample"], slot: Counts) -> tuple[Bool[Array, " sample"], Counts]:
            claims = waiting & (slot.successors[states, actions] == EMPTY)
            successors = slot.successors.at[states, actions].max(jnp.where(claims, reached, EMPTY))
            matches = successors[states, actions] == reached
            return waiting & ~matches, Counts(successors, slot.visits.at[states, actions].add(matches))

        return jax.lax.scan(fill, jnp.ones(len(states), bool), self)[1]

    def mdp(self, costs: Table, discount: ArrayLike) -> Mdp:
        """A pair that was never tried leads to a uniformly random state."""
        return Mdp(jnp.maximum(self.successors, 0), self.visits / jnp.maximum(self.visits.sum(0), 1), costs, discount)
