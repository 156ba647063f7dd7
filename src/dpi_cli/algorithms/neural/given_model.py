"""Imagining in a model that the task brings, such as one that was fitted to logs."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dpi_cli.algorithms.neural.world_model import WorldModel
from dpi_cli.core.structure import Dynamics, Structure
from dpi_cli.dynamics.model import Transitions
from dpi_cli.dynamics.settings import WorldModelSettings
from dpi_cli.networks.normalizer import Normalizer
from dpi_cli.numerics.arrays import merge_leading, take


class GivenModel(WorldModel):
    """It keeps the visited states and their statistics, and trains no network."""

    def draw_noise(self, length: int, rows: int, key: PRNGKeyArray) -> Float[Array, "time row output"]:
        return jax.random.normal(key, (length, rows, self.residuals.rows.shape[-1]))

    def step(
        self,
        states: Float[Array, "row state"],
        actions: Float[Array, "row action"],
        noise: Float[Array, "row output"],
        structure: Structure | None,
    ) -> tuple[Float[Array, "row state"], None]:
        assert isinstance(structure, Dynamics)
        normalizer = take(self.dynamics.input_normalizer, slice(states.shape[-1]))
        return normalizer(structure.sample(normalizer.inverse(states), actions, noise)), None

    def fit(
        self, settings: WorldModelSettings, batch: Transitions, states: Normalizer, key: PRNGKeyArray
    ) -> tuple[Self, Float[Array, ""]]:
        rows, replay = merge_leading(batch, 2), self.dynamics.replay
        rate = jnp.minimum(1, rows.valid.sum() / jnp.clip(replay.added + rows.valid.sum(), 1, replay.capacity))
        return dataclasses.replace(self, dynamics=self.dynamics.observe(rows, rate, states)), jnp.float32(jnp.nan)
