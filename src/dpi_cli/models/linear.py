"""The paper's model: one linear map for each time step (Dual Policy Iteration, equation 17)."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.models.dynamics import DynamicsModel, Transitions
from dpi_cli.numerics.arrays import merge_leading
from dpi_cli.numerics.normalizer import Normalizer
from dpi_cli.settings.ilqg import LinearModelSettings

PRIOR_STRENGTHS = (0.03, 1.0, 30.0, 1000.0)
"""How many samples the fit over all time steps is worth. Held-out episodes choose among these."""
RIDGE = 1e-5


class LinearModel(DynamicsModel):
    recent: Transitions
    """The newest batches, with axes (batch, episode, time)."""
    units: Normalizer
    weights: Float[Array, "time state+action+1 state"]
    """From normalised inputs and a constant, to changes."""
    pooling: Float[Array, " offset"]

    @classmethod
    def empty(cls, settings: LinearModelSettings, episodes: int, horizon: int, states: int, actions: int) -> Self:
        reach = min(round(3 * settings.pooling), horizon)
        return cls(
            Transitions.empty((settings.batches, episodes, horizon), states, actions),
            Normalizer.identity(states + actions),
            jnp.zeros((horizon, states + actions + 1, states)),
            jnp.exp(-0.5 * (jnp.arange(-reach, reach + 1) / settings.pooling) ** 2),
        )

    def fit(self, episodes: Transitions, key: PRNGKeyArray) -> Self:
        recent = jax.tree.map(lambda old, new: jnp.concatenate([new[None], old[:-1]]), self.recent, episodes)
        data = merge_leading(recent, 2)
        model = dataclasses.replace(self, recent=recent, units=self.units.blend(data.inputs, data.valid, 1.0))
        features = model._features(data.inputs)

        held_out = (jnp.arange(len(features)) == 0)[:, None]
        strengths = jnp.array(PRIOR_STRENGTHS)
        trials = self._regress(features, data.changes, data.valid & ~held_out, strengths)
        misses = jnp.einsum("ti,stio->sto", features[0], trials) - data.changes[0]
        best = jnp.argmin(jnp.sum(data.valid[0, :, None] * jnp.abs(misses), 1), 0)
        fits = self._regress(features, data.changes, data.valid, strengths)
        return dataclasses.replace(model, weights=jnp.take_along_axis(fits, best[None, None, None], 0)[0])

    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        return jnp.einsum("eti,tio->eto", self._features(inputs), self.weights)

    def jacobians(
        self, inputs: Float[Array, "episode time state+action"]
    ) -> Float[Array, "episode time state state+action"]:
        slopes = self.weights[:, :-1].swapaxes(1, 2) / self.units.scale
        return jnp.broadcast_to(slopes, (len(inputs), *slopes.shape))

    def _features(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time feature"]:
        return jnp.concatenate([self.units(inputs), jnp.ones_like(inputs[..., :1])], -1)

    def _regress(
        self,
        features: Float[Array, "episode time feature"],
        changes: Float[Array, "episode time state"],
        mask: Bool[Array, "episode time"],
        strengths: Float[Array, " strength"],
    ) -> Float[Array, "strength time feature state"]:
        """Least squares at each time step over it and its neighbours, shrunk towards one fit to all time steps."""
        features, identity = features * mask[..., None], jnp.eye(features.shape[-1])
        grams = jnp.einsum("eti,etj->tij", features, features)
        mean_gram = grams.sum(0) / jnp.maximum(mask.sum(), 1) + RIDGE * identity
        overall = jnp.linalg.solve(mean_gram, jnp.einsum("eti,eto->io", features, changes) / jnp.maximum(mask.sum(), 1))
        grams, moments = (
            self._pool(grams),
            self._pool(jnp.einsum("eti,eto->tio", features, changes - features @ overall)),
        )

        def shrunk(strength: Float[Array, ""]) -> Float[Array, "time feature state"]:
            return overall + jnp.linalg.solve(grams + strength * (mean_gram + 0.01 * identity), moments)

        return jax.vmap(shrunk)(strengths)

    def _pool(self, sums: Float[Array, "time row column"]) -> Float[Array, "time row column"]:
        reach = len(self.pooling) // 2
        padded = jnp.pad(sums, ((reach, reach), (0, 0), (0, 0)))
        shifted = jax.vmap(lambda offset: jax.lax.dynamic_slice_in_dim(padded, offset, len(sums)))
        return jnp.tensordot(self.pooling, shifted(jnp.arange(len(self.pooling))), 1)
