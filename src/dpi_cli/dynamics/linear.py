"""The paper's model: one linear map for each time step (Dual Policy Iteration, equation 17).

A batch has fewer episodes than a map has unknowns, so data is pooled with neighbouring time steps and earlier batches.
It is centred on its own batch's mean at the same time, so that the nonlinear path of that mean does not bias the fit.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.core.memory import BATCH_COPIES, require_memory
from dpi_cli.core.task import TaskSpec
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
    matrices: Float[Array, "*candidate time state+action state"]
    mean_inputs: Float[Array, "time state+action"]
    mean_changes: Float[Array, "time state"]

    def __call__(self, inputs: Float[Array, "*batch time state+action"]) -> Float[Array, "*batch time state"]:
        return self.mean_changes + jnp.einsum("...ti,...tio->...to", inputs - self.mean_inputs, self.matrices)


class LinearModel(DynamicsModel):
    recent: Transitions
    """The newest batches first, with axes (batch, episode, time)."""
    maps: LinearMaps

    @classmethod
    def create(cls, settings: LinearModelSettings, spec: TaskSpec, episodes: int, key: PRNGKeyArray) -> Self:
        inputs, changes, *_ = Transitions.empty((spec.horizon,), spec)
        maps = LinearMaps(jnp.zeros((*inputs.shape, spec.observation_size)), inputs, changes)
        return cls(Transitions.empty((settings.batches, episodes, spec.horizon), spec), maps)

    @classmethod
    def require_memory(cls, settings: LinearModelSettings, spec: TaskSpec, episodes: int, variants: int) -> None:
        numbers = settings.batches * episodes * spec.horizon * (spec.observation_size + spec.action_size)
        require_memory(BATCH_COPIES * variants * numbers, "The model's data", "algo.linear.batches")

    def fit(self, settings: LinearModelSettings, episodes: Transitions, key: PRNGKeyArray) -> Self:
        recent = jax.tree.map(lambda old, new: jnp.concatenate([new[None], old[:-1]]), self.recent, episodes)
        held_out = jnp.zeros_like(recent.valid).at[0, 0].set(True)
        both = jax.vmap(lambda valid: _candidates(recent._replace(valid=valid), settings.prior_strength))(
            jnp.stack([recent.valid & ~held_out, recent.valid])
        )
        trials, fits = (jax.tree.map(lambda values, index=index: values[index], both) for index in (0, 1))
        scored = episodes.valid[0] & episodes.valid[1:].any(0)
        best = jnp.argmin(jnp.sum(scored[:, None] * jnp.abs(trials(episodes.inputs[0]) - episodes.changes[0]), 1), 0)
        matrices = jnp.take_along_axis(fits.matrices, best[None, None, None], 0)[0]
        return type(self)(recent, fits._replace(matrices=matrices))

    def predict(self, inputs: Float[Array, "episode time state+action"]) -> Float[Array, "episode time state"]:
        return self.maps(inputs)


def _candidates(data: Transitions, prior_strength: float) -> LinearMaps:
    """Least squares at each time step for each neighbour weight, shrunk towards one fit to all time steps."""
    mean_inputs, inputs = _centre(data.inputs, data.valid)
    mean_changes, changes = _centre(data.changes, data.valid)
    scale = jnp.sqrt(jnp.mean(inputs**2, (0, 1, 2))) + ROUNDING * jnp.abs(mean_inputs).max((0, 1)) + 1e-15
    inputs /= scale
    # Episodes drift apart with time. Without this weight the late steps, the least linear, would dominate the fit.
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

    matrices = jax.vmap(pooled)(jnp.array(NEIGHBOUR_WEIGHTS)) / scale[:, None]
    return LinearMaps(matrices, mean_inputs[0], mean_changes[0])


def _centre(
    values: Float[Array, "batch episode time size"], valid: Bool[Array, "batch episode time"]
) -> tuple[Float[Array, "batch time size"], Float[Array, "batch episode time size"]]:
    mask = valid[..., None]
    means = jnp.sum(values * mask, 1) / jnp.maximum(mask.sum(1), 1)
    return means, (values - means[:, None]) * mask
