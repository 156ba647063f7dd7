"""The paper's model: one linear map for each time step (Dual Policy Iteration, equation 17).

A batch has fewer episodes than a map has unknowns, so the slopes are shared with neighbouring time steps and earlier
batches. They are fitted to how episodes differ from their own batch's mean at the same time, which keeps the movement
of that mean, along a nonlinear path, from passing for a slope.
"""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.dynamics.model import DynamicsModel, Transitions
from dpi_cli.dynamics.settings import LinearModelSettings
from dpi_cli.networks.normalizer import ROUNDING
from dpi_cli.numerics.arrays import TINY
from dpi_cli.numerics.returns import discounted_sums

NEIGHBOUR_WEIGHTS = (1.0, 0.9, 0.75, 0.4)
"""A neighbour n steps away counts w^n. A held-out episode chooses w for each entry of the state."""
EARLIER_BATCH_WEIGHT = 0.5
RIDGE = 1e-5


class LinearMaps(NamedTuple):
    slopes: Float[Array, "*candidate time state+action state"]
    mean_inputs: Float[Array, "time state+action"]
    mean_changes: Float[Array, "time state"]

    def __call__(self, inputs: Float[Array, "*batch time state+action"]) -> Float[Array, "*batch time state"]:
        return self.mean_changes + jnp.einsum("...ti,...tio->...to", inputs - self.mean_inputs, self.slopes)


class LinearModel(DynamicsModel):
    recent: Transitions
    """The newest batches first, with axes (batch, episode, time)."""
    maps: LinearMaps
    prior_strength: Float[Array, ""]

    @classmethod
    def empty(cls, settings: LinearModelSettings, episodes: int, horizon: int, states: int, actions: int) -> Self:
        inputs = states + actions
        maps = LinearMaps(
            jnp.zeros((horizon, inputs, states)), jnp.zeros((horizon, inputs)), jnp.zeros((horizon, states))
        )
        recent = Transitions.empty((settings.batches, episodes, horizon), states, actions)
        return cls(recent, maps, jnp.float32(settings.prior_strength))

    def fit(self, episodes: Transitions, key: PRNGKeyArray) -> Self:
        recent = jax.tree.map(lambda old, new: jnp.concatenate([new[None], old[:-1]]), self.recent, episodes)
        held_out = jnp.zeros_like(recent.valid).at[0, 0].set(True)
        both = jax.vmap(lambda valid: _candidates(recent._replace(valid=valid), self.prior_strength))(
            jnp.stack([recent.valid & ~held_out, recent.valid])
        )
        trials, fits = (jax.tree.map(lambda values, index=index: values[index], both) for index in (0, 1))
        scored = episodes.valid[0] & episodes.valid[1:].any(0)
        best = jnp.argmin(jnp.sum(scored[:, None] * jnp.abs(trials(episodes.inputs[0]) - episodes.changes[0]), 1), 0)
        slopes = jnp.take_along_axis(fits.slopes, best[None, None, None], 0)[0]
        return dataclasses.replace(self, recent=recent, maps=fits._replace(slopes=slopes))

    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        return self.maps(inputs)

    def jacobians(
        self, inputs: Float[Array, "episode time state+action"]
    ) -> Float[Array, "episode time state state+action"]:
        slopes = self.maps.slopes.swapaxes(1, 2)
        return jnp.broadcast_to(slopes, (len(inputs), *slopes.shape))


def _candidates(data: Transitions, prior_strength: Float[Array, ""]) -> LinearMaps:
    """Least squares at each time step for each neighbour weight, shrunk towards one fit to all time steps."""
    mean_inputs, inputs = _centre(data.inputs, data.valid)
    mean_changes, changes = _centre(data.changes, data.valid)
    scale = jnp.sqrt(jnp.mean(inputs**2, (0, 1, 2))) + ROUNDING * jnp.abs(mean_inputs).max((0, 1)) + 1e-15
    inputs /= scale
    # Episodes drift apart with time. Without this the late steps, the least linear, would drown the early ones.
    spread = jnp.sum(inputs**2, (1, 3), keepdims=True) / inputs.shape[-1]
    counts = data.valid.sum(1)[:, None, :, None]
    ages = jnp.arange(len(inputs))[:, None, None, None]
    weighted = inputs * EARLIER_BATCH_WEIGHT**ages * jnp.maximum(counts - 1, 0) / (spread + 1e-6)
    grams, moments = jnp.einsum("beti,betj->tij", weighted, inputs), jnp.einsum("beti,beto->tio", weighted, changes)

    identity = jnp.eye(len(scale))
    total = grams.sum(0)
    overall = jnp.linalg.solve(total + (RIDGE * jnp.trace(total) / len(scale) + TINY) * identity, moments.sum(0))

    def pooled(neighbour_weight: Float[Array, ""]) -> Float[Array, "time state+action state"]:
        def pool(sums: Float[Array, "time row column"]) -> Float[Array, "time row column"]:
            weights = jnp.full(len(sums), neighbour_weight)
            return discounted_sums(sums, weights) + discounted_sums(sums[::-1], weights)[::-1] - sums

        return overall + jnp.linalg.solve(pool(grams) + prior_strength * identity, pool(moments - grams @ overall))

    slopes = jax.vmap(pooled)(jnp.array(NEIGHBOUR_WEIGHTS)) / scale[:, None]
    return LinearMaps(slopes, mean_inputs[0], mean_changes[0])


def _centre(
    values: Float[Array, "batch episode time size"], valid: Bool[Array, "batch episode time"]
) -> tuple[Float[Array, "batch time size"], Float[Array, "batch episode time size"]]:
    mask = valid[..., None]
    means = jnp.sum(values * mask, 1) / jnp.maximum(mask.sum(1), 1)
    return means, (values - means[:, None]) * mask
