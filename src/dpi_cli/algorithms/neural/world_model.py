"""Sampling steps from the learned dynamics. States are normalised observations."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dpi_cli.core.structure import Structure
from dpi_cli.core.task import TaskSpec
from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.neural import PROBABILISTIC, NeuralDynamics
from dpi_cli.dynamics.replay import Replay
from dpi_cli.dynamics.settings import WorldModelSettings
from dpi_cli.dynamics.termination import Termination
from dpi_cli.networks.mlp import Mlp, SkipMlp
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import masked_mean, merge_leading, take

COST_WEIGHT = 2.0
MOST_SKIPPED_INPUTS = 128
"""SOAP's work grows with the cube of a layer's size, so a wider skip connection would take most of the time."""
RESIDUALS = 2500
MOST_RESIDUAL, MOST_MEAN_RESIDUAL = 5.0, 1.0
"""In predicted standard deviations. A normal variable's mean magnitude is 0.8."""


class WorldModel(eqx.Module):
    dynamics: NeuralDynamics
    low: Float[Array, " state+action"]
    high: Float[Array, " state+action"]
    """The range of the data."""
    residuals: Replay[Float[Array, "row output"]]
    """The errors on the newest steps before they were trained on, in predicted standard deviations."""

    @classmethod
    def random(cls, settings: WorldModelSettings, spec: TaskSpec, key: PRNGKeyArray) -> Self:
        states, width, structure = spec.observation_size, spec.observation_size + spec.action_size, spec.structure
        empty, keys = Transitions.empty((settings.memory,), spec), jax.random.split(key, settings.members + 1)
        empty = empty._replace(costs=jnp.zeros(settings.memory), terminated=empty.valid, times=empty.valid.astype(int))
        # A known cost may read entries that the model does not, so under a structure it gets no head.
        inputs = structure and (*structure.model_inputs, *range(states, width))
        outputs = structure and (structure.predicted if spec.cost else (*structure.predicted, states))
        termination = Termination.random(states, keys[0])
        network = SkipMlp if len(inputs or range(width)) <= MOST_SKIPPED_INPUTS else Mlp
        design = PROBABILISTIC._replace(cost_weight=0.0 if spec.cost else COST_WEIGHT, network=network)
        dynamics = NeuralDynamics.random(empty, settings.hidden, design, keys[1:], termination, inputs, outputs)
        residuals = Replay.empty(take(jnp.zeros((RESIDUALS, states + 1)), dynamics.outputs))
        return cls(dynamics, jnp.full(width, jnp.inf, float), jnp.full(width, -jnp.inf, float), residuals)

    @property
    def termination(self) -> Termination:
        assert self.dynamics.termination
        return self.dynamics.termination

    @property
    def cost_scale(self) -> Float[Array, ""]:
        """The standard deviation of a step's cost, or its magnitude if it is constant."""
        cost = take(self.dynamics.target_normalizer, -1)
        scale = jnp.where(cost.scale == cost.deviation, cost.deviation, jnp.abs(cost.mean))
        return jnp.where(scale > 0, scale, 1)

    def draw_noise(self, length: int, rows: int, key: PRNGKeyArray) -> Float[Array, "time row output"]:
        """Runs of the model's real errors, each with a random sign: a block bootstrap (Künsch 1989).

        Unlike Gaussian noise they are heavy-tailed and correlated, and do not shrink when the model overfits.
        """
        start_key, sign_key = jax.random.split(key)
        size = jnp.maximum(self.residuals.size, 1)
        slots = (jax.random.randint(start_key, (rows,), 0, size) + jnp.arange(length)[:, None]) % size
        return self.residuals.rows[slots] * jax.random.rademacher(sign_key, (rows, 1))

    def step(
        self,
        states: Float[Array, "row state"],
        actions: Float[Array, "row action"],
        noise: Float[Array, "row output"],
        structure: Structure | None,
    ) -> tuple[Float[Array, "row state"], Float[Array, " row"] | None]:
        """The next states, and the costs if they are predicted. The members share the rows equally."""
        dynamics, size, inputs = self.dynamics, states.shape[-1], self.dynamics.input_normalizer
        # The model is not trusted further than a standard deviation outside the data.
        limits = inputs, inputs(self.low - inputs.deviation), inputs(self.high + inputs.deviation)
        normalizer, low, high = take(limits, slice(size, None))
        joined = jnp.hstack([states, jnp.clip(normalizer(actions), low, high)])
        shares = joined.reshape(len(dynamics.members.nonfinite_total), -1, joined.shape[-1])
        mean, log_spread = merge_leading(jax.vmap(dynamics.forward)(dynamics.members.smoothed, shares), 2)
        targets = take(dynamics.target_normalizer, dynamics.outputs)
        drawn = targets.mean + targets.deviation * (mean + jnp.exp(jax.lax.stop_gradient(log_spread)) * noise)

        start, (normalizer, low, high) = take((states, limits), structure.predicted if structure else slice(size))
        reached = jnp.clip(start + drawn[:, : len(low)] / normalizer.scale, low, high)
        if structure:
            whole = take(inputs, slice(size))
            reached = whole(jax.vmap(structure.complete)(whole.inverse(states), actions, normalizer.inverse(reached)))
        return reached, drawn[:, -1] if drawn.shape[-1] > len(low) else None

    def fit(
        self, settings: WorldModelSettings, batch: Transitions, states: Normalizer, key: PRNGKeyArray
    ) -> tuple[Self, Float[Array, ""]]:
        """Learn from a batch with axes (env, time). Also gives the prior error on it, as a share of the variance."""
        rows, replay = merge_leading(batch, 2), self.dynamics.replay
        fresh, valid = rows.valid.sum(), rows.valid[:, None]
        rate = jnp.minimum(1, fresh / jnp.clip(replay.added + fresh, 1, replay.capacity))
        dynamics = self.dynamics.observe(rows, rate, states)

        errors, log_spread = jax.vmap(dynamics.errors, (0, None))(dynamics.members.smoothed, rows)
        residuals = jnp.mean(errors / jnp.exp(log_spread), 0).reshape(*batch.valid.shape, -1)
        residuals = merge_leading(jax.vmap(_limited)(residuals, batch.valid), 2)
        residuals = self.residuals.add(residuals, rows.valid & (replay.added > 0))

        seen = jnp.stack([rows.inputs, rows.inputs.at[:, : len(states.mean)].add(rows.changes)])
        low = jnp.minimum(self.low, seen.min((0, 1), initial=jnp.inf, where=valid))
        high = jnp.maximum(self.high, seen.max((0, 1), initial=-jnp.inf, where=valid))
        model = type(self)(dynamics.train(settings, key), low, high, residuals)
        return model, masked_mean(jnp.mean(errors**2, (0, 2)), rows.valid)


def _limited(residuals: Float[Array, "time size"], valid: Bool[Array, " time"]) -> Float[Array, "time size"]:
    """Clip, centre and shrink: errors from a region that is new to the model are too large to apply everywhere."""
    mean = jax.vmap(masked_mean, (1, None))
    residuals = jnp.clip(residuals, -MOST_RESIDUAL, MOST_RESIDUAL)
    residuals -= mean(residuals, valid)
    return residuals / jnp.maximum(1, mean(jnp.abs(residuals), valid) / MOST_MEAN_RESIDUAL)
