"""A network in training: its weights, their moving average and its optimiser."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Int

from dpi_cli.networks.mlp import Mlp
from dpi_cli.networks.soap import SoapState

ADAM = optax.scale_by_adam()
MOST_NONFINITE_STREAK = 100
"""A network has diverged once this many gradients in a row were not finite."""


class TrainState(eqx.Module):
    network: Mlp
    average: Mlp | None
    """The exponential moving average of `network`, at the rate `averaging`."""
    optimizer_state: Any
    nonfinite_total: Int[Array, ""]
    nonfinite_streak: Int[Array, ""]
    optimizer: Any = eqx.field(static=True)
    averaging: float | None = eqx.field(static=True)

    @classmethod
    def create(cls, network: Any, optimizer: optax.GradientTransformation, averaging: float | None = None) -> Self:
        """`optimizer` gives a direction of ascent, without a learning rate. Make it once: it keys the jit cache."""
        average, state = network if averaging else None, optimizer.init(network)
        return cls(network, average, state, jnp.int32(0), jnp.int32(0), optimizer, averaging)

    @property
    def smoothed(self) -> Mlp:
        """The network to predict or act with."""
        return self.average or self.network

    @property
    def is_trained(self) -> Array:
        state = self.optimizer_state
        return (state.steps if isinstance(state, SoapState) else optax.tree.get(state, "count")) > 0

    def descend(self, gradient: Any, learning_rate: ArrayLike) -> Self:
        """One step. A gradient that is not finite is counted, and replaced by zero."""
        finite = jnp.isfinite(optax.tree.vdot(gradient, gradient))
        gradient = jax.tree.map(lambda values: jnp.where(finite, values, 0), gradient)
        direction, optimizer_state = self.optimizer.update(gradient, self.optimizer_state, self.network)
        network = optax.tree.add_scale(self.network, -jnp.asarray(learning_rate), direction)
        average: Any = self.averaging and optax.incremental_update(network, self.average, self.averaging)  # pyright: ignore[reportArgumentType]
        counts = self.nonfinite_total + ~finite, jnp.where(finite, 0, self.nonfinite_streak + 1)
        return type(self)(network, average, optimizer_state, *counts, self.optimizer, self.averaging)

    def with_new_preconditioner(self) -> Self:
        """Call this between runs of steps. Only SOAP needs it."""
        state = self.optimizer_state
        return (
            dataclasses.replace(self, optimizer_state=state.with_new_bases()) if isinstance(state, SoapState) else self
        )

    def map(self, function: Callable[[Mlp], Mlp]) -> Self:
        return dataclasses.replace(
            self, network=function(self.network), average=self.average and function(self.average)
        )


def gradient_metrics(before: Any, after: Any) -> dict[str, Array]:
    """Over all train states in a tree: the non-finite gradients since `before`, and whether any has diverged."""
    count, diverged = jnp.int32(0), jnp.int32(0)
    leaves = (jax.tree.leaves(tree, lambda node: isinstance(node, TrainState)) for tree in (before, after))
    for old, new in zip(*leaves, strict=True):
        if isinstance(new, TrainState):
            count += jnp.sum(new.nonfinite_total - old.nonfinite_total)
            diverged |= jnp.any(new.nonfinite_streak >= MOST_NONFINITE_STREAK)
    return {"nonfinite_gradients": count, "diverged": diverged}
