"""What changes over a run of `aggrevated_neural`, by horizons of steps and never by shares of the budget."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from dpi_cli.algorithms.neural.settings import NeuralSettings
from dpi_cli.dynamics.world import WorldModel

SIGHT = {0: 0.2, 22: 0.6, 150: 1.0}
"""1 / (1 - discount), as a share of its last value.

With a long view from the start a hopper only ever stands. With a short one to the end it risks falls.
"""
LEAST_ENDLESS_SIGHT = 0.5
"""Where no episode has terminated, there is no standing still to fear."""
NOISE_GAIN = {15: 1.5, 40: 0.7}
"""Imagined errors over real ones. Large ones smooth out local optima and make falls rare.

They also keep a walker from daring to speed up, hence the drop.
"""
DROP_SHARE = {1: 0.0, 2: 1.0}
"""By the terminations in a horizon of steps. A body that seldom falls is not held back by the fear of it."""
MOST_COUNTED_HORIZONS = 50
"""Later steps do not dilute that rate, or a walker would be slowed again as soon as it had stopped falling."""
EARLY_SHARE = 0.1
ENDLESS_EARLY_SHARE = {0: 1.0, 13.5: EARLY_SHARE}
"""Where rolling over ends nothing, a body would otherwise learn to crawl on its back before it had learned to run."""


class Schedule(NamedTuple):
    discount: Float[Array, ""]
    noise_gain: Float[Array, ""]
    early_share: Float[Array, ""]
    """Of the imagined trajectories' starts, those from early in episodes, which every episode must get through."""

    @classmethod
    def reached_by(cls, model: WorldModel, settings: NeuralSettings, horizon: int) -> Self:
        now, terminates = model.memory.added / horizon, model.endings > 0
        sight = jnp.maximum(_along(SIGHT, now), jnp.where(terminates, 0, LEAST_ENDLESS_SIGHT))
        discount = jnp.maximum(0, 1 - (1 - settings.discount_for(horizon)) / sight)
        most, steps = max(NOISE_GAIN.values()), jnp.clip(model.memory.added, 1, MOST_COUNTED_HORIZONS * horizon)
        gain = most + _along(DROP_SHARE, model.endings / steps * horizon) * (_along(NOISE_GAIN, now) - most)
        return cls(discount, gain, jnp.where(terminates, EARLY_SHARE, _along(ENDLESS_EARLY_SHARE, now)))


def _along(points: dict, position: Float[Array, ""]) -> Float[Array, ""]:
    return jnp.interp(position, *jnp.array(list(points.items()), float).T)
